//! The view Compare, but for its table and charts: the code that differs, and images.

use crate::fields::Fields;
use crate::files::is_image;
use crate::reply::Reply;
use indexmap::IndexMap;
use itertools::Itertools;
use pipe_chart::counted;
use pipe_engine::{Comparison, OutputFile, Project, Query, Result, Row, RowStatus};
use serde_json::{Value, json};

/// How many versions of the code are compared with the oldest.
const MOST_VERSIONS: usize = 8;
const MOST_IMAGES: usize = 30;
const MOST_REASONS: usize = 12;

pub fn answer(project: &Project, fields: &Fields) -> Result<Reply> {
    fields.required("key")?;
    let query = Query { keys: fields.keys()?, ..Query::default() };
    let mut results = project.results(&query)?;
    results.rows.retain(|row| row.status != RowStatus::Failed);
    results.rows.reverse();

    let (versions, mut code) = (versions(&results.rows), Vec::new());
    for members in versions.iter().skip(1).take(MOST_VERSIONS) {
        let base = versions[0][0];
        let comparison = project.diff(&results.rows[base].key.hex(), &results.rows[members[0]].key.hex())?;
        code.push(json!({ "base": versions[0], "members": members, "changes": changes(comparison) }));
    }
    let more = versions.len().saturating_sub(MOST_VERSIONS + 1);
    let note = (more > 0).then(|| {
        format!("{} not compared. `pipe diff KEY KEY` compares any two.", counted(more, "more version"))
    });

    let files = project.output_files(&results.rows)?;
    let images = images(&files);
    let strips = images.iter().take(MOST_IMAGES);
    let strips = strips.map(
        |((reference, path), members)| json!({ "reference": reference, "path": path, "members": members }),
    );
    let labels = results.labels().into_iter().zip(&results.rows);
    let labels = labels.map(|(label, row)| json!({ "key": row.key, "label": label }));
    Reply::json(&json!({
        "results": labels.collect_vec(),
        "code": code,
        "notes": note.into_iter().collect_vec(),
        "images": strips.collect_vec(),
        "more_images": images.len().saturating_sub(MOST_IMAGES),
    }))
}

/// The places of the rows that differ only in parameters and axes.
fn versions(rows: &[Row]) -> Vec<Vec<usize>> {
    let mut versions = IndexMap::<_, Vec<usize>>::new();
    for (index, row) in rows.iter().enumerate() {
        versions.entry(row.code().ok_or(index)).or_default().push(index);
    }
    versions.into_values().collect()
}

/// The changed lines of each file, then each task's other reasons to differ.
fn changes(Comparison { files, tasks, .. }: Comparison) -> Vec<Value> {
    let patch = |(path, patch): (&String, &String)| {
        let mut lines = patch.lines().skip_while(|line| line.starts_with("--- ") || line.starts_with("+++ "));
        json!({ "name": path, "lines": lines.join("\n") })
    };
    let mut changes = files.iter().map(patch).collect_vec();
    let reasons = tasks
        .iter()
        .flat_map(|(task, reasons)| reasons.iter().map(move |reason| format!("{task}: {reason}")));
    let mut reasons = reasons.collect_vec();
    if let more @ 1.. = reasons.len().saturating_sub(MOST_REASONS) {
        reasons.splice(MOST_REASONS.., [format!("and {more} more")]);
    }
    changes.push(json!({ "name": "Why the keys differ", "lines": reasons.join("\n") }));
    changes
}

/// For each image's reference and path, the places of the rows that have it.
fn images(files: &[Vec<OutputFile>]) -> IndexMap<(&str, &str), Vec<usize>> {
    let mut images = IndexMap::<_, Vec<usize>>::new();
    for (index, own) in files.iter().enumerate() {
        for file in own.iter().filter(|file| is_image(&file.path)) {
            images.entry((file.reference.as_str(), file.path.as_str())).or_default().push(index);
        }
    }
    images
}
