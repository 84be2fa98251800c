//! The parts of a key, and saying how two sets of them differ.

use super::Bound;
use crate::environment::{PART, changes};
use crate::paths::join;
use crate::plan::{Action, Command, Task};
use indexmap::IndexMap;
use itertools::{EitherOrBoth, Itertools};
use pipe_store::{Node, Part, Receipt, Store};
use serde_json::json;

/// How many of the changes within one part are named.
const NAMED: usize = 5;

const SUMMARY: &str = "search@1";

/// Whether it is of a search's summary.
pub(crate) fn is_summary(receipt: &Receipt) -> bool {
    receipt.parts.first().is_some_and(|part| part.name == "uses" && part.text == SUMMARY)
}

/// All that determines a task's outputs. Stored keys rest on these names, texts and their order.
pub(crate) fn parts(task: &Task, bound: &Bound) -> Vec<Part> {
    // Every field is named, so that a new one does not compile until its place in the key is decided.
    let Task {
        action,
        cell,
        trial,
        env,
        write,
        probes,
        sandbox,
        may_fail,
        inputs,
        outputs,
        // These count by what they give: `bound.files` and `cell`.
        folder: _,
        files: _,
        axes: _,
        // This counts by `bound.environment`.
        environment: _,
        // A receipt lists these, and a seal discloses them.
        unkeyed: _,
        // These change no output.
        name: _,
        stage: _,
        about: _,
        pass_env: _,
        after: _,
        resources: _,
        timeout: _,
        retries: _,
        params: _,
    } = task;
    let Bound { files, probes: probe_outputs, inputs: input_nodes, environment } = bound;
    let mut parts = Vec::with_capacity(8);
    let named =
        |kind: &str, name: &str| String::with_capacity(kind.len() + 1 + name.len()) + kind + " " + name;
    match action {
        Action::Run(Command::Script(script)) => parts.push(Part::text("script", script)),
        Action::Run(Command::Words(words)) => {
            parts.push(Part::text("command", serde_json::to_string(words).expect("text is always JSON")));
        }
        Action::Builtin { name, version, with, .. } => {
            parts.extend([
                Part::text("uses", format!("{name}@{version}")),
                Part::text("with", with.to_string()),
            ]);
        }
        Action::Seal { gates, notes, params } => {
            parts.push(Part::text("uses", "seal@1"));
            parts.extend(gates.iter().map(|gate| {
                let text = match &gate.when {
                    Some(when) => json!([gate.check, gate.required, when]),
                    None => json!([gate.check, gate.required]),
                };
                Part::text(named("gate", &gate.name), text.to_string())
            }));
            parts.extend([Part::text("notes", json!(notes).to_string()), Part::text("params", params)]);
        }
        // All that it gives is in `write`. The rest lets its receipt alone be charted.
        Action::Search { objective, maximize, budget, .. } => {
            let direction = if *maximize { "maximize" } else { "minimize" };
            parts.extend([Part::text("uses", SUMMARY), Part::text(direction, objective)]);
            parts.extend(budget.as_ref().map(|name| Part::text("budget", name)));
        }
    }
    // Its number is left out, so that a repeated draw is reused.
    let values = trial.iter().flat_map(|trial| &trial.values);
    parts.extend(values.map(|(name, text)| Part::text(named("trial", name), text)));
    for (kind, pairs) in [("matrix", cell), ("env", env), ("write", write)] {
        parts.extend(pairs.iter().map(|(name, text)| Part::text(named(kind, name), text)));
    }
    parts.extend(
        probes
            .iter()
            .zip(probe_outputs)
            .map(|(probe, output)| Part::text(named("probe", &probe.text()), output)),
    );
    parts.extend(environment.as_ref().map(|text| Part::text(PART, text)));
    parts.extend((!sandbox).then(|| Part::text("sandbox", "false")));
    parts.extend(may_fail.then(|| Part::text("may_fail", "true")));
    parts.extend(
        files.iter().map(|(path, node)| Part { node: Some(*node), ..Part::text(named("file", path), "") }),
    );
    let mut nodes = input_nodes.iter().copied();
    for input in inputs {
        parts.extend(
            input.gathered.then(|| Part::text(named("gather", &input.name), input.items.len().to_string())),
        );
        parts.extend(
            input.items.iter().map(|(path, _)| Part {
                node: nodes.next(),
                ..Part::text(named("input", &input.name), path)
            }),
        );
    }
    let outputs = outputs.iter().sorted_by_key(|output| &output.name);
    parts.extend(outputs.map(|output| Part::text(named("output", &output.name), &output.path)));
    parts
}

/// Why `new` is not `old`, in words. `explained` leaves out changed text that parameters account for.
pub(crate) fn differences(store: &Store, old: &[Part], new: &[Part], explained: bool) -> Vec<String> {
    let mut groups: IndexMap<&str, [Vec<&Part>; 2]> = IndexMap::new();
    for (side, part) in new.iter().map(|part| (1, part)).chain(old.iter().map(|part| (0, part))) {
        groups.entry(&part.name).or_default()[side].push(part);
    }
    let mut reasons = Vec::new();
    for (name, [before, after]) in groups.into_iter().filter(|(_, [before, after])| before != after) {
        let (kind, rest) = name.split_once(' ').unwrap_or((name, ""));
        let subject = match kind {
            "file" => rest,
            "script" | "command" => "the command",
            _ => name,
        };
        match (&before[..], &after[..]) {
            _ if kind == "gather" => {}
            ([], _) => reasons.push(format!("{subject} added")),
            (_, []) => reasons.push(format!("{subject} removed")),
            ([Part { node: Some(a), .. }], [Part { node: Some(b), .. }]) if a != b => {
                match inner_changes(store, a, b) {
                    inner if inner.is_empty() => reasons.push(format!("{subject} changed")),
                    inner if kind == "file" => {
                        reasons.extend(inner.iter().map(|change| join(subject, change)))
                    }
                    inner => reasons.push(format!("{subject} changed: {}", inner.join(", "))),
                }
            }
            ([a], [b]) if name == PART => {
                let changes = changes(&a.text, &b.text);
                reasons.extend(changes.iter().take(NAMED).cloned());
                reasons.extend(
                    (changes.len() > NAMED).then(|| format!("{} more packages", changes.len() - NAMED)),
                );
            }
            _ if explained && matches!(kind, "script" | "command" | "with" | "params" | "env" | "write") => {}
            ([a], [b])
                if [a, b].iter().all(|part| part.text.len() < 80 && !part.text.trim().contains('\n')) =>
            {
                reasons.push(format!("{subject} changed: {} → {}", a.text.trim(), b.text.trim()));
            }
            _ => reasons.push(format!("{subject} changed")),
        }
    }
    if reasons.is_empty() && !explained && old != new {
        reasons.push("the order of its inputs, axes or gates changed".to_owned());
    }
    reasons
}

/// The first few paths at which two trees differ.
fn inner_changes(store: &Store, old: &Node, new: &Node) -> Vec<String> {
    let list = |node: &Node| store.list(node).ok().filter(|_| node.is_tree());
    let Some((old, new)) = list(old).zip(list(new)) else { return Vec::new() };
    let pairs = old.into_iter().merge_join_by(new, |a, b| a.0.split('/').cmp(b.0.split('/')));
    let changes = pairs.filter_map(|pair| match pair {
        EitherOrBoth::Left((path, _)) => Some(format!("{path} removed")),
        EitherOrBoth::Right((path, _)) => Some(format!("{path} added")),
        EitherOrBoth::Both(a, b) => (a != b).then(|| format!("{} changed", a.0)),
    });
    changes.take(NAMED).collect()
}
