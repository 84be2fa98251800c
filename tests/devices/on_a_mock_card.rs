//! The whole CUDA path, down to a driver that computes nothing.

use super::*;
use std::collections::BTreeSet;

impl Machine {
    fn log(&self, name: &str) -> String {
        fs::read_to_string(self.path("log").join(name)).unwrap_or_default()
    }

    /// What the mock has written under this name since the last call.
    fn take_log(&self, name: &str) -> String {
        let text = self.log(name);
        fs::write(self.path("log").join(name), "").unwrap();
        text
    }

    fn remembered(&self, extension: &str) -> Vec<PathBuf> {
        let files = files_under(&self.project.root.join(".pipe/cache/devices")).into_iter();
        files.filter(|file| file.extension().is_some_and(|it| it == extension)).collect()
    }
}

#[test]
fn a_card_that_fails_is_an_error_when_named_and_is_passed_over_by_auto() {
    let machine = Machine::new(TRAIN);
    machine.driver(12040, CARD, "return 0").toolkit(&machine.path("cuda"), [13, 0], "81");
    machine.pipe("", "run p.toml --device cuda").exits(2).says("--device cuda: Mock A answers, but");
    assert!(!machine.project.has("outputs") && machine.log("compiled").is_empty());
    machine.pipe("", "run p.toml").ok().says("is newer than the driver").says("run on cpu");

    machine.driver(13000, CARD, "return 0");
    let wrong = "Mock A fails its test against the CPU: in f32, the density is off by";
    machine.pipe("", "run p.toml --set seed=2").ok().says("CUDA is not used").says(wrong).says("run on cpu");
    machine.pipe("", "show train").ok().says("cpu (");

    touch(&machine.path("log"), &["refuse"]);
    let refused = machine.pipe("", "run p.toml --device cuda --json").exits(2).says("the mock refuses");
    assert!(refused.out.len() + refused.err.len() < 3000, "{}", refused.out);
    assert!(machine.remembered("passed").is_empty());
}

#[test]
fn a_second_process_compiles_nothing_and_only_a_whole_built_in_adds_kernels() {
    let meddler = r#"
        [stage.meddle]
        run = """
        test -z "${PIPE_KERNELS:-}"
        if echo bad > "$STORE/cache/devices/bad.kernels"; then exit 1; fi
        echo > {{ outputs.o }}"""
        pass_env = "STORE"
        outputs.o = "o"
    "#;
    let machine = Machine::new(&format!("{TRAIN}{meddler}"));
    // In the project, where a task sees only what it is given.
    let toolkit = machine.project.root.join("tools/cuda");
    machine.driver(13000, &format!("{CARD}, {{\"Other\", 7, 5}}"), "return 0").toolkit(
        &toolkit,
        [13, 0],
        "81",
    );
    let variables = "CUDA_PATH=$PWD/tools/cuda STORE=$PWD/.pipe CUDA_VISIBLE_DEVICES=mock-a,mock-other";
    let run = |more: &str| machine.pipe(variables, &format!("run p.toml --device cuda {more}"));
    let compiled = || machine.take_log("compiled").lines().count();

    run("train").exits(2).says("since this is its first use");
    // No mock can pass.
    let failed = machine.remembered("failed").remove(0);
    fs::rename(&failed, failed.with_extension("passed")).unwrap();

    touch(&machine.path("log"), &["kill"]);
    run("train").exits(1).says("killed by signal 9");
    fs::remove_file(machine.path("log/kill")).unwrap();
    assert!(compiled() > 0 && machine.remembered("kernels").is_empty());

    machine.take_log("loaded");
    assert!(!run("train").ok().says("run on cuda (Mock A)").err.contains("first use"));
    let (first, loaded) = (compiled(), machine.take_log("loaded").lines().count());
    assert!(first > 5 && first == loaded, "{first} compiled, {loaded} loaded");
    run("train --set seed=2").ok();
    assert_eq!((compiled(), machine.take_log("loaded").lines().count()), (0, loaded));
    assert!(machine.log("cards").lines().all(|card| card == "mock-a"));

    // A task's own code has no way in, and no variable of a stage moves a built-in to another card.
    if demands_isolation() {
        run("meddle").ok();
        let under_landlock = format!("{variables} PIPE_ISOLATION=landlock");
        machine.project.edit("p.toml", "echo > {{", "echo again > {{");
        machine.pipe(&under_landlock, "run p.toml --device cuda --set seed=3 train meddle").ok();
        assert_eq!(compiled(), 0);
    }
    machine.project.edit(
        "p.toml",
        "with = { model = \"tiny\"",
        "env.CUDA_VISIBLE_DEVICES = 'mock-other'\nwith = { model = \"small\"",
    );
    run("train").ok().says("does not get CUDA_VISIBLE_DEVICES");
    assert!(compiled() > 0 && machine.log("cards").lines().all(|card| card == "mock-a"));
    assert_eq!(machine.remembered("kernels").len(), 1);

    // A pass holds for one driver and one compiler.
    touch(&machine.path("log"), &["refuse"]);
    machine.driver(13010, CARD, "return 0");
    run("train").exits(2).says("since this is its first use");
    machine.driver(13000, &format!("{CARD}, {{\"Other\", 7, 5}}"), "return 0");
    run("train").ok();
    machine.toolkit(&toolkit, [12, 9], "81");
    fs::remove_file(toolkit.join("lib64/libnvrtc.so.13")).unwrap();
    run("train").exits(2).says("since this is its first use");
}

#[test]
fn doctor_names_the_card_that_fails_and_withdraws_its_pass() {
    let machine = Machine::new(TRAIN);
    let cards = format!("{CARD}, {CARD}, {{\"Other\", 7, 5}}");
    machine.driver(13000, &cards, "return 0").toolkit(&machine.path("cuda"), [13, 0], "81");
    touch(&machine.path("log"), &["refuse"]);
    machine.pipe("", "run p.toml --device cuda").exits(2);
    let failed = machine.remembered("failed").remove(0);
    fs::rename(&failed, failed.with_extension("passed")).unwrap();
    let done = machine.pipe("", "doctor --device cuda").exits(1);
    done.says("card 0: Mock A fails").says("1 of 3 cards left out").says("it passed before");
    assert!(machine.remembered("passed").is_empty());

    // Another card's pass does not stand for it.
    fs::rename(&failed, failed.with_extension("passed")).unwrap();
    let run = machine.pipe("", "run p.toml --device cuda").exits(2);
    run.says("testing card 0 against the CPU, since it failed its last test").says("card 0: Mock A fails");
}

/// The name in PTX of each function that the kernels crate launches.
fn kernels_in_the_source() -> BTreeSet<String> {
    let root = repository().join("stages/scene/kernels/src");
    let mut names = BTreeSet::new();
    for file in files_under(&root) {
        let module = file.strip_prefix(&root).unwrap().with_extension("").display().to_string();
        let module = module.trim_end_matches("/mod").replace('/', "_");
        let text = fs::read_to_string(file).unwrap();
        let launched =
            text.split(".launch(").skip(1).filter_map(|call| call.split(',').next()?.split_once("::expand"));
        let launched = launched.filter(|_| !module.contains("tests"));
        names.extend(launched.map(|(function, _)| format!("pipe_kernels_{module}_{}", function.trim())));
    }
    names
}

/// The device's test launches every kernel before it compares any result, so by then the driver has had them all.
fn every_kernel_compiles(variable: &str, major: u32, capability: u32) {
    let machine = Machine::new("");
    machine.driver(1000 * major + 90, &format!("{{\"Mock\", {capability}, 0}}"), "return 0");
    let toolkit = std::env::var(variable).expect(variable);
    cuda_fails_only_by_its_zeros(&machine, &toolkit).says(&format!("NVRTC {major}."));

    let ptx = machine.log("loaded");
    let words: Vec<&str> = ptx.split_whitespace().collect();
    let after = |word: &'static str| words.windows(2).filter(move |pair| pair[0] == word).map(|pair| pair[1]);
    assert!(after(".target").all(|target| target.starts_with(&format!("sm_{capability}0"))));
    let entries: BTreeSet<&str> = after(".entry").map(|entry| entry.trim_end_matches('(')).collect();
    let ours = kernels_in_the_source();
    assert_eq!(
        entries,
        ours.iter().map(String::as_str).collect(),
        "the device's test must launch each kernel"
    );
    assert!(
        words.iter().any(|word| word.contains("mma.sync")) && ptx.contains(".bf16"),
        "no tensor core is used"
    );
    let is_atomic = |word: &&&str| word.starts_with("atom.") || word.starts_with("red.");
    let of_floats: BTreeSet<_> = words.iter().filter(is_atomic).filter(|word| word.contains("f32")).collect();
    assert!(of_floats.is_empty(), "{of_floats:?}");
}

fn cuda_fails_only_by_its_zeros(machine: &Machine, toolkit: &str) -> Done {
    let done = machine.pipe(&format!("CUDA_PATH='{toolkit}'"), "doctor --device cuda").exits(1);
    done.says("in f32, the density is off by")
}

mod through_nvrtc {
    use super::every_kernel_compiles;

    #[test]
    #[ignore = "needs a CUDA 12 toolkit at PIPE_TEST_CUDA_12"]
    fn of_cuda_12_for_sm_80() {
        every_kernel_compiles("PIPE_TEST_CUDA_12", 12, 8);
    }

    #[test]
    #[ignore = "needs a CUDA 12 toolkit at PIPE_TEST_CUDA_12"]
    fn of_cuda_12_for_sm_90() {
        every_kernel_compiles("PIPE_TEST_CUDA_12", 12, 9);
    }

    #[test]
    #[ignore = "needs a CUDA 13 toolkit at CUDA_PATH"]
    fn of_cuda_13_for_sm_80() {
        every_kernel_compiles("CUDA_PATH", 13, 8);
    }

    #[test]
    #[ignore = "needs a CUDA 13 toolkit at CUDA_PATH"]
    fn of_cuda_13_for_sm_90() {
        every_kernel_compiles("CUDA_PATH", 13, 9);
    }
}
