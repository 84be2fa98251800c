//! Objects that tasks have hard links to.
//!
//! An input has [`crate::STORED_TIME`], and a link shares its object's time. So an object has that time while it is
//! lent, and the last handle to use it dates it again. Each handle lists what it lent in `lent/KEY` and holds
//! that key's lock, so the next command finishes the job of one that was killed.

use crate::dates::{date, has_input_time, has_object_time, input_time, present};
use crate::journal::read_lines;
use crate::layout::{lock, with_parent};
use crate::records::encode;
use crate::{Access, AtPath, Digest, Key, Node, Result, Store, remove};
use foldhash::HashSet;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

const LENT: &str = "lent";

pub(crate) struct Loans {
    key: Key,
    list: File,
    listed: HashSet<Node>,
}

impl Store {
    fn list_path(&self, key: Key) -> PathBuf {
        self.path(&[LENT, &key.hex()])
    }

    /// Gives `link`, a hard link to an object, the time of an input. False where the object is not ours to date.
    pub(crate) fn date_as_input(&self, node: &Node, link: &Path) -> Result<bool> {
        let is_own = self.access == Access::Write
            && (self.base.is_none() || self.reach_own(node, &|path| Ok(rustix::fs::stat(path)?))?.is_some());
        if is_own {
            self.list_loan(node)?;
        }
        let stat = rustix::fs::stat(link).at("read", link)?;
        Ok(has_input_time(&stat) || is_own && has_object_time(&stat) && date(link, input_time()).is_ok())
    }

    fn list_loan(&self, node: &Node) -> Result<()> {
        let mut loans = lock(&self.loans);
        let loans = match &mut *loans {
            Some(loans) => loans,
            none => {
                let key = Key(Digest::of(self.temporary()?.as_os_str().as_encoded_bytes()).0);
                self.take_lock(key)?;
                let path = self.list_path(key);
                let list = with_parent(&path, || File::create_new(&path)).at("write", &path)?;
                none.insert(Loans { key, list, listed: HashSet::default() })
            }
        };
        if loans.listed.insert(*node) {
            loans.list.write_all(&encode(node)).at("write", &self.list_path(loans.key))?;
        }
        Ok(())
    }

    /// The lists of handles that are open, and of those that are not.
    fn lists(&self) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
        let (mut open, mut ended) = (Vec::new(), Vec::new());
        for key in self.names(&[LENT])?.iter().filter_map(|name| Key::from_hex(name)) {
            if self.is_running(key)? { &mut open } else { &mut ended }.push(self.list_path(key));
        }
        Ok((open, ended))
    }

    /// Dates each object that was lent and is no longer. This handle's tasks must have ended.
    pub(crate) fn end_loans(&self) -> Result<()> {
        // First, so that of two handles that end together one sees that the other has.
        if let Some(Loans { key, .. }) = lock(&self.loans).take() {
            self.unlock(key)?;
        }
        let (open, ended) = self.lists()?;
        if ended.is_empty() {
            return Ok(());
        }
        let in_use: HashSet<Node> = read_lines(open.into_iter())?.into_iter().collect();
        let mut dated = HashSet::default();
        for list in ended {
            let mut nodes: Vec<Node> = read_lines([list.clone()].into_iter())?;
            nodes.retain(|node| !in_use.contains(node));
            // Another user's objects wait for that user's next command.
            let failures = nodes.iter().filter(|node| self.reach_own(node, &date_as_stored).is_err()).count();
            if failures == 0 {
                remove(&list)?;
            }
            dated.extend(nodes);
        }
        // A task that started meanwhile may have found the time right, and left it.
        let lent_since: Vec<Node> = read_lines(self.lists()?.0.into_iter())?;
        for node in lent_since.iter().filter(|node| dated.contains(node)) {
            let _ = self.reach_own(node, &|path| match has_object_time(&rustix::fs::stat(path)?) {
                true => date(path, input_time()),
                false => Ok(()),
            });
        }
        Ok(())
    }
}

/// Any other time may show a write, and stays.
fn date_as_stored(path: &Path) -> io::Result<()> {
    if has_input_time(&rustix::fs::stat(path)?) { date(path, present()) } else { Ok(()) }
}
