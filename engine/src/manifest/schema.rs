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

/// A manifest of `pipe`.
#[derive(JsonSchema)]
#[serde(deny_unknown_fields)]
struct Manifest {
    /// The version of the manifest language: 1.
    version: Option<u32>,
    /// What it is for.
    about: Option<String>,
    /// Manifests whose stages, sources and parameters join this one's.
    include: Option<Each<String>>,
    /// YAML, JSON or TOML files of parameters, which `params` overrides. Each is a path, or `{ file, under }`.
    params_from: Option<Each<Short<ParamsFrom>>>,
    /// Parameters and their defaults.
    params: Option<Table<Value>>,
    /// Sets of parameter values, each chosen by `--profile NAME`.
    profile: Option<Table<Table<Value>>>,
    /// Expressions over `params` that must be true, or nothing runs.
    assert: Option<Each<String>>,
    /// What every stage of this file starts from.
    defaults: Option<Defaults>,
    /// The packages or images that commands run in, by name.
    environment: Option<Table<Environment>>,
    /// Data from outside the pipeline, by name.
    source: Option<Table<Source>>,
    /// The stages, by name.
    stage: Option<Table<Stage>>,
    /// Uses of other manifests, whose stages are named `MODULE:STAGE`.
    module: Option<Table<Module>>,
}

/// An entry of `params_from` that says more.
#[derive(JsonSchema)]
#[serde(deny_unknown_fields)]
struct ParamsFrom {
    /// The file's path.
    file: String,
    /// The table of parameters to put its keys in.
    under: Option<String>,
}

/// `[defaults]`: lists join, tables merge, and the stage wins.
#[derive(JsonSchema)]
#[serde(deny_unknown_fields)]
struct Defaults {
    /// Added to each stage's `files`.
    files: Option<Each<String>>,
    /// Merged under each stage's `env`.
    env: Option<Given<Table<Value>>>,
    /// Added to each stage's `pass_env`.
    pass_env: Option<Each<String>>,
    /// Merged under each stage's `resources`.
    resources: Option<Resources>,
    /// The `environment` of each stage with `run` that names none.
    environment: Option<Short<bool>>,
    /// Added to the `unkeyed` of each stage with `run`.
    unkeyed: Option<Each<String>>,
}

/// `[environment.NAME]`, with exactly one of `uv`, `requirements`, `pixi`, `conda` and `image`.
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
    /// For `uv`, the dependency groups to install: none.
    groups: Option<Each<String>>,
    /// For `uv`, the extras to install: none.
    extras: Option<Each<String>>,
    /// For `pixi`, which of the lock's environments: `default`.
    name: Option<String>,
    /// What it is for.
    about: Option<String>,
}

/// `[source.NAME]`, with exactly one of `path`, `stage`, `url` and `git`.
#[derive(JsonSchema)]
#[serde(deny_unknown_fields)]
struct Source {
    /// A file or folder, from the manifest's folder. `~` is the home folder.
    path: Option<String>,
    /// An output, as the default for data that users normally bring.
    stage: Option<String>,
    /// A file to fetch once.
    url: Option<String>,
    /// The hash that the file at `url` must have.
    sha256: Option<String>,
    /// A repository.
    git: Option<String>,
    /// The full id of the commit whose tree to take.
    rev: Option<String>,
    /// Globs of paths that are no part of the source. `NAME.holdout` gives them, to a frozen definition.
    holdout: Option<Each<String>>,
    /// How many definitions may open the holdout: 1.
    holdout_uses: Option<Given<u32>>,
    /// `false` hashes a `path` in place instead of copying it into the store.
    snapshot: Option<Given<bool>>,
    /// What it is.
    about: Option<String>,
}

/// `[module.NAME]`.
#[derive(JsonSchema)]
#[serde(deny_unknown_fields)]
struct Module {
    /// The manifest to use.
    manifest: String,
    /// Values for its parameters.
    params: Option<Given<Table<Value>>>,
    /// For each of its sources to rebind, a reference here.
    sources: Option<Table<String>>,
    /// What it is for.
    about: Option<String>,
}

/// `[stage.NAME]`, with one of `run` and `uses`.
#[derive(JsonSchema)]
#[serde(deny_unknown_fields)]
struct Stage {
    /// An array of arguments, or a script for `bash -euo pipefail -c`.
    run: Option<Each<Value>>,
    /// A built-in, perhaps pinned as `name@1`, or `seal`.
    uses: Option<String>,
    /// The built-in's parameters.
    with: Option<Given<Table<Value>>>,
    /// By name: a reference, or `{ from, at, failed }`.
    inputs: Option<Table<Short<Placed>>>,
    /// By name: the file or folder that the command writes.
    outputs: Option<Table<String>>,
    /// The project's files, folders and globs that it may read. `!` excludes.
    files: Option<Each<String>>,
    /// By axis: a list of scalars or of tables, or `{ from = "REF" }` for a JSON list or a folder's names.
    matrix: Option<Table<Given<Axis>>>,
    /// Runs the stage for each trial of a hyperparameter search.
    search: Option<Search>,
    /// Variables to set.
    env: Option<Given<Table<Value>>>,
    /// Names or globs of variables to hand through. They are masked in logs and never stored.
    pass_env: Option<Each<String>>,
    /// Small files to generate, by path, in the format that the extension names.
    write: Option<Table<Value>>,
    /// Commands, such as `python3 --version`, whose output joins the key.
    probes: Option<Each<Each<String>>>,
    /// The name of the environment to run in, or `false` for none.
    environment: Option<Short<bool>>,
    /// Folders of the project that it may read and write, though no key covers them.
    unkeyed: Option<Each<String>>,
    /// Stages to wait for. After a seal that does not pass, the task is skipped.
    after: Option<Each<String>>,
    /// What it holds while it runs.
    resources: Option<Resources>,
    /// By output: `"exact"`, `"unchecked"` or `{ abs, rel, ignore }`.
    replay: Option<Table<Short<Tolerance>>>,
    /// The longest that one attempt may take, such as `"90m"`.
    timeout: Option<String>,
    /// How many more attempts a failure gets: 0.
    retries: Option<Given<u32>>,
    /// `true` makes the command's own failure a result with no outputs, and the run goes on.
    may_fail: Option<Given<bool>>,
    /// `false` runs it with no isolation.
    sandbox: Option<Given<bool>>,
    /// What it is for.
    about: Option<String>,
    /// A seal's gates, by name: a check, or `{ check, when, required, about }`.
    gates: Option<Table<Short<Gate>>>,
    /// Statements to seal with the decision.
    notes: Option<Each<String>>,
}

#[derive(JsonSchema)]
#[serde(untagged, deny_unknown_fields)]
#[schemars(inline)]
enum Axis {
    Values(Vec<Value>),
    Later { from: String },
}

/// A stage's `search`, with one of `maximize` and `minimize`.
#[derive(JsonSchema)]
#[serde(deny_unknown_fields)]
struct Search {
    /// The objective: an expression over a task's outputs. A trial's value is its mean over the matrix.
    maximize: Option<String>,
    /// The same, where lower is better.
    minimize: Option<String>,
    /// By parameter: a list, or `{ range }`, `{ log }` or `{ int }` with two ends. Templates read `trial.NAME`.
    space: Given<Table<Given<Dimension>>>,
    /// How many to draw. A grid needs none.
    trials: Option<Given<u32>>,
    /// `"tpe"`, `"random"` or `"grid"`, perhaps pinned as `tpe@1`: `"tpe"`.
    sampler: Option<String>,
    /// The sampler's seed: 0.
    seed: Option<Given<u32>>,
    /// Trial n is drawn from the results of trials up to n − `parallel`: 4.
    parallel: Option<Given<u32>>,
    /// Gives larger budgets to the best trials only.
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

/// A search's `halving`.
#[derive(JsonSchema)]
#[serde(deny_unknown_fields)]
struct Halving {
    /// The budget's name. Templates read `trial.NAME`.
    name: String,
    /// Numbers that rise. Every trial runs at the first.
    budgets: Given<Vec<Given<f64>>>,
    /// The share of the trials at each budget that go on to the next, rounded up.
    keep: Given<f64>,
    /// An output that a trial gets from its budget before, as `inputs.previous`.
    carry: Option<String>,
}

/// An input that is put where a script expects it.
#[derive(JsonSchema)]
#[serde(deny_unknown_fields)]
struct Placed {
    /// A reference.
    from: String,
    /// Its path in the work folder.
    at: Option<String>,
    /// `"skip"` gathers only the cells that did not fail.
    failed: Option<String>,
}

/// A stage's `resources`.
#[derive(JsonSchema)]
#[serde(deny_unknown_fields)]
struct Resources {
    /// A count, or `"all"`: 1, and all for tensor built-ins.
    cpus: Option<Short<u32>>,
    /// A count: 0.
    gpus: Option<Given<u32>>,
    /// A size, such as `"8GiB"`.
    memory: Option<String>,
    /// More options for `sbatch`, such as `{ partition = "gpu" }`.
    slurm: Option<Given<Table<Value>>>,
}

/// A `replay` rule: numbers may differ by `abs + rel·|sealed|`, and the rest must be equal.
#[derive(JsonSchema)]
#[serde(deny_unknown_fields)]
struct Tolerance {
    /// The absolute part: 0.
    abs: Option<Given<f64>>,
    /// The relative part: 0.
    rel: Option<Given<f64>>,
    /// Fields, columns and tensors that may differ freely.
    ignore: Option<Each<String>>,
}

/// One of a seal's `gates`.
#[derive(JsonSchema)]
#[serde(deny_unknown_fields)]
struct Gate {
    /// An expression over `params` and the seal's inputs.
    check: String,
    /// A precondition. Where it is false, `check` is skipped and the verdict is `inconclusive`.
    when: Option<String>,
    /// `false` makes it a finding, whose fail does not fail the seal.
    required: Option<Given<bool>>,
    /// What it asks.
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
