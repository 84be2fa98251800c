//! What takes the store's space, and what `gc` may drop.

use crate::project::*;
use serde_json::Value;

const MANIFEST: &str = r#"
params.n = 1
source.corpus.path = "corpus"
[stage.train]
run = "echo kept > $PIPE_RESUME/step; test {{ params.n }} != 0; head -c {{ params.n }}0000 /dev/zero > model"
inputs.text = "corpus"
outputs.model = "model"
"#;

fn project() -> Project {
    let project = Project::new(MANIFEST);
    project.write("corpus", &"x".repeat(5000));
    project
}

fn key(project: &Project, n: u32) -> String {
    text(&project.pipe(&format!("run p.toml --set n={n} --json")).json()["tasks"][0]["key"]).to_owned()
}

/// The key, or else the name, of each share of a kind.
fn of_kind<'a>(shares: &'a Value, kind: &str) -> Vec<&'a str> {
    let shares = shares.as_array().unwrap().iter().filter(|share| share["kind"] == kind);
    shares.map(|share| share["key"].as_str().unwrap_or_else(|| text(&share["name"]))).collect()
}

fn is_done(project: &Project, n: u32) -> bool {
    project.pipe(&format!("check p.toml --set n={n}")).code == 0
}

#[test]
fn du_counts_each_byte_once_by_source_and_stage() {
    let project = project();
    let [_, _, failed] = [1, 2, 0].map(|n| key(&project, n));
    let usage = project.pipe("du --json").ok().json();
    let share =
        |name: &str| usage["shares"].as_array().unwrap().iter().find(|share| share["name"] == name).unwrap();
    assert_eq!([&share("corpus")["bytes"], &share("train")["bytes"]], [5000, 30000]);
    assert_eq!(of_kind(&usage["shares"], "resume"), [&failed]);
    let on_disk =
        project.sh("find .pipe -type f -printf '%i %s\\n' | sort -u | awk '{ n += $2 } END { print n }'");
    assert_eq!(usage["bytes"].to_string(), on_disk.ok().out.trim());
    project.pipe("du").ok().says("stage         train");
    assert_eq!(Project::empty().pipe("du --json").ok().json()["bytes"], 0);
}

#[test]
fn a_dry_run_names_what_goes_and_a_pin_keeps_it() {
    let project = project();
    let [failed, pinned, unused, _] = [0, 1, 2, 3].map(|n| key(&project, n));
    project.pipe(&format!("pin {pinned:.8}")).ok();
    project.pipe("du").ok().says(&format!("pinned {pinned:.12}"));
    let dry = project.pipe("gc --unused --dry-run --json").ok().json();
    assert_eq!(
        [of_kind(&dry["dropped"], "result"), of_kind(&dry["dropped"], "resume")],
        [vec![&unused], vec![]]
    );
    project.pipe("gc --unused --dry-run").ok().says(&format!("{unused:.12} train"));
    assert!(is_done(&project, 2) && project.has(&format!(".pipe/resume/{failed}")));
    assert_eq!(project.pipe("gc --unused --json").ok().json(), dry);
    assert_eq!([1, 2, 3].map(|n| is_done(&project, n)), [true, false, true]);
    assert!(project.has(&format!(".pipe/resume/{failed}")));
    project.pipe(&format!("pin {unused}")).exits(2);
    project.sh(&format!("pipe unpin {pinned}; pipe gc --unused")).ok();
    assert!(!is_done(&project, 1));
    project.pipe(&format!("unpin {pinned}")).exits(2);
}

#[test]
fn the_latest_attempts_folder_goes_only_when_it_is_old_and_not_pinned() {
    let project = project();
    let [_, _, failed] = [1, 2, 0].map(|n| key(&project, n));
    let folder = format!(".pipe/resume/{failed}");
    project.sh("pipe gc --older-than 14d").ok();
    assert!(is_done(&project, 1) && project.has(&folder));
    project.sh("pipe gc --unused; pipe pin train; pipe gc --older-than 0s").ok();
    assert!(is_done(&project, 2) && project.has(&folder));
    project.sh("pipe unpin train; pipe gc --older-than 0s").ok().says("resume");
    assert!(is_done(&project, 2) && !project.has(&folder));
    project.pipe("gc --older-than 14").exits(2);
}

#[test]
fn an_old_result_that_a_recent_run_used_is_not_old() {
    let project = Project::empty();
    project.sh(&format!("tar -xf '{}'", repository().join("tests/fixtures/daily.tar").display())).ok();
    // Every run in the fixture is years old.
    project.sh("pipe run sweep.toml --set n=2; pipe run sweep.toml --set n=4").ok();
    let gc = project.pipe("gc --older-than 14d --json").ok().json();
    assert_eq!(of_kind(&gc["dropped"], "result").len(), 1, "{gc}");
    // The first is pinned.
    let is_done = |n| project.pipe(&format!("check sweep.toml --set n={n}")).code == 0;
    assert_eq!([1, 2, 3, 4].map(is_done), [true, true, false, true]);
}

#[test]
fn a_deleted_pipeline_no_longer_keeps_its_outputs() {
    let project = project();
    project.sh("pipe run p.toml; mv p.toml away; pipe gc; pipe gc --older-than 1d").ok();
    let dry = project.pipe("gc --unused --dry-run --json").ok().json();
    assert_eq!(
        (of_kind(&dry["dropped"], "pipeline"), of_kind(&dry["dropped"], "result").len()),
        (vec!["p.toml"], 1)
    );
    // Another project cannot tell a manifest that is gone from one that is away.
    let other = Project::empty().with("PIPE_STORE", project.root.join(".pipe").display());
    assert_eq!(other.pipe("gc --unused --json").ok().json()["bytes"], 0);
    project.sh("pipe gc --unused; mv away p.toml; pipe fsck").ok().says("p.toml");
    assert_eq!(project.ran(""), ["train"]);
}

#[test]
fn only_a_run_with_the_same_settings_and_sources_supersedes_a_resume_folder() {
    let project = project();
    let folder = format!(".pipe/resume/{}", key(&project, 0));
    project.sh("pipe run p.toml --set n=1; mv p.toml away; pipe gc --unused; mv away p.toml").ok();
    assert!(project.has(&folder));
    project.edit("p.toml", "!= 0", "!= 9").write("other", "y");
    project.sh("pipe run p.toml --set n=0 --source corpus=other; pipe gc --unused").ok();
    assert!(project.has(&folder));
    project.sh("pipe run p.toml --set n=0; pipe gc --unused").ok();
    assert!(!project.has(&folder));
}

#[test]
fn gc_keeps_small_values_and_the_table_names_those_that_went() {
    let project = Project::new(
        "params.n = 1\nstage.s = { run = 'echo {{ params.n }} > m.json; echo 7{{ params.n }} > o', \
         outputs = { m = 'm.json', o = 'o' } }",
    );
    project.sh("pipe run p.toml; pipe run p.toml --set n=2; pipe results; pipe gc --unused").ok();
    for _ in 0..2 {
        let table = project.pipe("results --json").ok().says("collected").json();
        assert_eq!(table["rows"][1]["values"], serde_json::json!({"m": 1}));
        project.sh("rm -rf .pipe/cache/results").ok();
    }
}
