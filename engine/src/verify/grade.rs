//! Giving each task of a seal its inputs, and grading what its replay gives.

use super::compare::Comparer;
use super::environments::Surroundings;
use super::{Grade, Replayed};
use crate::bind::follow;
use crate::execute::{Executor, Host, Job};
use crate::judge::{Decision, judge_as_sealed};
use crate::plan::{Action, Link, Origin, Output, TaskId};
use crate::seal::{Checked, Seal};
use crate::{Cause, Error, Project, Result};
use foldhash::{HashMap, HashSet};
use index_vec::{IndexVec, index_vec};
use pipe_builtin::Rule;
use pipe_store::{Kind, Node, Outcome, Shortcut};
use std::sync::Arc;

pub(super) struct Grader<'a> {
    project: &'a Project,
    seal: &'a Seal,
    host: Arc<Host>,
    end_to_end: bool,
    /// What each task gave, for those that read it.
    outputs: IndexVec<TaskId, HashMap<String, Node>>,
    reports: IndexVec<TaskId, Option<Replayed>>,
    around: Surroundings<'a>,
    held: HashSet<Node>,
}

impl<'a> Grader<'a> {
    pub fn new(
        project: &'a Project,
        seal: &'a Seal,
        checked: &'a Checked,
        host: Arc<Host>,
        end_to_end: bool,
    ) -> Result<Self> {
        let count = seal.plan.tasks.len();
        let (outputs, reports) = (index_vec![HashMap::default(); count], index_vec![None; count]);
        let around = Surroundings::new(seal, &checked.recipes, host.clone());
        let mut held = HashSet::default();
        for (whole, rest) in seal.holdouts()? {
            held.extend(seal.store.held_files(&whole, rest.as_ref())?);
        }
        Ok(Self { project, seal, host, end_to_end, outputs, reports, around, held })
    }

    pub fn into_reports(self) -> Vec<Replayed> {
        self.reports.into_iter().flatten().collect()
    }

    /// The job to run, or `None` where the task is graded already.
    pub fn begin(
        &mut self,
        index: TaskId,
        withheld: &HashSet<Node>,
        executor: &dyn Executor,
    ) -> Result<Option<Job>> {
        let (seal, store) = (self.seal, self.host.store.clone());
        let task = &seal.plan.tasks[index].task;
        let node = |link: &Link| {
            let replayed = match &link.origin {
                Origin::Output(maker, name) if self.end_to_end || task.is_seal() => {
                    self.outputs[*maker].get(name).copied()
                }
                _ => None,
            };
            follow(
                &store,
                &seal.plan.sources,
                replayed.map_or_else(|| seal.origin(&link.origin), Ok)?,
                &link.steps,
            )
        };
        let job = match seal.job(index, &self.project.root, &node) {
            Ok(job) => job,
            Err(error) => return self.grade(index, Err(error.caused_by(Cause::Failure))).map(|()| None),
        };
        let mut read = HashSet::default();
        job.bound
            .inputs
            .iter()
            .filter(|_| !withheld.is_empty())
            .try_for_each(|node| store.closure(node, &mut read))?;
        let rules: Vec<Rule> =
            task.outputs.iter().map(|output| self.rule(index, output)).collect::<Result<_>>()?;
        let trusted = match () {
            () if !read.is_disjoint(withheld) => "it reads held-out data that is not here",
            () if !self.end_to_end
                && seal.receipts[index].failed.is_none()
                && !rules.is_empty()
                && rules.iter().all(|rule| *rule == Rule::Unchecked) =>
            {
                "its outputs are taken on trust"
            }
            () if task.is_seal() => return self.judge(index, &job).map(|()| None),
            () => match executor.admit(task) {
                Ok(()) => match self.around.rebuild(index) {
                    Ok(rebuilt) => {
                        let outputs = seal.receipts[index].outputs.iter();
                        let sealed = outputs.map(|(name, node)| (name.clone(), node.digest)).collect();
                        return Ok(Some(Job {
                            environment: rebuilt.map(|it| it.environment),
                            sealed,
                            ..job
                        }));
                    }
                    Err(error) => return self.grade(index, Err(error)).map(|()| None),
                },
                Err(error) => return self.grade(index, Err(Error::unstarted(error.full()))).map(|()| None),
            },
        };
        let outputs = task.outputs.iter().map(|output| (output.name.clone(), Grade::Unchecked)).collect();
        let notes = [vec![format!("not replayed: {trusted}")], self.surroundings(index)?].concat();
        self.reports[index] = Some(Replayed { outputs, notes, ..Replayed::new(&task.name) });
        Ok(None)
    }

    /// The manifest's rule. Without one, the same bytes, unless a built-in runs on another build or device.
    fn rule(&self, index: TaskId, output: &Output) -> Result<Rule> {
        let task = &self.seal.plan.tasks[index].task;
        let rule = match (&output.rule, &task.action) {
            (Some(rule), _) => rule.clone(),
            (None, Action::Builtin { name, version, .. }) if !self.surroundings(index)?.is_empty() => {
                let port = self
                    .host
                    .builtins
                    .find(name, *version)?
                    .outputs
                    .iter()
                    .find(|port| port.name == output.name);
                port.map_or(Rule::Exact, |port| port.elsewhere.clone())
            }
            _ => Rule::Exact,
        };
        // `accept` refuses an unchecked output, but a rule is in no key, and could have been written since.
        let is_accepted = |shortcut| matches!(shortcut, &Shortcut::Accepted { .. });
        let was_never_run = self.seal.receipts[index].shortcuts.iter().any(is_accepted);
        Ok(if rule == Rule::Unchecked && was_never_run { Rule::Exact } else { rule })
    }

    /// How the build and device differ from the receipt's.
    fn surroundings(&self, index: TaskId) -> Result<Vec<String>> {
        let (task, receipt) = (&self.seal.plan.tasks[index].task, &self.seal.receipts[index]);
        let (device, build) = (self.host.device(task)?.to_string(), self.host.builtins.build);
        let device = (device != receipt.device).then(|| format!("device: {} → {device}", receipt.device));
        let built_in = matches!(task.action, Action::Builtin { .. });
        Ok(device
            .into_iter()
            .chain(
                (built_in && build != receipt.build).then(|| format!("build: {} → {build}", receipt.build)),
            )
            .collect())
    }

    fn judge(&mut self, index: TaskId, job: &Job) -> Result<()> {
        let (store, sealed) =
            (&self.host.store, self.seal.origin(&Origin::Output(index, "decision".to_owned()))?);
        let now = judge_as_sealed(store, job, &sealed)?;
        // An old seal's decision is written as it was then.
        let node = store.put(Kind::File, &now.bytes_of(&sealed).unwrap_or_else(|| now.bytes()))?;
        let before = Decision::parse(&store.read(&sealed)?)?;
        let changed = before.verdicts().into_iter().zip(now.verdicts()).filter(|(before, now)| before != now);
        let differences: Vec<String> = changed
            .map(|((gate, before), (_, now))| format!("the gate `{gate}`: {before} → {now}"))
            .collect();
        let grade = match () {
            () if node == sealed => Grade::Identical,
            () if differences.is_empty() => Grade::WithinTolerance,
            () => Grade::Different,
        };
        self.outputs[index].insert("decision".to_owned(), node);
        let outputs = [("decision".to_owned(), grade)].into();
        self.reports[index] = Some(Replayed { outputs, differences, ..Replayed::new(&job.task.name) });
        Ok(())
    }

    pub fn grade(&mut self, index: TaskId, outcome: Result<Outcome>) -> Result<()> {
        let sealed = &self.seal.plan.tasks[index];
        let (task, notes) = (&sealed.task, self.surroundings(index)?);
        let mut report = Replayed { notes, ..Replayed::new(&task.name) };
        report.notes.extend(self.around.notes(index));
        match outcome {
            Err(error) if !matches!(error.cause(), Cause::Failure | Cause::Damage) => return Err(error),
            Err(error) if error.is_unstarted() => {
                report.outputs =
                    task.outputs.iter().map(|output| (output.name.clone(), Grade::NotReplayed)).collect();
                report.not_replayed = Some(error.full());
            }
            Err(error) => {
                report.outputs =
                    task.outputs.iter().map(|output| (output.name.clone(), Grade::Different)).collect();
                report.differences.push(format!("the replay failed: {}", error.full()));
            }
            Ok(outcome) if outcome.failed != self.seal.receipts[index].failed.is_some() => {
                report.outputs =
                    task.outputs.iter().map(|output| (output.name.clone(), Grade::Different)).collect();
                let difference = if outcome.failed {
                    "the replay failed"
                } else {
                    "it was sealed as a failure, but the replay succeeded"
                };
                report.differences.push(difference.to_owned());
            }
            Ok(outcome) if outcome.failed => report.notes.push("it failed again, as it had".to_owned()),
            Ok(outcome) => {
                for (output, now) in
                    task.outputs.iter().filter_map(|output| Some((output, outcome.output(&output.name)?)))
                {
                    let (was, rule) = (
                        self.seal.origin(&Origin::Output(index, output.name.clone()))?,
                        self.rule(index, output)?,
                    );
                    let comparer = Comparer { store: &self.host.store, rule: &rule, held: &self.held };
                    let found = comparer.nodes(&output.path, &was, &now)?;
                    let grade = match () {
                        () if rule == Rule::Unchecked => Grade::Unchecked,
                        () if was == now => Grade::Identical,
                        () if found.is_empty() => Grade::WithinTolerance,
                        () => Grade::Different,
                    };
                    if grade != Grade::Unchecked || self.end_to_end {
                        self.outputs[index].insert(output.name.clone(), now);
                    }
                    report.outputs.insert(output.name.clone(), grade);
                    report.differences.extend(found);
                }
            }
        }
        self.reports[index] = Some(report);
        Ok(())
    }
}
