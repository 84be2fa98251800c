//! The pipeline that the walk edits: its files, its tasks, its claim and its definition.
//!
//! `list` names the training files, `fit` and `score` run for each, and the seal `decision` judges the scores.
//! `side` feeds a finding, `figure` stands apart, and `deploy` comes after the seal.

use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use std::collections::BTreeMap;

/// Each file holds one number. Zero stands for an empty file.
pub type Folder = BTreeMap<&'static str, u32>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Axis {
    Written,
    FromSource,
    /// A task lists the training files but this one.
    FromTask {
        skips: &'static str,
    },
}

/// A stage that the required gate does not rest on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Extra {
    pub version: u32,
    pub reads_test: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Pipeline {
    pub train: Folder,
    pub test: Folder,
    /// `holdout_uses`, where `test` is held out.
    pub holdout: Option<usize>,
    pub axis: Axis,
    pub fit_script: u32,
    /// The files that the axis selects.
    pub settings: Folder,
    /// Versions 0 and 2 write the same report, and 1 the same score in other bytes.
    pub score_version: u32,
    pub score_reads_test: bool,
    pub seal_has_matrix: bool,
    /// A score passes if it is greater.
    pub bar: u32,
    pub finding: Option<Extra>,
    pub figure: Option<Extra>,
    pub deploys: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Task {
    pub name: String,
    /// All that determines its output.
    pub key: String,
    pub needs: Vec<String>,
    /// The bytes of each input file.
    pub given: Vec<String>,
    pub output: String,
    /// The number in its output that a gate reads.
    pub value: u32,
    pub reads_holdout: bool,
    /// Only for a seal.
    pub passes: Option<bool>,
}

const SUM_OF_TEST: &str = "for f in {{ inputs.test }}/*; do read t < $f || t=0; n=$((n + t)); done; ";

pub fn bytes(number: u32) -> String {
    if number == 0 { String::new() } else { format!("{number}\n") }
}

fn extra(random: &mut ChaCha8Rng) -> Option<Extra> {
    let extra = Extra { version: random.random_range(0..3), reads_test: random.random_ratio(1, 3) };
    random.random_ratio(3, 4).then_some(extra)
}

/// The file `a` is always there and never empty.
fn edit_folder(folder: &mut Folder, number: u32, random: &mut ChaCha8Rng) {
    match random.random_range(0..4) {
        0 => drop(folder.remove("b")),
        1 => drop(folder.insert("b", number)),
        _ => drop(folder.insert("a", number)),
    }
}

impl Pipeline {
    pub fn random(random: &mut ChaCha8Rng) -> Self {
        let mut pipeline = Self {
            train: [("a", 1)].into(),
            test: [("a", 10)].into(),
            holdout: random.random_ratio(2, 3).then(|| random.random_range(1..3)),
            axis: Axis::Written,
            fit_script: 0,
            settings: [("a", 0), ("b", 0)].into(),
            score_version: 0,
            score_reads_test: random.random_ratio(3, 4),
            seal_has_matrix: random.random(),
            bar: 0,
            finding: None,
            figure: None,
            deploys: random.random(),
        };
        (0..10).for_each(|_| pipeline.edit(random));
        pipeline
    }

    pub fn edit(&mut self, random: &mut ChaCha8Rng) {
        let before = self.clone();
        match random.random_range(0..22) {
            0 | 1 => edit_folder(&mut self.train, random.random_range(1..5), random),
            2 | 3 => edit_folder(&mut self.test, random.random_range(10..14), random),
            // Bytes that may have been training data, or none.
            4 => drop(self.test.insert("b", random.random_range(0..4))),
            5 => self.holdout = Some(random.random_range(0..4)).filter(|uses| *uses > 0),
            6..9 => {
                let [a, none] = ["a", "none"].map(|skips| Axis::FromTask { skips });
                self.axis = [Axis::Written, Axis::FromSource, Axis::FromSource, none, none, a]
                    [random.random_range(0..6)];
            }
            9 => self.fit_script = random.random_range(0..3),
            10 => {
                self.settings.insert(["a", "b"][random.random_range(0..2)], random.random_range(0..3));
            }
            11 => self.score_version = random.random_range(0..3),
            12 => self.score_reads_test = random.random_ratio(3, 4),
            13 => self.seal_has_matrix = !self.seal_has_matrix,
            14 => self.bar = random.random_range(0..4),
            15..18 => self.finding = extra(random),
            18..21 => self.figure = extra(random),
            _ => self.deploys = !self.deploys,
        }
        // Whether a task read those bytes before the opening in the same run would turn on the scheduler.
        if *self == before
            || self.test.values().any(|number| self.train.values().any(|other| other == number))
        {
            *self = before;
            self.edit(random);
        }
    }

    /// Every stage, every file that an axis could select, and the source less its holdout.
    pub fn definition(&self) -> Self {
        let mut definition = self.clone();
        if self.holdout.is_some() {
            definition.test.clear();
        }
        if self.axis == Axis::Written {
            definition.settings.remove("b");
        }
        definition
    }

    /// The required gate, and all that it rests on.
    pub fn claim(&self) -> Self {
        Self { finding: None, figure: None, deploys: false, ..self.definition() }
    }

    pub fn needs_holdout(&self) -> bool {
        let extras_read = [self.finding, self.figure].iter().flatten().any(|extra| extra.reads_test);
        self.holdout.is_some() && (self.score_reads_test || extras_read)
    }

    pub fn parts(&self) -> Vec<&'static str> {
        let names = self.train.keys().copied();
        match self.axis {
            Axis::Written => vec!["a"],
            Axis::FromSource => names.collect(),
            Axis::FromTask { skips } => names.filter(|name| *name != skips).collect(),
        }
    }

    /// The bar is given on the command line, so that parameters differ where manifests do not.
    pub fn arguments(&self) -> String {
        format!("p.toml --set least={}.5", self.bar)
    }

    pub fn files(&self) -> BTreeMap<String, String> {
        let mut files = BTreeMap::new();
        files.insert("p.toml".to_owned(), self.manifest());
        files.insert("fit.sh".to_owned(), format!("k={}\n", self.fit_script));
        files.extend(self.settings.iter().map(|(name, c)| (format!("settings/{name}"), format!("c={c}\n"))));
        files.extend(self.train.iter().map(|(name, number)| (format!("data/train/{name}"), bytes(*number))));
        files.extend(self.test.iter().map(|(name, number)| (format!("data/test/{name}"), bytes(*number))));
        files
    }

    pub fn manifest(&self) -> String {
        let mut text = String::from("params.least = 0.5\n[source.data]\npath = 'data'\n");
        if let Some(uses) = self.holdout {
            text += &format!("holdout = ['test/**']\nholdout_uses = {uses}\n");
        }
        let test = if self.holdout.is_some() { "data.holdout/test" } else { "data/test" };
        // `start` sets `n`, to which the test files are added where it reads them, and `end` prints.
        let stage = |name: &str, keys: &str, start: &str, reads_test: bool, end: &str| {
            let (sum, input) = match reads_test {
                true => (SUM_OF_TEST, format!("inputs.test = '{test}'\n")),
                false => ("", String::new()),
            };
            format!("[stage.{name}]\nrun = '{start}; {sum}{end} > out'\noutputs.out = 'out'\n{input}{keys}")
        };
        let matrix = match self.axis {
            Axis::Written => "matrix.part = ['a']\n",
            Axis::FromSource => "matrix.part.from = 'data/train'\n",
            Axis::FromTask { skips } => {
                let list = format!(
                    r#"for f in {{{{ inputs.train }}}}/*; do f=${{f##*/}}; [ $f = {skips} ] || n+=,\"$f\"; done"#
                );
                let start = format!("n=; {list}");
                text += &stage("list", "inputs.train = 'data/train'\n", &start, false, r#"echo "[${n#,}]""#);
                "matrix.part.from = 'list.out'\n"
            }
        };
        text += &stage(
            "fit",
            &format!(
                "{matrix}files = ['fit.sh', 'settings/{{{{ matrix.part }}}}']\ninputs.x = 'data/train/{{{{ matrix.part }}}}'\n"
            ),
            ". ./fit.sh; . settings/{{ matrix.part }}; read n < {{ inputs.x }}",
            false,
            "echo fit {{ matrix.part }} $((n + k + c))",
        );
        let version = self.score_version;
        text += &stage(
            "score",
            &format!("{matrix}inputs.fit = 'fit[part={{{{ matrix.part }}}}].out'\n"),
            &format!("v={version}; read _ part n < {{{{ inputs.fit }}}}"),
            self.score_reads_test,
            r#"echo "{\"$part\": $((v % 2)), \"n\": $((n % 9))}""#,
        );
        if let Some(Extra { version, reads_test }) = self.finding {
            text += &stage("side", "", &format!("n=10{version}"), reads_test, r#"echo "{\"m\": $n}""#);
        }
        if let Some(Extra { version, reads_test }) = self.figure {
            text += &stage("figure", "", &format!("n={version}"), reads_test, "echo figure $n");
        }
        if self.deploys {
            text += &stage("deploy", "after = ['decision']\n", ":", false, "echo deployed");
        }
        text += "[stage.decision]\nuses = 'seal'\n";
        if self.seal_has_matrix {
            text += matrix;
            text += "inputs.r = 'score[part={{ matrix.part }}].out'\ngates.good = 'r.n >= params.least'\n";
        } else {
            text += "inputs.r = 'score.out'\ngates.good = 'min(r.n) >= params.least'\n";
        }
        if self.finding.is_some() {
            text += "inputs.s = 'side.out'\ngates.odd = { check = 's.m >= 101.5', required = false }\n";
        }
        text
    }

    /// Every task, each after those that it needs, with `test` in the place of the test files.
    pub fn tasks(&self, test: &Folder) -> Vec<Task> {
        let reader = |name: String, script: String, reads_test: bool, start: u32| {
            let read = if reads_test { test.clone() } else { Folder::new() };
            Task {
                key: format!("{name} {script} {read:?}"),
                name,
                given: read.values().copied().map(bytes).collect(),
                value: start + read.values().sum::<u32>(),
                reads_holdout: reads_test && self.holdout.is_some(),
                ..Task::default()
            }
        };
        let (mut tasks, mut axis_maker, mut scores) = (Vec::new(), Vec::new(), Vec::new());
        if let Axis::FromTask { skips } = self.axis {
            tasks.push(Task {
                name: "list".to_owned(),
                key: format!("list {skips} {:?}", self.train),
                given: self.train.values().copied().map(bytes).collect(),
                output: format!("{}\n", serde_json::json!(self.parts())),
                ..Task::default()
            });
            axis_maker.push("list".to_owned());
        }
        for part in self.parts() {
            let terms = [self.train[part], self.fit_script, self.settings[part]];
            let sum: u32 = terms.iter().sum();
            let fit = Task {
                name: format!("fit[part={part}]"),
                key: format!("fit {part} {terms:?}"),
                needs: axis_maker.clone(),
                given: vec![bytes(self.train[part])],
                output: format!("fit {part} {sum}\n"),
                ..Task::default()
            };
            let script = format!("{} {sum}", self.score_version);
            let mut score = reader(format!("score[part={part}]"), script, self.score_reads_test, sum);
            score.needs.push(fit.name.clone());
            score.value %= 9;
            score.output = format!("{{\"{part}\": {}, \"n\": {}}}\n", self.score_version % 2, score.value);
            tasks.extend([fit, score.clone()]);
            scores.push(score);
        }
        let side = self.finding.map(|Extra { version, reads_test }| {
            let side = reader("side".to_owned(), version.to_string(), reads_test, 100 + version);
            Task { output: format!("{{\"m\": {}}}\n", side.value), ..side }
        });
        tasks.extend(side.clone());
        tasks.extend(self.figure.map(|Extra { version, reads_test }| {
            let figure = reader("figure".to_owned(), version.to_string(), reads_test, version);
            Task { output: format!("figure {}\n", figure.value), ..figure }
        }));
        let seal = |name: String, scores: &[Task]| {
            let inputs = || scores.iter().chain(&side);
            let given: Vec<String> = inputs().map(|task| task.output.clone()).collect();
            Task {
                key: format!("{name} {} {given:?}", self.bar),
                name,
                needs: inputs().map(|task| task.name.clone()).chain(axis_maker.clone()).collect(),
                given,
                passes: Some(!scores.is_empty() && scores.iter().all(|score| score.value > self.bar)),
                ..Task::default()
            }
        };
        let seals: Vec<Task> = match self.seal_has_matrix {
            true => scores.chunks(1).map(|one| seal(one[0].name.replace("score", "decision"), one)).collect(),
            false => vec![seal("decision".to_owned(), &scores)],
        };
        let deploy = Task {
            name: "deploy".to_owned(),
            key: "deploy".to_owned(),
            needs: seals.iter().map(|seal| seal.name.clone()).collect(),
            output: "deployed\n".to_owned(),
            ..Task::default()
        };
        let deploy = (self.deploys && !seals.is_empty()).then_some(deploy);
        tasks.into_iter().chain(seals).chain(deploy).collect()
    }
}
