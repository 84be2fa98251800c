//! Small write-once records, each named by its hash: seals, signatures, and what was downloaded.

use crate::{AtPath, Digest, Error, Node, Result, SealId, Store};
use serde::Serialize;
use std::path::{Path, PathBuf};

/// One line of JSON.
pub(crate) fn encode(record: &impl Serialize) -> Vec<u8> {
    let mut bytes = serde_json::to_vec(record).expect("records have text keys and no fallible field");
    bytes.push(b'\n');
    bytes
}

pub(crate) fn is_named_for(name: &str, bytes: &[u8]) -> bool {
    name.ends_with(&*Digest::of(bytes).hex())
}

impl Store {
    /// The error for a record that should be at `path`.
    pub(crate) fn lost(&self, path: &Path) -> Error {
        let inside = path.strip_prefix(&self.root).unwrap_or(path);
        Error::damaged(&self.root, format!("{} is missing", inside.display()))
    }

    /// Whether `folder/name` is here, and matches the hash in its name.
    pub(crate) fn has_sound_record(&self, folder: &str, name: &str) -> Result<bool> {
        Ok(self.read_file(&self.path(&[folder, name]))?.is_some_and(|bytes| is_named_for(name, &bytes)))
    }

    /// Writes `folder/PREFIXHASH`, after all that is pending.
    pub(crate) fn put_record(&self, folder: &str, prefix: &str, bytes: &[u8]) -> Result<()> {
        let path = self.path(&[folder, &format!("{prefix}{}", Digest::of(bytes).hex())]);
        if self.read_file(&path)?.is_none_or(|held| held != bytes) {
            self.publish(&path, bytes, true)?;
        }
        Ok(())
    }

    /// The bytes of `folder/name`, whose name ends in their hash.
    pub(crate) fn record_bytes(&self, folder: &str, name: &str) -> Result<Vec<u8>> {
        let path = self.path(&[folder, name]);
        let bytes = match (self.read_file(&path)?, &self.link) {
            (None, Some(link)) => link.record(folder, name)?,
            (here, _) => here,
        };
        let bytes = bytes.ok_or_else(|| self.lost(&path))?;
        if !is_named_for(name, &bytes) {
            return Err(Error::damaged(path, "its contents do not match its hash"));
        }
        Ok(bytes)
    }

    /// What a download, by its description, turned out to be.
    pub fn fetched(&self, what: &str) -> Result<Option<Node>> {
        let prefix = format!("{}.", Digest::of(what.as_bytes()).hex());
        let Some(name) = self.names(&["fetched"])?.into_iter().find(|name| name.starts_with(&prefix)) else {
            return Ok(None);
        };
        let node = serde_json::from_slice(&self.record_bytes("fetched", &name)?);
        node.map_err(|error| Error::damaged(self.path(&["fetched", &name]), error))
    }

    pub fn put_fetched(&self, what: &str, node: &Node) -> Result<()> {
        self.put_record("fetched", &format!("{}.", Digest::of(what.as_bytes()).hex()), &encode(node))
    }

    pub fn put_seal(&self, bytes: &[u8]) -> Result<SealId> {
        self.put_record("seals", "", bytes).map(|()| SealId::of(bytes))
    }

    pub fn seal(&self, id: SealId) -> Result<Vec<u8>> {
        self.record_bytes("seals", &id.hex())
    }

    /// Here or on the remote.
    pub fn has_seal(&self, id: SealId) -> bool {
        self.exists(&self.seal_path(id))
            || self.link.as_ref().is_some_and(|link| link.lists("seals", &id.hex()))
    }

    pub fn seals(&self) -> Result<Vec<SealId>> {
        Ok(self.names(&["seals"])?.iter().filter_map(|name| SealId::from_hex(name)).collect())
    }

    pub fn seal_path(&self, id: SealId) -> PathBuf {
        self.path(&["seals", &id.hex()])
    }

    /// Notes that a seal's bulk need not be kept.
    pub fn forget(&self, id: SealId) -> Result<()> {
        self.publish(&self.path(&["forgotten", &id.hex()]), b"", true).map(drop)
    }

    /// Undoes [`Store::forget`], once the seal's data is here again.
    pub fn remember(&self, id: SealId) -> Result<()> {
        let path = self.path(&["forgotten", &id.hex()]);
        if std::fs::remove_file(&path).if_present("remove", &path)?.is_some() {
            self.sync_names(&[path])?;
        }
        Ok(())
    }

    pub fn is_forgotten(&self, id: SealId) -> bool {
        self.exists(&self.path(&["forgotten", &id.hex()]))
    }

    /// Gives the signature's path.
    pub fn put_signature(&self, seal: SealId, bytes: &[u8]) -> Result<PathBuf> {
        self.put_record("signatures", &format!("{seal}."), bytes)?;
        Ok(self.path(&["signatures", &format!("{seal}.{}", Digest::of(bytes).hex())]))
    }

    pub fn signatures(&self, seal: SealId) -> Result<Vec<Vec<u8>>> {
        let names = self.names(&["signatures"])?;
        let own = names.iter().filter(|name| name.starts_with(&*seal.hex()));
        own.map(|name| self.record_bytes("signatures", name)).collect()
    }
}
