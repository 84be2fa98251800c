//! Gives each scene its split: the capture's own, or else its sequence's by `splits`.

use super::Import;
use super::capture::OwnSplit;
use super::convert::Written;
use super::report::{Imported, Report, some_of};
use crate::collection::files;
use anyhow::{Context, Result};
use pipe_score::{Shares, fraction};
use serde_json::json;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

const SALT: &str = "import";

/// Moves each scene into its split's folder under `root`, and lists it in `report`.
pub fn place(import: &Import, mut scenes: Vec<Written>, root: &Path, report: &mut Report) -> Result<()> {
    while drop_copies(import, &mut scenes, report)? {}
    let splits = choose(import, &scenes, report);
    warn_of_leaks(&scenes, &splits, report);
    for (written, split) in scenes.into_iter().zip(splits) {
        let own_split = own(import, &written).is_some();
        let Written { scene, sequence, warp, .. } = written;
        let (folder, manifest) = (root.join(&split), scene.manifest);
        std::fs::create_dir_all(&folder)
            .and_then(|()| std::fs::rename(&scene.folder, folder.join(files::name(&scene.folder))))
            .with_context(|| format!("cannot write {}", folder.display()))?;
        let (frames, size) = (manifest.frames.len(), manifest.image_size);
        report.scenes.push(Imported {
            scene: manifest.scene_id,
            sequence,
            split,
            own_split,
            frames,
            size,
            warp,
        });
    }
    Ok(())
}

fn own(import: &Import, written: &Written) -> Option<OwnSplit> {
    written.own_split.filter(|split| !import.resplit.contains(split))
}

/// What `splits` shares out as one.
fn unit<'a>(import: &Import, written: &'a Written) -> &'a str {
    if import.split_sequences { &written.scene.manifest.scene_id } else { &written.sequence }
}

fn choose(import: &Import, scenes: &[Written], report: &mut Report) -> Vec<String> {
    let own_name = |written| own(import, written).map(OwnSplit::name);
    let Some(shares) = &import.splits else {
        return scenes.iter().map(|written| own_name(written).unwrap_or("train").to_owned()).collect();
    };
    let named: BTreeSet<&str> = scenes.iter().filter_map(own_name).collect();
    let units =
        scenes.iter().filter(|written| own_name(written).is_none()).map(|written| unit(import, written));
    let mut shared: BTreeMap<&str, &str> =
        units.map(|unit| (unit, shares.at(fraction(SALT, unit)))).collect();
    if !named.is_empty() {
        let count = scenes.iter().filter_map(own_name).count();
        report.warnings.push(format!(
            "`splits` does not apply to the {count} scenes whose captures put them in {}; see `resplit`",
            some_of(&named)
        ));
    }
    for split in wanted(shares).filter(|split| !named.contains(split)) {
        if shared.values().any(|&other| other == split) {
            continue;
        }
        report.warnings.push(match spare(&shared) {
            Some(unit) => {
                shared.insert(unit, split);
                format!("the hash gave `{split}` nothing, so `{unit}` goes there; with more captures it may not")
            }
            None if named.contains("train") => format!(
                "no scene is in `{split}`; `resplit = [\"train\"]` shares out the captures' training sequences"
            ),
            None => format!("no scene is in `{split}`, as a sequence can be in only one split; add another capture"),
        });
    }
    let split = |written| own_name(written).unwrap_or_else(|| shared[unit(import, written)]).to_owned();
    scenes.iter().map(split).collect()
}

/// The splits whose share is above 0.
fn wanted(shares: &Shares) -> impl Iterator<Item = &str> {
    let table = json!(shares);
    shares.names().filter(move |name| table[name].as_f64().is_some_and(|share| share > 0.0))
}

/// One of the units of the fullest split, if that has several.
fn spare<'a>(shared: &BTreeMap<&'a str, &str>) -> Option<&'a str> {
    let mut by_split = BTreeMap::<&str, Vec<&str>>::new();
    for (unit, split) in shared {
        by_split.entry(split).or_default().push(unit);
    }
    let fullest = by_split.into_values().filter(|units| units.len() > 1).max_by_key(Vec::len)?;
    fullest.into_iter().max_by(|a, b| fraction(SALT, a).total_cmp(&fraction(SALT, b)))
}

/// Of two sequences that share a frame and would lie in different splits, drops the one in `train`, or else the later.
/// Gives whether it dropped any, after which the others' splits may differ.
fn drop_copies(import: &Import, scenes: &mut Vec<Written>, report: &mut Report) -> Result<bool> {
    let splits = choose(import, scenes, &mut Report::default());
    let (mut first_with, mut copies) = (HashMap::new(), BTreeMap::new());
    let (training, others): (Vec<usize>, Vec<usize>) =
        (0..scenes.len()).partition(|&at| splits[at] == "train");
    for index in others.into_iter().chain(training) {
        let Written { sequence, views, .. } = &scenes[index];
        for view in views {
            let first = *first_with.entry(*view).or_insert(index);
            let original = &scenes[first].sequence;
            if splits[first] != splits[index] && original != sequence && !copies.contains_key(original) {
                copies.insert(sequence.clone(), original.clone());
            }
        }
    }
    for Written { scene, sequence, .. } in
        scenes.extract_if(.., |written| copies.contains_key(&written.sequence))
    {
        std::fs::remove_dir_all(&scene.folder)?;
        let reason =
            format!("it has frames of `{}`, and a sequence can be in only one split", copies[&sequence]);
        report.drop_scene(&scene.manifest.scene_id, reason);
    }
    Ok(!copies.is_empty())
}

/// Names each sequence that lies in several splits.
fn warn_of_leaks(scenes: &[Written], splits: &[String], report: &mut Report) {
    let mut of_sequence = BTreeMap::<&str, BTreeSet<&str>>::new();
    for (written, split) in scenes.iter().zip(splits) {
        of_sequence.entry(&written.sequence).or_default().insert(split);
    }
    for (sequence, splits) in of_sequence.into_iter().filter(|(_, splits)| splits.len() > 1) {
        report.warn(
            sequence,
            format!("it lies in {}, so scores there are not of an unseen scene", some_of(splits)),
        );
    }
}
