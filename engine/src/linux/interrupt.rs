//! Ctrl-C, SIGTERM and SIGHUP. While tasks run they ask for a stop, through a flag and a descriptor that
//! every waiting thread can poll. At any other time they end the command at once.

use rustix::event::{EventfdFlags, eventfd};
use rustix::io::Errno;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

pub(super) const SIGNALS: [libc::c_int; 3] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP];
/// A signal that comes this long after the first ends a command that has failed to stop. One that comes
/// sooner may be the same request: `timeout` sends each twice.
const PATIENCE: Duration = Duration::from_secs(3);

static CAUGHT: AtomicBool = AtomicBool::new(false);
static RAISED: AtomicBool = AtomicBool::new(false);
/// Never read, so that it stays readable.
static STOP: OnceLock<Option<OwnedFd>> = OnceLock::new();
/// Wakes the thread that ends the command.
static WAKE: OnceLock<OwnedFd> = OnceLock::new();

extern "C" fn handle(_: libc::c_int) {
    raise();
    if let Some(wake) = WAKE.get() {
        let _ = rustix::io::write(wake, &1u64.to_ne_bytes());
    }
}

fn install(signal: libc::c_int) {
    // SAFETY: the handler only stores to an atomic and writes to descriptors.
    unsafe { libc::signal(signal, handle as *const () as libc::sighandler_t) };
}

/// As SIGHUP is under `nohup`.
fn is_ignored(signal: libc::c_int) -> bool {
    // SAFETY: zeroes are a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &raw mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

/// Calls `end`, on a thread of its own, when a signal is to end the command. Where no thread can be had,
/// the signals keep their usual effect.
pub(crate) fn on_fatal_signal(end: impl FnOnce() + Send + 'static) {
    let Ok(wake) = eventfd(0, EventfdFlags::CLOEXEC) else { return };
    let wake = WAKE.get_or_init(|| wake);
    let watch = move || {
        let mut first = None;
        loop {
            if rustix::io::read(wake, &mut [0; 8]) == Err(Errno::INTR) {
                continue;
            }
            if !CAUGHT.load(SeqCst) || first.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
                return end();
            }
        }
    };
    if std::thread::Builder::new().name("signals".to_owned()).spawn(watch).is_ok() {
        SIGNALS.into_iter().filter(|&signal| !is_ignored(signal)).for_each(install);
    }
}

/// From here on, the signals ask for a stop instead of ending the command.
pub(crate) fn catch() {
    STOP.get_or_init(|| eventfd(0, EventfdFlags::CLOEXEC).ok());
    CAUGHT.store(true, SeqCst);
    SIGNALS.into_iter().filter(|&signal| signal != libc::SIGHUP || !is_ignored(signal)).for_each(install);
}

/// From here on, Ctrl-C is for the task that has the terminal.
pub(crate) fn ignore_ctrl_c() {
    // SAFETY: no handler is involved.
    unsafe { libc::signal(libc::SIGINT, libc::SIG_IGN) };
}

/// Asks for a stop, as a signal would.
pub(crate) fn raise() {
    RAISED.store(true, SeqCst);
    if let Some(stop) = descriptor() {
        let _ = rustix::io::write(stop, &1u64.to_ne_bytes());
    }
}

pub(crate) fn is_raised() -> bool {
    RAISED.load(SeqCst)
}

/// Readable once a stop has been asked for.
pub(super) fn descriptor() -> Option<BorrowedFd<'static>> {
    STOP.get()?.as_ref().map(AsFd::as_fd)
}
