//! Ctrl-C, SIGTERM and SIGHUP. While tasks run they ask for a stop, through a flag and a descriptor that
//! every waiting thread can poll. At any other time they end the command at once.

use rustix::io::Errno;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

pub(super) const SIGNALS: [libc::c_int; 3] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP];
/// A signal that comes this long after the first ends a command that has failed to stop. One that comes
/// sooner may be the same request: `timeout` sends each twice.
const PATIENCE: Duration = Duration::from_secs(3);

static CAUGHT: AtomicBool = AtomicBool::new(false);
static RAISED: AtomicBool = AtomicBool::new(false);
static HANGUP: AtomicBool = AtomicBool::new(false);
/// Never read, so that it stays readable.
static STOP: OnceLock<Option<Bell>> = OnceLock::new();
/// Wakes the thread that ends the command.
static WAKE: OnceLock<Bell> = OnceLock::new();

/// A descriptor that a signal handler can make readable.
struct Bell {
    heard: UnixStream,
    rung: UnixStream,
}

impl Bell {
    fn new() -> Option<Self> {
        let (heard, rung) = UnixStream::pair().ok()?;
        rung.set_nonblocking(true).ok()?;
        Some(Self { heard, rung })
    }

    fn ring(&self) {
        let _ = rustix::io::write(&self.rung, &[1]);
    }
}

extern "C" fn handle(signal: libc::c_int) {
    if !is_raised() {
        HANGUP.store(signal == libc::SIGHUP, SeqCst);
    }
    raise();
    if let Some(wake) = WAKE.get() {
        wake.ring();
    }
}

fn install(signal: libc::c_int) {
    // SAFETY: the handler only stores to atomics and writes to descriptors.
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
    let Some(wake) = Bell::new() else { return };
    let wake = WAKE.get_or_init(|| wake);
    let watch = move || {
        let mut first = None;
        loop {
            if rustix::io::read(&wake.heard, &mut [0; 64]) == Err(Errno::INTR) {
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
    STOP.get_or_init(Bell::new);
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
    if let Some(Some(stop)) = STOP.get() {
        stop.ring();
    }
}

pub(crate) fn is_raised() -> bool {
    RAISED.load(SeqCst)
}

/// Whether the stop was asked for by SIGHUP, as when an SSH connection drops.
pub(crate) fn is_hangup() -> bool {
    HANGUP.load(SeqCst)
}

/// Readable once a stop has been asked for.
pub(super) fn descriptor() -> Option<BorrowedFd<'static>> {
    STOP.get()?.as_ref().map(|stop| stop.heard.as_fd())
}
