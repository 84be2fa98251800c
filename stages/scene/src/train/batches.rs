//! The window and rays of each training step, which depend on the seed and the step alone.

use crate::collection::{Collection, Place, Window};
use anyhow::Result;
use pipe_builtin::Backend;
use pipe_model::{Config, Evidence, Session, Target};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use std::collections::HashMap;
use std::sync::Arc;

/// Evidence has no learned part, so a window's is kept, up to about this much in all.
const KEPT_BYTES: usize = 256 << 20;

pub enum Batch {
    /// For the CPU, worked out while it takes the step before.
    Targets { evidence: Arc<Evidence>, targets: Vec<Target> },
    /// For a GPU, which works out the evidence and the targets itself. With none `chosen`, every pixel.
    Pixels { window: Window, chosen: Option<Vec<u32>> },
}

impl Batch {
    pub fn accumulate(&self, session: &mut dyn Session, config: &Config, samples: usize) {
        match self {
            Self::Targets { evidence, targets } => session.accumulate(evidence, targets, samples),
            Self::Pixels { window, chosen } => {
                session.accumulate_views(
                    &window.evidence(config),
                    &window.truths(),
                    chosen.as_deref(),
                    samples,
                );
            }
        }
    }
}

pub struct Batches<'a> {
    pub collection: &'a Collection,
    pub places: &'a [Place],
    pub config: &'a Config,
    pub backend: Backend,
    pub seed: u64,
    /// 0 takes every target pixel.
    pub rays: usize,
    pub kept: HashMap<usize, Arc<Evidence>>,
}

impl Batches<'_> {
    /// Steps count from 1. Stream 0 of the seed drew the first weights.
    pub fn draw(&mut self, step: u64) -> Result<Batch> {
        let mut random = ChaCha8Rng::seed_from_u64(self.seed);
        random.set_stream(step);
        let index = random.random_range(0..self.places.len() as u64) as usize;
        let window = self.collection.window(&self.places[index])?;
        if self.backend != Backend::Cpu {
            let chosen = (self.rays > 0).then(|| window.choose(self.config, self.rays, &mut random));
            return Ok(Batch::Pixels { window, chosen });
        }
        let evidence =
            self.kept.get(&index).cloned().unwrap_or_else(|| Arc::new(window.evidence(self.config)));
        if (self.kept.len() + 1) * evidence.bytes() <= KEPT_BYTES {
            self.kept.insert(index, evidence.clone());
        }
        let targets = if self.rays == 0 {
            window.targets(self.config)
        } else {
            window.draw(self.config, self.rays, &mut random)
        };
        Ok(Batch::Targets { evidence, targets })
    }
}
