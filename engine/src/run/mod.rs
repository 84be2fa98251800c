//! Walking a plan: to run it, to say where it stands, or to check it.

mod accept;
mod bundles;
mod check;
mod describe;
mod driver;
mod echo;
mod freeze;
mod git;
mod held;
mod listed;
mod name;
mod outputs;
mod packages;
mod poster;
mod queue;
mod record;
mod report;
mod results;
mod resume;
mod retry;
mod schedule;
mod scribe;
mod shell;
mod shortcuts;
mod states;
mod status;
mod view;
mod walk;

pub use accept::Accepted;
pub use check::Check;
pub(crate) use queue::Queue;
pub use report::{Rehearsal, RunReport, TaskReport};
pub(crate) use schedule::Schedule;
pub use status::{Standing, Status};
