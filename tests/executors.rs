//! What every executor promises. Each test runs once on this machine, and once on Slurm.

use crate::project::*;
use rustix::process::Signal;

macro_rules! on_each_executor {
    ($($promise:ident,)*) => {
        mod local {
            $(#[test]
            fn $promise() {
                super::$promise("run p.toml --json -j 4");
            })*
        }
        mod slurm {
            $(#[test]
            #[ignore = "needs Slurm at SLURM_CONF"]
            fn $promise() {
                let _turn = crate::slurm::cluster();
                super::$promise("run p.toml --json --executor slurm");
            })*
        }
    };
}

on_each_executor! {
    a_key_that_another_run_holds_is_waited_for_and_reused,
    a_retry_has_the_resume_folder_and_the_last_failure_leaves_no_result,
    a_failure_is_a_result_only_after_its_retries,
    a_result_survives_a_kill_once_its_dependent_has_started,
    an_interrupt_stops_a_task_without_a_retry_and_frees_its_key,
    after_a_failure_running_tasks_finish_and_no_other_starts,
    a_task_is_stopped_at_its_timeout,
    a_task_does_not_run_under_the_key_of_a_tool_that_was_upgraded_meanwhile,
}

/// Notes an attempt, and waits to be let go.
const HELD: &str = "echo >> $OUTSIDE/attempts; until [ -e $OUTSIDE/go ]; do sleep 0.05; done";

fn attempts(project: &Project) -> usize {
    if project.has("../outside/attempts") { project.read("../outside/attempts").lines().count() } else { 0 }
}

fn a_key_that_another_run_holds_is_waited_for_and_reused(run: &str) {
    let project = Project::new(&format!("stage.s.run = '{HELD}'"));
    let first = project.start("run p.toml --json");
    eventually(|| attempts(&project) == 1);
    project.write("p.toml", &format!("stage.s.run = '{HELD}'\nstage.t.run = 'touch $OUTSIDE/go'"));
    let second = project.pipe(run).ok();
    assert_eq!((second.tasks("ran"), second.tasks("refused")), (vec!["t".into()], vec!["s".into()]));
    assert_eq!((first.wait().ok().tasks("ran").len(), attempts(&project)), (1, 1));
}

fn a_retry_has_the_resume_folder_and_the_last_failure_leaves_no_result(run: &str) {
    let project = Project::new(
        "[stage.s]\nretries = 1\noutputs.o = 'o'\n\
         run = 'echo x >> $PIPE_RESUME/n; cp $PIPE_RESUME/n o; echo >> $OUTSIDE/attempts; echo the cause; [ $(wc -l < o) = 3 ]'",
    );
    assert_eq!(project.pipe(run).exits(1).says("the cause").tasks("failed"), ["s"]);
    assert_eq!(attempts(&project), 2);
    assert_eq!(project.pipe(run).ok().tasks("ran"), ["s"]);
    assert_eq!(project.read("outputs/p/s/o"), "x\nx\nx\n");
}

fn a_failure_is_a_result_only_after_its_retries(run: &str) {
    let project = Project::new(crate::failures::FALLIBLE);
    assert_eq!(project.pipe(run).ok().tasks("failed"), ["fit[seed=2]"]);
    assert_eq!(project.read("../outside/attempts").matches('2').count(), 2);
}

fn a_result_survives_a_kill_once_its_dependent_has_started(run: &str) {
    let project = Project::new(&format!(
        "stage.a = {{ run = 'echo x > o', outputs.o = 'o' }}\nstage.b = {{ run = '{HELD}', inputs.o = 'a.o' }}"
    ));
    let running = project.start(run);
    eventually(|| attempts(&project) == 1);
    running.kill();
    project.write("../outside/go", "");
    assert!(project.pipe(run).ok().tasks("refused").contains(&"a".to_owned()));
    project.sh("pipe check p.toml; pipe fsck").ok();
}

fn an_interrupt_stops_a_task_without_a_retry_and_frees_its_key(run: &str) {
    let project = Project::new(&format!("stage.s = {{ run = '{HELD}', retries = 2, may_fail = true }}"));
    let running = project.start(run);
    eventually(|| attempts(&project) == 1);
    running.signal(Signal::INT);
    running.wait().exits(130);
    // It waits for every process that has the store open, so the task is dead by then.
    project.pipe("gc").ok();
    project.write("../outside/go", "");
    assert_eq!((project.pipe(run).ok().tasks("ran").len(), attempts(&project)), (1, 2));
}

fn after_a_failure_running_tasks_finish_and_no_other_starts(run: &str) {
    let project = Project::new(&format!(
        "stage.slow.run = '{HELD}'\nstage.later = {{ run = 'echo', after = ['slow'] }}\n\
         stage.bad.run = 'until [ -e $OUTSIDE/attempts ]; do sleep 0.05; done; exit 3'"
    ));
    let running = project.start_sh(&format!("exec pipe {run} 2> $OUTSIDE/said"));
    eventually(|| project.has("../outside/said") && project.read("../outside/said").contains("status 3"));
    project.write("../outside/go", "");
    let done = running.wait().exits(1);
    assert_eq!(["failed", "ran", "blocked"].map(|status| done.tasks(status)), [["bad"], ["slow"], ["later"]]);
}

fn a_task_is_stopped_at_its_timeout(run: &str) {
    let project = Project::new(&format!("stage.s = {{ run = '{HELD}', timeout = '1s' }}"));
    assert_eq!(project.pipe(run).exits(1).says("timed out").tasks("failed"), ["s"]);
}

fn a_task_does_not_run_under_the_key_of_a_tool_that_was_upgraded_meanwhile(run: &str) {
    let project = Project::new(
        "stage.a = { probes = ['cat $OUTSIDE/tool', 'date +%N'], run = 'echo v2 > $OUTSIDE/tool; sleep 2.5' }
         stage.b = { probes = ['date +%N'], after = ['a'], run = 'true' }
         stage.s = { probes = ['cat $OUTSIDE/tool'], after = ['b'], run = 'cp $OUTSIDE/tool o', outputs.o = 'o' }",
    );
    let done = project.write("../outside/tool", "v1\n").pipe(run).exits(1).says("since the run began");
    assert_eq!((done.tasks("ran"), done.tasks("failed")), (vec!["a".into(), "b".into()], vec!["s".into()]));
}
