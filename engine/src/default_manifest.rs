//! The manifest that a command means when it names none.

use crate::paths::relative;
use crate::plan::{Layout, Versions};
use crate::{Error, Overrides, Project, Request, Result};
use itertools::Itertools;
use pipe_store::AtPath;
use std::path::{Path, PathBuf};

const DEFAULT: &str = "pipeline.toml";

/// Most TOML files are some other tool's. One that cannot be parsed may be a manifest with a slip in it.
fn is_manifest(path: &Path) -> bool {
    let Ok(text) = std::fs::read_to_string(path) else { return false };
    match text.trim_start_matches('\u{feff}').parse::<toml::Table>() {
        Ok(table) => ["stage", "include", "module"].iter().any(|key| table.contains_key(*key)),
        Err(_) => text.contains("stage."),
    }
}

impl Project {
    /// Gives a request its manifest if its `file` is empty, or is no file and so must be its first target.
    pub fn with_default_manifest(&self, mut request: Request) -> Result<Request> {
        let word = request.file.to_string_lossy().into_owned();
        if word.is_empty() {
            return Ok(Request { file: self.default_manifest()?, ..request });
        }
        let stage = crate::history::stage_of(&word);
        let Err(no_such_file) = self.manifest(&request.file) else { return Ok(request) };
        if stage.ends_with(".toml") || stage.contains('/') {
            return Ok(request);
        }
        request.file = self.default_manifest().map_err(|_| no_such_file)?;
        request.targets.insert(0, word);
        Ok(request)
    }

    /// `pipeline.toml`, or else the one manifest that no other includes.
    fn default_manifest(&self) -> Result<PathBuf> {
        let here = std::env::current_dir().at("find", Path::new("the current folder"))?;
        let from_here = |path: &Path| PathBuf::from(relative(path, &here));
        let usual = [here.clone(), self.root.clone(), self.root.join("pipelines")];
        if let Some(path) = usual.iter().map(|folder| folder.join(DEFAULT)).find(|path| path.is_file()) {
            return Ok(from_here(&path));
        }
        let mut found = self.manifests_below(&self.store);
        found.retain(|path| is_manifest(path));
        if found.len() > 1 {
            let layouts = found
                .iter()
                .filter_map(|path| Layout::load(self, path, &Overrides::default(), Versions::default()).ok());
            let parts = |layout: Layout| {
                layout.pipeline.texts.0.iter().skip(1).map(|it| it.path.clone()).collect_vec()
            };
            let included = layouts.flat_map(parts).collect_vec();
            found.retain(|path| !included.contains(path));
        }
        match &found[..] {
            [] => {
                Err(Error::usage("this project has no manifest")
                    .hint("name one, or write one with `pipe init`"))
            }
            [only] => Ok(from_here(only)),
            several => {
                let names = several.iter().map(|path| relative(path, &here)).sorted().take(10).join(", ");
                Err(Error::usage("this project has several pipelines, and no pipeline.toml")
                    .hint(format!("name one: {names}")))
            }
        }
    }
}
