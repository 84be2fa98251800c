//! Comparing an address or a path in a project file with the one that a lock records for it.

use crate::environment::archives::local_path;
use crate::paths::normalise;
use itertools::Itertools;
use reqwest::Url;
use std::collections::BTreeMap;
use std::path::Path;

/// `None` for a place on this machine.
pub(super) fn host(address: &str) -> Option<String> {
    let url = Url::parse(address.trim_start_matches("git+")).ok()?;
    Some(format!("{}:{}", url.host_str()?, url.port().unwrap_or_default()))
}

fn path(address: &str) -> String {
    let address = address.trim_start_matches("git+");
    let remote =
        || Url::parse(address).map_or_else(|_| address.to_owned(), |url| url.path().replace("%2B", "+"));
    normalise(Path::new(&local_path(address).unwrap_or_else(remote))).to_string_lossy().into_owned()
}

/// Whether they can be the same files. A mirror has another host and may put more before the path, and a lock
/// may hold a relative path for an absolute one.
pub(super) fn is_same_place(one: &str, other: &str) -> bool {
    let paths = [path(one), path(other)];
    if host(one) == host(other) && paths[0].starts_with('/') == paths[1].starts_with('/') {
        return paths[0] == paths[1];
    }
    if (host(one).is_some() && paths[0] == "/") != (host(other).is_some() && paths[1] == "/") {
        return false;
    }
    let [one, other] =
        paths.each_ref().map(|path| Path::new(path.trim_start_matches("../").trim_matches('/')));
    one.ends_with(other) || other.ends_with(one)
}

pub(super) fn is_same_address(one: &str, other: &str) -> bool {
    host(one) == host(other) && is_same_place(one, other)
}

/// A git repository, and what is asked of it.
pub(super) struct Repository {
    address: String,
    /// By `rev`, `tag`, `branch` or `subdirectory`.
    choices: BTreeMap<String, String>,
}

impl Repository {
    const CHOICES: [&str; 4] = ["rev", "tag", "branch", "subdirectory"];

    /// As in `git+https://host/path@v1#subdirectory=lib`, or in a lock's `https://host/path?tag=v1#COMMIT`.
    pub fn parse(text: &str) -> Self {
        let Ok(mut url) = Url::parse(text.trim_start_matches("git+")) else {
            return Self { address: text.to_owned(), choices: BTreeMap::new() };
        };
        let mut choices: BTreeMap<String, String> = url.query_pairs().into_owned().collect();
        let pairs = url.fragment().unwrap_or_default().split('&').filter_map(|pair| pair.split_once('='));
        choices.extend(pairs.map(|(key, value)| (key.to_owned(), value.to_owned())));
        let whole = url.path().to_lowercase();
        if let Some((_, revision)) = url.path().rsplit_once('@') {
            choices.insert("rev".to_owned(), revision.to_owned());
        }
        let path = whole.rsplit_once('@').map_or(&*whole, |(path, _)| path);
        url.set_path(path.trim_end_matches('/').trim_end_matches(".git"));
        choices.retain(|key, _| Self::CHOICES.contains(&&**key));
        Self { address: url.into(), choices }
    }

    /// With the choices that a table gives beside the address.
    pub fn with<'a>(mut self, table: impl Fn(&str) -> Option<&'a str>) -> Self {
        self.choices
            .extend(Self::CHOICES.iter().filter_map(|key| Some((key.to_string(), table(key)?.to_owned()))));
        self
    }

    /// A tag or a branch may be written as a `rev`.
    pub fn is(&self, other: &Self) -> bool {
        let [ours, theirs] =
            [self, other].map(|it| it.choices.values().map(Path::new).map(normalise).sorted());
        is_same_address(&self.address, &other.address) && ours.eq(theirs)
    }
}
