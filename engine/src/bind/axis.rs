//! Reading the values of a run-time axis.

use crate::language::Value;
use crate::{Error, Result};
use pipe_store::{Node, Store};
use std::sync::Arc;

/// A JSON list's items, or a folder's entry names. `read` gives a file's bytes.
pub(crate) fn axis_values(
    store: &Store,
    node: &Node,
    read: impl FnOnce() -> Result<Vec<u8>>,
) -> Result<Vec<Value>> {
    if node.is_tree() {
        return Ok(store.tree(node)?.0.keys().cloned().map(Value::Text).collect());
    }
    let wrong = |why: String| Error::usage(format!("an axis comes from a JSON list or a folder, but {why}"));
    if node.size > 64 << 20 {
        return Err(wrong("this file is over the limit of 64 MiB".to_owned()));
    }
    match Value::parse_json(&read()?).map_err(|why| wrong(format!("this is not JSON: {why}")))? {
        Value::List(values) => Ok(Arc::unwrap_or_clone(values)),
        other => Err(wrong(format!("this file holds {}", other.kind()))),
    }
}
