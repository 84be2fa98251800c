//! A stage's `cmd` as a script. As under DVC, each line runs alone, and the first that fails ends the stage.

use super::Fallible;
use super::context::{Context, Piece, Steps, descend, items, leaves, spell};
use super::parameters::Parameters;
use super::stages::Stage;
use super::text::{literal, string};
use crate::language::{OptionStyle, Quotes, Scope, Template, Value};
use itertools::Itertools;

/// What would change the shell for later lines, or is no plain command.
const SHELL_WORDS: [&str; 24] = [
    ".", "alias", "builtin", "cd", "command", "declare", "eval", "exec", "exit", "export", "hash", "popd",
    "pushd", "read", "readonly", "return", "set", "shopt", "source", "trap", "typeset", "ulimit", "umask",
    "unset",
];

pub struct Command {
    /// Templates, which share one `bash -euo pipefail`.
    pub script: Vec<String>,
    /// What DVC runs.
    pub lines: Vec<String>,
    pub settings: Vec<Setting>,
}

/// A parameter that the script follows.
pub struct Setting {
    pub parameter: Steps,
    /// Its line's index in [`Command::lines`].
    pub line: usize,
    /// That line with another value in its place.
    pub changed: String,
}

/// A stretch of a line, as DVC writes it.
struct Part {
    text: String,
    /// Those that give the text.
    parameters: Vec<Steps>,
    /// The placeholder that gives it too, and follows later changes.
    placeholder: Option<String>,
}

impl Part {
    fn plain(text: &str) -> Self {
        Self { text: text.to_owned(), parameters: Vec::new(), placeholder: None }
    }

    /// Whether its placeholder gives only words that need no quotes.
    fn gives_plain_words(&self) -> bool {
        let is_split = self.placeholder.as_ref().is_some_and(|text| text.starts_with("{{ words("));
        self.text.chars().all(|c| is_plain(c) || is_split && c == ' ')
    }
}

pub struct Translator<'a> {
    pub parameters: &'a mut Parameters,
    pub style: OptionStyle,
}

impl Translator<'_> {
    pub fn command(&mut self, stage: &Stage) -> Fallible<Command> {
        let mut lines = Vec::new();
        for written in items(Some(&stage.command)) {
            let parts = self.parts(&spell(written)?, &stage.context)?;
            // An item of a list is one command, however many lines it has.
            lines.extend(if let Value::List(_) = stage.command { vec![parts] } else { split_lines(parts) });
        }
        let mut command = Command { script: Vec::new(), lines: Vec::new(), settings: Vec::new() };
        for mut parts in lines {
            let plain = text_of(&parts);
            if !plain.trim().is_empty() {
                command.script.push(self.line(&mut parts, &plain));
                command.settings.extend(self.settings(&parts, command.lines.len()));
                command.lines.push(plain);
            }
            for part in parts {
                let note = if part.placeholder.is_some() { Parameters::claim } else { Parameters::fix };
                part.parameters.into_iter().for_each(|parameter| note(self.parameters, parameter));
            }
        }
        if command.lines.is_empty() { Err("its `cmd` is empty".to_owned()) } else { Ok(command) }
    }

    fn settings(&self, parts: &[Part], line: usize) -> Vec<Setting> {
        const OTHER: &str = "another_value";
        let mut settings = Vec::new();
        for (index, part) in parts.iter().enumerate().filter(|(_, part)| part.placeholder.is_some()) {
            let (before, after) = (text_of(&parts[..index]), text_of(&parts[index + 1..]));
            for whole in &part.parameters {
                let Some(value) = descend(&self.parameters.all, whole) else { continue };
                for (parameter, leaf) in leaves(whole.clone(), value) {
                    let text = if parameter == *whole {
                        OTHER.to_owned()
                    } else {
                        let word = shell_word(&spell(leaf).unwrap_or_default());
                        format!("{} ", part.text).replace(&format!(" {word} "), &format!(" {OTHER} "))
                    };
                    settings.push(Setting { parameter, line, changed: format!("{before}{text}{after}") });
                }
            }
        }
        settings
    }

    fn parts(&self, text: &str, context: &Context) -> Fallible<Vec<Part>> {
        let mut parts = Vec::new();
        for piece in context.pieces(text)? {
            let (name, value) = match piece {
                Piece::Plain(text) => {
                    parts.push(Part::plain(&text));
                    continue;
                }
                Piece::Named(name, value) => (name, value),
            };
            let text = match value {
                Value::Table(_) => self.style.options(&value)?.iter().map(|word| shell_word(word)).join(" "),
                _ => spell(&value)?,
            };
            let (before, mut quotes) = (text_of(&parts), Quotes::default());
            // A quote in a comment means nothing to the lines after it.
            let code = before.split('\n').filter(|line| !line.trim_start().starts_with('#')).join("\n");
            code.chars().for_each(|c| quotes.pass(c));
            let parameter = context.parameter(&name).filter(|_| !is_assignment(&before, &text));
            let placeholder = parameter.and_then(|at| self.placeholder(&at, &value, &text, quotes));
            parts.push(Part { text, parameters: context.parameters(&name), placeholder });
        }
        Ok(parts)
    }

    /// DVC pastes a value in as code, and `pipe` hands it over as data. `None` where those differ.
    fn placeholder(&self, parameter: &[String], value: &Value, text: &str, quotes: Quotes) -> Option<String> {
        let is_code = match quotes.open {
            _ if text.contains('\n') => true,
            Some('"') => text.contains(['"', '$', '`', '\\']),
            Some(_) => text.contains('\''),
            None => false,
        };
        let name = self.parameters.expression(parameter);
        let expression = match value {
            _ if is_code => return None,
            Value::Table(_) => {
                let styles =
                    [(self.style.negates, OptionStyle::NEGATES), (self.style.repeats, OptionStyle::REPEATS)];
                let styles = styles.iter().filter(|(is_set, _)| *is_set).map(|(_, style)| string(style));
                format!("words({})", [name].into_iter().chain(styles).join(", "))
            }
            Value::Text(_) if quotes.open.is_some() => name,
            Value::Bool(_) | Value::Int(_) => name,
            Value::Float(x) if x.is_finite() => name,
            _ => format!("words({name})"),
        };
        Some(format!("{{{{ {expression} }}}}"))
    }

    /// Keeps each placeholder with which the line still gives DVC's words.
    fn line(&self, parts: &mut [Part], plain: &str) -> String {
        let wanted = parts.iter_mut().map(|part| part.placeholder.take()).collect_vec();
        let is_complete =
            !plain.trim_end().ends_with('\\') && (!plain.contains("<<") || plain.contains("<<<"));
        let words = shlex::split(plain).filter(|_| is_complete);
        let Some(mut script) =
            self.render(parts).filter(|script| words.is_some() && shlex::split(script) == words)
        else {
            // Left in the script, it could run on into the next line.
            return format!("bash -c {}", literal(&shell_word(plain)));
        };
        for (index, placeholder) in wanted.into_iter().enumerate().filter(|(_, wanted)| wanted.is_some()) {
            parts[index].placeholder = placeholder;
            let is_plain = parts[index].gives_plain_words();
            let is_same = |new: &String| {
                // A plain word is quoted only where DVC's shell would have taken it for syntax.
                let is_newly_quoted = is_plain && new.matches('\'').count() != script.matches('\'').count();
                shlex::split(new) == words && !is_newly_quoted
            };
            match self.render(parts).filter(is_same) {
                Some(new) => script = new,
                None => parts[index].placeholder = None,
            }
        }
        let line = template(parts);
        if is_simple(plain) {
            line.trim().to_owned()
        } else if plain.contains(['#', '\n']) {
            format!("(set +euo pipefail; {}\n)", line.trim())
        } else {
            format!("(set +euo pipefail; {})", line.trim())
        }
    }

    fn render(&self, parts: &[Part]) -> Option<String> {
        let (text, scope) = (template(parts), Scope::new(vec![("params", self.parameters.all.clone())]));
        Template::parse(&text).and_then(|template| template.script(&scope)).ok()
    }
}

/// Whether `text` would set a variable for the command, which it could not do in quotes.
fn is_assignment(before: &str, text: &str) -> bool {
    let assigns = |word: &str| !word.starts_with('-') && word.contains('=');
    let command = before.rsplit([';', '&', '|', '(', '\n']).next().unwrap_or_default();
    command.split_whitespace().all(assigns) && text.split_whitespace().next().is_some_and(assigns)
}

/// What DVC runs.
fn text_of(parts: &[Part]) -> String {
    parts.iter().map(|part| part.text.as_str()).collect()
}

fn template(parts: &[Part]) -> String {
    let (mut template, mut code) = (String::new(), String::new());
    for part in parts {
        match &part.placeholder {
            Some(placeholder) => template += &(literal(&std::mem::take(&mut code)) + placeholder),
            None => code += &part.text,
        }
    }
    template + &literal(&code)
}

fn split_lines(parts: Vec<Part>) -> Vec<Vec<Part>> {
    let (mut lines, mut line) = (Vec::new(), Vec::new());
    for part in parts {
        if !part.text.contains('\n') {
            line.push(part);
            continue;
        }
        for (index, text) in part.text.split('\n').enumerate() {
            lines.extend((index > 0).then(|| std::mem::take(&mut line)));
            line.push(Part { parameters: part.parameters.clone(), ..Part::plain(text) });
        }
    }
    lines.push(line);
    lines
}

/// Whether it is one program with its arguments, which does the same in any shell and leaves that unchanged.
fn is_simple(line: &str) -> bool {
    let first = line.split_whitespace().next().unwrap_or_default();
    let is_program = first.chars().all(|c| c.is_ascii_alphanumeric() || "_-./".contains(c));
    is_program && !SHELL_WORDS.contains(&first) && !line.trim().contains(['|', '&', ';', '$', '`', '(', '\n'])
}

fn is_plain(c: char) -> bool {
    c.is_ascii_alphanumeric() || "_@%+=:,./-".contains(c)
}

/// As Python's `shlex.quote`.
pub fn shell_word(text: &str) -> String {
    if !text.is_empty() && text.chars().all(is_plain) {
        text.to_owned()
    } else {
        format!("'{}'", text.replace('\'', r#"'"'"'"#))
    }
}
