//! The modification times of stored files.
//!
//! Each is close to the truth, since clusters purge scratch space by age. Each is also one that a write is most
//! unlikely to give, so one `stat` shows a write, even by root.

use crate::{Digest, Node, Result, Store};
use rustix::fs::{AtFlags, CWD, Stat, Timespec, Timestamps, UTIME_OMIT};
use std::io;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// The mtime of every stored input of a task, in seconds since 1970. So no input looks older than another, and
/// an archive of them has the same bytes on any day. Zip and every file system can hold it.
pub const STORED_TIME: u32 = 1_000_000_000;

/// An object's mtime is a whole multiple of this many seconds, as [`STORED_TIME`] is.
const STEP: i64 = 10_000;

pub(crate) fn input_time() -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(STORED_TIME.into())
}

fn seconds_now() -> u64 {
    UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs())
}

/// The mtime for an object that is stored now: up to three hours ago.
pub(crate) fn present() -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(seconds_now() / STEP as u64 * STEP as u64)
}

/// A file's mtime in seconds and nanoseconds, with every time that a store gives its objects taken as one. It
/// moves when a link to an object is written to, and not when the store dates that object anew.
pub fn written_time(seconds: i64, nanoseconds: i64) -> (i64, i64) {
    if seconds % STEP == 0 && nanoseconds == 0 { (STORED_TIME.into(), 0) } else { (seconds, nanoseconds) }
}

pub(crate) fn has_object_time(stat: &Stat) -> bool {
    stat.st_mtime % STEP == 0 && stat.st_mtime_nsec == 0
}

pub(crate) fn has_input_time(stat: &Stat) -> bool {
    stat.st_mtime == i64::from(STORED_TIME) && stat.st_mtime_nsec == 0
}

fn first_word(digest: Digest) -> u32 {
    let [a, b, c, d, ..] = digest.0;
    u32::from_le_bytes([a, b, c, d])
}

fn stamp_nanoseconds(id: Digest) -> u32 {
    first_word(id) % 1_000_000_000
}

/// The mtime for a receipt that is stored now. Its nanoseconds follow from its id.
pub(crate) fn stamp(id: Digest) -> SystemTime {
    UNIX_EPOCH + Duration::new(seconds_now().saturating_sub(1), stamp_nanoseconds(id))
}

pub(crate) fn bears_stamp(id: Digest, stat: &Stat) -> bool {
    stat.st_mtime_nsec as u32 == stamp_nanoseconds(id) || bears_earlier_stamp(id, stat)
}

/// Earlier releases gave each receipt, and at first each object, an even second from 2001 to 2018.
pub(crate) fn bears_earlier_stamp(digest: Digest, stat: &Stat) -> bool {
    stat.st_mtime == i64::from(STORED_TIME) + 2 * i64::from(first_word(digest) >> 4)
        && stat.st_mtime_nsec == 0
}

/// Sets a file's mtime, which only its owner may.
pub(crate) fn date(path: &Path, time: SystemTime) -> io::Result<()> {
    let since = time.duration_since(UNIX_EPOCH).unwrap_or_default();
    let times = Timestamps {
        last_access: Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT },
        last_modification: Timespec { tv_sec: since.as_secs() as i64, tv_nsec: since.subsec_nanos().into() },
    };
    Ok(rustix::fs::utimensat(CWD, path, &times, AtFlags::empty())?)
}

impl Store {
    /// Gives today's date to `objects` and receipts that bear an earlier release's. No task may be running.
    /// A time that shows a write stays, and so does that of another user's file.
    pub(crate) fn correct_dates<'a>(&self, objects: impl Iterator<Item = &'a Node>) -> Result<()> {
        for node in objects {
            let path = self.object_path(node);
            let is_old = |stat: Stat| has_input_time(&stat) || bears_earlier_stamp(node.digest, &stat);
            if rustix::fs::stat(&path).is_ok_and(is_old) {
                let _ = date(&path, present());
            }
        }
        for (key, id) in self.receipts("")? {
            let (path, id) = (self.receipt_path(key, id), Digest(id.0));
            if rustix::fs::stat(&path).is_ok_and(|stat| bears_earlier_stamp(id, &stat)) {
                let _ = date(&path, stamp(id));
            }
        }
        Ok(())
    }
}
