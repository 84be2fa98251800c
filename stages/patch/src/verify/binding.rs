//! Whether a plan, a work unit and a candidate are all about the same piece of work.

use super::judgement::{Category, Findings};
use super::plan::Plan;
use super::scope::Constraints;
use crate::digest;
use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value;
use std::path::Path;

/// Each field of a plan's `binding`, and where a candidate's manifest states it.
const FIELDS: [(&str, &str); 4] = [
    ("work_unit_id", "/work_unit_id"),
    ("work_unit_version", "/work_unit_version"),
    ("work_unit_digest", "/provenance/work_unit_digest"),
    ("source_revision", "/provenance/source_revision"),
];

#[derive(Deserialize)]
struct Validator {
    id: String,
    required: Option<bool>,
}

/// A document that states no version is read as one of those that are known.
fn is_known(document: &Value, versions: &[&str]) -> bool {
    document.get("schema_version").is_none_or(|stated| versions.iter().any(|version| stated == version))
}

/// Refuses a binding that leaves out a field, which would then go unchecked.
pub fn check_plan(plan: &Plan) -> Result<()> {
    let binding = &plan.document.binding;
    for (field, _) in FIELDS {
        ensure!(binding.is_null() || !binding[field].is_null(), "its `binding` has no `{field}`; add it");
    }
    Ok(())
}

/// The constraints of a work unit, which must be the one that the plan was written for.
pub fn work_unit(plan: &Plan, path: &Path) -> Result<Constraints> {
    let (unit, digest): (Value, _) = digest::read(path).context("the work unit cannot be read")?;
    ensure!(
        is_known(&unit, &["0.1", "0.2"]),
        "the work unit's `schema_version` is {}; this `pipe` knows \"0.1\" and \"0.2\"",
        unit["schema_version"]
    );
    plan.check_bound("work_unit_id", &unit["id"])?;
    plan.check_bound("work_unit_version", &unit["version"])?;
    // A work unit need not name a revision.
    if let Some(revision) = unit.pointer("/provenance/source_revision") {
        plan.check_bound("source_revision", revision)?;
    }
    plan.check_bound("work_unit_digest", &digest.into())?;

    let validators: Option<Vec<Validator>> =
        Option::deserialize(&unit["validators"]).context("the work unit's `validators` cannot be read")?;
    let planned = plan.validators()?;
    for Validator { id, required } in validators.unwrap_or_default() {
        ensure!(
            required == Some(false) || planned.contains(&id),
            "the work unit requires the validator `{id}`; add it to the plan's `required_validator_ids`"
        );
    }
    Constraints::of(&unit)?.with_folders().context("the work unit is rejected")
}

/// How a candidate's manifest shows that it was made for something other than the plan.
pub fn candidate(plan: &Plan, manifest: &Value) -> Result<Findings> {
    let mut findings = Findings::default();
    let mut add = |message: String| findings.add(Category::Provenance, message);
    if !is_known(manifest, &["0.1"]) {
        let stated = &manifest["schema_version"];
        add(format!("the candidate's `schema_version` is {stated}; this `pipe` knows \"0.1\""));
    }
    for (field, place) in FIELDS {
        let (bound, stated) =
            (&plan.document.binding[field], manifest.pointer(place).unwrap_or(&Value::Null));
        if !bound.is_null() && bound != stated {
            add(format!(
                "the candidate's `{field}` is {stated}, but the plan's `binding.{field}` is {bound}"
            ));
        }
    }
    if let Some(expected) = manifest.pointer("/verification_request/expected_validator_ids") {
        for id in plan.validators()? {
            if !expected.as_array().is_some_and(|ids| ids.iter().any(|expected| *expected == id)) {
                add(format!(
                    "the candidate's `expected_validator_ids` lacks `{id}`, which the plan requires"
                ));
            }
        }
    }
    Ok(findings)
}
