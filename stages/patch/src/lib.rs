//! The patch built-ins: judging a code change against a frozen evaluator plan, applying one, grading it by its
//! tests, and counting the grades of a cohort.

mod apply;
mod cohort;
mod diff;
mod digest;
mod grade;
#[cfg(test)]
mod testing;
mod v1;
mod verify;

use pipe_builtin::Entry;

pub fn builtins() -> Vec<Entry> {
    vec![
        Entry::of::<verify::Verify>(),
        Entry::of::<apply::Apply>(),
        Entry::of::<grade::Grade>(),
        Entry::of::<cohort::Cohort>(),
        Entry::of::<v1::VerifyV1>(),
        Entry::of::<v1::ApplyV1>(),
    ]
}
