//! The keys of nerfstudio's and instant-ngp's transforms.json.

use super::*;
use crate::collection::pixel;
use glam::DVec2;

fn with() -> Value {
    json!({ "format": "nerfstudio" })
}

/// A folder with the capture `room`, whose transforms.json `change` has edited. That lists the last frame first.
fn room(bench: &Bench, originals: &[Frame], change: impl FnOnce(&mut Value)) -> PathBuf {
    let captures = bench.fresh();
    let path = captures.join("room/transforms.json");
    write_transforms(&captures.join("room"), originals, false);
    let mut transforms = read(&path);
    change(&mut transforms);
    put(path, transforms.to_string());
    captures
}

fn each_frame(transforms: &mut Value) -> impl Iterator<Item = &mut serde_json::Map<String, Value>> {
    transforms["frames"].as_array_mut().unwrap().iter_mut().map(|frame| frame.as_object_mut().unwrap())
}

fn add(transforms: &mut Value, keys: &Value) {
    transforms.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
}

#[test]
fn instant_ngps_depth_is_read_at_its_scale() {
    let bench = Bench::new();
    let originals = originals(&bench, 6);
    let read_with = |keys: Value, per_metre: f64| {
        let captures = room(&bench, &originals, |transforms| {
            add(transforms, &keys);
            for frame in each_frame(transforms) {
                let path = frame.remove("depth_file_path").unwrap();
                frame.insert("depth_path".into(), path.as_str().unwrap().replace('/', "\\").into());
            }
        });
        for (index, frame) in originals.iter().enumerate() {
            put_planar(captures.join(format!("room/depth/{index}.png")), frame, per_metre);
        }
        import_one(&bench, &captures, with())
    };
    let (found, report) = read_with(json!({ "integer_depth_scale": 0.00025, "aabb_scale": 16 }), 4000.0);
    assert_same_depth(&found, &originals);
    assert_eq!(report["warnings"], json!([]));

    let (found, report) = read_with(json!({}), 1000.0);
    assert_same_depth(&found, &originals);
    assert_warns(&report, "taken to be millimetres");
    assert_warns(
        &read_with(json!({ "enable_depth_loading": false }), 1000.0).1,
        "`enable_depth_loading` is false",
    );
}

#[test]
fn masked_pixels_are_not_scored() {
    let bench = Bench::new();
    let originals = originals(&bench, 3);
    let captures = room(&bench, &originals, |transforms| {
        transforms["frames"][2]["mask_path"] = json!("mask.png");
        transforms["frames"][1]["mask_path"] = json!("mask.jpg");
    });
    let save = |name: &str, left: u8, right: u8| {
        let mask = image::GrayImage::from_fn(64, 48, |x, _| image::Luma([if x < 20 { left } else { right }]));
        mask.save(captures.join("room").join(name)).unwrap();
    };
    save("mask.png", 0, 1);
    save("mask.jpg", 0, 255);
    save("images/dynamic_mask_r_2.png", 255, 0);
    // Without the mask, a transparent pixel is scored as empty.
    let cut_out =
        image::RgbaImage::from_fn(64, 48, |x, _| image::Rgba([9, 9, 9, if x < 10 { 0 } else { 255 }]));
    cut_out.save(captures.join("room/images/r_0.png")).unwrap();
    let (found, _) = import_one(&bench, &captures, with());
    assert_eq!(found.len(), 3);
    for frame in found {
        assert!(frame.depth.iter().enumerate().all(|(index, &depth)| (depth == 0.0) == (index % 64 < 20)));
        assert!(frame.hits.is_none());
    }
}

#[test]
fn distorted_images_and_depth_are_straightened() {
    // A slanted wall, whose colour tells where on the plane z = 1 a ray passes.
    let planar = |at: DVec2| 2.0 / (1.0 - 0.3 * at.x);
    let colour = |at: DVec2| [128.0 + 110.0 * at.x, 128.0 + 110.0 * at.y, 0.0];
    fn brown(at: DVec2, k1: f64, p1: f64, p2: f64) -> DVec2 {
        let (r2, xy) = (at.length_squared(), 2.0 * at.x * at.y);
        at * (1.0 + k1 * r2)
            + DVec2::new(p1 * xy + p2 * (r2 + 2.0 * at.x * at.x), p2 * xy + p1 * (r2 + 2.0 * at.y * at.y))
    }
    fn fisheye(at: DVec2) -> DVec2 {
        let angle = at.length().atan();
        at.normalize() * (angle + 0.05 * angle.powi(3) + 0.1 * angle.powi(9))
    }
    type Case = (Value, fn(DVec2) -> DVec2);
    let cases: [Case; 4] = [
        (json!({ "k1": -0.15, "p1": 0.02, "p2": -0.03 }), |at| brown(at, -0.15, 0.02, -0.03)),
        (json!({ "distortion_params": [0.3, 0, 0, 0, 0, 0] }), |at| brown(at, 0.3, 0.0, 0.0)),
        (json!({ "is_fisheye": true, "k1": 0.05, "k4": 0.1 }), fisheye),
        (json!({ "camera_model": "OPENCV_FISHEYE", "k1": 0.05, "k4": 0.1 }), fisheye),
    ];
    let bench = Bench::new();
    let originals = originals(&bench, 1);
    let [fx, fy, cx, cy] = lens(&originals[0]);
    for (keys, distort) in cases {
        let captures = room(&bench, &originals, |transforms| add(transforms, &keys));
        let ray_of = |x: u32, y: u32| {
            let seen = DVec2::new((f64::from(x) - cx) / fx, (f64::from(y) - cy) / fy);
            (0..100).fold(seen, |at, _| at + 0.5 * (seen - distort(at)))
        };
        let image = image::RgbImage::from_fn(64, 48, |x, y| {
            image::Rgb(colour(ray_of(x, y)).map(|c| c.round() as u8))
        });
        image.save(captures.join("room/images/r_0.png")).unwrap();
        let depth =
            image::ImageBuffer::from_fn(64, 48, |x, y| image::Luma([(1000.0 * planar(ray_of(x, y))) as u16]));
        depth.save(captures.join("room/depth/0.png")).unwrap();

        for size in [[48, 64], [24, 32]] {
            let (found, _) = import_one(&bench, &captures, json!({ "format": "nerfstudio", "size": size }));
            let frame = &found[0];
            for index in 0..frame.depth.len() {
                let ray = frame.intrinsics.inverse() * pixel(index, size[1]);
                let error = f64::from(frame.depth[index]) / (planar(ray.truncate()) * ray.length()) - 1.0;
                assert!(error.abs() < 0.006, "{keys}: {error}");
                for (found, expected) in frame.rgb[index].into_iter().zip(colour(ray.truncate())) {
                    assert!((f64::from(found) - expected).abs() < 2.0, "{keys}: {found} is not {expected}");
                }
            }
        }
    }
}

#[test]
fn a_camera_or_value_that_cannot_be_read_drops_its_frame() {
    let bench = Bench::new();
    let originals = originals(&bench, 2);
    for (keys, reason) in [
        (json!({ "camera_model": "ORTHOPHOTO" }), "ORTHOPHOTO, which is not read"),
        (json!({ "camera_model": "FISHEYE624" }), "FISHEYE624, which is not read"),
        (json!({ "latlong": true }), "`latlong`"),
        (json!({ "ftheta_p0": 0.0 }), "f-theta"),
        (json!({ "k5": 0.1 }), "`k5` and `k6`"),
        (json!({ "k1": -40 }), "under half of its view"),
        (json!({ "k1": "0,1" }), "not a finite number"),
        (json!({ "is_fisheye": "maybe" }), "not true or false"),
        (json!({ "integer_depth_scale": 0 }), "give `depth_scale`"),
        (json!({ "mask_path": "none.png" }), "none.png is missing"),
        (json!({ "w": 0, "h": 0 }), "its intrinsics are for [0, 0]"),
    ] {
        let captures = room(&bench, &originals, |transforms| add(&mut transforms["frames"][0], &keys));
        let (found, report) = import_one(&bench, &captures, with());
        assert_eq!(found.len(), 1, "{keys}");
        assert_says(report["dropped_frames"][0]["reason"].as_str().unwrap(), reason);
    }
}

#[test]
fn each_spelling_of_the_intrinsics_is_read() {
    let bench = Bench::new();
    let originals = originals(&bench, 1);
    let right_angle = std::f64::consts::FRAC_PI_2;
    for (keys, expected) in [
        (
            json!({ "camera_angle_x": right_angle, "camera_angle_y": right_angle, "cx": 30 }),
            [32.0, 24.0, 29.5, 23.5],
        ),
        (json!({ "y_fov": 90, "w": 128, "h": 96, "cy": 40 }), [24.0, 24.0, 31.5, 19.5]),
        (json!({ "fl_x": "50", "camera_angle_x": 1 }), [50.0, 50.0, 31.5, 23.5]),
    ] {
        let captures = room(&bench, &originals, |transforms| {
            each_frame(transforms).for_each(|frame| frame.retain(|key, _| !key.starts_with("fl_")));
            *transforms = json!({ "frames": transforms["frames"] });
            add(transforms, &keys);
        });
        let found = lens(&import_one(&bench, &captures, with()).0[0]);
        assert!(
            found.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 1e-9),
            "{found:?}"
        );
    }
}

#[test]
fn keys_and_files_that_are_not_read_are_named() {
    let bench = Bench::new();
    let captures = room(&bench, &originals(&bench, 2), |transforms| {
        transforms["test_frames"] = json!([]);
        add(
            &mut transforms["frames"][0],
            &json!({ "normal_path": "n.png", "sharpness": 3, "rotation": 0.1 }),
        );
    });
    for file in ["transforms_eval.json", "images/rays_r_0.dat", "images/r_0.alpha.png"] {
        put(captures.join("room").join(file), "");
    }
    let (_, report) = import(&bench, &captures, with());
    for warning in
        ["not read: `normal_path`, `test_frames`\"", "`transforms_eval.json`", "rays_NAME", "NAME.alpha.png"]
    {
        assert_warns(&report, warning);
    }
}

#[test]
fn frames_that_are_listed_for_evaluation_are_never_trained_on() {
    let bench = Bench::new();
    let originals = originals(&bench, 6);
    let names = |numbers: &[u32]| Value::from_iter(numbers.iter().map(|at| format!(".\\images\\r_{at}.png")));
    let lists = json!({ "train_filenames": names(&[0, 1, 2]), "val_filenames": names(&[3]), "test_filenames": names(&[2, 4]) });
    let captures = room(&bench, &originals, |transforms| add(transforms, &lists));
    let (places, report) =
        placed(&bench, &captures, json!({ "format": "nerfstudio", "splits": { "val": 1 } }));
    assert_eq!(places, ["train/room:2"]);
    assert_warns(&report, "3 frames that it lists for other splits are left out");
    assert_warns(&report, "in both `train_filenames` and `test_filenames`");
    for (row, reason) in
        ["r_2.png is listed for `test`", "`val`", "`test`", "no split's list has r_5.png"].iter().enumerate()
    {
        assert_says(report["dropped_frames"][row]["reason"].as_str().unwrap(), reason);
    }

    let (places, report) =
        placed(&bench, &captures, json!({ "format": "nerfstudio", "split_sequences": true }));
    assert_eq!(places, ["train/room_train:2", "val/room_val:1", "test/room_test:2"]);
    assert_warns(&report, "`room`: it lies in `test`, `train`, `val`");

    let only_test = room(&bench, &originals, |transforms| transforms["test_filenames"] = names(&[0]));
    assert_eq!(placed(&bench, &only_test, with()).0, ["train/room:5"]);
    let misspelt = room(&bench, &originals, |transforms| transforms["test_filenames"] = json!(["r_0.png"]));
    assert_says(&bench.error("import", with(), &[("capture", &misspelt)]), "every capture was dropped");
}

#[test]
fn a_splits_own_file_is_read_even_beside_transforms_json() {
    let bench = Bench::new();
    let originals = originals(&bench, 4);
    let captures = room(&bench, &originals, |_| {});
    let mut test = read(captures.join("room/transforms.json"));
    test["frames"].as_array_mut().unwrap().truncate(1);
    put(captures.join("room/transforms_test.json"), test.to_string());
    let (places, report) = placed(&bench, &captures, with());
    assert_eq!(places, ["train/room:3"]);
    assert_warns(&report, "1 frames repeat an image");

    // In a folder of their own, as Blender's are, the images are another walk.
    put_colour(captures.join("room/test/r_0.png"), &originals[0]);
    test["frames"][0]["file_path"] = json!("./test/r_0");
    put(captures.join("room/transforms_test.json"), test.to_string());
    assert_eq!(placed(&bench, &captures, with()).0, ["train/room_train:4", "test/room_test:1"]);
}
