//! The name that a pipeline's runs and outputs go by.
//!
//! It is the manifest's file name. Of two manifests with one file name, the first to run keeps that, and the
//! other adds its folder, as in `train@speech`.

use crate::Result;
use crate::paths::{escape, relative};
use crate::plan::Layout;
use pipe_store::Store;

pub(super) struct RunName {
    /// For the store's records.
    pub record: String,
    /// Of its folder among the outputs.
    pub folder: String,
}

/// `takes` makes the name this manifest's for as long as that exists.
pub(super) fn run_name(store: &Store, layout: &Layout, takes: bool) -> Result<RunName> {
    let (root, short) = (&layout.project.root, &layout.pipeline.name);
    let manifest = relative(&layout.pipeline.texts.file(0).path, root);
    let place = match manifest.strip_suffix(&format!("{short}.toml")) {
        Some("") => ".",
        folder => folder.and_then(|folder| folder.strip_suffix('/')).unwrap_or(&manifest),
    };
    let long = escape(&format!("{short}@{place}"));
    let has_short = loop {
        let owner = store.name_owner(root, short)?;
        if owner.as_ref() == Some(&manifest) {
            break true;
        } else if owner.as_ref().is_some_and(|owner| root.join(owner).exists())
            || store.name_owner(root, &long)?.is_some()
        {
            break false;
        } else if !takes || store.own_name(root, short, &manifest, owner.is_some())? {
            break true;
        }
    };
    if has_short {
        return Ok(RunName { record: short.clone(), folder: escape(short) });
    } else if takes && store.name_owner(root, &long)?.is_none() {
        store.own_name(root, &long, &manifest, false)?;
        tracing::info!("another manifest is named `{short}`, so this one's outputs go in `{long}`");
    }
    Ok(RunName { record: long.clone(), folder: long })
}
