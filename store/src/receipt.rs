//! Receipts, and which of them is a key's result.

use crate::commit::Recorded;
use crate::dates::{bears_stamp, stamp};
use crate::layout::lock;
use crate::{AtPath, Digest, Error, Key, Node, Part, ReceiptId, Result, Shortcut, Store};
use indexmap::IndexMap;
use memchr::memmem::Finder;
use rustix::fs::{AtFlags, Mode, OFlags};
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::{Read, Write};
use std::path::PathBuf;
use std::sync::LazyLock;

/// The immutable record of one execution.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    pub key: Key,
    /// Before the outputs, so that [`outcome_of`] cannot miss them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shortcuts: Vec<Shortcut>,
    /// The command's exit status, where `may_fail` made a result of its failure. It then has no outputs, and
    /// this too comes before them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failed: Option<i32>,
    pub outputs: IndexMap<String, Node>,
    /// The name that the task had.
    pub task: String,
    pub parts: Vec<Part>,
    /// The parameters that the task read, to explain a later change by their names.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub params: IndexMap<String, String>,
    pub log: Option<Node>,
    pub host: String,
    pub device: String,
    /// Which build of `pipe` ran it.
    pub build: String,
    pub isolation: String,
    /// RFC 3339. Nothing is ordered by it.
    pub started: String,
    pub seconds: f64,
    /// The ledger's last entry when the task started.
    pub ledger: Option<Digest>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub packages: Option<Packages>,
    /// The project's folders that the task could read and write, though no key covers them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unkeyed: Vec<String>,
}

/// The software around a command.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Packages {
    /// The stage's environment. What it holds is a part of the key.
    Declared { name: String, platform: String, interpreter: Option<String> },
    /// The packages that the task could see, though no key covers them: a name and a version on each line.
    Found(String),
    /// The same list, as an object. Every run hashes every receipt, so a long list is kept apart, and once.
    Listed(Node),
}

impl Packages {
    /// Of the list of packages that no key covers.
    fn digest(&self) -> Option<Digest> {
        static EMPTY: LazyLock<Digest> = LazyLock::new(|| Digest::of(b""));
        match self {
            Self::Declared { .. } => None,
            Self::Found(list) if list.is_empty() => Some(*EMPTY),
            Self::Found(list) => Some(Digest::of(list.as_bytes())),
            Self::Listed(list) => Some(list.digest),
        }
    }
}

impl Receipt {
    /// The object that lists its packages. Like a log, it may be absent.
    pub fn package_list(&self) -> Option<Node> {
        if let Some(Packages::Listed(list)) = self.packages { Some(list) } else { None }
    }

    /// `id` is its own.
    pub fn outcome(&self, id: ReceiptId) -> Outcome {
        let outputs = self.outputs.clone().into_iter().collect();
        Outcome {
            receipt: id,
            outputs,
            saw_unkeyed: !self.unkeyed.is_empty(),
            packages: self.packages.as_ref().and_then(Packages::digest),
            shortcuts: self.shortcuts.clone(),
            failed: self.failed.is_some(),
        }
    }
}

// A quote inside a text is escaped, and an output or a parameter has text for its value, so only the field can match.
static UNKEYED: LazyLock<Finder> = LazyLock::new(|| Finder::new(r#""unkeyed":["#));
static PACKAGES: LazyLock<Finder> = LazyLock::new(|| Finder::new(r#""packages":{"#));

/// [`Outcome::packages`], without parsing the rest.
fn packages_of(bytes: &[u8]) -> Option<Digest> {
    let brace = PACKAGES.find(bytes)? + PACKAGES.needle().len() - 1;
    Packages::deserialize(&mut serde_json::Deserializer::from_slice(&bytes[brace..])).ok()?.digest()
}

/// What the dependents of a task need from its receipt.
#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    pub receipt: ReceiptId,
    pub outputs: Vec<(String, Node)>,
    /// Whether the receipt lists a folder that its key does not cover.
    pub saw_unkeyed: bool,
    /// The digest of its list of the packages that no key covers.
    pub packages: Option<Digest>,
    pub shortcuts: Vec<Shortcut>,
    pub failed: bool,
}

impl Outcome {
    pub fn output(&self, name: &str) -> Option<Node> {
        self.outputs.iter().find(|(output, _)| output == name).map(|(_, node)| *node)
    }
}

/// `None` unless this is a receipt of `key`. `pipe` writes that and the outputs first, and then the rest is left
/// for [`Store::parse_receipt`]: the id shows any damage there.
fn outcome_of(key: Key, id: ReceiptId, bytes: &[u8]) -> Option<Outcome> {
    let hex = key.hex();
    let start: [&[u8]; 3] = [b"{\"key\":\"", hex.as_bytes(), b"\",\"outputs\":"];
    let Some(rest) = start.iter().try_fold(bytes, |rest, piece| rest.strip_prefix(*piece)) else {
        let receipt = serde_json::from_slice::<Receipt>(bytes).ok().filter(|receipt| receipt.key == key)?;
        return Some(receipt.outcome(id));
    };
    let by_name: IndexMap<_, _, foldhash::fast::RandomState> =
        IndexMap::deserialize(&mut serde_json::Deserializer::from_slice(rest)).ok()?;
    // `collect` would keep room for four, in every task of a run.
    let mut outputs = Vec::with_capacity(by_name.len());
    outputs.extend(by_name);
    Some(Outcome {
        receipt: id,
        outputs,
        saw_unkeyed: UNKEYED.find(bytes).is_some(),
        packages: packages_of(bytes),
        shortcuts: Vec::new(),
        failed: false,
    })
}

impl Store {
    pub(crate) fn receipt_path(&self, key: Key, id: ReceiptId) -> PathBuf {
        let hex = &*key.hex();
        self.path(&["receipts", &hex[..2], &[hex, &id.hex()].join(".")])
    }

    pub(crate) fn result_path(&self, key: Key) -> PathBuf {
        let hex = &*key.hex();
        self.path(&["results", &hex[..2], hex])
    }

    /// Makes a receipt its key's result at the next commit. All that it names must be taken in.
    pub fn record(&self, receipt: &Receipt) -> Result<Outcome> {
        let bytes = crate::records::encode(receipt);
        let id = self.add_receipt(receipt.key, &bytes, true)?;
        Ok(receipt.outcome(id))
    }

    /// Adds a receipt at the next commit, as its key's result if `in_use`.
    pub fn add_receipt(&self, key: Key, bytes: &[u8], in_use: bool) -> Result<ReceiptId> {
        let (id, path) = (ReceiptId::of(bytes), self.temporary()?);
        let mut file = File::create_new(&path).at("write", &path)?;
        file.write_all(bytes).and_then(|()| file.set_modified(stamp(Digest(id.0)))).at("write", &path)?;
        lock(&self.pending).receipts.push(Recorded { key, id, path, in_use });
        Ok(id)
    }

    /// The receipt in use for a key, whether or not it is retracted or its outputs are here.
    pub fn outcome(&self, key: Key) -> Result<Option<Outcome>> {
        let path = self.result_path(key);
        let (folder, way) = self.near(&path);
        let opened = self
            .look(&path, || rustix::fs::openat(folder, way, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty()));
        let Some(mut file) = opened.if_present("read", &path)?.map(File::from) else { return Ok(None) };
        let stat = rustix::fs::fstat(&file).at("read", &path)?;
        let mut bytes = vec![0; stat.st_size as usize];
        file.read_exact(&mut bytes).at("read", &path)?;
        let receipt = ReceiptId::of(&bytes);
        // Its other name holds its id. While the two are one file, its mtime says as much, and sooner.
        let recorded =
            stat.st_nlink == 2 && bears_stamp(Digest(receipt.0), &stat) || self.has_receipt(key, receipt);
        match outcome_of(key, receipt, &bytes) {
            Some(outcome) if recorded => Ok(Some(outcome)),
            _ => {
                // The two names are one file, so the other is damaged too.
                for (key, id) in self.receipts(&key.hex())? {
                    let _ = self.receipt_bytes(key, id);
                }
                Err(self.set_aside(&path, "it is not a receipt that was recorded for this key"))
            }
        }
    }

    pub fn has_receipt(&self, key: Key, id: ReceiptId) -> bool {
        let path = self.receipt_path(key, id);
        let (folder, way) = self.near(&path);
        self.look(&path, || rustix::fs::accessat(folder, way, rustix::fs::Access::EXISTS, AtFlags::empty()))
            .is_ok()
    }

    /// A receipt's bytes, checked against its id.
    pub fn receipt_bytes(&self, key: Key, id: ReceiptId) -> Result<Vec<u8>> {
        let path = self.receipt_path(key, id);
        match self.read_file(&path)? {
            Some(bytes) if ReceiptId::of(&bytes) == id => Ok(bytes),
            Some(_) => Err(self.set_aside(&path, "its contents do not match its hash")),
            None => {
                let fetched = self.link.as_ref().map_or(Ok(None), |link| link.receipt(key, id))?;
                fetched.ok_or_else(|| self.lost(&path))
            }
        }
    }

    pub fn receipt(&self, key: Key, id: ReceiptId) -> Result<Receipt> {
        self.parse_receipt(key, id, &self.receipt_bytes(key, id)?)
    }

    /// Reads what [`Store::receipt_bytes`] gave.
    pub fn parse_receipt(&self, key: Key, id: ReceiptId, bytes: &[u8]) -> Result<Receipt> {
        match serde_json::from_slice::<Receipt>(bytes) {
            Ok(receipt) if receipt.key == key => Ok(receipt),
            _ => Err(Error::damaged(self.receipt_path(key, id), "it is not a receipt of this key")),
        }
    }

    /// The packages that a task could see, though no key covers them. `None` also where the list is absent.
    pub fn found_packages(&self, receipt: &Receipt) -> Result<Option<String>> {
        match &receipt.packages {
            Some(Packages::Found(list)) => Ok(Some(list.clone())),
            Some(Packages::Listed(list)) => match self.read(list) {
                Err(Error::Absent(_)) => Ok(None),
                read => Ok(Some(String::from_utf8_lossy(&read?).into_owned())),
            },
            Some(Packages::Declared { .. }) | None => Ok(None),
        }
    }

    /// Every receipt whose key starts with `prefix`, sorted.
    pub fn receipts(&self, prefix: &str) -> Result<Vec<(Key, ReceiptId)>> {
        let names = self.fanned("receipts", prefix)?;
        let pairs = names.iter().filter_map(|name| name.split_once('.'));
        Ok(pairs.filter_map(|(key, id)| Key::from_hex(key).zip(ReceiptId::from_hex(id))).collect())
    }

    /// Every key that has a receipt in use.
    pub fn keys(&self) -> Result<Vec<Key>> {
        Ok(self.fanned("results", "")?.iter().filter_map(|name| Key::from_hex(name)).collect())
    }

    pub(crate) fn fanned(&self, folder: &str, prefix: &str) -> Result<Vec<String>> {
        let mut names = Vec::new();
        let fan = prefix.get(..2).filter(|fan| fan.bytes().all(|digit| digit.is_ascii_hexdigit()));
        for fan in fan.map_or_else(|| self.names(&[folder]), |fan| Ok(vec![fan.to_owned()]))? {
            if fan.starts_with(prefix) || prefix.starts_with(&fan) {
                names
                    .extend(self.names(&[folder, &fan])?.into_iter().filter(|name| name.starts_with(prefix)));
            }
        }
        Ok(names)
    }
}
