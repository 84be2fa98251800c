//! The constants of a fusion by ranks, and what those of any fusion have in common.

use super::fusion::Fitting;
use super::rule::{self, Suppress, Weights};
use super::{platt, references};
use crate::Table;
use crate::measure::{classes, sorted};
use crate::table::Part;
use anyhow::{Result, ensure};
use indexmap::IndexMap;
use pipe_builtin::{Input, Invalid, Output, Task};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

pub const FORMAT: u32 = 1;
/// The lowest probability that a scored row can have. Undetermined rows lie under it.
pub const FLOOR: f64 = 0.001;
pub const MODELS: Input =
    Input::optional("model.*", "a detector's model, whose digest the constants are bound to");

#[derive(Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Constants {
    pub format: u32,
    pub weights: Weights,
    pub suppress: Option<Suppress>,
    pub a: f64,
    pub b: f64,
    pub prior: f64,
    /// The groups that were not fitted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub without: Vec<String>,
    /// The digest of each `model.NAME` input, by NAME.
    #[serde(default)]
    pub models: BTreeMap<String, String>,
    pub references: IndexMap<String, Vec<f64>>,
}

pub fn output(about: &'static str) -> Output {
    Output::new("constants", "constants.json", about).within(1e-9, 1e-9, &[])
}

pub fn check_prior(prior: f64) -> Result<(), Invalid> {
    if prior > 0.0 && prior < 1.0 { Ok(()) } else { Err(Invalid::new("prior", "must lie between 0 and 1")) }
}

pub fn check_format(format: u32) -> Result<(), Invalid> {
    match format {
        FORMAT => Ok(()),
        _ => Err(Invalid::new("", format!("they have format {format}; this `pipe` reads format {FORMAT}"))),
    }
}

pub fn check_classes(positives: usize, negatives: usize) -> Result<()> {
    ensure!(
        positives > 0 && negatives > 0,
        "a fit needs both classes, but its rows hold {positives} positives and {negatives} negatives; check `positive`, `split` and `without`"
    );
    Ok(())
}

/// The probability that a log-likelihood ratio gives at this prior, kept at or above the floor.
pub fn probability(llr: f64, prior: f64, flip: bool) -> f64 {
    let p = platt::sigmoid(llr + (prior / (1.0 - prior)).ln());
    FLOOR + 0.999 * if flip { 1.0 - p } else { p }
}

/// The digests of a task's model inputs.
pub fn models(task: &Task) -> Result<BTreeMap<String, String>> {
    let mut models = BTreeMap::new();
    for input in task.inputs.keys() {
        if let (Some(name), Some(staged)) = (input.strip_prefix("model."), task.optional(input)?) {
            models.insert(name.to_owned(), staged.digest.clone());
        }
    }
    Ok(models)
}

/// A detector's sorted scores on the rows that are fitted.
pub fn reference(table: &Table, part: &Part, detector: &str) -> Result<Vec<f64>> {
    let reference = sorted(part.of(table.scores(detector)?).iter().copied());
    ensure!(!reference.is_empty(), "`{detector}` has no score in the rows to fit; leave it out of `weights`");
    Ok(reference)
}

impl Constants {
    pub fn fit(on: &Fitting, part: &Part, weights: Weights, suppress: Option<Suppress>) -> Result<Self> {
        let (table, prior, without, models) = (on.table, on.prior, on.without.to_vec(), on.models.clone());
        let references = weights
            .keys()
            .map(|name| Ok((name.clone(), reference(table, part, name)?)))
            .collect::<Result<_>>()?;
        let mut constants =
            Self { format: FORMAT, weights, suppress, a: 0.0, b: 0.0, prior, without, models, references };
        let labels = part.of(table.labels()?);
        let (fused, _) = constants.fuse(labels.len(), |name| Ok(part.of(table.scores(name)?)))?;
        let [positives, negatives] = classes(&fused, &labels);
        check_classes(positives.len(), negatives.len())?;
        (constants.a, constants.b) = platt::fit(&positives, &negatives)?;
        Ok(constants)
    }

    /// `fused` and `suppressed` for `rows` rows, given each detector's raw scores.
    pub fn fuse<S: AsRef<[f64]>>(
        &self,
        rows: usize,
        scores: impl Fn(&str) -> Result<S>,
    ) -> Result<(Vec<f64>, Vec<bool>)> {
        let mut fused = vec![0.0; rows];
        for (name, &weight) in &self.weights {
            rule::add(&mut fused, weight, &rule::ranks(&self.references[name], scores(name)?.as_ref()));
        }
        let suppressed = match &self.suppress {
            Some(suppress) => suppress.apply(scores(&suppress.detector)?.as_ref(), &mut fused),
            None => vec![false; rows],
        };
        Ok((fused, suppressed))
    }

    pub fn probability(&self, fused: f64, flip: bool) -> f64 {
        probability(self.a * fused + self.b, self.prior, flip)
    }

    /// Reads them quickly. `None` unless they are laid out just as they are written.
    pub fn as_written(text: &str) -> Option<Self> {
        let (rest, references) = references::take(text)?;
        Some(Self { references, ..serde_json::from_str(&rest).ok()? })
    }

    pub fn check(&self) -> Result<(), Invalid> {
        check_format(self.format)?;
        rule::check(&self.weights, self.suppress.as_ref())?;
        check_prior(self.prior)?;
        for name in self.weights.keys() {
            let fault = match self.references.get(name) {
                Some(scores) if scores.is_empty() => "is empty",
                Some(scores) if !scores.is_sorted() => "is not sorted",
                Some(_) => continue,
                None => "is missing",
            };
            return Err(Invalid::new("references", format!("the reference of `{name}` {fault}; fit again")));
        }
        Ok(())
    }
}
