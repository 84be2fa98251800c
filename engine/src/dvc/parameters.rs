//! The manifest's parameters: the files that they come from, and those that it is written for and must keep.

use super::Fallible;
use super::context::{Steps, descend, fields, get, merge};
use super::text::{fresh, quoted, stem, string};
use crate::language::{Table, Value, python_text};
use crate::manifest::{Format, Item, read_file};
use crate::paths::real;
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use std::path::{Path, PathBuf};

pub const USUAL_FILE: &str = "params.yaml";

pub fn load(path: &Path) -> Fallible<Value> {
    let text = read_file(path)?;
    let parsed = Format::of(path).and_then(|format| match format {
        Format::Toml => {
            Item::parse(0, &text).map(|item| item.literal()).map_err(|error| error.with_line(&text))
        }
        Format::Json => Value::parse_json_settings(text.as_bytes()),
        Format::Yaml => crate::yaml::read(&text).map(|node| node.value()),
    });
    let table = parsed.and_then(|value| match value {
        Value::Null => Ok(Value::table(Table::default())),
        Value::Table(_) => Ok(value),
        other => Err(format!("it holds {}, not a table", other.kind())),
    });
    table.map_err(|error| format!("cannot read {}: {error}", path.display()))
}

#[derive(Clone)]
pub struct File {
    /// As `params_from` has it. Links to one file share a name, so that `--set` changes them all.
    pub name: String,
    /// The table of parameters that holds its keys, unless they are at the top.
    under: Option<String>,
    pub values: Value,
}

impl File {
    pub fn parameter(&self, key: &str) -> Steps {
        self.under.iter().cloned().chain([key.to_owned()]).collect()
    }
}

pub struct Parameters {
    root: PathBuf,
    /// What `params` will be in the manifest.
    pub all: Value,
    pub files: IndexMap<String, File>,
    inline: toml::Table,
    /// Those that a stage lists or substitutes.
    claimed: IndexSet<Steps>,
    assertions: IndexSet<String>,
    /// The names of those that `assertions` hold to their values.
    pub fixed: IndexSet<String>,
}

impl Parameters {
    pub fn new(root: &Path) -> Self {
        let (files, inline, claimed, assertions, fixed) = Default::default();
        Self {
            root: root.to_owned(),
            all: Value::table(Table::default()),
            files,
            inline,
            claimed,
            assertions,
            fixed,
        }
    }

    /// Makes a file's keys parameters under their own names. These come before any other file.
    pub fn add_top_file(&mut self, path: &str) -> Fallible<()> {
        if self.add_link(path).is_some() {
            return Ok(());
        }
        let values = load(&self.root.join(path))?;
        fields(Some(&values)).for_each(|(key, value)| merge(&mut self.all, key, value));
        self.files.insert(path.to_owned(), File { name: path.to_owned(), under: None, values });
        Ok(())
    }

    /// The known file that `path` is, or leads to.
    fn add_link(&mut self, path: &str) -> Option<File> {
        let target = real(&self.root.join(path));
        let file = self.files.values().find(|file| real(&self.root.join(&file.name)) == target)?.clone();
        Some(self.files.entry(path.to_owned()).or_insert(file).clone())
    }

    /// Adds a value to `[params]`, if TOML can hold it.
    pub fn add_inline(&mut self, key: &str, value: &Value) {
        fn has_null(value: &Value) -> bool {
            match value {
                Value::List(items) => items.iter().any(has_null),
                Value::Table(table) => table.values().any(has_null),
                other => *other == Value::Null,
            }
        }
        let Ok(written) = toml::Value::try_from(value) else { return };
        if !has_null(value) && !self.inline.contains_key(key) {
            merge(&mut self.all, key, value);
            self.inline.insert(key.to_owned(), written);
        }
    }

    pub fn is_inline(&self, key: &str, value: &Value) -> bool {
        self.inline
            .get(key)
            .is_some_and(|written| toml::Value::try_from(value).is_ok_and(|same| same == *written))
    }

    /// A file that is new gets a table of its own, since its keys may be another file's too.
    pub fn file(&mut self, path: &str) -> Fallible<File> {
        if path == USUAL_FILE && self.files.is_empty() && self.inline.is_empty() {
            self.add_top_file(path)?;
        }
        if let Some(file) = self.add_link(path) {
            return Ok(file);
        }
        let values = load(&self.root.join(path))?;
        let name = path.strip_suffix("/params.yaml").unwrap_or(stem(path));
        let under = fresh(name, &mut fields(Some(&self.all)).map(|(key, _)| key.clone()).collect());
        merge(&mut self.all, &under, &values);
        let file = File { name: path.to_owned(), under: Some(under), values };
        Ok(self.files.entry(path.to_owned()).or_insert(file).clone())
    }

    pub fn claim(&mut self, parameter: Steps) {
        self.claimed.insert(parameter);
    }

    pub fn is_claimed(&self, parameter: &[String]) -> bool {
        self.claimed.iter().any(|claimed| claimed.starts_with(parameter))
    }

    /// Makes the manifest refuse any other value of a parameter that has been written into it.
    pub fn fix(&mut self, parameter: Steps) {
        let Some(value) = descend(&self.all, &parameter).cloned() else { return };
        self.assert_equal(self.expression(&parameter), &value);
        self.fixed.insert(parameter.join("."));
        self.claim(parameter);
    }

    /// As [`Self::fix`], for the keys of a table or the length of a list, and not for what they hold.
    pub fn fix_shape(&mut self, parameter: Steps) {
        let (name, value) = (self.expression(&parameter), descend(&self.all, &parameter).cloned());
        self.assertions.insert(format!("len({name}) == {}", value.as_ref().map_or(0, length)));
        self.assertions.extend(fields(value.as_ref()).map(|(key, _)| format!("{} in {name}", string(key))));
        self.fixed.insert(format!("the entries of {}", parameter.join(".")));
        self.claim(parameter);
    }

    fn assert_equal(&mut self, name: String, value: &Value) {
        let assertion = match (constant(value), value) {
            (Some(constant), _) => format!("{name} == {constant}"),
            (None, Value::List(_) | Value::Table(_)) => format!("len({name}) == {}", length(value)),
            (None, other) => {
                format!("words({name}) == [{}]", string(&python_text(other).unwrap_or_default()))
            }
        };
        // `len` takes no list that holds a null.
        if crate::language::unsound(value).is_some() && matches!(value, Value::List(_)) {
            self.assertions.insert(format!("not defined(words({name}[{}]))", length(value)));
        } else {
            self.assertions.insert(assertion);
        }
        match value {
            Value::List(items) if constant(value).is_none() => {
                items
                    .iter()
                    .enumerate()
                    .for_each(|(index, item)| self.assert_equal(format!("{name}[{index}]"), item));
            }
            _ => fields(Some(value))
                .for_each(|(key, item)| self.assert_equal(name.clone() + &field(key), item)),
        }
    }

    pub fn expression(&self, parameter: &[String]) -> String {
        let (mut text, mut value) = ("params".to_owned(), Some(&self.all));
        for step in parameter {
            text += &if let Some(Value::List(_)) = value { format!("[{step}]") } else { field(step) };
            value = value.and_then(|value| get(value, step));
        }
        text
    }

    /// `params_from`, `assert` and `[params]`.
    pub fn to_toml(&self) -> String {
        let mut text = String::new();
        if !self.files.is_empty() {
            let named = self.files.iter().filter(|(path, file)| **path == file.name);
            let mut entries = named.map(|(path, file)| match &file.under {
                Some(under) => format!("{{ file = {}, under = {} }}", quoted(path), quoted(under)),
                None => quoted(path),
            });
            text += &format!("\nparams_from = [{}]\n", entries.join(", "));
        }
        if !self.assertions.is_empty() {
            let lines =
                self.assertions.iter().map(|assertion| format!("  {},\n", quoted(assertion))).join("");
            text += "\n# These values are written into the stages below. To change one, convert again.\n";
            text += &format!("assert = [\n{lines}]\n");
        }
        if !self.inline.is_empty() {
            text += "\n[params]\n";
            text.extend(self.inline.iter().map(|(key, value)| format!("{} = {value}\n", quoted(key))));
        }
        text
    }
}

fn length(value: &Value) -> usize {
    if let Value::List(items) = value { items.len() } else { fields(Some(value)).count() }
}

/// The expression for a value, where the language has one.
fn constant(value: &Value) -> Option<String> {
    match value {
        Value::Text(text) => Some(string(text)),
        Value::Float(x) if !x.is_finite() => None,
        Value::List(items) => {
            Some(format!("[{}]", items.iter().map(constant).collect::<Option<Vec<_>>>()?.join(", ")))
        }
        other => other.scalar(),
    }
}

fn field(key: &str) -> String {
    let is_word = key.starts_with(|c: char| c.is_ascii_alphabetic())
        && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !["and", "or", "not", "in", "if", "else", "true", "false"].contains(&key);
    if is_word { format!(".{key}") } else { format!("[{}]", string(key)) }
}
