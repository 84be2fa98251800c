//! Picking out tasks of a search, for a reference or a target.

use super::{OUTPUTS, TRIAL, Trials};
use crate::language::Reference;
use crate::manifest::{Item, ManifestError, Span};
use crate::paths::file_name;
use crate::plan::links::{Linked, Target, named_output};
use crate::plan::{Blocked, CellId, Link, Named, Origin, Output, Resolver, StageId, Task, TaskId, action};

type Fixed = [(String, String)];

fn names_best(fixed: &Fixed) -> bool {
    fixed.iter().any(|(axis, value)| axis == TRIAL && value == "best")
}

impl Resolver<'_> {
    /// What a reference to a stage that searches gives.
    pub(in crate::plan) fn search_target(
        &self,
        item: &Item,
        reference: &Reference,
        stage: StageId,
    ) -> Result<Target, Blocked> {
        self.layout.stages[stage].matrix.check_names(&reference.cell, item.span)?;
        let of_summary = OUTPUTS.iter().find(|(name, _)| reference.output.as_deref() == Some(*name));
        if let Some((name, _)) = of_summary.filter(|_| !reference.cell.is_empty()) {
            let error = item.error(format!("`{name}` is of the whole search, so it has no cells"));
            return Err(error.hint(format!("write `{}.{name}`", reference.name)).into());
        } else if let Some(names) = action::output_names(self.layout, stage)? {
            let names = names.into_iter().chain(OUTPUTS.map(|(name, _)| name));
            let outputs = names.map(|name| Output { name: name.to_owned(), path: String::new(), rule: None });
            named_output(item, reference, outputs.collect())?;
        }
        let trials = self.trials(stage).ok_or(Blocked::Axes(stage))?;
        let linked = |task, name: &str, path: &str, label| Linked {
            link: Link { origin: Origin::Output(task, name.to_owned()), steps: Vec::new() },
            file_name: file_name(path).to_owned(),
            label,
        };
        if let Some((name, path)) = of_summary {
            let items = vec![linked(trials.summary_task(), name, path, String::new())];
            return Ok(Target { gathered: false, items, empty_axes: Vec::new() });
        }
        let (cells, gathered) = trials.pick(&reference.cell, item.span)?;
        let mut items = Vec::with_capacity(cells.len());
        for cell in cells {
            let output = named_output(item, reference, trials.outputs(cell)?)?;
            // So that a key downstream holds the best trial's outputs, and not its number.
            let label = match names_best(&reference.cell) {
                true => trials.cells.matrix_label(cell),
                false => trials.cells.label(cell),
            };
            items.push(linked(trials.cells.task(cell), &output.name, &output.path, label));
        }
        Ok(Target { gathered, items, empty_axes: Vec::new() })
    }

    /// Makes a task come after each other search that it reads a trial of, so that a seal holds all of that.
    pub(in crate::plan) fn follow_searches(&self, own: StageId, task: &mut Task) {
        let stages = task.links().filter_map(Link::task).map(|maker| self.position(maker).0);
        let searches = stages.filter(|stage| *stage != own).filter_map(|stage| self.trials(stage));
        for group in searches.map(|trials| trials.summary_group()).collect::<Vec<_>>() {
            if !task.after.contains(&group) {
                task.after.push(group);
            }
        }
    }
}

impl Trials<'_> {
    pub(super) fn outputs(&self, cell: CellId) -> Result<Vec<Output>, Blocked> {
        let layout = self.resolver.layout;
        let scope = layout.trial_scope(self.stage, Some((self.cells, cell)), Some(self.values_of(cell)?));
        Ok(action::outputs(layout, layout.declared(Named::Stage(self.stage)), &scope)?)
    }

    /// `fixed`, with one of the budgets where it names none.
    fn at_budget(&self, fixed: &Fixed, rung: usize) -> Vec<(String, String)> {
        let unnamed = self.search.halving.iter().filter(|it| fixed.iter().all(|(axis, _)| *axis != it.name));
        fixed
            .iter()
            .cloned()
            .chain(unnamed.map(|it| (it.name.clone(), it.budgets[rung].to_string())))
            .collect()
    }

    /// The cells that ran and have the `fixed` values, and whether they are gathered. It waits for the whole search.
    fn pick(&self, fixed: &Fixed, span: Span) -> Result<(Vec<CellId>, bool), Blocked> {
        let with_best = |best: usize| {
            let mut fixed = self.at_budget(fixed, self.search.rungs() - 1);
            fixed
                .iter_mut()
                .filter(|(axis, _)| axis == TRIAL)
                .for_each(|(_, value)| *value = best.to_string());
            fixed
        };
        let mut chosen = if names_best(fixed) { with_best(0) } else { fixed.to_vec() };
        // A mistake is found before any trial runs.
        let mut cells = self.cells.select(&chosen, span)?;
        self.resolver.await_results([self.summary_task()].into_iter())?;
        if names_best(fixed) {
            let best = self.best()?.ok_or_else(|| ManifestError::new(span, "no trial has a value"))?;
            chosen = with_best(best.trial);
            cells = self.cells.select(&chosen, span)?;
        }
        let progress = self.after_rungs(self.search.rungs())?;
        cells.retain(|cell| {
            let place = self.place(*cell);
            progress.rungs[place.rung].find(place.trial).is_some()
        });
        if cells.is_empty() {
            return Err(ManifestError::new(span, "this trial stopped at a smaller budget").into());
        }
        Ok((cells, chosen.len() < self.cells.axis_count()))
    }

    /// The tasks that a target picks out. With no budget named that is the first, and until the best is known,
    /// the whole search stands for it.
    pub fn select(&self, fixed: &Fixed, span: Span) -> Result<Vec<TaskId>, ManifestError> {
        let cells = if fixed.is_empty() {
            return Ok(self.certain());
        } else if names_best(fixed) {
            match self.pick(fixed, span) {
                Ok((cells, _)) => cells,
                Err(Blocked::Invalid(error)) => return Err(error),
                Err(_) => return Ok(self.certain()),
            }
        } else {
            self.cells.select(&self.at_budget(fixed, 0), span)?
        };
        Ok(cells.into_iter().map(|cell| self.cells.task(cell)).collect())
    }
}
