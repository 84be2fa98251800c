//! The graph of a plan: what needs what, cycles, default targets, and how much work lies beyond each task.

use super::links::{params_of, reference};
use super::{Blocked, Link, Named, Plan, Planned, StageId, TaskId, Vertex, VertexMap};
use crate::Result;
use crate::manifest::ManifestError;
use index_vec::{IndexVec, index_vec};
use itertools::Itertools;
use petgraph::algo::{astar, kosaraju_scc, toposort};
use petgraph::graph::{DiGraph, NodeIndex};

/// The links of a task, or those that an outline is sure of.
pub(crate) fn links(plan: &Plan, vertex: Vertex) -> impl Iterator<Item = &Link> {
    let task = if let Vertex::Task(id) = vertex { plan.task(id) } else { None };
    let outlined = plan.outline(vertex).into_iter().flat_map(|outline| &outline.links);
    task.into_iter().flat_map(|task| task.links()).chain(outlined)
}

/// What a vertex is known to need, some of it perhaps twice.
pub(crate) fn needs(plan: &Plan, vertex: Vertex) -> Vec<Vertex> {
    if let Vertex::Task(id) = vertex
        && let Planned::Task(_, needs) = &plan.tasks[id]
    {
        return needs.to_vec();
    }
    let mut needs: Vec<Vertex> = links(plan, vertex).filter_map(Link::task).map(Vertex::Task).collect();
    if let Some(outline) = plan.outline(vertex) {
        needs.extend(outline.after.iter().copied().map(Vertex::Group));
        needs.extend(outline.awaited());
    }
    if let Vertex::Group(group) = vertex {
        needs.extend(plan.group(group).iter().copied().map(Vertex::Task));
    }
    needs
}

/// `ends`, and all that they are known to need.
pub(crate) fn upstream(plan: &Plan, mut ends: Vec<Vertex>) -> VertexMap<bool> {
    let mut needed = VertexMap::default();
    while let Some(vertex) = ends.pop() {
        if !std::mem::replace(&mut needed[vertex], true) {
            ends.extend(needs(plan, vertex));
        }
    }
    needed
}

/// Whether any of these reads a holdout, or anything that was made from one, as far as is known. To come
/// `after` a task is not to read it.
pub(crate) fn is_downstream_of_holdout(plan: &Plan, mut ahead: Vec<Vertex>) -> bool {
    let mut seen = foldhash::HashSet::default();
    while let Some(vertex) = ahead.pop() {
        if !seen.insert(vertex) {
            continue;
        } else if links(plan, vertex).any(|link| link.holdout().is_some()) {
            return true;
        }
        ahead.extend(links(plan, vertex).filter_map(Link::task).map(Vertex::Task));
    }
    false
}

/// The members that the targets pick out. With no target, those of the seals, and of the stages that nothing refers to.
pub(crate) fn ends(plan: &Plan, targets: &[String]) -> Result<Vec<Vertex>> {
    if targets.is_empty() {
        return Ok(unreferred(plan)?.flat_map(|stage| plan.certain_members(stage)).collect());
    }
    targets.iter().map(|target| plan.select(target)).flatten_ok().collect()
}

fn unreferred(plan: &Plan) -> Result<impl Iterator<Item = StageId>> {
    let mut referred: IndexVec<StageId, bool> = index_vec![false; plan.layout.stages.len()];
    for stage in plan.layout.stages.indices() {
        for need in plan.members(stage).flat_map(|member| needs(plan, member)) {
            let other = plan.stage(need);
            // Or a stage that came after one cell of a seal would hide the others.
            referred[other] |= other != stage && !plan.layout.is_seal(other);
        }
    }
    for stage in source_stages(plan.resolver()).map_err(|error| plan.layout.report(error))? {
        referred[stage] = true;
    }
    Ok(referred.into_iter_enumerated().filter(|(_, referred)| !referred).map(|(stage, _)| stage))
}

/// The stages that sources refer to. A source's default counts when it is bound to something else, too.
pub(crate) fn source_stages(resolver: super::Resolver) -> Result<Vec<StageId>, ManifestError> {
    let (layout, mut stages) = (resolver.layout, Vec::new());
    for source in layout.sources.indices() {
        let declared = layout.declared(Named::Source(source));
        if let Some(item) = declared.item.get("stage") {
            let name = reference(item, &params_of(&declared.namespace))?.name;
            if let Some(Named::Stage(stage)) =
                layout.find(&[declared.namespace.prefix.as_str(), &name].concat())
            {
                stages.push(stage);
            }
        }
        match resolver.behind(source, 0) {
            Ok(target) => {
                let tasks =
                    target.into_iter().flat_map(|target| target.items).filter_map(|item| item.link.task());
                stages.extend(tasks.map(|task| resolver.position(task).0));
            }
            Err(Blocked::Axes(stage)) => stages.push(stage),
            Err(Blocked::Results(group)) => stages.push(resolver.expansions.group_stage(group)),
            Err(Blocked::Postponed) => {}
            Err(Blocked::Invalid(error)) => return Err(error),
        }
    }
    Ok(stages)
}

/// An edge leads from each vertex to those that need it.
fn graph(plan: &Plan) -> DiGraph<Vertex, ()> {
    let mut graph = DiGraph::with_capacity(plan.task_count(), plan.task_count());
    let mut nodes = VertexMap::<Option<NodeIndex>>::default();
    plan.all_members().for_each(|member| nodes[member] = Some(graph.add_node(member)));
    let mut next = 0;
    while next < graph.node_count() {
        let node = NodeIndex::new(next);
        for need in needs(plan, graph[node]) {
            let needed = *nodes[need].get_or_insert_with(|| graph.add_node(need));
            graph.add_edge(needed, node, ());
        }
        next += 1;
    }
    graph
}

pub(crate) fn check_cycles(plan: &Plan) -> Result<()> {
    // Most manifests declare a stage after those that it reads.
    let needs_only_earlier = |(id, planned): (TaskId, &Planned)| match planned {
        Planned::Task(_, needs) => {
            needs.iter().all(|need| matches!(need, Vertex::Task(other) if *other < id))
        }
        Planned::Outline(_) => false,
    };
    if plan.unexpanded.is_empty() && plan.tasks.iter_enumerated().all(needs_only_earlier) {
        return Ok(());
    }
    let graph = graph(plan);
    let Err(found) = toposort(&graph, None) else { return Ok(()) };
    let is_cycle = |nodes: &Vec<NodeIndex>| nodes.len() > 1 || graph.contains_edge(nodes[0], nodes[0]);
    let cycle = kosaraju_scc(&graph).into_iter().find(is_cycle);
    let start = cycle.and_then(|nodes| nodes.into_iter().min()).unwrap_or(found.node_id());
    let (_, path) =
        astar(&graph, start, |node| graph.contains_edge(node, start), |_| 1, |_| 0).unwrap_or_default();
    let vertices = path.iter().chain([&start]).map(|node| graph[*node]);
    let names =
        vertices.filter(|vertex| !matches!(vertex, Vertex::Group(_))).map(|v| plan.name(v)).join(" → ");
    let span = plan.layout.declared(Named::Stage(plan.stage(graph[start]))).span;
    let error = ManifestError::new(span, format!("these stages form a cycle: {names}"));
    Err(plan.layout.report(error.hint("remove one of the references or `after` entries along it")))
}

/// For each vertex, the number of tasks on the longest path that starts with it. Those that come later have 0.
pub(crate) fn heights(plan: &Plan) -> VertexMap<u32> {
    let (graph, mut heights) = (graph(plan), VertexMap::default());
    for node in toposort(&graph, None).unwrap_or_default().into_iter().rev() {
        let beyond = graph.neighbors(node).map(|next| heights[graph[next]]).max().unwrap_or(0);
        heights[graph[node]] = beyond + u32::from(!matches!(graph[node], Vertex::Group(_)));
    }
    heights
}
