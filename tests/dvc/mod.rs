//! `pipe init --from dvc.yaml`, on the DVC projects in `tests/projects` and on small ones.

mod code;
mod commands;
mod nested;
mod parameters;

use crate::project::*;

/// A project with these files, converted.
fn of_files(files: &[(&str, &str)]) -> (Project, Done) {
    let project = Project::empty();
    files.iter().for_each(|(path, text)| _ = project.write(path, text));
    let said = project.pipe("init --from dvc.yaml").ok();
    (project, said)
}

/// Runs the converted manifest, and gives one of the outputs.
#[track_caller]
fn output(project: &Project, more: &str, path: &str) -> String {
    project.pipe(&format!("run pipeline.toml {more}")).ok();
    project.read(&format!("outputs/pipeline/{path}"))
}

fn converted(name: &str) -> (Project, Done) {
    let project = Project::copied(&format!("tests/projects/{name}"));
    let said = project.pipe("init --from dvc.yaml").ok();
    project.pipe("run pipeline.toml").ok();
    (project, said)
}

#[test]
fn parameters_stay_parameters_and_what_is_lost_is_listed() {
    let (project, said) = converted("plain");
    said.says("`persist`").says("top-level `plots`");
    assert_eq!(
        project.read("outputs/pipeline/train/models/model.txt"),
        "23\n16\n15\nrate 1e-05, deep true, first try\n"
    );
    assert_eq!(
        project.pipe("run pipeline.toml --json --set train.order=-n").ok().tasks("ran"),
        ["train", "evaluate"]
    );
    assert_eq!(
        project
            .edit("params.yaml", "rows: 5", "rows: 2")
            .pipe("run pipeline.toml --json")
            .ok()
            .tasks("ran")
            .len(),
        3
    );
    project.pipe("init --from dvc.yaml").exits(4);
    converted("matrix").1.says("`always_changed`").says("depths");
}

#[test]
fn a_toml_file_of_parameters_is_read_as_a_run_reads_it() {
    let project = Project::empty();
    project.write("dvc.yaml", "vars: [p.toml]\nstages: {s: {cmd: 'echo ${day} > o', outs: [o]}}");
    project.write("p.toml", "n = 1\nday = \n").pipe("init --from dvc.yaml").exits(2).says("line 2");
    project.write("p.toml", "day = 2026-01-02\n").pipe("init --from dvc.yaml").ok();
    project.pipe("run pipeline.toml").ok();
    assert_eq!(project.read("outputs/pipeline/s/o"), "2026-01-02\n");
}

#[test]
fn a_wrong_file_is_refused_and_nothing_is_written() {
    for (text, message) in [
        ("stages: [", "cannot read"),
        ("a: 1", "no `stages`"),
        ("stages: {s: {cmd: 'echo ${x}'}}", "`${x}`"),
        ("stages: {s: {}}", "no `cmd`"),
    ] {
        let project = Project::empty();
        project.write("dvc.yaml", text).pipe("init --from dvc.yaml").exits(2).says(message);
        assert!(!project.has("pipeline.toml"));
    }
}

#[test]
#[ignore = "needs dvc"]
fn dvc_and_pipe_give_the_same_bytes() {
    for (name, count) in [("plain", 4), ("foreach", 5), ("matrix", 9), ("words", 2)] {
        let (ours, theirs) = (converted(name).0, Project::copied(&format!("tests/projects/{name}")));
        theirs.sh("export DVC_NO_ANALYTICS=1 CI=1 SHELL=/bin/bash; dvc init -q --no-scm; dvc config core.check_update false; dvc repro").ok();
        let view = ours.root.join("outputs/pipeline");
        let outputs: Vec<_> =
            files_under(&view).into_iter().filter(|path| path.parent() != Some(&view)).collect();
        assert_eq!(outputs.len(), count, "{name}");
        for path in outputs {
            let declared: std::path::PathBuf = path.strip_prefix(&view).unwrap().iter().skip(1).collect();
            assert_eq!(
                std::fs::read_to_string(&path).unwrap(),
                theirs.read(declared.to_str().unwrap()),
                "{}",
                path.display()
            );
        }
    }
}
