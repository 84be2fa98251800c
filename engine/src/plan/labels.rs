//! Making the labels of a seal's gathered inputs say what gates must know to pair and count them.
//!
//! `cfg=0` and `trial=0` name a place, not a value. A decision follows from its key, and the key holds the labels,
//! so a label gains a note wherever it would mislead.

use super::axes::spelling;
use super::{Blocked, Input, Link, Named, Resolver};
use crate::language::{REPEAT, Value};
use crate::paths::escape;
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use pipe_store::Digest;

/// One `axis=value` of a label.
struct Part {
    text: String,
    /// The table or the search that its number is of. It is empty where the text is the value itself.
    meaning: String,
    /// Whether it is of a trial whose result stands earlier in the same input.
    repeats: bool,
}

pub(super) fn clarify(resolver: Resolver, inputs: &mut [Input]) -> Result<(), Blocked> {
    let mut items = Vec::new();
    for input in inputs.iter_mut().filter(|input| input.gathered) {
        let mut drawn = HashSet::default();
        for (path, link) in &mut input.items {
            items.push((parts(resolver, path, link, &mut drawn)?, path));
        }
    }
    let mut meanings = HashMap::<String, HashSet<String>>::default();
    for part in items.iter().flat_map(|(parts, _)| parts) {
        meanings.entry(part.text.clone()).or_default().insert(part.meaning.clone());
    }
    let noted = |Part { text, meaning, repeats }: &Part| {
        let is_unclear = !meaning.is_empty() && meanings[text].len() > 1;
        let note = if is_unclear { note(meaning) } else { String::new() };
        format!("{text}{note}{}", if *repeats { REPEAT } else { "" })
    };
    for (parts, path) in items.into_iter().filter(|(parts, _)| !parts.is_empty()) {
        if let Some((file, _, folder)) = path.rsplitn(3, '/').collect_tuple() {
            *path = [folder, &escape(&parts.iter().map(noted).join(",")), file].join("/");
        }
    }
    Ok(())
}

/// A meaning's start to read, and its digest to compare. It is short, since a long label is cut, and has no comma.
fn note(meaning: &str) -> String {
    let words =
        meaning.split(|c: char| !c.is_ascii_alphanumeric() && c != '.').filter(|word| !word.is_empty());
    format!("[{:.16}@{}]", words.collect_vec().join(":"), &Digest::of(meaning.as_bytes()).hex()[..8])
}

/// The parts of the label in `path`. `drawn` has the values of the trials' tasks so far.
fn parts(
    resolver: Resolver,
    path: &str,
    link: &Link,
    drawn: &mut HashSet<String>,
) -> Result<Vec<Part>, Blocked> {
    let Some((stage, cell)) = link.task().map(|maker| resolver.position(maker)) else {
        return Ok(Vec::new());
    };
    let Some(cells) = resolver.cells(stage) else { return Ok(Vec::new()) };
    // The best trial's cells are named without the trial.
    let starts_at = |first: &usize| {
        let label = cells.label_parts(*first, cell).map(|(text, _)| text).join(",");
        path.rsplit('/').nth(1) == Some(&escape(&label))
    };
    let Some(first) = [0, cells.searched()].into_iter().find(starts_at) else { return Ok(Vec::new()) };
    let part = |(text, value): (String, &Value)| {
        let table = matches!(value, Value::Table(_)).then(|| spelling(value));
        Part { text, meaning: table.unwrap_or_default(), repeats: false }
    };
    let mut parts: Vec<Part> = cells.label_parts(first, cell).map(part).collect();
    if let Some((trials, trial)) = resolver.trials(stage).filter(|_| first == 0).zip(parts.first_mut()) {
        trial.meaning = resolver.layout.name(Named::Stage(stage)).to_owned();
        trial.repeats =
            !drawn.insert(format!("{} {}", Value::table(trials.values_of(cell)?), cells.matrix_label(cell)));
    }
    Ok(parts)
}
