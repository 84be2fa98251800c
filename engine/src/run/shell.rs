//! `pipe shell`: a task's world, with nothing recorded.

use super::walk::Turn;
use super::{Observer, Purpose, Request, Walk};
use crate::bind::InPlace;
use crate::execute::{Host, Job, Local, shell};
use crate::plan::Plan;
use crate::{Error, Project, Result};
use pipe_store::Access;
use std::ffi::OsString;
use std::sync::Arc;

impl Project {
    /// Runs `command`, or bash, in the world of the request's one target. Gives its exit status.
    pub fn shell(&self, request: &Request, command: &[OsString], observe: Observer) -> Result<i32> {
        let (plan, store) =
            (Plan::resolve(self, &request.file, &request.overrides)?, self.open(Access::Write)?);
        let host = Arc::new(Host::new(self, store.clone(), &plan.sources, None)?);
        let mut walk = Walk::new(plan, store, request, Purpose::Look, observe)?;
        walk.begin()?;
        while let Some((_, turn)) = walk.next() {
            if let Turn::Broken(error) = turn {
                return Err(error);
            }
        }
        let name = request.targets.first().map_or("", String::as_str);
        let [index] = walk.plan.select(name)?[..] else {
            return Err(Error::usage(format!("`{name}` is not one task"))
                .hint(format!("name a cell, as in `{name}[axis=value]`")));
        };
        let (task, mut inputs) = (walk.plan.tasks[index].clone(), Vec::new());
        if let Some(need) =
            task.links().filter_map(|link| link.task()).find(|&need| walk.done(need).is_none())
        {
            let need = &walk.plan.tasks[need].name;
            return Err(
                Error::usage(format!("`{name}` needs `{need}`, which has no result")).hint("run that first")
            );
        }
        for (_, link) in task.staged() {
            if link.holdout().is_some() {
                return Err(Error::refused(format!("`{name}` reads a holdout, which only a run may open")));
            }
            inputs.push(walk.node(link)?.map_err(Error::usage)?);
        }
        let bound =
            crate::bind::Bound { files: walk.binder.files(&walk.plan, index)?, probes: Vec::new(), inputs };
        let in_place =
            task.staged().map(|(_, link)| InPlace::of(&self.root, &walk.plan.sources, link)).collect();
        let lease = Local::new(host.clone(), None)?
            .lease(&task)?
            .ok_or_else(|| Error::failure("every GPU is in use"))?;
        tracing::info!("the task would run: {}", task.action.describe());
        shell(
            &host,
            &Job { key: pipe_store::Key::of(&crate::bind::parts(&task, &bound)), task, bound, in_place },
            &lease,
            command,
        )
    }
}
