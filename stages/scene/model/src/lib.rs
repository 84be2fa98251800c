//! The scene model: four posed photos are lifted into a voxel grid, from which other views are rendered.
//!
//! Its interface holds no type of burn's, so the stages build without burn's generics.

mod config;
mod device;
mod evidence;
#[cfg(any(feature = "cuda", feature = "wgpu"))]
mod gpu;
mod loss;
mod network;
mod rays;
mod session;
mod trial;
mod weights;

pub use config::Config;
pub use device::{identify, open, probe};
pub use evidence::{CONTEXT, Evidence, Photo};
pub use pipe_kernels::{Grid, Ray, enlarge, weigh};
pub use rays::{Camera, Target, Truth};
pub use session::{Fields, Pixel, Precision, Session};
pub use trial::{test_device, time_step};
pub use weights::{Optimiser, Weights};
