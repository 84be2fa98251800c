//! `scene.export`: all that a model may see of each window, for a model that is not ours.

use crate::collection::{Collection, FRAMES, Place, Window, files};
use anyhow::{Result, bail};
use glam::{Mat4, Vec4};
use pipe_builtin::{Builtin, Input, Output, Task};
use pipe_model::CONTEXT;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::HashMap;

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Export {}

impl Builtin for Export {
    const NAME: &'static str = "scene.export";
    const ABOUT: &'static str =
        "Writes each window's context photos and cameras, and nothing of its targets' colour or depth";
    const INPUTS: &'static [Input] = &[
        Input::required("scenes", "a collection"),
        Input::required("windows", "from `scene.windows`, with `disjoint = true`"),
    ];

    fn outputs() -> Vec<Output> {
        let about =
            "`windows.json`, and in each `SCENE/START` the photos `0.png` to `3.png` and `cameras.json`";
        vec![Output::new("views", "views", about)]
    }

    fn run(self, task: &Task) -> Result<()> {
        let collection = Collection::open(task.input("scenes")?)?;
        let (places, root) = (collection.places(task.input("windows")?)?, task.output("views")?);
        check_no_target_shows(&collection, &places)?;
        for place in &places {
            let (window, folder) = (collection.window(place)?, place.make_folder(root)?);
            for index in 0..CONTEXT {
                files::write_png(&folder.join(photo(index)), window.size(), window.rgb(index))?;
            }
            files::write_json(&folder.join("cameras.json"), &cameras(&window))?;
        }
        files::write_json(&root.join("windows.json"), &places)
    }
}

fn photo(index: usize) -> String {
    format!("{index}.png")
}

/// In the first view's frame, with matrices row by row.
fn cameras(window: &Window) -> Value {
    let describe = |index: usize| {
        let camera = window.camera(index);
        let pose = Mat4 { w_axis: Vec4::from((camera.position, 1.0)), ..Mat4::from_mat3(camera.rotation) };
        let mut described = json!({
            "intrinsics": camera.intrinsics.transpose().to_cols_array_2d(),
            "c2w": pose.transpose().to_cols_array_2d(),
        });
        if index < CONTEXT {
            described["rgb"] = photo(index).into();
        }
        described
    };
    json!({
        "coordinate_convention": "opencv_c2w",
        "image_size": window.size(),
        "context": (0..CONTEXT).map(describe).collect::<Value>(),
        "targets": (CONTEXT..FRAMES).map(describe).collect::<Value>(),
    })
}

/// A frame is known by its picture, so that one which lies in two scenes is found too.
fn check_no_target_shows(collection: &Collection, places: &[Place]) -> Result<()> {
    let (mut shown, mut targets) = (HashMap::new(), Vec::new());
    for place in places {
        let window = collection.window(place)?;
        for index in 0..CONTEXT {
            shown.entry(window.fingerprint(index)).or_insert((place, place.start + index));
        }
        targets
            .extend((CONTEXT..FRAMES).map(|index| (window.fingerprint(index), place, place.start + index)));
    }
    for (fingerprint, place @ Place { scene, start }, frame) in targets {
        let Some(&(other, other_frame)) = shown.get(&fingerprint) else { continue };
        if other.scene == place.scene && other_frame == frame {
            bail!(
                "frame {frame} of `{scene}` is a target of the window at {start} and context of the one at {}, so a \
                 model could copy its answer; give `scene.windows` `disjoint = true`",
                other.start
            );
        }
        bail!(
            "frame {frame} of `{scene}` is a target, but frame {other_frame} of `{}` is context and has the same \
             picture, so a model could copy its answer; take one of them out",
            other.scene
        );
    }
    Ok(())
}
