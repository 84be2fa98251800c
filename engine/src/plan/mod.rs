//! From declared stages to tasks: matrices expanded, templates substituted, references linked.

mod action;
mod axes;
mod graph;
mod links;
pub(crate) mod source;
pub(crate) mod stage;
mod task;

pub(crate) use task::*;

use crate::language::{Scope, Value};
use crate::manifest::{Declared, ManifestError, Overrides, Pipeline, Role};
use crate::{Error, Project, Result};
use axes::Cells;
use std::path::Path;
use std::sync::Arc;

/// What a declared name stands for.
enum Named {
    Source(usize),
    Stage(Cells),
}

pub(crate) struct Plan<'a> {
    pub project: &'a Project,
    pub pipeline: Pipeline,
    pub sources: Vec<Source>,
    /// Only ever appended to, so a task keeps its number.
    pub tasks: Vec<Arc<Task>>,
    pub warnings: Vec<Error>,
    /// Beside `pipeline.declared`.
    named: Vec<Named>,
    /// For each task, its stage's place in `named`, and its cell's number.
    cells: Vec<(usize, usize)>,
    /// Each output that a source holds part of out: the source, the output, and its path there.
    pub held: Vec<(usize, Origin, String)>,
}

impl<'a> Plan<'a> {
    /// Checks the whole pipeline.
    pub fn resolve(project: &'a Project, file: &Path, overrides: &Overrides) -> Result<Self> {
        let pipeline = Pipeline::load(&project.manifest(file)?, overrides)?;
        let (sources, tasks, warnings, named, cells, held) = Default::default();
        let mut plan = Self { project, pipeline, sources, tasks, warnings, named, cells, held };
        plan.declare(overrides).map_err(|error| plan.pipeline.texts.report(error))?;
        Ok(plan)
    }

    fn declare(&mut self, overrides: &Overrides) -> Result<(), ManifestError> {
        self.check_rebound(overrides)?;
        let mut count = 0;
        for (name, declared) in &self.pipeline.declared {
            if declared.role == Role::Source {
                self.named.push(Named::Source(self.sources.len()));
                self.sources.push(self.source(name, declared, overrides)?);
                continue;
            }
            let cells = Cells::declare(declared, count)?;
            let unused = cells.unused(declared).into_iter();
            self.warnings.extend(unused.map(|error| self.pipeline.texts.report(error).into_warning()));
            count += cells.count();
            self.named.push(Named::Stage(cells));
        }
        self.held = self.check_sources()?;
        (0..self.named.len()).try_for_each(|stage| self.append(stage))?;
        self.check_cycles()
    }

    fn append(&mut self, stage: usize) -> Result<(), ManifestError> {
        let Named::Stage(cells) = &self.named[stage] else { return Ok(()) };
        for cell in 0..cells.count() {
            let task = self.task(stage, cell)?;
            self.tasks.push(Arc::new(task));
            self.cells.push((stage, cell));
        }
        Ok(())
    }

    /// Gives an open task's run-time axes their values. Its cells are appended, and the tasks that
    /// referred to it are resolved again.
    pub fn expand(&mut self, open: usize, values: Vec<Vec<Value>>) -> Result<()> {
        let (stage, before) = (self.cells[open].0, self.tasks.len());
        let expand = || {
            if let Named::Stage(cells) = &mut self.named[stage] {
                cells.fill(values, before)?;
            }
            self.held = self.check_sources()?;
            self.append(stage)?;
            for index in 0..before {
                let (stage, cell) = self.cells[index];
                if self.tasks[index].needs().any(|task| task == open) && !self.is_expanded(index) {
                    self.tasks[index] = Arc::new(self.task(stage, cell)?);
                }
            }
            self.check_cycles()
        };
        expand().map_err(|error| self.pipeline.texts.report(error))
    }

    /// Whether it is an open task whose cells have taken its place.
    pub fn is_expanded(&self, task: usize) -> bool {
        self.tasks[task].open.is_some()
            && self.stage(self.cells[task].0).is_some_and(|cells| !cells.is_open())
    }

    /// Its stage's place among the declarations, and its cell's number.
    pub fn position(&self, task: usize) -> (usize, usize) {
        self.cells[task]
    }

    /// Points an error at `key` in a task's stage, or else at the stage's name.
    pub fn blame(&self, task: usize, key: &str, error: Error) -> Error {
        self.point(&self.pipeline.declared[self.cells[task].0], key, error)
    }

    pub fn blame_source(&self, source: usize, error: Error) -> Error {
        self.point(&self.pipeline.declared[&self.sources[source].name], "", error)
    }

    fn point(&self, declared: &Declared, key: &str, error: Error) -> Error {
        let item = declared.item.get(key).or_else(|| declared.defaults.as_ref()?.get(key));
        self.pipeline.texts.point(error, item.map_or(declared.span, |item| item.span))
    }

    fn stage(&self, index: usize) -> Option<&Cells> {
        if let Named::Stage(cells) = &self.named[index] { Some(cells) } else { None }
    }

    /// The names that a declaration's templates may read: `params`, and a cell's `matrix`.
    fn scope(&self, index: usize, cell: usize) -> Scope<'static> {
        let mut scope = Scope::new(vec![("params", self.pipeline.declared[index].namespace.params.clone())]);
        if let Some(cells) = self.stage(index).filter(|cells| !cells.axes.is_empty()) {
            scope.add(
                "matrix",
                Value::table(cells.values(cell).map(|(a, v)| (a.to_owned(), v.clone())).collect()),
            );
        }
        scope
    }
}
