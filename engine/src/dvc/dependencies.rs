//! What each dependency becomes: an input from another stage, a source, or an entry of `files`.

use super::stages::Stage;
use super::text::{fresh, is_external, literal, stem};
use crate::paths::{file_name, inner, is_glob, lies_in};
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use std::path::Path;

/// A dependency larger than this becomes a source, which is linked into a task's folder and not copied.
const DATA_BYTES: u64 = 1 << 20;

pub struct Output {
    /// Its stage's index.
    pub stage: usize,
    pub path: String,
    pub name: String,
}

pub struct Input {
    pub from: String,
    pub at: String,
}

#[derive(Default)]
pub struct Declared {
    pub files: Vec<String>,
    pub inputs: Vec<Input>,
    /// The dependencies that nothing watches.
    pub lost: Vec<String>,
}

pub struct Graph<'a> {
    root: &'a Path,
    /// Of the stages in order, then the sources.
    pub names: IndexSet<String>,
    pub outputs: Vec<Output>,
    /// Each source's name, by its path.
    pub sources: IndexMap<String, String>,
}

impl<'a> Graph<'a> {
    pub fn new(root: &'a Path, stages: &[Stage], left: &mut Vec<String>) -> Self {
        let mut graph = Self { root, names: IndexSet::new(), outputs: Vec::new(), sources: IndexMap::new() };
        for (index, stage) in stages.iter().enumerate() {
            let folder = if stage.file == stages[0].file { "" } else { super::text::parent(&stage.file) };
            fresh(&crate::paths::join(folder, &stage.name), &mut graph.names);
            let mut taken = IndexSet::new();
            for path in stage.outs.iter().unique() {
                match inner(path).filter(|_| !is_external(path)) {
                    Some(path) => graph.outputs.push(Output {
                        stage: index,
                        name: fresh(stem(&path), &mut taken),
                        path,
                    }),
                    None => left.push(format!(
                        "the output {path} of `{}`, which is outside the project",
                        stage.address()
                    )),
                }
            }
        }
        graph
    }

    pub fn maker(&self, path: &str) -> Option<&Output> {
        self.outputs.iter().find(|output| lies_in(path, &output.path))
    }

    fn reference(&self, output: &Output) -> String {
        format!("{}.{}", self.names[output.stage], output.name)
    }

    fn source(&mut self, path: &str) -> String {
        self.sources.entry(path.to_owned()).or_insert_with(|| fresh(file_name(path), &mut self.names)).clone()
    }

    /// `written` are the files that the stage is given by `write`.
    pub fn declare(&mut self, stage: usize, deps: &[String], written: &[&String]) -> Declared {
        let is_inside_another = |dep: &String| {
            deps.iter().any(|outer| outer != dep && lies_in(dep, outer) && inner(dep).is_some())
        };
        let mut declared = Declared::default();
        for dep in deps.iter().unique().filter(|dep| !is_inside_another(dep) && !written.contains(dep)) {
            let is_whole = !self.outputs.iter().any(|output| lies_in(&output.path, dep))
                && !written.iter().any(|file| lies_in(file, dep));
            if let Some(output) = self.maker(dep).filter(|output| output.stage != stage) {
                let from = self.reference(output) + &dep[output.path.len()..];
                declared.inputs.push(Input { from, at: dep.clone() });
            } else if is_external(dep) {
                declared.lost.push(dep.clone());
            } else if is_whole && inner(dep).is_some() && is_data(self.root, dep) {
                declared.inputs.push(Input { from: self.source(dep), at: dep.clone() });
            } else {
                self.declare_folder(stage, dep, written, &mut declared);
            }
        }
        declared
    }

    /// A file, or a folder in which stages may make some of the files.
    fn declare_folder(&self, stage: usize, dep: &str, written: &[&String], declared: &mut Declared) {
        let made = self.outputs.iter().filter(|output| lies_in(&output.path, dep)).collect_vec();
        for output in made.iter().filter(|output| output.stage != stage) {
            // An output that lies in another comes with it.
            if !made.iter().any(|outer| outer.path != output.path && lies_in(&output.path, &outer.path)) {
                declared.inputs.push(Input { from: self.reference(output), at: output.path.clone() });
            }
        }
        let is_own = |entry: walkdir::DirEntry| {
            entry.file_type().is_file()
                && !made.iter().any(|output| entry.path().starts_with(self.root.join(&output.path)))
        };
        if made.is_empty() || walkdir::WalkDir::new(self.root.join(dep)).into_iter().flatten().any(is_own) {
            let others = made.iter().map(|output| &output.path).chain(written.iter().copied());
            declared.files.push(pattern(dep));
            declared
                .files
                .extend(others.filter(|path| lies_in(path, dep)).map(|path| format!("!{}", pattern(path))));
        }
    }
}

fn pattern(path: &str) -> String {
    match path {
        "" => ".".to_owned(),
        _ if is_glob(path) => literal(&globset::escape(path)),
        _ => literal(path),
    }
}

/// Whether DVC tracks a path as data, or it is large.
fn is_data(root: &Path, path: &str) -> bool {
    let is_tracked = Path::new(path)
        .ancestors()
        .any(|above| above.file_name().is_some() && root.join(above).with_added_extension("dvc").is_file());
    let entries = walkdir::WalkDir::new(root.join(path)).into_iter().flatten();
    let mut files = entries.filter_map(|entry| entry.metadata().ok()).filter(|found| found.is_file());
    let mut bytes = 0;
    is_tracked
        || files.any(|found| {
            bytes += found.len();
            bytes > DATA_BYTES
        })
}
