//! What a seal names, and checking that all of it holds together.

use super::{Registration, Seal, freeze_of, judge};
use crate::bind::{InPlace, without};
use crate::plan::{Link, Location, Origin};
use crate::{Cause, Error, Result};
use foldhash::HashSet;
use pipe_store::{Digest, Node};
use rayon::prelude::*;
use std::path::Path;

/// The objects that a seal names.
#[derive(Default)]
pub(crate) struct Contents {
    /// Enough to derive every key and judge the gates.
    pub records: HashSet<Node>,
    /// The rest of what a replay needs.
    pub bulk: HashSet<Node>,
    pub logs: HashSet<Node>,
    /// Of all those, the files that are held out.
    pub held: HashSet<Node>,
}

impl Seal {
    /// Trees that are cut from others are left out, since they can be cut again.
    pub fn contents(&self) -> Result<Contents> {
        let (store, mut contents) = (&self.store, Contents::default());
        let Contents { records, bulk, logs, held } = &mut contents;
        let add = |to: &mut HashSet<Node>, node: &Node, keeps: &dyn Fn(&Node) -> bool| {
            let mut all = HashSet::default();
            store.closure(node, &mut all).map(|()| to.extend(all.into_iter().filter(keeps)))
        };
        records.extend(self.record.manifests.iter().map(|(_, node)| *node).chain([self.record.plan]));
        let mut links = HashSet::<(&Link, bool)>::default();
        for (sealed, receipt) in self.plan.tasks.iter().zip(&self.receipts) {
            let task = &sealed.task;
            links.extend(
                task.staged()
                    .map(|(_, link)| (link, task.is_seal()))
                    .chain(task.axes.iter().map(|link| (link, true))),
            );
            for node in receipt.outputs.values().chain(sealed.files.iter().map(|(_, node)| node)) {
                store.closure(node, if task.is_seal() { &mut *records } else { &mut *bulk })?;
            }
            logs.extend(receipt.log);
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

    /// Each tree that has a holdout in it, and the same without.
    pub fn holdouts(&self) -> Result<Vec<(Node, Option<Node>)>> {
        let (mut holdouts, mut inside) = (Vec::new(), self.plan.held.clone());
        for (origin, node) in &self.plan.roots {
            match *origin {
                Origin::Holdout(source) => holdouts.push((*node, self.origin(&Origin::Source(source)).ok())),
                Origin::Source(source)
                    if self
                        .plan
                        .sources
                        .get(source)
                        .is_some_and(|s| matches!(s.place, Location::Git { .. })) =>
                {
                    inside.push((source, origin.clone(), String::new()));
                }
                _ => {}
            }
        }
        for (source, origin, within) in inside {
            if let Some(source) = self.plan.sources.get(source).filter(|source| !source.holdout.is_empty()) {
                let whole = self.origin(&origin)?;
                holdouts.push((whole, Some(without(&self.store, &whole, &within, &source.held_out()?)?)));
            }
        }
        Ok(holdouts)
    }

    /// The ledger entries that its records name.
    pub fn entries(&self) -> impl Iterator<Item = Digest> {
        self.receipts
            .iter()
            .filter_map(|receipt| receipt.ledger)
            .chain(self.record.disclosures.entries.iter().copied())
    }

    /// Hashes what it names past every cache, derives every key, and judges the gates again. `bulk`
    /// takes in more than the records. Gives the held-out files that are not here.
    pub fn audit(&mut self, bulk: bool) -> Result<HashSet<Node>> {
        let about = format!("seal {}", self.id.short());
        // Whatever a seal's own plan cannot do is the seal's fault, not the user's.
        let blame = |error: Error| {
            if error.cause() == Cause::Usage { error.caused_by(Cause::Damage) } else { error }.about(&about)
        };
        self.check(bulk).map_err(blame)
    }

    fn check(&mut self, with_bulk: bool) -> Result<HashSet<Node>> {
        let Contents { records, bulk, logs, held } = self.contents()?;
        let mut nodes: Vec<&Node> =
            records.iter().chain(bulk.iter().chain(&logs).filter(|_| with_bulk)).collect();
        nodes.sort();
        self.store.fetch_each(nodes.iter().map(|node| **node), &|_, _| {})?;
        let may_lack = |node: &Node| {
            held.contains(node) || logs.contains(node) && !bulk.contains(node) && !records.contains(node)
        };
        let absent = nodes.par_iter().map(|node| match self.store.rehash(node) {
            Err(pipe_store::Error::Absent(_)) if may_lack(node) => Ok(held.get(node).copied()),
            other => other.map(|()| None),
        });
        let withheld: HashSet<Node> = absent.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect();

        for (index, receipt) in self.receipts.iter().enumerate() {
            let job = self.job(index, Path::new(""), &|link| self.node(link))?;
            let (name, declared) = (&job.task.name, &job.task.outputs);
            if job.key != receipt.key
                || !declared.iter().all(|output| receipt.outputs.contains_key(&output.name))
            {
                return Err(Error::damage(format!(
                    "the plan gives {name} the key {}, but its receipt has {}",
                    job.key, receipt.key
                )));
            } else if job.task.is_seal() && job.bound.inputs.iter().any(|node| withheld.contains(node)) {
                self.notes.push(format!(
                    "{name} reads held-out bytes that are not here, so its verdicts are taken on trust"
                ));
            } else if job.task.is_seal()
                && let (judged, stored) = (judge(&self.store, &job)?, receipt.outputs.get("decision"))
                && stored.map(|node| node.digest) != Some(Digest::of(&judged))
                && stored.map(|node| node.digest)
                    != Some(Digest::of(&crate::language::with_rounded_integers(&judged)))
            {
                return Err(Error::damage(format!(
                    "the gates of {name}, judged again, do not give its decision"
                )));
            }
        }
        let decided = self.receipts.last().and_then(|receipt| receipt.outputs.get("decision"));
        if decided != Some(&self.record.decision) || self.decision()?.verdict != self.record.verdict {
            return Err(Error::damage("its verdict is not its decision's"));
        } else if let Some(entry) = self.entries().find(|entry| self.ledger.get(*entry).is_none()) {
            return Err(Error::damage(format!("it names the ledger entry {entry}, which is missing")));
        } else if self.record.registration != Registration::None
            && self.record.definition.and_then(|d| freeze_of(&self.ledger, d)).is_none()
        {
            return Err(Error::damage("it claims a freeze that the ledger does not have"));
        }
        self.signatures()?;
        Ok(withheld)
    }
}
