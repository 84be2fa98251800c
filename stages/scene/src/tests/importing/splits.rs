//! How sequences are shared out to splits.

use super::*;
use std::collections::BTreeSet;

fn halves() -> Value {
    json!({ "format": "7scenes", "clip": 2, "splits": { "train": 0.5, "val": 0.5 } })
}

fn splits_of<'a>(places: &'a [String], sequence: &str) -> BTreeSet<&'a str> {
    let split = |place: &'a String| place.split_once('/').filter(|(_, id)| id.starts_with(sequence));
    places.iter().filter_map(split).map(|(split, _)| split).collect()
}

#[test]
fn the_clips_of_one_sequence_share_a_split_unless_asked() {
    let bench = Bench::new();
    let (originals, captures) = (originals(&bench, 16), bench.fresh());
    write_seven(&captures.join("hall"), &originals, 1.0);
    let (places, report) = placed(&bench, &captures, halves());
    assert_eq!((places.len(), splits_of(&places, "hall").len()), (8, 1));
    assert_warns(&report, "as a sequence can be in only one split; add another capture");

    let mut with = halves();
    with["split_sequences"] = json!(true);
    let (places, report) = placed(&bench, &captures, with);
    assert_eq!(splits_of(&places, "hall").len(), 2);
    assert_warns(&report, "`hall`: it lies in `train`, `val`");
}

#[test]
fn no_split_is_left_empty_while_another_has_a_sequence_to_spare() {
    let bench = Bench::new();
    let (originals, captures) = (originals(&bench, 8), bench.fresh());
    write_seven(&captures.join("hall"), &originals[..4], 1.0);
    write_seven(&captures.join("yard"), &originals[4..], 1.0);
    put(captures.join("broken/frame-000000.pose.txt"), "");
    let mut with = halves();
    with["splits"] = json!({ "test": 0, "train": 0.999_999, "val": 0.000_001 });
    let (places, report) = placed(&bench, &captures, with);
    let mut splits = Vec::from_iter(splits_of(&places, "hall").into_iter().chain(splits_of(&places, "yard")));
    splits.sort();
    assert_eq!(splits, ["train", "val"]);
    assert_warns(&report, "the hash gave `val` nothing");
}

#[test]
fn a_folder_named_for_a_split_is_that_split() {
    let bench = Bench::new();
    let (originals, captures) = (originals(&bench, 6), bench.fresh());
    for (folder, frames) in ["Val/hall", "holdout/seq-01", "yard"].iter().zip(originals.chunks(2)) {
        write_seven(&captures.join(folder), frames, 1.0);
    }
    put(captures.join("holdout/TrainSplit.txt"), "sequence1");
    let (places, report) =
        placed(&bench, &captures, json!({ "format": "7scenes", "splits": { "train": 1 } }));
    assert_eq!(places, ["val/Val_hall:2", "holdout/holdout_seq-01:2", "train/yard:2"]);
    assert_eq!([0, 2].map(|scene| &report["scenes"][scene]["own_split"]), [true, false]);
    assert_warns(&report, "`splits` does not apply to the 2 scenes");
}

#[test]
fn a_copy_of_a_capture_never_lies_in_another_split() {
    let bench = Bench::new();
    let originals = originals(&bench, 4);
    for (folders, with, place) in [
        (["train/hall", "val/copy"], json!({ "format": "7scenes" }), "val/val_copy:2"),
        (
            ["hall", "hall (copy)"],
            json!({ "format": "7scenes", "splits": { "train": 0.5, "val": 0.5 } }),
            "/hall",
        ),
    ] {
        let captures = bench.fresh();
        write_seven(&captures.join(folders[0]), &originals, 1.0);
        write_seven(&captures.join(folders[1]), &originals[2..], 1.0);
        let (places, report) = placed(&bench, &captures, with);
        assert!(places.len() == 1 && places[0].contains(place), "{places:?}");
        assert_says(&report["dropped_scenes"].to_string(), "and a sequence can be in only one split");
    }
}
