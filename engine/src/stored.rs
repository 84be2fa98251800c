//! Tasks and sources as seals and definitions store them.
//!
//! These types are a released format: a field keeps its name, place and meaning, and a new one is left out
//! while it is empty. The engine's own types may change freely, and each conversion names every field, so
//! that such a change does not compile until its stored form is decided.

use crate::plan;
use pipe_builtin::Rule;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

type Pairs = Vec<(String, String)>;

/// Converts each item.
pub(crate) fn each<A: Into<B>, B>(items: Vec<A>) -> Vec<B> {
    items.into_iter().map(Into::into).collect()
}

/// Converts both ways between `plan::$name` and `$name`, by one pattern and one expression for each form.
macro_rules! mirror {
    ($name:ident, $alias:ident, $($pattern:pat => $value:expr),+ $(,)?) => {
        impl From<plan::$name> for $name {
            fn from(value: plan::$name) -> Self {
                use plan::$name as $alias;
                match value { $($pattern => $value),+ }
            }
        }

        impl From<$name> for plan::$name {
            fn from(value: $name) -> Self {
                use $name as $alias;
                match value { $($pattern => $value),+ }
            }
        }
    };
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Task {
    pub name: String,
    pub stage: String,
    pub about: String,
    pub cell: Pairs,
    pub action: Action,
    pub env: Pairs,
    pub pass_env: Vec<String>,
    pub write: Pairs,
    pub probes: Vec<Command>,
    pub sandbox: bool,
    pub folder: String,
    pub files: Vec<String>,
    pub inputs: Vec<Input>,
    pub outputs: Vec<Output>,
    /// Places among the plan's groups. In format 1, places among its tasks.
    pub after: Vec<u32>,
    pub axes: Vec<Link>,
    pub resources: Resources,
    pub timeout: Option<f64>,
    pub retries: u32,
    pub params: Pairs,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub environment: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unkeyed: Vec<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub may_fail: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trial: Option<Trial>,
}

mirror!(Task, Other,
    Other {
        name, stage, about, cell, action, env, pass_env, write, probes, sandbox, folder, files, inputs, outputs,
        after, axes, resources, timeout, retries, params, environment, unkeyed, may_fail, trial,
    } => Self {
        name, stage, about, cell, env, pass_env, write, sandbox, folder, files, timeout, retries, params, environment, unkeyed, may_fail,
        action: action.into(),
        trial: trial.map(Into::into),
        probes: each(probes),
        inputs: each(inputs),
        outputs: each(outputs),
        after: each(after),
        axes: each(axes),
        resources: resources.into(),
    },
);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Action {
    Run(Command),
    Builtin { name: String, version: u32, with: serde_json::Value, tensor: bool },
    Seal { gates: Vec<Gate>, notes: Vec<String>, params: String },
    Search { objective: String, maximize: bool, sampler: String, budget: Option<String>, best: Option<u32> },
}

mirror!(Action, Other,
    Other::Run(command) => Self::Run(command.into()),
    Other::Builtin { name, version, with, tensor } => Self::Builtin { name, version, with, tensor },
    Other::Seal { gates, notes, params } => Self::Seal { gates: each(gates), notes, params },
    Other::Search { objective, maximize, sampler, budget, best } => Self::Search { objective, maximize, sampler, budget, best },
);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Trial {
    number: u32,
    values: Pairs,
}

mirror!(Trial, Other, Other { number, values } => Self { number, values });

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Command {
    Script(String),
    Words(Vec<String>),
}

mirror!(Command, Other, Other::Script(script) => Self::Script(script), Other::Words(words) => Self::Words(words));

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Gate {
    name: String,
    check: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    when: Option<String>,
    required: bool,
    pub about: String,
}

mirror!(Gate, Other, Other { name, check, when, required, about } => Self { name, check, when, required, about });

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Input {
    name: String,
    gathered: bool,
    items: Vec<(String, Link)>,
}

mirror!(Input, Other, Other { name, gathered, items } => Self {
    name,
    gathered,
    items: items.into_iter().map(|(path, link)| (path, link.into())).collect(),
});

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Link {
    origin: Origin,
    steps: Vec<Step>,
}

impl From<plan::Link> for Link {
    fn from(plan::Link { origin, steps }: plan::Link) -> Self {
        let step = |step| match step {
            plan::Step::Path(path) => Step::Path(path),
            plan::Step::Without(source) => Step::Without(source.raw()),
            plan::Step::Only(source) => Step::Only(source.raw()),
            plan::Step::Clear { source, within, path } => Step::Clear { source: source.raw(), within, path },
            plan::Step::Instead(_) => unreachable!("a rehearsal is neither sealed nor frozen"),
        };
        Self { origin: origin.into(), steps: steps.into_iter().map(step).collect() }
    }
}

impl From<Link> for plan::Link {
    fn from(Link { origin, steps }: Link) -> Self {
        let step = |step| match step {
            Step::Path(path) => plan::Step::Path(path),
            Step::Without(source) => plan::Step::Without(source.into()),
            Step::Only(source) => plan::Step::Only(source.into()),
            Step::Clear { source, within, path } => plan::Step::Clear { source: source.into(), within, path },
        };
        Self { origin: origin.into(), steps: steps.into_iter().map(step).collect() }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Origin {
    Source(u32),
    Holdout(u32),
    Output(u32, String),
}

mirror!(Origin, Other,
    Other::Source(source) => Self::Source(source.into()),
    Other::Holdout(source) => Self::Holdout(source.into()),
    Other::Output(task, name) => Self::Output(task.into(), name),
);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
enum Step {
    Path(String),
    Without(u32),
    Only(u32),
    Clear { source: u32, within: String, path: String },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Output {
    name: String,
    path: String,
    rule: Option<Rule>,
}

mirror!(Output, Other, Other { name, path, rule } => Self { name, path, rule });

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Resources {
    cpus: Option<u32>,
    gpus: u32,
    memory: u64,
    slurm: Pairs,
}

mirror!(Resources, Other, Other { cpus, gpus, memory, slurm } => Self { cpus, gpus, memory, slurm });

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Source {
    name: String,
    place: Location,
    holdout: Vec<String>,
    holdout_uses: u32,
}

mirror!(Source, Other, Other { name, place, holdout, holdout_uses } => Self {
    name,
    place: place.into(),
    holdout,
    holdout_uses,
});

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
enum Location {
    Path { path: PathBuf, snapshot: bool },
    Url { url: String, sha256: String },
    Git { url: String, rev: String },
    Stage,
}

mirror!(Location, Other,
    Other::Path { path, snapshot } => Self::Path { path, snapshot },
    Other::Url { url, sha256 } => Self::Url { url, sha256 },
    Other::Git { url, rev } => Self::Git { url, rev },
    Other::Stage => Self::Stage,
);
