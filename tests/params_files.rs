//! Files of parameters: how they are read, and what a task is handed of them.

use crate::project::*;

fn writing(value: &str) -> Project {
    let project = Project::new(&format!(
        "params_from = ['s.yaml', {{ file = 't.yaml', under = 't' }}]\n\
         [stage.a]\nrun = 'cp w.yaml o'\nwrite.'w.yaml' = {value}\noutputs.o = 'o'\n\
         [stage.decision]\nuses = 'seal'\ninputs.o = 'a.o'\ngates.g = 'params.fold == 7'"
    ));
    project.write(
        "s.yaml",
        "fold: 07\nclip: .inf\ndepth:\nfit: {augment: no, name: 'no', day: 2022-03-04, 0: 1e-3}\n",
    );
    project.write("t.yaml", "fold: off\n");
    project
}

fn written(project: &Project, more: &str) -> String {
    project.ran(more);
    project.read("outputs/p/a/o")
}

#[test]
fn write_keeps_what_a_value_means_to_a_script() {
    let project = writing(
        "{ fit = '{{ params.fit }}', more = ['{{ params.fold }}', '{{ params.fold + 1 }}', '{{ params.clip }}', \
         '{{ params.depth }}', '{{ params.t.fold }}', 'no'] }",
    );
    assert_eq!(
        written(&project, ""),
        "fit:\n  augment: no\n  name: \"no\"\n  day: 2022-03-04\n  0: 0.001\nmore: [07, 8, .inf, null, off, \"no\"]\n"
    );
    assert!(written(&project, "--set fit.augment=false").contains("augment: false\n"));
    project.pipe("verify").ok();
}

#[test]
fn params_file_gives_the_file_with_the_current_values() {
    let project = writing(r#""{{ params_file('s.yaml', ['fit']) }}""#);
    assert_eq!(written(&project, "--set depth=2"), "fold: 07\nclip: .inf\ndepth: 2\n");
    project.pipe("verify").ok();
    project.edit("p.toml", "('s.yaml', ['fit'])", "('t.yaml')");
    assert_eq!(written(&project, "--set t.fold=on"), "fold: on\n");
    project
        .edit("p.toml", "('t.yaml')", "('u.yaml')")
        .pipe("run p.toml")
        .exits(2)
        .says("does not name `u.yaml`");
    project
        .edit("p.toml", "\"{{ params_file", "\"x{{ params_file")
        .pipe("run p.toml")
        .exits(2)
        .says("whole value");
}

#[test]
fn a_spelling_that_a_task_sees_is_part_of_the_definition() {
    for value in ["'{{ params.fit }}'", r#""{{ params_file('s.yaml') }}""#] {
        let project = writing(value);
        let freeze = || project.pipe("freeze p.toml --json").ok().json().to_string();
        let definition = |text: String| text.split("\"definition\"").nth(1).unwrap()[..66].to_owned();
        let first = definition(freeze());
        assert_eq!(definition(freeze()), first);
        project.edit("s.yaml", "augment: no", "augment: 'no'");
        assert_ne!(definition(freeze()), first);
    }
}

#[test]
fn an_assertion_stops_the_run() {
    let project = Project::new("assert = 'params.n < 3'\nparams.n = 1\nstage.a.run = 'true'");
    assert_eq!(project.ran("--set n=2"), ["a"]);
    project.pipe("run p.toml --set n=3").exits(2).says("do not meet `params.n < 3`");
    project.edit("p.toml", " < 3", "").pipe("run p.toml").exits(2).says("true or false");
}

#[test]
fn a_table_that_under_gives_to_one_file_cannot_be_filled_by_another() {
    let project = writing("\"{{ params_file('s.yaml') }}\"");
    project.write("s.yaml", "fold: 7\nt: {fold: 1}\n");
    project
        .pipe("run p.toml")
        .exits(2)
        .says("`params.t` holds the keys of t.yaml, and s.yaml defines it too");
    project.edit("p.toml", "['s.yaml',", "[{ file = 's.yaml', under = 't' },");
    project.pipe("run p.toml").exits(2).says("defines it too");
}

#[test]
fn a_toml_file_keeps_its_dates_when_another_key_is_set() {
    let project = writing("\"{{ params_file('s.toml') }}\"");
    project.edit("p.toml", "'s.yaml',", "'s.toml',");
    let settings = "day = 2022-03-04\nfold = 7\nn = 1\ntext = \"2022-03-04\"\n\n[span]\nends = [07:30:00]\n";
    assert_eq!(written(project.write("s.toml", settings), "--set n=2"), settings.replace("n = 1", "n = 2"));
}
