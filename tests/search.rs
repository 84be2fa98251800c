//! A stage that searches: its trials, its best, and what a seal says of them.

use crate::project::*;
use serde_json::{Value, json};

/// Each task notes that it ran, and waits for a moment if `DELAY` is set.
pub const SEARCH: &str = r#"
[params]
trials = 16
seed = 0

[stage.fit]
run = '''echo >> $OUTSIDE/ran; sleep 0.0$((RANDOM % ${DELAY:-1})); echo {{ trial.lr }} {{ matrix.seed }} > model
echo '{"loss": {{ abs(log(trial.lr) + 4) + abs(trial.depth - 5) + len(trial.act) + matrix.seed }} }' > m.json'''
pass_env = ["DELAY"]
outputs = { metrics = "m.json", model = "model" }
matrix.seed = [1, 2]

[stage.fit.search]
minimize = "metrics.loss"
trials = "{{ params.trials }}"
seed = "{{ params.seed }}"
space = { lr = { log = [1e-4, 1] }, depth = { int = [2, 8] }, act = ["elu", "gelu"] }

[stage.again]
matrix = { best = { from = "fit.best" }, seed = [1, 2] }
run = '''cp {{ inputs.model }} model; echo '{"loss": {{ matrix.best.depth + matrix.seed + 100 }} }' > m.json'''
inputs.model = "fit[trial=best,seed=1].model"
outputs = { metrics = "m.json", model = "model" }

[stage.decision]
uses = "seal"
inputs = { best = "fit[trial=best].metrics", again = "again.metrics" }
gates.better = "min(again.loss - best.loss) > 0"
"#;

/// Six trials, of which the larger `x` starts better and ends worse. The model counts its budgets.
pub const HALVING: &str = r#"
[stage.fit]
may_fail = true
run = '''[ {{ trial.x }} != 6 ]; (cat /dev/null {{ inputs.previous }} 2> /dev/null || true; echo {{ trial.epochs }}) > model
printf 'step,acc\n0,0\n1,{{ trial.x if trial.epochs < 9 else 10 - trial.x }}\n' > curve.csv'''
outputs = { curve = "curve.csv", model = "model" }

[stage.fit.search]
maximize = "max(curve.acc)"
sampler = "grid"
space.x = [1, 2, 3, 4, 5, 6]
halving = { name = "epochs", budgets = [1, 3, 9], keep = 0.5, carry = "model" }

[stage.test]
run = '''echo "{\"epochs\": [$(paste -sd, {{ inputs.model }})]}" > r.json'''
inputs.model = "fit[trial=best].model"
outputs.report = "r.json"

[stage.decision]
uses = "seal"
inputs.report = "test.report"
gates.carried = "report.epochs == [1, 3, 9]"
"#;

pub const TRIALS: &str = "outputs/p/fit/trials.json";

fn column(project: &Project, field: &str) -> Vec<Value> {
    project.json(TRIALS).as_array().unwrap().iter().map(|trial| trial[field].clone()).collect()
}

/// A search of `x`, whose task prints `output` as its metrics.
fn printing(output: &str, search: &str) -> Project {
    Project::new(&format!(
        "[stage.fit]\nrun = '''echo >> $OUTSIDE/ran; : {{{{ trial.x }}}}; {output} > m.json'''\noutputs.m = 'm.json'\n\
         [stage.fit.search]\n{search}"
    ))
}

const GRID: &str = "maximize = 'm.v'\nsampler = 'grid'\nspace.x = [1, 2, 3]";

#[test]
fn the_trials_are_the_same_at_any_parallelism_and_after_a_kill() {
    let alone = Project::new(SEARCH);
    alone.ran("-j 1");
    let together = Project::new(SEARCH).with("DELAY", 9);
    together.ran("-j 8");
    assert_eq!(together.read(TRIALS), alone.read(TRIALS));

    let killed = Project::new(SEARCH).with("DELAY", 9);
    for tasks in [9, 25] {
        let run = killed.start("run p.toml -j 3");
        eventually(|| killed.has("../outside/ran") && killed.read("../outside/ran").len() >= tasks);
        run.kill();
    }
    killed.ran("");
    assert_eq!(killed.read(TRIALS), alone.read(TRIALS));
    assert!(killed.ran("").is_empty());
}

#[test]
fn the_best_is_the_best_of_the_means_and_feeds_later_stages() {
    let project = Project::new(SEARCH);
    let status = project.pipe("status p.toml --json").ok();
    assert!(status.tasks("pending").contains(&"fit[trial=0,seed=1]".to_owned()));
    assert!(status.tasks("waiting").contains(&"fit[trial=15,seed=2]".to_owned()));
    let seal = project.seal("");
    assert_eq!(
        seal["disclosures"]["searches"],
        json!([{ "stage": "fit", "trials": 16, "other_results": 0 }])
    );

    let loss = |trial, seed| {
        project.json(&format!("outputs/p/fit[trial={trial},seed={seed}]/m.json"))["loss"].as_f64().unwrap()
    };
    let means: Vec<f64> = (0..16).map(|trial| (loss(trial, 1) + loss(trial, 2)) / 2.0).collect();
    assert_eq!(json!(column(&project, "objective")), json!(means));
    let best = (0..16).min_by(|a, b| means[*a].total_cmp(&means[*b])).unwrap();
    let values = &column(&project, "values")[best];
    assert_eq!(project.json("outputs/p/fit/best.json"), json!([values]));
    let model = project.read(&format!("outputs/p/fit[trial={best},seed=1]/model"));
    assert_eq!(project.read("outputs/p/again[best=0,seed=2]/model"), model);
    project.pipe(&format!("get {} 'fit[trial=best,seed=1].model' got", text(&seal["id"]))).ok();
    assert_eq!(project.read("got"), model);

    let rows = project.pipe("results fit --over seed --sort metrics.loss --json").ok().json()["rows"].take();
    assert_eq!((rows.as_array().unwrap().len(), &rows[0]["trial"], &rows[0]["n"]), (16, values, &json!(2)));
    project.pipe("results fit --where 'trial.depth > 0' --format csv").ok().says("trial.lr");

    project
        .sh("pipe gc; pipe fsck; pipe check p.toml; pipe export -o b.tar; pipe export --thin -o thin.tar")
        .ok();
    project.sh("pipe check p.toml --seal thin.tar; pipe verify thin.tar --no-replay").ok();
    assert_eq!(project.pipe("verify b.tar --trust --end-to-end --json").ok().grades(), ["identical"]);
}

#[test]
fn more_trials_keep_the_earlier_and_a_seal_discloses_what_it_left_out() {
    let project = Project::new(SEARCH);
    project.ran("");
    let earlier = column(&project, "values");
    let ran = project.ran("--set trials=17");
    assert_eq!(ran.iter().filter(|task| task.starts_with("fit[")).count(), 2);
    assert_eq!(column(&project, "values")[..16], earlier);

    let others = |more: &str| project.seal(more)["disclosures"]["searches"][0]["other_results"].take();
    assert_eq!(others(""), 2, "to stop early hides a trial");
    assert_eq!(others("--set seed=1 --set trials=2"), 34);
    project.write("p.toml", &SEARCH.replace("fit", "tune"));
    let hidden = "--set seed=2 --set trials=2";
    assert_eq!(others(hidden), 38, "a new name hides nothing");
    project.sh("pipe export -o b.tar; pipe import b.tar --trust --store clean").ok();
    assert_eq!(others(&format!("{hidden} --store clean")), 38, "nor does a new store");
}

#[test]
fn a_seal_that_reads_one_trial_holds_them_all() {
    let seal = "[stage.decision]\nuses = 'seal'\ngates.good = 'r.v > 0'\n";
    for rest in [
        "inputs.r = 'fit[trial=1].m'",
        "inputs.r = 'one'\n[source.one]\nstage = 'fit[trial=1].m'",
        "inputs.r = 'own.r'\n[stage.own]\nrun = '''echo '{\"v\": 1}' > r'''\noutputs.r = 'r'\nafter = 'fit[trial=1]'",
    ] {
        let project = printing(r#"echo '{"v": {{ trial.x }} }'"#, &format!("{GRID}\n{seal}{rest}"));
        assert_eq!(project.seal("decision")["disclosures"]["searches"][0]["trials"], 3);
        project.pipe("verify").ok();
    }
}

#[test]
fn halving_promotes_the_best_and_carries_their_outputs() {
    let project = Project::new(HALVING);
    let ran = project.ran("");
    let at = |epochs| ran.iter().filter(|task| task.ends_with(&format!("epochs={epochs}]"))).count();
    assert_eq!([at(1), at(3), at(9)], [5, 3, 2]);
    assert_eq!(column(&project, "status"), ["stopped", "stopped", "stopped", "done", "done", "failed"]);
    assert_eq!(column(&project, "objectives")[2..4], [json!([3.0, 3.0]), json!([4.0, 4.0, 6.0])]);
    assert_eq!(project.json("outputs/p/fit/best.json"), json!([{ "x": 4, "epochs": 9 }]));
    assert!(project.ran("").is_empty());
    project
        .sh("pipe check p.toml; pipe export --thin -o b.tar; pipe check p.toml --seal b.tar; pipe verify")
        .ok();
    project.pipe("run p.toml 'fit[trial=0,epochs=3]'").exits(2).says("stopped at a smaller budget");
    project.pipe("shell p.toml 'fit[trial=best]' -- cat pipe-in/previous/model").ok().says("1\n3\n");
    project
        .edit("p.toml", "trial=best", "trial=2,epochs=9")
        .pipe("run p.toml")
        .exits(2)
        .says("smaller budget");
}

#[test]
fn a_trial_with_no_value_ranks_last_and_the_first_among_equals_wins() {
    let output = r#"echo '{"v": {{ ["NaN", "Infinity", "null", "-1", "-1"][trial.x] }} }'"#;
    let project = printing(output, &GRID.replace("[1, 2, 3]", "[0, 1, 2, 3, 4]"));
    project.ran("");
    assert_eq!(column(&project, "status"), ["not_finite", "not_finite", "not_finite", "done", "done"]);
    assert_eq!(project.json("outputs/p/fit/best.json"), json!([{ "x": 3 }]));
    project.edit("p.toml", ", 3, 4]", "]").pipe("run p.toml").exits(1).says("no trial has a value");
    project.pipe("check p.toml").exits(6);

    let project = printing("false", "maximize = 'm.v'\ntrials = 14\nspace.x.range = [0, 1]");
    project.pipe("run p.toml").exits(1).says("status 1");
    project
        .edit("p.toml", "run =", "may_fail = true\nrun =")
        .pipe("run p.toml")
        .exits(1)
        .says("no trial has a value");
}

#[test]
fn an_objective_that_cannot_be_read_stops_the_run_and_loses_no_work() {
    for (output, why) in [
        (r#"echo '{"w": 1}'"#, "has no `v`"),
        (r#"echo '{"v": [1]}'"#, "not a number"),
        (r#"echo '{"v": "1"}'"#, "not a number"),
        ("echo oops", "not JSON"),
    ] {
        printing(output, GRID).pipe("run p.toml").exits(1).says(why);
    }
    let project = printing(r#"echo '{"w": 1}'"#, GRID);
    project.pipe("run p.toml -k").exits(1);
    assert_eq!(project.edit("p.toml", "m.v", "m.w").ran(""), ["fit"]);
}

#[test]
fn a_space_smaller_than_its_trials_is_covered_and_then_reused() {
    let project =
        printing(r#"echo '{"v": {{ trial.x }} }'"#, "maximize = 'm.v'\ntrials = 20\nspace.x.int = [1, 3]");
    project.ran("");
    assert_eq!((column(&project, "trial").len(), project.read("../outside/ran").len()), (20, 3));
    assert_eq!(project.json("outputs/p/fit/best.json"), json!([{ "x": 3 }]));
}

#[test]
fn a_search_may_have_a_run_time_axis_and_choose_its_files() {
    let project = Project::new(
        r#"source.folds.path = "folds"
        [stage.fit]
        matrix.fold.from = "folds"
        files = "{{ trial.x }}.txt"
        inputs.fold = "folds/{{ matrix.fold }}"
        run = "echo $(($(cat {{ inputs.fold }}) * $(cat {{ trial.x }}.txt))) > v"
        outputs.v = "v"
        search = { maximize = "v", sampler = "grid", space.x = ["a", "b"] }
        [stage.decision]
        uses = "seal"
        inputs.all = "fit.trials"
        gates.means = "all.objective == [2, 20]""#,
    );
    project.write("folds/1", "1").write("folds/2", "3").write("a.txt", "1").write("b.txt", "10");
    project.pipe("freeze p.toml").ok();
    assert_eq!(project.seal("")["registration"], "preregistered");
    project.pipe("verify").ok();
    assert_eq!(project.write("a.txt", "1\n").seal("")["registration"], "none");
    project.sh("rm folds/*; pipe run p.toml").exits(2).says("no trial has a value");
}

#[test]
fn a_claim_covers_the_search_and_a_summary_of_old_trials_is_not_new() {
    let seal =
        "[stage.decision]\nuses = 'seal'\ninputs.all = 'fit.trials'\ngates.good = 'max(all.objective) > 0'";
    let output = r#"echo '{"v": {{ trial.x }}, "w": 1}'"#;
    let project = printing(output, &format!("{GRID}\n{seal}"));
    project.pipe("freeze p.toml").ok();
    assert_eq!(project.seal("")["registration"], "preregistered");
    let frozen = project.read("p.toml");
    for (from, to) in
        [("m.v", "m.w"), ("maximize", "minimize"), (", 3]", "]"), ("'grid'", "'random'\ntrials = 3")]
    {
        assert_eq!(
            project.write("p.toml", &frozen.replace(from, to)).seal("")["registration"],
            "none",
            "{to}"
        );
    }

    let project = printing(output, &format!("{GRID}\n{seal}"));
    project.sh("pipe run p.toml 'fit[trial=2]'; pipe freeze p.toml").ok();
    let seal = project.seal("");
    assert_eq!(
        (&seal["registration"], &seal["disclosures"]["known_inputs"]),
        (&json!("post_hoc"), &json!(["all"]))
    );
    project.pipe("verify").ok();
}

#[test]
fn a_trial_added_after_the_freeze_does_not_make_a_search_new() {
    for (from, check) in
        [("fit.m", "max(r.v) > 2"), ("fit.trials", "max(r.objective) > 2"), ("fit[trial=3].m", "r.v < 1")]
    {
        // With the second, every trial runs again and gives what it gave before.
        for command in ["echo >>", ": again; echo >>"] {
            let seal =
                format!("[stage.decision]\nuses = 'seal'\ninputs.r = '{from}'\ngates.good = '{check}'");
            let project = printing(r#"echo '{"v": {{ trial.x }} }'"#, GRID);
            project.ran("");
            project.edit("p.toml", "3]", &format!("3, 0]\n{seal}")).edit("p.toml", "echo >>", command);
            project.pipe("freeze p.toml").ok();
            assert_eq!(project.seal("")["registration"], "post_hoc", "{from} {command}");
            project.pipe("verify --no-replay").ok();
        }
    }
}

#[test]
fn a_copy_of_a_search_discloses_the_trials_of_the_first() {
    let search = |name: &str, program: &str, seed: u32| {
        format!(
            "[stage.{name}]\nrun = '{program} {{{{ trial.act }}}}; echo {{{{ trial.x }}}} > v'\noutputs.{name} = 'v'\n\
             search = {{ maximize = '{name}', trials = 3, seed = {seed}, space = {{ x.log = [1e-9, 1], act = ['relu', 'tanh'] }} }}\n"
        )
    };
    let seal = "[stage.decision]\nuses = 'seal'\ninputs.r = 'copy.trials'\ngates.all = 'len(r) == 3'";
    let project = Project::new(
        &[&search("first", ":", 0), &search("unlike", "true", 1), &search("copy", ":", 2), seal].concat(),
    );
    project.ran("first unlike");
    assert_eq!(project.seal("")["disclosures"]["searches"][0]["other_results"], 3);
}

#[test]
fn a_search_is_kept_from_holdouts() {
    let data = "[source.data]\npath = 'data'\nholdout = ['test/**']\n\
        [stage.read]\nrun = 'touch o'\ninputs.test = 'data.holdout'\noutputs.o = 'o'";
    for reads in ["inputs.i = 'data.holdout'", "inputs.i = 'read.o'", "after = 'read'"] {
        let project = printing("echo 1", &format!("{GRID}\n{data}"));
        project.write("data/test/a", "a").edit("p.toml", "outputs.m", &format!("{reads}\noutputs.m"));
        project.pipe("run p.toml --open-holdout").exits(2).says("downstream of a holdout");
        assert!(!project.has("../outside/ran"));
    }
    let project =
        printing("echo 1", &format!("{GRID}\n[source.s]\nstage = 'fit[trial=best].m'\nholdout = ['a']"));
    project.pipe("run p.toml").exits(2).says("output of a trial");
}

#[test]
fn a_mistake_is_found_before_any_task_runs() {
    let good = "maximize = 'm.v'\ntrials = 20\nspace.x = { range = [0, 1] }\n";
    let halving = |rest: &str| format!("trials = 20\nhalving = {{ {rest} }}");
    let reader = |from: &str| format!("1] }}\n[stage.next]\nrun = 'true'\ninputs.i = '{from}'");
    for (from, to, why) in [
        ("[0, 1]", "[1, 0]", "is empty"),
        ("[0, 1]", "[1, 1]", "is empty"),
        ("[0, 1]", "[0, inf]", "finite"),
        ("[0, 1]", "[0]", "two ends"),
        ("range", "log", "above 0"),
        ("range", "uniform", "must be a list"),
        ("range = [0, 1]", "int = [0, 1.5]", "whole numbers"),
        ("range = [0, 1]", "int = [2, 1]", "is empty"),
        ("range = [0, 1]", "int = [-9223372036854775807, 9223372036854775807]", "limit"),
        ("{ range = [0, 1] }", "[]", "no values"),
        ("{ range = [0, 1] }", "[1, 1]", "twice"),
        ("space.x", "space.y", "`x`"),
        ("m.v", "metrics.v", "no output `metrics`"),
        ("m.v", "1", "reads no output"),
        ("maximize", "minimize = 'm.v'\nmaximize", "exactly one"),
        ("trials = 20", "", "needs `trials`"),
        ("= 20", "= 0", "from 1"),
        ("= 20", "= 4000000000", "limit"),
        ("= 20", "= 20\nparallel = 0", "from 1"),
        ("= 20", "= 20\nsampler = 'grid'", "only lists"),
        ("= 20", "= 20\nsampler = 'tpe@2'", "tpe@1"),
        ("trials = 20", halving("name = 'e', budgets = [3, 1], keep = 0.5").as_str(), "increasing"),
        ("trials = 20", halving("name = 'e', budgets = [1, 3], keep = 0").as_str(), "above 0"),
        ("trials = 20", halving("name = 'x', budgets = [1, 3], keep = 0.5").as_str(), "already"),
        ("trials = 20", halving("name = 'e', budgets = [1], keep = 1, carry = 'model'").as_str(), "`model`"),
        ("1] }", reader("fit[trial=20].m").as_str(), "`20`"),
        ("1] }", reader("fit[trial=best].model").as_str(), "`model`"),
        ("1] }", reader("fit[trial=best,seed=1].m").as_str(), "`seed`"),
        ("1] }", reader("fit[trial=1].best").as_str(), "whole search"),
    ] {
        let project = printing("echo 1", &good.replace(from, to));
        project.pipe("run p.toml").exits(2).says(why);
        assert!(!project.has("../outside/ran"), "{to}");
    }
}
