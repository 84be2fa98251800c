//! The small languages inside a manifest's strings: expressions, templates and references.

mod eval;
mod explain;
mod functions;
mod membership;
mod number;
mod pairs;
mod read;
mod reference;
mod shell;
mod statistics;
mod syntax;
mod template;
mod value;
mod words;

pub(crate) use eval::{Scope, unsound};
pub(crate) use explain::{Cells, Clause, ClauseShape, Comparison, Explainer, Operand};
pub(crate) use functions::PARAMS_FILE;
pub(crate) use number::{TOO_LARGE, with_rounded_integers};
pub(crate) use pairs::REPEAT;
pub(crate) use reference::{Reference, quote_cell_value};
pub(crate) use syntax::{Expr, Path};
pub(crate) use template::Template;
pub(crate) use value::{Table, Value};
pub(crate) use words::{OptionStyle, Quotes, python_text};

use itertools::Itertools;
use std::ops::Range;

/// An error in a string.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ExprError {
    /// Bytes of that string.
    pub at: Range<usize>,
    pub message: String,
    pub help: String,
    /// Whether it is only that a value is not there, which `defined` and `finite` may ask about.
    pub missing: bool,
    /// Whether it is only that a value is not known yet: see [`Scope::postpone`].
    pub postponed: bool,
}

impl ExprError {
    pub fn new(at: &Range<usize>, message: impl Into<String>) -> Self {
        Self {
            at: at.clone(),
            message: message.into(),
            help: String::new(),
            missing: false,
            postponed: false,
        }
    }

    pub fn hint(self, help: impl Into<String>) -> Self {
        Self { help: help.into(), ..self }
    }
}

/// The hint for an unknown name: the one that was probably meant, else the first few that exist.
pub(crate) fn suggest<S: AsRef<str>>(name: &str, known: impl IntoIterator<Item = S>) -> String {
    let known: Vec<S> = known.into_iter().unique_by(|name| name.as_ref().to_owned()).collect();
    let lower: String = name.to_lowercase().chars().take(100).collect();
    let distance = |other: &&str| strsim::osa_distance(&lower, &other.to_lowercase());
    match known.iter().map(AsRef::as_ref).min_by_key(distance) {
        Some(near) if distance(&near) <= lower.len().div_ceil(3) => format!("did you mean `{near}`?"),
        Some(_) => {
            let names = known.iter().take(16).map(|name| format!("`{}`", name.as_ref())).join(", ");
            format!("the choices are {names}{}", if known.len() > 16 { ", …" } else { "" })
        }
        None => String::new(),
    }
}

#[cfg(test)]
mod tests;
