use super::rate::Rate;
use crate::digest;
use crate::testing::Bench;
use serde_json::{Value, json};

/// Each member's outcome, and the status that the plan gave it.
const MEMBERS: [(&str, &str); 7] = [
    ("resolved", "passed"),
    ("resolved", "failed"),
    ("unresolved", "passed"),
    ("regressed", "failed"),
    ("flaky", "passed"),
    ("not_applied", "failed"),
    ("no_report", "failed"),
];
const ALL: [usize; 7] = [0, 1, 2, 3, 4, 5, 6];

fn bench() -> Bench {
    let bench = Bench::new();
    for (n, (outcome, status)) in MEMBERS.into_iter().enumerate() {
        let patch = digest::of_bytes(n.to_string().as_bytes());
        bench.write(&format!("patches/{n}.patch"), n.to_string());
        let grade = json!({ "outcome": outcome, "reason": "", "patch_digest": patch, "source_digest": "s" });
        bench.write(&format!("grades/n={n}/result.json"), grade.to_string());
        let mut verified = json!({ "status": status, "patch_digest": patch, "plan_digest": "plan" });
        if n % 2 == 0 {
            verified = json!({ "status": status, "extensions": { crate::verify::EXTENSION: verified } });
        }
        bench.write(&format!("verified/n={n}/result.json"), verified.to_string());
    }
    bench
}

/// With no `size`, it is given `patches`.
fn cohort(bench: &Bench, with: Value, grades: &[usize], verified: &[usize]) -> Result<Value, String> {
    let mut inputs: Vec<String> = grades.iter().map(|n| format!("grades/n={n}/result.json")).collect();
    inputs.extend(verified.iter().map(|n| format!("verified/n={n}/result.json")));
    inputs.extend(with["size"].is_null().then(|| "patches".to_owned()));
    bench.run("patch.cohort@1", with, &inputs.iter().map(String::as_str).collect::<Vec<_>>())
}

#[test]
fn every_outcome_counts_and_verifications_pair_by_patch() {
    let result = cohort(&bench(), json!({}), &ALL, &[6, 5, 4, 3, 2, 1, 0]).unwrap();
    let share = |name: &str| json!([result[name]["count"], result[name]["total"]]);
    assert_eq!(
        ["resolved", "false_accepts", "false_rejects"].map(share),
        [json!([2, 7]), json!([2, 5]), json!([1, 2])]
    );
    assert_eq!(
        result["outcomes"],
        json!({ "resolved": 2, "unresolved": 1, "regressed": 1, "flaky": 1, "not_applied": 1, "no_report": 1 })
    );
    assert_eq!(
        (&result["members"][2]["name"], &result["members"][2]["accepted"]),
        (&json!("n=2"), &json!(true))
    );
    assert_eq!(result["plan_digests"], json!(["plan"]));
    assert!(cohort(&bench(), json!({ "size": 7 }), &ALL, &[]).unwrap().get("false_accepts").is_none());
}

#[test]
fn no_member_is_dropped_or_counted_twice_in_silence() {
    let bench = bench();
    let refused = |with: Value, grades: &[usize], verified: &[usize], message: &str| {
        let error = cohort(&bench, with, grades, verified).unwrap_err();
        assert!(error.contains(message), "{error}");
    };
    refused(json!({}), &ALL[..6], &[], "6.patch` in `patches` has no grade");
    refused(json!({ "size": 7 }), &ALL[..6], &[], "gathers 6");
    refused(json!({ "size": 2 }), &[0, 0], &[], "the same patch of the same source");
    refused(json!({ "allow_duplicates": true }), &[0, 0, 1, 2, 3, 4, 5, 6], &[], "not in `patches`");
    refused(json!({}), &[], &[], "no cell");
    refused(json!({}), &ALL, &ALL[1..], "`n=0` is not in `verified`");
    refused(json!({ "size": 1 }), &[0], &[0, 0], "in `verified` has no grade");
    let twice = cohort(&bench, json!({ "size": 2, "allow_duplicates": true }), &[0, 0], &[]).unwrap();
    assert_eq!((&twice["resolved"]["total"], &twice["duplicates"]), (&json!(2), &json!(1)));
    assert!(
        bench
            .run("patch.cohort@1", json!({}), &["grades/n=0/result.json"])
            .unwrap_err()
            .contains("`with.size`")
    );

    bench.write("grades/n=0/result.json", r#"{"outcome": "resolved", "reason": ""}"#);
    refused(json!({ "size": 2 }), &[0, 0], &[], "the same grade");
    refused(json!({}), &ALL, &[], "the input `applied`");
    bench.write("grades/n=0/result.json", r#"{"outcome": "passed", "reason": ""}"#);
    refused(json!({}), &ALL, &[], "not a `result` of `patch.grade`");
}

#[test]
fn wilsons_interval_ends_where_the_score_test_rejects() {
    for total in 1..40 {
        for count in 0..=total {
            let rate = json!(Rate::of((0..total).map(|n| n < count)));
            let [share, low, high] = ["rate", "low", "high"].map(|name| rate[name].as_f64().unwrap());
            assert!(0.0 <= low && low <= share && share <= high && high <= 1.0 && low < high, "{rate}");
            for end in [low, high] {
                // The 95% point of chi-squared with one degree of freedom.
                let gap =
                    (share - end).powi(2) * f64::from(total) - 3.841_458_820_694_124 * end * (1.0 - end);
                assert!(gap.abs() < 1e-12, "{rate}");
            }
        }
    }
    assert_eq!(
        json!(Rate::of(std::iter::empty())),
        json!({ "count": 0, "total": 0, "rate": null, "low": 0.0, "high": 1.0 })
    );
}

#[test]
fn patches_that_give_the_same_tree_are_duplicates() {
    let fix = "diff --git a/m b/m\nindex 1..2 100644\n--- a/m\n+++ b/m\n@@ -1 +1 @@\n-a\n+b\n";
    let grade = |patch: &str| {
        let bench = Bench::new();
        bench.write("source/m", "a\n");
        bench.write("patch", patch);
        let applied = bench.run("patch.apply@2", json!({ "on_conflict": "report" }), &["source", "patch"]);
        bench.write("applied", applied.unwrap().to_string());
        bench.shell("rm result.json");
        bench.write("before", r#"<testsuite><testcase name="t"><failure/></testcase></testsuite>"#);
        bench.write("after", r#"<testsuite><testcase name="t"/></testsuite>"#);
        bench.run("patch.grade@1", json!({}), &["before", "after", "applied"]).unwrap()
    };
    let duplicates = |first: &str, second: &str| {
        let bench = Bench::new();
        bench.write("grades/n=0/result.json", grade(first).to_string());
        bench.write("grades/n=1/result.json", grade(second).to_string());
        cohort(&bench, json!({ "size": 2, "allow_duplicates": true }), &[0, 1], &[]).unwrap()["duplicates"]
            .take()
    };
    for copy in [fix.replace('\n', "\r\n"), format!("Try 2\n{fix}"), fix.replace("index 1..2 100644\n", "")] {
        assert_eq!(duplicates(fix, &copy), 1, "{copy}");
    }
    assert_eq!(duplicates(fix, &fix.replace("+b\n", "+c\n")), 0);
    assert_eq!(duplicates(fix, &fix.replace("index 1..2 100644", "old mode 100644\nnew mode 100755")), 0);
    // Both leave the source as it is, but only because neither applies.
    assert_eq!(duplicates("no patch", "nor this"), 0);
}
