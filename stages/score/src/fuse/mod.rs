//! The `fuse.*` built-ins, and the rules that they share.

pub mod apply;
pub mod constants;
pub mod fit;
mod fusion;
pub mod leave_out;
pub mod live;
mod logistic;
pub mod platt;
mod ranks;
mod references;
mod regression;
pub mod rule;
mod submission;
pub mod sweep;
