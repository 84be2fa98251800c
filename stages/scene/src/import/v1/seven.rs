//! 7-Scenes, and the many captures that follow its file names.

use super::shot::{Capture, Depth, Lens, Shot, intrinsics, numbers};
use crate::collection::files;
use anyhow::{Context, Result, ensure};
use glam::{DMat3, DMat4};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub const LOOKED_FOR: &str =
    "files such as frame-000000.color.png, frame-000000.depth.png and frame-000000.pose.txt";
const DEFAULT_CAMERA: [f64; 4] = [585.0, 585.0, 320.0, 240.0];

fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> =
        std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// The number and kind of `frame-N.KIND.EXTENSION`.
fn parts(path: &Path) -> Option<(u64, String)> {
    let name = files::name(path).to_lowercase();
    let (number, kind) = name.strip_prefix("frame-")?.split_once('.')?;
    Some((number.parse().ok()?, kind.split_once('.')?.0.to_owned()))
}

pub fn recognises(folder: &Path) -> bool {
    entries(folder).iter().any(|path| parts(path).is_some())
}

/// `root` bounds the search for intrinsics and split files, which may lie above a sequence's folder.
pub fn capture(root: &Path, folder: &Path, id: String, has_intrinsics: bool) -> Result<Capture> {
    let is_intrinsics = |path: &PathBuf| {
        Some(files::name(path).to_lowercase())
            .is_some_and(|name| name.contains("intrinsics") && name.ends_with(".txt"))
    };
    let file =
        folder.ancestors().take_while(|above| above.starts_with(root)).flat_map(entries).find(is_intrinsics);
    let mut warnings = Vec::new();
    let lens =
        match file.filter(|_| !has_intrinsics) {
            Some(path) => {
                let values = numbers(&files::text(&path)?).with_context(|| files::name(&path))?;
                ensure!(values.len() == 9, "{} does not hold a 3 × 3 matrix", files::name(&path));
                Lens::Pixels(DMat3::from_cols_slice(&values).transpose(), None)
            }
            None => {
                warnings.extend((!has_intrinsics).then(|| {
                    format!("it has no intrinsics file, so they are taken to be {DEFAULT_CAMERA:?}")
                }));
                Lens::Pixels(intrinsics(DEFAULT_CAMERA), Some([480, 640]))
            }
        };
    let mut frames = BTreeMap::<u64, BTreeMap<String, PathBuf>>::new();
    for path in entries(folder) {
        if let Some((number, kind)) = parts(&path) {
            frames.entry(number).or_default().insert(kind, path);
        }
    }
    let shot = |mut kinds: BTreeMap<String, PathBuf>| {
        let mut file = |kind: &str| kinds.remove(kind).with_context(|| format!("it has no {kind} file"));
        let pose = numbers(&files::text(&file("pose")?)?).context("its pose cannot be read")?;
        ensure!(pose.len() == 16, "its pose is not 4 × 4");
        let depth = Some(Depth { path: file("depth")?, per_metre: 1000.0, planar: true });
        Ok(Shot { colour: file("color")?, depth, lens, pose: DMat4::from_cols_slice(&pose).transpose() })
    };
    let shots = frames.into_iter().map(|(number, kinds)| (number, shot(kinds))).collect();
    Ok(Capture { id, split: split(folder).filter(|_| folder != root), shots, warnings })
}

/// `seq-03` is a test sequence when TestSplit.txt beside it lists `sequence3`.
fn split(folder: &Path) -> Option<String> {
    let number: u32 = files::name(folder).strip_prefix("seq-")?.parse().ok()?;
    let listed = files::text(&folder.with_file_name("TestSplit.txt")).ok()?;
    listed.split_whitespace().any(|name| name == format!("sequence{number}")).then(|| "test".to_owned())
}
