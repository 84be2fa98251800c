//! A fitted fusion of either method: all that is needed to turn raw scores into a probability.

use super::constants::{self, Constants};
use super::logistic::Logistic;
use super::rule::{self, Method, Suppress, Weights};
use crate::Table;
use crate::measure::Cost;
use anyhow::{Context, Result, anyhow};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

/// What is fitted.
#[derive(Clone)]
pub enum Form {
    Rank { weights: Weights, suppress: Option<Suppress> },
    Logistic { detectors: Vec<String>, cost: Cost },
}

/// What any form is fitted on.
pub struct Fitting<'a> {
    pub table: &'a Table,
    pub split: Option<&'a str>,
    pub without: &'a [String],
    pub prior: f64,
    /// The digest of each detector's model.
    pub models: &'a BTreeMap<String, String>,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Fusion {
    Rank(Constants),
    Logistic(Logistic),
}

impl Fusion {
    pub fn fit(form: Form, on: &Fitting) -> Result<Self> {
        for name in on.models.keys() {
            on.table.position(name).with_context(|| format!("the input `model.{name}` names no detector"))?;
        }
        let part = on.table.part_without(on.split, on.without)?;
        Ok(match form {
            Form::Rank { weights, suppress } => Self::Rank(Constants::fit(on, &part, weights, suppress)?),
            Form::Logistic { detectors, cost } => {
                let mut logistic = Logistic::fit(on.table, &part, &detectors, cost)?;
                logistic.prior = on.prior;
                logistic.without = on.without.to_vec();
                logistic.models = on.models.clone();
                Self::Logistic(logistic)
            }
        })
    }

    /// What whoever fitted it should know.
    pub fn warnings(&self) -> Vec<String> {
        const INVERTED: &str = "the fit inverts the fused score, which falls as positives become likelier; check `positive`, or see `negate`";
        match self {
            Self::Rank(constants) => (constants.a <= 0.0).then(|| INVERTED.to_owned()).into_iter().collect(),
            Self::Logistic(logistic) => logistic.warnings(),
        }
    }

    pub fn method(&self) -> Method {
        match self {
            Self::Rank(_) => Method::Rank,
            Self::Logistic(_) => Method::Logistic,
        }
    }

    pub fn weights(&self) -> &Weights {
        match self {
            Self::Rank(constants) => &constants.weights,
            Self::Logistic(logistic) => &logistic.weights,
        }
    }

    pub fn models(&self) -> &BTreeMap<String, String> {
        match self {
            Self::Rank(constants) => &constants.models,
            Self::Logistic(logistic) => &logistic.models,
        }
    }

    pub fn suppress(&self) -> Option<&Suppress> {
        match self {
            Self::Rank(constants) => constants.suppress.as_ref(),
            Self::Logistic(_) => None,
        }
    }

    /// All that it reads: those with a weight, and then any suppressor.
    pub fn detectors(&self) -> impl Iterator<Item = &String> {
        self.weights().keys().chain(self.suppress().map(|suppress| &suppress.detector))
    }

    /// `fused` and `suppressed` for `rows` rows, given each detector's raw scores.
    pub fn fuse<S: AsRef<[f64]>>(
        &self,
        rows: usize,
        scores: impl Fn(&str) -> Result<S>,
    ) -> Result<(Vec<f64>, Vec<bool>)> {
        match self {
            Self::Rank(constants) => constants.fuse(rows, scores),
            Self::Logistic(logistic) => Ok((logistic.fuse(rows, scores)?, vec![false; rows])),
        }
    }

    /// What a detector with a weight adds to each row's sum.
    pub fn terms(&self, detector: &str, scores: &[f64]) -> Vec<f64> {
        match self {
            Self::Rank(Constants { weights, references, .. }) => rule::ranks(&references[detector], scores)
                .iter()
                .map(|rank| weights[detector] * rank)
                .collect(),
            Self::Logistic(logistic) => logistic.terms(detector, scores),
        }
    }

    pub fn probability(&self, fused: f64, flip: bool) -> f64 {
        match self {
            Self::Rank(constants) => constants.probability(fused, flip),
            Self::Logistic(logistic) => constants::probability(fused, logistic.prior, flip),
        }
    }

    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&std::fs::read_to_string(path).context("cannot read the constants")?)
    }

    pub fn parse(text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Head {
            #[serde(default)]
            method: Method,
        }
        let text = text.trim_start_matches('\u{feff}');
        let fusion = match Constants::as_written(text) {
            Some(constants) => Self::Rank(constants),
            None => match deserialize::<Head>(text)?.method {
                Method::Rank => Self::Rank(deserialize(text)?),
                Method::Logistic => Self::Logistic(deserialize(text)?),
            },
        };
        let checked = match &fusion {
            Self::Rank(constants) => constants.check(),
            Self::Logistic(logistic) => logistic.check(),
        };
        checked.map(|()| fusion).map_err(|invalid| anyhow!("the constants are rejected: {invalid}"))
    }

    /// Writes it on one line, since references may hold millions of numbers.
    pub fn write(&self, path: &Path) -> Result<()> {
        let write = || -> Result<()> {
            let mut file = BufWriter::with_capacity(1 << 20, File::create(path)?);
            serde_json::to_writer(&mut file, self)?;
            file.write_all(b"\n")?;
            Ok(file.flush()?)
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }
}

fn deserialize<T: DeserializeOwned>(text: &str) -> Result<T> {
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(text))
        .context("the constants are not as `fuse.fit` writes them, with every number finite")
}
