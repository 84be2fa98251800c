//! The engine's one error type.

use miette::{Diagnostic, LabeledSpan, NamedSource, Severity, SourceCode};
use std::fmt;

/// Why a command stopped. Where several apply, the first listed here wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub enum Cause {
    Interrupted,
    /// Wrong usage, manifest or source.
    Usage,
    Refused,
    /// Damage, a bad signature, or a replay that differs.
    Damage,
    /// A task failed, or the machine did.
    Failure,
}

#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    cause: Cause,
    message: String,
    help: Option<String>,
    warning: bool,
    unstarted: bool,
    source: Option<NamedSource<String>>,
    labels: Vec<LabeledSpan>,
    related: Vec<Error>,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub fn new(cause: Cause, message: impl Into<String>) -> Self {
        let (message, labels, related) = (message.into(), Vec::new(), Vec::new());
        Self(Box::new(Details {
            cause,
            message,
            help: None,
            warning: false,
            unstarted: false,
            source: None,
            labels,
            related,
        }))
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Self::new(Cause::Usage, message)
    }

    pub fn refused(message: impl Into<String>) -> Self {
        Self::new(Cause::Refused, message)
    }

    pub fn damage(message: impl Into<String>) -> Self {
        Self::new(Cause::Damage, message)
    }

    pub fn failure(message: impl Into<String>) -> Self {
        Self::new(Cause::Failure, message)
    }

    /// A task could not start, so its failure says nothing of what it computes.
    pub(crate) fn unstarted(message: impl Into<String>) -> Self {
        let mut error = Self::failure(message);
        error.0.unstarted = true;
        error
    }

    pub(crate) fn is_unstarted(&self) -> bool {
        self.0.unstarted
    }

    /// Says how to fix it.
    pub fn hint(mut self, help: impl Into<String>) -> Self {
        self.0.help = Some(help.into()).filter(|help| !help.is_empty());
        self
    }

    /// Another name for [`Error::hint`].
    #[doc(hidden)]
    pub fn mend(self, help: impl Into<String>) -> Self {
        self.hint(help)
    }

    pub fn cause(&self) -> Cause {
        self.0.cause
    }

    /// The message, its place and its hint, as plain text.
    pub fn full(&self) -> String {
        let place = self.0.source.as_ref().zip(self.0.labels.first()).map(|(source, label)| {
            let line = source.inner().bytes().take(label.offset()).filter(|&byte| byte == b'\n').count() + 1;
            format!("{}:{line}: ", source.name())
        });
        let help = self.0.help.as_ref().map(|help| format!(" ({help})"));
        format!("{}{}{}", place.unwrap_or_default(), self.0.message, help.unwrap_or_default())
    }

    /// Says what was being done.
    pub(crate) fn about(mut self, subject: impl fmt::Display) -> Self {
        self.0.message = format!("{subject}: {}", self.0.message);
        self
    }

    pub(crate) fn followed_by(mut self, text: &str) -> Self {
        self.0.message += text;
        self
    }

    pub(crate) fn caused_by(mut self, cause: Cause) -> Self {
        self.0.cause = cause;
        self
    }

    pub(crate) fn into_warning(mut self) -> Self {
        self.0.warning = true;
        self
    }

    /// Points into a file. A place in a second file is shown as a diagnostic of its own.
    pub(crate) fn pointing(mut self, name: &str, text: &str, label: LabeledSpan) -> Self {
        if self.0.source.as_ref().is_some_and(|source| source.name() != name) {
            let other = Self::new(self.0.cause, format!("see also {name}")).pointing(name, text, label);
            self.0.related.push(other);
        } else {
            self.0.source.get_or_insert_with(|| NamedSource::new(name, text.to_owned()));
            self.0.labels.push(label);
        }
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl std::error::Error for Error {}

impl Diagnostic for Error {
    fn severity(&self) -> Option<Severity> {
        self.0.warning.then_some(Severity::Warning)
    }

    fn help<'a>(&'a self) -> Option<Box<dyn fmt::Display + 'a>> {
        self.0.help.as_ref().map(|help| Box::new(help) as _)
    }

    fn source_code(&self) -> Option<&dyn SourceCode> {
        self.0.source.as_ref().map(|source| source as _)
    }

    fn labels(&self) -> Option<Box<dyn Iterator<Item = LabeledSpan> + '_>> {
        Some(Box::new(self.0.labels.iter().cloned()))
    }

    fn related<'a>(&'a self) -> Option<Box<dyn Iterator<Item = &'a dyn Diagnostic> + 'a>> {
        Some(Box::new(self.0.related.iter().map(|error| error as _)))
    }
}

impl From<pipe_store::Error> for Error {
    fn from(error: pipe_store::Error) -> Self {
        use pipe_store::Error::{Absent, Damaged, Unusable};
        let message = error.to_string();
        match error {
            Damaged { .. } | Absent(_) => Self::damage(message),
            Unusable { .. } => Self::usage(message),
            _ => Self::failure(message),
        }
    }
}
