//! Watching a keeper until it ends: relaying the task's output, and passing on a timeout or an interrupt.

use super::interrupt;
use super::keeper::STOP;
use super::launch::{Ending, Relay};
use super::leftovers::{Drain, Leftovers, Verdict};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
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

pub(super) struct Watch<'a> {
    pub relay: Option<Relay<'a>>,
    pub deadline: Option<Instant>,
    /// False for a task that has the terminal, and so gets Ctrl-C itself.
    pub may_stop: bool,
    pub drain: Option<&'a Drain>,
}

/// What can be read without waiting.
struct Ready {
    control: bool,
    output: bool,
}

impl Watch<'_> {
    /// Returns when the keeper has closed its end. Gives the reason, if the task was asked to stop.
    pub fn until_end(mut self, keeper: &Keeper) -> io::Result<Option<Ending>> {
        let mut control = &keeper.control;
        let mut stopped = None;
        let mut leftovers: Option<Leftovers> = None;
        loop {
            let ready = self.wait(control, leftovers.as_ref().map(Leftovers::next_look))?;
            if ready.output {
                self.relay_some()?;
            }
            if ready.control {
                // The keeper's one message is that the command has left processes behind.
                if control.read(&mut [0]).is_ok_and(|count| count == 1) {
                    leftovers = self.drain.map(|drain| Leftovers::new(drain, keeper.id));
                } else {
                    break;
                }
            }
            if let Some(reason) = self.reason_to_stop() {
                stopped = Some(reason);
                self.may_stop = false;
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
        // `control` is at its end, so this does not wait.
        while self.wait(control, None)?.output {
            self.relay_some()?;
        }
        Ok(stopped)
    }

    fn reason_to_stop(&self) -> Option<Ending> {
        if !self.may_stop {
            None
        } else if interrupt::is_raised() {
            Some(Ending::Interrupted)
        } else {
            self.deadline.filter(|deadline| *deadline <= Instant::now()).map(|_| Ending::TimedOut)
        }
    }

    fn wait(&self, control: &UnixStream, until: Option<Instant>) -> io::Result<Ready> {
        let mut descriptors = vec![control.as_fd()];
        descriptors.extend(self.relay.as_ref().map(|relay| relay.from.as_fd()));
        let mut limits = Vec::from_iter(until);
        if self.may_stop {
            descriptors.extend(interrupt::descriptor());
            limits.extend(self.deadline);
        }
        let mut waits: Vec<_> = descriptors.iter().map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
        let left = limits.iter().min().map(|limit| limit.saturating_duration_since(Instant::now()));
        let left = left.and_then(|left| Timespec::try_from(left).ok());
        match poll(&mut waits, left.as_ref()) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(errno) => return Err(errno.into()),
        }
        let is_ready = |index: usize| !waits[index].revents().is_empty();
        Ok(Ready { control: is_ready(0), output: self.relay.is_some() && is_ready(1) })
    }

    fn relay_some(&mut self) -> io::Result<()> {
        let Some(Relay { from, to }) = &mut self.relay else { return Ok(()) };
        let mut buffer = [0; 1 << 14];
        let count = from.read(&mut buffer)?;
        to.write_all(&buffer[..count])
    }
}
