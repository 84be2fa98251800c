//! TOML values that remember their place, and reading them as the types that a manifest needs.

use super::{ManifestError, Span};
use crate::language::{ExprError, Scope, Template, Value};

#[derive(Clone, Debug)]
pub(crate) struct Item {
    pub span: Span,
    pub data: Data,
}

#[derive(Clone, Debug)]
pub(crate) enum Data {
    Scalar(Value),
    List(Vec<Item>),
    Table(Vec<Field>),
}

#[derive(Clone, Debug)]
pub(crate) struct Field {
    pub name: String,
    /// Of the name.
    pub span: Span,
    pub item: Item,
}

impl Item {
    /// `value`, as if it had been written at `span`.
    pub fn from_value(value: &Value, span: Span) -> Self {
        let field = |(name, value): (&String, _)| Field {
            name: name.clone(),
            span,
            item: Self::from_value(value, span),
        };
        let data = match value {
            Value::Table(table) => Data::Table(table.iter().map(field).collect()),
            other => Data::Scalar(other.clone()),
        };
        Self { span, data }
    }

    pub fn error(&self, message: impl Into<String>) -> ManifestError {
        ManifestError::new(self.span, message)
    }

    pub fn expected(&self, what: &str, found: &Value) -> ManifestError {
        self.error(format!("expected {what}, found {}", found.kind()))
    }

    pub fn fields(&self) -> Result<&[Field], ManifestError> {
        if let Data::Table(fields) = &self.data {
            Ok(fields)
        } else {
            Err(self.expected("a table", &self.literal()))
        }
    }

    /// Checks that it is a table with no key but these.
    pub fn only(&self, keys: &[&str]) -> Result<&Self, ManifestError> {
        match self.fields()?.iter().find(|field| !keys.contains(&field.name.as_str())) {
            Some(field) => Err(ManifestError::unknown(field.span, "key", &field.name, keys)),
            None => Ok(self),
        }
    }

    pub fn field(&self, name: &str) -> Option<&Field> {
        let Data::Table(fields) = &self.data else { return None };
        fields.iter().find(|field| field.name == name)
    }

    pub fn get(&self, name: &str) -> Option<&Self> {
        self.field(name).map(|field| &field.item)
    }

    /// The entries of the table at `name`: none, if there is no such key.
    pub fn entries(&self, name: &str) -> Result<&[Field], ManifestError> {
        self.get(name).map_or(Ok(&[]), Self::fields)
    }

    /// The items of a list, or anything else as the one item.
    pub fn each(&self) -> &[Self] {
        if let Data::List(items) = &self.data { items } else { std::slice::from_ref(self) }
    }

    /// The string as written.
    pub fn raw(&self) -> Result<&str, ManifestError> {
        if let Data::Scalar(Value::Text(text)) = &self.data {
            Ok(text)
        } else {
            Err(self.expected("text", &self.literal()))
        }
    }

    /// The string, if it is one with no placeholder.
    pub fn plain(&self) -> Option<&str> {
        match &self.data {
            Data::Scalar(Value::Text(text)) if Template::is_plain(text) => Some(text),
            _ => None,
        }
    }

    /// The value as written, with no substitution.
    pub fn literal(&self) -> Value {
        match &self.data {
            Data::Scalar(value) => value.clone(),
            Data::List(items) => Value::list(items.iter().map(Self::literal).collect()),
            Data::Table(fields) => {
                Value::table(fields.iter().map(|f| (f.name.clone(), f.item.literal())).collect())
            }
        }
    }

    /// Reads the string as a template.
    pub fn render<T>(&self, how: impl FnOnce(&Template) -> Result<T, ExprError>) -> Result<T, ManifestError> {
        let text = self.raw()?;
        Template::parse(text)
            .and_then(|template| how(&template))
            .map_err(|error| ManifestError::inside(self.span, text, error))
    }

    pub fn value(&self, scope: &Scope) -> Result<Value, ManifestError> {
        match &self.data {
            Data::Scalar(Value::Text(_)) => self.render(|template| template.value(scope)),
            Data::Scalar(value) => Ok(value.clone()),
            Data::List(items) => {
                items.iter().map(|item| item.value(scope)).collect::<Result<_, _>>().map(Value::list)
            }
            Data::Table(fields) => {
                let entries = fields.iter().map(|field| Ok((field.name.clone(), field.item.value(scope)?)));
                entries.collect::<Result<_, _>>().map(Value::table)
            }
        }
    }

    pub fn text(&self, scope: &Scope) -> Result<String, ManifestError> {
        self.plain().map_or_else(|| self.render(|template| template.text(scope)), |text| Ok(text.to_owned()))
    }

    /// A list of text, each with its place. A placeholder of a list gives an entry for each item.
    pub fn texts(&self, scope: &Scope) -> Result<Vec<(String, Span)>, ManifestError> {
        let mut texts = Vec::new();
        for item in self.each() {
            texts.extend(
                item.render(|template| template.words(scope))?.into_iter().map(|text| (text, item.span)),
            );
        }
        Ok(texts)
    }

    pub fn flag(&self, scope: &Scope) -> Result<bool, ManifestError> {
        match self.value(scope)? {
            Value::Bool(flag) => Ok(flag),
            other => Err(self.expected("true or false", &other)),
        }
    }

    pub fn count(&self, scope: &Scope, least: u32) -> Result<u32, ManifestError> {
        match self.value(scope)? {
            Value::Int(n) => {
                let out_of_range = || self.error(format!("expected a number from {least} to {}", u32::MAX));
                u32::try_from(n).ok().filter(|&n| n >= least).ok_or_else(out_of_range)
            }
            other => Err(self.expected("a whole number", &other)),
        }
    }

    /// Calls `visit` with every string in it.
    pub fn strings<'a>(&'a self, visit: &mut impl FnMut(&'a Self, &'a str)) {
        match &self.data {
            Data::Scalar(Value::Text(text)) => visit(self, text),
            Data::Scalar(_) => {}
            Data::List(items) => items.iter().for_each(|item| item.strings(visit)),
            Data::Table(fields) => fields.iter().for_each(|field| field.item.strings(visit)),
        }
    }
}

impl Field {
    /// The name, if it is one that references and paths can hold.
    pub fn checked_name(&self, also: &str) -> Result<&str, ManifestError> {
        let fits = |c: char| c.is_alphanumeric() || c == '_' || c == '-' || also.contains(c);
        if self.name.chars().all(fits)
            && self.name.starts_with(|c| c != '-' && c != '.')
            && self.name.len() <= 200
        {
            return Ok(&self.name);
        }
        Err(ManifestError::new(self.span, format!("`{}` cannot be a name", self.name))
            .hint("use letters, digits, `_` and `-`"))
    }
}
