//! The trait that a built-in implements, and the form in which the engine holds it.

use crate::{Input, Leaderboard, Output, Staged, Summary, Task};
use anyhow::{Result, anyhow};
use schemars::{JsonSchema, Schema};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use serde_path_to_error::Segment;
use std::path::Path;
use std::{fmt, fs};

/// A built-in stage. The implementing struct holds its `with` parameters, and should deny unknown
/// fields.
///
/// The struct, serialised with its defaults filled in, enters the key. So hold a table in an
/// `IndexMap` where its order matters and in a `BTreeMap` where it does not, and let a field added
/// after a release skip serialising at its default. Outputs hold no time, host or absolute path,
/// and are the same at any thread count.
pub trait Builtin: DeserializeOwned + Serialize + JsonSchema {
    const NAME: &'static str;
    /// Changes when the meaning does. Every released version stays registered, so old seals replay.
    const VERSION: u32 = 1;
    const ABOUT: &'static str;
    /// Whether it computes on the chosen device, and asks for every CPU.
    const TENSOR: bool = false;
    const INPUTS: &'static [Input];
    /// What each picture that it writes shows, as columns of one width from left to right. A report labels them.
    const PANELS: &'static [&'static str] = &[];

    fn outputs() -> Vec<Output>;

    /// Refuses parameters that can never work, before anything runs. `inputs` are the names given.
    fn check(&self, _inputs: &[&str]) -> Result<(), Invalid> {
        Ok(())
    }

    /// The candidates in one of its JSON outputs, if that records a choice among some.
    fn leaderboard(_output: &Value) -> Option<Leaderboard> {
        None
    }

    /// The answer in one of its JSON outputs, if that holds one. A report opens with it when the seal reads the output.
    fn summary(_output: &Value) -> Option<Summary> {
        None
    }

    /// Writes every output. An error's chain of causes ends the log, so it should name the mend.
    fn run(self, task: &Task) -> Result<()>;
}

/// A fault in `with`.
#[derive(Clone, Debug, PartialEq)]
pub struct Invalid {
    /// The keys that lead from `with` to the fault, which the diagnostic points at.
    pub path: Vec<String>,
    pub message: String,
}

impl Invalid {
    /// A fault in `field`, which may be dotted (`model.grid`), or empty for `with` as a whole.
    pub fn new(field: &str, message: impl Into<String>) -> Self {
        let path = field.split('.').filter(|key| !key.is_empty()).map(str::to_owned).collect();
        Self { path, message: message.into() }
    }
}

impl fmt::Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.path.as_slice() {
            [] => f.write_str(&self.message),
            path => write!(f, "`{}`: {}", path.join("."), self.message),
        }
    }
}

/// One version of one built-in, with its parameter type erased.
#[derive(Clone, Debug)]
pub struct Entry {
    pub name: &'static str,
    pub version: u32,
    pub about: &'static str,
    pub tensor: bool,
    pub inputs: &'static [Input],
    pub outputs: Vec<Output>,
    pub panels: &'static [&'static str],
    pub leaderboard: fn(&Value) -> Option<Leaderboard>,
    pub summary: fn(&Value) -> Option<Summary>,
    schema: fn() -> Schema,
    resolve: fn(Value, &[&str]) -> Result<Value, Invalid>,
    run: fn(Value, &Task) -> Result<()>,
}

impl Entry {
    pub fn of<B: Builtin>() -> Self {
        Self {
            name: B::NAME,
            version: B::VERSION,
            about: B::ABOUT,
            tensor: B::TENSOR,
            inputs: B::INPUTS,
            outputs: B::outputs(),
            panels: B::PANELS,
            leaderboard: B::leaderboard,
            summary: B::summary,
            schema: || schemars::schema_for!(B),
            resolve: |with, inputs| {
                serde_json::to_value(parse::<B>(with, inputs)?).map_err(|e| Invalid::new("", e.to_string()))
            },
            run: |with, task| {
                let inputs: Vec<&str> = task.inputs.keys().map(String::as_str).collect();
                parse::<B>(with, &inputs).map_err(|invalid| anyhow!("{invalid}"))?.run(task)
            },
        }
    }

    /// The JSON Schema of `with`.
    pub fn schema(&self) -> Schema {
        (self.schema)()
    }

    /// Checks `with`, and gives it back with its defaults filled in.
    pub fn resolve(&self, with: Value, inputs: &[&str]) -> Result<Value, Invalid> {
        (self.resolve)(with, inputs)
    }

    pub fn run(&self, with: Value, task: &Task) -> Result<()> {
        (self.run)(with, task)
    }

    /// Runs it in this process with no engine, writing into `folder`: for tests and benchmarks.
    /// Each input is a name, a path, and the text to give as its digest.
    pub fn run_in(&self, folder: &Path, with: Value, inputs: &[(&str, &Path, &str)]) -> Result<Task> {
        let mut task = Task { resume: folder.join("resume"), ..Task::default() };
        fs::create_dir_all(&task.resume)?;
        for &(name, path, digest) in inputs {
            let staged = Staged { path: path.to_owned(), digest: digest.to_owned() };
            task.inputs.entry(name.to_owned()).or_default().push(staged);
        }
        task.outputs = self.outputs.iter().map(|o| (o.name.to_owned(), folder.join(o.path))).collect();
        let names: Vec<&str> = task.inputs.keys().map(String::as_str).collect();
        let with = self.resolve(with, &names).map_err(|invalid| anyhow!("{invalid}"))?;
        self.run(with, &task)?;
        Ok(task)
    }
}

fn parse<B: Builtin>(with: Value, inputs: &[&str]) -> Result<B, Invalid> {
    let builtin: B = serde_path_to_error::deserialize(with).map_err(|error| {
        let keys = error.path().iter().map_while(|segment| match segment {
            Segment::Map { key } => Some(key.clone()),
            _ => None,
        });
        Invalid { path: keys.collect(), message: error.inner().to_string() }
    })?;
    builtin.check(inputs)?;
    Ok(builtin)
}
