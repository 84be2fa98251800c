//! A shell that kills a task when `pipe` dies, however that comes about, and holds the task's locks until then.

use crate::platform::Launch;
use rustix::io::{FdFlags, fcntl_setfd};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

/// Its input is one line, which says what to kill, and then ends when `pipe` does. In place of an output it has the
/// task's lifeline, so no other run starts the task while a process that left the group can still write in its folder.
const SCRIPT: &str = r#"trap '' HUP INT TERM
read -r target && { read -r _; kill -s KILL -- "$target"; }
rm -f -- "$@"
cat <&1 > /dev/null"#;

/// Dropping it ends the shell, and leaves the task alone.
pub(super) struct Watchdog {
    shell: Child,
    input: io::PipeWriter,
}

impl Watchdog {
    pub fn start(launch: &Launch, lifeline: &io::PipeReader) -> io::Result<Self> {
        let (reader, input) = io::pipe()?;
        let mut command = Command::new("/bin/sh");
        command.args(["-c", SCRIPT, "task watchdog"]).args(launch.link.as_deref());
        command.stdin(reader).stdout(lifeline.try_clone()?).stderr(Stdio::null());
        command.env_clear().env("PATH", "/usr/bin:/bin").current_dir("/").process_group(0);
        let locks: Vec<RawFd> = launch.locks.iter().map(AsRawFd::as_raw_fd).collect();
        // SAFETY: the closure makes only system calls, on descriptors that `launch` keeps open.
        unsafe { command.pre_exec(move || locks.iter().try_for_each(|&lock| inherit(lock))) };
        Ok(Self { shell: command.spawn()?, input })
    }

    /// Where the task's first process is to write its id, or the negative of its group's, before it runs anything.
    pub fn input(&self) -> RawFd {
        self.input.as_raw_fd()
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        let _ = self.shell.kill();
        let _ = self.shell.wait();
    }
}

/// Keeps a descriptor open in the program that this new process is about to run.
///
/// # Safety
/// The descriptor must be open.
pub(super) unsafe fn inherit(descriptor: RawFd) -> io::Result<()> {
    // SAFETY: the caller says that it is open.
    Ok(fcntl_setfd(unsafe { BorrowedFd::borrow_raw(descriptor) }, FdFlags::empty())?)
}
