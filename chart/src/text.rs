//! Numbers as text, and how much room text takes.

use ab_glyph::{Font, FontRef};
use std::sync::LazyLock;

/// A PNG is set in it. It is wider than the fonts of browsers, so what fits in it fits in theirs.
pub(crate) static FONT: LazyLock<FontRef<'static>> =
    LazyLock::new(|| FontRef::try_from_slice(dejavu::sans::regular()).expect("the built-in font is sound"));

/// Six significant digits, but every digit of a whole number.
pub fn number(value: f64) -> String {
    if value.fract() == 0.0 && value.abs() < 1e15 { (value + 0.0).to_string() } else { rounded(value, 6) }
}

pub(crate) fn rounded(value: f64, digits: usize) -> String {
    if value.is_infinite() {
        return if value > 0.0 { "Infinity" } else { "-Infinity" }.to_owned();
    }
    let near: f64 = format!("{value:.*e}", digits - 1).parse().unwrap_or(value);
    let is_plain = near == 0.0 || near.is_nan() || (1e-4..1e15).contains(&near.abs());
    if is_plain { (near + 0.0).to_string() } else { format!("{near:e}") }
}

/// As in "1 point" and "2 points".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub(crate) fn advance(letter: char, size: f64) -> f64 {
    let glyph = FONT.glyph_id(letter);
    let is_missing = glyph.0 == 0;
    let em = f64::from(FONT.units_per_em().unwrap_or(2048.0));
    if is_missing { size } else { f64::from(FONT.h_advance_unscaled(glyph)) / em * size }
}

pub(crate) fn width(text: &str, size: f64) -> f64 {
    text.chars().map(|letter| advance(letter, size)).sum()
}

/// Cuts the middle out, since names tend to differ at their ends.
pub(crate) fn fitted(text: &str, size: f64, room: f64) -> String {
    if width(text, size) <= room {
        return text.to_owned();
    }
    let half = (room - advance('…', size)) / 2.0;
    let take = |letters: &mut dyn Iterator<Item = char>| -> Vec<char> {
        let mut used = 0.0;
        let fits = |letter: &char| {
            used += advance(*letter, size);
            used <= half
        };
        letters.take_while(fits).collect()
    };
    let (start, end) = (take(&mut text.chars()), take(&mut text.chars().rev()));
    start.into_iter().chain(['…']).chain(end.into_iter().rev()).collect()
}

pub(crate) fn wrapped(text: &str, size: f64, room: f64) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        match lines.last_mut() {
            Some(line) if width(line, size) + advance(' ', size) + width(word, size) <= room => {
                line.push(' ');
                line.push_str(word);
            }
            _ => lines.push(fitted(word, size, room)),
        }
    }
    lines
}

/// For XML, which has no way to write most control characters.
pub(crate) fn escaped(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for letter in text.chars() {
        match letter {
            '&' => safe.push_str("&amp;"),
            '<' => safe.push_str("&lt;"),
            '>' => safe.push_str("&gt;"),
            '"' => safe.push_str("&quot;"),
            '\u{fffe}' | '\u{ffff}' => safe.push('\u{fffd}'),
            _ if letter.is_control() => safe.push('\u{fffd}'),
            _ => safe.push(letter),
        }
    }
    safe
}
