//! Python's packaging formats, as far as keys need them.

mod marker;
mod project;
mod requirement;

pub(super) use marker::Markers;
pub(super) use project::Local;
pub(super) use requirement::{Requirement, normal_name};
