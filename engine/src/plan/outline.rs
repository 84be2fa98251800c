//! What is known of a stage, or of one of its cells, while a run-time axis or a result keeps it from being a task.

use super::links::{Blocked, input_reference};
use super::settings::{command, env, resources, settings};
use super::{CellId, GroupId, Link, Named, Resolver, Resources, StageId, Task, Vertex, action, cell};
use crate::language::{Reference, Scope};
use crate::manifest::{Declared, Item, ManifestError};

/// It has no action, key or outputs, so it can be neither run nor sealed.
#[derive(Debug, Default)]
pub(crate) struct Outline {
    /// What its inputs are sure to read.
    pub links: Vec<Link>,
    pub after: Vec<GroupId>,
    /// The run-time stages that it refers to, and that have no cells yet.
    pub waits: Vec<StageId>,
    /// The tasks whose results it turns on.
    pub results: Vec<GroupId>,
    /// Whether it is sure to have `may_fail`.
    pub may_fail: bool,
    /// `None` where they turn on an axis.
    pub resources: Option<Resources>,
}

/// Checks all that does not read an unknown value. The rest is checked when the cells are resolved.
/// With no `cell`, it is the whole of a run-time stage.
pub(super) fn outline(
    resolver: Resolver,
    stage: StageId,
    cell: Option<CellId>,
) -> Result<Outline, ManifestError> {
    let layout = resolver.layout;
    let (mut outline, mut draft) = (Outline::default(), Task::default());
    let trial = match resolver.trials(stage).zip(cell) {
        Some((trials, cell)) if trials.is_summary(cell) => {
            return outline.known(trials.summary()).map(|_| outline);
        }
        Some((trials, cell)) => outline.known(trials.values_of(cell))?,
        None => None,
    };
    let (declared, mut scope) = (
        layout.declared(Named::Stage(stage)),
        layout.trial_scope(stage, resolver.cells(stage).zip(cell), trial),
    );
    if layout.stages[stage].search.as_ref().is_some_and(|search| search.carry().is_some()) {
        scope.postpone("inputs", super::search::PREVIOUS);
    }
    let axes = outline.known(resolver.axis_links(stage))?;
    outline.links.extend(axes.into_iter().flatten());
    for field in declared.item.entries("inputs")? {
        match resolver.input(field, &declared.namespace, &scope, &mut outline.links, &mut outline.after) {
            Ok(input) => draft.inputs.push(input),
            Err(blocked) => {
                outline.known::<()>(Err(blocked))?;
                outline.add_known_start(resolver, declared, input_reference(field)?, &scope)?;
                scope.postpone("inputs", &field.name);
            }
        }
    }
    outline.links.extend(draft.staged().map(|(_, link)| link.clone()));
    for item in declared.item.get("after").map_or(&[][..], Item::each) {
        let group = resolver.after(item, &declared.namespace, &scope, &mut outline.links);
        match outline.known(group)? {
            Some(group) => outline.after.push(group),
            None => outline.add_known_start(resolver, declared, item, &scope)?,
        }
    }
    // Its own cells will be there when they are resolved.
    outline.waits.retain(|other| *other != stage);

    unless_postponed(settings(&mut draft, declared, &scope))?;
    unless_postponed(super::environments::choose(layout, &mut draft, declared, &scope))?;
    outline.may_fail = draft.may_fail;
    match unless_postponed(action::outputs(layout, declared, &scope))? {
        Some(outputs) => {
            draft.outputs = outputs;
            unless_postponed(action::replay(&mut draft, &declared.item, &scope))?;
        }
        None => {
            declared.item.entries("outputs")?.iter().for_each(|field| scope.postpone("outputs", &field.name))
        }
    }
    let uses = unless_postponed(action::uses(layout, &mut draft, declared, &scope))?;
    draft.action = uses.flatten().unwrap_or_default();
    cell::add_paths(&draft, &mut scope);
    if let Some(run) = cell::run(declared)? {
        check_placeholders(run, &scope)?;
        unless_postponed(command(run, &scope))?;
    }
    if !layout.is_seal(stage) {
        unless_postponed(env(declared, &scope))?;
        for field in declared.item.entries("write")? {
            unless_postponed(super::write::file(field, &declared.namespace.params_files, &scope))?;
        }
    }
    outline.resources = unless_postponed(resources(&mut draft, declared, &scope))?.map(|()| draft.resources);
    Ok(outline)
}

pub(super) fn unless_postponed<T>(result: Result<T, ManifestError>) -> Result<Option<T>, ManifestError> {
    match result {
        Err(error) if error.is_postponed() => Ok(None),
        other => other.map(Some),
    }
}

/// Finds a mistake that stands after a postponed placeholder.
fn check_placeholders(run: &Item, scope: &Scope) -> Result<(), ManifestError> {
    let texts = run.each().iter().filter(|item| item.raw().is_ok());
    texts.into_iter().try_for_each(|item| item.render(|template| template.known_pieces(scope)).map(drop))
}

impl Outline {
    /// What must end before it is resolved again.
    pub fn awaited(&self) -> impl Iterator<Item = Vertex> {
        self.waits.iter().copied().map(Vertex::Axes).chain(self.results.iter().copied().map(Vertex::Group))
    }

    /// The value, or else it notes what that waits for.
    fn known<T>(&mut self, result: Result<T, Blocked>) -> Result<Option<T>, ManifestError> {
        match result {
            Ok(value) => return Ok(Some(value)),
            Err(Blocked::Invalid(error)) => return Err(error),
            Err(Blocked::Axes(stage)) => self.waits.push(stage),
            Err(Blocked::Results(group)) => self.results.push(group),
            Err(Blocked::Postponed) => {}
        }
        Ok(None)
    }

    /// Notes what a reference needs whatever the axis gives: all of `data` for `data/{{ matrix.part }}`,
    /// and the cells of a run-time stage for `train[seed={{ matrix.seed }}].model`.
    fn add_known_start(
        &mut self,
        resolver: Resolver,
        declared: &Declared,
        item: &Item,
        scope: &Scope,
    ) -> Result<(), ManifestError> {
        let pieces = item.render(|template| template.known_pieces(scope))?;
        let [start, _, ..] = &pieces[..] else { return Ok(()) };
        let Some(name_end) = start.find(['[', '.', '/']) else { return Ok(()) };
        let named = resolver.layout.lookup(&start[..name_end], &declared.namespace, item.span)?;
        if let Some(reference) = start.rsplit_once('/').and_then(|(whole, _)| Reference::parse(whole).ok()) {
            let reference = Reference { path: String::new(), ..reference };
            let target = self.known(resolver.target(item, &reference, &declared.namespace, 0))?;
            self.links.extend(target.into_iter().flat_map(|target| target.items).map(|item| item.link));
        } else if let Named::Stage(stage) = named
            && resolver.cells(stage).is_none()
        {
            self.waits.push(stage);
        }
        Ok(())
    }
}
