//! Exact nearest neighbours between two point clouds.
//!
//! A poor prediction lies far from the truth, where a k-d tree's search visits most of its cells. So each node here
//! has a tight box, and a leaf of one cloud searches the other as one vector of points.

use glam::{Vec3, Vec3A};
use pipe_kernels::wide;
use rayon::prelude::*;

/// The points in a leaf.
const LANES: usize = 16;

type Lanes = [f32; LANES];

pub struct Cloud {
    /// Near points lie near in this order. Only the last leaf may be short.
    points: Vec<Vec3>,
    /// The root is last.
    nodes: Vec<Node>,
}

struct Node {
    low: Vec3A,
    high: Vec3A,
    holds: Holds,
}

enum Holds {
    /// The leaf that starts at this point.
    Points(usize),
    Nodes([usize; 2]),
}

impl Cloud {
    /// There must be a point, and each must be finite.
    pub fn new(mut points: Vec<Vec3>) -> Self {
        let mut nodes = Vec::new();
        divide(&mut points, 0, &mut nodes);
        Self { points, nodes }
    }

    /// How far each point lies from the nearest of `other`, in an order that depends on this cloud alone.
    pub fn distances_to(&self, other: &Self) -> Vec<f32> {
        let mut distances = vec![0.0; self.points.len()];
        let leaves = distances.par_chunks_mut(LANES).zip(self.points.par_chunks(LANES)).with_min_len(64);
        leaves.for_each_init(Vec::new, |stack, (distances, points)| {
            let squares = wide(
                #[inline(always)]
                || other.search(points, stack),
            );
            distances.iter_mut().zip(squares).for_each(|(distance, square)| *distance = square.sqrt());
        });
        distances
    }

    /// The squared distance from each of a leaf's points to the nearest here.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    fn search(&self, leaf: &[Vec3], stack: &mut Vec<usize>) -> Lanes {
        let axis =
            |axis: usize| -> Lanes { std::array::from_fn(|lane| leaf[lane.min(leaf.len() - 1)][axis]) };
        let ([x, y, z], middle) = ([axis(0), axis(1), axis(2)], Vec3A::from(leaf[leaf.len() / 2]));
        let larger = |a: f32, b: f32| if a > b { a } else { b };
        let gap = |place: f32, low: f32, high: f32| larger(larger(low - place, place - high), 0.0);
        let mut least = [f32::INFINITY; LANES];
        stack.push(self.nodes.len() - 1);
        while let Some(index) = stack.pop() {
            let Node { low, high, holds } = &self.nodes[index];
            let mut may_be_nearer = false;
            for lane in 0..LANES {
                let (dx, dy, dz) =
                    (gap(x[lane], low.x, high.x), gap(y[lane], low.y, high.y), gap(z[lane], low.z, high.z));
                may_be_nearer |= dx * dx + dy * dy + dz * dz < least[lane];
            }
            match *holds {
                _ if !may_be_nearer => {}
                Holds::Nodes([a, b]) => {
                    let is_a_nearer = self.nodes[a].square_to(middle) < self.nodes[b].square_to(middle);
                    stack.extend(if is_a_nearer { [b, a] } else { [a, b] });
                }
                Holds::Points(first) => {
                    for point in self.points[first..].iter().take(LANES) {
                        for lane in 0..LANES {
                            let (dx, dy, dz) = (x[lane] - point.x, y[lane] - point.y, z[lane] - point.z);
                            let square = dx * dx + dy * dy + dz * dz;
                            least[lane] = if square < least[lane] { square } else { least[lane] };
                        }
                    }
                }
            }
        }
        least
    }
}

impl Node {
    #[inline(always)]
    fn square_to(&self, point: Vec3A) -> f32 {
        (self.low - point).max(point - self.high).max(Vec3A::ZERO).length_squared()
    }
}

/// Halves `points` across their longest side, down to leaves, and gives their node. `first` is where they start.
fn divide(points: &mut [Vec3], first: usize, nodes: &mut Vec<Node>) -> usize {
    let widen =
        |(low, high): (Vec3A, Vec3A), point: &Vec3| (low.min((*point).into()), high.max((*point).into()));
    let (low, high) = points.iter().fold((Vec3A::INFINITY, Vec3A::NEG_INFINITY), widen);
    let holds = if points.len() <= LANES {
        Holds::Points(first)
    } else {
        let (axis, half) = ((high - low).max_position(), points.len().div_ceil(LANES) / 2 * LANES);
        points.select_nth_unstable_by(half, |a, b| a[axis].total_cmp(&b[axis]));
        let (lower, upper) = points.split_at_mut(half);
        Holds::Nodes([divide(lower, first, nodes), divide(upper, first + half, nodes)])
    };
    nodes.push(Node { low, high, holds });
    nodes.len() - 1
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::{RngExt, SeedableRng};

    #[test]
    fn it_finds_what_trying_every_pair_finds() {
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(3);
        for (here, there, coarseness) in [(1, 1, 1e-4), (17, 33, 1e-4), (1500, 700, 1e-4), (300, 900, 0.5)] {
            // A coarse cloud holds each point many times.
            let mut cloud = |count: usize, shift: f32| {
                let point = |_| {
                    Vec3::from([(); 3].map(|()| (random.random::<f32>() / coarseness).round() * coarseness))
                };
                Cloud::new((0..count).map(point).map(|point| point + shift * Vec3::X).collect())
            };
            let (here, there) = (cloud(here, 0.0), cloud(there, 0.6));
            let nearest =
                |point: &Vec3| there.points.iter().map(|other| point.distance(*other)).fold(9.0, f32::min);
            assert_eq!(here.distances_to(&there), here.points.iter().map(nearest).collect::<Vec<_>>());
        }
    }
}
