//! The built-ins, each run in this process on small scenes.

mod choosing;
mod importing;
mod judging;
mod learning;
mod measuring;
mod real;

use anyhow::Result;
use pipe_builtin::{Backend, Staged, Task};
use serde_json::{Value, json};
use std::cell::Cell;
use std::fs;
use std::path::{Path, PathBuf};
use tempfile::TempDir;

struct Bench {
    folder: TempDir,
    runs: Cell<usize>,
    backend: Backend,
}

impl Bench {
    fn new() -> Self {
        Self { folder: TempDir::new().unwrap(), runs: Cell::new(0), backend: Backend::Cpu }
    }

    fn fresh(&self) -> PathBuf {
        let folder = self.folder.path().join(self.runs.replace(self.runs.get() + 1).to_string());
        fs::create_dir(&folder).unwrap();
        folder
    }

    /// Runs `scene.NAME`, and gives the folder of its outputs.
    fn run(&self, name: &str, with: Value, inputs: &[(&str, &Path)]) -> Result<PathBuf> {
        let entry =
            crate::builtins().into_iter().find(|entry| entry.name == format!("scene.{name}")).unwrap();
        let (folder, staged) =
            (self.fresh(), |path: &Path| vec![Staged { path: path.to_owned(), digest: String::new() }]);
        let task = Task {
            inputs: inputs.iter().map(|&(name, path)| (name.to_owned(), staged(path))).collect(),
            outputs: entry
                .outputs
                .iter()
                .map(|output| (output.name.to_owned(), folder.join(output.path)))
                .collect(),
            resume: folder.join("resume"),
            backend: self.backend,
            progress: None,
        };
        entry.run(with, &task).map(|()| folder)
    }

    fn error(&self, name: &str, with: Value, inputs: &[(&str, &Path)]) -> String {
        format!("{:#}", self.run(name, with, inputs).unwrap_err())
    }

    fn generate(&self, scenes: u32, frames: u32, size: [usize; 2]) -> PathBuf {
        self.run("generate", json!({ "splits": { "train": scenes }, "frames": frames, "size": size }), &[])
            .unwrap()
            .join("scenes")
    }

    fn windows(&self, scenes: &Path, with: Value) -> PathBuf {
        self.run("windows", with, &[("scenes", scenes)]).unwrap().join("windows.json")
    }

    /// Trains, then gives the report of each of `studies` on the same windows.
    fn study<const N: usize>(
        &self,
        scenes: &Path,
        windows: &Path,
        train: Value,
        studies: [(&str, Value); N],
    ) -> [Value; N] {
        let trained = self
            .run("train", train, &[("scenes", scenes), ("windows", windows)])
            .unwrap()
            .join("checkpoints");
        let inputs = [("scenes", scenes), ("windows", windows), ("checkpoint", &trained)];
        studies.map(|(name, with)| read(self.run(name, with, &inputs).unwrap().join("report.json")))
    }
}

fn read(path: impl AsRef<Path>) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

#[track_caller]
fn assert_near(found: &Value, expected: f64, tolerance: f64) {
    assert!((number(found) - expected).abs() <= tolerance, "{found} is not {expected}");
}

#[track_caller]
fn assert_says(message: &str, part: &str) {
    assert!(message.contains(part), "{message:?} lacks {part:?}");
}
