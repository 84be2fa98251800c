//! Working a seal's plan out again, from its manifests and parameters alone.

use super::Seal;
use super::checker::Checked;
use super::plan::{SealedPlan, SealedTask, Upstream};
use crate::bind::{axis_values, follow};
use crate::language::Value;
use crate::manifest::{Alias, Params, Pipeline, Reader, YamlReading};
use crate::observe::observe;
use crate::plan::{
    Action, Bindings, Blocked, Expansions, GroupId, Layout, Link, Named, Origin, Resolver, Source, SourceId,
    StageId, TaskId, Versions, resolve_task,
};
use crate::{Cause, Error, Project, Result};
use foldhash::{HashMap, HashSet};
use index_vec::IndexVec;
use indexmap::IndexSet;
use itertools::Itertools;
use pipe_store::{Digest, Node};
use serde_json::json;
use std::path::{Path, PathBuf};
use std::rc::Rc;

/// What a seal's manifests give under one profile. Seals with the same [`manifests_name`] share it.
pub(super) struct Manifests {
    pub layout: Layout,
    params: Rc<str>,
    sources: Rc<IndexVec<SourceId, Source>>,
    /// By [`axes_name`].
    expansions: HashMap<Digest, Expansions>,
}

/// The newest version of each built-in that these seals ran.
pub(crate) fn versions<'a>(seals: impl IntoIterator<Item = &'a Seal>) -> Versions {
    let mut versions = Versions::default();
    for sealed in seals.into_iter().flat_map(|seal| &seal.plan.tasks) {
        if let Action::Builtin { name, version, .. } = &sealed.task.action {
            let newest = versions.entry(name.clone()).or_default();
            *newest = (*version).max(*newest);
        }
    }
    versions
}

/// Names all that [`Manifests::load`] reads.
pub(super) fn manifests_name(seal: &Seal, yaml: YamlReading) -> Digest {
    let record = &seal.record;
    let sources = record.sources.unwrap_or(record.plan);
    let versions = versions([seal]).into_iter().sorted().collect_vec();
    let all = json!([
        record.pipeline,
        record.manifests,
        record.aliases,
        record.environments.files,
        &*seal.plan.params,
        sources,
        versions,
        yaml == YamlReading::Current
    ]);
    Digest::of(all.to_string().as_bytes())
}

/// Names every run-time axis that a seal states, with what it gave, and every result that shapes its plan.
fn axes_name(seal: &Seal, layout: &Layout) -> Result<Digest> {
    let mut axes = IndexSet::new();
    for (SealedTask { task, .. }, (_, receipt)) in seal.plan.tasks.iter().zip(&seal.record.receipts) {
        if layout.stage_of(&task.stage).is_ok_and(|stage| layout.stages[stage].is_observed) {
            axes.insert(json!([task.name, receipt]).to_string());
        }
        for link in &task.axes {
            let maker = link.task().map(|maker| &seal.plan.tasks[maker].task.name);
            axes.insert(json!([task.stage, maker, link, seal.node(link)?]).to_string());
        }
    }
    Ok(Digest::of(axes.iter().join("\n").as_bytes()))
}

/// A seal's manifests as text, under a folder that is not on disk.
pub(super) struct Texts {
    root: PathBuf,
    first: PathBuf,
    texts: Vec<(String, String)>,
    aliases: Vec<Alias>,
    yaml: YamlReading,
}

impl Texts {
    pub fn of(seal: &Seal) -> Result<Self> {
        let mut texts = Vec::new();
        for (path, node) in &seal.record.manifests {
            let text = String::from_utf8(seal.store.read(node)?);
            texts.push((
                path.clone(),
                text.map_err(|_| Error::damage(format!("the manifest {path} is not text")))?,
            ));
        }
        let aliases =
            seal.record.aliases.iter().cloned().map(|(written, real)| Alias { written, real }).collect_vec();
        let own = &texts.first().ok_or_else(|| Error::damage("it has no manifest"))?.0;
        let is_link_to_own = |alias: &&Alias| {
            alias.real == *own && Path::new(&alias.written).file_stem() == Some(seal.record.pipeline.as_ref())
        };
        let first = aliases.first().filter(is_link_to_own).map_or(own, |alias| &alias.written);
        // Deep, so that a path that leaves the project by `..` keeps its text.
        let root = PathBuf::from("/.sealed".repeat(64));
        Ok(Self {
            first: crate::paths::normalise(&root.join(first)),
            root,
            texts,
            aliases,
            yaml: YamlReading::Current,
        })
    }

    pub fn read_as(self, yaml: YamlReading) -> Self {
        Self { yaml, ..self }
    }

    /// The manifest that was run, from the project's folder.
    pub fn first_path(&self) -> String {
        crate::paths::relative(&self.first, &self.root)
    }

    /// Where the manifests put a `path` source under the sealed parameters, from the project's folder.
    pub fn source_path(&self, seal: &Seal, name: &str) -> Option<String> {
        let params = seal.params().ok()?;
        let load = |yaml| self.load(yaml, None, Params::Sealed(&params));
        let pipeline = load(YamlReading::Current).or_else(|_| load(YamlReading::FirstReleased)).ok()?;
        let source = crate::plan::source::resolve(&self.root, &pipeline, name, None).ok()?;
        let crate::plan::Location::Path { path, .. } = source.place else { return None };
        Some(path.to_string_lossy().into_owned())
    }

    pub fn pipeline(&self, profile: Option<&str>, params: Params) -> Result<Pipeline> {
        self.load(self.yaml, profile, params)
    }

    fn load(&self, yaml: YamlReading, profile: Option<&str>, params: Params) -> Result<Pipeline> {
        let reader = Reader::of_seal(&self.root, &self.texts, &self.aliases, yaml);
        Pipeline::load(reader, &self.first, profile, params)
    }
}

impl Manifests {
    pub fn load(
        project: &Project,
        seal: &Seal,
        texts: &Texts,
        params: &Value,
        profile: Option<&str>,
    ) -> Result<Self> {
        let pipeline = texts.pipeline(profile, Params::Sealed(params))?;
        let sources =
            seal.plan.sources.iter().map(|source| (source.name.clone(), source.place.clone())).collect();
        let project = Project { root: texts.root.clone(), ..project.clone() };
        let layout = Layout::new(
            project,
            pipeline,
            Bindings { sources, versions: versions([seal]), locks: Some(seal.lock_files()?) },
        )?;
        Ok(Self {
            params: layout.pipeline.params.to_string().into(),
            sources: Rc::new(layout.sources.clone()),
            layout,
            expansions: HashMap::default(),
        })
    }

    /// The first thing that the seal states otherwise than its manifests give it.
    pub fn difference(&mut self, seal: &Seal, checked: &mut Checked) -> Result<Option<String>> {
        let (layout, record) = (&self.layout, &seal.record);
        let read = layout
            .pipeline
            .texts
            .0
            .iter()
            .map(|text| crate::paths::relative(&text.path, &layout.project.root));
        if record.format > 1 && layout.pipeline.name != record.pipeline {
            return Ok(Some("the pipeline's name".to_owned()));
        } else if !read.unique().eq(record.manifests.iter().map(|(path, _)| path.clone())) {
            return Ok(Some("the manifests that are read".to_owned()));
        } else if record.format == 1 && layout.stages.iter().any(|stage| stage.is_observed) {
            return Ok(Some("its format, which knew no search and no `may_fail`".to_owned()));
        } else if layout.pipeline.aliases.len() != record.aliases.len() {
            return Ok(Some("the links among the manifests".to_owned()));
        } else if let Some(difference) = super::environments::difference(seal, &layout.recipes)? {
            return Ok(Some(difference));
        }
        let name = axes_name(seal, layout)?;
        let mut derivation = Derivation {
            layout,
            expansions: self.expansions.remove(&name).unwrap_or_default(),
            seal,
            withheld: &checked.withheld,
            trusted: Vec::new(),
            stated: seal
                .plan
                .tasks
                .iter_enumerated()
                .map(|(id, sealed)| (sealed.task.name.as_str(), id))
                .collect(),
        };
        // First, or a task that refers to many run-time stages would be resolved again for each.
        for sealed in seal.plan.tasks.iter().filter(|sealed| !sealed.task.axes.is_empty()) {
            if let Some(Named::Stage(stage)) = layout.find(&sealed.task.stage) {
                derivation.expand(stage)?;
            }
        }
        let Some(end) = derivation.find(&record.stage)? else {
            return Ok(Some("the seal's name".to_owned()));
        };
        let (plan, _) = SealedPlan::gather(&mut derivation, end, self.params.clone(), self.sources.clone())?;
        let difference = plan.difference(&seal.plan, record.format);
        if difference.is_none() && !derivation.trusted.is_empty() {
            let note = |stage| {
                format!(
                    "an axis of `{stage}` comes from held-out data that is not here, so its values are taken on trust"
                )
            };
            checked.notes.extend(derivation.trusted.into_iter().map(note));
        } else if difference.is_none() {
            self.expansions.insert(name, derivation.expansions);
        }
        Ok(difference)
    }
}

/// Resolves only the tasks that one seal needs. Their files, probes and results are the seal's word.
struct Derivation<'a> {
    layout: &'a Layout,
    expansions: Expansions,
    seal: &'a Seal,
    stated: HashMap<&'a str, TaskId>,
    withheld: &'a HashSet<Node>,
    /// The stages with an axis that is withheld.
    trusted: Vec<String>,
}

impl Derivation<'_> {
    fn find(&mut self, name: &str) -> Result<Option<TaskId>> {
        let Ok(stage) = self.layout.stage_of(name) else { return Ok(None) };
        self.expand(stage)?;
        let resolver = self.resolver();
        let tasks =
            resolver.cells(stage).and_then(|cells| resolver.select(name, cells).ok()).unwrap_or_default();
        Ok(tasks.into_iter().find(|task| resolver.task_name(*task) == name))
    }

    /// Takes what became of some tasks from the seal's receipts.
    fn observe(&mut self, group: GroupId) -> Result<()> {
        for &id in self.expansions.group(group).iter() {
            let name = self.resolver().task_name(id);
            let stated = self.stated.get(name.as_str());
            let stated = *stated.ok_or_else(|| Error::usage(format!("it has no result of {name}")))?;
            let outcome = self.seal.receipts[stated].outcome(self.seal.record.receipts[stated.index()].1);
            let stage = &self.layout.stages[self.resolver().position(id).0];
            let observed = observe(&self.seal.store, stage, &self.seal.plan.tasks[stated].task, &outcome);
            self.expansions
                .observe(id, observed.map_err(|error| error.about(name).caused_by(Cause::Damage))?);
        }
        Ok(())
    }

    /// The run-time stage that something waits for. With none, what it waited for is known now.
    fn awaited(&mut self, blocked: Blocked) -> Result<Option<StageId>> {
        match blocked {
            Blocked::Axes(stage) => Ok(Some(stage)),
            Blocked::Results(group) => self.observe(group).map(|()| None),
            Blocked::Invalid(error) => Err(self.layout.report(error)),
            Blocked::Postponed => Err(Error::usage("a task reads a value that is never known")),
        }
    }

    fn expand(&mut self, stage: StageId) -> Result<()> {
        let mut ahead = IndexSet::from([stage]);
        while let Some(&stage) = ahead.last() {
            if self.resolver().cells(stage).is_some() {
                ahead.pop();
                continue;
            }
            match self.resolver().axis_links(stage) {
                Ok(links) => {
                    let axes = self.layout.stages[stage].matrix.run_time_names().zip(&links);
                    let values: Vec<Vec<Value>> =
                        axes.map(|(axis, link)| self.axis(stage, axis, link)).try_collect()?;
                    let expanded = self.expansions.expand(self.layout, stage, links, &values);
                    expanded.map_err(|error| self.layout.report(error))?;
                }
                Err(blocked) => {
                    if self.awaited(blocked)?.is_some_and(|stage| !ahead.insert(stage)) {
                        return Err(Error::usage("its stages form a cycle"));
                    }
                }
            }
        }
        Ok(())
    }

    fn axis(&mut self, stage: StageId, axis: &str, link: &Link) -> Result<Vec<Value>> {
        let origin = match &link.origin {
            Origin::Output(maker, output) => {
                let name = self.resolver().task_name(*maker);
                let absent = || Error::usage(format!("it has no result of {name}, which gives an axis"));
                Origin::Output(*self.stated.get(name.as_str()).ok_or_else(absent)?, output.clone())
            }
            source => source.clone(),
        };
        let store = &self.seal.store;
        let node = follow(store, &self.layout.sources, self.seal.origin(&origin)?, &link.steps)?;
        let is_withheld = self.withheld.contains(&node);
        if !is_withheld && !node.is_tree() && store.open_object(&node).is_err() {
            return Err(Error::usage(format!("it lacks the file that gives the axis `{axis}`")));
        } else if !is_withheld {
            return axis_values(store, &node, || Ok(store.read(&node)?));
        }
        let name = self.layout.name(Named::Stage(stage));
        self.trusted.push(name.to_owned());
        let cells = self
            .seal
            .plan
            .tasks
            .iter()
            .filter(|sealed| sealed.task.stage == name)
            .flat_map(|sealed| &sealed.task.cell);
        let values = cells.filter(|(other, _)| other == axis).map(|(_, value)| value).unique();
        values.map(|value| Value::parse_json(value.as_bytes()).map_err(Error::damage)).collect()
    }
}

impl Upstream for Derivation<'_> {
    fn task(&mut self, id: TaskId) -> Result<SealedTask> {
        let mut task = loop {
            match resolve_task(self.resolver(), id) {
                Ok(task) => break task,
                Err(blocked) => self.awaited(blocked)?.map_or(Ok(()), |stage| self.expand(stage))?,
            }
        };
        if self.seal.record.format == 1 {
            // That format did not say why a stage that it refers to is empty.
            let stage = self.resolver().position(id).0;
            task.axes.truncate(self.layout.stages[stage].matrix.run_time_names().count());
        }
        let stated = self.stated.get(task.name.as_str()).map(|id| &self.seal.plan.tasks[*id]);
        let files = stated.map(|stated| stated.files.clone()).unwrap_or_default();
        let probes = stated.map(|stated| stated.probes.clone()).unwrap_or_default();
        Ok(SealedTask { task: task.into(), files, probes })
    }

    fn root(&self, origin: &Origin) -> Result<Node> {
        self.seal.origin(origin)
    }

    fn resolver(&self) -> Resolver<'_> {
        Resolver::new(self.layout, &self.expansions)
    }
}
