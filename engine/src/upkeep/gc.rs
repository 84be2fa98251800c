//! `pipe gc`.

use super::live::{Live, Policy, live};
use super::shares::{Share, Unshared, last_written, sum, tally};
use crate::environment::Cache;
use crate::history::{self, Owner, Record};
use crate::resumable::{self, Resumable};
use crate::{Project, Result};
use foldhash::HashSet;
use itertools::Itertools;
use pipe_store::{Access, Key, PipelineId, Receipt, Store, Tally, clear};
use serde::Serialize;
use std::time::{Duration, SystemTime};

#[derive(Clone, Debug, Default)]
pub struct Collect {
    /// Also drops outputs that no seal, pin or latest run needs, superseded resume folders, and this
    /// project's pipelines whose manifests are gone.
    pub unused: bool,
    /// As `unused`, of only what no run has used for this long. Any resume folder that old goes.
    pub older_than: Option<Duration>,
    /// Seals whose bulk is to go.
    pub forget: Vec<String>,
    pub dry_run: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct Collected {
    #[serde(flatten)]
    pub total: Tally,
    pub dropped: Vec<Share>,
}

/// Which of the things that nothing needs are to go.
#[derive(Clone, Copy)]
enum Reach {
    None,
    All,
    Before(SystemTime),
}

impl Reach {
    fn of(options: &Collect) -> Self {
        match options.older_than {
            Some(age) => Self::Before(SystemTime::now().checked_sub(age).unwrap_or(SystemTime::UNIX_EPOCH)),
            None if options.unused => Self::All,
            None => Self::None,
        }
    }

    /// Whether it takes what was last used `seconds` after `started`. A time that cannot be read is not old.
    fn takes(self, started: &str, seconds: f64) -> bool {
        let ended = || {
            humantime::parse_rfc3339(started).ok()?.checked_add(Duration::try_from_secs_f64(seconds).ok()?)
        };
        match self {
            Self::None => false,
            Self::All => true,
            Self::Before(limit) => ended().is_some_and(|ended| ended < limit),
        }
    }

    fn takes_run(self, record: &Record) -> bool {
        self.takes(&record.header.started, record.end.as_ref().map_or(0.0, |end| end.seconds))
    }

    fn takes_folder(self, store: &Store, folder: &Resumable) -> bool {
        match self {
            Self::None => false,
            // A manifest that is gone may be on another branch, so its folders stay.
            Self::All => folder.attempt.as_ref().is_some_and(|attempt| attempt.is_superseded),
            Self::Before(limit) => {
                last_written(&store.resume_folder(folder.key)).is_some_and(|time| time < limit)
            }
        }
    }
}

/// The keys that the runs which are out of reach met.
fn recent_keys(records: &[Record], reach: Reach) -> HashSet<Key> {
    let recent = records.iter().filter(|record| !reach.takes_run(record));
    let originals = recent.clone().map(|record| record.original(records)).unique_by(|record| record.kept.id);
    let due = recent.flat_map(Record::due).map(|(_, key)| key);
    due.chain(originals.flat_map(|record| record.done(records)).map(|task| task.key)).collect()
}

/// The objects that will go, by the result that made them.
fn dead_objects(store: &Store, live: &Live) -> Result<Vec<Share>> {
    let (mut dead, mut shares) = (Unshared::all(store)?, Vec::new());
    live.objects.iter().for_each(|node| dead.leave_out(node));
    for result in &live.released {
        let share = Share::new("result", &result.task, dead.take(store, &result.nodes)?);
        shares.push(Share { key: Some(result.key), ..share });
    }
    shares.sort_by(|a, b| a.name.cmp(&b.name));
    shares.push(Share::new("other", "sources, code and whatever else nothing needs", dead.rest()));
    Ok(shares)
}

impl Project {
    /// Gives how much was dropped. It waits until no other command uses the store.
    pub fn collect(&self, options: &Collect) -> Result<Tally> {
        Ok(self.collect_and_list(options)?.total)
    }

    /// As [`Project::collect`], and names what was dropped.
    pub fn collect_and_list(&self, options: &Collect) -> Result<Collected> {
        let forgotten: Vec<_> = options
            .forget
            .iter()
            .map(|name| self.seal(Some(name), Access::Read).map(|seal| seal.id))
            .try_collect()?;
        let store = if options.dry_run { self.open(Access::Read)? } else { self.open_existing()? };
        let is_dry = store.access() != Access::Write;
        if !is_dry {
            store.exclude_others()?;
        }
        let reach = Reach::of(options);
        let records = if let Reach::None = reach { Vec::new() } else { history::records(&store)? };
        let (deleted, manifests): (Vec<_>, Vec<_>) =
            self.deleted_pipelines(&store, &records, reach)?.into_iter().unzip();
        let (pins, recent): (HashSet<Key>, _) =
            (store.pins()?.into_iter().collect(), recent_keys(&records, reach));
        let keeps_unused = |receipt: &Receipt| {
            recent.contains(&receipt.key) || !reach.takes(&receipt.started, receipt.seconds)
        };
        let policy =
            Policy { forgotten: &forgotten, deleted: &deleted, pins: &pins, keeps_unused: &keeps_unused };
        let live = live(&store, &policy)?;
        let mut folders = resumable::describe(&self.root, &store, &records, &store.resumable()?);
        folders.retain(|folder| {
            let is_kept = [&pins, &recent, &live.resumed].iter().any(|keys| keys.contains(&folder.key));
            !is_kept && reach.takes_folder(&store, folder)
        });

        let mut dropped = dead_objects(&store, &live)?;
        dropped.extend(folders.iter().map(|folder| Share::of_resume_folder(&store, folder)));
        let work = ["tmp", "work", "failed"].map(|folder| tally(&store.root().join(folder)));
        dropped.push(Share::new("work", "failed and killed tasks", sum(work)));
        if !is_dry {
            forgotten.iter().try_for_each(|id| store.forget(*id))?;
            deleted.iter().try_for_each(|pipeline| store.forget_pipeline(pipeline))?;
            folders.iter().try_for_each(|folder| store.discard_resume_folder(folder.key))?;
            // Their links would keep the bytes of what is dropped.
            clear(&crate::results::views(&store))?;
            // It would go on showing their values.
            clear(&crate::results::index_folder(&store))?;
            store.sweep(&live.objects, false)?;
        }
        let used = live.environments.iter().map(String::as_str);
        dropped.push(Share::new("environments", "", Cache::new(self, store.clone()).collect(used, is_dry)?));
        dropped.retain(|share| share.tally.files > 0 || share.kind == "resume");
        dropped
            .extend(manifests.into_iter().map(|manifest| Share::new("pipeline", manifest, Tally::default())));
        Ok(Collected { total: sum(dropped.iter().map(|share| share.tally)), dropped })
    }

    /// Only this project's, since another's folder may just be away. Each comes with its manifest.
    fn deleted_pipelines(
        &self,
        store: &Store,
        records: &[Record],
        reach: Reach,
    ) -> Result<Vec<(PipelineId, String)>> {
        if let Reach::None = reach {
            return Ok(Vec::new());
        }
        let mut pipelines = store.pipelines(&self.root)?;
        pipelines.retain(|(_, manifest)| {
            let is_its = |record: &&Record| {
                record.header.manifest == *manifest && record.owner(&self.root, store) == Owner::This
            };
            matches!(self.root.join(manifest).try_exists(), Ok(false))
                && records.iter().filter(is_its).all(|record| reach.takes_run(record))
        });
        Ok(pipelines)
    }
}
