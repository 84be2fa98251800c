//! Reports as text for people.

use crate::arguments::Notation;
use crate::daily;
use crate::escape::one_line;
use pipe_chart::counted;
use pipe_engine::{
    Change, Check, Comparison, Drawing, GateReport, Grade, History, RunReport, SealReport, Shown,
};
use pipe_engine::{Rehearsal, Standing, Status, TaskStatus, Verified};
use pipe_store::{Packages, Receipt, ReceiptId, Tally};
use serde::Serialize;
use serde_json::json;
use std::collections::HashSet;

/// The word that a value has in JSON.
pub fn word(value: impl Serialize) -> String {
    json!(value).as_str().unwrap_or_default().to_owned()
}

/// A JSON word as people read it. JSON keeps `refused` for a task whose result exists, since scripts depend on it.
pub fn for_people(word: &str) -> &str {
    if word == "refused" { "reused" } else { word }
}

/// One line for each item, whatever its text holds.
pub fn lines<T>(items: impl IntoIterator<Item = T>, line: impl Fn(T) -> String) -> String {
    items.into_iter().map(|item| format!("{}\n", one_line(&line(item)))).collect()
}

/// Each kind that occurs, with how often.
fn counts<T: Serialize + PartialEq + Copy>(kinds: &[T], all: impl Iterator<Item = T> + Clone) -> String {
    let counted = kinds
        .iter()
        .map(|kind| (all.clone().filter(|other| other == kind).count(), kind))
        .filter(|(count, _)| *count > 0);
    counted.map(|(count, kind)| format!("{count} {}", for_people(&word(kind)))).collect::<Vec<_>>().join(", ")
}

pub fn run(report: &RunReport) -> String {
    use TaskStatus::{Blocked, Failed, Ran, Refused, Skipped};
    let counted =
        counts(&[Ran, Refused, Failed, Blocked, Skipped], report.tasks.iter().map(|task| task.status));
    let why = if report.tasks.iter().all(|task| task.status == Refused) {
        ": every result exists already"
    } else {
        ""
    };
    // A seal lists its own.
    let disclosed = report.seals.iter().flat_map(|seal| &seal.disclosures.shortcuts);
    let disclosed: HashSet<&str> = disclosed.map(|taken| taken.task.as_str()).collect();
    let others = report.tasks.iter().filter(|task| !disclosed.contains(task.name.as_str()));
    let shortcuts = others.flat_map(|task| task.shortcuts.iter().map(move |shortcut| (&task.name, shortcut)));
    format!("{counted}{why}\n")
        + &lines(shortcuts, |(task, shortcut)| format!("note: {task} {shortcut}"))
        + &report.seals.iter().map(seal).collect::<String>()
}

/// What a gate read, or why it could not be judged.
pub fn reading(gate: &GateReport) -> String {
    let values = gate.readings(60).map(|(path, value)| format!("{path} = {value}"));
    gate.error.clone().unwrap_or_else(|| values.collect::<Vec<_>>().join(", "))
}

pub fn rehearsal(rehearsal: &Rehearsal) -> String {
    let mut text = run(&rehearsal.run);
    for seal in &rehearsal.rehearsed {
        text += &format!("rehearsal of {}: {} (nothing is sealed)\n", one_line(&seal.stage), seal.verdict);
        text += &(gates(&seal.gates) + &lines(&seal.notes, |note| format!("  note: {note}")));
    }
    text
}

fn gates(gates: &[GateReport]) -> String {
    let width = gates.iter().map(|gate| gate.name.chars().count()).max().unwrap_or(0);
    let verdicts = gates.iter().map(|gate| gate.verdict.to_string().len()).fold(5, usize::max);
    lines(gates, |gate| {
        let finding = if gate.required { "" } else { "(finding) " };
        format!("  {:verdicts$} {:width$}  {finding}{}", gate.verdict, gate.name, reading(gate))
    })
}

pub fn seal(seal: &SealReport) -> String {
    let is_late = |gate: &&GateReport| {
        seal.definition.is_some()
            && seal.disclosures.shortcuts.is_empty()
            && gate.required
            && !seal.disclosures.preregistered.contains(&gate.name)
    };
    format!(
        "seal {} {}: {} (registration: {})\n",
        seal.id.short(),
        one_line(&seal.stage),
        seal.verdict,
        seal.registration
    ) + &lines(&seal.retracted, |why| format!("  {why}"))
        + &gates(&seal.gates)
        + &lines(seal.gates.iter().filter(is_late), |gate| {
            format!(
                "  note: the gate `{}` is post hoc: everything that it reads was already known at the freeze",
                gate.name
            )
        })
        + &lines(seal.notes.iter().chain(&seal.disclosures.lines()), |note| format!("  note: {note}"))
}

pub fn statuses<'a>(tasks: impl IntoIterator<Item = &'a Status>) -> String {
    lines(tasks, |task| {
        format!("{:8} {}  {}", word(task.status), task.name, task.reasons.join("; ")).trim_end().to_owned()
    })
}

pub fn check(check: &Check) -> String {
    let done = check.tasks.iter().filter(|task| task.status == Standing::Done).count();
    statuses(check.tasks.iter().filter(|task| task.status != Standing::Done || !task.reasons.is_empty()))
        + &lines(&check.differences, |difference| format!("differs  {difference}"))
        + &format!("{done} of {} tasks have a result\n", check.tasks.len())
        + &lines(&check.notes, |note| format!("note: {note}"))
        + &check.seals.iter().map(seal).collect::<String>()
}

pub fn verified(seal: &Verified) -> String {
    let mut text = String::new();
    for task in &seal.tasks {
        let grades: Vec<String> =
            task.outputs.iter().map(|(name, grade)| format!("{name} {}", word(grade))).collect();
        text += &format!("{}: {}\n", one_line(&task.name), one_line(&grades.join(", ")));
        for detail in task.not_replayed.iter().chain(&task.differences).chain(&task.notes) {
            // The bar keeps a line of a log from passing for one of ours.
            text += &lines(detail.lines().enumerate(), |(number, line)| match number {
                0 => format!("  {line}"),
                _ => format!("  │ {line}"),
            });
        }
    }
    let grades = seal.tasks.iter().flat_map(|task| task.outputs.values().copied());
    let trusted = if grades.clone().any(|grade| grade == Grade::Unchecked) {
        "; the unchecked outputs were not compared"
    } else {
        ""
    };
    let kinds =
        [Grade::Identical, Grade::WithinTolerance, Grade::Unchecked, Grade::Different, Grade::NotReplayed];
    let counted = counts(&kinds, grades);
    let outcome = if seal.damage.is_some() {
        "is damaged".to_owned()
    } else if !seal.replayed {
        "is consistent; nothing was replayed".to_owned()
    } else if seal.reproduced {
        format!("reproduces: {counted}{trusted}")
    } else if seal.tasks.iter().all(|task| task.differences.is_empty()) {
        format!("could not be replayed in full: {counted}")
    } else {
        format!("does not reproduce: {counted}")
    };
    let subject = match &seal.stage {
        Some(stage) if seal.tasks.iter().any(|task| task.not_replayed.is_some()) => {
            format!("the stage {} of the seal {}", one_line(stage), seal.id.short())
        }
        Some(stage) => {
            format!("only the stage {} of the seal {} was replayed, and it", one_line(stage), seal.id.short())
        }
        None => format!("seal {}", seal.id.short()),
    };
    text.extend(seal.states.as_ref().filter(|_| seal.stage.is_none()).map(self::seal));
    text + &lines(&seal.notes, |note| format!("note: {note}")) + &format!("{subject} {outcome}\n")
}

fn dated(time: &str, seal: &SealReport) -> String {
    let retracted = seal.retracted.as_ref().map(|why| format!("  ({why})")).unwrap_or_default();
    format!(
        "{time:.19}Z  seal {}  {} {}  {}  {}{retracted}",
        seal.id.short(),
        seal.pipeline,
        seal.stage,
        seal.verdict,
        seal.registration
    )
}

pub fn history(history: &History) -> String {
    let seals = history.seals.iter().map(|item| (&item.time, dated(&item.time, &item.seal)));
    let mut events: Vec<_> =
        seals.chain(history.runs.iter().map(|run| (&run.started, daily::run(run)))).collect();
    events.sort_by(|a, b| b.0.cmp(a.0));
    lines(events, |(_, line)| line)
        + &lines(history.ledger.iter().rev(), |entry| {
            let subject = entry.subject.trim_start_matches("blake3:");
            format!("{:.19}Z  {} {subject:.12}  {}  {}", entry.time, entry.act, entry.pipeline, entry.detail)
                .trim_end()
                .to_owned()
        })
}

/// All but a task's log, which is streamed after it.
pub fn shown(shown: &Shown) -> String {
    match shown {
        Shown::Seal { seal: report, tasks, signatures } => {
            seal(report)
                + &format!("id {}\npipeline {}\n", report.id, one_line(&report.pipeline))
                + &lines(&report.definition, |definition| format!("definition {definition}"))
                + &lines(signatures, |key| format!("signed by {key}"))
                + &lines(&report.gates, |gate| format!("gate {}: {}", gate.name, gate.check))
                + &lines(tasks, |(name, key)| format!("task {} {name}", key.short()))
        }
        Shown::Task { id, receipt, retracted, commit, dirty, .. } => {
            task(*id, receipt, retracted.as_deref(), daily::commit(commit.as_deref(), *dirty))
        }
        Shown::Attempt(attempt) => daily::attempt(attempt),
        Shown::Definition { definition, retracted, seals } => {
            format!("definition {definition}\n")
                + &lines(retracted, |why| format!("excluded: {why}"))
                + &lines(seals, |item| dated(&item.time, &item.seal))
        }
    }
}

fn task(id: ReceiptId, receipt: &Receipt, retracted: Option<&str>, commit: Option<String>) -> String {
    let Receipt { task, key, started, seconds, host, device, build, isolation, .. } = receipt;
    let mut all = vec![format!("task {task}"), format!("key {key}"), format!("receipt {id}")];
    all.extend(retracted.map(|why| format!("retracted: {why}")));
    all.push(format!("ran {started} for {seconds} s on {host}, {device}"));
    all.extend(receipt.failed.map(|status| format!("failed with status {status}, which `may_fail` allows")));
    all.extend(receipt.shortcuts.iter().map(|shortcut| format!("it {shortcut}")));
    all.extend(commit);
    all.push(format!("build {build}, isolation {isolation}"));
    match &receipt.packages {
        Some(Packages::Declared { name, platform, interpreter }) => {
            let interpreter = interpreter.as_ref().map(|name| format!(", {name}")).unwrap_or_default();
            all.push(format!("environment {name}, {platform}{interpreter}"));
        }
        Some(Packages::Found(found)) if !found.is_empty() => {
            all.push(format!("packages, not part of the key: {}", found.replace('\n', ", ")));
        }
        _ => {}
    }
    all.extend(receipt.unkeyed.iter().map(|folder| format!("folder, not part of the key: {folder}")));
    all.push("parts".to_owned());
    for part in &receipt.parts {
        let node = part.node.map(|node| format!(" {}", node.digest)).unwrap_or_default();
        let indented = part.text.trim_end().replace('\n', "\n    ");
        all.extend(format!("  {}: {indented}{node}", one_line(&part.name)).lines().map(str::to_owned));
    }
    all.push("outputs".to_owned());
    all.extend(receipt.outputs.iter().map(|(name, node)| format!("  {name}: {}", node.digest)));
    lines(all, |line| line)
}

pub fn comparison(found: &Comparison) -> String {
    let section = |title: &str, body: String| if body.is_empty() { body } else { format!("{title}\n{body}") };
    let changes = |changes: &[Change]| {
        lines(changes, |change| format!("  {}: {} → {}", change.name, change.from, change.to))
    };
    let text = section("parameters", changes(&found.params))
        + &section("inputs", changes(&found.inputs))
        + &section(
            "tasks",
            lines(&found.tasks, |(name, reasons)| format!("  {name}: {}", reasons.join("; "))),
        )
        + &section("metrics", changes(&found.metrics))
        + &section("verdicts", changes(&found.verdicts))
        + &section(
            "files",
            lines(found.files.values().flat_map(|diff| diff.lines()), |line| format!("  {line}")),
        );
    if text.is_empty() { "nothing differs\n".to_owned() } else { text }
}

/// Names hold no quotes, so they need no escaping.
pub fn drawing(drawing: &Drawing, notation: Notation) -> String {
    let nodes = drawing.nodes.iter().enumerate().map(|(number, node)| {
        let label =
            if node.tasks > 1 { format!("{} ×{}", node.name, node.tasks) } else { node.name.clone() };
        let (open, close, shape) = match node.kind {
            "source" => ("[(", ")]", "cylinder"),
            "seal" => ("{{", "}}", "hexagon"),
            _ => ("[", "]", "box"),
        };
        match notation {
            Notation::Mermaid => format!("  n{number}{open}\"{label}\"{close}\n"),
            Notation::Dot => format!("  n{number} [label=\"{label}\", shape={shape}];\n"),
        }
    });
    let edges = drawing.edges.iter().map(|edge| match notation {
        Notation::Mermaid => {
            format!("  n{} {} n{}\n", edge.from, if edge.after { "-.->" } else { "-->" }, edge.to)
        }
        Notation::Dot => {
            format!("  n{} -> n{}{};\n", edge.from, edge.to, if edge.after { " [style=dashed]" } else { "" })
        }
    });
    let body: String = nodes.chain(edges).collect();
    match notation {
        Notation::Mermaid => format!("flowchart LR\n{body}"),
        Notation::Dot => format!("digraph pipeline {{\n  rankdir=LR;\n{body}}}\n"),
    }
}

/// As in "3 files (2.0 KiB), 2 receipts and 1 seal".
pub fn contents(objects: Tally, receipts: usize, seals: usize) -> String {
    let (files, size) = (counted(objects.files as usize, "file"), bytesize::ByteSize(objects.bytes));
    format!("{files} ({size}), {} and {}", counted(receipts, "receipt"), counted(seals, "seal"))
}

pub fn moved(verb: &str, moved: &pipe_engine::Moved) -> String {
    let mut text = format!("{verb} {}\n", contents(moved.objects, moved.receipts, moved.seals.len()));
    for conflict in &moved.conflicts {
        let task = one_line(&conflict.task);
        text += &format!("the receipts of {task} ({}) give different outputs\n", conflict.key.short());
    }
    text
}
