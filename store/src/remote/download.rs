//! Fetching objects. Each is hashed before it gets its name, and a large one goes on from where it stopped.

use super::{Meter, PART, Remote, as_listed, each_object, object_name};
use crate::layout::with_parent;
use crate::{AtPath, Error, Node, Result, Store, Tally};
use foldhash::HashSet;
use futures_util::{StreamExt, stream};
use object_store::ObjectStoreExt;
use std::cell::Cell;
use std::fs::{self, File};
use std::io::Write;
use std::time::{Duration, Instant};

/// How often what has arrived is made durable, so that a kill loses little.
const COMMIT_EVERY: Duration = Duration::from_secs(2);

impl Store {
    /// Fetches what is absent of these objects and all beneath them, where there is a remote.
    pub fn fetch<'a>(&self, roots: impl IntoIterator<Item = &'a Node>) -> Result<()> {
        match (&self.link, &self.base) {
            (None, None) => return Ok(()),
            (None, Some(base)) if base.link.is_none() => return Ok(()),
            _ => {}
        }
        let mut all = HashSet::default();
        roots.into_iter().try_for_each(|root| self.closure(root, &mut all))?;
        self.fetch_each(all, &|_, _| {}).map(drop)
    }

    /// Fetches every object of the remote's but those in `except`.
    pub fn pull_objects(&self, except: &HashSet<Node>, meter: Meter) -> Result<Tally> {
        let Some(link) = &self.link else { return Ok(Tally::default()) };
        let except: HashSet<_> = except.iter().map(|node| node.digest).collect();
        let mut listed = link.remote.runtime.block_on(link.remote.objects())?;
        listed.retain(|node| !except.contains(&node.digest));
        let tally = self.fetch_each(listed, meter)?;
        self.commit().map(|()| tally)
    }

    /// Fetches those of `nodes` that are absent here and present there.
    pub fn fetch_each(&self, nodes: impl IntoIterator<Item = Node>, meter: Meter) -> Result<Tally> {
        let Some(link) = self.link.as_ref().or(self.base.as_ref().and_then(|base| base.link.as_ref())) else {
            return Ok(Tally::default());
        };
        let mut wanted = Vec::new();
        for node in nodes {
            wanted.extend(self.reach(&node, &|path| fs::metadata(path))?.is_none().then_some(node));
        }
        let into = link.cache.as_ref().map_or(self, |(cache, _)| cache);
        let (total, moved, tally) =
            (wanted.iter().map(|node| node.size).sum(), Cell::new(0), Cell::new(Tally::default()));
        if total > PART {
            tracing::info!("fetching {} MiB from {}", total >> 20, link.remote.url);
        }
        let (arrived, committed) =
            (|bytes| meter(moved.replace(moved.get() + bytes) + bytes, total), Cell::new(Instant::now()));
        let one = async |node: Node| {
            if link.remote.download(into, &node, &arrived).await? {
                tally.set(Tally { files: tally.get().files + 1, bytes: tally.get().bytes + node.size });
            }
            if link.cache.is_none() && committed.get().elapsed() > COMMIT_EVERY {
                into.commit()?;
                committed.set(Instant::now());
            }
            Ok(())
        };
        link.remote.runtime.block_on(each_object(&wanted, &one)).map(|()| tally.get())
    }
}

impl Remote {
    /// Gives false where the remote lacks it.
    async fn download(&self, store: &Store, node: &Node, arrived: &dyn Fn(u64)) -> Result<bool> {
        let name = object_name(node);
        let (path, origin) = (self.path(&name), self.place(&name));
        let altered = || Error::damaged(&origin, "its contents do not match its hash");
        if node.size <= PART {
            let Some(found) = self.present(self.files.get(&path).await)? else { return Ok(false) };
            if found.meta.size != node.size {
                return Err(altered());
            }
            let bytes = found.bytes().await.map_err(|error| self.failure(error))?;
            if as_listed(&Node::of(node.kind, &bytes)) != as_listed(node) {
                return Err(altered());
            }
            arrived(node.size);
            return store.put(node.kind, &bytes).map(|_| true);
        }
        let Some(found) = self.present(self.files.head(&path).await)? else { return Ok(false) };
        if found.size != node.size {
            return Err(altered());
        }
        let (partial, mut file) = store.transfer_file(&node.digest.hex())?;
        let done = file.metadata().at("read", &partial)?.len();
        arrived(done);
        let ranges = (done..node.size).step_by(PART as usize).map(|start| start..node.size.min(start + PART));
        let mut parts = stream::iter(ranges).map(|range| self.files.get_range(&path, range)).buffered(4);
        while let Some(part) = parts.next().await {
            let part = part.map_err(|error| self.failure(error))?;
            file.write_all(&part).at("write", &partial)?;
            arrived(part.len() as u64);
        }
        let whole = store.temporary()?;
        fs::rename(&partial, &whole).at("write", &whole)?;
        match store.adopt_file(node, whole, &origin) {
            // The fault may lie in the part that a crash left.
            Err(Error::Damaged { .. }) if done > 0 => Box::pin(self.download(store, node, &|_| {})).await,
            other => other.map(|()| true),
        }
    }
}

impl Store {
    /// A file under `cache/` to append to, which outlives a kill. While another transfer holds it, a new one.
    pub(super) fn transfer_file(&self, name: &str) -> Result<(std::path::PathBuf, File)> {
        let open = |path: &std::path::Path| {
            with_parent(path, || File::options().read(true).append(true).create(true).open(path))
        };
        let path = self.path(&["cache", "transfers", name]);
        match open(&path) {
            // Its last holder may have moved it away between the opening and the locking.
            Ok(file) if file.try_lock().is_ok() && path.exists() => Ok((path, file)),
            _ => self.temporary().and_then(|path| Ok((path.clone(), open(&path).at("write", &path)?))),
        }
    }
}
