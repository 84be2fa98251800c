//! The manifest language as types, from which come its JSON Schema and the reference of its keys.
//!
//! Manifests are read by walking spanned items, not into these. A test holds the two to the same keys.
#![allow(dead_code, reason = "only their schemas are used")]

use crate::Builtins;
use schemars::JsonSchema;
use serde_json::{Value, json};
use std::collections::BTreeMap;

type Table<T> = BTreeMap<String, T>;

/// A value, or a `{{ template }}` that gives one.
#[derive(JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
enum Given<T> {
    Value(T),
    Template(#[schemars(regex(pattern = r"\{\{"))] String),
}

/// One, or a list.
#[derive(JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
enum Each<T> {
    One(T),
    List(Vec<T>),
}

/// Text, or a table that says more.
#[derive(JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
enum Short<T> {
    Text(String),
    Table(T),
}

/// A manifest is a TOML file that describes a pipeline for `pipe`.
#[derive(JsonSchema)]
#[serde(deny_unknown_fields)]
struct Manifest {
    /// The version of the manifest language. The default, and the only version, is 1.
    version: Option<u32>,
    /// A description, for people to read.
    about: Option<String>,
    /// Other manifests, whose stages, sources and parameters are added to this one's.
    include: Option<Each<String>>,
    /// YAML, JSON or TOML files of parameters, which `params` overrides. Each is a path, or `{ file, under }`.
    params_from: Option<Each<Short<ParamsFrom>>>,
    /// Parameters and their defaults.
    params: Option<Table<Value>>,
    /// Sets of parameter values, each chosen by `--profile NAME`.
    profile: Option<Table<Table<Value>>>,
    /// Conditions on `params`. If one is false, nothing runs.
    assert: Option<Each<String>>,
    /// Default settings for every stage in this file.
    defaults: Option<Defaults>,
    /// The packages or images that commands run in, by name.
    environment: Option<Table<Environment>>,
    /// Data from outside the pipeline, by name.
    source: Option<Table<Source>>,
    /// The stages, by name.
    stage: Option<Table<Stage>>,
    /// Other manifests used as modules, by name. Their stages are named `MODULE:STAGE`.
    module: Option<Table<Module>>,
}

/// An entry of `params_from`, written as a table.
#[derive(JsonSchema)]
#[serde(deny_unknown_fields)]
struct ParamsFrom {
    /// The file's path.
    file: String,
    /// The table of parameters to put its keys in.
    under: Option<String>,
}

/// `[defaults]` applies to each stage in its file. Lists are joined and tables are merged, and a stage's own
/// value takes precedence.
#[derive(JsonSchema)]
#[serde(deny_unknown_fields)]
struct Defaults {
    /// Added to each stage's `files`.
    files: Option<Each<String>>,
    /// Merged into each stage's `env`.
    env: Option<Given<Table<Value>>>,
    /// Added to each stage's `pass_env`.
    pass_env: Option<Each<String>>,
    /// Merged into each stage's `resources`.
    resources: Option<Resources>,
    /// The `environment` of each stage with `run` that names none.
    environment: Option<Short<bool>>,
    /// Added to the `unkeyed` of each stage with `run`.
    unkeyed: Option<Each<String>>,
}

/// `[environment.NAME]` declares the packages or the image that commands run in. It needs exactly one of `uv`,
/// `requirements`, `pixi`, `conda` and `image`.
#[derive(JsonSchema)]
#[serde(deny_unknown_fields)]
struct Environment {
    /// A `uv.lock`, beside its `pyproject.toml`.
    uv: Option<String>,
    /// A requirements file with every package pinned.
    requirements: Option<String>,
    /// A `pixi.lock`, beside its manifest.
    pixi: Option<String>,
    /// An `@EXPLICIT` list of conda packages.
    conda: Option<String>,
    /// An OCI reference with a digest, or a `.sif` file.
    image: Option<String>,
    /// For `uv` and `requirements`, Python's version, such as `"3.12"`.
    python: Option<String>,
    /// For `uv`, the dependency groups to install. Default: none.
    groups: Option<Each<String>>,
    /// For `uv`, the extras to install. Default: none.
    extras: Option<Each<String>>,
    /// For `pixi`, the environment of the lock file to use. Default: `default`.
    name: Option<String>,
    /// A description, for people to read.
    about: Option<String>,
}

/// `[source.NAME]` declares data from outside the pipeline. It needs exactly one of `path`, `stage`, `url` and `git`.
#[derive(JsonSchema)]
#[serde(deny_unknown_fields)]
struct Source {
    /// A file or folder, relative to the manifest's folder. `~` is the home folder.
    path: Option<String>,
    /// A stage's output, which is used unless `--source` gives other data.
    stage: Option<String>,
    /// The URL of a file, which is downloaded once.
    url: Option<String>,
    /// The hash that the file at `url` must have.
    sha256: Option<String>,
    /// A git repository.
    git: Option<String>,
    /// The full id of the commit to use from `git`.
    rev: Option<String>,
    /// Globs of paths to hold out of the source. Only a frozen pipeline can read them, as `NAME.holdout`.
    holdout: Option<Each<String>>,
    /// How many frozen definitions may open the holdout. Default: 1.
    holdout_uses: Option<Given<u32>>,
    /// `false` hashes a `path` in place instead of copying it into the store.
    snapshot: Option<Given<bool>>,
    /// A description, for people to read.
    about: Option<String>,
}

/// `[module.NAME]` uses another manifest with its own parameters and sources.
#[derive(JsonSchema)]
#[serde(deny_unknown_fields)]
struct Module {
    /// The manifest to use.
    manifest: String,
    /// Values for its parameters.
    params: Option<Given<Table<Value>>>,
    /// Replacements for its sources, by name. Each is a reference to a source or an output of this manifest.
    sources: Option<Table<String>>,
    /// A description, for people to read.
    about: Option<String>,
}

/// `[stage.NAME]` declares one step of the pipeline. It needs exactly one of `run` and `uses`.
#[derive(JsonSchema)]
#[serde(deny_unknown_fields)]
struct Stage {
    /// The command: an array of arguments, or a script for `bash -euo pipefail -c`.
    run: Option<Each<Value>>,
    /// The name of a built-in, or `seal`. `name@1` pins a version.
    uses: Option<String>,
    /// The built-in's parameters.
    with: Option<Given<Table<Value>>>,
    /// The data that the stage reads, by name. Each is a reference to a source or an output, or `{ from, at, failed }`.
    inputs: Option<Table<Short<Placed>>>,
    /// The files and folders that the command writes, by name.
    outputs: Option<Table<String>>,
    /// The project's files, folders and globs that the stage may read. A leading `!` excludes paths.
    files: Option<Each<String>>,
    /// Makes a task for each combination of values. Each axis is a list of scalars or of tables, or
    /// `{ from = "REF" }` to read a JSON list or the names in a folder.
    matrix: Option<Table<Given<Axis>>>,
    /// Runs the stage for each trial of a hyperparameter search.
    search: Option<Search>,
    /// Environment variables to set.
    env: Option<Given<Table<Value>>>,
    /// Names or globs of your environment variables to pass to the task. They are masked in logs and never stored.
    pass_env: Option<Each<String>>,
    /// Small files to generate, by path, in the format that the extension names.
    write: Option<Table<Value>>,
    /// Commands, such as `python3 --version`, whose output becomes part of the cache key. `status` and `check`
    /// run them too.
    probes: Option<Each<Each<String>>>,
    /// The name of the environment to run in, or `false` for none.
    environment: Option<Short<bool>>,
    /// Folders of the project that the task may read and write. Their contents are not part of the cache key.
    unkeyed: Option<Each<String>>,
    /// Stages to wait for. If one is a seal that does not pass, the task is skipped.
    after: Option<Each<String>>,
    /// The CPUs, GPUs and memory to reserve while the task runs.
    resources: Option<Resources>,
    /// How `pipe verify` compares each output: `"exact"`, `"unchecked"` or `{ abs, rel, ignore }`.
    replay: Option<Table<Short<Tolerance>>>,
    /// The longest that one attempt may take, such as `"90m"`.
    timeout: Option<String>,
    /// How many times to retry a task that fails. Default: 0.
    retries: Option<Given<u32>>,
    /// With `true`, a failure of the command is recorded as a result with no outputs, and the run continues.
    may_fail: Option<Given<bool>>,
    /// `false` runs the task without isolation.
    sandbox: Option<Given<bool>>,
    /// A description, for people to read.
    about: Option<String>,
    /// A seal's gates, by name. Each is a condition, or `{ check, when, required, about }`.
    gates: Option<Table<Short<Gate>>>,
    /// Text to record in the seal with the decision.
    notes: Option<Each<String>>,
}

#[derive(JsonSchema)]
#[serde(untagged, deny_unknown_fields)]
#[schemars(inline)]
enum Axis {
    Values(Vec<Value>),
    Later { from: String },
}

/// A stage's `search` tunes its hyperparameters. It needs exactly one of `maximize` and `minimize`.
#[derive(JsonSchema)]
#[serde(deny_unknown_fields)]
struct Search {
    /// The objective: an expression over a task's outputs. A trial's value is its mean over the matrix.
    maximize: Option<String>,
    /// The objective, if lower is better.
    minimize: Option<String>,
    /// The values to try for each parameter: a list, or `{ range }`, `{ log }` or `{ int }` with a lower and an
    /// upper bound. Templates read a value as `trial.NAME`.
    space: Given<Table<Given<Dimension>>>,
    /// The number of trials. It is optional for a grid.
    trials: Option<Given<u32>>,
    /// `"tpe"`, `"random"` or `"grid"`. `tpe@1` pins a version. Default: `"tpe"`.
    sampler: Option<String>,
    /// The sampler's seed. Default: 0.
    seed: Option<Given<u32>>,
    /// The sampler chooses trial n from the results of the trials up to n − `parallel`. Default: 4.
    parallel: Option<Given<u32>>,
    /// Successive halving, which gives larger budgets to the best trials only.
    halving: Option<Halving>,
}

#[derive(JsonSchema)]
#[serde(untagged, deny_unknown_fields)]
#[schemars(inline)]
enum Dimension {
    Choices(Vec<Value>),
    Range { range: Given<[Given<f64>; 2]> },
    Log { log: Given<[Given<f64>; 2]> },
    Int { int: Given<[Given<i64>; 2]> },
}

/// A search's `halving` runs every trial on a small budget, and only the best ones on larger budgets.
#[derive(JsonSchema)]
#[serde(deny_unknown_fields)]
struct Halving {
    /// The budget's name, such as `epochs`. Templates read it as `trial.NAME`.
    name: String,
    /// The budgets, in increasing order. Every trial runs with the first.
    budgets: Given<Vec<Given<f64>>>,
    /// The share of the trials at each budget that go on to the next, rounded up.
    keep: Given<f64>,
    /// An output, such as a checkpoint, that a trial receives from its previous budget as `inputs.previous`.
    carry: Option<String>,
}

/// An entry of a stage's `inputs`, written as a table.
#[derive(JsonSchema)]
#[serde(deny_unknown_fields)]
struct Placed {
    /// A reference to a source or an output.
    from: String,
    /// The path at which the input appears in the task's work folder.
    at: Option<String>,
    /// For an input that gathers a matrix, `"skip"` leaves out the cells that failed.
    failed: Option<String>,
}

/// A stage's `resources` are reserved for each of its tasks while it runs.
#[derive(JsonSchema)]
#[serde(deny_unknown_fields)]
struct Resources {
    /// The number of CPUs, or `"all"`. Default: 1, or all for the built-ins that compute with tensors.
    cpus: Option<Short<u32>>,
    /// The number of GPUs. Default: 0.
    gpus: Option<Given<u32>>,
    /// The amount of memory, such as `"8GiB"`.
    memory: Option<String>,
    /// More options for `sbatch`, such as `{ partition = "gpu" }`.
    slurm: Option<Given<Table<Value>>>,
}

/// A `replay` rule with a tolerance. A replayed number may differ from the sealed one by `abs + rel·|sealed|`.
/// Everything else must be equal.
#[derive(JsonSchema)]
#[serde(deny_unknown_fields)]
struct Tolerance {
    /// The absolute tolerance. Default: 0.
    abs: Option<Given<f64>>,
    /// The relative tolerance. Default: 0.
    rel: Option<Given<f64>>,
    /// Fields, columns and tensors that may differ freely.
    ignore: Option<Each<String>>,
}

/// An entry of a seal's `gates`, written as a table.
#[derive(JsonSchema)]
#[serde(deny_unknown_fields)]
struct Gate {
    /// The condition that must be true: an expression over `params` and the seal's inputs.
    check: String,
    /// A precondition. If it is false, `check` is skipped and the verdict is `inconclusive`.
    when: Option<String>,
    /// `false` makes the gate a finding: its verdict is recorded, but the seal can pass when it fails.
    required: Option<Given<bool>>,
    /// A description, which the report shows.
    about: Option<String>,
}

impl Builtins {
    /// The JSON Schema of a manifest, with each built-in's `with`.
    pub fn schema(&self) -> Value {
        let mut schema = json!(schemars::schema_for!(Manifest));
        let mut rules = Vec::new();
        for entry in &self.entries {
            let mut with = json!(entry.schema());
            let own = with
                .as_object_mut()
                .and_then(|with| with.shift_remove("$schema").and(with.shift_remove("$defs")));
            allow_templates(&mut with);
            for (name, mut definition) in own.and_then(|own| own.as_object().cloned()).unwrap_or_default() {
                allow_templates(&mut definition);
                schema["$defs"][name] = definition;
            }
            let mut names = vec![format!("{}@{}", entry.name, entry.version)];
            // A name with no `@` means the newest version.
            if self.versions(entry.name).first() == Some(&entry.version) {
                names.insert(0, entry.name.to_owned());
            }
            rules.push(json!({ "if": { "properties": { "uses": { "enum": names } }, "required": ["uses"] }, "then": { "properties": { "with": with } } }));
        }
        schema["$defs"]["Stage"]["allOf"] = rules.into();
        schema
    }
}

/// Lets a template stand for any value of `with`, however deep.
fn allow_templates(schema: &mut Value) {
    let Some(fields) = schema.as_object_mut() else { return };
    for (keyword, inner) in fields.iter_mut() {
        match (keyword.as_str(), inner) {
            ("properties", Value::Object(each)) => each.values_mut().for_each(allow_templates),
            ("items" | "additionalProperties", inner) => allow_templates(inner),
            _ => {}
        }
    }
    let about = fields.shift_remove("description");
    *schema = json!({ "anyOf": [schema.take(), { "type": "string", "pattern": r"\{\{" }] });
    about.into_iter().for_each(|about| schema["description"] = about);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_schema_has_the_keys_that_are_read() {
        let schema = json!(schemars::schema_for!(Manifest));
        let keys = |of: &Value| of["properties"].as_object().unwrap().keys().cloned().collect::<Vec<_>>();
        assert_eq!(keys(&schema), crate::manifest::load::KEYS);
        assert_eq!(keys(&schema["$defs"]["Stage"]), crate::plan::StageKey::NAMES);
        assert_eq!(keys(&schema["$defs"]["Source"]), crate::plan::source::KEYS);
        assert_eq!(keys(&schema["$defs"]["Environment"]), crate::environment::Kind::KEYS);
    }
}
