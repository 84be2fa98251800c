//! Keeping users' text from being taken for a terminal's commands, or for markup.

use std::borrow::Cow;
use std::fmt::Write;

/// Whether it could move the cursor, change colours, or reorder the text around it.
fn is_control(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The escapes are JSON's, so that a JSON document keeps its meaning.
fn controls(text: &str, keep_lines: bool) -> Cow<'_, str> {
    let (mut escaped, mut copied) = (String::new(), 0);
    for (at, control) in text.match_indices(|c| !matches!(c, ' '..='~' | '\t') && is_control(c)) {
        if keep_lines && (control == "\n" || text[at..].starts_with("\r\n")) {
            continue;
        }
        escaped += &text[copied..at];
        match control {
            "\n" => escaped += "\\n",
            "\r" => escaped += "\\r",
            _ => control.chars().for_each(|c| _ = write!(escaped, "\\u{:04x}", u32::from(c))),
        }
        copied = at + control.len();
    }
    if copied == 0 { Cow::Borrowed(text) } else { Cow::Owned(escaped + &text[copied..]) }
}

/// Escapes every control character but tabs and line ends.
pub fn terminal(text: &str) -> Cow<'_, str> {
    controls(text, true)
}

/// Escapes line ends too, so that a name or a note cannot pass for a line of ours.
pub fn one_line(text: &str) -> Cow<'_, str> {
    controls(text, false)
}

/// Writes a character as an entity where `is_markup` says so, given the text before and after it.
fn entities(text: &str, is_markup: impl Fn(&str, char, &str) -> bool) -> String {
    let text = one_line(text);
    let mut escaped = String::new();
    for (at, c) in text.char_indices() {
        if matches!(c, '\u{fffe}' | '\u{ffff}') {
            // XML has no way to write these.
            escaped.push(char::REPLACEMENT_CHARACTER);
        } else if is_markup(&text[..at], c, &text[at + c.len_utf8()..]) {
            escaped += &format!("&#{};", u32::from(c));
        } else {
            escaped.push(c);
        }
    }
    escaped
}

pub fn xml(text: &str) -> String {
    entities(text, |_, c, _| "&<>\"'".contains(c))
}

/// For running text in LaTeX, with any font encoding.
pub fn latex(text: &str) -> String {
    let mut escaped = String::new();
    for c in one_line(text).chars() {
        match c {
            '&' | '%' | '$' | '#' | '_' | '{' | '}' => escaped.extend(['\\', c]),
            '\\' => escaped += "\\textbackslash{}",
            '~' => escaped += "\\textasciitilde{}",
            '^' => escaped += "\\textasciicircum{}",
            '<' => escaped += "\\textless{}",
            '>' => escaped += "\\textgreater{}",
            '|' => escaped += "\\textbar{}",
            // The end of the row before would take it for an argument.
            '[' | '*' if escaped.is_empty() => escaped.extend(['{', c, '}']),
            _ => escaped.push(c),
        }
    }
    escaped
}

/// For a heading, a table's cell, or the whole of a list item or a quotation.
pub fn markdown(text: &str) -> String {
    entities(text, |before, c, after| match c {
        '&' | '<' | '>' | '|' | '`' | '*' | '[' | ']' | '\\' | '~' | '$' | '#' => true,
        // Emphasis cannot begin or end inside a word.
        '_' => !(before.ends_with(char::is_alphanumeric) && after.starts_with(char::is_alphanumeric)),
        // A list, a rule or a block of code.
        '-' | '+' | ' ' | '\t' => before.is_empty(),
        '.' | ')' if (1..10).contains(&before.len()) && before.bytes().all(|b| b.is_ascii_digit()) => {
            !after.starts_with(char::is_alphanumeric)
        }
        // A bare link.
        '.' => before.ends_with("www"),
        ':' => after.starts_with("//"),
        _ => false,
    })
}
