//! Finds the files and hunks of a patch where `git apply` finds them.
//!
//! `diffy` reads the names in the headers. Its reader of whole patches passes over changes that git applies: a plain
//! diff beside one of git's, and all before the `---` of a mail.

use super::{Change, Hunk, plain, remarks};
use anyhow::{Context, Result, bail, ensure};
use diffy::Line;
use diffy::patch_set::{ParseOptions, PatchSet};

/// How the lines that may follow `diff --git` start.
const GIT_HEADERS: [&str; 13] = [
    "--- ",
    "+++ ",
    "old mode ",
    "new mode ",
    "deleted file mode ",
    "new file mode ",
    "copy from ",
    "copy to ",
    "rename from ",
    "rename to ",
    "similarity index ",
    "dissimilarity index ",
    "index ",
];

pub fn parse(bytes: &[u8]) -> Result<Vec<Change<'_>>> {
    ensure!(!bytes.trim_ascii().is_empty(), "it is empty");
    ensure!(
        !bytes.starts_with(b"\xff\xfe") && !bytes.starts_with(b"\xfe\xff"),
        "it is saved as UTF-16; write it with `git diff --output=FILE`"
    );
    let mut reader = Reader { lines: bytes.split_inclusive(|&byte| byte == b'\n').collect(), next: 0 };
    let (mut changes, mut names) = (Vec::new(), plain::Names::default());
    while reader.next < reader.lines.len() {
        let number = reader.next + 1;
        if reader.sees(0, "diff --git ") {
            changes.push(reader.git_file().with_context(|| format!("in the file at line {number}"))?);
        } else if reader.sees(0, "--- ") && reader.sees(1, "+++ ") && reader.sees(2, "@@ -") {
            let change = reader.plain_file(&mut names);
            changes.push(change.with_context(|| format!("in the file at line {number}"))?);
        } else if reader.sees(0, "@@ -") {
            bail!("the hunk at line {number} follows neither a file's headers nor the end of another hunk");
        } else {
            let line = reader.take();
            ensure!(
                !remarks::is_unwritten_change(line),
                "line {number} names a change that it does not hold (`{}`); leave binary files out, and write links with `git diff`",
                String::from_utf8_lossy(line).trim_end()
            );
        }
    }
    ensure!(
        !changes.is_empty() || !bytes.contains(&0x1b),
        "it holds a terminal's colour codes; write it with `--color=never`"
    );
    ensure!(!changes.is_empty(), "it changes no file; write it with `git diff` or `diff -u`");
    Ok(changes)
}

struct Reader<'a> {
    lines: Vec<&'a [u8]>,
    next: usize,
}

/// One side of a hunk's header, such as `12,3`.
struct Range {
    start: usize,
    length: usize,
}

impl Range {
    fn parse(text: &[u8]) -> Option<Self> {
        let text = std::str::from_utf8(text).ok()?;
        let (start, length) = text.split_once(',').unwrap_or((text, "1"));
        Some(Self { start: start.parse().ok()?, length: length.parse().ok()? })
    }
}

fn ranges(header: &[u8]) -> Option<[Range; 2]> {
    let mut words = header.split(|&byte| byte == b' ').skip(1);
    let old = Range::parse(words.next()?.strip_prefix(b"-")?)?;
    let new = Range::parse(words.next()?.strip_prefix(b"+")?)?;
    words.next()?.starts_with(b"@@").then_some([old, new])
}

impl<'a> Reader<'a> {
    fn sees(&self, ahead: usize, start: &str) -> bool {
        self.lines.get(self.next + ahead).is_some_and(|line| line.starts_with(start.as_bytes()))
    }

    fn take(&mut self) -> &'a [u8] {
        self.next += 1;
        self.lines.get(self.next - 1).copied().unwrap_or_default()
    }

    fn git_file(&mut self) -> Result<Change<'a>> {
        let mut headers = vec![self.take()];
        while GIT_HEADERS.iter().any(|start| self.sees(0, start)) {
            let line = self.take();
            headers.push(line);
            if line.starts_with(b"+++ ") {
                break;
            }
        }
        let text = headers.concat();
        let file =
            PatchSet::parse_bytes(&text, ParseOptions::gitdiff()).next().context("it has no name")??;
        let mut change = Change::from_headers(&file)?;
        change.is_binary = self.sees(0, "GIT binary patch") || self.sees(0, "Binary files ");
        self.next += usize::from(change.is_binary);
        change.hunks = self.hunks()?;

        let says = |start: &str| headers.iter().any(|line| line.starts_with(start.as_bytes()));
        ensure!(!says("new file mode ") || change.from.is_none(), "a new file needs `--- /dev/null`");
        ensure!(!says("deleted file mode ") || change.to.is_none(), "a deleted file needs `+++ /dev/null`");
        ensure!(
            change.is_binary || !change.hunks.is_empty() || change.from != change.to || change.mode.is_some(),
            "no hunk follows its headers; the patch may have been cut short"
        );
        Ok(change)
    }

    fn plain_file(&mut self, names: &mut plain::Names) -> Result<Change<'a>> {
        let above = self.lines[..self.next].last().copied();
        let (old, new) = (self.take(), self.take());
        let mut change = names.change(old, new)?;
        change.asked_for_context = above.is_some_and(remarks::asks_for_context);
        change.hunks = self.hunks()?;
        change.may_create = matches!(&change.hunks[..], [only] if only.old_lines().next().is_none());
        Ok(change)
    }

    fn hunks(&mut self) -> Result<Vec<Hunk<'a>>> {
        let mut hunks = Vec::new();
        while self.sees(0, "@@ -") {
            let number = self.next + 1;
            hunks.push(self.hunk().with_context(|| format!("the hunk at line {number} is corrupt"))?);
        }
        Ok(hunks)
    }

    fn hunk(&mut self) -> Result<Hunk<'a>> {
        let [old, new] = ranges(self.take()).context("its header is not like `@@ -1,3 +1,4 @@`")?;
        let (mut old_count, mut new_count, mut lines) = (0, 0, Vec::new());
        while old_count < old.length || new_count < new.length {
            let (whole, number) = (self.take(), self.next);
            ensure!(!whole.is_empty(), "the patch ends before all the lines that its header counts");
            ensure!(whole.ends_with(b"\n"), "line {number} has no line end; add one if the line is whole");
            // Editors trim the space from an empty line of context.
            let (sign, mut text) = if whole == b"\n" { (b' ', whole) } else { (whole[0], &whole[1..]) };
            // "\ No newline at end of file", in any language.
            if self.sees(0, "\\ ") {
                self.next += 1;
                text = text.strip_suffix(b"\n").unwrap_or(text);
            }
            lines.push(match sign {
                b' ' => Line::Context(text),
                b'-' => Line::Delete(text),
                b'+' => Line::Insert(text),
                _ => bail!("its header counts line {number}, which does not start with a space, `-` or `+`"),
            });
            old_count += usize::from(sign != b'+');
            new_count += usize::from(sign != b'-');
            ensure!(
                old_count <= old.length && new_count <= new.length,
                "line {number} is one more than its header counts"
            );
        }
        ensure!(lines.iter().any(|line| !matches!(line, Line::Context(_))), "it changes no line");
        Ok(Hunk { old_start: old.start, new_start: new.start, lines })
    }
}
