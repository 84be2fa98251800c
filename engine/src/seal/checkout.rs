//! `pipe checkout`: a seal's manifests, files, locks and sources, as a project.

use super::derive::Texts;
use super::{Checker, Depth, Seal};
use crate::environment::Survey;
use crate::language::Value;
use crate::manifest::Params;
use crate::paths::{escape, inner, join, normalise, way};
use crate::plan::{Location, Origin};
use crate::{Error, Project, Result, draft};
use indexmap::IndexSet;
use pipe_store::{Access, AtPath, Entry, Node, Placement, SealId, Store, Tree};
use serde::Serialize;
use std::collections::BTreeMap;
use std::path::Path;

#[derive(Clone, Debug, Serialize)]
pub struct Checkout {
    pub seal: SealId,
    /// What gives the sealed keys in the new project, quoted for a shell.
    pub command: String,
    /// What could not be written.
    pub notes: Vec<String>,
}

/// The union of entries that may lie in each other. Where two have one path, the first stays.
enum Draft {
    Entry(Entry),
    Folder(BTreeMap<String, Draft>),
}

impl Draft {
    /// `path` is from the project's folder.
    fn add(&mut self, store: &Store, path: &str, entry: Entry) -> Result<()> {
        let Some(inside) = inner(&normalise(Path::new(path)).to_string_lossy()).filter(|it| it.len() < 4096)
        else {
            return Err(Error::usage(format!("the seal holds {path}, which is outside its project"))
                .hint("`pipe verify` can still replay it"));
        };
        let mut place = self;
        for step in inside.split('/') {
            let Self::Folder(entries) = place else { return Ok(()) };
            place = entries.entry(step.to_owned()).or_insert_with(|| Self::Folder(BTreeMap::new()));
        }
        match entry {
            Entry::Node(node) if node.is_tree() => {
                place.add_tree(store, &node)?;
            }
            entry if matches!(place, Self::Folder(entries) if entries.is_empty()) => {
                *place = Self::Entry(entry)
            }
            _ => {}
        }
        Ok(())
    }

    fn add_tree(&mut self, store: &Store, tree: &Node) -> Result<()> {
        store.tree(tree)?.0.iter().try_for_each(|(name, entry)| self.add(store, name, entry.clone()))
    }

    fn plant(self, store: &Store) -> Entry {
        match self {
            Self::Entry(entry) => entry,
            Self::Folder(entries) => {
                let entries = entries.into_iter().map(|(name, draft)| (name, draft.plant(store)));
                Entry::Node(store.plant(Tree(entries.collect())))
            }
        }
    }
}

/// A project being put together, and the arguments of `pipe run` in it.
struct Writer<'a> {
    seal: &'a Seal,
    root: Draft,
    arguments: Vec<String>,
    notes: IndexSet<String>,
}

impl Project {
    /// Holdouts are left out. `destination` must be absent or empty.
    pub fn checkout(&self, seal: &str, destination: &Path) -> Result<Checkout> {
        let check_free = || match destination.read_dir().map(|mut entries| entries.next()) {
            Ok(None) if !destination.is_symlink() => Ok(()),
            _ => draft::check_absent(destination),
        };
        check_free()?;
        let seal = self.seal(Some(seal), Access::Read)?;
        if seal.thin {
            return Err(Error::usage("only this seal's records are here, since it is thin or was forgotten")
                .hint("ask its author for a full bundle"));
        }
        let checked = Checker::new(self).check(&seal, Depth::Whole)?;
        let texts = Texts::of(&seal)?;
        let arguments = vec![texts.first_path(), seal.record.stage.clone()];
        let mut writer =
            Writer { seal: &seal, root: Draft::Folder(BTreeMap::new()), arguments, notes: IndexSet::new() };
        writer.add_files()?;
        writer.add_sources()?;
        writer.add_manifests()?;
        writer.arguments.extend(checked.profile.iter().map(|profile| format!("--profile={profile}")));
        let defaults = texts.pipeline(checked.profile.as_deref(), Params::Set(&[]))?.params;
        writer.set_params("", &defaults, &seal.params()?);

        let scratch =
            pipe_store::temporary_folder(draft::folder_of(destination)?, ".tmp").at("write", destination)?;
        let copy = scratch.path().join("copy");
        let Entry::Node(tree) = writer.root.plant(&seal.store) else { unreachable!("the root is a folder") };
        seal.store.checkout(&tree, &copy, Placement::Copy)?;
        // A store marks the folder as a project, and remembers which Python a lock was first built with.
        let project = Self { store: copy.join(".pipe"), root: copy.clone(), remote: None, ..self.clone() };
        let survey = Survey::new(&project, project.open(Access::Write)?);
        for (name, machine) in &seal.record.environments.machines {
            if let Some((recipe, python)) = checked.recipes.get(name).zip(machine.python.as_ref()) {
                survey.remember_python(recipe, python)?;
            }
        }
        drop(survey);
        check_free()?;
        std::fs::rename(&copy, destination).at("write", destination)?;
        let words = shlex::try_join(writer.arguments.iter().map(String::as_str));
        let words = words.map_err(|error| Error::usage(format!("a parameter cannot be typed: {error}")))?;
        Ok(Checkout {
            seal: seal.id,
            command: format!("pipe run {words}"),
            notes: writer.notes.into_iter().collect(),
        })
    }
}

impl Writer<'_> {
    fn add(&mut self, path: &str, node: Node) -> Result<()> {
        self.root.add(&self.seal.store, path, Entry::Node(node))
    }

    /// These come first: a manifest or lock that is among them counts by its very bytes.
    fn add_files(&mut self) -> Result<()> {
        let mut files = IndexSet::new();
        for sealed in &self.seal.plan.tasks {
            files.extend(sealed.files.iter().map(|(path, node)| (join(&sealed.task.folder, path), *node)));
        }
        files.into_iter().try_for_each(|(path, node)| self.add(&path, node))
    }

    /// Only the parts that were read, since a bundle holds no others.
    fn add_sources(&mut self) -> Result<()> {
        let plan = &self.seal.plan;
        let links: IndexSet<_> = plan.tasks.iter().flat_map(|sealed| sealed.task.links()).collect();
        for link in links {
            let Some(source) = link.origin.source().map(|source| &plan.sources[source]) else { continue };
            let (name, Location::Path { path, snapshot }) = (&source.name, &source.place) else { continue };
            if matches!(link.origin, Origin::Holdout(_)) || link.holdout().is_some() {
                self.notes.insert(format!("the holdout of `{name}` is left out"));
                continue;
            } else if !snapshot {
                self.notes.insert(format!("the source `{name}` is not stored; add `--source {name}=PATH`"));
                continue;
            }
            // A task gets it under its own name, so that stays.
            let file = path.file_name().unwrap_or_default().to_string_lossy();
            let place = match path.is_absolute() {
                true => format!("sources/{}/{file}", escape(name)),
                false => path.to_string_lossy().into_owned(),
            };
            let (whole, node) = (join(&place, &link.inside()), self.seal.node(link)?);
            match whole.is_empty() {
                true => self.root.add_tree(&self.seal.store, &node)?,
                false => self.add(&whole, node)?,
            }
            // The sealed run may itself have had `--source`, so the manifest's `path` is not relied on.
            let argument = format!("--source={name}={}", if place.is_empty() { "." } else { &place });
            if !self.arguments.contains(&argument) && !self.is_as_written(name, &place) {
                self.arguments.push(argument);
            }
        }
        Ok(())
    }

    /// Whether the manifests alone put a source at `place`.
    fn is_as_written(&self, name: &str, place: &str) -> bool {
        Texts::of(self.seal).is_ok_and(|texts| texts.source_path(self.seal, name).as_deref() == Some(place))
    }

    fn add_manifests(&mut self) -> Result<()> {
        let record = &self.seal.record;
        let manifests = record.manifests.iter().map(|(path, node)| (path, node));
        manifests.chain(&record.environments.files).try_for_each(|(path, node)| self.add(path, *node))?;
        for (written, real) in &record.aliases {
            if inner(written).is_none() {
                self.notes.insert(format!("a manifest names {written}, which is here as {real}"));
                continue;
            }
            let folder = written.rsplit_once('/').map_or("", |(folder, _)| folder);
            self.root.add(&self.seal.store, written, Entry::Link(way(folder, real)))?;
        }
        Ok(())
    }

    fn set_params(&mut self, name: &str, default: &Value, sealed: &Value) {
        match (default, sealed) {
            _ if default.to_string() == sealed.to_string() => {}
            (Value::Table(defaults), Value::Table(values)) if defaults.keys().eq(values.keys()) => {
                for (key, default) in defaults.iter() {
                    let name = if name.is_empty() { key.clone() } else { format!("{name}.{key}") };
                    self.set_params(&name, default, &values[key]);
                }
            }
            (Value::Text(_), Value::Text(text)) => self.arguments.push(format!("--set={name}={text}")),
            _ => match toml::Value::try_from(sealed) {
                Ok(typed) => self.arguments.push(format!("--set={name}={typed}")),
                Err(_) => {
                    self.notes.insert(format!("`--set` cannot give `{name}` its value, {sealed}"));
                }
            },
        }
    }
}
