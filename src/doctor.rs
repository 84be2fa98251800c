//! `pipe doctor`: a line for each finding, with its fix beneath.

use crate::output::Answer;
use crate::text::{lines, word};
use pipe_engine::{Error, Finding, Health};
use serde_json::json;

pub fn answer(findings: Vec<Finding>) -> Answer {
    let mut rows = Vec::new();
    for Finding { name, status, message, fix, .. } in &findings {
        rows.push(format!("{:8} {name:11} {message}", word(status)));
        rows.extend(fix.iter().map(|fix| format!("{:20} fix: {fix}", "")));
    }
    let failed = findings.iter().filter(|finding| finding.status == Health::Failed);
    let failed: Vec<&str> = failed.map(|finding| finding.name.as_str()).collect();
    let answer = Answer::new(lines(rows, |row| row), json!({ "checks": findings }));
    match failed.is_empty() {
        true => answer,
        false => answer.failing(&Error::failure(format!("these do not work: {}", failed.join(", ")))),
    }
}
