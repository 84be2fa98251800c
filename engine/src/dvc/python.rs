//! Which of a project's files a Python script imports.

use super::text::{parent, under};
use indexmap::IndexSet;
use std::path::Path;

/// The modules that a text may import, by their dotted names. `from a import b` gives `a` and `a.b`.
pub fn imports(text: &str) -> Vec<String> {
    let first_words = |names: &str| -> Vec<String> {
        let names = names.split(',').filter_map(|name| {
            name.replace(['(', ')', '\\'], " ").split_whitespace().next().map(str::to_owned)
        });
        names.filter(|name| name.chars().all(|c| c.is_alphanumeric() || "_.".contains(c))).collect()
    };
    let mut statements = text.lines().flat_map(|line| line.split('#').next().unwrap_or_default().split(';'));
    let mut modules = Vec::new();
    while let Some(statement) = statements.next() {
        let mut statement = statement.trim().trim_start_matches("try:").trim_start().to_owned();
        if !statement.starts_with("import ") && !statement.starts_with("from ") {
            continue;
        }
        let is_open = |text: &str| {
            text.ends_with('\\') || text.contains("import") && text.contains('(') && !text.contains(')')
        };
        while is_open(&statement)
            && let Some(more) = statements.next()
        {
            statement = format!("{} {}", statement.trim_end_matches('\\'), more.trim());
        }
        if let Some(names) = statement.strip_prefix("import ") {
            modules.extend(first_words(names));
        } else if let Some((module, names)) = statement["from ".len()..].split_once(" import") {
            let (module, dot) = (module.trim(), if module.trim().ends_with('.') { "" } else { "." });
            modules.push(module.to_owned());
            modules.extend(first_words(names).iter().map(|name| format!("{module}{dot}{name}")));
        }
    }
    modules
}

/// Where a stage's Python finds modules.
pub struct SearchPath<'a> {
    root: &'a Path,
    /// The folders that Python searches by itself.
    pub known: IndexSet<String>,
    /// Those that it may search through `pip install -e`, `PYTHONPATH` or `sys.path`.
    likely: IndexSet<String>,
    /// Those of `likely` in which a package was found.
    pub needed: IndexSet<String>,
}

impl<'a> SearchPath<'a> {
    pub fn new(root: &'a Path, folder: &str) -> Self {
        let likely = [folder, &under(folder, "src"), "", "src"].map(str::to_owned).into();
        Self { root, known: IndexSet::new(), likely, needed: IndexSet::new() }
    }

    pub fn add_script(&mut self, path: &str) {
        self.known.insert(parent(path).to_owned());
        self.likely.insert(parent(parent(path)).to_owned());
    }

    /// The files that run when `importer` imports `module`. There are none for a module from elsewhere.
    pub fn files(&mut self, importer: &str, module: &str) -> Vec<String> {
        let name = module.trim_start_matches('.');
        if name != module {
            let folder = (0..module.len() - name.len()).fold(importer, |path, _| parent(path));
            return self.files_in(folder, name);
        }
        if let Some(files) =
            self.known.iter().map(|folder| self.files_in(folder, name)).find(|f| !f.is_empty())
        {
            return files;
        }
        for folder in &self.likely {
            let files = self.files_in(folder, name);
            if let Some(last) = files.last() {
                // A lone file there may only share its name with an installed module, which it must not hide.
                if parent(last) != folder {
                    self.needed.insert(folder.clone());
                }
                return files;
            }
        }
        Vec::new()
    }

    fn files_in(&self, folder: &str, name: &str) -> Vec<String> {
        let (mut files, mut path) = (Vec::new(), folder.to_owned());
        let existing = |file: String| self.root.join(&file).is_file().then_some(file);
        for step in name.split('.') {
            path = under(&path, step);
            let package = existing(under(&path, "__init__.py"));
            match existing(format!("{path}.py")).filter(|_| package.is_none() && !step.is_empty()) {
                Some(module) => return files.into_iter().chain([module]).collect(),
                None => files.extend(package),
            }
        }
        files
    }
}
