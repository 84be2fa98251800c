//! A batch: the folder, under `slurm/` in the store, of the jobs that one call of `sbatch` submits.
//!
//! The driver writes `setting`, `origin`, `request`, each job as `N.job`, and last `keys`, all before it submits. So a
//! driver that starts later finds every job that could be queued. `sent` says that Slurm has accepted them. A job
//! writes `reports/N.began`, and as its last act `reports/N`, so one listing of that folder shows what has happened.

use super::commands;
use crate::bind::Bound;
use crate::execute::Job;
use crate::plan::Source;
use crate::platform::machine;
use crate::{Cause, Error, Result};
use foldhash::HashSet;
use pipe_builtin::Backend;
use pipe_store::{AtPath, Key, Part, Store, create_shared, revalidate};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const REPORTS: &str = "reports";
const BEGAN: &str = ".began";

/// What all the jobs of a batch share.
#[derive(Serialize, Deserialize)]
pub struct Setting {
    pub project: PathBuf,
    pub store: PathBuf,
    /// Where the driver built them.
    pub environments: PathBuf,
    pub sources: index_vec::IndexVec<crate::plan::SourceId, Source>,
    pub device: Option<Backend>,
    #[serde(default)]
    pub tested_backends: Vec<Backend>,
    /// The commands of the probes that a node does not run again.
    #[serde(default)]
    pub unchecked_probes: Vec<String>,
    /// The driver's `PIPE_ISOLATION`, which its jobs inherit.
    #[serde(default)]
    pub isolation: String,
}

/// Who submitted a batch, from where and to where. Nobody else can count on seeing its jobs in the queue.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub user: u32,
    host: String,
    configuration: Option<String>,
    pub clusters: Option<String>,
}

impl Origin {
    pub fn here(clusters: Option<String>) -> Self {
        let configuration = std::env::var("SLURM_CONF").ok();
        Self { user: commands::user(), host: machine::host(), configuration, clusters }
    }
}

/// How a job says that it ended.
#[derive(Serialize, Deserialize)]
pub enum Report {
    Ran,
    /// Another run had recorded the result.
    Reused,
    Failed(Failure),
    /// The task did not start, since the probe with this number gives something else on the node.
    Differs(usize, Failure),
}

#[derive(Serialize, Deserialize)]
pub struct Failure {
    cause: Cause,
    message: String,
    hint: String,
}

impl Failure {
    pub fn of(error: &Error) -> Self {
        let hint = miette::Diagnostic::help(error).map(|hint| hint.to_string()).unwrap_or_default();
        Self { cause: error.cause(), message: error.to_string(), hint }
    }

    pub fn error(&self) -> Error {
        Error::new(self.cause, &self.message).hint(&self.hint)
    }
}

/// Which jobs have begun, and which have written their reports.
#[derive(Default)]
pub struct Progress {
    pub began: HashSet<usize>,
    pub ended: HashSet<usize>,
}

/// What a job that has yet to end will read from the store.
#[derive(Deserialize)]
pub(crate) struct Needs {
    pub key: Key,
    pub bound: Bound,
    #[serde(default)]
    pub resume_from: Option<Key>,
}

#[derive(Clone)]
pub struct Batch {
    pub folder: PathBuf,
}

fn write(path: &Path, value: &impl Serialize) -> Result<()> {
    let draft = path.with_added_extension("new");
    let written = serde_json::to_vec(value).map_err(Into::into).and_then(|bytes| fs::write(&draft, bytes));
    Ok(written.and_then(|()| fs::rename(&draft, path)).at("write", path)?)
}

fn read<T: DeserializeOwned>(path: &Path) -> Result<T> {
    Ok(fs::read(path).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?)).at("read", path)?)
}

/// `None` where it is absent, or a crash left it unfinished.
fn read_if_whole<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    Ok(fs::read(path).if_present("read", path)?.and_then(|bytes| serde_json::from_slice(&bytes).ok()))
}

fn root(store: &Store) -> PathBuf {
    store.root().join("slurm")
}

impl Batch {
    pub fn create<'a>(
        store: &Store,
        setting: &Setting,
        origin: &Origin,
        request: &[String],
        jobs: impl Iterator<Item = &'a Job>,
    ) -> Result<Self> {
        let root = root(store);
        create_shared(&root).at("create", &root)?;
        let draft = tempfile::Builder::new().prefix("pipe-").rand_bytes(12).tempdir_in(&root);
        let draft = draft.at("write in", &root)?;
        let folder = draft.path();
        fs::create_dir(folder.join(REPORTS)).at("write in", folder)?;
        write(&folder.join("setting"), setting)?;
        write(&folder.join("origin"), origin)?;
        write(&folder.join("request"), &request)?;
        let mut keys = Vec::new();
        for (index, job) in jobs.enumerate() {
            write(&folder.join(format!("{index}.job")), job)?;
            keys.push(job.key);
        }
        write(&folder.join("keys"), &keys)?;
        let batch = Self { folder: draft.keep() };
        batch.take_charge(store)?;
        Ok(batch)
    }

    /// Makes this run the one that may cancel the batch's jobs, until it ends. False while another run is.
    pub fn take_charge(&self, store: &Store) -> Result<bool> {
        Ok(store.try_lock(Key::of(&[Part::text("batch", self.name())]))?)
    }

    /// The options that `sbatch` was given. A batch from an earlier release does not say.
    pub fn request(&self) -> Option<Vec<String>> {
        read(&self.folder.join("request")).ok()
    }

    pub fn all(store: &Store) -> Result<Vec<Self>> {
        let root = root(store);
        revalidate(&root);
        let entries = fs::read_dir(&root).if_present("read", &root)?.into_iter().flatten();
        let folders = entries.map(|entry| entry.map(|entry| entry.path()));
        let folders = folders.collect::<std::io::Result<Vec<_>>>().at("read", &root)?;
        Ok(folders.into_iter().filter(|folder| folder.is_dir()).map(|folder| Self { folder }).collect())
    }

    /// Its jobs have this name too.
    pub fn name(&self) -> &str {
        self.folder.file_name().and_then(|name| name.to_str()).unwrap_or_default()
    }

    /// None, until the batch is whole.
    pub fn keys(&self) -> Result<Vec<Key>> {
        let path = self.folder.join("keys");
        revalidate(&path);
        Ok(read_if_whole(&path)?.unwrap_or_default())
    }

    pub fn setting(&self) -> Result<Setting> {
        read(&self.folder.join("setting"))
    }

    pub fn job(&self, index: usize) -> Result<Job> {
        read(&self.folder.join(format!("{index}.job")))
    }

    pub fn is_array(&self) -> bool {
        self.folder.join("1.job").exists()
    }

    /// Of a batch from an earlier release, only the user is known.
    pub fn origin(&self) -> Option<Origin> {
        read(&self.folder.join("origin")).ok().or_else(|| {
            let user = self.folder.metadata().ok()?.uid();
            Some(Origin { user, host: String::new(), configuration: None, clusters: None })
        })
    }

    /// `origin` now names the cluster that took it. Without these notes, a batch is only kept for longer.
    pub fn mark_sent(&self, origin: &Origin) {
        if origin.clusters.is_some() {
            let _ = write(&self.folder.join("origin"), origin);
        }
        let _ = fs::write(self.folder.join("sent"), "");
    }

    pub fn was_sent(&self) -> bool {
        self.folder.join("sent").exists()
    }

    /// What is left is removed by a later run.
    pub fn remove(&self) {
        let _ = pipe_store::remove(&self.folder);
    }

    pub fn mark_begun(&self, index: usize) {
        // A batch from an earlier release lacks the folder.
        let _ = fs::create_dir(self.folder.join(REPORTS));
        let _ = fs::write(self.folder.join(REPORTS).join(format!("{index}{BEGAN}")), "");
    }

    pub fn write_report(&self, index: usize, report: &Report) -> Result<()> {
        // The driver reads the output next, perhaps on another machine.
        let _ = fs::File::open(self.output_path(index)).and_then(|output| output.sync_all());
        write(&self.folder.join(REPORTS).join(index.to_string()), report)
    }

    pub fn report(&self, index: usize) -> Option<Report> {
        read(&self.folder.join(REPORTS).join(index.to_string())).ok()
    }

    /// `None` where the folder cannot be read, as when the run that made it has removed it.
    pub fn progress(&self) -> Option<Progress> {
        let mut progress = Progress::default();
        for entry in fs::read_dir(self.folder.join(REPORTS)).ok()?.flatten() {
            let name = entry.file_name();
            let name = name.to_string_lossy();
            match name.strip_suffix(BEGAN) {
                Some(index) => progress.began.extend(index.parse::<usize>()),
                None => progress.ended.extend(name.parse::<usize>()),
            }
        }
        Some(progress)
    }

    fn output_path(&self, index: usize) -> PathBuf {
        self.folder.join(format!("{index}.out"))
    }

    /// What `pipe` and Slurm printed in a job. The task's own log is in its receipt.
    pub fn output(&self, index: usize) -> Option<String> {
        fs::read(self.output_path(index)).ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
    }
}

/// For `gc`: every job, of any user, that has not said that it ended. Slurm is not asked, since it may hide them.
pub(crate) fn queued_jobs(store: &Store) -> Result<Vec<Needs>> {
    let mut queued = Vec::new();
    for batch in Batch::all(store)? {
        let ended = batch.progress().unwrap_or_default().ended;
        for index in (0..batch.keys()?.len()).filter(|index| !ended.contains(index)) {
            queued.extend(read_if_whole::<Needs>(&batch.folder.join(format!("{index}.job")))?);
        }
    }
    Ok(queued)
}
