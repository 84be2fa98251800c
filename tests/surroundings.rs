//! What every task gets, under each kind of isolation.

use crate::isolation::kinds;
use crate::project::*;

fn task(script: &str, more: &str) -> Project {
    Project::new(&format!("[stage.s]\nrun = '''{script}'''\noutputs.o = 'o'\n{more}"))
}

#[test]
fn two_tasks_never_share_a_name_in_dev_shm_that_is_made_of_their_process_id() {
    let script = "f=/dev/shm/$(basename $(dirname $OUTSIDE))-$$; echo {{ matrix.n }} > $f; touch $OUTSIDE/{{ matrix.n }}; \
                  until [ $(ls $OUTSIDE | wc -l) = 2 ]; do sleep 0.02; done; cat $f > o; rm $f";
    for kind in kinds() {
        let project = task(script, "matrix.n = [1, 2]").with("PIPE_ISOLATION", kind);
        project.ran("-j 2");
        assert_eq!(project.read("outputs/p/s[n=1]/o") + &project.read("outputs/p/s[n=2]/o"), "1\n2\n");
    }
}

#[test]
fn a_project_or_a_cache_in_dev_shm_is_still_reached() {
    let shared = tempfile::tempdir_in("/dev/shm").unwrap();
    std::fs::write(shared.path().join("model"), "weights").unwrap();
    let project = task("cp $HF_HOME/model o", "").with("HF_HOME", shared.path().display());
    project.ran("");
    assert_eq!(project.read("outputs/p/s/o"), "weights");
    let inside = task("echo ran > o", "").with("SHARED", shared.path().display());
    inside.sh("cp p.toml $SHARED; cd $SHARED; pipe run p.toml; cat outputs/p/s/o").ok().says("ran\n");
}

#[test]
fn tmpdir_is_short_and_private_however_long_the_projects_path() {
    for kind in kinds() {
        let project = task("ls -A $TMPDIR; touch $TMPDIR/t; echo $TMPDIR $(ls -A $TMPDIR) > o", "")
            .with("PIPE_ISOLATION", kind);
        let deep = "a-long-folder-name/".repeat(6);
        project.sh(&format!("mkdir -p {deep}; mv p.toml {deep}; cd {deep}; pipe run p.toml")).ok();
        let said = project.read(&format!("{deep}outputs/p/s/o"));
        let (path, listed) = said.split_once(' ').unwrap();
        assert!(path.len() <= 36 && listed == "t\n", "{kind}: {said}");
        assert!(std::fs::symlink_metadata(path).is_err(), "{kind}: {path} was left");
    }
}

#[test]
#[ignore = "needs root, to mount a disk"]
fn a_replay_does_not_need_an_executable_tmpdir() {
    let project = Project::sealed();
    project.edit("p.toml", "bash count.sh", "./count.sh").sh("chmod +x count.sh; pipe run p.toml").ok();
    let script = "mount -t tmpfs -o noexec none $OUTSIDE; TMPDIR=$OUTSIDE pipe verify --json";
    assert_eq!(project.sh(&format!("unshare -m bash -euc '{script}'")).ok().grades(), ["identical"]);
}

#[test]
fn a_task_is_told_its_key_a_fixed_date_and_the_order_of_the_gpus() {
    let project = task("echo $PIPE_KEY $SOURCE_DATE_EPOCH $CUDA_DEVICE_ORDER > o", "")
        .with("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
        .with("SOURCE_DATE_EPOCH", "5");
    let run = project.pipe("run p.toml --json").ok().json();
    assert_eq!(
        project.read("outputs/p/s/o"),
        format!("{} 1000000000 PCI_BUS_ID\n", text(&run["tasks"][0]["key"]))
    );
}

#[test]
fn the_users_caches_are_writable_wherever_they_lie() {
    for kind in kinds() {
        let script = "for d in $HF_HOME $TORCH_HOME ~/.cache; do mkdir -p $d; echo x > $d/f; done; touch o";
        let project = task(script, "").with("PIPE_ISOLATION", kind);
        project.sh("unset XDG_CACHE_HOME; HOME=$(dirname $PWD) HF_HOME=caches/hf TORCH_HOME=$(dirname $PWD)/torch pipe run p.toml").ok();
        for file in ["caches/hf/f", "../torch/f", "../.cache/f"] {
            assert_eq!(project.read(file), "x\n", "{kind}");
        }
    }
}

#[test]
fn a_cache_variable_opens_no_source_to_a_task() {
    for kind in kinds().into_iter().filter(|kind| *kind != "none") {
        let project = task("cat $HF_HOME/a > o", "[source.d]\npath = 'data'").with("PIPE_ISOLATION", kind);
        project.write("data/sub/a", "hidden").sh("HF_HOME=data/sub pipe run p.toml").exits(1);
    }
}

#[test]
fn no_input_looks_older_than_another() {
    let make = "[stage.make]\nrun = 'mkdir d; seq 9 | split -l1 - d/; head -c 17000000 /dev/zero > d/large'\noutputs.d = 'd'";
    for kind in kinds() {
        let script = "find {{ inputs.d }} {{ inputs.e }} -printf '%T@\\n' | cut -c-20 | uniq > o";
        let project =
            task(script, &format!("inputs = {{ d = 'make.d', e = 'e' }}\n[source.e]\npath = 'e'\n{make}"));
        let project = project.with("PIPE_ISOLATION", kind);
        project.write("e", "source").ran("");
        assert_eq!(project.read("outputs/p/s/o"), "1000000000.000000000\n", "{kind}");
    }
}

#[test]
fn nor_does_one_that_an_earlier_release_stored() {
    let project = task("stat -c %Y {{ inputs.e }} > o", "inputs.e = 'e'\n[source.e]\npath = 'e'");
    project.write("e", "source").ran("");
    let digest = *blake3::hash(b"source").as_bytes();
    let earlier = 1_000_000_000 + 2 * (u32::from_le_bytes(*digest.first_chunk().unwrap()) >> 4);
    project.sh(&format!("touch -d @{earlier} {}", project.object("source").display())).ok();
    assert_eq!(project.edit("p.toml", "stat", "true; stat").ran(""), ["s"]);
    assert_eq!(project.read("outputs/p/s/o"), "1000000000\n");
}

#[test]
fn nor_does_a_stored_index_beside_data_in_place() {
    let more = "inputs = { d = 'd', i = 'i' }\n[source]\nd = { path = 'd', snapshot = false }\ni.path = 'i'";
    for kind in kinds() {
        let project =
            task("stat -c %Y {{ inputs.d }}/* {{ inputs.i }} > o", more).with("PIPE_ISOLATION", kind);
        project.sh("mkdir d; touch -d @1500000000 d/a; touch -d @1400000000 d/b; echo index > i").ok();
        project.ran("");
        assert_eq!(project.read("outputs/p/s/o"), "1500000000\n1400000000\n1500000000\n", "{kind}");
    }
}

#[test]
fn a_script_of_any_length_runs_and_stops_at_its_first_failure() {
    let script = format!("n=0\n{}echo $n > o", "n=$((n + 1))\n".repeat(20_000));
    for kind in kinds() {
        let project = task(&script, "").with("PIPE_ISOLATION", kind);
        project.ran("");
        assert_eq!(project.read("outputs/p/s/o"), "20000\n");
        project.edit("p.toml", "echo $n", "false | true; echo $n").pipe("run p.toml").exits(1);
    }
}

#[test]
fn outputs_may_link_within_themselves_and_to_each_other() {
    let script = "mkdir run; echo weights > run/3.pt; ln -s $PWD/run/3.pt run/latest.pt; ln -s $PWD/run run/here; \
                  ln -s $PWD/run/here/latest.pt o; ln -s ../o run/best.pt";
    for kind in kinds() {
        let project = task(script, "outputs.run = 'run'").with("PIPE_ISOLATION", kind);
        // The project has a file at the path that the task saw.
        project.write("run/3.pt", "undeclared").ran("");
        for path in ["o", "run/latest.pt", "run/here/3.pt", "run/best.pt"] {
            assert_eq!(project.read(&format!("outputs/p/s/{path}")), "weights\n", "{kind}: {path}");
        }
        assert_eq!(project.sh("readlink outputs/p/s/run/latest.pt").ok().out, "3.pt\n");
    }
    task("echo x > scratch; ln -s $PWD/scratch o", "").pipe("run p.toml").exits(1).says("leads out");
    task("ln -s b o; ln -s o b", "outputs.b = 'b'").pipe("run p.toml").exits(1).says("loop");
}

#[test]
fn a_run_names_what_a_stage_wrote_and_lost_once() {
    let script =
        "echo {{ matrix.n }} > o; mkdir -p mlruns/0 src/__pycache__; touch mlruns/0/m src/new $TMPDIR/t";
    let project = task(
        script,
        "matrix.n = [1, 2]\nfiles = ['src']\ninputs.d = 'd'\nwrite.'c/conf' = ''\n[source.d]\npath = 'd'",
    );
    project.write("src/deep/code", "").write("d", "");
    let run = project.pipe("run p.toml").ok().says("also wrote mlruns, src/new, which is not kept");
    assert_eq!(run.err.matches("also wrote").count(), 1);
    assert!(!Project::sealed().pipe("run p.toml").ok().err.contains("also wrote"));
}

#[test]
fn a_failure_with_a_usual_cause_gets_a_hint() {
    let no_gpu = "echo RuntimeError: No CUDA GPUs are available; false";
    for (script, hint) in [
        ("seq 900000 | head -1", "pipefail"),
        ("GIT_CEILING_DIRECTORIES=$(dirname $PWD) git rev-parse HEAD", "a task has no .git"),
        ("docker() { false; }; docker run image", "sandbox = false"),
        ("echo mount: /mnt: permission denied.; false", "sandbox = false"),
        (no_gpu, "gpus = 1"),
    ] {
        task(script, "").pipe("run p.toml").exits(1).says(hint);
    }
    let asked = task(no_gpu, "resources.gpus = 1").with("CUDA_VISIBLE_DEVICES", "hint-test");
    assert!(!asked.pipe("run p.toml").exits(1).err.contains("help:"));
}

#[test]
fn litter_of_any_depth_is_removed() {
    let litter = "for n in $(seq 30); do mkdir -p $(printf 'd/%.0s' $(seq 100)); chmod a-w .; cd $(printf 'd/%.0s' $(seq 100)); done";
    let project = task(&format!("{litter}; false"), "");
    project.pipe("run p.toml").exits(1);
    project.sh("ulimit -n 100; pipe gc").ok();
    assert!(!project.has(".pipe/failed") && !project.has(".pipe/work"));
}
