//! Waiting on a task while relaying its output, and noticing a timeout or an interrupt.

use super::{Ending, Launch, Relay, interrupt};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Instant;

pub(super) struct Watch<'a> {
    relay: Option<Relay<'a>>,
    deadline: Option<Instant>,
    /// False for a task that has the terminal, and so gets Ctrl-C itself.
    may_stop: bool,
}

impl<'a> Watch<'a> {
    pub fn new(launch: &Launch, relay: Option<Relay<'a>>) -> Self {
        let deadline = launch.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        Self { relay, deadline, may_stop: launch.output.is_some() }
    }

    /// Why the task is to be stopped now. A reason is given only once.
    pub fn reason_to_stop(&mut self) -> Option<Ending> {
        let reason = if !self.may_stop {
            None
        } else if interrupt::is_raised() {
            Some(Ending::Interrupted)
        } else {
            self.deadline.filter(|deadline| *deadline <= Instant::now()).map(|_| Ending::TimedOut)
        };
        self.may_stop &= reason.is_none();
        reason
    }

    /// Waits for `awaited` to be readable, and says whether it is. The wait also ends at `until`, when some output
    /// has been relayed, and when there is a reason to stop.
    pub fn wait(&mut self, awaited: Option<BorrowedFd>, until: Option<Instant>) -> io::Result<bool> {
        let output = self.relay.as_ref().map(|relay| relay.from.as_fd());
        let stop = interrupt::descriptor().filter(|_| self.may_stop);
        let descriptors: Vec<_> = [awaited, output, stop].into_iter().flatten().collect();
        let mut waits: Vec<_> = descriptors.iter().map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
        let limit = until.into_iter().chain(self.deadline.filter(|_| self.may_stop)).min();
        let left = limit.map(|limit| limit.saturating_duration_since(Instant::now()));
        match poll(&mut waits, left.and_then(|left| Timespec::try_from(left).ok()).as_ref()) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(errno) => return Err(errno.into()),
        }
        let mut ready = waits.iter().map(|wait| !wait.revents().is_empty());
        let is_readable = awaited.is_some() && ready.next() == Some(true);
        if let Some(Relay { from, to }) = &mut self.relay
            && ready.next() == Some(true)
        {
            let mut buffer = [0; 1 << 14];
            let count = from.read(&mut buffer)?;
            to.write_all(&buffer[..count])?;
        }
        Ok(is_readable)
    }

    /// Where the task's output is to go, for a caller that reads it in place of [`Watch::wait`].
    #[cfg(any(feature = "portable", not(target_os = "linux")))]
    pub fn sink(&mut self) -> Option<&mut (dyn io::Write + 'a)> {
        self.relay.as_mut().map(|relay| &mut *relay.to)
    }

    /// Relays what the task wrote before it ended.
    pub fn finish(self) -> io::Result<()> {
        let Some(Relay { from, to }) = self.relay else { return Ok(()) };
        let mut rest = vec![0; rustix::io::ioctl_fionread(from)? as usize];
        (&*from).read_exact(&mut rest)?;
        to.write_all(&rest)
    }
}
