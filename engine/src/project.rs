//! Where a command works: the project folder, its store, and the built-ins that it may use.

use crate::language::suggest;
use crate::{Error, Result};
use pipe_builtin::{Backend, Device, Entry};
use pipe_store::{Access, AtPath, Remote, Store};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The built-ins of this binary.
#[derive(Clone)]
pub struct Builtins {
    pub entries: Vec<Entry>,
    /// Opens a back end, or says why it is not there and what to do.
    pub probe: fn(Backend) -> Result<Device, String>,
    /// Names the code of the built-ins. Under one build and device, their outputs repeat exactly.
    pub build: &'static str,
}

impl Builtins {
    pub(crate) fn find(&self, name: &str, version: u32) -> Result<&Entry> {
        let entry = self.entries.iter().find(|entry| entry.name == name && entry.version == version);
        entry.ok_or_else(|| {
            Error::usage(format!("this pipe has no built-in `{name}@{version}`")).hint("upgrade pipe")
        })
    }
}

#[derive(Clone)]
pub struct Project {
    pub(crate) root: PathBuf,
    pub(crate) store: PathBuf,
    pub(crate) builtins: Builtins,
    pub(crate) remote: Option<String>,
}

impl Project {
    /// The nearest folder, from the current one up, with `.pipe` or `.git`; else the current one.
    pub fn find(store: Option<&Path>, builtins: Builtins) -> Result<Self> {
        let here = std::env::current_dir().at("find", Path::new("the current folder"))?;
        let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
        let is_root =
            |f: &&Path| Some(*f) != home.as_deref() && (f.join(".pipe").is_dir() || f.join(".git").exists());
        let root = here.ancestors().find(is_root).unwrap_or(&here).to_owned();
        let store = store.map_or_else(|| root.join(".pipe"), |store| here.join(store));
        Ok(Self { root, store, builtins, remote: None })
    }

    /// Reads from this folder or `s3://` URL whatever the store lacks, and pushes and pulls there.
    pub fn with_remote(self, remote: Option<String>) -> Self {
        Self { remote: remote.filter(|url| !url.is_empty()), ..self }
    }

    pub(crate) fn open(&self, access: Access) -> Result<Arc<Store>> {
        // First, so that a remote that is down leaves the store untouched.
        let remote = self.remote.as_ref().map(|url| Remote::connect(url, false)).transpose()?;
        let mut store = Store::open(&self.store, access)?;
        remote.map_or(Ok(()), |remote| store.attach(remote))?;
        Ok(Arc::new(store))
    }

    /// Opens the store to change it, but makes none.
    pub(crate) fn open_existing(&self) -> Result<Arc<Store>> {
        self.open(if self.store.join("format").exists() { Access::Write } else { Access::Read })
    }

    /// Looks for a manifest in the current folder, then in the project's `pipelines/`.
    pub(crate) fn manifest(&self, file: &Path) -> Result<PathBuf> {
        let folders = [PathBuf::new(), self.root.join("pipelines")];
        let found =
            folders.iter().map(|folder| folder.join(file)).find(|path| path.exists() && !path.is_dir());
        found.ok_or_else(|| {
            let entries =
                folders.iter().flat_map(|folder| Path::new(".").join(folder).read_dir()).flatten().flatten();
            let names = entries
                .filter_map(|entry| entry.file_name().into_string().ok())
                .filter(|n| n.ends_with(".toml"));
            let help = Some(suggest(&file.to_string_lossy(), names)).filter(|help| !help.is_empty());
            Error::usage(format!("there is no manifest {} here or in pipelines/", file.display()))
                .hint(help.unwrap_or_else(|| "`pipe init` writes one".to_owned()))
        })
    }
}
