//! Running a task as a process group.
//!
//! POSIX does not say what another process has open. So one that outlives the command may be a server, or may have
//! an output still to write. It is waited for, and if it has to be killed the task fails.

use super::watchdog::{Watchdog, inherit};
use crate::platform::watch::Watch;
use crate::platform::{Ending, Launch, interrupt, open_files};
use rustix::process::{self, Pid, Resource, Rlimit, Signal};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

/// How long a task has between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(2);
/// How long processes may outlive the command.
const LEFTOVERS_LIMIT: Duration = Duration::from_secs(10);
/// The shortest and longest time between two looks at the processes.
const PAUSES: [Duration; 2] = [Duration::from_micros(200), Duration::from_millis(100)];

/// macOS makes a pipe first and marks it close-on-exec afterwards. In between, another task could inherit it.
static STARTING: Mutex<()> = Mutex::new(());

/// A task that has started. Dropping it kills what is left of it.
struct Task {
    command: Child,
    /// False for a task that has the terminal, and so stays in this process's group.
    has_group: bool,
    /// The task's processes inherit the other end, both as a spare descriptor and as their output, since a program
    /// may close either. So this also tells of one that has left the group. `None` once all have closed it.
    lifeline: Option<io::PipeReader>,
    has_ended: bool,
    pause: Duration,
    _watchdog: Watchdog,
}

pub(in crate::platform) fn run(launch: Launch, mut watch: Watch) -> io::Result<Ending> {
    if let Some(confinement) = launch.confinement {
        match confinement {}
    }
    let mut task = {
        let _alone = STARTING.lock().unwrap_or_else(PoisonError::into_inner);
        let (open_files, (lifeline, theirs)) = (open_files::raise(), io::pipe()?);
        let watchdog = Watchdog::start(&launch, &lifeline)?;
        let output = if watch.sink().is_some() { Some(theirs.as_fd()) } else { launch.output };
        let spawned = spawn(&launch, output, theirs.as_fd(), &watchdog, open_files);
        match spawned.map(|command| Task::new(command, launch.output.is_some(), lifeline, watchdog)) {
            Ok(task) => task,
            Err(error) => return Ok(Ending::Unstarted(error)),
        }
    };
    let ending = task.supervise(&mut watch, launch.drain.is_some())?;
    task.kill(&mut watch)?;
    watch.finish()?;
    Ok(ending)
}

fn spawn(
    launch: &Launch,
    output: Option<BorrowedFd>,
    lifeline: BorrowedFd,
    watchdog: &Watchdog,
    open_files: Rlimit,
) -> io::Result<Child> {
    let (program, arguments) = launch.arguments.split_first().ok_or(io::ErrorKind::NotFound)?;
    let mut command = Command::new(program);
    command.args(arguments).env_clear().envs(launch.environment.iter().cloned()).current_dir(&launch.folder);
    if let Some(output) = output {
        command.stdin(Stdio::null()).stdout(output.try_clone_to_owned()?);
        command.stderr(launch.errors.unwrap_or(output).try_clone_to_owned()?);
    }
    // Scripts redirect the descriptors up to 9.
    let spare = rustix::io::fcntl_dupfd_cloexec(lifeline, 10)?;
    let (has_group, lifeline, report) = (output.is_some(), spare.as_raw_fd(), watchdog.input());
    // SAFETY: both descriptors stay open until `spawn` returns. An ignored SIGCHLD, which this process may have
    // inherited, would lose the command's status; to restore the default involves no handler.
    unsafe {
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        command.pre_exec(move || become_task(has_group, lifeline, report, open_files));
    }
    command.spawn()
}

impl Task {
    fn new(command: Child, has_group: bool, lifeline: io::PipeReader, watchdog: Watchdog) -> Self {
        Self {
            command,
            has_group,
            lifeline: Some(lifeline),
            has_ended: false,
            pause: PAUSES[0],
            _watchdog: watchdog,
        }
    }

    fn supervise(&mut self, watch: &mut Watch, awaits_leftovers: bool) -> io::Result<Ending> {
        let status = loop {
            if let Some(status) = self.command.try_wait()? {
                break status;
            }
            if let Some(reason) = watch.reason_to_stop() {
                self.signal(Signal::TERM);
                let limit = Instant::now() + GRACE;
                while self.command.try_wait()?.is_none() && Instant::now() < limit {
                    self.wait(watch)?;
                }
                return Ok(reason);
            }
            self.wait(watch)?;
        };
        if awaits_leftovers && status.success() {
            self.await_leftovers(watch, status)
        } else {
            Ok(Ending::Exited(status))
        }
    }

    fn await_leftovers(&mut self, watch: &mut Watch, status: ExitStatus) -> io::Result<Ending> {
        let limit = Instant::now() + LEFTOVERS_LIMIT;
        while self.is_alive() {
            if let Some(reason) = watch.reason_to_stop() {
                return Ok(reason);
            }
            if Instant::now() > limit {
                return Ok(Ending::Outlived(LEFTOVERS_LIMIT));
            }
            self.wait(watch)?;
        }
        Ok(Ending::Exited(status))
    }

    /// Kills what is left, and gives it a moment to die.
    fn kill(&mut self, watch: &mut Watch) -> io::Result<()> {
        self.signal(Signal::KILL);
        self.command.wait()?;
        if self.has_group && !self.ends_within(PAUSES[1], watch)? {
            kill_session(Pid::from_child(&self.command));
            if !self.ends_within(GRACE, watch)? {
                tracing::warn!(
                    "a task left a process in a session of its own, which pipe cannot stop on this system; \
                     stop it before that task runs again"
                );
            }
        }
        self.has_ended = true;
        Ok(())
    }

    fn ends_within(&mut self, limit: Duration, watch: &mut Watch) -> io::Result<bool> {
        let began = Instant::now();
        while self.is_alive() && began.elapsed() < limit {
            self.wait(watch)?;
        }
        Ok(!self.is_alive())
    }

    /// Waits a little, or until something happens.
    fn wait(&mut self, watch: &mut Watch) -> io::Result<()> {
        let is_readable =
            watch.wait(self.lifeline.as_ref().map(AsFd::as_fd), Some(Instant::now() + self.pause))?;
        self.pause = (self.pause * 2).min(PAUSES[1]);
        let Some(lifeline) = self.lifeline.as_mut().filter(|_| is_readable) else { return Ok(()) };
        let mut buffer = [0; 1 << 14];
        match lifeline.read(&mut buffer)? {
            0 => (self.lifeline, self.pause) = (None, PAUSES[0]),
            count => watch.sink().map_or(Ok(()), |sink| sink.write_all(&buffer[..count]))?,
        }
        Ok(())
    }

    fn is_alive(&self) -> bool {
        self.lifeline.is_some() || self.is_group_alive()
    }

    fn is_group_alive(&self) -> bool {
        self.has_group && process::test_kill_process_group(Pid::from_child(&self.command)).is_ok()
    }

    fn signal(&mut self, signal: Signal) {
        let id = Pid::from_child(&self.command);
        if self.has_group {
            let _ = process::kill_process_group(id, signal);
        } else if matches!(self.command.try_wait(), Ok(None)) {
            let _ = process::kill_process(id, signal);
        }
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        if !self.has_ended {
            self.signal(Signal::KILL);
            let _ = self.command.wait();
        }
    }
}

/// Kills the processes that left a task's group and stayed in its session, as `timeout` does.
fn kill_session(session: Pid) {
    let listed = {
        let _alone = STARTING.lock().unwrap_or_else(PoisonError::into_inner);
        Command::new("ps")
            .args(["-A", "-o", "pid="])
            .env("PATH", "/usr/bin:/bin")
            .stdin(Stdio::null())
            .output()
    };
    let listed = listed.map(|listed| listed.stdout).unwrap_or_default();
    for id in
        String::from_utf8_lossy(&listed).split_whitespace().filter_map(|id| Pid::from_raw(id.parse().ok()?))
    {
        // SAFETY: the call takes no pointer. It gives 0 for a kernel thread, which rustix does not allow for.
        if unsafe { libc::getsid(id.as_raw_pid()) } == session.as_raw_pid() {
            let _ = process::kill_process(id, Signal::KILL);
        }
    }
}

/// Prepares the new process, between `fork` and `exec`. It must not allocate or lock.
///
/// # Safety
/// Both descriptors must be open.
unsafe fn become_task(
    has_group: bool,
    lifeline: RawFd,
    watchdog: RawFd,
    open_files: Rlimit,
) -> io::Result<()> {
    process::setrlimit(Resource::Nofile, open_files)?;
    let id = process::getpid().as_raw_pid();
    if has_group {
        process::setsid()?;
    }
    let mut line = io::Cursor::new([0; 16]);
    writeln!(line, "{}", if has_group { -id } else { id })?;
    // SAFETY: the caller says that the descriptors are open, and no signal handler is involved.
    unsafe {
        rustix::io::write(BorrowedFd::borrow_raw(watchdog), &line.get_ref()[..line.position() as usize])?;
        for signal in interrupt::SIGNALS {
            libc::signal(signal, libc::SIG_DFL);
        }
        inherit(lifeline)
    }
}
