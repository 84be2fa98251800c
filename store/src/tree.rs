//! Nodes, and the bytes of a tree.
//!
//! A tree is the line `pipe tree 1`, then one line for each entry, sorted by name as bytes:
//! `LENGTH:NAME file|exec|tree SIZE blake3:HEX`, or `LENGTH:NAME link LENGTH:TARGET`.

use crate::Digest;
use crate::id::Parsed;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::collections::BTreeMap;
use std::fmt::{self, Write};
use std::str::FromStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Kind {
    File,
    Executable,
    Tree,
}

impl Kind {
    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::File => "file",
            Self::Executable => "exec",
            Self::Tree => "tree",
        }
    }
}

/// A file or folder, by content.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Node {
    pub kind: Kind,
    /// The length of the stored bytes: for a tree, of its listing.
    pub size: u64,
    pub digest: Digest,
}

impl Node {
    pub fn of(kind: Kind, bytes: &[u8]) -> Self {
        Self { kind, size: bytes.len() as u64, digest: Digest::of(bytes) }
    }

    pub fn is_tree(&self) -> bool {
        self.kind == Kind::Tree
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.kind.word(), self.size, self.digest)
    }
}

impl FromStr for Node {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts = || {
            let kind = [Kind::File, Kind::Executable, Kind::Tree]
                .into_iter()
                .find(|k| text.starts_with(k.word()))?;
            let rest = text[kind.word().len()..].strip_prefix(' ')?;
            let space = rest.bytes().position(|byte| byte == b' ')?;
            let (size, digest) = (&rest[..space], &rest[space + 1..]);
            Some(Self { kind, size: size.parse().ok()?, digest: digest.parse().ok()? })
        };
        parts().ok_or_else(|| "expected a kind, a size and a digest".to_owned())
    }
}

impl Serialize for Node {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_str(Parsed(std::marker::PhantomData))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Entry {
    Node(Node),
    /// A symbolic link's relative target.
    Link(String),
}

/// A folder's entries, by name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tree(pub BTreeMap<String, Entry>);

const HEADER: &str = "pipe tree 1\n";

impl Tree {
    pub fn encode(&self) -> Vec<u8> {
        let mut text = String::from(HEADER);
        for (name, entry) in &self.0 {
            // Writing to a string cannot fail.
            let _ = match entry {
                Entry::Node(node) => writeln!(text, "{}:{name} {node}", name.len()),
                Entry::Link(target) => writeln!(text, "{}:{name} link {}:{target}", name.len(), target.len()),
            };
        }
        text.into_bytes()
    }

    /// Takes only what [`Tree::encode`] writes, and no name that could lead out of a folder.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let mut rest = str::from_utf8(bytes).ok()?.strip_prefix(HEADER)?;
        let mut tree = Self::default();
        while !rest.is_empty() {
            let (name, after) = counted(rest)?;
            if matches!(name, "" | "." | "..") || name.contains(['/', '\0']) {
                return None;
            }
            let entry;
            (entry, rest) = match after.strip_prefix(" link ") {
                Some(after) => {
                    let (target, after) = counted(after)?;
                    climb(target)?;
                    (Entry::Link(target.to_owned()), after.strip_prefix('\n')?)
                }
                None => {
                    let (node, after) = after.strip_prefix(' ')?.split_once('\n')?;
                    (Entry::Node(node.parse().ok()?), after)
                }
            };
            tree.0.insert(name.to_owned(), entry);
        }
        (tree.encode() == bytes).then_some(tree)
    }
}

fn counted(text: &str) -> Option<(&str, &str)> {
    let (length, rest) = text.split_once(':')?;
    rest.split_at_checked(length.parse().ok()?)
}

/// How many folders a link's target climbs. `None` where the text cannot say where it ends: it is
/// absolute, or has `..` after a name, which may itself be a link.
pub(crate) fn climb(target: &str) -> Option<usize> {
    let steps = || target.split('/').filter(|step| !matches!(*step, "" | "."));
    let ups = steps().take_while(|step| *step == "..").count();
    let plain = !target.is_empty() && !target.starts_with('/') && steps().skip(ups).all(|step| step != "..");
    plain.then_some(ups)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bytes_are_pinned() {
        let file = Entry::Node(Node::of(Kind::Executable, b""));
        let tree = Tree([("é\n".to_owned(), Entry::Link("a b".to_owned())), ("a b".to_owned(), file)].into());
        let text = "pipe tree 1\n\
            3:a b exec 0 blake3:af1349b9f5f9a1a6a0404dea36dcc9499bcb25c9adc112b7cc9a93cae41f3262\n\
            3:é\n link 3:a b\n";
        assert_eq!(tree.encode(), text.as_bytes());
        assert_eq!(Tree::decode(text.as_bytes()), Some(tree));
    }

    #[test]
    fn names_that_lead_out_and_other_spellings_are_refused() {
        let lines = [
            "2:.. link 1:a\n",
            "3:a/b link 1:a\n",
            "1:a link 4:/etc\n",
            "1:a link 7:b/../..\n",
            "1:b link 1:a\n1:a link 1:b\n",
            "01:a link 1:b\n",
            "1:é link 1:b\n",
        ];
        for line in lines {
            assert_eq!(Tree::decode(format!("{HEADER}{line}").as_bytes()), None, "{line}");
        }
    }
}
