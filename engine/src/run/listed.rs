//! A cache of where the records of runs describe each task. Without it a run describes its tasks again.

use crate::history::{Described, Span};
use foldhash::HashMap;
use pipe_store::{Digest, RunId, Store};
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

/// A task's name, key and lineage, hashed.
type Pair = [u8; 16];
/// A pair, a run's id in digits, and a place.
const ENTRY: usize = 16 + 64 + 4;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    pub run: RunId,
    pub index: u32,
}

/// For one manifest of one project.
pub(super) struct Listed {
    folder: PathBuf,
    /// Read when it is first needed, which a run with nothing to do never comes to.
    places: Option<HashMap<Pair, Place>>,
    unsaved: Vec<u8>,
}

fn pair(task: &Described) -> Pair {
    let (mut pair, mut hasher) = (Pair::default(), blake3::Hasher::new());
    hasher.update(task.key.bytes()).update(task.code.hex().as_bytes()).update(&[task.after_shortcut.into()]);
    for text in task.settings().into_iter().chain([&*task.name]) {
        hasher.update(text.as_bytes());
    }
    hasher.finalize_xof().fill(&mut pair);
    pair
}

fn decode(entry: &[u8]) -> Option<(Pair, Place)> {
    let (pair, rest) = entry.split_first_chunk()?;
    let (run, index) = rest.split_last_chunk()?;
    let run = RunId::from_hex(str::from_utf8(run).ok()?)?;
    Some((*pair, Place { run, index: u32::from_le_bytes(*index) }))
}

impl Listed {
    pub fn new(store: &Store, project: &str, manifest: &str) -> Self {
        let name = Digest::of(format!("{project}\0{manifest}").as_bytes()).short();
        Self { folder: store.root().join("cache/listed").join(name), places: None, unsaved: Vec::new() }
    }

    fn places(&mut self) -> &mut HashMap<Pair, Place> {
        let read = || fs::read(self.folder.join("places")).unwrap_or_default();
        self.places.get_or_insert_with(|| read().chunks_exact(ENTRY).filter_map(decode).collect())
    }

    pub fn find(&mut self, task: &Described) -> Option<Place> {
        self.places().get(&pair(task)).copied()
    }

    pub fn add(&mut self, task: &Described, place: Place) {
        let pair = pair(task);
        self.places().insert(pair, place);
        self.unsaved.extend([&pair, place.run.hex().as_bytes(), &place.index.to_le_bytes()].concat());
    }

    /// The lines that were added must have been written.
    pub fn save(&mut self) -> std::io::Result<()> {
        if self.unsaved.is_empty() {
            return Ok(());
        }
        pipe_store::create_shared(&self.folder)?;
        let path = self.folder.join("places");
        let mut file = File::options().create(true).append(true).open(&path)?;
        pipe_store::share(&path);
        if file.metadata()?.len() % ENTRY as u64 != 0 {
            file.set_len(0)?;
        }
        file.write_all(&std::mem::take(&mut self.unsaved))
    }

    /// A run that had the parameters and results whose hash is `state`.
    pub fn run_with(&self, state: Digest) -> Option<RunId> {
        RunId::from_hex(&fs::read_to_string(self.folder.join(&*state.hex())).ok()?)
    }

    pub fn note_run(&self, state: Digest, run: RunId) -> std::io::Result<()> {
        pipe_store::create_shared(&self.folder)?;
        let path = self.folder.join(&*state.hex());
        fs::write(&path, &*run.hex()).inspect(|()| pipe_store::share(&path))
    }
}

pub(super) fn spans(mut places: Vec<Place>) -> Vec<Span> {
    places.sort_unstable();
    let mut spans = Vec::<Span>::new();
    for Place { run, index } in places {
        match spans.last_mut() {
            Some(span) if span.run == run && span.first + span.count == index => span.count += 1,
            _ => spans.push(Span { run, first: index, count: 1 }),
        }
    }
    spans
}
