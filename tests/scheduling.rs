//! Running side by side.

use crate::project::*;

#[test]
fn four_tasks_that_wait_for_each_other_finish_under_j_4() {
    let project = Project::new(
        "[stage.s]\nmatrix.n = [1, 2, 3, 4]\ntimeout = '2m'\nrun = 'touch $OUTSIDE/{{ matrix.n }}; until [ $(ls $OUTSIDE | wc -l) = 4 ]; do sleep 0.02; done'",
    );
    assert_eq!(project.ran("-j 4").len(), 4);
}

#[test]
fn the_longest_path_goes_first_and_memory_is_leased() {
    let stage = |name: &str, more: &str| {
        format!(
            "[stage.{name}]\nrun = 'mkdir $OUTSIDE/busy; echo {name} >> $OUTSIDE/order; sleep 0.05; rmdir $OUTSIDE/busy'\n{more}\n"
        )
    };
    let project =
        Project::new(&(stage("short", "") + &stage("long", "") + &stage("next", "after = ['long']")));
    project.ran("-j 1");
    assert!(project.read("../outside/order").starts_with("long\n"));
    let kilobytes: u64 =
        project.sh("awk '/MemTotal/ { print $2 }' /proc/meminfo").ok().out.trim().parse().unwrap();
    let limit = std::fs::read_to_string("/sys/fs/cgroup/memory.max")
        .ok()
        .and_then(|text| text.trim().parse().ok())
        .unwrap_or(u64::MAX);
    let most = format!("resources.memory = '{}B'", limit.min(kilobytes * 1024) / 3 * 2);
    assert_eq!(project.write("p.toml", &(stage("a", &most) + &stage("b", &most))).ran("-j 4").len(), 2);
}

#[test]
fn two_runs_execute_a_shared_ancestor_once() {
    let project =
        Project::new("include = ['base.toml']\nstage.mine = { run = 'echo 1', inputs.b = 'base.o' }");
    project
        .write("q.toml", "include = ['base.toml']\nstage.theirs = { run = 'echo 2', inputs.b = 'base.o' }");
    project.write(
        "base.toml",
        "stage.base = { run = 'echo ran >> $OUTSIDE/log; sleep 1; touch o', outputs.o = 'o' }",
    );
    let runs = ["p", "q"].map(|name| project.start(&format!("run {name}.toml")));
    runs.into_iter().for_each(|run| drop(run.wait().ok()));
    assert_eq!(project.read("../outside/log"), "ran\n");
}

#[test]
fn no_two_tasks_hold_one_gpu() {
    let script = "mkdir $OUTSIDE/gpu$CUDA_VISIBLE_DEVICES; echo $CUDA_VISIBLE_DEVICES {{ params.run }} {{ matrix.n }} >> $OUTSIDE/log; sleep 0.2; rmdir $OUTSIDE/gpu$CUDA_VISIBLE_DEVICES";
    let project = Project::new(&format!(
        "params.run = 0\n[stage.s]\nmatrix.n = [1, 2, 3]\nresources.gpus = 1\nrun = '{script}'"
    ))
    .with("CUDA_VISIBLE_DEVICES", "2,5");
    let runs = [1, 2].map(|run| project.start(&format!("run p.toml -j 4 --set run={run}")));
    runs.into_iter().for_each(|run| drop(run.wait().ok()));
    assert_eq!(project.read("../outside/log").lines().filter(|line| line.starts_with(['2', '5'])).count(), 6);
}

#[test]
fn a_chain_ten_thousand_deep_runs() {
    let link = |n: usize| {
        format!(
            "stage.s{n} = {{ run = 'cp {{{{ inputs.i }}}} o', inputs.i = 's{}.o', outputs.o = 'o' }}\n",
            n - 1
        )
    };
    let project = Project::new(
        &("stage.s0 = { run = 'echo x > o', outputs.o = 'o' }\n".to_owned()
            + &(1..10_000).map(link).collect::<String>()),
    );
    assert_eq!(project.ran(""), ["s0", "s1"]);
    assert_eq!(project.read("outputs/p/s9999/o"), "x\n");
}

#[test]
fn a_failure_blocks_its_dependents_and_without_keep_going_the_rest() {
    let project = Project::new(
        "stage.bad.run = 'echo the cause; exit 3'\nstage.next = { run = 'true', after = ['bad'] }\nstage.other.run = 'echo'",
    );
    let run = project.pipe("run p.toml -j 1 --json").exits(1).says("the cause");
    assert_eq!((run.tasks("failed"), run.tasks("blocked").len()), (vec!["bad".to_owned()], 2));
    project.pipe("status p.toml").ok().says("failed last time");
    let run = project.pipe("run p.toml -j 1 --json --keep-going").exits(1);
    assert_eq!((run.tasks("ran"), run.tasks("blocked")), (vec!["other".to_owned()], vec!["next".to_owned()]));
    project
        .write("p.toml", "stage.s = { run = 'true', outputs.o = 'absent' }")
        .pipe("run p.toml")
        .exits(1)
        .says("absent");
}

#[test]
fn a_low_limit_on_open_files_stops_no_task_and_is_each_tasks_own() {
    let project = Project::new(&format!(
        "[stage.s]\nmatrix.n = {:?}\noutputs.o = 'o'\n\
         run = 'ulimit -Sn > o; touch $OUTSIDE/{{{{ matrix.n }}}}; until [ $(ls $OUTSIDE | wc -l) = 16 ]; do sleep 0.1; done'\n\
         timeout = '2m'",
        Vec::from_iter(0..16)
    ));
    project.sh("ulimit -Sn 48; pipe run p.toml -j 16").ok();
    assert_eq!(project.read("outputs/p/s[n=15]/o"), "48\n");
}

#[test]
fn a_probe_that_starts_to_fail_or_settles_on_a_new_output_stops_its_task() {
    // The probe counts up for as long as `busy` is there, and `b` sees it do so.
    let counting = "[ ! -e $OUTSIDE/busy ] || echo >> $OUTSIDE/tool; wc -l < $OUTSIDE/tool";
    for (first, second, said) in [
        ("touch $OUTSIDE/busy", "rm $OUTSIDE/busy", "since the run began"),
        ("true", "rm $OUTSIDE/tool", "failed"),
    ] {
        let project = Project::new(&format!(
            "stage.a = {{ probes = ['{counting}'], run = '{first}; sleep 2.5' }}
             stage.b = {{ probes = ['{counting}'], after = ['a'], run = '{second}; sleep 5' }}
             stage.s = {{ probes = ['{counting}'], after = ['b'], run = 'true' }}"
        ));
        let done = project.write("../outside/tool", "").pipe("run p.toml --json").exits(1).says(said);
        assert_eq!(done.tasks("failed"), ["s"]);
    }
}

#[test]
fn a_retry_does_not_start_under_a_probe_that_has_changed() {
    let project = Project::new(
        "[stage.s]\nretries = 1\nprobes = ['cat $OUTSIDE/tool']\n\
         run = 'grep v2 $OUTSIDE/tool || { echo v2 > $OUTSIDE/tool; sleep 2.5; false; }'",
    );
    project.write("../outside/tool", "v1").pipe("run p.toml").exits(1).says("since the run began");
    assert_eq!(project.ran(""), ["s"]);
}
