//! Tasks that declare no environment.

use super::*;

fn undeclare(project: &Project) -> &Project {
    let manifest = project.read("p.toml");
    project.write("p.toml", &manifest[manifest.find("[stage.s]").unwrap()..])
}

#[test]
fn reusing_a_result_of_other_packages_warns() {
    let project = project("", "true");
    let site = ".venv/lib/python3.12/site-packages";
    undeclare(&project)
        .write(".venv/pyvenv.cfg", "")
        .write(&format!("{site}/Some_Lib-1.0.dist-info/METADATA"), "");
    project.ran("");
    assert!(!project.pipe("run p.toml").ok().err.contains("packages"));
    project.sh(&format!("mv {site}/Some_Lib-{{1,2}}.0.dist-info")).ok();
    for command in ["run", "run", "status", "check"] {
        let done = project
            .pipe(&format!("{command} p.toml"))
            .ok()
            .says("some-lib: 1.0 → 2.0")
            .says("[environment.py]");
        assert_eq!(done.err.matches("some-lib").count(), 1);
    }
    assert!(project.ran("").is_empty());
}

/// A sealed project whose task has run beside fifty packages.
fn with_many_packages() -> Project {
    let project = Project::sealed();
    project.write(".venv/pyvenv.cfg", "");
    for number in 0..50 {
        project.write(&format!(".venv/lib/python3.12/site-packages/lib{number}-1.0.dist-info/METADATA"), "");
    }
    project.pipe("run p.toml").ok();
    project
}

#[test]
fn a_long_list_of_packages_lies_outside_receipts_and_travels_with_them() {
    let project = with_many_packages();
    project.sh("grep -rq '\"packages\":{\"listed\":\"file ' .pipe/receipts").ok();
    project.sh("grep -rq lib49 .pipe/receipts").exits(1);
    assert!(!project.pipe("run p.toml").ok().err.contains("packages"));
    let status = project.pipe("status p.toml --json").ok().json();
    project.pipe(&format!("show {}", text(&status["tasks"][0]["key"]))).ok().says("lib49 1.0");

    project.sh("pipe gc --unused; pipe export -o b.tar; pipe import b.tar --trust --store ../imported").ok();
    project
        .sh("mkdir ../remote; pipe push --remote ../remote; pipe pull --remote ../remote --store ../pulled")
        .ok();
    project.sh("mv .venv/lib/python3.12/site-packages/lib7-{1,2}.0.dist-info").ok();
    for store in ["", "--store ../imported", "--store ../pulled", "--store ../empty --remote ../remote"] {
        project.pipe(&format!("check p.toml {store}")).ok().says("lib7: 1.0 → 2.0");
    }
}

#[test]
fn a_list_of_packages_may_be_lost_but_not_changed() {
    let project = with_many_packages();
    let list = project.root.join(project.sh("grep -rl lib49 .pipe/objects").ok().out.trim());
    corrupt(&list);
    project.pipe("verify --no-replay").exits(5);
    corrupt(&list);
    project.sh("rm -r $(grep -rl lib49 .pipe/objects) .venv").ok();
    project.pipe("check p.toml").ok().says("other packages (their list is not in this store)");
    project.sh("pipe export -o b.tar; pipe verify b.tar --no-replay").ok();
}

#[test]
#[ignore = "needs uv"]
fn uv_run_works_only_while_the_venv_is_in_step_with_the_lock() {
    let (project, _index) = super::uv::locked("uv run python -c 'import lib; print(lib.VERSION)'");
    undeclare(&project).edit("p.toml", "[stage.s]", "[stage.s]\nfiles = ['uv.lock']").sh("uv sync").ok();
    for (isolation, old, new) in [("namespaces", "1.0", "2.0"), ("landlock", "2.0", "1.0")] {
        let run = format!("rm -rf .pipe; PIPE_ISOLATION={isolation} pipe run p.toml");
        project.sh(&run).ok();
        assert_eq!(output(&project), old);
        project.edit("pyproject.toml", &format!("=={old}"), &format!("=={new}"));
        project.sh(&format!("uv lock; {run}")).exits(1).says(&format!("it has lib {old}")).says("uv sync");
        project.sh(&format!("uv sync; {run}")).ok();
        assert_eq!(output(&project), new);
    }
}
