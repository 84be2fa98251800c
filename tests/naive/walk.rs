//! One random history of two projects on one store. A step is one edit, or one command.

use super::model::{Mode, Model, ReceiptId, Seal, Statement, Walked};
use super::pipeline::{Axis, Pipeline};
use crate::project::{Done, text};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

struct Project {
    root: PathBuf,
    pipeline: Pipeline,
    /// The seals of its latest run, if it has had one.
    latest: Option<Vec<String>>,
    /// The results of its latest run that met no error.
    results: Vec<ReceiptId>,
}

struct Bundle {
    path: String,
    seal: String,
    is_thin: bool,
}

struct History<'a> {
    program: &'a Path,
    folder: &'a Path,
    seed: u64,
    random: ChaCha8Rng,
    model: Model,
    projects: [Project; 2],
    /// The project in which the next step is taken.
    here: usize,
    earlier_pipelines: Vec<Pipeline>,
    /// The ids that `pipe` gave to the model's keys, definitions and seals.
    keys: BTreeMap<String, String>,
    definitions: BTreeMap<String, Pipeline>,
    seals: BTreeMap<String, Seal>,
    /// An id turns on the time, so to choose a seal in the order of the ids would not repeat.
    seal_order: Vec<String>,
    bundles: Vec<Bundle>,
    steps: Vec<String>,
    reached: Vec<String>,
}

/// Gives the outcomes that it reached.
pub fn history(program: &Path, seed: u64, steps: u64) -> Vec<String> {
    let folder = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let pipeline = Pipeline::random(&mut random);
    let projects = ["one", "two"].map(|name| {
        let root = folder.path().join(name);
        for folder in [".git", "settings", "data/train", "data/test"] {
            fs::create_dir_all(root.join(folder)).unwrap();
        }
        pipeline.files().iter().for_each(|(path, text)| fs::write(root.join(path), text).unwrap());
        Project { root, pipeline: pipeline.clone(), latest: None, results: Vec::new() }
    });
    let mut history = History {
        program,
        folder: folder.path(),
        seed,
        random,
        model: Model::default(),
        projects,
        here: 0,
        earlier_pipelines: Vec::new(),
        keys: BTreeMap::new(),
        definitions: BTreeMap::new(),
        seals: BTreeMap::new(),
        seal_order: Vec::new(),
        bundles: Vec::new(),
        steps: vec![format!("both start as {pipeline:?}")],
        reached: Vec::new(),
    };
    while history.steps.len() as u64 <= steps {
        history.step();
    }
    std::mem::take(&mut history.reached)
}

impl Drop for History<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("MODEL_SEED={} took these steps:\n{}", self.seed, self.steps.join("\n"));
        }
    }
}

fn statement(seal: &Value) -> Statement {
    let disclosures = &seal["disclosures"];
    let registrations = ["none", "post_hoc", "preregistered"];
    Statement {
        stage: text(&seal["stage"]).to_owned(),
        passes: seal["verdict"] == "pass" && seal["retracted"].is_null(),
        registration: registrations.into_iter().find(|word| seal["registration"] == *word).unwrap(),
        finding_is_post_hoc: disclosures["post_hoc_findings"][0] == "odd",
        finding_was_dropped: disclosures["dropped_findings"][0] == "odd",
        seen_files: disclosures["holdouts"][0]["seen"].as_u64().unwrap_or(0) as usize,
    }
}

fn items<'a>(json: &'a Value, field: &str) -> &'a [Value] {
    json[field].as_array().map_or(&[], Vec::as_slice)
}

/// Compares the seals that a command gave with the model's, and gives them in the model's order.
fn matching_seals<'a>(json: &'a Value, walked: &Walked) -> Vec<&'a Value> {
    let mut seals: Vec<&Value> = items(json, "seals").iter().collect();
    seals.sort_by_key(|seal| text(&seal["stage"]));
    let stated: Vec<Statement> = seals.iter().copied().map(statement).collect();
    let earned: Vec<Statement> = walked.seals.iter().map(|seal| seal.statement.clone()).collect();
    assert_eq!(stated, earned, "pipe's seals, then the model's");
    seals
}

impl History<'_> {
    /// It may find nothing to do, and then takes no step.
    fn step(&mut self) {
        if self.random.random_ratio(1, 12) {
            self.here = 1 - self.here;
        }
        let pipeline = self.pipeline();
        let is_frozen = self.model.freezes.iter().any(|frozen| frozen.claim() == pipeline.claim());
        // Most histories would otherwise stand before a closed holdout.
        if !is_frozen && self.random.random_ratio(1, if pipeline.needs_holdout() { 4 } else { 12 }) {
            return self.freeze();
        }
        // Likewise before a definition that is retracted for good.
        if self.model.retracted_claims.contains(&pipeline.claim()) && self.random.random_ratio(1, 3) {
            return if self.random.random_ratio(1, 6) { self.freeze() } else { self.edit() };
        }
        match self.random.random_range(0..100) {
            0..26 => self.edit(),
            26..29 => self.freeze(),
            29..48 => self.run(Mode::Open),
            48..52 => self.run(Mode::OpenForSeal),
            52..54 => self.run(Mode::Run),
            54..57 if pipeline.needs_holdout() => self.run(Mode::Rehearse),
            57..67 => self.check(),
            67..71 => self.retract(),
            71..75 => self.gc(),
            75..79 => self.verify(),
            79..87 => self.export(),
            87..96 => self.check_bundles(),
            96.. => self.open_bundle(),
            _ => {}
        }
    }

    fn pipeline(&self) -> Pipeline {
        self.projects[self.here].pipeline.clone()
    }

    fn start(&mut self, arguments: &str) -> Done {
        self.steps.push(format!("{}: pipe {arguments}", self.here));
        let mut command = Command::new(self.program);
        command.args(arguments.split_whitespace()).arg("--json").current_dir(&self.projects[self.here].root);
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("TMPDIR", self.folder);
        command.env("PIPE_STORE", self.folder.join("store")).env("PIPE_ISOLATION", "none");
        let output = command.stdin(Stdio::null()).output().unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        let code = output.status.code().unwrap_or(-1);
        *self.steps.last_mut().unwrap() += &format!(" → {code}");
        Done { code, out, err }
    }

    #[track_caller]
    fn pipe(&mut self, name: &str, arguments: &str, codes: impl Into<BTreeSet<i32>>) -> Value {
        let (done, codes) = (self.start(arguments), codes.into());
        assert!(codes.contains(&done.code), "the model allows {codes:?}\n{:.3000}\n{}", done.out, done.err);
        self.reached.push(format!("{name} exits {}", done.code));
        done.json()
    }

    fn edit(&mut self) {
        let (before, mut after) = (self.pipeline(), self.pipeline());
        let recent = &self.earlier_pipelines[self.earlier_pipelines.len().saturating_sub(3)..];
        match recent.choose(&mut self.random).filter(|earlier| **earlier != before) {
            Some(earlier) if self.random.random_ratio(1, 3) => after = earlier.clone(),
            _ => after.edit(&mut self.random),
        }
        self.edit_to(after);
    }

    fn edit_to(&mut self, after: Pipeline) {
        let (before, project) = (self.pipeline(), &mut self.projects[self.here]);
        let (old, new) = (before.files(), after.files());
        for path in old.keys().filter(|path| !new.contains_key(*path)) {
            fs::remove_file(project.root.join(path)).unwrap();
        }
        for (path, text) in new.iter().filter(|(path, text)| old.get(*path) != Some(text)) {
            fs::write(project.root.join(path), text).unwrap();
        }
        self.steps.push(format!("{}: edit to {after:?}", self.here));
        project.pipeline = after;
        self.earlier_pipelines.push(before);
    }

    fn freeze(&mut self) {
        let pipeline = self.pipeline();
        let code = self.model.freeze(&pipeline);
        let json = self.pipe("freeze", &format!("freeze {}", pipeline.arguments()), [code]);
        if code == 0 {
            let known =
                self.definitions.entry(text(&json["definition"]).to_owned()).or_insert(pipeline.definition());
            assert_eq!(*known, pipeline.definition(), "two definitions have one digest");
            assert_eq!(self.definitions.len(), self.model.freezes.len(), "one definition has two digests");
        }
    }

    fn run(&mut self, mode: Mode) {
        let pipeline = self.pipeline();
        let (name, flag) = match mode {
            Mode::Rehearse => ("a rehearsal", "--rehearse data.holdout=data/train"),
            Mode::Open => ("run", "--open-holdout"),
            Mode::OpenForSeal => ("run", "--open-holdout decision"),
            _ => ("run", ""),
        };
        let foreseen = self.model.clone().walk(&pipeline, mode, &|_| true);
        let json = self.pipe(
            name,
            &format!("run {} --keep-going {flag}", pipeline.arguments()),
            foreseen.codes(false),
        );
        let having = |statuses: &[&str]| -> BTreeSet<String> {
            let tasks = items(&json, "tasks").iter().filter(|task| statuses.contains(&text(&task["status"])));
            tasks.map(|task| text(&task["name"]).to_owned()).collect()
        };
        // How far a run gets before an error is the scheduler's affair. What it may do on the way is not.
        let finished = having(&["ran", "refused"]);
        let walked =
            self.model.walk(&pipeline, mode, &|task| foreseen.errors.is_empty() || finished.contains(task));
        assert_eq!(having(&["ran"]), walked.ran, "what ran, then what the model ran");
        assert!(
            finished.iter().eq(walked.done.keys()),
            "{finished:?} finished, not {:?}",
            walked.done.keys()
        );
        self.reached.extend(foreseen.remarks.iter().map(|remark| remark.to_string()));
        for task in items(&json, "tasks") {
            let Some(&id) = walked.done.get(text(&task["name"])) else { continue };
            let ours = &self.model.receipts[id].task;
            let digest = format!("blake3:{}", blake3::hash(ours.output.as_bytes()));
            assert!(
                ours.passes.is_some() || task["outputs"]["out"] == digest,
                "{task} should give {}",
                ours.output
            );
            self.keys.insert(ours.key.clone(), text(&task["key"]).to_owned());
        }
        let mut ids = Vec::new();
        for (stated, seal) in matching_seals(&json, &walked).into_iter().zip(&walked.seals) {
            ids.push(text(&stated["id"]).to_owned());
            if self.seals.insert(text(&stated["id"]).to_owned(), seal.clone()).is_none() {
                self.seal_order.push(text(&stated["id"]).to_owned());
            }
            self.tally(seal);
        }
        let project = &mut self.projects[self.here];
        if mode != Mode::Rehearse {
            project.latest = Some(ids);
            if foreseen.errors.is_empty() {
                project.results = walked.done.into_values().collect();
            }
        }
    }

    fn tally(&mut self, Seal { statement, pipeline, holdout_uses, .. }: &Seal) {
        let is_early = statement.registration == "preregistered";
        let outcomes = [
            (true, statement.registration),
            (is_early && *holdout_uses > 0, "preregistered on a holdout"),
            (is_early && pipeline.axis == Axis::FromSource, "preregistered with an axis from a source"),
            (
                is_early && matches!(pipeline.axis, Axis::FromTask { .. }),
                "preregistered with an axis from a task",
            ),
            (is_early && statement.stage.ends_with("=b]"), "preregistered in a second cell"),
            (
                is_early && !self.model.freezes.contains(&pipeline.definition()),
                "preregistered by its claim alone",
            ),
            (is_early && statement.finding_is_post_hoc, "preregistered with a post hoc finding"),
            (statement.finding_was_dropped, "a finding was dropped"),
            (statement.seen_files > 0, "held-out files had been read"),
        ];
        self.reached.extend(outcomes.iter().filter(|(holds, _)| *holds).map(|(_, name)| name.to_string()));
    }

    fn check(&mut self) {
        let (pipeline, preregistered) = (self.pipeline(), self.random.random_ratio(1, 3));
        let walked = self.model.walk(&pipeline, Mode::Check, &|_| true);
        let flag = if preregistered { " --preregistered" } else { "" };
        let arguments = format!("check {}{flag}", pipeline.arguments());
        let json = self.pipe(&format!("check{flag}"), &arguments, walked.codes(preregistered));
        for (stated, seal) in matching_seals(&json, &walked).into_iter().zip(&walked.seals) {
            let uses = stated["disclosures"]["holdouts"][0]["uses"].as_u64().unwrap_or(0);
            assert_eq!(uses, seal.holdout_uses as u64, "the uses that it discloses, then the model's");
            self.reached.extend(self.model.retraction(seal).map(|why| format!("check: {why}")));
        }
    }

    /// One of the latest run's seals, or at times any.
    fn some_seal(&mut self) -> Option<String> {
        let ids = match &self.projects[self.here].latest {
            Some(latest) if self.random.random_ratio(5, 6) => latest,
            _ => &self.seal_order,
        };
        ids.choose(&mut self.random).cloned()
    }

    fn retract(&mut self) {
        let id = match self.random.random_range(0..3) {
            0 => {
                let Some(&id) = self.projects[self.here].results.choose(&mut self.random) else { return };
                let key = self.model.receipts[id].task.key.clone();
                let latest = self.model.latest_receipt(&key).unwrap();
                self.model.receipts[latest].is_retracted = true;
                self.keys[&key].clone()
            }
            1 => {
                let Some(id) = self.some_seal() else { return };
                self.model.retracted_seals.push(self.seals[&id].receipts.clone());
                id
            }
            _ => {
                let Some(frozen) = self.model.freezes.choose(&mut self.random) else { return };
                self.model.retracted_claims.push(frozen.claim());
                self.definitions.iter().find(|(_, other)| *other == frozen).unwrap().0.clone()
            }
        };
        self.pipe("retract", &format!("retract {id} --reason mistaken"), [0]);
    }

    /// The model says what must stay. What else goes is `pipe`'s choice, which the model then takes over.
    fn gc(&mut self) {
        if self.model.receipts.is_empty() {
            return;
        }
        let arguments = *["gc", "gc --unused", "gc --unused"].choose(&mut self.random).unwrap();
        self.pipe(arguments, arguments, [0]);
        let sealed = self.seals.values().flat_map(|seal| &seal.receipts);
        let used: BTreeSet<&ReceiptId> =
            self.projects.iter().flat_map(|project| &project.results).chain(sealed).collect();
        let objects = self.folder.join("store/objects");
        let is_stored = |bytes: &String| {
            let hex = blake3::hash(bytes.as_bytes()).to_hex();
            objects.join(&hex[..2]).join(&*hex).exists()
        };
        for (id, receipt) in self.model.receipts.iter().enumerate() {
            let task = &receipt.task;
            if task.passes.is_none() && self.model.result(&task.key) == Some(id) && !is_stored(&task.output) {
                assert!(arguments != "gc" && !used.contains(&id), "gc dropped the result of {}", task.key);
                self.reached.push("gc --unused drops a result".to_owned());
            }
        }
        self.model.objects.retain(is_stored);
    }

    fn replay_flag(&mut self) -> &'static str {
        if self.random.random_ratio(1, 4) { "" } else { "--no-replay" }
    }

    fn verify(&mut self) {
        let own = self.projects[self.here].latest.clone();
        let is_borrowed = own.is_none();
        let latest = own.or(self.projects[1 - self.here].latest.clone()).unwrap_or_default();
        let arguments = format!("verify {}", self.replay_flag());
        let json = self.pipe("verify", &arguments, [if latest.is_empty() { 2 } else { 0 }]);
        let verified: BTreeSet<&str> = items(&json, "seals").iter().map(|seal| text(&seal["id"])).collect();
        assert_eq!(
            verified,
            latest.iter().map(String::as_str).collect(),
            "the seals verified, then the latest"
        );
        if is_borrowed && !latest.is_empty() {
            self.reached.push("verify takes the other project's seal".to_owned());
        }
    }

    fn export(&mut self) {
        let Some(seal) = self.some_seal() else { return };
        let flag = *["--thin", "", "--with-holdout"].choose(&mut self.random).unwrap();
        let path = format!("../{}.tar", self.bundles.len());
        self.pipe("export", &format!("export {seal} -o {path} {flag}"), [0]);
        self.bundles.push(Bundle { path, seal, is_thin: flag == "--thin" });
    }

    /// Gives the newest bundle, and most often the newest of the other cell too.
    fn check_bundles(&mut self) {
        let Some(last) = self.bundles.last() else { return };
        let sealed = self.seals[&last.seal].pipeline.clone();
        if sealed != self.pipeline() && self.random.random() {
            return self.edit_to(sealed);
        }
        let stage = |bundle: &Bundle| self.seals[&bundle.seal].statement.stage.clone();
        let is_other_cell =
            |other: &&Bundle| stage(other) != stage(last) && stage(other).len() == stage(last).len();
        let other = self.bundles.iter().rfind(is_other_cell).filter(|_| self.random.random_ratio(3, 4));
        let bundles: Vec<&Bundle> = [last].into_iter().chain(other).collect();
        let seals: Vec<&Seal> = bundles.iter().map(|bundle| &self.seals[&bundle.seal]).collect();
        let (pipeline, preregistered) = (self.pipeline(), self.random.random_ratio(1, 3));
        let codes = self.model.check_bundles(&pipeline, &seals, preregistered);
        self.reached.extend(self.model.retraction(seals[0]).map(|why| format!("check --seal: {why}")));
        let given: String = bundles.iter().map(|bundle| format!(" --seal {}", bundle.path)).collect();
        let flag = if preregistered { " --preregistered" } else { "" };
        self.pipe(
            &format!("check --seal{flag}"),
            &format!("check {}{given}{flag}", pipeline.arguments()),
            codes,
        );
    }

    /// Whatever has happened since, a bundle's records agree with each other, and its tasks replay.
    fn open_bundle(&mut self) {
        let Some(Bundle { path, seal, is_thin }) = self.bundles.choose(&mut self.random) else { return };
        let (path, is_thin, registration) = (path.clone(), *is_thin, self.seals[seal].statement.registration);
        if self.random.random() {
            let flag = self.replay_flag();
            let code = if is_thin && flag.is_empty() { 2 } else { 0 };
            self.pipe("verify BUNDLE", &format!("verify {path} --trust {flag}"), [code]);
        } else {
            let json = self.pipe("import", &format!("import {path} --trust --store ../elsewhere"), [0]);
            assert_eq!(json["seals"][0]["registration"], registration, "{json}");
        }
    }
}
