//! No field of a bundle can be changed unnoticed, but those that docs/proof.md lists.

use crate::editor::{Bundle, Change};
use crate::project::*;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

/// Each line is a whole key, and a value that is JSON too. The names in capitals are those of docs/proof.md.
const MANIFEST: &str = r#"# A comment.
include = ["stages.toml"]
params.least = 2
params.offset = 1
params.UNREAD = 7
source.data.path = "data"
source.data.holdout = ["test/**"]
source.data.holdout_uses = 2
stage.decision.uses = "seal"
stage.decision.inputs.scores = "score.report"
stage.decision.inputs.side = "side.report"
stage.decision.gates.enough.check = "min(scores.n) >= params.least"
stage.decision.gates.enough.about = "The claim."
stage.decision.gates.odd.check = "side.m == 5"
stage.decision.gates.odd.required = false
stage.decision.notes = ["A note."]
stage.OUTSIDE.run = "true"
"#;

const INCLUDED: &str = r#"stage.list.run = "echo '[\"a\"]' > parts.json; echo listed"
stage.list.outputs.parts = "parts.json"
stage.list.probes = ["echo 1"]
stage.side.run = "echo '{\"m\": 5}' > report.json"
stage.side.outputs.report = "report.json"
stage.score.about = "Scores a part."
stage.score.matrix.part.from = "list.parts"
stage.score.after = ["side"]
stage.score.run = "bash score.sh {{ inputs.train }} {{ inputs.test }} > report.json; echo more > more"
stage.score.files = ["score.sh", "settings/{{ matrix.part }}"]
stage.score.env.OFFSET = "{{ params.offset }}"
stage.score.inputs.train = "data/train/{{ matrix.part }}"
stage.score.inputs.test = "data.holdout/test/a"
stage.score.outputs.report = "report.json"
stage.score.outputs.UNREAD = "more"
stage.score.replay.report.abs = 0.5
stage.score.timeout = "10m"
stage.score.retries = 1
"#;

/// Its seal is preregistered, and discloses an earlier freeze, two retractions and an input that was known.
fn rich() -> (Project, Bundle) {
    let project = Project::new(MANIFEST);
    project.write("stages.toml", INCLUDED).write("settings/a", "one\n").write("settings/b", "other\n");
    project
        .write(".venv/pyvenv.cfg", "")
        .write(".venv/lib/python3.12/site-packages/lib-1.dist-info/METADATA", "");
    project.write("data/train/a", "1\n").write("data/test/a", "2\n");
    project.write("score.sh", r#"echo "{\"n\": $(($(cat "$1") + $(cat "$2") + OFFSET))}""#);
    let earlier = project.pipe("freeze p.toml --set least=1 --json").ok().json();
    project.pipe(&format!("retract {} --reason weak", text(&earlier["definition"]))).ok();
    let side = project.pipe("run p.toml side --json").ok().json();
    project.pipe(&format!("retract {} --reason slip", text(&side["tasks"][0]["key"]))).ok();
    project.pipe("freeze p.toml").ok();
    let seal = project.seal("--open-holdout");
    assert_eq!(seal["registration"], "preregistered");
    for (list, count) in [("freezes", 1), ("retractions", 2), ("holdouts", 1), ("known_inputs", 1)] {
        assert_eq!(seal["disclosures"][list].as_array().unwrap().len(), count, "{seal}");
    }
    project.pipe("export --logs --with-holdout -o b.tar").ok();
    let bundle = Bundle::read(&project.root.join("b.tar"));
    (project, bundle)
}

/// A new text for one member of a bundle.
struct Edit {
    /// As in `receipt.host`.
    field: String,
    how: String,
    place: usize,
    text: String,
    object: Option<String>,
}

impl Edit {
    /// Writes edited.tar.
    fn apply(&self, bundle: &Bundle, project: &Project) {
        bundle
            .with(self.place, self.text.clone(), self.object.as_deref())
            .write(&project.root.join("edited.tar"));
    }
}

fn seal_of(bundle: &Bundle) -> Value {
    bundle.members[bundle.under("seals/").next().unwrap()].json()
}

fn record_edits(bundle: &Bundle) -> Vec<Edit> {
    let seal = seal_of(bundle);
    let mut records: Vec<(&str, usize)> = bundle.under("seals/").map(|place| ("seal", place)).collect();
    for name in ["plan", "sources", "coverage", "decision"] {
        records.extend(seal[name].as_str().map(|node| (name, bundle.find(node).unwrap())));
    }
    records.extend(bundle.under("receipts/").map(|place| ("receipt", place)));
    for place in bundle.under("ledger/") {
        let entry = bundle.members[place].json();
        let name = match text(&entry["act"]) {
            "freeze" => "freeze",
            "open" => "opening",
            _ => "retraction",
        };
        records.push((name, place));
    }
    let mut edits = Vec::new();
    for (name, place) in records {
        let member = &bundle.members[place];
        for Change { path, how, value, object } in bundle.changes(&member.json()) {
            // An entry cannot follow one that follows it, since that would have to be hashed first.
            if path == ".previous" && follows(bundle, &value["previous"], member.id()) {
                continue;
            }
            let text = match name {
                "decision" => format!("{value:#}\n"),
                _ if member.text.ends_with('\n') => format!("{value}\n"),
                _ => value.to_string(),
            };
            edits.push(Edit { field: format!("{name}{path}"), how, place, text, object });
        }
    }
    edits
}

fn follows(bundle: &Bundle, entry: &Value, earlier: &str) -> bool {
    let member = entry.as_str().and_then(|entry| bundle.find(entry)).map(|place| &bundle.members[place]);
    member
        .is_some_and(|member| member.id() == earlier || follows(bundle, &member.json()["previous"], earlier))
}

fn manifest_edits(bundle: &Bundle) -> Vec<Edit> {
    let mut edits = Vec::new();
    for manifest in seal_of(bundle)["manifests"].as_array().unwrap() {
        let place = bundle.find(text(&manifest[1])).unwrap();
        let whole = &bundle.members[place].text;
        for line in whole.lines() {
            let (key, value) = line.split_once(" = ").unwrap_or(("COMMENT", "{}"));
            let changes = bundle.changes(&serde_json::from_str(value).unwrap());
            // A file that is included twice loads once.
            let changes =
                changes.into_iter().filter(|change| key != "include" || change.how != "with one more");
            let lines = changes.map(|change| format!("{key} = {}", change.value));
            edits.extend(lines.chain([String::new()]).map(|new| Edit {
                field: format!("manifest.{key}"),
                how: format!("to `{new}`"),
                place,
                text: whole.replacen(line, &new, 1),
                object: None,
            }));
        }
    }
    edits
}

/// The fields in the first column of the table under a heading.
fn listed(heading: &str) -> BTreeSet<String> {
    let page = std::fs::read_to_string(repository().join("docs/proof.md")).unwrap();
    let section =
        page.split("\n#").find(|section| section.lines().next().unwrap().ends_with(heading)).unwrap();
    let cells = section.lines().filter_map(|row| row.strip_prefix("| ")?.split('|').next());
    cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).map(str::to_owned).collect()
}

fn is_within(field: &str, listed: &str) -> bool {
    field.strip_prefix(listed).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// Each field that could be changed, and how.
fn unnoticed(project: &Project, bundle: &Bundle, edits: &[Edit]) -> BTreeMap<String, Vec<String>> {
    let scratch = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
    let verify = || {
        let mut command = Command::new(PIPE);
        command.args(["verify", "edited.tar", "--no-replay"]).env_clear().env("TMPDIR", scratch.path());
        command.current_dir(&project.root).output().unwrap()
    };
    bundle.write(&project.root.join("edited.tar"));
    assert!(verify().status.success(), "the editor spoils a bundle that it does not change");
    let mut unnoticed = BTreeMap::<String, Vec<String>>::new();
    for edit in edits {
        edit.apply(bundle, project);
        let output = verify();
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        for stale in ["not match its name", "added, dropped or moved"] {
            assert!(!said.contains(stale), "{} {} was not hashed again: {said}", edit.field, edit.how);
        }
        match output.status.code() {
            Some(5) => {}
            // What a later release could have written is not damage, and does not pass.
            Some(2) if said.contains("newer format") || edit.field.contains(".builtin.") => {}
            Some(0) => unnoticed.entry(edit.field.clone()).or_default().push(edit.how.clone()),
            code => panic!("{} {} exits {code:?}: {said}", edit.field, edit.how),
        }
    }
    println!("{} changes were tried", edits.len());
    unnoticed
}

/// `exactly` are the fields that must be unnoticed, and `also` those that may be.
fn hold_to_list(
    unnoticed: &BTreeMap<String, Vec<String>>,
    exactly: &BTreeSet<String>,
    also: &BTreeSet<String>,
) {
    let is_listed = |field: &str| exactly.iter().chain(also).any(|listed| is_within(field, listed));
    let unlisted: Vec<_> = unnoticed.iter().filter(|(field, _)| !is_listed(field)).collect();
    let unlisted: String = unlisted.iter().map(|(field, how)| format!("{field}: {how:?}\n")).collect();
    assert!(unlisted.is_empty(), "these changes pass, and docs/proof.md does not list them:\n{unlisted}");
    let caught: Vec<_> =
        exactly.iter().filter(|listed| !unnoticed.keys().any(|field| is_within(field, listed))).collect();
    assert!(caught.is_empty(), "docs/proof.md lists {caught:?}, but every change to them is caught");
}

#[test]
fn each_changed_field_is_damage_or_is_listed() {
    let (project, bundle) = rich();
    let edits: Vec<Edit> = record_edits(&bundle).into_iter().chain(manifest_edits(&bundle)).collect();
    // Entries on two branches are ordered by their digests, so to move one may happen to show.
    let (by_chance, exactly) =
        listed("What nothing vouches for").into_iter().partition(|field| field.ends_with(".previous"));
    hold_to_list(&unnoticed(&project, &bundle, &edits), &exactly, &by_chance);
}

#[test]
#[ignore = "needs uv"]
fn an_environment_adds_no_field_that_can_be_changed() {
    let (project, _index) = crate::environments::locked("echo 1");
    project.edit("p.toml", "[stage.s]", "[stage.s]\nunkeyed = ['cache']");
    project.sh("pipe freeze p.toml; pipe run p.toml; pipe export -o b.tar").ok();
    let bundle = Bundle::read(&project.root.join("b.tar"));
    let mut edits = record_edits(&bundle);
    let lock = bundle.find(text(&seal_of(&bundle)["environments"]["files"]["uv.lock"])).unwrap();
    let text = bundle.members[lock].text.replace("\"1.0\"", "\"1.1\"");
    edits.push(Edit {
        field: "lock".to_owned(),
        how: "to another version".to_owned(),
        place: lock,
        text,
        object: None,
    });
    hold_to_list(
        &unnoticed(&project, &bundle, &edits),
        &listed("With an environment"),
        &listed("What nothing vouches for"),
    );
}

/// The first trial fails, the second and third tie, and the second goes on.
const SEARCH: &str = r#"stage.fit.run = "echo {{ trial.x * trial.x }} > v; : {{ trial.n }}; [ {{ trial.x }} != 0 ]"
stage.fit.outputs.v = "v"
stage.fit.may_fail = true
stage.fit.search.maximize = "v"
stage.fit.search.sampler = "grid"
stage.fit.search.space.x = [0, 2, -2]
stage.fit.search.halving.name = "n"
stage.fit.search.halving.budgets = [1, 3]
stage.fit.search.halving.keep = 0.3
stage.fit.search.halving.carry = "v"
stage.decision.uses = "seal"
stage.decision.inputs.best = "fit[trial=best].v"
stage.decision.gates.good = "best == 4"
"#;

fn searched(manifest: &str) -> (Project, Bundle) {
    let project = Project::new(manifest);
    project.sh("pipe freeze p.toml; pipe run p.toml; pipe export --thin -o b.tar").ok();
    let bundle = Bundle::read(&project.root.join("b.tar"));
    (project, bundle)
}

#[test]
fn a_search_adds_only_the_listed_fields_that_can_be_changed() {
    let (project, bundle) = searched(SEARCH);
    let (mut edits, mut counts) = (record_edits(&bundle), BTreeMap::new());
    // What a task has outside a search is tried above.
    let own = ["trial", "search", "write", "axes", "after", "groups", "fail", "outputs"];
    edits.retain(|edit| {
        let count = counts.entry(edit.field.clone()).and_modify(|count| *count += 1).or_insert(1);
        edit.field == "plan.tasks" || *count <= 12 && own.iter().any(|name| edit.field.contains(name))
    });
    edits.extend(manifest_edits(&bundle));
    hold_to_list(&unnoticed(&project, &bundle, &edits), &listed("With a search"), &BTreeSet::new());
}

/// The records of a real search, under a manifest that asks for another. They agree in every other way.
#[test]
fn a_search_with_a_trial_removed_added_or_changed_is_damage() {
    let manifest = crate::search::SEARCH.replace("\"{{ params.trials }}\"", "14");
    let project = Project::new(&manifest);
    project.sh("pipe run p.toml; pipe export --thin -o b.tar").ok();
    let bundle = Bundle::read(&project.root.join("b.tar"));
    let place = bundle.find(text(&seal_of(&bundle)["manifests"][0][1])).unwrap();
    let edit = |place: usize, from: &str, to: &str| {
        let text = bundle.members[place].text.replacen(from, to, 1);
        assert_ne!(text, bundle.members[place].text);
        Edit { field: from.to_owned(), how: to.to_owned(), place, text, object: None }
    };
    let mut edits = Vec::from(
        [
            ("trials = 14", "trials = 15"),
            ("trials = 14", "trials = 13"),
            ("trials = 14", "trials = 14\nparallel = 1"),
            ("trials = 14", "trials = 14\nsampler = 'random'"),
            ("\"{{ params.seed }}\"", "1"),
            ("minimize", "maximize"),
            ("trial=best,", "trial=0,"),
        ]
        .map(|(from, to)| edit(place, from, to)),
    );
    let losses = bundle.under("objects/").filter(|place| bundle.members[*place].text.starts_with("{\"loss"));
    edits.extend(losses.map(|place| edit(place, ": ", ": -")));
    assert!(edits.len() > 30);
    assert_eq!(unnoticed(&project, &bundle, &edits), BTreeMap::new());
}

#[test]
fn no_shortcut_can_be_hidden_or_changed() {
    let project = Project::empty();
    project.sh(&format!("tar -xf '{}'", repository().join("tests/fixtures/daily.tar").display())).ok();
    let bundle = Bundle::read(&project.root.join("bundle.tar"));
    let mut edits = record_edits(&bundle);
    let fields = ["receipt.shortcuts", "seal.disclosures.shortcuts", "seal.registration"];
    edits.retain(|edit| fields.iter().any(|field| is_within(&edit.field, field)));
    for field in ["receipt.shortcuts", "receipt.shortcuts.reason", "seal.disclosures.shortcuts.shortcut.from"]
    {
        assert!(edits.iter().any(|edit| edit.field == field), "{field}");
    }
    hold_to_list(&unnoticed(&project, &bundle, &edits), &BTreeSet::new(), &BTreeSet::new());
}

#[test]
fn a_bundle_of_format_1_may_not_contradict_itself() {
    let project = Project::copied("tests/fixtures");
    let bundle = Bundle::read(&project.root.join("bundle.tar"));
    // Its tasks and receipts are derived as those of format 2 are, so the first few changes to a field will do.
    let (mut edits, mut counts) = (record_edits(&bundle), BTreeMap::new());
    edits.retain(|edit| {
        let count = counts.entry(edit.field.clone()).and_modify(|count| *count += 1).or_insert(1);
        *count <= 2 || !edit.field.starts_with("plan.tasks") && !edit.field.starts_with("receipt")
    });
    let mut also = listed("What nothing vouches for");
    // Its own names for `UNREAD`. No task reads all of `tree`.
    also.extend(["receipt.outputs.table", "receipt.outputs.tree"].map(str::to_owned));
    hold_to_list(&unnoticed(&project, &bundle, &edits), &listed("In format 1"), &also);
}

#[test]
fn check_and_import_find_the_same_damage() {
    let (project, bundle) = rich();
    let edits: Vec<Edit> = record_edits(&bundle).into_iter().chain(manifest_edits(&bundle)).collect();
    let first =
        |field: &str| edits.iter().find(|edit| edit.field == field && edit.how != "left out").unwrap();
    for field in [
        "seal.registration",
        "seal.disclosures.holdouts.uses",
        "plan.params.least",
        "sources.holdout_uses",
        "coverage.sources.data",
        "receipt.parts.text",
        "decision.gates.verdict",
        "freeze.claims.digest",
        "retraction.reason",
        "manifest.stage.decision.gates.enough.check",
    ] {
        first(field).apply(&bundle, &project);
        project.pipe("check p.toml --seal edited.tar").exits(5);
        project.pipe("import edited.tar --trust --store fresh").exits(5);
        assert!(!project.has("fresh"), "{field}");
    }
    first("receipt.host").apply(&bundle, &project);
    project.sh("pipe check p.toml --seal edited.tar --preregistered; pipe import edited.tar --trust --store fresh").ok();
}
