//! The view Now.

use crate::fields::Fields;
use crate::reply::Reply;
use indexmap::IndexMap;
use itertools::Itertools;
use pipe_chart::{Graph, GraphEdge, GraphNode};
use pipe_engine::{Activity, Drawing, Project, Request, Result, RunSummary, TaskState, TaskSummary};
use serde_json::{Value, json};
use std::collections::BTreeMap;

/// Reads a run's arguments.
pub type RequestOf = fn(&[String]) -> Option<Request>;

const MOST_RUNS: usize = 15;
const MOST_STAGES: usize = 200;
/// Of one stage.
const MOST_TASKS: usize = 60;
/// The curves of a larger run are left to Compare.
const MOST_FINISHED: usize = 200;

type Stages<'a> = IndexMap<&'a str, Vec<&'a TaskSummary>>;

pub fn answer(project: &Project, request_of: RequestOf, fields: &Fields) -> Result<Reply> {
    let Activity { runs, chosen, tasks, running } = project.activity(fields.get("run"))?;
    let Some(run) = chosen.map(|index| &runs[index]) else { return Reply::json(&json!({ "run": null })) };
    let mut notes = Vec::new();
    let drawing = drawing(project, request_of, run).unwrap_or_else(|error| {
        notes.push(format!("There is no graph, since the manifest cannot be read now: {}", error.full()));
        Drawing::default()
    });
    let mut stages: Stages = drawing.nodes.iter().map(|node| (node.name.as_str(), Vec::new())).collect();
    tasks.iter().for_each(|task| stages.entry(&task.stage).or_default().push(task));
    let is_small = drawing.nodes.len() <= MOST_STAGES;
    let svg = (is_small && !drawing.nodes.is_empty()).then(|| graph(&drawing, &stages).svg());
    stages.retain(|_, tasks| !tasks.is_empty());
    if !is_small || stages.len() > MOST_STAGES {
        let count = stages.len();
        notes.push(format!(
            "{count} stages are too many to draw. Up to {MOST_STAGES} are listed, the busy ones first."
        ));
        stages.sort_by_cached_key(|_, tasks| tasks.iter().map(|task| task.state).min());
    }
    let finished = tasks.iter().filter(|task| matches!(task.state, TaskState::Ran | TaskState::Reused));
    let finished = finished.filter_map(|task| task.key).collect_vec();
    Reply::json(&json!({
        "run": run,
        "runs": runs.iter().take(MOST_RUNS).collect_vec(),
        "more_runs": runs.len().saturating_sub(MOST_RUNS),
        "counts": counts(&tasks).into_iter().collect_vec(),
        "graph": { "svg": svg, "notes": notes },
        "stages": stages.iter().take(MOST_STAGES).map(|(name, tasks)| stage(name, tasks)).collect_vec(),
        "running": running,
        "finished": if finished.len() <= MOST_FINISHED { &finished[..] } else { &[] },
    }))
}

fn drawing(project: &Project, request_of: RequestOf, run: &RunSummary) -> Result<Drawing> {
    project.graph(&Request { file: run.manifest.clone(), ..request_of(&run.arguments).unwrap_or_default() })
}

/// The states that most want attention come first.
fn counts<'a>(tasks: impl IntoIterator<Item = &'a TaskSummary>) -> BTreeMap<TaskState, usize> {
    let mut counts = BTreeMap::new();
    tasks.into_iter().for_each(|task| *counts.entry(task.state).or_default() += task.count);
    counts
}

fn stage(name: &str, tasks: &[&TaskSummary]) -> Value {
    let shown = (0..tasks.len()).sorted_by_key(|&index| tasks[index].state).take(MOST_TASKS).sorted();
    let shown = shown.map(|index| tasks[index]).collect_vec();
    let total = |tasks: &[&TaskSummary]| tasks.iter().map(|task| task.count).sum::<usize>();
    json!({ "name": name, "tasks": shown, "more": total(tasks) - total(&shown) })
}

fn graph(drawing: &Drawing, stages: &Stages) -> Graph {
    let node = |name: &String, kind: &str| {
        let counts = counts(stages[name.as_str()].iter().copied());
        let mut said = counts.iter().map(|(state, count)| format!("{count} {}", state.word()));
        GraphNode {
            name: name.clone(),
            detail: if kind == "source" { kind.to_owned() } else { said.join(", ") },
            class: format!("{kind} {}", counts.keys().next().map_or("", |state| state.word())),
            shares: counts.iter().map(|(state, count)| (state.word(), *count)).collect(),
        }
    };
    Graph {
        nodes: drawing.nodes.iter().map(|shape| node(&shape.name, shape.kind)).collect(),
        edges: drawing
            .edges
            .iter()
            .map(|edge| GraphEdge { from: edge.from, to: edge.to, is_dashed: edge.after })
            .collect(),
    }
}
