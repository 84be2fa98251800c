//! `pipe freeze` and `pipe retract`.

use super::{Seal, burned, freeze_of};
use crate::plan::{Action, Location, Origin, Plan};
use crate::run::{Purpose, Walk};
use crate::{Error, Observer, Project, Request, Result};
use itertools::Itertools;
use pipe_store::{Access, Act, Digest, Store, Subject};
use serde_json::json;

impl Walk<'_> {
    /// The digest of all that decides what a pipeline computes and how it is judged. It leaves out what
    /// only says how to run it, such as `resources`, so that mending that does not cost a holdout.
    pub(crate) fn define(&mut self) -> Result<Digest> {
        let mut text = String::from("pipe definition 1\n");
        let mut add = |value: serde_json::Value| text += &format!("{value}\n");
        let (needed, mut read) = (self.plan.needed(&[])?, Vec::new());
        for index in (0..needed.len()).filter(|&index| needed[index]) {
            let task = self.plan.tasks[index].clone();
            let files = self
                .binder
                .files(&self.plan, index)
                .or_else(|e| if task.open.is_some() { Ok(Default::default()) } else { Err(e) })?;
            let mut action = task.action.clone();
            if let Action::Seal { gates, .. } = &mut action {
                gates.iter_mut().for_each(|gate| gate.about.clear());
            }
            let crate::plan::Task {
                name,
                cell,
                env,
                write,
                probes,
                sandbox,
                inputs,
                outputs,
                after,
                axes,
                open,
                ..
            } = &*task;
            add(json!([
                index, name, cell, action, env, write, probes, sandbox, files, inputs, outputs, after, axes,
                open
            ]));
            read.extend(task.links().filter_map(|link| match link.origin {
                Origin::Source(source) | Origin::Holdout(source) => Some(source),
                Origin::Output(..) => None,
            }));
        }
        for (index, source) in self.plan.sources.iter().enumerate() {
            let content = match &source.place {
                Location::Path { .. } if read.contains(&index) => {
                    json!(self.binder.root(&self.plan, &Origin::Source(index))?)
                }
                Location::Url { sha256: content, .. } | Location::Git { rev: content, .. } => json!(content),
                _ => json!(null),
            };
            add(json!([source.name, content, source.holdout, source.holdout_uses]));
        }
        Ok(Digest::of(text.as_bytes()))
    }
}

impl Project {
    /// Records the pipeline's definition, unless it is on record already.
    pub fn freeze(&self, request: &Request, observe: Observer) -> Result<Digest> {
        let plan = Plan::resolve(self, &request.file, &request.overrides)?;
        let mut walk = Walk::new(plan, self.open(Access::Write)?, request, Purpose::Look, observe)?;
        let definition = walk.define()?;
        walk.binder.save();
        walk.store.append(&walk.plan.pipeline.name, |ledger| match burned(ledger, definition) {
            Some(reason) => Err(Error::refused(format!("this definition was retracted for good: {reason}"))
                .hint("freeze one that differs")),
            None => Ok(freeze_of(ledger, definition).is_none().then_some(Act::Freeze { definition })),
        })?;
        Ok(definition)
    }

    /// Withdraws the result of a key, a seal or a definition. Gives its kind and whole id.
    pub fn retract(&self, id: &str, reason: &str) -> Result<(&'static str, String)> {
        let (store, prefix) = (self.open_existing()?, id.trim_start_matches("blake3:").to_lowercase());
        if reason.trim().is_empty() {
            return Err(Error::usage("a retraction needs a reason"));
        }
        let mut found = Vec::new();
        for key in store.receipts(&prefix)?.into_iter().map(|(key, _)| key).dedup() {
            let subject =
                store.outcome(key)?.map(|outcome| Subject::Result { key, receipt: outcome.receipt });
            found.extend(subject.map(|subject| ("result", key.to_string(), subject, None)));
        }
        for id in store.seals()?.into_iter().filter(|id| id.hex().starts_with(&prefix)) {
            let record = Seal::load(store.clone(), id)?.record;
            found.push((
                "seal",
                id.to_string(),
                Subject::Seal { id, basis: record.basis() },
                Some(record.pipeline),
            ));
        }
        for (_, line) in store.ledger()?.lines() {
            if let Act::Freeze { definition } = line.act
                && definition.hex().starts_with(&prefix)
            {
                found.push((
                    "definition",
                    definition.to_string(),
                    Subject::Definition(definition),
                    Some(line.pipeline.clone()),
                ));
            }
        }
        let (kind, whole, subject, pipeline) =
            match found.into_iter().unique_by(|found| found.1.clone()).at_most_one() {
                Ok(Some(one)) if prefix.len() >= 4 => one,
                Ok(None) => {
                    return Err(Error::usage(format!("`{id}` is no key, seal or definition in this store"))
                        .hint("`pipe log` and `pipe status --json` list them"));
                }
                _ => {
                    return Err(
                        Error::usage(format!("`{id}` could mean several things")).hint("give more digits")
                    );
                }
            };
        let pipeline = pipeline.map_or_else(|| pipeline_of(&store, &subject), Ok)?;
        store.append::<Error>(&pipeline, |ledger| {
            let act = Act::Retract { subject: subject.clone(), reason: reason.to_owned() };
            Ok(ledger.retraction(|other| *other == subject).is_none().then_some(act))
        })?;
        Ok((kind, whole))
    }
}

/// The pipeline whose latest run has a result.
fn pipeline_of(store: &Store, subject: &Subject) -> Result<String> {
    let has = |run: &pipe_store::Run| {
        run.tasks
            .iter()
            .chain(&run.earlier)
            .any(|(_, k)| matches!(subject, Subject::Result { key, .. } if key == k))
    };
    Ok(store.runs()?.into_iter().find(|(_, run)| has(run)).map(|(pipeline, _)| pipeline).unwrap_or_default())
}
