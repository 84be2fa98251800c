//! A project in a temporary folder, and what a command did in it.

use serde_json::Value;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use tempfile::TempDir;

pub const PIPE: &str = env!("CARGO_BIN_EXE_pipe");

/// Whether this is the build that macOS gets, which has no isolation and knows a task only as a process group.
pub const IS_PORTABLE: bool = cfg!(any(feature = "portable", not(target_os = "linux")));

/// Whether every kind of isolation must work here. `.ci/run` says so, lest its tests pass by being skipped.
pub fn demands_isolation() -> bool {
    !IS_PORTABLE && std::env::var_os("PIPE_TEST_ISOLATION").is_some()
}

/// Two stages and a seal, which most tests start from.
pub const SEALED: &str = r#"
[params]
least = 2

[source.data]
path = "data.txt"

[stage.count]
run = "echo counting; bash count.sh {{ inputs.data }} > {{ outputs.lines }}"
files = ["count.sh"]
inputs = { data = "data" }
outputs = { lines = "lines.txt" }

[stage.measure]
run = 'echo "{\"lines\": $(cat {{ inputs.lines }})}" > {{ outputs.report }}'
inputs = { lines = "count.lines" }
outputs = { report = "report.json" }

[stage.decision]
uses = "seal"
inputs = { report = "measure.report" }
gates.enough = { check = "report.lines >= params.least" }
"#;

pub struct Project {
    pub root: PathBuf,
    /// A folder beside the project, which tasks can write in. Manifests call it `$OUTSIDE`.
    pub outside: PathBuf,
    pub env: Vec<(String, String)>,
    _folder: TempDir,
}

pub struct Done {
    pub code: i32,
    pub out: String,
    pub err: String,
}

pub struct Running(Option<Child>, [fs::File; 2]);

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// The Python that has the packages which ignored tests need.
pub fn python() -> String {
    std::env::var("PIPE_TEST_PYTHON").unwrap_or("python3".to_owned())
}

/// Waits for something that must happen. The limit only keeps a broken test from hanging.
#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < Duration::from_secs(180), "it never happened");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// Flips a bit in the middle of a file, and leaves its size, mode and time as they were.
pub fn corrupt(path: &Path) {
    let (mut bytes, before) = (fs::read(path).unwrap(), fs::metadata(path).unwrap());
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::set_permissions(path, fs::Permissions::from_mode(0o644)).unwrap();
    fs::write(path, bytes).unwrap();
    fs::File::open(path).unwrap().set_modified(before.modified().unwrap()).unwrap();
    fs::set_permissions(path, before.permissions()).unwrap();
}

pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let walk = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().flatten();
    walk.filter(|entry| entry.file_type().is_file()).map(|entry| entry.into_path()).collect()
}

impl Project {
    pub fn empty() -> Self {
        let folder = TempDir::new().unwrap();
        let [root, outside] =
            ["project", "outside"].map(|name| folder.path().canonicalize().unwrap().join(name));
        [&root, &outside].into_iter().for_each(|path| fs::create_dir(path).unwrap());
        Self { root, outside, env: Vec::new(), _folder: folder }
    }

    /// With `manifest` as p.toml.
    pub fn new(manifest: &str) -> Self {
        let project = Self::empty();
        project.write("p.toml", manifest);
        project
    }

    /// [`SEALED`] and its files, not yet run.
    pub fn sealed() -> Self {
        let project = Self::new(SEALED);
        project.write("data.txt", "a\nb\nc\n").write("count.sh", "wc -l < \"$1\"\n");
        project
    }

    /// With the repository's folder `from` copied in.
    pub fn copied(from: &str) -> Self {
        let project = Self::empty();
        project
            .sh(&format!("cp -r '{}'/. . && rm -rf .pipe outputs .venv", repository().join(from).display()))
            .ok();
        project
    }

    pub fn with(mut self, name: &str, value: impl ToString) -> Self {
        self.env.push((name.to_owned(), value.to_string()));
        self
    }

    pub fn write(&self, path: &str, text: &str) -> &Self {
        fs::create_dir_all(self.root.join(path).parent().unwrap()).unwrap();
        fs::write(self.root.join(path), text.replace("$OUTSIDE", self.outside.to_str().unwrap())).unwrap();
        self
    }

    #[track_caller]
    pub fn edit(&self, path: &str, from: &str, to: &str) -> &Self {
        assert!(self.read(path).contains(from), "{path} lacks {from}");
        self.write(path, &self.read(path).replacen(from, to, 1))
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.root.join(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    pub fn json(&self, path: &str) -> Value {
        serde_json::from_str(&self.read(path)).unwrap()
    }

    pub fn has(&self, path: &str) -> bool {
        self.root.join(path).symlink_metadata().is_ok()
    }

    /// Where the store has a file with these bytes.
    pub fn object(&self, bytes: &str) -> PathBuf {
        let hex = blake3::hash(bytes.as_bytes()).to_hex();
        self.root.join(".pipe/objects").join(&hex[..2]).join(&*hex)
    }

    /// Starts a script for bash, in which `pipe` is the program under test.
    pub fn start_sh(&self, script: &str) -> Running {
        let mut bash = Command::new("bash");
        let is_ours = |name: &String| {
            name.starts_with("PIPE_") || name.starts_with("AWS_") || name == "CUDA_VISIBLE_DEVICES"
        };
        for (name, _) in std::env::vars().filter(|(name, _)| is_ours(name)) {
            bash.env_remove(name);
        }
        let path =
            format!("{}:{}", Path::new(PIPE).parent().unwrap().display(), std::env::var("PATH").unwrap());
        bash.env("PATH", path)
            .env("OUTSIDE", &self.outside)
            .env("AWS_EC2_METADATA_DISABLED", "true")
            .env("GIT_CONFIG_GLOBAL", "/dev/null");
        bash.envs(self.env.iter().cloned())
            .current_dir(&self.root)
            .args(["-euo", "pipefail", "-c", script])
            .process_group(0);
        // Files, so that a process that lingers cannot hold a pipe open.
        let [out, err] = [0, 1].map(|_| tempfile::tempfile().unwrap());
        bash.stdin(Stdio::null()).stdout(out.try_clone().unwrap()).stderr(err.try_clone().unwrap());
        Running(Some(bash.spawn().unwrap()), [out, err])
    }

    pub fn sh(&self, script: &str) -> Done {
        self.start_sh(script).wait()
    }

    pub fn start(&self, arguments: &str) -> Running {
        self.start_sh(&format!("exec pipe {arguments}"))
    }

    pub fn pipe(&self, arguments: &str) -> Done {
        self.start(arguments).wait()
    }

    /// Runs p.toml, which must succeed, and gives the tasks that ran.
    #[track_caller]
    pub fn ran(&self, more: &str) -> Vec<String> {
        self.pipe(&format!("run p.toml --json {more}")).ok().tasks("ran")
    }

    /// Runs p.toml, and gives its first seal.
    #[track_caller]
    pub fn seal(&self, more: &str) -> Value {
        self.pipe(&format!("run p.toml --json {more}")).ok().json()["seals"][0].take()
    }
}

impl Running {
    pub fn signal(&self, signal: rustix::process::Signal) {
        rustix::process::kill_process(rustix::process::Pid::from_child(self.0.as_ref().unwrap()), signal)
            .unwrap();
    }

    pub fn kill(self) {
        self.signal(rustix::process::Signal::KILL);
        self.wait();
    }

    pub fn wait(mut self) -> Done {
        use std::io::{Read, Seek};
        let mut status = None;
        let child = self.0.as_mut().unwrap();
        let began = Instant::now();
        while status.is_none() {
            assert!(began.elapsed() < Duration::from_secs(900), "the command never ended");
            std::thread::sleep(Duration::from_millis(2));
            status = child.try_wait().unwrap();
        }
        self.0 = None;
        let [out, err] = self.1.each_mut().map(|file| {
            let mut bytes = Vec::new();
            file.rewind().and_then(|()| file.read_to_end(&mut bytes)).unwrap();
            String::from_utf8_lossy(&bytes).into_owned()
        });
        assert!(!err.contains("panicked"), "{err}");
        Done { code: status.and_then(|status| status.code()).unwrap_or(-1), out, err }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(mut child) = self.0.take() {
            let _ = rustix::process::kill_process_group(
                rustix::process::Pid::from_child(&child),
                rustix::process::Signal::KILL,
            );
            let _ = child.wait();
        }
    }
}

impl Done {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{:.3000}\n{:.3000}", self.out, self.err);
        self
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn says(self, part: &str) -> Self {
        assert!(
            self.out.contains(part) || self.err.contains(part),
            "no {part:?} in\n{:.3000}\n{:.3000}",
            self.out,
            self.err
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|error| panic!("{error}: {}", self.out))
    }

    /// The names of the tasks with this status.
    #[track_caller]
    pub fn tasks(&self, status: &str) -> Vec<String> {
        let json = self.json();
        let tasks = json["tasks"].as_array().unwrap().iter().filter(|task| task["status"] == status);
        tasks.map(|task| task["name"].as_str().unwrap().to_owned()).collect()
    }

    /// The distinct grades that `verify --json` gave.
    #[track_caller]
    pub fn grades(&self) -> Vec<String> {
        let json = self.json();
        let outputs = json["seals"][0]["tasks"]
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|task| task["outputs"].as_object().unwrap().values());
        let grades: std::collections::BTreeSet<String> =
            outputs.map(|grade| grade.as_str().unwrap().to_owned()).collect();
        grades.into_iter().collect()
    }
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}
