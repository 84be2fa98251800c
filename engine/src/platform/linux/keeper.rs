//! The process between `pipe` and a task. It makes the task's world, starts the task, and ends only
//! when every process of the task is dead. It holds the task's locks until then, and it kills the
//! task when `pipe` dies, however that comes about.
//!
//! It shares `pipe`'s memory, so that starting one costs the same in a pipeline of any size. So
//! nothing here may allocate, lock, panic or touch thread-local data.

use super::mounts::Step;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{self, Pid, Signal, WaitOptions};
use std::ffi::{CString, c_char, c_int, c_void};
use std::os::fd::{BorrowedFd, RawFd};
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};

/// What a keeper is to do, and where it says how that went. It outlives the keeper.
pub(super) struct Orders {
    pub steps: Vec<Step>,
    pub folder: CString,
    /// To remove at the end.
    pub link: Option<CString>,
    /// The paths at which to try the program.
    pub programs: Vec<CString>,
    pub arguments: Vec<*const c_char>,
    pub environment: Vec<*const c_char>,
    /// Input, output and errors. With none, the task has `pipe`'s terminal.
    pub streams: Option<[RawFd; 3]>,
    /// [`STOP`] on it asks the task to stop, and its closing kills the task.
    pub control: RawFd,
    /// Whether to report the processes that outlive the command, and wait for them, instead of killing them.
    pub reports_leftovers: bool,
    pub landlock: Option<RawFd>,
    /// The descriptors to keep open, sorted.
    pub kept: Vec<RawFd>,
    pub open_files: process::Rlimit,
    pub task_stack: *mut c_void,
    /// The number of the step that failed, or [`STARTING`] or [`EXECUTING`], and its error.
    pub failed_step: AtomicI32,
    pub errno: AtomicI32,
    /// As `wait` gives it.
    pub status: AtomicI32,
}

pub(super) const STARTING: i32 = -1;
pub(super) const EXECUTING: i32 = -2;
pub(super) const STOP: u8 = b'T';
const LEFTOVERS: u8 = b'L';
/// How long a task has between SIGTERM and SIGKILL.
const GRACE: Timespec = Timespec { tv_sec: 2, tv_nsec: 0 };

impl Orders {
    fn fail(&self, step: i32, errno: Errno) -> c_int {
        self.failed_step.store(step, SeqCst);
        self.errno.store(errno.raw_os_error(), SeqCst);
        1
    }
}

fn last_error() -> Errno {
    Errno::from_raw_os_error(std::io::Error::last_os_error().raw_os_error().unwrap_or(libc::EIO).max(1))
}

/// The keeper's whole life. Every signal is blocked.
pub(super) extern "C" fn keep(orders: *mut c_void) -> c_int {
    // SAFETY: `launch::run` passes its `Orders`, and waits for this process before it drops them.
    let orders = unsafe { &*orders.cast::<Orders>() };
    let _ = rustix::thread::set_name(c"task keeper");
    take_descriptors(orders);
    for (number, step) in orders.steps.iter().enumerate() {
        if let Err(errno) = step.apply() {
            return orders.fail(number as i32, errno);
        }
    }
    match start(orders) {
        Ok((task, deaths)) => watch(orders, task, deaths),
        Err(errno) => return orders.fail(STARTING, errno),
    }
    if let Some(link) = &orders.link {
        let _ = rustix::fs::unlink(link.as_c_str());
    }
    0
}

fn take_descriptors(orders: &Orders) {
    // SAFETY: this process has a table of descriptors of its own, and uses none but those kept.
    unsafe {
        if let Some([input, output, errors]) = orders.streams {
            let _ = process::setsid();
            libc::dup2(input, 0);
            libc::dup2(output, 1);
            libc::dup2(errors, 2);
        }
        let mut first = 3;
        for &kept in orders.kept.iter().chain(&[c_int::MAX]) {
            if first < kept && libc::syscall(libc::SYS_close_range, first, kept - 1, 0) != 0 {
                for descriptor in first..kept.min(crate::platform::open_files::WANTED as c_int) {
                    libc::syscall(libc::SYS_close, descriptor);
                }
            }
            first = kept.saturating_add(1);
        }
    }
}

/// Gives the task's id, and a descriptor that is readable when a child has died.
fn start(orders: &Orders) -> Result<(Pid, BorrowedFd<'_>), Errno> {
    process::chdir(&*orders.folder)?;
    process::set_child_subreaper(Some(process::getpid()))?;
    let child: u64 = 1 << (libc::SIGCHLD - 1);
    // SAFETY: the mask is the kernel's eight bytes. The task runs on a stack of its own while this
    // process is suspended, and only reads the orders and stores to their atomics.
    unsafe {
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        let deaths = libc::syscall(
            libc::SYS_signalfd4,
            -1,
            &raw const child,
            8,
            libc::SFD_CLOEXEC | libc::SFD_NONBLOCK,
        );
        if deaths < 0 {
            return Err(last_error());
        }
        let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
        let task =
            libc::clone(become_task, orders.task_stack, flags, std::ptr::from_ref(orders).cast_mut().cast());
        Ok((Pid::from_raw(task.max(0)).ok_or_else(last_error)?, BorrowedFd::borrow_raw(deaths as RawFd)))
    }
}

extern "C" fn become_task(orders: *mut c_void) -> c_int {
    // SAFETY: as in `keep`. The argument and environment arrays end in null pointers.
    unsafe {
        let orders = &*orders.cast::<Orders>();
        if orders.streams.is_some() {
            let _ = process::setpgid(None, None);
        }
        if let Some(rules) = orders.landlock
            && (rustix::thread::set_no_new_privs(true).is_err()
                || libc::syscall(libc::SYS_landlock_restrict_self, rules, 0) != 0)
        {
            return orders.fail(STARTING, last_error());
        }
        let _ = process::setrlimit(process::Resource::Nofile, orders.open_files);
        libc::signal(libc::SIGPIPE, libc::SIG_DFL);
        for signal in crate::platform::interrupt::SIGNALS {
            libc::signal(signal, libc::SIG_DFL);
        }
        let none: u64 = 0;
        libc::syscall(libc::SYS_rt_sigprocmask, libc::SIG_SETMASK, &raw const none, 0, 8);
        let mut worst = Errno::NOENT;
        for program in &orders.programs {
            // A script that was just copied is busy until other new keepers have closed their copies of it.
            for _ in 0..200 {
                libc::execve(program.as_ptr(), orders.arguments.as_ptr(), orders.environment.as_ptr());
                match last_error() {
                    Errno::NOENT | Errno::NOTDIR => break,
                    errno => worst = errno,
                }
                if worst != Errno::TXTBSY {
                    break;
                }
                let _ = rustix::thread::nanosleep(&Timespec { tv_sec: 0, tv_nsec: 5_000_000 });
            }
        }
        orders.fail(EXECUTING, worst)
    }
}

fn watch(orders: &Orders, task: Pid, deaths: BorrowedFd) {
    // SAFETY: it is one of the descriptors kept.
    let control = unsafe { BorrowedFd::borrow_raw(orders.control) };
    let ended_by_itself = await_command(orders, task, control, deaths);
    let has_waited = ended_by_itself && orders.reports_leftovers && await_leftovers(control, deaths);
    // After a wait the group may be gone, and its id another's.
    if !(has_waited && kill_children()) {
        let _ = process::kill_process_group(task, Signal::KILL);
    }
    // Each orphan becomes a child of this process, so none is left when it has no children.
    while process::wait(WaitOptions::NOHANG).is_ok() && kill_children() {
        let _ = process::wait(WaitOptions::empty());
    }
}

/// False if the command was asked to stop, or is to be killed.
fn await_command(orders: &Orders, task: Pid, control: BorrowedFd, deaths: BorrowedFd) -> bool {
    let mut patience = None;
    loop {
        let mut waits = [PollFd::new(&control, PollFlags::IN), PollFd::new(&deaths, PollFlags::IN)];
        if poll(&mut waits, patience) == Ok(0) {
            return false;
        }
        let _ = rustix::io::read(deaths, &mut [0; 128]);
        while let Ok(Some((child, status))) = process::wait(WaitOptions::NOHANG) {
            if child == task {
                orders.status.store(status.as_raw(), SeqCst);
                return patience.is_none();
            }
        }
        if !waits[0].revents().is_empty() {
            if rustix::io::read(control, &mut [0]) != Ok(1) {
                return false;
            }
            let _ = process::kill_process_group(task, Signal::TERM);
            patience = Some(&GRACE);
        }
    }
}

/// Waits until no child is left, or `pipe` says anything. False if there was none to wait for.
fn await_leftovers(control: BorrowedFd, deaths: BorrowedFd) -> bool {
    if !has_living_children() {
        return false;
    }
    let _ = rustix::io::write(control, &[LEFTOVERS]);
    while has_living_children() {
        let mut waits = [PollFd::new(&control, PollFlags::IN), PollFd::new(&deaths, PollFlags::IN)];
        let _ = poll(&mut waits, None);
        if !waits[0].revents().is_empty() {
            break;
        }
        let _ = rustix::io::read(deaths, &mut [0; 128]);
    }
    true
}

/// Reaps those that have died.
fn has_living_children() -> bool {
    loop {
        match process::wait(WaitOptions::NOHANG) {
            Ok(Some(_)) => {}
            Ok(None) => return true,
            Err(_) => return false,
        }
    }
}

/// False where the kernel does not say who they are.
fn kill_children() -> bool {
    if process::getpid().is_init() {
        // SAFETY: to the first process of a PID namespace, -1 means only the others in that namespace.
        unsafe { libc::kill(-1, libc::SIGKILL) };
        return true;
    }
    let mut text = [0; 4096];
    let listed = rustix::fs::open(c"/proc/thread-self/children", OFlags::RDONLY, Mode::empty());
    let Ok(length) = listed.and_then(|file| rustix::io::read(file, &mut text)) else { return false };
    // Each id ends in a space, so one that was cut short is left for the next round.
    for word in text.get(..length).unwrap_or_default().split_inclusive(|&byte| byte == b' ') {
        let id = str::from_utf8(word)
            .ok()
            .and_then(|word| word.strip_suffix(' ')?.parse().ok())
            .and_then(Pid::from_raw);
        let _ = id.map(|id| process::kill_process(id, Signal::KILL));
    }
    true
}
