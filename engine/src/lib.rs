//! From a manifest to a sealed decision, and back.
//!
//! A pipeline is read (`manifest`, `environment`), resolved to tasks (`plan`) and given keys (`bind`). A task is judged
//! (`judge`) or executed (`execute`). `ledger` knows what was frozen and opened, and `seal` records and checks
//! decisions. `run` walks a plan through all of these, and `verify` replays a seal. Each module uses only those
//! before it. Every command is a method of [`Project`]. The engine prints nothing: it gives reports, emits
//! [`Event`]s and logs through `tracing`.

mod abort;
mod bind;
mod board;
mod default_manifest;
mod device;
mod doctor;
mod draft;
mod dvc;
mod environment;
mod error;
mod event;
mod exchange;
mod execute;
#[cfg(test)]
mod fuzz;
mod history;
mod inspect;
mod judge;
mod language;
mod ledger;
mod manifest;
mod observe;
mod paths;
mod plan;
mod platform;
mod project;
mod report;
mod request;
mod results;
mod resumable;
mod run;
mod seal;
mod stored;
mod tail;
mod upkeep;
mod verify;
mod watch;
mod yaml;

pub use abort::{catch_panic, clean_up_on_signal};
pub use board::TaskState;
pub use device::{DEVICE_COMMAND, DeviceTests, answer_about_device};
pub use doctor::{Finding, Health};
pub use draft::{check_absent, write_new};
pub use dvc::{Converted, convert_dvc, convert_dvc_project};
pub use error::{Cause, Error, Result};
pub use event::{Event, Observer, TaskStatus};
pub use exchange::Moved;
pub use execute::{BUILTIN_COMMAND, JOB_COMMAND, run_builtin, run_job};
pub use inspect::{
    Attempt, AttemptStatus, Change, Comparison, Drawing, History, KeptRun, Log, SealedFile, Shown,
};
pub use judge::{GateReport, Verdict};
pub use manifest::Overrides;
pub use project::{Builtins, Project};
pub use request::{Echo, Request, RunOptions};
pub use results::{
    Cell, Column, CurveFile, Curves, Datum, Dossier, Heading, Logged, OutputFile, Overlay, Query, Relative,
    Results, Role, Row, RowOutput, RowStatus, Sheet,
};
pub use run::{Accepted, Check, Rehearsal, RunReport, Standing, Status, TaskReport};
pub use seal::{Checkout, Export, Registration, SealReport, TaskShortcut, Trust};
pub use upkeep::{Collect, Collected, Inspection, Share, Usage};
pub use verify::{Grade, Replayed, Verified, VerifyOptions};
pub use watch::{Activity, LiveTask, RunSummary, TaskSummary};
