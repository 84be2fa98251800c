//! The content that a claim covers. A seal carries it, so that its claim can be worked out again.

use super::definition::Content;
use crate::bind::Files;
use crate::plan::{Layout, SourceId, StageId};
use crate::{Error, Result};
use pipe_store::{Entry, Node, Store};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// A released format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Coverage {
    /// By a stage's name, then by a list of its patterns as JSON.
    pub files: BTreeMap<String, BTreeMap<String, Files>>,
    /// Each `path` source, less its holdout.
    pub sources: BTreeMap<String, Node>,
}

pub(super) fn patterns_name(patterns: &[String]) -> String {
    serde_json::json!(patterns).to_string()
}

impl Coverage {
    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.files.values().flat_map(BTreeMap::values).flat_map(|files| files.iter().map(|(_, node)| node))
    }
}

impl Content for &Coverage {
    fn files(&mut self, layout: &Layout, stage: StageId, patterns: &[String]) -> Result<Files> {
        let name = layout.name(crate::plan::Named::Stage(stage));
        let files = self.files.get(name).and_then(|lists| lists.get(&patterns_name(patterns)));
        files.cloned().ok_or_else(|| Error::damage(format!("its claim lacks the files of `{name}`")))
    }

    fn source(&mut self, layout: &Layout, source: SourceId) -> Result<Node> {
        let name = &layout.sources[source].name;
        self.sources
            .get(name)
            .copied()
            .ok_or_else(|| Error::damage(format!("its claim lacks the source `{name}`")))
    }
}

/// A path among `files` that is not in `covered` with the same content.
pub(super) fn first_uncovered(store: &Store, files: &Files, covered: &Files) -> Result<Option<String>> {
    for (path, node) in files.iter() {
        if entry_at(store, covered, path)? == Some(Entry::Node(*node)) {
            continue;
        }
        // A folder may have been cut down by a pattern that starts with `!`.
        for (inside, entry) in store.list(node)? {
            let path = crate::paths::join(path, &inside);
            if entry_at(store, covered, &path)? != Some(entry) {
                return Ok(Some(path));
            }
        }
    }
    Ok(None)
}

fn entry_at(store: &Store, files: &Files, path: &str) -> Result<Option<Entry>> {
    let mut ends = path.match_indices('/').map(|(end, _)| end).chain([path.len()]);
    let listed =
        |end: usize| Some((end, files.binary_search_by(|(other, _)| other.as_str().cmp(&path[..end])).ok()?));
    let Some((end, index)) = ends.find_map(listed) else { return Ok(None) };
    let mut entry = Entry::Node(files[index].1);
    for step in path[end..].split('/').skip(1) {
        let inner = match entry {
            Entry::Node(node) if node.is_tree() => store.tree(&node)?.0.get(step).cloned(),
            _ => None,
        };
        let Some(inner) = inner else { return Ok(None) };
        entry = inner;
    }
    Ok(Some(entry))
}
