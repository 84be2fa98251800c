//! The fields of a request's query.

use pipe_engine::{Error, Result};
use pipe_store::Key;
use std::str::FromStr;

/// So many keys fit in an address.
const MOST_KEYS: usize = 500;

pub struct Fields(Vec<(String, String)>);

impl Fields {
    pub fn parse(query: &str) -> Self {
        Self(serde_urlencoded::from_str(query).unwrap_or_default())
    }

    /// An empty field is as good as none.
    pub fn all<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> {
        self.0
            .iter()
            .filter(move |(own, text)| own == name && !text.is_empty())
            .map(|(_, text)| text.as_str())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.all(name).next()
    }

    pub fn text(&self, name: &str) -> Option<String> {
        self.get(name).map(str::to_owned)
    }

    pub fn required(&self, name: &str) -> Result<&str> {
        self.get(name).ok_or_else(|| Error::usage(format!("the address lacks `{name}`")))
    }

    pub fn parsed<T: FromStr<Err: std::fmt::Display>>(&self, name: &str) -> Result<Option<T>> {
        let parse = |text: &str| text.parse().map_err(|why| Error::usage(format!("`{name}={text}`: {why}")));
        self.get(name).map(parse).transpose()
    }

    /// A whole key.
    pub fn key(&self) -> Result<Key> {
        self.parsed("key")?.ok_or_else(|| Error::usage("the address lacks `key`"))
    }

    /// The starts of keys.
    pub fn keys(&self) -> Result<Vec<String>> {
        let keys: Vec<String> = self.all("key").map(str::to_owned).collect();
        if keys.len() > MOST_KEYS {
            return Err(Error::usage(format!("at most {MOST_KEYS} results can be compared")));
        } else if let Some(short) = keys.iter().find(|key| key.len() < 8) {
            return Err(
                Error::usage(format!("`{short}` is too short for a key")).hint("give at least 8 digits")
            );
        }
        Ok(keys)
    }
}
