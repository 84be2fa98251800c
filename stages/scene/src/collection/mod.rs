//! A collection: a folder tree in which each manifest.json is a scene.

pub(crate) mod files;
mod scene;
mod window;

pub(crate) use scene::{Frame, MANIFEST, SIDES, Scene, pixel};
pub(crate) use window::{FRAMES, TARGETS};
pub use window::{Place, Window};

use anyhow::{Context, Result, bail, ensure};
use pipe_builtin::Invalid;
use rayon::prelude::*;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

/// Decoded frames are kept until they hold this many pixels, of at most 20 bytes each.
const KEPT_PIXELS: usize = 24 << 20;

pub struct Collection {
    pub(crate) scenes: BTreeMap<String, Scene>,
    kept: Mutex<Kept>,
}

#[derive(Default)]
struct Kept {
    frames: HashMap<(String, usize), Arc<Frame>>,
    pixels: usize,
}

/// The folders at or under `root` that `wanted` accepts, in order, without looking inside them.
pub(crate) fn folders(root: &Path, wanted: impl Fn(&Path) -> bool) -> Result<Vec<PathBuf>> {
    let (mut found, mut walk) =
        (Vec::new(), walkdir::WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter());
    while let Some(entry) = walk.next() {
        let entry = entry?;
        if entry.file_type().is_dir() && wanted(entry.path()) {
            found.push(entry.into_path());
            walk.skip_current_dir();
        }
    }
    Ok(found)
}

pub(crate) fn check_size(size: [usize; 2]) -> Result<(), Invalid> {
    let fits = size.iter().all(|side| SIDES.contains(side));
    fits.then_some(())
        .ok_or_else(|| Invalid::new("size", format!("the height and width must be in {SIDES:?}")))
}

/// A split's name is a folder's.
pub(crate) fn check_splits<'a>(field: &str, mut names: impl Iterator<Item = &'a str>) -> Result<(), Invalid> {
    match names.find(|name| name.is_empty() || files::plain(name) != *name) {
        Some(name) => {
            Err(Invalid::new(field, format!("`{name}` cannot name a split; use letters, digits, _ and -")))
        }
        None => Ok(()),
    }
}

impl Collection {
    pub fn open(root: &Path) -> Result<Self> {
        let mut scenes = BTreeMap::<String, Scene>::new();
        for folder in folders(root, |folder| folder.join(MANIFEST).is_file())? {
            let scene = Scene::open(&folder)?;
            if let Some(other) = scenes.insert(scene.manifest.scene_id.clone(), scene) {
                let (id, first, second) =
                    (&other.manifest.scene_id, other.folder.display(), folder.display());
                bail!("{first} and {second} have the same `scene_id`, `{id}`; change one");
            }
        }
        ensure!(
            !scenes.is_empty(),
            "{} holds no {MANIFEST}; make a collection with `scene.import`",
            root.display()
        );
        Ok(Self { scenes, kept: Mutex::default() })
    }

    /// Reads windows.json, and checks that each of its windows is here.
    pub(crate) fn places(&self, path: &Path) -> Result<Vec<Place>> {
        let places: Vec<Place> = files::json(path)?;
        ensure!(!places.is_empty(), "the list of windows is empty");
        let mut seen = BTreeSet::new();
        for place @ Place { scene, start } in &places {
            let frames = self.scene(scene)?.manifest.frames.len();
            ensure!(
                start.saturating_add(FRAMES) <= frames,
                "scene `{scene}` has {frames} frames, too few for a window at {start}"
            );
            ensure!(seen.insert(place), "the window of `{scene}` at {start} is listed twice");
        }
        Ok(places)
    }

    /// For a report: `generated` if any of these windows is of a generated scene.
    pub(crate) fn kind_of_data(&self, places: &[Place]) -> &'static str {
        let is_generated = places.iter().any(|place| self.scenes[&place.scene].manifest.generated);
        if is_generated { "generated" } else { "captured" }
    }

    fn scene(&self, id: &str) -> Result<&Scene> {
        self.scenes
            .get(id)
            .with_context(|| format!("`scenes` has no scene `{id}`; make `windows` from the same scenes"))
    }

    pub fn window(&self, place: &Place) -> Result<Window> {
        let scene = self.scene(&place.scene)?;
        let frames: Vec<_> = (place.start..place.start + FRAMES)
            .into_par_iter()
            .map(|index| self.frame(scene, index))
            .collect();
        Ok(Window { frames: frames.into_iter().collect::<Result<_>>()? })
    }

    /// Reads each frame of these windows once, so that a bad one is named before hours of work.
    pub(crate) fn check(&self, places: &[Place]) -> Result<()> {
        let frames: BTreeSet<_> =
            places.iter().flat_map(|p| (p.start..p.start + FRAMES).map(|index| (&p.scene, index))).collect();
        let frames: Vec<_> = frames.into_iter().collect();
        frames
            .into_par_iter()
            .find_map_first(|(id, index)| self.frame(&self.scenes[id], index).err())
            .map_or(Ok(()), Err)
    }

    fn frame(&self, scene: &Scene, index: usize) -> Result<Arc<Frame>> {
        let (key, kept) =
            ((scene.manifest.scene_id.clone(), index), || self.kept.lock().expect("no holder panics"));
        if let Some(frame) = kept().frames.get(&key) {
            return Ok(frame.clone());
        }
        let (frame, mut kept) = (Arc::new(scene.frame(index)?), kept());
        if kept.pixels < KEPT_PIXELS {
            kept.pixels += frame.depth.len();
            kept.frames.insert(key, frame.clone());
        }
        Ok(frame)
    }
}
