//! What each format stored opens whole. The files in `tests/fixtures` never change; a new format adds its own.

use crate::project::*;

#[test]
fn a_store_of_format_1_verifies_and_its_results_are_still_refused() {
    let project = Project::copied("tests/fixtures");
    project.sh("tar -xf store.tar; pipe fsck").ok();
    assert_eq!(project.pipe("verify --signers signers --json").ok().grades(), ["identical"]);
    let run = project.pipe("run p.toml --open-holdout --json").ok();
    assert!(run.tasks("ran").is_empty() && run.json()["seals"][0]["registration"] == "preregistered");
    assert_eq!(project.pipe("log --json").ok().json()["seals"].as_array().unwrap().len(), 1);
}

#[test]
fn a_bundle_of_format_1_verifies_and_imports() {
    let project = Project::copied("tests/fixtures");
    assert_eq!(project.pipe("verify bundle.tar --signers signers --json").ok().grades(), ["identical"]);
    project.sh("pipe import bundle.tar --signers signers; pipe verify; pipe report -o r.html").ok();
}

#[cfg(feature = "scene")]
#[test]
fn a_checkpoint_of_format_1_predicts_what_it_did() {
    let project = Project::copied("tests/fixtures");
    project.pipe("run checkpoint.toml").ok();
    let report = project.json("outputs/checkpoint/evaluate/report.json");
    assert_eq!(report["checkpoint"]["step"], 20);
    assert!((report["metrics"]["psnr"].as_f64().unwrap() - 18.2429).abs() < 1e-3, "{}", report["metrics"]);
}

/// A project and its store, from a tar among the fixtures.
fn unpacked(name: &str) -> Project {
    let project = Project::empty();
    project
        .sh(&format!("tar -xf '{}'; pipe fsck", repository().join("tests/fixtures").join(name).display()))
        .ok();
    project
}

#[test]
fn a_freeze_of_format_1_with_run_time_axes_stays_good_and_its_holdouts_spent() {
    let project = unpacked("axes.tar");
    assert_eq!(project.pipe("verify --json").ok().grades(), ["identical"]);
    assert!(project.ran("--open-holdout").is_empty());
    project.pipe("check p.toml --preregistered").ok().says("too weak");
    project.sh("pipe freeze p.toml --set least=0").exits(4).says("too weak");
    project
        .sh("pipe freeze p.toml --set least=2; pipe run p.toml --set least=2 --open-holdout")
        .exits(4)
        .says("spent");

    // Freezing it again lists its claims, and then a figure is free.
    project.pipe("freeze p.toml").ok();
    project
        .write("p.toml", &(project.read("p.toml") + "[stage.figure]\nrun = 'true'\ninputs.n = 'other.n'\n"));
    assert_eq!(project.seal("--open-holdout")["registration"], "preregistered");
    project.pipe("verify --all --no-replay").ok();
}

/// It has each sampler, halving, failures, an axis of tables and a gate with `when`.
#[test]
fn sealed_searches_are_drawn_again_and_their_seal_keeps_its_id() {
    let project = unpacked("search.tar.gz");
    for seal in ["", "bundle.tar"] {
        assert_eq!(project.pipe(&format!("verify {seal} --trust --json")).ok().grades(), ["identical"]);
    }
    assert!(project.ran("").is_empty());
    assert_eq!(project.pipe("log --json").ok().json()["seals"].as_array().unwrap().len(), 1);
    project
        .pipe("check p.toml --seal bundle.tar --preregistered")
        .ok()
        .says("trials of the search `tpe`: 24");
}

#[test]
fn a_store_and_a_bundle_of_format_2_verify_and_the_seal_keeps_its_id() {
    let project = unpacked("format2.tar");
    for seal in ["", "bundle.tar"] {
        let verify = project.pipe(&format!("verify {seal} --signers signers --json")).ok();
        assert_eq!(verify.grades(), ["identical"]);
        assert_eq!(verify.json()["seals"][0]["notes"], serde_json::json!([]));
    }
    assert!(project.ran("--open-holdout").is_empty());
    for seal in ["", "--seal bundle.tar"] {
        project
            .pipe(&format!("check p.toml {seal} --preregistered --signers signers"))
            .ok()
            .says("`late` is post hoc");
    }
}

/// It was frozen, and both it and its module read `07` as 7.0 and wrote `no` in quotes.
#[test]
fn a_seal_from_the_first_reading_of_yaml_verifies() {
    let project = Project::copied("tests/fixtures");
    let verify = project.pipe("verify yaml.tar --trust --json").ok();
    assert_eq!(verify.grades(), ["identical"]);
    verify.says("read `07` in YAML as 7.0");
    project
        .sh("pipe import yaml.tar --trust; pipe verify; pipe fsck; pipe checkout yaml.tar $OUTSIDE/copy")
        .ok();
}

/// `py` is a uv.lock over a folder of wheels, whose markers turn on Python's patch release. `old` is a requirements file.
#[test]
fn a_bundle_with_environments_checks_and_checks_out_with_no_tool() {
    let project = Project::empty();
    let bundle = repository().join("tests/fixtures/environments.tar");
    let pipe = |arguments: &str| {
        project.sh(&format!("cp '{}' $OUTSIDE/b.tar; PATH= {PIPE} {arguments}", bundle.display()))
    };
    pipe("verify $OUTSIDE/b.tar --no-replay").ok();
    pipe("checkout $OUTSIDE/b.tar copy").ok();
    let check = || pipe("check copy/p.toml --seal $OUTSIDE/b.tar");
    check().ok().says("pass");
    project.edit("copy/r.txt", "lib==1.0", "lib==2.0");
    check().exits(6).says("lib: 1.0.0 → 2.0.0");
    project.sh("grep -a :// $OUTSIDE/b.tar").exits(1);
}

/// Its task declared no environment, and ran beside `lib0` to `lib49`, each at 1.0.
#[test]
fn a_bundle_with_a_list_of_packages_still_names_one_that_differs() {
    let project = Project::copied("tests/fixtures");
    project.sh("pipe checkout packages.tar copy; cd copy; pipe import ../packages.tar --trust").ok();
    project.write("copy/.venv/pyvenv.cfg", "");
    for number in 0..50 {
        let name = format!("lib{number}-{}.0.dist-info", if number == 7 { 2 } else { 1 });
        project.write(&format!("copy/.venv/lib/python3.12/site-packages/{name}/METADATA"), "");
    }
    project.sh("cd copy; pipe check p.toml").ok().says("lib7: 1.0 → 2.0");
}

#[test]
fn a_stat_cache_that_an_earlier_release_has_added_to_is_passed_over() {
    let project = Project::sealed();
    // Files that were only just written are not cached.
    std::thread::sleep(std::time::Duration::from_millis(50));
    project.ran("");
    // It keeps the records of 72 bytes that it sees from the file's start, and adds one of its own.
    for path in files_under(&project.root.join(".pipe/cache")) {
        let mut bytes = std::fs::read(&path).unwrap();
        if !bytes.starts_with(b"pipe stat cache") {
            continue;
        }
        bytes.truncate((bytes.len() - 32) / 72 * 72);
        bytes.extend([7; 72]);
        bytes.extend(blake3::hash(&bytes).as_bytes());
        std::fs::write(path, bytes).unwrap();
    }
    assert!(project.ran("").is_empty());
}

#[test]
fn runs_pins_and_shortcuts_keep_their_meaning() {
    let project = unpacked("daily.tar");
    let runs = project.pipe("log --json").ok().json()["runs"].take();
    let statuses = runs.as_array().unwrap().iter().rev().map(|run| text(&run["status"]));
    assert_eq!(
        statuses.collect::<Vec<_>>().join(" "),
        "failed done done done failed failed done done done done done"
    );
    assert_eq!(runs[0]["params"]["n"], 4);
    assert_eq!(runs[0]["tasks"][0]["status"], "refused");
    assert_eq!(project.pipe("du --json").ok().json()["pins"].as_array().unwrap().len(), 1);

    for seal in ["", "--seal bundle.tar"] {
        project.pipe(&format!("check p.toml {seal}")).exits(6);
        let check = project.pipe(&format!("check p.toml {seal} --allow-accepted")).ok();
        check.says("was resumed").says("not run: only a comment").says("post_hoc");
    }
    assert_eq!(project.pipe("verify bundle.tar --trust --json").ok().grades(), ["identical"]);
    let seal = project.seal("");
    assert_eq!(seal["id"], project.pipe("show bundle.tar --json").ok().json()["id"]);

    // A folder that began as another key's still says so.
    project.sh("GO=1 pipe run halted.toml").ok().says("was resumed");
}

#[test]
fn a_freeze_keeps_the_version_of_a_built_in_that_was_corrected_later() {
    let project = unpacked("corrected.tar.gz");
    let doubt = "`score.table@1` can give wrong results";
    project.pipe("freeze p.toml").ok().says("463c9052959f");
    assert!(project.pipe("run p.toml --open-holdout --json").ok().says(doubt).tasks("ran").is_empty());
    for seal in ["", "--seal thin.tar"] {
        project.pipe(&format!("check p.toml {seal} --preregistered")).ok().says(doubt);
    }
    assert_eq!(project.pipe("verify --json").ok().grades(), ["identical"]);

    // An edit outside the claim keeps it too. One within it means the newest, and so a second use.
    project.edit("p.toml", "gates.g.check", "gates.f = { check = 'true', required = false }, gates.g.check");
    assert_eq!(project.pipe("run p.toml --open-holdout --json").ok().says(doubt).tasks("ran"), ["decision"]);
    project.edit("p.toml", "> 0.7", "> 0.6");
    let refused = project.sh("pipe freeze p.toml; pipe run p.toml --open-holdout").exits(4);
    assert!(!refused.says("spent").err.contains("wrong results"));
}

/// Its task failed the gate, lost its result and ran again. The seal was then retracted.
#[test]
fn a_disclosed_rerun_and_the_copies_of_ledger_entries_keep_their_meaning() {
    let project = unpacked("rerun.tar.gz");
    project.pipe("verify bundle.tar --no-replay").ok().says("draw has run more than once");
    project.sh("rm -r .pipe/ledger; pipe check p.toml").exits(3).says("withdrawn");
}
