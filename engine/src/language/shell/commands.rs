//! Following bash from word to word: commands, assignments, redirections and tests.

use super::place::{Quoting, Role, is_arithmetic_test, is_binary_test, is_unary_test};
use super::scanner::{Document, Scanner};
use super::words::{ends_word, expansion, name_length, parentheses, subscript, until, variable, word};
use std::ops::Range;

/// What the next word is.
#[derive(Clone, Copy, PartialEq)]
enum Next {
    Command,
    Argument,
    /// Of `declare` and its like.
    Declaration {
        associative: bool,
    },
    /// Of `let`.
    Expression,
    /// Of `unset`.
    Unset,
    LoopVariable,
    FunctionName,
    CaseSubject,
    CaseIn,
    CasePattern,
}

/// Reads commands, up to and with the `)` that closes them.
pub(super) fn list(scanner: &mut Scanner) {
    let mut next = Next::Command;
    loop {
        scanner.skip_blanks();
        let Some(byte) = scanner.peek() else { return };
        let is_redirection = matches!(scanner.rest(), [b'<' | b'>', ..] | [b'&', b'>', ..])
            && scanner.rest().get(1) != Some(&b'(');
        match byte {
            b'#' => comment(scanner),
            b'\n' => {
                new_line(scanner);
                if !matches!(next, Next::CaseIn | Next::CasePattern) {
                    next = Next::Command;
                }
            }
            b'(' | b'|' if next == Next::CasePattern => scanner.at += 1,
            b')' => {
                scanner.at += 1;
                if next != Next::CasePattern {
                    return;
                }
                next = Next::Command;
            }
            b'(' => {
                parentheses(scanner);
                next = Next::Command;
            }
            _ if is_redirection => redirection(scanner),
            _ if scanner.eat(";;&") || scanner.eat(";;") || scanner.eat(";&") => next = Next::CasePattern,
            b';' | b'&' | b'|' => {
                scanner.at += 1;
                next = Next::Command;
            }
            _ => next = command_word(scanner, next),
        }
    }
}

fn comment(scanner: &mut Scanner) {
    scanner.pass(scanner.distance_to(b'\n'), Quoting::Comment);
}

/// Reads one word of a command, and says what the one after it is.
fn command_word(scanner: &mut Scanner, this: Next) -> Next {
    let start = scanner.at;
    if this == (Next::Declaration { associative: true }) {
        let name = scanner.text(&(start..start + name_length(scanner.rest())));
        scanner.associative.extend((!name.is_empty()).then_some(name));
    }
    if matches!(this, Next::Command | Next::Declaration { .. }) && is_assignment(scanner.rest()) {
        assignment(scanner);
        return this;
    }
    let word = word(scanner);
    let text = scanner.text(&word);
    if matches!(scanner.peek(), Some(b'<' | b'>')) {
        scanner.mark(&word, Role::BeforeRedirection);
        if super::is_descriptor(text) {
            return this;
        }
    }
    match this {
        Next::Command => scanner.mark(&word, Role::Command),
        Next::CasePattern => scanner.mark(&word, Role::CasePattern),
        Next::Expression => scanner.mark(&word, Role::Arithmetic),
        Next::LoopVariable | Next::Unset => mark_variable(scanner, &word),
        _ => {}
    }
    match (this, text) {
        (Next::Command, "[[") => {
            test(scanner);
            Next::Command
        }
        (Next::Command, "!" | "{" | "}" | "if" | "then" | "elif" | "else" | "fi" | "while" | "until") => this,
        (Next::Command, "do" | "done" | "esac" | "time" | "-p" | "coproc") => this,
        (Next::Command, "declare" | "typeset" | "local" | "export" | "readonly") => {
            Next::Declaration { associative: false }
        }
        (Next::Command, "let") => Next::Expression,
        (Next::Command, "unset") => Next::Unset,
        (Next::Command, "for" | "select") => Next::LoopVariable,
        (Next::Command, "function") => Next::FunctionName,
        (Next::Command, "case") => Next::CaseSubject,
        (Next::Command | Next::LoopVariable, _) => Next::Argument,
        (Next::Declaration { .. }, _) if text.starts_with('-') && text.contains('A') => {
            Next::Declaration { associative: true }
        }
        (Next::CaseSubject, _) => Next::CaseIn,
        (Next::CaseIn, _) => Next::CasePattern,
        (Next::FunctionName, _) | (Next::CasePattern, "esac") => Next::Command,
        _ => this,
    }
}

/// Whether `text` starts with `name=`, `name[…]=` or the same with `+=`.
fn is_assignment(text: &[u8]) -> bool {
    let length = name_length(text);
    length > 0 && !text[0].is_ascii_digit() && is_assigned(&text[length..])
}

/// As [`is_assignment`], after the name.
fn is_assigned(text: &[u8]) -> bool {
    let mut open = 0usize;
    for (at, &byte) in text.iter().enumerate() {
        match byte {
            b'[' => open += 1,
            b']' if open > 0 => open -= 1,
            _ if open == 0 => return byte == b'=' || text[at..].starts_with(b"+="),
            _ => {}
        }
    }
    false
}

fn assignment(scanner: &mut Scanner) {
    let name = variable(scanner);
    scanner.eat("+");
    scanner.eat("=");
    if !scanner.eat("(") {
        let value = word(scanner);
        return scanner.mark(&value, Role::Assigned);
    }
    while let Some(byte) = scanner.peek() {
        match byte {
            _ if scanner.eat(")") => return,
            b'#' => comment(scanner),
            _ if scanner.eat("\\\n") => {}
            b'[' if is_assigned(scanner.rest()) => subscript(scanner, name),
            _ => match word(scanner) {
                element if element.is_empty() => scanner.at += 1,
                element => scanner.mark(&element, Role::Element),
            },
        }
    }
}

/// For a word that names a variable. Its index is evaluated even in quotes.
fn mark_variable(scanner: &mut Scanner, word: &Range<usize>) {
    let text = scanner.text(word);
    let (name, _) = text.split_once('[').unwrap_or((text, ""));
    let index = word.start + name.len()..word.end;
    let is_key = scanner.associative.contains(&name.trim_start_matches(['"', '\'']));
    scanner.mark(&(word.start..index.start), Role::Name);
    scanner.mark(&index, if is_key { Role::Key } else { Role::Arithmetic });
}

fn redirection(scanner: &mut Scanner) {
    let operators = ["<<<", "<<-", "<<", "<&", ">&", "&>>", "&>", ">>", ">|", "<>", "<", ">"];
    let operator = operators.into_iter().find(|operator| scanner.eat(operator));
    scanner.skip_blanks();
    let target = word(scanner);
    match operator {
        Some("<&" | ">&") => scanner.mark(&target, Role::Duplicated),
        Some("<<" | "<<-") => {
            scanner.mark(&target, Role::Name);
            let written = scanner.text(&target);
            let end = written.replace(['\'', '"', '\\'], "");
            let expands = end == written;
            scanner.documents.push(Document { end, strips_tabs: operator == Some("<<-"), expands });
        }
        _ if matches!(scanner.peek(), Some(b'<' | b'>')) => scanner.mark(&target, Role::BeforeRedirection),
        _ => {}
    }
}

/// Passes a line's end, and the here-documents that begin after it.
fn new_line(scanner: &mut Scanner) {
    scanner.at += 1;
    for Document { end, strips_tabs, expands } in std::mem::take(&mut scanner.documents) {
        let (mut lines, mut length) = (Vec::new(), 0);
        for line in scanner.rest().split(|&byte| byte == b'\n') {
            let tabs = line.iter().take_while(|&&byte| strips_tabs && byte == b'\t').count();
            if line[tabs..] == *end.as_bytes() {
                break;
            }
            // Bash joins such a line to the next before it looks for the end.
            scanner.is_lost |= expands && line.ends_with(b"\\");
            lines.push(scanner.at + length..scanner.at + length + line.len());
            length += line.len() + 1;
        }
        let body = |scanner: &mut Scanner| {
            while expands && scanner.peek().is_some() {
                expansion(scanner, Quoting::Verbatim);
            }
            scanner.pass(scanner.rest().len(), Quoting::Verbatim);
        };
        scanner.within(length, |scanner| scanner.opaque("in a here-document", body));
        for line in lines {
            scanner.mark(&line, Role::DocumentLine(end.clone()));
        }
        scanner.at += scanner.distance_to(b'\n');
        scanner.eat("\n");
    }
}

/// The rest of `[[ … ]]`.
fn test(scanner: &mut Scanner) {
    let mut previous = 0..0;
    loop {
        scanner.skip_blanks();
        let Some(byte) = scanner.peek() else { return };
        let operator = scanner.text(&previous);
        let operand = match byte {
            b'\n' => {
                new_line(scanner);
                continue;
            }
            b'#' => {
                comment(scanner);
                continue;
            }
            _ if operator == "=~" => until(scanner, b" \t\n;&)", Quoting::Bare),
            _ => word(scanner),
        };
        if operand.is_empty() && ends_word(byte) {
            scanner.at += 1;
            previous = operand.start..scanner.at;
            continue;
        }
        match scanner.text(&operand) {
            "]]" => return,
            text if is_arithmetic_test(text) => scanner.mark(&previous, Role::Arithmetic),
            _ if is_arithmetic_test(operator) => scanner.mark(&operand, Role::Arithmetic),
            _ if operator == "=~" => scanner.mark(&operand, Role::Regex),
            _ if matches!(operator, "-v" | "-R") => mark_variable(scanner, &operand),
            _ if is_unary_test(operator) || is_binary_test(operator) || matches!(operator, "<" | ">") => {}
            _ => scanner.mark(&operand, Role::Tested),
        }
        previous = operand;
    }
}
