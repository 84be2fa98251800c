//! `scene.import@1` keeps its faults, or its seals would not replay.

use super::*;

#[test]
fn it_still_gives_what_it_gave() {
    let bench = Bench::new();
    let (mut originals, captures) = (originals(&bench, 8), bench.fresh());
    originals[0].pose.x_axis *= -1.0;
    write_transforms(&captures.join("room"), &originals, false);
    let path = captures.join("room/transforms.json");
    let text = fs::read_to_string(&path).unwrap().replace("depth_file_path", "depth_path");
    put(path, text.replacen('{', r#"{"test_filenames": ["images/r_1.png"], "k1": 0.2, "#, 1));

    let entry =
        crate::builtins().into_iter().find(|entry| (entry.name, entry.version) == ("scene.import", 1));
    let (out, with) =
        (bench.fresh(), json!({ "format": "nerfstudio", "clip": 2, "splits": { "a": 0.5, "b": 0.5 } }));
    entry.unwrap().run_in(&out, with, &[("capture", &captures, "")]).unwrap();
    let report = read(out.join("report.json"));
    for (index, listed) in report["scenes"].as_array().unwrap().iter().enumerate() {
        let id = format!("room_{index:03}");
        let split = if pipe_score::fraction("import", &id) < 0.5 { "a" } else { "b" };
        let warp = json!({ "median_m": null, "median_relative": null });
        assert_eq!(*listed, json!({ "scene": id, "split": split, "frames": 2, "size": SIZE, "warp": warp }));
    }
    assert_warns(
        &report,
        "`room`: its lens distortion is ignored; undistort the images first if it is strong",
    );
    let collection = Collection::open(&out.join("scenes")).unwrap();
    let found: Vec<Frame> = collection.scenes.values().flat_map(frames).collect();
    assert!(found.len() == 8 && found[0].pose.determinant() < 0.0);
    for (found, original) in found.iter().zip(&originals) {
        assert!(found.rgb == original.rgb && found.depth.iter().all(|&depth| depth == 0.0));
    }
}
