//! Hypersim's splits, and what is assumed where its files are missing.

use super::*;

const SPLITS: &str = "metadata_images_split_scene_v1.csv";

#[test]
fn test_scenes_are_read_only_on_request_and_held_out() {
    let bench = Bench::new();
    let (originals, capture) = (originals(&bench, 4), bench.fresh());
    write_hypersim(&capture, "ai_001_001", "val", &originals[..2]);
    write_hypersim(&capture, "ai_001_002", "Test", &originals[2..]);
    let splits = |with| placed(&bench, &capture, with).0;
    assert_eq!(splits(json!({ "format": "hypersim", "splits": { "train": 1 } })), ["val/ai_001_001:2"]);
    assert_eq!(
        splits(
            json!({ "format": "hypersim", "holdout": true, "splits": { "train": 1 }, "resplit": ["val", "test"] })
        ),
        ["train/ai_001_001:2", "holdout/ai_001_002:2"]
    );
}

#[test]
fn a_table_that_a_spreadsheet_saved_is_read() {
    let bench = Bench::new();
    let (originals, capture) = (originals(&bench, 2), bench.fresh());
    write_hypersim(&capture, "ai_001_001", "val", &originals);
    let table = fs::read_to_string(capture.join(SPLITS)).unwrap().replace(",1,True", ",1.0,TRUE");
    put(capture.join(SPLITS), table.replace(',', ";").replace('\n', "\r \r;;;;\r"));
    assert_eq!(placed(&bench, &capture, json!({ "format": "hypersim" })).0, ["val/ai_001_001:2"]);
}

#[test]
fn a_scenes_cameras_share_a_split() {
    let bench = Bench::new();
    let (originals, capture) = (originals(&bench, 2), bench.fresh());
    let scene = capture.join("ai_001_001");
    for camera in (0..6).rev() {
        write_hypersim(&capture, "ai_001_001", "train", &originals);
        for folder in
            ["_detail/cam_00", "images/scene_cam_00_final_preview", "images/scene_cam_00_geometry_hdf5"]
        {
            fs::rename(scene.join(folder), scene.join(folder.replace("00", &format!("0{camera}")))).unwrap();
        }
    }
    fs::remove_file(capture.join(SPLITS)).unwrap();
    let with = json!({ "format": "hypersim", "splits": { "train": 0.5, "val": 0.5 } });
    let (places, report) = placed(&bench, &capture, with);
    assert_eq!(places.len(), 6);
    assert!(places.iter().all(|place| place[..3] == places[0][..3]), "{places:?}");
    assert_warns(&report, "it is read even if it is a test scene");
}

#[test]
fn each_stand_in_is_named() {
    let bench = Bench::new();
    let (originals, capture) = (originals(&bench, 2), bench.fresh());
    write_hypersim(&capture, "ai_001_001", "val", &originals);
    let scene = capture.join("ai_001_001");
    let image = |kind: &str| scene.join(format!("images/scene_cam_00_final_preview/frame.0001.{kind}.jpg"));
    fs::rename(image("tonemap"), image("color")).unwrap();
    fs::remove_file(scene.join("_detail/cam_00/camera_keyframe_frame_indices.hdf5")).unwrap();
    fs::remove_file(capture.join("metadata_camera_parameters.csv")).unwrap();
    put(scene.join("images/scene_cam_00_geometry_hdf5/frame.0000.normal_world.hdf5"), "");
    put(capture.join("ai_001_002/_detail/metadata_scene.csv"), "");
    put(capture.join("ai_001_002/images/empty"), "");
    write_hypersim(&capture.join("more"), "ai_001_003", "val", &originals);
    fs::remove_file(capture.join("more/metadata_camera_parameters.csv")).unwrap();
    fs::remove_file(capture.join("more").join(SPLITS)).unwrap();
    fs::remove_file(capture.join(SPLITS)).unwrap();
    let no_length = "parameter_name,parameter_value\nmeters_per_asset_unit,0\n";
    put(capture.join("more/ai_001_003/_detail/metadata_scene.csv"), no_length);
    let (_, report) = import(&bench, &capture, json!({ "format": "hypersim" }));
    for warning in
        ["stands in for 1 missing tonemap.jpg", "numbered from 0", "60° wide", "normal maps are not read"]
    {
        assert_warns(&report, warning);
    }
    assert_says(&report["dropped_scenes"].to_string(), "no folder cam_NN");
    assert_says(&report["dropped_scenes"].to_string(), "is 0, not a length");
}
