//! Environment markers, such as `sys_platform == 'linux' and python_version < '3.12'` (PEP 508).

use super::normal_name;
use crate::environment::Machine;
use crate::environment::machine::minor;
use crate::{Error, Result};
use pep440_rs::{Version, VersionSpecifier, VersionSpecifiers};
use std::cell::Cell;

const DEEPEST: usize = 64;

/// What markers ask about.
#[derive(Clone)]
pub(in crate::environment) struct Markers<'a> {
    machine: &'a Machine,
    /// As in `3.12.4`.
    python: String,
    /// Normalised.
    extras: Vec<String>,
    turns_on_patch: Cell<bool>,
}

#[derive(Clone, Copy, PartialEq)]
enum Token<'a> {
    Text(&'a str),
    /// A variable, an operator or a bracket.
    Word(&'a str),
}

type Tokens<'a> = std::iter::Peekable<std::vec::IntoIter<Token<'a>>>;

impl<'a> Markers<'a> {
    /// Where the machine gives only Python's minor version, these are for its last release.
    pub fn new(machine: &'a Machine) -> Self {
        let python = machine.python.as_deref().unwrap_or("3.0");
        let python = if python == minor(python) { format!("{python}.999") } else { python.to_owned() };
        Self { machine, python, extras: Vec::new(), turns_on_patch: Cell::new(false) }
    }

    pub fn with_extras(&self, extras: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self { extras: extras.into_iter().map(|extra| normal_name(extra.as_ref())).collect(), ..self.clone() }
    }

    /// Whether another release of the machine's minor version would have got another answer so far.
    pub fn turns_on_patch(&self) -> bool {
        self.turns_on_patch.get()
    }

    /// A range that cannot be read allows all.
    pub fn has_python_in(&self, range: &str) -> bool {
        let both = range.parse::<VersionSpecifiers>().ok().zip(self.python.parse::<Version>().ok());
        both.is_none_or(|(range, python)| range.contains(&python))
    }

    /// An empty marker holds.
    pub fn hold(&self, marker: &str) -> Result<bool> {
        if marker.trim().is_empty() {
            return Ok(true);
        }
        let unreadable = || Error::usage(format!("cannot read the marker `{}`", marker.trim()));
        let holds = self.evaluate(marker).ok_or_else(unreadable)?;
        if let Some(minor) = self.machine.python.as_ref().filter(|python| **python != self.python) {
            // The answer can change only at a release that the marker names.
            for rest in marker.split(minor).skip(1) {
                let digits =
                    rest.strip_prefix('.').and_then(|rest| rest.split(|c: char| !c.is_ascii_digit()).next());
                let named: u32 = digits.and_then(|digits| digits.parse().ok()).unwrap_or(0);
                for patch in named.saturating_sub(1)..=named.saturating_add(1) {
                    let other = Self { python: format!("{minor}.{patch}"), ..self.clone() };
                    self.turns_on_patch.update(|so_far| so_far || other.evaluate(marker) != Some(holds));
                }
            }
        }
        Ok(holds)
    }

    fn evaluate(&self, marker: &str) -> Option<bool> {
        let mut tokens = tokens(marker)?.into_iter().peekable();
        self.any(&mut tokens, 0).filter(|_| tokens.peek().is_none())
    }

    fn any(&self, tokens: &mut Tokens, depth: usize) -> Option<bool> {
        let mut holds = self.all(tokens, depth)?;
        while tokens.next_if_eq(&Token::Word("or")).is_some() {
            holds |= self.all(tokens, depth)?;
        }
        Some(holds)
    }

    fn all(&self, tokens: &mut Tokens, depth: usize) -> Option<bool> {
        let mut holds = self.one(tokens, depth)?;
        while tokens.next_if_eq(&Token::Word("and")).is_some() {
            holds &= self.one(tokens, depth)?;
        }
        Some(holds)
    }

    fn one(&self, tokens: &mut Tokens, depth: usize) -> Option<bool> {
        let left = tokens.next().filter(|_| depth < DEEPEST)?;
        if left == Token::Word("(") {
            let holds = self.any(tokens, depth + 1)?;
            tokens.next_if_eq(&Token::Word(")"))?;
            return Some(holds);
        }
        let Token::Word(operator) = tokens.next()? else { return None };
        if operator == "not" {
            tokens.next_if_eq(&Token::Word("in"))?;
        }
        match (left, tokens.next()?) {
            (Token::Word("extra"), Token::Text(name)) | (Token::Text(name), Token::Word("extra")) => {
                let is_on = self.extras.contains(&normal_name(name));
                matches!(operator, "==" | "!=").then_some(is_on == (operator == "=="))
            }
            (left, right) => compare(self.value(left)?, operator, self.value(right)?),
        }
    }

    fn value<'b>(&'b self, token: Token<'b>) -> Option<&'b str> {
        let variable = match token {
            Token::Text(text) => return Some(text),
            Token::Word(word) => word.replace('.', "_"),
        };
        let is_mac = self.machine.is_mac();
        Some(match variable.as_str() {
            "python_version" => self.python.rsplit_once('.')?.0,
            "python_full_version" | "implementation_version" => &self.python,
            "os_name" => "posix",
            "sys_platform" if is_mac => "darwin",
            "sys_platform" => "linux",
            "platform_system" if is_mac => "Darwin",
            "platform_system" => "Linux",
            "platform_machine" => self.machine.processor(),
            "implementation_name" => "cpython",
            "platform_python_implementation" | "python_implementation" => "CPython",
            // No key may turn on the kernel. If that changes what is installed, the build says so.
            "platform_release" | "platform_version" => "",
            _ => return None,
        })
    }
}

/// `not` stands for `not in`.
fn compare(left: &str, operator: &str, right: &str) -> Option<bool> {
    if let Ok(version) = left.parse::<Version>()
        && let Ok(specifier) = format!("{operator}{right}").parse::<VersionSpecifier>()
    {
        return Some(specifier.contains(&version));
    }
    Some(match operator {
        "==" | "===" => left == right,
        "!=" => left != right,
        "<" => left < right,
        "<=" => left <= right,
        ">" => left > right,
        ">=" => left >= right,
        "in" => right.contains(left),
        "not" => !right.contains(left),
        _ => return None,
    })
}

fn tokens(marker: &str) -> Option<Vec<Token<'_>>> {
    let is_name = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '.';
    let is_operator = |c: char| "<>=!~".contains(c);
    let mut tokens = Vec::new();
    let mut rest = marker.trim();
    while let Some(first) = rest.chars().next() {
        if first == '\'' || first == '"' {
            let (text, after) = rest[1..].split_once(first)?;
            tokens.push(Token::Text(text));
            rest = after.trim_start();
            continue;
        }
        let after = match first {
            '(' | ')' => &rest[1..],
            _ if is_name(first) => rest.trim_start_matches(is_name),
            _ if is_operator(first) => rest.trim_start_matches(is_operator),
            _ => return None,
        };
        tokens.push(Token::Word(&rest[..rest.len() - after.len()]));
        rest = after.trim_start();
    }
    Some(tokens)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_marker_that_needs_the_patch_release_is_noticed() {
        let machine = Machine::here(Some("3.11".to_owned()));
        for (marker, turns) in [
            ("python_full_version < '3.11.5'", true),
            ("python_full_version == '3.11.4'", true),
            ("python_full_version <= '3.11'", true),
            ("python_full_version >= '3.11'", false),
            ("python_full_version == '3.11.*' or python_full_version < '3.12.4'", false),
            ("python_full_version < '3.11.5' and os_name == 'nt'", false),
        ] {
            let markers = Markers::new(&machine);
            markers.hold(marker).unwrap();
            assert_eq!(markers.turns_on_patch(), turns, "{marker}");
        }
    }

    #[test]
    fn markers_are_read_as_python_reads_them() {
        let machine =
            Machine { platform: "linux-x86_64".to_owned(), ..Machine::here(Some("3.10.4".to_owned())) };
        let markers = Markers::new(&machine).with_extras(["a-b"]);
        for (marker, holds) in [
            ("python_version > '3.9'", true),
            ("python_full_version == '3.10.*'", true),
            ("'3.11' <= python_version", false),
            ("python_version~=\"3.8\"", true),
            ("os_name == 'nt' and os_name == 'nt' or sys.platform == 'linux'", true),
            ("os_name == 'nt' and (os_name == 'nt' or sys_platform == 'linux')", false),
            ("'arm' not in platform_machine and 'x86' in platform_machine", true),
            ("extra == 'A_b' and extra != 'c'", true),
        ] {
            assert_eq!(markers.hold(marker).unwrap(), holds, "{marker}");
        }
        for broken in ["os_name", "os == 'x'", "os_name == 'x", "os_name == 'x')", "é", &"(".repeat(99_999)]
        {
            assert!(markers.hold(broken).is_err(), "{broken}");
        }
    }
}
