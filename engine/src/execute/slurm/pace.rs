//! How often the driver asks the controller, and how often it looks in the store.

use std::time::{Duration, Instant};

/// Between calls of `squeue`, unless the user says otherwise.
pub const ROUTINE: Duration = Duration::from_secs(30);
/// A longer interval is cut to this.
pub const LONGEST: Duration = Duration::from_secs(3600);
/// The least time between two calls.
pub const GAP: Duration = Duration::from_secs(1);
/// How many early calls may come in a row. After those, there are two in each routine interval.
const BURST: u32 = 5;
/// Looks in the store come this far apart: sooner after a change, later as nothing happens.
const LOOK: [Duration; 2] = [Duration::from_millis(100), Duration::from_secs(5)];

pub struct Pace {
    pub routine: Duration,
    asked: Instant,
    /// Each early call moves this on, and none is made while it lies too far ahead.
    paid_until: Instant,
    looked: Instant,
    changed: Instant,
}

impl Pace {
    pub fn new(routine: Duration, now: Instant) -> Self {
        Self { routine, asked: now, paid_until: now, looked: now, changed: now }
    }

    /// Whether to call `squeue` now. With `is_needed`, something waits for its answer.
    pub fn asks(&mut self, now: Instant, is_needed: bool) -> bool {
        let cost = self.routine / 2;
        if now < self.asked + self.routine {
            if !is_needed || now < self.asked + GAP || self.paid_until >= now + cost * (BURST - 1) {
                return false;
            }
            self.paid_until = self.paid_until.max(now) + cost;
        }
        self.asked = now;
        true
    }

    /// Whether to read this many folders now.
    pub fn looks(&mut self, now: Instant, folders: usize) -> bool {
        let by_size = Duration::from_millis(20 * folders as u64);
        let pause = ((now - self.changed) / 8).max(by_size).clamp(LOOK[0], LOOK[1]);
        let is_due = now >= self.looked + pause;
        if is_due {
            self.looked = now;
        }
        is_due
    }

    pub fn note_change(&mut self, now: Instant) {
        self.changed = now;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How often `is_due` holds in ten minutes, when it is asked ten times a second.
    fn count(is_due: impl Fn(&mut Pace, Instant) -> bool) -> usize {
        let start = Instant::now();
        let mut pace = Pace::new(ROUTINE, start);
        (1..=6000).filter(|tick| is_due(&mut pace, start + Duration::from_millis(100 * tick))).count()
    }

    #[test]
    fn the_controller_and_the_store_are_asked_seldom() {
        assert_eq!(count(|pace, now| pace.asks(now, false)), 20);
        assert!((40..=45).contains(&count(|pace, now| pace.asks(now, true))));
        assert!((120..=160).contains(&count(|pace, now| pace.looks(now, 1))));
    }
}
