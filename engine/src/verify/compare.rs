//! Comparing a replayed output with the sealed one, by a rule.

use super::tensors;
use crate::Result;
use crate::language::Value;
use crate::paths::{file_name, join};
use foldhash::HashSet;
use itertools::{EitherOrBoth, Itertools};
use pipe_builtin::Rule;
use pipe_store::{Entry, Node, Store};

/// How many differing files of a folder are named.
const NAMED: usize = 10;

pub(super) struct Comparer<'a> {
    pub store: &'a Store,
    pub rule: &'a Rule,
    /// The files whose content must not be shown.
    pub held: &'a HashSet<Node>,
}

/// The differences beyond a rule in one file. It keeps the largest.
pub(super) struct Tally<'a> {
    abs: f64,
    rel: f64,
    ignore: &'a [String],
    count: usize,
    worst: Option<Difference>,
}

struct Difference {
    size: f64,
    text: String,
}

impl Tally<'_> {
    pub fn ignores(&self, name: &str) -> bool {
        self.ignore.iter().any(|ignored| ignored == name)
    }

    fn numbers(&mut self, sealed: f64, now: f64, place: impl FnOnce() -> String) {
        let gap = (sealed - now).abs();
        if !(sealed == now
            || sealed.is_nan() && now.is_nan()
            || gap.is_finite() && gap <= self.abs + self.rel * sealed.abs())
        {
            self.note(if gap.is_nan() { f64::INFINITY } else { gap }, || {
                format!("{}: {sealed} → {now}, off by {gap:e}", place())
            });
        }
    }

    /// Integers that are too large for a float to tell apart still differ.
    fn integers(&mut self, sealed: i128, now: i128, place: impl FnOnce() -> String) {
        let gap = sealed.abs_diff(now);
        if gap > (self.abs + self.rel * (sealed as f64).abs()) as u128 {
            self.note(gap as f64, || format!("{}: {sealed} → {now}, off by {gap}", place()));
        }
    }

    pub fn unlike(&mut self, what: impl FnOnce() -> String) {
        self.note(f64::INFINITY, what);
    }

    fn note(&mut self, size: f64, what: impl FnOnce() -> String) {
        self.count += 1;
        if self.worst.as_ref().is_none_or(|worst| size > worst.size) {
            self.worst = Some(Difference { size, text: what() });
        }
    }

    fn values(&mut self, path: &str, sealed: &Value, now: &Value) {
        match (sealed, now) {
            (Value::Table(a), Value::Table(b)) => {
                for key in a.keys().chain(b.keys().filter(|key| !a.contains_key(*key))) {
                    let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
                    match a.get(key).zip(b.get(key)) {
                        _ if self.ignores(key) || self.ignores(&path) => {}
                        Some((a, b)) => self.values(&path, a, b),
                        None => self.unlike(|| format!("{path} is in only one")),
                    }
                }
            }
            (Value::List(a), Value::List(b)) if a.len() == b.len() => {
                a.iter()
                    .zip(b.iter())
                    .enumerate()
                    .for_each(|(index, (a, b))| self.values(&format!("{path}[{index}]"), a, b));
            }
            (Value::List(a), Value::List(b)) => {
                self.unlike(|| format!("{path}: {} items → {}", a.len(), b.len()))
            }
            _ => self.scalars(sealed, now, || path.to_owned()),
        }
    }

    pub fn scalars(&mut self, sealed: &Value, now: &Value, place: impl FnOnce() -> String) {
        let has_integer = matches!(sealed, Value::Int(_)) || matches!(now, Value::Int(_));
        if has_integer && let (Some(a), Some(b)) = (sealed.whole(), now.whole()) {
            self.integers(a, b, place);
        } else if let (Some(a), Some(b)) = (sealed.number(), now.number()) {
            self.numbers(a, b, place);
        } else if sealed != now {
            self.unlike(|| format!("{}: {:.80} → {:.80}", place(), sealed.to_string(), now.to_string()));
        }
    }

    fn rows(&mut self, separator: u8, sealed: &[u8], now: &[u8]) -> Option<()> {
        let read = |bytes| {
            csv::ReaderBuilder::new()
                .has_headers(false)
                .flexible(true)
                .delimiter(separator)
                .from_reader(bytes)
                .into_records()
        };
        let mut header = None;
        for (row, pair) in read(sealed).zip_longest(read(now)).enumerate() {
            let EitherOrBoth::Both(a, b) = pair else {
                self.unlike(|| format!("row {} is in only one", row + 1));
                break;
            };
            let (a, b) = (a.ok()?, b.ok()?);
            let header = header.get_or_insert_with(|| a.clone());
            for column in 0..a.len().max(b.len()) {
                let name = header.get(column).unwrap_or_default();
                let place = || format!("row {}, column {} ({name})", row + 1, column + 1);
                match (a.get(column), b.get(column)) {
                    (a, b) if a == b || row > 0 && self.ignores(name) => {}
                    (a, b) => self.scalars(&a.map_or(Value::Null, cell), &b.map_or(Value::Null, cell), place),
                }
            }
        }
        Some(())
    }

    /// `None` where the name gives no format with numbers, or the bytes are not in it.
    fn files(&mut self, name: &str, sealed: &[u8], now: &[u8]) -> Option<()> {
        let lines = |bytes: &[u8]| {
            let lines = bytes.split(|&byte| byte == b'\n').filter(|line| !line.trim_ascii().is_empty());
            lines.map(Value::parse_json).try_collect().ok().map(Value::list)
        };
        match name.rsplit('.').next()?.to_lowercase().as_str() {
            "json" => self.values("", &Value::parse_json(sealed).ok()?, &Value::parse_json(now).ok()?),
            "jsonl" | "ndjson" => self.values("", &lines(sealed)?, &lines(now)?),
            "csv" => self.rows(b',', sealed, now)?,
            "tsv" => self.rows(b'\t', sealed, now)?,
            "npy" => tensors::npy(self, sealed, now)?,
            "safetensors" => tensors::safetensors(self, sealed, now)?,
            _ => return None,
        }
        Some(())
    }
}

/// A table's cell is a number only where it is written as programs write numbers. An id such as `007`, or a
/// hash such as `12e45`, is text.
fn cell(written: &str) -> Value {
    let trimmed = written.trim();
    let unsigned = trimmed.strip_prefix(['-', '+']).unwrap_or(trimmed);
    let digits = unsigned.bytes().take_while(u8::is_ascii_digit).count();
    let is_padded = digits > 1 && unsigned.starts_with('0');
    let is_hash = match unsigned.as_bytes()[digits..] {
        [b'e' | b'E', b'0'..=b'9', ..] => digits > 1 || unsigned.starts_with('0'),
        _ => false,
    };
    let number = if is_padded || is_hash {
        None
    } else if digits == unsigned.len() {
        trimmed.parse().ok().and_then(Value::integer)
    } else {
        // `inf` and `nan` are numbers, but digits that overflow are not.
        let is_word = unsigned.starts_with(char::is_alphabetic);
        trimmed.parse().ok().filter(|x: &f64| x.is_finite() || is_word).map(Value::Float)
    };
    number.unwrap_or_else(|| Value::Text(written.to_owned()))
}

impl Comparer<'_> {
    /// Each difference that the rule does not allow, with its place and size.
    pub fn nodes(&self, path: &str, sealed: &Node, now: &Node) -> Result<Vec<String>> {
        if sealed == now || *self.rule == Rule::Unchecked {
            return Ok(Vec::new());
        } else if sealed.kind != now.kind {
            return Ok(vec![format!("{path}: {:?} → {:?}", sealed.kind, now.kind)]);
        } else if !sealed.is_tree() {
            let found = self.files(path, sealed, now)?;
            let told = |what| {
                if self.held.contains(sealed) { format!("{path}, which is held out, differs") } else { what }
            };
            return Ok(found.map(told).into_iter().collect());
        }
        let (sealed, now, mut found) = (self.store.tree(sealed)?, self.store.tree(now)?, Vec::new());
        for pair in sealed.0.iter().merge_join_by(&now.0, |a, b| a.0.cmp(b.0)) {
            match pair {
                _ if found.len() >= NAMED => break,
                EitherOrBoth::Both((name, Entry::Node(a)), (_, Entry::Node(b))) => {
                    found.extend(self.nodes(&join(path, name), a, b)?)
                }
                EitherOrBoth::Both(a, b) => {
                    found.extend((a != b).then(|| format!("{}: the link differs", join(path, a.0))))
                }
                EitherOrBoth::Left((name, _)) => found.push(format!("{} is missing", join(path, name))),
                EitherOrBoth::Right((name, _)) => found.push(format!("{} is new", join(path, name))),
            }
        }
        Ok(found)
    }

    fn files(&self, path: &str, sealed: &Node, now: &Node) -> Result<Option<String>> {
        let (abs, rel, ignore) = if let Rule::Within { abs, rel, ignore } = self.rule {
            (*abs, *rel, &ignore[..])
        } else {
            (0.0, 0.0, &[][..])
        };
        let exact = *self.rule == Rule::Exact;
        if exact && sealed.size.max(now.size) > 256 << 20 || self.store.open_object(sealed).is_err() {
            return Ok(Some(format!(
                "{path}: {} bytes, {} → {} bytes, {}",
                sealed.size,
                sealed.digest.short(),
                now.size,
                now.digest.short()
            )));
        }
        let (sealed, now) = (self.store.read(sealed)?, self.store.read(now)?);
        let mut tally = Tally { abs, rel, ignore, count: 0, worst: None };
        let understood = tally.files(file_name(path), &sealed, &now).is_some();
        Ok(match tally.worst {
            Some(Difference { text: worst, .. }) if understood && tally.count > 1 => {
                Some(format!("{path}: {worst} (the largest of {} differences)", tally.count))
            }
            Some(Difference { text: worst, .. }) if understood => Some(format!("{path}: {worst}")),
            None if understood && !exact => None,
            _ => {
                let first = sealed.iter().zip(&now).take_while(|(a, b)| a == b).count();
                let count = sealed
                    .iter()
                    .zip_longest(&now)
                    .filter(|pair| pair.as_ref().both().is_none_or(|(a, b)| a != b))
                    .count();
                Some(format!(
                    "{path}: {count} of {} bytes differ, the first at {first}",
                    sealed.len().max(now.len())
                ))
            }
        })
    }
}
