//! Starting a task under a keeper, and waiting for it.

use super::keeper::{self, Orders};
use super::leftovers::Drain;
use super::mounts::{Mounts, Step, c_path};
use super::watch::{Keeper, Watch};
use rustix::process::{self, Pid};
use std::ffi::{CString, OsString};
use std::fs::File;
use std::io::{self, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};
use std::time::{Duration, Instant};

const STACK: usize = 128 << 10;

/// The namespaces that go with a mount namespace.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Namespaces {
    pub user: bool,
    pub pid: bool,
}

#[derive(Default)]
pub(crate) struct Launch<'a> {
    pub arguments: Vec<OsString>,
    pub environment: Vec<(OsString, OsString)>,
    /// As the task sees it.
    pub folder: PathBuf,
    pub namespaces: Option<(Namespaces, Mounts)>,
    pub landlock: Option<OwnedFd>,
    /// Where stdout and stderr go. With none, the task has this process's terminal.
    pub output: Option<BorrowedFd<'a>>,
    /// Where stderr goes, if not with stdout.
    pub errors: Option<BorrowedFd<'a>>,
    /// Locks to hold for as long as any process of the task lives.
    pub locks: Vec<BorrowedFd<'a>>,
    /// A link that goes when the task does, even if this process is killed.
    pub link: Option<tempfile::TempPath>,
    pub timeout: Option<Duration>,
    /// With none, every process that outlives the command is killed at once.
    pub drain: Option<Drain>,
}

#[derive(Debug)]
pub(crate) enum Ending {
    Exited(ExitStatus),
    /// The program could not be started.
    Unstarted(io::Error),
    TimedOut,
    Interrupted,
}

/// A pipe to read while the task runs, and where to write what comes.
pub(crate) struct Relay<'a> {
    pub from: &'a io::PipeReader,
    pub to: &'a mut dyn Write,
}

impl Launch<'_> {
    /// Returns when every process of the task is dead. An error means that its world could not be made.
    pub fn run(mut self, relay: Option<Relay>) -> io::Result<Ending> {
        let text = |bytes: &[u8]| CString::new(bytes).map_err(io::Error::other);
        let arguments: Vec<_> =
            self.arguments.iter().map(|word| text(word.as_encoded_bytes())).collect::<Result<_, _>>()?;
        let pair = |(name, value): &(OsString, OsString)| {
            text(&[name.as_encoded_bytes(), value.as_encoded_bytes()].join(&b'='))
        };
        let environment: Vec<_> = self.environment.iter().map(pair).collect::<Result<_, _>>()?;
        let pointers =
            |texts: &[CString]| texts.iter().map(|text| text.as_ptr()).chain([std::ptr::null()]).collect();
        let nothing = File::open("/dev/null")?;
        let (control, theirs) = UnixStream::pair()?;
        let landlock = self.landlock.as_ref().map(AsRawFd::as_raw_fd);
        let mut kept: Vec<_> =
            self.locks.iter().map(AsRawFd::as_raw_fd).chain(landlock).chain([theirs.as_raw_fd()]).collect();
        kept.sort_unstable();
        let (flags, steps) =
            self.namespaces.take().map_or((0, Vec::new()), |(kinds, mounts)| kinds.prepare(mounts));
        let mut stacks = Box::<[u128]>::new_uninit_slice(2 * STACK / size_of::<u128>());
        let bottom = stacks.as_mut_ptr();
        let orders = Orders {
            steps,
            folder: c_path(&self.folder),
            link: self.link.as_deref().map(c_path),
            programs: self.programs(),
            arguments: pointers(&arguments),
            environment: pointers(&environment),
            streams: self.output.map(|output| {
                [nothing.as_fd(), output, self.errors.unwrap_or(output)].map(|it| it.as_raw_fd())
            }),
            control: theirs.as_raw_fd(),
            reports_leftovers: self.drain.is_some(),
            landlock,
            kept,
            task_stack: bottom.wrapping_byte_add(STACK).cast(),
            failed_step: AtomicI32::new(0),
            errno: AtomicI32::new(0),
            status: AtomicI32::new(libc::SIGKILL),
        };
        // SAFETY: the keeper runs on its own stack, with signals blocked, and follows the rules in its
        // module's header. `Keeper` waits for its end, even in a panic, and is dropped before all that
        // it points to.
        let keeper = unsafe {
            let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
            libc::sigfillset(all.as_mut_ptr());
            libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
            let top = bottom.wrapping_byte_add(2 * STACK).cast();
            let flags = flags | libc::CLONE_VM | libc::SIGCHLD;
            let id = libc::clone(keeper::keep, top, flags, (&raw const orders).cast_mut().cast());
            let id = Pid::from_raw(id.max(0)).ok_or_else(io::Error::last_os_error);
            libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), std::ptr::null_mut());
            Keeper { id: id?, control }
        };
        drop(theirs);
        let watch = Watch {
            relay: relay.map(|Relay { from, to }| Relay { from, to }),
            deadline: self.timeout.and_then(|timeout| Instant::now().checked_add(timeout)),
            may_stop: self.output.is_some(),
            drain: self.drain.as_ref(),
        };
        let stopped = watch.until_end(&keeper);
        drop(keeper);

        let error = io::Error::from_raw_os_error(orders.errno.load(SeqCst));
        match (orders.errno.load(SeqCst), orders.failed_step.load(SeqCst)) {
            (0, _) => {
                Ok(stopped?.unwrap_or(Ending::Exited(ExitStatus::from_raw(orders.status.load(SeqCst)))))
            }
            (_, keeper::EXECUTING) => Ok(Ending::Unstarted(error)),
            (_, keeper::STARTING) => Err(error),
            (_, step) => {
                Err(io::Error::new(error.kind(), format!("{:?}: {error}", orders.steps[step as usize])))
            }
        }
    }

    fn programs(&self) -> Vec<CString> {
        let Some(program) = self.arguments.first().map(Path::new) else { return Vec::new() };
        match self.environment.iter().find(|(name, _)| name == "PATH") {
            Some((_, path)) if !program.as_os_str().as_encoded_bytes().contains(&b'/') => {
                std::env::split_paths(path).map(|folder| c_path(&folder.join(program))).collect()
            }
            _ => vec![c_path(program)],
        }
    }
}

impl Namespaces {
    fn prepare(self, mounts: Mounts) -> (libc::c_int, Vec<Step>) {
        let (mut flags, mut steps) = (libc::CLONE_NEWNS, Vec::new());
        if self.user {
            let (user, group) = (process::geteuid().as_raw(), process::getegid().as_raw());
            flags |= libc::CLONE_NEWUSER;
            steps.push(Step::Write(c"/proc/self/setgroups", "deny".to_owned()));
            steps.push(Step::Write(c"/proc/self/uid_map", format!("{user} {user} 1")));
            steps.push(Step::Write(c"/proc/self/gid_map", format!("{group} {group} 1")));
        }
        steps.push(Step::Detach);
        steps.extend(mounts.0);
        if self.pid {
            flags |= libc::CLONE_NEWPID;
            steps.push(Step::Proc);
            // OpenMP and others name files there after their process id, which every task now repeats.
            steps.push(Step::SharedMemory);
        }
        (flags, steps)
    }

    /// The most that this system allows, found by making them with no program to run.
    pub fn available(folder: &Path) -> Option<Self> {
        let nothing = File::open("/dev/null").ok()?;
        let choices = [(false, true), (true, true), (false, false), (true, false)];
        choices.into_iter().map(|(user, pid)| Self { user, pid }).find(|kinds| {
            let mut mounts = Mounts::default();
            mounts.bind_read_only(folder, folder);
            let namespaces = Some((*kinds, mounts));
            Launch { folder: "/".into(), namespaces, output: Some(nothing.as_fd()), ..Launch::default() }
                .run(None)
                .is_ok()
        })
    }
}
