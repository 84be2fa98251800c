//! The submission: ids and probabilities as TSV, perhaps in the shape of a template.

use crate::Texts;
use crate::table::sheet::Sheet;
use crate::table::spelling::IdAs;
use crate::table::{cell, write};
use anyhow::{Context, Result, bail};
use std::path::Path;

pub fn write(
    path: &Path,
    template: Option<&Path>,
    id_as: Option<IdAs>,
    ids: &Texts,
    probabilities: &[f64],
) -> Result<()> {
    let Some(template) = template else {
        return write::rows(path, b'\t', &["id", "probability"], ids.len(), |row, line| {
            line.text(ids.get(row));
            line.score(probabilities[row]);
        });
    };
    let Template { name, mut columns, mut lines } = Template::read(template)?;
    let named =
        |names: &[&str]| columns.iter().position(|c| names.iter().any(|name| cell::alike(c.get(0), name)));
    let starts_with_value = columns.len() > 1 && named(&["probability", "score"]) == Some(0);
    let id = named(&["id"]).unwrap_or(usize::from(starts_with_value));
    let last_free = (0..columns.len()).rfind(|&column| column != id).unwrap_or(columns.len());
    let value = named(&["probability", "score"]).filter(|&column| column != id).unwrap_or(last_free);
    let wanted: Texts = columns[id].iter().map(cell::unguard).collect();
    let mut rows = rows_of(&wanted, ids, id_as)?;

    // The first row is a header unless it has a known id, or a number where the probability goes.
    let numbered = columns.get(value).is_some_and(|c| cell::score(c.get(0)).is_some());
    let mut header: Vec<String> = Vec::new();
    if rows[0].is_none() && !numbered {
        header.extend(columns.iter().map(|column| column.get(0).to_owned()));
        header.extend((value == columns.len()).then(|| "probability".to_owned()));
        columns.iter_mut().for_each(|column| *column = column.iter().skip(1).collect());
        rows.remove(0);
        lines.remove(0);
    }
    let shortened = id_as.map(|id_as| id_as.of_each(&columns[id]));
    if let Some((first, again)) = shortened.as_ref().unwrap_or(&columns[id]).repeated() {
        bail!(
            "{name}:{}: the id `{}` is also on line {}; give each id one row",
            lines[again],
            columns[id].get(again),
            lines[first]
        );
    }
    let found = rows.iter().enumerate().map(|(at, row)| {
        let unknown = || {
            format!(
                "{name}:{}: the table has no row `{}`; score it, list it as `undetermined`, or see `id_as`",
                lines[at],
                columns[id].get(at)
            )
        };
        row.map(|row| probabilities[row as usize]).with_context(unknown)
    });
    let found = found.collect::<Result<Vec<f64>>>()?;
    let header: Vec<&str> = header.iter().map(String::as_str).collect();
    write::rows(path, b'\t', &header, found.len(), |row, line| {
        columns.iter().take(value).for_each(|column| line.exact(column.get(row)));
        line.score(found[row]);
        columns.iter().skip(value + 1).for_each(|column| line.exact(column.get(row)));
    })
}

/// The table's row for each id of a template. Either side may hold the paths.
fn rows_of(wanted: &Texts, ids: &Texts, id_as: Option<IdAs>) -> Result<Vec<Option<u32>>> {
    let Some(id_as) = id_as else { return Ok(wanted.rows_in(ids)) };
    let (wanted, shortened) = (id_as.of_each(wanted), id_as.of_each(ids));
    // A table's ids may have been shortened already, and `a.b` must not lose its end a second time.
    let (as_they_are, mut rows) = (wanted.rows_in(ids), vec![None; wanted.len()]);
    match shortened.repeated() {
        None => rows = wanted.rows_in(&shortened),
        // The first row may be a header.
        Some(_) if as_they_are.iter().skip(1).all(Option::is_some) => {}
        Some((first, again)) => bail!(
            "`id_as` makes one id of the table's `{}` and `{}`; rename one",
            ids.get(first),
            ids.get(again)
        ),
    }
    Ok(as_they_are.into_iter().zip(rows).map(|(exact, row)| exact.or(row)).collect())
}

/// Every row of a template from its header on. There is at least one.
struct Template {
    name: String,
    columns: Vec<Texts>,
    lines: Vec<u64>,
}

impl Template {
    fn read(path: &Path) -> Result<Self> {
        let mut sheet = Sheet::open(path)?;
        let name = sheet.name.clone();
        // The last row at the top is surely data. The header is the first row as wide, with no title's gaps.
        let shape = sheet.detect(|rows| {
            let width = rows.last()?.len();
            let full = |row: &&[String]| {
                row.len() == width && row.iter().filter(|cell| !cell.is_empty()).count() > 1
            };
            let start =
                rows.iter().position(full).or_else(|| rows.iter().position(|row| row.len() == width))?;
            (width > 1 && rows[start..].iter().all(|row| row.len() == width) && start < 5)
                .then_some((start, width))
        })?;
        let (start, width) = match shape {
            Some(shape) => shape,
            None => sheet
                .detect(|rows| rows.first().map(|row| (0, row.len())))?
                .with_context(|| format!("{name} is empty"))?,
        };
        sheet.skip(start);
        let (mut columns, mut lines) = (vec![Texts::default(); width], Vec::new());
        while let Some(block) = sheet.next_block()? {
            let mut reader = block.rows();
            while let Some(row) = reader.row()? {
                let found = row.cells().count();
                if found != width {
                    bail!(
                        "{name}:{}: {found} fields where the rows above have {width}; check its separators",
                        row.line
                    );
                }
                columns.iter_mut().zip(row.cells()).for_each(|(column, text)| column.push(text));
                lines.push(row.line);
            }
        }
        Ok(Self { name, columns, lines })
    }
}
