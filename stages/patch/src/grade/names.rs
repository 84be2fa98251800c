//! Finds the tests that an entry of a list names.

use super::run::TestId;
use std::collections::HashMap;

/// The tests of the reports, under each spelling of their names.
pub struct Names<'a>(HashMap<String, Vec<&'a TestId>>);

impl<'a> Names<'a> {
    pub fn of(tests: impl IntoIterator<Item = &'a TestId>) -> Self {
        let mut names: HashMap<String, Vec<&TestId>> = HashMap::new();
        for test in tests {
            let TestId { class, name } = test;
            let spellings = [
                name.clone(),
                format!("{class}::{name}"),
                format!("{class}.{name}"),
                format!("{class}#{name}"),
                // As unittest prints them, before and since Python 3.11.
                format!("{name} ({class})"),
                format!("{name} ({class}.{name})"),
            ];
            for spelling in spellings {
                names.entry(spelling).or_default().push(test);
            }
        }
        Self(names)
    }

    /// Every test that it could mean, so that an ambiguous name cannot pick the one that passes. A name that no
    /// report has stands for itself.
    pub fn find(&self, entry: &str) -> Vec<TestId> {
        match self.0.get(entry).or_else(|| self.0.get(&from_node_id(entry)?)) {
            Some(tests) => tests.iter().map(|&test| test.clone()).collect(),
            None => vec![TestId { class: String::new(), name: entry.to_owned() }],
        }
    }
}

/// pytest reports `tests/test_a.py::TestB::test_c[1]` as the class `tests.test_a.TestB` and the name `test_c[1]`.
fn from_node_id(id: &str) -> Option<String> {
    let (path, parameters) = id.split_at(id.find('[').unwrap_or(id.len()));
    let (scope, name) = path.rsplit_once("::")?;
    let mut parts = scope.split("::");
    let file = parts.next()?.trim_start_matches("./");
    let module = file.strip_suffix(".py").unwrap_or(file).replace(['/', '\\'], ".");
    let class: Vec<&str> = std::iter::once(module.as_str()).chain(parts).collect();
    Some(format!("{}::{name}{parameters}", class.join(".")))
}
