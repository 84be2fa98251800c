//! What the manifests alone say: the sources, the stages, and the cells of each stage whose axes are listed.

use super::axes::{Cells, Matrix};
use super::search::{Search, TRIAL};
use super::{
    CellId, Expansions, Hold, Location, LockFiles, Origin, Recipes, Resolver, Source, SourceId, StageId,
    StageKey, TaskId,
};
use crate::language::{Scope, Table, Value, suggest};
use crate::manifest::{Declared, ManifestError, Namespace, Overrides, Params, Pipeline, Reader, Role, Span};
use crate::{Error, Project, Result};
use foldhash::HashMap;
use index_vec::IndexVec;
use indexmap::IndexMap;
use std::collections::BTreeSet;
use std::path::Path;

/// What a declared name stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Named {
    Source(SourceId),
    Stage(StageId),
}

pub(crate) struct Stage {
    /// Its place in `pipeline.declared`.
    declared: usize,
    is_seal: bool,
    pub matrix: Matrix,
    /// `None` where an axis is read at run time.
    pub cells: Option<Cells>,
    /// Whether the plan may turn on its tasks' results.
    pub is_observed: bool,
    pub search: Option<Box<Search>>,
}

impl Stage {
    /// Whether its templates can read values that the manifests alone do not give.
    pub fn has_late_values(&self) -> bool {
        self.matrix.is_run_time() || self.search.is_some()
    }
}

/// By built-in: the newest version that its name may mean, where it has no `@`.
pub(crate) type Versions = HashMap<String, u32>;

/// What lies outside the manifests, and yet decides what they mean.
#[derive(Default)]
pub(crate) struct Bindings {
    /// Where sources lie, by name.
    pub sources: HashMap<String, Location>,
    pub versions: Versions,
    /// A seal's. With none, they are read from disk.
    pub locks: Option<LockFiles>,
}

/// By origin.
pub(super) type Holds = IndexMap<Origin, Vec<Hold>>;

/// Once made, it never changes and touches no disk.
pub(crate) struct Layout {
    pub project: Project,
    pub pipeline: Pipeline,
    pub sources: IndexVec<SourceId, Source>,
    pub stages: IndexVec<StageId, Stage>,
    pub recipes: Recipes,
    pub warnings: Vec<Error>,
    /// Beside `pipeline.declared`.
    named: Vec<Named>,
    /// The first task of each stage that has its cells, in order.
    pub(super) starts: Vec<(TaskId, StageId)>,
    /// How many tasks those stages have.
    pub(super) task_count: usize,
    pub(super) holds: Holds,
    /// The sources that hold out a part of each run-time stage.
    pub(super) late_holds: HashMap<StageId, Vec<SourceId>>,
    versions: Versions,
}

impl Layout {
    /// Reads the manifests from disk.
    pub fn load(project: &Project, file: &Path, overrides: &Overrides, versions: Versions) -> Result<Self> {
        let (reader, params) = (Reader::of_disk(&project.root), Params::Set(&overrides.set));
        let pipeline =
            Pipeline::load(reader, &project.manifest(file)?, overrides.profile.as_deref(), params)?;
        let sources = pipeline.declared.iter().filter(|(_, declared)| declared.role == Role::Source);
        let sources: Vec<&String> = sources.map(|(name, _)| name).collect();
        let mut bindings = Bindings { versions, ..Bindings::default() };
        for (name, path) in &overrides.sources {
            if !sources.contains(&name) {
                return Err(
                    Error::usage(format!("--source: unknown source `{name}`")).hint(suggest(name, sources))
                );
            }
            let path = super::source::given_path(name, path)?;
            bindings.sources.insert(name.clone(), Location::Path { path, snapshot: true });
        }
        Self::new(project.clone(), pipeline, bindings)
    }

    pub fn new(project: Project, pipeline: Pipeline, bindings: Bindings) -> Result<Self> {
        let mut layout = Self {
            recipes: Recipes::read(&project.root, &pipeline, bindings.locks.as_ref())?,
            project,
            sources: IndexVec::new(),
            stages: IndexVec::with_capacity(pipeline.declared.len()),
            warnings: Vec::new(),
            named: Vec::with_capacity(pipeline.declared.len()),
            starts: Vec::with_capacity(pipeline.declared.len()),
            task_count: 0,
            holds: Holds::default(),
            late_holds: HashMap::default(),
            versions: bindings.versions,
            pipeline,
        };
        layout.declare(&bindings.sources).map_err(|error| layout.report(error))?;
        Ok(layout)
    }

    fn declare(&mut self, moved: &HashMap<String, Location>) -> Result<(), ManifestError> {
        for (index, (name, declared)) in self.pipeline.declared.iter().enumerate() {
            if declared.role == Role::Source {
                let source =
                    super::source::resolve(&self.project.root, &self.pipeline, name, moved.get(name))?;
                self.named.push(Named::Source(self.sources.push(source)));
                continue;
            }
            declared.item.only(&StageKey::NAMES)?;
            let mut matrix = Matrix::declare(declared)?;
            let (search, mut unused) =
                (Search::declare(declared, &matrix)?.map(Box::new), matrix.unused(declared));
            if let Some(search) = &search {
                matrix.add_search(search, declared.span)?;
                unused.extend(search.unused(declared));
            }
            for warning in unused.into_iter().chain(super::action::outdated(self, declared)) {
                self.warnings.push(self.pipeline.texts.report(warning).into_warning());
            }
            let first = TaskId::new(self.task_count);
            let cells =
                (!matrix.is_run_time()).then(|| matrix.cells(&[], first, declared.span)).transpose()?;
            if let Some(cells) = &cells {
                self.starts.push((first, self.stages.next_idx()));
                self.task_count += cells.task_count();
            }
            let is_observed = declared.item.get("may_fail").is_some() || search.is_some();
            let is_seal = super::settings::is_seal(declared);
            let stage = Stage { declared: index, is_seal, matrix, cells, is_observed, search };
            self.named.push(Named::Stage(self.stages.push(stage)));
        }
        for (id, stage) in self.stages.iter_enumerated() {
            if let Some(search) = &stage.search
                && let Some(outputs) = super::action::output_names(self, id)?
            {
                search.check_outputs(self.declared(Named::Stage(id)), &outputs)?;
            }
        }
        let mut holds = Holds::default();
        for source in self.sources.indices() {
            let waits = Resolver::new(self, &Expansions::default()).add_holds(source, &mut holds)?;
            waits.into_iter().for_each(|stage| self.late_holds.entry(stage).or_default().push(source));
        }
        self.holds = holds;
        Ok(())
    }

    pub fn name(&self, named: Named) -> &str {
        match named {
            Named::Source(source) => &self.sources[source].name,
            Named::Stage(stage) => {
                self.pipeline
                    .declared
                    .get_index(self.stages[stage].declared)
                    .expect("every stage is declared")
                    .0
            }
        }
    }

    pub fn declared(&self, named: Named) -> &Declared {
        match named {
            Named::Source(source) => &self.pipeline.declared[&self.sources[source].name],
            Named::Stage(stage) => &self.pipeline.declared[self.stages[stage].declared],
        }
    }

    /// Every source and stage, in the order of the manifests.
    pub fn all(&self) -> impl Iterator<Item = Named> {
        self.named.iter().copied()
    }

    /// By full name.
    pub fn find(&self, name: &str) -> Option<Named> {
        self.pipeline.declared.get_index_of(name).map(|index| self.named[index])
    }

    /// The stage of a target, such as `train` or `train[seed=2]`.
    pub fn stage_of(&self, target: &str) -> Result<StageId> {
        let name = target.split('[').next().unwrap_or_default();
        if let Some(Named::Stage(stage)) = self.find(name) {
            return Ok(stage);
        }
        let stages = self.stages.indices().map(|stage| self.name(Named::Stage(stage)));
        Err(Error::usage(format!("unknown stage `{name}`")).hint(suggest(name, stages)))
    }

    pub(super) fn lookup(
        &self,
        name: &str,
        namespace: &Namespace,
        span: Span,
    ) -> Result<Named, ManifestError> {
        let found = match namespace.prefix.as_str() {
            "" => self.find(name),
            prefix => self.find(&[prefix, name].concat()),
        };
        found.ok_or_else(|| {
            let known =
                self.pipeline.declared.keys().filter_map(|known| known.strip_prefix(&namespace.prefix));
            ManifestError::unknown(span, "stage or source", name, known)
        })
    }

    pub fn is_seal(&self, stage: StageId) -> bool {
        self.stages[stage].is_seal
    }

    /// The folder of a stage's manifest, from the project's.
    pub fn folder(&self, stage: StageId) -> String {
        let manifest = self.pipeline.texts.file(self.declared(Named::Stage(stage)).span.file);
        crate::paths::relative(manifest.folder(), &self.project.root)
    }

    /// The built-ins that stages name with no `@`, and that have more than one version.
    pub fn corrected_builtins(&self) -> BTreeSet<&'static str> {
        let named =
            self.pipeline.declared.values().filter_map(|declared| super::action::named(self, declared));
        let has_several = |name: &&str| self.project.builtins.versions(name).len() > 1;
        named.filter(|named| !named.is_pinned).map(|named| named.entry.name).filter(has_several).collect()
    }

    pub(super) fn newest(&self, builtin: &str) -> Option<u32> {
        self.versions.get(builtin).copied()
    }

    /// What a stage's templates may read: `params`, and `matrix`, which is postponed where there is no cell.
    pub(super) fn scope(&self, stage: StageId, cell: Option<(&Cells, CellId)>) -> Scope<'static> {
        self.trial_scope(stage, cell, None)
    }

    /// The same. A search's templates may read `trial` too, which is postponed where it is not given.
    pub(super) fn trial_scope(
        &self,
        stage: StageId,
        cell: Option<(&Cells, CellId)>,
        trial: Option<Table>,
    ) -> Scope<'static> {
        let params = self.declared(Named::Stage(stage)).namespace.params.clone();
        let (mut scope, matrix) = (Scope::new(vec![("params", params)]), &self.stages[stage].matrix);
        if let Some(search) = &self.stages[stage].search {
            search.names().filter(|_| trial.is_none()).for_each(|name| scope.postpone(TRIAL, name));
            scope.add(TRIAL, Value::table(trial.unwrap_or_default()));
        }
        if matrix.names().next().is_none() {
            return scope;
        }
        let values = cell.into_iter().flat_map(|(cells, cell)| cells.values(cell));
        scope.add(
            "matrix",
            Value::table(values.map(|(axis, value)| (axis.to_owned(), value.clone())).collect()),
        );
        if cell.is_none() {
            matrix.names().for_each(|axis| scope.postpone("matrix", axis));
        }
        scope
    }

    pub fn report(&self, error: ManifestError) -> Error {
        self.pipeline.texts.report(error)
    }

    /// Points an error at `key` in the stage or source of this name, or else at the name.
    pub fn blame(&self, name: &str, key: &str, error: Error) -> Error {
        let Some(declared) = self.pipeline.declared.get(name) else { return error };
        let item = declared.item.get(key).or_else(|| declared.defaults.as_ref()?.get(key));
        self.pipeline.texts.point(error, item.map_or(declared.span, |item| item.span))
    }
}
