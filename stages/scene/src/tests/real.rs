//! Against the PyTorch reference's golden values, and on real captures.

use super::*;
use crate::collection::{Collection, pixel};
use crate::golden::{golden_model, golden_renderer};
use crate::import::{hypersim, lens::FLIP, read::hdf5};
use glam::{DMat3, DVec3};

fn data() -> PathBuf {
    std::env::var_os("PIPE_TEST_DATA").expect("PIPE_TEST_DATA").into()
}

fn assert_golden(backend: Backend) {
    for (errors, tolerance) in
        [(golden_renderer(backend, &data()), 1e-4), (golden_model(backend, &data()), 1e-3)]
    {
        errors
            .unwrap()
            .iter()
            .for_each(|(name, &error)| assert!(error < tolerance, "{name} is off by {error}"));
    }
}

/// The metrics after training on the first window of `office_table`.
fn overfit(backend: Backend, train: Value) -> Value {
    let bench = Bench { backend, ..Bench::new() };
    let windows = bench.fresh().join("windows.json");
    fs::write(&windows, r#"[{"scene": "office_table", "start": 0}]"#).unwrap();
    let [mut report] = bench.study(
        &data().join("data/scenes/train/office_table"),
        &windows,
        train,
        [("evaluate", json!({}))],
    );
    println!("{backend}: {}", report["metrics"]);
    report["metrics"].take()
}

#[test]
#[ignore = "needs the golden values and scenes under PIPE_TEST_DATA"]
fn the_renderer_and_the_model_match_the_reference() {
    assert_golden(Backend::Cpu);
}

#[cfg(feature = "wgpu")]
#[test]
#[ignore = "needs a Vulkan driver, and the golden values and scenes under PIPE_TEST_DATA"]
fn on_vulkan_the_golden_values_hold_and_five_steps_follow_the_cpu() {
    assert_golden(Backend::Wgpu);
    let psnr = |backend, steps: u32| number(&overfit(backend, json!({ "steps": steps }))["psnr"]);
    let trained = psnr(Backend::Wgpu, 5);
    assert!(trained >= psnr(Backend::Wgpu, 0) + 0.2);
    assert_near(&json!(trained), psnr(Backend::Cpu, 5), 0.02);
}

#[test]
#[ignore = "needs the golden values and scenes under PIPE_TEST_DATA"]
fn the_untrained_model_gives_the_references_metrics_and_audit() {
    fn compare(name: &str, found: &Value, expected: &Value) {
        match expected {
            Value::Object(fields) => {
                fields.iter().for_each(|(name, expected)| compare(name, &found[name], expected))
            }
            _ if name == "normal_deg" => assert_near(found, number(expected), 0.05),
            _ if name == "count" => assert_near(found, number(expected), 1e-3 * number(expected)),
            _ => assert_near(found, number(expected), 1e-3),
        }
    }
    let (bench, scenes) = (Bench::new(), data().join("data/scenes/val"));
    let windows = bench.windows(&scenes, json!({ "per_scene": 4 }));
    let [evaluated, mut audited] = bench.study(
        &scenes,
        &windows,
        json!({ "steps": 0 }),
        [("evaluate", json!({})), ("audit", json!({}))],
    );
    let golden = read(data().join("reference/golden/untrained_val.json"));
    assert_eq!(evaluated["windows"].as_array().unwrap().len(), 16);
    for (index, expected) in golden.as_array().unwrap().iter().enumerate() {
        let (evaluated, audited) = (&evaluated["windows"][index], &mut audited["windows"][index]);
        assert_eq!((&evaluated["scene"], &evaluated["start"]), (&expected["scene"], &expected["start"]));
        compare("", &evaluated["metrics"], &expected["metrics"]);
        audited["rays"] = audited["rays"]["valid"].take();
        compare("", audited, &expected["audit"]);
    }
}

#[test]
#[ignore = "needs the scenes under PIPE_TEST_DATA"]
fn two_hundred_steps_reach_what_the_reference_reaches() {
    let train = |floor: f64| {
        overfit(Backend::Cpu, json!({ "steps": 200, "warmup": 20, "model": { "gate_floor": floor } }))
    };
    assert!(number(&train(0.1)["psnr"]) >= 17.5);
    assert!(number(&train(1.0)["depth_absrel"]) <= 0.04);
}

#[test]
#[ignore = "needs the published selection under PIPE_TEST_DATA"]
fn selection_gives_the_published_answer() {
    let (bench, published) = (Bench::new(), read(data().join("data/pilot_selection.json")));
    let scenes = bench.fresh();
    for (split, count) in [("train", 16), ("val", 8)] {
        for id in published[format!("{split}_candidates")].as_array().unwrap() {
            let folder = scenes.join(split).join(id.as_str().unwrap());
            fs::create_dir_all(&folder).unwrap();
            fs::write(folder.join("manifest.json"), json!({ "scene_id": id }).to_string()).unwrap();
        }
        let out =
            bench.run("select", json!({ "split": split, "count": count }), &[("scenes", &scenes)]).unwrap();
        assert_eq!(read(out.join("selection.json"))["selected"], published[format!("expected_{split}")]);
    }
}

#[test]
#[ignore = "needs the captures under PIPE_TEST_DATA"]
fn three_real_captures_import_with_their_known_errors() {
    let bench = Bench::new();
    for (capture, format, frames, millimetres) in [
        ("tum_fr1_desk", "tum", 9, 5.5),
        ("princeton_box", "7scenes", 7, 2.4),
        ("hypersim", "hypersim", 2, 0.87),
    ] {
        let out = bench
            .run(
                "import",
                json!({ "format": format }),
                &[("capture", &data().join("data/captures").join(capture))],
            )
            .unwrap();
        let report = read(out.join("report.json"));
        let scene = &report["scenes"][0];
        println!("{scene}");
        assert_eq!(scene["frames"], frames);
        // The known figure is of a wider pair of frames than neighbours, or as wide.
        assert!((0.3..1.1).contains(&(1000.0 * number(&scene["warp"]["median_m"]) / millimetres)), "{scene}");
        assert!(!report["warnings"].to_string().contains("warp"), "{}", report["warnings"]);
        if format == "hypersim" {
            assert_eq!(report["dropped_scenes"][0]["scene"], "ai_037_002");
            let depth =
                Collection::open(&out.join("scenes")).unwrap().scenes["ai_001_001"].frame(0).unwrap().depth;
            assert_eq!(
                [0, 384 * 1024 + 512, 768 * 1024 - 1].map(|at| f64::from(depth[at])),
                [2.8046875, 3.927734375, 3.19140625]
            );
        }
    }
}

#[test]
#[ignore = "needs the captures under PIPE_TEST_DATA"]
fn a_tilted_camera_lays_the_floor_flat() {
    let root = data().join("data/captures/hypersim");
    let values = |path: &str| hdf5(&root.join("ai_037_002").join(path)).unwrap().1;
    let depth = values("images/scene_cam_00_geometry_hdf5/frame.0000.depth_meters.hdf5");
    let rotation = DMat3::from_cols_slice(&values("_detail/cam_00/camera_keyframe_orientations.hdf5"))
        .transpose()
        * DMat3::from_mat4(FLIP);
    let tables = hypersim::Tables::find(&root).unwrap();
    // The largest share of the points in any level slab of 2 cm.
    let floor = |scene: &str| {
        let lens = tables.camera(scene).unwrap().unwrap().matrix;
        let height = |(index, depth): (usize, &f64)| {
            (rotation * (lens.inverse() * pixel(index, 1024)).normalize()).dot(DVec3::Z) * depth
        };
        let mut heights: Vec<f64> = depth.iter().enumerate().map(height).collect();
        heights.sort_by(f64::total_cmp);
        let slab = |first: usize| heights.partition_point(|&height| height < heights[first] + 0.02) - first;
        (0..heights.len()).step_by(100).map(slab).max().unwrap() as f64 / heights.len() as f64
    };
    assert_near(&json!(floor("ai_037_002")), 0.195, 0.005);
    assert!(floor("ai_001_001") < 0.04);
}
