//! What `diff -r` says between the files of a patch.

use regex_lite::Regex;
use std::sync::LazyLock;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a fixed pattern")
}

static UNIFIED: LazyLock<Regex> = LazyLock::new(|| pattern(r"^diff( .*)? '?(-[a-zA-Z]*[uU]|--unified)"));
static NO_CONTEXT: LazyLock<Regex> = LazyLock::new(|| pattern(r"( -[a-zA-Z]*|U |--unified=)0+[a-zA-Z]*\b"));
static UNWRITTEN: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^((Binary files|Files|Symbolic links) .+ and .+ differ|File .+ is a .+ while file .+ is a .+)$")
});

/// Whether the line is a command such as `diff -ru a/f b/f`, and not one with `-U0`.
pub fn asks_for_context(line: &[u8]) -> bool {
    let line = String::from_utf8_lossy(line);
    UNIFIED.is_match(&line) && !NO_CONTEXT.is_match(&line)
}

/// Whether the line stands for a change that `diff` could not write as hunks.
pub fn is_unwritten_change(line: &[u8]) -> bool {
    UNWRITTEN.is_match(String::from_utf8_lossy(line).trim_end())
}
