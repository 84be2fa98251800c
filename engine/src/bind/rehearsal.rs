//! Putting other data where a holdout would lie.

use super::{InPlace, follow};
use crate::Result;
use crate::paths::{file_name, is_glob, normalise};
use crate::plan::{Layout, Link, Source, Step};
use pipe_store::{AtPath, Entry, Node, Store, Tree};

/// A tree with `stand_in` at the folder that all of the source's `holdout` patterns share.
pub(super) fn in_place_of_holdout(store: &Store, source: &Source, stand_in: Node) -> Result<Node> {
    let patterns =
        source.holdout.iter().map(|pattern| pattern.split('/').filter(|step| !matches!(*step, "" | ".")));
    let fixed = patterns.map(|steps| steps.take_while(|step| !is_glob(step)).collect::<Vec<_>>());
    let shared =
        |a: Vec<_>, b: Vec<_>| a.into_iter().zip(b).take_while(|(a, b)| a == b).map(|(a, _)| a).collect();
    let mut folder: Vec<&str> = fixed.reduce(shared).unwrap_or_default();
    if let [only] = &source.holdout[..]
        && !is_glob(only)
        && stand_in.is_tree()
        && store.tree(&stand_in)?.0.contains_key(file_name(only))
    {
        // The pattern names a file, and the stand-in is a folder that has one of that name.
        folder.pop();
    }
    let wrap = |node, name: &&str| store.plant(Tree([((*name).to_owned(), Entry::Node(node))].into()));
    Ok(folder.iter().rev().fold(stand_in, wrap))
}

/// Stores a stand-in that comes from a source with `snapshot = false`, since it is not used where it lies.
pub(super) fn store_stand_in(store: &Store, layout: &Layout, link: &Link, root: Node) -> Result<()> {
    let Some(end) = link.steps.iter().position(|step| matches!(step, Step::Instead(_))) else {
        return Ok(());
    };
    let own = Link { origin: link.origin.clone(), steps: link.steps[..end].to_vec() };
    let Some(place) = InPlace::of(&layout.project.root, &layout.sources, &own) else { return Ok(()) };
    for (inside, entry) in store.list(&follow(store, &layout.sources, root, &own.steps)?)? {
        if let Entry::Node(file) = entry
            && !store.has(&file)?
        {
            let path = normalise(&place.root.join(&place.inside).join(inside));
            store.receive(&file, &mut std::fs::File::open(&path).at("read", &path)?, &path)?;
        }
    }
    Ok(())
}
