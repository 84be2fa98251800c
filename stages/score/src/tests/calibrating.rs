//! Logistic fusion, the figures of its `llr`, and groups.

use super::*;
use crate::Scorer;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::json;

/// Lines of `id,label,group,split,a,b`. Of the negatives, only `a` sees the group X and only `b` sees Y and Z.
fn attacks(count: usize) -> Vec<String> {
    let mut random = ChaCha8Rng::seed_from_u64(7);
    let line = |row: usize| {
        let (group, a, b) = [("real", 2.0, 2.0), ("X", 0.0, 2.0), ("Y", 2.0, 0.0), ("Z", 2.0, 0.0)][row % 4];
        let [a, b] =
            [a, b].map(|mean: f64| mean + random.random_range(-0.7..0.7) + random.random_range(-0.7..0.7));
        format!(
            "r{row},{},{group},{},{a},{b}\n",
            u8::from(group == "real"),
            ["fit", "select", "test"][row % 3]
        )
    };
    (0..count).map(line).collect()
}

fn table_of(bench: &Bench, lines: &[String]) -> PathBuf {
    bench.file("t.csv", format!("id,label,group,split,a,b\n{}", lines.concat()))
}

fn fit(bench: &Bench, table: &Path, with: Value) -> PathBuf {
    bench.run("fuse.fit", with, &[("table", table)]).unwrap().join("constants.json")
}

fn apply(bench: &Bench, table: &Path, constants: &Path) -> PathBuf {
    let inputs = [("table", table), ("constants", constants)];
    bench.run("fuse.apply", json!({ "max_missing": 1 }), &inputs).unwrap()
}

fn report(bench: &Bench, name: &str, table: &Path, with: Value) -> Value {
    json(bench.run(name, with, &[("table", table)]).unwrap().join("report.json"))
}

#[test]
fn a_score_with_two_values_gets_their_likelihood_ratios_at_any_cost() {
    let bench = Bench::new();
    // A 5 is three times as likely of a positive, and a 3 of a negative.
    let rows =
        [(1, 5), (1, 5), (1, 5), (1, 3), (0, 5), (0, 5), (0, 3), (0, 3), (0, 3), (0, 3), (0, 3), (0, 3)];
    let lines: String =
        rows.iter().zip(0..).map(|((label, a), id)| format!("{id},{label},{a},7\n")).collect();
    let table = bench.file("t.csv", format!("id,label,a,same\n{lines}gap,,,7\n"));
    for cost in [json!(null), json!({ "prior": 0.95, "miss": 1, "false_alarm": 10 })] {
        let constants = fit(&bench, &table, json!({ "method": "logistic", "cost": cost, "prior": 0.25 }));
        assert_eq!(json(&constants)["weights"]["same"], 0.0);
        let out = apply(&bench, &table, &constants);
        let (llr, three) = (column(&out, "llr"), 3f64.ln());
        assert_eq!(llr, column(&out, "fused"));
        for (row, expected) in [(0, three), (3, -three), (12, -three / 6.0)] {
            assert_near(&json!(llr[row]), expected, 1e-4);
        }
        assert_near(&json!(column(&out, "probability")[0]), 0.001 + 0.999 * 0.5, 1e-4);
        assert_says(&text(out.join("report.json")), "× a + 0 × same + -4.39");
    }
}

#[test]
fn the_figures_of_an_llr_match_a_case_worked_on_paper() {
    let bench = Bench::new();
    let table =
        bench.file("t.csv", "id,label,llr\na,1,2\nb,0,1\nc,1,0\nd,0,0\ne,1,-1\nf,0,-2\ng,0,-3\nh,1,\n");
    let costs = json!({ "even": { "prior": 0.5, "miss": 1, "false_alarm": 1 }, "wary": { "prior": 0.5, "miss": 1, "false_alarm": 9 } });
    let out = bench.run("score.metrics", json!({ "costs": costs }), &[("table", &table)]).unwrap();
    let found = &json(out.join("report.json"))["detectors"]["llr"];
    assert_near(&found["act_dcf"]["even"], 1.0 / 3.0 + 2.0 / 4.0, 1e-12);
    assert_near(&found["act_dcf"]["wary"], 1.0, 1e-12);
    let bits = |wrong: &[f64]| wrong.iter().map(|x| (1.0 + x.exp()).log2()).sum::<f64>() / wrong.len() as f64;
    assert_near(&found["cllr"], (bits(&[-2.0, 0.0, 1.0]) + bits(&[1.0, 0.0, -2.0, -3.0])) / 2.0, 1e-12);
    // The rows b to e are one pool, with 2/3 of the positives and 1/2 of the negatives.
    assert_near(&found["min_cllr"], (2.0 / 3.0 * 1.75f64.log2() + 0.5 * (7.0f64 / 3.0).log2()) / 2.0, 1e-12);
    assert_says(&text(out.join("plots/bayes_error.svg")), "llr, actual");
}

#[test]
fn neither_threads_nor_the_order_of_rows_change_a_bit() {
    let mut lines = attacks(18_000);
    let mut results = [1, 3].into_iter().map(|threads| {
        lines.shuffle(&mut ChaCha8Rng::seed_from_u64(threads));
        let (bench, pool) = (Bench::new(), rayon::ThreadPoolBuilder::new().num_threads(threads as usize));
        let table = table_of(&bench, &lines);
        pool.build().unwrap().install(move || {
            let constants = fit(&bench, &table, json!({ "method": "logistic" }));
            let applied = apply(&bench, &table, &constants).join("table.csv");
            let interval = json!({ "a": "llr", "b": "a", "metric": "eer", "split": "test" });
            let metrics = report(&bench, "score.metrics", &applied, json!({ "by": "group" }));
            (text(constants), metrics, report(&bench, "score.bootstrap", &applied, interval))
        })
    });
    assert_eq!(results.next(), results.next());
}

#[test]
fn a_fit_without_a_group_is_the_fit_of_a_table_that_lacks_it() {
    let (bench, mut lines) = (Bench::new(), attacks(600));
    let table = table_of(&bench, &lines);
    let methods = ["rank", "logistic"];
    let without =
        methods.map(|method| json(fit(&bench, &table, json!({ "method": method, "without": ["x"] }))));
    let error = |without| bench.error("fuse.fit", json!({ "without": [without] }), &[("table", &table)]);
    assert_says(&error("W"), "`without` names `W`, but the table's groups are `X`, `Y`, `Z`, `real`");
    assert_says(&error("real"), "0 positives");

    lines.retain(|line| !line.contains(",X,"));
    let table = table_of(&bench, &lines);
    for (method, without) in methods.into_iter().zip(without) {
        let mut expected = json(fit(&bench, &table, json!({ "method": method })));
        expected["without"] = json!(["x"]);
        assert_eq!(without, expected);
    }
}

#[test]
fn a_group_is_measured_with_the_class_that_it_lacks() {
    let bench = Bench::new();
    let rows = "a,1,real,3\nb,1,,1\nc,0,X,2\nd,0,x,0\ne,0,Y,4\nf,1,both,5\ng,0,both,6\nh,,Y,9\n";
    let table = bench.file("t.csv", format!("id,label,group,s\n{rows}"));
    let groups = report(&bench, "score.metrics", &table, json!({ "by": "group" }))["groups"].take();
    assert_eq!(groups.as_object().unwrap().len(), 4);
    for (group, auroc) in [("X", 5.0 / 6.0), ("Y", 1.0 / 3.0), ("real", 0.5), ("both", 0.0)] {
        assert_near(&groups[group]["detectors"]["s"]["auroc"], auroc, 1e-12);
    }
    assert_eq!(report(&bench, "score.metrics", &table, json!({})).get("groups"), None);
}

#[test]
fn leaving_out_a_group_that_is_like_no_other_shows() {
    let bench = Bench::new();
    let with =
        json!({ "fit": "fit", "split": "test", "cost": { "prior": 0.5, "miss": 1, "false_alarm": 1 } });
    let found = report(&bench, "fuse.leave_out", &table_of(&bench, &attacks(3_000)), with.clone());
    assert_eq!((&found["count"], &found["skipped"]), (&json!(3), &json!(["real"])));
    assert_eq!(found["worst"]["group"], "X");
    let cost = |group: &str, fit: &str| found["groups"][group][fit]["act_dcf"].as_f64().unwrap();
    assert!(cost("X", "left_out") > 0.8 && cost("X", "seen") < 0.6 && cost("Y", "left_out") < 0.5, "{found}");

    let ungrouped = bench.file("u.csv", "id,label,split,a\nw,1,fit,1\nx,0,fit,0\ny,1,test,1\nz,0,test,0\n");
    assert_eq!(report(&bench, "fuse.leave_out", &ungrouped, with)["count"], 0);
}

#[test]
fn a_group_that_is_always_hard_does_not_hide_the_largest_rise() {
    let (bench, mut lines) = (Bench::new(), attacks(3_000));
    lines.extend((0..30).map(|row| format!("h{row},0,Hard,test,9,9\n")));
    let with =
        json!({ "fit": "fit", "split": "test", "cost": { "prior": 0.5, "miss": 1, "false_alarm": 1 } });
    let found = report(&bench, "fuse.leave_out", &table_of(&bench, &lines), with);
    assert_eq!([&found["worst"]["group"], &found["hardest"]["group"]], ["X", "Hard"], "{found}");
    let cost = |fit: &str| found["groups"]["X"][fit]["act_dcf"].as_f64().unwrap();
    assert_near(&found["worst"]["rise"], cost("left_out") - cost("seen"), 1e-12);
}

#[test]
fn a_sweep_gives_a_logistic_winner_the_constants_of_its_fit_and_never_sees_what_is_left_out() {
    let (bench, mut lines) = (Bench::new(), attacks(3_000));
    let cost = json!({ "prior": 0.7, "miss": 1, "false_alarm": 2 });
    let sweep = |table: &Path, candidate: Value, without: &[&str]| {
        let with = json!({
            "split": "fit", "baseline": "a", "candidates": { "it": candidate }, "without": without,
            "costs": { "c": cost }, "objective": { "split": "select", "cost": "c" },
        });
        bench.run("fuse.sweep", with, &[("table", table)]).unwrap()
    };
    let table = table_of(&bench, &lines);
    let out = sweep(&table, json!({ "method": "logistic", "without": ["Y"] }), &[]);
    let with = json!({ "method": "logistic", "split": "fit", "cost": cost, "without": ["Y"] });
    assert_eq!(text(out.join("constants.json")), text(fit(&bench, &table, with)));
    let applied = apply(&bench, &table, &out.join("constants.json")).join("table.csv");
    let measured =
        report(&bench, "score.metrics", &applied, json!({ "split": "select", "costs": { "c": cost } }));
    let chosen = json(out.join("report.json"));
    assert_eq!(chosen["candidates"][1]["min_dcf"]["select"], measured["detectors"]["llr"]["min_dcf"]);

    let without = text(sweep(&table, json!({ "method": "logistic" }), &["X"]).join("report.json"));
    lines.retain(|line| !line.contains(",X,"));
    let lacking = sweep(&table_of(&bench, &lines), json!({ "method": "logistic" }), &[]);
    assert_eq!(without, text(lacking.join("report.json")));
}

#[test]
fn a_fit_records_what_it_inverts_and_refuses_what_cannot_work() {
    let bench = Bench::new();
    let table = bench.file("t.csv", "id,label,a\nw,1,0\nx,1,1\ny,0,2\nz,0,3\n");
    let constants = json(fit(&bench, &table, json!({ "method": "logistic" })));
    assert_eq!((&constants["inverted"], &constants["separable"]), (&json!(["a"]), &json!(true)));
    for (with, message) in [
        (json!({ "method": "logistic", "weights": { "a": 1 } }), "only for `method = \"rank\"`"),
        (
            json!({ "cost": { "prior": 0.5, "miss": 1, "false_alarm": 1 } }),
            "only for `method = \"logistic\"`",
        ),
        (
            json!({ "method": "logistic", "cost": { "prior": 1, "miss": 1, "false_alarm": 1 } }),
            "between 0 and 1",
        ),
        (json!({ "method": "logistic", "detectors": [] }), "at least one"),
        (json!({ "without": ["X"] }), "no `group` column"),
    ] {
        assert_says(&bench.error("fuse.fit", with, &[("table", &table)]), message);
    }
    let huge = bench.file("h.csv", "id,label,a\nx,1,1e300\ny,0,-1e300\n");
    assert_says(&bench.error("fuse.fit", json!({ "method": "logistic" }), &[("table", &huge)]), "too large");
}

#[test]
fn a_detector_named_llr_is_kept_and_an_earlier_fusions_llr_is_not() {
    let bench = Bench::new();
    let table = table_of(&bench, &attacks(60));
    let logistic = fit(&bench, &table, json!({ "method": "logistic" }));
    let once = apply(&bench, &table, &logistic).join("table.csv");
    let twice = apply(&bench, &once, &fit(&bench, &once, json!({}))).join("table.csv");
    assert!(text(twice).starts_with("id,label,group,split,a,b,fused,suppressed,probability\n"));

    let named = bench.file("n.csv", text(&table).replacen(",b\n", ",llr\n", 1));
    let ranks = fit(&bench, &named, json!({}));
    assert_eq!(json(&ranks)["weights"]["llr"], 0.5);
    let measured =
        report(&bench, "score.metrics", &apply(&bench, &named, &ranks).join("table.csv"), json!({}));
    assert_eq!(measured["detectors"]["llr"].get("cllr"), None);
    assert_says(&bench.error("fuse.fit", json!({ "method": "logistic" }), &[("table", &named)]), "rename");
}

#[test]
fn a_live_scorer_gives_the_bits_of_the_table_and_terms_that_add_up() {
    let (bench, mut lines) = (Bench::new(), attacks(200));
    lines.push("gap,,X,test,,0.5\n".into());
    let table = table_of(&bench, &lines);
    let suppress = json!({ "detector": "b", "below": 1, "base_above": 0.3, "factor": 0.5 });
    for with in [json!({ "method": "logistic" }), json!({}), json!({ "suppress": suppress })] {
        let constants = fit(&bench, &table, with);
        let applied = Table::read(&apply(&bench, &table, &constants).join("table.csv")).unwrap();
        let (scorer, of) = (Scorer::new(text(&constants).as_bytes()).unwrap(), &applied.detectors);
        for row in 0..applied.len() {
            let request = json!({ "scores": { "B": of["b"][row], "a": of["a"][row], "other": 1 } });
            let answer: Value =
                serde_json::from_slice(&scorer.answer(request.to_string().as_bytes()).unwrap()).unwrap();
            assert_eq!(
                (&answer["fused"], &answer["probability"]),
                (&json!(of["fused"][row]), &json!(of["probability"][row]))
            );
            assert_eq!(answer["suppressed"], applied.suppressed.as_ref().unwrap()[row]);
            let terms = answer["terms"].as_object().unwrap().values().chain(answer.get("offset"));
            let sum: f64 = terms.map(|term| term.as_f64().unwrap()).sum();
            assert_eq!(answer["fused"], if answer["suppressed"] == true { sum * 0.5 } else { sum });
            assert_eq!(answer["missing"] == json!(["a"]), row == 200);
        }
    }
}
