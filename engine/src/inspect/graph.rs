//! `pipe graph`: the stages and sources, and what needs what.

use crate::plan::{Link, Named, Plan, Sources, StageId, TaskId, Vertex, graph, written};
use crate::seal::SealedPlan;
use crate::{Project, Request, Result};
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use serde::Serialize;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Drawing {
    pub nodes: Vec<Shape>,
    pub edges: Vec<Edge>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Shape {
    pub name: String,
    /// `source`, `stage` or `seal`.
    pub kind: &'static str,
    pub tasks: usize,
}

/// Between places in `nodes`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Edge {
    pub from: usize,
    pub to: usize,
    /// Whether it is only an order, and carries no data.
    pub after: bool,
}

/// A stage or source, by its name and kind.
type Label<'a> = (&'a str, &'static str);

fn stage_label(name: &str, is_seal: bool) -> Label<'_> {
    (name, if is_seal { "seal" } else { "stage" })
}

fn origin_label<'a>(
    link: &Link,
    sources: &'a Sources,
    maker: impl Fn(TaskId) -> Label<'a>,
) -> Option<Label<'a>> {
    link.task().map(maker).or_else(|| Some((sources[link.origin.source()?].name.as_str(), "source")))
}

#[derive(Default)]
struct Sketch<'a> {
    nodes: IndexMap<&'a str, Shape>,
    edges: IndexSet<Edge>,
}

impl<'a> Sketch<'a> {
    fn place(&mut self, (name, kind): Label<'a>) -> usize {
        let entry = self.nodes.entry(name);
        let place = entry.index();
        entry.or_insert_with(|| Shape { name: name.to_owned(), kind, tasks: 0 });
        place
    }

    fn add_task(&mut self, stage: Label<'a>, reads: Vec<Label<'a>>, after: Vec<Label<'a>>) {
        let needs =
            reads.into_iter().map(|label| (label, false)).chain(after.into_iter().map(|label| (label, true)));
        let needs: Vec<(usize, bool)> = needs.map(|(label, after)| (self.place(label), after)).collect();
        let to = self.place(stage);
        self.nodes[to].tasks += 1;
        self.edges.extend(needs.into_iter().map(|(from, after)| Edge { from, to, after }));
    }

    fn into_drawing(self) -> Drawing {
        Drawing { nodes: self.nodes.into_values().collect(), edges: self.edges.into_iter().collect() }
    }
}

impl Drawing {
    pub(crate) fn of(plan: &SealedPlan) -> Self {
        let label = |id: TaskId| stage_label(&plan.tasks[id].task.stage, plan.tasks[id].task.is_seal());
        let stages = |group: &Vec<TaskId>| group.iter().copied().map(label).unique().collect_vec();
        let (mut sketch, groups) = (Sketch::default(), plan.groups.iter().map(stages).collect_vec());
        for (id, sealed) in plan.tasks.iter_enumerated() {
            let reads = sealed.task.links().filter_map(|link| origin_label(link, &plan.sources, label));
            let after = sealed.task.after.iter().flat_map(|group| &groups[group.index()]).copied();
            sketch.add_task(label(id), reads.collect(), after.collect());
        }
        sketch.into_drawing()
    }
}

impl Project {
    pub fn graph(&self, request: &Request) -> Result<Drawing> {
        let plan = Plan::resolve(self, request)?;
        let needed = graph::upstream(&plan, graph::ends(&plan, &request.targets)?);
        let label = |vertex| stage_label(plan.stage_name(vertex), plan.layout.is_seal(plan.stage(vertex)));
        let mut sketch = Sketch::default();
        for member in plan.all_members().filter(|member| needed[*member]) {
            let origin = |link| origin_label(link, &plan.layout.sources, |maker| label(Vertex::Task(maker)));
            let (mut reads, mut after) =
                (graph::links(&plan, member).filter_map(origin).collect_vec(), Vec::new());
            for need in graph::needs(&plan, member) {
                match need {
                    Vertex::Group(_) => after.push(label(need)),
                    Vertex::Axes(stage) if comes_only_after(&plan, member, stage)? => after.push(label(need)),
                    Vertex::Axes(_) => reads.push(label(need)),
                    Vertex::Task(_) => {}
                }
            }
            sketch.add_task(label(member), reads, after);
        }
        Ok(sketch.into_drawing())
    }
}

fn comes_only_after(plan: &Plan, member: Vertex, earlier: StageId) -> Result<bool> {
    let written =
        written::stage(&plan.layout, plan.stage(member)).map_err(|error| plan.layout.report(error))?;
    Ok(written.after.contains(&Named::Stage(earlier)) && !written.reads.contains(&Named::Stage(earlier)))
}
