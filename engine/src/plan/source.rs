//! Resolving `[source.NAME]`.

use super::{Location, Named, Origin, Plan, Source, Step};
use crate::language::{Scope, suggest};
use crate::manifest::{Declared, Item, ManifestError, Overrides, Role};
use crate::paths::{Globs, join, normalise};
use std::path::Path;

pub(crate) const KEYS: &[&str] =
    &["path", "stage", "url", "sha256", "git", "rev", "holdout", "holdout_uses", "snapshot", "about"];

impl Plan<'_> {
    pub(super) fn check_rebound(&self, overrides: &Overrides) -> Result<(), ManifestError> {
        let sources =
            || self.pipeline.declared.iter().filter(|(_, d)| d.role == Role::Source).map(|(name, _)| name);
        match overrides.sources.iter().find(|(name, _)| !sources().any(|known| known == name)) {
            Some((name, _)) => Err(ManifestError::unplaced(format!("--source: unknown source `{name}`"))
                .hint(suggest(name, sources()))),
            None => Ok(()),
        }
    }

    pub(super) fn source(
        &self,
        name: &str,
        declared: &Declared,
        overrides: &Overrides,
    ) -> Result<Source, ManifestError> {
        let (item, scope) =
            (declared.item.only(KEYS)?, Scope::new(vec![("params", declared.namespace.params.clone())]));
        let folder = self.pipeline.texts.file(declared.span.file).folder();
        let snapshot = item.get("snapshot").map_or(Ok(true), |item| item.flag(&scope))?;
        let at = |path: &Path| {
            let path = normalise(path);
            Location::Path {
                path: path.strip_prefix(&self.project.root).unwrap_or(&path).to_owned(),
                snapshot,
            }
        };
        let digits = |key: &str, lengths: &[usize], what: &str| {
            let given = item.get(key).ok_or_else(|| {
                ManifestError::new(declared.span, format!("this source needs `{key}`: {what}"))
            })?;
            let text = given.text(&scope)?.to_lowercase();
            let fits = lengths.contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit());
            if fits { Ok(text) } else { Err(given.error(format!("expected {what}"))) }
        };
        for (key, owner) in [("sha256", "url"), ("rev", "git")] {
            if let (Some(stray), None) = (item.field(key), item.get(owner)) {
                return Err(ManifestError::new(stray.span, format!("`{key}` goes with `{owner}`")));
            }
        }
        let kinds: Vec<(&str, &Item)> =
            ["path", "stage", "url", "git"].iter().filter_map(|k| Some((*k, item.get(k)?))).collect();
        let written = match kinds[..] {
            [("path", path)] => at(&folder.join(path.text(&scope)?)),
            [("stage", _)] => Location::Stage,
            [("url", url)] => Location::Url {
                url: url.text(&scope)?,
                sha256: digits("sha256", &[64], "the file's SHA-256, in 64 digits")?,
            },
            [(_, url)] => {
                let url = url.text(&scope)?;
                let url = if url.contains(':') {
                    url
                } else {
                    crate::paths::relative(&normalise(&folder.join(url)), &self.project.root)
                };
                Location::Git {
                    url,
                    rev: digits("rev", &[40, 64], "a full commit id, since a branch or tag can move")?,
                }
            }
            [] if declared.bound.is_some() => Location::Stage,
            _ => {
                return Err(ManifestError::new(
                    declared.span,
                    "a source has exactly one of `path`, `stage`, `url` and `git`",
                ));
            }
        };
        let place = match overrides.sources.iter().rfind(|(rebound, _)| rebound == name) {
            Some((_, path)) => at(&std::env::current_dir().unwrap_or_default().join(path)),
            None if declared.bound.is_some() => Location::Stage,
            None => written,
        };
        let mut holdout = Vec::new();
        for (glob, span) in item.get("holdout").map_or(Ok(Vec::new()), |item| item.texts(&scope))? {
            // A pattern that can match nothing would leave the holdout in plain view.
            if crate::paths::inner(&glob).is_none() || glob.starts_with('!') {
                return Err(ManifestError::new(
                    span,
                    "a holdout pattern is a path inside the source, such as `test/**`",
                ));
            }
            Globs::new([&glob]).map_err(|message| ManifestError::new(span, message))?;
            holdout.push(glob);
        }
        let holdout_uses = item.get("holdout_uses").map_or(Ok(1), |item| item.count(&scope, 1))?;
        Ok(Source { name: name.to_owned(), place, holdout, holdout_uses })
    }

    /// Checks the reference of each source that has one, and gives what they hold out.
    pub(super) fn check_sources(&self) -> Result<Vec<(usize, Origin, String)>, ManifestError> {
        let mut held = Vec::new();
        for (index, named) in self.named.iter().enumerate() {
            let Named::Source(source) = *named else { continue };
            let Some(target) = self.behind(index, 0)? else { continue };
            let Source { place, holdout, .. } = &self.sources[source];
            for item in target.items.into_iter().filter(|_| *place == Location::Stage && !holdout.is_empty())
            {
                let paths = item
                    .link
                    .steps
                    .iter()
                    .filter_map(|s| if let Step::Path(path) = s { Some(path) } else { None });
                held.push((
                    source,
                    item.link.origin.clone(),
                    paths.fold(String::new(), |all, path| join(&all, path)),
                ));
            }
        }
        Ok(held)
    }
}
