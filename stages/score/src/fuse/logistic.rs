//! Logistic fusion: a weighted sum of raw scores that is a log-likelihood ratio.

use super::constants::{self, FORMAT};
use super::regression::{self, Rows, dot};
use super::rule::{Method, Weights};
use crate::Table;
use crate::measure::Cost;
use crate::table::{LLR, Part, cell, repeated_name};
use anyhow::{Result, ensure};
use indexmap::IndexMap;
use pipe_builtin::Invalid;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use std::cmp::Ordering;
use std::collections::BTreeMap;

/// Its constants.json.
#[derive(Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Logistic {
    format: u32,
    method: Method,
    /// They apply to the scores as the table has them.
    pub weights: Weights,
    pub offset: f64,
    /// What stands for a missing score.
    means: IndexMap<String, f64>,
    cost: Cost,
    pub prior: f64,
    #[serde(default)]
    pub without: Vec<String>,
    /// The detectors that point the other way, and that the fit turns round.
    #[serde(default)]
    inverted: Vec<String>,
    /// Whether no fitted row is on the wrong side, so that only the penalty limits the weights.
    #[serde(default)]
    separable: bool,
    #[serde(default)]
    pub models: BTreeMap<String, String>,
}

/// One detector on the rows that are fitted.
struct Feature<'a> {
    scores: &'a [f64],
    mean: f64,
    /// Infinite where all scores are the same, so that it gets no weight.
    deviation: f64,
}

impl<'a> Feature<'a> {
    fn of(name: &str, scores: &'a [f64], rows: &[usize]) -> Result<Self> {
        let present = || rows.iter().map(|&row| scores[row]).filter(|score| !score.is_nan());
        let count = present().count() as f64;
        ensure!(count > 0.0, "`{name}` has no score in the rows to fit; leave it out of `detectors`");
        let mean = present().sum::<f64>() / count;
        let deviation = (present().map(|score| (score - mean) * (score - mean)).sum::<f64>() / count).sqrt();
        ensure!(deviation.is_finite(), "the scores of `{name}` are too large to fit; scale them down");
        let varies = deviation > 0.0 && present().zip(present().skip(1)).any(|(a, b)| a != b);
        Ok(Self { scores, mean, deviation: if varies { deviation } else { f64::INFINITY } })
    }

    fn standard(&self, row: usize) -> f64 {
        if self.scores[row].is_nan() { 0.0 } else { (self.scores[row] - self.mean) / self.deviation }
    }

    fn mean_standard(&self, rows: &[usize]) -> f64 {
        rows.iter().map(|&row| self.standard(row)).sum::<f64>() / rows.len() as f64
    }
}

pub fn check_detectors(detectors: &[String]) -> Result<(), Invalid> {
    match repeated_name(detectors) {
        Some(name) => Err(Invalid::new("detectors", format!("`{name}` is named twice"))),
        None if detectors.is_empty() => Err(Invalid::new("detectors", "name at least one, or leave it out")),
        None => Ok(()),
    }
}

/// Refuses a detector whose column `fuse.apply` would write over.
pub fn check_name_is_free<'a>(mut detectors: impl Iterator<Item = &'a str>) -> Result<()> {
    ensure!(
        !detectors.any(|name| cell::alike(name, LLR)),
        "a detector is named `{LLR}`, which is the column that logistic fusion adds; rename its file or column"
    );
    Ok(())
}

impl Logistic {
    /// It is bound to no model, and its `prior` is even.
    pub fn fit(table: &Table, part: &Part, detectors: &[String], cost: Cost) -> Result<Self> {
        check_name_is_free(detectors.iter().map(String::as_str))?;
        let columns = detectors.iter().map(|name| table.scores(name)).collect::<Result<Vec<_>>>()?;
        let labels = table.labels()?;
        // In the order of their scores, so that the table's order changes no sum.
        let [positives, negatives] = [true, false].map(|class| {
            let mut rows: Vec<usize> =
                part.rows(table.len()).filter(|&row| labels[row] == Some(class)).collect();
            rows.par_sort_unstable_by(|&a, &b| {
                let mut orders = columns.iter().map(|scores| scores[a].total_cmp(&scores[b]));
                orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
            });
            rows
        });
        constants::check_classes(positives.len(), negatives.len())?;
        let all = [positives.as_slice(), &negatives].concat();
        let features = detectors.iter().zip(columns).map(|(name, scores)| Feature::of(name, scores, &all));
        let features = features.collect::<Result<Vec<_>>>()?;
        let laid_out = |rows: &[usize]| {
            rows.iter()
                .flat_map(|&row| features.iter().map(move |it| it.standard(row)).chain([1.0]))
                .collect()
        };
        let width = features.len() + 1;
        let rows = Rows { positives: laid_out(&positives), negatives: laid_out(&negatives), width };
        let fitted = regression::fit(&rows, cost)?;

        let lowest_positive =
            rows.positives.chunks(width).map(|row| dot(row, &fitted)).fold(f64::MAX, f64::min);
        let mut fusion = Self {
            format: FORMAT,
            method: Method::Logistic,
            weights: Weights::new(),
            offset: fitted[width - 1],
            means: IndexMap::new(),
            cost,
            prior: 0.5,
            without: Vec::new(),
            inverted: Vec::new(),
            separable: rows.negatives.chunks(width).all(|row| dot(row, &fitted) < lowest_positive),
            models: BTreeMap::new(),
        };
        for ((name, feature), standard_weight) in detectors.iter().zip(&features).zip(fitted) {
            let weight = standard_weight / feature.deviation;
            fusion.offset -= weight * feature.mean;
            fusion.weights.insert(name.clone(), weight);
            fusion.means.insert(name.clone(), feature.mean);
            // A sound detector may weigh less than nothing too, to correct another that is much like it.
            if weight < 0.0 && feature.mean_standard(&positives) < feature.mean_standard(&negatives) {
                fusion.inverted.push(name.clone());
            }
        }
        Ok(fusion)
    }

    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for name in &self.inverted {
            warnings.push(format!(
                "the fit inverts `{name}`, whose score falls as positives become likelier; check `positive`, or see `negate`"
            ));
        }
        for (name, _) in self.weights.iter().filter(|(_, weight)| **weight == 0.0) {
            warnings.push(format!("`{name}` tells the fitted rows nothing, so it has no weight"));
        }
        if self.separable {
            warnings.push("the fit makes no error on its own rows, so `llr` will be too sure; fit on more or harder rows".into());
        }
        warnings
    }

    /// What one detector adds to each row's sum.
    pub fn terms(&self, detector: &str, scores: &[f64]) -> Vec<f64> {
        let (weight, mean) = (self.weights[detector], self.means[detector]);
        scores.iter().map(|&score| weight * if score.is_nan() { mean } else { score }).collect()
    }

    /// The terms are added in order, with no fused multiply-add, and then the offset.
    pub fn fuse<S: AsRef<[f64]>>(&self, rows: usize, scores: impl Fn(&str) -> Result<S>) -> Result<Vec<f64>> {
        let mut llr = vec![0.0; rows];
        for name in self.weights.keys() {
            llr.iter_mut().zip(self.terms(name, scores(name)?.as_ref())).for_each(|(sum, term)| *sum += term);
        }
        llr.iter_mut().for_each(|sum| *sum += self.offset);
        ensure!(
            llr.iter().all(|sum| sum.is_finite()),
            "a score is so large that `llr` overflows; correct it"
        );
        Ok(llr)
    }

    pub fn check(&self) -> Result<(), Invalid> {
        constants::check_format(self.format)?;
        constants::check_prior(self.prior)?;
        self.cost.check("cost")?;
        let names: Vec<String> = self.weights.keys().cloned().collect();
        check_detectors(&names).map_err(|invalid| Invalid::new("weights", invalid.message))?;
        match names.iter().find(|name| !self.means.contains_key(*name)) {
            Some(name) => Err(Invalid::new("means", format!("the mean of `{name}` is missing; fit again"))),
            None => Ok(()),
        }
    }
}
