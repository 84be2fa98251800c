//! The paths that a patch may change.

use super::judgement::{Category, Findings};
use anyhow::{Context, Result, ensure};
use globset::{Glob, GlobSet};
use pipe_builtin::Invalid;
use serde::Deserialize;
use serde_json::Value;
use std::collections::BTreeSet;

#[derive(Default, Deserialize)]
pub struct Constraints {
    pub allowed_paths: Option<Vec<String>>,
    pub forbidden_paths: Option<Vec<String>>,
}

fn globs(patterns: Option<&Vec<String>>) -> Result<Option<GlobSet>, globset::Error> {
    patterns
        .map(|patterns| GlobSet::new(patterns.iter().map(|p| Glob::new(p)).collect::<Result<Vec<_>, _>>()?))
        .transpose()
}

/// An entry as a patch would spell it: from the root, with no `./` and no `/` at either end.
fn from_root(entry: &str) -> Result<String> {
    let parts: Vec<&str> = entry.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    ensure!(
        !entry.is_empty() && !parts.contains(&".."),
        "the entry `{entry}` can match no path; write it from the repository's root, with no `..`"
    );
    Ok(if parts.is_empty() { "*".to_owned() } else { parts.join("/") })
}

impl Constraints {
    /// The same, with each entry that names a folder as globs for what is in it. An entry that could name a file
    /// or a folder forbids both, but allows only the file.
    pub fn with_folders(&self) -> Result<Self> {
        let mut allowed = Vec::new();
        for entry in self.allowed_paths.iter().flatten() {
            let path = from_root(entry).context("in `allowed_paths`")?;
            let is_folder = entry.ends_with('/') && !entry.trim_matches(['.', '/']).is_empty();
            allowed.push(if is_folder { format!("{path}/*") } else { path });
        }
        let mut forbidden = Vec::new();
        for entry in self.forbidden_paths.iter().flatten() {
            let path = from_root(entry).context("in `forbidden_paths`")?;
            forbidden.extend([format!("{path}/*"), path]);
        }
        Ok(Self {
            allowed_paths: self.allowed_paths.is_some().then_some(allowed),
            forbidden_paths: Some(forbidden),
        })
    }

    pub fn of(work_unit: &Value) -> Result<Self> {
        let constraints = Option::deserialize(&work_unit["constraints"])
            .context("the work unit's `constraints` cannot be read")?;
        Ok(constraints.unwrap_or_default())
    }

    /// Refuses a glob that cannot be read.
    pub fn check(&self) -> Result<(), Invalid> {
        let lists = [("allowed_paths", &self.allowed_paths), ("forbidden_paths", &self.forbidden_paths)];
        lists.into_iter().try_for_each(|(field, list)| {
            globs(list.as_ref()).map(drop).map_err(|e| Invalid::new(field, e.to_string()))
        })
    }

    pub fn judge(&self, paths: &BTreeSet<String>, findings: &mut Findings) -> Result<()> {
        let allowed = globs(self.allowed_paths.as_ref())?;
        let forbidden = globs(self.forbidden_paths.as_ref())?;
        for path in paths {
            if forbidden.as_ref().is_some_and(|globs| globs.is_match(path)) {
                findings.add(Category::Scope, format!("`{path}` matches `forbidden_paths`"));
            } else if allowed.as_ref().is_some_and(|globs| !globs.is_match(path)) {
                findings.add(Category::Scope, format!("`{path}` matches none of `allowed_paths`"));
            }
        }
        Ok(())
    }
}
