//! Strings with `{{ EXPR }}` in them. Substitution is one pass.

use super::shell::Script;
use super::syntax::Form;
use super::{Expr, ExprError, Path, Scope, Value};

pub(crate) struct Template<'a> {
    text: &'a str,
    /// Each placeholder, after the text that leads up to it.
    pieces: Vec<(&'a str, Expr)>,
    tail: &'a str,
}

impl<'a> Template<'a> {
    pub fn parse(text: &'a str) -> Result<Self, ExprError> {
        let (mut pieces, mut done) = (Vec::new(), 0);
        while let Some(found) = opening(&text[done..]) {
            // In `{{{ x }}}` the first brace is text.
            let open =
                done + found + text[done + found..].bytes().take_while(|&byte| byte == b'{').count() - 2;
            let literal = "for the braces themselves, write `{{ '{{' }}`";
            let hint = |error: ExprError| if error.help.is_empty() { error.hint(literal) } else { error };
            let (expr, end) = Expr::parse_from(text, open + 2).map_err(hint)?;
            if !text[end..].starts_with("}}") {
                return Err(hint(ExprError::new(&(open..end), "expected `}}` to close this placeholder")));
            }
            pieces.push((&text[done..open], expr));
            done = end + 2;
        }
        Ok(Self { text, pieces, tail: &text[done..] })
    }

    /// Whether a string has no placeholder, and so is its own text.
    pub fn is_plain(text: &str) -> bool {
        opening(text).is_none()
    }

    pub fn paths(&self) -> Vec<Path> {
        self.pieces.iter().flat_map(|(_, expr)| expr.paths()).collect()
    }

    fn single(&self) -> Option<&Expr> {
        if let ([("", expr)], "") = (&self.pieces[..], self.tail) { Some(expr) } else { None }
    }

    /// A string that is one placeholder keeps the value's type.
    pub fn value(&self, scope: &Scope) -> Result<Value, ExprError> {
        self.single().map_or_else(|| self.text(scope).map(Value::Text), |expr| expr.eval(self.text, scope))
    }

    /// The keys and the value, which may be null or not finite, if the string is one `{{ params.a.b }}`.
    pub fn parameter(&self, scope: &Scope) -> Result<Option<(Vec<&str>, Value)>, ExprError> {
        let Some(expr) = self.single() else { return Ok(None) };
        let Some(("params", keys)) = expr.as_path() else { return Ok(None) };
        Ok(Some((keys, expr.eval_lax(self.text, scope)?)))
    }

    /// The arguments, if the string is one call of `function`.
    pub fn arguments_of(&self, function: &str, scope: &Scope) -> Result<Option<Vec<Value>>, ExprError> {
        match self.single().map(|expr| &expr.form) {
            Some(Form::Call(name, arguments)) if *name == function => {
                arguments.iter().map(|argument| argument.eval(self.text, scope).map(Some)).collect()
            }
            _ => Ok(None),
        }
    }

    pub fn text(&self, scope: &Scope) -> Result<String, ExprError> {
        self.text_with(scope, |_, value| value)
    }

    /// `write` is given the text so far and a value's text, and gives what to add.
    pub fn text_with(
        &self,
        scope: &Scope,
        write: impl Fn(&str, String) -> String,
    ) -> Result<String, ExprError> {
        let mut text = String::with_capacity(self.text.len());
        for (literal, expr) in &self.pieces {
            text += literal;
            text += &write(&text, scalar(&expr.eval(self.text, scope)?, expr)?);
        }
        Ok(text + self.tail)
    }

    /// The text before, between and after the placeholders that are postponed. With none, it is one piece.
    pub fn known_pieces(&self, scope: &Scope) -> Result<Vec<String>, ExprError> {
        let (mut pieces, mut piece) = (Vec::new(), String::new());
        for (literal, expr) in &self.pieces {
            piece += literal;
            match self.items(expr, scope) {
                Ok(words) => piece += &words.join(" "),
                Err(error) if error.postponed => pieces.push(std::mem::take(&mut piece)),
                Err(error) => return Err(error),
            }
        }
        pieces.push(piece + self.tail);
        Ok(pieces)
    }

    /// One word, or one for each item where the string is one placeholder of a list.
    pub fn words(&self, scope: &Scope) -> Result<Vec<String>, ExprError> {
        self.single().map_or_else(|| Ok(vec![self.text(scope)?]), |expr| self.items(expr, scope))
    }

    /// A script for bash, in which no value can run as code.
    pub fn script(&self, scope: &Scope) -> Result<String, ExprError> {
        let mut script = Script::default();
        for (index, (literal, expr)) in self.pieces.iter().enumerate() {
            let next = self.pieces.get(index + 1).map_or(self.tail, |(literal, _)| literal);
            script.code(literal);
            script.data(self.items(expr, scope)?, &expr.at, next);
        }
        script.code(self.tail);
        script.finish()
    }

    fn items(&self, expr: &Expr, scope: &Scope) -> Result<Vec<String>, ExprError> {
        match expr.eval(self.text, scope)? {
            Value::List(items) => items.iter().map(|item| scalar(item, expr)).collect(),
            other => Ok(vec![scalar(&other, expr)?]),
        }
    }
}

/// Where the first `{{` is.
fn opening(text: &str) -> Option<usize> {
    memchr::memchr_iter(b'{', text.as_bytes()).find(|brace| text[brace + 1..].starts_with('{'))
}

fn scalar(value: &Value, expr: &Expr) -> Result<String, ExprError> {
    value.scalar().ok_or_else(|| {
        ExprError::new(&expr.at, format!("this is {}, which has no one text", value.kind())).hint(
            "pick one item, give a list a word of its own in `run`, or put the value in a file with `write`",
        )
    })
}
