//! Commands that only read: `log`, `logs`, `show`, `diff`, `get` and `graph`.

mod attempt;
mod diff;
mod get;
mod graph;
mod history;
mod log;
mod runs;
mod sealed_file;
mod side;

pub use attempt::{Attempt, AttemptStatus};
pub use diff::{Change, Comparison};
pub use graph::Drawing;
pub use history::{History, Shown};
pub use log::Log;
pub use runs::KeptRun;
pub use sealed_file::SealedFile;
