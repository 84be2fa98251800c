//! A candidate's folder: its result manifest, and the files that the manifest vouches for.

use super::judgement::{Category, Findings};
use super::plan::Document;
use crate::{diff, digest};
use serde::Deserialize;
use std::path::Path;

pub const MANIFEST: &str = "result-manifest.json";

#[derive(Deserialize)]
struct Manifest {
    status: String,
    worker: Worker,
    produced_artifacts: Vec<Listed>,
    #[serde(default)]
    logs: Vec<Listed>,
}

#[derive(Deserialize)]
struct Worker {
    id: String,
}

#[derive(Deserialize)]
struct Listed {
    id: Option<String>,
    #[serde(rename = "type")]
    kind: Option<String>,
    locator: String,
    digest: String,
}

pub fn check(folder: &Path, plan: &Document, patch_digest: &str, findings: &mut Findings) {
    let manifest: Manifest = match digest::read(&folder.join(MANIFEST)) {
        Ok((manifest, _)) => manifest,
        Err(error) => return findings.add(Category::Provenance, format!("{MANIFEST} is refused: {error:#}")),
    };
    if manifest.status != "succeeded" {
        findings.add(
            Category::Correctness,
            format!("the worker's status is `{}`, not `succeeded`", manifest.status),
        );
    }
    if plan.verifier.id.as_ref() == Some(&manifest.worker.id) {
        findings.add(
            Category::Policy,
            format!("the worker `{}` is also the plan's verifier", manifest.worker.id),
        );
    }
    let wanted = plan.candidate_artifact_id.as_deref().unwrap_or_default();
    match &manifest
        .produced_artifacts
        .iter()
        .filter(|artifact| artifact.id.as_deref() == Some(wanted))
        .collect::<Vec<_>>()[..]
    {
        [artifact] if artifact.digest == patch_digest => {}
        [artifact] => findings.add(
            Category::Provenance,
            format!("the patch is {patch_digest}, but `{wanted}` is {}", artifact.digest),
        ),
        all => findings.add(
            Category::Provenance,
            format!("{} artifacts have the id `{wanted}`, where one must", all.len()),
        ),
    }
    for kind in &plan.backend.required_log_types {
        let count = manifest.logs.iter().filter(|log| log.kind.as_ref() == Some(kind)).count();
        if count != 1 {
            findings
                .add(Category::Provenance, format!("{count} logs have the type `{kind}`, where one must"));
        }
    }
    let artifacts = manifest.produced_artifacts.iter().map(|artifact| (artifact, None));
    for (Listed { locator, digest, .. }, limit) in
        artifacts.chain(manifest.logs.iter().map(|log| (log, plan.backend.max_log_bytes)))
    {
        if !diff::is_safe(locator.trim_start_matches("./")) {
            findings.add(Category::Scope, format!("the locator `{locator}` leaves the candidate's folder"));
            continue;
        }
        let size = folder.join(locator).metadata().map_or(0, |file| file.len());
        if let Some(limit) = limit.filter(|&limit| size > limit) {
            findings.add(
                Category::Policy,
                format!("the log `{locator}` has {size} bytes, over `max_log_bytes` of {limit}"),
            );
            continue;
        }
        match std::fs::read(folder.join(locator)).map(|bytes| digest::of_bytes(&bytes)) {
            Ok(found) if found == *digest => {}
            Ok(found) => {
                findings.add(Category::Provenance, format!("`{locator}` is {found}, not the stated {digest}"))
            }
            Err(_) => {
                findings.add(Category::Provenance, format!("`{locator}` is not a file of the candidate's"))
            }
        }
    }
}
