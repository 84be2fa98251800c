//! The candidates that a built-in chose among, for a report to show.

/// Candidates in the order of their scores, the best first.
#[derive(Clone, Debug)]
pub struct Leaderboard {
    /// What the score is, and which way is better.
    pub measure: String,
    pub winner: String,
    pub candidates: Vec<Candidate>,
}

#[derive(Clone, Debug)]
pub struct Candidate {
    pub name: String,
    pub score: f64,
    /// Why it won or lost. The best score may break another rule.
    pub reason: String,
}
