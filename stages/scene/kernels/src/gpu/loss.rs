//! The loss of the rendered pixels and its gradient, in one kernel. A thread owns a ray.
//!
//! A loss is one quad, whose numbers are to be added.

use super::Arg::{Read, Write};
use super::quad::{Quad, quad, sign, times, total, with_last, zero};
use super::sum::{self, Term, deposit};
use super::surface::shrink;
use super::targets::Targets;
use super::{Buffer, Card, Format, Threads};
use cubecl::prelude::*;

/// Adds to `loss`, and gives the gradient of the image with its normals made unit.
pub fn compare(card: &Card, image: &Buffer, targets: &Targets, loss: &Buffer) -> Buffer {
    let counts = sum::measure(card, Term::Magnitude, &targets.flags, Format::F32);
    let threads = Threads::each(targets.flags.bytes() / 16);
    let (grad, parts) = (card.blank(image.bytes()), sum::parts(card, threads));
    let args =
        [Read(image), Read(&targets.truth), Read(&targets.flags), Read(&counts), Write(&grad), Write(&parts)];
    card.launch(score::expand, threads, &args, 2usize);
    sum::add(card, &parts, loss);
    grad
}

/// A pixel has so many `quads`.
#[cube]
fn score(
    image: &Array<Quad>,
    truth: &Array<Quad>,
    flags: &Array<Quad>,
    counts: &Array<Quad>,
    grad: &mut Array<Quad>,
    parts: &mut Array<Quad>,
    #[comptime] quads: usize,
) {
    let mut terms = zero();
    if ABSOLUTE_POS < flags.len() {
        let (index, belongs) = (quads * ABSOLUTE_POS, flags[ABSOLUTE_POS]);
        let (front, back, true_front, true_back) =
            (image[index], image[index + 1], truth[index], truth[index + 1]);
        // Each term is a mean over some of the rays.
        let shares = belongs / counts[0].max(Quad::new(1.0f32));
        let (scored, visible, shaded) = (shares[0], shares[1], shares[2]);

        let apart = front - true_front;
        let distance = (apart * apart + Quad::new(1e-6f32)).sqrt();
        // The relative error of depth, and a quarter of the mean error of the point's coordinates.
        let per_metre = visible * (1.0 / true_front[3].max(1e-6) + 0.25 * true_back[3] / 3.0);
        let facing = with_last(true_back, 0.0).dot(back) * shrink(back);
        let opacity = back[3].max(0.001).min(0.999);
        let likelihood = select(belongs[1] > 0.0, opacity, 1.0 - opacity);
        terms = quad(
            total(with_last(distance, 0.0)) * scored / 3.0,
            apart[3].abs() * per_metre,
            0.5 * (1.0 - facing) * shaded,
            -0.5 * likelihood.ln() * scored,
        );

        let of_opacity = (0.5 - belongs[1]) * scored / likelihood;
        grad[index] = with_last(times(apart / distance, scored / 3.0), sign(apart[3]) * per_metre);
        grad[index + 1] =
            with_last(times(true_back, -0.5 * shaded), select(opacity == back[3], of_opacity, 0.0));
    }
    deposit(parts, terms);
}
