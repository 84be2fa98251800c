//! References: `NAME[AXIS=VALUE,…].OUTPUT/PATH`, of which only the name is required.

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Reference {
    pub name: String,
    pub cell: Vec<(String, String)>,
    pub output: Option<String>,
    /// Normalised, and empty for the whole.
    pub path: String,
}

/// A matrix value as it stands in brackets: as JSON where it could be misread.
pub(crate) fn quote_cell_value(value: String) -> String {
    let plain = !value.contains([',', '[', ']', '"']) && value.trim() == value;
    if plain { value } else { serde_json::Value::from(value).to_string() }
}

impl Reference {
    pub fn parse(text: &str) -> Result<Self, String> {
        let (name, mut rest) = text.split_at(text.find(['[', '.', '/']).unwrap_or(text.len()));
        let mut reference = Self { name: name.to_owned(), ..Self::default() };
        if name.is_empty() {
            return Err("a reference starts with the name of a source or a stage".to_owned());
        }
        if let Some(inside) = rest.strip_prefix('[') {
            rest = reference.read_cell(inside).ok_or("a cell is written `[axis=value,axis=value]`")?;
        }
        let (output, path) = rest.split_once('/').unwrap_or((rest, ""));
        if !output.is_empty() {
            reference.output =
                Some(output.strip_prefix('.').ok_or("expected `.` and an output's name")?.to_owned());
        }
        if path.is_empty() {
            return Ok(reference);
        }
        let steps: Vec<&str> = path.split('/').filter(|step| !matches!(*step, "" | ".")).collect();
        if steps.contains(&"..") {
            return Err("a path in a reference cannot hold `..`".to_owned());
        }
        reference.path = steps.join("/");
        Ok(reference)
    }

    /// Reads up to the closing bracket, and gives what follows it.
    fn read_cell<'a>(&mut self, mut rest: &'a str) -> Option<&'a str> {
        loop {
            let (axis, after) = rest.split_once('=')?;
            let mut value = String::new();
            rest = after;
            loop {
                let (bare, after) = rest.split_at(rest.find([',', ']', '"'])?);
                value += bare.trim();
                rest = after;
                if !after.starts_with('"') {
                    break;
                }
                let mut quoted = serde_json::Deserializer::from_str(after).into_iter::<String>();
                value += &quoted.next()?.ok()?;
                rest = &after[quoted.byte_offset()..];
            }
            self.cell.push((axis.trim().to_owned(), value));
            match rest.split_at(1) {
                ("]", after) => return Some(after),
                (_, after) => rest = after,
            }
        }
    }
}
