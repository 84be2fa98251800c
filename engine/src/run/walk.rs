//! The one traversal behind `run`, `status` and `check`. It gives each task its key as soon as its
//! inputs are known, and passes over those that have a result. What to do with the rest is the caller's.

use super::{Event, Observer, Request};
use crate::bind::{Binder, Bound, InPlace, parts};
use crate::execute::{Job, stored_result};
use crate::language::Value;
use crate::plan::{Link, Origin, Plan};
use crate::{Error, Result, SealReport};
use foldhash::HashMap;
use pipe_store::{Digest, Key, Ledger, Node, Outcome, Store};
use std::collections::VecDeque;
use std::sync::Arc;

#[derive(Clone, Debug)]
pub(crate) enum State {
    Waiting,
    /// It has a key, and no result.
    Due(Key),
    Done(Done),
    Failed(Option<Key>),
    Skipped,
}

#[derive(Clone, Debug)]
pub(crate) struct Done {
    pub key: Key,
    pub outcome: Outcome,
    pub ran: bool,
    /// False only for a seal that does not pass.
    pub passes: bool,
}

/// What became of a task whose turn came.
pub(super) enum Turn {
    /// It has a result.
    Refused,
    Skipped,
    Due(Job),
    /// Its key cannot be known without a run, for this reason.
    Unknown(String),
    Broken(Error),
}

/// What a walk may do.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Run {
        open_holdout: bool,
    },
    Look,
    /// The store holds a bundle's records, and not the outputs that they name.
    Compare,
}

pub(crate) struct Walk<'a> {
    pub plan: Plan<'a>,
    pub store: Arc<Store>,
    pub ledger: Ledger,
    pub binder: Binder,
    pub states: Vec<State>,
    pub needed: Vec<bool>,
    pub seals: Vec<SealReport>,
    /// Worked out only where the ledger could have something to say of it.
    pub definition: Option<Digest>,
    pub purpose: Purpose,
    pub(super) targets: &'a [String],
    /// How many unfinished tasks each one waits for, and who waits for each.
    waiting: Vec<u32>,
    dependents: Vec<Vec<u32>>,
    ready: VecDeque<usize>,
    /// Results of this run, which may not be committed yet.
    fresh: HashMap<Key, Outcome>,
    /// The holdouts whose use is on record.
    pub(super) opened: Vec<Link>,
}

impl<'a> Walk<'a> {
    /// Reads nothing of the user's files yet: [`Walk::begin`] does.
    pub fn new(
        plan: Plan<'a>,
        store: Arc<Store>,
        request: &'a Request,
        purpose: Purpose,
        observe: Observer,
    ) -> Result<Self> {
        plan.warnings.iter().for_each(|warning| observe(Event::Warning(warning)));
        let (ledger, binder) = (store.ledger()?, Binder::new(&plan, store.clone())?);
        let (states, needed, seals, waiting, dependents, ready, fresh, opened) = Default::default();
        let (targets, definition) = (&request.targets[..], None);
        Ok(Self {
            plan,
            store,
            ledger,
            binder,
            states,
            needed,
            seals,
            definition,
            purpose,
            targets,
            waiting,
            dependents,
            ready,
            fresh,
            opened,
        })
    }

    pub fn begin(&mut self) -> Result<()> {
        self.survey()?;
        if self.purpose != Purpose::Compare && self.ledger.lines().next().is_some() {
            // A part of a pipeline may run while a source of another part is away.
            self.definition = self
                .define()
                .map(Some)
                .or_else(|error| if self.targets.is_empty() { Err(error) } else { Ok(None) })?;
        }
        self.check_holdouts()
    }

    /// Works out what is needed and what is ready, at the start and after the plan has grown.
    fn survey(&mut self) -> Result<()> {
        let (count, needed) = (self.plan.tasks.len(), self.plan.needed(self.targets)?);
        let before = std::mem::replace(&mut self.needed, needed);
        self.states.resize(count, State::Waiting);
        (self.waiting, self.dependents) = (vec![0; count], vec![Vec::new(); count]);
        self.ready.clear();
        let was_needed = |index: usize| before.get(index) == Some(&true);
        for index in 0..count {
            // What has begun stays part of the run.
            self.needed[index] |= !matches!(self.states[index], State::Waiting);
            if !self.needed[index]
                || !matches!(self.states[index], State::Waiting)
                || self.plan.is_expanded(index)
            {
                continue;
            }
            let task = self.plan.tasks[index].clone();
            // An open task needs only its axes, and its `files` may rest on values that it does not have.
            let open = task.open.is_some();
            if !open && !was_needed(index) {
                self.binder.prepare(&self.plan, index)?;
            }
            let needs: Vec<usize> =
                if open { task.axes.iter().filter_map(Link::task).collect() } else { task.needs().collect() };
            for need in needs
                .into_iter()
                .filter(|&need| !matches!(self.states[need], State::Done(_) | State::Skipped))
            {
                self.waiting[index] += 1;
                self.dependents[need].push(index as u32);
            }
            if self.waiting[index] == 0 {
                self.ready.push_back(index);
            }
        }
        self.binder.save();
        Ok(())
    }

    /// The needed tasks, in the order of their stages.
    pub fn listed(&self) -> Vec<usize> {
        let mut listed: Vec<usize> =
            (0..self.needed.len()).filter(|&i| self.needed[i] && !self.plan.is_expanded(i)).collect();
        listed.sort_by_key(|&index| self.plan.position(index));
        listed
    }

    pub fn done(&self, index: usize) -> Option<&Done> {
        if let State::Done(done) = self.states.get(index)? { Some(done) } else { None }
    }

    /// Takes the next task whose inputs are known.
    pub(super) fn next(&mut self) -> Option<(usize, Turn)> {
        loop {
            let index = self.ready.pop_front()?;
            match self.turn(index) {
                Ok(None) => {}
                Ok(Some(turn)) => return Some((index, turn)),
                Err(error) => {
                    self.states[index] = State::Failed(None);
                    return Some((index, Turn::Broken(error.about(&self.plan.tasks[index].name))));
                }
            }
        }
    }

    /// `None` where the task was open, and its cells have taken its place.
    fn turn(&mut self, index: usize) -> Result<Option<Turn>> {
        let task = self.plan.tasks[index].clone();
        let after_failed_seal =
            task.after.iter().any(|&need| self.done(need).is_some_and(|done| !done.passes));
        if after_failed_seal || task.needs().any(|need| matches!(self.states[need], State::Skipped)) {
            self.settle(index, State::Skipped);
            return Ok(Some(Turn::Skipped));
        }
        let links: Vec<&Link> = if task.open.is_some() {
            task.axes.iter().collect()
        } else {
            task.staged().map(|(_, link)| link).collect()
        };
        let mut inputs = Vec::with_capacity(links.len());
        for link in links {
            match self.node(link).map_err(|error| self.plan.blame(index, "inputs", error))? {
                Ok(node) => inputs.push(node),
                Err(reason) => return Ok(Some(Turn::Unknown(reason))),
            }
        }
        if task.open.is_some() {
            let values = inputs.iter().map(|node| axis(&self.store, node)).collect::<Result<_>>();
            self.plan.expand(index, values.map_err(|error| self.plan.blame(index, "matrix", error))?)?;
            self.survey()?;
            return self.check_holdouts().map(|()| None);
        }
        let bound = Bound {
            files: self.binder.files(&self.plan, index)?,
            probes: self.binder.probes(&self.plan, index)?,
            inputs,
        };
        let key = Key::of(&parts(&task, &bound));
        if let Some(outcome) = self.result(key)? {
            return self.complete(index, key, outcome, false).map(|()| Some(Turn::Refused));
        }
        self.states[index] = State::Due(key);
        let in_place = task
            .staged()
            .map(|(_, link)| InPlace::of(&self.plan.project.root, &self.plan.sources, link))
            .collect();
        Ok(Some(Turn::Due(Job { task, key, bound, in_place })))
    }

    pub(super) fn result(&self, key: Key) -> Result<Option<Outcome>> {
        match self.fresh.get(&key) {
            Some(outcome) => Ok(Some(outcome.clone())),
            None if self.purpose == Purpose::Compare => Ok(self.store.outcome(key)?),
            None => stored_result(&self.store, &self.ledger, key),
        }
    }

    pub(super) fn was_executed(&self, key: Key) -> bool {
        self.fresh.contains_key(&key)
    }

    /// What a link gives, or why that cannot be known.
    pub(crate) fn node(&mut self, link: &Link) -> Result<Result<Node, String>> {
        if let Some(reason) = self.open_holdout(link)? {
            return Ok(Err(reason));
        }
        let Some(root) = self.origin(&link.origin)? else {
            return Ok(Err("a source has not been fetched yet".to_owned()));
        };
        self.binder.follow(&self.plan, link, root).map(Ok)
    }

    pub(crate) fn origin(&mut self, origin: &Origin) -> Result<Option<Node>> {
        match origin {
            Origin::Output(task, name) => Ok(self.done(*task).and_then(|done| done.outcome.output(name))),
            source => self.binder.root(&self.plan, source),
        }
    }

    /// Gives a task its result. A seal is assembled now, since what comes after it turns on its standing.
    pub(super) fn complete(&mut self, index: usize, key: Key, outcome: Outcome, ran: bool) -> Result<()> {
        if ran {
            self.fresh.insert(key, outcome.clone());
        }
        let mut done = Done { key, outcome, ran, passes: true };
        if self.plan.tasks[index].is_seal() {
            self.states[index] = State::Done(done.clone());
            let report = self.assemble(index)?;
            done.passes = report.passes();
            self.seals.push(report);
        }
        self.settle(index, State::Done(done));
        Ok(())
    }

    fn settle(&mut self, index: usize, state: State) {
        self.states[index] = state;
        for dependent in std::mem::take(&mut self.dependents[index]) {
            self.waiting[dependent as usize] -= 1;
            if self.waiting[dependent as usize] == 0 {
                self.ready.push_back(dependent as usize);
            }
        }
    }
}

/// The values of a run-time axis: a JSON list, or a folder's entry names.
fn axis(store: &Store, node: &Node) -> Result<Vec<Value>> {
    if node.is_tree() {
        return Ok(store.tree(node)?.0.keys().cloned().map(Value::Text).collect());
    }
    let wrong = |why: String| Error::usage(format!("an axis comes from a JSON list or a folder, but {why}"));
    if node.size > 64 << 20 {
        return Err(wrong("this file is over the limit of 64 MiB".to_owned()));
    }
    match Value::parse_json(&store.read(node)?).map_err(|why| wrong(format!("this is not JSON: {why}")))? {
        Value::List(values) => Ok(Arc::unwrap_or_clone(values)),
        other => Err(wrong(format!("this file holds {}", other.kind()))),
    }
}
