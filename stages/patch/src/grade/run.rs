//! One run of the tests, and what several runs say together.

use super::junit::{self, Kind};
use anyhow::{Context, Result, ensure};
use serde::Serialize;
use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Passed,
    Flaky,
    Skipped,
    Missing,
    Failed,
    Error,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct TestId {
    pub class: String,
    pub name: String,
}

impl TestId {
    /// Whether it is in the module that pytest names so.
    pub fn lies_in(&self, module: &str) -> bool {
        self.class.strip_prefix(module).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    }
}

impl fmt::Display for TestId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.class.as_str() {
            "" => f.write_str(&self.name),
            class => write!(f, "{class}::{}", self.name),
        }
    }
}

/// All the cases of one name.
struct Cases {
    worst: Status,
    /// Errors aside: pytest repeats the name of a failed test for an error in its teardown.
    count: usize,
}

#[derive(Default)]
pub struct Run {
    tests: BTreeMap<TestId, Cases>,
    /// The modules that pytest could not collect.
    uncollected: Vec<String>,
    /// Those that it skipped whole.
    skipped: Vec<String>,
}

impl Run {
    /// Reads a report, or a folder of them. Only a fault of the disk is an [`std::io::Error`].
    pub fn read(path: &Path) -> Result<Self> {
        let mut run = Self::default();
        if path.is_dir() {
            let mut reports = 0;
            for entry in walkdir::WalkDir::new(path).sort_by_file_name() {
                let file = entry.map_err(std::io::Error::from)?.into_path();
                if file.is_file() && file.extension().is_some_and(|it| it.eq_ignore_ascii_case("xml")) {
                    let name = file.strip_prefix(path)?.display();
                    let kind =
                        junit::read(&std::fs::read(&file)?, &mut run).with_context(|| format!("`{name}`"))?;
                    reports += usize::from(kind == Kind::Report);
                }
            }
            ensure!(reports > 0, "its folder holds no JUnit file whose name ends in .xml");
        } else {
            let kind = junit::read(&std::fs::read(path)?, &mut run)?;
            ensure!(kind == Kind::Report, "it is not JUnit, which starts with <testsuites> or <testsuite>");
        }
        ensure!(run.tests.len() + run.uncollected.len() + run.skipped.len() > 0, "it holds no test");
        Ok(run)
    }

    pub fn add(&mut self, test: TestId, status: Status) {
        let cases = self.tests.entry(test).or_insert(Cases { worst: status, count: 0 });
        cases.worst = cases.worst.max(status);
        cases.count += usize::from(status != Status::Error);
    }

    /// A module that pytest did not collect.
    pub fn add_module(&mut self, module: String, status: Status) {
        match status {
            Status::Skipped => self.skipped.push(module),
            _ => self.uncollected.push(module),
        }
    }

    /// Whether the test itself passed or failed. One that was lost with its module did neither.
    fn has_verdict(&self, test: &TestId) -> bool {
        match self.tests.get(test) {
            Some(cases) => cases.worst != Status::Skipped,
            None => test.class.is_empty() && self.uncollected.contains(&test.name),
        }
    }

    fn status(&self, test: &TestId) -> Status {
        if let Some(cases) = self.tests.get(test) {
            return cases.worst;
        }
        if self.skipped.iter().any(|module| test.lies_in(module)) {
            return Status::Skipped;
        }
        // By default, pytest runs no test at all after an error in collecting.
        let is_lost = |module: &String| {
            self.tests.is_empty() || test.lies_in(module) || test.class.is_empty() && test.name == *module
        };
        if self.uncollected.iter().any(is_lost) { Status::Error } else { Status::Missing }
    }
}

/// The repeats of a run.
pub struct Runs(pub Vec<Run>);

impl Runs {
    pub fn tests(&self) -> impl Iterator<Item = &TestId> {
        self.0.iter().flat_map(|run| run.tests.keys())
    }

    pub fn uncollected(&self) -> impl Iterator<Item = &String> {
        self.0.iter().flat_map(|run| &run.uncollected)
    }

    /// Flaky if it passed in some runs only, and otherwise its worst.
    pub fn status(&self, test: &TestId) -> Status {
        let statuses = || self.0.iter().map(|run| run.status(test));
        let worst = statuses().max().unwrap_or(Status::Missing);
        let has_passed = statuses().any(|status| status <= Status::Flaky);
        if has_passed && worst != Status::Passed { Status::Flaky } else { worst }
    }

    pub fn has_verdict(&self, test: &TestId) -> bool {
        self.0.iter().any(|run| run.has_verdict(test))
    }

    /// How many tests have this name in every run.
    pub fn count(&self, test: &TestId) -> usize {
        self.0.iter().map(|run| run.tests.get(test).map_or(0, |cases| cases.count)).min().unwrap_or(0)
    }
}
