//! Running a program for its answer, when it may never give one.

use super::{Ending, Launch, Relay};
use crate::{Cause, Error, Result};
use std::ffi::OsString;
use std::os::fd::AsFd;
use std::path::Path;
use std::time::Duration;

/// Gives all that the program printed. An error says how it ended, and the start of what it said.
pub(crate) fn ask(
    arguments: Vec<OsString>,
    variables: impl IntoIterator<Item = (OsString, OsString)>,
    folder: &Path,
    limit: Duration,
) -> Result<String> {
    let unstarted = |error| Error::failure(format!("it cannot start: {error}"));
    let (reader, writer) = std::io::pipe().map_err(unstarted)?;
    let launch = Launch {
        arguments,
        environment: variables.into_iter().collect(),
        folder: folder.to_owned(),
        output: Some(writer.as_fd()),
        timeout: Some(limit),
        ..Launch::default()
    };
    let mut printed = Vec::new();
    let ending = launch.run(Some(Relay { from: &reader, to: &mut printed })).map_err(unstarted)?;
    let printed = String::from_utf8_lossy(&printed).into_owned();
    let why = match ending {
        Ending::Exited(status) if status.success() => return Ok(printed),
        Ending::Exited(status) if printed.trim().is_empty() => format!("it ended with {status}"),
        Ending::Exited(status) => format!("it ended with {status}: {}", opening(&printed)),
        Ending::Outlived(_) => "it left a process running".to_owned(),
        Ending::TimedOut => format!("it gave no answer in {}", humantime::format_duration(limit)),
        Ending::Unstarted(error) => return Err(unstarted(error)),
        Ending::Interrupted => return Err(Error::new(Cause::Interrupted, "it was interrupted")),
    };
    Err(Error::failure(why))
}

/// The start of a text of any length, as one line.
pub(crate) fn opening(text: &str) -> String {
    const LONGEST: usize = 600;
    let line = itertools::Itertools::join(&mut text.split_whitespace().take(LONGEST), " ");
    match line.char_indices().nth(LONGEST) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line,
    }
}
