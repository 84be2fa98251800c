//! The text of each manifest, and errors that point into it.

use crate::Error;
use crate::language::{ExprError, suggest};
use miette::LabeledSpan;
use std::ops::Range;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Span {
    pub file: u32,
    pub start: u32,
    pub end: u32,
}

impl Span {
    pub fn new(file: u32, at: Range<usize>) -> Self {
        Self { file, start: at.start as u32, end: at.end as u32 }
    }
}

/// An error in a manifest.
#[derive(Clone, Debug)]
pub(crate) struct ManifestError(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    message: String,
    help: String,
    labels: Vec<(Span, &'static str)>,
    /// The string in which the error lies, and its bytes there.
    inside: Option<(String, Range<usize>)>,
    postponed: bool,
}

impl ManifestError {
    /// An error that has no place in a file.
    pub fn unplaced(message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            message: message.into(),
            help: String::new(),
            labels: Vec::new(),
            inside: None,
            postponed: false,
        }))
    }

    pub fn new(span: Span, message: impl Into<String>) -> Self {
        Self::unplaced(message).and(span, "")
    }

    pub fn unknown<S: AsRef<str>>(
        span: Span,
        what: &str,
        name: &str,
        known: impl IntoIterator<Item = S>,
    ) -> Self {
        Self::new(span, format!("unknown {what} `{name}`")).hint(suggest(name, known))
    }

    pub fn twice(what: &str, name: &str, second: Span, first: Span) -> Self {
        let error = Self::unplaced(format!("the {what} `{name}` is defined twice"));
        error.and(second, "defined again here").and(first, "first defined here")
    }

    /// An error in `text`, the string at `span`.
    pub fn inside(span: Span, text: &str, error: ExprError) -> Self {
        let mut placed = Self::new(span, error.message).hint(error.help);
        placed.0.inside = Some((text.to_owned(), error.at));
        placed.0.postponed = error.postponed;
        placed
    }

    pub fn and(mut self, span: Span, label: &'static str) -> Self {
        self.0.labels.push((span, label));
        self
    }

    pub fn hint(mut self, help: impl Into<String>) -> Self {
        self.0.help = help.into();
        self
    }

    /// Whether it is only that a value is not known yet.
    pub fn is_postponed(&self) -> bool {
        self.0.postponed
    }

    pub fn span(&self) -> Option<Span> {
        self.0.labels.first().map(|(span, _)| *span)
    }

    /// The message with its line, for an error in a `text` that is no manifest.
    pub fn with_line(&self, text: &str) -> String {
        let before = &text.as_bytes()[..self.span().unwrap_or_default().start as usize];
        format!("line {}: {}", before.split(|byte| *byte == b'\n').count(), self.0.message)
    }
}

pub(crate) struct Text {
    /// Absolute, with no link in its folder.
    pub path: PathBuf,
    pub text: String,
}

impl Text {
    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new("/"))
    }
}

#[derive(Default)]
pub(crate) struct Texts(pub Vec<Text>);

impl Texts {
    /// Gives the file's number.
    pub fn add(&mut self, path: PathBuf, text: String) -> u32 {
        self.0.push(Text { path, text });
        self.0.len() as u32 - 1
    }

    pub fn file(&self, file: u32) -> &Text {
        &self.0[file as usize]
    }

    pub fn slice(&self, span: Span) -> &str {
        self.file(span.file).text.get(span.start as usize..span.end as usize).unwrap_or_default()
    }

    pub fn report(&self, error: ManifestError) -> Error {
        let Details { message, help, labels, mut inside, .. } = *error.0;
        labels.into_iter().fold(Error::usage(message).hint(help), |error, (span, label)| {
            // Escapes move a string's bytes. Then the whole string is marked.
            let exact = inside.take().and_then(|(string, at)| {
                let open = span.start as usize + self.slice(span).find(&string)?;
                Some(Span::new(span.file, open + at.start..open + at.end))
            });
            self.label(error, exact.unwrap_or(span), label)
        })
    }

    pub fn point(&self, error: Error, span: Span) -> Error {
        self.label(error, span, "")
    }

    fn label(&self, error: Error, span: Span, label: &str) -> Error {
        let Text { path, text } = self.file(span.file);
        let name = path.strip_prefix(std::env::current_dir().unwrap_or_default()).unwrap_or(path);
        let label = (!label.is_empty()).then(|| label.to_owned());
        let at = span.start as usize..span.end as usize;
        error.pointing(&name.to_string_lossy(), text, LabeledSpan::new_with_span(label, at))
    }
}
