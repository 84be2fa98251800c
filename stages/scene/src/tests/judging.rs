//! Exporting views, the baselines, scoring predictions, and comparing the scores.

use super::*;
use crate::collection::files;

const SIZE: [usize; 2] = [24, 32];

/// Three small rooms, and two windows of each.
struct Rooms {
    bench: Bench,
    scenes: PathBuf,
    windows: PathBuf,
}

impl Rooms {
    fn new() -> Self {
        let bench = Bench::new();
        let scenes = bench.generate(3, 12, SIZE);
        Self { windows: bench.windows(&scenes, json!({ "disjoint": true })), scenes, bench }
    }

    fn run(&self, name: &str, with: Value, more: &[(&str, &Path)]) -> Result<PathBuf> {
        let inputs = [("scenes", &*self.scenes), ("windows", &*self.windows)];
        self.bench.run(name, with, &[&inputs, more].concat())
    }

    fn baseline(&self, with: Value) -> PathBuf {
        self.run("baseline", with, &[]).unwrap().join("predictions")
    }

    fn score(&self, predictions: &Path, with: Value) -> Result<PathBuf> {
        Ok(self.run("score", with, &[("predictions", predictions)])?.join("report.json"))
    }

    fn report(&self, method: &str) -> PathBuf {
        self.score(&self.baseline(json!({ "method": method })), json!({})).unwrap()
    }
}

fn says(result: Result<PathBuf>, part: &str) {
    assert_says(&format!("{:#}", result.unwrap_err()), part);
}

fn contents(folder: &Path) -> Vec<(PathBuf, Vec<u8>)> {
    let all = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().map(|it| it.unwrap().into_path());
    let file = |path: PathBuf| (path.strip_prefix(folder).unwrap().to_owned(), fs::read(&path).unwrap());
    all.filter(|path| path.is_file()).map(file).collect()
}

#[test]
fn neither_the_views_nor_a_fair_baseline_change_with_the_targets_or_any_depth() {
    let rooms = Rooms::new();
    let made = || {
        let views = rooms.run("export", json!({}), &[]).unwrap().join("views");
        let baselines = ["copy", "plane", "sweep", "true_depth"]
            .map(|method| rooms.baseline(json!({ "method": method })));
        (contents(&views), baselines.map(|folder| contents(&folder)))
    };
    let (views, baselines) = made();
    assert_eq!(views.len(), 1 + 6 * 5);
    let scene = rooms.scenes.join("train/train_000");
    for frame in 0..12 {
        files::write_array(&scene.join(format!("{frame:04}.depth.npy")), &SIZE, [1.5f32; 768]).unwrap();
    }
    for target in [4, 5, 10, 11] {
        files::write_png(&scene.join(format!("{target:04}.png")), SIZE, &[[target; 3]; 768]).unwrap();
    }
    let (later_views, later) = made();
    assert!(views == later_views && baselines[..3] == later[..3] && baselines[3] != later[3]);
}

#[test]
fn no_target_is_exported_as_another_windows_context() {
    let rooms = Rooms::new();
    let export = |with: Value| {
        let windows = rooms.bench.windows(&rooms.scenes, with);
        rooms.bench.run("export", json!({}), &[("scenes", &rooms.scenes), ("windows", &windows)])
    };
    for stride in 1..=7 {
        export(json!({ "stride": stride, "disjoint": true })).unwrap();
        match export(json!({ "stride": stride })) {
            refused if stride < 6 => says(refused, "`disjoint = true`"),
            done => drop(done.unwrap()),
        }
    }

    // The same capture again, under another name and two frames on.
    let (scene, again) = (rooms.scenes.join("train/train_000"), rooms.scenes.join("train/again"));
    fs::create_dir(&again).unwrap();
    contents(&scene).into_iter().for_each(|(name, bytes)| fs::write(again.join(name), bytes).unwrap());
    let mut manifest = read(scene.join("manifest.json"));
    manifest["frames"].as_array_mut().unwrap().drain(..2);
    manifest["frames"].as_array_mut().unwrap().iter_mut().for_each(|frame| frame["c2w"][0][3] = json!(0));
    for (id, refusal) in [("again", "the same picture"), ("../again", "cannot name a folder")] {
        manifest["scene_id"] = id.into();
        fs::write(again.join("manifest.json"), manifest.to_string()).unwrap();
        says(export(json!({ "disjoint": true })), refusal);
        fs::remove_dir_all(&scene).ok();
    }
}

#[test]
fn knowing_more_of_depth_scores_better_at_any_thread_count() {
    let rooms = Rooms::new();
    let [copy, plane, truth] =
        ["copy", "plane", "true_depth"].map(|method| read(rooms.report(method))["metrics"].take());
    assert!(
        number(&copy["psnr"]) < number(&truth["psnr"]) && number(&plane["psnr"]) < number(&truth["psnr"])
    );
    assert!(
        ["depth_absrel", "depth_rmse", "chamfer", "fscore", "normal_deg"]
            .iter()
            .all(|name| copy[name].is_null())
    );
    assert_eq!([&truth["depth_absrel"], &truth["chamfer"], &truth["fscore"]].map(number), [0.0, 0.0, 1.0]);

    let Rooms { scenes, windows, .. } = &rooms;
    let on_threads = |threads: usize| {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| {
            let rooms = Rooms { bench: Bench::new(), scenes: scenes.clone(), windows: windows.clone() };
            let predictions = rooms.baseline(json!({ "window": 7, "planes": 21 }));
            (contents(&predictions), read(rooms.score(&predictions, json!({})).unwrap()))
        })
    };
    let one = on_threads(1);
    assert!(one == on_threads(3));
    assert!(number(&one.1["metrics"]["chamfer"]) < number(&plane["chamfer"]), "{}", one.1["metrics"]);
}

#[test]
fn a_prediction_that_is_missing_or_malformed_is_an_error() {
    let rooms = Rooms::new();
    let spoilt = |file: &str, shape: &[usize], value: f32| {
        let predictions = rooms.baseline(json!({ "method": "plane" }));
        let path = predictions.join("train_001/6").join(file);
        let mut values = vec![0.5; shape.iter().product()];
        values[0] = value;
        match shape {
            [] => fs::remove_file(path).unwrap(),
            _ => files::write_array(&path, shape, values).unwrap(),
        }
        rooms.score(&predictions, json!({}))
    };
    let (rgb, depth) = ([2, 24, 32, 3], [2, 24, 32]);
    spoilt("rgb.npy", &rgb, 1.0).unwrap();
    says(spoilt("rgb.npy", &[], 0.0), "train_001/6/rgb.npy is missing: 1 of 6");
    says(spoilt("depth.npy", &[], 0.0), "for all or for none");
    says(spoilt("rgb.npy", &[2, 3, 24, 32], 0.0), "train_001/6: rgb.npy has the shape [2, 3, 24, 32]");
    says(spoilt("depth.npy", &[2, 32, 24], 0.0), "depth.npy has the shape");
    for value in [f32::NAN, f32::INFINITY] {
        says(spoilt("rgb.npy", &rgb, value), "must be finite");
        says(spoilt("depth.npy", &depth, value), "must be finite");
    }
    says(spoilt("rgb.npy", &rgb, 255.0), "divide by 255");
    says(spoilt("rgb.npy", &rgb, -0.1), "out of range");
    says(spoilt("depth.npy", &depth, -1.0), "out of range");
}

#[test]
fn a_perfect_prediction_stays_in_the_mean() {
    let rooms = Rooms::new();
    let (collection, predictions) =
        (crate::collection::Collection::open(&rooms.scenes).unwrap(), rooms.bench.fresh());
    for place in collection.places(&rooms.windows).unwrap() {
        let targets = collection.window(&place).unwrap().targets(&pipe_model::Config::SMALL);
        let rgb = targets.iter().map(|target| target.rgb).collect();
        crate::predictions::Prediction { rgb, depth: None }.write(&predictions, &place, SIZE).unwrap();
    }
    let report = read(rooms.score(&predictions, json!({})).unwrap());
    assert_near(&report["metrics"]["psnr"], 100.0, 0.0);
    assert_near(&report["metrics"]["ssim_scored"], 1.0, 1e-9);
}

#[test]
fn a_comparison_pairs_scenes_and_says_which_way_it_went() {
    let rooms = Rooms::new();
    let baseline = rooms.report("plane");
    let compare = |gains: &[f64]| {
        let (mut report, model) = (read(&baseline), rooms.bench.fresh().join("model.json"));
        for (scene, gain) in report["scenes"].as_array_mut().unwrap().iter_mut().zip(gains) {
            scene["metrics"]["psnr"] = json!(number(&scene["metrics"]["psnr"]) + gain);
        }
        report["scenes"].as_array_mut().unwrap().reverse();
        fs::write(&model, report.to_string()).unwrap();
        let with = json!({ "labels": { "baseline": "a plane" } });
        read(
            rooms
                .bench
                .run("compare", with, &[("model", &model), ("baseline", &baseline)])
                .unwrap()
                .join("report.json"),
        )
    };
    let answer = |gains: &[f64]| compare(gains)["answer"].as_str().unwrap().to_owned();
    // Student's 97.5% point with two degrees of freedom is 4.302653.
    assert_near(&compare(&[3.0, 4.0, 5.0])["difference"]["low"], 4.0 - 4.302653 / 3f64.sqrt(), 1e-6);
    assert_says(
        &answer(&[3.0, 4.0, 5.0]),
        "the model beats a plane by 4.00 dB of PSNR (95% interval 1.52 to 6.48)",
    );
    assert_says(
        &answer(&[-3.0, -4.0, -5.0]),
        "loses to a plane by 4.00 dB of PSNR (95% interval 1.52 to 6.48)",
    );
    assert_says(&answer(&[0.0, 1.0, 2.0]), "may be chance");
    assert!(compare(&[2.0, 2.0, 2.0])["difference"]["low"].is_null());
}

#[test]
fn a_win_that_no_model_earned_is_not_stated() {
    let rooms = Rooms::new();
    let compare = |model: &Path, baseline: &Path| {
        let done = rooms.bench.run("compare", json!({}), &[("model", model), ("baseline", baseline)]);
        read(done.unwrap().join("report.json"))
    };
    let withheld = |report: Value, why: &str| {
        assert!(
            number(&report["difference"]["mean"]) > 0.0 && report["difference"]["low"].is_null(),
            "{report}"
        );
        assert_says(report["answer"].as_str().unwrap(), why);
    };
    let copy = rooms.report("copy");
    withheld(compare(&rooms.report("true_depth"), &copy), "it was given the true depth");

    // Nothing lies within half a metre, so all the truth is black.
    let small = json!([[-3, -2, 0.05], [3, 2, 0.5]]);
    let scored = |method: &str| {
        let predictions = rooms.baseline(json!({ "method": method, "bounds": small }));
        rooms.score(&predictions, json!({ "bounds": small })).unwrap()
    };
    withheld(compare(&scored("plane"), &scored("copy")), "widen the bounds");

    let (mut report, model) = (read(&copy), rooms.bench.fresh().join("model.json"));
    report["metrics"]["psnr_seen"] = json!(1);
    for (scene, gain) in report["scenes"].as_array_mut().unwrap().iter_mut().zip([3.0, 4.0, 5.0]) {
        scene["metrics"]["psnr"] = json!(number(&scene["metrics"]["psnr"]) + gain);
    }
    fs::write(&model, report.to_string()).unwrap();
    withheld(compare(&model, &copy), "it trails on the surfaces that the photos show");

    let weakened = rooms.score(&rooms.baseline(json!({ "near": 0.05, "far": 0.1 })), json!({})).unwrap();
    assert_says(
        compare(&copy, &weakened)["answer"].as_str().unwrap(),
        "The baseline has near = 0.05, far = 0.1.",
    );
}

#[test]
fn figures_of_other_pixels_are_never_set_side_by_side() {
    let rooms = Rooms::new();
    let baseline = rooms.report("copy");
    let compare =
        |model: &Path| rooms.bench.run("compare", json!({}), &[("model", model), ("baseline", &baseline)]);
    let evaluated = |metrics: &str| {
        let trained =
            rooms.run("train", json!({ "steps": 0, "model": "tiny" }), &[]).unwrap().join("checkpoints");
        rooms
            .run("evaluate", json!({ "metrics": metrics }), &[("checkpoint", &trained)])
            .unwrap()
            .join("report.json")
    };
    compare(&evaluated("all")).unwrap();
    says(compare(&evaluated("basic")), "`metrics = \"all\"`");

    let wide = json!({ "bounds": "full" });
    says(rooms.score(&rooms.baseline(json!({})), wide.clone()), "the same `bounds`");
    says(compare(&rooms.score(&rooms.baseline(wide.clone()), wide).unwrap()), "the same `bounds`");

    files::write_array(&rooms.scenes.join("train/train_000/0004.depth.npy"), &SIZE, [1.5f32; 768]).unwrap();
    says(compare(&rooms.report("copy")), "different views");
}

#[test]
fn the_geometry_oracle_follows_the_renderers_gradient_and_finds_the_depth() {
    let rooms = Rooms::new();
    let config = pipe_model::Config::SMALL;
    let collection = crate::collection::Collection::open(&rooms.scenes).unwrap();
    let window = collection.window(&collection.places(&rooms.windows).unwrap()[0]).unwrap();
    let weights = pipe_model::Weights::new(config.clone(), 17);
    let session = pipe_model::open(Backend::Cpu, &weights, None, pipe_model::Precision::F32).unwrap();
    let fields = session.predict(&window.evidence(&config)).unwrap();
    let targets: Vec<_> = window.targets(&config).into_iter().filter(|target| target.visible).collect();
    let rays: Vec<_> = targets.iter().map(|target| target.ray).collect();
    let pixels =
        session.render(&fields.density_logit, &fields.colour, config.colour_grid(), &rays, 37).unwrap();
    let slope = |(pixel, target): (&pipe_model::Pixel, &pipe_model::Target)| pipe_model::Pixel {
        depth: (pixel.depth - target.depth).signum() / target.depth / targets.len() as f32,
        ..Default::default()
    };
    let cotangent: Vec<_> = pixels.iter().zip(&targets).map(slope).collect();
    let [expected, _] = session.render_gradients(&fields, &rays, 37, &cotangent).unwrap();
    let problem = crate::oracle::density::Problem::new(config.grid, &targets, 37);
    let (_, found) = problem.error_and_gradient(&fields.density_logit);
    let largest = expected.iter().fold(0.0f32, |largest, value| largest.max(value.abs()));
    assert!(largest > 0.0 && found.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 1e-4 * largest));

    let [report] = rooms.bench.study(
        &rooms.scenes,
        &rooms.windows,
        json!({ "steps": 0 }),
        [("oracle", json!({ "field": "density" }))],
    );
    let density = &report["variants"]["density"];
    assert!(
        number(&density["depth_absrel_before"]) > 0.2 && number(&density["depth_absrel_after"]) < 0.03,
        "{density}"
    );
}

#[test]
#[ignore = "needs the golden values and scenes under PIPE_TEST_DATA"]
fn the_baselines_metrics_and_oracle_match_the_reference() {
    #[track_caller]
    fn assert_matches(found: &Value, expected: &Value, about: &str) {
        for (name, expected) in expected.as_object().unwrap() {
            let Some(expected) = expected.as_f64() else {
                assert!(expected.is_string() || found[name].is_null(), "{about}: {name}");
                continue;
            };
            let tolerance = if name.starts_with("psnr") { 0.02 } else { 0.01 * expected.abs() + 1e-6 };
            let is_near = name == "start" || (number(&found[name]) - expected).abs() <= tolerance;
            assert!(is_near, "{about}: {name} is {}, not {expected}", found[name]);
        }
    }
    let data = PathBuf::from(std::env::var_os("PIPE_TEST_DATA").expect("PIPE_TEST_DATA"));
    let golden = read(data.join("reference/golden/baselines_val.json"));
    let (bench, scenes) = (Bench::new(), data.join("data/scenes/val"));
    let rooms = Rooms { windows: bench.windows(&scenes, json!({ "per_scene": 4 })), scenes, bench };
    let (untrained, all) = (json!({ "steps": 0 }), json!({ "metrics": "all" }));
    for (method, expected) in golden["macro"].as_object().unwrap() {
        let [report] = match method.as_str() {
            "untrained" => rooms.bench.study(
                &rooms.scenes,
                &rooms.windows,
                untrained.clone(),
                [("evaluate", all.clone())],
            ),
            _ => [read(rooms.report(method))],
        };
        assert_matches(&report["metrics"], expected, method);
        for (index, window) in golden["windows"].as_array().unwrap().iter().enumerate() {
            let about = format!("{method}, window {index}");
            assert_matches(&report["windows"][index]["metrics"], &window["metrics"][method], &about);
        }
    }

    let (scene, windows) =
        (data.join("data/scenes/train/office_table"), rooms.bench.fresh().join("windows.json"));
    fs::write(&windows, r#"[{"scene": "office_table", "start": 0}]"#).unwrap();
    let [report] =
        rooms.bench.study(&scene, &windows, untrained, [("oracle", json!({ "field": "density" }))]);
    assert_matches(&report["variants"]["density"], &golden["geometry_oracle"], "the oracle");
}
