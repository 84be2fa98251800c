//! Putting data into a bash script.
//!
//! The script is first read with a hole for each placeholder, to learn the [`Place`] of each. A plain value is
//! then written as it is, because the script's text enters keys. It is quoted only where bash would take it
//! for syntax, and refused where quotes would not help.

mod commands;
mod place;
mod scanner;
#[cfg(test)]
mod tests;
mod words;

use super::ExprError;
use place::{After, Place, Quoting, Role};
use scanner::{HOLE, Scanner, is_name_byte};
use std::ops::Range;

const USE_ENV: &str = "hand it over in `env`, and write \"$NAME\" here";
const RESERVED: [&str; 17] = [
    "case", "coproc", "do", "done", "elif", "else", "esac", "fi", "for", "function", "if", "in", "select",
    "then", "time", "until", "while",
];

#[derive(Default)]
pub(super) struct Script {
    text: String,
    holes: Vec<Hole>,
}

struct Hole {
    /// In the script's text.
    at: usize,
    /// In the template, for errors.
    placeholder: Range<usize>,
    values: Vec<String>,
}

impl Script {
    pub fn code(&mut self, code: &str) {
        self.text += code;
    }

    /// Adds one word for each value. `next` is the code that follows.
    pub fn data(&mut self, values: Vec<String>, placeholder: &Range<usize>, next: &str) {
        let stands_alone = self.text.chars().next_back().is_none_or(|c| c == ' ') && next.starts_with(' ');
        // Where an empty list leaves no word, the next one takes its place, perhaps as the command.
        if !(values.is_empty() && stands_alone) {
            self.holes.push(Hole { at: self.text.len(), placeholder: placeholder.clone(), values });
            self.text.push(char::from(HOLE));
        }
    }

    pub fn finish(self) -> Result<String, ExprError> {
        if self.holes.is_empty() {
            return Ok(self.text);
        }
        let offsets: Vec<usize> = self.holes.iter().map(|hole| hole.at).collect();
        let places = Scanner::places(&self.text, &offsets);
        let (mut script, mut copied) = (String::with_capacity(self.text.len()), 0);
        for (hole, place) in self.holes.iter().zip(&places) {
            script += &self.text[copied..hole.at];
            script += &self.write(hole, place)?;
            copied = hole.at + 1;
        }
        Ok(script + &self.text[copied..])
    }

    fn write(&self, hole: &Hole, place: &Place) -> Result<String, ExprError> {
        let mut must_quote = self.joins_what_precedes(hole, place)?;
        for (role, word) in &place.roles {
            must_quote |= self.is_syntax_as(hole, role, word)?;
        }
        if must_quote && matches!(place.quoting, Quoting::Verbatim) {
            return Err(hole.refusal("bash would read this value as part of what is around it", USE_ENV));
        }
        if let Some(name) = place.plain_only.filter(|_| !hole.is_plain()) {
            let message = format!("this value has special characters, and cannot stand {name}");
            return Err(hole.refusal(&message, USE_ENV));
        }
        if must_quote && hole.values.is_empty() {
            return Ok(quote("", place));
        }
        let word = |value: &String| {
            let would_vanish = value.is_empty() && place.quoting == Quoting::Bare;
            if must_quote || would_vanish || !is_plain(value) { quote(value, place) } else { value.clone() }
        };
        Ok(hole.values.iter().map(word).collect::<Vec<_>>().join(" "))
    }

    /// Whether the value, unquoted, would run on from the text before it.
    fn joins_what_precedes(&self, hole: &Hole, place: &Place) -> Result<bool, ExprError> {
        let first = hole.values.first().map_or("", String::as_str);
        let next = self.text.as_bytes().get(hole.at + 1).copied();
        let extends_name = match first.bytes().next().or(next) {
            Some(byte) => is_name_byte(byte) || byte == HOLE,
            None => false,
        };
        match place.after {
            After::Variable => Ok(extends_name && is_plain(first)),
            After::Dollar if !is_plain(first) || !first.starts_with(['.', ',', '/', ':', '=', '+', '%']) => {
                let hint = "remove the `$`, or write `\\$` for a dollar sign";
                Err(hole.refusal("after `$`, this value would be a variable's name", hint))
            }
            After::Backslash if first.is_empty() || !is_plain(first) => {
                Err(hole.refusal("this value cannot stand after `\\`", "remove the `\\`, or double it"))
            }
            After::Escape => Err(hole.refusal("this value would be part of an escape in `$'…'`", USE_ENV)),
            _ => Ok(hole.values.is_empty() && place.quoting == Quoting::Bare && next == Some(b'#')),
        }
    }

    /// Whether the value, unquoted, would be syntax in its `word`. An error where it would be so even if quoted.
    fn is_syntax_as(&self, hole: &Hole, role: &Role, word: &Range<usize>) -> Result<bool, ExprError> {
        let filled = || self.filled(word);
        let holds = |characters: &[char]| hole.values.iter().any(|value| value.contains(characters));
        let refuse_if = |wrong: bool, message: &str, hint: &str| {
            if wrong { Err(hole.refusal(message, hint)) } else { Ok(false) }
        };
        match role {
            Role::Arithmetic => refuse_if(
                !self.is_operand(hole),
                "bash would evaluate this value as an expression",
                "give a decimal number of at most 63 bits, with spaces around it; compare text with `==`, \
                 and index by text only after `declare -A`",
            ),
            Role::Name => refuse_if(
                true,
                "this value would be part of a name in the script",
                "write the name out, or set a variable for a command with `env NAME=VALUE COMMAND`",
            ),
            Role::Assigned => refuse_if(
                hole.values.len() > 1,
                "the second item of this list would run as a command",
                "put it in double quotes, or in `(…)` for an array",
            ),
            Role::Duplicated => refuse_if(
                filled().bytes().all(|byte| byte.is_ascii_digit() || b"-'\"".contains(&byte)),
                "this value would be a file descriptor",
                "write the descriptor out, or use `&>` for a file",
            ),
            Role::BeforeRedirection => Ok(filled().rsplit(' ').next().is_some_and(is_descriptor)),
            Role::Command => Ok(filled().split(' ').next().is_some_and(is_command_syntax)),
            Role::Tested => Ok(filled().split(' ').any(is_test_operator)),
            Role::Regex => Ok(holds(&['.', '+'])),
            Role::InBraces => {
                let written = &self.text[word.clone()];
                let makes_range =
                    !written.contains(',') && !written.contains("..") && filled().contains("..");
                Ok(holds(&[',']) || makes_range)
            }
            Role::Pattern(operator) => {
                let first = hole.values.first().map_or("", String::as_str);
                let extends_operator = hole.at == word.start && first.starts_with([*operator, '%']);
                Ok(extends_operator && *operator != '#' || *operator == '/' && holds(&['/']))
            }
            Role::Key => refuse_if(
                matches!(filled().trim_matches(['[', ']', '"']), "" | "@") || !hole.is_plain(),
                "this value cannot stand as an array's key",
                USE_ENV,
            ),
            Role::Element => Ok(false),
            Role::CasePattern => Ok(filled() == "esac"),
            Role::DocumentLine(end) => Ok(filled().trim_start_matches('\t') == end),
        }
    }

    /// Whether arithmetic would read the value as the number that it is.
    fn is_operand(&self, hole: &Hole) -> bool {
        let [value] = &hole.values[..] else { return false };
        let before = &self.text[..hole.at];
        if before.strip_suffix("0x").or(before.strip_suffix("16#")).is_some_and(|rest| !ends_in_name(rest)) {
            return value.bytes().all(|byte| byte.is_ascii_hexdigit())
                && i64::from_str_radix(value, 16).is_ok();
        }
        let digits = value.strip_prefix('-').unwrap_or(value);
        // `${a:-1}` is a default, and `a--1` a decrement.
        let changes_operator = digits != value
            && (before.ends_with(':') && !before.ends_with(" :")
                || before.strip_suffix('-').is_some_and(ends_in_name));
        if !digits.starts_with(|c: char| c.is_ascii_digit()) || ends_in_name(before) || changes_operator {
            return false;
        }
        if digits.bytes().all(|byte| byte.is_ascii_digit()) {
            // After a digit or `10#`, a leading zero does not make it octal.
            let continues = before.ends_with(|c: char| c == '#' || c.is_ascii_digit());
            let is_octal = digits.len() > 1 && digits.starts_with('0') && !continues;
            return !is_octal && value.parse::<i64>().is_ok();
        }
        // Bash itself reports that it has no floats.
        value.parse::<f64>().is_ok()
    }

    /// A stretch of the script with its plain values in it. Any other is quoted, and shows as `''`.
    fn filled(&self, stretch: &Range<usize>) -> String {
        let first = self.holes.partition_point(|hole| hole.at < stretch.start);
        let (mut text, mut copied) = (String::new(), stretch.start);
        for hole in self.holes[first..].iter().take_while(|hole| hole.at < stretch.end) {
            let words: Vec<&str> =
                hole.values.iter().map(|value| if is_plain(value) { value } else { "''" }).collect();
            text += &self.text[copied..hole.at];
            text += &words.join(" ");
            copied = hole.at + 1;
        }
        text + &self.text[copied..stretch.end]
    }
}

impl Hole {
    fn is_plain(&self) -> bool {
        self.values.iter().all(|value| is_plain(value))
    }

    fn refusal(&self, message: &str, hint: &str) -> ExprError {
        ExprError::new(&self.placeholder, message).hint(hint)
    }
}

fn is_plain(value: &str) -> bool {
    value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.,/:=+@%".contains(&byte))
}

fn quote(value: &str, place: &Place) -> String {
    // Bash 5.2 misreads `\'` in an array inside `$(…)`, which would leave the rest of the value unquoted.
    let is_element = place.roles.iter().any(|(role, _)| matches!(role, Role::Element));
    let apostrophe = if is_element && place.is_substituted { r#"'"'"'"# } else { r"'\''" };
    let escaped = value.replace('\'', apostrophe);
    match place.quoting {
        Quoting::Bare => format!("'{escaped}'"),
        Quoting::Single => escaped,
        Quoting::Double => format!("\"'{escaped}'\""),
        Quoting::Comment | Quoting::Verbatim => value.replace('\n', " "),
    }
}

fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit()) && text.bytes().all(is_name_byte)
}

/// Whether `text` ends in a name, which a digit would extend.
fn ends_in_name(text: &str) -> bool {
    let token = text.bytes().rev().take_while(|&byte| is_name_byte(byte));
    token.last().is_some_and(|first| !first.is_ascii_digit())
}

/// As in `2>` and `{name}>`.
fn is_descriptor(word: &str) -> bool {
    let variable = word.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
    !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_digit()) || variable.is_some_and(is_name)
}

/// Whether a command's first word would be a keyword or an assignment.
fn is_command_syntax(word: &str) -> bool {
    let target = word.split_once('=').map(|(target, _)| target.split(['[', '+']).next().unwrap_or(target));
    RESERVED.contains(&word) || target.is_some_and(is_name)
}

fn is_test_operator(word: &str) -> bool {
    place::is_unary_test(word) || place::is_binary_test(word)
}
