//! What a built-in found, for a report to open with.

/// An answer in a sentence, and the table behind it.
#[derive(Clone, Debug)]
pub struct Summary {
    pub answer: String,
    pub heads: Vec<String>,
    /// Each starts with its label.
    pub rows: Vec<Vec<String>>,
}
