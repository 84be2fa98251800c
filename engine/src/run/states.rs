//! Where each vertex of a walk stands. [`States::set`] makes every change.

use super::Schedule;
use crate::plan::{TaskId, Vertex, VertexMap};
use crate::seal::Finished;
use pipe_store::Key;

#[derive(Clone, Debug, Default)]
pub(super) enum State {
    /// No target needs it, as far as is known.
    #[default]
    Unwanted,
    Waiting,
    /// It has a key, and no result.
    Due(Key),
    /// `passes` is false only for a seal that lets nothing come after it.
    Done {
        finished: Finished,
        passes: bool,
    },
    /// Of a group whose tasks are all done, and of axes that have been read.
    Passed,
    Failed(Option<Key>),
    Skipped,
}

#[derive(Default)]
pub(super) struct States {
    states: VertexMap<State>,
    schedule: Schedule,
    /// How many tasks are wanted.
    task_count: usize,
}

impl States {
    pub fn with_room_for(task_count: usize) -> Self {
        let mut new = Self::default();
        new.states.reserve_tasks(task_count);
        new.schedule.reserve_tasks(task_count);
        new
    }

    pub fn get(&self, vertex: Vertex) -> &State {
        &self.states[vertex]
    }

    pub fn set(&mut self, vertex: Vertex, state: State) {
        let ends = matches!(state, State::Done { .. } | State::Passed | State::Skipped);
        let before = std::mem::replace(&mut self.states[vertex], state);
        self.task_count += usize::from(matches!((before, vertex), (State::Unwanted, Vertex::Task(_))));
        if ends {
            self.schedule.end(vertex);
        }
    }

    /// Gives a waiting vertex a turn once all of `needs` have ended.
    pub fn wait(&mut self, vertex: Vertex, needs: impl IntoIterator<Item = Vertex>) {
        self.schedule.add(vertex, needs);
    }

    pub fn next(&mut self) -> Option<Vertex> {
        self.schedule.next()
    }

    pub fn is_wanted(&self, vertex: Vertex) -> bool {
        !matches!(self.states[vertex], State::Unwanted)
    }

    pub fn has_ended(&self, vertex: Vertex) -> bool {
        self.schedule.has_ended(vertex)
    }

    /// Whether what comes `after` it may run.
    pub fn has_passed(&self, vertex: Vertex) -> bool {
        matches!(self.states[vertex], State::Done { passes: true, .. } | State::Passed)
    }

    pub fn is_skipped(&self, vertex: Vertex) -> bool {
        matches!(self.states[vertex], State::Skipped)
    }

    pub fn finished(&self, task: TaskId) -> Option<&Finished> {
        if let State::Done { finished, .. } = &self.states[Vertex::Task(task)] {
            Some(finished)
        } else {
            None
        }
    }

    pub fn task_count(&self) -> usize {
        self.task_count
    }
}
