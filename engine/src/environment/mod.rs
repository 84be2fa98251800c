//! Environments: the packages or the image that a task runs in.
//!
//! A [`Recipe`] is a declaration with its lock files, and reading one needs no tool. For a [`Machine`], which
//! a [`Survey`] finds or a seal states, it gives an [`Environment`], whose text joins the key. The [`Cache`] has
//! the real tool build that, and checks that the tool installed what the key says.

mod activate;
mod archives;
mod cache;
pub(crate) mod container;
mod contents;
mod install;
mod installed;
mod inventory;
mod lock;
mod machine;
mod outsiders;
mod python;
mod recipe;
mod records;
mod survey;
pub(crate) mod tool;
pub(crate) mod undeclared;

pub(crate) use activate::{Top, Variables};
pub(crate) use cache::{Built, Cache};
pub(crate) use contents::{Environment, PART, changes};
pub(crate) use inventory::Scrutiny;
pub(crate) use machine::Machine;
pub(crate) use recipe::{Declaration, Kind, Recipe};
pub(crate) use survey::Survey;
