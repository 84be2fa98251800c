//! `score.bootstrap`.

use super::*;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::json;

fn interval(bench: &Bench, table: &Path, with: Value) -> [f64; 3] {
    let report = json(bench.run("score.bootstrap", with, &[("table", table)]).unwrap().join("report.json"));
    ["low", "mean", "high"].map(|name| report[name].as_f64().unwrap())
}

/// The positives are one group. `a` is wrong on all of two in ten groups of negatives, and `b` is never wrong.
fn clustered(bench: &Bench, groups: usize) -> PathBuf {
    let positives = (0..100).map(|row| format!("p{row},1,real,1,1\n"));
    let negatives = (0..1_000)
        .map(|row| format!("n{row},0,g{},{},-1\n", row % groups, if row % 10 < 2 { 2 } else { -1 }));
    bench.file("t.csv", format!("id,label,group,a,b\n{}", positives.chain(negatives).collect::<String>()))
}

#[test]
fn rows_and_groups_give_the_binomial_intervals() {
    let bench = Bench::new();
    let table = clustered(&bench, 10);
    let of = |by| interval(&bench, &table, json!({ "a": "b", "b": "a", "metric": "auroc", "by": by }));
    let margin = 1.96 * (0.2 * 0.8 / 1_000f64).sqrt();
    for (found, expected) in of("id").into_iter().zip([0.2 - margin, 0.2, 0.2 + margin]) {
        assert_near(&json!(found), expected, 0.003);
    }
    // Of ten groups drawn, none is wrong 10.7% of the time, and over four 3.3% of the time.
    for (found, expected) in of("group").into_iter().zip([0.0, 0.2, 0.5]) {
        assert_near(&json!(found), expected, 1e-9);
    }
}

#[test]
fn the_difference_is_paired_and_is_that_of_score_metrics() {
    let (bench, mut random) = (Bench::new(), ChaCha8Rng::seed_from_u64(8));
    let mut line = |row: i32| {
        let mut score = |gap: i32| f64::from(random.random_range(-8..4) + gap * (row % 2)) / 2.0;
        let (llr, b) = (score(5), score(3));
        format!("r{row},{},g{},{llr},{b},{}\n", row % 2, row % 7, 3.0 * llr)
    };
    let table = bench.file(
        "t.csv",
        format!("id,label,group,llr,b,thrice\n{}", (0..200).map(&mut line).collect::<String>()),
    );
    let cost = json!({ "prior": 0.3, "miss": 1, "false_alarm": 2 });
    let metrics =
        bench.run("score.metrics", json!({ "costs": { "c": cost } }), &[("table", &table)]).unwrap();
    let measured = &json(metrics.join("report.json"))["detectors"]["llr"];
    for metric in ["auroc", "auprc", "eer", "min_dcf", "act_dcf", "cllr", "min_cllr"] {
        let cost = metric.ends_with("dcf").then_some(&cost);
        let with = |a, b| json!({ "a": a, "b": b, "metric": metric, "cost": cost, "by": "group" });
        let report =
            bench.run("score.bootstrap", with("llr", "b"), &[("table", &table)]).unwrap().join("report.json");
        assert_eq!(&json(report)["a"], measured[metric].get("c").unwrap_or(&measured[metric]));
        let ([low, mean, high], turned) =
            (interval(&bench, &table, with("llr", "b")), interval(&bench, &table, with("b", "llr")));
        assert!(low < high, "{metric}");
        turned.iter().zip([-high, -mean, -low]).for_each(|(found, it)| assert_near(&json!(found), it, 1e-9));
    }
    assert_eq!(interval(&bench, &table, json!({ "a": "llr", "b": "thrice", "metric": "eer" })), [0.0; 3]);
}

#[test]
fn a_second_table_is_joined_by_id() {
    let bench = Bench::new();
    let table = bench.file("t.csv", "id,label,s,t\nw,1,3,1\nx,1,2,4\ny,0,1,2\nz,0,2.5,0\n");
    let other = bench.file("o.csv", "id,label,s\nz,0,0\ny,0,2\nx,1,4\nw,1,1\n");
    let with = |b| json!({ "a": "s", "b": b, "metric": "auroc" });
    let run =
        |b, inputs: &[_]| text(bench.run("score.bootstrap", with(b), inputs).unwrap().join("report.json"));
    assert_eq!(run("s", &[("table", &*table), ("table_b", &other)]), run("t", &[("table", &table)]));
    let other = bench.file("o.csv", text(&other).replace("y,0", "y,1"));
    let error = bench.error("score.bootstrap", with("s"), &[("table", &table), ("table_b", &other)]);
    assert_says(&error, "give `y` different labels");
}

#[test]
fn too_few_groups_and_dropped_rows_give_no_interval() {
    let bench = Bench::new();
    let error = |table: &Path, with| bench.error("score.bootstrap", with, &[("table", table)]);
    let with = json!({ "a": "a", "b": "b", "metric": "eer", "by": "group" });
    assert_says(&error(&clustered(&bench, 4), with.clone()), "needs 5 or more to draw from, but there are 4");
    let kept = text(clustered(&bench, 10)).replace(",2,-1\n", ",,-1\n");
    assert_says(&error(&bench.file("t.csv", kept), with.clone()), "200 of 1000 negatives lack a score");
    let table = bench.file("t.csv", "id,label,a,b\nx,1,1,1\ny,1,2,2\n");
    assert_says(&error(&table, with), "two negatives or more");
    assert_says(&error(&table, json!({ "a": "a", "b": "b", "metric": "min_dcf" })), "needs `cost");
}
