//! The normal that points down the density's slope, and the density's priors. A thread owns a voxel.
//!
//! Each grid here has a quad for each voxel, whose last number is the density logit.

use super::Arg::{Number, Read, Write};
use super::quad::{Quad, quad, sign, softplus, times, with_last, zero};
use super::sum::{self, deposit};
use super::{Buffer, Card, Threads};
use cubecl::prelude::*;

/// The weights in the loss of the mean density, and of its mean step along each axis.
const DENSITY: f32 = 1e-4;
const ROUGHNESS: f32 = 1e-5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Plan {
    size: [usize; 3],
    priors: bool,
}

impl Plan {
    fn voxels(self) -> usize {
        self.size.iter().product()
    }

    /// `axis` is x, y or z.
    fn cells(self, axis: usize) -> usize {
        self.size[2 - axis]
    }

    fn stride(self, axis: usize) -> usize {
        self.size[3 - axis..].iter().product()
    }

    fn roughness(self, axis: usize) -> f32 {
        ROUGHNESS / (self.voxels() - self.voxels() / self.cells(axis)) as f32
    }
}

pub struct Surface<'a> {
    pub logits: &'a Buffer,
    /// Voxels along z, y and x.
    pub size: [usize; 3],
    /// A voxel's edges along x, y and z.
    pub edges: [f32; 3],
    /// The loss that the priors are added to, if they count.
    pub loss: Option<&'a Buffer>,
}

impl Surface<'_> {
    fn plan(&self) -> Plan {
        Plan { size: self.size, priors: self.loss.is_some() }
    }

    /// The normals, beside the logits.
    pub fn forward(&self, card: &Card) -> Buffer {
        let (threads, [x, y, z]) = (Threads::each(self.plan().voxels()), self.edges.map(Number));
        let (geometry, parts) = (card.blank(self.logits.bytes()), sum::parts(card, threads));
        let args = [Read(self.logits), Write(&geometry), Write(&parts), x, y, z];
        card.launch(find_normals::expand, threads, &args, self.plan());
        if let Some(loss) = self.loss {
            sum::add(card, &parts, loss);
        }
        geometry
    }

    /// The gradient of the logits, beside zeros. `grad` is overwritten.
    pub fn backward(&self, card: &Card, grad: Buffer) -> Buffer {
        let (threads, [x, y, z]) = (Threads::each(self.plan().voxels()), self.edges.map(Number));
        card.launch(
            to_differences::expand,
            threads,
            &[Read(self.logits), Write(&grad), x, y, z],
            self.plan(),
        );
        let of_logits = card.blank(self.logits.bytes());
        card.launch(
            to_logits::expand,
            threads,
            &[Read(self.logits), Read(&grad), Write(&of_logits)],
            self.plan(),
        );
        of_logits
    }
}

/// What makes the first three of `vector` a unit vector, unless they are almost zero.
#[cube]
pub(crate) fn shrink(vector: Quad) -> f32 {
    1.0 / (with_last(vector, 0.0).dot(with_last(vector, 0.0)) + 1e-8).sqrt()
}

/// The gradient of `vector`, from that of it made unit. Only the first three of each count.
#[cube]
pub(crate) fn through_unit(vector: Quad, grad: Quad) -> Quad {
    let (unit, grad) = (times(with_last(vector, 0.0), shrink(vector)), with_last(grad, 0.0));
    times(grad - times(unit, unit.dot(grad)), shrink(vector))
}

#[cube]
fn logit(logits: &Array<Quad>, voxel: usize) -> f32 {
    let all = logits[voxel];
    all[3]
}

/// The voxels before and after one along `axis`. At a rim, the voxel itself stands for the missing one.
#[cube]
fn neighbours(voxel: usize, #[comptime] axis: usize, #[comptime] plan: Plan) -> (usize, usize) {
    let (stride, cells) = (comptime!(plan.stride(axis)), comptime!(plan.cells(axis)));
    let at = voxel / stride % cells;
    (select(at > 0, voxel - stride, voxel), select(at + 1 < cells, voxel + stride, voxel))
}

/// What turns the difference of a voxel's neighbours into its slope: 0 at a rim.
#[cube]
fn spacing(voxel: usize, edges: Quad, #[comptime] plan: Plan) -> Quad {
    let mut inner = Array::<f32>::new(3usize);
    #[unroll]
    for axis in 0..3usize {
        let (before, after) = neighbours(voxel, axis, plan);
        inner[axis] = select(before != voxel && after != voxel, 0.5f32, 0.0f32);
    }
    quad(inner[0], inner[1], inner[2], 0.0) / edges
}

#[cube]
fn slope(logits: &Array<Quad>, voxel: usize, edges: Quad, #[comptime] plan: Plan) -> Quad {
    let mut falls = Array::<f32>::new(3usize);
    #[unroll]
    for axis in 0..3usize {
        let (before, after) = neighbours(voxel, axis, plan);
        falls[axis] = softplus(logit(logits, before)) - softplus(logit(logits, after));
    }
    quad(falls[0], falls[1], falls[2], 0.0) * spacing(voxel, edges, plan)
}

#[cube]
fn find_normals(
    logits: &Array<Quad>,
    geometry: &mut Array<Quad>,
    parts: &mut Array<Quad>,
    x: f32,
    y: f32,
    z: f32,
    #[comptime] plan: Plan,
) {
    let voxel = ABSOLUTE_POS;
    let mut priors = 0.0f32;
    if voxel < comptime!(plan.voxels()) {
        let (fall, own) = (slope(logits, voxel, quad(x, y, z, 1.0), plan), logit(logits, voxel));
        geometry[voxel] = with_last(times(fall, shrink(fall)), own);
        priors = softplus(own) * comptime!(DENSITY / plan.voxels() as f32);
        #[unroll]
        for axis in 0..3usize {
            let (_before, after) = neighbours(voxel, axis, plan);
            priors +=
                (softplus(logit(logits, after)) - softplus(own)).abs() * comptime!(plan.roughness(axis));
        }
    }
    if comptime!(plan.priors) {
        deposit(parts, with_last(zero(), priors));
    }
}

/// Turns the gradient of each normal into that of the differences of its neighbours' densities.
#[cube]
fn to_differences(
    logits: &Array<Quad>,
    grad: &mut Array<Quad>,
    x: f32,
    y: f32,
    z: f32,
    #[comptime] plan: Plan,
) {
    let voxel = ABSOLUTE_POS;
    if voxel < comptime!(plan.voxels()) {
        let (edges, given) = (quad(x, y, z, 1.0), grad[voxel]);
        let of_slope = through_unit(slope(logits, voxel, edges, plan), given);
        grad[voxel] = with_last(of_slope * spacing(voxel, edges, plan), given[3]);
    }
}

#[cube]
fn to_logits(logits: &Array<Quad>, grad: &Array<Quad>, of_logits: &mut Array<Quad>, #[comptime] plan: Plan) {
    let voxel = ABSOLUTE_POS;
    if voxel < comptime!(plan.voxels()) {
        let (own, given) = (logit(logits, voxel), grad[voxel]);
        let mut of_density = 0.0f32;
        #[unroll]
        for axis in 0..3usize {
            // A rim has no slope across itself, so standing for its missing neighbour it adds nothing.
            let (before, after) = neighbours(voxel, axis, plan);
            let (of_before, of_after) = (grad[before], grad[after]);
            of_density += of_after[axis] - of_before[axis];
            if comptime!(plan.priors) {
                let steps = sign(own - logit(logits, before)) + sign(own - logit(logits, after));
                of_density += steps * comptime!(plan.roughness(axis));
            }
        }
        if comptime!(plan.priors) {
            of_density += comptime!(DENSITY / plan.voxels() as f32);
        }
        of_logits[voxel] = with_last(zero(), given[3] + of_density / (1.0 + (-own).exp()));
    }
}
