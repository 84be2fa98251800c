//! A DVC repository: its settings, which of its dvc.yaml files to convert, and where the manifest goes.

use super::Fallible;
use super::stages::{Reader, Stage};
use super::text::{is_external, parent};
use crate::language::OptionStyle;
use crate::paths::{inner, lies_in, normalise, overlap, relative, way};
use configparser::ini::Ini;
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use std::path::{Path, PathBuf};

const FILE: &str = "dvc.yaml";

pub struct Repository {
    root: PathBuf,
    /// The folder that was named, as it was typed and from the root.
    typed: PathBuf,
    folder: String,
    /// The file that was named, unless only a folder was.
    file: Option<String>,
}

pub struct Selection {
    /// Where the manifest goes, as a real path and as the user would type it.
    pub folder: PathBuf,
    pub shown_folder: PathBuf,
    /// The way from there to the repository's root.
    pub way_to_root: String,
    /// From `folder`.
    pub files: Vec<String>,
    pub style: OptionStyle,
    pub left: Vec<String>,
}

pub fn folder_of(path: &Path) -> &Path {
    if path.is_dir() { path } else { path.parent().unwrap_or(Path::new("")) }
}

impl Repository {
    pub fn around(path: &Path) -> Fallible<Self> {
        let typed = folder_of(path).to_owned();
        let real = |path: &Path| {
            let real = Path::new(".").join(path).canonicalize();
            real.map_err(|error| format!("cannot read {}: {error}", path.display()))
        };
        let (folder, here) = (real(&typed)?, real(Path::new(""))?);
        let marked = |mark: &str| folder.ancestors().find(|above| above.join(mark).exists());
        let root = marked(".dvc").or(marked(".git"));
        let root = root.unwrap_or(if folder.starts_with(&here) { &here } else { &folder }).to_owned();
        let name = path.file_name().filter(|_| !path.is_dir());
        let file = name.map(|name| relative(&folder.join(name), &root));
        Ok(Self { folder: relative(&folder, &root), root, typed, file })
    }

    pub fn select(&self) -> Fallible<Selection> {
        let (mut pipelines, mut left) = (IndexMap::<String, Vec<Stage>>::new(), Vec::new());
        let mut files_of_variables = IndexMap::new();
        for file in self.file.iter().cloned().chain(self.find(&mut left)).unique().collect_vec() {
            let mut reader = Reader::new(&self.root);
            match reader.read(&file, true) {
                Ok(stages) if stages.is_empty() => {}
                Ok(stages) => {
                    files_of_variables
                        .insert(file.clone(), reader.parameters.files.into_keys().collect_vec());
                    pipelines.insert(file, stages);
                }
                Err(why) if self.file.as_ref() == Some(&file) => return Err(why),
                Err(why) => left.push(format!("{file}, so whatever it makes counts as plain data: {why}")),
            }
        }
        let chosen = self.choose(&pipelines);
        if chosen.is_empty() {
            let others = left.iter().map(|what| format!("; not read: {what}")).join("");
            return Err(format!("it has no `stages`{others}"));
        }
        let mut base = self.folder.as_str();
        for &file in &chosen {
            let written = pipelines[file].iter().flat_map(|stage| stage.outs.iter().map(|out| parent(out)));
            let folders = pipelines[file].iter().map(|stage| stage.folder.as_str());
            let read = pipelines[file].iter().flat_map(Stage::reads).chain(&files_of_variables[file]);
            let read = read.filter(|path| !is_external(path)).map(|path| parent(path));
            let all = folders.chain(written).chain(read).chain([parent(file)]);
            for folder in
                all.filter(|folder| folder.is_empty() || !is_external(folder) && inner(folder).is_some())
            {
                while !lies_in(folder, base) {
                    base = parent(base);
                }
            }
        }
        let settings = self.settings()?;
        let setting = |section, key| {
            settings.get(section, key).unwrap_or_default().trim_matches(['"', '\'']).to_lowercase()
        };
        if setting("hydra", "enabled") == "true" {
            left.push(
                "`hydra.enabled`: params.yaml is read as it is, and not composed from Hydra's files".into(),
            );
        }
        let folder = self.root.join(base);
        Ok(Selection {
            shown_folder: self.shown(base),
            way_to_root: relative(&self.root, &folder),
            folder,
            files: chosen.iter().map(|file| way(base, file)).collect(),
            style: OptionStyle {
                negates: setting("parsing", "bool") == OptionStyle::NEGATES,
                repeats: setting("parsing", "list") == OptionStyle::REPEATS,
            },
            left,
        })
    }

    fn shown(&self, base: &str) -> PathBuf {
        let (real, shown) = (self.root.join(base), normalise(&self.typed.join(way(&self.folder, base))));
        match Path::new(".").join(&shown).canonicalize() {
            _ if base == self.folder => self.typed.clone(),
            Ok(same) if same == real => shown,
            // The way up leads through a link.
            _ => real,
        }
    }

    /// Those in and below the folder that was named, and those that make what a chosen one reads.
    fn choose<'a>(&self, pipelines: &'a IndexMap<String, Vec<Stage>>) -> IndexSet<&'a String> {
        let mut chosen: IndexSet<_> = pipelines.keys().filter(|file| lies_in(file, &self.folder)).collect();
        let mut next = 0;
        while let Some(&file) = chosen.get_index(next) {
            let reads = pipelines[file].iter().flat_map(Stage::reads).collect_vec();
            let is_read = |out: &String| reads.iter().any(|read| overlap(read, out));
            let makers =
                pipelines.iter().filter(|(_, stages)| stages.iter().flat_map(|s| &s.outs).any(is_read));
            chosen.extend(makers.map(|(file, _)| file));
            next += 1;
        }
        chosen
    }

    /// Every dvc.yaml that DVC would find, the outermost first.
    fn find(&self, left: &mut Vec<String>) -> Vec<String> {
        let is_foreign = |folder: &Path| {
            [".dvc", "pyvenv.cfg", "conda-meta"].iter().any(|mark| folder.join(mark).exists())
                || folder.with_added_extension("dvc").is_file()
        };
        let walk = ignore::WalkBuilder::new(&self.root)
            .ignore(false)
            .add_custom_ignore_filename(".dvcignore")
            .filter_entry(move |entry| {
                !(entry.file_type().is_some_and(|kind| kind.is_dir()) && is_foreign(entry.path()))
            })
            .build();
        let mut found = Vec::new();
        for entry in walk {
            match entry {
                Ok(entry) if entry.file_name() == FILE => {
                    found.push((entry.depth(), relative(entry.path(), &self.root)))
                }
                Ok(_) => {}
                Err(error) => left.push(format!("any {FILE} in a folder that cannot be read: {error}")),
            }
        }
        found.into_iter().sorted().map(|(_, file)| file).collect()
    }

    fn settings(&self) -> Fallible<Ini> {
        let mut settings = Ini::new();
        for path in [".dvc/config", ".dvc/config.local"].map(|name| self.root.join(name)) {
            if path.exists() {
                let read = settings.read_and_append(crate::manifest::read_file(&path)?);
                read.map_err(|error| format!("cannot read {}: {error}", path.display()))?;
            }
        }
        Ok(settings)
    }
}
