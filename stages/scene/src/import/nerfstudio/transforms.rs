//! One transforms file: its frames, its lists of splits, and the keys in it that nothing reads.

use super::frame::{self, Fields, Keys};
use crate::collection::files;
use crate::import::Import;
use crate::import::capture::OwnSplit;
use crate::import::report::some_of;
use crate::import::shot::Shot;
use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

const LISTS: [(&str, OwnSplit); 3] = [
    ("train_filenames", OwnSplit::Train),
    ("val_filenames", OwnSplit::Val),
    ("test_filenames", OwnSplit::Test),
];

/// Keys that set up a trainer or record how the file was made, and say nothing of a frame.
#[rustfmt::skip]
const WITHOUT_BEARING: [&str; 12] = [
    "aabb", "aabb_scale", "applied_transform", "colmap_im_id", "importance_sampling", "n_extra_learnable_dims",
    "offset", "orientation_override", "render_aabb", "scale", "sharpness", "up",
];

#[derive(Deserialize)]
struct Transforms {
    frames: Vec<Keys>,
    #[serde(flatten)]
    shared: Keys,
}

pub struct Listed {
    /// `None` where it names none that can be had.
    pub image: Option<PathBuf>,
    pub split: Option<OwnSplit>,
    pub shot: Result<Shot>,
}

/// `split` is the one that the file's name gives.
pub fn frames(
    import: &Import,
    folder: &Path,
    path: &Path,
    split: Option<OwnSplit>,
    warnings: &mut BTreeSet<String>,
) -> Result<Vec<Listed>> {
    let Transforms { frames, shared } = files::json(path)?;
    let mut unread: BTreeSet<&str> = shared.keys().map(String::as_str).collect();
    unread.retain(|key| LISTS.iter().all(|(list, _)| list != key));
    for own in &frames {
        // Blender's script notes how far it turned the camera, which the pose holds too.
        let is_read =
            |key: &&str| frame::FILE_KEYS.contains(key) || (*key == "rotation" && own[*key].is_number());
        unread.extend(own.keys().map(String::as_str).filter(|key| !is_read(key)));
    }
    unread.retain(|key| !frame::KEYS.contains(key) && !WITHOUT_BEARING.contains(key));
    if !unread.is_empty() {
        warnings.insert(format!("these keys are not read: {}", some_of(unread)));
    }

    let mut listed = Vec::new();
    for own in &frames {
        let fields = Fields { folder, own, shared: &shared };
        listed.push(Listed { image: fields.image().ok(), split, shot: fields.shot(import, warnings) });
    }
    apply_lists(folder, &shared, &mut listed, warnings)
        .with_context(|| format!("in {}", files::name(path)))?;
    Ok(listed)
}

/// Gives each frame the split whose list names it.
fn apply_lists(
    folder: &Path,
    shared: &Keys,
    frames: &mut [Listed],
    warnings: &mut BTreeSet<String>,
) -> Result<()> {
    let images: BTreeSet<&PathBuf> = frames.iter().filter_map(|frame| frame.image.as_ref()).collect();
    let (mut splits, mut has_train_list) = (BTreeMap::new(), false);
    for (key, split) in LISTS {
        let Some(list) = shared.get(key).filter(|list| !list.is_null()) else { continue };
        let Ok(names) = Vec::<String>::deserialize(list) else { bail!("`{key}` is not a list of paths") };
        has_train_list |= split == OwnSplit::Train && !names.is_empty();
        for name in names {
            let image = frame::image_at(folder, &name)?;
            // Under another spelling, a frame that was meant to be held back would be trained on.
            ensure!(images.contains(&image), "`{key}` lists `{name}`, which is no frame's `file_path`");
            if splits.insert(image, split) == Some(OwnSplit::Train) && split != OwnSplit::Train {
                warnings.insert(format!(
                    "frames that are in both `train_filenames` and `{key}` are not for training"
                ));
            }
        }
    }
    if splits.is_empty() {
        return Ok(());
    }
    for frame in frames {
        let Some(image) = &frame.image else { continue };
        match splits.get(image) {
            Some(&split) => frame.split = frame.split.max(Some(split)),
            None if has_train_list => frame.shot = Err(anyhow!("no split's list has {}", files::name(image))),
            None => frame.split = frame.split.or(Some(OwnSplit::Train)),
        }
    }
    Ok(())
}
