//! The files that `params_from` names: reading them, and handing them on to a task.

use super::{Data, Item, ManifestError, Reader, Texts};
use crate::language::{TOO_LARGE, Table, Value, suggest};
use crate::yaml::{self, Keep, Node};
use std::path::Path;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Format {
    Yaml,
    Json,
    Toml,
}

impl Format {
    pub fn of(path: &Path) -> Result<Self, String> {
        match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("yaml" | "yml") => Ok(Self::Yaml),
            Some("json") => Ok(Self::Json),
            Some("toml") => Ok(Self::Toml),
            _ => Err("its name must end in .yaml, .yml, .json or .toml".to_owned()),
        }
    }
}

/// How YAML is read and handed on. A seal does not say which it was made with, so both are tried.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum YamlReading {
    Current,
    /// `07` is a float, and no spelling is kept.
    FirstReleased,
}

pub(crate) struct ParamsFile {
    /// As `params_from` has it.
    name: String,
    /// The table of parameters that holds its keys, unless they are at the top.
    under: Option<String>,
    format: Format,
    pub text: String,
    written: Value,
    /// For YAML.
    spelled: Option<Node>,
    /// `written`, after all that overrides it.
    current: Value,
}

impl ParamsFile {
    /// Reads one entry of `params_from`, and gives the parameters that it adds.
    pub(super) fn read(
        reader: &mut Reader,
        texts: &mut Texts,
        entry: &Item,
    ) -> Result<(Self, Item), ManifestError> {
        let (named, under) = match entry.data {
            Data::Table(_) => {
                let named = entry.only(&["file", "under"])?.get("file");
                let under = entry.get("under").map(Item::raw).transpose()?;
                (named.ok_or_else(|| entry.error("this needs a `file`"))?, under.map(str::to_owned))
            }
            _ => (entry, None),
        };
        let name = named.raw()?.to_owned();
        let path = reader.beside(texts.file(named.span.file), &name);
        let path = reader.locate_data(&path);
        let text = reader.read(&path).map_err(|message| named.error(message))?;
        let file = texts.add(path.clone(), text.clone());
        let unreadable = |message: String| named.error(format!("cannot read {}: {message}", path.display()));
        let checked = |value: Result<Value, String>| {
            let value = value.map_err(unreadable)?;
            if let Some(huge) = value.find_huge() {
                return Err(unreadable(format!("{huge}: {TOO_LARGE}")));
            }
            match value {
                Value::Null => Ok(Item::from_value(&Value::table(Table::default()), named.span)),
                table @ Value::Table(_) => Ok(Item::from_value(&table, named.span)),
                other => Err(named.expected("a file that holds a table", &other)),
            }
        };
        let (format, mut spelled) = (Format::of(&path).map_err(unreadable)?, None);
        let item = match (format, reader.yaml) {
            (Format::Toml, _) => Item::parse(file, &text)?,
            (Format::Json, _) => checked(Value::parse_json_settings(text.as_bytes()))?,
            (Format::Yaml, YamlReading::FirstReleased) => checked(yaml::read_as_first_released(&text))?,
            (Format::Yaml, YamlReading::Current) => {
                checked(Ok(spelled.insert(yaml::read(&text).map_err(unreadable)?).value()))?
            }
        };
        let written = item.literal();
        let item = match &under {
            Some(under) => {
                let table = Table::from_iter([(under.clone(), written.clone())]);
                Item::from_value(&Value::table(table), named.span)
            }
            None => item,
        };
        Ok((Self { name, under, format, text, current: written.clone(), written, spelled }, item))
    }

    /// Rejects two files that both fill the table which `under` gives to one. Each would be handed on with the
    /// other's values.
    pub(super) fn check_apart(&self, other: &Self, entry: &Item) -> Result<(), ManifestError> {
        for (owner, intruder) in [(self, other), (other, self)] {
            let Some(table) = &owner.under else { continue };
            let fills_it = match &intruder.under {
                Some(its_own) => its_own == table && intruder.name != owner.name,
                None => field(&intruder.written, table).is_some(),
            };
            if fills_it {
                return Err(entry.error(format!(
                    "`params.{table}` holds the keys of {}, and {} defines it too; give {0} another `under`, \
                     and change the references to it",
                    owner.name, intruder.name
                )));
            }
        }
        Ok(())
    }

    /// Takes on what overrides it. `defaults` are the parameters before a profile or `--set`.
    pub(super) fn update(&mut self, defaults: &Value, params: &Value) {
        let own = |all| self.under.as_ref().map_or(Some(all), |under| field(all, under));
        if let Some(now) = own(params) {
            self.current = overridden(&self.written, own(defaults), now);
        }
    }

    pub fn find<'a>(files: &'a [Self], name: &str) -> Result<&'a Self, (String, String)> {
        match files.iter().filter(|file| file.name == name).collect::<Vec<_>>()[..] {
            [file] => Ok(file),
            [] => Err((
                format!("`params_from` does not name `{name}`"),
                suggest(name, files.iter().map(|file| &file.name)),
            )),
            _ => {
                Err((format!("`params_from` names `{name}` twice"), "give each a name of its own".to_owned()))
            }
        }
    }

    /// Its text with the current values, less some top-level keys. Each parameter in it is given to `read`.
    pub fn render(&self, without: &[String], read: impl Fn(String, &Value)) -> Result<String, String> {
        let Value::Table(current) = &self.current else {
            return Err(format!(
                "`[params]` replaces the table of `{}` by {}",
                self.name,
                self.current.kind()
            ));
        };
        let mut kept = Table::clone(current);
        kept.retain(|key, _| !without.contains(key));
        let prefix = self.under.as_ref().map_or(String::new(), |under| format!("{under}."));
        kept.iter().for_each(|(key, value)| read(format!("params.{prefix}{key}"), value));
        let kept = Value::table(kept);
        // As text, so that NaN equals itself.
        if kept.to_string() == self.written.to_string() {
            return Ok(self.text.clone());
        }
        match self.format {
            Format::Json => Ok(format!("{kept}\n")),
            Format::Toml => {
                let unwritable = |error| format!("this cannot be written as TOML: {error}");
                let mut value = toml::Value::try_from(&kept).map_err(unwritable)?;
                if let Ok(original) = self.text.parse() {
                    restore_dates(&mut value, &toml::Value::Table(original));
                }
                toml::to_string(&value).map_err(unwritable)
            }
            Format::Yaml => {
                let mut node = Node::of(&kept);
                self.spelled.iter().for_each(|spelled| node.spell_as(spelled, Keep::All));
                Ok(yaml::write(&node))
            }
        }
    }

    /// The parameter at `keys`, with the spellings from `files` that bear on its meaning.
    pub fn spelled(files: &[Self], keys: &[&str], value: &Value) -> Node {
        let mut node = Node::of(value);
        for file in files {
            let Some(spelled) = &file.spelled else { continue };
            let nested = file.under.as_ref().map(|under| Node::table([(under.clone(), spelled.clone())]));
            let original =
                keys.iter().try_fold(nested.as_ref().unwrap_or(spelled), |node, key| node.get(key));
            original.into_iter().for_each(|original| node.spell_as(original, Keep::Ambiguous));
        }
        node
    }
}

/// Parameters hold a date as text. Where the file had a date, and the text still is one, it is written as one.
fn restore_dates(value: &mut toml::Value, original: &toml::Value) {
    use toml::Value::{Array, Datetime, String, Table};
    match (&mut *value, original) {
        (String(text), Datetime(_)) => text.parse().into_iter().for_each(|date| *value = Datetime(date)),
        (Array(items), Array(before)) => items.iter_mut().zip(before).for_each(|(a, b)| restore_dates(a, b)),
        (Table(table), Table(before)) => {
            for (key, value) in table {
                before.get(key).into_iter().for_each(|before| restore_dates(value, before));
            }
        }
        _ => {}
    }
}

fn field<'a>(value: &'a Value, key: &str) -> Option<&'a Value> {
    let Value::Table(table) = value else { return None };
    table.get(key)
}

/// `now`, less the keys that came from elsewhere than the file, and in the file's order.
fn overridden(written: &Value, default: Option<&Value>, now: &Value) -> Value {
    let (Value::Table(written), Value::Table(now)) = (written, now) else { return now.clone() };
    let default_of = |key: &str| default.and_then(|default| field(default, key));
    let own = written
        .iter()
        .filter_map(|(key, value)| Some((key.clone(), overridden(value, default_of(key), now.get(key)?))));
    let added = now.iter().filter(|(key, _)| default_of(key).is_none());
    Value::table(own.chain(added.map(|(key, value)| (key.clone(), value.clone()))).collect())
}
