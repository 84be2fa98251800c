//! One requirement, such as `requests[socks]>=2; python_version < '3.12'` (PEP 508).

use crate::{Error, Result};
use itertools::Itertools;
use pep440_rs::{Operator, VersionSpecifiers};

#[derive(Debug)]
pub(in crate::environment) struct Requirement {
    pub name: String,
    /// Sorted.
    pub extras: Vec<String>,
    pub versions: VersionSpecifiers,
    pub url: Option<String>,
    pub marker: String,
}

/// The one spelling of a package, an extra or a group.
pub(in crate::environment) fn normal_name(name: &str) -> String {
    name.trim().to_lowercase().split(['-', '_', '.']).filter(|word| !word.is_empty()).join("-")
}

impl Requirement {
    pub fn parse(text: &str) -> Result<Self> {
        Self::read(text.trim()).ok_or_else(|| Error::usage(format!("cannot read the requirement `{text}`")))
    }

    fn read(text: &str) -> Option<Self> {
        let rest = text.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || "-_.".contains(c));
        let name = Some(normal_name(&text[..text.len() - rest.len()])).filter(|name| !name.is_empty())?;
        let (extras, rest) = match rest.trim_start().strip_prefix('[') {
            Some(inside) => inside.split_once(']')?,
            None => ("", rest),
        };
        let extras = extras.split(',').map(normal_name).filter(|extra| !extra.is_empty()).sorted().collect();
        let (wanted, marker) = rest.split_once(';').unwrap_or((rest, ""));
        let url = wanted.trim().strip_prefix('@').map(|url| url.trim().to_owned());
        let versions = if url.is_some() { "" } else { wanted.trim_matches([' ', '\t', '(', ')', ',']) };
        Some(Self { name, extras, versions: versions.parse().ok()?, url, marker: marker.trim().to_owned() })
    }

    /// The one version that it allows, with three numbers unless it needs more: `2.1` and `2.1.0.0` are `2.1.0`.
    pub fn pin(&self) -> Option<String> {
        let exact =
            self.versions.iter().find(|v| matches!(v.operator(), Operator::Equal | Operator::ExactEqual));
        let version = exact?.version();
        let mut numbers = version.release().to_vec();
        numbers.resize(numbers.iter().rposition(|number| *number != 0).map_or(0, |last| last + 1).max(3), 0);
        Some(version.clone().with_release(numbers).to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_requirement_is_taken_apart() {
        let read = Requirement::parse("My_Lib [b, A] (==1.0) ; os_name == 'nt'").unwrap();
        assert_eq!(
            (&*read.name, read.extras.join(","), read.pin()),
            ("my-lib", "a,b".into(), Some("1.0.0".into()))
        );
        assert_eq!(read.marker, "os_name == 'nt'");
        assert_eq!(Requirement::parse("a @ file:///a.whl").unwrap().url.unwrap(), "file:///a.whl");
        for loose in ["a", "a>=1", "a==1.*", "a~=1.0"] {
            assert_eq!(Requirement::parse(loose).unwrap().pin(), None, "{loose}");
        }
        for broken in ["", "==1", "a[b", "a=1", "a b"] {
            assert!(Requirement::parse(broken).is_err(), "{broken}");
        }
    }
}
