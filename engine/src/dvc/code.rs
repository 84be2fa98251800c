//! The code that a stage runs. DVC lets it read any file, so it seldom declares them all.

use super::parameters::USUAL_FILE;
use super::python::{SearchPath, imports};
use super::stages::Stage;
use super::text::{is_external, parent, under};
use crate::paths::{Globs, file_name, is_glob};
use indexmap::IndexSet;
use std::path::Path;

const SCRIPTS: [&str; 12] = ["py", "sh", "bash", "r", "rmd", "qmd", "jl", "js", "pl", "rb", "ipynb", "m"];
const SETTINGS: [&str; 6] = ["yaml", "yml", "toml", "ini", "cfg", "gin"];
const MAKEFILES: [&str; 3] = ["GNUmakefile", "makefile", "Makefile"];
/// A larger file is data.
const LARGEST: u64 = 4 << 20;
/// A folder with more entries holds data.
const MOST_ENTRIES: usize = 2000;

#[derive(Default)]
pub struct Code {
    /// What the command names, and what that imports or names in turn.
    pub files: IndexSet<String>,
    /// The other paths that it names, and may read or write: folders, patterns and data files.
    pub other_paths: IndexSet<String>,
    /// The Python environments in the project whose programs it runs.
    pub environments: IndexSet<String>,
    /// Of the command, its scripts and their settings.
    pub text: String,
    /// The part of `text` that a shell reads.
    pub shell_text: String,
    pub has_script: bool,
    /// The first name of each Python import.
    pub packages: IndexSet<String>,
    /// The folders that must be on Python's path.
    pub python_path: IndexSet<String>,
}

fn extension(path: &str) -> String {
    file_name(path).rsplit_once('.').map_or(String::new(), |(_, extension)| extension.to_lowercase())
}

/// It holds secrets, which must never enter the store.
fn is_dotenv(path: &str) -> bool {
    extension(path) == "env" || file_name(path).starts_with(".env")
}

struct Scanner<'a> {
    root: &'a Path,
    is_output: &'a dyn Fn(&str) -> bool,
    /// Those that the command works in.
    folders: IndexSet<String>,
    search: SearchPath<'a>,
    code: Code,
}

impl Code {
    pub fn of(root: &Path, stage: &Stage, lines: &[String], is_output: &dyn Fn(&str) -> bool) -> Self {
        let mut scanner = Scanner::new(root, stage, is_output);
        lines.iter().for_each(|line| scanner.shell(line, true));
        for dep in stage.deps.iter().filter(|dep| !is_external(dep) && !is_output(dep)) {
            let entries = walkdir::WalkDir::new(root.join(dep)).sort_by_file_name().into_iter();
            let entries =
                entries.filter_entry(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
            for entry in entries.flatten().take(MOST_ENTRIES) {
                let path = crate::paths::relative(entry.path(), root);
                if SCRIPTS.contains(&extension(&path).as_str()) || entry.depth() == 0 && is_settings(&path) {
                    scanner.add(path);
                }
            }
        }
        let mut next = 0;
        while let Some(path) = scanner.code.files.get_index(next).cloned() {
            // To a script, the names in a file of parameters are data.
            if !stage.params.iter().any(|(file, _)| *file == path) && file_name(&path) != USUAL_FILE {
                scanner.read(&path);
            }
            next += 1;
        }
        Self { python_path: scanner.search.needed, ..scanner.code }
    }

    /// The paths that one line of a command names itself.
    pub fn paths_in(
        root: &Path,
        stage: &Stage,
        line: &str,
        is_output: &dyn Fn(&str) -> bool,
    ) -> IndexSet<String> {
        let mut scanner = Scanner::new(root, stage, is_output);
        scanner.shell(line, true);
        scanner.code.files.into_iter().chain(scanner.code.other_paths).collect()
    }
}

fn is_settings(path: &str) -> bool {
    SETTINGS.contains(&extension(path).as_str()) && !matches!(file_name(path), "dvc.yaml" | "pipeline.toml")
}

/// A line of code in which `join("conf", "a.yaml")` and `Path("conf") / "a.yaml"` have "conf/a.yaml".
fn with_paths_joined(line: &str) -> String {
    let line = line.replace('\'', "\"").replace(' ', "");
    ["\",\"", "\"/\"", "\")/\"", "\").joinpath(\""]
        .iter()
        .fold(line, |line, between| line.replace(between, "/"))
}

impl<'a> Scanner<'a> {
    fn new(root: &'a Path, stage: &Stage, is_output: &'a dyn Fn(&str) -> bool) -> Self {
        let (folders, search) =
            (IndexSet::from([stage.folder.clone()]), SearchPath::new(root, &stage.folder));
        Self { root, is_output, folders, search, code: Code::default() }
    }

    fn add(&mut self, path: String) {
        // Alone, its `python` would run, and without its packages.
        if let Some(environment) = self.environment_around(&path) {
            self.code.environments.insert(environment);
        } else if self.root.join(&path).is_file() && !(self.is_output)(&path) && !is_dotenv(&path) {
            self.code.files.insert(path);
        }
    }

    fn environment_around(&self, path: &str) -> Option<String> {
        let is_environment = |folder: &&Path| {
            ["pyvenv.cfg", "conda-meta"].iter().any(|mark| self.root.join(folder).join(mark).exists())
        };
        let mut folders = Path::new(path).ancestors().filter(|folder| folder.file_name().is_some());
        Some(folders.find(is_environment)?.to_string_lossy().into_owned())
    }

    /// Notes a path or pattern that the code holds, if the project has such a file. A script may also look `beside` itself.
    fn mention(&mut self, word: &str, beside: Option<&str>) {
        let is_path = word.contains(['.', '/']) && word.contains(char::is_alphanumeric) && !is_external(word);
        let folders = self.folders.iter().map(String::as_str).chain(beside);
        for path in folders.filter(|_| is_path).map(|folder| under(folder, word)) {
            let exists = self.root.join(&path).exists() && !self.folders.contains(&path);
            if (exists || is_glob(&path) && self.has_match(&path))
                && !(self.is_output)(&path)
                && !is_dotenv(&path)
            {
                self.code.other_paths.insert(path);
            }
        }
    }

    /// Looks only in the pattern's own folder.
    fn has_match(&self, pattern: &str) -> bool {
        let Ok(names) = Globs::new([file_name(pattern)]) else { return false };
        let entries = self.root.join(parent(pattern)).read_dir().into_iter().flatten().flatten();
        entries.take(MOST_ENTRIES).any(|entry| names.matches(&entry.file_name().to_string_lossy()))
    }

    /// In a script, and not the command itself, only scripts and settings count: any other file may be written.
    fn shell(&mut self, line: &str, is_command: bool) {
        self.code.text.extend([line, "\n"]);
        self.code.shell_text.extend([line, "\n"]);
        let words =
            shlex::split(line).unwrap_or_else(|| line.split_whitespace().map(str::to_owned).collect());
        let has_word = |wanted: &str| words.iter().any(|word| word == wanted);
        let mut previous = "";
        for word in &words {
            let read = word.split('>').next().unwrap_or_default();
            let parts = read.split(|c: char| c.is_whitespace() || "=,;|&()<'\"".contains(c));
            let option_value = read.split_once('=').map_or(read, |(_, value)| value);
            match previous {
                _ if previous.ends_with('>') || previous == "tee" => {}
                "-C" if has_word("make") => drop(self.folders.insert(under(&self.folders[0], read))),
                "cd" => drop(self.folders.insert(under(&self.folders[0], read.trim_end_matches(';')))),
                "-m" => self.module(read.trim_end_matches(';')),
                "-c" if read.contains("import ") => {
                    self.search.known.extend(self.folders.iter().cloned());
                    self.python("", read);
                }
                _ => parts.chain([read, option_value]).for_each(|part| self.named(part, is_command)),
            }
            if let Some(folders) = word.strip_prefix("PYTHONPATH=") {
                self.search.known.extend(folders.split(':').map(|folder| under(&self.folders[0], folder)));
            }
            previous = word;
        }
        if has_word("make") && !has_word("-f") {
            MAKEFILES.iter().for_each(|name| self.named(name, true));
        }
    }

    fn named(&mut self, word: &str, is_command: bool) {
        if word.is_empty() || is_external(word) {
            return;
        }
        if !is_command || is_glob(word) {
            self.mention(word, None);
        }
        for path in self.folders.iter().map(|folder| under(folder, word)).collect::<Vec<_>>() {
            let is_folder =
                self.root.join(&path).is_dir() && word.contains('/') && !self.folders.contains(&path);
            if (self.is_output)(&path) || is_folder {
                self.code.other_paths.extend(is_command.then_some(path));
            } else if is_command || SCRIPTS.contains(&extension(&path).as_str()) || is_settings(&path) {
                if extension(&path) == "py" && self.root.join(&path).is_file() {
                    self.search.add_script(&path);
                }
                self.add(path);
            }
        }
    }

    /// What `python -m` runs.
    fn module(&mut self, name: &str) {
        self.search.known.extend(self.folders.iter().cloned());
        self.code.packages.extend(name.split('.').next().map(str::to_owned));
        self.search.files("", &format!("{name}.__main__")).into_iter().for_each(|file| self.add(file));
    }

    fn python(&mut self, path: &str, text: &str) {
        for module in imports(text) {
            self.code.packages.extend(module.split('.').next().map(str::to_owned));
            self.search.files(path, &module).into_iter().for_each(|file| self.add(file));
        }
    }

    fn read(&mut self, path: &str) {
        let full = self.root.join(path);
        let is_small = full.metadata().is_ok_and(|found| found.len() <= LARGEST);
        let Some(bytes) = is_small.then(|| std::fs::read(full).ok()).flatten() else { return };
        let (text, extension) = (encoding_rs::UTF_8.decode(&bytes).0, extension(path));
        let interpreter = text.lines().next().filter(|line| line.starts_with("#!")).unwrap_or_default();
        let is_makefile = MAKEFILES.contains(&file_name(path)) || extension == "mk";
        let is_script = SCRIPTS.contains(&extension.as_str()) || !interpreter.is_empty() || is_makefile;
        self.code.has_script |= is_script;
        if is_makefile {
            // make takes `$(NAME)` from the environment.
            self.code.shell_text += &text.replace("$(", "$");
        }
        let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
        if matches!(extension.as_str(), "sh" | "bash") || interpreter.ends_with("sh") || is_makefile {
            return lines.for_each(|line| self.shell(line, false));
        } else if !is_script {
            return self.code.text.extend(is_settings(path).then_some([&text, "\n"]).into_iter().flatten());
        }
        let is_python = extension == "py" || interpreter.contains("python");
        if is_python {
            self.python(path, &text);
        }
        for line in lines {
            self.code.text.extend([line, "\n"]);
            let joined = with_paths_joined(line);
            let texts = line.split(['"', '\'']).skip(1).chain(joined.split('"').skip(1));
            for quoted in texts.filter(|quoted| !is_external(quoted)) {
                // Other languages load their own code by its path.
                if is_settings(quoted) || !is_python && self::extension(quoted) == extension {
                    let folders = self.folders.iter().map(String::as_str).chain([parent(path)]);
                    let paths: Vec<String> = folders.map(|folder| under(folder, quoted)).collect();
                    paths.into_iter().for_each(|path| self.add(path));
                } else {
                    self.mention(quoted, Some(parent(path)));
                }
            }
        }
    }
}
