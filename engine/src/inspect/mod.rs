//! Commands that only read: `log`, `show`, `diff`, `get` and `graph`.

mod diff;
mod get;
mod graph;
mod history;
mod log;

pub use diff::{Change, Comparison};
pub use graph::Drawing;
pub use history::{History, Shown};
pub use log::Log;
