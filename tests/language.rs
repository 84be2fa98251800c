//! Manifests: what they mean, and how a wrong one is refused.

use crate::project::*;
use serde_json::json;

#[test]
fn a_wrong_manifest_exits_2_with_its_place_and_mend_before_any_work() {
    for (from, to, hint) in [
        ("files =", "file =", "`files`"),
        ("count.lines", "count.line", "`lines`"),
        ("{ data = \"data\" }", "{ data = \"dta\" }", "`data`"),
        ("params.least", "params.lest", "`least`"),
        ("{{ inputs.data }}", "{{ inputs.dat }}", "`data`"),
        ("{ data = \"data\" }", "{ data = \"measure.report\" }", "→"),
        ("uses = \"seal\"", "uses = \"seel\"", "`seal`"),
        ("report.lines >=", "repor.lines >=", "`report`"),
        ("least\" }", "least\", required = false }", "required gate"),
        ("\"lines.txt\"", "\"../lines.txt\"", "lines.txt"),
        ("[\"count.sh\"]", "[\"cont.sh\"]", "cont.sh"),
        ("[stage.count]", "[stage.count]\nresources.gpus = 99", "99 GPUs"),
        ("[params]", "version = 2\n[params]", "upgrade"),
    ] {
        let project = Project::sealed();
        project.edit("p.toml", from, to).pipe("run p.toml").exits(2).says("p.toml:").says(hint);
        assert!(!project.has("outputs"));
        assert!(project.pipe("run p.toml --json").exits(2).json()["error"]["message"].is_string());
    }
}

#[test]
fn what_is_past_a_limit_is_refused_under_a_cap_on_memory() {
    let thousand = format!("{:?}", (0..1000).collect::<Vec<_>>());
    for (manifest, message) in [
        ("include = ['p.toml']".to_owned(), "cycle"),
        (
            format!(
                "stage.s = {{ run = 'true', matrix = {{ a = {thousand}, b = {thousand}, c = {thousand} }} }}"
            ),
            "1,000,000",
        ),
        (format!("stage.s.run = 'echo {{{{ {}1{} }}}}'", "(".repeat(10_000), ")".repeat(10_000)), "64"),
        (format!("stage.s.run = 'echo {{{{ {}1 }}}}'", "-".repeat(10_000)), "64"),
        (format!("[params.{}a]", "a.".repeat(100_000)), "128"),
        (format!("params.a = {}{}", "[".repeat(10_000), "]".repeat(10_000)), "invalid TOML"),
    ] {
        Project::new(&manifest).sh("ulimit -d 400000 -t 10; pipe run p.toml").exits(2).says(message);
    }
    Project::empty().sh("truncate -s 65M p.toml; pipe run p.toml").exits(2).says("64 MiB");
}

#[test]
fn a_value_arrives_exactly_and_never_runs() {
    let values = ["it's", "a b", "$(touch $OUTSIDE/ran)", "{{ x }}", "two\nlines", "", "../../x", "*"];
    let project = Project::new(&format!(
        "params.values = {}\n[stage.s]\nmatrix.v = '{{{{ params.values }}}}'\nrun = 'printf [%s] {{{{ matrix.v }}}} > o'\noutputs.o = 'o'",
        json!(values)
    ));
    assert_eq!(project.ran("").len(), values.len());
    let mut found: Vec<String> = files_under(&project.root.join("outputs/p"))
        .iter()
        .filter(|path| path.ends_with("o"))
        .map(|path| std::fs::read_to_string(path).unwrap())
        .collect();
    let mut expected =
        values.map(|value| format!("[{}]", value.replace("$OUTSIDE", project.outside.to_str().unwrap())));
    found.sort();
    expected.sort();
    assert_eq!(found, expected);
    assert!(files_under(&project.outside).is_empty() && !project.has("x"));
}

#[test]
fn a_number_is_no_file_descriptor_and_text_is_no_expression() {
    let project = Project::new(
        "params.n = '1'\nstage.s = { run = 'echo $(({{ params.n }} + 1)) {{ params.n }}>o', outputs.o = 'o' }",
    );
    project.ran("");
    assert_eq!(project.read("outputs/p/s/o"), "2 1\n");
    project.pipe("run p.toml --set n=HOME").exits(2).says("p.toml:2").says("give a decimal number");
}

#[test]
fn parameters_merge_from_a_file_the_manifest_a_profile_and_the_command_line() {
    let project = Project::new(
        "\u{feff}params_from = 'params.yaml'\r\ninclude = ['base.toml']\r\nparams.t.b = 2\r\nprofile.big.t.c = 3\r\n\
         [stage.s]\r\nrun = 'cp w.json o'\r\nwrite.'w.json' = '{{ params.t }}'\r\noutputs.o = 'o'",
    );
    project.write("params.yaml", "t: {a: 1, b: 0, c: 0, d: 0.5, e: x}").write("base.toml", "params.t.a = 0");
    project.ran("--profile big --set t.d=4 --set t.e=007");
    assert_eq!(project.json("outputs/p/s/o"), json!({ "a": 1, "b": 2, "c": 3, "d": 4.0, "e": "007" }));
    project.pipe("run p.toml --set t.a=x").exits(2);
    project.pipe("run p.toml --profile bog").exits(2).says("`big`");
}

#[test]
fn modules_defaults_and_matrices_from_earlier_tasks() {
    let project = Project::new(
        r#"defaults.env.WHO = "me"
        stage.list = { run = '''echo '["x", "y"]' > l.json''', outputs.l = "l.json" }
        module.a = { manifest = "m.toml", params.times = 2, sources.names = "list.l" }
        module.b = { manifest = "m.toml", sources.names = "list.l" }
        [stage.all]
        run = "(echo $WHO; cat {{ inputs.a }} {{ inputs.b }} here/one) > o"
        inputs = { a = "a:each.o", b = "b:each.o", one = { from = "a:each[name=y].o", at = "here/one" } }
        outputs.o = "o""#,
    );
    project.write(
        "m.toml",
        "params.times = 1\nsource.names.path = 'none'\n[stage.each]\nmatrix.name.from = 'names'\n\
         run = 'echo {{ matrix.name }}{{ params.times }} > o'\noutputs.o = 'o'",
    );
    assert_eq!(project.ran("").len(), 6);
    assert_eq!(project.read("outputs/p/all/o"), "me\nx2\ny2\nx1\ny1\ny2\n");
}

#[test]
fn a_gate_on_missing_or_mistyped_data_is_an_error_and_never_a_pass() {
    for report in [
        r#"{"x": "0.95"}"#,
        r#"{"x": [1]}"#,
        r#"{"x": NaN}"#,
        r#"{"x": null}"#,
        r#"{"x": true}"#,
        "{}",
        "not json",
    ] {
        let project = Project::new(
            "source.r.path = 'r.json'\nstage.next = { run = 'true', after = ['d'] }\n\
             [stage.d]\nuses = 'seal'\ninputs.r = 'r'\ngates.fine = 'true'\ngates.g = { check = 'not r.x < 0.9', required = false }",
        );
        let run = project.write("r.json", report).pipe("run p.toml --json").exits(3);
        assert_eq!(
            (&run.json()["seals"][0]["gates"][1]["verdict"], run.tasks("skipped")),
            (&json!("error"), vec!["next".to_owned()])
        );
    }
}
