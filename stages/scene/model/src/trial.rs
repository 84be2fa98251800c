//! Trying a device on a made-up scene: whether it computes what the CPU does, and how fast.

use crate::{CONTEXT, Camera, Config, Evidence, Fields, Optimiser, Photo, Pixel, Precision, Ray};
use crate::{Session, Target, Truth, Weights, open};
use anyhow::{Result, ensure};
use glam::{Mat3, Vec3};
use pipe_builtin::Backend;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use std::time::Instant;

/// Few voxels, with no side a multiple of a tile's, and channels from a preset's fewest to several tiles.
const CONFIG: Config = Config {
    bounds: [[-1.5, -1.0, 1.0], [1.5, 1.0, 4.0]],
    grid: [7, 5, 6],
    encoder_channels: 8,
    volume_channels: 48,
    volume_blocks: 1,
    appearance_channels: 16,
    appearance_blocks: 1,
    gate_floor: 0.1,
};

/// Of the relative L2 error. Each lies well above what rounding gives, and below what a wrong index or a lost
/// term does.
const F32_TOLERANCE: f64 = 2e-3;
const BF16_TOLERANCE: f64 = 0.15;

struct View {
    camera: Camera,
    rgb: Vec<[u8; 3]>,
    depth: Vec<f32>,
}

/// A patterned, slanting wall, from the context's views and one more.
struct Wall {
    size: [usize; 2],
    views: [View; CONTEXT + 1],
}

impl Wall {
    fn new([height, width]: [usize; 2]) -> Self {
        let (focal, centre) =
            (0.93 * width as f32, Vec3::new(width as f32 - 1.0, height as f32 - 1.0, 2.0) / 2.0);
        let intrinsics = Mat3::from_cols(Vec3::X * focal, Vec3::Y * focal, centre);
        let view = |index: usize| {
            let step = index as f32;
            let rotation = Mat3::from_rotation_y(-0.043 * step) * Mat3::from_rotation_x(0.017 * step);
            let (position, normal) = (Vec3::new(0.13, 0.031, 0.047) * step, Vec3::new(0.21, -0.13, 1.0));
            let unproject = rotation * intrinsics.inverse();
            let pixel = |at: usize| {
                let direction =
                    (unproject * Vec3::new((at % width) as f32, (at / width) as f32, 1.0)).normalize();
                let depth = (2.7 - position.dot(normal)) / direction.dot(normal);
                let Vec3 { x, y, .. } = position + direction * depth;
                let waves = [3.1 * x + 0.7 * y, 4.3 * y - 1.1 * x + 1.0, 2.3 * x + 2.9 * y + 2.0];
                (waves.map(|phase| (130.0 + 100.0 * phase.sin()) as u8), depth)
            };
            let (rgb, depth) = (0..height * width).map(pixel).unzip();
            View { camera: Camera { intrinsics, rotation, position }, rgb, depth }
        };
        Self { size: [height, width], views: std::array::from_fn(view) }
    }

    fn evidence(&self, config: &Config) -> Evidence {
        let photo = |index: usize| Photo { camera: self.views[index].camera, rgb: &self.views[index].rgb };
        Evidence::gather(config, &std::array::from_fn(photo), self.size)
    }

    fn truth(&self) -> Truth<'_> {
        let View { camera, rgb, depth } = &self.views[CONTEXT];
        Truth { camera: *camera, size: self.size, rgb, depth, normal: None, hits: None }
    }

    /// `count` pixels, spread over the last view.
    fn targets(&self, config: &Config, count: usize) -> Vec<Target> {
        let truth = self.truth();
        (0..count).map(|index| index * truth.rgb.len() / count).map(truth.targets(config)).collect()
    }
}

/// Named arrays, in a fixed order.
type Results = Vec<(String, Vec<f32>)>;

/// Uses all that a session can do.
fn exercise(backend: Backend, precision: Precision) -> Result<Results> {
    exercise_with(|weights, optimiser| open(backend, weights, Some(optimiser), precision))
}

fn exercise_with(open: impl Fn(&Weights, &Optimiser) -> Result<Box<dyn Session>>) -> Result<Results> {
    const SAMPLES: usize = 19;
    let mut random = ChaCha8Rng::seed_from_u64(17);
    let mut noise = |scale: f32| scale * (2.0 * random.random::<f32>() - 1.0);
    // The heads start at zero, where no gradient would reach the rest.
    let mut weights = Weights::new(CONFIG, 17);
    weights.values.iter_mut().for_each(|value| *value += noise(if *value == 0.0 { 0.1 } else { 0.01 }));
    // From fresh moments an update is the gradient's sign, which rounding can flip.
    let count = weights.values.len();
    let optimiser = Optimiser { updates: 9, first: vec![0.0; count], second: vec![1e-4; count] };
    let mut session = open(&weights, &optimiser)?;

    let wall = Wall::new([20, 28]);
    let (evidence, targets) = (wall.evidence(&CONFIG), wall.targets(&CONFIG, 301));
    session.accumulate(&evidence, &targets, SAMPLES);
    session.accumulate_views(&evidence, &[wall.truth()], None, SAMPLES);
    let Fields { density_logit, colour, native_colour } = session.predict(&evidence)?;
    let mut results: Results = vec![
        ("the density".into(), density_logit.clone()),
        ("the colour".into(), colour.clone()),
        ("the coarse colour".into(), native_colour),
        ("the loss".into(), session.losses()?),
    ];
    // A bias's few numbers may nearly cancel, so those of a tower are taken together.
    for (name, shape, values) in (Weights { values: session.gradient()?, ..weights.clone() }).tensors() {
        let name = match (shape.len(), name.split_once('.')) {
            (1, Some((tower, _))) => format!("the gradient of the vectors of `{tower}`"),
            _ => format!("the gradient of `{name}`"),
        };
        match results.iter_mut().find(|(other, _)| *other == name) {
            Some((_, pooled)) => pooled.extend(values),
            None => results.push((name, values.to_vec())),
        }
    }
    session.update(1e-2, 1e-2);
    let (values, Optimiser { first, second, .. }) = session.state()?;
    let change = values.iter().zip(&weights.values).map(|(after, before)| after - before);
    results.push(("the update".into(), change.collect()));
    results.extend([("AdamW's first moment".into(), first), ("AdamW's second moment".into(), second)]);

    let fields = Fields {
        density_logit: density_logit.iter().map(|_| noise(3.0)).collect(),
        colour: colour.iter().map(|_| 0.5 + noise(0.5)).collect(),
        native_colour: Vec::new(),
    };
    let rays: Vec<Ray> = targets.iter().map(|target| target.ray).collect();
    let image =
        session.render(&fields.density_logit, &fields.colour, CONFIG.colour_grid(), &rays, SAMPLES)?;
    let numbers = |p: &Pixel| [p.rgb.to_array(), p.normal.to_array(), [p.depth, p.visibility, 0.0]];
    results.push(("the rendered image".into(), image.iter().flat_map(numbers).flatten().collect()));
    let mut vector = || Vec3::from_array([1.0; 3].map(&mut noise));
    let cotangent =
        rays.iter().map(|_| Pixel { rgb: vector(), normal: vector(), depth: vector().x, visibility: 0.5 });
    let [density, colour] =
        session.render_gradients(&fields, &rays, SAMPLES, &cotangent.collect::<Vec<_>>())?;
    results.push(("the renderer's gradient of the density".into(), density));
    results.push(("the renderer's gradient of the colour".into(), colour));
    Ok(results)
}

/// The largest relative L2 error, if each is within the tolerance.
fn compare(found: &Results, expected: &Results, precision: &str, tolerance: f64) -> Result<f64> {
    let mut worst = 0.0f64;
    for ((name, found), (_, expected)) in found.iter().zip(expected) {
        ensure!(found.len() == expected.len(), "in {precision}, {name} has the wrong length");
        let squares = found.iter().zip(expected).map(|(a, b)| f64::from(a - b).powi(2)).sum::<f64>();
        let error = (squares / expected.iter().map(|b| f64::from(*b).powi(2)).sum::<f64>()).sqrt();
        ensure!(
            error <= tolerance,
            "in {precision}, {name} is off by {error:.1e} of its size, and at most {tolerance:.1e} is allowed"
        );
        worst = worst.max(error);
    }
    Ok(worst)
}

/// Runs each kind of kernel on a GPU, in both precisions and twice. It passes if it agrees with the CPU and with
/// itself, and then says how closely.
pub fn test_device(backend: Backend) -> Result<String> {
    let expected = exercise(Backend::Cpu, Precision::F32)?;
    let (exact, narrow) = (exercise(backend, Precision::F32)?, exercise(backend, Precision::Bf16)?);
    let errors = [
        compare(&exact, &expected, "f32", F32_TOLERANCE)?,
        compare(&narrow, &expected, "bf16", BF16_TOLERANCE)?,
    ];
    ensure!(exercise(backend, Precision::F32)? == exact, "in f32, two runs differ");
    if narrow == exact {
        return Ok(format!("it agrees with the CPU to {:.0e}, and has no bf16", errors[0]));
    }
    ensure!(exercise(backend, Precision::Bf16)? == narrow, "in bf16, two runs differ");
    Ok(format!("it agrees with the CPU to {:.0e} in f32, and to {:.0e} in bf16", errors[0], errors[1]))
}

/// The median seconds of a step of the small model, with 2,048 rays. It takes one to warm up, then as many as
/// fit in a second, up to 15.
pub fn time_step(backend: Backend) -> Result<f64> {
    let (config, wall) = (Config::SMALL, Wall::new([64, 80]));
    let mut session = open(backend, &Weights::new(config.clone(), 17), None, Precision::F32)?;
    let chosen: Vec<u32> = (0..2048).map(|index| index * 64 * 80 / 2048).collect();
    let mut step = || {
        let began = Instant::now();
        session.accumulate_views(&wall.evidence(&config), &[wall.truth()], Some(&chosen), 64);
        session.update(3e-3, 1e-4);
        session.losses().map(|_| began.elapsed().as_secs_f64())
    };
    step()?;
    let mut times = vec![step()?];
    while times.len() < 15 && times.iter().sum::<f64>() < 1.0 {
        times.push(step()?);
    }
    times.sort_by(f64::total_cmp);
    Ok(times[times.len() / 2])
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Software Vulkan has no tensor cores, but it can run the same kernels with plain multiplies.
    #[cfg(feature = "wgpu")]
    #[test]
    #[ignore = "needs a Vulkan driver"]
    fn on_vulkan_bf16_passes_with_room_to_spare_and_repeats() {
        use pipe_kernels::gpu::{Card, WgpuRuntime, find_vulkan};
        find_vulkan().unwrap();
        let narrow = || {
            exercise_with(|weights, optimiser| {
                Ok(Box::new(crate::gpu::OnCard::new(
                    Card::open::<WgpuRuntime>(),
                    weights,
                    Some(optimiser),
                    true,
                )))
            })
        };
        let (found, expected) = (narrow().unwrap(), exercise(Backend::Cpu, Precision::F32).unwrap());
        let error = compare(&found, &expected, "bf16", BF16_TOLERANCE * 2.0 / 3.0).unwrap();
        assert!(error > F32_TOLERANCE, "nothing was rounded");
        assert!(found == narrow().unwrap(), "two runs differ");
    }

    #[test]
    fn a_fault_in_any_array_fails_the_test_and_is_named() {
        let expected = exercise(Backend::Cpu, Precision::F32).unwrap();
        // An array of zeros would give no finite error, so each is known to hold something.
        assert_eq!(compare(&expected, &expected, "f32", 0.0).unwrap(), 0.0);
        let faults: [fn(&mut Vec<f32>); 3] = [
            |values| values[0] = f32::NAN,
            |values| values.iter_mut().for_each(|value| *value *= 0.8),
            |values| values.truncate(1),
        ];
        for (index, (name, _)) in expected.iter().enumerate() {
            for fault in faults {
                let mut found = expected.clone();
                fault(&mut found[index].1);
                let error = compare(&found, &expected, "bf16", BF16_TOLERANCE).unwrap_err();
                assert!(error.to_string().contains(name), "{error}");
            }
        }
    }
}
