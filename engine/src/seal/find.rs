//! What a name on the command line means: the start of an id, a bundle, or nothing at all.

use super::{Archive, Seal};
use crate::language::suggest;
use crate::{Error, Project, Result};
use itertools::Itertools;
use pipe_store::{Access, Digest, Key, SealId};
use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Identified {
    Key(Key),
    Seal(SealId),
    Definition(Digest),
}

impl Identified {
    fn short(self) -> String {
        match self {
            Self::Key(key) => key.short(),
            Self::Seal(id) => id.short(),
            Self::Definition(definition) => definition.short(),
        }
    }
}

/// The one key, seal or definition whose id starts with `name`, among those that are `wanted`.
pub(crate) fn identify(
    archive: &Archive,
    name: &str,
    wanted: impl Fn(&Identified) -> bool,
) -> Result<Option<Identified>> {
    let prefix = name.trim_start_matches("blake3:").to_lowercase();
    if prefix.is_empty() {
        return Ok(None);
    }
    let keys = archive.store.receipts(&prefix)?.into_iter().map(|(key, _)| key).dedup();
    let seals = archive.store.seals()?.into_iter().filter(|id| id.hex().starts_with(&prefix));
    let definitions =
        archive.index.definitions().filter(|definition| definition.hex().starts_with(&prefix)).sorted();
    let all = keys
        .map(Identified::Key)
        .chain(seals.map(Identified::Seal))
        .chain(definitions.map(Identified::Definition));
    all.filter(wanted).at_most_one().map_err(|several| {
        Error::usage(format!("`{name}` is ambiguous"))
            .hint(format!("give more digits, as in {}", several.take(10).map(Identified::short).join(", ")))
    })
}

impl Project {
    /// The seals that a name means: an id, a unique prefix or a bundle. With none, those of the latest run.
    pub(crate) fn seals(&self, name: Option<&str>, access: Access) -> Result<Vec<Seal>> {
        if let Some(path) = name.map(Path::new).filter(|path| path.is_file()) {
            return super::bundle::unpack(&[path.to_owned()], None);
        }
        let archive =
            Archive::new(if access == Access::Write { self.open_existing()? } else { self.open(access)? })?;
        let ids = match name {
            None => self.latest_seals(&archive)?,
            Some(name) => match identify(&archive, name, |found| matches!(found, Identified::Seal(_)))? {
                Some(Identified::Seal(id)) => vec![id],
                _ => {
                    let error =
                        Error::usage(format!("`{name}` is neither a seal in this store nor a bundle"));
                    return Err(error.hint(suggest(name, archive.store.seals()?.iter().map(SealId::short))));
                }
            },
        };
        ids.into_iter().map(|id| archive.seal(id)).collect()
    }

    /// As [`Project::seals`], where one is needed.
    pub(crate) fn seal(&self, name: Option<&str>, access: Access) -> Result<Seal> {
        let mut seals = self.seals(name, access)?;
        if seals.len() > 1 {
            let names =
                seals.iter().map(|seal| format!("{} ({})", seal.id.short(), seal.record.stage)).join(", ");
            tracing::warn!("the latest run has several seals; using the last: {names}");
        }
        seals.pop().ok_or_else(|| Error::usage("there is no such seal"))
    }

    fn latest_seals(&self, archive: &Archive) -> Result<Vec<SealId>> {
        let latest = archive.store.latest(&self.root)?;
        let ids = latest.seals.iter().map(SealId::short).join(", ");
        match &latest.unsealed {
            Some(run) if run.partly => {
                tracing::warn!("the latest run, of `{}`, made only some of its seals", run.pipeline)
            }
            Some(run) => {
                let message = format!("the latest run, of `{}`, made no seal", run.pipeline);
                return Err(if latest.seals.is_empty() {
                    Error::usage(message).hint("run it to completion")
                } else {
                    Error::usage(format!("{message}; an older run sealed {ids}"))
                        .hint("run it to completion, or name the older seal")
                });
            }
            None => {}
        }
        if let Some(other) = latest.borrowed_from.filter(|_| !latest.seals.is_empty()) {
            tracing::warn!(
                "this project has had no run, so pipe uses the latest seal of the project {other}: {ids}"
            );
        }
        if !latest.seals.is_empty() {
            return Ok(latest.seals);
        } else if let ([only], false) = (&archive.store.seals()?[..], latest.has_run) {
            let pipeline = archive.seal(*only)?.record.pipeline;
            tracing::warn!(
                "this project has had no run, so pipe uses the store's only seal, of `{pipeline}`: {}",
                only.short()
            );
            return Ok(vec![*only]);
        }
        Err(Error::usage("no run of this project has sealed a decision")
            .hint("run a pipeline that has a seal, or name one that `pipe log` lists"))
    }
}
