//! The part of a plan that a seal holds, and gathering it. A run and the checker gather alike.

use crate::bind::Files;
use crate::plan::{GroupId, Hold, Link, Origin, Resolver, Source, SourceId, Task, TaskId, Vertex};
use crate::{Error, Result, stored};
use foldhash::HashMap;
use index_vec::IndexVec;
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use pipe_store::Node;
use serde_json::json;
use std::rc::Rc;
use std::sync::Arc;

/// A seal's task and all upstream of it, each after those that it needs. Its ids are its own.
#[derive(Clone, Debug)]
pub(crate) struct SealedPlan {
    /// As Python's JSON.
    pub params: Rc<str>,
    pub sources: Rc<IndexVec<SourceId, Source>>,
    pub roots: IndexMap<Origin, Node>,
    pub held: Vec<Hold>,
    pub groups: IndexVec<GroupId, Vec<TaskId>>,
    pub tasks: IndexVec<TaskId, SealedTask>,
}

#[derive(Clone, Debug)]
pub(crate) struct SealedTask {
    pub task: Arc<Task>,
    pub files: Files,
    pub probes: Vec<String>,
}

/// A pipeline's tasks: those that a run has finished, or those that a seal's manifests give.
pub(super) trait Upstream {
    fn task(&mut self, id: TaskId) -> Result<SealedTask>;

    fn root(&self, origin: &Origin) -> Result<Node>;

    fn resolver(&self) -> Resolver<'_>;
}

/// `end` and all that it needs, each after those that it needs, whatever order they ran in.
fn in_order(upstream: &mut dyn Upstream, end: TaskId) -> Result<IndexMap<TaskId, SealedTask>> {
    enum Visit {
        Enter(Vertex),
        Leave(Vertex, Option<SealedTask>),
    }
    let (mut order, mut ahead) = (IndexMap::new(), vec![Visit::Enter(Vertex::Task(end))]);
    let mut is_left = HashMap::<Vertex, bool>::default();
    while let Some(visit) = ahead.pop() {
        let vertex = match visit {
            Visit::Enter(vertex) => vertex,
            Visit::Leave(vertex, sealed) => {
                is_left.insert(vertex, true);
                if let (Vertex::Task(id), Some(sealed)) = (vertex, sealed) {
                    order.insert(id, sealed);
                }
                continue;
            }
        };
        match is_left.get(&vertex) {
            Some(true) => continue,
            Some(false) => return Err(Error::usage("its stages form a cycle")),
            None => is_left.insert(vertex, false),
        };
        let (mut needs, mut sealed) = (Vec::new(), None);
        match vertex {
            Vertex::Task(id) => {
                let task = &sealed.insert(upstream.task(id)?).task;
                needs.extend(task.links().filter_map(Link::task).map(Vertex::Task));
                needs.extend(task.after.iter().copied().map(Vertex::Group));
            }
            Vertex::Group(group) => {
                needs.extend(upstream.resolver().expansions.group(group).iter().copied().map(Vertex::Task));
            }
            Vertex::Axes(_) => {}
        }
        ahead.push(Visit::Leave(vertex, sealed));
        ahead.extend(needs.into_iter().rev().map(Visit::Enter));
    }
    Ok(order)
}

impl SealedPlan {
    /// Gives the pipeline's own id of each task too.
    pub(super) fn gather(
        upstream: &mut dyn Upstream,
        end: TaskId,
        params: Rc<str>,
        sources: Rc<IndexVec<SourceId, Source>>,
    ) -> Result<(Self, Vec<TaskId>)> {
        let order = in_order(upstream, end)?;
        let place =
            |id: &TaskId| TaskId::new(order.get_index_of(id).expect("all that is needed is in order"));
        let resolver = upstream.resolver();
        let (mut roots, mut groups, mut held) = (IndexMap::new(), IndexSet::new(), Vec::new());
        let mut tasks = IndexVec::with_capacity(order.len());
        for (id, sealed) in &order {
            let mut task = Task::clone(&sealed.task);
            task.after.iter_mut().for_each(|group| *group = GroupId::new(groups.insert_full(*group).0));
            for link in task.links_mut() {
                match &mut link.origin {
                    Origin::Output(maker, _) => *maker = place(maker),
                    source => drop(roots.insert(source.clone(), upstream.root(source)?)),
                }
            }
            for output in &task.outputs {
                let own = || Origin::Output(place(id), output.name.clone());
                let holds = resolver.holds(&Origin::Output(*id, output.name.clone()));
                held.extend(holds.map(|hold| Hold { origin: own(), ..hold.clone() }));
            }
            tasks.push(SealedTask { task: Arc::new(task), ..sealed.clone() });
        }
        held.extend(roots.keys().flat_map(|origin| resolver.holds(origin)).cloned());
        let members = |group| resolver.expansions.group(group).iter().map(place).collect();
        let groups = groups.into_iter().map(members).collect();
        Ok((Self { params, sources, roots, held, groups, tasks }, order.keys().copied().collect()))
    }

    /// Whether every id in it is one of its own, and each task follows those that it needs.
    pub(super) fn is_well_formed(&self) -> bool {
        let is_source = |source: SourceId| source < self.sources.next_idx();
        let is_before = |origin: &Origin, end: TaskId| match origin {
            Origin::Output(maker, _) => *maker < end,
            Origin::Source(source) | Origin::Holdout(source) => is_source(*source),
        };
        let lasts: IndexVec<GroupId, Option<TaskId>> =
            self.groups.iter().map(|g| g.iter().copied().max()).collect();
        let follows_needs = |(id, sealed): (TaskId, &SealedTask)| {
            let is_sound =
                |link: &Link| is_before(&link.origin, id) && link.holdout().is_none_or(|(s, _)| is_source(s));
            sealed.task.links().all(is_sound)
                && sealed
                    .task
                    .after
                    .iter()
                    .all(|group| lasts.get(*group).is_some_and(|last| *last < Some(id)))
        };
        let end = self.tasks.next_idx();
        self.tasks.last().is_some_and(|last| last.task.is_seal())
            && self.tasks.iter_enumerated().all(follows_needs)
            && lasts.iter().all(|last| *last < Some(end))
            && self.roots.keys().all(|origin| is_before(origin, TaskId::new(0)))
            && self.held.iter().all(|hold| is_source(hold.source) && is_before(&hold.origin, end))
    }

    /// The seal's own task.
    pub fn own(&self) -> &Task {
        &self.tasks[self.tasks.last_idx()].task
    }

    /// Each source and holdout that it reads, by its name in a reference.
    pub fn named_roots(&self) -> impl Iterator<Item = (String, Node)> {
        self.roots.iter().filter_map(|(origin, node)| {
            let name = &self.sources[origin.source()?].name;
            Some((
                if matches!(origin, Origin::Holdout(_)) { format!("{name}.holdout") } else { name.clone() },
                *node,
            ))
        })
    }

    fn after(&self, task: &Task) -> Vec<TaskId> {
        task.after.iter().flat_map(|group| &self.groups[*group]).copied().collect()
    }

    /// The first thing in which a stated plan of some `format` differs from this one.
    pub(super) fn difference(&self, stated: &Self, format: u32) -> Option<String> {
        for (ours, theirs) in self.tasks.iter().zip(&stated.tasks) {
            let mut theirs_as_ours = Task::clone(&theirs.task);
            if format == 1 && self.after(&ours.task) == stated.after(&theirs.task) {
                theirs_as_ours.after.clone_from(&ours.task.after);
            }
            if *ours.task != theirs_as_ours {
                let [ours, theirs] =
                    [Task::clone(&ours.task), theirs_as_ours].map(|task| json!(stored::Task::from(task)));
                let fields = ours.as_object().into_iter().flatten();
                let differing = fields.filter(|(name, value)| theirs[name] != **value).map(|(name, _)| name);
                return Some(format!("`{}` of the task {}", differing.format("`, `"), ours["name"]));
            } else if (&ours.files, &ours.probes) != (&theirs.files, &theirs.probes) {
                return Some(format!("the files or probes of {}", ours.task.name));
            }
        }
        let holds = |plan: &Self| plan.held.iter().cloned().counts();
        let checks = [
            (self.tasks.len() == stated.tasks.len(), "the number of tasks"),
            (format == 1 || self.groups == stated.groups, "what `after` names"),
            (self.params == stated.params, "the parameters"),
            (self.sources == stated.sources, "the sources"),
            (self.roots == stated.roots, "the sources that are read"),
            (holds(self) == holds(stated), "what is held out"),
        ];
        checks.into_iter().find(|(same, _)| !same).map(|(_, what)| what.to_owned())
    }
}
