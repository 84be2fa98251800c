//! 7-Scenes' TrainSplit.txt and TestSplit.txt, which call the folder `seq-03` `sequence3`.

use crate::collection::files;
use crate::import::capture::OwnSplit;
use crate::import::read;
use crate::import::report::some_of;
use anyhow::{Context, Result};
use std::path::Path;

const FILES: [(&str, OwnSplit); 3] =
    [("TrainSplit.txt", OwnSplit::Train), ("ValSplit.txt", OwnSplit::Val), ("TestSplit.txt", OwnSplit::Test)];

/// The split of the sequence whose folder is the first of `above`. The rest are the folders above that.
pub fn own(above: &[&Path], warnings: &mut Vec<String>) -> Result<Option<OwnSplit>> {
    if above.iter().any(|folder| read::named(folder, "split.txt").is_some()) {
        warnings.push(
            "split.txt is not read; put each sequence in a folder under train/, val/ or test/".to_owned(),
        );
    }
    let has_lists = |folder: &&Path| FILES.iter().any(|(name, _)| read::named(folder, name).is_some());
    let Some(level) = above.iter().position(has_lists) else { return Ok(None) };
    let (folder, names) =
        (above[level], above[..level].iter().map(|below| files::name(below).to_lowercase()));
    let names: Vec<String> = names.collect();

    let (mut splits, mut has_train_list) = (Vec::new(), false);
    for (file, split) in FILES {
        let Some(path) = read::named(folder, file) else { continue };
        has_train_list |= split == OwnSplit::Train;
        let listed = listed(&path)?;
        if listed.is_empty() {
            warnings.push(format!("{file} lists no sequence"));
        }
        let here: Vec<u32> = read::entries(folder)
            .iter()
            .filter_map(|path| number(&files::name(path).to_lowercase()))
            .collect();
        let absent: Vec<&u32> = listed.iter().filter(|number| !here.contains(number)).collect();
        if !absent.is_empty() {
            warnings.push(format!("{file} lists sequences that have no folder: {}", some_of(absent)));
        }
        if names.iter().filter_map(|name| number(name)).any(|number| listed.contains(&number)) {
            splits.push(split);
        }
    }
    let is_numbered = names.iter().any(|name| number(name).is_some());
    Ok(match splits[..] {
        [split] => Some(split),
        [.., last] => {
            warnings.push(format!("several split files list it, so it goes to `{}` alone", last.name()));
            Some(last)
        }
        [] if is_numbered && !has_train_list => Some(OwnSplit::Train),
        [] => {
            warnings.push("no split file lists it, so it has no split of its own".to_owned());
            None
        }
    })
}

/// The number in `sequence3`, `sequence 3` or `seq-03`.
fn number(name: &str) -> Option<u32> {
    let rest = name.strip_prefix("sequence").or_else(|| name.strip_prefix("seq"))?;
    rest.trim_start_matches(|c: char| c.is_whitespace() || c == '-' || c == '_').parse().ok()
}

/// A line that cannot be read is an error, as it may have been meant to hold a sequence back.
fn listed(path: &Path) -> Result<Vec<u32>> {
    let mut numbers = Vec::new();
    for (line, text) in (1..).zip(read::text(path)?.to_lowercase().lines()) {
        let text = text.split_once('#').map_or(text, |(before, _)| before).trim_matches(read::is_separator);
        if let Some(number) = number(text) {
            numbers.push(number);
            continue;
        }
        for word in text.split(read::is_separator).filter(|word| !word.is_empty()) {
            let unknown =
                || format!("{}:{line}: `{text}` is not a name such as sequence3", files::name(path));
            numbers.push(number(word).with_context(unknown)?);
        }
    }
    Ok(numbers)
}
