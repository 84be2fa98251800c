//! Who may open a holdout, and putting each use on record first.

use super::{Purpose, Walk};
use crate::bind::without;
use crate::plan::{Link, Location, Origin};
use crate::seal::{burned, freeze_of, uses};
use crate::{Error, Result};
use pipe_store::{Act, Digest, Ledger, Node};

impl Walk<'_> {
    /// Refuses a run that needs a holdout and may not open it.
    pub(super) fn check_holdouts(&self) -> Result<()> {
        let Purpose::Run { open_holdout } = self.purpose else { return Ok(()) };
        let tasks = self.plan.tasks.iter().enumerate().filter(|(index, _)| self.needed[*index]);
        let mut users =
            tasks.filter_map(|(index, task)| Some((index, task.links().find_map(Link::holdout)?.0)));
        let Some((task, source)) = users.next() else { return Ok(()) };
        let name = &self.plan.sources[source].name;
        let closed = |why: &str, hint: &str| {
            Err(self.plan.blame(
                task,
                "inputs",
                Error::refused(format!("the holdout of `{name}` is closed: {why}")).hint(hint),
            ))
        };
        match self.definition.filter(|definition| freeze_of(&self.ledger, *definition).is_some()) {
            None => {
                closed("this definition is not frozen", "run `pipe freeze`, then run with `--open-holdout`")
            }
            Some(definition) if burned(&self.ledger, definition).is_some() => {
                closed("this definition was retracted", "`pipe log` gives the reason")
            }
            Some(_) if !open_holdout => {
                closed("opening it spends it", "when you mean to, run with `--open-holdout`")
            }
            Some(_) => Ok(()),
        }
    }

    /// If a link opens a holdout, sees that the use is on record. Gives the reason where it may not be.
    pub(super) fn open_holdout(&mut self, link: &Link) -> Result<Option<String>> {
        let Some((source, whole)) = link.holdout().filter(|(_, whole)| !self.opened.contains(whole)) else {
            return Ok(None);
        };
        let name = self.plan.sources[source].name.clone();
        let closed = Ok(Some(format!("the holdout of `{name}` has not been opened")));
        let is_ours = |act: &Act| matches!(act, Act::Open { definition, source, .. } if Some(*definition) == self.definition && *source == name);
        match self.purpose {
            Purpose::Compare
                if matches!(whole.origin, Origin::Holdout(_))
                    && !self.binder.roots.contains_key(&whole.origin) =>
            {
                return closed;
            }
            Purpose::Compare => return Ok(None),
            Purpose::Look if !self.ledger.lines().any(|(_, line)| is_ours(&line.act)) => return closed,
            _ => {}
        }
        let Some((root, definition)) = self.origin(&whole.origin)?.zip(self.definition) else {
            return closed;
        };
        let holdout = self.binder.follow(&self.plan, &whole, root)?;
        let recorded = |ledger: &Ledger| {
            let same = |act: &Act| matches!(act, Act::Open { definition: d, holdout: h, .. } if (*d, *h) == (definition, holdout.digest));
            ledger.lines().any(|(_, line)| same(&line.act))
        };
        if self.purpose == Purpose::Look {
            if !recorded(&self.ledger) {
                return closed;
            }
        } else {
            self.record_use(source, definition, &holdout, &recorded)?;
            if let Origin::Holdout(_) = whole.origin {
                self.store.hold(&holdout, self.binder.roots.get(&Origin::Source(source)))?;
                self.binder.keep_holdout(&self.plan, &whole.origin)?;
            }
        }
        self.opened.push(whole);
        Ok(None)
    }

    fn record_use(
        &mut self,
        source: usize,
        definition: Digest,
        holdout: &Node,
        recorded: &dyn Fn(&Ledger) -> bool,
    ) -> Result<()> {
        let source = &self.plan.sources[source];
        let mut files: Vec<String> = self
            .store
            .held_files(holdout, None)?
            .iter()
            .map(|node| node.digest.hex()[..16].to_owned())
            .collect();
        files.sort_unstable();
        if files.is_empty() {
            return Err(Error::usage(format!("the holdout of `{}` is empty", source.name))
                .hint("correct its `holdout` patterns"));
        } else if !recorded(&self.ledger) {
            // A use that was cut from the end of the ledger is still named by the receipts that followed it.
            crate::upkeep::check_ledger_is_whole(&self.store)?;
        }
        self.ledger = self.store.append(&self.plan.pipeline.name, |ledger| {
            let others: Vec<Digest> = uses(ledger, &files).into_iter().map(|(_, user)| user).filter(|user| *user != definition).collect();
            match others.first() {
                _ if recorded(ledger) => Ok(None),
                Some(first) if others.len() >= source.holdout_uses as usize => {
                    let error = Error::refused(format!("the holdout of `{}` is spent: the definition {} opened it", source.name, first.short()));
                    Err(error.hint("use data that has never been opened, or raise `holdout_uses`, which every seal discloses"))
                }
                _ => Ok(Some(Act::Open { definition, source: source.name.clone(), holdout: holdout.digest, files: files.clone() })),
            }
        })?;
        Ok(())
    }

    /// Each stored origin that has a holdout in it, whole and without.
    pub(super) fn held(&self) -> Result<Vec<(Origin, Node, Node)>> {
        let fetched = self
            .plan
            .sources
            .iter()
            .enumerate()
            .filter(|(_, s)| !s.holdout.is_empty() && matches!(s.place, Location::Git { .. }));
        let fetched: Vec<_> =
            fetched.map(|(index, _)| (index, Origin::Source(index), String::new())).collect();
        let mut held: Vec<(Origin, Node, Node)> = Vec::new();
        for (source, origin, within) in self.plan.held.iter().chain(&fetched) {
            let whole = match origin {
                Origin::Output(task, name) => self.done(*task).and_then(|done| done.outcome.output(name)),
                source => self.binder.roots.get(source).copied(),
            };
            let Some(whole) = whole else { continue };
            let earlier =
                held.iter().position(|(other, ..)| other == origin).map(|index| held.remove(index).2);
            let rest = without(
                &self.store,
                &earlier.unwrap_or(whole),
                within,
                &self.plan.sources[*source].held_out()?,
            )?;
            held.push((origin.clone(), whole, rest));
        }
        held.retain(|(_, whole, rest)| whole != rest);
        Ok(held)
    }
}
