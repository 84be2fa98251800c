#[cfg(feature = "wgpu")]
mod on_vulkan;

#[cfg(feature = "cuda")]
mod sources;

#[cfg(feature = "cuda")]
mod through_nvrtc {
    use cubecl::cuda::install;

    #[test]
    #[ignore = "needs NVRTC and CUDA's headers"]
    fn every_kernel_compiles_for_sm_90_with_no_float_atomic() {
        let sources = super::sources::of_every_kernel();
        for (name, source) in &sources {
            let include_paths = [install::include_path(), install::cccl_include_path()]
                .map(|path| path.display().to_string())
                .into();
            let options =
                cudarc::nvrtc::CompileOptions { arch: Some("sm_90"), include_paths, ..Default::default() };
            let ptx = cudarc::nvrtc::compile_ptx_with_opts(source, options)
                .unwrap_or_else(|error| panic!("{name}: {error}"))
                .to_src();
            let atomics: Vec<&str> = ptx
                .split_whitespace()
                .filter(|word| word.starts_with("atom.") || word.starts_with("red."))
                .collect();
            assert!(atomics.iter().all(|atomic| atomic.ends_with(".add.u64")), "{name}: {atomics:?}");
            assert_eq!(source.contains("atomicAdd"), !atomics.is_empty(), "{name}");
            assert_eq!(!atomics.is_empty(), name.ends_with("scatter") || name.ends_with("retrace"), "{name}");
            assert_eq!(
                source.contains("__mma_m16n8k16"),
                ptx.contains("mma.sync.aligned.m16n8k16"),
                "{name}"
            );
            assert!(!ptx.contains(".local"), "{name} keeps an array in memory");
        }
    }
}
