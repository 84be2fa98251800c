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
