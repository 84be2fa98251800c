//! Processes that outlive a task's command.

use crate::project::*;

fn task(script: &str, more: &str, isolation: &str) -> Project {
    Project::new(&format!("[stage.s]\nrun = '''{script}'''\noutputs.o = 'o'\n{more}"))
        .with("PIPE_ISOLATION", isolation)
}

#[test]
fn a_writer_that_drains_a_pipe_is_waited_for() {
    let scripts = [
        "seq 3 > >(sleep 0.3; cat > o)",
        "seq 3 > >(cat | { sleep 0.3; cat; } > o)",
        "seq 3 > >(cat > $TMPDIR/t; sleep 0.3 < /dev/null; cp $TMPDIR/t o)",
        "mkfifo $TMPDIR/f; (exec 3< $TMPDIR/f; sleep 0.3; cat <&3 > o) & seq 3 > $TMPDIR/f",
    ];
    // The server holds the pipe open, and must die for the writer to end.
    let with_server =
        (!IS_PORTABLE).then_some("exec > >(sort > $TMPDIR/t; cp $TMPDIR/t o); sleep 600 & seq 3");
    for isolation in ["", "none"] {
        for script in scripts.into_iter().chain(with_server) {
            let project = task(script, "", isolation);
            let run = project.pipe("run p.toml").ok();
            assert_eq!(project.read("outputs/p/s/o"), "1\n2\n3\n", "{script}");
            assert!(!run.err.contains("killed"), "{script}: {}", run.err);
        }
    }
}

#[test]
fn so_is_one_that_has_not_started_when_the_command_ends() {
    let project =
        task("echo {{ matrix.n }} > >(cat > o)", &format!("matrix.n = {:?}", Vec::from_iter(0..60)), "");
    project.ran("-j 30");
    for n in 0..60 {
        assert_eq!(project.read(&format!("outputs/p/s[n={n}]/o")), format!("{n}\n"));
    }
}

#[test]
fn the_wait_ends_at_the_timeout_and_records_nothing() {
    let project = task("seq 3 > >(sleep 600 > o)", "timeout = '1s'", "");
    project.pipe("run p.toml").exits(1).says("timed out");
    project.pipe("check p.toml").exits(6);
}

#[test]
fn the_wait_ends_at_ctrl_c() {
    let project = task("seq 3 > >(cat > o; sleep 0.3; touch $OUTSIDE/waiting; sleep 600 >> o)", "", "");
    let run = project.start("run p.toml");
    eventually(|| project.has("../outside/waiting"));
    run.signal(rustix::process::Signal::INT);
    run.wait().exits(130);
    project.pipe("check p.toml").exits(6);
}

#[cfg(all(target_os = "linux", not(feature = "portable")))]
#[test]
fn any_other_is_killed_with_a_warning_if_it_wrote_to_an_output() {
    for isolation in ["", "none"] {
        for writer in ["(touch $TMPDIR/up; exec sleep 600) > o", "sleep 600 | (touch $TMPDIR/up; cat) > o"] {
            let script = format!("{writer} & until [ -e $TMPDIR/up ]; do sleep 0.02; done");
            task(&script, "", isolation)
                .pipe("run p.toml")
                .ok()
                .says("killed while it had the output o open");
        }
        let project = task("flock $OUTSIDE/lock yes & touch o", "", isolation);
        assert!(!project.pipe("run p.toml").ok().err.contains("killed"));
        project.sh("flock -n $OUTSIDE/lock true").ok();
    }
}

#[cfg(all(target_os = "linux", not(feature = "portable")))]
#[test]
fn a_server_that_only_inherited_a_pipe_does_not_hold_the_task_for_ever() {
    task("true | sleep 6000 & touch o", "", "").pipe("run p.toml").ok().says("`sleep` outlived the command");
}
