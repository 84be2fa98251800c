//! What spares typing and guessing in a day's work.

use crate::project::*;
use serde_json::json;

const BRANCHES: &str = r#"
params.rate = 0
source.data.path = "data"
stage.a = { run = "bash a.sh > o", files = ["a.sh"], outputs.o = "o" }
stage.b = { run = "cat {{ inputs.a }} b.txt > o", files = ["b.txt"], inputs.a = "a.o", outputs.o = "o", env.RATE = "{{ params.rate }}" }
stage.c = { run = "mkdir d; cp {{ inputs.data }} d/f", inputs.data = "data", outputs.d = "d" }
"#;

fn branches() -> Project {
    let project = Project::new(BRANCHES);
    project.write("a.sh", "echo a").write("b.txt", "b\n").write("data", "c\n");
    project
}

#[test]
fn a_run_gives_each_outputs_path_in_the_store() {
    let project = branches();
    for _ in 0..2 {
        let tasks = project.pipe("run p.toml --json").ok().json()["tasks"].take();
        assert_eq!(text(&tasks[0]["paths"]["o"]), project.object("a\n").to_str().unwrap());
        assert_eq!(project.read(&format!("{}/f", text(&tasks[2]["paths"]["d"]))), "c\n");
        project.pipe("gc").ok();
    }
}

#[test]
fn neither_a_path_nor_another_stages_outputs_show_a_holdout() {
    let project = Project::new(
        r#"
        stage.make = { run = "mkdir d; echo 1 > d/open; echo 2 > d/held", outputs.d = "d" }
        source.data = { stage = "make.d", holdout = ["held"] }
        stage.other.run = "true"
        "#,
    );
    let run = project.pipe("run p.toml make --json").ok().json();
    project.ran("other");
    for folder in [text(&run["tasks"][0]["paths"]["d"]), "outputs/p/make/d"] {
        assert_eq!(project.sh(&format!("ls {folder}")).ok().out, "open\n");
    }
}

#[test]
fn a_run_of_some_stages_leaves_only_the_current_outputs_of_the_others() {
    let project = branches();
    let shown = || ["a/o", "b/o", "c/d/f"].map(|path| project.has(&format!("outputs/p/{path}")));
    project.sh("pipe run p.toml b; pipe run p.toml c").ok();
    assert_eq!(shown(), [true; 3]);
    project.write("a.sh", "echo changed").ran("a");
    assert_eq!(shown(), [true, false, true]);
    project.ran("b");
    project.sh("rm data; pipe run p.toml a").ok();
    assert_eq!(shown(), [true, true, false]);
}

#[test]
fn a_waiting_task_has_its_own_reasons_too() {
    let project = branches();
    project.ran("");
    let reasons = |more: &str| {
        project.pipe(&format!("status p.toml b --json {more}")).ok().json()["tasks"][1]["reasons"].take()
    };
    project.write("a.sh", "echo changed");
    assert_eq!(reasons(""), json!(["waits for a"]));
    project.write("b.txt", "changed\n");
    assert_eq!(reasons("--set rate=2"), json!(["waits for a", "rate: 0 → 2", "b.txt changed"]));
}

#[test]
fn the_manifest_may_be_left_out_where_there_is_no_doubt() {
    let project = Project::empty();
    project.write("pyproject.toml", "[project]\nname = 'x'").pipe("run").exits(2).says("no manifest");
    project.write("parts/a.toml", "stage.a.run = 'true'");
    project.write("main.toml", "include = 'parts/a.toml'\nstage.b = { run = 'true', matrix.n = [1, 2] }");
    assert_eq!(project.pipe("run 'b[n=2]' a --json").ok().tasks("ran"), ["a", "b[n=2]"]);
    project
        .sh("pipe run; cd parts; pipe status; pipe check; pipe graph; pipe freeze; pipe shell a -- true")
        .ok();
    project.pipe("run mian.toml").exits(2).says("main.toml");
    project.pipe("freeze a").exits(2);
    project.write("other.toml", "stage.c.run = 'false'").pipe("run").exits(2).says("main.toml, other.toml");
    project.pipe("run a").exits(2);
    assert_eq!(
        project.write("pipeline.toml", "stage.d.run = 'echo d'").pipe("run --json").ok().tasks("ran"),
        ["d"]
    );
}

#[test]
fn an_integer_parameter_may_be_set_to_a_float_and_sealed() {
    let project = Project::sealed();
    assert_eq!(project.seal("--set least=2.5")["verdict"], "pass");
    project.pipe("verify").ok();
    project.pipe("run p.toml --set least=3.5").exits(3);
    project.pipe("run p.toml --set least=true").exits(2);
}

#[test]
fn copying_a_large_source_is_announced_once() {
    let project = branches();
    project.edit("p.toml", "cp {{ inputs.data }}", "touch");
    assert!(!project.pipe("run p.toml").ok().err.contains("copying"));
    project.sh("truncate -s 70M data; pipe run p.toml").ok().says("copying 70.0 MiB of the source `data`");
    assert!(!project.pipe("run p.toml").ok().err.contains("copying"));
    project.pipe("fsck").ok();
}
