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

    /// The versions of a built-in, the newest first.
    pub(crate) fn versions(&self, name: &str) -> Vec<u32> {
        let mut versions: Vec<u32> =
            self.entries.iter().filter(|entry| entry.name == name).map(|entry| entry.version).collect();
        versions.sort_unstable_by(|a, b| b.cmp(a));
        versions
    }

    /// Says so if a later version exists, which is only ever made to correct wrong results.
    pub(crate) fn correction(&self, name: &str, version: u32) -> Option<String> {
        let newest = *self.versions(name).first()?;
        (newest > version)
            .then(|| format!("`{name}@{version}` can give wrong results, which version {newest} corrects"))
    }
}

#[derive(Clone)]
pub struct Project {
    pub(crate) root: PathBuf,
    pub(crate) store: PathBuf,
    pub(crate) builtins: Builtins,
    pub(crate) remote: Option<String>,
    pub(crate) copy_meter: Option<CopyMeter>,
    pub(crate) tested_backends: Vec<Backend>,
}

/// Told a source's name, the bytes copied so far, and all that will be.
type CopyMeter = Arc<dyn Fn(&str, u64, u64) + Send + Sync>;

impl Project {
    /// The nearest folder, from the current one up, with `.pipe` or `.git`; else the current one.
    pub fn find(store: Option<&Path>, builtins: Builtins) -> Result<Self> {
        let here = std::env::current_dir().at("find", Path::new("the current folder"))?;
        let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
        let is_root =
            |f: &&Path| Some(*f) != home.as_deref() && (f.join(".pipe").is_dir() || f.join(".git").exists());
        let root = here.ancestors().find(is_root).unwrap_or(&here).to_owned();
        let store = store.map_or_else(|| root.join(".pipe"), |store| here.join(store));
        Ok(Self { root, store, builtins, remote: None, copy_meter: None, tested_backends: Vec::new() })
    }

    pub fn folder(&self) -> &Path {
        &self.root
    }

    /// Reads from this folder or `s3://` URL whatever the store lacks, and pushes and pulls there.
    pub fn with_remote(self, remote: Option<String>) -> Self {
        Self { remote: remote.filter(|url| !url.is_empty()), ..self }
    }

    /// While a large source is copied into the store, any thread may tell `meter` its name, the bytes
    /// copied so far, and all that will be.
    pub fn with_copy_meter(self, meter: impl Fn(&str, u64, u64) + Send + Sync + 'static) -> Self {
        Self { copy_meter: Some(Arc::new(meter)), ..self }
    }

    /// Has these GPU back ends found and tested in a child process, in place of [`Builtins::probe`], and their
    /// kernels kept. The program must pass [`crate::DEVICE_COMMAND`] on.
    pub fn with_device_tests(self, backends: Vec<Backend>) -> Self {
        Self { tested_backends: backends, ..self }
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

    /// A manifest's path from the project's folder.
    pub(crate) fn manifest_name(&self, file: &Path) -> Result<String> {
        let path = self.manifest(file)?;
        let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
        let path = folder.canonicalize().at("find", &path)?.join(path.file_name().unwrap_or_default());
        Ok(crate::paths::relative(&path, &self.root))
    }

    /// The TOML files in the current folder and near the top of the project, whether manifests or not.
    pub(crate) fn manifests_below(&self, store: &Path) -> Vec<PathBuf> {
        /// A folder with more entries holds data.
        const MOST_ENTRIES: usize = 500;
        const DEPTH: usize = 3;
        let mut found = Vec::new();
        let mut folders = vec![(self.root.clone(), 0), (std::env::current_dir().unwrap_or_default(), DEPTH)];
        while let Some((folder, depth)) = folders.pop() {
            let most = if depth == 0 { usize::MAX } else { MOST_ENTRIES };
            for path in folder.read_dir().into_iter().flatten().flatten().take(most).map(|entry| entry.path())
            {
                let name = path.file_name().unwrap_or_default().to_string_lossy();
                let is_generated = name.starts_with('.') || name == crate::paths::OUTPUTS || path == store;
                if name.ends_with(".toml") && !found.contains(&path) {
                    found.push(path);
                } else if depth < DEPTH && !is_generated && path.is_dir() {
                    folders.push((path, depth + 1));
                }
            }
        }
        found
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
