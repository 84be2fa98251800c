//! Whose turn it is. A run and a replay share this.

use crate::plan::{Vertex, VertexMap};
use std::collections::VecDeque;

#[derive(Default)]
struct Slot {
    has_ended: bool,
    /// How many of its needs have not ended.
    waits: u32,
    dependents: Vec<Vertex>,
}

#[derive(Default)]
pub(crate) struct Schedule {
    slots: VertexMap<Slot>,
    ready: VecDeque<Vertex>,
}

impl Schedule {
    pub fn reserve_tasks(&mut self, count: usize) {
        self.slots.reserve_tasks(count);
    }

    /// Gives a vertex a turn once all of `needs` have ended. After its turn, it may be added again.
    pub fn add(&mut self, vertex: Vertex, needs: impl IntoIterator<Item = Vertex>) {
        for need in needs {
            if !self.slots[need].has_ended {
                self.slots[need].dependents.push(vertex);
                self.slots[vertex].waits += 1;
            }
        }
        if self.slots[vertex].waits == 0 {
            self.ready.push_back(vertex);
        }
    }

    pub fn next(&mut self) -> Option<Vertex> {
        self.ready.pop_front()
    }

    pub fn has_ended(&self, vertex: Vertex) -> bool {
        self.slots[vertex].has_ended
    }

    pub fn end(&mut self, vertex: Vertex) {
        self.slots[vertex].has_ended = true;
        for dependent in std::mem::take(&mut self.slots[vertex].dependents) {
            self.slots[dependent].waits -= 1;
            if self.slots[dependent].waits == 0 {
                self.ready.push_back(dependent);
            }
        }
    }
}
