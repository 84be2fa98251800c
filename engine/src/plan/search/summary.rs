//! The last task of a search, which gives `trials` and `best`.

use super::progress::{Rung, Score};
use super::{OUTPUTS, Place, Trials};
use crate::language::{Table, Value};
use crate::plan::{Action, Blocked, Link, Named, Observed, Origin, Output, Resources, Task};
use itertools::Itertools;

impl Score {
    fn value(self) -> Value {
        if let Self::Value(value) = self { Value::Float(value) } else { Value::Null }
    }
}

impl Trials<'_> {
    /// Once every trial has ended. `None` if none has a value at the last budget.
    pub(super) fn best(&self) -> Result<Option<Place>, Blocked> {
        let rung = self.search.rungs() - 1;
        let progress = self.after_rungs(rung + 1)?;
        Ok(self.ranking(&progress.rungs[rung]).first().map(|&trial| Place { trial, rung }))
    }

    /// Its outputs are in its `write`, so whoever derives the plan has ranked the trials again.
    pub fn summary(&self) -> Result<Task, Blocked> {
        let (layout, search, best) = (self.resolver.layout, self.search, self.best()?);
        let mut progress = self.after_rungs(search.rungs())?;
        let mut rows = Vec::with_capacity(search.trials);
        for trial in 0..search.trials {
            let score_at = |rung: &Rung| Some(rung.scores[rung.find(trial)?]);
            let scores: Vec<Score> = progress.rungs.iter().map_while(score_at).collect();
            let values = self.values(&mut progress, Place { trial, rung: scores.len() - 1 })?;
            rows.push(self.row(trial, values, &scores));
        }
        let best_values = best.map(|best| self.values(&mut progress, best)).transpose()?;
        let texts = [
            format!("{}\n", Value::list(best_values.into_iter().map(Value::table).collect())),
            format!("[\n{}\n]\n", rows.iter().format(",\n")),
        ];
        let name = layout.name(Named::Stage(self.stage));
        let output = |(name, path): (&str, &str)| Output { name: name.into(), path: path.into(), rule: None };
        Ok(Task {
            name: name.to_owned(),
            stage: name.to_owned(),
            folder: layout.folder(self.stage),
            action: Action::Search {
                objective: search.objective.text.clone(),
                maximize: search.objective.is_maximized(),
                sampler: search.sampler.clone(),
                budget: search.halving.as_ref().map(|halving| halving.name.clone()),
                best: best.map(|best| best.trial as u32),
            },
            write: OUTPUTS.iter().map(|(_, path)| path.to_string()).zip(texts).collect(),
            outputs: OUTPUTS.map(output).into(),
            after: progress.rungs.iter().map(|rung| rung.group).collect(),
            axes: self.objective_links(&progress.rungs),
            sandbox: true,
            resources: Resources { cpus: Some(1), ..Resources::default() },
            ..Task::default()
        })
    }

    /// `scores` has one for each budget that the trial reached.
    fn row(&self, trial: usize, values: Table, scores: &[Score]) -> Value {
        let last = scores[scores.len() - 1];
        let status = match last {
            Score::Value(_) if scores.len() < self.search.rungs() => "stopped",
            Score::Value(_) => "done",
            Score::NotFinite => "not_finite",
            Score::Failed => "failed",
        };
        let mut fields = vec![
            ("trial", Value::Int(trial as i128)),
            ("values", Value::table(values)),
            ("objective", last.value()),
            ("status", Value::Text(status.to_owned())),
        ];
        if self.search.halving.is_some() {
            fields.push(("objectives", Value::list(scores.iter().map(|score| score.value()).collect())));
        }
        Value::table(fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
    }

    /// Every output that the objective was read from, so that even a thin bundle holds them.
    fn objective_links(&self, rungs: &[Rung]) -> Vec<Link> {
        let tasks =
            rungs.iter().enumerate().flat_map(|(index, rung)| self.tasks(rung.trials.iter().copied(), index));
        let with_outputs = tasks.filter(|task| self.resolver.observed(*task) != Some(Observed::Failed));
        let link = |(task, output): (_, &String)| Link {
            origin: Origin::Output(task, output.clone()),
            steps: Vec::new(),
        };
        with_outputs.cartesian_product(&self.search.objective.outputs).map(link).collect()
    }
}
