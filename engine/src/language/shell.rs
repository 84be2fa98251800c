//! Putting data into a bash script.
//!
//! This follows bash's quoting just far enough to know what kind of place a placeholder stands in.
//! Wherever it is unsure, a value that is not plain is refused.

#[derive(Clone, Copy, Debug, PartialEq)]
enum Quoting {
    /// `(…)` or `$(…)`, where words are as at the top.
    Group,
    Single,
    Double,
    Comment,
    /// A place where quotes do not simply quote, the text that ends it, and its name.
    Opaque(&'static str, &'static str),
}

#[derive(Default)]
pub(super) struct Shell {
    script: String,
    /// How much of the script has been followed.
    read: usize,
    places: Vec<Quoting>,
    /// The words that end the here-documents which are announced or under way.
    documents: Vec<String>,
    in_document: bool,
    /// Set for good by what this cannot follow.
    lost: bool,
}

fn is_plain(value: &str) -> bool {
    value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.,/:=+@%".contains(&byte))
}

impl Shell {
    pub fn code(&mut self, code: &str) {
        self.script += code;
        while self.read < self.script.len() {
            let length = if self.in_document { self.document_line() } else { Some(self.step()) };
            let Some(length) = length else { return };
            self.read = self.script.ceil_char_boundary(self.read + length);
        }
    }

    pub fn finish(self, code: &str) -> String {
        self.script + code
    }

    /// Adds one word for each value. The error names the place that cannot take them.
    pub fn data(&mut self, values: &[String]) -> Result<(), &'static str> {
        let escaped = self.script.bytes().rev().take_while(|&byte| byte == b'\\').count() % 2 == 1;
        let opaque = self
            .places
            .iter()
            .find_map(|p| if let Quoting::Opaque(_, name) = p { Some(*name) } else { None });
        let refusal = match () {
            () if self.in_document => Some("in a here-document"),
            () if self.lost => Some("in a script this intricate"),
            () if escaped || self.script.ends_with('$') => Some("after `\\` or `$`"),
            () => opaque,
        };
        let place = self.places.last();
        let words = values.iter().map(|value| match (place, refusal) {
            (None | Some(Quoting::Group), None) if value.is_empty() => Ok("''".to_owned()),
            _ if is_plain(value) => Ok(value.clone()),
            (_, Some(place)) => Err(place),
            (Some(Quoting::Comment), _) => Ok(value.replace('\n', " ")),
            (Some(Quoting::Single), _) => Ok(value.replace('\'', r"'\''")),
            (Some(Quoting::Double), _) => Ok(format!("\"'{}'\"", value.replace('\'', r"'\''"))),
            _ => Ok(format!("'{}'", value.replace('\'', r"'\''"))),
        });
        self.script += &words.collect::<Result<Vec<_>, _>>()?.join(" ");
        if !self.in_document {
            self.read = self.script.len();
        }
        Ok(())
    }

    /// Passes one whole line of a here-document, if there is one yet.
    fn document_line(&mut self) -> Option<usize> {
        let (line, _) = self.script[self.read..].split_once('\n')?;
        if line == self.documents[0] {
            self.documents.remove(0);
            self.in_document = !self.documents.is_empty();
        } else if line.trim_start_matches('\t') == self.documents[0] || line.ends_with('\\') {
            self.lost = true;
        }
        Some(line.len() + 1)
    }

    /// Follows one token, and gives its length.
    fn step(&mut self) -> usize {
        let (before, rest) = self.script.split_at(self.read);
        let place = self.places.last().copied();
        let closer = match place {
            Some(Quoting::Group) => ")",
            Some(Quoting::Single) => "'",
            Some(Quoting::Double) => "\"",
            Some(Quoting::Comment) => "\n",
            Some(Quoting::Opaque(closer, _)) => closer,
            None => "\0",
        };
        if rest.starts_with(closer) {
            self.places.pop();
            return if closer == "\n" { 0 } else { closer.len() };
        }
        match place {
            Some(Quoting::Single | Quoting::Comment) => return 1,
            _ if rest.starts_with('\\') => return 2,
            Some(Quoting::Opaque("'" | "`", _)) => return 1,
            _ => {}
        }
        let (bare, quoted) = (matches!(place, None | Some(Quoting::Group)), place == Some(Quoting::Double));
        let starts_word = before.chars().next_back().is_none_or(|c| " \t\n;&|(".contains(c));
        let openers = [
            ("$((", true, Quoting::Opaque("))", "in arithmetic")),
            ("$[", true, Quoting::Opaque("]", "in arithmetic")),
            ("$(", true, Quoting::Group),
            ("${", true, Quoting::Opaque("}", "in `${…}`")),
            ("`", true, Quoting::Opaque("`", "in backquotes")),
            ("$'", !quoted, Quoting::Opaque("'", "in `$'…'`")),
            ("((", bare, Quoting::Opaque("))", "in arithmetic")),
            ("(", !quoted, Quoting::Group),
            ("'", !quoted, Quoting::Single),
            ("\"", true, Quoting::Double),
            ("#", bare && starts_word, Quoting::Comment),
        ];
        if let Some((opener, _, place)) =
            openers.iter().find(|(opener, may, _)| *may && rest.starts_with(opener))
        {
            self.places.push(*place);
            return opener.len();
        } else if !bare {
            return 1;
        }
        // A pattern's `)` would be taken for the end of the group.
        self.lost |= place.is_some() && starts_word && rest.starts_with("case ");
        if rest.starts_with("<<<") {
            return 3;
        } else if let Some(after) = rest.strip_prefix("<<") {
            let word =
                after.trim_start_matches(['-', ' ']).split([' ', '\n', ';', '|', '>', ')', '&']).next();
            self.documents.push(word.unwrap_or_default().replace(['\'', '"', '\\'], ""));
            return 2;
        }
        self.in_document = rest.starts_with('\n') && !self.documents.is_empty();
        1
    }
}
