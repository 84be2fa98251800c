//! `may_fail`: a command's own failure as a result.

use crate::project::*;
use serde_json::json;

/// The second seed fails, until `$OUTSIDE/mended` is there.
pub const FALLIBLE: &str = r#"
[stage.fit]
matrix.seed = [1, 2, 3]
may_fail = true
retries = 1
run = '''echo {{ matrix.seed }} >> $OUTSIDE/attempts; echo '{"acc": {{ matrix.seed }}}' > m.json
[ {{ matrix.seed }} != 2 ] || [ -e $OUTSIDE/mended ] || { echo diverged; exit 7; }'''
outputs = { metrics = "m.json" }

[stage.decision]
uses = "seal"
inputs.runs = { from = "fit.metrics", failed = "skip" }
gates.good = "mean(runs.acc) == 2"
"#;

#[test]
fn a_failure_is_a_result_that_is_skipped_disclosed_and_seen_again() {
    let project = Project::new(FALLIBLE);
    let run = project.pipe("run p.toml --json").ok().says("diverged");
    assert_eq!(run.tasks("failed"), ["fit[seed=2]"]);
    let seal = &run.json()["seals"][0];
    assert_eq!(seal["gates"][0]["values"]["runs.acc"], json!([1, 3]));
    assert_eq!(seal["disclosures"]["failures"], json!([{ "stage": "fit", "failed": 1, "tasks": 3 }]));
    assert!(!project.has("outputs/p/fit[seed=2]/m.json"));
    assert_eq!(project.pipe("run p.toml --json").ok().tasks("failed"), ["fit[seed=2]"]);
    assert_eq!(project.read("../outside/attempts").lines().count(), 4, "one retry, and no second run");
    let rows = project.pipe("results fit --where 'status == \"failed\"' --json").ok().json()["rows"].take();
    assert_eq!((&rows[0]["task"], &rows[1]), (&json!("fit[seed=2]"), &json!(null)));
    project.pipe("show 'fit[seed=2]'").ok().says("failed with status 7");
    project
        .sh("pipe check p.toml; pipe gc; pipe fsck; pipe export -o b.tar; pipe check p.toml --seal b.tar")
        .ok();
    project.sh("pipe verify b.tar --trust; pipe report b.tar -o r.html").ok();
    project.pipe("get b.tar fit.metrics got").exits(2).says("fit[seed=2] failed");

    project.write("../outside/mended", "");
    project.pipe("verify").exits(5).says("the replay succeeded");
    assert_eq!(project.ran("--retry-failed"), ["fit[seed=2]", "decision"]);
    let disclosures = project.seal("")["disclosures"].take();
    assert!(
        disclosures["failures"].is_null() && text(&disclosures["retractions"][0]).contains("--retry-failed")
    );
    project.sh("rm $OUTSIDE/mended; pipe verify").exits(5).says("the replay failed");
}

#[test]
fn an_unchecked_failure_is_still_replayed() {
    let project = Project::new(&FALLIBLE.replace("retries = 1", "replay.metrics = 'unchecked'"));
    project.sh("pipe run p.toml; pipe verify; touch $OUTSIDE/mended").ok();
    project.pipe("verify").exits(5);
}

#[test]
fn only_an_input_that_says_so_skips_a_failure_and_a_claim_covers_that() {
    let project = Project::new(FALLIBLE);
    project.sh("touch $OUTSIDE/mended; pipe freeze p.toml").ok();
    assert_eq!(project.seal("")["registration"], "preregistered");
    assert_eq!(project.edit("p.toml", ", failed = \"skip\"", "").seal("")["registration"], "none");
    project.write("p.toml", &FALLIBLE.replace("may_fail = true", ""));
    assert_eq!(project.ran("").len(), 3, "it is in the key");
    assert_eq!(project.seal("")["registration"], "none");

    let project = Project::new(&FALLIBLE.replace(", failed = \"skip\"", ""));
    project.pipe("run p.toml").exits(1).says("reads fit[seed=2], which failed");
    project.pipe("status p.toml").ok().says("which failed");
    project.write("p.toml", &FALLIBLE.replace("\"skip\"", "\"drop\"")).pipe("run p.toml").exits(2);
    project
        .write("p.toml", &FALLIBLE.replace("fit.metrics", "fit[seed=2].metrics"))
        .pipe("run p.toml")
        .exits(2);
}

#[test]
fn only_the_commands_own_exit_is_a_result() {
    for rest in [
        "run = 'exit 126'",
        "run = 'no-such-program'",
        "run = 'kill -9 $$'",
        "run = 'sleep 100'\ntimeout = '100ms'",
        "run = 'true'\noutputs.o = 'o'",
    ] {
        let project = Project::new(&format!("[stage.s]\nmay_fail = true\n{rest}"));
        project.pipe("run p.toml").exits(1);
        assert_eq!(project.pipe("status p.toml --json").tasks("pending"), ["s"], "{rest}");
    }
    let project = Project::new(
        "stage.s = { may_fail = true, run = 'exit 125' }\nstage.t = { run = 'true', after = 's' }",
    );
    assert_eq!(project.ran(""), ["t"]);
    assert_eq!(project.pipe("run p.toml --json").ok().tasks("failed"), ["s"]);
}

#[test]
fn it_is_refused_downstream_of_a_holdout_before_that_is_spent() {
    for matrix in ["[1]", "{ from = 'data/train' }"] {
        let project = Project::new(&format!(
            "source.data = {{ path = 'data', holdout = ['test/**'] }}
            stage.read = {{ run = 'touch o', inputs.test = 'data.holdout', outputs.o = 'o' }}
            stage.score = {{ run = 'echo {{{{ matrix.n }}}}', matrix.n = {matrix}, inputs.o = 'read.o', may_fail = true }}"
        ));
        project.write("data/test/a", "a").write("data/train/b", "b");
        project.pipe("run p.toml --open-holdout").exits(2).says("downstream of a holdout");
    }
}
