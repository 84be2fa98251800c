//! Reading from a result what its plan needs to know. A run and the checker read alike.

use crate::plan::Observed;
use pipe_store::Outcome;

pub(crate) fn observe(outcome: &Outcome) -> Observed {
    if outcome.failed { Observed::Failed } else { Observed::Done }
}
