//! `accept` and `--resume-from` save work, and earn no pass.

use crate::project::*;
use serde_json::{Value, json};

/// It keeps a checkpoint, and its script's last line has a typo.
const TRAINING: &str = r#"
stage.train = { run = "bash -e train.sh", files = ["train.sh"], outputs.report = "report.json" }
stage.decision = { uses = "seal", inputs.report = "train.report", gates.good.check = "report.n > 0" }
"#;
const SCRIPT: &str = r#"test -e $PIPE_RESUME/n || { echo epoch >> $OUTSIDE/epochs; echo 7 > $PIPE_RESUME/n; }
test ! -e $OUTSIDE/broken
ehco "{\"n\": $(cat $PIPE_RESUME/n)}" > report.json
"#;

const HELD: &str = r#"
source.data = { path = "data", holdout = ["test/**"], holdout_uses = 5 }
stage.other = { run = "ls $PIPE_RESUME > seen", outputs.seen = "seen" }
[stage.read]
run = "cp {{ inputs.test }}/test/a report.json"
inputs.test = "data.holdout"
outputs.report = "report.json"
[stage.score]
run = "cp {{ inputs.report }} $PIPE_RESUME; bash score.sh"
files = ["score.sh"]
inputs.report = "read.report"
"#;

fn failed_training() -> Project {
    let project = Project::new(TRAINING);
    project.write("train.sh", SCRIPT).pipe("run p.toml").exits(1).says("resume folder: ");
    project.edit("train.sh", "ehco", "echo");
    project
}

fn epochs(project: &Project) -> usize {
    project.read("../outside/epochs").lines().count()
}

/// [`SEALED`] has run, and its script has gained a comment.
fn commented() -> Project {
    let project = Project::sealed();
    project.ran("");
    project.edit("count.sh", "wc", "# Counts lines.\nwc");
    project
}

/// Gives the present key.
fn accept(project: &Project) -> String {
    let accepted = project.pipe("accept p.toml count --reason 'a comment' --json").ok().json();
    text(&accepted["accepted"][0]["key"]).to_owned()
}

fn shortcuts(seal: &Value) -> Vec<(&str, &str)> {
    let all = seal["disclosures"]["shortcuts"].as_array().into_iter().flatten();
    all.map(|taken| (text(&taken["task"]), text(&taken["shortcut"]["how"]))).collect()
}

#[test]
fn an_accepted_result_is_used_disclosed_and_replayed() {
    let project = commented();
    let key = accept(&project);
    project.pipe("show count").ok().says("not run: a comment").says("counting");
    let run = project.pipe("run p.toml --json").ok();
    assert!(run.tasks("ran").is_empty());
    assert_eq!(shortcuts(&run.json()["seals"][0]), [("count", "accepted")]);
    project.pipe("run p.toml count").ok().says("note: count was accepted");
    project.pipe("status p.toml").ok().says("a comment");
    project.pipe("check p.toml").exits(6).says("--allow-accepted");
    project.pipe("check p.toml measure").exits(6);
    project.pipe("check p.toml --allow-accepted").ok().says("a comment");
    assert_eq!(project.pipe("verify --json").ok().grades(), ["identical"]);
    project.sh("pipe export --thin -o thin.tar; pipe gc --unused; pipe fsck; pipe verify").ok();
    project.pipe("check p.toml --seal thin.tar").exits(6);
    project.pipe("check p.toml --seal thin.tar --allow-accepted").ok();
    project.pipe("accept p.toml count --reason again").ok().says("nothing to accept");

    project.pipe(&format!("retract {key} --reason 'for the paper'")).ok();
    project.pipe("accept p.toml count --reason again").exits(4);
    assert_eq!(project.ran(""), ["count"]);
    assert!(shortcuts(&project.seal("")).is_empty());
    project.pipe("check p.toml").ok();
}

#[test]
fn a_replay_finds_a_false_acceptance_even_if_the_output_becomes_unchecked() {
    let project = commented();
    project.write("count.sh", "echo 0\n");
    accept(&project);
    project.ran("");
    project.pipe("verify").exits(5).says("count");
    project.edit("p.toml", "files =", "replay = { lines = 'unchecked' }\nfiles =").ran("");
    project.pipe("verify").exits(5).says("count");
}

#[test]
fn accept_refuses_all_but_a_change_of_files() {
    let refuses = |change: fn(&Project), task: &str, why: &str| {
        let project = commented();
        change(&project);
        project.pipe(&format!("accept p.toml {task} --reason r")).exits(4).says(why);
        assert!(project.pipe("status p.toml --json").ok().tasks("done").is_empty(), "{why}");
    };
    refuses(|it| _ = it.write("data.txt", "other\n"), "count", "input data changed");
    refuses(|it| _ = it.edit("p.toml", "counting", "tallying"), "count", "the command changed");
    refuses(
        |it| _ = it.edit("p.toml", "files =", "replay = { lines = 'unchecked' }\nfiles ="),
        "count",
        "unchecked",
    );
    refuses(|it| _ = it.sh("rm -r .pipe").ok(), "count", "no result");
    refuses(|_| {}, "measure", "waits for count");
    refuses(|_| {}, "count decision", "is a seal");
    // The first could be accepted, and is not.
    refuses(|it| _ = it.edit("p.toml", "'echo", "'true; echo"), "count measure", "`measure` cannot");
    let project = commented();
    project.pipe("accept p.toml count --reason ' '").exits(2);
    project.pipe("accept p.toml --reason r").exits(2);
}

#[test]
fn accept_takes_the_last_result_even_of_a_killed_run_and_goes_through_a_chain_and_a_matrix() {
    let project = Project::new(
        r#"
        stage.a = { run = "bash s.sh > o", files = ["s.sh"], outputs.o = "o", matrix.n = [1, 2] }
        stage.b = { run = "cat {{ inputs.o }} > o", files = ["s.sh"], inputs.o = "a.o", outputs.o = "o" }
        stage.c = { run = "touch $OUTSIDE/began; test ! -e $OUTSIDE/hang || sleep 600", inputs.o = "b.o" }
        "#,
    );
    project.write("s.sh", "echo one").ran("");
    project.write("s.sh", "echo two").sh("rm $OUTSIDE/began; touch $OUTSIDE/hang").ok();
    let run = project.start("run p.toml");
    eventually(|| project.outside.join("began").exists());
    run.kill();
    project.write("s.sh", "echo two # A comment.").sh("rm $OUTSIDE/hang").ok();
    let accepted = project.pipe("accept p.toml b a --reason r --json").ok().json();
    assert_eq!(accepted["accepted"].as_array().unwrap().len(), 3);
    assert_eq!(project.ran(""), ["c"]);
    assert_eq!(project.read("outputs/p/b/o"), "two\ntwo\n");
}

#[test]
fn a_retraction_reaches_what_was_accepted_from_the_result() {
    let project = Project::sealed();
    let first = project.pipe("run p.toml --json").ok().json()["tasks"][0]["key"].take();
    for comment in ["# One.\nwc", "# Two.\nwc"] {
        accept(project.edit("count.sh", "wc", comment));
    }
    assert_eq!(shortcuts(&project.seal("")), [("count", "accepted"); 2]);
    project.pipe(&format!("retract {} --reason 'a bad disk'", text(&first))).ok();
    project.pipe("status p.toml").ok().says("which was retracted: a bad disk");
    assert_eq!(project.ran(""), ["count"]);
}

#[test]
fn a_real_run_replaces_an_accepted_result_whose_bytes_were_dropped() {
    let project = commented();
    accept(&project);
    std::fs::remove_file(project.object("3\n")).unwrap();
    assert_eq!(project.ran(""), ["count"]);
    project.pipe("check p.toml").ok();
}

#[test]
fn no_other_store_adopts_a_shortcut() {
    let project = commented();
    accept(&project);
    project.sh("pipe run p.toml; pipe export -o b.tar; pipe push --remote $OUTSIDE/remote").ok();
    for (store, adoption, remote) in [
        ("pulled", "pipe pull --remote $OUTSIDE/remote", ""),
        ("imported", "pipe import b.tar --trust", ""),
        ("linked", "true", "--remote $OUTSIDE/remote"),
    ] {
        let sh = |script: &str| project.sh(&format!("export PIPE_STORE=$OUTSIDE/{store}; {script}"));
        sh(adoption).ok();
        sh(&format!("pipe check p.toml --allow-accepted {remote}")).exits(6);
        // What was made from its bytes is what its own key gives, and is adopted once they are made again.
        let run = sh(&format!("pipe run p.toml --json {remote}")).ok();
        assert_eq!(run.tasks("ran"), ["count"], "{store}");
        assert!(shortcuts(&run.json()["seals"][0]).is_empty());
        sh(&format!("pipe check p.toml {remote}; pipe verify --all {remote}")).ok();
    }
    // A real result on the remote is adopted, whichever of the two has the lower id.
    project.pipe("push --store $OUTSIDE/pulled --remote $OUTSIDE/remote").ok();
    project.pipe("check p.toml --store $OUTSIDE/new --remote $OUTSIDE/remote").ok();
}

#[test]
fn a_fixed_typo_goes_on_from_the_checkpoint_and_is_never_preregistered() {
    let project = failed_training();
    project.pipe("freeze p.toml").ok();
    project.pipe("run p.toml --resume-from last").exits(2);
    project.pipe("run p.toml train --resume-from 0123456789").exits(2);
    assert_eq!(project.ran("train --resume-from last"), ["train"]);
    assert_eq!(epochs(&project), 1);
    let seal = project.seal("");
    assert_eq!(
        (&seal["registration"], &seal["disclosures"]["preregistered"]),
        (&json!("post_hoc"), &json!([]))
    );
    assert_eq!(shortcuts(&seal), [("train", "resumed")]);
    project.pipe("check p.toml").exits(6);
    project.pipe("check p.toml --allow-accepted --preregistered").exits(3);
    project.pipe("verify").ok().says("train was resumed");
    assert_eq!(epochs(&project), 2);

    let key = project.pipe("show train --json").ok().json()["receipt"]["key"].take();
    project.pipe(&format!("retract {} --reason r", text(&key))).ok();
    let run = project.pipe("run p.toml").ok();
    assert!(!run.err.contains("--resume-from"), "{}", run.err);
    assert_eq!(epochs(&project), 3);
    project.pipe("check p.toml").ok();
}

#[test]
fn a_run_mentions_another_attempts_folder_and_does_not_use_it() {
    let project = failed_training();
    project.pipe("run p.toml").ok().says("--resume-from last");
    assert_eq!(epochs(&project), 2);
    project.pipe("check p.toml").ok();
}

#[test]
fn a_resumed_folder_is_disclosed_by_a_later_attempt_that_did_not_ask_for_it() {
    let project = failed_training();
    let from = project.pipe("show train --json").ok().json()["key"].take();
    project
        .sh(&format!("touch $OUTSIDE/broken; pipe run p.toml train --resume-from {}", text(&from)))
        .exits(1);
    project.sh("rm $OUTSIDE/broken; pipe gc").ok();
    assert_eq!(shortcuts(&project.seal("")), [("train", "resumed")]);
    assert_eq!(epochs(&project), 1);
}

#[test]
fn a_tasks_own_folder_is_set_aside_and_one_that_is_emptied_owes_nothing() {
    let project = failed_training();
    project.sh("touch $OUTSIDE/broken; pipe run p.toml").exits(1);
    project.pipe("run p.toml train --resume-from last").exits(1).says("had a resume folder");
    let own = project.pipe("show train --json").ok().json()["resume_folder"].take();
    project.sh(&format!("cat .pipe/failed/*.resume/n; rm -r $OUTSIDE/broken {}", text(&own))).ok();
    assert!(shortcuts(&project.seal("")).is_empty());
}

#[test]
fn nothing_downstream_of_a_holdout_takes_or_gives_a_shortcut() {
    let project = Project::new(HELD);
    project.write("data/train", "1").write("data/test/a", "secret").write("score.sh", "false");
    project.sh("pipe freeze p.toml; pipe run p.toml score --open-holdout").exits(1);
    let failed = project.pipe("show score --json").ok().json()["key"].take();
    project.write("score.sh", "true").pipe("freeze p.toml").ok();
    project.pipe("run p.toml score --open-holdout --resume-from last").exits(4).says("holdout");
    project.pipe(&format!("run p.toml other --resume-from {}", text(&failed))).exits(4).says("held-out");
    project
        .sh(&format!("mv .pipe/history kept; pipe run p.toml other --resume-from {}", text(&failed)))
        .exits(4);
    project.sh("mv kept .pipe/history; pipe run p.toml --open-holdout").ok();
    project
        .write("score.sh", "true # A comment.")
        .pipe("accept p.toml score --reason r")
        .exits(4)
        .says("holdout");
}

#[test]
fn shell_runs_the_task_on_a_copy_of_its_resume_folder() {
    let project = Project::new(
        "stage.s.run = 'read -r word || true; echo $word >> $PIPE_RESUME/n; cat $PIPE_RESUME/n; exit 9'",
    );
    project.pipe("run p.toml").exits(1);
    for word in ["one", "two"] {
        assert_eq!(
            project.sh(&format!("echo {word} | pipe shell p.toml s --run")).exits(9).out,
            format!("\n{word}\n")
        );
    }
    project.write("p.toml", "stage.s.run = 'true'").pipe("shell s --run").ok();
    assert_eq!(project.ran(""), ["s"]);
}

#[test]
fn a_failure_that_may_fail_allows_is_not_accepted_and_can_be_resumed_from() {
    let project = Project::new("stage.s = { run = 'bash s.sh', files = ['s.sh'], may_fail = true }");
    project.write("s.sh", "touch $PIPE_RESUME/n; false").pipe("run p.toml").ok();
    assert_eq!(project.pipe("log --json").ok().json()["runs"][0]["tasks"][0]["status"], "failed");
    project
        .write("s.sh", "test -e $PIPE_RESUME/n")
        .pipe("accept p.toml s --reason r")
        .exits(4)
        .says("a failure");
    project.pipe("gc --unused").ok();
    assert_eq!(project.ran("s --resume-from last"), ["s"]);
}

#[test]
fn a_whole_search_is_accepted_and_its_summary_made_anew() {
    let project = Project::new(
        r#"
        stage.fit = { run = "bash s.sh {{ trial.x }} > m.json", files = ["s.sh"], outputs.m = "m.json", search = { maximize = "m", trials = 3, parallel = 1, space.x.range = [0, 1] } }
        "#,
    );
    project.write("s.sh", "echo $1").ran("");
    let accepted =
        project.write("s.sh", "echo $1 # A comment.").pipe("accept fit --reason r --json").ok().json();
    assert_eq!(accepted["accepted"].as_array().unwrap().len(), 3);
    assert!(project.ran("").iter().all(|task| !task.contains("trial=")));
    project.pipe("check p.toml").exits(6);
    project.pipe("check p.toml --allow-accepted").ok();
}

#[test]
fn no_holdout_is_opened_for_what_a_shortcut_gave() {
    let start = r#"
        source.data = { path = "data", holdout = ["test/**"] }
        stage.train = { run = "bash t.sh > m.json", files = ["t.sh"], outputs.m = "m.json" }
        stage.pack = { run = "cp {{ inputs.m }} m.json", inputs.m = "train.m", outputs.m = "m.json" }
        stage.read = { run = "touch $OUTSIDE/read o", inputs.h = "data.holdout", outputs.o = "o" }
    "#;
    let axis = r#"stage.each = { run = "touch o", matrix.n = { from = "pack.m" }, outputs.o = "o" }"#;
    for (model, more, ev) in [
        ("[1]", "", r#"inputs = { m = "pack.m", h = "data.holdout" }"#),
        ("[1]", "", r#"inputs = { m = "pack.m", h = "read.o" }"#),
        ("[1]", "", r#"matrix.n = { from = "pack.m" }, inputs.h = "data.holdout""#),
        ("[1]", axis, r#"inputs = { m = "each.o", h = "data.holdout" }"#),
        ("[]", axis, r#"inputs = { m = "each.o", h = "data.holdout" }"#),
    ] {
        let project =
            Project::new(&format!("{start}\n{more}\nstage.ev = {{ run = 'touch $OUTSIDE/read', {ev} }}"));
        project.write("data/train", "1").write("data/test/a", "secret");
        project.write("t.sh", &format!("echo {model}")).ran("pack");
        project.write("t.sh", "echo [2]").pipe("freeze p.toml").ok();
        let accepted = project.pipe("accept p.toml train --reason r --json").ok().json();
        let key = text(&accepted["accepted"][0]["key"]);
        let ledger = || project.sh("find .pipe/ledger* -type f | sort | xargs cat").ok().out;
        let before = ledger();
        let run = project.pipe("run p.toml --open-holdout --keep-going").exits(4);
        run.says("`train`").says(&format!("pipe retract {key:.12}"));
        assert!(!project.outside.join("read").exists() && ledger() == before, "{model} {ev}");
        project.sh(&format!("pipe retract {key} --reason r; pipe run p.toml --open-holdout")).ok();
        assert!(project.outside.join("read").exists());
    }
}

#[test]
fn last_means_the_last_with_the_same_settings() {
    let project = Project::new(
        "params.lr = 1\nstage.s = { run = 'bash s.sh {{ params.lr }} > o', files = ['s.sh'], outputs.o = 'o' }",
    );
    project.write("s.sh", "echo $1 > $PIPE_RESUME/n; false");
    for lr in [3, 4] {
        project.pipe(&format!("run p.toml --set lr={lr}")).exits(1);
    }
    project.write("s.sh", "cat $PIPE_RESUME/n");
    project.pipe("run p.toml s --set lr=5 --resume-from last").exits(4).says("other settings").says("\"lr\"");
    for lr in [3, 4] {
        project.ran(&format!("s --set lr={lr} --resume-from last"));
        assert_eq!(project.read("outputs/p/s/o"), format!("{lr}\n"));
    }
    project
        .write("s.sh", "false")
        .sh("pipe accept p.toml s --set lr=3 --reason r; pipe run p.toml --set lr=3")
        .ok();
    assert_eq!(project.read("outputs/p/s/o"), "3\n");
}
