//! Where a TUM capture's intrinsics come from, and the rows that cannot be trusted.

use super::*;

fn edit(path: PathBuf, change: impl Fn(String) -> String) {
    put(path.clone(), change(fs::read_to_string(path).unwrap()));
}

#[test]
fn the_camera_is_the_one_that_the_capture_names() {
    let bench = Bench::new();
    let originals = originals(&bench, 2);
    for (folder, heading, calibration, focal, warning) in [
        ("rgbd_dataset_Freiburg2_xyz", "", "", 52.09, "keeps that lens's distortion"),
        ("fr2_copies/desk", "'rgbd_dataset_freiburg1_desk.bag'", "", 51.73, "freiburg1's intrinsics"),
        ("fr10_kitchen", "", "", 52.5, "taken to be [525.0"),
        ("fr1", "", "54.4 54.4 31.5 23.5\r\n", 54.4, ""),
    ] {
        let captures = bench.fresh();
        let capture = captures.join(folder);
        write_tum(&capture, &originals);
        edit(capture.join("rgb.txt"), |list| list.replace("a list", heading).replace('\n', "\r"));
        if !calibration.is_empty() {
            put(capture.join("calibration.txt"), calibration);
        }
        let (found, report) = import_one(&bench, &captures, json!({ "format": "tum" }));
        assert_near(&json!(found[0].intrinsics.x_axis.x), focal, 1e-9);
        assert_warns(&report, warning);
    }
}

#[test]
fn a_damaged_first_row_and_a_quaternion_that_is_no_rotation_are_named() {
    let bench = Bench::new();
    let (originals, capture) = (originals(&bench, 3), bench.fresh());
    write_tum(&capture, &originals);
    edit(capture.join("rgb.txt"), |list| list.replace("1305031453.000000", "13050x1453.000000"));
    edit(capture.join("groundtruth.txt"), |list| list + "1305031453.2 0 0 0 0 0 0 2\n");
    let (found, report) = import_one(&bench, &capture, json!({ "format": "tum" }));
    assert_eq!(found.len(), 1);
    assert_warns(&report, "these images are in no list");
    assert_warns(&report, "rgb.txt:2: `13050x1453.000000` is not a time");
    assert_says(&report["dropped_frames"].to_string(), "quaternion has the length 2.000");
}
