//! Numbers are exact in gates, parameters, keys and replay.

use crate::project::*;
use serde_json::json;

fn judging(report: &str, check: &str) -> Project {
    let project = Project::new(&format!(
        "source.r.path = 'r.json'\n[stage.d]\nuses = 'seal'\ninputs.r = 'r'\ngates.g = '{check}'"
    ));
    project.write("r.json", report);
    project
}

#[test]
fn a_gate_tells_large_integers_apart_and_records_them_whole() {
    let project = judging(r#"{"a": 18446744073709551615, "b": 18446744073709551614}"#, "r.a == r.b");
    let gate = project.pipe("run p.toml --json").exits(3).json()["seals"][0]["gates"][0].take();
    assert_eq!(gate["verdict"], "fail");
    assert_eq!(gate["values"], json!({ "r.a": u64::MAX, "r.b": u64::MAX - 1 }));
}

#[test]
fn an_integer_beyond_the_limit_is_an_error_only_where_it_is_used() {
    let report = r#"{"hash": 100000000000000000000000000001, "x": 1}"#;
    judging(report, "r.x == 1 and finite(r)").pipe("run p.toml").ok();
    judging(report, "r.hash > 0").pipe("run p.toml").exits(3).says("beyond 2^64");
}

#[test]
fn a_repeated_key_in_a_report_is_an_error() {
    let project = judging(r#"{"m": {"acc": 0.1, "acc": 0.95}}"#, "r.m.acc >= 0.9");
    project.pipe("run p.toml").exits(3).says("error g").says("the key `acc` is repeated");
}

#[test]
fn a_large_parameter_reaches_its_command_and_its_key() {
    let project = Project::new(
        "params_from = 'p.json'\nparams.lr = 0.5\nstage.s = { run = 'echo {{ params.n }} > o', outputs.o = 'o' }",
    );
    for n in ["18446744073709551614", "18446744073709551615", "18446744073709551616", "-9223372036854775809"]
    {
        project.write("p.json", &format!(r#"{{"//": "a", "//": "b", "n": {n}}}"#));
        assert_eq!(project.ran(""), ["s"]);
        assert_eq!(project.read("outputs/p/s/o").trim(), n);
        assert!(project.ran(&format!("--set n={n}")).is_empty());
    }
    project.pipe("run p.toml --set n=18446744073709551617").exits(2).says("beyond 2^64");
    project.pipe("run p.toml --set lr=9007199254740993").exits(2).says("would round");
    project.write("p.json", r#"{"n": 18446744073709551617}"#).pipe("run p.toml").exits(2).says("beyond 2^64");
    project.edit("p.toml", "p.json", "p.yaml").write("p.yaml", "n: 18446744073709551613").ran("");
    assert_eq!(project.read("outputs/p/s/o"), "18446744073709551613\n");
    project.write("p.yaml", "n: 18446744073709551617").pipe("run p.toml").exits(2).says("beyond 2^64");
}

#[test]
fn a_reference_selects_the_very_number() {
    let project = Project::new(
        "stage.s = { matrix.n = [9007199254740992, 2], run = 'echo {{ matrix.n }} > o', outputs.o = 'o' }\n\
         stage.t = { run = 'true', inputs.i = 's[n=2.0].o' }",
    );
    project.ran("");
    project
        .edit("p.toml", "n=2.0", "n=9007199254740993")
        .pipe("run p.toml")
        .exits(2)
        .says("9007199254740993");
}

#[test]
fn a_tolerance_covers_numbers_alone_and_rounds_none() {
    for (file, sealed, replayed, code) in [
        ("m.json", "18446744073709551600", "18446744073709551601", 5),
        ("m.json", "9007199254740993", "9007199254740992.0", 5),
        ("m.json", "100000000000000000000001", "100000000000000000000002", 5),
        ("m.json", "[100000000000000000000001, 1]", "[100000000000000000000001, 1.0001]", 0),
        ("m.csv", "007", "7", 5),
        ("m.csv", "12e4567", "99e9999", 5),
        ("m.csv", "1e4567", "9e9999", 5),
        ("m.csv", "0e12", "0e34", 5),
        (
            "m.csv",
            "100000000000000000000000000000000000000001",
            "100000000000000000000000000000000000000002",
            5,
        ),
        ("m.csv", "9007199254740993", "9007199254740992.0", 5),
        ("m.csv", "007,0,-0.5,1e5,12e-1,.5,nan, 3", "007,1e-07,-0.5001,100000,1.2,0.5,NaN,3.0", 0),
    ] {
        let project = Project::new(&format!(
            r#"[stage.s]
            run = 'if [ -z "${{PIPE_REPLAY:-}}" ]; then echo "{sealed}"; else echo "{replayed}"; fi > {file}'
            outputs.m = "{file}"
            replay.m = {{ abs = 0.001 }}
            [stage.d]
            uses = "seal"
            after = ["s"]
            gates.g = "true""#
        ));
        project.ran("");
        assert_eq!(project.pipe("verify").code, code, "{sealed} → {replayed}");
    }
}
