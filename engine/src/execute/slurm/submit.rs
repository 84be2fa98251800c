//! The jobs that wait in the driver, and submitting them within the user's and the site's limits.

use super::batch::{Batch, Origin, Setting};
use super::commands::{self, Submission};
use super::request::{Destination, Request};
use super::room::{Room, places};
use super::watch::Watch;
use super::{Ended, Ticket, node};
use crate::platform::interrupt;
use crate::{Error, Result};
use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use pipe_store::Store;
use std::rc::Rc;
use std::time::{Duration, Instant};

/// Slurm's default `MaxArraySize` allows this many. It is halved where a cluster refuses it.
const ARRAY: usize = 1000;
/// Half of Slurm's default `MaxJobCount`, which all users share.
const MOST_JOBS: usize = 5000;
/// After this many refusals with no job in the queue, the user's limit is taken to be zero.
const UNEXPLAINED: u32 = 3;

pub struct Backlog {
    pub setting: Setting,
    groups: IndexMap<Rc<Request>, Vec<Ticket>>,
    rooms: HashMap<Destination, Room>,
    most_jobs: usize,
    array: usize,
    routine: Duration,
    sent: Instant,
    /// The limits that the user has been told of.
    told: HashSet<String>,
}

impl Backlog {
    pub fn new(setting: Setting, most_jobs: Option<u32>, routine: Duration) -> Self {
        Self {
            setting,
            groups: IndexMap::new(),
            rooms: HashMap::default(),
            most_jobs: most_jobs.map_or(MOST_JOBS, |most| most.max(1) as usize),
            array: ARRAY,
            routine,
            sent: Instant::now(),
            told: HashSet::default(),
        }
    }

    pub fn push(&mut self, ticket: Ticket) {
        self.groups.entry(ticket.request.clone()).or_default().push(ticket);
    }

    pub fn drain(&mut self) -> impl Iterator<Item = Ticket> {
        self.groups.drain(..).flat_map(|(_, tickets)| tickets)
    }

    /// Submits what there is room for, with one array for all that ask the same.
    pub fn send(&mut self, store: &Store, watch: &mut Watch, ended: &mut Ended) {
        let is_overdue = self.sent.elapsed() > self.routine;
        let mut queued = watch.len();
        for (request, mut tickets) in std::mem::take(&mut self.groups) {
            let mut room = self.rooms.remove(&request.destination).unwrap_or_default();
            let now = Instant::now();
            let mut free = places(self.most_jobs, queued, tickets.len(), is_overdue);
            if room.is_closed(now) {
                free = 0;
            } else if let Some(limit) = room.limit(now).filter(|_| free > 0) {
                free = places(limit, watch.count(&request.destination), free, is_overdue);
            }
            if let Err(error) = self.send_group(store, &request, &mut tickets, free, &mut room, watch) {
                ended.extend(tickets.drain(..).map(|ticket| (ticket.number, Err(error.clone()))));
            }
            if free > 0 {
                queued = watch.len();
            }
            self.rooms.insert(request.destination.clone(), room);
            if !tickets.is_empty() {
                self.groups.insert(request, tickets);
            }
        }
    }

    /// Moves up to `free` of `tickets` to `watch`. An error is that of all the rest.
    fn send_group(
        &mut self,
        store: &Store,
        request: &Request,
        tickets: &mut Vec<Ticket>,
        mut free: usize,
        room: &mut Room,
        watch: &mut Watch,
    ) -> Result<()> {
        let mut longest = self.array;
        while free > 0 && !interrupt::is_raised() {
            let count = free.min(longest);
            let mut origin = Origin::here(request.destination.clusters.clone());
            let jobs = tickets[..count].iter().map(|ticket| &*ticket.job);
            let batch = Batch::create(store, &self.setting, &origin, &request.arguments, jobs)?;
            let script = node::script(&batch).inspect_err(|_| batch.remove())?;
            let submission =
                commands::submit(&batch.folder, batch.name(), count, &request.arguments, &script);
            self.sent = Instant::now();
            if !matches!(submission, Submission::Accepted { .. } | Submission::Unanswered(_)) {
                batch.remove();
            }
            match submission {
                Submission::Accepted { id, cluster } => {
                    origin.clusters = cluster.or(origin.clusters);
                    batch.mark_sent(&origin);
                    watch.add(batch, origin.clusters, Ok(id), tickets.drain(..count));
                    room.accepted();
                    free -= count;
                }
                Submission::Unanswered(error) => {
                    tracing::warn!("{error}; the queue will show whether it was accepted");
                    watch.add(batch, origin.clusters, Err(error), tickets.drain(..count));
                    room.back_off(self.sent, self.routine);
                    break;
                }
                Submission::ArrayTooLong(_) if count > 1 => {
                    self.array = count / 2;
                    longest = self.array;
                }
                // Each job of an array counts, and the whole array is refused.
                Submission::Full { .. } if count > 1 => longest = count / 2,
                Submission::Full { error, is_shared } => {
                    let queued = watch.count(&request.destination);
                    room.filled(queued, self.sent, self.routine);
                    let clusters = origin.clusters.as_deref();
                    let is_explained =
                        is_shared || queued > 0 || commands::has_jobs(clusters).unwrap_or(true);
                    room.unexplained = if is_explained { 0 } else { room.unexplained + 1 };
                    return self.wait_for_room(room, error);
                }
                Submission::ArrayTooLong(error) | Submission::Refused(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn wait_for_room(&mut self, room: &Room, refusal: Error) -> Result<()> {
        if room.unexplained >= UNEXPLAINED {
            return Err(
                refusal.hint("you have no job in the queue, so check the `account`, `qos` and `partition`")
            );
        }
        let said = refusal.to_string().lines().next().unwrap_or_default().to_owned();
        if room.unexplained == 0 && self.told.insert(said.clone()) {
            tracing::info!(
                "Slurm accepts no more jobs for now, so the rest are submitted as others end ({said})"
            );
        }
        Ok(())
    }
}
