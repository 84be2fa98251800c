//! A cursor over a script with holes, which notes the place of each hole that it passes.

use super::place::{After, Place, Quoting, Role};
use std::ops::Range;

/// Stands for a placeholder. A manifest's text cannot hold it.
pub(super) const HOLE: u8 = 0;
/// Bounds the recursion.
const DEPTH: usize = 64;

pub(super) fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

pub(super) struct Scanner<'a> {
    /// Up to the end of what is being read, which may be a here-document or a pair of backquotes.
    script: &'a str,
    pub at: usize,
    holes: &'a [usize],
    /// Beside the holes.
    places: Vec<Place>,
    depth: usize,
    level: usize,
    is_substituted: bool,
    plain_only: Option<&'static str>,
    /// Set for good by what cannot be followed with certainty.
    pub is_lost: bool,
    pub in_backquotes: bool,
    /// Announced, to begin on the next line.
    pub documents: Vec<Document>,
    /// The arrays that were declared with `-A`.
    pub associative: Vec<&'a str>,
}

pub(super) struct Document {
    pub end: String,
    pub strips_tabs: bool,
    pub expands: bool,
}

impl<'a> Scanner<'a> {
    /// `holes` are offsets in `script`, in order.
    pub fn places(script: &'a str, holes: &'a [usize]) -> Vec<Place> {
        let mut scanner = Self {
            script,
            at: 0,
            holes,
            places: Vec::with_capacity(holes.len()),
            depth: 0,
            level: 0,
            is_substituted: false,
            plain_only: None,
            is_lost: false,
            in_backquotes: false,
            documents: Vec::new(),
            associative: Vec::new(),
        };
        while scanner.peek().is_some() {
            super::commands::list(&mut scanner);
        }
        scanner.places.resize_with(holes.len(), Place::unknown);
        scanner.places
    }

    pub fn rest(&self) -> &'a [u8] {
        self.script.as_bytes().get(self.at..).unwrap_or_default()
    }

    pub fn peek(&self) -> Option<u8> {
        self.rest().first().copied()
    }

    pub fn text(&self, stretch: &Range<usize>) -> &'a str {
        self.script.get(stretch.clone()).unwrap_or_default()
    }

    pub fn eat(&mut self, token: &str) -> bool {
        let found = self.rest().starts_with(token.as_bytes());
        self.at += if found { token.len() } else { 0 };
        found
    }

    pub fn skip_blanks(&mut self) {
        while self.eat(" ") || self.eat("\t") || self.eat("\\\n") {}
    }

    /// How many bytes there are before the next `byte`, or the end.
    pub fn distance_to(&self, byte: u8) -> usize {
        memchr::memchr(byte, self.rest()).unwrap_or(self.rest().len())
    }

    /// Passes one byte, which may be a hole.
    pub fn step(&mut self, quoting: Quoting, after: After) {
        if self.peek() == Some(HOLE)
            && let Ok(index) = self.holes.binary_search(&self.at)
        {
            let plain_only = self.plain_only.or(self.is_lost.then_some("in a script this intricate"));
            self.places.resize_with(index, Place::unknown);
            let Self { level, is_substituted, .. } = *self;
            self.places.push(Place { quoting, after, plain_only, roles: Vec::new(), level, is_substituted });
        }
        self.at = self.script.len().min(self.at + 1);
    }

    /// Passes bytes in which nothing is special.
    pub fn pass(&mut self, length: usize, quoting: Quoting) {
        (0..length).for_each(|_| self.step(quoting, After::Other));
    }

    /// Gives a role to the holes of a word that was just read.
    pub fn mark(&mut self, word: &Range<usize>, role: Role) {
        let first = self.holes.partition_point(|&at| at < word.start);
        let end = self.holes.partition_point(|&at| at < word.end);
        let needs_bare = matches!(role, Role::Regex | Role::InBraces | Role::Assigned);
        for place in self.places.iter_mut().take(end).skip(first) {
            if place.level == self.level && (!needs_bare || place.quoting == Quoting::Bare) {
                place.roles.push((role.clone(), word.clone()));
            }
        }
    }

    /// Reads something that nests. Past the limit, the rest is left unread.
    pub fn nested(&mut self, read: impl FnOnce(&mut Self)) {
        if self.depth == DEPTH {
            (self.at, self.is_lost) = (self.script.len(), true);
            return;
        }
        self.depth += 1;
        read(self);
        self.depth -= 1;
    }

    /// Reads commands inside a word or another command.
    pub fn subcommands(&mut self) {
        self.level += 1;
        self.nested(super::commands::list);
        self.level -= 1;
    }

    /// Reads `$(…)` or `<(…)`.
    pub fn substitution(&mut self, read: impl FnOnce(&mut Self)) {
        let outer = std::mem::replace(&mut self.is_substituted, true);
        read(self);
        self.is_substituted = outer;
    }

    /// Reads a construct in which only plain values may stand.
    pub fn opaque(&mut self, name: &'static str, read: impl FnOnce(&mut Self)) {
        let outer = self.plain_only.replace(name);
        self.nested(read);
        self.plain_only = outer;
    }

    /// Reads the next `length` bytes as if the script ended there.
    pub fn within(&mut self, length: usize, read: impl FnOnce(&mut Self)) {
        let whole = self.script;
        self.script = &whole[..whole.ceil_char_boundary(whole.len().min(self.at + length))];
        read(self);
        (self.at, self.script) = (self.script.len(), whole);
    }
}
