//! What follows from the results so far: each trial's values, and who goes on to each budget.
//!
//! All of it is a function of the manifest and the results, whatever order those came in.

use super::{PREVIOUS, Place, Trials};
use crate::language::{Table, Value};
use crate::manifest::ManifestError;
use crate::paths::file_name;
use crate::plan::{Blocked, CellId, GroupId, INPUTS, Input, Link, Named, Observed, Origin, Trial};
use itertools::Itertools;
use pipe_sampler::Sampler;
use std::cell::RefMut;

/// A trial's result at one budget.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Score {
    /// The objective's mean over the matrix.
    Value(f64),
    NotFinite,
    Failed,
}

/// The trials at one budget.
pub(super) struct Rung {
    /// In order.
    pub trials: Vec<usize>,
    pub group: GroupId,
    /// Beside those, as far as all have results.
    pub scores: Vec<Score>,
}

/// It only saves working the same out again.
pub(in crate::plan) struct Progress {
    sampler: Sampler,
    /// The first rung's scores, as the sampler takes them.
    losses: Vec<Option<f64>>,
    /// Each trial's parameters.
    drawn: Vec<Table>,
    /// Each but the last has all its scores.
    pub(super) rungs: Vec<Rung>,
}

impl Rung {
    /// The trial's place, if it is at this budget.
    pub fn find(&self, trial: usize) -> Option<usize> {
        self.trials.binary_search(&trial).ok()
    }
}

impl<'a> Trials<'a> {
    fn progress(&self) -> RefMut<'a, Progress> {
        let begin = || Progress {
            sampler: Sampler::new(self.search.design.clone()),
            losses: Vec::new(),
            drawn: Vec::new(),
            rungs: vec![self.rung((0..self.search.trials).collect(), 0)],
        };
        let searches = self.resolver.expansions.searches.borrow_mut();
        RefMut::map(searches, |searches| searches.entry(self.stage).or_insert_with(begin))
    }

    fn rung(&self, trials: Vec<usize>, rung: usize) -> Rung {
        Rung { group: self.group(self.tasks(trials.iter().copied(), rung)), trials, scores: Vec::new() }
    }

    /// `None` until each of its cells has a result.
    fn score(&self, Place { trial, rung }: Place) -> Option<Score> {
        let (mut sum, mut has_failed) = (0.0, false);
        for task in self.tasks([trial].into_iter(), rung) {
            match self.resolver.observed(task)? {
                Observed::Objective(value) => sum += value,
                Observed::Done => sum = f64::NAN,
                Observed::Failed => has_failed = true,
            }
        }
        let mean = sum / self.cells.matrix_count() as f64;
        Some(match (has_failed, mean.is_finite()) {
            (true, _) => Score::Failed,
            (false, true) => Score::Value(mean),
            (false, false) => Score::NotFinite,
        })
    }

    fn loss(&self, score: Score) -> Option<f64> {
        let Score::Value(value) = score else { return None };
        Some(if self.search.objective.is_maximized() { -value } else { value })
    }

    /// Takes in the scores that the last rung has gained.
    fn catch_up(&self, progress: &mut Progress) {
        let rung = progress.rungs.len() - 1;
        let Rung { trials, scores, .. } = &mut progress.rungs[rung];
        while let Some(score) = trials.get(scores.len()).and_then(|&trial| self.score(Place { trial, rung }))
        {
            scores.push(score);
            progress.losses.extend((rung == 0).then(|| self.loss(score)));
        }
    }

    /// The trials that have a value, the best first, and the first among equals before the others.
    pub(super) fn ranking(&self, rung: &Rung) -> Vec<usize> {
        let losses = rung.scores.iter().zip(&rung.trials);
        let losses = losses.filter_map(|(score, trial)| Some((self.loss(*score)?, *trial)));
        losses.sorted_by(|a, b| a.partial_cmp(b).expect("a loss is finite")).map(|(_, trial)| trial).collect()
    }

    /// The progress, once the first `count` rungs have all their scores, and the next has its trials.
    pub(super) fn after_rungs(&self, count: usize) -> Result<RefMut<'a, Progress>, Blocked> {
        let mut progress = self.progress();
        for index in 0..count {
            self.catch_up(&mut progress);
            let rung = &progress.rungs[index];
            if rung.scores.len() < rung.trials.len() {
                return Err(Blocked::Results(rung.group));
            } else if let Some(halving) = &self.search.halving
                && progress.rungs.len() == index + 1
                && index + 1 < self.search.rungs()
            {
                let kept = self.ranking(rung).into_iter().take(halving.kept_of(rung.trials.len()));
                progress.rungs.push(self.rung(kept.sorted().collect(), index + 1));
            }
        }
        Ok(progress)
    }

    /// Draws up to a trial, and gives its parameters and its budget.
    pub(super) fn values(&self, progress: &mut Progress, place: Place) -> Result<Table, Blocked> {
        let (design, Place { trial, rung }) = (&self.search.design, place);
        let needed = design.results_read(trial);
        self.catch_up(progress);
        if progress.losses.len() < needed {
            // In a run, the last of them could not be drawn before all that it reads had results.
            let latest = || self.tasks(design.results_read(needed - 1)..needed, 0);
            return Err(Blocked::Results(
                match latest().any(|task| self.resolver.observed(task).is_none()) {
                    true => self.group(latest()),
                    false => self.group(self.tasks(0..needed, 0)),
                },
            ));
        }
        while progress.drawn.len() <= trial {
            let drawn = self.search.parameters.iter().zip(progress.sampler.draw(&progress.losses));
            let values = drawn.map(|(parameter, drawn)| (parameter.name.clone(), parameter.value(drawn)));
            progress.drawn.push(values.collect());
        }
        let mut values = progress.drawn[trial].clone();
        values.extend(self.search.halving.iter().map(|it| (it.name.clone(), it.budgets[rung].clone())));
        Ok(values)
    }

    /// What a cell's templates read as `trial`.
    pub fn values_of(&self, cell: CellId) -> Result<Table, Blocked> {
        let place = self.place(cell);
        let mut progress = self.after_rungs(place.rung)?;
        if progress.rungs[place.rung].find(place.trial).is_none() {
            let name = self.resolver.task_name(self.cells.task(cell));
            let span = self.resolver.layout.declared(Named::Stage(self.stage)).span;
            let message = format!("there is no {name}: its trial stopped at a smaller budget");
            return Err(ManifestError::new(span, message).into());
        }
        self.values(&mut progress, place)
    }

    pub fn trial(&self, cell: CellId, values: &Table) -> Trial {
        let as_json = |(name, value): (&String, &Value)| (name.clone(), value.to_string());
        Trial { number: self.place(cell).trial as u32, values: values.iter().map(as_json).collect() }
    }

    /// The input that `carry` gives. It has no item at the first budget.
    pub fn carried(&self, cell: CellId) -> Result<Option<Input>, Blocked> {
        let Some(carry) = self.search.carry() else { return Ok(None) };
        let mut input = Input { name: PREVIOUS.to_owned(), gathered: false, items: Vec::new() };
        if self.place(cell).rung > 0 {
            let before = cell - self.cells.matrix_count();
            for output in self.outputs(before)?.into_iter().filter(|output| output.name == carry) {
                let link =
                    Link { origin: Origin::Output(self.cells.task(before), output.name), steps: Vec::new() };
                input.items.push(([INPUTS, PREVIOUS, file_name(&output.path)].join("/"), link));
            }
        }
        Ok(Some(input))
    }
}
