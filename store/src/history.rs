//! The records of runs, as bytes. Each is a file of lines that only grows, and is named by its first line.
//!
//! No key or verdict rests on one, so they are not synced, and a line that a crash cut short is ignored.

use crate::layout::with_parent;
use crate::{AtPath, Key, Result, RunId, Store};
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

pub(crate) const HISTORY: &str = "history";
const PULLED: &str = ".pulled";

/// Which record, and whether it came from a remote.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Kept {
    pub id: RunId,
    pub pulled: bool,
}

/// The record of a run that is going on.
pub struct Growing {
    file: File,
    path: PathBuf,
}

impl Growing {
    pub fn append(&mut self, lines: &[u8]) -> Result<()> {
        self.file.write_all(lines).at("write", &self.path)
    }
}

impl RunId {
    pub fn of_record(lines: &[u8]) -> Self {
        Self::of(lines.split(|&byte| byte == b'\n').next().unwrap_or_default())
    }
}

impl Store {
    pub(crate) fn history_path(&self, kept: Kept) -> PathBuf {
        self.path(&[HISTORY, &[&*kept.id.hex(), if kept.pulled { PULLED } else { "" }].concat()])
    }

    /// The run counts as going on for as long as this handle lives.
    pub fn begin_record(&self, id: RunId) -> Result<Growing> {
        self.take_lock(Key(id.0))?;
        let path = self.history_path(Kept { id, pulled: false });
        let file = with_parent(&path, || File::create_new(&path)).at("write", &path)?;
        Ok(Growing { file, path })
    }

    /// Whether the process that began a record is alive.
    pub fn is_going_on(&self, id: RunId) -> Result<bool> {
        self.is_running(Key(id.0))
    }

    pub fn run_records(&self) -> Result<Vec<Kept>> {
        let kept = |name: &String| {
            let id = RunId::from_hex(name.strip_suffix(PULLED).unwrap_or(name))?;
            Some(Kept { id, pulled: name.ends_with(PULLED) })
        };
        Ok(self.names(&[HISTORY])?.iter().filter_map(kept).collect())
    }

    /// Its whole lines. There are none if the first is not the one that names it.
    pub fn run_record(&self, kept: Kept) -> Result<Vec<u8>> {
        let path = self.history_path(kept);
        let mut bytes = self.read_file(&path)?.unwrap_or_default();
        let whole = bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
        bytes.truncate(if RunId::of_record(&bytes) == kept.id { whole } else { 0 });
        Ok(bytes)
    }
}
