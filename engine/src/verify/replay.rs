//! Replaying a seal's tasks in a scratch store.

use super::compare::Comparer;
use super::{Grade, Replayed, VerifyOptions};
use crate::bind::{InPlace, follow};
use crate::execute::{Executor, Host, Job, Local, probe};
use crate::language::suggest;
use crate::linux::interrupt;
use crate::plan::{Action, Link, Origin, Output};
use crate::run::Queue;
use crate::seal::{Decision, Seal, judge};
use crate::{Cause, Error, Event, Observer, Project, Result, TaskStatus};
use foldhash::{HashMap, HashSet};
use pipe_builtin::Rule;
use pipe_store::{Kind, Node, Outcome, Store};
use std::sync::Arc;

struct Replay<'a> {
    project: &'a Project,
    seal: &'a Seal,
    host: Arc<Host>,
    end_to_end: bool,
    /// Beside the plan's tasks: what each gave, for those that read it.
    outputs: Vec<HashMap<String, Node>>,
    reports: Vec<Option<Replayed>>,
    probes: HashMap<crate::plan::Command, String>,
}

/// Checks the sources that lie outside the store, and then replays the tasks if it `replays`.
pub(super) fn replay(
    project: &Project,
    seal: &Seal,
    withheld: &HashSet<Node>,
    replays: bool,
    options: &VerifyOptions,
    observe: Observer,
) -> Result<Vec<Replayed>> {
    let tasks = &seal.plan.tasks;
    let chosen = |index: usize| {
        options
            .stage
            .as_ref()
            .is_none_or(|name| [&tasks[index].task.stage, &tasks[index].task.name].contains(&name))
    };
    if let Some(name) = options.stage.as_ref().filter(|_| !(0..tasks.len()).any(chosen)) {
        return Err(Error::usage(format!("the seal has no stage `{name}`"))
            .hint(suggest(name, tasks.iter().map(|sealed| &sealed.task.stage))));
    }
    let scratch = crate::execute::replay_folder(&project.root)?;
    let store = Arc::new(Store::scratch(scratch.path(), seal.store.clone())?);
    if !seal.thin {
        check_in_place(project, seal, &store, &chosen)?;
    }
    if !replays {
        return Ok(Vec::new());
    }
    let mut host = Host::new(project, store.clone(), &seal.plan.sources, options.device)?;
    host.replay = true;
    let (host, count) = (Arc::new(host), tasks.len());
    let mut queue = Queue::new(Box::new(Local::new(host.clone(), options.jobs)?), store, observe);
    let (outputs, reports) = (vec![HashMap::default(); count], vec![None; count]);
    let mut replay = Replay {
        project,
        seal,
        host,
        end_to_end: options.end_to_end,
        outputs,
        reports,
        probes: HashMap::default(),
    };

    // A seal always waits for the replayed reports; other tasks do only from end to end.
    let (mut waiting, mut dependents) = (vec![0; count], vec![Vec::new(); count]);
    for (index, sealed) in
        tasks.iter().enumerate().filter(|(_, sealed)| options.end_to_end || sealed.task.is_seal())
    {
        for need in sealed.task.links().filter_map(Link::task) {
            waiting[index] += 1;
            dependents[need].push(index);
        }
    }
    interrupt::catch();
    let (mut ready, mut ended): (Vec<usize>, _) =
        ((0..count).rev().filter(|&index| waiting[index] == 0).collect(), 0);
    let mut failure = None;
    while !(ready.is_empty() && queue.is_empty()) {
        let mut finished = Vec::new();
        for index in std::mem::take(&mut ready) {
            let wanted = (chosen(index) || tasks[index].task.is_seal()) && failure.is_none();
            match if wanted { replay.begin(index, withheld, &*queue.executor) } else { Ok(None) } {
                Ok(Some(job)) => queue.push(index, job, 0),
                Ok(None) => finished.push(index),
                Err(error) => failure = Some(error),
            }
        }
        if interrupt::is_raised() {
            failure = Some(Error::new(Cause::Interrupted, "interrupted"));
        }
        if failure.is_some() {
            queue.clear();
        }
        for (index, job, performed) in
            if finished.is_empty() && !queue.is_empty() { queue.turn()? } else { Vec::new() }
        {
            let status = if performed.is_ok() { TaskStatus::Ran } else { TaskStatus::Failed };
            observe(Event::Ended { task: &job.task.name, status });
            failure = failure.or(replay.grade(index, performed.map(|performed| performed.outcome)).err());
            finished.push(index);
        }
        ended += finished.len();
        observe(Event::Counted { ended, total: count });
        for &dependent in finished.iter().flat_map(|&index| &dependents[index]) {
            waiting[dependent] -= 1;
            ready.extend((waiting[dependent] == 0).then_some(dependent));
        }
    }
    failure.map_or(Ok(replay.reports.into_iter().flatten().collect()), Err)
}

fn check_in_place(
    project: &Project,
    seal: &Seal,
    store: &Store,
    chosen: &dyn Fn(usize) -> bool,
) -> Result<()> {
    let readers =
        seal.plan.tasks.iter().enumerate().filter(|(index, sealed)| chosen(*index) && !sealed.task.is_seal());
    let origins: HashSet<&Origin> =
        readers.flat_map(|(_, sealed)| sealed.task.staged()).map(|(_, link)| &link.origin).collect();
    for (origin, node) in seal.plan.roots.iter().filter(|(origin, _)| origins.contains(origin)) {
        let link = Link { origin: origin.clone(), steps: Vec::new() };
        let Some(source) = InPlace::of(&project.root, &seal.plan.sources, &link) else { continue };
        if source.survey(store)?.scanned.node != *node {
            return Err(Error::damage(format!(
                "the source at {} is not as it was sealed",
                source.root.display()
            )));
        }
    }
    Ok(())
}

impl Replay<'_> {
    /// The job to run, or `None` where the task is graded already.
    fn begin(
        &mut self,
        index: usize,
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
            () if !read.is_disjoint(withheld) => "it reads held-out bytes that are not here",
            () if !self.end_to_end
                && !rules.is_empty()
                && rules.iter().all(|rule| *rule == Rule::Unchecked) =>
            {
                "its outputs are taken on trust"
            }
            () if task.is_seal() => return self.judge(index, &job).map(|()| None),
            () => return executor.admit(task).map(|()| Some(job)).map_err(|error| error.about(&task.name)),
        };
        let outputs = task.outputs.iter().map(|output| (output.name.clone(), Grade::Unchecked)).collect();
        self.reports[index] = Some(Replayed {
            name: task.name.clone(),
            outputs,
            differences: Vec::new(),
            notes: vec![format!("not replayed: {trusted}")],
        });
        Ok(None)
    }

    /// The manifest's rule. Without one, the same bytes, unless a built-in runs on another build or device.
    fn rule(&self, index: usize, output: &Output) -> Result<Rule> {
        let task = &self.seal.plan.tasks[index].task;
        Ok(match (&output.rule, &task.action) {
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
        })
    }

    /// How the build and device differ from the receipt's.
    fn surroundings(&self, index: usize) -> Result<Vec<String>> {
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

    fn judge(&mut self, index: usize, job: &Job) -> Result<()> {
        let (store, sealed) =
            (&self.host.store, self.seal.origin(&Origin::Output(index, "decision".to_owned()))?);
        let bytes = judge(store, job)?;
        let (node, before, now) = (
            store.put(Kind::File, &bytes)?,
            Decision::parse(&store.read(&sealed)?)?,
            Decision::parse(&bytes)?,
        );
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
        self.reports[index] =
            Some(Replayed { name: job.task.name.clone(), outputs, differences, notes: Vec::new() });
        Ok(())
    }

    fn grade(&mut self, index: usize, outcome: Result<Outcome>) -> Result<()> {
        let sealed = &self.seal.plan.tasks[index];
        let (task, notes) = (&sealed.task, self.surroundings(index)?);
        let mut report =
            Replayed { name: task.name.clone(), outputs: Default::default(), differences: Vec::new(), notes };
        let folder = Some(self.project.root.join(&task.folder))
            .filter(|folder| folder.is_dir())
            .unwrap_or_else(|| self.project.root.clone());
        for (command, was) in task.probes.iter().zip(&sealed.probes) {
            let run = || {
                probe::run(command, &folder, &probe::settings(task)).unwrap_or_else(|error| error.to_string())
            };
            let now = self.probes.entry(command.clone()).or_insert_with(run);
            report.notes.extend(
                (now != was).then(|| format!("probe `{}`: {} → {}", command.text(), was.trim(), now.trim())),
            );
        }
        match outcome {
            Err(error) if !matches!(error.cause(), Cause::Failure | Cause::Damage) => return Err(error),
            Err(error) => {
                report.outputs =
                    task.outputs.iter().map(|output| (output.name.clone(), Grade::Different)).collect();
                report.differences.push(format!("the replay failed: {}", error.full()));
            }
            Ok(outcome) => {
                for (output, now) in
                    task.outputs.iter().filter_map(|output| Some((output, outcome.output(&output.name)?)))
                {
                    let (was, rule) = (
                        self.seal.origin(&Origin::Output(index, output.name.clone()))?,
                        self.rule(index, output)?,
                    );
                    let found =
                        Comparer { store: &self.host.store, rule: &rule }.nodes(&output.path, &was, &now)?;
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
