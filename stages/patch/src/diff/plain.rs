//! What the `---` and `+++` lines of a plain `diff -u` mean to git. They name one file, and never a rename.

use super::{Change, utf8, without_first_folder};
use anyhow::{Context, Result, ensure};
use diffy::Patch;
use regex_lite::Regex;
use std::sync::LazyLock;

/// The time after a name. A mail or an editor may have turned the tab before it into spaces.
static TIME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"[\t ]+(\d{4}-\d\d-\d\d) (\d\d):(\d\d):(\d\d(?:\.\d+)?)(?: ([-+])(\d\d):?(\d\d))?\r?\n$")
        .expect("a fixed pattern")
});

/// What the files so far have shown of how the patch writes its names.
#[derive(Default)]
pub struct Names {
    /// Once a name has had no folder, git takes none from any later one.
    are_whole: bool,
}

struct Header {
    name: String,
    /// `diff -N` dates a file that is not there at the start of 1970.
    is_absent: bool,
}

impl Names {
    pub fn change<'a>(&mut self, old: &[u8], new: &[u8]) -> Result<Change<'a>> {
        let (old, new) = (Header::parse(old)?, Header::parse(new)?);
        ensure!(!old.is_null() || !new.is_null(), "both of its names are /dev/null");
        let named = if new.is_null() { &old } else { &new };
        self.are_whole |= !named.name.contains('/');
        let (old_path, mut path) = (self.path(&old.name), self.path(&named.name));
        // As in `diff -u a.py a.py.new`.
        if !old.is_null() && path.starts_with(&old_path) && (self.are_whole || old.name.contains('/')) {
            path = old_path;
        }
        let is_new = old.is_null() || old.is_absent && !new.is_null();
        let is_deleted = !is_new && (new.is_null() || new.is_absent);
        let from = (!is_new).then(|| path.clone());
        Ok(Change { from, to: (!is_deleted).then_some(path), ..Change::default() })
    }

    fn path(&self, name: &str) -> String {
        let mut path = if self.are_whole { name } else { without_first_folder(name) }.to_owned();
        while path.contains("//") {
            path = path.replace("//", "/");
        }
        path
    }
}

impl Header {
    fn parse(line: &[u8]) -> Result<Self> {
        let line = utf8(line)?;
        let time = TIME.captures(&line);
        let end = time.as_ref().and_then(|time| time.get(0)).map_or(line.len(), |time| time.start());
        let untimed = format!("{}\n", line[..end].trim_end_matches('\n'));
        let parsed = Patch::from_bytes(untimed.as_bytes())?;
        let name = utf8(parsed.original().or(parsed.modified()).context("it has no name")?)?;
        Ok(Self { name, is_absent: time.is_some_and(|time| seconds_from_1970(&time) == Some(0.0)) })
    }

    fn is_null(&self) -> bool {
        self.name == "/dev/null"
    }
}

/// `None` for a time with no zone, or on a day that cannot hold the start of 1970 in any zone.
fn seconds_from_1970(time: &regex_lite::Captures) -> Option<f64> {
    let number = |group: usize| time.get(group)?.as_str().parse::<f64>().ok();
    let day = match &time[1] {
        "1970-01-01" => 0.0,
        "1969-12-31" => -24.0,
        _ => return None,
    };
    let sign = if time.get(5)?.as_str() == "-" { -1.0 } else { 1.0 };
    let minutes = (day + number(2)?) * 60.0 + number(3)? - sign * (number(6)? * 60.0 + number(7)?);
    Some(minutes * 60.0 + number(4)?)
}
