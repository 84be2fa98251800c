//! A judgement in IDKMesh's format VerificationResult 0.1.

use super::candidate::MANIFEST;
use super::judgement::{Category, Finding, Judgement, NOTE};
use super::plan::Plan;
use crate::digest;
use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};
use std::num::NonZeroU64;
use std::path::Path;

/// The validators whose work `patch.verify` does.
pub const VALIDATORS: [&str; 2] = ["result-manifest-schema", "independent-review"];

/// The key under `extensions` that holds the usual summary.
pub const EXTENSION: &str = "pipe.patch.verify";

/// The format demands two times, and an output may hold none.
const NO_TIME: &str = "1970-01-01T00:00:00Z";

/// What ResultManifest 0.1 requires.
const MANIFEST_FIELDS: [&str; 16] = [
    "schema_version",
    "id",
    "work_unit_id",
    "work_unit_version",
    "attempt",
    "worker",
    "status",
    "started_at",
    "finished_at",
    "produced_artifacts",
    "logs",
    "metrics",
    "resources",
    "self_report",
    "provenance",
    "verification_request",
];

#[derive(Deserialize)]
struct Attempt {
    id: String,
    attempt: NonZeroU64,
    worker: Worker,
}

#[derive(Deserialize)]
struct Worker {
    id: String,
}

#[derive(Deserialize)]
struct Binding {
    work_unit_id: String,
    work_unit_version: NonZeroU64,
    work_unit_digest: String,
    source_revision: String,
}

/// One validator's verdict.
fn check(id: &str, kind: &str, status: &str, summary: &str, evidence: &[&str]) -> Value {
    json!({ "id": id, "type": kind, "required": true, "status": status, "summary": summary, "evidence_ids": evidence })
}

/// A sentence for each field that the manifest's schema requires and it lacks.
fn missing_fields(manifest: &Value) -> Vec<String> {
    let missing = MANIFEST_FIELDS.iter().filter(|field| manifest[field].is_null());
    missing.map(|field| format!("the manifest has no `{field}`")).collect()
}

fn checks(plan: &Plan, judgement: &Judgement, manifest: &Value) -> Result<Vec<Value>> {
    let [schema, review] = VALIDATORS;
    let status = |passes: bool| if passes { "passed" } else { "failed" };
    let mut faults = missing_fields(manifest);
    faults.extend(super::binding::candidate(plan, manifest)?.0.into_iter().map(|finding| finding.message));
    let summary = match faults.is_empty() {
        true => "The manifest has each required field, and names the plan's work unit.".to_owned(),
        false => faults.join("; "),
    };
    let about_review =
        "The digests of the candidate's files, the paths of its patch, and the plan's lists of lines.";
    let mut checks = vec![
        check(schema, "schema", status(faults.is_empty()), &summary, &["manifest"]),
        check(review, "review", status(judgement.passes()), about_review, &["patch", "plan"]),
    ];
    for id in plan.validators()?.iter().filter(|id| !VALIDATORS.contains(&id.as_str())) {
        checks.push(check(id, "other", "skipped", "patch.verify does not run this validator.", &[]));
    }
    Ok(checks)
}

pub fn of(plan: &Plan, mut judgement: Judgement, candidate: &Path) -> Result<Value> {
    let needs = || format!("a VerificationResult needs the `id`, `attempt` and `worker.id` of {MANIFEST}");
    let (manifest, manifest_digest): (Value, _) =
        digest::read(&candidate.join(MANIFEST)).with_context(needs)?;
    let attempt: Attempt = serde_path_to_error::deserialize(&manifest).with_context(needs)?;
    let binding: Binding = serde_path_to_error::deserialize(&plan.document.binding)
        .context("the plan's `binding` cannot be read")?;
    let verifier = plan.document.verifier.id.as_deref().unwrap_or("pipe");
    let adapter = plan.document.verifier.adapter.as_str().unwrap_or("patch.verify");
    for (field, text) in [
        ("the candidate's `id`", &*attempt.id),
        ("the candidate's `worker.id`", &attempt.worker.id),
        ("the plan's `binding.work_unit_id`", &binding.work_unit_id),
        ("the plan's `binding.source_revision`", &binding.source_revision),
        ("the plan's `verifier.id`", verifier),
        ("the plan's `verifier.adapter`", adapter),
    ] {
        ensure!(!text.is_empty(), "{field} is empty, and a VerificationResult must name it");
    }

    let checks = checks(plan, &judgement, &manifest)?;
    // Only now, since they fail the check of the schema and not the review.
    for message in missing_fields(&manifest) {
        judgement.findings.add(Category::Provenance, message);
    }
    let any = |status: &str| checks.iter().any(|check| check["status"] == status);
    let (status, recommendation) = if any("failed") {
        ("failed", "reject_candidate")
    } else if any("skipped") {
        ("inconclusive", "insufficient_evidence")
    } else {
        ("passed", "accept_candidate")
    };
    let rejections = judgement.findings.0.iter().map(|Finding { category, message }| {
        json!({ "severity": "high", "category": category, "summary": message })
    });
    let warnings = judgement.warnings.iter();
    let warnings = warnings.map(|text| json!({ "severity": "info", "category": "other", "summary": text }));
    let evidence = |id: &str, locator: &str, digest: &str| json!({ "id": id, "type": "artifact_hash", "locator": locator, "digest": digest });
    let mut summary = judgement.summary(plan);
    summary["status"] = status.into();
    summary["recommendation"] = recommendation.into();
    let id = digest::of_bytes(format!("{manifest_digest}{summary}").as_bytes())
        .replace("sha256:", "verification/");
    Ok(json!({
        "schema_version": "0.1",
        "id": id,
        "result_manifest_id": attempt.id,
        "work_unit_id": binding.work_unit_id,
        "work_unit_version": binding.work_unit_version,
        "attempt": attempt.attempt,
        "verifier": { "id": verifier, "type": "system", "adapter": adapter, "adapter_version": plan.meaning.verifier },
        "independence": {
            "independent_from_worker": verifier != attempt.worker.id,
            "worker_id_observed": attempt.worker.id,
            "shared_model_family": false,
            "shared_runtime": false,
            "correlation_notes": "The verifier uses no model and runs none of the candidate's code. Only the ids are compared.",
        },
        "status": status,
        "started_at": NO_TIME,
        "finished_at": NO_TIME,
        "checks": checks,
        "evidence": [
            evidence("manifest", MANIFEST, &manifest_digest),
            evidence("patch", "input:patch", &judgement.patch_digest),
            evidence("plan", "input:plan", &plan.digest),
        ],
        "findings": rejections.chain(warnings).collect::<Vec<_>>(),
        "metrics": {
            "changed_paths": judgement.paths.len(),
            "added_matched": judgement.added.matched,
            "added_required": judgement.added.required,
            "removed_matched": judgement.removed.matched,
            "removed_required": judgement.removed.required,
        },
        "resources": { "wall_seconds": 0 },
        "provenance": {
            "result_manifest_digest": manifest_digest,
            "work_unit_digest": binding.work_unit_digest,
            "source_revision": binding.source_revision,
            "verifier_config_digest": plan.digest,
            "environment": { "tool_versions": { "pipe patch.verify": "2" } },
        },
        "decision_support": {
            "recommendation": recommendation,
            "confidence": if status == "inconclusive" { 0 } else { 1 },
            "rationale": format!("The confidence is only that the plan's rules were followed. {NOTE}"),
        },
        "extensions": { EXTENSION: summary },
    }))
}
