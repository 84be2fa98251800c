//! The back ends that this build has.

use pipe_builtin::Backend;
use pipe_engine::DeviceTests;

#[cfg(feature = "scene")]
pub use pipe_scene::probe;

#[cfg(not(feature = "scene"))]
pub fn probe(backend: Backend) -> Result<pipe_builtin::Device, String> {
    Err(format!("this pipe was built without it; build it with `--features {backend}`"))
}

pub fn gpus() -> Vec<Backend> {
    let built = [(Backend::Cuda, cfg!(feature = "cuda")), (Backend::Wgpu, cfg!(feature = "wgpu"))];
    built.into_iter().filter(|(_, is_built)| *is_built).map(|(backend, _)| backend).collect()
}

#[cfg(feature = "scene")]
pub fn tests() -> Option<DeviceTests> {
    Some(DeviceTests {
        identify: pipe_scene::identify,
        test: |backend| pipe_scene::test_device(backend).map_err(|error| format!("{error:#}")),
        time: |backend| pipe_scene::time_step(backend).map_err(|error| format!("{error:#}")),
    })
}

#[cfg(not(feature = "scene"))]
pub fn tests() -> Option<DeviceTests> {
    None
}
