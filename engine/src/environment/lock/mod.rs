//! Reading each kind of lock file, as far as the packages that it selects. Nothing is resolved here.

pub(super) mod conda;
pub(super) mod pixi;
mod pixi_project;
pub(super) mod requirements;
#[cfg(test)]
mod tests;
pub(super) mod uv;
mod uv_project;

use crate::manifest::{Field, Item};
use crate::paths::{join, normalise};
use crate::{Error, Result};
use std::path::Path;

/// Gives the text at a path from the lock's folder, or `None` if there is no such file. A seal carries
/// all that it gives.
pub(crate) type Reader<'a> = &'a mut dyn FnMut(&str) -> Result<Option<String>>;

pub(super) struct Files<'a>(pub Reader<'a>);

impl Files<'_> {
    pub fn optional(&mut self, path: &str) -> Result<Option<String>> {
        let Some(text) = (self.0)(&normalise(Path::new(path)).to_string_lossy())? else { return Ok(None) };
        if let Some(line) = line_with_password(&text) {
            return Err(Error::usage(format!("{path}, line {line}: an address holds a password or token"))
                .hint("seals carry this file; move the secret to ~/.netrc or to the tool's own settings"));
        }
        Ok(Some(text))
    }

    /// `command` makes the file.
    pub fn required(&mut self, path: &str, command: &str) -> Result<String> {
        let absent = || Error::usage(format!("there is no {path}")).hint(format!("`{command}` makes it"));
        self.optional(path)?.ok_or_else(absent)
    }

    /// The pyproject.toml of a package that lies in `folder`.
    pub fn project(&mut self, folder: &str) -> Result<Option<Item>> {
        if folder.starts_with('/') {
            return Err(Error::usage(format!("the package at {folder} has an absolute path"))
                .hint("name it by a relative one, so that `files` can bring its code"));
        }
        let path = join(folder, "pyproject.toml");
        self.optional(&path)?.map(|text| toml(&path, &text)).transpose()
    }
}

/// A value that the tool takes from a variable, as in `user:${TOKEN}@`, is no secret.
fn line_with_password(text: &str) -> Option<usize> {
    let is_secret = |value: &str| !value.is_empty() && !value.starts_with(['$', '<', '{']);
    let holds_one = |start: &usize| {
        let address = &text[start + 3..];
        let end = address.find(['/', '"', '\'', ' ', '\n']).unwrap_or(address.len());
        let password = address[..end].rsplit_once('@').and_then(|(user, _)| user.split_once(':'));
        // conda puts a token after `/t/`. Those are long, unlike a package index's folder for one letter.
        let token = address[end..].strip_prefix("/t/").and_then(|rest| rest.split('/').next());
        password.is_some_and(|(_, password)| is_secret(password))
            || token.is_some_and(|token| token.len() >= 32 && is_secret(token))
    };
    let start = memchr::memmem::find_iter(text.as_bytes(), "://").find(holds_one)?;
    Some(text[..start].split('\n').count())
}

fn toml(path: &str, text: &str) -> Result<Item> {
    Item::parse(0, text).map_err(|error| Error::usage(format!("{path}, {}", error.with_line(text))))
}

/// Reading other programs' TOML, by dotted paths. What is absent, or of another type, reads as empty.
pub(super) trait Lookup {
    fn at(&self, path: &str) -> Option<&Item>;

    fn text_at(&self, path: &str) -> Option<&str> {
        self.at(path)?.raw().ok()
    }

    fn list_at(&self, path: &str) -> &[Item] {
        self.at(path).map_or(&[], Item::each)
    }

    fn texts_at(&self, path: &str) -> impl Iterator<Item = &str> {
        self.list_at(path).iter().filter_map(|item| item.raw().ok())
    }

    fn fields_at(&self, path: &str) -> &[Field] {
        self.at(path).and_then(|item| item.fields().ok()).unwrap_or_default()
    }
}

impl Lookup for Item {
    fn at(&self, path: &str) -> Option<&Item> {
        path.split('.').try_fold(self, |item, key| item.get(key))
    }
}
