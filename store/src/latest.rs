//! What a project last did: which seals a command means when it names none, and what each pipeline is called.

use crate::records::encode;
use crate::runs::{SEALED, project_id};
use crate::{AtPath, Result, SealId, Store};
use serde::{Deserialize, Serialize};
use std::fs;
use std::path::{Path, PathBuf};

/// A run that needed a seal and did not make it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unsealed {
    pub pipeline: String,
    /// Whether it made others.
    pub partly: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Latest {
    /// The seals of the latest run that made any.
    pub seals: Vec<SealId>,
    /// Set where that run lacked one, or a later run made none.
    pub unsealed: Option<Unsealed>,
    /// Set where the project has had no run, and these are another's: its folder, or else its id.
    pub borrowed_from: Option<String>,
    pub has_run: bool,
}

const UNSEALED: &str = "unsealed";
const FOLDER: &str = "folder";

impl Store {
    pub(crate) fn project_path(&self, id: &str, name: &str) -> PathBuf {
        self.path(&["projects", id, name])
    }

    /// Another project's count only if this one has had no run, as after a move.
    pub fn latest(&self, project: &Path) -> Result<Latest> {
        let own = project_id(project);
        // Every run notes the project's folder before it starts. A rehearsal, which is no run, does not.
        let has_run = self.path(&["runs", &own]).exists() || self.project_path(&own, FOLDER).exists();
        let sealed = |id: &str| self.path(&["runs", id, SEALED]);
        let others = self.names(&["runs"])?.into_iter().filter(|_| !has_run);
        let newest =
            others.filter_map(|id| Some((fs::metadata(sealed(&id)).ok()?.modified().ok()?, id))).max();
        let (id, borrowed_from) = match newest {
            Some((_, id)) => {
                let folder = self.parse(&self.project_path(&id, FOLDER))?;
                (id.clone(), Some(folder.unwrap_or(id)))
            }
            None => (own, None),
        };
        Ok(Latest {
            seals: self.parse(&sealed(&id))?.unwrap_or_default(),
            unsealed: self.parse(&self.project_path(&id, UNSEALED))?,
            borrowed_from,
            has_run,
        })
    }

    pub fn put_unsealed(&self, project: &Path, unsealed: Option<&Unsealed>) -> Result<()> {
        let path = self.project_path(&project_id(project), UNSEALED);
        match unsealed {
            Some(unsealed) => self.replace(&path, &encode(unsealed)),
            None => fs::remove_file(&path).if_present("remove", &path).map(drop),
        }
    }

    /// The manifest whose runs and outputs go by `name` in a project, as a path from its folder.
    pub fn name_owner(&self, project: &Path, name: &str) -> Result<Option<String>> {
        self.parse(&self.project_path(&project_id(project), &format!("{name}.owner")))
    }

    /// Gives `name` to `manifest`, unless it has an owner and is not to be taken `over`. Says whether it did.
    pub fn own_name(&self, project: &Path, name: &str, manifest: &str, over: bool) -> Result<bool> {
        let id = project_id(project);
        self.replace(&self.project_path(&id, FOLDER), &encode(&project.to_string_lossy()))?;
        self.publish(&self.project_path(&id, &format!("{name}.owner")), &encode(&manifest), over)
    }
}
