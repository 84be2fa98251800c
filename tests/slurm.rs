//! Tasks on the two-node cluster that `tests/services` starts.

use crate::project::*;
use rustix::process::Signal;
use std::sync::{Mutex, MutexGuard};

const RUN: &str = "run p.toml --executor slurm --json --slurm-poll 2s";
/// Notes its job and node, then waits unless this is its second attempt.
const WAITING: &str = "pass_env = ['SLURM*']\noutputs.o = 'o'\nrun = '''echo $SLURM_JOB_ID $SLURMD_NODENAME >> $OUTSIDE/attempts
until [ -e $OUTSIDE/go ] || [ $(wc -l < $OUTSIDE/attempts) = 2 ]; do sleep 0.05; done; touch o'''";

/// The tests take turns, since some fill the cluster or take a node down.
pub fn cluster() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    std::env::var("SLURM_CONF").expect("SLURM_CONF");
    TURN.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
}

/// Starts [`WAITING`], and gives its job and node once it runs.
fn start_waiting(more: &str) -> (Project, Running, String, String) {
    let project = Project::new(&format!("[stage.s]\n{WAITING}\n{more}"));
    let run = project.start(RUN);
    eventually(|| project.has("../outside/attempts") && project.read("../outside/attempts").ends_with('\n'));
    let attempt = project.read("../outside/attempts");
    let (job, node) = attempt.trim().split_once(' ').unwrap();
    (project, run, job.to_owned(), node.to_owned())
}

#[test]
#[ignore = "needs Slurm at SLURM_CONF"]
fn resources_map_and_a_rejection_gives_slurms_reason() {
    let _turn = cluster();
    let project = Project::new(
        "[stage.s]\nresources = { cpus = 3, gpus = 1, memory = '300MiB', slurm.comment = 'a b' }\ntimeout = '90m'\noutputs.o = 'o'\n\
         pass_env = ['SLURM_JOB_ID', 'SLURM_CONF']\nrun = '(echo $PIPE_CPUS $CUDA_VISIBLE_DEVICES; squeue -h -j $SLURM_JOB_ID -o \"%m %l %k\") > o'",
    );
    project.pipe(&format!("{RUN} --slurm-arg=--partition=none")).exits(1).says("invalid partition");
    project.pipe(RUN).ok();
    assert_eq!(project.read("outputs/p/s/o"), "3 0\n300M 1:30:00 a b\n");
    project.pipe("show s").ok().says("isolation namespaces");
    project.edit("p.toml", "run = '", "run = 'echo the cause; exit 3; ").pipe(RUN).exits(1).says("the cause");
    assert_eq!(project.edit("p.toml", "cpus = 3", "cpus = 99").pipe(RUN).exits(1).tasks("failed"), ["s"]);
}

#[test]
#[ignore = "needs Slurm at SLURM_CONF"]
fn a_job_outlives_its_driver_and_is_taken_up() {
    let _turn = cluster();
    let (project, run, ..) = start_waiting("[stage.next]\nrun = 'true'\ninputs.o = 's.o'");
    run.kill();
    let again = project.start_sh(&format!("exec pipe {RUN} 2> $OUTSIDE/said"));
    eventually(|| {
        project.has("../outside/said") && project.read("../outside/said").contains("reattaching to")
    });
    project.write("../outside/go", "");
    assert_eq!(
        (again.wait().ok().tasks("ran").len(), project.read("../outside/attempts").lines().count()),
        (2, 1)
    );

    // With no driver at all, and whatever the times on its files, the job's own record stands.
    let (project, run, ..) = start_waiting("");
    run.kill();
    project.write("../outside/go", "");
    eventually(|| project.pipe("check p.toml").code == 0);
    assert!(
        project
            .sh(&format!("find .pipe -exec touch -d '3 years ago' {{}} +; pipe {RUN}"))
            .ok()
            .tasks("ran")
            .is_empty()
    );
}

#[test]
#[ignore = "needs Slurm at SLURM_CONF"]
fn ctrl_c_cancels_the_jobs_and_a_cancelled_job_fails_its_task() {
    let _turn = cluster();
    let (project, run, job, _) = start_waiting("");
    run.signal(Signal::INT);
    run.wait().exits(130);
    eventually(|| project.sh(&format!("squeue -h -t all -j {job} -o %T")).out == "CANCELLED\n");
    let (project, run, job, _) = start_waiting("");
    project.sh(&format!("scancel {job}")).ok();
    run.wait().exits(1).says("was cancelled");
}

#[test]
#[ignore = "needs Slurm at SLURM_CONF"]
fn a_job_that_a_signal_killed_is_told_from_one_that_could_not_start_pipe() {
    let _turn = cluster();
    let (project, run, job, _) = start_waiting("");
    project.sh(&format!("scancel --batch --signal=USR1 {job}")).ok();
    run.wait().exits(1).says("recorded nothing").says("killed on the node");

    let script = "#!/bin/sh\nsed 's,^exec ,exec /absent,' | PATH=${PATH#*:} sbatch \"$@\"";
    project.write("../outside/sbatch", script);
    let run = project.sh(&format!("chmod +x $OUTSIDE/sbatch; PATH=$OUTSIDE:$PATH pipe {RUN}"));
    run.exits(1).says("recorded nothing").says("same paths");
}

#[test]
#[ignore = "needs Slurm at SLURM_CONF"]
fn a_lost_node_fails_its_task_or_is_retried_on_the_other() {
    let _turn = cluster();
    for retries in [0, 1] {
        let (project, run, _, node) = start_waiting(&format!("retries = {retries}"));
        project.sh(&format!("scontrol update nodename={node} state=down reason=test")).ok();
        let done = run.wait();
        project.sh(&format!("scontrol update nodename={node} state=resume")).ok();
        done.exits(1 - retries).says("NODE_FAIL");
        assert!(retries == 0 || !project.read("../outside/attempts").ends_with(&format!("{node}\n")));
        eventually(|| project.sh("sinfo -h -N -o %t").out == "idle\nidle\n");
    }
}

#[test]
#[ignore = "needs Slurm at SLURM_CONF"]
fn cells_go_as_one_array_and_a_failure_withdraws_those_that_wait() {
    let _turn = cluster();
    let project = Project::new(&format!(
        "[stage.s]\nmatrix.n = {:?}\nrun = 'echo {{{{ matrix.n }}}} > o'\noutputs.o = 'o'",
        (0..20).collect::<Vec<_>>()
    ));
    project
        .write("../outside/sbatch", "#!/bin/sh\necho >> $OUTSIDE/calls\nPATH=${PATH#*:} exec sbatch \"$@\"");
    assert_eq!(
        project
            .sh(&format!("chmod +x $OUTSIDE/sbatch; PATH=$OUTSIDE:$PATH pipe {RUN}"))
            .ok()
            .tasks("ran")
            .len(),
        20
    );
    assert_eq!(project.read("../outside/calls"), "\n");
    let run = project
        .edit("p.toml", "run = '", "resources.cpus = 4\nrun = 'test {{ matrix.n }} != 0; sleep 2; ")
        .pipe(RUN)
        .exits(1);
    assert!(run.tasks("failed") == ["s[n=0]"] && run.tasks("blocked").len() > 10);
}

#[cfg(feature = "scene")]
#[test]
#[ignore = "needs Slurm at SLURM_CONF"]
fn phase_0_gives_the_local_runs_outputs() {
    let _turn = cluster();
    let outputs = |more: &str| {
        let run = crate::phase0::shipped()
            .pipe(&format!("run phase0.toml --profile smoke --json {more}"))
            .ok()
            .json();
        run["tasks"].as_array().unwrap().iter().map(|task| task["outputs"].clone()).collect::<Vec<_>>()
    };
    assert_eq!(outputs("--executor slurm -j 1"), outputs(""));
}

#[test]
#[ignore = "needs Slurm at SLURM_CONF"]
fn a_warning_on_a_node_reaches_the_user() {
    let _turn = cluster();
    let project = Project::new("stage.s = { run = 'exec > o; sleep 600 &', outputs.o = 'o' }");
    project.pipe(RUN).ok().says("killed while it had the output o open");
}

#[test]
#[ignore = "needs Slurm at SLURM_CONF"]
fn a_search_draws_the_same_trials() {
    use crate::search::{SEARCH, TRIALS};
    let _turn = cluster();
    let manifest = SEARCH
        .replacen("matrix.seed = [1, 2]", "matrix.seed = [1]", 1)
        .replace("seed = [1, 2]", "seed = [1]");
    let [here, there] = [0, 1].map(|_| Project::new(&manifest).with("DELAY", 9));
    here.ran("fit");
    there.pipe(&format!("{RUN} fit")).ok();
    assert_eq!(there.read(TRIALS), here.read(TRIALS));
}
