//! Opening a back end.

use crate::session::OnDevice;
use crate::{Optimiser, Precision, Session, Weights};
use anyhow::{Result, anyhow, ensure};
use pipe_builtin::{Backend, Device};
use pipe_kernels::Kernels;

/// Opens a GPU back end, or says why it is not there and what to do.
pub fn probe(backend: Backend) -> Result<Device, String> {
    let name = match backend {
        #[cfg(feature = "cuda")]
        Backend::Cuda => pipe_kernels::gpu::find_cuda(),
        #[cfg(feature = "wgpu")]
        Backend::Wgpu => pipe_kernels::gpu::find_vulkan(),
        _ => Err(format!("this pipe was built without it; build it with `--features {backend}`")),
    };
    name.map(|name| Device { backend, name })
}

/// As [`probe`], with the name and version of its driver where only the back end knows them.
pub fn identify(backend: Backend) -> Result<(Device, String), String> {
    let device = probe(backend)?;
    #[cfg(feature = "wgpu")]
    if backend == Backend::Wgpu {
        return Ok((device, pipe_kernels::gpu::vulkan_driver()?));
    }
    Ok((device, String::new()))
}

/// CubeCL's errors go on with a kernel's whole source, once for each launch that failed.
pub(crate) fn first_part(error: &str) -> &str {
    let end = error.find("[Source]").unwrap_or(error.len());
    error[..error.floor_char_boundary(end.min(2000))].trim_end()
}

/// With no `optimiser`, AdamW starts afresh.
///
/// CubeCL reports a failed device only by a panic, perhaps on a thread of its own. So once a GPU is open, any
/// panic ends the process with a message. Each task has a process to itself.
pub fn open(
    backend: Backend,
    weights: &Weights,
    optimiser: Option<&Optimiser>,
    precision: Precision,
) -> Result<Box<dyn Session>> {
    if backend != Backend::Cpu {
        let device = probe(backend).map_err(|why| anyhow!("--device {backend}: {why}"))?;
        std::panic::set_hook(Box::new(move |panic| {
            eprintln!(
                "{device} failed: {}",
                first_part(panic.payload_as_str().unwrap_or("it gave no reason"))
            );
            eprintln!(
                "if its memory ran out, free some, choose a smaller `model` or fewer `rays`, or use `--device cpu`"
            );
            std::process::exit(1);
        }));
    }
    match backend {
        #[cfg(feature = "cuda")]
        Backend::Cuda => {
            on::<pipe_kernels::gpu::Gpu<pipe_kernels::gpu::CudaRuntime>>(weights, optimiser, precision)
        }
        #[cfg(feature = "wgpu")]
        Backend::Wgpu => {
            on::<pipe_kernels::gpu::Gpu<pipe_kernels::gpu::WgpuRuntime>>(weights, optimiser, precision)
        }
        _ => on::<burn_flex::Flex>(weights, optimiser, precision),
    }
}

fn on<B: Kernels>(
    weights: &Weights,
    optimiser: Option<&Optimiser>,
    precision: Precision,
) -> Result<Box<dyn Session>> {
    let (device, config) = (B::Device::default(), &weights.config);
    let channels = (config.volume_channels + 5).max(config.appearance_channels);
    let (needed, limit) =
        ((4 * channels * config.colour_grid().iter().product::<usize>()) as u64, B::largest_tensor(&device));
    ensure!(
        needed <= limit,
        "this device is too small for the model: it holds tensors of up to {} MiB, and one has {} MiB; choose a smaller `model`, or `--device cpu`",
        limit >> 20,
        needed >> 20
    );
    let bf16 = precision == Precision::Bf16 && B::has_bf16(&device);
    if precision == Precision::Bf16 && !bf16 {
        eprintln!("this device has no bf16 convolutions, so it computes in f32");
    }
    Ok(Box::new(OnDevice::<B>::new(device, weights, optimiser, bf16)))
}
