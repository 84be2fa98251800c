//! The view Seals.

use crate::fields::Fields;
use crate::reply::{HTML, Reply};
use itertools::Itertools;
use pipe_engine::{Error, Project, Result};
use pipe_store::SealId;
use serde_json::json;

pub fn list(project: &Project) -> Result<Reply> {
    let seals = project.history()?.seals.into_iter().map(|dated| {
        let seal = dated.seal;
        json!({
            "id": seal.id, "time": dated.time, "pipeline": seal.pipeline, "stage": seal.stage,
            "verdict": seal.verdict, "registration": seal.registration, "retracted": seal.retracted,
        })
    });
    Reply::json(&seals.collect_vec())
}

pub fn report(project: &Project, fields: &Fields) -> Result<Reply> {
    // A whole id, since other names of seals may be paths.
    let id: SealId = fields.parsed("id")?.ok_or_else(|| Error::usage("the address lacks `id`"))?;
    let cannot = |error| Error::failure(format!("cannot write the report in a temporary folder: {error}"));
    let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
    let folder = tempfile::Builder::new().permissions(private).tempdir().map_err(cannot)?;
    let path = folder.path().join("report.html");
    project.report(Some(&id.hex()), &path)?;
    Ok(Reply::new(HTML, std::fs::read(path).map_err(cannot)?))
}
