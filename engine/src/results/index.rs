//! A cache of what a row needs from each receipt and its small JSON outputs.
//!
//! An entry follows from its receipt's id alone, and `gc` removes the index with the outputs. Which receipts are
//! results is read from the store each time. Each machine has its own files, one for each first byte of a key.

use super::CurveFile;
use super::events::is_event_file;
use crate::Result;
use crate::language::Value;
use crate::platform::machine;
use foldhash::HashMap;
use itertools::Itertools;
use pipe_store::{Digest, Entry, Key, Node, Receipt, ReceiptId, Store};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use std::io::Write;
use std::path::{Path, PathBuf};

/// The largest output whose text is kept.
pub(super) const SMALL: u64 = 16 << 10;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Facts {
    pub id: ReceiptId,
    pub task: String,
    pub started: String,
    pub seconds: f64,
    pub is_accepted: bool,
    /// As `may_fail` allows.
    #[serde(default)]
    pub has_failed: bool,
    pub outputs: Vec<OutputFacts>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct OutputFacts {
    pub name: String,
    pub path: String,
    pub node: Node,
    /// Its text, if it is small and is JSON.
    pub json: Option<Box<str>>,
    /// Whether it is JSON Lines, though its name does not say so.
    pub is_lines: bool,
    /// Whether its name says that it is a log, and its start says that it is none.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_garbled: bool,
    /// The event files in a folder.
    pub events: Vec<(String, Node)>,
}

pub(crate) fn folder(store: &Store) -> PathBuf {
    store.root().join("cache/results")
}

/// The result of each key, retracted or not.
pub(super) fn results(store: &Store, notes: &mut Vec<String>) -> Result<HashMap<Key, Facts>> {
    let folder = folder(store).join(crate::paths::escape(&machine::host())).join("2");
    let shards = (0..=u8::MAX).into_par_iter().map(|byte| shard(store, &folder, &format!("{byte:02x}")));
    let shards: Vec<Shard> = shards.collect::<Result<_>>()?;
    let mut all = HashMap::default();
    all.reserve(shards.iter().map(|shard| shard.results.len()).sum());
    for shard in shards {
        all.extend(shard.results);
        notes.extend(shard.notes);
    }
    Ok(all)
}

#[derive(Default)]
struct Shard {
    results: Vec<(Key, Facts)>,
    notes: Vec<String>,
}

fn shard(store: &Store, folder: &Path, prefix: &str) -> Result<Shard> {
    let (receipts, mut shard) = (store.receipts(prefix)?, Shard::default());
    if receipts.is_empty() {
        return Ok(shard);
    }
    let path = folder.join(prefix);
    let mut cached: HashMap<ReceiptId, Facts> =
        load(&path).unwrap_or_default().into_iter().map(|facts| (facts.id, facts)).collect();
    let (mut has_grown, mut unsure) = (false, Vec::new());
    for of_key in receipts.chunk_by(|a, b| a.0 == b.0) {
        let (key, first) = of_key[0];
        let mut find = || -> Result<Option<Facts>> {
            // Only a result is cached, and it stays one until its key has another receipt.
            if of_key.len() == 1 && cached.contains_key(&first) {
                return Ok(cached.remove(&first));
            }
            let Some(id) = store.outcome(key)?.map(|outcome| outcome.receipt) else { return Ok(None) };
            if cached.contains_key(&id) {
                return Ok(cached.remove(&id));
            }
            let (facts, is_whole) = Facts::read(store, id, store.receipt(key, id)?);
            has_grown |= is_whole;
            unsure.extend((!is_whole).then_some(id));
            Ok(Some(facts))
        };
        match find() {
            Ok(facts) => shard.results.extend(facts.map(|facts| (key, facts))),
            Err(error) => shard.notes.push(error.to_string()),
        }
    }
    if has_grown {
        let sure = shard.results.iter().map(|(_, facts)| facts).filter(|facts| !unsure.contains(&facts.id));
        // A store that is not ours to write in is read each time.
        let _ = save(&path, &sure.collect_vec());
    }
    Ok(shard)
}

/// The first line is the hash of the rest.
fn load(path: &Path) -> Option<Vec<Facts>> {
    let text = std::fs::read_to_string(path).ok()?;
    let (hash, rest) = text.split_once('\n')?;
    (*Digest::of(rest.as_bytes()).hex() == *hash).then(|| serde_json::from_str(rest).ok())?
}

fn save(path: &Path, facts: &[&Facts]) -> std::io::Result<()> {
    let (folder, text) = (path.parent().unwrap_or(path), serde_json::to_string(facts)?);
    pipe_store::create_shared(folder)?;
    let mut file = pipe_store::temporary_file(folder)?;
    file.write_all(format!("{}\n{text}", Digest::of(text.as_bytes()).hex()).as_bytes())?;
    file.persist(path)?;
    Ok(())
}

pub(super) fn declared_path<'a>(receipt: &'a Receipt, output: &str) -> &'a str {
    let declared = receipt.parts.iter().find(|part| part.name.strip_prefix("output ") == Some(output));
    declared.map_or("", |part| &part.text)
}

/// The outputs that give a row its values, and take next to no space.
pub(crate) fn small_values(receipt: &Receipt) -> impl Iterator<Item = Node> {
    let is_json = |name: &str| super::curves::extension(declared_path(receipt, name)) == "json";
    let small = receipt.outputs.iter().filter(|(_, node)| !node.is_tree() && node.size <= SMALL);
    small.filter(move |(name, _)| is_json(name)).map(|(_, node)| *node)
}

impl Facts {
    /// Also says whether every output that was looked for is here.
    fn read(store: &Store, id: ReceiptId, receipt: Receipt) -> (Self, bool) {
        let mut is_whole = true;
        let mut outputs = Vec::new();
        for (name, &node) in &receipt.outputs {
            let (name, path) = (name.clone(), declared_path(&receipt, name).to_owned());
            let mut output = OutputFacts {
                name,
                path,
                node,
                json: None,
                is_lines: false,
                is_garbled: false,
                events: Vec::new(),
            };
            is_whole &= output.look_inside(store).is_ok();
            outputs.push(output);
        }
        let Receipt { task, started, seconds, .. } = receipt;
        let (is_accepted, has_failed) = (!receipt.shortcuts.is_empty(), receipt.failed.is_some());
        (Self { id, task, started, seconds, is_accepted, has_failed, outputs }, is_whole)
    }
}

impl OutputFacts {
    fn look_inside(&mut self, store: &Store) -> Result<()> {
        if self.node.is_tree() {
            for (path, entry) in store.list(&self.node)?.into_iter().filter(|(path, _)| is_event_file(path)) {
                if let Entry::Node(node) = entry {
                    self.events.push((path, node));
                }
            }
            return Ok(());
        } else if let Some(log) = CurveFile::of(&self.path, store.object_path(&self.node)) {
            let mut has_cells = false;
            let skipped =
                if log.is_events() { 0 } else { log.scan_start(SMALL, &mut |_, _, _| has_cells = true)? };
            // One long line may have been cut.
            self.is_garbled = !has_cells && skipped > usize::from(self.node.size > SMALL);
            return Ok(());
        }
        let mut start = Vec::new();
        if self.node.size <= SMALL {
            start = store.read(&self.node)?;
            if Value::parse_json(&start).is_ok() {
                self.json = Some(String::from_utf8_lossy(&start).into());
                return Ok(());
            }
        } else {
            let mut file = std::io::Read::take(store.open_object(&self.node)?, SMALL);
            pipe_store::AtPath::at(
                std::io::Read::read_to_end(&mut file, &mut start),
                "read in",
                store.root(),
            )?;
        }
        let is_object = |line: &&[u8]| matches!(Value::parse_json_settings(line), Ok(Value::Table(_)));
        self.is_lines = start.split(|&byte| byte == b'\n').take(2).filter(is_object).count() == 2;
        Ok(())
    }
}
