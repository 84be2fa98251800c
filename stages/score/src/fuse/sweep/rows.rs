//! The fused scores of a sweep's rules on one split. Its rows are ranked once for all the rules that can share that.

use crate::Table;
use crate::fuse::constants;
use crate::fuse::fusion::Fusion;
use crate::fuse::rule::{self, Suppress, Weights};
use crate::table::Part;
use anyhow::Result;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

/// A rule, ready to be measured.
pub enum Prepared<'a> {
    /// It weighs ranks among the sweep's own fitted rows.
    SharedRanks {
        weights: &'a Weights,
        suppress: Option<&'a Suppress>,
    },
    Fitted(Box<Fusion>),
}

/// A column for each detector.
type Columns<'a> = BTreeMap<&'a str, Vec<f64>>;

pub struct Rows<'a> {
    table: &'a Table,
    part: Part,
    pub labels: Vec<Option<bool>>,
    ranks: Columns<'a>,
    suppressors: Columns<'a>,
}

impl Prepared<'_> {
    pub fn weights(&self) -> &Weights {
        match self {
            Self::SharedRanks { weights, .. } => weights,
            Self::Fitted(fusion) => fusion.weights(),
        }
    }

    pub fn suppress(&self) -> Option<&Suppress> {
        match self {
            Self::SharedRanks { suppress, .. } => *suppress,
            Self::Fitted(fusion) => fusion.suppress(),
        }
    }
}

/// The sorted scores of the `fitted` rows, for each detector whose ranks are shared.
pub fn references<'a>(table: &Table, fitted: &Part, rules: &[Prepared<'a>]) -> Result<Columns<'a>> {
    let mut references = Columns::new();
    for rule in rules {
        let Prepared::SharedRanks { weights, .. } = *rule else { continue };
        for name in weights.keys() {
            if let Entry::Vacant(place) = references.entry(name) {
                place.insert(constants::reference(table, fitted, name)?);
            }
        }
    }
    Ok(references)
}

impl<'a> Rows<'a> {
    pub fn new(
        table: &'a Table,
        part: Part,
        references: &Columns<'a>,
        rules: &[Prepared<'a>],
    ) -> Result<Self> {
        let (mut ranks, mut suppressors) = (Columns::new(), Columns::new());
        for (&name, reference) in references {
            ranks.insert(name, rule::ranks(reference, &part.of(table.scores(name)?)));
        }
        for rule in rules {
            if let Prepared::SharedRanks { suppress: Some(Suppress { detector, .. }), .. } = *rule
                && let Entry::Vacant(place) = suppressors.entry(detector)
            {
                place.insert(part.of(table.scores(detector)?).into_owned());
            }
        }
        Ok(Self { table, labels: part.of(table.labels()?).into_owned(), part, ranks, suppressors })
    }

    pub fn fused(&self, rule: &Prepared) -> Result<Vec<f64>> {
        match rule {
            Prepared::SharedRanks { weights, suppress } => {
                let mut fused = vec![0.0; self.labels.len()];
                for (name, &weight) in *weights {
                    rule::add(&mut fused, weight, &self.ranks[name.as_str()]);
                }
                if let Some(suppress) = suppress {
                    suppress.apply(&self.suppressors[suppress.detector.as_str()], &mut fused);
                }
                Ok(fused)
            }
            Prepared::Fitted(fusion) => {
                let scores = |name: &str| Ok(self.part.of(self.table.scores(name)?));
                fusion.fuse(self.labels.len(), scores).map(|(fused, _)| fused)
            }
        }
    }
}
