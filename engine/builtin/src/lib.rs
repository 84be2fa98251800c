//! What a built-in stage is, and what it may ask of the engine.
//!
//! A built-in is a parameter struct that implements [`Builtin`]. The struct gives its defaults,
//! its validation and its schema. This crate is apart from the engine so that a change to the
//! engine rebuilds no stage.

mod device;
mod entry;
mod leaderboard;
mod port;
mod rule;
mod summary;
mod task;

pub use device::{Backend, Device};
pub use entry::{Builtin, Entry, Invalid};
pub use leaderboard::{Candidate, Leaderboard};
pub use port::{Input, Output};
pub use rule::Rule;
pub use summary::Summary;
pub use task::{Progress, Staged, Task};
