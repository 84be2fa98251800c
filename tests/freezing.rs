//! Freezing and holdouts: each way to cheat earns nothing.

use crate::project::*;

/// [`SEALED`], counting the lines of a holdout.
pub fn held() -> Project {
    let project = Project::sealed();
    project.write("data/train/a", "open\n").write("data/test/a", "secret 1\nsecret 2\n");
    project.edit("p.toml", "path = \"data.txt\"", "path = \"data\"\nholdout = [\"test/**\"]");
    project
        .edit("p.toml", "data = \"data\"", "data = \"data.holdout\"")
        .write("count.sh", "cat \"$1\"/*/* | wc -l");
    project
}

#[test]
fn a_freeze_before_the_result_is_preregistered() {
    let project = Project::sealed();
    assert_eq!(
        project.pipe("freeze p.toml --json").ok().json()["definition"],
        project.seal("")["definition"]
    );
    project.pipe("check p.toml --preregistered").ok().says("preregistered");
    assert_eq!(project.seal("--set least=1")["registration"], "none");
}

#[test]
fn freezing_late_loosening_a_gate_and_forcing_a_rerun_earn_nothing() {
    let project = Project::sealed();
    project.sh("pipe run p.toml; pipe freeze p.toml").ok();
    assert_eq!(project.seal("")["registration"], "post_hoc");
    project.pipe("check p.toml --preregistered").exits(3);

    let project = Project::sealed();
    project.sh("pipe freeze p.toml --set least=9; pipe run p.toml --set least=9").exits(3);
    project.pipe("freeze p.toml").ok();
    project
        .pipe("run p.toml")
        .ok()
        .says("post_hoc")
        .says("an earlier definition was frozen")
        .says("existed before the freeze");
    // The report is made again, and then with other bytes, but the gate reads the same value.
    for (from, to) in [("'echo", "': again; echo"), ("{\\\"lines", "{\\\"noise\\\": 1, \\\"lines")] {
        project.edit("p.toml", from, to).pipe("freeze p.toml").ok();
        assert!(project.ran("").contains(&"measure".to_owned()));
        assert_eq!(project.seal("")["registration"], "post_hoc");
    }
}

#[test]
fn a_holdout_opens_only_to_a_frozen_definition_that_asks_and_is_spent_once() {
    let project = held();
    project.pipe("run p.toml --open-holdout").exits(4).says("not frozen");
    project.sh("pipe freeze p.toml; pipe run p.toml").exits(4).says("--open-holdout");
    project.sh("grep -r secret .pipe").exits(1);
    assert_eq!(project.seal("--open-holdout")["registration"], "preregistered");
    project.sh("pipe run p.toml --open-holdout; pipe verify; pipe check p.toml").ok();
    // Another definition: with every result stored already, then with the file renamed, then with one added.
    for change in ["true", "mv data/test/a data/test/b", "echo more > data/test/c"] {
        project
            .sh(&format!(
                "{change}; pipe freeze p.toml --set least=1; pipe run p.toml --set least=1 --open-holdout"
            ))
            .exits(4)
            .says("spent");
    }
    project.edit("p.toml", "holdout =", "holdout_uses = 2\nholdout =");
    project.sh("pipe freeze p.toml; pipe run p.toml --open-holdout").ok().says("holdout of `data`: 2");
}

#[test]
fn no_reference_file_or_link_reaches_a_holdout() {
    for (setup, stage) in [
        ("true", "inputs.x = 'data/test/a'"),
        ("true", "files = ['data/test/a']"),
        ("true", "files = ['data']"),
        ("ln -s data/test/a link", "files = ['link']"),
        ("ln data/test/a link", "files = ['link']"),
        ("ln -s ../test/a data/train/link", "inputs.x = 'data'"),
        ("true", "inputs.x = 'other'\n[source.other]\npath = 'data/test'"),
    ] {
        let project = held();
        project.write(
            "p.toml",
            &format!(
                "source.data = {{ path = 'data', holdout = ['test/**'] }}\n[stage.s]\nrun = 'true'\n{stage}"
            ),
        );
        let run = project.sh(&format!("{setup}; pipe run p.toml")).says("holdout");
        assert!([2, 4].contains(&run.code), "{stage}: {}", run.err);
        assert_ne!(project.sh("grep -r secret .pipe").code, 0);
    }
}

#[test]
fn of_runs_that_race_to_open_a_holdout_one_does() {
    let project = held();
    project.sh("for n in -1 0 1 2; do pipe freeze p.toml --set least=$n; done").ok();
    let runs =
        [-1, 0, 1, 2].map(|least| project.start(&format!("run p.toml --open-holdout --set least={least}")));
    let mut codes = runs.map(|run| run.wait().code);
    codes.sort_unstable();
    assert_eq!(codes, [0, 4, 4, 4]);
}

#[test]
fn what_is_retracted_stays_on_record_and_passes_no_more() {
    for subject in ["/seals/0/id", "/seals/0/definition"] {
        let project = Project::sealed();
        let run = project.sh("pipe freeze p.toml >&2; pipe run p.toml --json").ok().json();
        project.pipe(&format!("retract {} --reason 'bad labels'", text(run.pointer(subject).unwrap()))).ok();
        project.pipe("run p.toml").exits(3).says("bad labels");
        project.pipe("check p.toml").exits(3);
        project.sh("pipe show; pipe log").ok().says("bad labels");
    }
    let project = Project::sealed();
    let run = project.pipe("run p.toml --json").ok().json();
    project.pipe(&format!("retract {} --reason 'bad node'", text(&run["tasks"][0]["key"]))).ok();
    project.pipe("check p.toml").exits(6);
    assert_eq!(project.ran(""), ["count"]);
    project.pipe(&format!("show {}", text(&run["seals"][0]["id"]))).ok().says("bad node");
}

#[test]
fn a_project_that_has_only_rehearsed_still_takes_the_stores_latest_seal() {
    let other = Project::sealed();
    let project = held().with("PIPE_STORE", other.root.join(".pipe").display());
    let seal = other.seal("");
    project.pipe("run p.toml --rehearse data.holdout=data/train").exits(3);
    assert_eq!(
        project.pipe("verify --json").ok().says("has had no run").json()["seals"][0]["id"],
        seal["id"]
    );
}
