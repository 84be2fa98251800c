//! What a task can see and change, under each kind of isolation.

use crate::project::*;

/// `true` where the system allows this kind.
fn is_allowed(kind: &str, pipe: &str) -> bool {
    let project = Project::new("stage.s.run = 'true'").with("PIPE_ISOLATION", kind);
    let run = project.sh(&format!("chmod -R a+rwX ..; {pipe} run p.toml"));
    if run.code != 0 {
        assert!(!demands_isolation(), "{}", run.err);
        run.says("does not allow");
        return false;
    }
    true
}

/// Every kind that the system allows.
pub fn kinds() -> Vec<&'static str> {
    ["namespaces", "landlock", "none"].into_iter().filter(|kind| is_allowed(kind, "pipe")).collect()
}

fn assert_confined(kind: &str, pipe: &str) {
    let attempt = |script: &str| {
        let project = Project::new("").with("PIPE_ISOLATION", kind);
        let script = script.replace("$ROOT", project.root.to_str().unwrap());
        project.write("helper.txt", "undeclared").write("data/a", "input").write("../other/b", "source");
        project.write(
            "p.toml",
            &format!("source.d.path = 'data'\nsource.e.path = '$OUTSIDE/../other'\n[stage.s]\nrun = '{script}; touch o'\ninputs.d = 'd'\noutputs.o = 'o'"),
        );
        let run = project.sh(&format!("chmod -R a+rwX ..; {pipe} run p.toml"));
        assert_eq!(project.read("helper.txt") + &project.read("data/a"), "undeclaredinput");
        (project.sh(&format!("{pipe} fsck")).ok(), run).1
    };
    attempt("cat {{ inputs.d }}/a; cp -r {{ inputs.d }} copy; realpath {{ inputs.d }}/a; touch $OUTSIDE/note $TMPDIR/t").ok();
    attempt("cat helper.txt").exits(1).says("`files`");
    for path in [
        "$ROOT/helper.txt",
        "$ROOT/data/a",
        "$ROOT/.pipe/format",
        "$OUTSIDE/../other/b",
        "../../../helper.txt",
    ] {
        attempt(&format!("cat {path}")).exits(1);
    }
    attempt("echo more >> $ROOT/helper.txt || true").ok();
    assert!([1, 5].contains(&attempt("chmod u+w {{ inputs.d }}/a; echo more >> {{ inputs.d }}/a").code));
}

#[test]
fn a_task_reaches_nothing_that_it_did_not_declare() {
    ["namespaces", "landlock"]
        .into_iter()
        .filter(|kind| is_allowed(kind, "pipe"))
        .for_each(|kind| assert_confined(kind, "pipe"));
}

#[test]
#[ignore = "needs root, to become another user"]
fn nor_does_an_ordinary_users() {
    let folder = Project::empty();
    folder.sh(&format!("cp '{PIPE}' .; chmod -R a+rX ..")).ok();
    let pipe = format!(
        "setpriv --reuid 65534 --regid 65534 --clear-groups env HOME=/nonexistent {}/pipe",
        folder.root.display()
    );
    ["namespaces", "landlock"]
        .into_iter()
        .filter(|kind| is_allowed(kind, &pipe))
        .for_each(|kind| assert_confined(kind, &pipe));
    assert_unconfined(&pipe);
}

fn assert_unconfined(pipe: &str) {
    let project = Project::sealed().with("PIPE_ISOLATION", "none");
    assert_eq!(
        project.sh(&format!("chmod -R a+rwX ..; {pipe} run p.toml")).ok().err.matches("no isolation").count(),
        1
    );
    project.pipe("show count").ok().says("isolation none");
    project.edit("p.toml", "echo counting", "chmod u+w {{ inputs.data }}; echo more >> {{ inputs.data }}");
    project.sh(&format!("{pipe} run p.toml")).exits(5).says("changed its input");
    project.pipe("check p.toml").exits(6);
}

#[test]
fn with_none_the_run_says_so_once_and_finds_a_changed_input() {
    assert_unconfined("pipe");
}

#[test]
fn the_environment_is_cleared_and_a_passed_secret_is_never_stored() {
    let project = Project::new(
        "[stage.s]\nrun = 'echo token is $MY_TOKEN; echo ${STRAY-unset} $TZ $PIPE_CPUS ${#MY_TOKEN} > o'\npass_env = ['MY_*']\noutputs.o = 'o'",
    );
    let project = project.with("MY_TOKEN", "hunter2hunter2").with("STRAY", "set");
    project.ran("");
    assert_eq!(project.read("outputs/p/s/o"), "unset UTC 1 14\n");
    project.pipe("show s").ok().says("token is ");
    project.sh("grep -r hunter2 .pipe").exits(1);
}

#[test]
fn a_shell_opens_a_tasks_world_and_records_nothing() {
    let project = Project::sealed();
    project.pipe("shell p.toml count -- bash -c 'cat count.sh; exit 7'").exits(7).says("wc -l");
    assert_eq!(project.pipe("status p.toml --json").ok().tasks("pending"), ["count"]);
}

#[test]
fn ctrl_c_in_a_shell_is_not_for_pipe_but_sigterm_is() {
    use rustix::process::Signal;
    let project = Project::sealed();
    let wait =
        format!("cd {}; touch up; until [ -e go ]; do sleep 0.02; done; exit 7", project.outside.display());
    let start = || {
        project.sh("rm -f $OUTSIDE/*").ok();
        let shell = project.start(&format!("shell p.toml count -- bash -c '{wait}'"));
        eventually(|| project.has("../outside/up"));
        shell
    };
    let shell = start();
    shell.signal(Signal::INT);
    project.write("../outside/go", "");
    shell.wait().exits(7);
    let shell = start();
    shell.signal(Signal::TERM);
    shell.wait().exits(130);
    assert!(files_under(&project.root.join(".pipe/tmp")).is_empty());
}
