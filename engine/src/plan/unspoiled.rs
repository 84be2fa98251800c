//! Keeping holdouts from tasks that are tried many times, or whose failures are dropped: either would choose
//! by the holdout, and so spoil it.

use super::{Link, Plan, Task, Vertex, VertexMap, graph};
use crate::{Error, Result};

/// The vertices that are known to have no holdout upstream.
#[derive(Default)]
pub(crate) struct Unspoiled(VertexMap<bool>);

/// A rehearsal refuses what the real run would.
fn is_held_out(link: &Link) -> bool {
    link.holdout().is_some() || link.is_rehearsed()
}

impl Task {
    pub fn reads_holdout(&self) -> bool {
        self.links().any(is_held_out)
    }
}

impl Unspoiled {
    /// Checks as much as is known of what lies upstream. All is known once a task's turn has come.
    pub fn check(&mut self, plan: &Plan, vertex: Vertex) -> Result<()> {
        let stage = plan.stage(vertex);
        if !plan.layout.stages[stage].is_observed {
            return Ok(());
        }
        let task = if let Vertex::Task(id) = vertex { plan.task(id) } else { None };
        let may_fail = task.map_or_else(
            || plan.outline(vertex).is_some_and(|outline| outline.may_fail),
            |task| task.may_fail,
        );
        let (key, fix) = match (&plan.layout.stages[stage].search, may_fail) {
            (Some(_), _) => ("search", "search on validation data, and let a later stage test the best"),
            (None, true) => ("may_fail", "remove it: a failure on held-out data must count"),
            (None, false) => return Ok(()),
        };
        let mut ahead = vec![vertex];
        while let Some(next) = ahead.pop() {
            if std::mem::replace(&mut self.0[next], true) {
                continue;
            } else if graph::links(plan, next).any(is_held_out) {
                // Those on the way were marked before they were found clear.
                *self = Self::default();
                let error = Error::usage(format!(
                    "`{key}` is not allowed downstream of a holdout, and {} reads one",
                    plan.name(next)
                ));
                return Err(plan.layout.blame(plan.stage_name(vertex), key, error.hint(fix)));
            }
            ahead.extend(graph::needs(plan, next));
        }
        Ok(())
    }
}
