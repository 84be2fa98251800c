//! Resolved tasks and sources.

use super::{GroupId, SourceId, TaskId};
use crate::paths::{Globs, join};
use crate::{Error, Result};
use pipe_builtin::Rule;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// The folder, in a work folder, that holds inputs.
pub(crate) const INPUTS: &str = "pipe-in";
/// The folder, at the top of a work folder, that holds what is the engine's.
pub(crate) const PRIVATE: &str = ".pipe-task";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Task {
    pub name: String,
    pub stage: String,
    pub about: String,
    /// Each axis, with its value as JSON.
    pub cell: Vec<(String, String)>,
    /// In a search. `cell` then has only the axes of the matrix.
    pub trial: Option<Trial>,
    pub action: Action,
    /// Sorted, as `write` is.
    pub env: Vec<(String, String)>,
    pub pass_env: Vec<String>,
    pub write: Vec<(String, String)>,
    pub probes: Vec<Command>,
    /// By its full name.
    pub environment: Option<String>,
    /// From the project's folder. None lies in another.
    pub unkeyed: Vec<String>,
    pub sandbox: bool,
    /// The manifest's folder, from the project's.
    pub folder: String,
    pub files: Vec<String>,
    pub inputs: Vec<Input>,
    pub outputs: Vec<Output>,
    pub after: Vec<GroupId>,
    /// Where its run-time axes come from, and those of each empty stage that it refers to. A search's summary
    /// has here what the objective was read from.
    pub axes: Vec<Link>,
    pub resources: Resources,
    /// In seconds.
    pub timeout: Option<f64>,
    pub retries: u32,
    /// Whether its command's own failure is a result.
    pub may_fail: bool,
    /// The parameters that it read.
    pub params: Vec<(String, String)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Trial {
    pub number: u32,
    /// Each parameter, and then the budget, with its value as JSON.
    pub values: Vec<(String, String)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Action {
    Run(Command),
    Builtin {
        name: String,
        version: u32,
        with: serde_json::Value,
        tensor: bool,
    },
    /// `params` holds the values that the gates read, as Python's JSON.
    Seal {
        gates: Vec<Gate>,
        notes: Vec<String>,
        params: String,
    },
    /// A search's summary. Its outputs are the files in its `write`.
    Search {
        objective: String,
        maximize: bool,
        /// With its version.
        sampler: String,
        /// The name of the budget, under halving.
        budget: Option<String>,
        /// `None` where no trial has a value, and then the task fails.
        best: Option<u32>,
    },
}

impl Action {
    pub fn describe(&self) -> String {
        match self {
            Self::Run(command) => command.text(),
            Self::Builtin { name, version, .. } => format!("{name}@{version}"),
            Self::Seal { .. } => "seal".to_owned(),
            Self::Search { .. } => "search".to_owned(),
        }
    }
}

impl Default for Action {
    fn default() -> Self {
        Self::Run(Command::Words(Vec::new()))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Command {
    Script(String),
    Words(Vec<String>),
}

impl Command {
    pub fn arguments(&self) -> Vec<&str> {
        match self {
            Self::Script(script) => vec!["bash", "-euo", "pipefail", "-c", script],
            Self::Words(words) => words.iter().map(String::as_str).collect(),
        }
    }

    pub fn text(&self) -> String {
        match self {
            Self::Script(script) => script.clone(),
            Self::Words(words) => words.join(" "),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Gate {
    pub name: String,
    pub check: String,
    /// Where this is false, the gate is inconclusive.
    pub when: Option<String>,
    pub required: bool,
    pub about: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Input {
    pub name: String,
    /// Whether it is a list of matrix cells.
    pub gathered: bool,
    /// Each path in the work folder, with what goes there.
    pub items: Vec<(String, Link)>,
}

impl Input {
    /// The cell of each item of a gathered input: the folder that it lies in.
    pub fn labels(&self) -> Vec<&str> {
        self.items.iter().map(|(path, _)| path.rsplit('/').nth(1).unwrap_or_default()).collect()
    }
}

/// How to get a file or folder.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Link {
    pub origin: Origin,
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Origin {
    /// A source. Under a `path`, less its holdout.
    Source(SourceId),
    /// The holdout of a `path` source.
    Holdout(SourceId),
    Output(TaskId, String),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Step {
    Path(String),
    /// Leaves out a source's holdout.
    Without(SourceId),
    /// Keeps only a source's holdout.
    Only(SourceId),
    /// Changes nothing, but fails if `path` reaches the holdout of a source that lies at `within`.
    Clear {
        source: SourceId,
        within: String,
        path: String,
    },
    /// In a rehearsal, puts what came before where a source's holdout would lie.
    Instead(SourceId),
}

impl Origin {
    pub fn task(&self) -> Option<TaskId> {
        if let Self::Output(task, _) = self { Some(*task) } else { None }
    }

    pub fn source(&self) -> Option<SourceId> {
        if let Self::Source(source) | Self::Holdout(source) = self { Some(*source) } else { None }
    }
}

/// A part of an output or a download that a source holds out.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Hold {
    pub source: SourceId,
    pub origin: Origin,
    /// Where the source lies in `origin`.
    pub within: String,
}

impl Link {
    pub fn task(&self) -> Option<TaskId> {
        self.origin.task()
    }

    /// The path that its steps take inside its origin.
    pub fn inside(&self) -> String {
        let paths =
            self.steps.iter().filter_map(|s| if let Step::Path(path) = s { Some(path) } else { None });
        paths.fold(String::new(), |all, path| join(&all, path))
    }

    pub fn is_rehearsed(&self) -> bool {
        self.steps.iter().any(|step| matches!(step, Step::Instead(_)))
    }

    /// The source whose holdout it opens, and the link to the whole of that holdout.
    pub fn holdout(&self) -> Option<(SourceId, Link)> {
        let upto = |count: usize| Self { origin: self.origin.clone(), steps: self.steps[..count].to_vec() };
        if let Origin::Holdout(source) = self.origin {
            return Some((source, upto(0)));
        }
        let mut steps = self.steps.iter().enumerate();
        steps.find_map(
            |(index, step)| {
                if let Step::Only(source) = step { Some((*source, upto(index + 1))) } else { None }
            },
        )
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Output {
    pub name: String,
    pub path: String,
    /// The manifest's replay rule, if it gives one.
    pub rule: Option<Rule>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Resources {
    /// `None` asks for all.
    pub cpus: Option<u32>,
    pub gpus: u32,
    /// In bytes.
    pub memory: u64,
    pub slurm: Vec<(String, String)>,
}

impl Task {
    /// Each input's path and link, in order.
    pub fn staged(&self) -> impl Iterator<Item = &(String, Link)> {
        self.inputs.iter().flat_map(|input| &input.items)
    }

    pub fn links(&self) -> impl Iterator<Item = &Link> {
        self.staged().map(|(_, link)| link).chain(&self.axes)
    }

    pub fn links_mut(&mut self) -> impl Iterator<Item = &mut Link> {
        self.inputs.iter_mut().flat_map(|input| &mut input.items).map(|(_, link)| link).chain(&mut self.axes)
    }

    pub fn is_seal(&self) -> bool {
        matches!(self.action, Action::Seal { .. })
    }

    pub fn is_summary(&self) -> bool {
        matches!(self.action, Action::Search { .. })
    }

    /// Of a summary: each output's name, and its text.
    pub fn summarised(&self) -> impl Iterator<Item = (&String, &String)> {
        self.outputs.iter().zip(&self.write).map(|(output, (_, text))| (&output.name, text))
    }

    pub fn is_tensor(&self) -> bool {
        matches!(self.action, Action::Builtin { tensor: true, .. })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Source {
    pub name: String,
    pub place: Location,
    pub holdout: Vec<String>,
    pub holdout_uses: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Location {
    /// From the project's folder where it lies inside that, else absolute.
    Path {
        path: PathBuf,
        snapshot: bool,
    },
    Url {
        url: String,
        sha256: String,
    },
    Git {
        url: String,
        rev: String,
    },
    /// Another reference, which links give in full.
    Stage,
}

pub(crate) type Sources = index_vec::IndexSlice<SourceId, [Source]>;

impl Source {
    pub fn held_out(&self) -> Result<Globs> {
        Globs::new(&self.holdout).map_err(Error::usage)
    }
}
