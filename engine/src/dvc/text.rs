//! Names, paths and text as the converter writes them.

use crate::paths::normalise;
use indexmap::IndexSet;
use itertools::Itertools;
use std::path::Path;

/// Adds a name made of `text` that `taken` does not have yet.
pub fn fresh(text: &str, taken: &mut IndexSet<String>) -> String {
    let plain: String =
        text.chars().take(100).map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
    let stem = if plain.starts_with(char::is_alphabetic) { plain } else { format!("x{plain}") };
    let mut numbered = std::iter::once(stem.clone()).chain((2..).map(|number| format!("{stem}_{number}")));
    numbered.find(|name| taken.insert(name.clone())).unwrap_or(stem)
}

/// Text that no template reads.
pub fn literal(text: &str) -> String {
    text.replace("{{", "{{ '{{' }}")
}

/// A TOML string.
pub fn quoted(text: &str) -> String {
    toml::Value::from(text).to_string()
}

/// A TOML list of strings.
pub fn quoted_list<S: AsRef<str>>(items: impl IntoIterator<Item = S>) -> String {
    format!("[{}]", items.into_iter().map(|item| quoted(item.as_ref())).join(", "))
}

/// A string in an expression.
pub fn string(text: &str) -> String {
    format!("'{}'", text.replace('\\', r"\\").replace('\'', r"\'").replace('\n', r"\n"))
}

/// Names for a message.
pub fn listed<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> String {
    names.into_iter().map(|name| format!("`{}`", name.as_ref())).join(", ")
}

/// `path`, which starts from `folder`.
pub fn under(folder: &str, path: &str) -> String {
    if path.contains("://") {
        path.to_owned()
    } else {
        normalise(&Path::new(folder).join(path)).to_string_lossy().into_owned()
    }
}

pub fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// A file's name up to its first dot.
pub fn stem(path: &str) -> &str {
    crate::paths::file_name(path).split('.').next().unwrap_or_default()
}

/// Whether it is a URL or an absolute path.
pub fn is_external(path: &str) -> bool {
    path.contains("://") || path.starts_with('/')
}

/// Whether `word` stands in `text`, and not as a part of a longer name.
pub fn mentions(text: &str, word: &str) -> bool {
    let is_name = |c: char| c.is_alphanumeric() || c == '_';
    text.match_indices(word)
        .any(|(at, _)| !text[..at].ends_with(is_name) && !text[at + word.len()..].starts_with(is_name))
}
