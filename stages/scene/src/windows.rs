//! `scene.windows`: lists the windows that later stages share.

use crate::collection::{Collection, FRAMES, Place};
use anyhow::{Result, ensure};
use pipe_builtin::{Builtin, Input, Output, Task};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use std::num::NonZeroUsize;

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Windows {
    /// The frames between one window's start and the next.
    stride: NonZeroUsize,
    /// Exactly this many of each scene: those with the lowest SHA-256 of `SALT:SCENE_ID:START`. Without it, all.
    per_scene: Option<NonZeroUsize>,
    /// At most this many in all, by the same hash.
    limit: Option<NonZeroUsize>,
    /// Text that is mixed into the hash. Change it for a different selection.
    salt: String,
    /// Whether no window's target may be another's context, as `scene.export` needs. The stride then grows to its
    /// first multiple that is 6 or more.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    disjoint: bool,
}

impl Default for Windows {
    fn default() -> Self {
        Self {
            stride: NonZeroUsize::MIN,
            per_scene: None,
            limit: None,
            salt: "v6-surface-audit".into(),
            disjoint: false,
        }
    }
}

impl Builtin for Windows {
    const NAME: &'static str = "scene.windows";
    const ABOUT: &'static str = "Lists windows of six frames: four context views, then two targets";
    const INPUTS: &'static [Input] = &[Input::required("scenes", "a collection")];

    fn outputs() -> Vec<Output> {
        vec![Output::new("windows", "windows.json", "a list of `scene` and `start`")]
    }

    fn run(self, task: &Task) -> Result<()> {
        let hash = |place: &Place| {
            <[u8; 32]>::from(Sha256::digest(format!("{}:{}:{}", self.salt, place.scene, place.start)))
        };
        let stride =
            if self.disjoint { FRAMES.next_multiple_of(self.stride.get()) } else { self.stride.get() };
        let mut places = Vec::new();
        for (id, scene) in &Collection::open(task.input("scenes")?)?.scenes {
            let frames = scene.manifest.frames.len();
            let starts = (0..(frames + 1).saturating_sub(FRAMES)).step_by(stride);
            let mut own: Vec<Place> = starts.map(|start| Place { scene: id.clone(), start }).collect();
            if let Some(wanted) = self.per_scene.map(NonZeroUsize::get) {
                let found = own.len();
                ensure!(
                    found >= wanted,
                    "scene `{id}` has {frames} frames, so {found} windows at stride {stride}; lower `per_scene` from {wanted}"
                );
                own.sort_by_cached_key(hash);
                own.truncate(wanted);
            } else if own.is_empty() {
                eprintln!("warning: scene `{id}` has {frames} frames, too few for a window");
            }
            places.extend(own);
        }
        ensure!(!places.is_empty(), "no scene has the {FRAMES} frames that a window needs");
        let mut hashes: Vec<_> = places.iter().map(hash).collect();
        hashes.sort_unstable();
        if let Some(first_left_out) = self.limit.and_then(|limit| hashes.get(limit.get())) {
            places.retain(|place| hash(place) < *first_left_out);
        }
        task.write_json("windows", &places)
    }
}
