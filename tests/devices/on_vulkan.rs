//! A device that does compute: software Vulkan.

use super::*;

#[test]
#[ignore = "needs a Vulkan driver"]
fn it_passes_its_test_once_and_its_kept_kernels_give_the_same_bytes() {
    let machine = Machine::new(TRAIN);
    let train = |is_first: bool| {
        let done = machine.pipe("", "run p.toml --device wgpu --fresh train").ok().says("run on wgpu");
        assert_eq!(done.err.contains("first use"), is_first, "{}", done.err);
        let checkpoint =
            fs::read(machine.project.root.join("outputs/p/train/checkpoint.safetensors")).unwrap();
        // Only what is remembered of the device stays.
        machine
            .project
            .sh("find .pipe -mindepth 1 -maxdepth 1 ! -name cache ! -name format -exec rm -rf {} +")
            .ok();
        checkpoint
    };
    let compiled = train(true);
    let kept = files_under(&machine.project.root.join(".pipe/cache/devices"));
    assert!(kept.iter().any(|file| file.extension().is_some_and(|it| it == "kernels")), "{kept:?}");
    assert!(train(false) == compiled);
}
