//! `patch.verify`: judges a patch's text against a plan.

mod binding;
mod candidate;
mod judgement;
mod keys;
mod plan;
mod scope;
#[cfg(test)]
mod tests;
mod verification_result;

pub use judgement::Judgement;
pub use plan::Plan;
pub use scope::Constraints;
pub use verification_result::EXTENSION;

use crate::{diff, digest};
use anyhow::{Context, Result};
use pipe_builtin::{Builtin, Input, Invalid, Output, Task};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use verification_result::VALIDATORS;

#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Verify {
    /// Globs, one of which each changed path must match. `*` crosses `/`, and `src/` is all in that folder. A work
    /// unit's apply too.
    allowed_paths: Option<Vec<String>>,
    /// Globs that no changed path may match, nor any folder above it.
    forbidden_paths: Option<Vec<String>>,
    /// `"verification_result"` writes `result` as IDKMesh's VerificationResult 0.1. It needs `work_unit` and
    /// `candidate`.
    format: VerifyFormat,
}

#[derive(Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum VerifyFormat {
    #[default]
    Summary,
    VerificationResult,
}

impl Verify {
    fn constraints(&self) -> Constraints {
        Constraints {
            allowed_paths: self.allowed_paths.clone(),
            forbidden_paths: self.forbidden_paths.clone(),
        }
    }
}

impl Builtin for Verify {
    const NAME: &'static str = "patch.verify";
    const VERSION: u32 = 2;
    const ABOUT: &'static str = "Checks the text of a patch against an evaluator plan; the task succeeds even if the patch is rejected";
    const INPUTS: &'static [Input] = &[
        Input::required("plan", "an evaluator plan of version 0.2, 0.3 or 0.4"),
        Input::required("patch", "as `git diff`, `git format-patch` or `diff -u` writes it"),
        Input::optional("work_unit", "the work unit that the plan is bound to"),
        Input::optional("candidate", "a folder with result-manifest.json and the files that it lists"),
    ];

    fn outputs() -> Vec<Output> {
        let about = "`status`, `recommendation`, `verifier_version`, `mode`, `plan_digest`, `patch_digest`, `added`, `removed`, \
                     `paths`, `findings` and `warnings`";
        vec![Output::new("result", "result.json", about)]
    }

    fn check(&self, inputs: &[&str]) -> Result<(), Invalid> {
        let missing = ["work_unit", "candidate"].into_iter().find(|name| !inputs.contains(name));
        if let (VerifyFormat::VerificationResult, Some(name)) = (&self.format, missing) {
            return Err(Invalid::new("format", format!("a VerificationResult needs the input `{name}`")));
        }
        self.constraints().with_folders().map_err(|error| Invalid::new("", format!("{error:#}")))?;
        self.constraints().check()
    }

    fn run(self, task: &Task) -> Result<()> {
        let plan = Plan::read(task.input("plan")?).context("the plan is rejected")?;
        plan.check_backend().and_then(|()| binding::check_plan(&plan)).context("the plan is rejected")?;
        keys::check(task.input("plan")?).context("the plan is rejected")?;
        let work_unit = task.optional("work_unit")?;
        let mut scopes = vec![self.constraints().with_folders()?];
        scopes.extend(work_unit.map(|unit| binding::work_unit(&plan, &unit.path)).transpose()?);

        let bytes = std::fs::read(task.input("patch")?).context("the input `patch` must be a file")?;
        let text = diff::tidy(&bytes);
        let mut judgement = Judgement::of(task, &plan, &scopes, &bytes, diff::parse(&text))?;
        if let Some(folder) = task.optional("candidate")? {
            match digest::read(&folder.path.join(candidate::MANIFEST)) {
                Ok((manifest, _)) => judgement.findings.0.extend(binding::candidate(&plan, &manifest)?.0),
                // The judgement has read it too, and says why it is refused.
                Err(_) if !judgement.passes() => {}
                Err(error) => return Err(error),
            }
        }
        if work_unit.is_none() && !plan.document.binding.is_null() {
            let warning = "no `work_unit` was given, so its paths and validators were not checked";
            judgement.warnings.push(warning.to_owned());
        }
        if task.inputs.contains_key("candidate") && plan.document.binding.is_null() {
            let warning = "the plan has no `binding`, so the candidate may have been made for any work unit";
            judgement.warnings.push(warning.to_owned());
        }
        for id in plan.validators()?.iter().filter(|id| !VALIDATORS.contains(&id.as_str())) {
            judgement
                .warnings
                .push(format!("the plan requires the validator `{id}`, which this stage does not run"));
        }

        let result = match self.format {
            VerifyFormat::Summary => judgement.summary(&plan),
            VerifyFormat::VerificationResult => {
                verification_result::of(&plan, judgement, task.input("candidate")?)?
            }
        };
        task.write_json("result", &result)
    }
}
