//! The CUDA source of every kernel, from a card that only notes what it is asked to launch.

use crate::Ray;
use crate::gpu::adamw::{self, Parameters, Update};
use crate::gpu::card::{Abilities, Driver};
use crate::gpu::conv::{self, Filters, Layer, Table, Window};
use crate::gpu::evidence::{self, Photos};
use crate::gpu::gates::{Gate, Head};
use crate::gpu::kernel::Kernel;
use crate::gpu::render::Scene;
use crate::gpu::surface::Surface;
use crate::gpu::targets::{self, Targets};
use crate::gpu::{Arg, Card, CudaRuntime, Format, Shape, Volume, lift, loss, norm, resize};
use cubecl::Compiler;
use cubecl::cuda::CudaCompiler;
use cubecl::prelude::*;
use cubecl::server::Handle;
use cubecl::stream_id::StreamId;
use glam::{Mat3, Vec3};
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::Path;
use std::rc::Rc;

const GRID: [usize; 3] = [48, 32, 48];
const COLOUR_GRID: [usize; 3] = [96, 64, 96];
const PHOTO: [usize; 2] = [128, 160];

#[derive(Default)]
struct Notebook(RefCell<Vec<Kernel>>);

impl Driver for Notebook {
    fn blank(&self, bytes: usize) -> Handle {
        Handle::new(StreamId::current(), bytes as u64)
    }

    fn upload(&self, bytes: &[u8]) -> Handle {
        self.blank(bytes.len())
    }

    fn download(&self, _: Vec<Handle>) -> Result<Vec<f32>, String> {
        Err("nothing was computed".into())
    }

    fn launch(&self, kernel: Kernel, _: usize, _: &[Arg]) {
        let mut kernels = self.0.borrow_mut();
        if kernels.iter().all(|known| known.id != kernel.id) {
            kernels.push(kernel);
        }
    }
}

/// Both passes of a convolution, and its output.
fn convolve(card: &Card, x: &Volume, window: Window, outputs: usize, biased: bool) -> Volume {
    let (mut table, inputs, parameters) = (Table::default(), x.shape.channels, card.zeros(4));
    let filter = table.add(Layer { window, inputs, learned: inputs, outputs }, |_, _, _| Some(0));
    let filter = if biased { table.add_bias(filter, |_| 0) } else { filter };
    let filters = Filters::new(card, &table, &parameters, x.shape.format);
    let y = conv::forward(card, x, &filters, filter, if biased { Format::F32 } else { x.shape.format });
    let grad = Volume::zeros(card, y.shape.with_format(x.shape.format));
    conv::of_weights(card, x, &grad, &filters, filter, &parameters);
    conv::of_input(card, &grad, &filters, filter, Some(x.clone()));
    y
}

/// Each operation on activations, at sizes of the full model.
fn use_layers(card: &Card, photos: &Photos, format: Format) {
    let (parameters, loss) = (card.zeros(4), card.zeros(16));
    let maps = convolve(card, &conv::unfold(card, photos.images(), format), Window::POINT, 48, false);
    conv::fold(card, &conv::unfold(card, &maps, format), &maps);

    let lifted = Volume::zeros(card, Shape::grid(GRID, 113, format));
    let [_, lookup] = photos.describe(card, &lifted, 96);
    lift::forward(card, &maps, &lookup, &lifted);
    lift::backward(card, &maps, &lookup, &lifted);
    let hidden = convolve(card, &lifted, Window::CUBE, 96, false);

    let enlarged = Volume::zeros(card, Shape::grid(COLOUR_GRID, 101, format));
    let base = photos.colour(card, &enlarged, 96);
    resize::forward(card, &hidden, &enlarged, 0);
    resize::backward(card, &enlarged, hidden.shape, 0);
    let x = Volume::zeros(card, enlarged.shape.with_channels(48));
    let (y, saved) =
        norm::forward(card, convolve(card, &x, Window::CUBE, 48, false), Some(x), &parameters, 0);
    norm::backward(card, saved, &y, &parameters);

    let gate =
        Gate { head: Head::Colour, output: convolve(card, &y, Window::POINT, 3, true), base, closed: 0.9 };
    let field = gate.forward(card, &loss);
    gate.backward(card, &field, &field, format);
}

/// What follows the network.
fn use_the_rest(card: &Card, corners: [Vec3; 2]) {
    let pixels = PHOTO[0] * PHOTO[1];
    let (rgb, depth) = (vec![[0; 3]; pixels], vec![0.0; pixels]);
    let view = targets::View {
        unproject: Mat3::IDENTITY,
        position: Vec3::ZERO,
        rgb: &rgb,
        depth: &depth,
        normal: None,
        hits: None,
    };
    let targets = Targets::choose(card, corners, &[view], PHOTO, Some(&[0]));
    let (any, rays) = (card.zeros(16), card.upload(&[Ray::default()]));
    let surface = Surface { logits: &any, size: GRID, edges: [1.0; 3], loss: Some(&any) };
    let scene = Scene {
        geometry: &surface.forward(card),
        colour: &any,
        sizes: [GRID, COLOUR_GRID],
        rays: &rays,
        samples: 64,
    };
    let image = scene.forward(card);
    let [of_geometry, _] = scene.backward(card, &image, loss::compare(card, &image, &targets, &any));
    surface.backward(card, of_geometry);
    let parameters = Parameters { values: any.clone(), moments: [any.clone(), any.clone()], gradient: any };
    adamw::update(card, &parameters, Update { number: 1, gradients: 1, rate: 1.0, weight_decay: 0.0 });
}

/// The path of each function that the code under `folder` launches.
fn launched(folder: &Path, module: &str, paths: &mut BTreeSet<String>) {
    for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().to_str().unwrap();
        let module = if name == "mod" { module.to_owned() } else { format!("{module}::{name}") };
        if name == "tests" {
            continue;
        } else if path.is_dir() {
            launched(&path, &module, paths);
        } else {
            for call in std::fs::read_to_string(&path).unwrap().split(".launch(").skip(1) {
                let function = call.split(',').next().unwrap().trim().split_once("::expand");
                paths.extend(function.map(|(function, _)| format!("{module}::{function}")));
            }
        }
    }
}

/// The name and source of each kernel, in both formats, for a card with tensor cores.
pub fn of_every_kernel() -> Vec<(String, String)> {
    let notebook = Rc::new(Notebook::default());
    let abilities = Abilities { tensor_cores: true, shared_bytes: 99 << 10, largest_buffer: u64::MAX };
    let (card, corners) = (Card::new(notebook.clone(), abilities), [Vec3::ZERO, Vec3::ONE]);
    let rgb = vec![[0; 3]; PHOTO[0] * PHOTO[1]];
    let view = |_| evidence::View {
        inward: Mat3::IDENTITY,
        intrinsics: Mat3::IDENTITY,
        position: Vec3::ZERO,
        rgb: &rgb,
    };
    let photos = Photos::upload(&card, corners, &[0; 4].map(view), PHOTO);
    use_layers(&card, &photos, Format::Bf16);
    use_layers(&card, &photos, Format::F32);
    use_the_rest(&card, corners);

    let (kernels, mut written) = (notebook.0.take(), BTreeSet::new());
    launched(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), "pipe_kernels", &mut written);
    let noted: BTreeSet<String> = kernels.iter().map(|kernel| kernel.name.to_owned()).collect();
    assert_eq!(noted, written, "a kernel is missing from this test");

    let source = |kernel: &Kernel| {
        let (definition, address) = (kernel.define::<CudaRuntime>(), AddressType::U32.unsigned_type());
        let compiled =
            CudaCompiler::default().compile(definition, &Default::default(), ExecutionMode::Checked, address);
        (kernel.name.to_owned(), compiled.unwrap().to_string())
    };
    let sources: Vec<(String, String)> = kernels.iter().map(source).collect();
    for name in ["convolve", "correlate"] {
        let multiplies =
            |(path, source): &(String, String)| path.ends_with(name) && source.contains("mma.sync");
        assert!(sources.iter().any(multiplies), "{name} never uses the tensor cores");
    }
    sources
}
