//! The pictures that go into the page: one of every scene before a second of any.

use super::outputs::{Exhibit, File, Omissions, extension};
use super::words::some;
use crate::Result;
use base64::Engine;
use indexmap::IndexMap;
use itertools::Itertools;
use pipe_store::Store;
use serde::Serialize;

/// The most bytes of one picture, and of all.
const PICTURE_BYTES: u64 = 2 << 20;
const ALL_BYTES: u64 = 16 << 20;
/// Of one output, at least and at most this many are shown.
const FEWEST: usize = 4;
const MOST: usize = 64;

#[derive(Serialize)]
pub(super) struct Gallery {
    title: String,
    /// The labels of each picture's columns.
    panels: &'static [&'static str],
    pictures: Vec<Picture>,
    notes: Vec<String>,
}

#[derive(Serialize)]
struct Picture {
    caption: String,
    url: String,
}

/// What a picture is of: its path, less a counter at the start and a frame or step at the end.
/// So `003_office_12.png` is of `office`.
fn scene(path: &str) -> String {
    let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
    let is_number = |word: &str| word.bytes().all(|byte| byte.is_ascii_digit());
    let mut words = name.rsplit_once('.').map_or(name, |(stem, _)| stem).split(['_', '-']).collect_vec();
    words.pop_if(|last| is_number(last));
    let counter = usize::from(words.first().is_some_and(|first| is_number(first)));
    crate::paths::join(folder, &words[counter..].join("_"))
}

/// The first of each list, then the second of each, and so on.
fn by_turns<T>(lists: impl IntoIterator<Item = Vec<T>>) -> Vec<T> {
    let numbered = lists.into_iter().flat_map(|list| list.into_iter().enumerate());
    numbered.sorted_by_key(|(turn, _)| *turn).map(|(_, item)| item).collect()
}

/// The places in `files` of those that are worth showing, the most needed first.
fn wanted(Exhibit { files, is_supporting, .. }: &Exhibit) -> Vec<usize> {
    let mut scenes = IndexMap::<String, IndexMap<&str, Vec<usize>>>::new();
    for (place, file) in files.iter().enumerate().filter(|(_, file)| file.node.size <= PICTURE_BYTES) {
        scenes.entry(scene(&file.inside)).or_default().entry(file.cell()).or_default().push(place);
    }
    let one_of_each: usize = scenes.values().map(IndexMap::len).sum();
    // The last of a series comes next to its first, since it tends to be the trained model's.
    let ends_first = |mut series: Vec<usize>| {
        series[1..].reverse();
        series
    };
    let mut places =
        by_turns(scenes.into_values().map(|cells| by_turns(cells.into_values().map(ends_first))));
    places.truncate(if *is_supporting { FEWEST } else { one_of_each.clamp(FEWEST, MOST) });
    places
}

pub(super) fn galleries(
    store: &Store,
    exhibits: &[Exhibit],
    omissions: &mut Omissions,
) -> Result<Vec<Gallery>> {
    let wishes = |(index, exhibit): (usize, &Exhibit)| {
        wanted(exhibit).into_iter().map(|place| (index, place)).collect_vec()
    };
    let (mut chosen, mut room) = (vec![Vec::new(); exhibits.len()], ALL_BYTES);
    for (index, place) in by_turns(exhibits.iter().enumerate().map(wishes)) {
        if let Some(left) = room.checked_sub(exhibits[index].files[place].node.size) {
            room = left;
            chosen[index].push(place);
        }
    }
    let mut galleries = Vec::new();
    for (exhibit, places) in exhibits.iter().zip(chosen) {
        if places.is_empty() {
            omissions.add("over 2 MiB, or 16 MiB in all", exhibit.title(), exhibit.files.len());
        } else {
            let shown = places.into_iter().sorted().map(|place| &exhibit.files[place]).collect_vec();
            galleries.push(Gallery::of(store, exhibit, &shown)?);
        }
    }
    Ok(galleries)
}

impl Gallery {
    fn of(store: &Store, exhibit: &Exhibit, shown: &[&File]) -> Result<Self> {
        let picture = |file: &&File| {
            let format = match extension(if file.inside.is_empty() { &exhibit.path } else { &file.inside }) {
                svg if svg == "svg" => "svg+xml".to_owned(),
                other => other.replace("jpg", "jpeg"),
            };
            let data = base64::engine::general_purpose::STANDARD.encode(store.read(&file.node)?);
            let caption = [file.cell(), &file.inside].into_iter().filter(|part| !part.is_empty()).join(": ");
            Ok(Picture { caption, url: format!("data:image/{format};base64,{data}") })
        };
        let mut notes = exhibit.shortfall().into_iter().collect_vec();
        if shown.len() < exhibit.files.len() {
            let covered = shown.iter().map(|file| scene(&file.inside)).collect_vec();
            let scenes = exhibit.files.iter().map(|file| scene(&file.inside)).unique();
            let missed = scenes.filter(|scene| !covered.contains(scene)).collect_vec();
            notes.push(format!("{} of {} pictures are shown.", shown.len(), exhibit.files.len()));
            notes.extend((!missed.is_empty()).then(|| format!("None is of {}.", some(missed.iter(), 8))));
        }
        Ok(Self {
            title: exhibit.title(),
            panels: exhibit.builtin.map_or(&[], |builtin| builtin.panels),
            pictures: shown.iter().map(picture).collect::<Result<_>>()?,
            notes,
        })
    }
}
