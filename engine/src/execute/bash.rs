//! Noticing a bash that lets a script go on after a failure. macOS ships one, 3.2.

use crate::platform::ask;
use crate::{Error, Result};
use std::path::Path;
use std::time::Duration;

/// Fails if the bash that tasks get ignores `set -e` for compound commands. Any other fault shows when a task starts.
pub(crate) fn check() -> Result<()> {
    let arguments = ["bash", "-c", "(set -e; [[ a == b ]]; echo lenient); true"].map(Into::into);
    let said = ask(arguments.into(), crate::bind::variables::base(), Path::new("/"), Duration::from_secs(30));
    if !said.is_ok_and(|said| said.contains("lenient")) {
        return Ok(());
    }
    let why = "this bash is too old: a script would go on after `[[ ]]`, `(( ))` or a subshell fails, \
               and could then count as a success";
    Err(Error::usage(why).hint("put bash 4.1 or later first on PATH; on macOS, `brew install bash`"))
}
