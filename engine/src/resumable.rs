//! The resume folders that unfinished attempts left, and what the records of runs say of each.

use crate::Result;
use crate::history::{Described, Owner, Record};
use foldhash::HashMap;
use pipe_store::{Key, Store};
use std::path::Path;

pub(crate) struct Resumable {
    pub key: Key,
    /// `None` where no record of this store has the attempt.
    pub attempt: Option<LeftBy>,
    /// Whether its task was downstream of a holdout.
    pub after_holdout: bool,
    /// Whether its task was to write one.
    pub makes_holdout: bool,
}

pub(crate) struct LeftBy {
    pub task: String,
    pub manifest: String,
    pub is_own: bool,
    /// Its key's descriptions: one for each lineage by which a run came to it.
    pub described: Vec<Described>,
    /// Whether the task has run to its end since, with the same settings and sources.
    pub is_superseded: bool,
    /// The place of its run among the records.
    order: usize,
}

impl LeftBy {
    pub fn has_settings_of(&self, task: &Described) -> bool {
        self.described.iter().any(|own| own.settings() == task.settings())
    }

    fn is_superseded_by(&self, finished: &[&Described]) -> bool {
        let is_done = |own: &Described| {
            finished.iter().any(|it| (it.settings(), it.data) == (own.settings(), own.data))
        };
        !self.described.is_empty() && self.described.iter().all(is_done)
    }
}

/// Of `keys`, the one that was last attempted comes first.
pub(crate) fn describe(project: &Path, store: &Store, records: &[Record], keys: &[Key]) -> Vec<Resumable> {
    let blank = |&key| (key, Resumable { key, attempt: None, after_holdout: false, makes_holdout: false });
    let mut folders: HashMap<Key, Resumable> = keys.iter().map(blank).collect();
    let mut by_task = HashMap::<(&str, &str, &str), Vec<Key>>::default();
    let mut described = HashMap::<Key, Vec<&Described>>::default();
    for (order, record) in records.iter().enumerate() {
        record.tasks.iter().for_each(|task| described.entry(task.key).or_default().push(task));
        for task in record.tasks.iter().filter(|task| task.after_holdout) {
            folders.entry(task.key).and_modify(|folder| folder.after_holdout = true);
        }
        for holds in &record.holds {
            folders.entry(holds.key).and_modify(|folder| folder.makes_holdout = true);
        }
        if record.kept.pulled {
            continue;
        }
        let header = &record.header;
        for (task, key) in record.due() {
            let Some(folder) = folders.get_mut(&key) else { continue };
            folder.attempt = Some(LeftBy {
                task: task.to_owned(),
                manifest: header.manifest.clone(),
                is_own: record.owner(project, store) == Owner::This,
                described: described.get(&key).into_iter().flatten().map(|it| (*it).clone()).collect(),
                is_superseded: false,
                order,
            });
            by_task.entry((&header.project, &header.manifest, task)).or_default().push(key);
        }
        for ended in record.ended.iter().filter(|ended| ended.status() == "ran") {
            let Some(finished) = ended.key.and_then(|key| described.get(&key)) else { continue };
            for key in by_task.get(&(&*header.project, &*header.manifest, &*ended.name)).into_iter().flatten()
            {
                if let Some(attempt) = folders.get_mut(key).and_then(|folder| folder.attempt.as_mut()) {
                    attempt.is_superseded |= attempt.is_superseded_by(finished);
                }
            }
        }
    }
    let mut folders: Vec<Resumable> = folders.into_values().collect();
    folders.sort_by_key(|folder| (std::cmp::Reverse(folder.attempt.as_ref().map(|it| it.order)), folder.key));
    folders
}

/// Those of a store that no task is using.
pub(crate) fn idle(project: &Path, store: &Store) -> Result<Vec<Resumable>> {
    let mut keys = Vec::new();
    for key in store.resumable()? {
        keys.extend((!store.is_running(key)?).then_some(key));
    }
    if keys.is_empty() {
        return Ok(Vec::new());
    }
    Ok(describe(project, store, &crate::history::records(store)?, &keys))
}
