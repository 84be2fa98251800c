//! The two ways in which work is cut short from outside its own logic: a signal, and a panic.

use crate::platform::{interrupt, own_program};
use crate::{Error, Result};
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;

/// Has a signal end this process by starting its program anew with `arguments`, followed by the paths of
/// its temporary files and folders. The program must remove those, and exit.
///
/// To remove them here would race with the threads that still write to them. Only `exec` ends those
/// threads and keeps the caller of this process waiting.
pub fn clean_up_on_signal(arguments: Vec<OsString>) {
    interrupt::on_fatal_signal(move || {
        pipe_store::with_temporaries(|paths| {
            let _cannot_start = Command::new(own_program()).args(arguments).args(paths).exec();
            for path in paths {
                let _ = pipe_store::remove(path);
            }
            std::process::exit(130)
        })
    });
}

/// Gives a panic in `work` as an error.
pub fn catch_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let formatted = panic.downcast_ref::<String>().map(String::as_str);
        let message = formatted.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
        Err(Error::failure(format!("internal error: {message}"))
            .hint("this is a bug in pipe; please report it"))
    })
}
