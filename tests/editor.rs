//! Editing one field of a bundle, and hashing again all that names it.

use pipe_store::{Digest, Entry, Key, Kind, Node, Part, Tree};
use serde_json::{Value, json};
use std::io::Read;
use std::path::Path;

#[derive(Clone)]
pub struct Member {
    pub name: String,
    pub text: String,
}

/// A bundle whose members are all text, less its signatures and its `end`.
#[derive(Clone)]
pub struct Bundle {
    pub members: Vec<Member>,
}

/// One value with one thing in it changed.
pub struct Change {
    /// The names that lead to it, without the places in lists.
    pub path: String,
    pub how: String,
    pub value: Value,
    /// What the new value names.
    pub object: Option<String>,
}

fn hex(text: &str) -> String {
    blake3::hash(text.as_bytes()).to_hex().to_string()
}

impl Member {
    pub fn id(&self) -> &str {
        self.name.rsplit('/').next().unwrap()
    }

    /// A ledger entry is followed by its digest.
    pub fn json(&self) -> Value {
        serde_json::Deserializer::from_str(&self.text).into_iter().next().unwrap().unwrap()
    }

    fn hashed_text(&self) -> &str {
        if self.name.starts_with("ledger/") {
            self.text.split_inclusive('\n').next().unwrap()
        } else {
            &self.text
        }
    }

    /// Only a receipt has one.
    fn key_of_parts(&self) -> Option<Key> {
        let parts = self.name.starts_with("receipts/").then(|| self.json()["parts"].take())?;
        Some(Key::of(&serde_json::from_value::<Vec<Part>>(parts).ok()?))
    }
}

impl Bundle {
    pub fn read(path: &Path) -> Self {
        let mut members = Vec::new();
        for member in tar::Archive::new(std::fs::File::open(path).unwrap()).entries().unwrap() {
            let (mut member, mut text) = (member.unwrap(), String::new());
            member.read_to_string(&mut text).unwrap();
            members.push(Member { name: member.path().unwrap().display().to_string(), text });
        }
        members.retain(|member| member.name != "end" && !member.name.starts_with("signatures/"));
        Self { members }
    }

    pub fn write(&self, path: &Path) {
        let names: String = self.members.iter().map(|member| format!("{}\n", member.name)).collect();
        let end = Member { name: "end".to_owned(), text: format!("blake3:{}", hex(&names)) };
        let mut tar = tar::Builder::new(Vec::new());
        for Member { name, text } in self.members.iter().chain([&end]) {
            let mut header = tar::Header::new_ustar();
            header.set_size(text.len() as u64);
            tar.append_data(&mut header, name, text.as_bytes()).unwrap();
        }
        std::fs::write(path, tar.into_inner().unwrap()).unwrap();
    }

    /// The place of the member that a node, a digest or an id names.
    pub fn find(&self, name: &str) -> Option<usize> {
        self.members.iter().position(|member| name.ends_with(member.id()))
    }

    pub fn under(&self, folder: &str) -> impl Iterator<Item = usize> {
        (0..self.members.len()).filter(move |place| self.members[*place].name.starts_with(folder))
    }

    /// The bundle with other text in one member, and every hash that follows from it worked out again.
    pub fn with(&self, place: usize, mut text: String, object: Option<&str>) -> Self {
        let mut edited = self.clone();
        if self.members[place].name.starts_with("ledger/") {
            text += &format!("blake3:{}\n", self.members[place].id());
        }
        edited.members[place].text = text;
        edited
            .members
            .extend(object.map(|text| Member { name: format!("objects/{}", hex(text)), text: text.into() }));
        // Each member as it was when it was last hashed.
        let mut hashed = self.members.clone();
        let is_stale =
            |edited: &Self, hashed: &[Member], place: usize| edited.members[place].text != hashed[place].text;
        while let Some(place) = (0..hashed.len()).find(|place| is_stale(&edited, &hashed, *place)) {
            let old = hashed[place].clone();
            if let (Some(was), Some(key)) = (old.key_of_parts(), edited.members[place].key_of_parts()) {
                edited.replace(&was.to_string(), &key.to_string());
            }
            let (text, id) = (&edited.members[place].text, hex(edited.members[place].hashed_text()));
            let sizes = [old.text.len(), text.len()].map(|size| format!(" {size} blake3:"));
            edited.replace(&format!("{}{}", sizes[0], old.id()), &format!("{}{id}", sizes[1]));
            edited.replace(old.id(), &id);
            hashed[place] = edited.members[place].clone();
        }
        edited
    }

    fn replace(&mut self, old: &str, new: &str) {
        for member in &mut self.members {
            for text in [&mut member.name, &mut member.text] {
                if text.contains(old) {
                    *text = text.replace(old, new);
                }
            }
        }
    }

    /// Each way to change one thing in a value: a scalar, the length of a list, or the presence of a field.
    pub fn changes(&self, value: &Value) -> Vec<Change> {
        let to =
            |value: Value| Change { path: String::new(), how: format!("to {value}"), value, object: None };
        let mut changes = Vec::new();
        match value {
            Value::Null => changes.extend([json!(1.0), json!("exact"), json!(Digest::of(b""))].map(to)),
            Value::Bool(flag) => changes.push(to(json!(!flag))),
            Value::Number(number) => changes.push(to(match number.as_u64() {
                Some(whole) => json!(whole + 1),
                None => json!(number.as_f64().unwrap() + 1.0),
            })),
            Value::String(text) => match (text.parse::<Node>(), serde_json::from_str::<Value>(text)) {
                (Ok(node), _) => {
                    let object = self.other_object(&node);
                    let change = to(json!(Node::of(node.kind, object.as_bytes())));
                    changes.push(Change { object: Some(object), ..change });
                    let kind = if node.kind == Kind::File { Kind::Executable } else { Kind::File };
                    changes.extend(
                        [Node { kind, ..node }, Node { size: node.size + 1, ..node }].map(|n| to(json!(n))),
                    );
                }
                (_, Ok(inner @ Value::Object(_))) => changes.extend(
                    self.changes(&inner)
                        .into_iter()
                        .map(|change| Change { value: json!(python_json(&change.value)), ..change }),
                ),
                _ => changes.extend(self.other_texts(text).into_iter().map(to)),
            },
            Value::Array(items) => {
                let added = items.last().cloned().unwrap_or(json!("added"));
                changes.push(Change {
                    how: "with one more".into(),
                    ..to(json!([&items[..], &[added]].concat()))
                });
                for (place, item) in items.iter().enumerate() {
                    let with =
                        |middle: &[Value]| json!([&items[..place], middle, &items[place + 1..]].concat());
                    // To shorten a pair gives only text that cannot be parsed.
                    if place == 0 || items.len() != 2 {
                        changes.push(Change { how: format!("without [{place}]"), ..to(with(&[])) });
                    }
                    for change in self.changes(item) {
                        let how = format!("[{place}] {}", change.how);
                        changes.push(Change { how, value: with(&[change.value]), ..change });
                    }
                }
            }
            Value::Object(fields) => {
                for (name, field) in fields {
                    let mut inner = self.changes(field);
                    if let ("path", Some(path)) = (name.as_str(), field.as_str()) {
                        inner.push(to(json!(format!("elsewhere/{path}"))));
                    }
                    // To leave out a null changes nothing.
                    if !field.is_null() {
                        let mut without = fields.clone();
                        without.shift_remove(name);
                        changes.push(Change {
                            path: format!(".{name}"),
                            how: "left out".into(),
                            ..to(json!(without))
                        });
                    }
                    for change in inner {
                        let mut with = value.clone();
                        with[name] = change.value;
                        changes.push(Change {
                            path: format!(".{name}{}", change.path),
                            value: with,
                            ..change
                        });
                    }
                }
            }
        }
        changes
    }

    /// Like a node's bytes, so that it can still be parsed.
    fn other_object(&self, node: &Node) -> String {
        let text = self.find(&node.to_string()).map_or("", |place| &self.members[place].text);
        if !node.is_tree() {
            return format!("1{text}");
        }
        let mut tree = Tree::decode(text.as_bytes()).unwrap_or_default();
        let stored = &self.members[self.under("objects/").next().unwrap()].text;
        tree.0.insert("added".to_owned(), Entry::Node(Node::of(Kind::File, stored.as_bytes())));
        String::from_utf8(tree.encode()).unwrap()
    }

    /// What could stand for a text, and still be parsed.
    fn other_texts(&self, text: &str) -> Vec<Value> {
        let words = [["pass", "fail", "error"], ["preregistered", "post_hoc", "none"]];
        let digits = text.trim_start_matches("blake3:");
        if let Some(words) = words.iter().find(|words| words.contains(&text)) {
            words.iter().filter(|word| **word != text).map(|word| json!(word)).collect()
        } else if digits.len() >= 16 && digits.bytes().all(|digit| digit.is_ascii_hexdigit()) {
            let mut others = vec![json!(text.replace(digits, &hex(digits)[..digits.len()]))];
            let entries: Vec<&str> = self.under("ledger/").map(|place| self.members[place].id()).collect();
            if entries.contains(&digits) {
                let rest = entries.iter().filter(|entry| **entry != digits);
                others.extend(rest.map(|entry| json!(format!("blake3:{entry}"))));
            }
            others
        } else {
            vec![json!(format!("x{text}"))]
        }
    }
}

/// As a seal writes its parameters.
fn python_json(value: &Value) -> String {
    value.to_string().replace("\":", "\": ").replace(",\"", ", \"")
}
