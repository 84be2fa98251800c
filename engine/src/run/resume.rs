//! `run --resume-from`: choosing the resume folder that a task starts from, and mentioning one that it could.

use super::describe::Describer;
use super::walk::Walk;
use crate::history::stage_of;
use crate::paths::relative;
use crate::plan::{Plan, TaskId, Vertex, graph};
use crate::resumable::{self, LeftBy, Resumable};
use crate::{Error, Result};
use foldhash::HashMap;
use itertools::Itertools;
use pipe_store::{Act, Key, Store};

/// How many folders one run mentions.
const MENTIONS: usize = 3;

enum Wish {
    None,
    Last,
    Key(Key),
}

pub(super) struct Resumer {
    wish: Wish,
    targets: Vec<String>,
    /// The folders of this pipeline's tasks by name, the latest first. Read when they are first needed.
    folders: Option<HashMap<String, Vec<Resumable>>>,
    describer: Describer,
    mentioned: usize,
}

/// A shortcut there would let other code than the frozen one decide what a holdout shows.
pub(super) fn refuse_after_holdout(plan: &Plan, members: Vec<Vertex>, name: &str) -> Result<()> {
    if !graph::is_downstream_of_holdout(plan, members) {
        return Ok(());
    }
    Err(Error::refused(format!(
        "`{name}` is downstream of a holdout, so it cannot be accepted or resumed from another key"
    ))
    .hint("run it from the start"))
}

fn own_folders(plan: &Plan, store: &Store) -> Result<HashMap<String, Vec<Resumable>>> {
    let root = &plan.layout.project.root;
    let manifest = relative(&plan.layout.pipeline.texts.file(0).path, root);
    let named = resumable::idle(root, store)?.into_iter().filter_map(|folder| {
        let attempt = folder.attempt.as_ref().filter(|it| it.is_own && it.manifest == manifest)?;
        Some((attempt.task.clone(), folder))
    });
    Ok(named.into_group_map().into_iter().collect())
}

fn held_out(key: Key) -> Error {
    Error::refused(format!("--resume-from: the folder of {} may hold held-out data", key.short()))
        .hint("run the task from the start")
}

fn only_other_settings(name: &str, folders: &[&Resumable]) -> Error {
    let line = |folder: &&Resumable| {
        let described = folder.attempt.as_ref().and_then(|attempt| attempt.described.last());
        let settings = described.into_iter().flat_map(|task| task.settings()).filter(|text| *text != "{}");
        format!("\n  {} {}", folder.key.short(), settings.format(" "))
    };
    let list: String = folders.iter().map(line).collect();
    Error::refused(format!(
        "--resume-from last: only attempts at {name} with other settings left a folder:{list}"
    ))
    .hint("to start from one of those, give its key")
}

/// The folder whose key starts with `start`, if the task `target` may read it.
fn named_folder(plan: &Plan, store: &Store, start: &str, target: &str) -> Result<Key> {
    let digits = start.trim_start_matches("blake3:").to_lowercase();
    let keys = store.resumable()?;
    let matching = keys.iter().filter(|key| !digits.is_empty() && key.hex().starts_with(&digits));
    let key = *matching.exactly_one().map_err(|others| {
        let problem =
            if others.count() == 0 { "no resume folder has" } else { "several resume folders have" };
        Error::usage(format!("--resume-from: {problem} a key that starts with `{start}`"))
            .hint("give `last`, or one of those that `pipe du` lists")
    })?;
    if store.is_running(key)? {
        return Err(Error::refused(format!("--resume-from: {} is running", key.short()))
            .hint("stop it first, so that its folder is complete"));
    }
    let records = crate::history::records(store)?;
    let folder = resumable::describe(&plan.layout.project.root, store, &records, &[key]).remove(0);
    let may_be_held = match &folder.attempt {
        Some(attempt) => folder.makes_holdout && stage_of(&attempt.task) != stage_of(target),
        // Nothing says what its task read.
        None => store.ledger()?.lines().any(|(_, line)| matches!(line.act, Act::Open { .. })),
    };
    if folder.after_holdout || may_be_held { Err(held_out(key)) } else { Ok(key) }
}

impl Resumer {
    /// Refuses, before any work, what it can tell will not do.
    pub fn new(plan: &Plan, store: &Store, targets: &[String], from: Option<&str>) -> Result<Self> {
        let mut resumer = Self {
            wish: Wish::None,
            targets: targets.to_vec(),
            folders: None,
            describer: Describer::default(),
            mentioned: 0,
        };
        let Some(from) = from else { return Ok(resumer) };
        if targets.is_empty() {
            return Err(Error::usage("--resume-from needs a task")
                .hint("name it, as in `pipe run p.toml train --resume-from last`"));
        }
        let mut members = Vec::new();
        for target in targets {
            let selected = plan.select(target)?;
            if plan.layout.is_seal(plan.layout.stage_of(target)?) {
                return Err(Error::usage(format!(
                    "--resume-from: `{target}` is a seal, which has no command"
                )));
            }
            refuse_after_holdout(plan, selected.clone(), target)?;
            members.extend(selected);
        }
        if from == "last" {
            let folders = own_folders(plan, store)?;
            let has_folder = |member: &Vertex| match member {
                Vertex::Task(_) => folders.contains_key(&plan.name(*member)),
                _ => folders.keys().any(|task| stage_of(task) == plan.stage_name(*member)),
            };
            if !members.iter().any(has_folder) {
                let message =
                    format!("--resume-from: no attempt at {} left a resume folder", targets.join(", "));
                return Err(Error::usage(message).hint("a task keeps its checkpoints in $PIPE_RESUME"));
            }
            (resumer.wish, resumer.folders) = (Wish::Last, Some(folders));
        } else if members.len() == 1 && (matches!(members[0], Vertex::Task(_)) || targets[0].contains('[')) {
            resumer.wish = Wish::Key(named_folder(plan, store, from, &targets[0])?);
        } else {
            return Err(Error::usage("--resume-from KEY is for one task")
                .hint("name one cell, as in `train[seed=2]`, or give `last`"));
        }
        Ok(resumer)
    }

    fn is_target(&self, plan: &Plan, vertex: Vertex) -> Result<bool> {
        for target in &self.targets {
            let is_of_stage = plan.layout.stage_of(target)? == plan.stage(vertex);
            if is_of_stage && (!target.contains('[') || plan.select(target)?.contains(&vertex)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The key whose folder a task that is due is to start from.
    pub fn choose(&mut self, walk: &mut Walk, id: TaskId, key: Key) -> Result<Option<Key>> {
        let (plan, vertex) = (&walk.plan, Vertex::Task(id));
        let is_asked = !matches!(self.wish, Wish::None) && self.is_target(plan, vertex)?;
        // They have been read if they were asked for, so an error here would only cost a mention.
        let folders = self.folders.get_or_insert_with(|| own_folders(plan, &walk.store).unwrap_or_default());
        if !is_asked && folders.is_empty() {
            return Ok(None);
        }
        let name = plan.name(vertex);
        let others =
            folders.get(&name).into_iter().flatten().filter(|folder| folder.key != key).collect_vec();
        let task = if others.is_empty() { None } else { self.describer.describe(walk, id, key)? };
        let last = others.iter().find(|folder| {
            folder
                .attempt
                .as_ref()
                .zip(task.as_ref())
                .is_some_and(|(attempt, task)| attempt.has_settings_of(task))
        });
        if !is_asked {
            let is_fresh = |attempt: &LeftBy| !attempt.is_superseded;
            if let Some(last) = last.filter(|last| !last.after_holdout && last.attempt.iter().all(is_fresh))
                && self.mentioned < MENTIONS
                && !walk.store.can_resume(key)?
            {
                self.mentioned += 1;
                tracing::info!(
                    "{name} starts from scratch, though its attempt {} left a resume folder; to start from that, \
                     name the task and add `--resume-from last`",
                    last.key.short()
                );
            }
            return Ok(None);
        }
        // A run-time axis may have shown more of what it reads.
        refuse_after_holdout(&walk.plan, vec![vertex], &name)?;
        let from = match (&self.wish, last) {
            (Wish::Key(from), _) => Some(*from).filter(|from| *from != key),
            (_, Some(last)) if last.after_holdout => return Err(held_out(last.key)),
            (_, None) if !others.is_empty() && !walk.store.can_resume(key)? => {
                return Err(only_other_settings(&name, &others));
            }
            (_, last) => last.map(|folder| folder.key),
        };
        match from {
            Some(from) => tracing::info!("{name} starts from the resume folder of {}", from.short()),
            None => tracing::info!("{name} has no other key's resume folder to start from"),
        }
        Ok(from)
    }
}
