use crate::digest;
use crate::testing::Bench;
use serde_json::{Value, json};
use std::path::PathBuf;

const FIX: &str = "diff --git a/src/q.sql b/src/q.sql\n--- a/src/q.sql\n+++ b/src/q.sql\n@@ -1,2 +1,2 @@\n keep\n--- old(x)\n+  new(x)\r\n";

fn plan(version: &str, backend: Value) -> Value {
    json!({ "schema_version": version, "backend": backend, "candidate_artifact_id": "p", "verifier": { "id": "judge" } })
}

fn strong() -> Value {
    plan("0.4", json!({ "required_added_substrings": ["new("], "required_removed_substrings": ["-- old("] }))
}

/// Each of `files` is an input, or a file of the input `candidate`.
fn verify_with(
    uses: &str,
    plan: &Value,
    patch: &str,
    with: Value,
    files: &[(&str, String)],
) -> Result<Value, String> {
    let (bench, mut inputs) = (Bench::new(), std::collections::BTreeSet::new());
    for (path, text) in [("plan", plan.to_string()), ("patch", patch.to_owned())].iter().chain(files) {
        bench.write(path, text);
        inputs.insert(path.split('/').next().unwrap().to_owned());
    }
    bench.run(uses, with, &inputs.iter().map(String::as_str).collect::<Vec<_>>())
}

fn verify(plan: &Value, patch: &str, with: Value, files: &[(&str, String)]) -> Result<Value, String> {
    verify_with("patch.verify@2", plan, patch, with, files)
}

fn categories(result: Result<Value, String>) -> Vec<String> {
    let result = result.unwrap();
    let mut found: Vec<String> = result["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|f| f["category"].as_str().unwrap().into())
        .collect();
    assert_eq!(result["status"] == "passed", found.is_empty());
    found.dedup();
    found
}

#[test]
fn json_is_digested_as_python_writes_it() {
    let text = r#"{ "é": "\u00e9\n\u001f", "b": [0.0, 0, -0, 1E-5, 0.0001, 1e16, 1e15, 1.50, 1e2, 123456789012345678901234567890], "a": null }"#;
    assert_eq!(
        digest::canonical(serde_json::from_str(text).unwrap()).unwrap(),
        r#"{"a":null,"b":[0.0,0,0,1e-05,0.0001,1e+16,1000000000000000.0,1.5,100.0,123456789012345678901234567890],"é":"é\n\u001f"}"#
    );
}

#[test]
#[ignore = "needs the published plan under PIPE_TEST_DATA"]
fn a_real_plan_has_its_published_digest() {
    let path = PathBuf::from(std::env::var_os("PIPE_TEST_DATA").expect("PIPE_TEST_DATA"))
        .join("data/patches/plan_v0.2.json");
    let expected = "sha256:50ce4d4079169b7a30986b5624a6831c113572b77081194216764a8caa098d11";
    assert_eq!(super::Plan::read(&path).unwrap().digest, expected);
    super::keys::check(&path).expect("each of its keys is known");
}

#[test]
fn each_version_keeps_its_meaning() {
    let judge = |plan: Value, patch: &str| categories(verify(&plan, patch, json!({}), &[]));
    assert!(judge(plan("0.2", json!({ "required_added_text": ["  new(x)"] })), FIX).is_empty());
    assert_eq!(judge(plan("0.2", json!({ "required_added_text": ["new(x)"] })), FIX), ["correctness"]);
    assert!(judge(plan("0.3", json!({ "required_added_substrings": ["new("] })), FIX).is_empty());
    for elsewhere in ["NEW(", "keep", "old", "q.sql"] {
        assert_eq!(
            judge(plan("0.3", json!({ "required_added_substrings": [elsewhere] })), FIX),
            ["correctness"]
        );
    }
    assert!(judge(strong(), FIX).is_empty());
    assert!(judge(strong(), &format!("\u{feff}{}", FIX.replace('\n', "\r\n"))).is_empty());
    // Only a newline ends a line.
    let split = FIX.replace("  new(x)", "a\rnew(x)\u{c}\u{2028}b");
    assert_eq!(judge(plan("0.2", json!({ "required_added_text": ["new(x)"] })), &split), ["correctness"]);
    let restored = verify(&strong(), &FIX.replace("new(x)", "new(x) -- old(x)"), json!({}), &[]).unwrap();
    assert_eq!((&restored["status"], restored["warnings"].as_array().unwrap().len()), (&json!("passed"), 1));
}

#[test]
fn a_wrong_plan_is_an_error_and_a_wrong_patch_a_rejection() {
    for (plan, message) in [
        (plan("0.5", json!({})), "`0.5`"),
        (
            plan("0.3", json!({ "required_added_text": ["a"], "required_added_substrings": ["a"] })),
            "no meaning",
        ),
        (plan("0.4", json!({ "required_added_substrings": ["a"] })), "required_removed_substrings"),
        (plan("0.3", json!({ "required_added_substrings": ["a", "a"] })), "repeats"),
        (plan("0.3", json!({ "required_added_substrings": [""] })), "one line"),
    ] {
        let error = verify(&plan, FIX, json!({}), &[]).unwrap_err();
        assert!(error.contains(message), "{error}");
    }
    let stray = format!("{FIX}words\n@@ -1 +1 @@\n-a\n+b\n");
    for patch in ["", "words", &FIX[..FIX.len() - 11], &stray] {
        assert_eq!(categories(verify(&strong(), patch, json!({}), &[])), ["correctness"], "{patch}");
    }
    let mut small = strong();
    small["backend"]["max_candidate_bytes"] = json!(10);
    assert_eq!(categories(verify(&small, FIX, json!({}), &[])), ["policy"]);
}

#[test]
fn paths_stay_in_scope() {
    let scope = |patch: &str, with| categories(verify(&strong(), patch, with, &[]));
    assert!(scope(FIX, json!({ "allowed_paths": ["*.sql"] })).is_empty());
    assert_eq!(scope(FIX, json!({ "allowed_paths": ["docs/*"] })), ["scope"]);
    assert_eq!(scope(FIX, json!({ "allowed_paths": ["*"], "forbidden_paths": ["src/*"] })), ["scope"]);
    for path in ["../q.sql", "/etc/q.sql", "src/../q.sql", ".git/config"] {
        assert_eq!(scope(&FIX.replace("src/q.sql", path), json!({})), ["scope"], "{path}");
    }
    let moved = format!(
        "{FIX}diff --git a/ci.yml b/src/ci.yml\nsimilarity index 100%\nrename from ci.yml\nrename to src/ci.yml\n"
    );
    // git applies these too.
    let plain = format!("{FIX}--- a/other\n+++ b/other\n@@ -1 +1 @@\n-a\n+b\n");
    let in_the_message =
        format!("From me\n\ndiff --git a/ci b/ci\nold mode 100644\nnew mode 100755\n---\n{FIX}");
    for patch in [moved, plain, in_the_message] {
        assert_eq!(scope(&patch, json!({ "allowed_paths": ["src/*"] })), ["scope"], "{patch}");
    }
}

#[test]
fn a_work_unit_must_be_the_bound_one() {
    let unit = r#"{"constraints":{"allowed_paths":["docs/*"]},"id":"u","provenance":{"source_revision":"r"},"version":1}"#;
    let mut plan = strong();
    plan["binding"] = json!({
        "work_unit_id": "u", "work_unit_version": 1, "source_revision": "r", "work_unit_digest": digest::of_bytes(unit.as_bytes()),
    });
    assert_eq!(
        categories(verify(&plan, FIX, json!({}), &[("work_unit", unit.replace(':', " : "))])),
        ["scope"]
    );
    assert!(
        verify(&plan, FIX, json!({}), &[("work_unit", unit.replace("docs", "src"))])
            .unwrap_err()
            .contains("work_unit_digest")
    );
}

#[test]
fn a_candidate_must_hold_what_its_manifest_says() {
    let mut plan = strong();
    (plan["backend"]["required_log_types"], plan["backend"]["max_log_bytes"]) = (json!(["stdout"]), json!(5));
    let judge = |place: &str, value: Value, log: &str| {
        let mut manifest = json!({
            "status": "succeeded", "worker": { "id": "w" },
            "produced_artifacts": [{ "id": "p", "locator": "p.diff", "digest": digest::of_bytes(FIX.as_bytes()) }],
            "logs": [{ "type": "stdout", "locator": "out", "digest": digest::of_bytes(log.as_bytes()) }],
        });
        *manifest.pointer_mut(place).unwrap() = value;
        let files = [
            ("candidate/result-manifest.json", manifest.to_string()),
            ("candidate/p.diff", FIX.into()),
            ("candidate/out", log.into()),
        ];
        categories(verify(&plan, FIX, json!({}), &files))
    };
    assert!(judge("/worker/id", json!("w"), "fine").is_empty());
    assert_eq!(judge("/worker/id", json!("w"), "too long"), ["policy"]);
    assert_eq!(judge("/worker/id", json!("judge"), ""), ["policy"]);
    assert_eq!(judge("/status", json!("failed"), ""), ["correctness"]);
    assert_eq!(judge("/logs/0/locator", json!("../plan"), ""), ["scope"]);
    for place in [
        "/logs/0/digest",
        "/logs/0/type",
        "/logs/0/locator",
        "/produced_artifacts/0/id",
        "/produced_artifacts/0/digest",
        "/worker",
    ] {
        assert_eq!(judge(place, json!("other"), ""), ["provenance"], "{place}");
    }
}

/// A plan, a work unit and a candidate that belong together.
struct Work {
    plan: Value,
    unit: Value,
    manifest: Value,
}

impl Work {
    fn for_unit(edit: impl FnOnce(&mut Value)) -> Self {
        let validators = ["result-manifest-schema", "independent-review"];
        let mut unit = json!({
            "schema_version": "0.2", "id": "job/one", "version": 1, "provenance": { "source_revision": "r1" },
            "validators": [
                { "id": validators[0], "required": true },
                { "id": validators[1], "required": true },
                { "id": "style", "required": false },
            ],
        });
        edit(&mut unit);
        let canonical = digest::canonical(serde_json::from_str(&unit.to_string()).unwrap()).unwrap();
        let unit_digest = digest::of_bytes(canonical.as_bytes());
        let mut plan = strong();
        plan["required_validator_ids"] = json!(validators);
        plan["binding"] = json!({
            "work_unit_id": "job/one", "work_unit_version": 1, "source_revision": "r1", "work_unit_digest": unit_digest,
        });
        let manifest = json!({
            "schema_version": "0.1", "id": "job/one/attempt-2", "work_unit_id": "job/one", "work_unit_version": 1,
            "attempt": 2, "worker": { "id": "w" }, "status": "succeeded",
            "started_at": "2020-01-01T00:00:00Z", "finished_at": "2020-01-01T00:00:01Z",
            "produced_artifacts": [{ "id": "p", "locator": "p.diff", "digest": digest::of_bytes(FIX.as_bytes()) }],
            "logs": [], "metrics": {}, "resources": {}, "self_report": {},
            "provenance": { "work_unit_digest": unit_digest, "source_revision": "r1" },
            "verification_request": { "expected_validator_ids": validators },
        });
        Self { plan, unit, manifest }
    }

    fn new() -> Self {
        Self::for_unit(|_| {})
    }

    fn files(&self) -> [(&'static str, String); 3] {
        [
            ("candidate/result-manifest.json", self.manifest.to_string()),
            ("candidate/p.diff", FIX.into()),
            ("work_unit", self.unit.to_string()),
        ]
    }

    fn verify(&self) -> Result<Value, String> {
        verify(&self.plan, FIX, json!({}), &self.files())
    }

    fn verification_result(&self) -> Result<Value, String> {
        verify(&self.plan, FIX, json!({ "format": "verification_result" }), &self.files())
    }
}

#[test]
fn a_candidate_made_for_other_work_is_rejected() {
    assert!(categories(Work::new().verify()).is_empty());
    for (place, other) in [
        ("/schema_version", json!("9.9")),
        ("/work_unit_id", json!("job/two")),
        ("/work_unit_version", json!(2)),
        ("/work_unit_version", json!(null)),
        ("/provenance/work_unit_digest", json!(digest::of_bytes(b""))),
        ("/provenance/source_revision", json!("r2")),
        ("/verification_request/expected_validator_ids", json!(["independent-review"])),
    ] {
        let mut work = Work::new();
        *work.manifest.pointer_mut(place).unwrap() = other;
        assert_eq!(categories(work.verify()), ["provenance"], "{place}");
        // Leaving the work unit out is no way round it.
        assert_eq!(
            categories(verify(&work.plan, FIX, json!({}), &work.files()[..2])),
            ["provenance"],
            "{place}"
        );
        let old = verify_with("patch.verify@1", &work.plan, FIX, json!({}), &work.files());
        assert!(categories(old).is_empty(), "version 1 keeps its answer");
    }
}

#[test]
fn a_plan_must_cover_its_work_unit() {
    let refused = |work: Work, message: &str| {
        let error = work.verify().unwrap_err();
        assert!(error.contains(message), "{error}");
    };
    refused(Work::for_unit(|unit| unit["validators"][2]["required"] = json!(true)), "validator `style`");
    refused(Work::for_unit(|unit| unit["validators"][2] = json!({ "id": "style" })), "validator `style`");
    refused(Work::for_unit(|unit| unit["schema_version"] = json!("0.3")), "\"0.3\"");
    for (place, value, message) in [
        ("/required_validator_ids", json!(null), "validator `result-manifest-schema`"),
        ("/required_validator_ids", json!("independent-review"), "list of texts"),
        ("/binding/source_revision", json!(null), "no `source_revision`"),
    ] {
        let mut work = Work::new();
        *work.plan.pointer_mut(place).unwrap() = value;
        refused(work, message);
    }
    let mut work = Work::new();
    work.plan["backend"]["type"] = json!("json_exact");
    refused(work, "json_exact");
    assert!(categories(Work::for_unit(|unit| unit["provenance"] = json!({})).verify()).is_empty());
}

#[test]
fn a_verification_result_passes_only_the_validators_that_ran() {
    let verdict = |work: &Work| {
        let result = work.verification_result().unwrap();
        let extension = &result["extensions"][super::EXTENSION];
        assert_eq!(extension["status"], result["status"]);
        assert_eq!(extension["recommendation"], result["decision_support"]["recommendation"]);
        let checks: Vec<&Value> =
            result["checks"].as_array().unwrap().iter().map(|it| &it["status"]).collect();
        json!([result["status"], result["decision_support"]["recommendation"], checks])
    };
    let mut work = Work::new();
    assert_eq!(verdict(&work), json!(["passed", "accept_candidate", ["passed", "passed"]]));
    work.plan["required_validator_ids"].as_array_mut().unwrap().push(json!("unit-tests"));
    work.manifest["verification_request"] = json!({});
    assert_eq!(
        verdict(&work),
        json!(["inconclusive", "insufficient_evidence", ["passed", "passed", "skipped"]])
    );
    assert!(work.verify().unwrap()["warnings"][0].as_str().unwrap().contains("`unit-tests`"));
    work.manifest["metrics"] = json!(null);
    assert_eq!(verdict(&work), json!(["failed", "reject_candidate", ["failed", "passed", "skipped"]]));
    assert_eq!(
        work.verification_result().unwrap()["findings"][0]["summary"],
        "the manifest has no `metrics`"
    );
    work.manifest["attempt"] = json!(0);
    assert!(work.verification_result().unwrap_err().contains("attempt"));
    let alone = verify(&work.plan, FIX, json!({ "format": "verification_result" }), &[]);
    assert!(alone.unwrap_err().contains("needs the input `work_unit`"));
}

#[test]
fn a_verification_result_names_what_it_judged() {
    let mut work = Work::new();
    work.manifest["status"] = json!("timeout");
    let (result, summary) = (work.verification_result().unwrap(), work.verify().unwrap());
    assert_eq!(result["extensions"][super::EXTENSION], summary);
    assert_eq!((&result["result_manifest_id"], &result["attempt"]), (&work.manifest["id"], &json!(2)));
    assert_eq!(result["findings"][0]["summary"], summary["findings"][0]["message"]);
    let provenance = &result["provenance"];
    assert_eq!(provenance["verifier_config_digest"], summary["plan_digest"]);
    assert_eq!(provenance["work_unit_digest"], work.plan["binding"]["work_unit_digest"]);
    work.manifest.sort_all_objects();
    assert_eq!(provenance["result_manifest_digest"], digest::of_bytes(work.manifest.to_string().as_bytes()));
}

#[test]
fn an_entry_that_names_a_folder_forbids_what_is_in_it() {
    let status = |uses: &str, with: &Value| {
        verify_with(uses, &strong(), FIX, with.clone(), &[]).unwrap()["status"].take()
    };
    for entry in ["src/", "src", "./src/*", "/src/*", "src//", "**/src", "s?c/", "./src/q.sql", ".", "/"] {
        let with = json!({ "forbidden_paths": [entry] });
        assert_eq!(status("patch.verify@2", &with), "failed", "{entry}");
        assert_eq!(status("patch.verify@1", &with), "passed", "version 1 keeps its answer for {entry}");
        assert_eq!(
            categories(Work::for_unit(|unit| unit["constraints"] = with).verify()),
            ["scope"],
            "{entry}"
        );
    }
    assert_eq!(status("patch.verify@2", &json!({ "forbidden_paths": ["sr", "src/q", "q.sql/"] })), "passed");
    for (entry, expected) in [("src/", "passed"), ("./src/*", "passed"), ("./", "passed"), ("src", "failed")]
    {
        assert_eq!(status("patch.verify@2", &json!({ "allowed_paths": [entry] })), expected, "{entry}");
    }
    for entry in ["", "../src"] {
        let with = json!({ "forbidden_paths": [entry] });
        assert!(verify(&strong(), FIX, with.clone(), &[]).unwrap_err().contains("can match no path"));
        assert!(
            Work::for_unit(|unit| unit["constraints"] = with)
                .verify()
                .unwrap_err()
                .contains("can match no path")
        );
    }
}

#[test]
fn a_misspelt_key_of_a_plan_is_an_error() {
    for (table, key, message) in [
        ("/backend", "required_removed_substring", "`backend.required_removed_substring` is not known"),
        ("/verifier", "ID", "`verifier.ID` is not known"),
        ("", "bindings", "`bindings` is not known"),
    ] {
        let mut plan = strong();
        plan.pointer_mut(table).unwrap()[key] = json!(["x"]);
        let error = verify(&plan, FIX, json!({}), &[]).unwrap_err();
        assert!(error.contains(message), "{error}");
        let old = verify_with("patch.verify@1", &plan, FIX, json!({}), &[]);
        assert!(categories(old).is_empty(), "version 1 keeps its answer");
    }
}
