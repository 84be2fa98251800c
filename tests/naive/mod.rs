//! Random steps, against an engine that is too simple to be wrong.
//!
//! `reruns` and `accepting` vary the graph. The rest keep one shape of `pipeline` and vary its history: `model` says what each
//! command must give, and `walk` takes the steps and compares.

mod accepting;
mod model;
mod pipeline;
mod reruns;
mod walk;

use std::collections::BTreeMap;
use std::path::PathBuf;

/// Each history starts from an empty store, so that a step stays cheap and a failure stays short.
const HISTORY: u64 = 50;

/// What the walk must reach, or it shows less than it seems to.
const OUTCOMES: &[&str] = &[
    "none",
    "post_hoc",
    "preregistered",
    "preregistered by its claim alone",
    "preregistered in a second cell",
    "preregistered on a holdout",
    "preregistered with a post hoc finding",
    "preregistered with an axis from a source",
    "preregistered with an axis from a task",
    "a finding was dropped",
    "a seal has no cell",
    "a first use",
    "a further use",
    "another definition reuses an opening",
    "held-out files had been read",
    "the holdout has changed",
    "the holdout is closed",
    "the holdout is spent",
    "a rehearsal exits 0",
    "a rehearsal exits 3",
    "run exits 0",
    "run exits 2",
    "run exits 3",
    "run exits 4",
    "check exits 0",
    "check exits 3",
    "check exits 6",
    "check --preregistered exits 0",
    "check --preregistered exits 3",
    "check --preregistered exits 6",
    "check --seal exits 0",
    "check --seal exits 3",
    "check --seal exits 6",
    "check --seal --preregistered exits 0",
    "check --seal --preregistered exits 3",
    "check --seal --preregistered exits 6",
    "check: the definition is retracted",
    "check: the seal is retracted",
    "check --seal: a result is retracted",
    "check --seal: the definition is retracted",
    "check --seal: the seal is retracted",
    "freeze exits 4",
    "gc exits 0",
    "gc --unused drops a result",
    "import exits 0",
    "verify BUNDLE exits 0",
    "verify exits 0",
    "verify exits 2",
    "verify takes the other project's seal",
];

fn number(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |text| text.parse().expect(variable))
}

/// It walks on until it has reached every outcome.
///
/// For a long run, set `MODEL_STEPS`, and `MODEL_PIPE` to a release binary. `MODEL_SEED` is the first history's:
/// with it, the walk takes that one history, or `MODEL_STEPS`, whatever it reaches.
#[test]
fn every_pass_and_every_registration_is_earned() {
    let program = std::env::var_os("MODEL_PIPE").map_or(crate::project::PIPE.into(), PathBuf::from);
    let is_chosen = std::env::var_os("MODEL_SEED").is_some();
    let (first, least) =
        (number("MODEL_SEED", 0), number("MODEL_STEPS", if is_chosen { HISTORY } else { 1000 }));
    let (mut reached, mut steps) = (BTreeMap::<String, u64>::new(), 0);
    loop {
        for outcome in walk::history(&program, first + steps / HISTORY, HISTORY) {
            *reached.entry(outcome).or_default() += 1;
        }
        steps += HISTORY;
        let missed: Vec<_> = OUTCOMES.iter().filter(|outcome| !reached.contains_key(**outcome)).collect();
        if steps >= least && (is_chosen || missed.is_empty()) {
            break;
        }
        assert!(steps < least.max(5000), "{steps} steps agreed with the model, but none reached {missed:?}");
        if steps % 5000 == 0 {
            println!("{steps} steps so far");
        }
    }
    println!("{steps} steps agreed with the model, and reached {reached:#?}");
}
