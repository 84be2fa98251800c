//! `scene.import`: what holds for every format.

mod hypersim;
mod nerfstudio;
mod seven;
mod splits;
mod tum;
mod version_1;
mod writers;

use super::*;
use crate::collection::{Collection, Frame, Scene};
use glam::{DMat3, DQuat, DVec3};
use writers::*;

const SIZE: [usize; 2] = [48, 64];

fn frames(scene: &Scene) -> Vec<Frame> {
    (0..scene.manifest.frames.len()).map(|index| scene.frame(index).unwrap()).collect()
}

fn originals(bench: &Bench, count: u32) -> Vec<Frame> {
    frames(&Scene::open(&bench.generate(1, count, SIZE).join("train/train_000")).unwrap())
}

fn import(bench: &Bench, capture: &Path, with: Value) -> (Collection, Value) {
    let out = bench.run("import", with, &[("capture", capture)]).unwrap();
    (Collection::open(&out.join("scenes")).unwrap(), read(out.join("report.json")))
}

/// The frames of the first scene, and the report.
fn import_one(bench: &Bench, capture: &Path, with: Value) -> (Vec<Frame>, Value) {
    let (collection, report) = import(bench, capture, with);
    (frames(collection.scenes.values().next().unwrap()), report)
}

/// Each scene as `SPLIT/ID:FRAMES`, having checked that it lies where the report says.
fn placed(bench: &Bench, capture: &Path, with: Value) -> (Vec<String>, Value) {
    let (collection, report) = import(bench, capture, with);
    let place = |listed: &Value| {
        let (id, split) = (listed["scene"].as_str().unwrap(), listed["split"].as_str().unwrap());
        assert!(collection.scenes[id].folder.ends_with(format!("scenes/{split}/{id}")));
        format!("{split}/{id}:{}", listed["frames"])
    };
    (report["scenes"].as_array().unwrap().iter().map(place).collect(), report)
}

#[track_caller]
fn assert_warns(report: &Value, part: &str) {
    assert_says(&report["warnings"].to_string(), part);
}

#[track_caller]
fn assert_same_depth(found: &[Frame], originals: &[Frame]) {
    assert_eq!(found.len(), originals.len());
    for (found, original) in found.iter().zip(originals) {
        assert!(found.depth.iter().zip(&original.depth).all(|(a, b)| (a - b).abs() < 1e-3));
    }
}

#[test]
fn each_format_comes_back_with_its_cameras_and_depth() {
    let bench = Bench::new();
    let originals = originals(&bench, 12);
    type Case<'a> = (Value, &'a dyn Fn(&Path), Option<f32>);
    let cases: [Case; 5] = [
        (json!({ "format": "7scenes" }), &|folder| write_seven(folder, &originals, 1.0), Some(7e-4)),
        (
            json!({ "format": "tum", "intrinsics": lens(&originals[0]) }),
            &|folder| write_tum(folder, &originals),
            Some(1.4e-4),
        ),
        (
            json!({ "format": "nerfstudio" }),
            &|folder| write_transforms(folder, &originals, false),
            Some(7e-4),
        ),
        (json!({ "format": "nerfstudio" }), &|folder| write_transforms(folder, &originals, true), None),
        (
            json!({ "format": "hypersim" }),
            &|folder| write_hypersim(folder, "ai_001_001", "val", &originals),
            Some(2e-3),
        ),
    ];
    for (with, write, rounding) in cases {
        let capture = bench.fresh();
        write(&capture);
        let (collection, report) = import(&bench, &capture, with.clone());
        let found = frames(collection.scenes.values().next().unwrap());
        assert_eq!(found.len(), 12, "{with}");
        match rounding {
            Some(_) => assert_eq!(report["warnings"], json!([]), "{with}"),
            None => assert_warns(&report, "12 of its 12 frames have no depth"),
        }
        for (found, original) in found.iter().zip(&originals) {
            assert!(
                found.pose.abs_diff_eq(original.pose, 1e-5)
                    && found.intrinsics.abs_diff_eq(original.intrinsics, 1e-5),
                "{with}"
            );
            let near = |(found, original): (&f32, &f32)| {
                rounding.map_or(*found == 0.0, |rounding| (found - original).abs() <= rounding)
            };
            assert!(found.depth.iter().zip(&original.depth).all(near), "{with}");
            assert!(found.rgb == original.rgb || with["format"] == "hypersim");
        }
    }
}

#[test]
fn a_smaller_size_keeps_each_ray_where_it_was() {
    let bench = Bench::new();
    let (originals, capture) = (originals(&bench, 6), bench.fresh());
    write_seven(&capture, &originals, 1.0);
    let (collection, report) =
        import(&bench, &capture, json!({ "format": "7scenes", "size": [16, 32], "every": 2 }));
    let found = frames(collection.scenes.values().next().unwrap());
    let ray = |lens: DMat3, x, y| lens.inverse() * DVec3::new(x, y, 1.0);
    assert!(ray(found[1].intrinsics, 0.0, 15.0).abs_diff_eq(ray(originals[2].intrinsics, 0.5, 46.0), 1e-9));
    assert!(found.len() == 3 && found[1].pose.abs_diff_eq(originals[2].pose, 1e-9));
    assert!(number(&report["scenes"][0]["warp"]["median_relative"]) < 0.02);
    assert_warns(&report, "stretched");
}

#[test]
fn a_damaged_capture_is_imported_as_far_as_it_can_be() {
    let bench = Bench::new();
    let capture = bench.fresh();
    write_seven(&capture, &originals(&bench, 16), 1.0);
    fs::remove_file(capture.join("frame-000001.color.png")).unwrap();
    put(capture.join("frame-000002.pose.txt"), "-inf ".repeat(16));
    image::ImageBuffer::from_pixel(9, 30, image::Luma([7u16]))
        .save(capture.join("frame-000003.depth.png"))
        .unwrap();
    let (collection, report) = import(&bench, &capture, json!({ "format": "7scenes", "clip": 6 }));
    assert_eq!(
        collection.scenes.values().map(|scene| scene.manifest.frames.len()).collect::<Vec<_>>(),
        [6, 6]
    );
    let dropped = report["dropped_frames"].as_array().unwrap();
    assert_eq!(dropped.len(), 4);
    for (row, (frame, reason)) in dropped.iter().zip([
        (1, "no color"),
        (2, "not finite"),
        (3, "its depth has the size"),
        (15, "last whole clip"),
    ]) {
        assert_eq!(row["frame"], frame);
        assert_says(row["reason"].as_str().unwrap(), reason);
    }
    let error = bench.error("import", json!({ "format": "tum" }), &[("capture", &capture)]);
    assert_says(&error, "rgb.txt, depth.txt and groundtruth.txt; it looks like `format = \"7scenes\"`");
}

#[test]
fn a_wrong_scale_or_convention_draws_the_warp_warning() {
    let bench = Bench::new();
    let originals = originals(&bench, 12);
    for (sign, scale, mend) in
        [(1.0, 5000.0, "0.2 times"), (1.0, 1.0, "1000 times"), (-1.0, 1000.0, "axes were reversed")]
    {
        let capture = bench.fresh();
        write_seven(&capture, &originals, sign);
        assert_says(
            &import(&bench, &capture, json!({ "format": "7scenes", "depth_scale": scale })).1["warnings"]
                .to_string(),
            mend,
        );
    }
}

#[test]
fn a_mirrored_pose_is_dropped() {
    let bench = Bench::new();
    let (mut originals, capture) = (originals(&bench, 7), bench.fresh());
    originals[3].pose.x_axis *= -1.0;
    write_seven(&capture, &originals, 1.0);
    let (found, report) = import_one(&bench, &capture, json!({ "format": "7scenes" }));
    assert_eq!((found.len(), &report["dropped_frames"][0]["frame"]), (6, &json!(3)));
    assert_says(report["dropped_frames"][0]["reason"].as_str().unwrap(), "mirrored");
}

#[test]
fn what_lies_beside_or_inside_the_captures_is_named() {
    let bench = Bench::new();
    let (originals, captures) = (originals(&bench, 2), bench.fresh());
    write_seven(&captures.join("seq-01"), &originals, 1.0);
    write_seven(&captures.join("seq-01/retake"), &originals, 1.0);
    write_tum(&captures.join("desk"), &originals);
    put(captures.join("seq-01.zip"), "");
    put(captures.join("seq-02.zip"), "");
    let (_, report) = import(&bench, &captures, json!({ "format": "7scenes" }));
    assert_warns(&report, "no unpacked 7scenes capture: `desk`, `seq-02.zip`\"");
    assert_warns(&report, "inside another capture: `seq-01/retake`");
}

#[test]
fn parameters_that_cannot_work_are_refused() {
    let bench = Bench::new();
    for (with, fault) in [
        (json!({ "format": "tum", "intrinsics": [0, 500, 320, 240] }), "no inverse"),
        (json!({ "format": "tum", "resplit": ["train"] }), "needs `splits`"),
        (json!({ "format": "tum", "resplit": ["holdout"], "splits": { "train": 1 } }), "stays held out"),
    ] {
        assert_says(&bench.error("import", with, &[("capture", &bench.fresh())]), fault);
    }
}
