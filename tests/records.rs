//! Each run is kept, and `log`, `show`, `logs`, `get` and `diff` reach its tasks with no seal.

use crate::project::*;
use serde_json::{Value, json};

const SWEEP: &str = r#"
params = { size = 1, rate = 1 }
stage.prepare = { run = "bash prepare.sh {{ params.size }} > data", files = ["prepare.sh"], outputs.data = "data" }
[stage.train]
run = '''echo training; test {{ params.rate }} != 0; echo "{\"score\": $(($(cat {{ inputs.data }}) * {{ params.rate }}))}" > m.json'''
inputs.data = "prepare.data"
outputs.metrics = "m.json"
[stage.last]
run = "true"
after = ["train"]
"#;

/// It prints a line, waits to be let go, and prints one with no end.
const WAITING: &str = r#"
[stage.s]
run = "echo first $TOKEN; until test -e $OUTSIDE/go; do sleep 0.05; done; printf '1%%\\r2%%\\nlast'; test ! -e $OUTSIDE/fail"
pass_env = ["TOKEN"]
"#;

fn sweep() -> Project {
    let project = Project::new(SWEEP);
    project.write("prepare.sh", "# Prepares.\necho $1\n");
    project
}

fn runs(project: &Project, more: &str) -> Vec<Value> {
    project.pipe(&format!("log --json {more}")).ok().json()["runs"].as_array().unwrap().clone()
}

fn statuses(run: &Value) -> Vec<(&str, &str)> {
    let tasks = run["tasks"].as_array().unwrap().iter();
    let mut statuses: Vec<_> = tasks.map(|task| (text(&task["name"]), text(&task["status"]))).collect();
    statuses.sort();
    statuses
}

fn train_key(project: &Project, more: &str) -> String {
    text(&project.pipe(&format!("run p.toml --json {more}")).ok().json()["tasks"][1]["key"]).to_owned()
}

#[test]
fn the_log_has_each_run_with_its_tasks_and_commit_and_a_remote_carries_them() {
    let project = sweep().with("USER", "ada");
    let commit = "git add .; git -c user.name=a -c user.email=a@example.org commit -q --allow-empty -m m";
    project.sh(&format!("git init -qb trunk; {commit}")).ok();
    let head = project.sh("git rev-parse HEAD").ok().out.trim().to_owned();
    let key = train_key(&project, "");
    project.write("notes", "").pipe("run p.toml --set rate=0").exits(1);
    project.sh(commit).ok();
    assert_eq!(train_key(&project, ""), key);

    let all = runs(&project, "");
    let [again, failed, first] = &all[..] else { panic!("{all:?}") };
    assert_eq!(statuses(first), [("last", "ran"), ("prepare", "ran"), ("train", "ran")]);
    assert_eq!(statuses(failed), [("last", "blocked"), ("prepare", "refused"), ("train", "failed")]);
    assert_eq!(statuses(again), [("last", "refused"), ("prepare", "refused"), ("train", "refused")]);
    assert!(again["tasks"].as_array().unwrap().iter().any(|task| task["key"] == key));
    let fields =
        |run: &Value| ["user", "status", "commit", "branch", "dirty"].map(|field| run[field].clone());
    assert_eq!(json!(fields(first)), json!(["ada", "done", head, "trunk", false]));
    assert_eq!(json!(fields(failed)), json!(["ada", "failed", head, "trunk", true]));
    assert_eq!(failed["arguments"], json!(["run", "p.toml", "--set", "rate=0"]));
    assert_eq!([&failed["params"]["rate"], &again["params"]["rate"]], [0, 1]);
    project.pipe("log").ok().says("1 failed").says("--set rate=0").says("(dirty)");
    project.pipe("show train").ok().says(&format!("commit {head}\n"));

    project.sh("export PIPE_REMOTE=$OUTSIDE/remote; pipe push; pipe pull; pipe pull --store $OUTSIDE/s").ok();
    assert_eq!(runs(&project, ""), all);
    assert_eq!(runs(&project, "--store $OUTSIDE/s"), all);
}

#[test]
fn a_run_adds_no_list_of_all_tasks_to_the_store() {
    let cells: Vec<_> = (0..200).collect();
    let project = Project::new(&format!(
        "params.x = 0\nstage.many = {{ run = 'true', matrix.n = {cells:?} }}\nstage.one.run = 'echo {{{{ params.x }}}}'"
    ));
    let size = || {
        let mut files = files_under(&project.root.join(".pipe"));
        // A receipt lists the packages that this machine has.
        files.retain(|file| !file.iter().any(|step| step == "receipts" || step == "results"));
        files.iter().map(|file| file.metadata().unwrap().len()).sum::<u64>()
    };
    project.ran("");
    // The keys alone of 200 tasks would take 6,400 bytes.
    for more in ["", "", "--set x=1", "--set x=2", ""] {
        let before = size();
        project.ran(more);
        assert!(size() < before + 3000, "`{more}` added {} bytes", size() - before);
    }
    assert!(runs(&project, "").iter().all(|run| run["tasks"].as_array().unwrap().len() == 201));
}

#[test]
fn show_and_logs_give_the_last_attempt() {
    let project = sweep();
    project.ran("");
    for _ in 0..2 {
        project.pipe("run p.toml --set rate=0").exits(1);
        project.pipe("show train").ok().says("status failed").says("status 1").says("log\ntraining\n");
        let shown = project.pipe("show train --json").ok().json();
        assert_eq!([&shown["status"], &shown["log"]], ["failed", "training\n"]);
        assert_eq!(project.pipe(&format!("logs {:.8} -f", text(&shown["key"]))).ok().out, "training\n");
        project.ran("");
        assert_eq!(project.pipe("logs train --json").ok().json()["status"], "done");
    }
    assert_eq!(project.pipe("logs train").ok().out, "training\n");
    project.pipe("logs trian").exits(2);
}

#[test]
fn a_running_task_is_shown_followed_and_streamed_to_its_end() {
    for (ending, code) in [("go", 0), ("fail $OUTSIDE/go", 1)] {
        let project = Project::new(WAITING).with("TOKEN", "hunter22");
        let run = project.start("run p.toml --stream --json 2> streamed");
        eventually(|| project.pipe("logs s").out.starts_with("first"));
        project.pipe("show s").ok().says("status running").says("first");
        assert_eq!(runs(&project, "")[0]["status"], "running");
        let follower = project.start("logs s -f > followed");
        eventually(|| project.has("followed") && project.read("followed").starts_with("first"));
        eventually(|| project.read("streamed").contains("s | first"));
        project.sh(&format!("touch $OUTSIDE/{ending}")).ok();
        run.wait().exits(code).json();
        follower.wait().ok();
        let (followed, streamed) = (project.read("followed"), project.read("streamed"));
        assert_eq!(followed, project.pipe("logs s").ok().out);
        assert!(followed.ends_with("2%\nlast") && !(followed + &streamed).contains("hunter22"));
        let lines: Vec<_> = streamed.lines().filter_map(|line| line.strip_prefix("s | ")).skip(1).collect();
        assert_eq!(lines, ["2%", "last"]);
    }
}

#[test]
fn a_stream_has_every_line_of_quick_tasks_once_and_no_control_character() {
    let project =
        Project::new(r#"stage.s = { run = "seq 3; printf '\\033[2J'", matrix.n = [1, 2, 3, 4, 5, 6] }"#);
    let said = project.pipe("run p.toml --stream").ok().err;
    for n in 1..=6 {
        let lines: Vec<_> =
            said.lines().filter_map(|line| line.strip_prefix(&format!("s[n={n}] | "))).collect();
        assert_eq!(lines, ["1", "2", "3", "\\u001b[2J"], "{said}");
    }
    project.pipe("logs s").exits(2).says("s[n=1]");
}

#[test]
#[ignore = "needs script, of util-linux"]
fn a_terminal_shows_a_running_tasks_last_line() {
    let project = Project::new(WAITING).with("TERM", "xterm").with("TOKEN", "x");
    let run = project.start_sh("script -qefc 'stty cols 100 rows 40; pipe run p.toml' screen");
    eventually(|| project.has("screen") && project.read("screen").contains("s | first"));
    project.write("../outside/go", "");
    run.wait().ok();
}

#[test]
fn a_killed_run_is_unfinished_and_its_log_can_still_be_read() {
    let project = Project::new(WAITING).with("TOKEN", "x");
    let run = project.start("run p.toml");
    eventually(|| project.pipe("logs s").out.starts_with("first"));
    run.kill();
    eventually(|| project.pipe("show s --json").ok().json()["status"] == "unfinished");
    assert_eq!(statuses(&runs(&project, "")[0]), [("s", "unfinished")]);
    assert_eq!(project.pipe("logs s -f").ok().out, "first x\n");
    let streamed = project.write("../outside/go", "").pipe("run p.toml --stream").ok().err;
    assert_eq!(streamed.matches("s | first").count(), 1, "{streamed}");
}

#[test]
fn two_results_are_compared_with_their_lineage_and_changed_lines() {
    let project = sweep();
    let old = train_key(&project, "");
    let new =
        train_key(project.edit("prepare.sh", "echo $1", "echo $(($1 + 1))"), "--set size=2 --set rate=5");
    let diff = project.pipe(&format!("diff {old:.8} {new:.8}")).ok();
    let diff = diff.says("size: 1 → 2").says("rate: 1 → 5").says("metrics.score: 1 → 15");
    diff.says("prepare.sh changed").says("   # Prepares.\n  -echo $1\n  +echo $(($1 + 1))\n");
    project.pipe(&format!("diff {new} train")).ok().says("nothing differs");
    project.pipe(&format!("diff {new} 0123456789")).exits(2);
    project.sh(&format!("pipe get {old:.8} metrics got; test -w got")).ok();
    assert_eq!(project.json("got"), json!({ "score": 1 }));
}

#[test]
fn seals_are_compared_by_their_lines_too_where_those_are_text() {
    let project = Project::sealed();
    project.edit("p.toml", "\"count.sh\"]", "\"count.sh\", \"lib\"]").write("lib/bytes", "\0a");
    let old = project.seal("");
    let new = project.write("lib/bytes", "\0b").write("lib/new", "added\n").seal("");
    let files =
        project.pipe(&format!("diff {} {} --json", text(&old["id"]), text(&new["id"]))).ok().json()["files"]
            .take();
    let added = "--- /dev/null\n+++ b/lib/new\n@@ -0,0 +1 @@\n+added\n";
    assert_eq!(files, json!({ "lib/bytes": "lib/bytes differs, but it is not text\n", "lib/new": added }));
    project.pipe(&format!("diff {} count", text(&old["id"]))).exits(2).says("two seals, or two keys");
}

#[test]
fn a_diff_shows_no_held_out_value() {
    let project = Project::new(
        r#"
        source.data = { path = "data", holdout = ["test.json"], holdout_uses = 2 }
        stage.s = { run = "cp {{ inputs.held }}/test.json o.json", inputs.held = "data.holdout", outputs.o = "o.json" }
        "#,
    );
    let keys = ["1234567", "7654321"].map(|secret| {
        project.write("data/open", "").write("data/test.json", &format!("{{\"label\": {secret}}}"));
        project.pipe("freeze p.toml").ok();
        project.pipe("run p.toml --open-holdout --json").ok().json()["tasks"][0]["key"].take()
    });
    let diff =
        project.pipe(&format!("diff {} {}", text(&keys[0]), text(&keys[1]))).ok().says("input held changed");
    assert!(!diff.out.contains("label"), "{}", diff.out);
}
