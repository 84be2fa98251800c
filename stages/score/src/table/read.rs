//! From the rows of a sheet to the columns of a table.

use super::grid::Grid;
use super::marks::Marks;
use super::sheet::{Block, Sheet};
use super::spelling::{Comma, Spelling, note};
use super::{Table, Texts, cell};
use anyhow::{Result, anyhow, bail};
use rayon::prelude::*;
use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

/// What a column of the file holds.
#[derive(Clone, Debug, PartialEq)]
pub enum Role {
    Id,
    Label,
    Group,
    Split,
    Undetermined,
    Suppressed,
    Detector(String),
    Ignored,
}

impl Role {
    /// The role that `name` has in a table.
    pub fn of(name: &str) -> Self {
        match name.to_lowercase().as_str() {
            "id" => Self::Id,
            "label" => Self::Label,
            "group" => Self::Group,
            "split" => Self::Split,
            "undetermined" => Self::Undetermined,
            "suppressed" => Self::Suppressed,
            "" => Self::Ignored,
            added @ ("fused" | "probability") => Self::Detector(added.to_owned()),
            _ => Self::Detector(cell::unguard(name).to_owned()),
        }
    }
}

/// The rows of one file.
#[derive(Debug, Default)]
pub struct Rows {
    pub file: String,
    pub table: Table,
    /// The line of each row.
    pub lines: Vec<u32>,
    /// The first few distinct labels that were not the positive one.
    pub other_labels: Vec<String>,
    pub marks: Marks,
}

/// Reads the rest of `sheet`. Where no column is the id, rows are numbered from 1.
pub fn rows(mut sheet: Sheet, roles: &[Role], spelling: Spelling) -> Result<Rows> {
    let (file, file_size) = (sheet.name.clone(), sheet.size);
    let Some(first) = sheet.next_block()? else {
        return Ok(Rows { file, table: empty(roles), ..Rows::default() });
    };
    let parse = |block: &Block| match by_columns(block, roles, spelling) {
        Some(rows) => Ok(rows),
        None => by_rows(block, &file, roles, spelling),
    };
    let mut all = Rows { file: file.clone(), ..parse(&first)? };
    // Columns that grew as they went would be copied several times over.
    let times = (file_size / first.size() * 9 / 8) as usize;
    all.table.reserve_times(times);
    all.lines.reserve(all.lines.len() * times);

    let in_order = Mutex::new(InOrder { all, next: 0, early: BTreeMap::new() });
    let blocks = std::iter::from_fn(|| sheet.next_block().transpose()).enumerate();
    blocks.par_bridge().try_for_each(|(number, block)| {
        let part = block.and_then(|block| parse(&block));
        in_order.lock().unwrap_or_else(PoisonError::into_inner).add(number, part)
    })?;
    let mut all = in_order.into_inner().unwrap_or_else(PoisonError::into_inner).all;
    if spelling.comma != Some(Comma::Thousands) {
        all.marks.check_one_kind(&file)?;
    }
    if !roles.contains(&Role::Id) {
        (1..=all.lines.len()).for_each(|number| all.table.ids.push(&number.to_string()));
    }
    if let Some(id_as) = spelling.id_as {
        all.table.ids = id_as.of_each(&all.table.ids);
    }
    if let Some((first, again)) = all.table.ids.repeated() {
        let (id, first, again) = (all.table.ids.get(again), all.lines[first], all.lines[again]);
        let shortened = if spelling.id_as.is_some() { ", once `id_as` has shortened both" } else { "" };
        bail!("{file}:{again}: the id `{id}` is also on line {first}{shortened}; give each id one row");
    }
    Ok(all)
}

/// Puts together the blocks that threads finish in any order.
struct InOrder {
    all: Rows,
    next: usize,
    early: BTreeMap<usize, Result<Rows>>,
}

impl InOrder {
    /// The only error that it ever gives is that of the first faulty block.
    fn add(&mut self, number: usize, part: Result<Rows>) -> Result<()> {
        self.early.insert(number, part);
        while let Some(part) = self.early.remove(&self.next) {
            self.all.append(part?);
            self.next += 1;
        }
        Ok(())
    }
}

impl Rows {
    fn append(&mut self, part: Self) {
        self.table.append(&part.table);
        self.lines.extend(part.lines);
        part.other_labels.iter().for_each(|label| note(&mut self.other_labels, label));
        self.marks.append(part.marks);
    }
}

fn empty(roles: &[Role]) -> Table {
    let mut table = Table::default();
    for role in roles {
        match role {
            Role::Label => table.labels = Some(Vec::new()),
            Role::Group => table.groups = Some(Default::default()),
            Role::Split => table.splits = Some(Default::default()),
            Role::Undetermined => table.undetermined = Some(Vec::new()),
            Role::Suppressed => table.suppressed = Some(Vec::new()),
            Role::Detector(name) => table.detectors.extend([(name.clone(), Vec::new())]),
            Role::Id | Role::Ignored => {}
        }
    }
    table
}

/// What [`by_rows`] gives, several times as fast. `None` for a block that is at all unusual, or has any fault.
fn by_columns(block: &Block, roles: &[Role], spelling: Spelling) -> Option<Rows> {
    let mut rows = Rows { table: empty(roles), ..Rows::default() };
    block.grids(roles.len(), |grid, line| rows.add_grid(grid, line, roles, spelling))?;
    // Empty rows are to be passed over, and only a missing id tells of them here.
    roles.contains(&Role::Id).then_some(rows)
}

impl Rows {
    fn add_grid(&mut self, grid: &Grid, line: u64, roles: &[Role], spelling: Spelling) -> Option<()> {
        let Self { table, lines, other_labels, marks: Marks { point: first_point, .. }, .. } = self;
        let flag = |text: &str| if text.is_empty() { Some(None) } else { cell::flag(text).map(Some) };
        let (mut detectors, mut points) = (table.detectors.values_mut(), Vec::new());
        for (column, role) in roles.iter().enumerate() {
            let texts = grid.texts(column);
            let add_texts = |to: &mut Texts| grid.texts(column).for_each(|text| to.push(cell::unguard(text)));
            let add_flags = |to: &mut Vec<bool>| {
                grid.texts(column).try_for_each(|text| flag(text).map(|set| to.push(set == Some(true))))
            };
            match role {
                Role::Id => {
                    for text in texts {
                        table.ids.push(cell::unguard(Some(text).filter(|text| !text.is_empty())?));
                    }
                }
                Role::Group => add_texts(table.groups.as_mut()?),
                Role::Split => add_texts(table.splits.as_mut()?),
                Role::Label => {
                    let labels = table.labels.as_mut()?;
                    for text in texts {
                        labels.push(spelling.label(text, other_labels)?);
                    }
                }
                Role::Undetermined => add_flags(table.undetermined.as_mut()?)?,
                Role::Suppressed => add_flags(table.suppressed.as_mut()?)?,
                Role::Detector(_) => {
                    grid.read_scores(column, detectors.next()?)?;
                    if first_point.is_none() {
                        points.extend(grid.texts(column).position(|text| text.contains('.')));
                    }
                }
                Role::Ignored => {}
            }
        }
        *first_point = first_point.or(points.into_iter().min().map(|row| line + row as u64));
        lines.extend(line as u32..u32::try_from(line + grid.rows() as u64).ok()?);
        Some(())
    }
}

/// Reads any block, and names its first fault.
fn by_rows(block: &Block, file: &str, roles: &[Role], spelling: Spelling) -> Result<Rows> {
    let mut rows = Rows { table: empty(roles), ..Rows::default() };
    let table = &mut rows.table;
    let needed = roles.iter().rposition(|role| *role != Role::Ignored).map_or(0, |last| last + 1);
    let mut reader = block.rows();
    while let Some(row) = reader.row()? {
        let fault = |what: String| anyhow!("{file}:{}: {what}", row.line);
        let misshapen = || {
            let (found, named) = (row.cells().count(), roles.len());
            let row_names = match found == named + 1 {
                true => ". If the first is a row name from R's `write.table`, give that `row.names = FALSE`",
                false => "",
            };
            fault(format!(
                "{found} fields where {named} are named; check its separators and quotes{row_names}"
            ))
        };
        // First, since a field too many puts the others under the wrong names.
        if row.cells().skip(roles.len()).any(|extra| !extra.is_empty()) {
            return Err(misshapen());
        }
        let flag = |text: &str, column: &str| match text {
            "" => Ok(None),
            _ => cell::flag(text)
                .map(Some)
                .ok_or_else(|| fault(format!("{column} is `{text}`, not 1, 0 or empty"))),
        };
        let (mut cells, mut detector) = (row.cells(), 0);
        for role in &roles[..needed] {
            let text = cells.next().ok_or_else(misshapen)?;
            if !matches!(role, Role::Detector(_) | Role::Ignored) && text.contains('\n') {
                bail!(fault("a quote that opens above runs on to here; close it".into()));
            }
            match role {
                Role::Id if text.is_empty() => {
                    bail!(fault("the id is empty; give the row one, or remove it".into()))
                }
                Role::Id => table.ids.push(cell::unguard(text)),
                Role::Group => table.groups.get_or_insert_default().push(cell::unguard(text)),
                Role::Split => table.splits.get_or_insert_default().push(cell::unguard(text)),
                Role::Label => {
                    let label = spelling.label(text, &mut rows.other_labels);
                    let label = label.ok_or_else(|| fault(unknown_label(text, spelling)))?;
                    table.labels.get_or_insert_default().push(label);
                }
                Role::Undetermined => {
                    table
                        .undetermined
                        .get_or_insert_default()
                        .push(flag(text, "`undetermined`")? == Some(true));
                }
                Role::Suppressed => {
                    table.suppressed.get_or_insert_default().push(flag(text, "`suppressed`")? == Some(true));
                }
                Role::Detector(name) => {
                    let text_for_score = || fault(not_a_score(name, text));
                    table.detectors[detector].push(spelling.score(text).ok_or_else(text_for_score)?);
                    detector += 1;
                    rows.marks.see(row.line, text);
                }
                Role::Ignored => {}
            }
        }
        rows.lines
            .push(u32::try_from(row.line).map_err(|_| fault("a table holds at most 2³² lines".into()))?);
    }
    Ok(rows)
}

fn not_a_score(detector: &str, text: &str) -> String {
    let with_thousands = Spelling { comma: Some(Comma::Thousands), ..Spelling::default() };
    let fix = match with_thousands.score(text) {
        Some(_) => "if its commas part thousands, give `score.table` `comma = \"thousands\"`",
        None => "leave a missing score empty",
    };
    let text: String = text.chars().take(40).collect();
    format!("the score of `{detector}` is `{text}`, not a number; {fix}")
}

fn unknown_label(text: &str, spelling: Spelling) -> String {
    match spelling.positive {
        Some(positive) => format!(
            "the label `{text}` is neither `{positive}` nor one that `negative` names; correct it, or add it there"
        ),
        None => {
            format!(
                "the label is `{text}`, not 1, 0 or empty; give `score.table` the `positive` label's text"
            )
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    const NAMES: [&str; 9] = ["a", "id", "label", "", "group", "split", "undetermined", "suppressed", "b"];
    #[rustfmt::skip]
    const ODD_CELLS: [&[u8]; 31] = [
        b"", b" ", b"\r", b" 1 ", b"1,5", b"1;5", b"1\t5", b"1.2.3", b"-", b".", b"-.", b"-.5", b"5.", b"-0.0", b"--1.0",
        b"+1.5", b"1e-3", b"1.5e3", b"1.:", b"1./", b"inf", b"NaN", b"NA", b"TRUE", b"'=1", b"\"1\"", b"\"", b"\n", b"1.\xe9",
        "1.é".as_bytes(), "\u{feff}1".as_bytes(),
    ];

    fn usual_cell(name: &str, random: &mut ChaCha8Rng) -> String {
        let sign = ["", "-"].choose(random).unwrap();
        let mut digits = |most| -> String {
            (0..random.random_range(1..=most)).map(|_| random.random_range('0'..='9')).collect()
        };
        match name {
            "a" | "b" => format!("{sign}{}.{}", digits(6), digits(14)),
            "label" | "undetermined" | "suppressed" => sign.len().to_string(),
            _ => format!("x{}", digits(9)),
        }
    }

    #[test]
    fn reading_by_columns_gives_what_reading_by_rows_does() {
        let (mut random, file) = (ChaCha8Rng::seed_from_u64(2), tempfile::NamedTempFile::new().unwrap());
        let (roles, mut compared) = (NAMES.map(Role::of), 0);
        for round in 0..2_000 {
            let separator = [",", ";", "\t", " "].choose(&mut random).unwrap();
            let line_end = ["\n", "\r\n", "\r"].choose(&mut random).unwrap();
            let count = NAMES.len() * if round % 50 == 0 { 600 } else { random.random_range(1..5) };
            let usual = NAMES.iter().cycle().take(count).map(|name| usual_cell(name, &mut random).into());
            let mut cells: Vec<Vec<u8>> = usual.collect();
            let odd = round % 3;
            for _ in 0..odd {
                cells[random.random_range(0..count)] = ODD_CELLS.choose(&mut random).unwrap().to_vec();
            }
            let mut lines = vec![b"A title".to_vec(), ["id", "a"].join(separator).into()];
            lines.extend(cells.chunks(NAMES.len()).map(|row| row.join(separator.as_bytes())));
            lines.extend(vec![Vec::new(); random.random_range(0..2)]);
            let text = lines.join(line_end.as_bytes());
            std::fs::write(&file, &text).unwrap();

            let mut sheet = Sheet::open(file.path()).unwrap();
            let Ok(Some(())) = sheet.detect(|rows| (rows.get(1)? == &["id", "a"]).then_some(())) else {
                continue;
            };
            sheet.skip(2);
            let block = sheet.next_block().unwrap().unwrap();
            let spelling = Spelling { positive: (round % 4 == 0).then_some("1"), ..Spelling::default() };
            let Some(quick) = by_columns(&block, &roles, spelling) else {
                assert!(odd > 0, "{}", text.escape_ascii());
                continue;
            };
            let plain = by_rows(&block, "", &roles, spelling).unwrap();
            assert_eq!(format!("{quick:?}"), format!("{plain:?}"), "{}", text.escape_ascii());
            compared += odd.min(1);
        }
        assert!(compared > 200, "only {compared} files with odd cells were read by columns");
    }
}
