//! `pipe doctor`. What it says of GPUs is in `devices`.

use crate::devices::Machine;
use crate::project::*;
use serde_json::Value;

fn check(done: &Done, name: &str) -> Value {
    done.json()["checks"].as_array().unwrap().iter().find(|check| check["name"] == name).unwrap().clone()
}

#[test]
fn outside_a_project_it_says_what_is_missing_and_leaves_nothing() {
    let machine = Machine::new("");
    let done = machine.pipe("VK_ICD_FILENAMES=/nonexistent", "doctor --json").ok();
    for name in ["bash", "git", "cpu"] {
        assert_eq!(check(&done, name)["status"], "ok", "{name}");
    }
    for name in ["uv", "pixi", "conda", "containers", "slurm", "cuda", "wgpu"] {
        assert_eq!(check(&done, name)["status"], "absent", "{name}");
    }
    assert!(text(&check(&done, "uv")["fix"]).contains("pip install uv"));
    assert!(text(&check(&done, "store")["message"]).contains(".pipe would be on"));
    assert_eq!(
        check(&done, "cpu")["step_seconds"].as_f64().is_some_and(|time| time > 0.0),
        cfg!(feature = "scene")
    );
    assert_eq!(machine.project.sh("ls -A").out, "p.toml\n");
}

#[test]
fn what_is_broken_fails_it_and_what_is_weak_does_not() {
    let machine = Machine::new("");
    machine.program("uv", "echo uv 9.9").program("sbatch", "").program("scancel", "").program("squeue", "");
    let doctor = |variables: &str| machine.pipe(variables, "doctor --device cpu --json");
    let done = doctor("PIPE_ISOLATION=none").ok();
    assert!(text(&check(&done, "uv")["message"]).starts_with("uv 9.9 ("));
    assert_eq!(check(&done, "slurm")["status"], "ok");
    assert_eq!(check(&done, "isolation")["status"], "warning");
    assert_eq!(check(&done, "isolation")["fix"], "unset PIPE_ISOLATION");

    machine.program("uv", "echo no libc >&2; exit 1").program("squeue", "echo no controller >&2; exit 1");
    let done = doctor("PIPE_STORE=p.toml/store PIPE_ISOLATION=jail").exits(1);
    assert_eq!(done.json()["error"]["message"], "these do not work: isolation, store, uv");
    assert!(text(&check(&done, "uv")["message"]).ends_with("no libc"));
    assert_eq!(check(&done, "slurm")["status"], "warning");
    assert!(text(&check(&done, "slurm")["message"]).ends_with("no controller"));

    machine.project.write("mine/notes", "");
    machine
        .pipe("", "doctor --device cpu --store mine")
        .exits(1)
        .says("holds other files and is not a store");

    machine.project.write(".pipe/format", "pipe store 99\n");
    machine.pipe("", "doctor --device cpu").exits(1).says("upgrade pipe").says("fix: install it again");
}

#[test]
fn a_bash_that_goes_on_after_a_failure_fails_doctor_and_runs_no_script() {
    let machine = Machine::new("stage.s.run = '[[ 1 == 2 ]]; true'");
    machine.pipe("PIPE_ISOLATION=none", "run p.toml").exits(1).says("status 1");
    machine.project.write("../outside/lenient", "set() { :; }\n");
    let lenient = machine.project.outside.join("lenient");
    machine.program("bash", &format!("BASH_ENV={} exec /bin/bash \"$@\"", lenient.display()));
    let found = check(&machine.pipe("", "doctor --device cpu --json").exits(1), "bash");
    assert!(found["status"] == "failed" && text(&found["fix"]).contains("brew install bash"), "{found}");
    machine.pipe("PIPE_ISOLATION=none", "run p.toml").exits(2).says("this bash is too old");
}
