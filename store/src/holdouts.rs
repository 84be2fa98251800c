//! Which stored files are held out, and which were withheld from this store for that reason.

use crate::layout::with_parent;
use crate::records::encode;
use crate::{AtPath, Digest, Error, Node, Result, Store};
use foldhash::HashSet;

impl Store {
    /// The files under `whole` that are not under `rest`. An empty file tells nothing, so it is not held.
    pub fn held_files(&self, whole: &Node, rest: Option<&Node>) -> Result<HashSet<Node>> {
        let (mut held, mut open) = (HashSet::default(), HashSet::default());
        self.closure(whole, &mut held)?;
        rest.map_or(Ok(()), |rest| self.closure(rest, &mut open))?;
        held.retain(|node| !node.is_tree() && node.size > 0 && !open.contains(node));
        Ok(held)
    }

    /// Notes that [`Store::held_files`] of these trees must not travel unasked.
    pub fn hold(&self, whole: &Node, rest: Option<&Node>) -> Result<()> {
        [Some(whole), rest].into_iter().flatten().try_for_each(|node| self.keep(node))?;
        self.put_record("holdouts", "", &encode(&(whole, rest)))
    }

    /// Each pair of trees that [`Store::hold`] was given.
    pub fn holdouts(&self) -> Result<Vec<(Node, Option<Node>)>> {
        let read = |name: &String| {
            let bytes = self.record_bytes("holdouts", name)?;
            serde_json::from_slice(&bytes)
                .map_err(|error| Error::damaged(self.path(&["holdouts", name]), error))
        };
        self.names(&["holdouts"])?.iter().map(read).collect()
    }

    /// Lets absent files count as present by their digests.
    pub fn withhold(&self, files: impl IntoIterator<Item = Node>) -> Result<()> {
        self.mark_withheld(files.into_iter().map(|node| node.digest))
    }

    pub(crate) fn mark_withheld(&self, digests: impl Iterator<Item = Digest>) -> Result<()> {
        let names: Vec<_> = digests
            .map(|digest| self.path(&["withheld", &digest.hex()]))
            .filter(|path| !path.exists())
            .collect();
        names
            .iter()
            .try_for_each(|path| with_parent(path, || std::fs::write(path, b"")).at("write", path))?;
        self.sync_names(&names)
    }

    pub fn is_withheld(&self, node: &Node) -> bool {
        let name = node.digest.hex();
        self.exists(&self.path(&["withheld", &name]))
            || self.link.as_ref().is_some_and(|link| link.lists("withheld", &name))
    }
}
