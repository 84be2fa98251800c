//! `outputs/PIPELINE`: the latest run's outputs, at their declared paths.
//!
//! A state file lists what `pipe` put there, so nothing else is ever replaced or removed. A path is
//! listed before it is written, so a crash leaves no file that passes for the user's.

use crate::Result;
use crate::paths::{OUTPUTS, VIEW_PATH, VIEW_STATE, inner, join};
use foldhash::HashMap;
use pipe_store::{AtPath, Entry, Everything, Node, Placement, SMALL, StatCache, Store, written_time};
use rustix::fs::{AtFlags, FileType};
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Thing {
    File(Node),
    Link(String),
    /// An empty one.
    Folder,
}

/// What `stat` showed when it was written. A large file is linked, and its ctime moves with every other link.
type Mark = (u64, i64);

fn mark(folder: &File, path: &str) -> io::Result<Mark> {
    let stat = rustix::fs::statat(folder, path, AtFlags::SYMLINK_NOFOLLOW)?;
    let size = stat.st_size as u64;
    let (seconds, nanos) = match FileType::from_raw_mode(stat.st_mode) {
        FileType::Directory => (0, 0),
        _ if size > SMALL => written_time(stat.st_mtime, stat.st_mtime_nsec as i64),
        _ => (stat.st_ctime, stat.st_ctime_nsec as i64),
    };
    Ok((stat.st_ino ^ size.rotate_left(32), seconds.wrapping_mul(1_000_000_000).wrapping_add(nanos)))
}

/// One line of the state file, which holds it as an array.
#[derive(Clone, PartialEq, Deserialize)]
struct Listed {
    path: String,
    thing: Thing,
    /// `None` while it is still to be put.
    mark: Option<Mark>,
}

impl Serialize for Listed {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (&self.path, &self.thing, &self.mark).serialize(serializer)
    }
}

pub(super) fn show(store: &Store, folder: &Path, outputs: Vec<(String, Node)>) -> Result<()> {
    let state = folder.join(VIEW_STATE);
    if outputs.is_empty() && !state.exists() {
        return Ok(());
    }
    fs::create_dir_all(folder).at("create", folder)?;
    // Two runs of one pipeline take turns. Where folders cannot be locked they go without.
    let opened = File::open(folder).at("open", folder)?;
    let _ = opened.lock();
    if !folder.parent().is_some_and(|parent| parent.ends_with(OUTPUTS)) {
        note_path(folder).at("write in", folder)?;
    }
    let text = fs::read(&state).if_present("read", &state)?.unwrap_or_default();

    let mut things = Vec::with_capacity(outputs.len());
    outputs.into_iter().try_for_each(|(path, node)| flatten(store, path, &node, &mut things))?;
    things.sort_by(|a, b| a.0.cmp(&b.0));
    things.dedup_by(|a, b| a.0 == b.0);
    let look = |(path, thing): (String, Thing)| Listed { mark: mark(&opened, &path).ok(), path, thing };
    let mut wanted: Vec<Listed> = things.into_iter().map(look).collect();
    let mut now = Vec::with_capacity(text.len());
    if is_all_there(&wanted) && serde_json::to_writer(&mut now, &wanted).is_ok() && now == text {
        return Ok(());
    }

    let before: Vec<Listed> = serde_json::from_slice(&text).unwrap_or_default();
    let mut outdated: HashMap<&str, &Listed> = before
        .iter()
        .filter(|listed| !listed.path.contains("..") || inner(&listed.path).is_some())
        .map(|listed| (&*listed.path, listed))
        .collect();
    for listed in &mut wanted {
        let is_as_put = outdated.get(&*listed.path).is_some_and(|was| *was == listed);
        if listed.mark.is_some() && is_as_put {
            outdated.remove(&*listed.path);
        } else {
            listed.mark = None;
        }
    }
    if outdated.is_empty() && is_all_there(&wanted) {
        return Ok(());
    }

    if !folder.join(".gitignore").exists() {
        fs::write(folder.join(".gitignore"), "*\n").at("write in", folder)?;
    }
    for path in outdated.keys().filter(|path| !path.starts_with('/') && !is_under_link(folder, path)) {
        // A folder goes only if it is empty, and so do those above it.
        let place = folder.join(path);
        let _ = fs::remove_file(&place).or_else(|_| fs::remove_dir(&place));
        let _ = place.ancestors().skip(1).take_while(|above| *above != folder).try_for_each(fs::remove_dir);
    }
    wanted.retain(|listed| listed.mark.is_some() || is_free(store, folder, &listed.path, &listed.thing));
    save(&state, &wanted).at("write", &state)?;
    let mut placed = Vec::with_capacity(wanted.len());
    for mut listed in wanted {
        if listed.mark.is_none() {
            let place = folder.join(&listed.path);
            match put(store, &place, &listed.thing)? {
                Put::Done => listed.mark = Some(mark(&opened, &listed.path).at("read", &place)?),
                Put::OnlyOnRemote => {}
                Put::Impossible(why) => {
                    tracing::warn!(
                        "{} is not the task's output: {why}; name another folder with `--outputs`",
                        place.display()
                    );
                    continue;
                }
            }
        }
        placed.push(listed);
    }
    Ok(save(&state, &placed).at("write", &state)?)
}

/// Lets `files` tell this folder from a copy of it.
fn note_path(folder: &Path) -> io::Result<()> {
    let (real, note) = (folder.canonicalize()?, folder.join(VIEW_PATH));
    let real = real.as_os_str().as_encoded_bytes();
    if fs::read(&note).is_ok_and(|noted| noted == real) { Ok(()) } else { fs::write(&note, real) }
}

fn is_all_there(listed: &[Listed]) -> bool {
    listed.iter().all(|listed| listed.mark.is_some())
}

fn save(state: &Path, listed: &[Listed]) -> io::Result<()> {
    let next = state.with_extension("new");
    let mut file = BufWriter::new(File::create(&next)?);
    serde_json::to_writer(&mut file, listed)?;
    file.flush()?;
    fs::rename(&next, state)
}

fn flatten(store: &Store, path: String, node: &Node, wanted: &mut Vec<(String, Thing)>) -> Result<()> {
    if !node.is_tree() {
        wanted.push((path, Thing::File(*node)));
        return Ok(());
    }
    if !store.has(node)? {
        return Ok(());
    }
    let tree = store.tree(node)?;
    for (name, entry) in &tree.0 {
        match entry {
            Entry::Node(child) => flatten(store, join(&path, name), child, wanted)?,
            Entry::Link(target) => wanted.push((join(&path, name), Thing::Link(target.clone()))),
        }
    }
    wanted.extend(tree.0.is_empty().then_some((path, Thing::Folder)));
    Ok(())
}

fn is_under_link(folder: &Path, path: &str) -> bool {
    path.match_indices('/')
        .any(|(end, _)| fs::symlink_metadata(folder.join(&path[..end])).is_ok_and(|above| !above.is_dir()))
}

/// Whether nothing of the user's is in the way. What already is just what is wanted counts as ours.
fn is_free(store: &Store, folder: &Path, path: &str, thing: &Thing) -> bool {
    let place = folder.join(path);
    let free =
        !is_under_link(folder, path) && (place.symlink_metadata().is_err() || holds(store, &place, thing));
    if !free {
        tracing::warn!(
            "{} was not put there by pipe, so it stays, and is not the task's output; move it away",
            place.display()
        );
    }
    free
}

fn holds(store: &Store, place: &Path, thing: &Thing) -> bool {
    fs::symlink_metadata(place).is_ok_and(|found| match thing {
        Thing::File(node) => {
            found.is_file()
                && store.scan(place, &Everything, &StatCache::default()).is_ok_and(|s| s.node == *node)
        }
        Thing::Link(target) => place.read_link().is_ok_and(|found| found == Path::new(target)),
        Thing::Folder => found.is_dir(),
    })
}

enum Put {
    Done,
    OnlyOnRemote,
    Impossible(&'static str),
}

fn put(store: &Store, place: &Path, thing: &Thing) -> Result<Put> {
    if let Thing::File(node) = thing
        && !store.has(node)?
    {
        return Ok(Put::OnlyOnRemote);
    }
    if place.symlink_metadata().is_ok() {
        // It was free a moment ago, so anything else that is there now was put under another name.
        let taken =
            Put::Impossible("this file system ignores letter case, and another output has taken the name");
        return Ok(if holds(store, place, thing) { Put::Done } else { taken });
    }
    place.parent().map_or(Ok(()), fs::create_dir_all).at("create the folder of", place)?;
    match thing {
        Thing::File(node) => store.checkout(node, place, Placement::LinkLarge)?,
        Thing::Link(target) => match std::os::unix::fs::symlink(target, place) {
            Err(error)
                if matches!(error.raw_os_error(), Some(libc::ENOSYS | libc::EPERM | libc::EOPNOTSUPP)) =>
            {
                return Ok(Put::Impossible("this file system has no symbolic links"));
            }
            other => other.at("create", place)?,
        },
        Thing::Folder => fs::create_dir(place).at("create", place)?,
    }
    Ok(Put::Done)
}
