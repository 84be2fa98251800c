//! Parsing expressions.
//!
//! Runs of operators and of fields are held flat, so only brackets, `not`, signs and `if` nest, and
//! the limit on depth bounds every recursion over the result.

use super::functions::{FUNCTIONS, PARAMS_FILE};
use super::{ExprError, TOO_LARGE, Value, suggest};
use std::ops::Range;

const DEPTH: usize = 64;

#[derive(Clone, Debug)]
pub(crate) struct Expr {
    pub(super) at: Range<usize>,
    pub(super) form: Form,
}

#[derive(Clone, Debug)]
pub(super) enum Form {
    Literal(Value),
    Name(String),
    List(Vec<Expr>),
    /// A value, then each field or index taken from it.
    Access(Box<Expr>, Vec<Expr>),
    Call(&'static str, Vec<Expr>),
    Not(Box<Expr>),
    Negate(Box<Expr>),
    /// Operators of one precedence, left to right.
    Chain(Box<Expr>, Vec<(&'static str, Expr)>),
    /// The value if true, the condition, and the value if false.
    Choice(Box<[Expr; 3]>),
}

/// A name that an expression reads, with as many of its fields as are written out.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Path {
    pub root: String,
    pub keys: Vec<String>,
    pub at: Range<usize>,
    /// Whether it stands in `defined` or `finite`, and so may be missing.
    pub guarded: bool,
}

const LEVELS: [&[&str]; 5] =
    [&["or"], &["and"], &["==", "!=", "<=", ">=", "<", ">", "in", "not in"], &["+", "-"], &["*", "/"]];
const COMPARISONS: usize = 2;

impl Expr {
    pub fn parse(text: &str) -> Result<Self, ExprError> {
        let (expr, end) = Self::parse_from(text, 0)?;
        let help = match text[end..].chars().next() {
            None => return Ok(expr),
            Some('=') => "compare with `==`",
            Some('&' | '|') => "write `and` and `or`",
            Some(_) => "",
        };
        Err(ExprError::new(&(end..text.len()), "expected an operator or the end of the expression")
            .hint(help))
    }

    /// Parses as much as is an expression, and gives where the rest begins.
    pub(super) fn parse_from(text: &str, start: usize) -> Result<(Self, usize), ExprError> {
        let mut parser = Parser { text, next: start, end: start, depth: 0 };
        parser.advance(0);
        let expr = parser.choice()?;
        Ok((expr, parser.next))
    }

    pub fn paths(&self) -> Vec<Path> {
        let mut paths = Vec::new();
        self.collect(false, &mut paths);
        paths
    }

    /// Its name and fields, if it is nothing but those.
    pub fn as_path(&self) -> Option<(&str, Vec<&str>)> {
        match &self.form {
            Form::Name(root) => Some((root, Vec::new())),
            Form::Access(base, steps) => {
                let (root, mut keys) = base.as_path()?;
                for step in steps {
                    let Form::Literal(Value::Text(key)) = &step.form else { return None };
                    keys.push(key);
                }
                Some((root, keys))
            }
            _ => None,
        }
    }

    fn collect(&self, guarded: bool, paths: &mut Vec<Path>) {
        let path = |root: &String, keys| Path { root: root.clone(), keys, at: self.at.clone(), guarded };
        match &self.form {
            Form::Literal(_) => {}
            Form::Name(root) => paths.push(path(root, Vec::new())),
            Form::Access(base, steps) => {
                let keys = steps.iter().map_while(|step| match &step.form {
                    Form::Literal(Value::Text(key)) => Some(key.clone()),
                    _ => None,
                });
                match &base.form {
                    Form::Name(root) => paths.push(path(root, keys.collect())),
                    _ => base.collect(guarded, paths),
                }
                steps.iter().for_each(|step| step.collect(false, paths));
            }
            Form::Call(name, items) => {
                if *name == PARAMS_FILE {
                    // It reads the files of parameters, and any parameter that overrides them.
                    paths.extend([PARAMS_FILE, "params"].map(|root| path(&root.to_owned(), Vec::new())));
                }
                items
                    .iter()
                    .for_each(|item| item.collect(guarded || matches!(*name, "defined" | "finite"), paths));
            }
            Form::List(items) => items.iter().for_each(|item| item.collect(guarded, paths)),
            Form::Not(inner) | Form::Negate(inner) => inner.collect(guarded, paths),
            Form::Chain(first, rest) => {
                first.collect(guarded, paths);
                rest.iter().for_each(|(_, item)| item.collect(guarded, paths));
            }
            Form::Choice(parts) => parts.iter().for_each(|part| part.collect(guarded, paths)),
        }
    }
}

struct Parser<'a> {
    text: &'a str,
    /// Where the next token begins, and where the last one ended.
    next: usize,
    end: usize,
    depth: usize,
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

impl<'a> Parser<'a> {
    fn rest(&self) -> &'a str {
        &self.text[self.next..]
    }

    fn advance(&mut self, length: usize) {
        self.end = self.next + length;
        self.next = self.text.len() - self.text[self.end..].trim_start().len();
    }

    #[inline]
    fn eat(&mut self, token: &str) -> bool {
        self.text.as_bytes().get(self.next) == token.as_bytes().first() && self.eat_whole(token)
    }

    fn eat_whole(&mut self, token: &str) -> bool {
        if let Some((first, second)) = token.split_once(' ') {
            let before = (self.next, self.end);
            let both = self.eat(first) && self.eat(second);
            if !both {
                (self.next, self.end) = before;
            }
            return both;
        }
        let found = self
            .rest()
            .strip_prefix(token)
            .is_some_and(|r| !(token.ends_with(is_word) && r.starts_with(is_word)));
        if found {
            self.advance(token.len());
        }
        found
    }

    fn expected(&self, what: &str) -> ExprError {
        let length = self.rest().chars().next().map_or(0, char::len_utf8);
        ExprError::new(&(self.next..self.next + length), format!("expected {what}"))
    }

    fn expect(&mut self, token: &str) -> Result<(), ExprError> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"))) }
    }

    fn since(&self, start: usize, form: Form) -> Expr {
        Expr { at: start..self.end, form }
    }

    fn nested(
        &mut self,
        parse: impl FnOnce(&mut Self) -> Result<Expr, ExprError>,
    ) -> Result<Expr, ExprError> {
        if self.depth == DEPTH {
            let error = ExprError::new(
                &(self.next..self.next),
                format!("this expression nests more than {DEPTH} deep"),
            );
            return Err(error.hint("split it, or compute the value in a stage"));
        }
        self.depth += 1;
        let expr = parse(self);
        self.depth -= 1;
        expr
    }

    fn choice(&mut self) -> Result<Expr, ExprError> {
        let start = self.next;
        let value = self.chain(0)?;
        if !self.eat("if") {
            return Ok(value);
        }
        let condition = self.chain(0)?;
        self.expect("else")?;
        let other = self.nested(Self::choice)?;
        Ok(self.since(start, Form::Choice(Box::new([value, condition, other]))))
    }

    fn chain(&mut self, level: usize) -> Result<Expr, ExprError> {
        let start = self.next;
        let Some(operators) = LEVELS.get(level) else { return self.signed() };
        if level == COMPARISONS && self.eat("not") {
            let inner = self.nested(|parser| parser.chain(level))?;
            return Ok(self.since(start, Form::Not(Box::new(inner))));
        }
        let (first, mut rest) = (self.chain(level + 1)?, Vec::new());
        // Most placeholders are one name, and end here.
        if self.text.as_bytes().get(self.next) == Some(&b'}') {
            return Ok(first);
        }
        while let Some(operator) = operators.iter().find(|operator| self.eat(operator)) {
            rest.push((*operator, self.chain(level + 1)?));
        }
        Ok(if rest.is_empty() { first } else { self.since(start, Form::Chain(Box::new(first), rest)) })
    }

    fn signed(&mut self) -> Result<Expr, ExprError> {
        let start = self.next;
        if self.eat("-") {
            let inner = self.nested(Self::signed)?;
            return Ok(self.since(start, Form::Negate(Box::new(inner))));
        }
        let (base, mut steps) = (self.atom()?, Vec::new());
        loop {
            if self.eat(".") {
                let start = self.next;
                let field = self.word().ok_or_else(|| self.expected("a field's name"))?;
                steps.push(self.since(start, Form::Literal(Value::Text(field.to_owned()))));
            } else if self.eat("[") {
                steps.push(self.nested(Self::choice)?);
                self.expect("]")?;
            } else {
                return Ok(if steps.is_empty() {
                    base
                } else {
                    self.since(start, Form::Access(Box::new(base), steps))
                });
            }
        }
    }

    fn word(&mut self) -> Option<&'a str> {
        let rest = self.rest();
        let word = Some(&rest[..rest.find(|c| !is_word(c)).unwrap_or(rest.len())])
            .filter(|word| !word.is_empty())?;
        self.advance(word.len());
        Some(word)
    }

    fn atom(&mut self) -> Result<Expr, ExprError> {
        let start = self.next;
        let form = if self.eat("(") {
            let inner = self.nested(Self::choice)?;
            return self.expect(")").map(|()| inner);
        } else if self.eat("[") {
            Form::List(self.items("]")?)
        } else if self.rest().starts_with(['"', '\'']) {
            Form::Literal(self.string()?)
        } else if self
            .rest()
            .strip_prefix('.')
            .unwrap_or(self.rest())
            .starts_with(|c: char| c.is_ascii_digit())
        {
            Form::Literal(self.number()?)
        } else {
            let word = self.word().ok_or_else(|| self.expected("a value"))?;
            let at = start..self.end;
            match word {
                "true" | "false" => Form::Literal(Value::Bool(word == "true")),
                "True" | "False" => {
                    return Err(ExprError::new(&at, format!("write `{}`", word.to_lowercase())));
                }
                "and" | "or" | "not" | "in" | "if" | "else" => {
                    return Err(ExprError::new(&at, "expected a value"));
                }
                _ if self.eat("(") => self.call(word, &at)?,
                _ => Form::Name(word.to_owned()),
            }
        };
        Ok(self.since(start, form))
    }

    fn call(&mut self, word: &str, at: &Range<usize>) -> Result<Form, ExprError> {
        let Some((name, arity)) = FUNCTIONS.iter().find(|(name, _)| *name == word) else {
            let help = suggest(word, FUNCTIONS.iter().map(|(name, _)| name));
            return Err(ExprError::new(at, format!("unknown function `{word}`")).hint(help));
        };
        let arguments = self.items(")")?;
        if !arity.contains(&arguments.len()) {
            let takes = match (arity.start(), arity.end()) {
                (1, 1) => "one value",
                (1, 2) => "one value or two",
                (2, 2) => "two values",
                (2, 3) => "two values or three",
                _ => "one value or more",
            };
            return Err(ExprError::new(at, format!("`{name}` takes {takes}")));
        }
        Ok(Form::Call(name, arguments))
    }

    fn items(&mut self, close: &str) -> Result<Vec<Expr>, ExprError> {
        let mut items = Vec::new();
        while !self.eat(close) {
            items.push(self.nested(Self::choice)?);
            if !self.eat(",") {
                self.expect(close)?;
                break;
            }
        }
        Ok(items)
    }

    fn string(&mut self) -> Result<Value, ExprError> {
        let mut characters = self.rest().char_indices();
        let (quote, mut text) = (characters.next().map(|(_, c)| c), String::new());
        while let Some((index, c)) = characters.next() {
            match c {
                _ if Some(c) == quote => {
                    self.advance(index + 1);
                    return Ok(Value::Text(text));
                }
                '\\' => match characters.next().map(|(_, c)| c) {
                    Some('n') => text.push('\n'),
                    Some('t') => text.push('\t'),
                    Some(c @ ('\\' | '"' | '\'')) => text.push(c),
                    other => text.extend([Some('\\'), other].into_iter().flatten()),
                },
                _ => text.push(c),
            }
        }
        Err(ExprError::new(&(self.next..self.text.len()), "this text has no closing quote"))
    }

    fn number(&mut self) -> Result<Value, ExprError> {
        let bytes = self.rest().as_bytes();
        let belongs = |i: &usize| match bytes[*i] {
            b'+' | b'-' => matches!(bytes[i - 1], b'e' | b'E'),
            byte => byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'_'),
        };
        let length = (0..bytes.len()).take_while(belongs).count();
        let (digits, at) = (self.rest()[..length].replace('_', ""), self.next..self.next + length);
        self.advance(length);
        if digits.bytes().all(|byte| byte.is_ascii_digit()) {
            let integer = digits.parse().ok().and_then(Value::integer);
            return integer.ok_or_else(|| ExprError::new(&at, TOO_LARGE));
        }
        match digits.parse::<f64>() {
            Ok(x) if x.is_finite() => Ok(Value::Float(x)),
            _ => Err(ExprError::new(&at, "this is not a finite number")),
        }
    }
}
