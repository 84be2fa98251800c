use super::*;
use serde_json::json;

#[test]
#[ignore = "needs the ASVspoof scores under PIPE_TEST_DATA"]
fn six_published_detectors_give_the_figures_of_scikit_learn() {
    let scores =
        PathBuf::from(std::env::var_os("PIPE_TEST_DATA").expect("PIPE_TEST_DATA")).join("data/scores");
    let expected = json(scores.join("expected.json"));
    let (bench, fusion) = (Bench::new(), &expected["fusion"]);
    let step =
        |name, with, table: &Path| bench.run(name, with, &[("table", &table.join("table.csv"))]).unwrap();
    let measure = |table: &Path, split: Option<&str>| {
        let with = json!({ "split": split, "costs": { "c": expected["cost"] } });
        json(step("score.metrics", with, table).join("report.json"))["detectors"].take()
    };
    let assert_metrics = |found: &Value, expected: &Value| {
        for (name, value) in expected.as_object().unwrap() {
            let found = if name == "min_dcf" { &found[name]["c"] } else { &found[name] };
            assert_near(found, value.as_f64().unwrap(), 1e-9);
        }
    };

    let with = json!({ "columns": ["id", "group", "label", "score"], "positive": "bonafide", "negate": ["ocsoftmax"] });
    let joined = bench.run("score.table", with, &[("scores", &scores)]).unwrap();
    assert_eq!(json(joined.join("report.json"))["warnings"], json!([]));
    let all = measure(&joined, None);
    expected["all_rows"]
        .as_object()
        .unwrap()
        .iter()
        .for_each(|(name, metrics)| assert_metrics(&all[name], metrics));

    let split = step("score.split", json!({ "salt": fusion["salt"], "shares": fusion["shares"] }), &joined);
    let with = json!({ "split": "fit", "weights": fusion["weights"], "prior": fusion["prior"] });
    let constants = step("fuse.fit", with, &split).join("constants.json");
    assert_eq!(json(&constants)["references"]["ocsoftmax"].as_array().unwrap().len(), fusion["fit_rows"]);
    let applied = bench
        .run("fuse.apply", json!({}), &[("table", &split.join("table.csv")), ("constants", &constants)])
        .unwrap();
    let test = measure(&applied, Some("test"));
    assert_metrics(&test["fused"], &fusion["test"]);
    assert_metrics(&test["rawgat_mul"], &fusion["test_rawgat_mul_alone"]);
    let table = Table::read(&applied.join("table.csv")).unwrap();
    for row in fusion["rows"].as_array().unwrap() {
        let at = table.ids.iter().position(|id| id == row["id"]).unwrap();
        assert_eq!(table.detectors["fused"][at], row["fused"]);
        assert_near(&row["probability"], table.detectors["probability"][at], 1e-6);
    }
}

#[test]
#[ignore = "needs the ASVspoof scores and reference/golden under PIPE_TEST_DATA"]
fn logistic_fusion_gives_the_golden_weights_and_figures() {
    let shared = PathBuf::from(std::env::var_os("PIPE_TEST_DATA").expect("PIPE_TEST_DATA"));
    let (bench, golden) = (Bench::new(), json(shared.join("reference/golden/calibration.json")));
    let with = json!({ "columns": ["id", "group", "label", "score"], "positive": golden["positive"], "negate": golden["negate"] });
    let joined = bench.run("score.table", with, &[("scores", &shared.join("data/scores"))]).unwrap();
    let with = json!({ "salt": golden["salt"], "shares": golden["shares"] });
    let table =
        bench.run("score.split", with, &[("table", &joined.join("table.csv"))]).unwrap().join("table.csv");
    let fuse = |without: &[&str]| {
        let with =
            json!({ "method": "logistic", "split": "fit", "cost": golden["cost"], "without": without });
        let constants = bench.run("fuse.fit", with, &[("table", &table)]).unwrap().join("constants.json");
        let applied = bench.run("fuse.apply", json!({}), &[("table", &table), ("constants", &constants)]);
        let applied = applied.unwrap().join("table.csv");
        let with = json!({ "split": "test", "by": "group", "costs": { "c": golden["cost"] } });
        let report = bench.run("score.metrics", with, &[("table", &applied)]).unwrap().join("report.json");
        (json(constants), Table::read(&applied).unwrap(), json(report))
    };
    let assert_all = |found: &Value, expected: &Value| {
        for (name, value) in expected.as_object().unwrap() {
            assert_near(found[name].get("c").unwrap_or(&found[name]), value.as_f64().unwrap(), 1e-6);
        }
    };

    let (constants, applied, report) = fuse(&[]);
    assert_all(&constants["weights"], &golden["weights"]);
    assert_near(&constants["offset"], golden["offset"].as_f64().unwrap(), 1e-6);
    assert_eq!(constants["inverted"], json!([]));
    assert_all(&report["detectors"]["llr"], &golden["test"]);
    for (id, llr) in golden["rows"].as_object().unwrap() {
        assert_near(llr, applied.detectors["llr"][applied.ids.iter().position(|it| it == id).unwrap()], 1e-6);
    }
    let with = json!({ "fit": "fit", "split": "test", "cost": golden["cost"] });
    let each = json(bench.run("fuse.leave_out", with, &[("table", &table)]).unwrap().join("report.json"));
    for (group, expected) in golden["groups"].as_object().unwrap() {
        assert_all(&report["groups"][group]["detectors"]["llr"], expected);
        assert_all(&each["groups"][group]["seen"], expected);
        assert_all(&each["groups"][group]["left_out"], &golden["left_out"][group]);
    }
    assert_all(&fuse(&["A17"]).2["groups"]["A17"]["detectors"]["llr"], &golden["left_out"]["A17"]);
}
