//! What real sites do and the cluster of `tests/services` does not: limits, several clusters, a slow controller.
//! Wrappers around its real programs add those, in Slurm's own words.

use crate::project::*;
use crate::slurm::cluster;
use rustix::process::Signal;

const RUN: &str = "run p.toml --executor slurm --json";
const ONE_TASK: &str =
    "stage.s = { run = 'echo >> $OUTSIDE/attempts; cat in > o', files = ['in'], outputs.o = 'o' }";
const POLICY: &str = "sbatch: error: Batch job submission failed: Job violates accounting/QOS policy \
                      (job submit limit, user's size and/or time limits)";

/// Each call of a program is noted in a file of its name, and then runs its script. There, `real` is the program.
fn site(manifest: &str, scripts: &[(&str, &str)]) -> Project {
    let project = Project::new(manifest);
    let path = std::env::var("PATH").unwrap();
    for program in ["sbatch", "squeue", "scancel"] {
        let script = scripts.iter().find(|(name, _)| *name == program).map_or("", |(_, script)| script);
        let wrapper = format!(
            "#!/bin/bash\nPATH='{path}'\necho \"$*\" >> $OUTSIDE/{program}\nreal() {{ {program} \"$@\"; }}\n{script}\nreal \"$@\"\n"
        );
        project
            .write(&format!("../outside/bin/{program}"), &wrapper)
            .write(&format!("../outside/{program}"), "");
    }
    project.write("in", "first\n").sh("chmod +x $OUTSIDE/bin/*").ok();
    let own = std::path::Path::new(PIPE).parent().unwrap().display();
    let path = format!("{}/bin:{own}:{path}", project.outside.display());
    project.with("PATH", path)
}

fn lines(project: &Project, name: &str) -> Vec<String> {
    project.read(&format!("../outside/{name}")).lines().map(str::to_owned).collect()
}

/// Slurm's own answer, past any wrapper.
fn slurm(script: &str) -> String {
    Project::empty().sh(script).ok().out
}

fn matrix(count: usize, script: &str) -> String {
    format!("[stage.s]\nmatrix.n = {:?}\nrun = '{script}'", (0..count).collect::<Vec<_>>())
}

/// Waits until a run has submitted its one batch, and gives that.
fn sent_batch(project: &Project) -> String {
    eventually(|| project.sh("ls .pipe/slurm/*/sent").code == 0);
    project.sh("ls .pipe/slurm").ok().out.trim().to_owned()
}

/// Starts a run whose jobs stay in the queue, and gives it with its batch.
fn start_held(project: &Project) -> (Running, String) {
    (project.start(&format!("{RUN} --slurm-arg=--hold")), sent_batch(project))
}

/// Leaves one held job of a killed run in the queue, and gives its batch.
fn leave_queued(project: &Project) -> String {
    let (run, batch) = start_held(project);
    run.kill();
    batch
}

#[test]
#[ignore = "needs Slurm at SLURM_CONF"]
fn a_matrix_keeps_within_a_submit_limit() {
    let _turn = cluster();
    let limited = format!(
        "count=1; [[ $* =~ --array=0-([0-9]+) ]] && count=$((BASH_REMATCH[1] + 1))\n\
         if (( $(squeue -h -r | wc -l) + count > $(cat $OUTSIDE/limit) )); then\n\
         echo 'sbatch: error: QOSMaxSubmitJobPerUserLimit' >&2; echo \"{POLICY}\" >&2; exit 1; fi"
    );
    let project = site(&matrix(12, "sleep 0.5"), &[("sbatch", &limited)]);
    project
        .write("../outside/limit", "0")
        .pipe(RUN)
        .exits(1)
        .says("QOSMaxSubmitJobPerUserLimit")
        .says("no job in");
    assert_eq!(project.write("../outside/limit", "5").pipe(RUN).ok().tasks("ran").len(), 12);
    assert_eq!(project.sh("ls .pipe/slurm").ok().out, "");

    // The user's other work fills the limit.
    let other = slurm("sbatch --parsable --hold --output=/dev/null --wrap=true");
    project.write("p.toml", ONE_TASK).write("../outside/limit", "1").write("../outside/sbatch", "");
    let run = project.start(&format!("{RUN} --slurm-poll 1s"));
    eventually(|| lines(&project, "sbatch").len() > 3);
    slurm(&format!("scancel {other}"));
    assert_eq!(run.wait().ok().tasks("ran"), ["s"]);

    // A limit on one job's size has the same last line, and no wait cures it.
    let too_long =
        format!("echo 'sbatch: error: QOSMaxWallDurationPerJobLimit' >&2; echo \"{POLICY}\" >&2; exit 1");
    let project = site(&matrix(12, "true"), &[("sbatch", &too_long)]);
    project.pipe(RUN).exits(1).says("QOSMaxWallDurationPerJobLimit");
    assert_eq!(lines(&project, "sbatch").len(), 1);
}

#[test]
#[ignore = "needs Slurm at SLURM_CONF"]
fn a_user_caps_the_jobs_in_the_queue() {
    let _turn = cluster();
    let count = "touch $OUTSIDE/on-{{ matrix.n }}; sleep 0.3; ls $OUTSIDE | grep -c on- >> $OUTSIDE/seen; rm $OUTSIDE/on-{{ matrix.n }}";
    let project = site(&matrix(5, count), &[]);
    project.pipe("run p.toml --slurm-max-jobs 2").exits(2).says("--executor slurm");
    assert_eq!(project.pipe(&format!("{RUN} --slurm-max-jobs 2")).ok().tasks("ran").len(), 5);
    assert!(lines(&project, "sbatch")[0].contains("--array=0-1 "));
    assert!(lines(&project, "seen").iter().all(|count| count == "1" || count == "2"));
}

#[test]
#[ignore = "needs Slurm at SLURM_CONF"]
fn only_a_job_that_can_never_start_is_cancelled() {
    let _turn = cluster();
    slurm("scontrol create PartitionName=short Nodes=ALL MaxTime=1");
    let project = site(&ONE_TASK.replace("files", "timeout = '1h', files"), &[]);
    let done = project.pipe(&format!("{RUN} --slurm-arg=--partition=short"));
    let left = slurm("squeue -h -p short");
    // A held job is listed with each of these reasons in turn.
    let reasons = "real \"$@\" | sed \"s/JobHeldUser/$(cat $OUTSIDE/reason)/\"; exit";
    let project = site(&project.read("p.toml"), &[("squeue", reasons)]);
    project.write("../outside/reason", "InvalidAccount");
    let options = "--slurm-poll 1s --slurm-arg=--hold --slurm-arg=--partition=short,debug";
    let run = project.start_sh(&format!("exec pipe {RUN} {options} 2> $OUTSIDE/said"));
    for reason in ["InvalidAccount", "PartitionTimeLimit"] {
        project.write("../outside/reason", reason);
        eventually(|| project.has("../outside/said") && project.read("../outside/said").contains(reason));
    }
    slurm("scontrol release $(squeue -h -o %A)");
    let waited = run.wait();
    eventually(|| Project::empty().sh("scontrol delete PartitionName=short").code == 0);
    done.exits(1).says("can never start").says("PartitionTimeLimit");
    assert_eq!((left.as_str(), waited.ok().tasks("ran")), ("", vec!["s".to_owned()]));
}

#[test]
#[ignore = "needs Slurm at SLURM_CONF"]
fn a_type_of_gpu_and_memory_by_cpu_go_with_resources() {
    let _turn = cluster();
    let project = Project::new(
        "[stage.s]\nresources = { gpus = 2, memory = '100MiB', slurm = { gpus = 'fake:2', mem_per_cpu = '100M' } }\n\
         run = 'echo $CUDA_VISIBLE_DEVICES > o'\noutputs.o = 'o'",
    );
    project.pipe(&format!("{RUN} --slurm-arg=--gpus=fake:1")).exits(2).says("Slurm granted 1");
    project.pipe(RUN).ok();
    assert_eq!(project.read("outputs/p/s/o"), "0,1\n");
}

#[test]
#[ignore = "needs Slurm at SLURM_CONF"]
fn jobs_on_another_cluster_are_followed_taken_up_and_cancelled() {
    let _turn = cluster();
    // The real cluster plays `b`, and the default one has no jobs.
    let on_b = "[[ $1 == --clusters=b ]] || exit 0; shift";
    let sbatch = "for word; do shift; [[ $word == -Ma,b ]] || set -- \"$@\" \"$word\"; done; echo \"$(real \"$@\");b\"; exit";
    let project = site(ONE_TASK, &[("sbatch", sbatch), ("squeue", on_b), ("scancel", on_b)]);
    let arguments = format!("{RUN} --slurm-poll 1s --slurm-arg=--hold --slurm-arg=-Ma,b");
    let run = project.start(&arguments);
    eventually(|| !lines(&project, "squeue").is_empty());
    run.kill();
    let run = project.start_sh(&format!("exec pipe {arguments} 2> $OUTSIDE/said"));
    eventually(|| project.has("../outside/said") && project.read("../outside/said").contains("JobHeldUser"));
    run.signal(Signal::INT);
    run.wait().exits(130);
    assert_eq!((lines(&project, "sbatch").len(), slurm("squeue -h -t pending")), (1, String::new()));
}

#[test]
#[ignore = "needs Slurm at SLURM_CONF"]
fn a_submission_that_timed_out_is_sent_again_only_if_it_was_lost() {
    let _turn = cluster();
    for (first, calls) in [("real \"$@\" > /dev/null", 1), ("true", 2)] {
        let slow = format!(
            "if [ $(wc -l < $OUTSIDE/sbatch) = 1 ]; then {first}\n\
             echo 'sbatch: error: Batch job submission failed: Socket timed out on send/recv operation' >&2; exit 1; fi"
        );
        let project = site(ONE_TASK, &[("sbatch", &slow)]);
        assert_eq!(project.pipe(&format!("{RUN} --slurm-poll 1s")).ok().tasks("ran"), ["s"]);
        assert_eq!((lines(&project, "sbatch").len(), lines(&project, "attempts").len()), (calls, 1));
    }
}

#[test]
#[ignore = "needs Slurm at SLURM_CONF"]
fn a_success_needs_no_listing_and_a_listing_is_of_one_user() {
    let _turn = cluster();
    let manifest = "stage.a.run = 'echo a'\nstage.b = { run = 'echo b', after = ['a'] }";
    let project = site(manifest, &[("squeue", "exit 1")]);
    assert_eq!(project.pipe(&format!("{RUN} --slurm-poll 1h")).ok().tasks("ran").len(), 2);
    project.write("p.toml", "stage.s.run = 'exit 3'").pipe(RUN).exits(1).says("status 3");
    let (listings, user) =
        (lines(&project, "squeue"), format!("--user={} ", rustix::process::getuid().as_raw()));
    assert!(!listings.is_empty() && listings.iter().all(|call| call.contains(&user)));
}

#[test]
#[ignore = "needs Slurm at SLURM_CONF"]
fn a_queued_job_outlasts_gc_and_runs_that_cannot_see_it() {
    let _turn = cluster();
    let project = site(ONE_TASK, &[("squeue", "exit 0")]);
    project.sh("umask 002; mkdir .pipe").ok();
    let batch = leave_queued(&project);
    assert_eq!(project.sh("find .pipe/slurm -maxdepth 0 -perm -g+w").ok().out, ".pipe/slurm\n");
    let origin = format!(".pipe/slurm/{batch}/origin");
    let own = project.json(&origin);
    project.write("in", "second\n");
    // As a colleague sees it under `PrivateData=jobs`, and as its user does on another cluster's login node.
    for (field, value) in [("user", serde_json::json!(54321)), ("host", serde_json::json!("elsewhere"))] {
        let mut other = own.clone();
        other[field] = value;
        project.write(&origin, &other.to_string()).write("in", field);
        project.pipe(&format!("{RUN} --slurm-poll 1h")).ok();
    }
    project.pipe("gc --unused").ok();
    slurm(&format!("scontrol release $(squeue -h -o %A --name={batch})"));
    eventually(|| project.has(&format!(".pipe/slurm/{batch}/reports/0")));
    assert_eq!(project.read(&format!(".pipe/slurm/{batch}/reports/0")), "\"Ran\"");
    assert!(project.write("in", "first\n").ran("").is_empty());
    assert_eq!(project.read("outputs/p/s/o"), "first\n");
    // Once it has its result, its user's next run removes it.
    project.write("in", "last\n").pipe(&format!("{RUN} --slurm-poll 1h")).ok();
    assert_eq!(project.sh("ls .pipe/slurm").ok().out, "");
}

#[test]
#[ignore = "needs Slurm at SLURM_CONF"]
fn the_warning_of_no_isolation_does_not_rest_on_a_jobs_output() {
    let _turn = cluster();
    for sbatch in ["", "set -- \"$@\" --output=/dev/null --error=/dev/null"] {
        let done = site(ONE_TASK, &[("sbatch", sbatch)]).with("PIPE_ISOLATION", "none").pipe(RUN).ok();
        assert_eq!(done.err.matches("no isolation").count(), 1, "{}", done.err);
    }
}

#[test]
#[ignore = "needs Slurm at SLURM_CONF"]
fn a_driver_inside_a_job_passes_on_nothing_of_it() {
    let _turn = cluster();
    let project = Project::new(
        "[stage.s]\nresources.cpus = 'all'\nresources.slurm.exclusive = true\npass_env = ['SLURM_*']\noutputs.o = 'o'\n\
         run = 'echo $PIPE_CPUS ${SLURM_ARRAY_TASK_ID-none} ${SLURM_MEM_PER_NODE-none} > o'",
    );
    let outer = "--array=7 --cpus-per-task=1 --mem=300M --output=$OUTSIDE/said";
    project.sh(&format!("sbatch {outer} --wrap='pipe {RUN}; touch $OUTSIDE/ended'")).ok();
    eventually(|| project.has("../outside/ended"));
    assert_eq!(project.read("outputs/p/s/o"), "4 none none\n");
}

#[test]
fn a_run_inside_a_job_keeps_to_its_allocation_and_shares_no_gpu_name_with_another() {
    let in_job = |manifest: &str, job: u32| {
        let project = Project::new(manifest).with("SLURM_JOB_ID", job).with("SLURMD_NODENAME", "n1");
        let project = project.with("SLURM_JOB_GPUS", job).with("CUDA_VISIBLE_DEVICES", 0);
        project.with("SLURM_CPUS_ON_NODE", 1).with("SLURM_MEM_PER_CPU", 100)
    };
    in_job("stage.s = { run = 'true', resources.memory = '1GiB' }", 1)
        .pipe("run p.toml")
        .exits(2)
        .says("100.0 MiB");
    let holding = "[stage.s]\nresources = { gpus = 1, cpus = 'all' }\n\
                   run = 'touch $OUTSIDE/on$PIPE_CPUS; until [ -e $OUTSIDE/go ]; do sleep 0.05; done'";
    let projects = [1, 2].map(|job| in_job(holding, job));
    let runs = projects.each_ref().map(|project| project.start("run p.toml"));
    eventually(|| projects.iter().all(|project| project.has("../outside/on1")));
    for (project, run) in projects.iter().zip(runs) {
        project.write("../outside/go", "");
        run.wait().ok();
    }
}

#[test]
#[ignore = "needs Slurm at SLURM_CONF"]
fn a_node_whose_probe_differs_does_not_run_the_task() {
    let _turn = cluster();
    let stage = |probe: &str| {
        format!(
            "[stage.s]\npass_env = ['SLURMD_NODENAME']\nprobes = ['{probe}']\nrun = 'echo >> $OUTSIDE/attempts'"
        )
    };
    let project = site(&stage("echo same; echo driver ${SLURMD_NODENAME:+new}"), &[]);
    project.pipe(RUN).exits(1).says("differs").says("driver new");
    assert!(!project.has("../outside/attempts"));
    project.pipe(&format!("{RUN} --slurm-skip-probes")).ok();
    project.write("p.toml", &stage("echo same")).pipe(RUN).ok();

    // One that changes at each call says nothing of a node, even if it does so only once a second.
    project.write("p.toml", &stage("date +%N")).pipe(RUN).ok().says("changes at each call");
    assert_eq!(lines(&project, "sbatch").len(), 4);
    project.write("p.toml", &stage("date")).pipe(RUN).ok();
    // One that changes while the job waits would put a new tool's result under the old tool's key.
    project.write("p.toml", &stage("wc -l < $OUTSIDE/sbatch")).pipe(RUN).exits(1).says("since the run began");
    assert_eq!(lines(&project, "attempts").len(), 4);
}

fn state_of(batch: &str) -> String {
    slurm(&format!("squeue -h -t all -n {batch} -o %T")).trim().to_owned()
}

#[test]
#[ignore = "needs Slurm at SLURM_CONF"]
fn a_second_run_cancels_no_job_of_a_run_that_is_alive_and_outlives_its_cancelling() {
    let _turn = cluster();
    let project = site(ONE_TASK, &[]);
    let (first, batch) = start_held(&project);
    let watching = || {
        project.write("../outside/said", "");
        let run = project.start_sh(&format!("exec pipe {RUN} --slurm-poll 1s 2> $OUTSIDE/said"));
        eventually(|| project.read("../outside/said").contains("already on the cluster"));
        run
    };
    let second = watching();
    second.signal(Signal::INT);
    second.wait().exits(130);
    project.write("p.toml", &format!("{ONE_TASK}\nstage.bad.run = 'false'")).pipe(RUN).exits(1);
    assert_eq!(state_of(&batch), "PENDING");

    project.write("p.toml", ONE_TASK);
    let third = watching();
    first.signal(Signal::INT);
    first.wait().exits(130);
    assert_eq!(third.wait().ok().tasks("ran"), ["s"]);
}

#[test]
#[ignore = "needs Slurm at SLURM_CONF"]
fn a_waiting_job_with_an_earlier_runs_settings_is_replaced() {
    let _turn = cluster();
    // The first job is held, whatever its settings.
    let hold_first = "[ $(wc -l < $OUTSIDE/sbatch) != 1 ] || set -- --hold \"$@\"";
    let stage = "[stage.s]\nrun = 'true'\nmay_fail = true\nprobes = ['echo']\n";
    for (flag, before, after) in [
        ("--slurm-skip-probes", "", ""),
        ("", "", "retries = 1"),
        ("", "timeout = '10s'", "timeout = '20s'"),
        ("--slurm-arg=--comment=old", "", ""),
        ("PIPE_ISOLATION=none", "", ""),
    ] {
        let project = site(&format!("{stage}{before}"), &[("sbatch", hold_first)]);
        let (variable, option) = if flag.starts_with('-') { ("", flag) } else { (flag, "") };
        let run = project.start_sh(&format!("{variable} exec pipe {RUN} {option}"));
        let batch = sent_batch(&project);
        run.kill();
        project.write("p.toml", &format!("{stage}{after}")).pipe(RUN).ok().says("an earlier run's settings");
        assert_eq!(state_of(&batch), "CANCELLED", "{flag}{after}");
    }
}

#[test]
#[ignore = "needs Slurm at SLURM_CONF"]
fn a_lost_terminal_leaves_the_jobs_in_the_queue() {
    let _turn = cluster();
    let project = site(ONE_TASK, &[]);
    let (run, batch) = start_held(&project);
    run.signal(Signal::HUP);
    run.wait().exits(130).says("the jobs keep running");
    assert_eq!(state_of(&batch), "PENDING");
    slurm(&format!("scancel -n {batch}"));
}

#[test]
#[ignore = "needs Slurm at SLURM_CONF"]
fn replacing_one_job_of_an_array_leaves_the_others_waiting() {
    let _turn = cluster();
    let project = site(&matrix(3, "true"), &[]);
    let batch = leave_queued(&project);
    assert_eq!(project.pipe(&format!("{RUN} 's[n=1]'")).ok().tasks("ran"), ["s[n=1]"]);
    assert_eq!(slurm(&format!("squeue -h -r -t PENDING -n {batch} -o %K; scancel -n {batch}")), "0\n2\n");
}

#[test]
#[ignore = "needs Slurm at SLURM_CONF"]
fn a_second_run_can_cancel_the_jobs_once_the_first_has_gone() {
    let _turn = cluster();
    let project = site(ONE_TASK, &[]);
    let (first, batch) = start_held(&project);
    project.write("../outside/said", "");
    let second = project.start_sh(&format!("exec pipe {RUN} --slurm-arg=--hold 2> $OUTSIDE/said"));
    eventually(|| project.read("../outside/said").contains("reattaching"));
    first.kill();
    second.signal(Signal::INT);
    second.wait().exits(130);
    assert_eq!(state_of(&batch), "CANCELLED");
}
