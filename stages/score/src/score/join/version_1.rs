//! `score.table@1`, kept so that its seals replay.

use super::{Columns, Join};
use anyhow::Result;
use pipe_builtin::{Builtin, Input, Invalid, Output, Task};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct JoinVersion1 {
    /// The fields of a file with no header, such as `["id", "group", "label", "score"]`.
    columns: Vec<String>,
    /// The column of ids, if not `id`.
    id: Option<String>,
    /// The column of labels, if not `label`.
    label: Option<String>,
    /// The column of scores, if not `score` or the detector's name.
    score: Option<String>,
    /// The positive label's text. Without it, labels are 1 and 0.
    positive: Option<String>,
    /// Detectors whose lower scores mean the positive class.
    negate: Vec<String>,
}

impl Builtin for JoinVersion1 {
    const NAME: &'static str = Join::NAME;
    const ABOUT: &'static str =
        "For old seals: it reads `1,234` as 1.234, and can count the label `NA` as negative";
    const INPUTS: &'static [Input] = Join::INPUTS;

    fn outputs() -> Vec<Output> {
        Join::outputs()
    }

    fn check(&self, inputs: &[&str]) -> Result<(), Invalid> {
        Join::from(self.clone()).check(inputs)
    }

    fn run(self, task: &Task) -> Result<()> {
        Join::from(self).run(task)
    }
}

impl From<JoinVersion1> for Join {
    fn from(JoinVersion1 { columns, id, label, score, positive, negate }: JoinVersion1) -> Self {
        let columns = Columns::Shared(columns);
        Self { columns, id, label, score, positive, negate, is_version_1: true, ..Self::default() }
    }
}
