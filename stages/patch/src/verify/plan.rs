//! Evaluator plans.

use crate::digest;
use anyhow::{Result, bail, ensure};
use serde::Deserialize;
use serde_json::{Map, Value};
use std::collections::BTreeSet;
use std::path::Path;

const ADDED_TEXT: &str = "required_added_text";
const ADDED_SUBSTRINGS: &str = "required_added_substrings";
const REMOVED_SUBSTRINGS: &str = "required_removed_substrings";

/// What a `schema_version` means. A row never changes.
pub struct Meaning {
    pub version: &'static str,
    pub verifier: &'static str,
    pub mode: &'static str,
    /// Whether an entry must equal a whole line.
    pub whole_lines: bool,
    /// The list for added lines, then any for removed ones.
    lists: &'static [&'static str],
}

#[rustfmt::skip]
static MEANINGS: [Meaning; 3] = [
    Meaning { version: "0.2", verifier: "0.1.1", mode: "added_line_exact_all", whole_lines: true, lists: &[ADDED_TEXT] },
    Meaning { version: "0.3", verifier: "0.2.0", mode: "added_line_substring_all", whole_lines: false, lists: &[ADDED_SUBSTRINGS] },
    Meaning { version: "0.4", verifier: "0.3.0", mode: "added_and_removed_line_substring_all", whole_lines: false, lists: &[ADDED_SUBSTRINGS, REMOVED_SUBSTRINGS] },
];

#[derive(Deserialize)]
pub struct Document {
    schema_version: String,
    pub backend: Backend,
    #[serde(default)]
    pub binding: Value,
    #[serde(default)]
    required_validator_ids: Value,
    pub candidate_artifact_id: Option<String>,
    #[serde(default)]
    pub verifier: Verifier,
}

#[derive(Deserialize)]
pub struct Backend {
    pub max_candidate_bytes: Option<u64>,
    pub max_log_bytes: Option<u64>,
    #[serde(default)]
    pub required_log_types: Vec<String>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Default, Deserialize)]
pub struct Verifier {
    pub id: Option<String>,
    #[serde(default)]
    pub adapter: Value,
    adapter_version: Option<String>,
}

pub struct Plan {
    pub document: Document,
    pub digest: String,
    pub meaning: &'static Meaning,
    pub added: Vec<String>,
    pub removed: Vec<String>,
}

impl Plan {
    pub fn read(path: &Path) -> Result<Self> {
        let (document, digest): (Document, _) = digest::read(path)?;
        let version = &document.schema_version;
        let Some(meaning) = MEANINGS.iter().find(|meaning| meaning.version == version) else {
            bail!("its `schema_version` is `{version}`; this `pipe` knows 0.2, 0.3 and 0.4");
        };
        if let Some(asked) =
            document.verifier.adapter_version.as_ref().filter(|asked| *asked != meaning.verifier)
        {
            bail!(
                "it asks for verifier {asked}, but a plan of version {version} is judged by {}",
                meaning.verifier
            );
        }
        let lists = &document.backend.rest;
        for name in [ADDED_TEXT, ADDED_SUBSTRINGS, REMOVED_SUBSTRINGS] {
            let belongs = meaning.lists.contains(&name) || !lists.contains_key(name);
            ensure!(
                belongs,
                "`backend.{name}` has no meaning in version {version}, which takes {}",
                meaning.lists.join(" and ")
            );
        }
        let list = |name: &&str| {
            let entries: Vec<String> =
                lists.get(*name).and_then(|list| Vec::deserialize(list).ok()).unwrap_or_default();
            ensure!(
                !entries.is_empty(),
                "version {version} needs `backend.{name}`, a list of texts that is not empty"
            );
            ensure!(
                entries.iter().all(|entry| !entry.is_empty() && !entry.contains('\n')),
                "each entry of `backend.{name}` must be text of one line"
            );
            ensure!(
                BTreeSet::from_iter(&entries).len() == entries.len(),
                "`backend.{name}` repeats an entry"
            );
            Ok(entries)
        };
        let (added, removed) =
            (list(&meaning.lists[0])?, meaning.lists.get(1).map(list).transpose()?.unwrap_or_default());
        Ok(Self { document, digest, meaning, added, removed })
    }

    /// Refuses a plan that was written for another kind of verifier.
    pub fn check_backend(&self) -> Result<()> {
        match self.document.backend.rest.get("type") {
            Some(kind) if kind != "unified_diff" => {
                bail!("its `backend.type` is {kind}; this `pipe` knows only \"unified_diff\"")
            }
            _ => Ok(()),
        }
    }

    /// Refuses a work unit whose `field` is not the one in the plan's `binding`.
    pub fn check_bound(&self, field: &str, found: &Value) -> Result<()> {
        let bound = &self.document.binding[field];
        ensure!(
            !bound.is_null() && bound == found,
            "the plan's `binding.{field}` is {bound}, but the work unit's is {found}; give the work unit that the plan was written for"
        );
        Ok(())
    }

    /// The ids of the validators that it requires.
    pub fn validators(&self) -> Result<BTreeSet<String>> {
        let Ok(ids) = Option::deserialize(&self.document.required_validator_ids) else {
            bail!("the plan's `required_validator_ids` must be a list of texts");
        };
        Ok(ids.unwrap_or_default())
    }
}
