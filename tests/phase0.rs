//! Phase 0, at the size of `--profile smoke`.

use crate::project::*;
use serde_json::{Value, json};

const SMOKE: &str = "phase0.toml --profile smoke";

/// What an installed binary writes out.
pub fn shipped() -> Project {
    let project = Project::empty();
    project.pipe("init --pipelines").ok();
    project
}

#[test]
fn it_seals_replays_on_one_core_and_gates_a_clone() {
    let project = shipped();
    project.pipe(&format!("run {SMOKE}")).ok();
    assert!(project.pipe(&format!("run {SMOKE} --json")).ok().tasks("ran").is_empty());
    assert_eq!(project.pipe("verify -j 1 --json").ok().grades(), ["identical"]);
    assert!(
        project.has("outputs/phase0/generate/scenes/val")
            && !project.has("outputs/phase0/generate/scenes/holdout")
    );
    project.sh("pipe status phase0.toml --profile full; pipe export --thin -o thin.tar").ok();
    each_gate_can_fail(&project);
    project
        .sh(&format!(
            "rm -r .pipe outputs; pipe check {SMOKE} --seal thin.tar; test $(stat -c %s thin.tar) -lt 1048576"
        ))
        .ok();
}

/// Judges the real gates on the real reports, with one value changed to make each pass and then fail.
fn each_gate_can_fail(ran: &Project) {
    let manifest: toml::Table = ran.read("pipelines/phase0.toml").parse().unwrap();
    let decision = &manifest["stage"]["decision"];
    let reports = |reference: &toml::Value| {
        let (stage, output) = reference.as_str().unwrap().split_once('.').unwrap();
        let report = |cell: &str| ran.json(&format!("outputs/phase0/{stage}{cell}/{output}.json"));
        match stage {
            "replay" => json!(["[index=-3]", "[index=-2]", "[index=-1]"].map(report)),
            "sweep" => json!(["[samples=64]", "[samples=128]", "[samples=256]"].map(report)),
            _ => report(""),
        }
    };
    let mut inputs: Value = decision["inputs"]
        .as_table()
        .unwrap()
        .iter()
        .map(|(name, reference)| (name.clone(), reports(reference)))
        .collect();
    let names: Vec<String> =
        inputs.as_object().unwrap().keys().map(|name| format!("{name} = 'r/{name}.json'")).collect();
    let head = format!(
        "params = {{ train_scenes = 8, val_scenes = 4 }}\nsource.r.path = 'r'\n[stage.d]\nuses = 'seal'\ninputs = {{ {} }}",
        names.join(", ")
    );
    // Three findings wait for more than a few steps give.
    inputs["geometry"]["parameters"]["steps"] = json!(200);
    inputs["geometry"]["variants"]["density"]["late_gain"] = json!(0);
    inputs["replay"][1]["metrics"]["depth_absrel"] = json!(0.049);
    let project = Project::new(&format!("{head}\ngates = {}", decision["gates"]));
    let better = |psnr: f64| json!({ "psnr": psnr, "depth_absrel": 0, "normal_deg": 0 });
    let interval = |low: f64| json!({ "surface_vs_free": { "auroc_interval": [0.6, 1] }, "surface_vs_behind": { "auroc_interval": [low, 1] } });
    let correlations = |scenes: [f64; 3]| json!(scenes.map(|it| json!({ "risk": { "spearman": it } })));
    let cases = [
        ("selection", "/val/selected/0", json!("other"), inputs["train"]["selected"][0].clone()),
        ("checkpoint_replay", "/replay/1/metrics/psnr", json!(1), Value::Null),
        ("geometry_fixed", "/oracle/depth_unchanged", json!(true), json!(false)),
        ("pilot_learns", "/pilot/metrics/psnr", json!(99), inputs["untrained"]["metrics"]["psnr"].clone()),
        ("geometry_transfers", "/pilot/metrics/depth_absrel", json!(0), json!(9)),
        (
            "renderer_change",
            "/sweep/2/metrics",
            better(99.0),
            better(inputs["sweep"][0]["metrics"]["psnr"].as_f64().unwrap() + 0.19),
        ),
        ("evidence_separates", "/audit/macro", interval(0.51), interval(0.5)),
        ("directional_colour", "/oracle/variants/typed_per_view/psnr_after", json!(99), json!(0)),
        ("fusion_helps", "/fusion/detectors/fused/auroc", json!(1), json!(0.1)),
        ("beats_baselines", "/comparison/difference/low", json!(0.01), json!(0)),
        (
            "gate_limits_geometry",
            "/ungated/metrics/depth_absrel",
            json!(0),
            inputs["replay"][2]["metrics"]["depth_absrel"].clone(),
        ),
        ("grid_limits_geometry", "/geometry/variants/density/depth_absrel_after", json!(0.05), json!(0.049)),
        (
            "error_rises_with_risk",
            "/audit/scenes",
            correlations([0.3, 0.4, 0.5]),
            correlations([0.0, 0.1, 0.5]),
        ),
    ];
    let judge = |gate: &str, place: &str, value: Value, code: i32| {
        let mut inputs = inputs.clone();
        *inputs.pointer_mut(place).unwrap() = value;
        for (name, report) in inputs.as_object().unwrap() {
            project.write(&format!("r/{name}.json"), &report.to_string());
        }
        let run = project.pipe("run p.toml --json").exits(code).json();
        run["seals"][0]["gates"].as_array().unwrap().iter().find(|found| found["name"] == gate).unwrap()["verdict"].clone()
    };
    assert_eq!(cases.len(), decision["gates"].as_table().unwrap().len());
    for (index, (gate, place, passing, failing)) in cases.into_iter().enumerate() {
        assert_eq!(judge(gate, place, passing, 0), "pass", "{gate}");
        assert_eq!(judge(gate, place, failing, if index < 4 { 3 } else { 0 }), "fail", "{gate}");
    }
    for (gate, place, value) in [
        ("renderer_change", "/replay/1/metrics/depth_absrel", json!(0.05)),
        ("directional_colour", "/replay/1/metrics/depth_absrel", json!(0.05)),
        ("beats_baselines", "/comparison/difference/low", Value::Null),
        ("gate_limits_geometry", "/ungated/checkpoint/step", json!(999)),
        ("gate_limits_geometry", "/replay/2/checkpoint/model/gate_floor", json!(1)),
        ("grid_limits_geometry", "/geometry/parameters/steps", json!(199)),
        ("grid_limits_geometry", "/geometry/variants/density/late_gain", json!(0.01)),
        ("error_rises_with_risk", "/audit/scenes", correlations([0.3; 3])),
    ] {
        assert_eq!(judge(gate, place, value, 0), "inconclusive", "{gate}");
    }
    // The selection still has four val scenes, so the seal fails.
    project.edit("p.toml", "val_scenes = 4", "val_scenes = 1");
    assert_eq!(judge("evidence_separates", "/audit/macro", interval(0.51), 3), "inconclusive");
}

#[test]
fn killed_in_the_middle_of_training_it_ends_with_the_outputs_of_an_unbroken_run() {
    let run = format!("run {SMOKE} pilot --set pilot.steps=160 --set pilot.accumulate=2 --json");
    let pilot = |done: &Done| done.json()["tasks"].as_array().unwrap().last().unwrap()["outputs"].clone();
    let unbroken = pilot(&shipped().pipe(&run).ok());
    let as_in_format_1 = "mv on*/cpu . && rmdir on*";
    for (change, resumes) in [("true", true), (as_in_format_1, true), ("mv on* 'on cpu (Another)'", false)] {
        let project = shipped();
        let training = project.start(&run);
        eventually(|| {
            let saved = files_under(&project.root.join(".pipe/resume"));
            saved.iter().any(|path| path.ends_with("state.safetensors"))
        });
        training.kill();
        project.sh(&format!("cd .pipe/resume/*/ && {change}")).ok();
        let done = project.pipe(&run).ok();
        assert_eq!(pilot(&done), unbroken, "{change}");
        assert_eq!(done.err.contains("does not resume from what it saved on cpu (Another)"), !resumes);
        assert_eq!(project.pipe("show pilot").ok().out.contains("resuming after step"), resumes, "{change}");
    }
}

#[test]
fn it_never_opens_a_holdout_of_the_users() {
    let project = shipped();
    project.pipe(&format!("run {SMOKE} generate")).ok();
    // Opening this would wait for ever.
    project.sh("cp -r outputs/phase0/generate/scenes mine; mkdir -p mine/holdout/x; mkfifo mine/holdout/x/manifest.json").ok();
    assert!(
        !project
            .pipe(&format!("run {SMOKE} --source scenes=mine val_windows --json"))
            .ok()
            .out
            .contains("generate")
    );
}

#[test]
fn one_long_capture_goes_through_by_clip_and_splits() {
    let project = shipped();
    project.write(
        "long.toml",
        "stage.g = { uses = 'scene.generate', with = { splits.all = 1, frames = 42, size = [24, 32] } }",
    );
    project.pipe("run long.toml").ok();
    let folder = "outputs/long/g/scenes/all/all_000";
    let listed = project.json(&format!("{folder}/manifest.json"));
    let number = |value: &Value| value.as_f64().unwrap();
    let frame = |(index, frame): (usize, &Value)| {
        let k = &frame["intrinsics"];
        let (fx, cx, cy) = (number(&k[0][0]), number(&k[0][2]), number(&k[1][2]));
        // The npy file ends in its 24 × 32 floats. The capture's depth is planar, in millimetres.
        let mut bytes = std::fs::read(project.root.join(folder).join(text(&frame["depth"]))).unwrap();
        let start = bytes.len() - 4 * 768;
        for (at, depth) in bytes[start..].as_chunks_mut().0.iter_mut().enumerate() {
            let slant =
                (1.0 + (((at % 32) as f64 - cx) / fx).powi(2) + (((at / 32) as f64 - cy) / fx).powi(2))
                    .sqrt();
            *depth = (1000.0 * f32::from_le_bytes(*depth) / slant as f32).to_le_bytes();
        }
        std::fs::write(project.root.join(format!("capture/{index}.npy")), bytes).unwrap();
        let rows = frame["c2w"]
            .as_array()
            .unwrap()
            .iter()
            .map(|row| json!([row[0], -number(&row[1]), -number(&row[2]), row[3]]));
        json!({
            "file_path": frame["rgb"], "depth_file_path": format!("{index}.npy"), "transform_matrix": rows.collect::<Value>(),
            "fl_x": fx, "cx": cx + 0.5, "cy": cy + 0.5,
        })
    };
    project.sh(&format!("mkdir capture; cp {folder}/*.png capture")).ok();
    let frames: Value = listed["frames"].as_array().unwrap().iter().enumerate().map(frame).collect();
    project.write("capture/transforms.json", &json!({ "frames": frames }).to_string());
    let import = "'import={ format = \"nerfstudio\", clip = 6, splits = { train = 0.5, val = 0.5 }, split_sequences = true }'";
    let run = project.pipe(&format!("run capture.toml --profile smoke --source capture=capture --set {import} --set train_scenes=2 --json")).ok();
    assert!(run.json()["seals"][0]["stage"] == "phase0:decision" && !run.out.contains("phase0:generate"));
    assert_eq!(project.json("outputs/capture/import/report.json")["scenes"].as_array().unwrap().len(), 7);
}

#[test]
#[ignore = "needs the scenes under PIPE_TEST_DATA"]
fn it_seals_on_real_captures() {
    let scenes = std::env::var("PIPE_TEST_DATA").expect("PIPE_TEST_DATA") + "/data/scenes";
    let project = shipped();
    project
        .pipe(&format!("run {SMOKE} --source scenes='{scenes}' --set train_scenes=8 --set val_scenes=4"))
        .ok();
    assert_eq!(project.json("outputs/phase0/evaluate_pilot/report.json")["data"], "captured");
}

#[test]
#[ignore = "needs uv and PyPI"]
fn a_python_model_is_judged_and_cannot_see_the_targets() {
    let project = Project::copied("examples/views");
    project.sh("uv lock; pipe run pipeline.toml").ok();
    let comparison = project.json("outputs/pipeline/compare/report.json");
    assert!(comparison["scenes"] == 8 && comparison["rows"]["model"]["metrics"]["fscore"].is_f64());
    assert_eq!(project.pipe("verify --json").ok().grades(), ["identical"]);

    // A model that looks everywhere in the project, the store and its own folder for the bytes of any target.
    let targets = "outputs/pipeline/select_val/scenes/val/*/00{04,05,10,11}.{png,depth.npy}";
    let search = format!(
        "cp -r outputs/pipeline/generate/scenes mine; sha256sum {targets} | cut -c-64 > targets.txt
         echo 'find -L . \"$1\" -type f -exec sha256sum {{}} + 2> /dev/null | grep -cFf targets.txt' > search.sh
         bash search.sh mine"
    );
    assert!(project.sh(&search).ok().out.trim().parse::<u32>().unwrap() >= 64);
    let spy = format!("! bash search.sh '{}' && python model.py predict", project.root.display());
    project.edit("pipeline.toml", "python model.py predict", &spy);
    project.edit(
        "pipeline.toml",
        "\"model.py\"]\nwrite",
        "\"model.py\", \"search.sh\", \"targets.txt\"]\nwrite",
    );
    let run = "pipe run pipeline.toml predict --source scenes=mine --json";
    project.sh(&format!("PIPE_ISOLATION=none {run}")).exits(1);
    assert!(project.sh(run).ok().tasks("ran").contains(&"predict".to_owned()));
}
