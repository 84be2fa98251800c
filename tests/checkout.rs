//! `pipe checkout`: a seal as a project.

use crate::project::*;

const MANIFEST: &str = r#"
include = "../shared/part.toml"
params = { word = "a", sizes = [1], model = { rate = 0.5, depth = 2 } }
source = { data.path = "../data", notes.path = "~/notes.txt", spare.path = "../absent" }

[stage.make]
run = "(cat {{ inputs.part }} {{ inputs.notes }}; ../code/tool; echo {{ params.word }} {{ params.sizes }} {{ params.model.rate }}) > o"
files = ["../code", "!../code/other"]
inputs = { part = "data/a", notes = "notes", other = "other.o" }
outputs.o = "o"

[stage.unsealed]
run = "true"
files = ["../unsealed"]

[stage.decision]
uses = "seal"
inputs = { made = "make.o", one = "other.o" }
gates.one = "one == 1"
"#;

fn keys(done: Done) -> Vec<String> {
    let tasks = done.ok().json()["tasks"].take();
    tasks.as_array().unwrap().iter().map(|task| text(&task["key"]).to_owned()).collect()
}

#[test]
fn the_command_that_it_prints_gives_the_sealed_keys() {
    let project = Project::empty();
    let home = project.outside.join("home");
    let project = project.with("HOME", home.display());
    project.write("pipelines/p.toml", MANIFEST).write("../outside/home/notes.txt", "home\n");
    project.write("real/part.toml", "stage.other = { run = 'cat ../code/other > o.json', files = ['../code/other'], outputs.o = 'o.json' }");
    project.write("code/tool", "#!/bin/sh\necho tool\n").write("code/other", "1").write("unsealed", "");
    project.write("data/a", "a\n").write("data/b", "b\n").sh("chmod +x code/tool; ln -s real shared").ok();
    let set = "--set 'word=b c' --set sizes=[2,3] --set model.rate=0.25";
    let sealed = keys(project.pipe(&format!("run p.toml decision --json {set}")));
    assert_eq!(project.read("outputs/p/make/o"), "a\nhome\ntool\nb c 2 3 0.25\n");

    let there = "pipe export -o $OUTSIDE/seal.tar >&2; rm -r $HOME; cd $OUTSIDE; mkdir copy";
    let written = project.sh(&format!("{there}; pipe checkout seal.tar copy --json")).ok().json();
    assert!(!text(&written["command"]).contains("=data="), "{written}");
    assert_eq!(keys(project.sh(&format!("cd $OUTSIDE/copy; {} --json", text(&written["command"])))), sealed);
    project.pipe("checkout $OUTSIDE/seal.tar $OUTSIDE/copy").exits(4).says("does not overwrite");
}

#[test]
fn it_writes_no_holdout_and_nothing_of_a_thin_seal() {
    let project = Project::new(
        "source.data = { path = 'data', holdout = ['test'] }\n\
         stage.s = { run = 'echo 1 > o.json', inputs = { a = 'data', b = 'data.holdout' }, outputs.o = 'o.json' }\n\
         stage.decision = { uses = 'seal', inputs.o = 's.o', gates.one = 'o == 1' }",
    );
    project.write("data/train", "a").write("data/test", "b").pipe("freeze p.toml").ok();
    let id = project.seal("--open-holdout")["id"].take();
    project
        .pipe(&format!("checkout {} $OUTSIDE/copy", text(&id)))
        .ok()
        .says("the holdout of `data` is left out");
    assert!(project.has("../outside/copy/data/train") && !project.has("../outside/copy/data/test"));
    project.sh("pipe export --thin -o thin.tar; pipe checkout thin.tar $OUTSIDE/thin").exits(2).says("thin");
    assert!(!project.has("../outside/thin"));
}
