//! Opening a store, and where things lie in it.

use crate::commit::Pending;
use crate::file_system::FileSystem;
use crate::loans::Loans;
use crate::locks::Locks;
use crate::sync_file;
use crate::{AtPath, Digest, Error, Key, Node, Result, Tree};
use crate::{clear, create_shared, remove, revalidate, share, temporary_file, temporary_folder};
use foldhash::{HashMap, HashSet};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Write;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

const FORMAT: u32 = 1;

/// What a store is opened for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Nothing on disk changes. A store that does not exist reads as empty.
    Read,
    /// As `Read`, but damaged files are set aside and the stat cache is kept.
    Inspect,
    /// The store is made if need be.
    Write,
}

/// One process's handle on a store. It keeps `gc` out while it lives.
pub struct Store {
    pub(crate) root: PathBuf,
    /// `root`, opened, where it exists and can be listed.
    folder: Option<File>,
    pub(crate) access: Access,
    pub(crate) file_system: FileSystem,
    /// What the file system lacks, once that has been tried.
    pub(crate) lack: OnceLock<Option<crate::requirements::Lack>>,
    /// A store to read where this one lacks an object.
    pub(crate) base: Option<Arc<Store>>,
    /// A remote to read where this store lacks anything.
    pub(crate) link: Option<crate::remote::Link>,
    pub(crate) locks: Option<Locks>,
    pub(crate) pending: Mutex<Pending>,
    /// Held while a group is committed. True once a commit has failed.
    pub(crate) committing: Mutex<bool>,
    /// Trees that were read or built, stored or not.
    pub(crate) trees: Mutex<HashMap<Digest, Arc<Tree>>>,
    /// Files that this process has hashed.
    pub(crate) hashed: Mutex<HashSet<Node>>,
    pub(crate) loans: Mutex<Option<Loans>>,
    tmp: Mutex<Option<PathBuf>>,
    names: AtomicU64,
}

impl Store {
    pub fn open(root: &Path, access: Access) -> Result<Self> {
        let marker = root.join("format");
        revalidate(&marker);
        let mut format = fs::read_to_string(&marker).if_present("read", &marker)?;
        if format.is_none() && access == Access::Write {
            create(root)?;
            format = Some(fs::read_to_string(&marker).at("read", &marker)?);
        }
        if let Some(text) = &format {
            match text.trim().strip_prefix("pipe store ").and_then(|n| n.parse::<u32>().ok()) {
                Some(FORMAT) => {}
                Some(newer) if newer > FORMAT => {
                    let reason = format!("this store has format {newer}, newer than {FORMAT}; upgrade pipe");
                    return Err(Error::unusable(root, reason));
                }
                _ => return Err(Error::damaged(marker, format!("it should read `pipe store {FORMAT}`"))),
            }
        }
        let exists = format.is_some();
        let root = if exists { root.canonicalize() } else { std::path::absolute(root) }.at("find", root)?;
        Ok(Self {
            locks: if exists { Locks::join(&root.join("lock"), access)? } else { None },
            access: if exists { access } else { Access::Read },
            folder: File::open(&root).ok(),
            file_system: FileSystem::at(&root),
            lack: OnceLock::new(),
            root,
            base: None,
            link: None,
            pending: Mutex::default(),
            committing: Mutex::default(),
            trees: Mutex::default(),
            hashed: Mutex::default(),
            loans: Mutex::default(),
            tmp: Mutex::default(),
            names: AtomicU64::new(0),
        })
    }

    /// A new store at `root` that also reads the objects of `base`, and never changes them.
    pub fn scratch(root: &Path, base: Arc<Store>) -> Result<Self> {
        let mut store = Self::open(root, Access::Write)?;
        store.base = Some(base);
        Ok(store)
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn access(&self) -> Access {
        self.access
    }

    /// Where the holder of a key's lock runs its task. The log lies beside it, as `.log`.
    pub fn work_folder(&self, key: Key) -> PathBuf {
        self.path(&["work", &key.hex()])
    }

    /// Where the last failed attempt is kept. The log lies beside it, as `.log`.
    pub fn failed_folder(&self, key: Key) -> PathBuf {
        self.path(&["failed", &key.hex()])
    }

    /// Removes a key's work folder and log. What cannot be removed now is `gc`'s to drop.
    pub fn discard_work(&self, key: Key) {
        let folder = self.work_folder(key);
        let _ = remove(&folder);
        let _ = remove(&folder.with_extension("log"));
    }

    /// Moves a key's work folder and log out of the next attempt's way, and gives the folder. On a full
    /// disk they may have to stay where they are.
    pub fn keep_work(&self, key: Key) -> PathBuf {
        let (work, failed) = (self.work_folder(key), self.failed_folder(key));
        // A decision has none.
        if !work.exists() {
            return failed;
        }
        if clear(&failed).is_err() || with_parent(&failed, || fs::rename(&work, &failed)).is_err() {
            return work;
        }
        let _ = fs::rename(work.with_extension("log"), failed.with_extension("log"));
        failed
    }

    /// A path on the store's file system that nothing uses. It is removed with this handle.
    pub fn temporary(&self) -> Result<PathBuf> {
        let mut tmp = lock(&self.tmp);
        let folder = match &*tmp {
            Some(folder) => folder,
            None => {
                self.check_file_system()?;
                let parent = self.root.join("tmp");
                let make = || temporary_folder(&parent, "run").inspect(|folder| share(folder.path()));
                tmp.insert(with_parent(&parent.join("run"), make).at("write in", &parent)?.keep())
            }
        };
        Ok(folder.join(self.names.fetch_add(1, Ordering::Relaxed).to_string()))
    }

    pub(crate) fn path(&self, steps: &[&str]) -> PathBuf {
        let mut path = OsString::with_capacity(self.root.as_os_str().len() + 160);
        path.push(&self.root);
        for step in steps {
            if !path.as_bytes().ends_with(b"/") {
                path.push("/");
            }
            path.push(step);
        }
        path.into()
    }

    /// `path` as a folder and the way from there. The kernel then walks the store's own path only once,
    /// and not for each task.
    pub(crate) fn near<'a>(&'a self, path: &'a Path) -> (BorrowedFd<'a>, &'a [u8]) {
        let (root, whole) = (self.root.as_os_str().as_bytes(), path.as_os_str().as_bytes());
        match (&self.folder, whole.strip_prefix(root).and_then(|rest| rest.strip_prefix(b"/"))) {
            (Some(folder), Some(inside)) => (folder.as_fd(), inside),
            _ => (rustix::fs::CWD, whole),
        }
    }

    /// The names in a folder of the store, and in the remote's, sorted. A missing folder is empty.
    pub(crate) fn names(&self, steps: &[&str]) -> Result<Vec<String>> {
        let folder = self.path(steps);
        let mut names = Vec::new();
        for entry in
            self.look(&folder, || fs::read_dir(&folder)).if_present("list", &folder)?.into_iter().flatten()
        {
            // macOS's Finder leaves one in each folder that it shows.
            names.extend(
                entry.at("list", &folder)?.file_name().into_string().ok().filter(|name| name != ".DS_Store"),
            );
        }
        names.extend(
            self.link.iter().filter(|_| steps != ["ledgers"]).flat_map(|link| link.names(steps[0]).cloned()),
        );
        names.sort_unstable();
        names.dedup();
        Ok(names)
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        if self.access == Access::Write {
            // The next command tries again.
            let _ = self.end_loans();
        }
        if let Some(folder) = lock(&self.tmp).take() {
            // What stays behind is `gc`'s to drop.
            let _ = remove(&folder);
        }
    }
}

impl Store {
    /// Refuses a folder that is no store and holds files: `gc` deletes from a store, so it must never become one.
    pub fn check_place(root: &Path) -> Result<()> {
        let ours = |name: &str| name.starts_with(".tmp") || matches!(name, ".gitignore" | "lost+found");
        let mut entries = fs::read_dir(root).at("list", root)?.flatten();
        let foreign = entries.any(|entry| !ours(&entry.file_name().to_string_lossy()));
        if foreign && !root.join("format").exists() {
            let reason = if ["objects", "receipts"].iter().all(|name| root.join(name).is_dir()) {
                format!(
                    "it looks like a store that has lost its file `format`, as in a purge of old files; \
                     if so, write `pipe store {FORMAT}` in that file and run `pipe fsck`"
                )
            } else {
                "it holds other files and is not a store; name an empty folder".to_owned()
            };
            return Err(Error::unusable(root, reason));
        }
        Ok(())
    }
}

fn create(root: &Path) -> Result<()> {
    create_shared(root).at("create", root)?;
    Store::check_place(root)?;
    if root.join("format").exists() {
        return Ok(());
    }
    for (name, text) in [(".gitignore", "*\n".to_owned()), ("format", format!("pipe store {FORMAT}\n"))] {
        let path = root.join(name);
        let write = || {
            let mut file = temporary_file(root)?;
            file.write_all(text.as_bytes())?;
            sync_file(file.as_file())?;
            file.persist(&path)?;
            sync_file(&File::open(root)?)
        };
        write().at("write", &path)?;
    }
    Ok(())
}

/// Runs `make`, creating the parent of `path` and trying again if that was missing.
pub(crate) fn with_parent<T>(path: &Path, make: impl Fn() -> std::io::Result<T>) -> std::io::Result<T> {
    match (make(), path.parent()) {
        (Err(e), Some(parent)) if e.kind() == std::io::ErrorKind::NotFound => {
            create_shared(parent)?;
            make()
        }
        (other, _) => other,
    }
}

/// Every mutex here guards data that is whole between statements, so poison means nothing.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
