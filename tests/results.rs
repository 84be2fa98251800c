//! `pipe results`: which rows it has, what it reads of them, and how it prints them.

use crate::project::*;
use serde_json::{Value, json};

/// The accuracy is `0.{rate}{seed}`, and a rate of 0 fails. Only `prepare` reads `size`.
pub const TRIALS: &str = r#"
[params]
rate = 5
size = 10
note = "same"

[stage.prepare]
run = "echo {{ params.size }} > {{ outputs.data }}"
outputs = { data = "data.txt" }

[stage.train]
matrix = { seed = [1, 3] }
run = "bash train.sh {{ params.rate }} {{ matrix.seed }} {{ params.note }}"
files = ["train.sh"]
inputs = { data = "prepare.data" }
outputs = { metrics = "metrics.json", curve = "curve.jsonl" }
"#;

const TRAIN: &str = r#"
set -e; test $1 != 0
echo "{\"acc\": 0.$1$2, \"by_class\": {\"cat\": $2}}" > metrics.json
for step in 1 2 3; do echo "{\"step\": $step, \"loss\": $(((10 - $1) * (4 - step) + $2))}"; done > curve.jsonl
"#;

/// Six results of `train`: for rates 5 and 7, and for rate 7 with another size.
pub fn trials() -> Project {
    let project = Project::new(TRIALS);
    project.write("train.sh", TRAIN);
    for changes in ["", "--set rate=7", "--set rate=7 --set size=20"] {
        project.ran(changes);
    }
    project
}

#[track_caller]
pub fn rows(project: &Project, arguments: &str) -> Vec<Value> {
    project.pipe(&format!("results {arguments} --json")).ok().json()["rows"].as_array().unwrap().clone()
}

fn each(rows: &[Value], pointer: &str) -> Value {
    rows.iter().map(|row| row.pointer(pointer).cloned().unwrap_or_default()).collect()
}

#[test]
fn every_result_is_a_row_with_the_parameters_upstream_of_it() {
    let project = trials();
    let all = rows(&project, "train");
    assert_eq!(each(&all, "/params/size"), json!([20, 20, 10, 10, 10, 10]));
    assert_eq!(each(&all, "/params/rate"), json!([7, 7, 7, 7, 5, 5]));
    assert_eq!(rows(&project, "").len(), 8);
    assert_eq!(rows(&project, "'train[seed=3]'").len(), 3);
    let first = &rows(&project, "train --sort metrics.acc")[0];
    assert_eq!((&first["task"], &first["status"]), (&json!("train[seed=1]"), &json!("done")));
    assert_eq!(first["matrix"], json!({"seed": 1}));
    assert_eq!(first["values"], json!({"metrics": {"acc": 0.51, "by_class": {"cat": 1}}}));

    let table = project.pipe("results train").ok().out;
    let header: Vec<&str> = table.lines().next().unwrap().split_whitespace().collect();
    let wanted =
        "key task params.rate params.size matrix.seed metrics.acc metrics.by_class.cat started seconds";
    assert_eq!(header.join(" "), wanted);
    // One row still shows what set it apart, and what it was chosen by.
    let best = project.pipe("results train --sort 'min(curve.loss)' --limit 1").ok().says("1 of 6 rows");
    assert!(best.out.contains("params.rate") && best.out.contains("min(curve.loss)"), "{}", best.out);
    project.pipe("results trian").exits(2).says("did you mean `train`?");
}

#[test]
fn rows_are_chosen_and_ordered_and_an_error_is_never_a_match() {
    let project = trials();
    project.pipe("run p.toml --set rate=0 --keep-going").exits(1);
    let accuracies = |arguments: &str| each(&rows(&project, arguments), "/values/metrics/acc");
    assert_eq!(
        accuracies("train --sort metrics.acc"),
        json!([0.51, 0.53, 0.71, 0.71, 0.73, 0.73, null, null])
    );
    assert_eq!(accuracies("train --sort metrics.acc --descending --limit 3"), json!([0.73, 0.73, 0.71]));
    assert_eq!(accuracies("train --sort -metrics.acc --limit 1"), json!([0.73]));
    assert_eq!(accuracies("train --where 'params.size == 20 and curve.loss[-1] > 5'"), json!([0.73]));
    assert_eq!(each(&rows(&project, "--where \"status == 'failed'\""), "/params/rate"), json!([0, 0]));

    let negated = project.pipe("results --where 'not metrics.acc > 0.6' --json").ok().says("4 rows left out");
    assert_eq!(negated.json()["rows"].as_array().unwrap().len(), 2);
    project
        .pipe("results 'train[seed=1]' --where 'status == \"done\" and metric.acc > 0'")
        .ok()
        .says("`metrics`?");
    project.pipe("results train --where metrics.acc").ok().says("8 rows left out");
    project.pipe("results train --where 'metrics.acc >'").exits(2).says("--where");
    project.pipe("results train --sort metrics.ac").ok().says("a value on no row");

    let chosen =
        rows(&project, "train --column 'max(curve.loss)' --column curve.step --sort metrics.acc --limit 1");
    assert_eq!(chosen[0]["columns"], json!({"max(curve.loss)": 16, "curve.step": [1, 2, 3]}));
    assert_eq!((rows(&project, "--since 1h").len(), rows(&project, "--since 0s").len()), (10, 0));
    project.pipe("results --since yesterday").exits(2);
}

#[test]
fn only_results_of_the_same_code_are_pooled() {
    let project = trials();
    let pools = rows(&project, "train --over seed --sort metrics.acc");
    assert_eq!(each(&pools, "/n"), json!([2, 2, 2]));
    let accuracy = &pools[0]["values"]["metrics"]["acc"];
    assert!((accuracy["mean"].as_f64().unwrap() - 0.52).abs() < 1e-12, "{accuracy}");
    assert!((accuracy["std"].as_f64().unwrap() - 0.0002f64.sqrt()).abs() < 1e-12, "{accuracy}");
    let latex =
        project.pipe("results train --over seed --format latex --column params.rate --column metrics.acc");
    assert!(!latex.ok().says(r"train & 2 & 5 & 0.52 $\pm$ 0.0141421 \\").out.contains("size"));
    assert_eq!(each(&rows(&project, "train --over rate --where 'params.size == 10'"), "/n"), json!([2, 2]));

    // Another seed joins its pool. After an edit, a further one does not.
    project.edit("p.toml", "[1, 3]", "[5]").ran("");
    project.edit("train.sh", "set -e", "set -eu").edit("p.toml", "[5]", "[7]").ran("");
    assert_eq!(each(&rows(&project, "train --over seed --where 'params.rate == 5'"), "/n"), json!([1, 3]));
    project.pipe("results train --over sede").exits(2).says("did you mean `seed`?");
}

#[test]
fn a_seed_that_failed_or_diverged_does_not_improve_its_pool() {
    let project = Project::new(
        r#"[stage.s]
        matrix = { model = ["a", "b"], seed = [1, 2, 3] }
        run = '''case {{ matrix.model }}{{ matrix.seed }} in a2) x=NaN;; b3) exit 1;; a*) x=9;; *) x=1;; esac
                 echo "{\"x\": $x}" > m.json'''
        outputs.m = "m.json""#,
    );
    project.pipe("run p.toml --keep-going").exits(1);
    let pools = rows(&project, "s --over seed --sort m.x --descending");
    assert_eq!((&pools[0]["task"], &pools[0]["n"]), (&json!("s[model=b]"), &json!(2)));
    assert!(pools.iter().any(|pool| pool["values"]["m"]["x"]["mean"] == "NaN" && pool["n"] == 3));
    assert!(pools.iter().any(|pool| pool["status"] == "failed" && pool["n"] == 1));
}

#[test]
fn a_retracted_result_cannot_be_the_best() {
    let project = trials();
    let best = rows(&project, "train --sort metrics.acc --limit 1").remove(0);
    project.pipe(&format!("retract {} --reason leak", text(&best["key"]))).ok();
    let after = rows(&project, "train --sort metrics.acc");
    assert_eq!(after[0]["values"]["metrics"]["acc"], 0.53);
    assert_eq!((&after[5]["key"], &after[5]["status"]), (&best["key"], &json!("retracted")));
}

#[test]
fn text_stays_text_in_every_format() {
    let project =
        Project::new("stage.s = { run = 'cp in.json m.json', files = ['in.json'], outputs.m = 'm.json' }");
    let values =
        json!({"<b>|": "=1+1", "tex": "\\input{x} 5% a_b", "lines": "a,\"b\"\nc\u{1b}[2J", "loss": -1.5e-7});
    project.write("in.json", &values.to_string()).ran("");
    assert_eq!(rows(&project, "")[0]["values"]["m"], values);
    let printed = |format: &str| project.pipe(&format!("results --format {format}")).ok();
    printed("csv").says(r#","m[""<b>|""]","#).says(",'=1+1,").says("\"a,\"\"b\"\"\nc\\u001b[2J\",-1.5e-07\n");
    let markdown = printed("markdown").says("&#60;b&#62;&#124;").out;
    assert!(markdown.lines().all(|line| line.matches('|').count() == 7) && markdown.lines().count() == 3);
    printed("latex")
        .says(r"\textbackslash{}input\{x\} 5\% a\_b")
        .says(r"\textless{}b\textgreater{}\textbar{}");
    let table = printed("table").out;
    assert!(table.lines().count() == 2 && !table.contains('\u{1b}'), "{table}");
    project.pipe("results --format csv --column -m.loss").ok().says(",'-m.loss\n");
}

#[test]
fn the_index_can_be_deleted_or_damaged() {
    let project = trials();
    let before = rows(&project, "");
    let index = files_under(&project.root.join(".pipe/cache/results"));
    assert!(!index.is_empty());
    index.iter().for_each(|path| corrupt(path));
    assert_eq!(rows(&project, ""), before);
    project.sh("rm -r .pipe/cache/results").ok();
    assert_eq!(rows(&project, ""), before);
    assert!(rows(&Project::empty(), "").is_empty());
}

#[test]
fn projects_that_share_a_store_and_pipelines_of_one_project_are_told_apart() {
    let project = trials();
    project
        .write("q.toml", "stage.other = { run = 'echo 1 > n.json', outputs.n = 'n.json' }")
        .pipe("run q.toml")
        .ok();
    assert_eq!(each(&rows(&project, "--pipeline q.toml"), "/values/n"), json!([1]));
    assert_eq!(rows(&project, "--pipeline p.toml").len(), 8);

    let neighbour = Project::new(TRIALS).with("PIPE_STORE", project.root.join(".pipe").display());
    neighbour.write("train.sh", TRAIN).ran("--set rate=9");
    assert_eq!(each(&rows(&neighbour, "train"), "/params/rate"), json!([9, 9]));
    assert_eq!(rows(&project, "train").len(), 6);
}

#[test]
fn a_store_with_no_records_of_runs_shows_its_results() {
    let old = Project::copied("tests/fixtures");
    old.sh("tar -xf store.tar").ok();
    assert_eq!(each(&rows(&old, "table"), "/values/report/rows"), json!([2]));
    assert_eq!(each(&rows(&old, "count"), "/params/rate"), json!([1e-5, 1e-5]));
    // A stage of that name with other outputs is another stage.
    assert!(rows(old.edit("p.toml", "{ tree =", "{ more = 'more', tree ="), "count").is_empty());

    let project = trials();
    let query = "train --over seed --sort metrics.acc";
    let recorded = rows(&project, query);
    project.sh("rm -r .pipe/history .pipe/cache").ok();
    for field in ["/n", "/params", "/values"] {
        assert_eq!(each(&rows(&project, query), field), each(&recorded, field));
    }
}

#[test]
fn held_out_values_are_not_shown() {
    let project = Project::new(
        r#"source.split = { stage = "make.all", holdout = ["test.*"] }
        [stage.make]
        run = "mkdir all; echo 4242.5 | tee copy.json > all/test.json; printf 'y\n4242.5\n' | tee copy.csv > all/test.csv; echo 1 > all/train.json"
        outputs = { all = "all", copy = "copy.json", table = "copy.csv" }
        [stage.fit]
        run = "true"
        inputs.train = "split/train.json""#,
    );
    project.ran("");
    for command in
        ["results --json", "results --column copy --column table.y", "results --sort 'max(table.y)'"]
    {
        let done = project.pipe(command).ok();
        assert!(!(done.out + &done.err).contains("4242.5"));
    }
    assert!(rows(&project, "--where 'copy == 4242.5'").is_empty());
    for command in
        ["path make copy", "path make all/test.json", "curve make table", "curve make all/test.csv"]
    {
        project.pipe(command).exits(4).says("held out");
    }
    assert_eq!(project.sh("ls $(pipe path make all)").ok().out, "train.json\n");
}

/// Seed 1 stops early, so gives one model whatever the epochs.
fn evaluated() -> Project {
    let project = Project::new(
        r#"
        params.epochs = 10
        [stage.train]
        matrix.seed = [1, 2]
        run = "bash t.sh {{ params.epochs }} {{ matrix.seed }} > m.json"
        files = ["t.sh"]
        outputs.m = "m.json"
        [stage.ev]
        matrix.seed = [1, 2]
        run = "cp {{ inputs.m }} e.json"
        inputs.m = "train[seed={{ matrix.seed }}].m"
        outputs.e = "e.json"
        "#,
    );
    project.write("t.sh", "test $2 = 1 && echo 2 || echo $1");
    project
}

#[test]
fn a_reused_result_counts_under_each_setting_and_code_that_led_to_it() {
    let project = evaluated();
    project.sh("pipe run p.toml; pipe run p.toml --set epochs=20; pipe run p.toml").ok();
    let means = || each(&rows(&project, "ev --over seed --sort e"), "/values/e/mean");
    assert_eq!(means(), json!([6.0, 11.0]));
    assert_eq!(
        each(&rows(&project, "ev --where 'params.epochs == 20' --sort e"), "/values/e"),
        json!([2, 20])
    );
    project.edit("t.sh", "echo $1", "echo $1 # A comment.").ran("");
    assert_eq!((means(), rows(&project, "ev").len()), (json!([6.0, 11.0]), 4));
    project.edit("t.sh", "echo $1", "echo ${1}0").ran("");
    assert_eq!((means(), rows(&project, "ev").len()), (json!([6.0, 11.0, 51.0]), 5));
}

#[test]
fn a_row_downstream_of_a_shortcut_is_marked_and_stands_alone_until_a_real_run_agrees() {
    let project = evaluated();
    project.ran("'train[seed=1]'");
    project.edit("t.sh", "echo $1", "echo $1 # A comment.");
    let accepted = project.pipe("accept p.toml 'train[seed=1]' --reason r --json").ok().json();
    project.ran("");
    let pools = rows(&project, "ev --over seed --sort e");
    assert_eq!((each(&pools, "/status"), each(&pools, "/n")), (json!(["accepted", "done"]), json!([1, 1])));
    project
        .sh(&format!("pipe retract {} --reason r; pipe run p.toml", text(&accepted["accepted"][0]["key"])))
        .ok();
    let pools = rows(&project, "ev --over seed");
    assert_eq!((each(&pools, "/status"), each(&pools, "/n")), (json!(["done"]), json!([2])));
}
