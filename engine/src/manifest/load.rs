//! Following includes and modules, and gathering what they declare.

use super::params::{self, Merged};
use super::reader::Named;
use super::{Alias, Data, Field, Item, ManifestError, ParamsFile, Reader, Span, Texts};
use crate::language::{Scope, Value, suggest};
use crate::{Error, Result};
use foldhash::HashSet;
use indexmap::IndexMap;
use itertools::Itertools;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const VERSION: i128 = 1;
const DEPTH: usize = 64;
const MODULES: usize = 10_000;
pub(super) const KEYS: &[&str] = &[
    "version",
    "about",
    "include",
    "params_from",
    "params",
    "profile",
    "assert",
    "defaults",
    "environment",
    "source",
    "stage",
    "module",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Role {
    Source,
    Stage,
}

/// A stage or source, as written.
pub(crate) struct Declared {
    pub role: Role,
    /// Of its name.
    pub span: Span,
    pub item: Item,
    pub defaults: Option<Arc<Item>>,
    pub namespace: Arc<Namespace>,
    /// The reference that a module gives this source, and where that is to be read.
    pub bound: Option<(Item, Arc<Namespace>)>,
}

/// An `[environment.NAME]`, as written.
pub(crate) struct DeclaredEnvironment {
    /// Of its name.
    pub span: Span,
    pub item: Item,
    pub namespace: Arc<Namespace>,
}

/// The pipeline itself, or one use of a module.
pub(crate) struct Namespace {
    /// Empty, or as in `a:`.
    pub prefix: String,
    pub params: Value,
    pub params_files: Vec<ParamsFile>,
}

pub(crate) struct Pipeline {
    pub name: String,
    pub texts: Texts,
    /// The paths in the manifests that lead elsewhere than their text says.
    pub aliases: Vec<Alias>,
    pub params: Value,
    /// The profiles that change a module's parameters.
    pub module_profiles: Vec<String>,
    /// By full name.
    pub declared: IndexMap<String, Declared, foldhash::fast::RandomState>,
    pub environments: IndexMap<String, DeclaredEnvironment>,
}

/// What is laid over the parameters that the manifests and the profile give.
#[derive(Clone, Copy)]
pub(crate) enum Params<'a> {
    /// Each dotted name, with its value as typed.
    Set(&'a [(String, String)]),
    /// All of them, as a seal states them.
    Sealed(&'a Value),
}

impl Pipeline {
    pub fn load(reader: Reader, path: &Path, profile: Option<&str>, changes: Params) -> Result<Self> {
        let pipeline = Self {
            name: path.file_stem().unwrap_or_default().to_string_lossy().into_owned(),
            texts: Texts::default(),
            aliases: Vec::new(),
            params: Value::Null,
            module_profiles: Vec::new(),
            declared: IndexMap::default(),
            environments: IndexMap::new(),
        };
        let first = reader.first(path);
        let mut loader = Loader {
            pipeline,
            reader,
            profile,
            changes,
            trail: Vec::new(),
            profiles: Vec::new(),
            modules: 0,
        };
        let root = loader.namespace(&first, None, String::new(), None);
        let root = root.map_err(|error| loader.pipeline.texts.report(error))?;
        if let Some(name) = profile.filter(|name| !loader.profiles.iter().any(|known| known == name)) {
            return Err(
                Error::usage(format!("unknown profile `{name}`")).hint(suggest(name, &loader.profiles))
            );
        }
        Ok(Self { params: root.params.clone(), aliases: loader.reader.into_aliases(), ..loader.pipeline })
    }
}

struct Loader<'a> {
    pipeline: Pipeline,
    reader: Reader<'a>,
    profile: Option<&'a str>,
    changes: Params<'a>,
    /// The manifests that lead to the one being read.
    trail: Vec<PathBuf>,
    profiles: Vec<String>,
    modules: usize,
}

struct Manifest {
    file: u32,
    root: Item,
    /// Itself, and all that it includes.
    reaches: HashSet<u32>,
}

/// By real path, each after those that it includes.
type Manifests = IndexMap<PathBuf, Manifest>;

impl Loader<'_> {
    fn namespace(
        &mut self,
        path: &Named,
        named: Option<Span>,
        prefix: String,
        given: Option<Item>,
    ) -> Result<Arc<Namespace>, ManifestError> {
        let mut manifests = Manifests::new();
        self.include(path, named, &mut manifests)?;
        let (params, params_files) = self.params(&manifests, given)?;
        let namespace = Arc::new(Namespace { prefix, params, params_files });
        let mut modules: IndexMap<String, Span> = IndexMap::new();
        for (real, Manifest { root, .. }) in manifests {
            let defaults = root
                .get("defaults")
                .map(|item| item.only(&["files", "env", "pass_env", "resources", "environment", "unkeyed"]));
            let defaults = defaults.transpose()?.cloned().map(Arc::new);
            for section in into_fields(root)? {
                if !matches!(section.name.as_str(), "environment" | "source" | "stage" | "module") {
                    continue;
                }
                let fields = into_fields(section.item)?;
                self.pipeline.declared.reserve(fields.len());
                for field in fields {
                    let name = [&namespace.prefix, field.checked_name("")?].concat();
                    if section.name == "module" {
                        if let Some(first) = modules.insert(name.clone(), field.span) {
                            return Err(ManifestError::twice("module", &name, field.span, first));
                        }
                        self.trail.push(real.clone());
                        self.module(&name, &field, &namespace)?;
                        self.trail.pop();
                        continue;
                    } else if section.name == "environment" {
                        let Field { span, item, .. } = field;
                        let declared = DeclaredEnvironment { span, item, namespace: namespace.clone() };
                        if let Some(first) = self.pipeline.environments.insert(name.clone(), declared) {
                            return Err(ManifestError::twice("environment", &name, span, first.span));
                        }
                        continue;
                    }
                    let role = if section.name == "stage" { Role::Stage } else { Role::Source };
                    let (Field { span, item, .. }, defaults, namespace) =
                        (field, defaults.clone(), namespace.clone());
                    if let Some(first) = self.pipeline.declared.get(&name) {
                        return Err(
                            ManifestError::twice("name", &name, span, first.span).hint("rename one of them")
                        );
                    }
                    self.pipeline
                        .declared
                        .insert(name, Declared { role, span, item, defaults, namespace, bound: None });
                }
            }
        }
        Ok(namespace)
    }

    fn include(
        &mut self,
        path: &Named,
        named: Option<Span>,
        manifests: &mut Manifests,
    ) -> Result<usize, ManifestError> {
        let placed = |message: String| {
            named.into_iter().fold(ManifestError::unplaced(message), |f, span| f.and(span, ""))
        };
        let real = self.reader.locate(path).map_err(placed)?;
        if let Some(start) = self.trail.iter().position(|earlier| *earlier == real) {
            let names = self.trail[start..]
                .iter()
                .chain([&real])
                .map(|path| path.file_name().unwrap_or_default().display());
            return Err(placed(format!(
                "these manifests include each other in a cycle: {}",
                names.format(" → ")
            )));
        } else if let Some(index) = manifests.get_index_of(&real) {
            return Ok(index);
        } else if self.trail.len() > DEPTH {
            return Err(placed(format!("includes nest more than {DEPTH} deep")));
        }
        let file = self.pipeline.texts.add(real.clone(), self.reader.read(&real).map_err(placed)?);
        let root = Item::parse(file, &self.pipeline.texts.file(file).text)?;
        if let Some(version) = root.get("version").filter(|version| version.literal() != Value::Int(VERSION))
        {
            let error = version
                .error(format!("this pipe reads manifests of version {VERSION}, not {}", version.literal()));
            return Err(error.hint("for a newer manifest, upgrade pipe"));
        }
        root.only(KEYS)?;
        let mut reaches = HashSet::from_iter([file]);
        self.trail.push(real.clone());
        for item in root.get("include").map_or(&[][..], Item::each) {
            let path = self.reader.beside(self.pipeline.texts.file(file), item.raw()?);
            let index = self.include(&path, Some(item.span), manifests)?;
            reaches.extend(&manifests[index].reaches);
        }
        self.trail.pop();
        Ok(manifests.insert_full(real, Manifest { file, root, reaches }).0)
    }

    /// `given` is a module's `params`. The pipeline itself has `--set` instead.
    fn params(
        &mut self,
        manifests: &Manifests,
        given: Option<Item>,
    ) -> Result<(Value, Vec<ParamsFile>), ManifestError> {
        let mut files = Vec::new();
        let (mut defaults, mut profiles) = (Merged::default(), IndexMap::<&str, Merged>::new());
        for Manifest { file, root, reaches } in manifests.values() {
            let overrides = |other| reaches.contains(&other);
            for named in root.get("params_from").map_or(&[][..], Item::each) {
                let (read, item) = ParamsFile::read(&mut self.reader, &mut self.pipeline.texts, named)?;
                files.iter().try_for_each(|earlier| read.check_apart(earlier, named))?;
                defaults.add(item.fields()?, *file, &overrides)?;
                files.push(read);
            }
            defaults.add(root.entries("params")?, *file, &overrides)?;
            for profile in root.entries("profile")? {
                profiles.entry(&profile.name).or_default().add(profile.item.fields()?, *file, &overrides)?;
            }
        }
        let defaults = defaults.values();
        let mut params = defaults.clone();
        for (name, profile) in profiles {
            let mut changed = defaults.clone();
            profile.apply_known(&mut changed)?;
            if self.profile == Some(name) {
                params = changed;
            }
            self.profiles.push(name.to_owned());
            self.pipeline.module_profiles.extend(given.is_some().then(|| name.to_owned()));
        }
        match given {
            Some(given) => {
                let mut merged = Merged::default();
                merged.add(given.fields()?, 0, &|_| true)?;
                merged.apply_known(&mut params)?;
            }
            None => match self.changes {
                Params::Set(changes) => {
                    changes.iter().try_for_each(|(name, typed)| params::set(&mut params, name, typed))?
                }
                Params::Sealed(sealed) => params::replace(&mut params, sealed)?,
            },
        }
        let (defaults, params) = (Value::table(defaults), Value::table(params));
        files.iter_mut().for_each(|file| file.update(&defaults, &params));
        for assertion in manifests.values().filter_map(|manifest| manifest.root.get("assert")) {
            assertion.each().iter().try_for_each(|item| params::check_assertion(item, &params))?;
        }
        Ok((params, files))
    }

    fn module(&mut self, name: &str, field: &Field, outer: &Arc<Namespace>) -> Result<(), ManifestError> {
        self.modules += 1;
        if self.modules > MODULES {
            return Err(ManifestError::new(
                field.span,
                format!("a pipeline may use at most {MODULES} modules"),
            ));
        }
        let module = field.item.only(&["manifest", "params", "sources", "about"])?;
        let scope = Scope::new(vec![("params", outer.params.clone())]);
        let named = module
            .get("manifest")
            .ok_or_else(|| ManifestError::new(field.span, "a module needs a `manifest`"))?;
        let path = self.reader.beside(self.pipeline.texts.file(field.span.file), &named.text(&scope)?);
        let given = match module.get("params") {
            Some(item) => Item::from_value(&item.value(&scope)?, item.span),
            None => Item { span: field.span, data: Data::Table(Vec::new()) },
        };
        let inner = self.namespace(&path, Some(named.span), format!("{name}:"), Some(given))?;
        for source in module.entries("sources")? {
            let declared = &mut self.pipeline.declared;
            match declared
                .get_mut(&format!("{}{}", inner.prefix, source.name))
                .filter(|d| d.role == Role::Source)
            {
                Some(found) => found.bound = Some((source.item.clone(), outer.clone())),
                None => {
                    let sources = declared.iter().filter(|(_, declared)| declared.role == Role::Source);
                    let known = sources.filter_map(|(name, _)| name.strip_prefix(&inner.prefix));
                    return Err(ManifestError::unknown(source.span, "source", &source.name, known));
                }
            }
        }
        Ok(())
    }
}

fn into_fields(item: Item) -> Result<Vec<Field>, ManifestError> {
    match item.data {
        Data::Table(fields) => Ok(fields),
        _ => Err(item.expected("a table", &item.literal())),
    }
}
