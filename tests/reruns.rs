//! A second try at a frozen gate is disclosed, wherever the first one went.

use crate::project::*;
use serde_json::{Value, json};

const BAD: &str = r#"{"n": 1}"#;
const GOOD: &str = r#"{"n": 2}"#;

/// A frozen project whose task copies `luck`, which no key covers.
fn frozen() -> Project {
    let project = Project::new(
        "stage.t = { run = 'cp $OUTSIDE/luck m.json', outputs.m = 'm.json' }\n\
         stage.s = { uses = 'seal', inputs.m = 't.m', gates.g.check = 'm.n > 1' }",
    );
    project.write("../outside/luck", BAD).pipe("freeze p.toml").ok();
    project
}

fn lose_link(project: &Project) {
    project.sh("rm -r .pipe/results").ok();
}

fn lose_output(project: &Project) {
    std::fs::remove_file(project.object(BAD)).unwrap();
}

fn lose_receipts(project: &Project) {
    project.sh("rm -r .pipe/results .pipe/receipts .pipe/runs").ok();
}

fn varied(seal: &Value) -> &Value {
    &seal["disclosures"]["varied_outputs"]
}

#[test]
fn the_same_outputs_again_are_no_second_try() {
    for lose in [lose_link, lose_output] {
        let project = frozen();
        project.pipe("run p.toml").exits(3);
        lose(&project);
        let again = project.pipe("run p.toml --json").exits(3);
        assert!(again.tasks("ran").contains(&"t".to_owned()) && varied(&again.json()["seals"][0]).is_null());
    }
}

#[test]
fn whatever_was_lost_every_store_that_gets_the_seal_discloses_the_rerun() {
    for lose in [lose_link, lose_output, lose_receipts] {
        let project = frozen();
        project.pipe("run p.toml").exits(3);
        lose(&project);
        let seal = project.write("../outside/luck", GOOD).seal("");
        assert_eq!(*varied(&seal), json!(["t"]));
        project.sh("pipe export -o b.tar; pipe verify b.tar --trust").ok().says("t has run more than once");
        project.pipe("import b.tar --trust --store $OUTSIDE/other").ok();
        assert_eq!(project.seal("--store $OUTSIDE/other")["id"], seal["id"]);
    }
}

#[test]
fn another_result_on_the_remote_is_disclosed() {
    let project = frozen();
    project.sh("cp -a .pipe $OUTSIDE/copy; export PIPE_STORE=$OUTSIDE/copy; pipe run p.toml t").ok();
    project.pipe("push --store $OUTSIDE/copy --remote $OUTSIDE/remote").ok();
    assert!(varied(&project.write("../outside/luck", GOOD).seal("")).is_null());
    project.pipe("check p.toml --remote $OUTSIDE/remote").ok().says("t has run more than once");
}

#[test]
fn a_report_that_was_known_stays_known_in_a_store_that_imports_its_seal() {
    let project = Project::sealed();
    project.ran("");
    project.edit("p.toml", "'echo", "': changed; echo").pipe("freeze p.toml").ok();
    let seal = project.seal("");
    assert_eq!(seal["registration"], "post_hoc");
    project.sh("pipe export -o b.tar; pipe import b.tar --trust --store $OUTSIDE/other").ok();
    assert_eq!(project.seal("--store $OUTSIDE/other")["id"], seal["id"]);
}
