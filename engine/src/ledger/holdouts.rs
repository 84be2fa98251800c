//! Who may read a holdout, and putting each use on record first.

use super::index::{LedgerIndex, Opening, file_names, short_name};
use super::registrar::{Frozen, Registrar};
use super::{definition, seen};
use crate::bind::Binder;
use crate::plan::{Layout, Link, Named, Origin, Plan, SourceId, StageId, Task, Vertex};
use crate::{Error, Result};
use foldhash::{HashMap, HashSet};
use pipe_store::{Act, Node, Store};
use std::rc::Rc;
use std::sync::Arc;

/// What a command may do with holdouts.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Permit {
    /// Only follow results of an opening that is on record.
    Look,
    /// Only name them as a seal does.
    Sealed,
    /// A run that was not asked to open any.
    Closed,
    Rehearsal,
    Open,
}

/// Whether a holdout's digest may be known.
pub(crate) enum Reach {
    Known,
    Closed,
}

enum Grant {
    /// Tasks may read it.
    Use,
    /// A definition with the same claims opened it. Its results may be reused, but to read it is a new use.
    Results(Node),
}

pub(crate) struct Holdouts {
    permit: Permit,
    store: Arc<Store>,
    frozen: Option<Rc<Frozen>>,
    /// By the link to the whole of each holdout.
    grants: HashMap<Link, Grant>,
    /// The tasks whose files an axis selected, and that have not been compared with the definition.
    unchecked: Vec<(StageId, Arc<Task>)>,
    has_checked_ledger: bool,
}

/// What a decision about a holdout draws on.
pub(crate) struct Context<'a> {
    pub plan: &'a Plan,
    pub binder: &'a mut Binder,
    pub registrar: &'a mut Registrar,
}

impl Holdouts {
    pub fn new(permit: Permit, store: Arc<Store>) -> Self {
        Self {
            permit,
            store,
            frozen: None,
            grants: HashMap::default(),
            unchecked: Vec::new(),
            has_checked_ledger: false,
        }
    }

    fn frozen(&mut self, context: &mut Context) -> Result<Option<Rc<Frozen>>> {
        if self.frozen.is_none() {
            self.frozen = context.registrar.frozen(&context.plan.layout, context.binder)?.map(Rc::new);
        }
        Ok(self.frozen.clone())
    }

    /// Refuses a run that needs a holdout and may not open it. Gives the definition that may.
    fn admitted(&mut self, context: &mut Context, source: SourceId) -> Result<Rc<Frozen>> {
        let name = &context.plan.layout.sources[source].name;
        let closed = |why: &str, hint: &str| {
            Error::refused(format!("the holdout of `{name}` is closed: {why}")).hint(hint)
        };
        if self.permit == Permit::Rehearsal {
            return Err(closed("this is a rehearsal", &format!("add `--rehearse {name}.holdout=REF`")));
        }
        let frozen = self.frozen(context)?;
        // A definition that is not itself frozen may open only what its claims read.
        let is_covered = |frozen: &Rc<Frozen>| {
            frozen.definition == frozen.running
                || frozen.partial
                || frozen.claimed.contains(&Named::Source(source))
                || frozen.twins.iter().any(|twin| has_opened(&context.registrar.index, name, *twin))
        };
        match frozen.filter(is_covered) {
            None if lacks_claims(&context.registrar.index, &context.plan.layout.pipeline.name) => {
                Err(closed(
                    "this definition is not frozen",
                    "an earlier freeze is of format 1, which no longer applies after any edit. To keep it, undo the edits, run \
                 `pipe freeze`, and make them again. Otherwise run `pipe freeze`, then run with `--open-holdout`",
                ))
            }
            None => Err(closed(
                "this definition is not frozen",
                "run `pipe freeze`, then run with `--open-holdout`",
            )),
            Some(frozen) if frozen.retracted => {
                Err(closed("this definition was retracted", "`pipe log` gives the reason"))
            }
            Some(frozen)
                if self.permit != Permit::Open
                    && has_opened(&context.registrar.index, name, frozen.running) =>
            {
                Err(closed(
                    "the run did not ask to open it",
                    "run with `--open-holdout`; running the same definition again does not count as another use",
                ))
            }
            Some(_) if self.permit != Permit::Open => Err(closed(
                "opening it counts as one of its uses",
                "when you mean to, run with `--open-holdout`",
            )),
            Some(frozen) => Ok(frozen),
        }
    }

    /// Refuses, before any work, a run that needs a holdout and may not open it.
    pub fn admit(&mut self, context: &mut Context, source: SourceId) -> Result<()> {
        if matches!(self.permit, Permit::Look | Permit::Sealed) {
            return Ok(());
        }
        self.admitted(context, source).map(drop)
    }

    /// Notes a task whose files a run-time axis selected.
    pub fn note_selection(&mut self, stage: StageId, task: &Arc<Task>) {
        if self.permit == Permit::Open && !task.files.is_empty() {
            self.unchecked.push((stage, task.clone()));
        }
    }

    /// Decides whether the holdout that `whole` gives may be named, and opens it if that takes a use.
    /// `output` is its origin, where a task makes that.
    pub fn reach(
        &mut self,
        context: &mut Context,
        source: SourceId,
        whole: &Link,
        output: Option<Node>,
    ) -> Result<Reach> {
        let layout = &context.plan.layout;
        let name = &layout.sources[source].name;
        if self.grants.contains_key(whole) {
            return Ok(Reach::Known);
        }
        let frozen = match self.permit {
            Permit::Sealed => {
                let known = whole.origin != Origin::Holdout(source)
                    || context.binder.roots.contains_key(&whole.origin);
                return Ok(if known { Reach::Known } else { Reach::Closed });
            }
            Permit::Look if context.registrar.index.whole().openings(name).next().is_none() => {
                return Ok(Reach::Closed);
            }
            Permit::Look => match self.frozen(context)? {
                Some(frozen)
                    if frozen.twins.iter().any(|twin| has_opened(&context.registrar.index, name, *twin)) =>
                {
                    frozen
                }
                _ => return Ok(Reach::Closed),
            },
            Permit::Closed | Permit::Rehearsal | Permit::Open => self.admitted(context, source)?,
        };
        let Some(root) =
            output.map_or_else(|| context.binder.root(layout, &whole.origin), |node| Ok(Some(node)))?
        else {
            return Ok(Reach::Closed);
        };
        let holdout = context.binder.follow(layout, whole, root)?;
        let index = context.registrar.index.clone();
        let same: Vec<Opening> =
            index.whole().openings(name).map(|(_, o)| o).filter(|o| o.holdout == holdout.digest).collect();
        let grant = if same.iter().any(|opening| opening.is_by(frozen.running)) {
            Grant::Use
        } else if same.iter().any(|opening| frozen.twins.contains(&opening.definition)) {
            Grant::Results(holdout)
        } else if self.permit == Permit::Open {
            self.record_use(context, source, whole, &holdout)?;
            Grant::Use
        } else {
            return Ok(Reach::Closed);
        };
        if self.permit == Permit::Open && whole.origin == Origin::Holdout(source) {
            self.store.hold(&holdout, context.binder.roots.get(&Origin::Source(source)))?;
            context.binder.keep_holdout(layout, source)?;
        }
        self.grants.insert(whole.clone(), grant);
        Ok(Reach::Known)
    }

    /// Sees that a use is on record before the bytes behind `links` are read: by a task, or as the axes of
    /// a stage that no claim has. A command that opens nothing reads no such axis.
    pub fn read<'l>(
        &mut self,
        context: &mut Context,
        reader: Vertex,
        links: impl Iterator<Item = &'l Link>,
    ) -> Result<Reach> {
        for (source, whole) in links.filter_map(Link::holdout) {
            if self.permit == Permit::Open {
                self.check_selections(context)?;
            }
            let Some(&Grant::Results(holdout)) = self.grants.get(&whole) else { continue };
            let is_claimed =
                |stage| self.frozen.as_ref().is_some_and(|f| f.claimed.contains(&Named::Stage(stage)));
            match (reader, self.permit) {
                (Vertex::Axes(stage), _) if is_claimed(stage) => {}
                (_, Permit::Open) => {
                    self.record_use(context, source, &whole, &holdout)?;
                    self.grants.insert(whole, Grant::Use);
                }
                (Vertex::Axes(_), _) => return Ok(Reach::Closed),
                _ => {}
            }
        }
        Ok(Reach::Known)
    }

    fn check_selections(&mut self, context: &mut Context) -> Result<()> {
        let layout: &Layout = &context.plan.layout;
        while let Some((stage, task)) = self.unchecked.last() {
            let files = context.binder.files(layout, task)?;
            definition::check_files(&self.store, layout, context.binder, *stage, task, &files)?;
            self.unchecked.pop();
        }
        Ok(())
    }

    fn record_use(
        &mut self,
        context: &mut Context,
        id: SourceId,
        whole: &Link,
        holdout: &Node,
    ) -> Result<()> {
        let (frozen, layout) = (self.admitted(context, id)?, &context.plan.layout);
        let (source, files) = (&layout.sources[id], file_names(&self.store, holdout)?);
        if files.is_empty() {
            let error = Error::usage(format!("the holdout of `{}` is empty", source.name));
            return Err(error.hint("correct its `holdout` patterns; a link or an empty file does not count"));
        } else if frozen.partial {
            let error = Error::refused(format!(
                "the holdout of `{}` is closed: its freeze, of format 1, left out what a run-time axis selects",
                source.name
            ));
            return Err(error.hint("run `pipe freeze` again"));
        }
        self.check_selections(context)?;
        if !std::mem::replace(&mut self.has_checked_ledger, true) {
            // A use that was cut from the end of the ledger is still named by the receipts that followed it.
            super::check_is_whole(&self.store)?;
        }
        self.store.commit()?;
        let read = seen::read_by_tasks(&self.store)?;
        let held = self.store.held_files(holdout, None)?;
        let read: Vec<String> =
            held.iter().filter(|file| read.contains(&file.digest)).map(short_name).collect();
        let maker = whole.task().map(|task| context.plan.name(Vertex::Task(task)));
        let this = Opening {
            definition: frozen.definition,
            running: frozen.running,
            source: &source.name,
            maker: maker.as_deref(),
            holdout: holdout.digest,
            files: &files,
            seen: Some(read.len()),
        };
        let decide = |ledger: &pipe_store::Ledger| {
            entry_for(&LedgerIndex::new(ledger.clone()), &this, &read, source.holdout_uses)
        };
        context.registrar.index =
            Rc::new(LedgerIndex::new(self.store.append(&layout.pipeline.name, decide)?));
        Ok(())
    }
}

fn has_opened(index: &LedgerIndex, source: &str, definition: pipe_store::Digest) -> bool {
    index.whole().openings(source).any(|(_, opening)| opening.definition == definition)
}

/// Whether a pipeline has a freeze of format 1 that has not gained its claims.
fn lacks_claims(index: &LedgerIndex, pipeline: &str) -> bool {
    let view = index.whole();
    view.concerning(pipeline, std::iter::empty()).into_iter().any(|entry| {
        matches!(index.act(entry), Some(Act::Freeze { definition, .. }) if view.claims(*definition).is_none())
    })
}

/// The entry that puts an opening on record, unless another run just has. `read` are the files that tasks had read.
fn entry_for(index: &LedgerIndex, this: &Opening, read: &[String], allowed: u32) -> Result<Option<Act>> {
    let related = index.whole().related(&[*this]);
    let earlier = || related.iter().map(|(_, opening)| opening);
    if earlier().any(|other| {
        other.is_by(this.running) && (other.source, other.holdout) == (this.source, this.holdout)
    }) {
        return Ok(None);
    } else if index.definition_retraction(this.definition).is_some() {
        return Err(Error::refused(format!(
            "the holdout of `{}` is closed: this definition was retracted",
            this.source
        )));
    }
    let is_new_use = this.is_new_use(earlier());
    if let Some(first) =
        earlier().next().filter(|_| is_new_use && Opening::uses(&related).len() >= allowed as usize)
    {
        return Err(spent(index, this, first));
    }
    // What this same use has read, through another holdout with the same files, was unseen when it began.
    let own = earlier()
        .filter(|other| !is_new_use && other.is_by(this.running) && other.seen.is_none_or(|n| n == 0));
    let own: HashSet<&String> = own.flat_map(|other| other.files).collect();
    Ok(Some(Act::Open {
        definition: this.definition,
        source: this.source.to_owned(),
        holdout: this.holdout,
        files: this.files.to_vec(),
        maker: this.maker.map(str::to_owned),
        running: (this.running != this.definition).then_some(this.running),
        seen: Some(read.iter().filter(|file| !own.contains(file)).count()),
    }))
}

fn spent(index: &LedgerIndex, this: &Opening, first: &Opening) -> Error {
    let view = index.whole();
    let claims = |opening: &Opening| {
        view.claims(opening.definition).map(|(_, claims)| super::index::claim_set(claims))
    };
    let same_claims = this.definition == first.definition
        || claims(this).is_some_and(|set| !set.is_empty() && Some(set) == claims(first));
    let (why, fix) = match (same_claims, this.holdout == first.holdout) {
        (true, false) => (", and its files have changed since", "put the files back as they were, "),
        (true, true) => {
            (", and a task that reads it would have to run for this one", "undo the edits since then, ")
        }
        (false, _) => ("", ""),
    };
    let message = format!(
        "the holdout of `{}` is spent: the definition {} opened it{why}",
        this.source,
        first.definition.short()
    );
    Error::refused(message).hint(format!(
        "{fix}use data that has never been opened, or raise `holdout_uses`, which every seal discloses"
    ))
}
