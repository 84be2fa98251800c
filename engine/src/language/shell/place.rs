//! What bash makes of the place where a placeholder stands.

use std::ops::Range;

#[derive(Clone)]
pub(super) struct Place {
    pub quoting: Quoting,
    pub after: After,
    /// The name of a construct around it in which quotes do not simply quote.
    pub plain_only: Option<&'static str>,
    /// Each with the word, or the line, that has that role.
    pub roles: Vec<(Role, Range<usize>)>,
    /// How many commands it is nested in. The role of a word does not reach into a `$(…)` in it.
    pub level: usize,
    /// Whether it is in `$(…)` or `<(…)`.
    pub is_substituted: bool,
}

impl Place {
    /// Where the script could not be followed, only a number is safe.
    pub fn unknown() -> Self {
        Self {
            quoting: Quoting::Verbatim,
            after: After::Other,
            plain_only: Some("in a script this intricate"),
            roles: vec![(Role::Arithmetic, 0..0)],
            level: usize::MAX,
            is_substituted: false,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Quoting {
    Bare,
    Single,
    Double,
    Comment,
    /// No quotes can be added: in a here-document, `${…}`, `$'…'` or arithmetic.
    Verbatim,
}

/// What stands right before it.
#[derive(Clone, Copy)]
pub(super) enum After {
    Other,
    Dollar,
    /// `$name`.
    Variable,
    Backslash,
    /// An unfinished escape in `$'…'`.
    Escape,
}

#[derive(Clone)]
pub(super) enum Role {
    /// In `$((…))`, an array's index, an operand of `-eq`, and the like.
    Arithmetic,
    /// Of a variable, or the word that ends a here-document.
    Name,
    /// The right side of `name=`.
    Assigned,
    /// The word after `>&` or `<&`.
    Duplicated,
    /// A word that touches the `<` or `>` after it.
    BeforeRedirection,
    /// A command's first word.
    Command,
    CasePattern,
    /// In `name=(…)`.
    Element,
    /// In `[[ ]]`, where an operator could stand.
    Tested,
    /// Unquoted, after `=~`.
    Regex,
    /// Unquoted, between `{` and `}` in one word.
    InBraces,
    /// After this operator in `${name…}`.
    Pattern(char),
    /// The key of an associative array.
    Key,
    /// In a here-document that ends with this word.
    DocumentLine(String),
}

pub(super) fn is_unary_test(word: &str) -> bool {
    matches!(word.as_bytes(), [b'-', letter] if b"abcdefghknoprstuvwxzGLNORS".contains(letter))
}

pub(super) fn is_arithmetic_test(word: &str) -> bool {
    matches!(word, "-eq" | "-ne" | "-lt" | "-le" | "-gt" | "-ge")
}

pub(super) fn is_binary_test(word: &str) -> bool {
    is_arithmetic_test(word) || matches!(word, "=" | "==" | "!=" | "=~" | "-nt" | "-ot" | "-ef")
}
