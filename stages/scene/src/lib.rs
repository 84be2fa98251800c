//! The scene built-ins: making and choosing scenes, training the model, finding where its error comes from, and
//! judging any model beside baselines.

mod audit;
mod baseline;
#[cfg(feature = "bench")]
mod bench;
mod bounds;
mod checkpoint;
mod collection;
mod compare;
mod evaluate;
mod export;
mod generate;
#[cfg(any(test, feature = "bench"))]
mod golden;
mod import;
mod metrics;
mod oracle;
mod photos;
mod predictions;
mod score;
mod scorecard;
mod select;
#[cfg(test)]
mod tests;
mod train;
mod windows;

pub use pipe_model::{identify, probe, test_device, time_step};

use pipe_builtin::Entry;

pub fn builtins() -> Vec<Entry> {
    vec![
        Entry::of::<generate::Generate>(),
        Entry::of::<import::Import>(),
        Entry::of::<import::v1::Import>(),
        Entry::of::<select::Select>(),
        Entry::of::<windows::Windows>(),
        Entry::of::<train::Train>(),
        Entry::of::<evaluate::Evaluate>(),
        Entry::of::<audit::Audit>(),
        Entry::of::<oracle::Oracle>(),
        Entry::of::<export::Export>(),
        Entry::of::<baseline::Baseline>(),
        Entry::of::<score::Score>(),
        Entry::of::<compare::Compare>(),
        #[cfg(feature = "bench")]
        Entry::of::<bench::Measure>(),
    ]
}
