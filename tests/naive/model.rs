//! What a store knows, and what each command must give. It keeps lists, and reads all of them every time.

use super::pipeline::{Folder, Pipeline, Task, bytes};
use std::collections::{BTreeMap, BTreeSet};

/// A place in [`Model::receipts`].
pub type ReceiptId = usize;

#[derive(Clone)]
pub struct Receipt {
    pub task: Task,
    /// The numbers that a seal's gates read.
    values: Vec<u32>,
    /// How many freezes there were when it started.
    freezes: usize,
    pub is_retracted: bool,
}

#[derive(Clone)]
struct Opening {
    /// The frozen definition, and the one with its claim that ran.
    by: [Pipeline; 2],
    files: Folder,
    /// How many of them a task had read.
    seen: usize,
}

/// What a seal must say of itself.
#[derive(Clone, Debug, PartialEq)]
pub struct Statement {
    pub stage: String,
    pub passes: bool,
    pub registration: &'static str,
    pub finding_is_post_hoc: bool,
    pub finding_was_dropped: bool,
    pub seen_files: usize,
}

#[derive(Clone)]
pub struct Seal {
    pub statement: Statement,
    pub holdout_uses: usize,
    pub pipeline: Pipeline,
    /// Its own, and all upstream.
    pub receipts: BTreeSet<ReceiptId>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Check,
    Run,
    Open,
    /// As `Open`, with the seal as the one target.
    OpenForSeal,
    Rehearse,
}

#[derive(Default)]
pub struct Walked {
    /// The exit code of each error that it meets.
    pub errors: BTreeSet<i32>,
    pub done: BTreeMap<String, ReceiptId>,
    pub ran: BTreeSet<String>,
    pub seals: Vec<Seal>,
    pub is_complete: bool,
    pub a_gate_fails: bool,
    /// Why, for the tally of what the walk reached.
    pub remarks: Vec<&'static str>,
}

#[derive(Clone, Default)]
pub struct Model {
    pub receipts: Vec<Receipt>,
    /// The outputs whose bytes are in the store.
    pub objects: BTreeSet<String>,
    /// Definitions.
    pub freezes: Vec<Pipeline>,
    openings: Vec<Opening>,
    pub retracted_claims: Vec<Pipeline>,
    /// By the receipts that they rest on.
    pub retracted_seals: Vec<BTreeSet<ReceiptId>>,
}

impl Walked {
    /// The codes that it may exit with. Of two errors, either may stop it first.
    pub fn codes(&self, preregistered: bool) -> BTreeSet<i32> {
        let is_late = |seal: &Seal| preregistered && seal.statement.registration != "preregistered";
        if !self.errors.is_empty() {
            self.errors.clone()
        } else if self.a_gate_fails || self.seals.iter().any(|seal| !seal.statement.passes || is_late(seal)) {
            [3].into()
        } else {
            [if self.is_complete { 0 } else { 6 }].into()
        }
    }
}

impl Model {
    pub fn latest_receipt(&self, key: &str) -> Option<ReceiptId> {
        self.receipts.iter().rposition(|receipt| receipt.task.key == key)
    }

    pub fn result(&self, key: &str) -> Option<ReceiptId> {
        self.latest_receipt(key).filter(|id| {
            let Receipt { task, is_retracted, .. } = &self.receipts[*id];
            !is_retracted && (task.passes.is_some() || self.objects.contains(&task.output))
        })
    }

    /// Gives the exit code.
    pub fn freeze(&mut self, pipeline: &Pipeline) -> i32 {
        if self.retracted_claims.contains(&pipeline.claim()) {
            return 4;
        } else if !self.freezes.contains(&pipeline.definition()) {
            self.freezes.push(pipeline.definition());
        }
        0
    }

    fn first_freeze(&self, pipeline: &Pipeline) -> Option<usize> {
        self.freezes.iter().position(|frozen| frozen.claim() == pipeline.claim())
    }

    /// `run`, or `check`. It passes over the tasks that are not `reached`.
    pub fn walk(&mut self, pipeline: &Pipeline, mode: Mode, reached: &dyn Fn(&str) -> bool) -> Walked {
        let mut walked = Walked::default();
        let may_open = matches!(mode, Mode::Open | Mode::OpenForSeal)
            && self.first_freeze(pipeline).is_some()
            && !self.retracted_claims.contains(&pipeline.claim());
        let wanted = match mode {
            Mode::OpenForSeal => Pipeline { figure: None, deploys: false, ..pipeline.clone() },
            _ => pipeline.clone(),
        };
        if !matches!(mode, Mode::Check | Mode::Rehearse) && wanted.needs_holdout() && !may_open {
            walked.errors.insert(4);
            walked.remarks.push("the holdout is closed");
        }
        let tasks = wanted.tasks(if mode == Mode::Rehearse { &pipeline.train } else { &pipeline.test });
        for task in &tasks {
            let follows_no_pass = task.name == "deploy"
                && (mode == Mode::Rehearse || walked.seals.iter().any(|seal| !seal.statement.passes));
            let waits = task.needs.iter().any(|need| !walked.done.contains_key(need));
            if follows_no_pass || waits || !reached(&task.name) {
                continue;
            }
            let stored = self.result(&task.key);
            if task.reads_holdout && mode != Mode::Rehearse {
                let is_allowed = match mode {
                    Mode::Check => self.first_opening(pipeline).is_some(),
                    _ => may_open && self.open(pipeline, stored.is_none(), &mut walked),
                };
                if !is_allowed {
                    continue;
                }
            }
            let id = match stored {
                Some(id) => id,
                None if mode == Mode::Check => continue,
                None => self.execute(task, &mut walked),
            };
            walked.done.insert(task.name.clone(), id);
            walked.a_gate_fails |= task.passes == Some(false);
            if task.passes.is_some() && mode != Mode::Rehearse {
                let seal = self.seal(pipeline, task, &tasks, &walked.done);
                walked.seals.push(seal);
            }
        }
        let knows_axis = mode != Mode::Check || walked.done.contains_key("list");
        if pipeline.seal_has_matrix && pipeline.parts().is_empty() && knows_axis {
            walked.errors.insert(2);
            walked.remarks.push("a seal has no cell");
        }
        walked.is_complete = mode == Mode::Rehearse || walked.done.len() == tasks.len();
        walked
    }

    fn execute(&mut self, task: &Task, walked: &mut Walked) -> ReceiptId {
        let inputs = task.needs.iter().filter(|need| task.passes.is_some() && *need != "list");
        let values = inputs.map(|input| self.receipts[walked.done[input]].task.value).collect();
        self.receipts.push(Receipt {
            task: task.clone(),
            values,
            freezes: self.freezes.len(),
            is_retracted: false,
        });
        self.objects.insert(task.output.clone());
        walked.ran.insert(task.name.clone());
        self.receipts.len() - 1
    }

    /// Of the holdout as it is, for the pipeline's claim.
    fn first_opening(&self, pipeline: &Pipeline) -> Option<&Opening> {
        self.openings
            .iter()
            .find(|opening| opening.by[0].claim() == pipeline.claim() && opening.files == pipeline.test)
    }

    /// The openings that share a file with the holdout, and those for its claim, whatever the files were then.
    fn uses(&self, pipeline: &Pipeline) -> usize {
        let is_ours = |number: &u32| *number > 0 && pipeline.test.values().any(|ours| ours == number);
        let is_use = |opening: &&Opening| {
            opening.by[0].claim() == pipeline.claim() || opening.files.values().any(is_ours)
        };
        self.openings.iter().filter(is_use).count()
    }

    /// Whether a task that reads the holdout may go on. Where that takes a use, it takes one.
    fn open(&mut self, pipeline: &Pipeline, has_to_run: bool, walked: &mut Walked) -> bool {
        let running = pipeline.definition();
        if self.openings.iter().any(|opening| opening.by.contains(&running) && opening.files == pipeline.test)
        {
            return true;
        } else if self.first_opening(pipeline).is_some() && !has_to_run {
            walked.remarks.push("another definition reuses an opening");
            return true;
        } else if Some(self.uses(pipeline)) >= pipeline.holdout {
            let is_same = |opening: &Opening| opening.by.contains(&running);
            let has_changed = self.openings.iter().any(is_same);
            walked.errors.insert(4);
            walked.remarks.push(if has_changed { "the holdout has changed" } else { "the holdout is spent" });
            return false;
        }
        let was_read =
            |number: u32| self.receipts.iter().any(|receipt| receipt.task.given.contains(&bytes(number)));
        let seen: BTreeSet<u32> =
            pipeline.test.values().copied().filter(|n| *n > 0 && was_read(*n)).collect();
        let first = self.first_freeze(pipeline).expect("only a frozen claim opens a holdout");
        let frozen = if self.freezes.contains(&running) { &running } else { &self.freezes[first] };
        walked.remarks.push(if self.uses(pipeline) == 0 { "a first use" } else { "a further use" });
        self.openings.push(Opening {
            by: [frozen.clone(), running],
            files: pipeline.test.clone(),
            seen: seen.len(),
        });
        true
    }

    /// Whether a gate that reads these reports learns something that the store did not hold at a freeze.
    fn is_new(&self, freeze: usize, reports: &[&Task]) -> bool {
        let before = || self.receipts.iter().filter(|receipt| receipt.freezes <= freeze);
        let values_were_known =
            before().any(|old| reports.iter().all(|report| old.values.contains(&report.value)));
        reports.iter().any(|report| {
            before().all(|old| old.task.output != report.output)
                && (report.reads_holdout || !values_were_known)
        })
    }

    fn seal(
        &self,
        pipeline: &Pipeline,
        own: &Task,
        tasks: &[Task],
        done: &BTreeMap<String, ReceiptId>,
    ) -> Seal {
        let mut upstream = BTreeSet::from([&own.name]);
        for task in tasks.iter().rev() {
            if upstream.contains(&task.name) {
                upstream.extend(&task.needs);
            }
        }
        let reads_holdout = tasks.iter().any(|task| task.reads_holdout && upstream.contains(&task.name));
        let opening = self.first_opening(pipeline).filter(|_| reads_holdout);
        let seen_files = opening.map_or(0, |opening| opening.seen);
        let is_early = |freeze: usize, stage: &str| {
            // As they are now: a result may have been made while its files were held out, and they no longer are.
            let is_maker = |task: &&Task| own.needs.contains(&task.name) && task.name.starts_with(stage);
            let reports: Vec<&Task> = tasks.iter().filter(is_maker).collect();
            seen_files == 0 && self.is_new(freeze, &reports)
        };
        let mut statement = Statement {
            stage: own.name.clone(),
            passes: own.passes == Some(true),
            registration: "none",
            finding_is_post_hoc: false,
            finding_was_dropped: false,
            seen_files,
        };
        if let Some(first) = self.first_freeze(pipeline) {
            statement.registration = if is_early(first, "score") { "preregistered" } else { "post_hoc" };
            let has_finding =
                |frozen: &Pipeline| frozen.claim() == pipeline.claim() && frozen.finding == pipeline.finding;
            let since = self.freezes.iter().position(has_finding);
            statement.finding_is_post_hoc = pipeline.finding.is_some()
                && !since.is_some_and(|since| since == first || is_early(since, "side"));
            statement.finding_was_dropped =
                pipeline.finding.is_none() && self.freezes[first].finding.is_some();
        }
        let mut seal = Seal {
            statement,
            holdout_uses: if reads_holdout { self.uses(pipeline) } else { 0 },
            pipeline: pipeline.clone(),
            receipts: upstream.into_iter().map(|name| done[name]).collect(),
        };
        seal.statement.passes &= self.retraction(&seal).is_none();
        seal
    }

    pub fn retraction(&self, seal: &Seal) -> Option<&'static str> {
        if self.retracted_seals.contains(&seal.receipts) {
            Some("the seal is retracted")
        } else if seal.statement.registration != "none"
            && self.retracted_claims.contains(&seal.pipeline.claim())
        {
            Some("the definition is retracted")
        } else {
            seal.receipts.iter().any(|id| self.receipts[*id].is_retracted).then_some("a result is retracted")
        }
    }

    /// The codes that `check --seal` may exit with. It takes a holdout from the bundles.
    pub fn check_bundles(&self, pipeline: &Pipeline, seals: &[&Seal], preregistered: bool) -> BTreeSet<i32> {
        let held = seals.iter().find(|seal| seal.holdout_uses > 0 && pipeline.holdout.is_some());
        let tasks = pipeline.tasks(held.map_or(&pipeline.test, |seal| &seal.pipeline.test));
        let is_present = |seal: &&Seal| {
            let has_its_key =
                |id: &ReceiptId| tasks.iter().any(|task| task.key == self.receipts[*id].task.key);
            (seal.pipeline.manifest(), seal.pipeline.bar) == (pipeline.manifest(), pipeline.bar)
                && seal.receipts.iter().all(has_its_key)
        };
        let has_bundle = |task: &Task| seals.iter().any(|seal| seal.statement.stage == task.name);
        let fails = |seal: &&Seal| {
            !seal.statement.passes
                || self.retraction(seal).is_some()
                || preregistered && seal.statement.registration != "preregistered"
        };
        let is_whole = seals.iter().all(is_present)
            && tasks.iter().all(|task| task.passes.is_none() || has_bundle(task));
        let code = match (seals.iter().any(fails), is_whole) {
            (true, _) => 3,
            (false, false) => 6,
            (false, true) => 0,
        };
        // A seal that was made before the freeze names no definition, and is of the one that it is checked against.
        let is_retracted = self.retracted_claims.contains(&pipeline.claim())
            && seals.iter().any(|seal| seal.statement.registration == "none");
        let mut codes = BTreeSet::from([code]);
        if is_retracted {
            codes.remove(&0);
            codes.insert(3);
        }
        codes.extend((pipeline.seal_has_matrix && pipeline.parts().is_empty()).then_some(2));
        codes
    }
}
