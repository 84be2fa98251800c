//! How close rendered views come to the truth, and how windows' figures are combined.

mod cloud;
mod further;

pub use further::Further;

use crate::collection::Place;
use glam::Vec3;
use indexmap::IndexMap;
use pipe_model::{Pixel, Target};
use serde::Serialize;
use serde_json::Value;

/// The side of SSIM's squares.
const SIDE: usize = 7;

/// Each is `None` where no pixel counts towards it.
#[derive(Debug, Default, Serialize)]
pub struct Metrics {
    pub psnr: Option<f64>,
    pub ssim: Option<f64>,
    pub depth_absrel: Option<f64>,
    pub depth_rmse: Option<f64>,
    pub depth_delta1: Option<f64>,
    pub normal_deg: Option<f64>,
    pub point_mae: Option<f64>,
    pub visibility_iou: Option<f64>,
}

pub fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.fold((0.0, 0u64), |(sum, count), value| (sum + value, count + 1));
    (count > 0).then(|| sum / count as f64)
}

/// The value `share` of the way through `sorted`, between its neighbours where it falls between two.
pub fn quantile<T: Copy + Into<f64>>(sorted: &[T], share: f64) -> Option<f64> {
    let place = share * sorted.len().checked_sub(1)? as f64;
    let (low, high): (f64, f64) =
        (sorted[place.floor() as usize].into(), sorted[place.ceil() as usize].into());
    Some(low + (high - low) * place.fract())
}

pub fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_unstable_by(f64::total_cmp);
    quantile(&values, 0.5)
}

pub fn psnr(pixels: &[Pixel], targets: &[Target]) -> Option<f64> {
    decibels(pixels.iter().zip(targets).filter(|(_, target)| target.scored))
}

fn decibels<'a>(pairs: impl Iterator<Item = (&'a Pixel, &'a Target)>) -> Option<f64> {
    Some(-10.0 * mean(pairs.map(|(p, t)| (p.rgb - t.rgb).as_dvec3().length_squared() / 3.0))?.log10())
}

/// Both slices hold whole views of `size`.
pub fn measure(pixels: &[Pixel], targets: &[Target], size: [usize; 2]) -> Metrics {
    let pairs = || pixels.iter().zip(targets);
    let by_depth = |figure: fn(f64, f64, &Target) -> f64| {
        mean(pairs().filter(|(_, t)| t.visible).map(|(p, t)| figure(p.depth.into(), t.depth.into(), t)))
    };
    let angle = |(p, t): (&Pixel, &Target)| {
        Some(f64::from(p.normal.dot(t.normal?)).clamp(-1.0, 1.0).acos().to_degrees())
    };
    let either = pairs().filter(|(p, t)| t.scored && (t.visible || p.visibility > 0.5));
    // A pixel that is not scored is black on both sides.
    let (found, truth): (Vec<Vec3>, Vec<Vec3>) =
        pairs().map(|(p, t)| (if t.scored { p.rgb } else { t.rgb }, t.rgb)).unzip();
    let views = found.chunks(size[0] * size[1]).zip(truth.chunks(size[0] * size[1]));
    let psnr = psnr(pixels, targets);
    Metrics {
        psnr,
        ssim: psnr.and(mean(views.filter_map(|(found, truth)| ssim(found, truth, size)))),
        depth_absrel: by_depth(|depth, truth, _| (depth - truth).abs() / truth),
        depth_rmse: by_depth(|depth, truth, _| (depth - truth).powi(2)).map(f64::sqrt),
        depth_delta1: by_depth(|depth, truth, _| f64::from((depth / truth).max(truth / depth) < 1.25)),
        normal_deg: mean(pairs().filter_map(angle)),
        point_mae: by_depth(|depth, truth, t| {
            (depth - truth).abs() * f64::from(t.direction.abs().element_sum()) / 3.0
        }),
        visibility_iou: mean(either.map(|(p, t)| f64::from(t.visible && p.visibility > 0.5))),
    }
}

/// As scikit-image's default: a uniform 7×7 window, sample covariance, a range of 1, and the mean of the channels.
pub fn ssim(a: &[Vec3], b: &[Vec3], size: [usize; 2]) -> Option<f64> {
    mean(ssim_map(a, b, size).into_iter())
}

/// The similarity of each square that lies in the image, row by row.
fn ssim_map(a: &[Vec3], b: &[Vec3], [height, width]: [usize; 2]) -> Vec<f64> {
    const AREA: f64 = (SIDE * SIDE) as f64;
    let moments: Vec<_> = a
        .iter()
        .zip(b)
        .map(|(a, b)| (a.as_dvec3(), b.as_dvec3()))
        .map(|(a, b)| [a, b, a * a + b * b, a * b])
        .collect();
    let sum = |of: &[[glam::DVec3; 4]], step: usize| -> [glam::DVec3; 4] {
        std::array::from_fn(|moment| (0..SIDE).map(|at| of[at * step][moment]).sum())
    };
    let (rows, columns) = (height.saturating_sub(SIDE - 1), width.saturating_sub(SIDE - 1));
    let across: Vec<_> =
        (0..height * columns).map(|at| sum(&moments[at / columns * width + at % columns..], 1)).collect();
    let similarity = |at: usize| {
        let [a, b, squares, product] = sum(&across[at..], columns).map(|sum| sum / AREA);
        let (variances, covariance) = (squares - a * a - b * b, product - a * b);
        let (unbiased, c1, c2) = (AREA / (AREA - 1.0), 1e-4, 9e-4);
        let similarity = (2.0 * a * b + c1) * (2.0 * unbiased * covariance + c2)
            / ((a * a + b * b + c1) * (unbiased * variances + c2));
        similarity.element_sum() / 3.0
    };
    (0..rows * columns).map(similarity).collect()
}

/// Combines figures of one shape: counts, which are whole numbers, add up, and the rest give their mean, less nulls.
pub fn combine(figures: &[&Value]) -> Value {
    let under = |pick: &dyn Fn(&Value) -> &Value| {
        combine(&figures.iter().map(|figure| pick(figure)).collect::<Vec<_>>())
    };
    match figures.iter().find(|figure| !figure.is_null()) {
        Some(Value::Object(fields)) => {
            fields.keys().map(|key| (key.clone(), under(&|figure| &figure[key]))).collect()
        }
        Some(Value::Array(items)) => (0..items.len()).map(|at| under(&|figure| &figure[at])).collect(),
        Some(Value::Number(number)) if number.is_u64() => {
            figures.iter().filter_map(|f| f.as_u64()).sum::<u64>().into()
        }
        _ => mean(figures.iter().filter_map(|figure| figure.as_f64())).into(),
    }
}

/// Each scene's windows combined, and all scenes combined with equal weight.
pub fn by_scene<'a>(places: &'a [Place], figures: &[Value]) -> (IndexMap<&'a str, Value>, Value) {
    let mut scenes = IndexMap::<&str, Vec<&Value>>::new();
    places
        .iter()
        .zip(figures)
        .for_each(|(place, figure)| scenes.entry(&place.scene).or_default().push(figure));
    let scenes: IndexMap<&str, Value> =
        scenes.into_iter().map(|(scene, figures)| (scene, combine(&figures))).collect();
    let all = combine(&scenes.values().collect::<Vec<_>>());
    (scenes, all)
}
