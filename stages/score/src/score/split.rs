//! `score.split`: assigns rows to splits by a hash.

use crate::Table;
use anyhow::{Context, Result, bail};
use indexmap::IndexMap;
use pipe_builtin::{Builtin, Input, Invalid, Output, Task};
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// The first 8 bytes of SHA-256(`SALT:VALUE`), big-endian, over 2⁶⁴. It is under 1.
pub fn fraction(salt: &str, value: &str) -> f64 {
    let hash = Sha256::new().chain_update(salt).chain_update(":").chain_update(value).finalize();
    let first = hash[..8].iter().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
    (first >> 11) as f64 / (1u64 << 53) as f64
}

/// Each split's share, laid end to end in the order given. They sum to 1.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[schemars(inline)]
pub struct Shares(IndexMap<String, f64>);

impl Shares {
    /// `field` is the parameter that holds them.
    pub fn check(&self, field: &str) -> Result<(), Invalid> {
        if let Some((name, _)) = self.0.iter().find(|(name, share)| name.trim().is_empty() || **share < 0.0) {
            return Err(Invalid::new(
                field,
                format!("the split `{name}` needs a name, and a share of 0 or more"),
            ));
        }
        let sum: f64 = self.0.values().sum();
        if (sum - 1.0).abs() > 1e-9 {
            return Err(Invalid::new(field, format!("the shares sum to {sum}; make them sum to 1")));
        }
        Ok(())
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// The split in which a [`fraction`] falls.
    pub fn at(&self, fraction: f64) -> &str {
        let (mut end, mut found) = (0.0, "");
        for (name, share) in self.0.iter().filter(|(_, share)| **share > 0.0) {
            (end, found) = (end + share, name);
            if fraction < end {
                break;
            }
        }
        found
    }
}

#[derive(Clone, Copy, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub enum By {
    Id,
    Group,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Split {
    /// Each split's share of the rows, in order.
    shares: Shares,
    /// Text that is mixed into the hash. Change it for a different assignment.
    salt: String,
    /// `id`, or `group` to keep each group in one split.
    by: By,
}

impl Default for Split {
    fn default() -> Self {
        Self {
            shares: Shares([("fit".into(), 0.5), ("test".into(), 0.5)].into()),
            salt: "split".into(),
            by: By::Id,
        }
    }
}

impl Builtin for Split {
    const NAME: &'static str = "score.split";
    const ABOUT: &'static str = "Assigns each row of a table to a split, by a hash of its id or group";
    const INPUTS: &'static [Input] = &[Input::required("table", "a score table")];

    fn outputs() -> Vec<Output> {
        vec![Output::new("table", "table.csv", "the table with its `split` column set")]
    }

    fn check(&self, _: &[&str]) -> Result<(), Invalid> {
        self.shares.check("shares")
    }

    fn run(self, task: &Task) -> Result<()> {
        let mut table = Table::read(task.input("table")?)?;
        let values = match self.by {
            By::Id => &table.ids,
            By::Group => {
                table.groups.as_ref().context("the table has no `group` column; split it by `id`")?
            }
        };
        if let Some(row) = values.iter().position(str::is_empty) {
            bail!("the row `{}` has no group; give it one, or split by `id`", table.ids.get(row));
        }
        let splits: Vec<&str> =
            values.par_iter().map(|value| self.shares.at(fraction(&self.salt, value))).collect();
        table.splits = Some(splits.into_iter().collect());
        table.write(task.output("table")?)
    }
}
