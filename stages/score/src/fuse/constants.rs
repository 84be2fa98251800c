//! constants.json: all that is needed to turn raw scores into a probability.

use super::rule::{self, Suppress, Weights};
use super::{platt, references};
use crate::Table;
use crate::measure::{classes, sorted};
use crate::table::Part;
use anyhow::{Context, Result, anyhow, bail, ensure};
use indexmap::IndexMap;
use pipe_builtin::{Input, Invalid, Output, Task};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

const FORMAT: u32 = 1;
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
    pub fn fit(
        task: &Task,
        table: &Table,
        part: &Part,
        weights: Weights,
        suppress: Option<Suppress>,
        prior: f64,
    ) -> Result<Self> {
        let models = models(task)?;
        for name in models.keys() {
            table.position(name).with_context(|| format!("the input `model.{name}` names no detector"))?;
        }
        let references = weights
            .keys()
            .map(|name| Ok((name.clone(), reference(table, part, name)?)))
            .collect::<Result<_>>()?;
        let mut constants =
            Self { format: FORMAT, weights, suppress, a: 0.0, b: 0.0, prior, models, references };
        let labels = part.of(table.labels()?);
        let (fused, _) = constants.fuse(labels.len(), |name| Ok(part.of(table.scores(name)?)))?;
        let [positives, negatives] = classes(&fused, &labels);
        if positives.is_empty() || negatives.is_empty() {
            let (positives, negatives) = (positives.len(), negatives.len());
            bail!(
                "a fit needs both classes, but its rows hold {positives} positives and {negatives} negatives; check `positive` and `split`"
            );
        }
        (constants.a, constants.b) = platt::fit(&positives, &negatives)?;
        if constants.a <= 0.0 {
            eprintln!(
                "warning: the fused score falls as positives become likelier; a detector may need `negate`"
            );
        }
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
        let p = platt::sigmoid(self.a * fused + self.b + (self.prior / (1.0 - self.prior)).ln());
        FLOOR + 0.999 * if flip { 1.0 - p } else { p }
    }

    pub fn read(path: &Path) -> Result<Self> {
        let text = std::fs::read_to_string(path).context("cannot read the constants")?;
        let text = text.trim_start_matches('\u{feff}');
        let as_written = references::take(text)
            .and_then(|(rest, references)| Some(Self { references, ..serde_json::from_str(&rest).ok()? }));
        let constants = match as_written {
            Some(constants) => constants,
            None => serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(text))
                .context("the constants are not as `fuse.fit` writes them, with every number finite")?,
        };
        ensure!(
            constants.format == FORMAT,
            "the constants have format {}; this `pipe` reads format {FORMAT}",
            constants.format
        );
        constants.check().map_err(|invalid| anyhow!("the constants are refused: {invalid}"))?;
        Ok(constants)
    }

    fn check(&self) -> Result<(), Invalid> {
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

    /// Writes them on one line, since the references may hold millions of numbers.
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
