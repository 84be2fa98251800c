//! Whether `uv.lock` takes a requirement from where `[tool.uv.sources]` says.

use super::Lookup;
use super::address::{Repository, is_same_address, is_same_place};
use crate::Result;
use crate::environment::archives::local_path;
use crate::environment::python::{Markers, Requirement, normal_name};
use crate::manifest::Item;
use crate::paths::join;

/// The keys of one source.
pub(super) const KEYS: &[&str] = &[
    "git",
    "rev",
    "tag",
    "branch",
    "subdirectory",
    "lfs",
    "url",
    "path",
    "editable",
    "package",
    "index",
    "workspace",
    "marker",
    "extra",
    "group",
];
const FOLDERS: [&str; 3] = ["directory", "editable", "virtual"];

/// A project file, among those of a lock.
#[derive(Clone, Copy)]
pub(super) struct Project<'a> {
    pub file: &'a Item,
    /// From the lock's.
    pub folder: &'a str,
    /// The file at the top of the workspace.
    pub top: &'a Item,
    pub is_member: bool,
}

/// Where a requirement is to come from.
pub(super) enum Source {
    AnyIndex,
    /// Its address, unless the user's own settings hold that.
    Index(Option<String>),
    Git(Repository),
    Url {
        address: String,
        subdirectory: Option<String>,
    },
    Path(String),
    Workspace,
    /// A project outside the workspace may inherit a source from its own, whose file is not read.
    Unknown,
}

/// The part of a project file that lists a requirement.
#[derive(Clone, Copy, Default)]
pub(super) struct Section<'a> {
    pub extra: Option<&'a str>,
    pub group: Option<&'a str>,
}

impl Project<'_> {
    /// The path from the lock's folder, for one that this file gives.
    pub fn place(&self, address: &str) -> String {
        match local_path(address) {
            Some(path) if !path.starts_with('/') => join(self.folder, &path),
            _ => address.to_owned(),
        }
    }

    /// Itself, and then the one that it inherits from.
    fn lineage(self) -> impl Iterator<Item = Self> {
        std::iter::once(self).chain(self.is_member.then_some(Self { file: self.top, folder: "", ..self }))
    }

    pub fn source(self, requirement: &Requirement, section: Section, markers: &Markers) -> Result<Source> {
        let is_named = |name: &str| normal_name(name) == requirement.name;
        let is_ignored = self.top.is_on("tool.uv.no-sources")
            || self.top.texts_at("tool.uv.no-sources-package").any(is_named);
        let declared = self.lineage().filter(|_| !is_ignored).find_map(|owner| {
            let field = owner.file.fields_at("tool.uv.sources").iter().find(|field| is_named(&field.name))?;
            Some((owner, field.item.each()))
        });
        let (owner, sources) = declared.unwrap_or((self, &[]));
        for source in sources {
            let fits = |key, name| source.text_at(key).is_none_or(|only| Some(&*normal_name(only)) == name);
            if fits("extra", section.extra)
                && fits("group", section.group)
                && markers.hold(source.text_at("marker").unwrap_or_default())?
            {
                return Ok(self.read(owner, source));
            }
        }
        Ok(match &requirement.url {
            Some(url) if url.starts_with("git+") => Source::Git(Repository::parse(url)),
            // What follows a variable such as `${PROJECT_ROOT}` starts from the project's folder.
            Some(url) if url.contains("}/") && url.starts_with("file:") => {
                Source::Path(self.place(url.split_once("}/").unwrap_or_default().1))
            }
            Some(url) if local_path(url).is_some() => Source::Path(self.place(url)),
            Some(url) => {
                let inside = url.split(['#', '&']).find_map(|piece| piece.strip_prefix("subdirectory="));
                Source::Url { address: url.clone(), subdirectory: inside.map(str::to_owned) }
            }
            None if self.is_member => Source::AnyIndex,
            None => Source::Unknown,
        })
    }

    fn read(self, owner: Self, source: &Item) -> Source {
        if let Some(address) = source.text_at("git") {
            Source::Git(Repository::parse(address).with(|key| source.text_at(key)))
        } else if let Some(address) = source.text_at("url") {
            Source::Url {
                address: address.to_owned(),
                subdirectory: source.text_at("subdirectory").map(Into::into),
            }
        } else if let Some(path) = source.text_at("path") {
            Source::Path(owner.place(path))
        } else if let Some(name) = source.text_at("index") {
            Source::Index(self.lineage().find_map(|project| {
                let indexes = project.file.list_at("tool.uv.index");
                let index = indexes.iter().find(|index| index.text_at("name") == Some(name))?;
                Some(project.place(index.text_at("url")?))
            }))
        } else {
            Source::Workspace
        }
    }
}

impl Source {
    /// `recorded` is a requirement as the lock records it.
    pub fn is_that_of(&self, recorded: &Item) -> bool {
        let folder = FOLDERS.iter().find_map(|key| recorded.text_at(key));
        let index = recorded.text_at("index");
        match self {
            Self::AnyIndex => index.is_none() && !has_place(recorded),
            Self::Index(address) => index
                .is_some_and(|index| address.as_ref().is_none_or(|address| is_same_place(address, index))),
            Self::Git(repository) => {
                recorded.text_at("git").is_some_and(|it| Repository::parse(it).is(repository))
            }
            Self::Url { address, subdirectory } => {
                recorded.text_at("url").is_some_and(|url| is_same_address(address, url))
                    && recorded.text_at("subdirectory") == subdirectory.as_deref()
            }
            Self::Path(path) => folder.or(recorded.text_at("path")).is_some_and(|it| is_same_place(path, it)),
            Self::Workspace => folder.is_some(),
            Self::Unknown => true,
        }
    }
}

/// Whether it comes from no index, and so is recorded without its range of versions.
pub(super) fn has_place(recorded: &Item) -> bool {
    ["git", "url", "path"].iter().chain(&FOLDERS).any(|key| recorded.get(key).is_some())
}
