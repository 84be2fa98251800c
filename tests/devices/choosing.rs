//! What is said of each driver, card and toolkit. A build without CUDA says it too.

use super::*;

/// No mock passes the test, so this always fails.
fn cuda(machine: &Machine, variables: &str) -> Done {
    machine.pipe(variables, "doctor --device cuda").exits(1)
}

#[test]
fn each_fault_of_a_driver_has_its_cause_and_fix() {
    let machine = Machine::new("");
    cuda(&machine, "").says("there is no NVIDIA driver");
    for (version, init, cause, fix) in [
        (13000, "return 100", "no CUDA card responds", "CUDA_VISIBLE_DEVICES"),
        (13000, "return 34", "does not work: MOCK_ERROR_34", "`stubs`"),
        (13000, "return 802", "does not work: MOCK_ERROR_802", "nvidia-fabricmanager"),
        (13000, "return 803", "does not work: MOCK_ERROR_803", "restart the machine"),
        (13000, "return 804", "does not work: MOCK_ERROR_804", "`compat`"),
        (13000, "return 999", "does not work: MOCK_ERROR_999", "check `nvidia-smi`"),
        (13000, "kill(getpid(), SIGKILL)", "does not work: it ended with signal: 9", "check `nvidia-smi`"),
        (11080, "return 0", "runs CUDA 11.8, and pipe needs 12.0", "install a newer NVIDIA driver"),
    ] {
        cuda(machine.driver(version, CARD, init), "").says(cause).says(fix);
    }
    cuda(machine.driver(13000, CARD, "for (;;) pause()"), "PIPE_DEVICE_TIMEOUT=1s")
        .says("gave no answer in 1s");
    assert!(!cuda(&machine, "TMPDIR=/nonexistent").says("set TMPDIR").out.contains("nvidia-smi"));
    machine
        .pipe("PIPE_DEVICE_TIMEOUT=soon", "doctor --device cuda")
        .exits(2)
        .says("PIPE_DEVICE_TIMEOUT is `soon`");
}

#[test]
fn a_toolkit_must_suit_both_the_driver_and_the_card() {
    const OF_12: &str = "pip install nvidia-cuda-{nvrtc,runtime,cccl,nvcc}-cu12'<12.5'";
    const OF_13: &str = "pip install nvidia-cuda-{nvrtc,runtime,cccl,crt}'<13.1'";
    cuda(Machine::new("").driver(13000, CARD, "return 0"), "")
        .says("Mock A answers, but no CUDA toolkit")
        .says("cuda`, which is not a folder")
        .says(OF_13);
    for (driver, card, nvrtc, cause, fix) in [
        (12040, CARD, [13, 0], "is newer than the driver, which runs CUDA 12.4", OF_12),
        (12040, CARD, [12, 8], "is newer than the driver, which runs CUDA 12.4", OF_12),
        (13000, CARD, [11, 8], "is older than 12.0", OF_13),
        (13000, r#"{"Old", 7, 1}"#, [13, 0], "does not compile for compute capability 7.1", "-cu12'<13'"),
        (13000, r#"{"Older", 3, 7}"#, [12, 4], "has compute capability 3.7", "use a newer card"),
        (13000, r#"{"New", 99, 0}"#, [12, 4], "does not compile for compute capability 99.0", "capability"),
        (12040, r#"{"New", 99, 0}"#, [12, 4], "compute capability 99.0", "install a newer NVIDIA driver"),
    ] {
        let machine = Machine::new("");
        machine.driver(driver, card, "return 0").toolkit(&machine.path("cuda"), nvrtc, "75, 81, 90");
        cuda(&machine, "").says(cause).says(fix);
    }
    let machine = Machine::new("");
    machine.driver(13000, CARD, "return 0").toolkit(&machine.path("cuda"), [13, 0], "81");
    fs::write(machine.path("cuda/include/cuda_bf16.h"), "#include <nv/target>").unwrap();
    cuda(&machine, "").says("lacks the header nv/target").says(OF_13);
    fs::remove_file(machine.path("cuda/include/crt/mma.h")).unwrap();
    cuda(&machine, "").says("lacks the header crt/mma.h");
    fs::write(machine.path("cuda/lib64/libnvrtc.so.13"), "").unwrap();
    cuda(&machine, "").says("does not load");
}

#[test]
fn toolkits_from_pypi_and_conda_are_found_past_one_that_does_not_suit() {
    let machine = Machine::new("");
    machine.driver(13000, CARD, "return 0").toolkit(&machine.path("cuda"), [13, 2], "81");
    let chosen =
        |version: &str, home: &Path| format!("driver for CUDA 13.0, NVRTC {version} in {}", home.display());

    let wheels = machine.path("python/lib/python3.12/site-packages/nvidia");
    machine.nvrtc(&wheels.join("cuda_nvrtc/lib"), [12, 4], "81");
    touch(&wheels, &["cuda_runtime/include/cuda_runtime.h", "cuda_nvcc/include/crt/mma.h"]);
    cuda(&machine, "PATH=$OUTSIDE/python/bin:$OUTSIDE/bin").says(&chosen("12.4", &wheels));
    let libraries = format!("LD_LIBRARY_PATH=$OUTSIDE/driver:{}/cuda_nvrtc/lib", wheels.display());
    cuda(&machine, &libraries).says(&chosen("12.4", &wheels));

    let wheels = machine.project.root.join(".venv/lib/python3.12/site-packages/nvidia/cu13");
    machine.nvrtc(&wheels.join("lib"), [13, 0], "81");
    touch(&wheels, &["include/cuda_runtime.h", "include/crt/mma.h"]);
    cuda(&machine, "").says(&chosen("13.0", &wheels));

    machine.toolkit(&machine.path("conda/targets/x86_64-linux"), [12, 9], "81");
    cuda(&machine, "CONDA_PREFIX=$OUTSIDE/conda").says(&chosen("12.9", &machine.path("conda")));
}

#[test]
fn cards_with_no_device_file_are_leased_as_under_wsl2() {
    if Path::new("/dev/nvidia0").exists() {
        return;
    }
    let machine = Machine::new(
        "stage.s = { run = 'echo $CUDA_VISIBLE_DEVICES > {{ outputs.o }}', outputs.o = 'o', resources.gpus = 2 }",
    );
    machine.program("nvidia-smi", "echo 'GPU 0: Mock'; echo '  MIG 1g.5gb Device 0'");
    machine.pipe("", "run p.toml").exits(2).says("asks for 2 GPUs, but this machine has 1");
    machine.program("nvidia-smi", "echo 'GPU 0: Mock'; echo 'GPU 1: Mock'").pipe("", "run p.toml").ok();
    assert_eq!(machine.project.read("outputs/p/s/o"), "0,1\n");
}
