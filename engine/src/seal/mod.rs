//! Seals: judging gates, assembling and reading the record, and what a stranger needs to check it.

mod assemble;
mod audit;
mod bundle;
mod freeze;
mod judge;
mod record;
mod registration;
mod signature;
mod signers;

pub use bundle::Export;
pub(crate) use judge::{Decision, judge};
pub use judge::{GateReport, Verdict};
pub use record::SealReport;
pub(crate) use record::{Seal, SealedPlan, SealedTask};
pub use registration::Registration;
pub(crate) use registration::{burned, freeze_of, uses};
pub use signature::Trust;
