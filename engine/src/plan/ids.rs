//! The identities within a plan. Each is a place in a list, with a type of its own.

use index_vec::define_index_type;

define_index_type! {
    /// A stage, in the order of the manifests.
    pub(crate) struct StageId = u32;
}

define_index_type! {
    /// A source, in the order of the manifests.
    pub(crate) struct SourceId = u32;
    IMPL_RAW_CONVERSIONS = true;
}

define_index_type! {
    /// A cell of one stage's matrix. The last axis varies fastest.
    pub(crate) struct CellId = u32;
}

define_index_type! {
    /// A task. The cells of a stage have consecutive ids, which they get once its axes are known.
    pub(crate) struct TaskId = u32;
    IMPL_RAW_CONVERSIONS = true;
}

define_index_type! {
    /// The tasks that one `after` entry names. All who name the same tasks share it.
    pub(crate) struct GroupId = u32;
    IMPL_RAW_CONVERSIONS = true;
}

/// What can be waited for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Vertex {
    Task(TaskId),
    /// The end of every task in a group.
    Group(GroupId),
    /// The values of a stage's run-time axes.
    Axes(StageId),
}

/// A value for every vertex, which is the default until it is set.
#[derive(Default)]
pub(crate) struct VertexMap<T> {
    kinds: [Vec<T>; 3],
    unset: T,
}

impl Vertex {
    /// Its kind's list in a [`VertexMap`], and its place there.
    fn slot(self) -> (usize, usize) {
        match self {
            Self::Task(task) => (0, task.index()),
            Self::Group(group) => (1, group.index()),
            Self::Axes(stage) => (2, stage.index()),
        }
    }
}

impl<T> VertexMap<T> {
    /// Makes room at once, since growing by steps leaves behind as much memory as it keeps.
    pub fn reserve_tasks(&mut self, count: usize) {
        self.kinds[0].reserve_exact(count);
    }
}

impl<T> std::ops::Index<Vertex> for VertexMap<T> {
    type Output = T;

    fn index(&self, vertex: Vertex) -> &T {
        let (kind, place) = vertex.slot();
        self.kinds[kind].get(place).unwrap_or(&self.unset)
    }
}

impl<T: Default> std::ops::IndexMut<Vertex> for VertexMap<T> {
    fn index_mut(&mut self, vertex: Vertex) -> &mut T {
        let (kind, place) = vertex.slot();
        let values = &mut self.kinds[kind];
        if values.len() <= place {
            values.resize_with(place + 1, T::default);
        }
        &mut values[place]
    }
}
