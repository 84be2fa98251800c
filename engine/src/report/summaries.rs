//! The answers that a page opens with: those of the built-ins whose outputs the seal reads.

use super::outputs::Exhibit;
use super::values::Document;
use pipe_builtin::Summary;
use serde::Serialize;

#[derive(Serialize)]
pub(super) struct Opening<'a> {
    task: &'a str,
    answer: String,
    heads: Vec<String>,
    rows: Vec<Vec<String>>,
}

pub(super) fn of<'a>(exhibit: &Exhibit, documents: &[Document<'_, 'a>]) -> Vec<Opening<'a>> {
    let opening = |document: &Document<'_, 'a>| {
        let Summary { answer, heads, rows } =
            (exhibit.builtin?.summary)(&document.whole.as_ref()?.to_json())?;
        Some(Opening { task: &document.file.task.name, answer, heads, rows })
    };
    documents.iter().filter(|_| exhibit.is_judged).filter_map(opening).collect()
}
