//! The stat cache. It only saves hashing, and can be deleted at any time.
//!
//! Its file is a header, a run of records (five little-endian words of [`Stat`], then a digest), and the
//! hash of them all. A record needs no path: device and inode say which file it is. Each machine gives a
//! network file system a device number of its own, so there a hash of the path stands in for that.

use crate::file_system::FileSystem;
use crate::layout::{lock, with_parent};
use crate::platform::expose_writes;
use crate::{Access, Digest, Store, revalidate};
use foldhash::HashMap;
use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

/// All that `stat` shows of a change to a file. Where ctime is real, no program can put it back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stat([u64; 5]);

impl Stat {
    pub fn of(m: &Metadata) -> Self {
        let nanos = |seconds: i64, nanos: i64| seconds.wrapping_mul(1_000_000_000).wrapping_add(nanos) as u64;
        Self([m.len(), nanos(m.mtime(), m.mtime_nsec()), nanos(m.ctime(), m.ctime_nsec()), m.ino(), m.dev()])
    }

    pub fn inode(&self) -> (u64, u64) {
        (self.0[3], self.0[4])
    }

    pub fn modified(&self) -> SystemTime {
        // A time before 1970 counts as 1970.
        SystemTime::UNIX_EPOCH + Duration::from_nanos((self.0[1] as i64).max(0) as u64)
    }

    /// Text that stays the same for as long as the file at `path` does. `None` where `stat` cannot tell that.
    pub fn witness(path: &Path) -> io::Result<Option<String>> {
        revalidate(path);
        let identity = Identity::of(path, &fs::metadata(path)?);
        Ok(identity.filter(Identity::is_settled).map(|identity| format!("{:?}", identity.stat.0)))
    }
}

/// How far behind this machine's clock a file server's may be.
const SKEW: Duration = Duration::from_secs(10);

/// What the cache knows a file by.
pub(crate) struct Identity {
    stat: Stat,
    skew: Duration,
}

impl Identity {
    /// `None` where ctime means nothing. On a network, `metadata` must have come from the server.
    pub fn of(path: &Path, metadata: &Metadata) -> Option<Self> {
        let mut stat = Stat::of(metadata);
        match FileSystem::of(path, metadata) {
            FileSystem::Local => Some(Self { stat, skew: Duration::ZERO }),
            FileSystem::Network => {
                stat.0[4] =
                    u64::from_le_bytes(Digest::of(path.as_os_str().as_encoded_bytes()).0.as_chunks().0[0]);
                Some(Self { stat, skew: SKEW })
            }
            FileSystem::Other => None,
        }
    }

    /// Whether a write from now on is sure to show. One within the same tick of the file system's
    /// clock would not, and a whole-second ctime marks a coarse clock.
    fn is_settled(&self) -> bool {
        let ctime = Duration::from_nanos(self.stat.0[2]);
        let tick = Duration::from_millis(if ctime.subsec_nanos() == 0 { 2000 } else { 20 });
        SystemTime::UNIX_EPOCH + ctime + tick + self.skew < SystemTime::now()
    }
}

/// A cache without it may hold a file that was changed through a memory map, and is passed over.
const HEADER: &[u8] = b"pipe stat cache 2\n";
const RECORD: usize = 72;

/// The digests of files that have not changed since they were last hashed.
#[derive(Default)]
pub struct StatCache {
    path: Option<PathBuf>,
    known: HashMap<Stat, (Digest, AtomicBool)>,
    learned: Mutex<HashMap<Stat, Digest>>,
}

impl StatCache {
    pub(crate) fn get(&self, Identity { stat, .. }: &Identity) -> Option<Digest> {
        let Some((digest, used)) = self.known.get(stat) else {
            return lock(&self.learned).get(stat).copied();
        };
        used.store(true, Ordering::Relaxed);
        Some(*digest)
    }

    /// Whether a digest that is read from now on will hold for as long as `identity` does.
    pub(crate) fn may_learn(&self, file: &File, identity: &Identity) -> bool {
        self.path.is_some() && identity.is_settled() && expose_writes(file)
    }

    /// Notes a file that stayed still from [`StatCache::may_learn`] until it had been read.
    pub(crate) fn learn(&self, identity: &Identity, digest: Digest) {
        lock(&self.learned).insert(identity.stat, digest);
    }
}

impl Store {
    /// The cache for the files that belong to `owner`: a source's folder, or a manifest.
    pub fn stat_cache(&self, owner: &Path) -> StatCache {
        let path = self.path(&["cache", &Digest::of(owner.as_os_str().as_encoded_bytes()).hex()]);
        let bytes = fs::read(&path).unwrap_or_default();
        let sound = bytes.split_last_chunk::<32>().filter(|(body, sum)| Digest::of(body).0 == **sum);
        let body = sound.and_then(|(body, _)| body.strip_prefix(HEADER));
        // A release that knows no header takes it for the start of a record, and writes it back out of step.
        let (records, _) =
            body.filter(|body| body.len() % RECORD == 0).unwrap_or_default().as_chunks::<RECORD>();
        let known = records.iter().map(|record| {
            let stat = Stat(std::array::from_fn(|i| u64::from_le_bytes(record.as_chunks().0[i])));
            (stat, (Digest(std::array::from_fn(|i| record[40 + i])), AtomicBool::new(false)))
        });
        StatCache { path: Some(path), known: known.collect(), learned: Mutex::default() }
    }

    /// Writes the cache if it learned anything. A failure costs only hashing, so it is not reported.
    pub fn save_stat_cache(&self, cache: &StatCache) {
        let learned = lock(&cache.learned);
        let Some(path) = cache.path.as_ref().filter(|_| self.access != Access::Read && !learned.is_empty())
        else {
            return;
        };
        // A command that looks at a few of the files must not cost the rest their entries.
        let used = cache.known.values().filter(|(_, used)| used.load(Ordering::Relaxed)).count();
        let roomy = cache.known.len() < 10_000 + 2 * used;
        let kept = cache.known.iter().filter(|(_, (_, used))| roomy || used.load(Ordering::Relaxed));
        let mut bytes = Vec::with_capacity(RECORD * (cache.known.len() + learned.len() + 1));
        bytes.extend(HEADER);
        for (stat, digest) in kept.map(|(stat, (digest, _))| (stat, digest)).chain(learned.iter()) {
            stat.0.iter().for_each(|word| bytes.extend(word.to_le_bytes()));
            bytes.extend(digest.0);
        }
        bytes.extend(Digest::of(&bytes).0);
        if let Ok(temporary) = self.temporary() {
            let _ = fs::write(&temporary, bytes)
                .and_then(|()| with_parent(path, || fs::rename(&temporary, path)));
        }
    }
}
