//! Laying out a task's work folder, and finding afterwards whether its inputs changed.

use super::borrow::{Borrowed, Loan};
use super::isolation::Isolation;
use super::shared::{self, Shared};
use super::{Host, Job};
use crate::environment::{Built, container};
use crate::paths::{inner, lies_in, normalise};
use crate::plan::{INPUTS, PRIVATE};
use crate::{Error, Result};
use itertools::Itertools;
use pipe_store::{AtPath, Entry, Node, Placement, SMALL, Store, clear, create_shared, remove, written_time};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;
use walkdir::WalkDir;

pub(super) struct World<'a> {
    pub job: &'a Job,
    /// Stands for the project's folder.
    pub root: PathBuf,
    /// Stands for the manifest's folder. The task starts here.
    pub folder: PathBuf,
    pub resume: PathBuf,
    /// Where the task sees `root`, if that is elsewhere.
    pub mounted: Option<&'a Path>,
    /// The outermost paths that hold only inputs.
    pub input_roots: Vec<PathBuf>,
    pub shared: Vec<Shared>,
    pub built: Option<Arc<Built>>,
    /// What was put here for the environment's tool.
    pub furnished: Vec<PathBuf>,
    /// The inputs that lie in a source with `snapshot = false`.
    loans: Vec<Loan<'a>>,
    /// The inputs as they were laid out, where no mount protects them.
    before: Option<Vec<Glimpse>>,
}

/// What `stat` shows of one path among the inputs. Of a folder it keeps only the path.
#[derive(Default, PartialEq)]
struct Glimpse {
    path: PathBuf,
    size: u64,
    mode: u32,
    modified: (i64, i64),
    changed: Option<(i64, i64)>,
}

impl Glimpse {
    fn of(entry: walkdir::DirEntry) -> Option<Self> {
        let metadata = entry.metadata().ok()?;
        let path = entry.into_path();
        if metadata.is_dir() {
            return Some(Self { path, ..Self::default() });
        }
        Some(Self {
            path,
            size: metadata.len(),
            mode: metadata.mode(),
            modified: written_time(metadata.mtime(), metadata.mtime_nsec()),
            // The ctime of a file that is linked from the store moves with every other link.
            changed: (metadata.len() <= SMALL).then(|| (metadata.ctime(), metadata.ctime_nsec())),
        })
    }
}

/// Where the manifest's folder lies in the work folder: as in the project, unless `files` climb above that.
pub(crate) fn position(job: &Job) -> Result<PathBuf> {
    let mut ups = 0;
    for (path, _) in job.bound.files.iter() {
        let rest = path.trim_start_matches("../");
        inner(rest)
            .filter(|_| path.len() < 4096)
            .ok_or_else(|| Error::damage(format!("`{path}` cannot be one of `files`")))?;
        ups = ups.max((path.len() - rest.len()) / 3);
    }
    let inside = inner(&job.task.folder).filter(|folder| folder.split('/').count() >= ups);
    Ok(inside.map_or_else(|| std::iter::repeat_n("work", ups).collect(), PathBuf::from))
}

fn is_small(store: &Store, node: &Node) -> Result<bool> {
    let size = |(_, entry): &(String, Entry)| if let Entry::Node(file) = entry { file.size } else { 0 };
    Ok(store.list(node)?.iter().map(size).sum::<u64>() <= SMALL)
}

/// Files in place keep their own times, so a stored index of one would look older than its data. A link
/// to the store can have no other time, and a copy of a large input would cost too much.
fn copy_as_of(store: &Store, node: &Node, place: &Path, time: SystemTime) -> Result<()> {
    store.checkout(node, place, Placement::ReadOnly)?;
    for entry in WalkDir::new(place).into_iter().flatten().filter(|entry| !entry.path_is_symlink()) {
        fs::File::open(entry.path()).and_then(|file| file.set_modified(time)).at("write", entry.path())?;
    }
    Ok(())
}

impl<'a> World<'a> {
    pub fn build(
        host: &'a Host,
        job: &'a Job,
        isolation: Isolation,
        root: PathBuf,
        resume: PathBuf,
    ) -> Result<Self> {
        let store = &*host.store;
        let task = &job.task;
        let mut world = Self {
            job,
            folder: root.join(position(job)?),
            root,
            resume,
            mounted: match isolation {
                Isolation::Container => Some(Path::new(container::WORK)),
                _ => isolation.mounts().then_some(&host.project),
            },
            built: host.built(job)?,
            furnished: Vec::new(),
            input_roots: Vec::new(),
            shared: Vec::new(),
            loans: Vec::new(),
            before: None,
        };
        clear(&world.root)?;
        for folder in [&world.root, &world.resume] {
            create_shared(folder).at("create", folder)?;
        }
        let private = world.root.join(PRIVATE);
        for folder in [&world.folder, &private, &private.join("tmp"), &private.join("resume")] {
            fs::create_dir_all(folder).at("create", folder)?;
        }
        // An image's file is among `files`, so that seals carry it, but its task has no use for a copy.
        let image = job.environment.as_ref().and_then(|environment| environment.image());
        for (path, node) in job.bound.files.iter().filter(|(_, node)| Some(*node) != image) {
            store.checkout(node, &world.clear(&normalise(&world.folder.join(path)))?, Placement::Copy)?;
        }
        for (path, text) in &task.write {
            let place = world.clear(&world.place(path)?)?;
            fs::write(&place, text).at("write", &place)?;
        }
        // A copy of an old output among `files` must not pass for a new one.
        for output in task.outputs.iter().sorted_by_key(|output| output.path.len()) {
            world.clear(&world.place(&output.path)?)?;
        }
        let mut stored = Vec::new();
        for ((path, _), node, in_place) in itertools::izip!(task.staged(), &job.bound.inputs, &job.in_place) {
            let place = world.clear(&world.place(path)?)?;
            match in_place {
                Some(source) => world.loans.push(Loan::new(host, source, node, &place, isolation)?),
                None => stored.push((node, place.clone())),
            }
            let root = if lies_in(path, INPUTS) { world.folder.join(INPUTS) } else { place };
            if !world.input_roots.contains(&root) {
                world.input_roots.push(root);
            }
        }
        let newest_in_place = world.loans.iter().filter_map(Loan::modified).max();
        let placement = if isolation.mounts() { Placement::Link } else { Placement::ReadOnly };
        for (node, place) in stored {
            match newest_in_place {
                Some(time) if is_small(store, node)? => copy_as_of(store, node, &place, time)?,
                _ => store.lend(node, &place, placement)?,
            }
        }
        if let Some((environment, built)) = job.environment.as_ref().zip(world.built.as_ref()) {
            let top = environment.top(&task.folder, &world.folder);
            if top.starts_with(&world.root) {
                world.furnished = built.furnish(environment, &top)?;
            }
        }
        world.shared = shared::lay_out(host, &world, isolation)?;
        world.before = (!isolation.mounts()).then(|| world.glimpses());
        Ok(world)
    }

    /// Where a path of the task's lies. A seal may come from anyone, so this checks it again.
    pub fn place(&self, path: &str) -> Result<PathBuf> {
        Ok(self.folder.join(
            inner(path).ok_or_else(|| Error::damage(format!("`{path}` leads out of the work folder")))?,
        ))
    }

    /// Makes room at `place`, under real folders.
    pub fn clear(&self, place: &Path) -> Result<PathBuf> {
        let inside = place
            .strip_prefix(&self.root)
            .map_err(|_| Error::damage("a path leads out of the work folder"))?;
        let mut path = self.root.clone();
        // Beneath a folder that was just made there is nothing to look at.
        let mut is_new = false;
        for step in inside.parent().into_iter().flatten() {
            path.push(step);
            if !is_new && !fs::symlink_metadata(&path).is_ok_and(|metadata| metadata.is_dir()) {
                remove(&path)?;
                is_new = true;
            }
            if is_new {
                fs::create_dir(&path).at("create", &path)?;
            }
        }
        if !is_new {
            remove(place)?;
        }
        Ok(place.to_owned())
    }

    /// A path in the work folder, as the task sees it.
    pub fn seen(&self, path: &Path) -> PathBuf {
        let moved = self.mounted.zip(path.strip_prefix(&self.root).ok());
        moved.map_or_else(|| path.to_owned(), |(project, inside)| project.join(inside))
    }

    /// Where a path that the task saw lies now.
    pub fn unseen(&self, path: &Path) -> PathBuf {
        let inside = self.mounted.and_then(|project| path.strip_prefix(project).ok());
        inside.map_or_else(|| path.to_owned(), |inside| self.root.join(inside))
    }

    /// Each file or folder that the task reads where it lies.
    pub fn borrowed(&self) -> impl Iterator<Item = &Borrowed> {
        self.loans.iter().flat_map(|loan| &loan.borrowed)
    }

    pub fn seen_resume(&self) -> PathBuf {
        self.mounted.map_or_else(|| self.resume.clone(), |project| project.join(PRIVATE).join("resume"))
    }

    fn glimpses(&self) -> Vec<Glimpse> {
        let entries = self.input_roots.iter().flat_map(|root| WalkDir::new(root).sort_by_file_name());
        entries.flatten().filter_map(Glimpse::of).collect()
    }

    /// Fails if an input is not what the key says it was.
    pub fn check_inputs(&self, store: &Store) -> Result<()> {
        self.loans.iter().try_for_each(|loan| loan.check(store))?;
        let Some(before) = &self.before else { return Ok(()) };
        let after = self.glimpses();
        let Some(first) = (0..before.len().max(after.len())).find(|&i| before.get(i) != after.get(i)) else {
            return Ok(());
        };
        for node in &self.job.bound.inputs {
            // This sets aside a stored file that the change reached.
            let _ = store.has_whole(node);
        }
        let path =
            [before.get(first), after.get(first)].into_iter().flatten().map(|glimpse| &glimpse.path).min();
        let path = path.and_then(|path| path.strip_prefix(&self.folder).ok()).unwrap_or(Path::new(INPUTS));
        Err(Error::damage(format!("it changed its input {}", path.display()))
            .hint("inputs are read-only; work on a copy"))
    }
}
