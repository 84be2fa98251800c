//! The scene built-ins: making and choosing scenes, training the model, and finding where its error comes from.

mod audit;
#[cfg(feature = "bench")]
mod bench;
mod checkpoint;
mod collection;
mod evaluate;
mod generate;
#[cfg(any(test, feature = "bench"))]
mod golden;
mod import;
mod metrics;
mod oracle;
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
        Entry::of::<select::Select>(),
        Entry::of::<windows::Windows>(),
        Entry::of::<train::Train>(),
        Entry::of::<evaluate::Evaluate>(),
        Entry::of::<audit::Audit>(),
        Entry::of::<oracle::Oracle>(),
        #[cfg(feature = "bench")]
        Entry::of::<bench::Measure>(),
    ]
}
