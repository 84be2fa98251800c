//! The view Result.

use crate::fields::Fields;
use crate::files::is_image;
use crate::reply::Reply;
use crate::table::Table;
use itertools::Itertools;
use pipe_chart::{Graph, GraphEdge, GraphNode, counted};
use pipe_engine::{Dossier, OutputFile, Project, Query, Relative, Result, RowOutput, RowStatus};
use pipe_store::Part;
use serde_json::{Value, json};

const MOST_UPSTREAM: usize = 40;
const MOST_READERS: usize = 6;
/// Of one output.
const MOST_FILES: usize = 200;
const MOST_IMAGES: usize = 24;
const MOST_PARTS: usize = 200;
const LONGEST_PART: usize = 10_000;

pub fn answer(project: &Project, fields: &Fields) -> Result<Reply> {
    // In this order, a task that ends meanwhile is either running or has its row.
    let running = project.activity(None)?.running;
    let dossier = project.dossier(fields.required("key")?)?;
    let results = project.results(&Query { keys: vec![dossier.key.to_string()], ..Query::default() })?;
    let (row, receipt) = (results.rows.first(), dossier.receipt.as_ref());
    let live = running.iter().find(|task| task.key == dossier.key);
    let status = match (live, row) {
        (Some(_), _) => "running",
        (None, Some(row)) => row.status.word(),
        (None, None) if receipt.is_some() => "elsewhere",
        (None, None) => "pending",
    };
    let mut warnings = Vec::new();
    warnings.extend(dossier.why.iter().filter(|_| live.is_none()).map(|why| match receipt {
        Some(_) => format!("This result was retracted: {why}"),
        None => why.clone(),
    }));
    warnings.extend(receipt.iter().flat_map(|receipt| &receipt.shortcuts).map(|how| format!("It {how}.")));
    warnings
        .extend((status == "elsewhere").then(|| "It belongs to another project in this store.".to_owned()));

    let files = project.output_files(&results.rows)?.into_iter().flatten().collect_vec();
    let row = row.filter(|_| live.is_none());
    let outputs = row.iter().flat_map(|row| &row.outputs).map(|each| output(each, &files));
    Reply::json(&json!({
        "key": dossier.key,
        "task": dossier.task,
        "status": status,
        "started": row.map(|row| &row.started),
        "seconds": row.map(|row| row.seconds),
        "commit": row.and_then(|row| row.commit.as_ref()),
        "host": receipt.map(|receipt| &receipt.host),
        "device": receipt.map(|receipt| &receipt.device),
        "warnings": warnings,
        "sheet": Table::of(&results),
        "lineage": lineage(&dossier),
        "outputs": outputs.collect_vec(),
        "parts": parts(receipt.map_or(&[], |receipt| &receipt.parts)),
    }))
}

fn output(output: &RowOutput, all: &[OutputFile]) -> Value {
    let own = all.iter().filter(|file| file.reference.split('/').next() == Some(&output.name)).collect_vec();
    let (mut files, mut images) = (Vec::new(), 0);
    for OutputFile { reference, path, size } in own.iter().take(MOST_FILES) {
        images += usize::from(is_image(path));
        let is_shown = is_image(path) && images <= MOST_IMAGES;
        files.push(json!({ "reference": reference, "path": path, "size": size, "is_image": is_shown }));
    }
    json!({
        "name": output.name, "path": output.path, "held": output.held,
        "size": own.iter().map(|file| file.size).sum::<u64>(), "more": own.len() - files.len(), "files": files,
    })
}

fn parts(parts: &[Part]) -> Vec<Value> {
    let part = |Part { name, text, node }: &Part| {
        let cut = if text.chars().nth(LONGEST_PART).is_some() { "…" } else { "" };
        json!({ "name": name, "text": format!("{text:.LONGEST_PART$}{cut}"), "node": node.map(|node| node.digest.short()) })
    };
    let mut shown = parts.iter().take(MOST_PARTS).map(part).collect_vec();
    if let more @ 1.. = parts.len() - shown.len() {
        shown.push(json!({ "name": format!("{more} more"), "text": "`pipe show` lists them all" }));
    }
    shown
}

fn lineage(dossier: &Dossier) -> Value {
    let Dossier { upstream, readers, .. } = dossier;
    let shown =
        upstream.iter().take(MOST_UPSTREAM + 1).chain(readers.iter().take(MOST_READERS)).collect_vec();
    let node = |relative: &&Relative| GraphNode {
        name: relative.task.clone(),
        detail: match relative.status {
            None | Some(RowStatus::Done) => relative.key.short(),
            Some(status) => format!("{}, {}", relative.key.short(), status.word()),
        },
        class: if relative.key == dossier.key {
            "itself"
        } else {
            relative.status.map_or("", RowStatus::word)
        }
        .to_owned(),
        shares: Vec::new(),
    };
    let mut edges = Vec::new();
    for (to, relative) in shown.iter().enumerate() {
        let needed = shown.iter().positions(|other| relative.needs.contains(&other.key));
        edges.extend(needed.map(|from| GraphEdge { from, to, is_dashed: false }));
    }
    let mut notes = Vec::new();
    if let more @ 1.. = upstream.len().saturating_sub(MOST_UPSTREAM + 1) {
        notes.push(format!("It depends on {} more, not drawn.", counted(more, "result")));
    }
    if let more @ 1.. = readers.len().saturating_sub(MOST_READERS) {
        notes.push(format!("It is read by {} more, not drawn.", counted(more, "result")));
    }
    json!({
        "svg": Graph { nodes: shown.iter().map(node).collect(), edges }.svg(),
        "keys": shown.iter().map(|relative| relative.key).collect_vec(),
        "notes": notes,
    })
}
