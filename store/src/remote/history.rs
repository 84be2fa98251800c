//! Carrying the records of runs. A remote names each `RUN.HASH`, and of one run's the longest counts.

use super::{Remote, each};
use crate::history::HISTORY;
use crate::{Digest, Error, Kept, Result, RunId, Store};
use foldhash::HashMap;

struct Listed {
    name: String,
    size: u64,
}

impl Remote {
    async fn run_records(&self) -> Result<HashMap<RunId, Listed>> {
        let mut names = self.list(HISTORY).await?;
        names.sort_by_key(|(_, size)| *size);
        let listed = |(name, size): (String, u64)| {
            let (id, hash) = name.split_once('.')?;
            Digest::from_hex(hash)?;
            Some((RunId::from_hex(id)?, Listed { name, size }))
        };
        Ok(names.into_iter().filter_map(listed).collect())
    }
}

impl Store {
    pub(super) async fn send_history(&self, remote: &Remote) -> Result<()> {
        let there = remote.run_records().await?;
        let send = async |kept: Kept| {
            let bytes = self.run_record(kept)?;
            if bytes.len() as u64 <= there.get(&kept.id).map_or(0, |listed| listed.size) {
                return Ok(());
            }
            remote.put(&format!("{HISTORY}/{}.{}", kept.id, Digest::of(&bytes).hex()), bytes).await
        };
        each(self.run_records()?, 8, &send).await.map(drop)
    }

    pub(super) async fn take_history(&self, remote: &Remote) -> Result<()> {
        let take = async |(id, listed): (RunId, Listed)| {
            let (own, pulled) = (Kept { id, pulled: false }, Kept { id, pulled: true });
            if self.history_path(own).exists() || self.run_record(pulled)?.len() as u64 >= listed.size {
                return Ok(());
            }
            let name = format!("{HISTORY}/{}", listed.name);
            let bytes = remote.record(&name).await?;
            if RunId::of_record(&bytes) != id {
                return Err(Error::damaged(remote.place(&name), "it is the record of another run"));
            }
            self.publish(&self.history_path(pulled), &bytes, true).map(drop)
        };
        each(remote.run_records().await?, 8, &take).await.map(drop)
    }
}
