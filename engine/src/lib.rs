//! From a manifest to a sealed decision, and back.
//!
//! A pipeline is read (`manifest`), resolved to tasks (`plan`), given keys (`bind`), walked (`run`) and
//! executed (`execute`). `seal` records decisions, and `verify` replays them. Every command is a method
//! of [`Project`]. The engine prints nothing: it gives reports, emits [`Event`]s and logs through `tracing`.

mod abort;
mod bind;
mod draft;
mod dvc;
mod error;
mod exchange;
mod execute;
#[cfg(test)]
mod fuzz;
mod inspect;
mod language;
mod linux;
mod manifest;
mod paths;
mod plan;
mod project;
mod report;
mod run;
mod seal;
mod upkeep;
mod verify;
mod yaml;

pub use abort::{catch_panic, clean_up_on_signal};
pub use draft::{check_absent, write_new};
pub use dvc::{Converted, convert_dvc};
pub use error::{Cause, Error, Result};
pub use exchange::Moved;
pub use execute::{BUILTIN_COMMAND, JOB_COMMAND, run_builtin, run_job};
pub use inspect::{Change, Comparison, Drawing, History, Log, Shown};
pub use manifest::Overrides;
pub use project::{Builtins, Project};
pub use run::{
    Check, Event, Observer, Request, RunOptions, RunReport, Standing, Status, TaskReport, TaskStatus,
};
pub use seal::{Export, GateReport, Registration, SealReport, Trust, Verdict};
pub use upkeep::{Collect, Inspection};
pub use verify::{Grade, Replayed, Verified, VerifyOptions};
