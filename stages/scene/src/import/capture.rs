//! What each format's reader gives.

use super::shot::Shot;
use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A capture, or why it cannot be read.
pub struct Found {
    pub id: String,
    pub capture: Result<Capture>,
}

/// One camera's walk.
pub struct Capture {
    pub id: String,
    /// Captures that agree in this are never shared out to different splits.
    pub sequence: String,
    pub split: Option<OwnSplit>,
    pub takes: Vec<Take>,
    pub warnings: Vec<String>,
}

/// A frame that a capture lists: what it is, or why it cannot be had.
pub struct Take {
    pub number: u64,
    pub shot: Result<Shot>,
}

/// A split that a capture names. Where it names two, the later of these wins, so that nothing held back is trained on.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub enum OwnSplit {
    Train,
    Val,
    Test,
    Holdout,
}

impl OwnSplit {
    pub fn name(self) -> &'static str {
        match self {
            Self::Train => "train",
            Self::Val => "val",
            Self::Test => "test",
            Self::Holdout => "holdout",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        match name.trim().to_lowercase().as_str() {
            "train" | "training" => Some(Self::Train),
            "val" | "valid" | "validation" => Some(Self::Val),
            "test" | "testing" => Some(Self::Test),
            "holdout" => Some(Self::Holdout),
            _ => None,
        }
    }
}
