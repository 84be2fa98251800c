//! `pipe shell`: a task's world, with no result recorded.

use super::walk::{Found, Turn};
use crate::execute::{Host, Local, Session, shell};
use crate::plan::{Vertex, graph};
use crate::{Error, Observer, Project, Request, Result};
use pipe_store::Access;
use std::ffi::OsString;
use std::sync::Arc;

impl Project {
    /// Runs `command`, or bash, in the world of the request's one target. Gives its exit status.
    pub fn shell(&self, request: &Request, command: &[OsString], observe: Observer) -> Result<i32> {
        self.enter(
            request,
            if command.is_empty() { Session::Bash } else { Session::Command(command) },
            observe,
        )
    }

    /// Runs the command of the request's one target on the terminal, with a copy of its resume folder. Gives
    /// its exit status.
    pub fn run_on_terminal(&self, request: &Request, observe: Observer) -> Result<i32> {
        self.enter(request, Session::Task, observe)
    }

    fn enter(&self, request: &Request, session: Session, observe: Observer) -> Result<i32> {
        let [name] = &request.targets[..] else { return Err(Error::usage("name the one task to open")) };
        let mut walk = self.look(request, Access::Write, observe)?;
        while let Some((_, turn)) = walk.next() {
            if let Turn::Broken(error) = turn {
                return Err(error);
            }
        }
        let [member] = walk.plan.select(name)?[..] else {
            let error = Error::usage(format!("`{name}` is not one task"));
            return Err(error.hint(format!("name a cell, as in `{name}[axis=value]`")));
        };
        let lacks = |need: Vertex| {
            let error =
                Error::usage(format!("`{name}` needs `{}`, which has no result", walk.plan.name(need)));
            error.hint("run that first")
        };
        let links = || graph::links(&walk.plan, member);
        if let Some(need) =
            links().filter_map(|link| link.task()).find(|need| walk.states().finished(*need).is_none())
        {
            return Err(lacks(Vertex::Task(need)));
        }
        let task = if let Vertex::Task(id) = member { walk.plan.task(id).cloned() } else { None };
        let Some(task) = task else {
            return Err(Error::usage(format!(
                "`{name}` depends on a run-time axis or a result that is not known yet"
            ))
            .hint("run that first"));
        };
        if (task.is_seal() || task.is_summary()) && matches!(session, Session::Task) {
            return Err(Error::usage(format!(
                "`{name}` is a seal or a search's summary, and has no command"
            )));
        }
        let mut inputs = Vec::new();
        for (_, link) in task.staged() {
            if link.holdout().is_some() {
                return Err(Error::refused(format!("`{name}` reads a holdout, which only a run may open")));
            }
            match walk.node(link)? {
                Found::Node(node) => inputs.push(node),
                Found::Unknown(reason) => return Err(Error::usage(reason)),
            }
        }
        let (job, store) = (walk.job(task, inputs)?, walk.store.clone());
        // What a shell was shown counts as read, and leaves no receipt to say so.
        store.commit()?;
        store.journal(&self.root, &walk.plan.layout.pipeline.name).reads(job.given())?;
        let host = Arc::new(Host::new(self, store, &walk.plan.layout.sources, None)?);
        let lease = Local::new(host.clone(), None)?
            .lease(&job.task)?
            .ok_or_else(|| Error::failure("every GPU is in use"))?;
        match session {
            Session::Task => tracing::info!("running {name}; nothing is recorded"),
            _ => tracing::info!("the task would run: {}", job.task.action.describe()),
        }
        shell(&host, &job, &lease, session)
    }
}
