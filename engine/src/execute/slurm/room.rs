//! A site's limit on submitted jobs. Only the accounting database knows it, so it is learned from refusals.

use std::time::{Duration, Instant};

/// A limit that was learned holds for this many routine intervals. Other jobs may have filled part of it.
const MEMORY: u32 = 10;

/// How many jobs one destination will take.
#[derive(Default)]
pub struct Room {
    learned: Option<Learned>,
    closed_until: Option<Instant>,
    /// Since a job was last accepted.
    refusals: u32,
    /// Of those, the ones in a row that no job in the queue accounts for.
    pub unexplained: u32,
}

struct Learned {
    limit: usize,
    until: Instant,
}

impl Room {
    /// `None` until the site has refused.
    pub fn limit(&self, now: Instant) -> Option<usize> {
        self.learned.as_ref().filter(|learned| now < learned.until).map(|learned| learned.limit)
    }

    pub fn is_closed(&self, now: Instant) -> bool {
        self.closed_until.is_some_and(|until| now < until)
    }

    pub fn accepted(&mut self) {
        self.refusals = 0;
        self.unexplained = 0;
    }

    /// Submits nothing for a while, which doubles each time, up to `routine`.
    pub fn back_off(&mut self, now: Instant, routine: Duration) {
        self.closed_until = Some(now + Duration::from_secs(1 << self.refusals.min(16)).min(routine));
        self.refusals += 1;
    }

    /// One more job was refused, while `queued` of ours were there.
    pub fn filled(&mut self, queued: usize, now: Instant, routine: Duration) {
        // A job that has reported its end counts with Slurm a moment longer, so a refusal lowers no known limit.
        if self.limit(now).is_none() {
            self.learned = Some(Learned { limit: queued.max(1), until: now + routine * MEMORY });
        }
        self.back_off(now, routine);
    }
}

/// How many of those `waiting` to submit under a limit. Places are refilled a tenth at a time, unless `is_overdue`.
pub fn places(limit: usize, queued: usize, waiting: usize, is_overdue: bool) -> usize {
    let free = limit.saturating_sub(queued).min(waiting);
    if is_overdue || free >= waiting.min(limit.div_ceil(10)) { free } else { 0 }
}
