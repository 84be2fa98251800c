//! Resolving references to links, as far as the cells that are known allow.

use super::axes::Cells;
use super::layout::Holds;
use super::{
    CellId, Expansions, GroupId, Hold, INPUTS, Input, Layout, Link, Location, Named, Observed, Origin, Output,
};
use super::{SourceId, StageId, Step, TaskId, action};
use crate::language::{Reference, Scope, quote_cell_value};
use crate::manifest::{Data, Field, Item, ManifestError, Namespace};
use crate::paths::{Globs, escape, file_name, inner, lies_in};
use crate::{Error, Result};

/// Why something cannot be resolved.
pub(crate) enum Blocked {
    Invalid(ManifestError),
    /// It reads a value that its scope postpones.
    Postponed,
    /// It refers to a stage whose run-time axes have not been read.
    Axes(StageId),
    /// It turns on what becomes of these tasks.
    Results(GroupId),
}

impl From<ManifestError> for Blocked {
    fn from(error: ManifestError) -> Self {
        if error.is_postponed() { Self::Postponed } else { Self::Invalid(error) }
    }
}

/// What a reference gives.
pub(super) struct Target {
    pub gathered: bool,
    pub items: Vec<Linked>,
    /// Where there is no item: the axes that left it none.
    pub empty_axes: Vec<Link>,
}

pub(super) struct Linked {
    pub link: Link,
    pub file_name: String,
    /// Its cell, where it is one of several.
    pub label: String,
}

/// A layout, with the cells that it has gained.
#[derive(Clone, Copy)]
pub(crate) struct Resolver<'a> {
    pub layout: &'a Layout,
    pub expansions: &'a Expansions,
}

/// How deep sources may refer to each other.
const DEPTH: usize = 64;

impl<'a> Resolver<'a> {
    pub fn new(layout: &'a Layout, expansions: &'a Expansions) -> Self {
        Self { layout, expansions }
    }

    /// `None` for a run-time stage that has not been expanded.
    pub fn cells(&self, stage: StageId) -> Option<&'a Cells> {
        let expanded = || self.expansions.stages.get(&stage).map(|expanded| &expanded.cells);
        self.layout.stages[stage].cells.as_ref().or_else(expanded)
    }

    pub fn position(&self, task: TaskId) -> (StageId, CellId) {
        let listed = task.index() < self.layout.task_count;
        let starts = if listed { &self.layout.starts } else { &self.expansions.starts };
        // Up to the first matrix, a task has its stage's place.
        let own = starts.get(task.index()).filter(|(first, _)| *first == task);
        let (first, stage) =
            *own.unwrap_or_else(|| &starts[starts.partition_point(|(first, _)| *first <= task) - 1]);
        (stage, CellId::new(task.index() - first.index()))
    }

    /// As in `train[seed=2]`.
    pub fn task_name(&self, task: TaskId) -> String {
        let (stage, cell) = self.position(task);
        let name = self.layout.name(Named::Stage(stage));
        match self.cells(stage).filter(|cells| cells.axis_count() > 0 && cell.index() < cells.count()) {
            Some(cells) => format!("{name}[{}]", cells.label(cell)),
            None => name.to_owned(),
        }
    }

    /// The tasks among `cells` that a task's name, or some of its axes' values, pick out.
    pub fn select(&self, target: &str, cells: &Cells) -> Result<Vec<TaskId>> {
        let label = target.split_once('[').and_then(|(_, rest)| rest.strip_suffix(']'));
        if let Some(cell) = label.and_then(|label| cells.with_plain_label(label)) {
            return Ok(vec![cells.task(cell)]);
        }
        let reference = Reference::parse(target).map_err(|why| Error::usage(format!("`{target}`: {why}")))?;
        let stage = self.layout.stage_of(target)?;
        let span = self.layout.declared(Named::Stage(stage)).span;
        if let Some(trials) = self.trials(stage) {
            return trials.select(&reference.cell, span).map_err(|error| self.layout.report(error));
        }
        let chosen = cells.select(&reference.cell, span).map_err(|error| self.layout.report(error))?;
        Ok(chosen.into_iter().map(|cell| cells.task(cell)).collect())
    }

    /// What sources hold out of an origin.
    pub fn holds(&self, origin: &Origin) -> impl Iterator<Item = &'a Hold> + use<'a> {
        self.layout.holds.get(origin).or_else(|| self.expansions.holds.get(origin)).into_iter().flatten()
    }

    pub fn all_holds(&self) -> impl Iterator<Item = &'a Hold> + use<'a> {
        self.layout.holds.values().chain(self.expansions.holds.values()).flatten()
    }

    /// Checks a source's reference, and adds what it holds out. Gives the stage that this must wait for.
    pub(super) fn add_holds(
        &self,
        id: SourceId,
        holds: &mut Holds,
    ) -> Result<Option<StageId>, ManifestError> {
        let source = &self.layout.sources[id];
        let holds_out = source.place == Location::Stage && !source.holdout.is_empty();
        match self.behind(id, 0) {
            Ok(Some(target)) if holds_out => {
                for Linked { link, .. } in target.items {
                    let hold = Hold { source: id, within: link.inside(), origin: link.origin.clone() };
                    holds.entry(link.origin).or_default().push(hold);
                }
                Ok(None)
            }
            Err(Blocked::Results(_)) if holds_out => {
                let span = self.layout.declared(Named::Source(id)).span;
                let error = ManifestError::new(span, "a holdout cannot be in the output of a trial");
                Err(error.hint("a search reads those; split the data in a stage of its own"))
            }
            Ok(_) | Err(Blocked::Postponed | Blocked::Results(_)) => Ok(None),
            Err(Blocked::Axes(stage)) => Ok(holds_out.then_some(stage)),
            Err(Blocked::Invalid(error)) => Err(error),
        }
    }

    /// Adds to `empty_axes` as [`Target`] says, and to `after` the tasks among which it skips failures.
    pub(super) fn input(
        &self,
        field: &Field,
        namespace: &Namespace,
        scope: &Scope,
        empty_axes: &mut Vec<Link>,
        after: &mut Vec<GroupId>,
    ) -> Result<Input, Blocked> {
        let name = field.checked_name(".")?;
        let mut target = self.guarded(input_reference(field)?, namespace, scope)?;
        if let Some(failed) = field.item.get("failed") {
            after.extend(self.skip_failures(&mut target, failed)?);
        }
        let at = field.item.get("at").map(|at| work_path(at, &at.text(scope)?)).transpose()?;
        let gathered = target.gathered;
        let place = |Linked { link, file_name, label }| match &at {
            Some(at) if !gathered => (at.clone(), link),
            Some(at) => (format!("{at}/{}/{file_name}", escape(&label)), link),
            None if gathered => (format!("{INPUTS}/{name}/{}/{file_name}", escape(&label)), link),
            None => ([INPUTS, name, &file_name].join("/"), link),
        };
        empty_axes.extend(target.empty_axes);
        Ok(Input { name: name.to_owned(), gathered, items: target.items.into_iter().map(place).collect() })
    }

    /// Gives the group of all that were gathered, so that a seal holds those that were left out too.
    fn skip_failures(&self, target: &mut Target, failed: &Item) -> Result<Option<GroupId>, Blocked> {
        if !target.gathered {
            return Err(failed.error("only an input that gathers several cells can skip some").into());
        }
        let makers = target.items.iter().filter_map(|item| item.link.task());
        let is_observed = |task: &TaskId| self.layout.stages[self.position(*task).0].is_observed;
        let Some(first) = makers.clone().next().filter(is_observed) else { return Ok(None) };
        self.await_results(makers.clone())?;
        let group = self.group_with(first, makers);
        target
            .items
            .retain(|item| item.link.task().and_then(|task| self.observed(task)) != Some(Observed::Failed));
        Ok(Some(group))
    }

    /// Adds to `empty_axes` as [`Target`] says.
    pub(super) fn after(
        &self,
        item: &Item,
        namespace: &Namespace,
        scope: &Scope,
        empty_axes: &mut Vec<Link>,
    ) -> Result<GroupId, Blocked> {
        let reference = reference(item, scope)?;
        let stage = match self.layout.lookup(&reference.name, namespace, item.span)? {
            Named::Stage(stage) if reference.output.is_none() && reference.path.is_empty() => stage,
            _ => {
                return Err(item
                    .error("`after` takes stages")
                    .hint("a source or an output goes in `inputs`")
                    .into());
            }
        };
        let Some(cells) = self.cells(stage) else {
            self.layout.stages[stage].matrix.check_names(&reference.cell, item.span)?;
            return Err(Blocked::Axes(stage));
        };
        if let Some(trials) = self.trials(stage) {
            trials.select(&reference.cell, item.span)?;
            return Ok(trials.summary_group());
        }
        empty_axes.extend(self.empty_axes(stage, cells));
        Ok(self.expansions.group_of(stage, &reference.cell, || {
            Ok(cells.select(&reference.cell, item.span)?.into_iter().map(|cell| cells.task(cell)).collect())
        })?)
    }

    /// Where a stage's run-time axes come from.
    pub fn axis_links(&self, stage: StageId) -> Result<Vec<Link>, Blocked> {
        let (declared, mut links) = (self.layout.declared(Named::Stage(stage)), Vec::new());
        for from in declared.item.entries("matrix")?.iter().filter_map(|axis| axis.item.get("from")) {
            let target = self.guarded(from, &declared.namespace, &params_of(&declared.namespace))?;
            if target.gathered {
                return Err(from.error("an axis comes from one file or folder").hint("name one cell").into());
            }
            links.extend(target.items.into_iter().map(|item| item.link));
        }
        Ok(links)
    }

    fn empty_axes(&self, stage: StageId, cells: &Cells) -> Vec<Link> {
        let expanded = self.expansions.stages.get(&stage).filter(|_| cells.count() == 0);
        expanded.map(|expanded| expanded.axes.clone()).unwrap_or_default()
    }

    /// The target, where a link that goes round a source to its output must stay clear of its holdout.
    fn guarded(&self, item: &Item, namespace: &Namespace, scope: &Scope) -> Result<Target, Blocked> {
        let mut target = self.target(item, &reference(item, scope)?, namespace, 0)?;
        for Linked { link, .. } in &mut target.items {
            for Hold { source, within, .. } in self.holds(&link.origin) {
                let passes_through =
                    |step: &Step| matches!(step, Step::Without(s) | Step::Only(s) if s == source);
                if !link.steps.iter().any(passes_through) {
                    // What follows a stand-in's placing is no path in its origin.
                    let own = link.steps.iter().take_while(|step| !matches!(step, Step::Instead(_)));
                    let path = Link { origin: link.origin.clone(), steps: own.cloned().collect() }.inside();
                    link.steps.insert(0, Step::Clear { source: *source, within: within.clone(), path });
                }
            }
        }
        Ok(target)
    }

    /// `item` is where the reference is written.
    pub(super) fn target(
        &self,
        item: &Item,
        reference: &Reference,
        namespace: &Namespace,
        depth: usize,
    ) -> Result<Target, Blocked> {
        let mut target = match self.layout.lookup(&reference.name, namespace, item.span)? {
            Named::Source(source) => self.source_target(item, reference, source, depth)?,
            Named::Stage(stage) if self.layout.stages[stage].search.is_some() => {
                self.search_target(item, reference, stage)?
            }
            Named::Stage(stage) => self.stage_target(item, reference, stage)?,
        };
        for item in target.items.iter_mut().filter(|_| !reference.path.is_empty()) {
            item.link.steps.push(Step::Path(reference.path.clone()));
            item.file_name = file_name(&reference.path).to_owned();
        }
        Ok(target)
    }

    fn stage_target(&self, item: &Item, reference: &Reference, stage: StageId) -> Result<Target, Blocked> {
        let outputs = |cell| {
            action::outputs(
                self.layout,
                self.layout.declared(Named::Stage(stage)),
                &self.layout.scope(stage, cell),
            )
        };
        let Some(cells) = self.cells(stage) else {
            self.layout.stages[stage].matrix.check_names(&reference.cell, item.span)?;
            match outputs(None) {
                Err(error) if error.is_postponed() => {}
                known => drop(named_output(item, reference, known?)?),
            }
            return Err(Blocked::Axes(stage));
        };
        let (gathered, chosen) =
            (reference.cell.len() < cells.axis_count(), cells.select(&reference.cell, item.span)?);
        let mut items = Vec::with_capacity(chosen.len());
        for cell in chosen {
            let output = named_output(item, reference, outputs(Some((cells, cell)))?)?;
            items.push(Linked {
                link: Link { origin: Origin::Output(cells.task(cell), output.name), steps: Vec::new() },
                file_name: file_name(&output.path).to_owned(),
                label: if gathered { cells.label(cell) } else { String::new() },
            });
        }
        Ok(Target { gathered, items, empty_axes: self.empty_axes(stage, cells) })
    }

    fn source_target(
        &self,
        item: &Item,
        reference: &Reference,
        id: SourceId,
        depth: usize,
    ) -> Result<Target, Blocked> {
        let (source, opens) = (&self.layout.sources[id], reference.output.is_some());
        check_source_reference(item, reference, &source.holdout)?;
        let whole = |origin, last: Option<&str>| {
            let own = source.name.rsplit(':').next().unwrap_or_default();
            let file_name = last.and_then(inner).unwrap_or_else(|| own.to_owned());
            let linked = Linked { link: Link { origin, steps: Vec::new() }, file_name, label: String::new() };
            Target { gathered: false, items: vec![linked], empty_axes: Vec::new() }
        };
        let mut target = match &source.place {
            Location::Path { path, .. } => {
                let origin = if opens { Origin::Holdout(id) } else { Origin::Source(id) };
                whole(origin, path.file_name().and_then(|name| name.to_str()))
            }
            Location::Url { url, .. } => {
                whole(Origin::Source(id), url.split(['?', '#']).next().map(file_name))
            }
            Location::Git { .. } => whole(Origin::Source(id), None),
            Location::Stage => {
                self.behind(id, depth + 1)?.ok_or_else(|| item.error("this source refers to nothing"))?
            }
        };
        if let Some(stand_in) = self.expansions.stand_ins.get(&id).filter(|_| opens) {
            let link = self.stand_in(id, stand_in, depth + 1)?;
            target.items.iter_mut().for_each(|item| item.link = link.clone());
        } else if !source.holdout.is_empty() && !matches!(source.place, Location::Path { .. }) {
            let step = if opens { Step::Only(id) } else { Step::Without(id) };
            target.items.iter_mut().for_each(|item| item.link.steps.push(step.clone()));
        }
        Ok(target)
    }

    /// The link that takes a holdout's place in a rehearsal.
    pub(super) fn stand_in(&self, source: SourceId, item: &Item, depth: usize) -> Result<Link, Blocked> {
        let error = |why: &str| {
            let name = &self.layout.sources[source].name;
            ManifestError::unplaced(format!(
                "--rehearse {name}.holdout={}: {why}",
                item.raw().unwrap_or_default()
            ))
        };
        let reference = Reference::parse(item.raw()?).map_err(|why| error(&why))?;
        let is_source = matches!(self.layout.find(&reference.name), Some(Named::Source(_)));
        let held_out = || error("a rehearsal reads no holdout").hint("name data that is not held out");
        if is_source && reference.output.is_some() || depth > DEPTH {
            return Err(held_out().into());
        }
        let namespace = Namespace {
            prefix: String::new(),
            params: self.layout.pipeline.params.clone(),
            params_files: Vec::new(),
        };
        let mut target = self.target(item, &reference, &namespace, depth)?;
        let Some(Linked { mut link, .. }) = target.items.pop().filter(|_| !target.gathered) else {
            return Err(error("this is several files or folders").hint("name one cell").into());
        };
        if link.holdout().is_some() {
            return Err(held_out().into());
        }
        link.steps.push(Step::Instead(source));
        Ok(link)
    }

    /// What a source's reference gives, if it has one.
    pub(super) fn behind(&self, source: SourceId, depth: usize) -> Result<Option<Target>, Blocked> {
        let Some((item, namespace)) = source_reference(self.layout, source) else { return Ok(None) };
        if depth > DEPTH {
            return Err(item.error("these sources refer to each other in a cycle").into());
        }
        self.target(item, &reference(item, &params_of(namespace))?, namespace, depth).map(Some)
    }
}

pub(super) fn params_of(namespace: &Namespace) -> Scope<'static> {
    Scope::new(vec![("params", namespace.params.clone())])
}

/// A source's reference and where it is to be read: its module's, else its own `stage`.
pub(super) fn source_reference(layout: &Layout, source: SourceId) -> Option<(&Item, &Namespace)> {
    let declared = layout.declared(Named::Source(source));
    let bound = declared.bound.as_ref().map(|(item, outer)| (item, &**outer));
    bound.or(declared.item.get("stage").map(|item| (item, &*declared.namespace)))
}

pub(super) fn input_reference(field: &Field) -> Result<&Item, ManifestError> {
    let Data::Table(_) = field.item.data else { return Ok(&field.item) };
    if let Some(failed) = field.item.get("failed").filter(|failed| failed.raw().ok() != Some("skip")) {
        return Err(failed.error("expected \"skip\"").hint("without `failed`, a failed cell is an error"));
    }
    field
        .item
        .only(&["from", "at", "failed"])?
        .get("from")
        .ok_or_else(|| field.item.error("this input needs `from`"))
}

pub(super) fn reference(item: &Item, scope: &Scope) -> Result<Reference, ManifestError> {
    if let Some(text) = item.plain() {
        return Reference::parse(text).map_err(|why| item.error(why));
    }
    // In brackets a value is one value, whatever it holds.
    let write = |before: &str, value: String| {
        let outside = before.split('"').step_by(2).collect::<String>();
        let in_cell =
            outside.split_once('[').is_some_and(|(head, rest)| !head.contains('/') && !rest.contains(']'));
        if in_cell && outside.contains('=') { quote_cell_value(value) } else { value }
    };
    Reference::parse(&item.render(|template| template.text_with(scope, write))?)
        .map_err(|why| item.error(why))
}

pub(super) fn named_output(
    item: &Item,
    reference: &Reference,
    mut outputs: Vec<Output>,
) -> Result<Output, ManifestError> {
    let Some(name) = &reference.output else {
        let hint = match outputs.first() {
            Some(output) => format!("as in `{}.{}`", reference.name, output.name),
            None => "it has none; to wait for it, use `after`".to_owned(),
        };
        return Err(item
            .error(format!("`{}` is a stage; name one of its outputs", reference.name))
            .hint(hint));
    };
    match outputs.iter().position(|output| output.name == *name) {
        Some(index) => Ok(outputs.swap_remove(index)),
        None => Err(ManifestError::unknown(item.span, "output", name, outputs.iter().map(|o| &o.name))),
    }
}

fn check_source_reference(
    item: &Item,
    reference: &Reference,
    holdout: &[String],
) -> Result<(), ManifestError> {
    let Reference { name, cell, output, path } = reference;
    if !cell.is_empty() || output.as_ref().is_some_and(|output| output != "holdout") {
        let error = item.error(format!("`{name}` is a source, which has no cells or outputs"));
        Err(error.hint(format!("write `{name}`, `{name}/PATH` or `{name}.holdout`")))
    } else if output.is_some() && holdout.is_empty() {
        Err(item.error(format!("`{name}` has no holdout")).hint("give it `holdout` patterns"))
    } else if output.is_none()
        && !path.is_empty()
        && Globs::new(holdout).is_ok_and(|globs| globs.matches(path))
    {
        let error = item.error(format!("`{path}` is in the holdout of `{name}`"));
        Err(error.hint(format!("read it through `{name}.holdout`")))
    } else {
        Ok(())
    }
}

/// A path in the work folder that a manifest may claim.
pub(super) fn work_path(item: &Item, text: &str) -> Result<String, ManifestError> {
    let free = inner(text).filter(|path| !lies_in(path, INPUTS) && !lies_in(path, super::PRIVATE));
    free.ok_or_else(|| {
        item.error(format!("`{text}` is not a path that a task may use"))
            .hint(format!("give a relative path with no `..`, outside `{INPUTS}`"))
    })
}
