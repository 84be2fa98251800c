//! The ways in which a result may be other than what its key gives from the start.

use crate::{Key, ReceiptId};
use serde::{Deserialize, Serialize};
use std::fmt;

/// No other store adopts a result that took one, and every seal downstream discloses it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "how", rename_all = "snake_case", deny_unknown_fields)]
pub enum Shortcut {
    /// The outputs are those of another key.
    Accepted { from: Key, receipt: ReceiptId, reason: String, time: String },
    /// The task started from the resume folder of another key.
    Resumed { from: Key },
}

/// It reads on from a task's name.
impl fmt::Display for Shortcut {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Accepted { from, reason, .. } => {
                write!(f, "was accepted from {}, and not run: {reason}", from.short())
            }
            Self::Resumed { from } => write!(f, "was resumed from the folder of {}", from.short()),
        }
    }
}
