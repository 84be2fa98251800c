//! The score and fusion built-ins: joining detectors' scores, measuring them, and fusing them into
//! one calibrated probability.
//!
//! All arithmetic is f64, higher means the positive class, and equal scores are one threshold. No
//! figure depends on the order of rows or on the number of threads.

mod fuse;
mod measure;
mod plots;
mod score;
mod table;
#[cfg(test)]
mod tests;

pub use fuse::live::Scorer;
pub use measure::{Calibration, Ranking, Separation, Tie, spearman};
pub use score::split::{Shares, fraction};
pub use table::{Table, Texts};

use pipe_builtin::Entry;

pub fn builtins() -> Vec<Entry> {
    vec![
        Entry::of::<score::generate::Generate>(),
        Entry::of::<score::join::Join>(),
        Entry::of::<score::join::JoinVersion1>(),
        Entry::of::<score::split::Split>(),
        Entry::of::<score::metrics::Metrics>(),
        Entry::of::<score::bootstrap::Bootstrap>(),
        Entry::of::<score::perturb::Perturb>(),
        Entry::of::<score::compare::Compare>(),
        Entry::of::<fuse::fit::Fit>(),
        Entry::of::<fuse::sweep::Sweep>(),
        Entry::of::<fuse::apply::Apply>(),
        Entry::of::<fuse::leave_out::LeaveOut>(),
    ]
}
