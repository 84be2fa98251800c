//! What a seal's results were made from and with: commits, environments, files and sources.

use super::outputs::listing;
use super::words::{clipped, exact, some};
use crate::Result;
use crate::history;
use crate::manifest::Item;
use crate::plan::{Location, Origin};
use crate::seal::Seal;
use bytesize::ByteSize;
use foldhash::HashMap;
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use pipe_chart::counted;
use pipe_store::{Key, Node, Packages};
use serde::Serialize;
use serde_json::json;

/// The most rows of a list of tasks, files or parameters.
const ROWS: usize = 500;

/// The first rows of a list, and how many more it has.
#[derive(Serialize)]
pub(super) struct Rows<T> {
    rows: Vec<T>,
    more: usize,
}

impl<T> Rows<T> {
    pub fn of<I>(all: impl IntoIterator<Item = I>, row: impl FnMut(I) -> Result<T>) -> Result<Self> {
        let mut all = all.into_iter();
        Ok(Self { rows: all.by_ref().take(ROWS).map(row).try_collect()?, more: all.count() })
    }
}

#[derive(Serialize)]
struct Content {
    name: String,
    path: String,
    size: String,
    digest: String,
}

#[derive(PartialEq, Eq, Hash, Serialize)]
struct Commit {
    commit: Option<String>,
    branch: Option<String>,
    is_dirty: bool,
    /// Whether the store has a record of the run.
    is_recorded: bool,
    stages: String,
}

#[derive(Serialize)]
struct Environment {
    /// `None` where the stages declare none.
    name: Option<String>,
    machine: String,
    stages: String,
    packages: Vec<String>,
}

#[derive(Serialize)]
pub(super) struct Provenance {
    commits: Vec<Commit>,
    environments: Vec<Environment>,
    sources: Rows<Content>,
    /// Each stage's `files`, the manifests and the lock files.
    files: Rows<Content>,
    params: Rows<(String, String)>,
    receipts: Rows<serde_json::Value>,
    builds: String,
    hosts: String,
    devices: String,
    signers: Vec<String>,
}

/// The `about` at the top of the manifest that was run.
pub(super) fn pipeline_about(seal: &Seal) -> Result<Option<String>> {
    let Some((_, node)) = seal.record.manifests.first() else { return Ok(None) };
    let bytes = seal.store.read(node)?;
    let manifest = Item::parse(0, &encoding_rs::UTF_8.decode(&bytes).0).ok();
    Ok(manifest.and_then(|manifest| Some(manifest.get("about")?.raw().ok()?.to_owned())))
}

impl Provenance {
    pub fn of(seal: &Seal) -> Result<Self> {
        let distinct = |field: fn(&pipe_store::Receipt) -> &String| {
            let all = seal.receipts.iter().map(field).filter(|text| !text.is_empty());
            some(all.unique().collect_vec().into_iter(), 12)
        };
        let mut params = Vec::new();
        seal.params()?.leaves("", &mut |name, value| params.push((name.to_owned(), exact(value))));
        let receipts = Rows::of(seal.plan.tasks.iter().zip(&seal.receipts), |(sealed, receipt)| {
            Ok(json!({
                "name": sealed.task.name,
                "action": clipped(&sealed.task.action.describe(), 300),
                "key": receipt.key.short(),
                "host": receipt.host,
                "device": receipt.device,
                "isolation": receipt.isolation,
                "started": format!("{:.19}Z", receipt.started),
                "seconds": receipt.seconds,
            }))
        })?;
        let signatures = seal.signatures()?;
        let fingerprints = signatures.iter().map(|made| made.public_key().fingerprint(Default::default()));
        Ok(Self {
            commits: commits(seal)?,
            environments: environments(seal)?,
            sources: sources(seal)?,
            files: files(seal)?,
            params: Rows::of(params.into_iter().filter(|(name, _)| !name.is_empty()), Ok)?,
            receipts,
            builds: distinct(|receipt| &receipt.build),
            hosts: distinct(|receipt| &receipt.host),
            devices: distinct(|receipt| &receipt.device),
            signers: fingerprints.map(|fingerprint| fingerprint.to_string()).collect(),
        })
    }
}

/// A result that was reused has the commit of the run that made it.
fn commits(seal: &Seal) -> Result<Vec<Commit>> {
    let records = history::records(&seal.store)?;
    let mut runs = HashMap::<Key, Vec<&history::Header>>::default();
    for record in &records {
        let due = record.tasks.iter().filter(|task| task.due).map(|task| task.key);
        for key in due.chain(record.ended.iter().filter_map(|ended| ended.key)) {
            runs.entry(key).or_default().push(&record.header);
        }
    }
    let mut stages = IndexMap::<Commit, IndexSet<&str>>::new();
    for (sealed, receipt) in seal.plan.tasks.iter().zip(&seal.receipts) {
        // A retracted result may have run again since. A receipt's time stops at milliseconds.
        let began_before = |run: &&&history::Header| run.started.get(..23) <= receipt.started.get(..23);
        let run = runs.get(&receipt.key).and_then(|runs| runs.iter().rfind(began_before));
        let commit = Commit {
            commit: run.and_then(|run| run.commit.clone()),
            branch: run.and_then(|run| run.branch.clone()),
            is_dirty: run.is_some_and(|run| run.dirty == Some(true)),
            is_recorded: run.is_some(),
            stages: String::new(),
        };
        stages.entry(commit).or_default().insert(&sealed.task.stage);
    }
    Ok(stages
        .into_iter()
        .map(|(commit, stages)| Commit { stages: some(stages.iter(), 12), ..commit })
        .collect())
}

fn environments(seal: &Seal) -> Result<Vec<Environment>> {
    let mut stages = IndexMap::<(Option<&String>, String, Vec<String>), IndexSet<&str>>::new();
    let name_and_version = |line: &str| line.split(' ').take(2).join(" ");
    for (sealed, receipt) in seal.plan.tasks.iter().zip(&seal.receipts) {
        let found = seal.store.found_packages(receipt)?.unwrap_or_default();
        let (name, machine, text) = match &receipt.packages {
            Some(Packages::Declared { name, platform, interpreter }) => {
                let part = receipt.parts.iter().find(|part| part.name == crate::environment::PART);
                let machine = std::iter::once(platform).chain(interpreter).join(", ");
                (Some(name), machine, part.map_or("", |part| &part.text))
            }
            Some(Packages::Found(_) | Packages::Listed(_)) => (None, String::new(), found.as_str()),
            None if matches!(sealed.task.action, crate::plan::Action::Run(_)) => (None, String::new(), ""),
            None => continue,
        };
        let packages = text.lines().filter(|line| !line.starts_with('(')).map(name_and_version).collect();
        stages.entry((name, machine, packages)).or_default().insert(&sealed.task.stage);
    }
    let environment = |((name, machine, packages), stages): ((Option<&String>, _, _), IndexSet<&str>)| {
        Environment { name: name.cloned(), machine, stages: some(stages.iter(), 12), packages }
    };
    Ok(stages.into_iter().map(environment).collect())
}

fn content(seal: &Seal, name: String, path: String, node: &Node) -> Result<Content> {
    let size = match listing(seal, node)? {
        Some(files) if node.is_tree() => {
            let bytes = ByteSize(files.iter().map(|(_, file)| file.size).sum());
            format!("{bytes} in {}", counted(files.len(), "file"))
        }
        Some(_) => ByteSize(node.size).to_string(),
        None => "a folder, not available".to_owned(),
    };
    Ok(Content { name, path, size, digest: node.digest.to_string() })
}

fn sources(seal: &Seal) -> Result<Rows<Content>> {
    let roots = seal.plan.roots.iter().filter_map(|(origin, node)| Some((origin, origin.source()?, node)));
    Rows::of(roots, |(origin, source, node)| {
        let source = &seal.plan.sources[source];
        let path = match &source.place {
            Location::Path { path, snapshot: true } => path.display().to_string(),
            Location::Path { path, snapshot: false } => format!("{} (read in place)", path.display()),
            Location::Url { url, .. } => without_secrets(url),
            Location::Git { url, rev } => format!("{} at {rev}", without_secrets(url)),
            Location::Stage => String::new(),
        };
        let part = if matches!(origin, Origin::Holdout(_)) { ".holdout" } else { "" };
        content(seal, format!("{}{part}", source.name), path, node)
    })
}

/// A page is passed around more freely than a manifest is, and a token may stand in a URL's user or query.
fn without_secrets(url: &str) -> String {
    let Ok(mut url) = reqwest::Url::parse(url) else { return url.to_owned() };
    let _ = url.set_username("").and(url.set_password(None));
    url.set_query(url.query().map(|_| "..."));
    url.into()
}

fn files(seal: &Seal) -> Result<Rows<Content>> {
    let mut users = IndexMap::<(String, Node), IndexSet<&str>>::new();
    for sealed in &seal.plan.tasks {
        for (path, node) in sealed.files.iter() {
            let path = crate::paths::join(&sealed.task.folder, path);
            users.entry((path, *node)).or_default().insert(&sealed.task.stage);
        }
    }
    let manifests = seal.record.manifests.iter().map(|(path, node)| (path, node, "(manifest)"));
    let locks = seal.record.environments.files.iter().map(|(path, node)| (path, node, "(environment)"));
    for (path, node, role) in manifests.chain(locks) {
        users.entry((path.clone(), *node)).or_default().insert(role);
    }
    Rows::of(users, |((path, node), stages)| content(seal, some(stages.iter(), 6), path, &node))
}
