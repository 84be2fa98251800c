//! The `fuse.*` built-ins, and the rule that they share.

pub mod apply;
pub mod constants;
pub mod fit;
pub mod platt;
mod ranks;
mod references;
pub mod rule;
mod submission;
pub mod sweep;
