//! 7-Scenes, and the many captures that follow its file names.

mod cameras;
mod splits;

use super::capture::{Capture, Take};
use super::depth::Depth;
use super::report::some_of;
use super::shot::Shot;
use super::{Import, read};
use crate::collection::files;
use anyhow::{Context, Result, ensure};
use cameras::Cameras;
use glam::DMat4;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub const LOOKED_FOR: &str =
    "files such as frame-000000.color.png, frame-000000.depth.png and frame-000000.pose.txt";
const KINDS: [&str; 4] = ["color", "depth", "pose", "intrinsics"];

/// The number and kind of `frame-N.KIND.EXTENSION`.
fn parts(path: &Path) -> Option<(u64, String)> {
    let name = files::name(path).to_lowercase();
    let (number, rest) = name.strip_prefix("frame-")?.split_once('.')?;
    Some((number.parse().ok()?, rest.rsplit_once('.')?.0.to_owned()))
}

pub fn recognises(folder: &Path) -> bool {
    read::entries(folder).iter().any(|path| parts(path).is_some())
}

/// `root` bounds the search for intrinsics and split files, which may lie above a sequence's folder.
pub fn capture(import: &Import, root: &Path, folder: &Path, id: &str) -> Result<Capture> {
    let mut frames = BTreeMap::<u64, BTreeMap<String, PathBuf>>::new();
    let (mut unread, mut warnings) = (Vec::new(), Vec::new());
    for path in read::entries(folder) {
        match parts(&path) {
            // Of color.jpg and color.png, the later stays.
            Some((number, kind)) if KINDS.contains(&kind.as_str()) => {
                unread.extend(frames.entry(number).or_default().insert(kind, path))
            }
            _ if files::name(&path).to_lowercase().starts_with("frame-") => unread.push(path),
            _ => {}
        }
    }
    if !unread.is_empty() {
        warnings.push(format!(
            "these files are not read: {}",
            some_of(unread.iter().map(|path| files::name(path)))
        ));
    }

    let above: Vec<&Path> = folder.ancestors().take_while(|above| above.starts_with(root)).collect();
    let split = splits::own(&above, &mut warnings)?;
    let shared = match frames.values().all(|kinds| kinds.contains_key("intrinsics")) {
        true => None,
        false => Some(Cameras::find(import, &above, &mut warnings)?),
    };
    let shot = |kinds: &BTreeMap<String, PathBuf>| {
        let file = |kind: &str| kinds.get(kind).cloned().with_context(|| format!("it has no {kind} file"));
        let cameras = match shared {
            Some(shared) if !kinds.contains_key("intrinsics") => shared,
            _ => Cameras::of_frame(import, &file("intrinsics")?)?,
        };
        let pose = read::numbers_in(&file("pose")?)?;
        ensure!(pose.len() == 16, "its pose is not 4 × 4");
        let depth =
            Depth { path: file("depth")?, per_metre: cameras.per_metre, planar: true, sensor: cameras.depth };
        Ok(Shot {
            colour: file("color")?,
            depth: Some(depth),
            masks: Vec::new(),
            lens: cameras.colour,
            pose: cameras.colour_pose(DMat4::from_cols_slice(&pose).transpose()),
        })
    };
    let takes = frames.iter().map(|(&number, kinds)| Take { number, shot: shot(kinds) }).collect();
    Ok(Capture { id: id.to_owned(), sequence: id.to_owned(), split, takes, warnings })
}
