//! Resolving `[source.NAME]`.

use super::{Location, Source};
use crate::language::Scope;
use crate::manifest::{Declared, Item, ManifestError, Pipeline};
use crate::paths::{Globs, normalise};
use std::path::Path;

pub(crate) const KEYS: &[&str] =
    &["path", "stage", "url", "sha256", "git", "rev", "holdout", "holdout_uses", "snapshot", "about"];

/// `moved` is where it lies instead: by `--source`, or as a seal states.
pub(crate) fn resolve(
    root: &Path,
    pipeline: &Pipeline,
    name: &str,
    moved: Option<&Location>,
) -> Result<Source, ManifestError> {
    let declared: &Declared = &pipeline.declared[name];
    let (item, scope) =
        (declared.item.only(KEYS)?, Scope::new(vec![("params", declared.namespace.params.clone())]));
    let folder = pipeline.texts.file(declared.span.file).folder();
    let snapshot = item.get("snapshot").map_or(Ok(true), |item| item.flag(&scope))?;
    let at = |path: &Path| {
        let path = normalise(path);
        Location::Path { path: path.strip_prefix(root).unwrap_or(&path).to_owned(), snapshot }
    };
    let digits = |key: &str, lengths: &[usize], what: &str| {
        let given = item
            .get(key)
            .ok_or_else(|| ManifestError::new(declared.span, format!("this source needs `{key}`: {what}")))?;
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
        [("path", path)] => {
            let text = path.text(&scope)?;
            match (Path::new(&text).strip_prefix("~"), std::env::home_dir()) {
                (Ok(inside), Some(home)) if home.is_absolute() => at(&crate::paths::real(&home).join(inside)),
                (Ok(_), _) if moved.is_none() => {
                    return Err(path.error("there is no home folder for `~` to mean").hint("set HOME"));
                }
                _ => at(&folder.join(text)),
            }
        }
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
                crate::paths::relative(&normalise(&folder.join(url)), root)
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
    let place = match (moved, written) {
        (Some(Location::Path { path, .. }), _) => at(path),
        _ if declared.bound.is_some() => Location::Stage,
        // The way to a repository on disk turns on where the project lay.
        (Some(Location::Git { url, .. }), Location::Git { url: local, rev }) if !local.contains(':') => {
            Location::Git { url: url.clone(), rev }
        }
        (_, written) => written,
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

/// The path that `--source` gives, which must exist: what is absent could be taken from a seal instead.
pub(crate) fn given_path(name: &str, path: &Path) -> crate::Result<std::path::PathBuf> {
    match std::path::absolute(path) {
        Ok(absolute) if absolute.exists() => Ok(absolute),
        _ => Err(crate::Error::usage(format!("--source {name}: {} does not exist", path.display()))
            .hint("give a path relative to the current folder")),
    }
}
