//! The limit on open files. Each running task takes several, and macOS allows a process only 256 unless it asks.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::sync::OnceLock;

/// Enough for some hundreds of tasks at once.
pub(super) const WANTED: u64 = 4096;

/// Raises this process's limit as far as it may. Gives the limit from before, which tasks must get.
pub(super) fn raise() -> Rlimit {
    static BEFORE: OnceLock<Rlimit> = OnceLock::new();
    *BEFORE.get_or_init(|| {
        let before = getrlimit(Resource::Nofile);
        if before.current.is_some_and(|current| current < WANTED) {
            let current = Some(before.maximum.unwrap_or(WANTED).min(WANTED));
            // With the old limit, most runs still work.
            let _ = setrlimit(Resource::Nofile, Rlimit { current, ..before });
        }
        before
    })
}
