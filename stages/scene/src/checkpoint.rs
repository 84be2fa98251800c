//! What the stages that study a checkpoint share: opening it, and the head of their reports.

use crate::collection::{Collection, Place, files};
use anyhow::{Context, Result, ensure};
use pipe_builtin::{Input, Invalid, Task};
use pipe_model::{Config, Evidence, Fields, Precision, Session, Weights};
use serde::Serialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use std::path::{Path, PathBuf};

pub const INPUTS: &[Input] = &[
    Input::required("checkpoint", "a checkpoint, or a folder of them"),
    Input::required("scenes", "a collection"),
    Input::required("windows", "from `scene.windows`"),
];

pub fn check_samples(samples: usize) -> Result<(), Invalid> {
    (1..=4096)
        .contains(&samples)
        .then_some(())
        .ok_or_else(|| Invalid::new("samples", "must be from 1 to 4096"))
}

/// A checkpoint on the task's device, with the windows on which to study it.
pub struct Study {
    pub config: Config,
    pub session: Box<dyn Session>,
    pub collection: Collection,
    pub places: Vec<Place>,
    named: Value,
}

impl Study {
    pub fn open(task: &Task, index: i64) -> Result<Self> {
        let (weights, sha256) = read(&pick(task.input("checkpoint")?, index)?)?;
        let collection = Collection::open(task.input("scenes")?)?;
        Ok(Self {
            session: pipe_model::open(task.backend, &weights, None, Precision::F32)?,
            places: collection.places(task.input("windows")?)?,
            collection,
            named: json!({ "step": weights.step, "sha256": sha256, "model": weights.config }),
            config: weights.config,
        })
    }

    pub fn predict(&self, evidence: &Evidence) -> Result<Fields> {
        let fields = self.session.predict(evidence)?;
        let finite = fields.density_logit.iter().chain(&fields.colour).all(|value| value.is_finite());
        ensure!(finite, "the checkpoint predicts numbers that are not finite; its training diverged");
        Ok(fields)
    }

    /// `body`, after the checkpoint, the parameters, and whether the data is generated.
    pub fn report(&self, parameters: &impl Serialize, body: Value) -> Value {
        let data = self.collection.kind_of_data(&self.places);
        let mut report = json!({ "checkpoint": self.named, "parameters": parameters, "data": data });
        body.as_object().into_iter().flatten().for_each(|(key, value)| report[key] = value.clone());
        report
    }
}

fn read(path: &Path) -> Result<(Weights, String)> {
    let bytes = files::bytes(path)?;
    let weights =
        Weights::from_bytes(&bytes).with_context(|| format!("{} is not a checkpoint", files::name(path)))?;
    Ok((weights, hex::encode(Sha256::digest(&bytes))))
}

/// Takes one of a folder's checkpoints in the order of their steps, counting as Python does.
fn pick(path: &Path, index: i64) -> Result<PathBuf> {
    let mut found = Vec::new();
    for entry in walkdir::WalkDir::new(path).max_depth(1).sort_by_file_name() {
        let entry = entry?;
        if entry.path().is_file()
            && (entry.depth() == 0 || entry.path().extension().is_some_and(|e| e == "safetensors"))
        {
            found.push((if entry.depth() == 0 { 0 } else { read(entry.path())?.0.step }, entry.into_path()));
        }
    }
    found.sort();
    let (count, name) = (found.len(), files::name(path));
    let at =
        usize::try_from(if index < 0 { index + count as i64 } else { index }).ok().filter(|&at| at < count);
    let at = at.with_context(|| {
        format!("`index = {index}` is out of range: {name} holds {count} .safetensors checkpoints")
    })?;
    Ok(found.swap_remove(at).1)
}
