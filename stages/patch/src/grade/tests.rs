use crate::testing::Bench;
use serde_json::{Value, json};

fn suite(cases: &str) -> String {
    format!(
        r#"<?xml version="1.0" encoding="utf-8"?><testsuites><testsuite name="pytest">{cases}</testsuite></testsuites>"#
    )
}

/// A report from words such as `a:failure b`, in which a test with no child passes.
fn report(tests: &str) -> String {
    let case = |test: &str| {
        let (name, child) = test.split_once(':').unwrap_or((test, "system-out"));
        format!(r#"<testcase classname="t" name="{name}"><{child}/></testcase>"#)
    };
    suite(&tests.split_whitespace().map(case).collect::<String>())
}

fn grade<B: AsRef<[u8]>>(before: &[B], after: &[B], with: Value) -> Value {
    let (bench, mut inputs) = (Bench::new(), Vec::new());
    for (name, reports) in [("before", before), ("after", after)] {
        for (repeat, report) in reports.iter().enumerate() {
            inputs.push(format!("{name}/{repeat}"));
            bench.write(&inputs[inputs.len() - 1], report);
        }
    }
    bench.run("patch.grade@1", with, &inputs.iter().map(String::as_str).collect::<Vec<_>>()).unwrap()
}

/// A `|` parts the repeats.
fn outcome(before: &str, after: &str, with: Value) -> Value {
    let runs = |text: &str| text.split('|').map(report).collect::<Vec<_>>();
    grade(&runs(before), &runs(after), with)["outcome"].clone()
}

/// Each test's name, and its status in this report.
fn statuses(report: &str) -> Value {
    let result = grade(&[report], &[report], json!({}));
    let tests = result["tests"].as_array().unwrap().iter();
    tests.map(|test| (test["name"].as_str().unwrap(), test["after"].clone())).collect()
}

#[test]
fn the_lists_default_to_what_failed_and_passed_before() {
    for (before, after, expected) in [
        ("a:failure b", "a b", "resolved"),
        ("a:error b c:skipped", "a b c:skipped", "resolved"),
        ("a:failure b", "a:failure b", "unresolved"),
        ("a:failure b", "a:skipped b", "unresolved"),
        ("a:failure b", "b", "unresolved"),
        ("a:failure b", "a b:error", "regressed"),
        ("a:failure b", "a b:skipped", "regressed"),
        ("a:failure b", "a", "regressed"),
        ("a:failure b", "a:failure b:failure", "regressed"),
        ("a b", "a b", "unresolved"),
        ("a:skipped b", "a b c", "unresolved"),
        // Tests with one name.
        ("a:failure a", "a a", "resolved"),
        ("a:failure a", "a:failure a", "unresolved"),
        ("a:failure a", "a", "unresolved"),
        ("a:failure a:error", "a", "resolved"),
        // Repeats.
        ("a:failure b | a:error b", "a b | a b", "resolved"),
        ("a:failure b", "a b | a:failure b", "flaky"),
        ("a:failure b", "a b | a", "flaky"),
        ("a:failure b", "a:flakyFailure b", "flaky"),
        ("a:failure b | a b", "a b", "flaky"),
        ("a:failure b:failure | a:failure b", "a b:failure", "flaky"),
        ("a:failure b", "a:failure b | a:failure b:failure", "unresolved"),
        ("a:failure b", "a b:failure | a:failure b:failure", "regressed"),
        ("a:failure b", "a b | ", "no_report"),
    ] {
        assert_eq!(outcome(before, after, json!({})), expected, "{before} to {after}");
    }
}

#[test]
fn lists_cannot_make_a_fix_out_of_nothing() {
    let (before, after) = ("a:failure b c:failure", "a b c:failure");
    for (with, expected) in [
        (json!({ "fail_to_pass": ["a"] }), "resolved"),
        (json!({ "fail_to_pass": [] }), "unresolved"),
        (json!({ "fail_to_pass": ["b"] }), "unresolved"),
        (json!({ "fail_to_pass": ["a", "misspelt"] }), "unresolved"),
        (json!({ "fail_to_pass": ["a"], "pass_to_pass": ["misspelt"] }), "regressed"),
        (json!({ "fail_to_pass": ["a"], "repeats": 2 }), "no_report"),
    ] {
        assert_eq!(outcome(before, after, with.clone()), expected, "{with}");
    }
    assert_eq!(outcome("a:failure | a", "a", json!({ "fail_to_pass": ["a"] })), "flaky");
    let both = json!({ "fail_to_pass": ["a"], "pass_to_pass": ["a"] });
    assert!(Bench::new().run("patch.grade@1", both, &[]).unwrap_err().contains("list it once"));

    let result = grade(&[report("a:failure b")], &[report("a b:failure")], json!({ "pass_to_pass": [] }));
    assert_eq!(result["warnings"], json!(["`t::b` no longer passes, and is in neither list"]));
    assert_eq!(result["fail_to_pass"], json!({ "passed": 1, "total": 1 }));
    assert_eq!(
        result["tests"],
        json!([
            { "name": "t::a", "list": "fail_to_pass", "before": "failed", "after": "passed", "change": "fixed" },
            { "name": "t::b", "list": "unlisted", "before": "passed", "after": "failed", "change": "broken" },
        ])
    );
}

#[test]
fn a_list_takes_each_runners_spelling() {
    for (class, name, entry) in [
        ("tests.test_a", "test_x[1]", "tests/test_a.py::test_x[1]"),
        ("tests.test_a.TestK", "test_x[a::b/c.py&lt;]", "./tests/test_a.py::TestK::test_x[a::b/c.py<]"),
        ("tests.test_a", "test_x[1]", "tests.test_a::test_x[1]"),
        ("app.tests.Case", "test_x", "test_x (app.tests.Case)"),
        ("org.lab.SumTest", "adds", "org.lab.SumTest#adds"),
        ("Sum", "Adds", "Sum.Adds"),
        ("crate", "tests::adds", "tests::adds"),
    ] {
        let run = |child: &str| {
            suite(&format!(r#"<testcase classname="{class}" name="{name}">{child}</testcase>"#))
        };
        let result = grade(&[run("<failure/>")], &[run("")], json!({ "fail_to_pass": [entry] }));
        assert_eq!(result["outcome"], "resolved", "{entry}: {result}");
    }
    // A bare name means every test that has it.
    let before = report("a:failure");
    let after = suite(r#"<testcase classname="planted" name="a"/>"#);
    assert_eq!(grade(&[before], &[after], json!({ "fail_to_pass": ["a"] }))["outcome"], "unresolved");
}

#[test]
fn each_runners_report_is_read() {
    let pytest = suite(
        r#"<testcase classname="" name="tests.test_b"><error message="collection failure">ImportError</error></testcase>
        <testcase classname="" name="tests.test_c"><skipped message="collection skipped">no module</skipped></testcase>
        <testcase classname="a" name="xfail"><skipped type="pytest.xfail" message="" /></testcase>
        <testcase classname="a" name="teardown"><error message="failed on teardown with &quot;E&quot;"/></testcase>
        <testcase classname="a" name="loud"><properties><property name="error" value="1"/></properties>
        <system-out><![CDATA[<failure/>]]> &lt;failure/&gt; &#27;[0m</system-out></testcase>"#,
    );
    assert_eq!(
        statuses(&pytest),
        json!({ "tests.test_b": "error", "a::xfail": "skipped", "a::teardown": "error", "a::loud": "passed" })
    );
    let node = r#"<testsuites><testsuite name="outer" failures="1"><testsuite name="inner" failures="0">
        <testcase name="works" classname="test"/></testsuite>
        <testcase name="works" classname="test" failure="1"><failure type="testCodeFailure"/></testcase></testsuite>
        <testcase name="top" classname="test"/><!-- tests 3 --></testsuites>"#;
    assert_eq!(
        statuses(node),
        json!({ "outer.inner::works": "passed", "outer::works": "failed", "test::top": "passed" })
    );
    let google = r#"<testsuites><testsuite name="S"><testcase name="A" status="run" result="completed" classname="S"/>
        <testcase name="DISABLED_B" status="notrun" result="suppressed" classname="S"/>
        <testcase name="C" status="run" result="skipped" classname="S"/>
        <testcase name="D" status="fail" classname="S"/></testsuite></testsuites>"#;
    assert_eq!(
        statuses(google),
        json!({ "S::A": "passed", "S::DISABLED_B": "skipped", "S::C": "skipped", "S::D": "failed" })
    );
    let surefire = r#"<testsuite name="T" failures="1"><testcase name="a" classname="T"><flakyError/></testcase>
        <testcase name="b" classname="T"><failure/><rerunFailure/></testcase></testsuite>"#;
    assert_eq!(statuses(surefire), json!({ "T::a": "flaky", "T::b": "failed" }));
}

#[test]
fn a_module_that_was_not_collected_fails_for_its_tests() {
    let lost = r#"<testcase classname="" name="t"><error message="collection failure"/></testcase>"#;
    let skipped = r#"<testcase classname="" name="t"><skipped message="collection skipped"/></testcase>"#;
    let other = |child: &str| format!(r#"<testcase classname="tu" name="o">{child}</testcase>"#);
    let found = r#"<testcase classname="t.K" name="a"/>"#;
    for (before, after, expected) in [
        (format!("{lost}{}", other("")), format!("{found}{}", other("")), "resolved"),
        (format!("{lost}{}", other("")), other(""), "unresolved"),
        (format!("{lost}{}", other("")), format!("{skipped}{}", other("")), "unresolved"),
        // pytest stopped at the error, so nothing shows that the other test failed before too.
        (lost.to_owned(), format!("{found}{}", other("<failure/>")), "unresolved"),
        (format!("{found}{}", other("<failure/>")), format!("{lost}{}", other("")), "regressed"),
        (format!("{found}{}", other("<failure/>")), skipped.to_owned(), "regressed"),
    ] {
        assert_eq!(
            grade(&[suite(&before)], &[suite(&after)], json!({}))["outcome"],
            expected,
            "{before} to {after}"
        );
    }
}

#[test]
fn a_test_that_fails_after_and_never_ran_before_may_have_been_broken() {
    let lost = |module: &str| {
        format!(r#"<testcase classname="" name="{module}"><error message="collection failure"/></testcase>"#)
    };
    let (to_fix, to_keep) = (json!({ "fail_to_pass": ["a"] }), json!({ "pass_to_pass": [] }));
    let both = json!({ "fail_to_pass": ["a"], "pass_to_pass": [] });
    // As from `pytest -x`, a skip, and an error in collecting this module or another.
    for before in [report("a:failure"), report("a:failure b:skipped"), suite(&lost("t")), suite(&lost("t.K"))]
    {
        let graded = |after: &str, with: &Value| grade(&[&before], &[&report(after)], with.clone());
        for with in [&json!({}), &to_fix, &to_keep] {
            assert_eq!(graded("a b:failure", with)["outcome"], "unresolved", "{before} with {with}");
        }
        assert!(graded("a b:error", &to_fix)["reason"].as_str().unwrap().contains("`t::b` fails after"));
        assert_eq!(graded("a b:flakyFailure", &to_fix)["outcome"], "flaky", "{before}");
        assert_eq!(graded("a b", &to_fix)["outcome"], "resolved", "{before}");
        assert_eq!(graded("a b:skipped", &to_fix)["outcome"], "resolved", "{before}");
        assert_eq!(graded("a b:failure", &both)["outcome"], "resolved", "{before}");
    }

    let beside =
        |tests: &str, case: &str| report(tests).replace("</testsuite>", &format!("{case}</testsuite>"));
    let after = [beside("a", &lost("u"))];
    assert_eq!(grade(&[report("a:failure")], &after, to_fix.clone())["outcome"], "unresolved");
    assert_eq!(grade(&[beside("a:failure", &lost("u"))], &after, to_fix)["outcome"], "resolved");
}

#[test]
fn a_report_that_may_not_be_whole_is_no_report() {
    let (before, whole) = (report("a:failure b"), report("a b"));
    let passes = r#"<testcase classname="t" name="a"/><testcase classname="t" name="b"/>"#;
    let mut broken: Vec<String> = (0..whole.len()).map(|end| whole[..end].to_owned()).collect();
    broken.extend([
        "2 passed in 0.01s".to_owned(),
        "<coverage/>".to_owned(),
        suite(&format!(r#"{passes}<testcase time="0.000" />"#)),
        suite(&format!(r#"{passes}<testcase classname="pytest" name="internal"><error/></testcase>"#)),
        suite(&format!("{passes}<error/>")),
        format!(r#"<testsuite errors="1">{passes}</testsuite>"#),
    ]);
    for after in broken {
        assert_eq!(grade(&[&before], &[&after], json!({}))["outcome"], "no_report", "{after}");
    }
    assert_eq!(
        grade(&["", &before], &[&whole], json!({}))["reason"],
        "run 1 of `before` has no whole report: it is empty"
    );
}

#[test]
fn a_report_is_read_in_any_usual_encoding() {
    let (before, after) = (report("é:failure").into_bytes(), report("é"));
    let wide = format!("\u{feff}{}", after.replace("utf-8", "utf-16"));
    for bytes in [
        format!("\u{feff}{}\r\n", after.replace("><", ">\r\n<")).into_bytes(),
        wide.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        after.replace("utf-8", "ISO-8859-1").chars().map(|letter| letter as u8).collect(),
        after.replace('é', "&#233;").into_bytes(),
    ] {
        assert_eq!(grade(&[&before], &[&bytes], json!({}))["outcome"], "resolved");
    }
}

#[test]
fn a_folder_is_one_run_and_a_patch_that_did_not_fit_is_not_graded() {
    let bench = Bench::new();
    let outcome = |inputs: &[&str]| bench.run("patch.grade@1", json!({}), inputs).unwrap()["outcome"].clone();
    bench.write("before", report("a:failure b"));
    bench.write("after/log.txt", "killed");
    assert_eq!(outcome(&["before", "after"]), "no_report");
    bench.write("after/TEST-a.xml", report("a"));
    bench.write("after/more/B.XML", report("b"));
    bench.write("after/coverage.xml", "<coverage/>");
    assert_eq!(outcome(&["before", "after"]), "resolved");

    bench
        .write("applied", r#"{"applied": false, "reason": "no", "patch_digest": "p", "source_digest": "s"}"#);
    assert_eq!(outcome(&["before", "after", "applied"]), "not_applied");
    bench.write("applied", r#"{"status": "passed"}"#);
    assert!(
        bench
            .run("patch.grade@1", json!({}), &["before", "after", "applied"])
            .unwrap_err()
            .contains("`patch.apply`")
    );
}
