//! What an environment takes from the machine that it is for.

use super::archives::Archives;
use serde::{Deserialize, Serialize};

/// Seals state this, so that their keys can be derived anywhere.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Machine {
    /// As in `linux-x86_64`.
    pub platform: String,
    /// Where the lock does not hold Python itself. The minor version, as in `3.12`, unless the patch release is
    /// asked for or decides a package.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub python: Option<String>,
    #[serde(default, skip_serializing_if = "Archives::is_empty")]
    pub archives: Archives,
}

pub(super) fn minor(version: &str) -> String {
    version.split('.').take(2).collect::<Vec<_>>().join(".")
}

impl Machine {
    pub fn here(python: Option<String>) -> Self {
        let platform = format!("{}-{}", std::env::consts::OS, std::env::consts::ARCH);
        Self { platform, python, archives: Archives::new() }
    }

    pub(super) fn is_mac(&self) -> bool {
        self.platform.starts_with("macos-")
    }

    /// As `uname -m` names it.
    pub(super) fn processor(&self) -> &str {
        match self.platform.split_once('-').unwrap_or_default().1 {
            "aarch64" if self.is_mac() => "arm64",
            "powerpc64" => "ppc64le",
            other => other,
        }
    }

    pub(super) fn conda_platform(&self) -> String {
        let system = if self.is_mac() { "osx" } else { "linux" };
        format!("{system}-{}", self.processor().trim_start_matches("x86_"))
    }

    /// Whether a wheel of this name could be installed. The C library's version is left to the installer.
    pub(super) fn takes_wheel(&self, file: &str) -> bool {
        let mut tags = file.trim_end_matches(".whl").rsplit('-');
        let (Some(platforms), Some(abi), Some(pythons)) = (tags.next(), tags.next(), tags.next()) else {
            return true;
        };
        let minor = |text: &str| text.parse::<u32>().ok();
        let ours = self.python.as_deref().and_then(|python| minor(python.split('.').nth(1)?));
        let fits_python = |tag: &str| match (tag.strip_prefix("py3"), tag.strip_prefix("cp3")) {
            (Some(since), _) => minor(since) <= ours,
            (_, Some(since)) if abi.contains("abi3") => minor(since) <= ours,
            (_, Some(only)) => minor(only) == ours && !abi.ends_with('t'),
            _ => false,
        };
        let fits_platform = |tag: &str| {
            let system = if self.is_mac() { "macosx" } else { "linux" };
            tag == "any"
                || tag.contains(system) && (tag.ends_with(self.processor()) || tag.ends_with("universal2"))
        };
        pythons.split('.').any(fits_python) && platforms.split('.').any(fits_platform)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_wheels_for_this_python_and_processor_count() {
        let machine =
            Machine { platform: "linux-x86_64".to_owned(), ..Machine::here(Some("3.11.2".to_owned())) };
        for (tags, fits) in [
            ("py2.py3-none-any", true),
            ("cp311-cp311-manylinux_2_17_x86_64.manylinux2014_x86_64", true),
            ("cp39-abi3-musllinux_1_2_x86_64", true),
            ("cp312-abi3-linux_x86_64", false),
            ("cp310-cp310-linux_x86_64", false),
            ("cp311-cp311-manylinux2014_aarch64", false),
            ("py3-none-macosx_10_9_x86_64", false),
            ("pp311-pypy311_pp73-linux_x86_64", false),
        ] {
            assert_eq!(machine.takes_wheel(&format!("a-1-{tags}.whl")), fits, "{tags}");
        }
    }
}
