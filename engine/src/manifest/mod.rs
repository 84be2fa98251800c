//! Reading a pipeline's manifests: includes, modules and parameters. Stages are left as written,
//! for the plan to resolve.

mod item;
mod load;
mod params;
mod params_file;
mod parse;
mod reader;
mod schema;
mod texts;

pub(crate) use item::{Data, Field, Item};
pub(crate) use load::{Declared, DeclaredEnvironment, Namespace, Params, Pipeline, Role};
pub(crate) use params_file::{Format, ParamsFile, YamlReading};
pub(crate) use reader::{Alias, Reader, read_file};
pub(crate) use texts::{ManifestError, Span, Texts};

use std::path::PathBuf;

/// What the command line changes in a pipeline.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    pub profile: Option<String>,
    /// Each dotted name, with its value as typed.
    pub set: Vec<(String, String)>,
    /// Each source's name, with a path from the current folder.
    pub sources: Vec<(String, PathBuf)>,
}
