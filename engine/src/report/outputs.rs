//! The files that a seal's tasks wrote, sorted by kind into what a report can show.

use super::words::{cell_of, some};
use crate::language::Value;
use crate::paths::join;
use crate::plan::{Action, Origin, Task};
use crate::results::{CurveFile, is_event_file};
use crate::seal::Seal;
use crate::{Builtins, Result};
use foldhash::HashSet;
use indexmap::IndexMap;
use itertools::Itertools;
use pipe_builtin::Entry as BuiltinEntry;
use pipe_chart::counted;
use pipe_store::{Entry, Node};
use std::path::{Path, PathBuf};

/// The most files of values, and of curves, that are read in one folder.
const FILES: usize = 12;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    Values,
    Curves,
    Pictures,
}

/// A file, or a stage's output of pictures or of event files, in each cell that has it.
pub(super) struct Exhibit<'a> {
    pub kind: Kind,
    pub stage: &'a str,
    pub path: String,
    pub builtin: Option<&'a BuiltinEntry>,
    /// Whether a gate reads it.
    pub is_judged: bool,
    /// Whether its task is a built-in that serves other tasks, and that no gate reads.
    pub is_supporting: bool,
    /// How many of the stage's cells the seal holds, with it or without.
    pub cells: usize,
    pub files: Vec<File<'a>>,
}

pub(super) struct File<'a> {
    pub task: &'a Task,
    /// From the top of its output. It is empty for an output that is one file.
    pub inside: String,
    pub node: Node,
}

/// What one part of the page leaves out: each reason, with the outputs that it applies to.
#[derive(Default)]
pub(super) struct Omissions(IndexMap<String, IndexMap<String, usize>>);

#[derive(Default)]
pub(super) struct Outputs<'a> {
    exhibits: IndexMap<(Kind, &'a str, String), Exhibit<'a>>,
    omissions: IndexMap<Kind, Omissions>,
    /// The folders whose listings are not at hand.
    pub absent: Omissions,
}

impl Omissions {
    pub fn add(&mut self, why: impl Into<String>, title: String, files: usize) {
        *self.0.entry(why.into()).or_default().entry(title).or_default() += files;
    }

    /// `noun` is what was counted.
    pub fn lines(&self, noun: &str) -> Vec<String> {
        let line = |(why, titles): (&String, &IndexMap<String, usize>)| {
            let names = some(titles.keys().map(|title| format!("`{title}`")), 8);
            format!("{} not shown ({why}): {names}.", counted(titles.values().sum(), noun))
        };
        self.0.iter().map(line).collect()
    }
}

impl Exhibit<'_> {
    pub fn title(&self) -> String {
        format!("{}: {}", self.stage, self.path)
    }

    /// Says so where some cells lack it.
    pub fn shortfall(&self) -> Option<String> {
        let present = self.files.iter().map(|file| &file.task.name).unique().count();
        (present < self.cells).then(|| format!("Only {present} of {} cells have it here.", self.cells))
    }
}

impl File<'_> {
    /// What sets its task apart, each with its value as JSON: a search's trial and its values, then the matrix.
    fn settings(&self) -> Vec<(&str, String)> {
        let trial = self.task.trial.iter();
        let given = trial.clone().flat_map(|trial| &trial.values).chain(&self.task.cell);
        let number = trial.map(|trial| ("trial", trial.number.to_string()));
        number.chain(given.map(|(name, json)| (name.as_str(), json.clone()))).collect()
    }

    pub fn axes(&self) -> Vec<&str> {
        self.settings().into_iter().map(|(name, _)| name).collect()
    }

    pub fn axis_values(&self) -> Vec<Value> {
        let parse = |(_, json): (&str, String)| Value::parse_json(json.as_bytes()).unwrap_or(Value::Null);
        self.settings().into_iter().map(parse).collect()
    }

    pub fn cell(&self) -> &str {
        cell_of(&self.task.name)
    }
}

pub(super) fn extension(path: &str) -> String {
    Path::new(path).extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

fn kind_of(path: &str) -> Option<Kind> {
    match extension(path).as_str() {
        "json" => Some(Kind::Values),
        "png" | "jpg" | "jpeg" | "gif" | "webp" | "svg" => Some(Kind::Pictures),
        _ => CurveFile::of(path, PathBuf::new()).map(|_| Kind::Curves),
    }
}

impl<'a> Outputs<'a> {
    pub fn of(seal: &'a Seal, builtins: &'a Builtins, held: &HashSet<Node>) -> Result<Self> {
        let all = || seal.plan.tasks.iter_enumerated().map(|(id, sealed)| (id, &*sealed.task));
        let tasks = || all().filter(|(_, task)| !task.is_seal());
        let cells = tasks().map(|(_, task)| (task.stage.as_str(), task.is_summary())).counts();
        let read_by_tasks: HashSet<&Origin> = tasks()
            .filter(|(_, task)| !task.is_summary())
            .flat_map(|(_, task)| task.links())
            .map(|link| &link.origin)
            .collect();
        let judged: HashSet<_> = seal.plan.own().links().map(|link| (&link.origin, link.inside())).collect();
        let mut outputs = Self::default();
        for (id, task) in tasks() {
            let builtin = match &task.action {
                Action::Builtin { name, version, .. } => Some(builtins.find(name, *version)?),
                _ => None,
            };
            let origins =
                task.outputs.iter().map(|output| Origin::Output(id, output.name.clone())).collect_vec();
            let is_supporting = builtin.is_some()
                && origins.iter().any(|origin| read_by_tasks.contains(origin))
                && !origins.iter().any(|origin| judged.contains(&(origin, String::new())));
            for output in task.outputs.iter().filter(|_| seal.receipts[id].failed.is_none()) {
                let (origin, title) =
                    (Origin::Output(id, output.name.clone()), format!("{}: {}", task.stage, output.path));
                let root = seal.origin(&origin)?;
                let Some(files) = listing(seal, &root)? else {
                    outputs.absent.add(NOT_AT_HAND, title, 1);
                    continue;
                };
                let mut taken = IndexMap::<Kind, usize>::new();
                for (inside, node) in files {
                    let path = join(&output.path, &inside);
                    let Some(kind) = kind_of(&path) else { continue };
                    let is_judged = judged.contains(&(&origin, inside.clone()));
                    let goes_with_folder = kind == Kind::Pictures || is_event_file(&path);
                    let is_data = read_by_tasks.contains(&origin)
                        && !is_event_file(&path)
                        && (inside.contains('/') || kind == Kind::Pictures && root.is_tree());
                    let count = taken.entry(kind).or_default();
                    let why = match () {
                        () if held.contains(&node) => "held out",
                        () if is_data && !is_judged => "data that another stage reads",
                        () if !seal.store.has(&node)? => NOT_AT_HAND,
                        () if *count >= FILES && !goes_with_folder && !is_judged => "over 12 in one folder",
                        () => {
                            *count += usize::from(!goes_with_folder);
                            let path = if goes_with_folder { output.path.clone() } else { path };
                            let (stage, files) = (task.stage.as_str(), Vec::new());
                            let key = (kind, stage, path.clone());
                            let new = Exhibit {
                                kind,
                                stage,
                                path,
                                builtin,
                                is_judged,
                                is_supporting,
                                cells: cells[&(stage, task.is_summary())],
                                files,
                            };
                            let exhibit = outputs.exhibits.entry(key).or_insert(new);
                            exhibit.is_judged |= is_judged;
                            exhibit.files.push(File { task, inside, node });
                            continue;
                        }
                    };
                    outputs.omissions.entry(kind).or_default().add(why, title.clone(), 1);
                }
            }
        }
        Ok(outputs)
    }

    /// The exhibits of a kind, with what was left out of them.
    pub fn take(&mut self, kind: Kind) -> (Vec<Exhibit<'a>>, Omissions) {
        let exhibits = self.exhibits.extract_if(.., |_, exhibit| exhibit.kind == kind);
        (
            exhibits.map(|(_, exhibit)| exhibit).collect(),
            self.omissions.swap_remove(&kind).unwrap_or_default(),
        )
    }
}

const NOT_AT_HAND: &str = "not available";

/// The files under `root`, the shallowest first. `None` where a folder's listing is not here.
pub(super) fn listing(seal: &Seal, root: &Node) -> Result<Option<Vec<(String, Node)>>> {
    let mut all = HashSet::default();
    seal.store.closure(root, &mut all)?;
    for folder in all.iter().filter(|node| node.is_tree()) {
        if !seal.store.has(folder)? {
            return Ok(None);
        }
    }
    let file = |(path, entry)| if let Entry::Node(node) = entry { Some((path, node)) } else { None };
    let files = seal.store.list(root)?.into_iter().filter_map(file);
    Ok(Some(files.sorted_by_key(|(path, _)| path.matches('/').count()).collect()))
}
