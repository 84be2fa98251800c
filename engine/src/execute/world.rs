//! Laying out a task's work folder, and finding afterwards whether its inputs changed.

use super::isolation::Isolation;
use super::{Host, Job};
use crate::bind::{InPlace, Survey};
use crate::paths::{inner, lies_in, normalise};
use crate::plan::{INPUTS, PRIVATE};
use crate::{Error, Result};
use pipe_store::{AtPath, Entry, Node, Placement, SMALL, Store, remove};
use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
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
    /// Each real path of a source that is not copied, and where the task finds it.
    pub borrowed: Vec<(PathBuf, PathBuf)>,
    surveys: Vec<(&'a InPlace, Survey)>,
    /// What `stat` said of the inputs, where no mount protects them.
    before: Option<Vec<(PathBuf, [i64; 5])>>,
}

/// Where the manifest's folder lies in the work folder: as in the project, unless `files` climb above that.
fn position(job: &Job) -> Result<PathBuf> {
    let (mut ups, folder) = (0, &job.task.folder);
    for (path, _) in job.bound.files.iter() {
        let rest = path.trim_start_matches("../");
        inner(rest)
            .filter(|_| path.len() < 4096)
            .ok_or_else(|| Error::damage(format!("`{path}` cannot be one of `files`")))?;
        ups = ups.max((path.len() - rest.len()) / 3);
    }
    let inside = inner(folder).filter(|folder| folder.split('/').count() >= ups);
    Ok(inside.map_or_else(|| std::iter::repeat_n("work", ups).collect(), PathBuf::from))
}

impl<'a> World<'a> {
    pub fn build(
        host: &'a Host,
        job: &'a Job,
        isolation: Isolation,
        root: PathBuf,
        resume: PathBuf,
    ) -> Result<Self> {
        let (store, task) = (&*host.store, &job.task);
        let mut world = Self {
            job,
            folder: root.join(position(job)?),
            root,
            resume,
            mounted: isolation.mounts().then_some(&host.project),
            input_roots: Vec::new(),
            borrowed: Vec::new(),
            surveys: Vec::new(),
            before: None,
        };
        remove(&world.root)?;
        let private = world.root.join(PRIVATE);
        for folder in [&world.folder, &private, &private.join("tmp"), &private.join("resume"), &world.resume]
        {
            fs::create_dir_all(folder).at("create", folder)?;
        }
        for (path, node) in job.bound.files.iter() {
            store.checkout(node, &world.clear(&normalise(&world.folder.join(path)))?, Placement::Copy)?;
        }
        for (path, text) in &task.write {
            let place = world.clear(&world.place(path)?)?;
            fs::write(&place, text).at("write", &place)?;
        }
        // A copy of an old output among `files` must not pass for a new one.
        for output in itertools::Itertools::sorted_by_key(task.outputs.iter(), |output| output.path.len()) {
            world.clear(&world.place(&output.path)?)?;
        }
        for (((path, _), node), in_place) in task.staged().zip(&job.bound.inputs).zip(&job.in_place) {
            let place = world.clear(&world.place(path)?)?;
            match in_place {
                Some(source) => world.borrow(store, source, node, &place)?,
                None => store.checkout(
                    node,
                    &place,
                    if isolation.mounts() { Placement::Link } else { Placement::ReadOnly },
                )?,
            }
            let root = if lies_in(path, INPUTS) { world.folder.join(INPUTS) } else { place };
            if !world.input_roots.contains(&root) {
                world.input_roots.push(root);
            }
        }
        world.before = (!isolation.mounts()).then(|| world.stats());
        Ok(world)
    }

    /// Where a path of the task's lies. A seal may come from anyone, so this checks it again.
    pub fn place(&self, path: &str) -> Result<PathBuf> {
        Ok(self.folder.join(
            inner(path).ok_or_else(|| Error::damage(format!("`{path}` leads out of the work folder")))?,
        ))
    }

    /// Makes room at `place`, under real folders.
    fn clear(&self, place: &Path) -> Result<PathBuf> {
        let inside = place
            .strip_prefix(&self.root)
            .map_err(|_| Error::damage("a path leads out of the work folder"))?;
        let (mut path, mut fresh) = (self.root.clone(), false);
        for step in inside.parent().into_iter().flatten() {
            path.push(step);
            if fresh || !fs::symlink_metadata(&path).is_ok_and(|metadata| metadata.is_dir()) {
                if !std::mem::replace(&mut fresh, true) {
                    remove(&path)?;
                }
                fs::create_dir(&path).at("create", &path)?;
            }
        }
        if !fresh {
            remove(place)?;
        }
        Ok(place.to_owned())
    }

    /// A path in the work folder, as the task sees it.
    pub fn seen(&self, path: &Path) -> PathBuf {
        let moved = self.mounted.zip(path.strip_prefix(&self.root).ok());
        moved.map_or_else(|| path.to_owned(), |(project, inside)| project.join(inside))
    }

    pub fn seen_resume(&self) -> PathBuf {
        self.mounted.map_or_else(|| self.resume.clone(), |project| project.join(PRIVATE).join("resume"))
    }

    fn borrow(&mut self, store: &Store, source: &'a InPlace, node: &Node, place: &Path) -> Result<()> {
        let survey = source.survey(store)?;
        let found = store.part(&survey.scanned.node, &source.inside)?.ok_or_else(|| changed(source))?;
        // The input may be this less another source's holdout, but it may hold nothing else.
        if found != *node {
            let all: std::collections::HashMap<_, _> = store.list(&found)?.into_iter().collect();
            if !store.list(node)?.iter().all(|(path, entry)| all.get(path) == Some(entry)) {
                return Err(changed(source));
            }
        }
        let real =
            if source.inside.is_empty() { source.root.clone() } else { source.root.join(&source.inside) };
        self.lend(store, node, &real, place, (found == *node).then_some(&survey.irregular))?;
        self.surveys.push((source, survey));
        Ok(())
    }

    /// Mounts whole whatever is on disk just as `node` has it. With no mounts, it copies small files and
    /// links to large ones.
    fn lend(
        &mut self,
        store: &Store,
        node: &Node,
        real: &Path,
        place: &Path,
        irregular: Option<&Vec<PathBuf>>,
    ) -> Result<()> {
        let real = real.canonicalize().at("read", real)?;
        if !node.is_tree() {
            match self.mounted {
                Some(_) => File::create_new(place).map(drop),
                None if node.size > SMALL => symlink(&real, place),
                None => return Ok(fs::copy(&real, place).map(drop).at("write", place)?),
            }
            .at("write", place)?;
        } else {
            fs::create_dir(place).at("create", place)?;
            if self.mounted.is_none()
                || irregular.is_none_or(|paths| paths.iter().any(|path| path.starts_with(&real)))
            {
                return store.tree(node)?.0.iter().try_for_each(|(name, entry)| match entry {
                    Entry::Node(child) => {
                        self.lend(store, child, &real.join(name), &place.join(name), irregular)
                    }
                    Entry::Link(target) => Ok(symlink(target, place.join(name)).at("write in", place)?),
                });
            }
        }
        self.borrowed.push((real, place.to_owned()));
        Ok(())
    }

    fn stats(&self) -> Vec<(PathBuf, [i64; 5])> {
        let entries =
            self.input_roots.iter().flat_map(|root| WalkDir::new(root).sort_by_file_name()).flatten();
        let stat = |m: fs::Metadata| match m.is_dir() {
            true => [0; 5],
            // The ctime of a file that is linked from the store moves with every other link.
            false => [
                m.len() as i64,
                m.mtime(),
                m.mtime_nsec(),
                m.mode().into(),
                if m.len() > SMALL { 0 } else { m.ctime_nsec() },
            ],
        };
        entries.filter_map(|entry| Some((entry.path().to_owned(), stat(entry.metadata().ok()?)))).collect()
    }

    /// Fails if an input is not what the key says it was.
    pub fn check_inputs(&self, store: &Store) -> Result<()> {
        for (source, before) in &self.surveys {
            if !source.survey(store).is_ok_and(|after| {
                after.scanned.node == before.scanned.node && after.scanned.files == before.scanned.files
            }) {
                return Err(changed(source));
            }
        }
        let Some(before) = &self.before else { return Ok(()) };
        let after = self.stats();
        let Some(first) = (0..before.len().max(after.len())).find(|&i| before.get(i) != after.get(i)) else {
            return Ok(());
        };
        for node in &self.job.bound.inputs {
            // This sets aside a stored file that the change reached.
            let _ = store.has_whole(node);
        }
        let path = [before.get(first), after.get(first)].into_iter().flatten().map(|(path, _)| path).min();
        let path = path.and_then(|path| path.strip_prefix(&self.folder).ok()).unwrap_or(Path::new(INPUTS));
        Err(Error::damage(format!("it changed its input {}", path.display()))
            .hint("inputs are read-only; work on a copy"))
    }
}

fn changed(source: &InPlace) -> Error {
    Error::damage(format!("the source at {} changed during the run", source.root.display()))
        .hint("a source with `snapshot = false` must stay as it is until its tasks end")
}
