//! conda's versions, and its ranges of them, such as `>=1.2,<2|3.*`.

use itertools::Itertools;
use std::cmp::Ordering;

/// In conda's order.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Piece {
    Dev,
    Word(String),
    Number(u128),
    Post,
}

const ZERO: Piece = Piece::Number(0);

/// The epoch, and then what lies between the dots. What follows a `+` is left out.
fn segments(version: &str) -> Option<Vec<Vec<Piece>>> {
    let (epoch, rest) = version.split_once('!').unwrap_or(("0", version));
    let release = rest.split('+').next()?.trim_end_matches('_');
    [epoch].into_iter().chain(release.split(['.', '_', '-'])).map(pieces).collect()
}

fn pieces(segment: &str) -> Option<Vec<Piece>> {
    if segment.is_empty() || !segment.chars().all(|c| c.is_ascii_alphanumeric()) {
        return None;
    }
    let mut pieces = if segment.starts_with(char::is_alphabetic) { vec![ZERO] } else { Vec::new() };
    for (is_number, run) in &segment.to_lowercase().chars().chunk_by(char::is_ascii_digit) {
        let run: String = run.collect();
        pieces.push(match &*run {
            _ if is_number => Piece::Number(run.parse().ok()?),
            "dev" => Piece::Dev,
            "post" => Piece::Post,
            _ => Piece::Word(run),
        });
    }
    Some(pieces)
}

fn compare(one: &[Vec<Piece>], other: &[Vec<Piece>]) -> Ordering {
    let orders = one.iter().zip_longest(other).flat_map(|segments| {
        let (one, other) = segments.map_any(Vec::as_slice, Vec::as_slice).or(&[], &[]);
        one.iter().zip_longest(other).map(|pieces| pieces.or(&ZERO, &ZERO)).map(|(one, other)| one.cmp(other))
    });
    orders.fold(Ordering::Equal, Ordering::then)
}

/// `1.1.1w` starts with `1.1.1`, and `1.10` does not start with `1.1`.
fn starts_with(version: &[Vec<Piece>], start: &[Vec<Piece>]) -> bool {
    let mut head = version[..start.len().min(version.len())].to_vec();
    if let Some((cut, last)) = head.get_mut(start.len() - 1).zip(start.last()) {
        cut.truncate(last.len());
    }
    compare(&head, start).is_eq()
}

/// `None` if either cannot be read.
pub(super) fn allows(range: &str, version: &str) -> Option<bool> {
    let mut any = false;
    for choice in range.split('|') {
        let clauses: Option<Vec<bool>> =
            choice.split(',').map(|clause| holds(clause.trim(), version)).collect();
        any |= !clauses?.contains(&false);
    }
    Some(any)
}

fn holds(clause: &str, version: &str) -> Option<bool> {
    let written = clause.trim_start_matches(['<', '>', '=', '!', '~']);
    let operator = &clause[..clause.len() - written.len()];
    let (is_open, bound) = (written.ends_with('*'), written.trim().trim_end_matches(['*', '.']));
    if bound.is_empty() {
        return Some(true);
    }
    let (version, bound) = (segments(version)?, segments(bound)?);
    let order = compare(&version, &bound);
    let is_match = if is_open || operator == "=" { starts_with(&version, &bound) } else { order.is_eq() };
    Some(match operator {
        "" | "=" | "==" => is_match,
        "!=" => !is_match,
        "<" => order.is_lt(),
        "<=" => order.is_le(),
        ">" if !is_open => order.is_gt(),
        ">" | ">=" => order.is_ge(),
        "~=" => order.is_ge() && starts_with(&version, &bound[..bound.len() - 1]),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_are_read_as_conda_reads_them() {
        for (range, inside, outside) in [
            ("1.1.*", "1.1.1w", "1.10"),
            ("=1.1.1", "1.1.1w", "1.1.2"),
            ("1.7", "1.7.0", "1.7.1"),
            (">=2024a", "2025b", "2023c"),
            (">=1.2, <2.0a0", "1.10", "2.0rc1"),
            ("<1|>=9e", "9f", "9d"),
            ("~=1.2", "1.9", "2.0"),
            ("!=1.*", "2", "1.5"),
            (">1.0", "1.0.post1", "1.0.dev1"),
            (">=1!1", "1!2", "3"),
        ] {
            assert_eq!(
                [inside, outside].map(|version| allows(range, version)),
                [Some(true), Some(false)],
                "{range}"
            );
        }
        assert_eq!(allows("^1", "1"), None);
    }
}
