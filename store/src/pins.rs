//! The keys whose results and resume folders `gc` must keep.

use crate::{AtPath, Key, Result, Store};

impl Store {
    pub fn pin(&self, key: Key) -> Result<()> {
        self.publish(&self.path(&["pins", &key.hex()]), b"", true).map(drop)
    }

    /// False if it was not pinned.
    pub fn unpin(&self, key: Key) -> Result<bool> {
        let path = self.path(&["pins", &key.hex()]);
        Ok(std::fs::remove_file(&path).if_present("remove", &path)?.is_some())
    }

    pub fn pins(&self) -> Result<Vec<Key>> {
        Ok(self.names(&["pins"])?.iter().filter_map(|name| Key::from_hex(name)).collect())
    }
}
