//! Whole steps on a GPU, against the CPU's.

use super::OnCard;
use crate::{CONTEXT, Camera, Config, Evidence, Optimiser, Photo, Precision, Session, Truth, Weights};
use glam::{Mat3, Vec3};
use pipe_builtin::Backend;
use pipe_kernels::gpu::{Card, WgpuRuntime, find_vulkan};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

const SAMPLES: usize = 16;

/// Its rows are filled up to tiles of each size, and one is wider than a tile.
const ODD: Config = Config {
    grid: [6, 4, 5],
    encoder_channels: 24,
    volume_channels: 40,
    volume_blocks: 1,
    appearance_channels: 8,
    appearance_blocks: 0,
    ..Config::SMALL
};

struct Frame {
    camera: Camera,
    rgb: Vec<[u8; 3]>,
    depth: Vec<f32>,
    normal: Vec<[f32; 3]>,
    hits: Vec<bool>,
}

/// Six views of a wavy wall. Some of it has no depth, lies beyond the box, or is not there.
struct Window {
    size: [usize; 2],
    frames: Vec<Frame>,
}

impl Window {
    fn new(size @ [height, width]: [usize; 2]) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(1);
        let (focal, centre) =
            (0.9 * width as f32, Vec3::new(width as f32 - 1.0, height as f32 - 1.0, 2.0) / 2.0);
        let frame = |view: usize| {
            let turn = view as f32;
            let camera = Camera {
                intrinsics: Mat3::from_cols(focal * Vec3::X, focal * Vec3::Y, centre),
                rotation: Mat3::from_rotation_y(0.03 * turn) * Mat3::from_rotation_x(-0.02 * turn),
                position: Vec3::new(0.11, -0.04, 0.02) * turn,
            };
            let pixels = 0..height * width;
            let wave = |pixel: usize| (0.2 * (pixel % width) as f32 + 0.13 * (pixel / width) as f32).sin();
            let shade = |pixel| [0.5, 1.0, -0.8].map(|gain| (110.0 + 90.0 * gain * wave(pixel)) as u8);
            let depth = |pixel| match pixel % 37 {
                0 => 0.0,
                1 => 30.0,
                _ => 3.0 + 0.3 * wave(pixel),
            };
            let normal =
                |pixel| if pixel % 11 == 0 { [0.0; 3] } else { [wave(pixel), 0.4, 0.5 - wave(pixel)] };
            Frame {
                camera,
                rgb: pixels
                    .clone()
                    .map(|pixel| shade(pixel).map(|c| c + random.random_range(0..40u8)))
                    .collect(),
                depth: pixels.clone().map(depth).collect(),
                normal: pixels.clone().map(normal).collect(),
                hits: pixels.map(|pixel| pixel % 29 != 0).collect(),
            }
        };
        Self { size, frames: (0..CONTEXT + 2).map(frame).collect() }
    }

    fn evidence(&self, config: &Config) -> Evidence {
        let photo = |view: usize| Photo { camera: self.frames[view].camera, rgb: &self.frames[view].rgb };
        Evidence::gather(config, &std::array::from_fn(photo), self.size)
    }

    /// The first has only depth. The second has normals and hits too, if `labelled`.
    fn truths(&self, labelled: bool) -> [Truth<'_>; 2] {
        [(CONTEXT, false), (CONTEXT + 1, labelled)].map(|(view, labelled)| {
            let Frame { camera, rgb, depth, normal, hits } = &self.frames[view];
            let normal = labelled.then_some((&normal[..], Mat3::from_rotation_z(0.7)));
            Truth { camera: *camera, size: self.size, rgb, depth, normal, hits: labelled.then_some(hits) }
        })
    }

    fn choose(&self, count: usize) -> Vec<u32> {
        let mut random = ChaCha8Rng::seed_from_u64(2);
        (0..count).map(|_| random.random_range(0..2 * (self.size[0] * self.size[1]) as u32)).collect()
    }
}

/// With no head at zero, so that every parameter has a gradient.
fn weights(config: Config) -> Weights {
    let (mut weights, mut random) = (Weights::new(config, 3), ChaCha8Rng::seed_from_u64(4));
    weights.values.iter_mut().for_each(|value| *value += random.random_range(-0.05..0.05));
    weights
}

/// From fresh moments an update is the gradient's sign, which rounding can flip.
fn under_way(weights: &Weights) -> Optimiser {
    let count = weights.values.len();
    Optimiser { updates: 9, first: vec![1e-4; count], second: vec![1e-7; count] }
}

fn on_vulkan(weights: &Weights) -> OnCard {
    find_vulkan().unwrap();
    OnCard::new(Card::open::<WgpuRuntime>(), weights, Some(&under_way(weights)), false)
}

/// The fields and gradients of two batches, then the losses and the state after an update and a third.
fn trace(session: &mut dyn Session, weights: &Weights, window: &Window) -> Vec<(String, Vec<f32>)> {
    let (evidence, truths) = (window.evidence(&weights.config), window.truths(true));
    let fields = session.predict(&evidence).unwrap();
    session.accumulate_views(&evidence, &truths, None, SAMPLES);
    session.accumulate_views(&evidence, &truths, Some(&window.choose(300)), SAMPLES);
    let gradient = Weights { values: session.gradient().unwrap(), ..weights.clone() };
    session.update(1e-3, 0.5);
    let targets: Vec<_> = (0..200).map(truths[1].targets(&weights.config)).collect();
    session.accumulate(&evidence, &targets, SAMPLES);
    session.update(2e-3, 0.5);
    let (values, optimiser) = session.state().unwrap();
    assert_eq!(optimiser.updates, 11);
    let whole = [
        ("density", fields.density_logit),
        ("colour", fields.colour),
        ("native colour", fields.native_colour),
        ("losses", session.losses().unwrap()),
        ("first moment", optimiser.first),
        ("second moment", optimiser.second),
        ("change", values.iter().zip(&weights.values).map(|(after, before)| after - before).collect()),
    ];
    let gradients =
        gradient.tensors().map(|(name, _, values)| (format!("gradient of {name}"), values.to_vec()));
    whole.map(|(name, values)| (name.to_owned(), values)).into_iter().chain(gradients).collect()
}

fn error(found: &[f32], expected: &[f32]) -> f32 {
    assert_eq!(found.len(), expected.len());
    let apart: f32 = found.iter().zip(expected).map(|(a, b)| (a - b) * (a - b)).sum();
    (apart / expected.iter().map(|b| b * b).sum::<f32>()).sqrt()
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn on_vulkan_steps_follow_the_cpu_and_repeat() {
    let (weights, window) = (weights(ODD), Window::new([18, 21]));
    let mut cpu = crate::open(Backend::Cpu, &weights, Some(&under_way(&weights)), Precision::F32).unwrap();
    let expected = trace(&mut *cpu, &weights, &window);
    let found = trace(&mut on_vulkan(&weights), &weights, &window);
    for ((name, found), (_, expected)) in found.iter().zip(&expected) {
        // As for the golden values. Where the density is nearly flat, its normal magnifies rounding.
        let error = error(found, expected);
        assert!(error < 1e-3, "{name} is off by {error}");
    }
    assert!(found == trace(&mut on_vulkan(&weights), &weights, &window), "two runs differ");
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn on_vulkan_a_small_step_has_few_launches_and_uploads_only_photos_cameras_and_choices() {
    let (window, rays) = (Window::new([128, 160]), 2048);
    let mut session = on_vulkan(&Weights::new(Config::SMALL, 17));
    let (evidence, before) = (window.evidence(&Config::SMALL), session.card().usage());
    session.accumulate_views(&evidence, &window.truths(false), Some(&window.choose(rays)), 64);
    session.update(3e-3, 1e-4);
    assert!(session.losses().unwrap()[0].is_finite());

    let after = session.card().usage();
    let (launches, uploaded) = (after.launches - before.launches, after.uploaded - before.uploaded);
    println!("{launches} launches, {uploaded} bytes");
    assert!(launches <= 350, "{launches} launches");
    // Six images of colour and two of depth, at four bytes a pixel. Each set of cameras comes with the box.
    let (images, cameras) = ((6 + 2) * 4 * 128 * 160, 16 * (6 * 7 + 2 * 2));
    assert_eq!(uploaded, images + cameras + 4 * rays);
    assert!(!evidence.is_surveyed(), "the host worked out the evidence");
}
