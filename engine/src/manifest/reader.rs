//! Where a pipeline's manifests and parameter files are read: on disk, or among those that a seal holds.

use super::YamlReading;
use super::texts::Text;
use crate::paths::{normalise, relative};
use foldhash::HashMap;
use indexmap::IndexMap;
use std::io::Read;
use std::path::{Path, PathBuf};

const LIMIT: u64 = 64 << 20;

/// A path that leads elsewhere than its text says, through a link or from outside the project.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Alias {
    /// Both are from the project's folder, unless `written` is absolute.
    pub written: String,
    pub real: String,
}

/// A file as a manifest names it.
pub(crate) struct Named {
    path: PathBuf,
    /// What its text alone says: the same wherever the project lies.
    written: String,
}

pub(crate) struct Reader<'a> {
    /// The project's folder.
    root: &'a Path,
    /// A seal's texts, by their paths under `root`. With none, the disk is read.
    sealed: Option<HashMap<PathBuf, &'a str>>,
    /// A seal's aliases.
    stated: HashMap<String, String>,
    /// Those that have been met.
    aliases: IndexMap<String, String>,
    pub(super) yaml: YamlReading,
}

impl<'a> Reader<'a> {
    pub fn of_disk(root: &'a Path) -> Self {
        Self {
            root,
            sealed: None,
            stated: HashMap::default(),
            aliases: IndexMap::new(),
            yaml: YamlReading::Current,
        }
    }

    /// `root` need not exist. Each text follows its path from there.
    pub fn of_seal(
        root: &'a Path,
        texts: &'a [(String, String)],
        aliases: &[Alias],
        yaml: YamlReading,
    ) -> Self {
        let texts = texts.iter().map(|(path, text)| (normalise(&root.join(path)), text.as_str()));
        let aliases = aliases.iter().map(|alias| (alias.written.clone(), alias.real.clone()));
        Self {
            root,
            sealed: Some(texts.collect()),
            stated: aliases.collect(),
            aliases: IndexMap::new(),
            yaml,
        }
    }

    /// The manifest that was asked for.
    pub(super) fn first(&self, path: &Path) -> Named {
        // Only a link that gives the pipeline another name is worth recording.
        let real = self.sealed.is_none().then(|| path.canonicalize().ok()).flatten();
        let written = match (real, path.file_name()) {
            (Some(real), Some(name)) => relative(&real.with_file_name(name), self.root),
            _ => relative(path, self.root),
        };
        Named { path: path.to_owned(), written }
    }

    /// The file that `manifest` calls `path`.
    pub fn beside(&self, manifest: &Text, path: &str) -> Named {
        let written = normalise(&Path::new(&relative(manifest.folder(), self.root)).join(path));
        Named { path: manifest.folder().join(path), written: written.to_string_lossy().into_owned() }
    }

    /// A manifest's real path, since its own paths start from there.
    pub(super) fn locate(&mut self, named: &Named) -> Result<PathBuf, String> {
        if self.sealed.is_some() {
            return Ok(self.locate_data(named));
        }
        let real = named.path.canonicalize();
        let real = real.map_err(|error| format!("cannot read {}: {error}", named.path.display()))?;
        self.note(named, &real);
        Ok(real)
    }

    /// The path of a file that is no manifest, and so keeps the name that it was given.
    pub fn locate_data(&mut self, named: &Named) -> PathBuf {
        if self.sealed.is_some() {
            let real = self.stated.get(&named.written).unwrap_or(&named.written);
            let real = normalise(&self.root.join(real));
            self.note(named, &real);
            return real;
        }
        self.note(named, &normalise(&named.path));
        named.path.clone()
    }

    fn note(&mut self, named: &Named, real: &Path) {
        let real = relative(real, self.root);
        if real != named.written {
            self.aliases.insert(named.written.clone(), real);
        }
    }

    pub fn read(&self, path: &Path) -> Result<String, String> {
        let Some(sealed) = &self.sealed else { return read_file(path) };
        let absent = || format!("the seal does not hold {}", relative(path, self.root));
        sealed.get(path).map(|text| (*text).to_owned()).ok_or_else(absent)
    }

    pub(super) fn into_aliases(self) -> Vec<Alias> {
        self.aliases.into_iter().map(|(written, real)| Alias { written, real }).collect()
    }
}

pub(crate) fn read_file(path: &Path) -> Result<String, String> {
    let failed = |error: std::io::Error| format!("cannot read {}: {error}", path.display());
    pipe_store::revalidate(path);
    // Asked before it is opened, since to open a FIFO is to wait for a writer.
    let metadata = path.metadata().map_err(failed)?;
    if !metadata.is_file() {
        return Err(format!("{} is not a regular file; save its text in one", path.display()));
    }
    let file = std::fs::File::open(path).map_err(failed)?;
    let mut bytes = Vec::with_capacity(metadata.len().min(LIMIT) as usize);
    if metadata.len() > LIMIT || file.take(LIMIT + 1).read_to_end(&mut bytes).map_err(failed)? as u64 > LIMIT
    {
        return Err(format!("{} is over the limit of 64 MiB; use a matrix, or split it", path.display()));
    }
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed {
        return Err(format!("{} is not UTF-8 text; save it as UTF-8", path.display()));
    }
    // A script must mean the same, and have the same key, whichever way its lines end.
    Ok(if text.contains('\r') { text.replace("\r\n", "\n") } else { text.into_owned() })
}
