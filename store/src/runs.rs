//! The latest run of each pipeline: what `status` explains against, and what `gc --unused` keeps.

use crate::journal::UNFINISHED;
use crate::records::encode;
use crate::{Digest, Error, Key, Node, Result, SealId, Store, remove};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::fs;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Run {
    /// Each task that the latest run completed.
    pub tasks: Vec<(String, Key)>,
    /// The last result of each other task.
    pub earlier: Vec<(String, Key)>,
    /// The keys of the latest complete run, where that is not the latest run.
    pub complete: Option<Vec<Key>>,
    pub sources: Vec<Node>,
    pub seals: Vec<SealId>,
    /// The pipeline's name, where the record goes by a longer one since another manifest has that name too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pipeline: Option<String>,
}

/// One pipeline of one project.
#[derive(Clone, Debug, PartialEq)]
pub struct PipelineId {
    pub(crate) project: String,
    pub(crate) name: String,
}

/// No pipeline has this file's name, since theirs end in `.json`.
pub(crate) const SEALED: &str = "sealed";

pub(crate) fn project_id(project: &Path) -> String {
    Digest::of(project.as_os_str().as_encoded_bytes()).short()
}

impl Store {
    pub(crate) fn run_path(&self, project: &Path, name: &str) -> PathBuf {
        self.path(&["runs", &project_id(project), name])
    }

    pub fn put_run(&self, project: &Path, pipeline: &str, run: &Run) -> Result<()> {
        self.replace(&self.run_path(project, &format!("{pipeline}.json")), &encode(run))?;
        if run.seals.is_empty() {
            return Ok(());
        }
        self.put_latest_seals(project, &run.seals)
    }

    pub fn put_latest_seals(&self, project: &Path, seals: &[SealId]) -> Result<()> {
        self.replace(&self.run_path(project, SEALED), &encode(&seals))?;
        self.put_unsealed(project, None)
    }

    pub fn run(&self, project: &Path, pipeline: &str) -> Result<Option<Run>> {
        self.own_or_newest(&self.run_path(project, &format!("{pipeline}.json")))
    }

    /// The seals of the project's latest run that sealed any.
    pub fn latest_seals(&self, project: &Path) -> Result<Vec<SealId>> {
        Ok(self.latest(project)?.seals)
    }

    /// The run of every pipeline of every project, after the pipeline's name.
    pub fn runs(&self) -> Result<Vec<(String, Run)>> {
        self.runs_except(&[])
    }

    pub fn runs_except(&self, left_out: &[PipelineId]) -> Result<Vec<(String, Run)>> {
        let mut runs = Vec::new();
        for project in self.names(&["runs"])? {
            for file in self.names(&["runs", &project])?.iter().filter(|name| *name != SEALED) {
                let name = file.strip_suffix(".json").unwrap_or(file).to_owned();
                let id = PipelineId { project: project.clone(), name };
                if !left_out.contains(&id) {
                    runs.extend(self.parse(&self.path(&["runs", &project, file]))?.map(|run| (id.name, run)));
                }
            }
        }
        Ok(runs)
    }

    /// Each pipeline that has a latest run in a project, with its manifest's path from there.
    pub fn pipelines(&self, project: &Path) -> Result<Vec<(PipelineId, String)>> {
        let (id, mut pipelines) = (project_id(project), Vec::new());
        for name in self.names(&["runs", &id])?.iter().filter_map(|file| file.strip_suffix(".json")) {
            let pipeline = PipelineId { project: id.clone(), name: name.to_owned() };
            pipelines.extend(self.name_owner(project, name)?.map(|manifest| (pipeline, manifest)));
        }
        Ok(pipelines)
    }

    /// Drops a pipeline's latest run, and its note of what unfinished runs had finished.
    pub fn forget_pipeline(&self, PipelineId { project, name }: &PipelineId) -> Result<()> {
        remove(&self.project_path(project, &format!("{name}{UNFINISHED}")))?;
        remove(&self.path(&["runs", project, &format!("{name}.json")]))
    }

    /// A project that has moved has no record under its new path, so it takes the newest other one.
    fn own_or_newest<T: DeserializeOwned>(&self, own: &Path) -> Result<Option<T>> {
        if let Some(record) = self.parse(own)? {
            return Ok(Some(record));
        }
        let name = own.file_name().unwrap_or_default();
        let others =
            self.names(&["runs"])?.into_iter().map(|project| self.path(&["runs", &project]).join(name));
        let dated = others.filter_map(|path| Some((fs::metadata(&path).ok()?.modified().ok()?, path)));
        dated.max().map_or(Ok(None), |(_, path)| self.parse(&path))
    }

    pub(crate) fn parse<T: DeserializeOwned>(&self, path: &Path) -> Result<Option<T>> {
        let Some(bytes) = self.read_file(path)? else { return Ok(None) };
        serde_json::from_slice(&bytes)
            .map_err(|_| -> Error { self.set_aside(path, "it is not the record of a run") })
    }

    pub(crate) fn replace(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        self.revalidate(path);
        if self.read_file(path)?.is_none_or(|held| held != bytes) {
            self.publish(path, bytes, true)?;
        }
        Ok(())
    }
}
