//! The folder of built environments.
//!
//! Scripts and libraries hold the path that they were installed at, so an environment is built where it will
//! stay. Its record is written last, and without one the folder counts for nothing.
//!
//! | Path | Holds |
//! |---|---|
//! | `ID/` | an environment. `ID` is the hash of its text, then the platform |
//! | `ID.lock`, `ID.log` | the builder's lock, and the output of its last command |
//! | `ID.users/` | a file for each store that uses it, with that store's path |

use super::activate::Activation;
use super::container::{self, Image};
use super::contents::{hash, installed_text};
use super::install::Build;
use super::inventory::{self, Scrutiny};
use super::{Environment, installed, tool};
use crate::paths::{is_writable, real};
use crate::platform::interrupt;
use crate::{Cause, Error, Project, Result};
use foldhash::{HashMap, HashSet};
use pipe_store::{Access, AtPath, Store, Tally, clear, create_shared, remove, revalidate, share};
use serde::{Deserialize, Serialize};
use std::fs::{self, File, TryLockError};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;
use walkdir::WalkDir;

const RECORD: &str = "built.json";

/// An environment that is ready.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Built {
    pub folder: PathBuf,
    /// The folder that holds `bin`.
    pub(super) prefix: PathBuf,
    /// Python's whole version.
    pub interpreter: Option<String>,
    pub(super) activation: Activation,
    /// As they were installed. A node of a cluster may see the record before it sees them.
    pub(super) packages: Vec<String>,
    pub image: Option<Image>,
}

impl Built {
    /// `None` also where it has been moved, or its Python or a package has gone.
    fn read(folder: &Path, environment: &Environment) -> Option<Self> {
        let built: Self = serde_json::from_slice(&fs::read(folder.join(RECORD)).ok()?).ok()?;
        let is_whole = match &built.image {
            Some(image) => image.is_here(),
            None => {
                let has_python =
                    environment.machine.python.is_none() || built.prefix.join("bin/python").exists();
                has_python && installed::listing(&built.prefix) == built.packages
            }
        };
        (built.folder == folder && is_whole).then_some(built)
    }

    /// The folders that a task must be able to read.
    pub fn folders(&self) -> Vec<PathBuf> {
        let home = installed::setting(&self.prefix, &["home"]).map(PathBuf::from);
        let python = home.and_then(|home| home.parent()?.canonicalize().ok());
        [self.folder.clone()].into_iter().chain(python).collect()
    }
}

type Slot = Arc<OnceLock<Result<Arc<Built>>>>;

pub(crate) struct Cache {
    pub folder: PathBuf,
    project: PathBuf,
    store: Arc<Store>,
    /// So that each is looked for, or fails to build, once in a command.
    slots: Mutex<HashMap<String, Slot>>,
}

fn named_folder() -> Option<PathBuf> {
    let path = std::path::absolute(std::env::var_os("PIPE_ENVIRONMENTS")?).ok()?;
    Some(real(&crate::paths::normalise(&path)))
}

fn id(environment: &Environment) -> String {
    format!("{}-{}", hash(&environment.text), environment.machine.platform)
}

impl Cache {
    /// Environments lie in the project's store. A replay's `store` takes them where there is none to write in.
    pub fn new(project: &Project, store: Arc<Store>) -> Self {
        let in_project = project.store.join("format").exists() && is_writable(&project.store);
        let own = if in_project { real(&project.store) } else { store.root().to_owned() };
        let folder = named_folder().unwrap_or_else(|| own.join("cache/environments"));
        Self { folder, project: project.root.clone(), store, slots: Mutex::default() }
    }

    /// The folder to hide from tasks, where it is not in the store.
    pub fn apart(&self) -> Option<PathBuf> {
        named_folder().filter(|folder| create_shared(folder).is_ok())
    }

    /// The environment, if it has been built and is still as it was.
    pub fn find(&self, environment: &Environment) -> Option<Built> {
        self.intact(environment, Scrutiny::Stamp)
    }

    /// A Slurm job relies on the driver's look at the files.
    fn intact(&self, environment: &Environment, scrutiny: Scrutiny) -> Option<Built> {
        let folder = self.folder.join(id(environment));
        let built = Built::read(&folder, environment)?;
        (environment.plan.is_none() || inventory::change(&folder, scrutiny).is_none()).then_some(built)
    }

    /// Fails if it would have to be built, and its tool is missing or its `.sif` file is no image.
    pub fn check_buildable(&self, environment: &Environment) -> Result<()> {
        if Built::read(&self.folder.join(id(environment)), environment).is_some() {
            return Ok(());
        }
        let file = environment.plan.as_ref().and_then(|plan| plan.recipe.image_file(""));
        let checked = file.map_or(Ok(()), |file| container::check_file(&self.project.join(&file), &file));
        checked.and_then(|()| tool(environment).map(drop)).map_err(|error| about(environment, error))
    }

    /// The environment, which is built now if need be. Only a command's first call looks at its files.
    pub fn ready(&self, environment: &Environment, scrutiny: Scrutiny) -> Result<Arc<Built>> {
        let id = id(environment);
        let slot =
            self.slots.lock().unwrap_or_else(PoisonError::into_inner).entry(id.clone()).or_default().clone();
        let make = || {
            let folder = self.folder.join(&id);
            self.claim(&folder);
            let built = self
                .intact(environment, scrutiny)
                .map_or_else(|| self.build(environment, &folder, scrutiny), Ok);
            built.map(Arc::new).map_err(|error| about(environment, error))
        };
        slot.get_or_init(make).clone()
    }

    fn claim_name(&self) -> String {
        hash(&self.store.root().to_string_lossy())
    }

    /// Keeps another store's `gc` from dropping it. Someone who cannot write here can still use it.
    fn claim(&self, folder: &Path) {
        let users = folder.with_extension("users");
        let claim = users.join(self.claim_name());
        if !claim.exists() && self.store.access() == Access::Write {
            let root = self.store.root().as_os_str().as_encoded_bytes();
            let _ = create_shared(&users).and_then(|()| fs::write(claim, root));
        }
    }

    fn build(&self, environment: &Environment, folder: &Path, scrutiny: Scrutiny) -> Result<Built> {
        let Some(plan) = &environment.plan else {
            return Err(Error::failure(format!("this node cannot use it at {}", folder.display()))
                .hint("the nodes must share that folder and its Python, and have the driver's platform"));
        };
        let tool = tool(environment)?;
        create_shared(&self.folder).at("create", &self.folder)?;
        let lock = wait_for_lock(folder, &environment.name)?;
        // The last holder of the lock may have built it, on another machine.
        revalidate(&folder.join(RECORD));
        if let Some(built) = Built::read(folder, environment) {
            match inventory::change(folder, scrutiny) {
                Some(change) => {
                    tracing::warn!("the environment `{}` is not as it was built: {change}", environment.name)
                }
                None => return Ok(built),
            }
        }
        tracing::info!("building the environment `{}`", environment.name);
        // First, so that a removal that is cut short leaves nothing that looks whole.
        remove(&folder.join(RECORD))?;
        clear(folder)?;
        create_shared(folder).at("create", folder)?;
        let origin = crate::paths::normalise(&self.project.join(&plan.recipe.folder));
        let log = folder.with_extension("log");
        remove(&log)?;
        let store = &self.store;
        let build = Build { environment, plan, folder, origin, store, tool, log, lock: &lock, cache: None };
        let built = build.run().and_then(|built| finish(folder, &built).map(|()| built));
        built.inspect_err(|_| drop(remove(folder)))
    }

    /// Hashes each environment, and says how those that have changed did. With `discard`, they are built again
    /// when next needed.
    pub fn damage(&self, discard: bool) -> Vec<Error> {
        let mut errors = Vec::new();
        for folder in installed::entries(&self.folder).filter(|folder| folder.join(RECORD).exists()) {
            // The record goes first when another run builds it again.
            let change = inventory::change(&folder, Scrutiny::Bytes).filter(|_| folder.join(RECORD).exists());
            let Some(change) = change else { continue };
            errors.push(Error::damage(format!("the environment at {}: {change}", folder.display())));
            errors.extend(discard.then(|| remove(&folder.join(RECORD)).err()).flatten().map(Error::from));
        }
        errors
    }

    /// Drops each environment whose part of a key is not among those `used` here, unless another store uses it.
    pub fn collect<'a>(&self, used: impl Iterator<Item = &'a str>, dry_run: bool) -> Result<Tally> {
        let used: HashSet<String> = used.map(installed_text).map(hash).collect();
        let mut tally = Tally::default();
        // Only what has a lock is ours: PIPE_ENVIRONMENTS could name a folder that holds other things.
        for lock in
            installed::entries(&self.folder).filter(|path| path.extension().is_some_and(|it| it == "lock"))
        {
            let folder = lock.with_extension("");
            let name = folder.file_name().unwrap_or_default().to_string_lossy();
            let Some((text, _)) = name.split_once('-').filter(|(text, _)| is_hash(text)) else { continue };
            if used.contains(text) {
                continue;
            }
            let users = folder.with_extension("users");
            let own = users.join(self.claim_name());
            if !dry_run {
                remove(&own)?;
            }
            let is_live = |claim: PathBuf| claim != own && !is_gone(&claim);
            let Some(_held) = try_lock(&folder)?.filter(|_| !installed::entries(&users).any(is_live)) else {
                continue;
            };
            for file in
                WalkDir::new(&folder).into_iter().flatten().filter(|entry| entry.file_type().is_file())
            {
                tally.files += 1;
                tally.bytes += file.metadata().map_or(0, |metadata| metadata.len());
            }
            // The lock's file stays, since another process may be waiting on it.
            for path in [folder.join(RECORD), folder.clone(), folder.with_extension("log"), users] {
                if !dry_run {
                    clear(&path)?;
                }
            }
        }
        Ok(tally)
    }
}

fn is_hash(text: &str) -> bool {
    text.len() == 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Whether the store that a claim names is known to be gone.
fn is_gone(claim: &Path) -> bool {
    fs::read_to_string(claim).is_ok_and(|store| !store.is_empty() && matches!(fs::exists(store), Ok(false)))
}

fn about(environment: &Environment, error: Error) -> Error {
    error.about(format!("environment `{}`", environment.name))
}

fn tool(environment: &Environment) -> Result<PathBuf> {
    tool::find(environment.kind, environment.image().is_some())
}

fn try_lock(folder: &Path) -> Result<Option<File>> {
    let path = folder.with_extension("lock");
    let file = File::options().append(true).create(true).open(&path).at("open", &path)?;
    share(&path);
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Ok(Err(error).at("lock", &path)?),
    }
}

fn wait_for_lock(folder: &Path, name: &str) -> Result<File> {
    let mut said = false;
    loop {
        if let Some(lock) = try_lock(folder)? {
            return Ok(lock);
        } else if interrupt::is_raised() {
            return Err(Error::new(Cause::Interrupted, "it was interrupted"));
        } else if !std::mem::replace(&mut said, true) {
            tracing::info!("waiting for another run to build the environment `{name}`");
        }
        std::thread::sleep(Duration::from_millis(100));
    }
}

/// Makes its files read-only and durable, and only then writes its record.
fn finish(folder: &Path, built: &Built) -> Result<()> {
    for entry in WalkDir::new(folder).into_iter().flatten().filter(|entry| entry.file_type().is_file()) {
        let mode = fs::metadata(entry.path()).at("read", entry.path())?.permissions().mode();
        if mode & 0o222 != 0 {
            fs::set_permissions(entry.path(), fs::Permissions::from_mode(mode & !0o222))
                .at("protect", entry.path())?;
        }
    }
    inventory::write(folder)?;
    let draft = folder.join("built.new");
    let write = || {
        fs::write(&draft, serde_json::to_vec(built)?)?;
        pipe_store::sync_folder(folder)?;
        fs::rename(&draft, folder.join(RECORD))
    };
    Ok(write().at("write in", folder)?)
}
