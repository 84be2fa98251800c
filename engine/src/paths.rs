//! Paths as text: normalising them, matching them, and making a name safe as one.

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use pipe_store::Digest;
use std::path::{Component, Path, PathBuf};

/// The folder, in the project's, in which runs show their outputs unless they are told of another.
pub(crate) const OUTPUTS: &str = "outputs";
/// The file that lists what a run has put in one pipeline's outputs folder.
pub(crate) const VIEW_STATE: &str = ".pipe-view";
/// The file in which one that lies elsewhere gives its own real path. In a copy, that path is wrong.
pub(crate) const VIEW_PATH: &str = ".pipe-view-path";

/// Removes `.`, and each `..` with the name before it, without asking the file system.
pub(crate) fn normalise(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for step in path.components() {
        match (step, normal.components().next_back()) {
            (Component::CurDir, _) | (Component::ParentDir, Some(Component::RootDir)) => {}
            (Component::ParentDir, Some(Component::Normal(_))) => drop(normal.pop()),
            _ => normal.push(step),
        }
    }
    normal
}

/// The way from `folder` to `path`. Both are absolute and normal.
pub(crate) fn relative(path: &Path, folder: &Path) -> String {
    if path.as_os_str() == folder.as_os_str() {
        return String::new();
    }
    let shared = path.components().zip(folder.components()).take_while(|(a, b)| a == b).count();
    let ups = folder.components().skip(shared).map(|_| Component::ParentDir);
    ups.chain(path.components().skip(shared)).collect::<PathBuf>().to_string_lossy().into_owned()
}

/// The way from `folder` to `path`, where both are from the project's folder.
pub(crate) fn way(folder: &str, path: &str) -> String {
    // Deep, so that a path that leaves the project by `..` keeps its text.
    let root =
        PathBuf::from("/.project".repeat(folder.matches("..").count() + path.matches("..").count() + 1));
    relative(&normalise(&root.join(path)), &normalise(&root.join(folder)))
}

/// With links followed as far as it exists, since mounts and rules take real paths.
pub(crate) fn real(path: &Path) -> PathBuf {
    match (path.canonicalize(), path.parent().zip(path.file_name())) {
        (Ok(real), _) => real,
        (Err(_), Some((parent, name))) => real(parent).join(name),
        (Err(_), None) => path.to_owned(),
    }
}

/// A path that stays inside the folder that it starts from, normalised. `None` for any other.
pub(crate) fn inner(path: &str) -> Option<String> {
    let is_one_name = !matches!(path, "" | "." | "..") && !path.bytes().any(|byte| matches!(byte, b'/' | 0));
    if is_one_name && path.len() <= 255 {
        return Some(path.to_owned());
    }
    let mut normal = String::with_capacity(path.len());
    for step in path.split('/').filter(|step| !matches!(*step, "" | ".")) {
        if step == ".." || step.len() > 255 || step.contains('\0') {
            return None;
        }
        normal.extend([if normal.is_empty() { "" } else { "/" }, step]);
    }
    (!normal.is_empty() && !path.starts_with('/')).then_some(normal)
}

/// Whether `path` is `folder` or lies in it. The empty folder holds everything.
pub(crate) fn lies_in(path: &str, folder: &str) -> bool {
    folder.is_empty()
        || path.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Whether either path is the other, or lies in it.
pub(crate) fn overlap(one: &str, other: &str) -> bool {
    lies_in(one, other) || lies_in(other, one)
}

pub(crate) fn join(folder: &str, path: &str) -> String {
    let between = if folder.is_empty() || path.is_empty() { "" } else { "/" };
    String::with_capacity(folder.len() + 1 + path.len()) + folder + between + path
}

pub(crate) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Whether this user may write there.
pub(crate) fn is_writable(path: &Path) -> bool {
    rustix::fs::access(path, rustix::fs::Access::WRITE_OK).is_ok()
}

/// One folder name for any text, and a different one for each. It enters keys.
pub(crate) fn escape(name: &str) -> String {
    let mut escaped = String::with_capacity(name.len());
    for (index, c) in name.char_indices() {
        if c.is_alphanumeric() || "_-=,[]:+@".contains(c) || c == '.' && index > 0 {
            escaped.push(c);
        } else {
            c.encode_utf8(&mut [0; 4]).bytes().for_each(|byte| escaped += &format!("%{byte:02X}"));
        }
    }
    if escaped.is_empty() || escaped.len() > 120 {
        escaped.truncate(escaped.floor_char_boundary(100));
        escaped += &format!("~{}", &Digest::of(name.as_bytes()).hex()[..16]);
    }
    escaped
}

pub(crate) fn is_glob(pattern: &str) -> bool {
    pattern.contains(['*', '?', '[', '{'])
}

/// Patterns in which `*` stops at `/` and `**` does not. One that matches a folder matches all in it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Globs(GlobSet);

impl Globs {
    pub fn new<S: AsRef<str>>(patterns: impl IntoIterator<Item = S>) -> Result<Self, String> {
        let mut set = GlobSetBuilder::new();
        for pattern in patterns {
            let pattern = pattern.as_ref().trim_start_matches("./").trim_end_matches('/');
            let glob = GlobBuilder::new(pattern.strip_suffix("/**").unwrap_or(pattern))
                .literal_separator(true)
                .build();
            set.add(glob.map_err(|error| error.to_string())?);
        }
        set.build().map(Self).map_err(|error| error.to_string())
    }

    pub fn matches(&self, path: &str) -> bool {
        !self.0.is_empty()
            && path.match_indices('/').map(|(end, _)| &path[..end]).chain([path]).any(|p| self.0.is_match(p))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_becomes_one_harmless_folder() {
        let names = ["train[lr=0.1,x=a]", "../../x", "a b%", ""].map(escape);
        assert_eq!(names, ["train[lr=0.1,x=a]", "%2E.%2F..%2Fx", "a%20b%25", "~af1349b9f5f9a1a6"]);
        assert_ne!(escape(&"é".repeat(200)), escape(&"é".repeat(201)));
        assert!(escape(&"é".repeat(200)).len() <= 120);
    }
}
