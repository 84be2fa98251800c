//! Warning of a `holdout` pattern that matches nothing, since what it was meant for is then in plain view.

use crate::paths::{Globs, is_glob, relative};
use crate::plan::{Layout, Location, Source};
use crate::{Error, Event, Observer, Result};
use pipe_store::{Node, Store};
use walkdir::WalkDir;

/// Of the `path` sources that are here. It reads names only.
pub(crate) fn warn_of_unmatched_patterns(layout: &Layout, observe: Observer) -> Result<()> {
    for source in &layout.sources {
        let Location::Path { path, .. } = &source.place else { continue };
        let root = layout.project.root.join(path);
        for pattern in source.holdout.iter().filter(|_| root.exists()) {
            let globs = Globs::new([pattern]).map_err(Error::usage)?;
            let fixed: std::path::PathBuf = pattern.split('/').take_while(|step| !is_glob(step)).collect();
            let entries = WalkDir::new(root.join(fixed)).follow_links(true).into_iter().flatten();
            let mut files = entries.filter(|entry| !entry.file_type().is_dir());
            if !files.any(|file| globs.matches(&relative(file.path(), &root))) {
                warn(layout, source, pattern, observe);
            }
        }
    }
    Ok(())
}

/// Of a source that is made or fetched, and is `parts` together.
pub(crate) fn warn_of_unmatched_in(
    store: &Store,
    layout: &Layout,
    source: &Source,
    parts: &[Node],
    observe: Observer,
) -> Result<()> {
    let mut paths = Vec::new();
    for part in parts {
        paths.extend(store.list(part)?.into_iter().map(|(path, _)| path));
    }
    for pattern in &source.holdout {
        let globs = Globs::new([pattern]).map_err(Error::usage)?;
        if !paths.iter().any(|path| globs.matches(path)) {
            warn(layout, source, pattern, observe);
        }
    }
    Ok(())
}

fn warn(layout: &Layout, source: &Source, pattern: &str, observe: Observer) {
    let warning = Error::usage(format!(
        "the holdout pattern `{pattern}` matches no file in `{}`",
        source.name
    ))
    .hint("a pattern is a path inside the source, such as `test/**`; until it matches, it holds nothing out");
    observe(Event::Warning(&layout.blame(&source.name, "holdout", warning).into_warning()));
}
