//! Starting a task under a keeper, and waiting for it.

use super::keeper::{self, Orders};
use super::mounts::{Mounts, Step, c_path};
use super::sandbox::{Confinement, Means};
use super::supervise::Keeper;
use crate::platform::watch::Watch;
use crate::platform::{Ending, Launch, open_files};
use rustix::process::{self, Pid};
use std::ffi::{CString, OsString};
use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};

const STACK: usize = 128 << 10;

/// The namespaces that go with a mount namespace.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Namespaces {
    pub user: bool,
    pub pid: bool,
}

pub(in crate::platform) fn run(mut launch: Launch, watch: Watch) -> io::Result<Ending> {
    let open_files = open_files::raise();
    let text = |bytes: &[u8]| CString::new(bytes).map_err(io::Error::other);
    let arguments: Vec<_> =
        launch.arguments.iter().map(|word| text(word.as_encoded_bytes())).collect::<Result<_, _>>()?;
    let pair = |(name, value): &(OsString, OsString)| {
        text(&[name.as_encoded_bytes(), value.as_encoded_bytes()].join(&b'='))
    };
    let environment: Vec<_> = launch.environment.iter().map(pair).collect::<Result<_, _>>()?;
    let pointers =
        |texts: &[CString]| texts.iter().map(|text| text.as_ptr()).chain([std::ptr::null()]).collect();
    let nothing = File::open("/dev/null")?;
    let (control, theirs) = UnixStream::pair()?;
    let ((flags, steps), rules) = match launch.confinement.take() {
        Some(Confinement(Means::Namespaces(kinds, mounts))) => (kinds.prepare(mounts), None),
        Some(Confinement(Means::Landlock(rules))) => ((0, Vec::new()), Some(rules)),
        None => ((0, Vec::new()), None),
    };
    let landlock = rules.as_ref().map(AsRawFd::as_raw_fd);
    let mut kept: Vec<_> =
        launch.locks.iter().map(AsRawFd::as_raw_fd).chain(landlock).chain([theirs.as_raw_fd()]).collect();
    kept.sort_unstable();
    let mut stacks = Box::<[u128]>::new_uninit_slice(2 * STACK / size_of::<u128>());
    let bottom = stacks.as_mut_ptr();
    let orders = Orders {
        steps,
        folder: c_path(&launch.folder),
        link: launch.link.as_deref().map(c_path),
        programs: programs(&launch),
        arguments: pointers(&arguments),
        environment: pointers(&environment),
        streams: launch.output.map(|output| {
            [nothing.as_fd(), output, launch.errors.unwrap_or(output)].map(|it| it.as_raw_fd())
        }),
        control: theirs.as_raw_fd(),
        reports_leftovers: launch.drain.is_some(),
        landlock,
        kept,
        open_files,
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
    let stopped = keeper.supervise(watch, launch.drain.as_ref());
    drop(keeper);

    let error = io::Error::from_raw_os_error(orders.errno.load(SeqCst));
    match (orders.errno.load(SeqCst), orders.failed_step.load(SeqCst)) {
        (0, _) => Ok(stopped?.unwrap_or(Ending::Exited(ExitStatus::from_raw(orders.status.load(SeqCst))))),
        (_, keeper::EXECUTING) => Ok(Ending::Unstarted(error)),
        (_, keeper::STARTING) => Err(error),
        (_, step) => Err(io::Error::new(error.kind(), format!("{:?}: {error}", orders.steps[step as usize]))),
    }
}

fn programs(launch: &Launch) -> Vec<CString> {
    let Some(program) = launch.arguments.first().map(Path::new) else { return Vec::new() };
    match launch.environment.iter().find(|(name, _)| name == "PATH") {
        Some((_, path)) if !program.as_os_str().as_encoded_bytes().contains(&b'/') => {
            std::env::split_paths(path).map(|folder| c_path(&folder.join(program))).collect()
        }
        _ => vec![c_path(program)],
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
            let confinement = Some(Confinement(Means::Namespaces(*kinds, mounts)));
            Launch { folder: "/".into(), confinement, output: Some(nothing.as_fd()), ..Launch::default() }
                .run(None)
                .is_ok()
        })
    }
}
