//! Reading all of one output, for a search's objective.

use super::CurveFile;
use super::events::is_event_file;
use crate::Result;
use crate::judge::REPORT;
use crate::language::Value;
use pipe_store::{AtPath, Entry, Node, Placement, Store};
use std::path::PathBuf;

/// The value of the output declared at `path`, or why it has none. Unlike a row, it leaves out no bad line.
pub(crate) fn read_whole(store: &Store, path: &str, node: &Node) -> Result<Result<Value, String>> {
    if node.is_tree() || CurveFile::of(path, PathBuf::new()).is_some() {
        return read_curves(store, path, node);
    } else if node.size > REPORT {
        return Ok(Err("it is over the limit of 256 MiB".to_owned()));
    }
    Ok(Value::parse_json(&store.read(node)?).map_err(|why| format!("it is not JSON: {why}")))
}

/// From a copy, since an object that is not committed yet may move at any moment.
fn read_curves(store: &Store, path: &str, node: &Node) -> Result<Result<Value, String>> {
    let parent = std::env::temp_dir();
    let folder = pipe_store::temporary_folder(&parent, "pipe-curves").at("write in", &parent)?;
    let copy = |node: &Node, name: usize| {
        let place = folder.path().join(name.to_string());
        store.checkout(node, &place, Placement::Copy).map(|()| place)
    };
    let file = if node.is_tree() {
        let mut events = Vec::new();
        for (inside, entry) in store.list(node)?.into_iter().filter(|(inside, _)| is_event_file(inside)) {
            if let Entry::Node(file) = entry {
                events.push((inside, copy(&file, events.len())?));
            }
        }
        CurveFile::of_events(events)
    } else {
        CurveFile::of(path, copy(node, 0)?)
    };
    Ok(match file.map(|file| file.read()) {
        None => Err("it is a folder with no event files".to_owned()),
        Some(Ok(curves)) if curves.skipped > 0 => {
            Err(format!("{} of its lines are not rows", curves.skipped))
        }
        Some(Ok(curves)) => Ok(curves.into_value()),
        Some(Err(error)) => Err(error.to_string()),
    })
}
