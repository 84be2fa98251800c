//! Watching a keeper until it ends: passing on a timeout or an interrupt, and sorting out what the command left.

use super::keeper::STOP;
use super::leftovers::{Leftovers, Verdict};
use crate::platform::watch::Watch;
use crate::platform::{Drain, Ending};
use rustix::io::Errno;
use rustix::process::{self, Pid, WaitOptions};
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::Instant;

/// A keeper that has been started. Dropping it kills the task, and waits until the keeper has ended.
pub(super) struct Keeper {
    pub id: Pid,
    pub control: UnixStream,
}

impl Drop for Keeper {
    fn drop(&mut self) {
        let _ = self.control.shutdown(Shutdown::Both);
        while let Err(Errno::INTR) = process::waitpid(Some(self.id), WaitOptions::empty()) {}
    }
}

impl Keeper {
    /// Returns when the keeper has closed its end. Gives the reason, if the task was asked to stop.
    pub fn supervise(&self, mut watch: Watch, drain: Option<&Drain>) -> io::Result<Option<Ending>> {
        let mut control = &self.control;
        let mut stopped = None;
        let mut leftovers: Option<Leftovers> = None;
        loop {
            if watch.wait(Some(self.control.as_fd()), leftovers.as_ref().map(Leftovers::next_look))? {
                // The keeper's one message is that the command has left processes behind.
                if control.read(&mut [0]).is_ok_and(|count| count == 1) {
                    leftovers = drain.map(|drain| Leftovers::new(drain, self.id));
                } else {
                    break;
                }
            }
            if let Some(reason) = watch.reason_to_stop() {
                stopped = Some(reason);
                // It fails only if the keeper has just ended.
                let _ = control.write(&[STOP]);
            }
            if let Some(left) = &mut leftovers
                && left.next_look() <= Instant::now()
                && left.look() == Verdict::GiveUp
            {
                leftovers = None;
                control.shutdown(Shutdown::Write)?;
            }
        }
        watch.finish()?;
        Ok(stopped)
    }
}
