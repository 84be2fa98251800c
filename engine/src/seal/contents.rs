//! The objects that a seal names: for a bundle, for `gc` and for the checker.

use super::Seal;
use super::archive::read_json;
use crate::Result;
use crate::bind::{InPlace, without};
use crate::ledger::Coverage;
use crate::plan::{Hold, Link, Location, Origin};
use foldhash::HashSet;
use pipe_store::Node;
use std::path::Path;

#[derive(Default)]
pub(crate) struct Contents {
    /// Enough to derive every key and judge the gates.
    pub records: HashSet<Node>,
    /// The rest of what a replay needs.
    pub bulk: HashSet<Node>,
    pub logs: HashSet<Node>,
    /// Like the logs, these may be absent.
    pub package_lists: HashSet<Node>,
    /// Of all those, the files that are held out.
    pub held: HashSet<Node>,
}

impl Seal {
    /// Trees that are cut from others are left out, since they can be cut again.
    pub fn contents(&self) -> Result<Contents> {
        let (store, mut contents) = (&self.store, Contents::default());
        let Contents { records, bulk, logs, package_lists, held } = &mut contents;
        let add = |to: &mut HashSet<Node>, node: &Node, keeps: &dyn Fn(&Node) -> bool| {
            let mut all = HashSet::default();
            store.closure(node, &mut all).map(|()| to.extend(all.into_iter().filter(keeps)))
        };
        records.extend(self.record.manifests.iter().map(|(_, node)| *node).chain([self.record.plan]));
        records.extend(self.record.environments.files.values());
        records.extend(self.record.sources.into_iter().chain(self.record.coverage));
        if let Some(coverage) = self.coverage()? {
            // They show that the files which an axis selected are among those frozen.
            let selected =
                self.plan.tasks.iter().flat_map(|sealed| sealed.files.iter()).map(|(_, node)| node);
            let folders: HashSet<&Node> =
                coverage.nodes().chain(selected).filter(|node| node.is_tree()).collect();
            folders.into_iter().try_for_each(|folder| add(records, folder, &Node::is_tree))?;
        }
        let mut links = HashSet::<(&Link, bool)>::default();
        for (sealed, receipt) in self.plan.tasks.iter().zip(&self.receipts) {
            let task = &sealed.task;
            links.extend(
                task.staged()
                    .map(|(_, link)| (link, task.is_seal()))
                    .chain(task.axes.iter().map(|link| (link, true))),
            );
            for node in receipt.outputs.values().chain(sealed.files.iter().map(|(_, node)| node)) {
                store.closure(
                    node,
                    if task.is_seal() || task.is_summary() { &mut *records } else { &mut *bulk },
                )?;
            }
            // An objective may be read from the event files in a folder.
            for link in task.axes.iter().filter(|_| task.is_summary()) {
                store.closure(&self.node(link)?, records)?;
            }
            logs.extend(receipt.log);
            package_lists.extend(receipt.package_list());
        }
        for (link, is_read_by_engine) in links {
            let (root, node) = (self.origin(&link.origin)?, self.node(link)?);
            if !link.steps.is_empty() || is_read_by_engine {
                add(records, &root, &Node::is_tree)?;
            }
            if is_read_by_engine && !node.is_tree() {
                records.insert(node);
            } else if !matches!(link.origin, Origin::Output(..)) {
                add(bulk, &root, &Node::is_tree)?;
                add(bulk, &node, &|node| {
                    !node.is_tree() && InPlace::of(Path::new(""), &self.plan.sources, link).is_none()
                })?;
            }
        }
        for (whole, rest) in self.holdouts()? {
            add(records, &whole, &Node::is_tree)?;
            held.extend(store.held_files(&whole, rest.as_ref())?);
        }
        bulk.retain(|node| !records.contains(node));
        Ok(contents)
    }

    pub(super) fn coverage(&self) -> Result<Option<Coverage>> {
        self.record.coverage.map(|node| read_json(&self.store, &node, "the coverage of a claim")).transpose()
    }

    /// Each tree that has a holdout in it, and the same without.
    pub fn holdouts(&self) -> Result<Vec<(Node, Option<Node>)>> {
        let (mut holdouts, mut inside) = (Vec::new(), self.plan.held.clone());
        for (origin, node) in &self.plan.roots {
            match *origin {
                Origin::Holdout(source) => holdouts.push((*node, self.origin(&Origin::Source(source)).ok())),
                Origin::Source(source) if matches!(self.plan.sources[source].place, Location::Git { .. }) => {
                    inside.push(Hold { source, origin: origin.clone(), within: String::new() });
                }
                _ => {}
            }
        }
        for Hold { source, origin, within } in inside {
            let source = &self.plan.sources[source];
            if !source.holdout.is_empty() {
                let whole = self.origin(&origin)?;
                holdouts.push((whole, Some(without(&self.store, &whole, &within, &source.held_out()?)?)));
            }
        }
        Ok(holdouts)
    }
}
