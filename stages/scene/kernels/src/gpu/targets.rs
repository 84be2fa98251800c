//! The chosen pixels of the target views as rays, each with its truth. A thread owns a ray.

use super::Arg::{Index, Read, Write};
use super::quad::{Quad, colour, quad, times, total, transform, with_last, zero};
use super::{Buffer, Card, Threads};
use crate::Ray;
use cubecl::prelude::*;
use glam::{Mat3, Vec3};

/// Among the cameras' quads, the box's two corners come first. Then each view has these.
const UNPROJECT: usize = 2;
const TO_WINDOW: usize = 5;
/// Its last number is 1 if the view has normals.
const POSITION: usize = 8;
const EACH_VIEW: usize = 7;

/// Each slice goes row by row.
pub struct View<'a> {
    /// From a pixel to a direction in the window's frame.
    pub unproject: Mat3,
    pub position: Vec3,
    pub rgb: &'a [[u8; 3]],
    /// Along the ray; 0 where unknown.
    pub depth: &'a [f32],
    /// With the rotation to the window's frame. With none, they are derived from the depth.
    pub normal: Option<(&'a [[f32; 3]], Mat3)>,
    /// False where the ray is known to hit nothing.
    pub hits: Option<&'a [bool]>,
}

pub struct Targets {
    pub rays: Buffer,
    /// Two quads for each: colour and depth, and the normal and the sum of the direction's magnitudes.
    pub(super) truth: Buffer,
    /// A quad for each: 1 if it is scored, if it is visible, and if it has a normal.
    pub(super) flags: Buffer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Plan {
    size: [usize; 2],
    every_pixel: bool,
}

impl Targets {
    /// For targets that the host has already worked out.
    pub fn upload(card: &Card, rays: &[Ray], truth: &[[f32; 8]], flags: &[[f32; 4]]) -> Self {
        Self { rays: card.upload(rays), truth: card.upload(truth), flags: card.upload(flags) }
    }

    /// `chosen` numbers the pixels by view and then row by row, and must have one. With none, all are taken.
    pub fn choose(
        card: &Card,
        corners: [Vec3; 2],
        views: &[View],
        size: [usize; 2],
        chosen: Option<&[u32]>,
    ) -> Self {
        let (mut cameras, mut pixels) =
            (Vec::from(corners.map(|corner| corner.extend(1.0).to_array())), Vec::new());
        for view in views {
            let to_window = view.normal.map_or(Mat3::IDENTITY, |(_, rotation)| rotation);
            cameras.extend([view.unproject, to_window].into_iter().flat_map(super::evidence::columns));
            cameras.push(view.position.extend(f32::from(view.normal.is_some())).to_array());
            let is_empty = |pixel: usize| view.hits.is_some_and(|hits| !hits[pixel]);
            pixels.extend(
                view.rgb.iter().enumerate().map(|(at, &[r, g, b])| [r, g, b, u8::from(is_empty(at))]),
            );
        }
        let depths = card.upload(&views.iter().map(|view| view.depth).collect::<Vec<_>>().concat());
        let normals = views.iter().any(|view| view.normal.is_some()).then(|| {
            let each = |view: &View| {
                view.normal.map_or_else(|| vec![[0.0; 3]; view.depth.len()], |(all, _)| all.to_vec())
            };
            card.upload(&views.iter().map(each).collect::<Vec<_>>().concat())
        });
        let (count, chosen) =
            (chosen.map_or(pixels.len(), <[u32]>::len), chosen.map(|chosen| card.upload(chosen)));
        let (cameras, pixels) = (card.upload(&cameras), card.upload(&pixels));
        let targets = Self {
            rays: card.blank(32 * count),
            truth: card.blank(32 * count),
            flags: card.blank(16 * count),
        };
        let args = [
            Read(&cameras),
            Read(&pixels),
            Read(&depths),
            Read(normals.as_ref().unwrap_or(&depths)),
            Read(chosen.as_ref().unwrap_or(&pixels)),
            Write(&targets.rays),
            Write(&targets.truth),
            Write(&targets.flags),
            Index(count),
        ];
        card.launch(aim::expand, Threads::each(count), &args, Plan { size, every_pixel: chosen.is_none() });
        targets
    }
}

/// Zero if it has no length, or no finite one. Its last number must be 0.
#[cube]
fn unit(vector: Quad) -> Quad {
    let square = vector.dot(vector);
    select(square > 0.0 && square < 3e38, times(vector, 1.0 / square.sqrt()), zero())
}

/// Where the quads of a pixel's view begin, less the corners.
#[cube]
fn camera(pixel: usize, #[comptime] plan: Plan) -> usize {
    pixel / comptime!(plan.size[0] * plan.size[1]) * EACH_VIEW
}

#[cube]
fn direction(cameras: &Array<Quad>, pixel: usize, #[comptime] plan: Plan) -> Quad {
    let (height, width) = (comptime!(plan.size[0]), comptime!(plan.size[1]));
    let place = quad(f32::cast_from(pixel % width), f32::cast_from(pixel / width % height), 1.0, 0.0);
    unit(transform(cameras, camera(pixel, plan) + UNPROJECT, place))
}

/// The normal of the surface through a pixel's four neighbours. Its last number is 1 if they are smooth.
#[cube]
fn derived(cameras: &Array<Quad>, depths: &Array<f32>, pixel: usize, #[comptime] plan: Plan) -> Quad {
    let (height, width) = (comptime!(plan.size[0]), comptime!(plan.size[1]));
    let (y, x, depth) = (pixel / width % height, pixel % width, depths[pixel]);
    let inner = y > 0 && y + 1 < height && x > 0 && x + 1 < width;
    let mut gap = 0.0f32;
    let mut spans = Array::<Quad>::new(2usize);
    #[unroll]
    for axis in 0..2usize {
        let stride = select(inner, comptime!([1, width][axis]), 0usize);
        let (after, before) = (depths[pixel + stride], depths[pixel - stride]);
        gap = (after - depth).abs().max((before - depth).abs()).max(gap);
        spans[axis] = times(direction(cameras, pixel + stride, plan), after)
            - times(direction(cameras, pixel - stride, plan), before);
    }
    let (a, b) = (spans[0], spans[1]);
    let cross = quad(a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0], 0.0);
    with_last(unit(cross), f32::cast_from(inner && gap < 0.05 * depth))
}

/// Where a ray enters the box, and how far it runs inside. Both are 0 if it misses.
#[cube]
fn crossing(low: Quad, high: Quad, origin: Quad, heading: Quad) -> (f32, f32) {
    let mut near = 0.0f32;
    let mut far = 3e38f32;
    #[unroll]
    for axis in 0..3usize {
        let safe = select(heading[axis].abs() < 1e-9, 1e-9f32, heading[axis]);
        let (a, b) = ((low[axis] - origin[axis]) / safe, (high[axis] - origin[axis]) / safe);
        near = a.min(b).max(near);
        far = a.max(b).min(far);
    }
    (select(far > near, near, 0.0), select(far > near, far - near, 0.0))
}

/// A pixel's last byte is 1 if it is known to hit nothing.
#[cube]
#[allow(clippy::too_many_arguments)]
fn aim(
    cameras: &Array<Quad>,
    pixels: &Array<u32>,
    depths: &Array<f32>,
    normals: &Array<f32>,
    chosen: &Array<u32>,
    rays: &mut Array<Quad>,
    truth: &mut Array<Quad>,
    flags: &mut Array<Quad>,
    count: u32,
    #[comptime] plan: Plan,
) {
    let ray = ABSOLUTE_POS;
    if ray < count as usize {
        let pixel = if comptime!(plan.every_pixel) { ray } else { chosen[ray] as usize };
        let (low, high, origin) = (cameras[0], cameras[1], cameras[camera(pixel, plan) + POSITION]);
        let (heading, extent) = (direction(cameras, pixel, plan), with_last(high - low, 1.0));
        let (near, span) = crossing(low, high, origin, heading);
        rays[2 * ray] = with_last((origin - low) / extent, near);
        rays[2 * ray + 1] = with_last(heading / extent, span);

        let empty = (pixels[pixel] >> 24) == 1;
        let depth = select(empty, 0.0f32, depths[pixel]);
        let scored = (depth > 0.0 || empty) && span > 0.0;
        let visible = scored && !empty && depth >= near && depth <= near + span;
        let mut found = derived(cameras, depths, pixel, plan);
        if origin[3] > 0.0 {
            let given = quad(normals[3 * pixel], normals[3 * pixel + 1], normals[3 * pixel + 2], 0.0);
            let turned = unit(transform(cameras, camera(pixel, plan) + TO_WINDOW, given));
            found = with_last(turned, f32::cast_from(turned.dot(turned) > 0.0));
        }
        let shaded = visible && found[3] > 0.0;
        let normal = select(shaded, times(found, select(found.dot(heading) > 0.0, -1.0f32, 1.0f32)), zero());
        truth[2 * ray] =
            with_last(select(visible, colour(pixels[pixel]) / Quad::new(255.0f32), zero()), depth);
        truth[2 * ray + 1] = with_last(normal, total(heading.abs()));
        flags[ray] = quad(f32::cast_from(scored), f32::cast_from(visible), f32::cast_from(shaded), 0.0);
    }
}
