//! Which stored bytes are held out, so that no command shows them.

use crate::bind::without;
use crate::history::Record;
use crate::paths::Globs;
use crate::{Error, Result};
use foldhash::{HashMap, HashSet};
use pipe_store::{Node, Store};

pub(crate) struct Held {
    files: HashSet<Node>,
}

impl Held {
    pub fn find(store: &Store, records: &[Record]) -> Result<Self> {
        let mut files = HashSet::default();
        for (whole, rest) in store.holdouts()? {
            files.extend(store.held_files(&whole, rest.as_ref())?);
        }
        // A run that is still going, or was killed, has not told the store.
        let mut rests = HashMap::<Node, Node>::default();
        for holds in records.iter().flat_map(|record| &record.holds) {
            for (key, id) in store.receipts(&holds.key.hex())? {
                let Some(&whole) = store.receipt(key, id)?.outputs.get(&holds.output) else { continue };
                if store.has(&whole)? {
                    let globs = Globs::new(&holds.patterns).map_err(Error::damage)?;
                    let rest = rests.entry(whole).or_insert(whole);
                    *rest = without(store, rest, &holds.within, &globs)?;
                }
            }
        }
        for (whole, rest) in rests {
            files.extend(store.held_files(&whole, Some(&rest))?);
        }
        Ok(Self { files })
    }

    pub fn has(&self, file: &Node) -> bool {
        // A copy may have gained or lost its right to be executed.
        let kinds = [pipe_store::Kind::File, pipe_store::Kind::Executable];
        !file.is_tree() && kinds.into_iter().any(|kind| self.files.contains(&Node { kind, ..*file }))
    }

    /// `node` less its held-out files. `None` where it is one.
    pub fn rest(&self, store: &Store, node: &Node) -> Result<Option<Node>> {
        if self.files.is_empty() || !node.is_tree() || !store.has(node)? {
            return Ok((!self.has(node)).then_some(*node));
        }
        let is_held =
            |entry: &pipe_store::Entry| matches!(entry, pipe_store::Entry::Node(file) if self.has(file));
        let held = store.list(node)?.into_iter().filter(|(_, entry)| is_held(entry));
        let paths: HashSet<String> = held.map(|(path, _)| path).collect();
        Ok(Some(if paths.is_empty() {
            *node
        } else {
            store.filter(node, &|path, _| paths.contains(path))?
        }))
    }
}
