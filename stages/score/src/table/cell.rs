//! What one cell's text means.

use std::borrow::Cow;

#[inline]
fn runs_as_formula(text: &str) -> bool {
    if text.as_bytes().first().is_none_or(u8::is_ascii_alphanumeric) {
        return false;
    }
    // Text that already has apostrophes gains one more, so that reading gives back exactly what was written.
    let text = text.trim_start_matches('\'');
    text.starts_with(['=', '@']) || (text.starts_with(['+', '-']) && text.contains(['(', '|']))
}

/// Puts an apostrophe before text that a spreadsheet would run.
#[inline]
pub fn guard(text: &str) -> Cow<'_, str> {
    if runs_as_formula(text) { format!("'{text}").into() } else { text.into() }
}

/// Undoes [`guard`].
#[inline]
pub fn unguard(text: &str) -> &str {
    text.strip_prefix('\'').filter(|rest| runs_as_formula(rest)).unwrap_or(text)
}

/// A score, or NaN where it is missing. `None` for text.
pub fn score(text: &str) -> Option<f64> {
    score_without_comma(text).or_else(|| score_without_comma(&text.replacen(',', ".", 1)))
}

pub fn score_without_comma(text: &str) -> Option<f64> {
    if text.is_empty() {
        return Some(f64::NAN);
    }
    text.parse().ok().map(|value: f64| if value.is_finite() { value } else { f64::NAN })
}

/// A missing value, as R, pandas and spreadsheets write it.
pub fn is_na(text: &str) -> bool {
    ["NA", "N/A", "#N/A", "<NA>"].iter().any(|spelling| spelling.eq_ignore_ascii_case(text))
}

/// Whether `text` is a whole number with commas between its thousands, such as `-12,500`.
pub fn has_thousands(text: &str) -> bool {
    let is_digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
    let Some((first, rest)) = text.strip_prefix(['-', '+']).unwrap_or(text).split_once(',') else {
        return false;
    };
    (1..=3).contains(&first.len())
        && is_digits(first)
        && !first.starts_with('0')
        && rest.split(',').all(|part| part.len() == 3 && is_digits(part))
}

/// Whether two labels differ only in letter case, or in how they spell 1 or 0.
pub fn same_label(a: &str, b: &str) -> bool {
    alike(a, b) || flag(b).is_some_and(|set| flag(a) == Some(set))
}

/// 1 or 0, as programs and spreadsheets write them.
#[inline]
pub fn flag(text: &str) -> Option<bool> {
    if let [digit @ (b'0' | b'1')] = text.as_bytes() {
        return Some(*digit == b'1');
    }
    let any = |spellings: [&str; 3]| spellings.iter().any(|s| s.eq_ignore_ascii_case(text));
    any(["1.0", "1,0", "true"]).then_some(true).or_else(|| any(["0.0", "0,0", "false"]).then_some(false))
}

/// Whether two names or labels differ only in letter case.
pub fn alike(a: &str, b: &str) -> bool {
    if a.is_ascii() && b.is_ascii() {
        a.eq_ignore_ascii_case(b)
    } else {
        a.to_lowercase() == b.to_lowercase()
    }
}

/// Appends the shortest text that reads back as `value`, or nothing where it is missing.
#[inline]
pub fn write_score(text: &mut Vec<u8>, value: f64) {
    if value.is_finite() {
        serde_json::to_writer(text, &value).expect("memory takes any number");
    }
}
