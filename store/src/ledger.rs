//! The append-only, hash-chained ledger of freezes, holdout uses and retractions.
//!
//! An entry's file is one line of JSON, then that line's digest, so the last entry shows damage as
//! the others do. `ledger/N` is this store's chain, and `link` is its compare-and-swap. `ledgers/`
//! holds the entries of other stores' chains, each named by the hash of its file. Each folder has a copy,
//! since nothing else would show that the last entry of a chain was lost.

use crate::records::encode;
use crate::{Access, AtPath, Digest, Error, Key, ReceiptId, Result, SealId, Store};
use foldhash::HashMap;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

const RESTORE: &str = "no run can recreate a ledger entry, so restore it from the `-copy` folder beside its own \
     or from a backup, or `pipe pull` into a new store from a remote that has it";

/// One entry.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Line {
    pub previous: Option<Digest>,
    /// RFC 3339. Nothing is ordered by it.
    pub time: String,
    /// Empty for a result that no pipeline's latest run holds.
    pub pipeline: String,
    #[serde(flatten)]
    pub act: Act,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "act", rename_all = "snake_case")]
pub enum Act {
    Freeze {
        definition: Digest,
        /// One for each seal. A freeze of format 1 has no such list.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        claims: Option<Vec<FrozenClaim>>,
        /// The digest of every stage and source. With `claims` it gives `definition`, unless that is of format 1.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        stages: Option<Digest>,
    },
    /// The opening of a holdout. `files` has the first 16 digits of each non-empty file's digest.
    Open {
        definition: Digest,
        source: String,
        holdout: Digest,
        files: Vec<String>,
        /// The task that made the holdout, where one did.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        maker: Option<String>,
        /// The definition that ran, where it is another with the same claims.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        running: Option<Digest>,
        /// How many of the files a task had read already. An opening of format 1 does not say.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        seen: Option<usize>,
    },
    Retract {
        subject: Subject,
        reason: String,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FrozenClaim {
    /// The stage's name.
    pub seal: String,
    pub digest: Digest,
    /// Each gate that is not required, with the digest of all that it rests on.
    pub findings: Vec<(String, Digest)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    Result {
        key: Key,
        receipt: ReceiptId,
    },
    /// `basis` names the receipts that it rests on, so assembling it anew does not revive it.
    Seal {
        id: SealId,
        basis: Digest,
    },
    Definition(Digest),
}

impl Line {
    pub fn id(&self) -> Digest {
        Digest::of(&encode(self))
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        [encode(self), format!("{}\n", self.id()).into_bytes()].concat()
    }

    pub fn from_bytes(bytes: &[u8], origin: &Path) -> Result<Self> {
        let line =
            bytes.split(|&byte| byte == b'\n').next().and_then(|json| serde_json::from_slice(json).ok());
        let sound = line.filter(|line: &Self| line.to_bytes() == bytes);
        sound.ok_or_else(|| Error::damaged(origin, "this ledger entry does not match its hash"))
    }
}

/// Every entry that a store knows, with each chain checked.
#[derive(Clone, Debug, Default)]
pub struct Ledger {
    /// The store's own chain comes first, in order.
    lines: IndexMap<Digest, Line>,
    own: usize,
    /// The entry that first retracted each receipt.
    retracted: HashMap<ReceiptId, Digest>,
}

impl Ledger {
    pub fn lines(&self) -> impl DoubleEndedIterator<Item = (Digest, &Line)> {
        self.lines.iter().map(|(id, line)| (*id, line))
    }

    pub fn get(&self, id: Digest) -> Option<&Line> {
        self.lines.get(&id)
    }

    pub fn head(&self) -> Option<Digest> {
        self.lines.get_index(self.own.checked_sub(1)?).map(|(id, _)| *id)
    }

    /// `head`, and each entry before it in its chain.
    pub fn chain(&self, head: Option<Digest>) -> impl Iterator<Item = Digest> {
        std::iter::successors(head, |id| self.get(*id)?.previous)
    }

    /// Adds the entries of another ledger, which is not this store's chain.
    pub fn extend(&mut self, other: &Self) {
        other.lines().for_each(|(id, line)| self.insert(id, line.clone()));
    }

    fn insert(&mut self, id: Digest, line: Line) {
        if let Act::Retract { subject: Subject::Result { receipt, .. }, .. } = line.act {
            self.retracted.entry(receipt).or_insert(id);
        }
        self.lines.insert(id, line);
    }

    /// Why a result was retracted, if it was. Unlike [`Ledger::retraction`], it does not search.
    pub fn result_retraction(&self, receipt: ReceiptId) -> Option<&str> {
        match &self.get(*self.retracted.get(&receipt)?)?.act {
            Act::Retract { reason, .. } => Some(reason),
            _ => None,
        }
    }

    /// Why something was retracted, if it was.
    pub fn retraction(&self, is: impl Fn(&Subject) -> bool) -> Option<&str> {
        self.lines.values().find_map(|line| match &line.act {
            Act::Retract { subject, reason } if is(subject) => Some(reason.as_str()),
            _ => None,
        })
    }
}

fn entry_name(number: usize) -> String {
    format!("{number:08}")
}

fn copy_of(folder: &str) -> String {
    format!("{folder}-copy")
}

impl Store {
    fn entry_path(&self, number: usize) -> PathBuf {
        self.path(&["ledger", &entry_name(number)])
    }

    /// The names of the entries in a folder, or in its copy.
    fn entry_names(&self, folder: &str) -> Result<BTreeSet<String>> {
        Ok(self.names(&[folder])?.into_iter().chain(self.names(&[&copy_of(folder)])?).collect())
    }

    /// Reads an entry, or its copy if it is lost. A store that may change then has both again.
    fn entry(&self, folder: &str, name: &str) -> Result<Line> {
        let (path, copy) = (self.path(&[folder, name]), self.path(&[&copy_of(folder), name]));
        let (bytes, origin, lacking) = match (self.read_file(&path)?, self.read_file(&copy)?) {
            (Some(bytes), copied) => {
                let lacking = (copied.as_ref() != Some(&bytes)).then_some(&copy);
                (bytes, &path, lacking)
            }
            (None, Some(bytes)) => (bytes, &copy, Some(&path)),
            (None, None) => return Err(self.lost(&path)),
        };
        let line = Line::from_bytes(&bytes, origin)?;
        if let Some(lacking) = lacking.filter(|_| self.access == Access::Write)
            && let Err(error) = self.publish(lacking, &bytes, true)
        {
            tracing::warn!("a ledger entry has only one copy: {error}");
        }
        Ok(line)
    }

    /// A damaged entry stays where it is, since one that was set aside would count no more.
    pub fn ledger(&self) -> Result<Ledger> {
        self.read_ledger().map_err(|error| match error {
            Error::Damaged { path, detail } => Error::damaged(path, format!("{detail}; {RESTORE}")),
            other => other,
        })
    }

    fn read_ledger(&self) -> Result<Ledger> {
        let mut ledger = Ledger::default();
        let last = self.entry_names("ledger")?.iter().filter_map(|name| name.parse().ok()).max();
        for number in 1..=last.unwrap_or(0) {
            let line = self.entry("ledger", &entry_name(number))?;
            if line.previous != ledger.head() {
                return Err(Error::damaged(
                    self.entry_path(number),
                    "it does not follow the entry before it",
                ));
            }
            ledger.insert(line.id(), line);
            ledger.own = number;
        }
        for name in self.entry_names("ledgers")? {
            let line = self.entry("ledgers", &name)?;
            ledger.insert(line.id(), line);
        }
        for line in self.link.iter().flat_map(|link| &link.lines) {
            ledger.insert(line.id(), line.clone());
        }
        match ledger.lines.values().filter_map(|line| line.previous).find(|id| ledger.get(*id).is_none()) {
            Some(id) => Err(Error::damaged(self.path(&["ledgers"]), format!("the entry {id} is missing"))),
            None => Ok(ledger),
        }
    }

    /// The head now. Of the entries, it reads only the last, and that only if `known` lacks it.
    pub fn ledger_head(&self, known: &Ledger) -> Result<Option<Digest>> {
        let Some(last) =
            (known.own + 1..).map(|number| self.entry_path(number)).take_while(|p| self.exists(p)).last()
        else {
            return Ok(known.head());
        };
        Ok(Some(Line::from_bytes(&fs::read(&last).at("read", &last)?, &last)?.id()))
    }

    /// Appends what `decide` gives, on a ledger that did not change in between. Gives the ledger after.
    pub fn append<E: From<Error>>(
        &self,
        pipeline: &str,
        decide: impl Fn(&Ledger) -> Result<Option<Act>, E>,
    ) -> Result<Ledger, E> {
        loop {
            let ledger = self.ledger()?;
            let Some(act) = decide(&ledger)? else { return Ok(ledger) };
            let time = humantime::format_rfc3339_micros(SystemTime::now()).to_string();
            let line = Line { previous: ledger.head(), time, pipeline: pipeline.to_owned(), act };
            if self.publish(&self.entry_path(ledger.own + 1), &line.to_bytes(), false)? {
                // Reading it makes its copy.
                return Ok(self.ledger()?);
            }
        }
    }

    /// Takes in the entries that this store lacks, each after the one before it. Gives their number.
    pub fn adopt_lines(&self, lines: Vec<Line>, origin: &Path) -> Result<usize> {
        let ledger = self.ledger()?;
        let mut new: IndexMap<Digest, Line> = lines.into_iter().map(|line| (line.id(), line)).collect();
        new.retain(|id, _| ledger.get(*id).is_none());
        let (mut ahead, mut followers) = (Vec::new(), HashMap::<Digest, Vec<Digest>>::default());
        for (id, line) in &new {
            match line.previous.filter(|previous| ledger.get(*previous).is_none()) {
                None => ahead.push(*id),
                Some(previous) if new.contains_key(&previous) => {
                    followers.entry(previous).or_default().push(*id)
                }
                Some(_) => {
                    return Err(Error::damaged(
                        origin,
                        "a ledger entry that a later one refers to is missing",
                    ));
                }
            }
        }
        while let Some(id) = ahead.pop() {
            for folder in ["ledgers", &copy_of("ledgers")] {
                self.put_record(folder, "", &new[&id].to_bytes())?;
            }
            ahead.extend(followers.remove(&id).unwrap_or_default());
        }
        Ok(new.len())
    }
}
