//! Reading each kind of lock file, as far as the packages that it selects. Nothing is resolved here.

mod address;
pub(super) mod conda;
mod conda_version;
pub(super) mod pixi;
mod pixi_project;
mod pixi_settings;
mod pixi_wanted;
pub(super) mod requirements;
#[cfg(test)]
mod tests;
pub(super) mod uv;
mod uv_project;
mod uv_settings;
mod uv_source;

use crate::language::Value;
use crate::manifest::{Field, Item};
use crate::paths::{join, normalise};
use crate::{Error, Result};
use std::path::Path;
use std::time::{Duration, SystemTime};

/// Gives the text at a path from the lock's folder, or `None` if there is no such file. A seal carries
/// all that it gives.
pub(crate) type Reader<'a> = &'a mut dyn FnMut(&str) -> Result<Option<String>>;

pub(super) struct Files<'a>(pub Reader<'a>);

impl Files<'_> {
    pub fn optional(&mut self, path: &str) -> Result<Option<String>> {
        let Some(text) = (self.0)(&normalise(Path::new(path)).to_string_lossy())? else { return Ok(None) };
        // pip, uv and conda all take a lone CR for a line's end.
        let text = if text.contains('\r') { text.replace('\r', "\n") } else { text };
        if let Some(line) = line_with_password(&text) {
            return Err(Error::usage(format!("{path}, line {line}: an address holds a password or token"))
                .hint("seals include this file; move the secret to ~/.netrc or to the tool's own settings"));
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

/// A setting that is not known may be one that the lock was not made with. `name` is the table's.
fn check_known(table: Option<&Item>, name: &str, known: &[&str]) -> Result<()> {
    let fields = table.and_then(|table| table.fields().ok()).unwrap_or_default();
    let Some(unknown) = fields.iter().find(|field| !known.contains(&&*field.name)) else { return Ok(()) };
    let key = format!("{name}.{}", unknown.name);
    Err(Error::usage(format!("cannot tell whether the lock was made with `{}`", key.trim_start_matches('.')))
        .hint("this pipe does not know that setting; correct it, remove it, or upgrade pipe"))
}

/// The time that an `exclude-newer` names, unless it is a duration. A day ends in UTC.
fn cutoff(text: &str) -> Option<SystemTime> {
    let time = |text: &str| humantime::parse_rfc3339_weak(text).ok();
    if let Some(start) = time(&format!("{text}T00:00:00")) {
        return Some(start + Duration::from_secs(24 * 3600));
    }
    let Some((local, zone)) = text.rfind(['+', '-']).filter(|at| *at > 10).map(|at| text.split_at(at)) else {
        return time(text);
    };
    let (hours, minutes) = zone[1..].split_once(':')?;
    let offset = Duration::from_secs(
        u64::from(hours.parse::<u8>().ok()?) * 3600 + u64::from(minutes.parse::<u8>().ok()?) * 60,
    );
    Some(if zone.starts_with('+') { time(local)? - offset } else { time(local)? + offset })
}

/// Reading other programs' TOML, by dotted paths. What is absent, or of another type, reads as empty.
pub(super) trait Lookup {
    fn at(&self, path: &str) -> Option<&Item>;

    fn text_at(&self, path: &str) -> Option<&str> {
        self.at(path)?.raw().ok()
    }

    fn is_on(&self, path: &str) -> bool {
        self.at(path).is_some_and(|item| item.literal() == Value::Bool(true))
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
