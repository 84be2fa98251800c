//! A seal's stages, as a graph and as a list.

use super::provenance::Rows;
use super::words::clipped;
use crate::seal::SealedPlan;
use crate::{Drawing, Result};
use indexmap::IndexMap;
use pipe_chart::{Graph, GraphEdge, GraphNode, counted};
use serde::Serialize;

#[derive(Serialize)]
pub(super) struct Stage<'a> {
    name: &'a str,
    tasks: usize,
    /// Of its first task, as `action` is.
    about: &'a str,
    action: String,
}

/// As SVG.
pub(super) fn graph(plan: &SealedPlan) -> String {
    let Drawing { nodes, edges } = Drawing::of(plan);
    let nodes = nodes.into_iter().map(|shape| GraphNode {
        name: shape.name,
        detail: match shape.tasks {
            2.. => counted(shape.tasks, "task"),
            _ if shape.kind == "stage" => String::new(),
            _ => shape.kind.to_owned(),
        },
        class: shape.kind.to_owned(),
        ..GraphNode::default()
    });
    let edges =
        edges.into_iter().map(|edge| GraphEdge { from: edge.from, to: edge.to, is_dashed: edge.after });
    Graph { nodes: nodes.collect(), edges: edges.collect() }.svg()
}

pub(super) fn list(plan: &SealedPlan) -> Result<Rows<Stage<'_>>> {
    let mut stages = IndexMap::<&str, Stage>::new();
    for task in plan.tasks.iter().map(|sealed| &sealed.task) {
        let first = || Stage {
            name: &task.stage,
            tasks: 0,
            about: &task.about,
            action: clipped(&task.action.describe(), 200),
        };
        stages.entry(&task.stage).or_insert_with(first).tasks += 1;
    }
    Rows::of(stages.into_values(), Ok)
}
