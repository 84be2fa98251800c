//! Drawing the trials of a search. A seal is checked by drawing them again, so a method's draws must never
//! change: a better one is a new version. Nothing here calls the platform's mathematics, whose last bits vary.

mod space;
mod tpe;

pub use space::{Dimension, Drawn};

use pipe_stats::Random;
use space::Point;
use tpe::Tpe;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Tpe,
    Random,
    /// Every combination in order, the last dimension fastest. It takes only choices.
    Grid,
}

impl Method {
    /// Each with its name and version.
    pub const ALL: [(Self, &str, u32); 3] =
        [(Self::Tpe, "tpe", 1), (Self::Random, "random", 1), (Self::Grid, "grid", 1)];
}

/// All that decides the draws, but for the results. How many trials there will be is no part of it.
#[derive(Clone, Debug, PartialEq)]
pub struct Design {
    pub method: Method,
    pub space: Vec<Dimension>,
    pub seed: u64,
    /// At least 1. Trial n is drawn from the results up to n − `parallel`.
    pub parallel: usize,
}

impl Design {
    /// How many results, from the first trial's on, a trial is drawn from.
    pub fn results_read(&self, trial: usize) -> usize {
        let known = (trial + 1).saturating_sub(self.parallel);
        if self.method == Method::Tpe && known >= tpe::STARTUP { known } else { 0 }
    }
}

pub struct Sampler {
    design: Design,
    drawn: usize,
    tpe: Tpe,
}

impl Sampler {
    pub fn new(design: Design) -> Self {
        Self { design, drawn: 0, tpe: Tpe::default() }
    }

    /// The next trial. `losses` starts with the first trial's, and lower is better. Each is finite, or `None`
    /// for a trial with no value. Any beyond [`Design::results_read`] are ignored.
    ///
    /// # Panics
    /// If there are fewer than that.
    pub fn draw(&mut self, losses: &[Option<f64>]) -> Vec<Drawn> {
        let Design { method, space, seed, .. } = &self.design;
        let (trial, mut random) = (self.drawn, Random::new(*seed, self.drawn as u64));
        let point: Point = match method {
            Method::Tpe => self.tpe.draw(space, &losses[..self.design.results_read(trial)], &mut random),
            Method::Random => space::uniform(space, &mut random),
            Method::Grid => space::in_grid(space, trial),
        };
        self.drawn += 1;
        space.iter().zip(point).map(|(dimension, place)| dimension.value(place)).collect()
    }
}

#[cfg(test)]
mod tests;
