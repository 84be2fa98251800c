//! A patch as a list of changes to files, with paths as `git apply` reads them.

mod plain;
mod read;
mod remarks;

pub use read::parse;

use anyhow::{Context, Result};
use diffy::Line;
use diffy::patch_set::{FileMode, FileOperation, FilePatch};
use std::borrow::Cow;

#[derive(Default)]
pub struct Change<'a> {
    /// `None` for a new file.
    pub from: Option<String>,
    /// `None` for a deleted one.
    pub to: Option<String>,
    /// Whether `from` stays.
    pub copies: bool,
    /// Whether a missing `from` is made. A plain diff does not always say that a file is new.
    pub may_create: bool,
    pub mode: Option<FileMode>,
    pub is_binary: bool,
    /// Whether the `diff` command above it asked for context, so that a hunk with none is the whole file.
    pub asked_for_context: bool,
    pub hunks: Vec<Hunk<'a>>,
}

pub struct Hunk<'a> {
    /// The line numbers in its header. An empty range has that of the line before it.
    pub old_start: usize,
    pub new_start: usize,
    pub lines: Vec<Line<'a, [u8]>>,
}

/// Undoes what an editor does to a whole patch. git never ends its own headers with CRLF.
pub fn tidy(bytes: &[u8]) -> Cow<'_, [u8]> {
    let bytes = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes);
    let lines = || bytes.split_inclusive(|&byte| byte == b'\n');
    match lines().all(|line| line.ends_with(b"\r\n")) {
        true => lines().flat_map(|line| [&line[..line.len() - 2], b"\n"]).flatten().copied().collect(),
        false => bytes.into(),
    }
}

/// Whether a path stays inside the tree, out of git's own folder, and has one spelling.
pub fn is_safe(path: &str) -> bool {
    !path.contains('\0')
        && path.split('/').all(|part| !matches!(part, "" | "." | "..") && !part.eq_ignore_ascii_case(".git"))
}

fn utf8(path: &[u8]) -> Result<String> {
    String::from_utf8(path.to_vec()).context("a path is not UTF-8")
}

/// Drops the `a/` or `b/`. A path that is unsafe stays whole, to be refused.
fn without_first_folder(path: &str) -> &str {
    path.split_once('/').filter(|(first, _)| !matches!(*first, "" | "..")).map_or(path, |(_, rest)| rest)
}

impl Change<'_> {
    /// What the headers of a file say, with no hunks.
    pub fn from_headers(file: &FilePatch<[u8]>) -> Result<Self> {
        let stripped = |path: &[u8]| anyhow::Ok(without_first_folder(&utf8(path)?).to_owned());
        let (from, to) = match file.operation() {
            FileOperation::Create(path) => (None, Some(stripped(path)?)),
            FileOperation::Delete(path) => (Some(stripped(path)?), None),
            FileOperation::Modify { original, modified } => {
                (Some(stripped(original)?), Some(stripped(modified)?))
            }
            FileOperation::Rename { from, to } | FileOperation::Copy { from, to } => {
                (Some(utf8(from)?), Some(utf8(to)?))
            }
        };
        let (copies, mode) = (file.operation().is_copy(), file.new_mode().copied());
        Ok(Self { from, to, copies, mode, ..Self::default() })
    }

    /// The path by which a message names it.
    pub fn name(&self) -> &str {
        self.to.as_ref().or(self.from.as_ref()).map_or("", String::as_str)
    }

    /// The paths that it changes.
    pub fn paths(&self) -> impl Iterator<Item = &String> {
        self.from.iter().filter(|from| !self.copies || !is_safe(from)).chain(&self.to)
    }

    /// Its added or its removed lines, less the `\n`.
    pub fn lines(&self, added: bool) -> impl Iterator<Item = &[u8]> {
        self.hunks.iter().flat_map(|hunk| &hunk.lines).filter_map(move |line| match (line, added) {
            (Line::Insert(text), true) | (Line::Delete(text), false) => {
                Some(text.strip_suffix(b"\n").unwrap_or(text))
            }
            _ => None,
        })
    }

    pub fn has_context(&self) -> bool {
        self.hunks.iter().flat_map(|hunk| &hunk.lines).any(|line| matches!(line, Line::Context(_)))
    }
}

impl<'a> Hunk<'a> {
    /// The lines that it looks for.
    pub fn old_lines(&self) -> impl Iterator<Item = &'a [u8]> {
        self.lines.iter().filter_map(|line| match line {
            Line::Context(text) | Line::Delete(text) => Some(*text),
            Line::Insert(_) => None,
        })
    }

    /// The lines that it leaves in their place.
    pub fn new_lines(&self) -> impl Iterator<Item = &'a [u8]> {
        self.lines.iter().filter_map(|line| match line {
            Line::Context(text) | Line::Insert(text) => Some(*text),
            Line::Delete(_) => None,
        })
    }

    pub fn ends_in_context(&self) -> bool {
        matches!(self.lines.last(), Some(Line::Context(_)))
    }
}
