//! `words(x)`: a value as the words of a command line, by DVC's rules for `${x}`.

use super::Value;

/// How a table becomes options. These are DVC's settings `parsing.bool` and `parsing.list`.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct OptionStyle {
    /// `boolean_optional`: false is `--no-NAME`, and not nothing.
    pub negates: bool,
    /// `append`: a list repeats its option before each item.
    pub repeats: bool,
}

impl OptionStyle {
    pub const NEGATES: &str = "boolean_optional";
    pub const REPEATS: &str = "append";

    pub fn options(self, table: &Value) -> Result<Vec<String>, String> {
        let (mut leaves, mut words) = (Vec::new(), Vec::new());
        table.leaves("", &mut |name, value| leaves.push((name.to_owned(), value.clone())));
        for (name, value) in leaves {
            match &value {
                Value::Bool(true) => words.push(format!("--{name}")),
                Value::Bool(false) => words.extend(self.negates.then(|| format!("--no-{name}"))),
                Value::Table(_) => {}
                Value::List(items) => {
                    for (index, item) in items.iter().enumerate() {
                        words.extend((index == 0 || self.repeats).then(|| format!("--{name}")));
                        words.push(match item {
                            Value::Bool(true) => "True".to_owned(),
                            Value::Bool(false) => "False".to_owned(),
                            _ => python_text(item).ok_or_else(|| {
                                format!("`{name}` is a nested list, which no option can take")
                            })?,
                        });
                    }
                }
                scalar => words.extend([format!("--{name}")].into_iter().chain(python_text(scalar))),
            }
        }
        Ok(words)
    }
}

/// As Python prints it, but for `true` and `false`. A list or a table has none.
pub(crate) fn python_text(value: &Value) -> Option<String> {
    match value {
        Value::Null => Some("None".to_owned()),
        Value::Float(x) if !x.is_finite() => Some(x.to_string().to_lowercase()),
        Value::Huge(digits) => Some(digits.clone()),
        other => other.scalar(),
    }
}

pub(super) fn words(value: &Value, styles: &[Value]) -> Result<Value, String> {
    let mut style = OptionStyle::default();
    for named in styles {
        match named.scalar().as_deref() {
            Some(OptionStyle::NEGATES) => style.negates = true,
            Some(OptionStyle::REPEATS) => style.repeats = true,
            _ => return Err(format!("unknown style {named}; write \"boolean_optional\" or \"append\"")),
        }
    }
    let words = match value {
        Value::Table(_) => style.options(value)?,
        Value::Text(text) => split(text)?,
        other => vec![python_text(other).ok_or("a list is words already; leave `words` out")?],
    };
    Ok(Value::list(words.into_iter().map(Value::Text).collect()))
}

/// Splits as a shell would. What a shell would expand or run is an error, since here it would silently stay text.
fn split(text: &str) -> Result<Vec<String>, String> {
    let mut quotes = Quotes::default();
    let is_syntax = |c: &char| {
        let is_special = match quotes {
            _ if *c == '\n' => true,
            Quotes { is_escaped: true, .. } | Quotes { open: Some('\''), .. } => false,
            Quotes { open: Some(_), .. } => "$`".contains(*c),
            Quotes { open: None, .. } => "$`|&;<>(){*?~#".contains(*c),
        };
        quotes.pass(*c);
        is_special
    };
    if let Some(c) = text.chars().find(is_syntax) {
        return Err(format!(
            "{text:?} holds {c:?}, which is shell syntax, and a value never runs as code; put that part in \
             the command, or leave `words` out to pass the text as it is"
        ));
    }
    shlex::split(text).ok_or_else(|| {
        format!("{text:?} has a quote that is not closed; leave `words` out to pass the text as it is")
    })
}

/// Follows a shell's quotes along a line.
#[derive(Clone, Copy, Default)]
pub(crate) struct Quotes {
    pub open: Option<char>,
    pub is_escaped: bool,
}

impl Quotes {
    pub fn pass(&mut self, c: char) {
        match (self.open, c) {
            _ if self.is_escaped => self.is_escaped = false,
            (None | Some('"'), '\\') => self.is_escaped = true,
            (None, '\'' | '"') => self.open = Some(c),
            (Some(open), _) if open == c => self.open = None,
            _ => {}
        }
    }
}
