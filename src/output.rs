//! What a command answers: data for stdout, an error for stderr, and an exit code.
//!
//! All text leaves the program here, with its control characters escaped. That holds for a pipe or a file too,
//! since a pager or a CI log shows them on a terminal later.

use crate::escape;
use miette::{GraphicalReportHandler, GraphicalTheme};
use pipe_engine::{Cause, Error, Log};
use serde::Serialize;
use serde_json::{Value, json};
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::process::ExitCode;

#[derive(Clone, Copy, PartialEq)]
pub struct Exit(pub u8);

impl Exit {
    pub const DONE: Self = Self(0);
    pub const USAGE: Self = Self(2);
    pub const SEAL_FAILS: Self = Self(3);
    pub const INCOMPLETE: Self = Self(6);

    pub fn of(cause: Cause) -> Self {
        match cause {
            Cause::Failure => Self(1),
            Cause::Usage => Self::USAGE,
            Cause::Refused => Self(4),
            Cause::Damage => Self(5),
            Cause::Interrupted => Self(130),
        }
    }
}

pub struct Answer {
    /// Made only if it is wanted.
    json: Box<dyn FnOnce() -> Value>,
    text: String,
    /// Follows the text, or is the field `log` of the JSON.
    log: Option<Log>,
    /// Prints, piece by piece, what is too long to hold as one text.
    long: Option<Long>,
    problem: Option<Problem>,
    exit: Exit,
}

pub type Print = fn(&str) -> io::Result<()>;
type Long = Box<dyn FnOnce(Print) -> io::Result<()>>;

/// Why a command did not succeed.
enum Problem {
    Error(Error),
    /// Stderr was told when it happened.
    Told(Error),
    Outcome(String),
}

impl Problem {
    fn message(&self) -> String {
        match self {
            Self::Error(error) | Self::Told(error) => error.full(),
            Self::Outcome(message) => message.clone(),
        }
    }

    fn tell(&self) {
        match self {
            Self::Error(error) => tell_error(error),
            Self::Told(_) => {}
            Self::Outcome(message) => tell_line(message),
        }
    }
}

impl Answer {
    pub fn new(text: String, data: impl Serialize + 'static) -> Self {
        Self {
            json: Box::new(move || json!(data)),
            text,
            log: None,
            long: None,
            problem: None,
            exit: Exit::DONE,
        }
    }

    /// For a command whose stdout was someone else's.
    pub fn status(exit: u8) -> Self {
        Self { exit: Exit(exit), ..Self::new(String::new(), Value::Null) }
    }

    /// `write` prints all of stdout, be it text or JSON.
    pub fn long(write: impl FnOnce(Print) -> io::Result<()> + 'static) -> Self {
        Self { long: Some(Box::new(write)), ..Self::status(0) }
    }

    pub fn with_log(self, log: Option<Log>) -> Self {
        Self { log, ..self }
    }

    pub fn failing(self, error: &Error) -> Self {
        Self { problem: Some(Problem::Error(error.clone())), exit: Exit::of(error.cause()), ..self }
    }

    /// As [`Answer::failing`], for an error that was shown when it happened.
    pub fn having_failed(self, error: &Error) -> Self {
        Self { problem: Some(Problem::Told(error.clone())), exit: Exit::of(error.cause()), ..self }
    }

    /// For an outcome that is no fault of anything, and still not success.
    pub fn ending(self, exit: Exit, message: &str) -> Self {
        Self { problem: Some(Problem::Outcome(message.to_owned())), exit, ..self }
    }

    pub fn give(self, as_json: bool) -> ExitCode {
        let written = if let Some(write) = self.long {
            write(print)
        } else if as_json {
            let mut document = (self.json)();
            if let Some(problem) = &self.problem {
                document["error"] = json!({ "message": problem.message() });
            }
            print_json(document, self.log)
        } else {
            // The process is about to end, and a large report is slow to free.
            std::mem::forget(self.json);
            print_text(&self.text, self.log)
        };
        let written = written.and_then(|()| io::stdout().flush());
        if let Some(problem) = &self.problem {
            problem.tell();
        }
        match written {
            Err(error) if error.kind() != ErrorKind::BrokenPipe && self.exit == Exit::DONE => {
                tell_line(&format!("cannot write to stdout: {error}"));
                ExitCode::FAILURE
            }
            _ => ExitCode::from(self.exit.0),
        }
    }
}

impl From<Error> for Answer {
    fn from(error: Error) -> Self {
        Self::status(0).failing(&error)
    }
}

fn print(text: &str) -> io::Result<()> {
    io::stdout().write_all(escape::terminal(text).as_bytes())
}

fn print_text(text: &str, log: Option<Log>) -> io::Result<()> {
    print(text)?;
    for (index, piece) in log.into_iter().flatten().enumerate() {
        if index == 0 && !text.is_empty() {
            print("log\n")?;
        }
        print(&piece.map_err(io::Error::other)?)?;
        // The next piece of a log that is followed may be long in coming.
        io::stdout().flush()?;
    }
    Ok(())
}

fn print_json(mut document: Value, log: Option<Log>) -> io::Result<()> {
    let Some(log) = log else {
        return if document.is_null() { Ok(()) } else { print(&format!("{document:#}\n")) };
    };
    // The log is the last field, written into the document as it is read.
    if let Some(fields) = document.as_object_mut() {
        fields.shift_remove("log");
    }
    let closed = format!("{document:#}");
    print(closed.strip_suffix("\n}").unwrap_or(&closed))?;
    print(",\n  \"log\": \"")?;
    for piece in log {
        let quoted = Value::from(piece.map_err(io::Error::other)?).to_string();
        print(&quoted[1..quoted.len() - 1])?;
    }
    print("\"\n}\n")
}

/// Writes to stderr, which may have been closed.
pub fn tell(text: &str) {
    let _ = io::stderr().write_all(escape::terminal(text).as_bytes());
}

pub fn tell_line(line: &str) {
    tell(&format!("{}\n", escape::one_line(line)));
}

pub fn tell_error(error: &Error) {
    let plain = render(error, GraphicalTheme::unicode_nocolor());
    let wants_colour = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    // Colours are control characters too, so they are added only where there are no others.
    if wants_colour && escape::terminal(&plain) == plain && escape::terminal(&error.full()) == error.full() {
        let _ = io::stderr().write_all(render(error, GraphicalTheme::unicode()).as_bytes());
    } else {
        tell(&plain);
    }
}

fn render(error: &Error, theme: GraphicalTheme) -> String {
    let mut text = String::new();
    // Unwrapped, so that a path or a command can be copied whole.
    let rendered =
        GraphicalReportHandler::new_themed(theme).with_wrap_lines(false).render_report(&mut text, error);
    if rendered.is_ok() && text.len() < 20_000 { text } else { format!("{:.2000}\n", error.full()) }
}
