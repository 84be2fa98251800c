//! The jobs that wait for room or are running: which starts next, and how far each has come.

use super::echo::Echoer;
use crate::execute::{Executor, Job, Offer, PROGRESS, Performed};
use crate::plan::{PRIVATE, Resources, TaskId, Vertex};
use crate::{Echo, Event, Observer, Result};
use foldhash::HashMap;
use indexmap::IndexMap;
use pipe_store::Store;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

/// How long a task runs before it is worth saying where to follow it.
const LASTING: Duration = Duration::from_secs(2);

type Rank = (u32, Reverse<TaskId>);
/// A job, after its number, and what became of it.
type Ended = (TaskId, Arc<Job>, Result<Performed>);

pub(crate) struct Queue<'a> {
    pub executor: Box<dyn Executor>,
    store: Arc<Store>,
    observe: Observer<'a>,
    jobs: HashMap<TaskId, Arc<Job>>,
    /// By what they ask for, so that one refusal stands for all that ask the same.
    waiting: IndexMap<(Resources, bool), BinaryHeap<Rank>>,
    /// Those whose key another run holds.
    locked: Vec<Rank>,
    /// When each started, and whether it has been said to last.
    running: HashMap<TaskId, (Instant, bool)>,
    /// When each job that has just ended had started.
    ended: HashMap<Vertex, SystemTime>,
    glanced: Instant,
    echoer: Echoer<'a>,
}

impl<'a> Queue<'a> {
    pub fn new(executor: Box<dyn Executor>, store: Arc<Store>, observe: Observer<'a>) -> Self {
        Self {
            executor,
            echoer: Echoer::new(store.clone(), observe),
            store,
            observe,
            jobs: HashMap::default(),
            waiting: IndexMap::new(),
            locked: Vec::new(),
            running: HashMap::default(),
            ended: HashMap::default(),
            glanced: Instant::now(),
        }
    }

    pub fn with_echo(mut self, echo: Echo) -> Self {
        self.echoer.echo = echo;
        self
    }

    /// Of those that fit, the greatest `height` starts first, then the lowest `number`.
    pub fn push(&mut self, number: TaskId, job: Job, height: u32) {
        self.echoer.expect(job.key);
        self.jobs.insert(number, Arc::new(job));
        self.enqueue((height, Reverse(number)));
    }

    fn enqueue(&mut self, rank: Rank) {
        let task = &self.jobs[&rank.1.0].task;
        self.waiting.entry((task.resources.clone(), task.is_tensor())).or_default().push(rank);
    }

    pub fn is_empty(&self) -> bool {
        self.jobs.is_empty()
    }

    /// Of a job that the last turn gave.
    pub fn started(&self, task: Vertex) -> Option<SystemTime> {
        self.ended.get(&task).copied()
    }

    /// Drops every job that has not started.
    pub fn clear(&mut self) {
        self.jobs.retain(|number, _| self.running.contains_key(number));
        self.waiting.clear();
        self.locked.clear();
        self.executor.withdraw();
    }

    /// Starts what fits, waits a moment, and gives the jobs that ended.
    pub fn turn(&mut self) -> Result<Vec<Ended>> {
        if self.glanced.elapsed() >= self.executor.glance_interval() {
            self.glanced = Instant::now();
            self.glance();
            std::mem::take(&mut self.locked).into_iter().for_each(|rank| self.enqueue(rank));
        }
        self.start()?;
        let mut ended = Vec::new();
        self.ended.clear();
        for (number, performed) in self.executor.wait()? {
            if let Some((since, _)) = self.running.remove(&number) {
                self.ended.insert(Vertex::Task(number), SystemTime::now() - since.elapsed());
            }
            if let Some(job) = self.jobs.remove(&number) {
                self.echoer.finish(&job, &performed);
                ended.push((number, job, performed));
            }
        }
        Ok(ended)
    }

    fn start(&mut self) -> Result<()> {
        let mut full = vec![false; self.waiting.len()];
        loop {
            let tops = self.waiting.values().enumerate().filter(|(class, _)| !full[*class]);
            let Some((rank, class)) = tops.filter_map(|(class, heap)| Some((*heap.peek()?, class))).max()
            else {
                return Ok(());
            };
            let (number, job) = (rank.1.0, &self.jobs[&rank.1.0]);
            match self.executor.offer(number, job)? {
                Offer::NoRoom => full[class] = true,
                Offer::Locked => {
                    self.locked.extend(self.waiting[class].pop());
                    tracing::debug!("{} waits for another run that is executing it", job.task.name);
                }
                Offer::Taken => {
                    self.waiting[class].pop();
                    self.running.insert(number, (Instant::now(), false));
                    (self.observe)(Event::Started { task: &job.task.name });
                }
            }
        }
    }

    fn glance(&mut self) {
        let begun: Vec<_> =
            self.running.iter_mut().filter(|(number, _)| self.executor.has_begun(**number)).collect();
        self.echoer.glance(begun.iter().map(|(number, _)| &*self.jobs[*number]));
        // With thousands on a cluster, a look at each would be a load on its file system.
        for (number, (since, told)) in begun.into_iter().take(64) {
            let job = &self.jobs[number];
            let (task, folder) = (job.task.name.as_str(), self.store.work_folder(job.key));
            if !*told && since.elapsed() > LASTING && folder.exists() {
                *told = true;
                (self.observe)(Event::Lasting { task, log: &folder.with_extension("log"), folder: &folder });
            }
            let written = std::fs::read(folder.join(PRIVATE).join(PROGRESS)).unwrap_or_default();
            if let Ok(progress) = serde_json::from_slice(&written) {
                (self.observe)(Event::Advanced { task, progress });
            }
        }
    }
}
