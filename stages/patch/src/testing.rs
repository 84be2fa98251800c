//! What the tests of the built-ins share.

use serde_json::Value;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;

/// A folder that holds a built-in's inputs, and gets its outputs.
pub struct Bench(TempDir);

impl Bench {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn at(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    pub fn write(&self, path: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.at(path).parent().unwrap()).unwrap();
        fs::write(self.at(path), bytes).unwrap();
    }

    pub fn shell(&self, script: &str) -> String {
        shell(self.0.path(), script)
    }

    /// Runs `NAME@VERSION`, and gives its result.json, if it writes one. An input is named by its path's first step.
    pub fn run(&self, uses: &str, with: Value, inputs: &[&str]) -> Result<Value, String> {
        let paths: Vec<PathBuf> = inputs.iter().map(|path| self.at(path)).collect();
        let names = inputs.iter().map(|path| path.split('/').next().unwrap());
        let inputs: Vec<_> =
            names.zip(&paths).map(|(name, path)| (name, path.as_path(), "blake3:0")).collect();
        let mut entries = crate::builtins().into_iter();
        let entry = entries.find(|entry| format!("{}@{}", entry.name, entry.version) == uses).unwrap();
        let task = entry.run_in(self.0.path(), with, &inputs).map_err(|error| format!("{error:#}"))?;
        let result = task.outputs.get("result");
        Ok(result.map_or(Value::Null, |path| serde_json::from_slice(&fs::read(path).unwrap()).unwrap()))
    }
}

pub fn shell(folder: &Path, script: &str) -> String {
    let mut bash = Command::new("bash");
    let output = bash
        .args(["-euo", "pipefail", "-c", script])
        .current_dir(folder)
        .env("GIT_CONFIG_GLOBAL", "/dev/null")
        .output()
        .unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
