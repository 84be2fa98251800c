//! `scene.train`: trains the model by AdamW.

mod batches;
mod model;
mod resume;

use crate::checkpoint::check_samples;
use crate::collection::{Collection, files};
use anyhow::{Context, Result, bail, ensure};
use batches::{Batch, Batches};
pub use model::Model;
use pipe_builtin::{Backend, Builtin, Input, Invalid, Output, Progress, Task};
use pipe_model::{Optimiser, Precision, Weights};
use resume::{Resume, State, checkpoint_name};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::num::NonZeroU64;
use std::time::{Duration, Instant};

/// A kill loses about this much work.
const SAVE_EVERY: Duration = Duration::from_secs(2);
/// A GPU is waited for once in this many steps.
const STEPS_IN_FLIGHT: u64 = 20;

#[derive(Clone, Copy, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
enum Schedule {
    #[default]
    Cosine,
    Constant,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Train {
    /// How many batches, up to 100,000,000. 0 gives the untrained model.
    steps: u64,
    /// `"small"`, `"full"`, `"tiny"` (for tests), or a table with a `preset` and any fields of it to change. The
    /// `preset` may be such a table too.
    #[serde(default)]
    model: Model,
    /// AdamW's peak learning rate.
    #[serde(default = "defaults::learning_rate")]
    learning_rate: f64,
    /// AdamW's weight decay.
    #[serde(default = "defaults::weight_decay")]
    weight_decay: f64,
    /// The number of updates over which the learning rate warms up. It may exceed `steps`.
    #[serde(default)]
    warmup: u64,
    /// `cosine`, down to 5% of the rate, or `constant`.
    #[serde(default)]
    schedule: Schedule,
    /// The number of steps whose gradients are accumulated into one update.
    #[serde(default = "defaults::accumulate")]
    accumulate: NonZeroU64,
    /// The rays in one step, up to 4,194,304. 0 takes every target pixel.
    #[serde(default = "defaults::rays")]
    rays: usize,
    /// Samples along each ray.
    #[serde(default = "defaults::samples")]
    samples: usize,
    /// The random seed for the initial weights, and for sampling windows and rays.
    #[serde(default = "defaults::seed")]
    seed: u64,
    /// What convolutions compute in: `f32`, or `bf16` where the device has it.
    #[serde(default)]
    precision: Precision,
    /// The steps between checkpoints. The last step always has one.
    checkpoint_every: Option<NonZeroU64>,
    /// How many of the last checkpoints to keep. Without it, all.
    keep_last: Option<NonZeroU64>,
}

#[rustfmt::skip]
mod defaults {
    pub fn learning_rate() -> f64 { 3e-3 }
    pub fn weight_decay() -> f64 { 1e-4 }
    pub fn accumulate() -> super::NonZeroU64 { super::NonZeroU64::MIN }
    pub fn rays() -> usize { 2048 }
    pub fn samples() -> usize { 64 }
    pub fn seed() -> u64 { 17 }
}

impl Builtin for Train {
    const NAME: &'static str = "scene.train";
    const ABOUT: &'static str = "Trains the model on windows of scenes, and resumes after a kill";
    const TENSOR: bool = true;
    const INPUTS: &'static [Input] =
        &[Input::required("scenes", "a collection"), Input::required("windows", "from `scene.windows`")];

    fn outputs() -> Vec<Output> {
        vec![
            Output::new("checkpoint", "checkpoint.safetensors", "the last checkpoint").unchecked(),
            Output::new(
                "checkpoints",
                "checkpoints",
                "each kept checkpoint, named as `step_004500.safetensors`",
            )
            .unchecked(),
            Output::new("log", "log.jsonl", "the `loss` and `learning_rate` of each `step`").unchecked(),
        ]
    }

    fn check(&self, _: &[&str]) -> Result<(), Invalid> {
        self.model.0.check().map_err(|(field, why)| Invalid::new(&format!("model.{field}"), why))?;
        check_samples(self.samples)?;
        let rules = [
            ("steps", self.steps <= 100_000_000, "must be at most 100,000,000"),
            ("learning_rate", self.learning_rate > 0.0, "must be above 0"),
            ("weight_decay", self.weight_decay >= 0.0, "must be 0 or more"),
            ("rays", self.rays <= 1 << 22, "must be at most 4,194,304"),
        ];
        rules.iter().find(|rule| !rule.1).map_or(Ok(()), |(field, _, why)| Err(Invalid::new(field, *why)))
    }

    fn run(self, task: &Task) -> Result<()> {
        let collection = Collection::open(task.input("scenes")?)?;
        let places = collection.places(task.input("windows")?)?;
        collection.check(&places)?;
        // In a resume folder of format 1, only this name keeps two back ends apart.
        let resume = Resume::open(task.resume.join(task.backend.to_string()))?;
        let (state, config) = (self.start(&resume), &self.model.0);
        let mut batches = Batches {
            collection: &collection,
            places: &places,
            config,
            backend: task.backend,
            seed: self.seed,
            rays: self.rays,
            kept: Default::default(),
        };
        let steps = state.losses.len() as u64 + 1..=self.steps;
        let losses = std::thread::scope(|scope| {
            let (sender, drawn) = std::sync::mpsc::sync_channel(1);
            scope.spawn(move || steps.into_iter().try_for_each(|step| sender.send(batches.draw(step)).ok()));
            self.learn(task, &resume, state, drawn.into_iter())
        })?;

        let folder = task.output("checkpoints")?;
        std::fs::create_dir_all(folder)?;
        let kept = self.kept().map(|step| (step, folder.join(checkpoint_name(step))));
        for (step, path) in kept.chain([(self.steps, task.output("checkpoint")?.to_owned())]) {
            std::fs::copy(resume.checkpoint(step), &path)
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        let line = |(step, loss): (u64, &f32)| {
            format!("{}\n", json!({ "step": step, "loss": loss, "learning_rate": self.rate(step) }))
        };
        files::write(task.output("log")?, (1..).zip(&losses).map(line).collect::<String>())
    }
}

impl Train {
    /// The steps that have a checkpoint, the last first.
    fn kept(&self) -> impl Iterator<Item = u64> {
        let every = self.checkpoint_every.map_or(u64::MAX, NonZeroU64::get);
        let earlier = (1..=self.steps.saturating_sub(1) / every).rev().map(move |count| count * every);
        std::iter::once(self.steps)
            .chain(earlier)
            .take(self.keep_last.map_or(usize::MAX, |count| count.get() as usize))
    }

    /// The rate of the update that `step` belongs to.
    fn rate(&self, step: u64) -> f64 {
        let (update, updates) = ((step - 1) / self.accumulate, self.steps.div_ceil(self.accumulate.get()));
        if update < self.warmup {
            return self.learning_rate * (update + 1) as f64 / self.warmup as f64;
        }
        let progress = (update - self.warmup) as f64 / (updates - self.warmup - 1).max(1) as f64;
        let cosine = 0.05 + 0.95 * (1.0 + (std::f64::consts::PI * progress).cos()) / 2.0;
        self.learning_rate * if self.schedule == Schedule::Cosine { cosine } else { 1.0 }
    }

    fn start(&self, resume: &Resume) -> State {
        let values = Weights::new(self.model.0.clone(), self.seed).values;
        let whole = |state: &State| {
            let step = state.losses.len() as u64;
            state.values.len() == values.len()
                && self.kept().all(|kept| kept > step || resume.checkpoint(kept).is_file())
        };
        match resume.load().filter(whole) {
            Some(mut state) => {
                eprintln!("resuming after step {}", state.losses.len());
                state.optimiser.updates = state.losses.len() as u64 / self.accumulate;
                state
            }
            None => {
                let zeros = vec![0.0; values.len()];
                State {
                    values,
                    optimiser: Optimiser { updates: 0, first: zeros.clone(), second: zeros },
                    losses: Vec::new(),
                }
            }
        }
    }

    /// Takes the steps that are left, leaving checkpoints in `resume`, and gives every step's loss.
    fn learn(
        &self,
        task: &Task,
        resume: &Resume,
        state: State,
        batches: impl Iterator<Item = Result<Batch>>,
    ) -> Result<Vec<f32>> {
        let State { values, optimiser, mut losses } = state;
        let (config, first) = (&self.model.0, losses.len() as u64 + 1);
        let checkpoint = |step, values: Vec<f32>| {
            ensure!(
                values.iter().all(|value| value.is_finite()),
                "the weights are not finite after step {step}; lower `learning_rate`"
            );
            resume
                .put(&resume.checkpoint(step), &Weights { config: config.clone(), step, values }.to_bytes()?)
        };
        if self.steps == 0 {
            return checkpoint(0, values).map(|()| losses);
        }
        let weights = Weights { config: config.clone(), step: 0, values };
        let mut session = pipe_model::open(task.backend, &weights, Some(&optimiser), self.precision)?;
        let kept: std::collections::HashSet<u64> = self.kept().collect();
        let (mut clock, mut next_save) = (Clock::new(first), Instant::now() + SAVE_EVERY);
        for (step, batch) in (first..).zip(batches) {
            batch?.accumulate(&mut *session, config, self.samples);
            let updates = step % self.accumulate == 0;
            if updates || step == self.steps {
                session.update(self.rate(step), self.weight_decay);
            }
            let saves = updates && Instant::now() >= next_save;
            if task.backend == Backend::Cpu
                || step == first
                || step % STEPS_IN_FLIGHT == 0
                || saves
                || kept.contains(&step)
            {
                for loss in session.losses().with_context(|| format!("at step {step}"))? {
                    losses.push(loss);
                    if !loss.is_finite() {
                        bail!("the loss is not finite at step {}; lower `learning_rate`", losses.len());
                    }
                }
                let loss = losses.last().map(|&loss| f64::from(loss));
                task.report(Progress { done: step, total: self.steps, loss });
                clock.tell(step, self.steps, loss.unwrap_or_default());
            }
            if kept.contains(&step) {
                checkpoint(step, session.state()?.0)?;
            }
            if saves && step < self.steps {
                let (began, (values, optimiser)) = (Instant::now(), session.state()?);
                resume.save(&State { values, optimiser, losses: losses.clone() })?;
                next_save = Instant::now() + SAVE_EVERY.max(began.elapsed() * 50);
            }
        }
        Ok(losses)
    }
}

/// Logs the loss and the time left: after the first step, and then every half minute.
struct Clock {
    first: u64,
    began: Instant,
    told: Option<Instant>,
}

impl Clock {
    fn new(first: u64) -> Self {
        Self { first, began: Instant::now(), told: None }
    }

    fn tell(&mut self, step: u64, steps: u64, loss: f64) {
        if step == steps || self.told.is_none_or(|told| told.elapsed().as_secs() >= 30) {
            let left =
                self.began.elapsed().as_secs_f64() / (step + 1 - self.first) as f64 * (steps - step) as f64;
            let left = humantime::format_duration(Duration::from_secs(left as u64));
            eprintln!("step {step} of {steps}: loss {loss:.4}, about {left} left");
            self.told = Some(Instant::now());
        }
    }
}
