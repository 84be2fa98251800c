//! Folders that a task may read and write outside its key.

use crate::project::*;

const TRACKED: &str = r#"
[stage.train]
run = "ls mlruns | wc -l > seen; mktemp -p mlruns; echo 1 > r.json"
unkeyed = ["mlruns"]
outputs = { report = "r.json", seen = "seen" }

[stage.decision]
uses = "seal"
inputs = { report = "train.report" }
gates.one = "report == 1"
"#;

#[test]
fn a_task_reads_and_writes_it_under_each_isolation_and_no_key_moves() {
    let project = Project::new(TRACKED);
    for (earlier, isolation) in ["namespaces", "landlock", "none"].into_iter().enumerate() {
        let run = project.sh(&format!("rm -rf .pipe; PIPE_ISOLATION={isolation} pipe run p.toml"));
        if run.err.contains("which this system does not allow") {
            assert!(!demands_isolation(), "{}", run.err);
            project.sh("mkdir -p mlruns; mktemp -p mlruns").ok();
            continue;
        }
        assert!(!run.ok().err.contains("also wrote"));
        assert_eq!(project.read("outputs/p/train/seen"), format!("{earlier}\n"));
    }
    assert!(project.ran("").is_empty());
    assert_eq!(files_under(&project.root.join("mlruns")).len(), 3);
}

#[test]
fn a_seal_discloses_it_even_once_the_manifest_does_not() {
    let project = Project::new(TRACKED);
    assert_eq!(project.seal("")["disclosures"]["unkeyed"], serde_json::json!(["mlruns"]));
    assert!(project.edit("p.toml", "unkeyed = [\"mlruns\"]", "").ran("").is_empty());
    project.pipe("show").ok().says("the folder `mlruns`, which no key covers");
    project.pipe("verify --no-replay").ok();
}

#[test]
fn a_replay_finds_it_empty_and_leaves_it_alone() {
    let project = Project::new(TRACKED);
    project.ran("");
    assert_eq!(project.pipe("verify --json").ok().grades(), ["identical"]);
    assert_eq!(files_under(&project.root.join("mlruns")).len(), 1);
    // This result rests on what the folder held.
    project.sh("rm -r .pipe; pipe run p.toml").ok();
    project.pipe("verify").exits(5).says("train");
}

#[test]
fn it_holds_nothing_that_a_key_covers_or_a_task_may_not_see() {
    for (stage, message) in [
        ("unkeyed = ['data']", "the source `data`"),
        ("unkeyed = ['data/train/cache']", "the source `data`"),
        ("unkeyed = ['link']", "the source `data`"),
        ("unkeyed = ['code']\nfiles = ['code/a.sh']", "`code/a.sh` in `files`"),
        ("unkeyed = ['code']\n[stage.t]\nrun = 'true'\nfiles = ['code']", "`code` in `files`"),
        ("unkeyed = ['.pipe/objects']", "the store"),
        ("unkeyed = ['outputs']", "the outputs"),
        ("unkeyed = ['p.toml']", "is not a folder"),
        ("unkeyed = ['.']", "cannot be in `unkeyed`"),
        ("unkeyed = ['../outside']", "cannot be in `unkeyed`"),
        ("unkeyed = ['/tmp']", "cannot be in `unkeyed`"),
        ("unkeyed = ['runs']\noutputs.o = 'runs/o'", "overlaps"),
        ("unkeyed = ['runs']\ninputs.test = 'data.holdout'", "reads a holdout"),
    ] {
        let project = Project::new(&format!(
            "[source.data]\npath = 'data'\nholdout = ['test']\n[stage.s]\nrun = 'touch $OUTSIDE/ran'\n{stage}"
        ));
        project.write("data/train/a", "a").write("data/test/b", "b").write("code/a.sh", "");
        project.sh("ln -s data/test link; pipe run p.toml").exits(2).says(message);
        assert!(!project.has("../outside/ran"), "{stage}");
    }
}

#[test]
fn adding_one_changes_a_frozen_definition() {
    let project = Project::new(TRACKED);
    let freeze = || project.pipe("freeze p.toml --json").ok().json()["definition"].take();
    let with = freeze();
    project.edit("p.toml", "unkeyed = [\"mlruns\"]", "");
    assert_ne!(freeze(), with);
}
