//! Finding a GPU. CubeCL panics where there is none, so nothing touches a device before these say yes.

#[cfg(feature = "cuda")]
pub use cubecl::cuda::CudaRuntime;
#[cfg(feature = "wgpu")]
pub use cubecl::wgpu::WgpuRuntime;

/// Has CubeCL keep its kernels in the folder that the engine names, and heed no `cubecl.toml` or `burn.toml`
/// that happens to lie above a task.
#[cfg(any(feature = "cuda", feature = "wgpu"))]
fn configure() {
    use cubecl::config::{CubeClRuntimeConfig, RuntimeConfig, cache::CacheConfig};
    CubeClRuntimeConfig::storage().lock().get_or_insert_with(|| {
        let mut config = CubeClRuntimeConfig::default().override_from_env();
        config.compilation.cache =
            std::env::var_os("PIPE_KERNELS").map(|path| CacheConfig::File(path.into()));
        config.into()
    });
}

/// The name of the first CUDA card, or why there is none.
///
/// The engine has chosen a toolkit that suits the card, and leads to it through `CUDA_PATH` and
/// `LD_LIBRARY_PATH`. Any other caller sets those itself.
#[cfg(feature = "cuda")]
pub fn find_cuda() -> Result<String, String> {
    use cudarc::driver::result::{device, init};
    #[allow(unsafe_code)]
    // SAFETY: each only tries to load a library, whose initialisers are NVIDIA's.
    let (driver, nvrtc) =
        unsafe { (cudarc::driver::sys::is_culib_present(), cudarc::nvrtc::sys::is_culib_present()) };
    if !driver {
        return Err("there is no NVIDIA driver; see `pipe doctor`".into());
    }
    let name = init().and_then(|()| device::get(0)).and_then(device::get_name);
    let name = name.map_err(|error| format!("no CUDA card answers ({:?}); see `pipe doctor`", error.0))?;
    let has_headers = |path: std::path::PathBuf| path.join("include/cuda_runtime.h").is_file();
    if !nvrtc || !cubecl::cuda::install::cuda_path().is_some_and(has_headers) {
        return Err(format!("{name} answers, but NVRTC or CUDA's headers are missing; see `pipe doctor`"));
    }
    configure();
    Ok(name)
}

/// The name of the best Vulkan device, or why there is none and what to do.
#[cfg(feature = "wgpu")]
pub fn find_vulkan() -> Result<String, String> {
    vulkan().map(|adapter| adapter.name)
}

/// The name and version of that device's driver.
#[cfg(feature = "wgpu")]
pub fn vulkan_driver() -> Result<String, String> {
    vulkan().map(|adapter| adapter.driver)
}

#[cfg(feature = "wgpu")]
#[derive(Clone)]
struct Adapter {
    name: String,
    driver: String,
}

#[cfg(feature = "wgpu")]
fn vulkan() -> Result<Adapter, String> {
    use cubecl::ir::{ElemType, IntKind, StorageType, Type, features::AtomicUsage};
    use cubecl::wgpu::{Vulkan, WgpuDevice, init_setup};
    static FOUND: std::sync::LazyLock<Result<Adapter, String>> = std::sync::LazyLock::new(|| {
        configure();
        let hook = std::panic::take_hook();
        std::panic::set_hook(Box::new(|_| {}));
        let info = std::panic::catch_unwind(|| {
            init_setup::<Vulkan>(&WgpuDevice::default(), Default::default()).adapter.get_info()
        });
        std::panic::set_hook(hook);
        let info =
            info.map_err(|_| "no Vulkan device answers; install a Vulkan driver, or use `--device cpu`")?;
        let client = <WgpuRuntime as cubecl::Runtime>::client(&WgpuDevice::default());
        match client
            .properties()
            .atomic_type_usage(Type::new(StorageType::Atomic(ElemType::Int(IntKind::I64))))
            .contains(AtomicUsage::Add)
        {
            true => Ok(Adapter {
                driver: format!("driver {} {}", info.driver, info.driver_info),
                name: info.name,
            }),
            false => {
                Err(format!("{} has no 64-bit atomics, which gradients need; use another device", info.name))
            }
        }
    });
    FOUND.clone()
}
