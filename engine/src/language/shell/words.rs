//! Following bash inside a word: quotes and expansions.

use super::place::{After, Quoting, Role};
use super::scanner::{HOLE, Scanner, is_name_byte};
use std::ops::Range;

pub(super) fn ends_word(byte: u8) -> bool {
    b" \t\n;&|()<>".contains(&byte)
}

pub(super) fn word(scanner: &mut Scanner) -> Range<usize> {
    let start = scanner.at;
    let mut braces = Vec::new();
    while let Some(byte) = scanner.peek() {
        if scanner.eat("<(") || scanner.eat(">(") {
            scanner.substitution(Scanner::subcommands);
        } else if b"?*+@!".contains(&byte) && scanner.rest().get(1) == Some(&b'(') && scanner.at > start {
            // An extended glob.
            scanner.at += 2;
            until(scanner, b")", Quoting::Bare);
            scanner.eat(")");
        } else if ends_word(byte) {
            break;
        } else {
            if byte == b'{' {
                braces.push(scanner.at);
            } else if let Some(open) = braces.pop_if(|_| byte == b'}') {
                scanner.mark(&(open..scanner.at), Role::InBraces);
            }
            piece(scanner, Quoting::Bare);
        }
    }
    start..scanner.at
}

/// Reads up to one of `stops` that is outside quotes, expansions and brackets.
pub(super) fn until(scanner: &mut Scanner, stops: &[u8], quoting: Quoting) -> Range<usize> {
    let (start, mut open) = (scanner.at, 0usize);
    // In `${…}` a bracket need not be closed.
    let counts_brackets = !stops.contains(&b'}');
    while let Some(byte) = scanner.peek().filter(|byte| open > 0 || !stops.contains(byte)) {
        match byte {
            b'(' if counts_brackets => open += 1,
            b'[' if stops == b"]" => open += 1,
            b')' => open = open.saturating_sub(1),
            b']' if stops == b"]" => open = open.saturating_sub(1),
            _ => {}
        }
        piece(scanner, quoting);
    }
    start..scanner.at
}

/// One character, quoted string or expansion, outside double quotes.
fn piece(scanner: &mut Scanner, quoting: Quoting) {
    let inside = |own: Quoting| if quoting == Quoting::Bare { own } else { quoting };
    if scanner.eat("'") {
        scanner.pass(scanner.distance_to(b'\''), inside(Quoting::Single));
        scanner.eat("'");
    } else if scanner.eat("$'") {
        scanner.opaque("in `$'…'`", escaped_string);
    } else if scanner.eat("\"") {
        while scanner.peek().is_some() && !scanner.eat("\"") {
            expansion(scanner, inside(Quoting::Double));
        }
    } else {
        expansion(scanner, quoting);
    }
}

/// One character or expansion, where quotes mean nothing.
pub(super) fn expansion(scanner: &mut Scanner, quoting: Quoting) {
    if scanner.in_backquotes && scanner.rest().starts_with(b"\\$") {
        // Backquotes take this backslash away.
        scanner.at += 1;
    }
    if scanner.eat("\\") {
        scanner.step(quoting, After::Backslash);
    } else if scanner.eat("`") {
        backquotes(scanner);
    } else if scanner.eat("$") {
        dollar(scanner, quoting);
    } else {
        scanner.step(quoting, After::Other);
    }
}

fn dollar(scanner: &mut Scanner, quoting: Quoting) {
    match scanner.peek() {
        Some(b'(') => scanner.substitution(parentheses),
        Some(b'[') => subscript(scanner, ""),
        Some(b'{') => scanner.opaque("in `${…}`", parameter),
        Some(b'$') => scanner.at += 1,
        Some(HOLE) => scanner.step(quoting, After::Dollar),
        Some(first) if is_name_byte(first) && !first.is_ascii_digit() => {
            scanner.at += scanner.rest().iter().take_while(|&&byte| is_name_byte(byte)).count();
            while scanner.eat("\\\n") {}
            if scanner.peek() == Some(HOLE) {
                scanner.step(quoting, After::Variable);
            }
        }
        _ => {}
    }
}

/// `(commands)` or `((arithmetic))`.
pub(super) fn parentheses(scanner: &mut Scanner) {
    if !is_arithmetic(scanner.rest()) {
        scanner.at += 1;
        return scanner.subcommands();
    }
    scanner.at += 2;
    scanner.opaque("in arithmetic", |scanner| {
        let expression = until(scanner, b")", Quoting::Verbatim);
        scanner.mark(&expression, Role::Arithmetic);
    });
    scanner.eat("))");
}

/// `((a); b)` is two subshells.
fn is_arithmetic(text: &[u8]) -> bool {
    let Some(inside) = text.strip_prefix(b"((") else { return false };
    let mut open = 0;
    for (at, byte) in inside.iter().enumerate() {
        match byte {
            b'(' => open += 1,
            b')' if open == 0 => return inside.get(at + 1) == Some(&b')'),
            b')' => open -= 1,
            _ => {}
        }
    }
    true
}

/// `[index]`, of the array `name`.
pub(super) fn subscript(scanner: &mut Scanner, name: &str) {
    let role = if scanner.associative.contains(&name) { Role::Key } else { Role::Arithmetic };
    scanner.at += 1;
    scanner.opaque("in an array's index", |scanner| {
        let index = until(scanner, b"]", Quoting::Verbatim);
        scanner.mark(&index, role);
    });
    scanner.eat("]");
}

pub(super) fn name_length(text: &[u8]) -> usize {
    text.iter().take_while(|&&byte| is_name_byte(byte) || byte == HOLE).count()
}

/// A variable's name, and its index if it has one.
pub(super) fn variable<'a>(scanner: &mut Scanner<'a>) -> &'a str {
    let name = scanner.at..scanner.at + name_length(scanner.rest());
    scanner.pass(name.len(), Quoting::Verbatim);
    scanner.mark(&name, Role::Name);
    let name = scanner.text(&name);
    if scanner.peek() == Some(b'[') {
        subscript(scanner, name);
    }
    name
}

/// `{name OPERATOR operand}`, after a `$`.
fn parameter(scanner: &mut Scanner) {
    scanner.at += 1;
    let has_prefix = scanner.eat("#") || scanner.eat("!");
    if variable(scanner).is_empty() && !has_prefix && scanner.peek() != Some(b'}') {
        // A special parameter, such as `@`.
        scanner.pass(1, Quoting::Verbatim);
    }
    let (role, stops): (Option<Role>, &[u8]) = match *scanner.rest() {
        [b':', b'-' | b'=' | b'?' | b'+', ..] | [b'-' | b'=' | b'?' | b'+', ..] => (None, b"}"),
        [b':', ..] => (Some(Role::Arithmetic), b"}"),
        [operator @ (b'#' | b'%' | b'/' | b'^' | b','), ..] => {
            scanner.at += 1;
            scanner.at += usize::from(scanner.peek() == Some(operator));
            (Some(Role::Pattern(operator.into())), if operator == b'/' { b"/}" } else { b"}" })
        }
        _ => (Some(Role::Name), b"}"),
    };
    let operand = until(scanner, stops, Quoting::Verbatim);
    if let Some(role) = role {
        scanner.mark(&operand, role);
    }
    until(scanner, b"}", Quoting::Verbatim);
    scanner.eat("}");
}

fn backquotes(scanner: &mut Scanner) {
    let (rest, mut length) = (scanner.rest(), 0);
    while length < rest.len() && rest[length] != b'`' {
        length += if rest[length] == b'\\' { 2 } else { 1 };
    }
    let outer = std::mem::replace(&mut scanner.in_backquotes, true);
    scanner.within(length, |scanner| scanner.opaque("in backquotes", Scanner::subcommands));
    scanner.in_backquotes = outer;
    scanner.eat("`");
}

/// The rest of `$'…'`.
fn escaped_string(scanner: &mut Scanner) {
    while scanner.peek().is_some() && !scanner.eat("'") {
        if !scanner.eat("\\") {
            scanner.step(Quoting::Verbatim, After::Other);
            continue;
        }
        // How many more characters the escape may take.
        let most = match scanner.peek() {
            Some(b'c') => 1,
            Some(b'x' | b'0'..=b'7') => 2,
            Some(b'u') => 4,
            Some(b'U') => 8,
            _ => 0,
        };
        scanner.step(Quoting::Verbatim, After::Escape);
        for _ in 0..most {
            if scanner.peek().is_some_and(|byte| byte.is_ascii_hexdigit() || byte == HOLE) {
                scanner.step(Quoting::Verbatim, After::Escape);
            }
        }
    }
}
