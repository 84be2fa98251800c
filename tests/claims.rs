//! What a freeze covers, what a holdout's use is, and what a slip does not cost.

use crate::freezing::held;
use crate::project::*;
use serde_json::json;

const FIGURE: &str =
    "\n[stage.figure]\nrun = 'cp {{ inputs.r }} f'\ninputs.r = 'measure.report'\noutputs.f = 'f'\n";
const OPEN: &str = "--open-holdout";

fn append(project: &Project, text: &str) {
    project.write("p.toml", &(project.read("p.toml") + text));
}

fn openings(project: &Project) -> usize {
    let log = project.pipe("log --json").ok().json();
    log["ledger"].as_array().unwrap().iter().filter(|entry| entry["act"] == "open").count()
}

#[test]
fn a_figure_and_a_corrected_finding_cost_neither_the_freeze_nor_the_holdout() {
    let project = held();
    append(&project, "gates.slip = { check = 'report.line > 0', required = false }\n");
    append(&project, "gates.gone = { check = 'report.lines > 9', required = false }\n");
    let frozen = project.pipe("freeze p.toml --json").ok().json()["definition"].take();
    project.pipe("run p.toml --open-holdout").exits(3);
    project.edit("p.toml", "report.line >", "report.lines >");
    project.edit("p.toml", "gates.gone = { check = 'report.lines > 9', required = false }\n", FIGURE);

    let seal = project.seal(OPEN);
    assert_eq!((&seal["registration"], &seal["definition"]), (&json!("preregistered"), &frozen));
    let disclosures = &seal["disclosures"];
    assert_eq!(disclosures["preregistered"], json!(["enough"]));
    assert_eq!(disclosures["post_hoc_findings"], json!(["slip"]));
    assert_eq!(disclosures["dropped_findings"], json!(["gone"]));
    assert_eq!(disclosures["holdouts"], json!([{ "source": "data", "uses": 1 }]));
    assert_eq!(openings(&project), 1);
    project.sh("pipe check p.toml --preregistered; pipe export -o b.tar; pipe verify b.tar --trust").ok();
}

#[test]
fn a_change_to_a_required_gate_or_to_what_it_rests_on_is_a_new_claim() {
    for (file, from, to) in [
        ("p.toml", ">= params.least", "> params.least - 1"),
        ("p.toml", "least = 2", "least = 1"),
        ("p.toml", "gates.also = 'report.lines < 9'\n", ""),
        ("p.toml", "'report.lines < 9'", "{ check = 'report.lines < 9', required = false }"),
        ("p.toml", "files = [", "replay = 'unchecked'\nfiles = ["),
        ("count.sh", "wc", "true; wc"),
        ("data.txt", "a", "z"),
    ] {
        let project = Project::sealed();
        append(&project, "gates.also = 'report.lines < 9'\n");
        project.pipe("freeze p.toml").ok();
        project.edit(file, from, to);
        assert_eq!(project.seal("")["registration"], "none", "{to}");
    }
}

#[test]
fn a_seal_that_is_dropped_after_the_freeze_is_disclosed_by_the_others() {
    let project = Project::sealed();
    let other = "[stage.harder]\nuses = 'seal'\ninputs.r = 'measure.report'\ngates.g = 'r.lines > 9'\n";
    append(&project, other);
    project.sh("pipe freeze p.toml; pipe run p.toml").exits(3);
    assert_eq!(project.edit("p.toml", other, "").seal("")["disclosures"]["dropped_seals"], json!(["harder"]));
    project.pipe("verify").ok();
}

#[test]
fn a_stage_after_one_cell_of_a_seal_does_not_hide_the_others() {
    let project = Project::sealed();
    project.edit("p.toml", "params.least\"", "matrix.n\"").edit(
        "p.toml",
        "uses = ",
        "matrix.n = [1, 9]\nuses = ",
    );
    append(&project, "[stage.ship]\nrun = 'true'\nafter = 'decision[n=1]'\n");
    project.pipe("run p.toml").exits(3);
    project.pipe("check p.toml").exits(3);
}

#[test]
fn a_definition_covers_every_file_that_an_axis_could_select() {
    let project = Project::new(
        "source.names.path = 'names.json'\n\
         [stage.score]\nmatrix.m.from = 'names'\nfiles = ['models/{{ matrix.m }}.sh']\n\
         run = 'bash models/{{ matrix.m }}.sh > r'\noutputs.r = 'r'\n\
         [stage.decision]\nuses = 'seal'\ninputs.r = 'score.r'\ngates.g = 'min(r) > 1'\n",
    );
    project.write("names.json", "[\"a\"]").write("models/a.sh", "echo 2");
    project.pipe("freeze p.toml").ok();
    assert_eq!(project.write("models/a.sh", "echo 3").seal("")["registration"], "none");
    assert_eq!(project.write("models/a.sh", "echo 2").seal("")["registration"], "preregistered");
    project
        .sh("pipe export --thin -o b.tar; rm -r .pipe; pipe check p.toml --seal b.tar --preregistered")
        .ok();
}

#[test]
fn a_retracted_definition_is_not_revived_by_a_target_or_a_figure() {
    let project = Project::sealed();
    append(&project, "[source.extra]\npath = 'extra'\n[stage.other]\nrun = 'true'\ninputs.x = 'extra'\n");
    let frozen = project.write("extra", "x").pipe("freeze p.toml --json").ok().json();
    project.sh(&format!("pipe run p.toml; pipe retract {} --reason leak", text(&frozen["definition"]))).ok();
    append(&project, FIGURE);
    project.pipe("run p.toml decision").exits(3).says("leak");
    project.pipe("freeze p.toml").exits(4).says("leak");
    project.sh("rm extra; pipe check p.toml decision").exits(2).says("cannot be computed");
}

#[test]
fn a_holdout_that_lost_gained_or_changed_a_file_is_being_used_again() {
    for change in
        ["rm data/test/b", "echo 3 > data/test/c", "echo 3 > data/test/b", "echo 4 | tee data/test/*"]
    {
        let project = held();
        project.write("data/test/b", "secret 3\n");
        project.sh("pipe freeze p.toml; pipe run p.toml --open-holdout; pipe run p.toml --open-holdout").ok();
        project.sh(&format!("{change}; pipe run p.toml --open-holdout")).exits(4).says("files have changed");
        project.pipe("check p.toml").exits(6);
        assert_eq!(openings(&project), 1);
    }
}

#[test]
fn one_opening_serves_every_claim_and_a_new_reader_is_a_new_use() {
    let project = held();
    append(&project, "[stage.second]\nuses = 'seal'\ninputs.r = 'measure.report'\ngates.g = 'r.lines < 9'\n");
    let run = project.sh("pipe freeze p.toml >&2; pipe run p.toml --open-holdout --json").ok().json();
    for seal in run["seals"].as_array().unwrap() {
        assert_eq!(
            (&seal["registration"], &seal["disclosures"]["holdouts"][0]["uses"]),
            (&json!("preregistered"), &json!(1))
        );
    }
    append(
        &project,
        "[stage.peek]\nrun = 'cat {{ inputs.d }}/*/* > o'\ninputs.d = 'data.holdout'\noutputs.o = 'o'\n",
    );
    project.pipe("run p.toml --open-holdout").exits(4).says("spent");
    assert!(!project.has("outputs/p/peek/o"));
}

#[test]
fn files_that_a_task_had_read_are_not_unseen_even_after_a_failure_and_gc() {
    for (command, code) in [("true", 0), ("false", 1)] {
        let project = held();
        project.write(
            "q.toml",
            &format!("source.all.path = 'data'\n[stage.s]\nrun = '{command}'\ninputs.x = 'all'"),
        );
        project.pipe("run q.toml").exits(code);
        project.write("q.toml", "stage.s.run = 'echo other'");
        project.sh("pipe run q.toml; pipe gc --unused; pipe freeze p.toml").ok();
        let seal = project.seal(OPEN);
        assert_eq!(seal["registration"], "post_hoc", "{command}");
        assert_eq!(seal["disclosures"]["holdouts"], json!([{ "source": "data", "uses": 1, "seen": 1 }]));
        project.pipe("verify").ok();
    }
}

#[test]
fn gc_does_not_make_a_report_in_a_folder_new_again() {
    let project = Project::sealed();
    project.write("q.toml", "[stage.s]\nrun = '''mkdir d; echo '{\"lines\": 3}' > d/r'''\noutputs.d = 'd'");
    project.pipe("run q.toml").ok();
    project
        .write("q.toml", "stage.s.run = 'true'")
        .sh("pipe run q.toml; pipe gc --unused; pipe freeze p.toml")
        .ok();
    assert_eq!(project.seal("")["disclosures"]["known_inputs"], json!(["report"]));
}

#[test]
fn a_rehearsal_shows_the_gates_and_changes_nothing_but_results() {
    let project = held();
    append(&project, "[stage.ship]\nrun = 'touch $OUTSIDE/shipped'\nafter = 'decision'\n");
    let rehearse = "run p.toml --rehearse data.holdout=data/train";
    project.pipe(rehearse).exits(3).says("report.lines = 1");
    let run = project.pipe(&format!("{rehearse} --set least=1 --json")).ok();
    assert_eq!(
        (run.tasks("ran"), run.tasks("skipped")),
        (vec!["decision".to_owned()], vec!["ship".to_owned()])
    );
    assert_eq!((&run.json()["seals"], &run.json()["rehearsed"][0]["verdict"]), (&json!([]), &json!("pass")));
    let log = project.pipe("log --json").ok().json();
    assert_eq!((&log["seals"], &log["ledger"]), (&json!([]), &json!([])));
    assert!(!project.has("outputs") && !project.has("../outside/shipped"));
    project.sh("grep -r secret .pipe").exits(1);
    project.pipe("gc --unused").ok();
    assert!(project.pipe(&format!("{rehearse} --set least=1 --json")).ok().tasks("ran").is_empty());

    for reference in ["data.holdout", "data/test", "data/test/a", "nothing"] {
        project.pipe(&format!("run p.toml --rehearse data.holdout={reference}")).exits(2);
    }
    project.pipe(&format!("{rehearse} --open-holdout")).exits(2);
    project.pipe("freeze p.toml").ok().says("--rehearse data.holdout=");
    assert_eq!(project.seal(OPEN)["registration"], "preregistered");
}

#[test]
fn a_pattern_that_holds_nothing_out_draws_a_warning() {
    let project = held();
    project.edit("p.toml", "\"test/**\"", "\"test/**\", \"tset/**\"");
    for command in ["freeze p.toml", "run p.toml --open-holdout"] {
        let done = project.pipe(command).ok().says("`tset/**` matches no file");
        assert!(!done.err.contains("`test/**` matches"));
    }
}

#[test]
fn a_large_value_is_a_digest_in_the_decision_and_still_counts_as_seen() {
    let project = Project::new(
        "[stage.s]\nrun = '''echo \"{\\\"x\\\": [$(seq -s, 5000)], \\\"noise\\\": 1}\" > r'''\noutputs.r = 'r'\n\
         [stage.decision]\nuses = 'seal'\ninputs.r = 's.r'\ngates.g = 'max(r.x) > 1'\n",
    );
    assert!(text(&project.seal("")["gates"][0]["values"]["r.x"]).starts_with("blake3:"));
    assert!(project.read("outputs/p/decision/decision.json").len() < 1000);
    project.pipe("verify").ok();
    // Other bytes and a part of the list: neither the report nor its digest is the same.
    project.edit("p.toml", "5000", "4000").sh("pipe gc --unused; pipe freeze p.toml").ok();
    assert_eq!(project.seal("")["registration"], "post_hoc");
    project.edit("p.toml", "4000", "6000").pipe("freeze p.toml").ok();
    assert_eq!(project.seal("")["registration"], "preregistered");
}

#[test]
fn a_holdout_in_the_place_of_an_earlier_one_is_disclosed() {
    let project = held();
    project.sh("pipe freeze p.toml; pipe run p.toml --open-holdout").ok();
    project.edit("data/test/a", "secret 2", "secret 2\nsecret 3").edit("count.sh", "cat", "true; cat");
    project.pipe("freeze p.toml").ok();
    let holdouts = project.seal(OPEN)["disclosures"]["holdouts"].take();
    assert_eq!(holdouts, json!([{ "source": "data", "uses": 1, "replaced": 1 }]));
    project.sh("pipe export -o b.tar; pipe verify b.tar --trust").ok().says("had opened as `data`: 1");
    project.pipe("check p.toml --seal b.tar").ok().says("the holdout of `data` was not read");
}

#[test]
fn results_that_differ_only_by_a_probe_disclose_each_other() {
    let project = held();
    project.edit("p.toml", "files = [", "probes = ['cat version']\nfiles = [").write("version", "1");
    project.pipe("freeze p.toml").ok();
    assert_eq!(project.seal(OPEN)["disclosures"]["varied_probes"], json!(null));
    for version in ["2", "1"] {
        assert_eq!(
            project.write("version", version).seal(OPEN)["disclosures"]["varied_probes"],
            json!(["count"])
        );
        project.pipe("verify").ok();
    }
}

/// [`held`], where a task makes the data. It writes another secret each time.
fn made_holdout() -> Project {
    let project = held();
    project.edit("p.toml", "path = \"data\"", "stage = 'make.all'");
    append(&project, "[stage.make]\nrun = 'bash make.sh'\nfiles = ['make.sh']\noutputs.all = 'all'\n");
    project.write(
        "make.sh",
        "mkdir -p all/{train,test}; echo open > all/train/a; printf 'a\\nsecret%s\\n' $(date +%N) > all/test/a.csv",
    );
    project
}

#[test]
fn no_command_shows_a_holdout_that_a_task_made() {
    let project = made_holdout();
    project.sh("pipe freeze p.toml; pipe run p.toml --open-holdout").ok();
    let replay = project.pipe("verify").exits(5).says("all/test/a.csv, which is held out, differs");
    assert!(!(replay.out + &replay.err).contains("secret"));
    project.write("q.toml", "[stage.make]\nrun = 'bash make.sh'\nfiles = ['make.sh']\noutputs.all = 'all'\n");
    project.pipe("run q.toml").ok();
    assert!(project.has("outputs/q/make/all/train/a") && !project.has("outputs/q/make/all/test/a.csv"));
}

#[test]
fn a_freeze_warns_of_a_pattern_that_matches_nothing_that_a_task_made() {
    let project = made_holdout();
    project.edit("p.toml", "test/**", "tset/**").pipe("run p.toml make").ok();
    project.pipe("freeze p.toml").ok().says("`tset/**` matches no file");
}
