//! Where the portable build, which macOS gets, differs from the Linux build. Every other test runs with both.

use crate::project::*;

fn task(script: &str) -> Project {
    Project::new(&format!("[stage.s]\nrun = '''{script}'''\noutputs.o = 'o'"))
}

#[test]
fn it_says_that_it_has_no_isolation() {
    let project = Project::sealed();
    project.sh("PIPE_ISOLATION=namespaces pipe run p.toml").exits(1).says("does not allow");
    project.pipe("run p.toml").ok().says("no isolation, which only the Linux build");
    project.sh("grep -rh '\"task\":\"count\"' .pipe/receipts").ok().says("\"isolation\":\"none\"");
    crate::devices::Machine::new("").pipe("", "doctor --device cpu").ok().says("run `pipe verify` there");
}

#[test]
fn a_process_that_does_not_end_is_killed_and_fails_the_task_even_if_it_may_fail() {
    let project = task("exec > >(sort > o); flock $OUTSIDE/lock sleep 600 & seq 3");
    project.edit("p.toml", "outputs.o", "may_fail = true\noutputs.o");
    project.pipe("run p.toml").exits(1).says("an output may be incomplete").says("`wait`");
    project.sh("flock -n $OUTSIDE/lock true; pipe check p.toml").exits(6);
}

#[test]
fn a_writer_is_waited_for_though_it_leaves_the_group_or_closes_its_descriptors() {
    for writer in [
        "exec setsid bash -c 'sleep 0.3; cat > o'",
        "for n in {3..200}; do exec {n}>&-; done; sleep 0.3; cat > o",
        // As Python's `Popen(start_new_session=True)` does.
        "for n in {3..200}; do exec {n}>&-; done; exec setsid bash -c 'sleep 0.3; cat > o'",
    ] {
        let project = task(&format!("seq 3 > >({writer})"));
        project.ran("");
        assert_eq!(project.read("outputs/p/s/o"), "1\n2\n3\n", "{writer}");
    }
}

#[test]
fn what_a_failed_command_left_is_killed_at_once() {
    let project =
        task("flock $OUTSIDE/lock sleep 600 & until ! flock -n $OUTSIDE/lock true; do :; done; exit 7");
    project.pipe("run p.toml").exits(1).says("status 7");
    project.sh("flock -n $OUTSIDE/lock true").ok();
}

#[test]
fn a_timeout_also_stops_a_process_that_left_the_group() {
    let project = task("timeout 600 flock $OUTSIDE/lock sleep 600; true");
    project
        .edit("p.toml", "outputs.o", "timeout = '1s'\noutputs.o")
        .pipe("run p.toml")
        .exits(1)
        .says("timed out");
    project.sh("flock -n $OUTSIDE/lock true").ok();
}

#[test]
fn after_a_kill_the_task_stays_locked_while_a_process_that_left_the_group_lives() {
    let project = task(
        "timeout 600 bash -c 'touch $OUTSIDE/up; until [ -e $OUTSIDE/go ]; do sleep 0.05; done'; touch o",
    );
    let run = project.start("run p.toml");
    eventually(|| project.has("../outside/up"));
    run.kill();
    assert_eq!(project.sh("sleep 0.5; pipe status p.toml --json").ok().tasks("running"), ["s"]);
    assert_eq!(project.write("../outside/go", "").ran(""), ["s"]);
}

#[test]
fn what_finder_leaves_in_a_folder_changes_nothing() {
    let project =
        Project::new("source.d.path = 'd'\nstage.s = { run = 'true', files = ['src'], inputs.d = 'd' }");
    project.write("d/deep/a", "").write("src/b", "").ran("");
    project.sh("find . -type d -exec touch {}/.DS_Store ';'; pipe fsck; pipe gc").ok();
    assert!(project.ran("").is_empty());
}
