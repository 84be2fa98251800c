//! The local page that `pipe ui` serves.
//!
//! The files in `page/` are built into the program as they are. Their scripts ask for JSON under `api/`, and
//! a module here answers for each view. A request opens the store only while it reads, so `gc` never waits long.

mod assets;
mod charts;
mod compare;
mod fields;
mod files;
mod guard;
mod now;
mod reply;
mod result;
mod seals;
mod server;
mod table;

pub use guard::names_loopback;
pub use server::Server;
