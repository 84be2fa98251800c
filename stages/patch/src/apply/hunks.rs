//! Places the hunks of one file where `git apply` would.

use crate::diff::{Change, Hunk};
use anyhow::{Result, bail, ensure};

#[derive(Clone, Copy)]
struct Line<'a> {
    text: &'a [u8],
    /// No hunk may lie on the lines of an earlier one.
    is_patched: bool,
}

/// Whether the change was written with `-U0`, which git must be told by `--unidiff-zero`. In a patch with context
/// elsewhere, or whose command asked for it, a lone hunk with none at the start of a file replaces all of it.
fn lacks_context(change: &Change, patch_has_context: bool) -> bool {
    let could_be_whole = |hunk: &Hunk| hunk.old_start == usize::from(hunk.old_lines().next().is_some());
    let expects_context = patch_has_context || change.asked_for_context;
    let replaces_all = expects_context && matches!(&change.hunks[..], [only] if could_be_whole(only));
    !change.has_context() && !replaces_all
}

pub fn apply(before: &[u8], change: &Change, patch_has_context: bool) -> Result<Vec<u8>> {
    let lacks_context = lacks_context(change, patch_has_context);
    let mut lines: Vec<Line> =
        before.split_inclusive(|&byte| byte == b'\n').map(|text| Line { text, is_patched: false }).collect();
    for hunk in &change.hunks {
        let old: Vec<&[u8]> = hunk.old_lines().collect();
        let Some(start) = place(&lines, hunk, &old, lacks_context) else {
            let hint = match is_there_but_for_spaces(&lines, &old) {
                true => "; its lines differ from the file's in line ends or trailing spaces",
                false => "",
            };
            bail!("the hunk for line {} does not fit{hint}", hunk.old_start);
        };
        lines.splice(start..start + old.len(), hunk.new_lines().map(|text| Line { text, is_patched: true }));
    }
    ensure!(
        lines.iter().rev().skip(1).all(|line| line.text.ends_with(b"\n")),
        "it would join two lines, since it ends the file elsewhere than the source does; make it again from this source"
    );
    Ok(lines.iter().flat_map(|line| line.text).copied().collect())
}

/// The nearest place at which the hunk fits, and the later of two as near. Context that stops short shows that the
/// hunk is at the start or the end of the file, and then it may not move.
fn place(lines: &[Line], hunk: &Hunk, old: &[&[u8]], lacks_context: bool) -> Option<usize> {
    let last = lines.len().checked_sub(old.len())?;
    let at_start = hunk.old_start == 0 || hunk.old_start == 1 && !lacks_context;
    let at_end = !lacks_context && !hunk.ends_in_context();
    let fits = |&start: &usize| {
        start <= last
            && (!at_start || start == 0)
            && (!at_end || start == last)
            && lines[start..].iter().zip(old).all(|(line, text)| !line.is_patched && line.text == *text)
    };
    let stated = hunk.new_start.saturating_sub(1).min(lines.len());
    (0..=lines.len()).flat_map(|away| [Some(stated + away), stated.checked_sub(away)]).flatten().find(fits)
}

fn is_there_but_for_spaces(lines: &[Line], old: &[&[u8]]) -> bool {
    let is_near = |window: &[Line]| {
        let pairs = || window.iter().zip(old);
        pairs().all(|(line, text)| line.text.trim_ascii_end() == text.trim_ascii_end())
            && pairs().any(|(line, text)| line.text != *text)
    };
    !old.is_empty() && lines.windows(old.len()).any(is_near)
}
