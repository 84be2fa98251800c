//! The keys that a plan may have. Any other could be a misspelt rule, which would go unchecked.

use crate::digest;
use anyhow::{Result, ensure};
use serde_json::Value;
use std::path::Path;

const PLAN: &[&str] = &[
    "schema_version",
    "id",
    "binding",
    "visibility",
    "execution_mode",
    "verifier",
    "required_validator_ids",
    "candidate_artifact_id",
    "backend",
    "policy",
    "extensions",
];
const BACKEND: &[&str] = &[
    "type",
    "max_candidate_bytes",
    "max_log_bytes",
    "required_log_types",
    "required_added_text",
    "required_added_substrings",
    "required_removed_substrings",
    "require_nonempty_patch",
    "verify_log_digests",
];
const VERIFIER: &[&str] = &["id", "type", "adapter", "adapter_version"];

pub fn check(plan: &Path) -> Result<()> {
    let (plan, _): (Value, _) = digest::read(plan)?;
    let tables = [
        ("", &plan, PLAN),
        ("backend.", &plan["backend"], BACKEND),
        ("verifier.", &plan["verifier"], VERIFIER),
    ];
    for (prefix, table, known) in tables {
        for (key, _) in table.as_object().into_iter().flatten() {
            ensure!(
                known.contains(&key.as_str()),
                "`{prefix}{key}` is not known, and would be ignored; correct it to one of {}, or move it to `extensions`",
                known.join(", ")
            );
        }
    }
    Ok(())
}
