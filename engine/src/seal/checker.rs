//! The one checker: it derives again all that a seal states, and any disagreement is damage.
//!
//! It goes from the objects to their digests, from the plan to the keys and the decision, from the manifests
//! to the plan, and from the ledger and the receipts to the registration.

use super::Seal;
use super::contents::Contents;
use super::derive::{Manifests, Texts, manifests_name};
use super::vouch::Voucher;
use crate::bind::parts;
use crate::environment::Recipe;
use crate::judge::{Decision, Verdict, judge_as_sealed};
use crate::manifest::{Format, Params, YamlReading};
use crate::plan::{Action, Origin, TaskId};
use crate::{Cause, Error, Project, Result};
use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use itertools::Itertools;
use pipe_store::{Digest, Node};
use rayon::prelude::*;
use std::collections::hash_map::Entry;
use std::path::Path;
use std::sync::Arc;

/// Which objects are hashed again.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Depth {
    Records,
    /// All that a replay needs too, unless the seal is thin.
    Whole,
}

#[derive(Default)]
pub(crate) struct Checked {
    /// The held-out files that are not here.
    pub withheld: HashSet<Node>,
    /// What had to be taken on trust, or is known to be doubtful.
    pub notes: Vec<String>,
    /// The profile that gives its plan, where its parameters alone do not.
    pub profile: Option<String>,
    /// What its lock files give, by name.
    pub recipes: IndexMap<String, Arc<Recipe>>,
}

/// It keeps what seals share, so that many cost no more than each.
pub(crate) struct Checker<'a> {
    project: &'a Project,
    hashed: HashSet<Node>,
    has_checked_entries: bool,
    /// By [`manifests_name`] and the profile.
    manifests: HashMap<(Digest, Option<String>), (Manifests, Voucher)>,
}

impl<'a> Checker<'a> {
    pub fn new(project: &'a Project) -> Self {
        Self {
            project,
            hashed: HashSet::default(),
            has_checked_entries: false,
            manifests: HashMap::default(),
        }
    }

    /// All its seals must be of one store. An error of usage means that this `pipe` lacks a built-in.
    pub fn check(&mut self, seal: &Seal, depth: Depth) -> Result<Checked> {
        // Whatever a seal's own records cannot do is the seal's fault, not the user's.
        let blame = |error: Error| {
            let is_damage = matches!(error.cause(), Cause::Usage | Cause::Refused);
            let error = if is_damage { error.caused_by(Cause::Damage) } else { error };
            error.about(format!("seal {}", seal.id.short()))
        };
        let mut checked = Checked { withheld: self.hash(seal, depth).map_err(blame)?, ..Checked::default() };
        check_results(seal, &mut checked).map_err(blame)?;
        super::attempts::check(seal).map_err(blame)?;
        seal.signatures().map_err(blame)?;
        for sealed in &seal.plan.tasks {
            if let Action::Builtin { name, version, .. } = &sealed.task.action {
                self.project.builtins.find(name, *version)?;
                let note =
                    self.project.builtins.correction(name, *version).filter(|it| !checked.notes.contains(it));
                checked.notes.extend(note);
            }
        }
        self.check_statements(seal, &mut checked).map_err(blame)?;
        Ok(checked)
    }

    /// Hashes past every cache. Gives the held-out files that are not here.
    fn hash(&mut self, seal: &Seal, depth: Depth) -> Result<HashSet<Node>> {
        let (store, Contents { records, bulk, logs, package_lists, held }) = (&seal.store, seal.contents()?);
        let optional = &logs | &package_lists;
        let rest = bulk.iter().chain(&optional).filter(|_| depth == Depth::Whole && !seal.thin);
        let nodes = records
            .iter()
            .chain(rest)
            .filter(|node| !self.hashed.contains(node))
            .copied()
            .sorted()
            .collect_vec();
        store.fetch_each(nodes.iter().copied(), &|_, _| {})?;
        let may_lack = |node: &Node| {
            held.contains(node) || optional.contains(node) && !bulk.contains(node) && !records.contains(node)
        };
        let absent = nodes.par_iter().map(|node| match store.rehash(node) {
            Err(pipe_store::Error::Absent(_)) if may_lack(node) => Ok(Some(*node)),
            other => other.map(|()| None),
        });
        let absent: HashSet<Node> = absent.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect();
        self.hashed.extend(nodes.into_iter().filter(|node| !absent.contains(node)));
        Ok(absent.intersection(&held).copied().collect())
    }

    fn check_statements(&mut self, seal: &Seal, checked: &mut Checked) -> Result<()> {
        if let Some(entry) = seal.entries().find(|entry| seal.index.ledger.get(*entry).is_none()) {
            return Err(Error::damage(format!("it names the ledger entry {entry}, which is missing")));
        }
        if !self.has_checked_entries {
            super::vouch::check_entries(&seal.index)?;
            self.has_checked_entries = true;
        }
        if seal.record.format == 1 {
            return self.check_derived(seal, YamlReading::FirstReleased, checked);
        }
        let notes = checked.notes.len();
        let Err(error) = self.check_derived(seal, YamlReading::Current, checked) else { return Ok(()) };
        if !seal.record.manifests.iter().any(|(path, _)| Format::of(Path::new(path)) == Ok(Format::Yaml)) {
            return Err(error);
        }
        checked.notes.truncate(notes);
        self.check_derived(seal, YamlReading::FirstReleased, checked).map_err(|_| error)?;
        checked.notes.push(
            "an earlier pipe made it, which read `07` in YAML as 7.0, and gave tasks `no` and dates in quotes; \
             a new run may differ"
                .to_owned(),
        );
        Ok(())
    }

    /// Checks the plan and the registration against what the manifests give.
    fn check_derived(&mut self, seal: &Seal, yaml: YamlReading, checked: &mut Checked) -> Result<()> {
        let name = manifests_name(seal, yaml);
        let profile = match self.check_plan(seal, name, yaml, checked) {
            Ok(Derived::Same { profile }) => Some(profile),
            Ok(Derived::Differs(what)) => {
                return Err(Error::damage(format!(
                    "its manifests and parameters do not give what it states: {what}"
                )));
            }
            Err(error) if seal.record.format == 1 && error.cause() == Cause::Usage => {
                checked.notes.push(format!(
                    "its plan is taken on trust, since format 1 holds too little to derive it: {error}"
                ));
                None
            }
            Err(error) => return Err(error),
        };
        checked.profile = profile.clone().flatten();
        match profile.and_then(|profile| self.manifests.get_mut(&(name, profile))) {
            Some((manifests, voucher)) if seal.record.format > 1 => {
                checked.recipes = manifests.layout.recipes.by_name.clone();
                voucher.check(seal, &manifests.layout, &mut checked.notes)
            }
            _ => super::vouch::check_format_1(seal, &mut checked.notes),
        }
    }

    fn manifests(
        &mut self,
        seal: &Seal,
        name: Digest,
        texts: &Texts,
        params: &crate::language::Value,
        profile: Option<&str>,
    ) -> Result<&mut Manifests> {
        Ok(match self.manifests.entry((name, profile.map(str::to_owned))) {
            Entry::Occupied(known) => &mut known.into_mut().0,
            Entry::Vacant(place) => {
                &mut place
                    .insert((
                        Manifests::load(self.project, seal, texts, params, profile)?,
                        Voucher::default(),
                    ))
                    .0
            }
        })
    }

    /// A seal states its parameters and not its profile, so each profile that changes a module is tried too.
    fn check_plan(
        &mut self,
        seal: &Seal,
        name: Digest,
        yaml: YamlReading,
        checked: &mut Checked,
    ) -> Result<Derived> {
        if let Some((manifests, _)) = self.manifests.get_mut(&(name, None))
            && matches!(manifests.difference(seal, checked), Ok(None))
        {
            return Ok(Derived::Same { profile: None });
        }
        let (texts, params) = (Texts::of(seal)?.read_as(yaml), seal.params()?);
        let profiles = match texts.pipeline(None, Params::Sealed(&params)) {
            Ok(pipeline) => pipeline.module_profiles,
            Err(error) if texts.pipeline(None, Params::Set(&[])).is_ok() => {
                return Ok(Derived::Differs(error.to_string()));
            }
            Err(error) => return Err(error),
        };
        let mut first = None;
        for profile in [None].into_iter().chain(profiles.into_iter().unique().map(Some)) {
            let manifests = self.manifests(seal, name, &texts, &params, profile.as_deref());
            match manifests.and_then(|manifests| manifests.difference(seal, checked)).transpose() {
                None => return Ok(Derived::Same { profile }),
                Some(difference) => first = first.or(Some(difference)),
            }
        }
        first.expect("no profile is always tried").map(Derived::Differs)
    }
}

enum Derived {
    Same { profile: Option<String> },
    Differs(String),
}

/// Derives every key, and judges the gates again.
fn check_results(seal: &Seal, checked: &mut Checked) -> Result<()> {
    for (id, receipt) in seal.receipts.iter_enumerated() {
        let job = seal.job(id, Path::new(""), &|link| seal.node(link))?;
        let name = &job.task.name;
        let declared =
            job.task.outputs.iter().filter(|_| receipt.failed.is_none()).map(|output| &output.name);
        if job.key != receipt.key {
            return Err(Error::damage(format!(
                "the plan gives {name} the key {}, but its receipt has {}",
                job.key, receipt.key
            )));
        } else if receipt.parts != parts(&job.task, &job.bound)
            || !declared.sorted().eq(receipt.outputs.keys().sorted())
        {
            return Err(Error::damage(format!(
                "the receipt of {name} has other parts or outputs than its task"
            )));
        } else if job.bound.probes.len() != job.task.probes.len() {
            return Err(Error::damage(format!("{name} has other probes than it has output for")));
        } else if job.task.is_seal() && job.bound.inputs.iter().any(|node| checked.withheld.contains(node)) {
            checked.notes.push(format!(
                "{name} reads held-out data that is not here, so its verdicts are taken on trust"
            ));
        } else if job.task.is_seal()
            && let sealed = decision_of(seal, id)?
            && judge_as_sealed(&seal.store, &job, &sealed)?.bytes_of(&sealed).is_none()
        {
            return Err(Error::damage(format!(
                "the gates of {name}, evaluated again, do not give its decision"
            )));
        }
    }
    for &earlier in seal.plan.groups.iter().flatten().unique() {
        let task = &seal.plan.tasks[earlier].task;
        if task.is_seal()
            && Decision::parse(&seal.store.read(&decision_of(seal, earlier)?)?)?.verdict != Verdict::Pass
        {
            return Err(Error::damage(format!("it comes after the seal {}, which does not pass", task.name)));
        }
    }
    if decision_of(seal, seal.plan.tasks.last_idx())? != seal.record.decision
        || seal.decision()?.verdict != seal.record.verdict
    {
        return Err(Error::damage("its verdict is not its decision's"));
    }
    Ok(())
}

fn decision_of(seal: &Seal, task: TaskId) -> Result<Node> {
    seal.origin(&Origin::Output(task, "decision".to_owned()))
}
