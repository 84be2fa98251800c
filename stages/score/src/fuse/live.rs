//! Scoring requests as they come, by the code of `fuse.apply`.

use super::fusion::Fusion;
use super::rule::Method;
use crate::table::{cell, listed};
use anyhow::{Context, Result, bail};
use indexmap::IndexMap;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Value, json};
use std::fmt;

/// Fitted constants, ready to answer in JSON.
pub struct Scorer(Fusion);

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = r#"{"scores": {DETECTOR: NUMBER}}"#)]
struct Request {
    scores: Scores,
}

/// As they were written, so that a detector which is named twice is noticed.
struct Scores(Vec<(String, Option<f64>)>);

#[derive(Serialize)]
struct Answer<'a> {
    fused: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    llr: Option<f64>,
    probability: f64,
    suppressed: bool,
    terms: IndexMap<&'a str, f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    offset: Option<f64>,
    missing: Vec<&'a str>,
}

impl Scorer {
    /// From the bytes of a constants.json.
    pub fn new(constants: &[u8]) -> Result<Self> {
        Fusion::parse(str::from_utf8(constants).context("the constants are not text")?).map(Self)
    }

    /// Its `method`, the `detectors` that a request must give, and the digests of their `models`.
    pub fn describe(&self) -> Value {
        let detectors: Vec<&String> = self.0.detectors().collect();
        json!({ "method": self.0.method(), "detectors": detectors, "models": self.0.models() })
    }

    /// Answers `{"scores": {DETECTOR: NUMBER}}`, or a list of those with a list. Any error is the request's.
    pub fn answer(&self, body: &[u8]) -> Result<Vec<u8>> {
        const SHAPE: &str = r#"the body is not {"scores": {DETECTOR: NUMBER}}, or a list of those"#;
        let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
        let is_list = body.trim_ascii_start().starts_with(b"[");
        let mut json = serde_json::Deserializer::from_slice(body);
        let requests: Vec<Request> = match is_list {
            true => serde_path_to_error::deserialize(&mut json).context(SHAPE)?,
            false => vec![serde_path_to_error::deserialize(&mut json).context(SHAPE)?],
        };
        json.end().context(SHAPE)?;

        let mut columns: IndexMap<&str, Vec<f64>> =
            self.0.detectors().map(|name| (name.as_str(), Vec::with_capacity(requests.len()))).collect();
        for (index, request) in requests.iter().enumerate() {
            for (name, column) in &mut columns {
                match request.scores.of(name) {
                    Ok(score) => column.push(score),
                    Err(error) if is_list => return Err(error.context(format!("in item {index}"))),
                    Err(error) => return Err(error),
                }
            }
        }
        let answers = self.score(requests.len(), &columns)?;
        Ok(if is_list { serde_json::to_vec(&answers) } else { serde_json::to_vec(&answers[0]) }?)
    }

    fn score<'a>(&'a self, rows: usize, columns: &IndexMap<&'a str, Vec<f64>>) -> Result<Vec<Answer<'a>>> {
        let fusion = &self.0;
        let (fused, suppressed) = fusion.fuse(rows, |name| Ok(&columns[name]))?;
        let weighted = fusion.weights().keys().map(String::as_str);
        let terms: Vec<(&str, Vec<f64>)> =
            weighted.map(|name| (name, fusion.terms(name, &columns[name]))).collect();
        let answer = |row: usize| Answer {
            fused: fused[row],
            llr: (fusion.method() == Method::Logistic).then_some(fused[row]),
            probability: fusion.probability(fused[row], false),
            suppressed: suppressed[row],
            terms: terms.iter().map(|(name, terms)| (*name, terms[row])).collect(),
            offset: if let Fusion::Logistic(logistic) = fusion { Some(logistic.offset) } else { None },
            missing: columns
                .iter()
                .filter(|(_, scores)| scores[row].is_nan())
                .map(|(name, _)| *name)
                .collect(),
        };
        Ok((0..rows).map(answer).collect())
    }
}

impl Scores {
    /// NaN for `null`. A detector that is not named at all is likelier misspelt than missing.
    fn of(&self, detector: &str) -> Result<f64> {
        let mut named = self.0.iter().filter(|(name, _)| cell::alike(name, detector));
        match (named.next(), named.next()) {
            (Some((_, score)), None) => Ok(score.unwrap_or(f64::NAN)),
            (Some(_), Some(_)) => bail!("`scores` names `{detector}` twice; give it once"),
            (None, _) => bail!(
                "`scores` lacks `{detector}`, and has {}; give its score, or null if that is missing",
                listed(self.0.iter().map(|(name, _)| name.as_str()))
            ),
        }
    }
}

impl<'de> Deserialize<'de> for Scores {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Scores {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object with a number for each detector")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some(entry) = entries.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}
