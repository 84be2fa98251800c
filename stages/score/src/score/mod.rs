//! The `score.*` built-ins.

pub mod bootstrap;
pub mod compare;
pub mod generate;
pub mod join;
pub mod metrics;
pub mod perturb;
pub mod split;
