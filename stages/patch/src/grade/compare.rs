//! Compares each test before and after a patch, and gives the outcome.

use super::names::Names;
use super::run::{Runs, Status, TestId};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// Each outranks those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Resolved,
    Flaky,
    Unresolved,
    Regressed,
    NoReport,
    NotApplied,
}

impl Outcome {
    pub const ALL: [Self; 6] =
        [Self::Resolved, Self::Unresolved, Self::Regressed, Self::Flaky, Self::NotApplied, Self::NoReport];
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum List {
    FailToPass,
    PassToPass,
    /// It has no verdict before the patch, so it may belong in a list that was left to its default.
    Unknown,
    Unlisted,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Change {
    Fixed,
    Broken,
    Added,
    Flaky,
    StillPassing,
    StillNotPassing,
}

#[derive(Serialize)]
pub struct Test {
    name: String,
    list: List,
    before: Status,
    after: Status,
    change: Change,
}

/// The user's lists. `None` takes the default.
pub struct Lists<'a> {
    pub fail_to_pass: Option<&'a [String]>,
    pub pass_to_pass: Option<&'a [String]>,
}

#[derive(Serialize)]
pub struct Tally {
    passed: usize,
    total: usize,
}

#[derive(Serialize)]
pub struct Verdict {
    pub outcome: Outcome,
    pub reason: String,
}

/// Every test that a report or a list names, in order of name.
pub fn tests(before: &Runs, after: &Runs, lists: &Lists) -> Vec<Test> {
    let mut all: BTreeSet<TestId> = before.tests().chain(after.tests()).cloned().collect();
    // A module that was not collected stands in for its tests, unless some run names them.
    for module in before.uncollected().chain(after.uncollected()) {
        if !all.iter().any(|test| test.lies_in(module)) {
            all.insert(TestId { class: String::new(), name: module.clone() });
        }
    }
    let (names, mut listed) = (Names::of(&all), BTreeMap::new());
    for (list, entries) in [(List::PassToPass, lists.pass_to_pass), (List::FailToPass, lists.fail_to_pass)] {
        for entry in entries.unwrap_or_default() {
            listed.extend(names.find(entry).into_iter().map(|test| (test, list)));
        }
    }
    all.extend(listed.keys().cloned());

    let has_default = lists.fail_to_pass.is_none() || lists.pass_to_pass.is_none();
    let compare = |test: &TestId| {
        let (was, mut is) = (before.status(test), after.status(test));
        // Of several tests with one name, the one that failed may be the one that is gone.
        if is == Status::Passed && after.count(test) < before.count(test) {
            is = Status::Missing;
        }
        let list = listed.get(test).copied().unwrap_or(match was {
            Status::Failed | Status::Error if lists.fail_to_pass.is_none() => List::FailToPass,
            Status::Passed | Status::Flaky if lists.pass_to_pass.is_none() => List::PassToPass,
            _ if has_default && !before.has_verdict(test) => List::Unknown,
            _ => List::Unlisted,
        });
        Test { name: test.to_string(), list, before: was, after: is, change: change(was, is) }
    };
    all.iter().map(compare).collect()
}

fn change(before: Status, after: Status) -> Change {
    match (before, after) {
        (Status::Flaky, _) | (_, Status::Flaky) => Change::Flaky,
        (Status::Passed, Status::Passed) => Change::StillPassing,
        (Status::Passed, _) => Change::Broken,
        (Status::Missing, Status::Missing) => Change::StillNotPassing,
        (Status::Missing, _) => Change::Added,
        (_, Status::Passed) => Change::Fixed,
        _ => Change::StillNotPassing,
    }
}

impl Test {
    /// What keeps the patch from `resolved`, if this test does.
    fn objection(&self) -> Option<Verdict> {
        let failure = match (self.before, self.after) {
            (Status::Missing, Status::Missing) => "is in no report; check its name",
            (_, Status::Missing) => "is missing after the patch",
            (_, Status::Skipped) => "is skipped after the patch",
            _ => "fails after the patch",
        };
        let (outcome, why) = match (self.list, self.before, self.after) {
            (List::Unlisted, ..) | (List::PassToPass, _, Status::Passed) => return None,
            (_, _, Status::Flaky) => (Outcome::Flaky, "passes only sometimes after the patch"),
            (List::Unknown, _, Status::Failed | Status::Error) => (
                Outcome::Unresolved,
                "fails after the patch and did not run before it, so the patch may have broken it; \
                 run every test in `before`, or give both `fail_to_pass` and `pass_to_pass`",
            ),
            (List::Unknown, ..) => return None,
            (List::PassToPass, Status::Flaky, _) | (List::FailToPass, Status::Flaky, Status::Passed) => {
                (Outcome::Flaky, "passed only sometimes before the patch")
            }
            (List::PassToPass, ..) => (Outcome::Regressed, failure),
            (List::FailToPass, Status::Passed, Status::Passed) => {
                (Outcome::Unresolved, "is in `fail_to_pass`, but passed before the patch too")
            }
            (List::FailToPass, _, Status::Passed) => return None,
            (List::FailToPass, ..) => (Outcome::Unresolved, failure),
        };
        Some(Verdict { outcome, reason: format!("`{}` {why}", self.name) })
    }

    /// What a reader should know of it, though it does not decide the outcome.
    pub fn warning(&self) -> Option<String> {
        let why = match (self.list, self.change, self.after) {
            (List::Unlisted, Change::Broken, _) => "no longer passes, and is in neither list",
            (List::Unlisted, Change::Added, Status::Failed | Status::Error) => "is new, and fails",
            (List::Unlisted, Change::Flaky, _) => "is flaky, and is in neither list",
            (List::FailToPass, Change::Added, Status::Passed) => "was not run before the patch",
            (List::PassToPass, Change::Flaky, Status::Passed) => "passed only sometimes before the patch",
            _ => return None,
        };
        Some(format!("`{}` {why}", self.name))
    }
}

pub fn tally(tests: &[Test], list: List) -> Tally {
    let listed = || tests.iter().filter(|test| test.list == list);
    Tally { passed: listed().filter(|test| test.after == Status::Passed).count(), total: listed().count() }
}

/// The gravest objection, and the first of those.
pub fn verdict(tests: &[Test]) -> Verdict {
    let mut objections: Vec<Verdict> = tests.iter().filter_map(Test::objection).collect();
    if tally(tests, List::FailToPass).total == 0 {
        let is_listed = |test: &&Test| matches!(test.list, List::FailToPass | List::PassToPass);
        let is_flaky = tests.iter().filter(is_listed).any(|test| test.change == Change::Flaky);
        objections.push(Verdict {
            outcome: if is_flaky { Outcome::Flaky } else { Outcome::Unresolved },
            reason: "`fail_to_pass` is empty, so no test shows a fix".to_owned(),
        });
    }
    objections.into_iter().rev().max_by_key(|verdict| verdict.outcome).unwrap_or_else(|| Verdict {
        outcome: Outcome::Resolved,
        reason: "every listed test passes after the patch".to_owned(),
    })
}
