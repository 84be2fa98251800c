//! The built-ins, each run on small files.

mod calibrating;
mod fusing;
mod intervals;
mod reading;
mod real;
mod spelling;

use crate::Table;
use anyhow::Result;
use serde_json::Value;
use std::cell::Cell;
use std::fs;
use std::path::{Path, PathBuf};
use tempfile::TempDir;

struct Bench {
    folder: TempDir,
    runs: Cell<usize>,
}

impl Bench {
    fn new() -> Self {
        Self { folder: TempDir::new().unwrap(), runs: Cell::new(0) }
    }

    fn file(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.folder.path().join(name);
        fs::write(&path, bytes).unwrap();
        path
    }

    /// Runs a built-in and gives the folder of its outputs. A model's digest is its text.
    fn run(&self, name: &str, with: Value, inputs: &[(&str, &Path)]) -> Result<PathBuf> {
        let folder = self.folder.path().join(self.runs.replace(self.runs.get() + 1).to_string());
        let digest = |name: &str, path| if name.starts_with("model.") { text(path) } else { String::new() };
        let digests: Vec<String> = inputs.iter().map(|&(name, path)| digest(name, path)).collect();
        let inputs: Vec<_> =
            inputs.iter().zip(&digests).map(|(&(name, path), d)| (name, path, d.as_str())).collect();
        crate::builtins().iter().find(|entry| entry.name == name).unwrap().run_in(&folder, with, &inputs)?;
        Ok(folder)
    }

    fn error(&self, name: &str, with: Value, inputs: &[(&str, &Path)]) -> String {
        format!("{:#}", self.run(name, with, inputs).unwrap_err())
    }
}

fn text(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap()
}

fn json(path: impl AsRef<Path>) -> Value {
    serde_json::from_str(&text(path)).unwrap()
}

fn column(folder: &Path, name: &str) -> Vec<f64> {
    Table::read(&folder.join("table.csv")).unwrap().scores(name).unwrap().to_vec()
}

#[track_caller]
fn assert_near(found: &Value, expected: f64, tolerance: f64) {
    assert!((found.as_f64().unwrap() - expected).abs() <= tolerance, "{found} is not {expected}");
}

#[track_caller]
fn assert_says(message: &str, part: &str) {
    assert!(message.contains(part), "{message:?} lacks {part:?}");
}
