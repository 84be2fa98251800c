//! The graph of tasks: cycles, targets, and how much work lies beyond each task.

use super::{Link, Named, Plan};
use crate::language::{Reference, suggest};
use crate::manifest::{ManifestError, Role, Span};
use crate::{Error, Result};
use itertools::Itertools;
use petgraph::algo::{astar, kosaraju_scc, toposort};
use petgraph::graph::{DiGraph, NodeIndex};

impl Plan<'_> {
    /// An edge leads from each task to those that need it.
    fn graph(&self) -> DiGraph<(), ()> {
        let mut graph = DiGraph::with_capacity(self.tasks.len(), self.tasks.len());
        for _ in &self.tasks {
            graph.add_node(());
        }
        for (index, task) in self.tasks.iter().enumerate().filter(|(index, _)| !self.is_expanded(*index)) {
            graph.extend_with_edges(task.needs().map(|need| (need as u32, index as u32)));
        }
        graph
    }

    pub(super) fn check_cycles(&self) -> Result<(), ManifestError> {
        let graph = self.graph();
        let Err(found) = toposort(&graph, None) else { return Ok(()) };
        let group = kosaraju_scc(&graph)
            .into_iter()
            .find(|group| group.len() > 1 || graph.contains_edge(group[0], group[0]));
        let start = group.and_then(|group| group.into_iter().min()).unwrap_or(found.node_id());
        let (_, path) =
            astar(&graph, start, |node| graph.contains_edge(node, start), |_| 1, |_| 0).unwrap_or_default();
        let names = path.iter().chain([&start]).map(|node| &self.tasks[node.index()].name).join(" → ");
        let error = ManifestError::new(
            self.pipeline.declared[self.cells[start.index()].0].span,
            format!("these stages form a cycle: {names}"),
        );
        Err(error.hint("remove one of the references or `after` entries along it"))
    }

    /// For each task, the number of tasks on the longest path that starts with it.
    pub fn heights(&self) -> Vec<u32> {
        let (graph, mut heights) = (self.graph(), vec![1; self.tasks.len()]);
        for node in toposort(&graph, None).unwrap_or_default().into_iter().rev() {
            let beyond = graph.neighbors(node).map(|next: NodeIndex| heights[next.index()]).max();
            heights[node.index()] += beyond.unwrap_or(0);
        }
        heights
    }

    /// For each task, whether the targets need it. With none, the stages that nothing refers to.
    pub fn needed(&self, targets: &[String]) -> Result<Vec<bool>> {
        let ends = match targets {
            [] => self.unreferred(),
            names => names.iter().map(|name| self.select(name)).flatten_ok().try_collect()?,
        };
        Ok(self.upstream(ends))
    }

    /// For each task, whether it is one of `ends` or needed by one.
    pub fn upstream(&self, mut ends: Vec<usize>) -> Vec<bool> {
        let mut needed = vec![false; self.tasks.len()];
        while let Some(task) = ends.pop() {
            if !std::mem::replace(&mut needed[task], true) {
                ends.extend(self.tasks[task].needs());
            }
        }
        needed
    }

    fn unreferred(&self) -> Vec<usize> {
        let mut referred = vec![false; self.named.len()];
        for (index, task) in self.tasks.iter().enumerate().filter(|(index, _)| !self.is_expanded(*index)) {
            for stage in
                task.needs().map(|need| self.cells[need].0).filter(|stage| *stage != self.cells[index].0)
            {
                referred[stage] = true;
            }
        }
        // A source's default stays referred to when the source is bound to something else.
        for (index, declared) in
            self.pipeline.declared.values().enumerate().filter(|(_, d)| d.role == Role::Source)
        {
            let own =
                declared.item.get("stage").and_then(|item| self.reference(item, &self.scope(index, 0)).ok());
            let own = own
                .and_then(|reference| self.lookup(&reference.name, &declared.namespace, declared.span).ok());
            let behind = self.behind(index, 0).into_iter().flatten().flat_map(|target| target.items);
            for stage in
                behind.filter_map(|item| Link::task(&item.link)).map(|task| self.cells[task].0).chain(own)
            {
                referred[stage] = true;
            }
        }
        (0..self.tasks.len())
            .filter(|&task| !referred[self.cells[task].0] && !self.is_expanded(task))
            .collect()
    }

    /// The tasks that a stage's or task's name, or some of a cell's values, pick out.
    pub fn select(&self, name: &str) -> Result<Vec<usize>> {
        let stage = name.split('[').next().unwrap_or_default();
        let Some(Named::Stage(cells)) =
            self.pipeline.declared.get_index_of(stage).map(|index| &self.named[index])
        else {
            let stages =
                self.pipeline.declared.iter().filter(|(_, d)| d.role == Role::Stage).map(|(name, _)| name);
            return Err(Error::usage(format!("unknown stage `{stage}`")).hint(suggest(stage, stages)));
        };
        if let Some(task) =
            (cells.first..cells.first + cells.count()).find(|&task| self.tasks[task].name == name)
        {
            return Ok(vec![task]);
        }
        let reference = Reference::parse(name).map_err(|why| Error::usage(format!("`{name}`: {why}")))?;
        let span: Span = self.pipeline.declared[stage].span;
        let chosen =
            cells.select(&reference.cell, span).map_err(|error| self.pipeline.texts.report(error))?;
        Ok(chosen.into_iter().map(|cell| cells.first + cell).collect())
    }
}
