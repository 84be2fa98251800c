//! The two cameras of a capture with 7-Scenes' file names, and its split files.

use super::*;
use crate::collection::pixel;

fn with() -> Value {
    json!({ "format": "7scenes" })
}

/// The planar depth at which a ray meets a board 1 m away, or else the wall 3 m away.
fn meets(origin: DVec3, ray: DVec3) -> f64 {
    let on_board = origin + ray * (1.0 - origin.z) / ray.z;
    if on_board.x.abs() < 0.4 && on_board.y.abs() < 0.3 { 1.0 } else { 3.0 }
}

fn put_board(folder: &Path, [height, width]: [u32; 2], [fx, fy, cx, cy]: [f64; 4]) {
    put(folder.join("frame-000000.pose.txt"), words(&glam::DMat4::IDENTITY.to_cols_array()));
    let depth = |x: u32, y: u32| {
        let ray = DVec3::new((f64::from(x) - cx) / fx, (f64::from(y) - cy) / fy, 1.0);
        image::Luma([(1000.0 * meets(DVec3::ZERO, ray)) as u16])
    };
    image::ImageBuffer::from_fn(width, height, depth).save(folder.join("frame-000000.depth.png")).unwrap();
    image::RgbImage::new(width, height).save(folder.join("frame-000000.color.png")).unwrap();
}

/// The shares of the frame's pixels whose depth is known, and of those whose depth is off the board's scene.
fn known_and_wrong(frame: &Frame) -> (f64, f64) {
    let (origin, mut known, mut wrong) = (frame.pose.w_axis.truncate(), 0.0, 0.0);
    for (index, &depth) in frame.depth.iter().enumerate().filter(|(_, depth)| **depth > 0.0) {
        let ray = frame
            .pose
            .transform_vector3(frame.intrinsics.inverse() * pixel(index, frame.size[1]))
            .normalize();
        known += 1.0;
        wrong += f64::from(((origin + ray * f64::from(depth)).z - meets(origin, ray)).abs() > 0.01);
    }
    (known / frame.depth.len() as f64, wrong / known)
}

#[test]
fn the_kinects_depth_is_registered_to_its_colour() {
    let bench = Bench::new();
    let capture = bench.fresh();
    put_board(&capture, [480, 640], [585.0, 585.0, 320.0, 240.0]);
    for why in ["it has no intrinsics file", "holds those of 7-Scenes' depth"] {
        let (found, report) =
            import_one(&bench, &capture, json!({ "format": "7scenes", "size": [120, 160] }));
        assert_near(&json!(found[0].intrinsics.x_axis.x), 525.0 / 4.0, 1e-9);
        assert!(found[0].pose.w_axis.truncate().abs_diff_eq(DVec3::new(0.0255, 0.0, -0.0022), 2e-4));
        // Depth sees (525 / 585)² of what colour sees, less the board's shadow.
        let (known, wrong) = known_and_wrong(&found[0]);
        assert!((0.77..0.81).contains(&known) && wrong < 0.004, "{known} {wrong}");
        assert_warns(&report, why);
        put(capture.join("camera-intrinsics.txt"), "585 0 320\n0 585 240\n0 0 1\n");
    }
    let given = json!({ "format": "7scenes", "size": [120, 160], "intrinsics": [585, 585, 320, 240] });
    put(capture.join("TestSplit.txt"), "");
    fs::remove_file(capture.join("camera-intrinsics.txt")).unwrap();
    let (found, report) = import_one(&bench, &capture, given);
    assert_eq!(known_and_wrong(&found[0]).0, 1.0);
    assert_warns(&report, "taken for both colour and depth");
    assert_warns(&report, "TestSplit.txt lists no sequence");
}

#[test]
fn colour_and_depth_each_get_their_own_intrinsics() {
    let bench = Bench::new();
    let matrix = |focal: f64| format!("{focal} 0 79.5 0 0 {focal} 59.5 0 0 0 1 0 0 0 0 1");
    let identity = words(&glam::DMat4::IDENTITY.to_cols_array());
    let info = format!(
        "m_colorWidth = 160\r\nm_colorHeight = 120\nm_depthWidth = 160\nm_depthHeight = 120\nm_depthShift = 1000\n\
         m_calibrationColorIntrinsic = {}\nm_calibrationColorExtrinsic = {identity}\n\
         m_calibrationDepthIntrinsic = {}\nm_calibrationDepthExtrinsic = {identity}\n",
        matrix(150.0),
        matrix(120.0)
    );
    let two_files = vec![("intrinsics_rgb.txt", matrix(150.0)), ("Depth-Intrinsics.txt", matrix(120.0))];
    for files in [two_files, vec![("info.txt", info)]] {
        let capture = bench.fresh();
        put_board(&capture, [120, 160], [120.0, 120.0, 79.5, 59.5]);
        files.into_iter().for_each(|(name, text)| put(capture.join(name), text));
        let (found, _) = import_one(&bench, &capture, with());
        let (known, wrong) = known_and_wrong(&found[0]);
        assert!(found[0].intrinsics.x_axis.x == 150.0 && known == 1.0 && wrong < 0.01, "{known} {wrong}");
    }
}

#[test]
fn a_frames_own_intrinsics_are_its_alone_and_other_files_are_named() {
    let bench = Bench::new();
    let (originals, capture) = (originals(&bench, 2), bench.fresh());
    write_seven(&capture, &originals, 1.0);
    put(capture.join("frame-000001.intrinsics.txt"), "60 0 31.5 0 60 23.5 0 0 1");
    put_planar(capture.join("frame-000000.depth.proj.png"), &originals[0], 500.0);
    let (found, report) = import_one(&bench, &capture, with());
    assert_eq!([found[0].intrinsics.x_axis.x, found[1].intrinsics.x_axis.x], [lens(&originals[0])[0], 60.0]);
    assert_same_depth(&found[..1], &originals[..1]);
    assert_warns(&report, "not read: `frame-000000.depth.proj.png`");
}

#[test]
fn intrinsics_that_disagree_or_are_for_larger_images_are_named() {
    let bench = Bench::new();
    let (originals, captures) = (originals(&bench, 2), bench.fresh());
    for (folder, file) in [("a", "camera-intrinsics.txt"), ("b", "old-intrinsics.txt")] {
        write_seven(&captures.join(folder), &originals, 1.0);
        put(captures.join(folder).join(file), "108 0 63.5 0 108 47.5 0 0 1");
    }
    let (_, report) = import(&bench, &captures, with());
    assert_warns(&report, "`a`: its principal point (63.5, 47.5) is far from the middle");
    assert_says(&report["dropped_scenes"].to_string(), "its intrinsics files differ");
}

#[test]
fn the_split_files_win_over_shares_unless_resplit() {
    let bench = Bench::new();
    let (originals, chess) = (originals(&bench, 10), bench.fresh());
    // Windows unpacks seq-03.zip into seq-03/seq-03.
    for (folder, frames) in ["seq-01", "seq-02", "seq-03/seq-03", "seq-10"].iter().zip(originals.chunks(2)) {
        write_seven(&chess.join(folder), frames, 1.0);
    }
    put(chess.join("TrainSplit.txt"), "\u{feff}sequence1\r\nsequence2\r\nsequence10\r\nsequence9");
    put(chess.join("testsplit.txt"), "Sequence 3\nseq-10");
    let mut with = json!({ "format": "7scenes", "splits": { "train": 0.7, "val": 0.3 } });
    let (places, report) = placed(&bench, &chess, with.clone());
    assert_eq!(places, ["train/seq-01:2", "train/seq-02:2", "test/seq-03_seq-03:2", "test/seq-10:2"]);
    assert_warns(&report, "TrainSplit.txt lists sequences that have no folder: `9`");
    assert_warns(&report, "`seq-10`: several split files list it");
    assert_warns(&report, "no scene is in `val`; `resplit");

    with["resplit"] = json!(["train"]);
    let (mut splits, _) = placed(&bench, &chess, with.clone());
    splits.iter_mut().for_each(|place| place.truncate(place.find('/').unwrap()));
    splits[..2].sort();
    assert_eq!(splits, ["train", "val", "test", "test"]);

    write_seven(&chess.join("seq-04"), &originals[8..], 1.0);
    assert_warns(&import(&bench, &chess, with.clone()).1, "`seq-04`: no split file lists it");
    put(chess.join("testsplit.txt"), "sequense3");
    assert_says(&bench.error("import", with, &[("capture", &chess)]), "every capture was dropped");
}
