//! The transforms.json of nerfstudio and instant-ngp, and Blender's transforms_SPLIT.json.

mod frame;
mod transforms;

use super::capture::{Capture, Found, OwnSplit, Take};
use super::report::some_of;
use super::{Import, read};
use crate::collection::files;
use anyhow::{Result, anyhow};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use transforms::Listed;

pub const LOOKED_FOR: &str = "transforms.json, or transforms_train.json";
const WHOLE: &str = "transforms.json";
const PARTS: [(&str, OwnSplit); 3] = [
    ("transforms_train.json", OwnSplit::Train),
    ("transforms_val.json", OwnSplit::Val),
    ("transforms_test.json", OwnSplit::Test),
];

pub fn recognises(folder: &Path) -> bool {
    !to_read(folder).is_empty()
}

/// The files that list its frames, each with its split. Beside a split's file, transforms.json is for training.
fn to_read(folder: &Path) -> BTreeMap<Option<OwnSplit>, PathBuf> {
    let part = |(name, split): (&str, OwnSplit)| Some((Some(split), read::named(folder, name)?));
    let mut paths: BTreeMap<_, _> = PARTS.into_iter().filter_map(part).collect();
    if let Some(whole) = read::named(folder, WHOLE) {
        paths.entry((!paths.is_empty()).then_some(OwnSplit::Train)).or_insert(whole);
    }
    paths
}

pub fn captures(import: &Import, folder: &Path, id: &str) -> Vec<Found> {
    match read_all(import, folder, id) {
        Ok(all) => {
            all.into_iter().map(|capture| Found { id: capture.id.clone(), capture: Ok(capture) }).collect()
        }
        Err(error) => vec![Found { id: id.to_owned(), capture: Err(error) }],
    }
}

fn read_all(import: &Import, folder: &Path, id: &str) -> Result<Vec<Capture>> {
    let (paths, mut warnings) = (to_read(folder), BTreeSet::new());
    let mut unread = read::entries(folder);
    unread.retain(|path| {
        let name = files::name(path).to_lowercase();
        name.starts_with("transforms") && name.ends_with(".json") && !paths.values().any(|read| read == path)
    });
    if !unread.is_empty() {
        warnings.insert(format!(
            "these files are not read: {}",
            some_of(unread.iter().map(|path| files::name(path)))
        ));
    }
    let mut frames = Vec::new();
    for (&split, path) in &paths {
        frames.extend(transforms::frames(import, folder, path, split, &mut warnings)?);
    }
    let mut frames = once_each(frames, &mut warnings);
    // COLMAP lists frames in no useful order.
    frames.sort_by_cached_key(|frame| frame.image.as_deref().map(natural_order));

    let splits: BTreeSet<OwnSplit> = frames.iter().filter_map(|frame| frame.split).collect();
    let images: Vec<PathBuf> = frames.iter().filter_map(|frame| frame.image.clone()).collect();
    warnings.extend(read::unlisted(&images));
    let is_for = |word: &str| images.iter().any(|image| files::name(image).contains(word));
    if splits.is_empty() && is_for("train") && is_for("eval") {
        let fix = "list the frames in `train_filenames` and `val_filenames`";
        warnings.insert(format!("`train` and `eval` in its images' names are not taken for splits; {fix}"));
    }
    let is_one_walk = shares_a_folder(&frames);
    let mut captures = Vec::new();
    let mut add = |id: String, sequence: &str, split, frames: Vec<Listed>| {
        let takes = (0..).zip(frames).map(|(number, frame)| Take { number, shot: frame.shot }).collect();
        let warnings = warnings.iter().cloned().collect();
        captures.push(Capture { id, sequence: sequence.to_owned(), split, takes, warnings });
    };
    if splits.is_empty() {
        add(id.to_owned(), id, None, frames);
    } else if is_one_walk && !import.split_sequences {
        let kept = splits.first().copied();
        let left_out = leave_out_others(&mut frames, kept);
        add(id.to_owned(), id, kept, frames);
        captures[0].warnings.push(format!(
            "{left_out} frames that it lists for other splits are left out, as a sequence can be in only one split; \
             `split_sequences = true` reads them"
        ));
    } else {
        for split in splits {
            let own = frames.extract_if(.., |frame| frame.split.is_none_or(|own| own == split)).collect();
            let part = format!("{id}_{}", split.name());
            add(part.clone(), if is_one_walk { id } else { &part }, Some(split), own);
        }
    }
    Ok(captures)
}

/// An image that is listed twice is read once, for the split that holds it back the more.
fn once_each(frames: Vec<Listed>, warnings: &mut BTreeSet<String>) -> Vec<Listed> {
    let (mut kept, mut places) = (Vec::<Listed>::new(), HashMap::new());
    let mut repeated = 0;
    for frame in frames {
        let place =
            frame.image.clone().map_or(kept.len(), |image| *places.entry(image).or_insert(kept.len()));
        match kept.get_mut(place) {
            None => kept.push(frame),
            Some(earlier) => {
                repeated += 1;
                if frame.split > earlier.split {
                    *earlier = frame;
                }
            }
        }
    }
    if repeated > 0 {
        warnings.insert(format!(
            "{repeated} frames repeat an image; each is read once, for the last of train, val and test that lists it"
        ));
    }
    kept
}

/// Whether two splits have images in one folder, and so are of one walk. Blender's each have a folder and a path.
fn shares_a_folder(frames: &[Listed]) -> bool {
    let mut split_of = HashMap::new();
    let mut placed = frames.iter().filter_map(|frame| Some((frame.image.as_ref()?.parent(), frame.split?)));
    placed.any(|(folder, split)| *split_of.entry(folder).or_insert(split) != split)
}

/// Gives how many frames are of another split than `kept`.
fn leave_out_others(frames: &mut [Listed], kept: Option<OwnSplit>) -> usize {
    let mut count = 0;
    for frame in frames {
        if let Some(other) = frame.split.filter(|&split| Some(split) != kept) {
            let name = frame.image.as_deref().map(files::name).unwrap_or_default();
            frame.shot = Err(anyhow!(
                "{name} is listed for `{}`, and a sequence can be in only one split",
                other.name()
            ));
            count += 1;
        }
    }
    count
}

/// A key by which r_9 precedes r_10.
fn natural_order(path: &Path) -> Vec<u8> {
    let mut key = Vec::new();
    for run in path.as_os_str().as_encoded_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
        // The digits of a fraction, as in a time stamp, already sort rightly.
        let is_fraction = matches!(key[..], [.., b'0'..=b'9', b'.']);
        if run[0].is_ascii_digit() && !is_fraction {
            key.extend(std::iter::repeat_n(b'0', 32usize.saturating_sub(run.len())));
        }
        key.extend(run);
    }
    key
}
