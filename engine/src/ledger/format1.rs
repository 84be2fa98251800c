//! A pipeline's definition as format 1 hashed it, by which the freezes of that format are recognised.

use crate::bind::Binder;
use crate::plan::format1::{OldTask, tasks};
use crate::plan::{Layout, Location, Origin, SourceId};
use crate::{Result, stored};
use foldhash::HashSet;
use pipe_store::Digest;
use serde_json::json;

#[derive(Clone, Copy)]
pub(crate) struct OldDefinition {
    pub digest: Digest,
    /// Whether it leaves out something that could change a result. Then it vouches for no new result.
    pub partial: bool,
}

pub(super) fn define(layout: &Layout, binder: &mut Binder) -> Result<OldDefinition> {
    let (mut text, mut partial) = (String::from("pipe definition 1\n"), false);
    let mut read = HashSet::<SourceId>::default();
    for (index, old) in tasks(layout)?.into_iter().enumerate() {
        let OldTask { task, after, text: written, .. } = old;
        if !old.needed {
            partial |= task.is_seal() || task.links().any(|link| link.holdout().is_some());
            continue;
        }
        partial |= old.partial;
        if !layout.recipes.by_name.is_empty() || !task.unkeyed.is_empty() {
            // That format had neither, so none of its freezes is of such a pipeline.
            text += "later keys\n";
        }
        let files = match binder.files(layout, &task) {
            // That format did the same, which is why such a definition is partial.
            Err(_) if old.partial => Default::default(),
            files => files?,
        };
        read.extend(task.links().filter_map(|link| link.origin.source()));
        let stored::Task {
            name, cell, mut action, env, write, probes, sandbox, inputs, outputs, axes, ..
        } = task.into();
        if let stored::Action::Seal { gates, .. } = &mut action {
            gates.iter_mut().for_each(|gate| gate.about.clear());
        }
        let line = json!([
            index, name, cell, action, env, write, probes, sandbox, files, inputs, outputs, after, axes,
            written
        ]);
        text += &format!("{line}\n");
    }
    for (id, source) in layout.sources.iter_enumerated() {
        let content = match &source.place {
            Location::Path { .. } if read.contains(&id) => json!(binder.root(layout, &Origin::Source(id))?),
            Location::Url { sha256: content, .. } | Location::Git { rev: content, .. } => json!(content),
            _ => json!(null),
        };
        text += &format!("{}\n", json!([source.name, content, source.holdout, source.holdout_uses]));
    }
    Ok(OldDefinition { digest: Digest::of(text.as_bytes()), partial })
}
