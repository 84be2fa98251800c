//! Seals: assembling and reading the record, and what a stranger needs to check it.

mod archive;
mod assemble;
mod attempts;
mod bundle;
mod checker;
mod checkout;
mod contents;
mod derive;
mod disclosures;
mod earlier;
mod environments;
mod find;
mod key_types;
mod others;
mod plan;
mod record;
mod registration;
mod retract;
mod signature;
mod signers;
mod transfer;
mod vouch;

pub(crate) use archive::{Archive, Seal};
pub(crate) use assemble::{Assembler, Finished};
pub use bundle::Export;
pub(crate) use bundle::unpack;
pub(crate) use checker::{Checked, Checker, Depth};
pub use checkout::Checkout;
pub(crate) use derive::versions;
pub use disclosures::{Registration, TaskShortcut};
pub(crate) use find::{Identified, identify};
pub(crate) use plan::SealedPlan;
pub(crate) use record::Record;
pub use record::SealReport;
#[cfg(test)]
pub(crate) use record::StoredPlan;
pub(crate) use retract::retract_accepted_copies;
pub use signature::Trust;
