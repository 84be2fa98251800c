//! What a run notes as it goes, so that a kill does not erase it: what its tasks read, and what it finished.
//!
//! A receipt says what a task read, but a task that fails or is killed leaves none. The record of a run says
//! what it finished, but only at its end. Both files are lines of JSON, and a line that is cut short is ignored.

use crate::layout::with_parent;
use crate::records::encode;
use crate::runs::project_id;
use crate::{AtPath, Key, Node, PipelineId, Result, Store, share};
use foldhash::HashSet;
use serde::de::DeserializeOwned;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

pub(crate) const UNFINISHED: &str = ".unfinished";

pub struct Journal {
    reads_folder: PathBuf,
    /// Made when the first task starts.
    reads: Option<(File, PathBuf)>,
    noted: HashSet<Node>,
    finished: PathBuf,
}

impl Journal {
    /// Notes what a task is about to be given.
    pub fn reads(&mut self, nodes: impl Iterator<Item = Node>) -> Result<()> {
        let lines: Vec<u8> =
            nodes.filter(|node| self.noted.insert(*node)).flat_map(|node| encode(&node)).collect();
        if lines.is_empty() {
            return Ok(());
        }
        let folder = &self.reads_folder;
        let (file, path) = match &mut self.reads {
            Some(open) => open,
            none => {
                let create = || {
                    let file = tempfile::Builder::new()
                        .prefix("run")
                        .make_in(folder, |path| File::create_new(path))?;
                    Ok(file.keep()?)
                };
                none.insert(with_parent(&folder.join("run"), create).at("write in", folder)?)
            }
        };
        file.write_all(&lines).at("write", path)
    }

    /// Notes results that `gc` must keep until the pipeline next runs to its end.
    pub fn finished(&self, keys: &[Key]) -> Result<()> {
        let lines: Vec<u8> = keys.iter().flat_map(encode).collect();
        let open = || File::options().create(true).append(true).open(&self.finished);
        let mut file = with_parent(&self.finished, open).at("write", &self.finished)?;
        share(&self.finished);
        file.write_all(&lines).at("write", &self.finished)
    }

    /// Every task that was noted must have a durable receipt.
    pub fn drop_reads(&mut self) -> Result<()> {
        let Some((_, path)) = self.reads.take() else { return Ok(()) };
        fs::remove_file(&path).at("remove", &path)
    }

    /// The run must have its record.
    pub fn drop_finished(&self) -> Result<()> {
        fs::remove_file(&self.finished).if_present("remove", &self.finished).map(drop)
    }
}

impl Store {
    /// It writes nothing yet.
    pub fn journal(&self, project: &Path, pipeline: &str) -> Journal {
        Journal {
            reads_folder: self.path(&["reads"]),
            reads: None,
            noted: HashSet::default(),
            finished: self.project_path(&project_id(project), &format!("{pipeline}{UNFINISHED}")),
        }
    }

    /// What tasks were given in runs that have not ended well.
    pub fn noted_reads(&self) -> Result<Vec<Node>> {
        read_lines(self.names(&["reads"])?.iter().map(|name| self.path(&["reads", name])))
    }

    /// What those runs finished.
    pub fn noted_keys(&self) -> Result<Vec<Key>> {
        self.noted_keys_except(&[])
    }

    pub fn noted_keys_except(&self, left_out: &[PipelineId]) -> Result<Vec<Key>> {
        let mut paths = Vec::new();
        for project in self.names(&["projects"])? {
            let is_wanted = |name: &str| !left_out.iter().any(|id| id.project == project && id.name == name);
            let names = self.names(&["projects", &project])?;
            let names = names.into_iter().filter(|file| file.strip_suffix(UNFINISHED).is_some_and(is_wanted));
            paths.extend(names.map(|name| self.project_path(&project, &name)));
        }
        read_lines(paths.into_iter())
    }
}

pub(crate) fn read_lines<T: DeserializeOwned>(paths: impl Iterator<Item = PathBuf>) -> Result<Vec<T>> {
    let mut values = Vec::new();
    for path in paths {
        let bytes = fs::read(&path).if_present("read", &path)?.unwrap_or_default();
        values
            .extend(bytes.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()));
    }
    Ok(values)
}
