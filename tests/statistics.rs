//! Gates that know about noise, their preconditions, and axes of tables.

use crate::project::*;
use serde_json::{Value, json};

/// `model=1` beats `model=0` by about 1 on each seed, which is little beside the noise between seeds.
const PAIRED: &str = r#"
[params]
least = 3

[stage.fit]
matrix = { model = [0, 1], seed = "{{ range(4) }}" }
run = "echo '{\"acc\": {{ matrix.seed * 10 + matrix.model * (1 + matrix.seed / 10) }}}' > m.json"
outputs = { metrics = "m.json" }

[stage.other]
matrix.seed = [0, 1, 3, 2]
run = "echo '{\"acc\": {{ matrix.seed }}}' > m.json"
outputs = { metrics = "m.json" }

[stage.decision]
uses = "seal"
inputs = { a = "fit[model=1].metrics", b = "fit[model=0].metrics", c = "other.metrics", all = "fit.metrics" }
gates.better = { check = "ci(a.acc - b.acc).low > 0", when = "len(a) >= params.least" }
"#;

/// The report of each check, as a gate of one seal.
fn judged(project: &Project, manifest: &str, checks: &[impl AsRef<str>]) -> Vec<Value> {
    let gates = checks
        .iter()
        .enumerate()
        .map(|(index, check)| format!("gates.g{index} = {}\n", json!(check.as_ref())));
    project.write("p.toml", &(manifest.to_owned() + &gates.collect::<String>()));
    let report = project.pipe("run p.toml --json").json();
    let gates = report["seals"][0]["gates"].as_array().unwrap_or_else(|| panic!("{report}"));
    gates[gates.len() - checks.len()..].to_vec()
}

#[test]
fn lists_are_paired_only_cell_by_cell() {
    let project = Project::empty();
    let passing = [
        "ci(a.acc - b.acc).low > 0 and welch(a.acc, b.acc).low < 0 and bootstrap(a.acc - b.acc).low >= 1",
        "2 * b.acc == [0, 20, 40, 60] and b.acc / 10 == range(4) and -b.acc == 0 - b.acc",
        "round(a.acc - b.acc, 1) == [1, 1.1, 1.2, 1.3] and b.acc - [0, 10, 20, 30] == [0, 0, 0, 0]",
        "len((a.acc + c.acc) - (b.acc + c.acc)) == 8",
        "round(2.5) == 2 and round(25, -1) == 20 and round(-35, -1) == -40 and round(0.375, 2) == 0.38",
        "welch([2, 2], [1, 3]).p == 1 and quantile([7], 0.3) == 7 and std([2, 2]) == 0",
        "abs(ci([1e-200, 2e-200, 4e-200]).high * 1e200 - 6.127916366930094) < 1e-9",
        "abs(ci([1e200, 2e200, 4e200]).high / 1e200 - 6.127916366930094) < 1e-9",
        "abs(welch([1e-200, 3e-200], [0, 5e-200]).p - welch([1, 3], [0, 5]).p) < 1e-9",
        "abs(std([1e-200, -1e-200, 3e-200]) * 1e200 - 2) < 1e-9 and abs(std([1e200, -1e200, 3e200]) / 1e200 - 2) < 1e-9",
        // From SciPy.
        "abs(ci([1, 2, 4]).high - 6.127916366930094) < 1e-9",
    ];
    for gate in judged(&project, PAIRED, &passing) {
        assert_eq!(gate["verdict"], "pass", "{gate}");
    }
    let wrong = [
        ("mean(a.acc - c.acc) > 0", "`seed=2` with `seed=3`"),
        ("mean(abs(2 * a.acc - b.acc) / (1 - [c][0].acc * 2)) > 0", "`seed=2` with `seed=3`"),
        ("mean((a.acc + a.acc) - (b.acc + c.acc)) > 0", "`seed=2` with `seed=3`"),
        ("mean(a.acc - all.acc) > 0", "a list of 4 with one of 8"),
        ("mean(a.acc + 1) > 0", "cannot take"),
        ("mean(a - b) > 0", "cannot take"),
        ("mean(a.acc / b.acc) > 0", "division by zero"),
        ("ci([1]).low > 0", "one value"),
        ("welch(a.acc, [1]).low > 0", "one value"),
        ("bootstrap([]).low > 0", "of nothing"),
        ("ci(a.acc, 95).low > 0", "between 0 and 1"),
        ("ci([2, 2]).low > 0", "equal values"),
        ("ci([0.92, 0.82, 0.13] - [0.91, 0.81, 0.12]).low > 0", "equal values"),
        ("welch([2, 2], [1, 1]).low > 0", "equal values"),
        ("bootstrap([2, 2]).low > 0", "equal values"),
        ("ci([1e308, -1e308]).high > 0", "not a finite"),
        ("ci(a.acc) > 0", "cannot compare"),
        ("quantile(a.acc, 50) > 0", "from 0 to 1"),
        ("log(0) < 1", "not a finite"),
        ("len(range(1000001)) > 0", "1,000,000"),
    ];
    for (gate, (_, why)) in judged(&project, PAIRED, &wrong.map(|(check, _)| check)).iter().zip(wrong) {
        assert!(gate["verdict"] == "error" && text(&gate["error"]).contains(why), "{gate}");
    }
    project.pipe("verify").ok();
}

#[test]
fn tables_pair_by_value_trials_within_one_search_and_no_result_counts_twice() {
    let stage = |name: &str, value: &str, rest: &str| {
        format!("[stage.{name}]\nrun = 'echo {{{{ {value} }}}} > v'\noutputs.v = 'v'\n{rest}\n")
    };
    let search = |rest: &str| format!("search = {{ maximize = 'v', {rest} }}");
    let manifest = [
        stage("a", "matrix.cfg.s * 3", "matrix.cfg = [{ s = 1, t = 0 }, { s = 2, t = 0 }]"),
        stage("b", "matrix.cfg.s", "matrix.cfg = [{ t = 0, s = 1 }, { t = 0, s = 2 }]"),
        stage("c", "matrix.cfg.s", "matrix.cfg = [{ s = 2, t = 0 }, { s = 1, t = 0 }]"),
        stage("x", "trial.x * matrix.k", &(search("sampler = 'grid', space.x = [5, 7]") + "\nmatrix.k = [1, 2]")),
        stage("y", "trial.y", &search("sampler = 'grid', space.y = [1, 2]")),
        stage("r", "trial.r", &search("trials = 9, space.r = [1, 2]")),
        r#"[stage.decision]
        uses = "seal"
        inputs = { a = "a.v", b = "b.v", c = "c.v", x1 = "x[k=1].v", x2 = "x[k=2].v", y = "y.v", r = "r.v", xs = "x.trials", ys = "y.trials", rs = "r.trials" }
        "#.to_owned(),
    ];
    let cases = [
        ("a - b == [2, 4] and x2 - x1 == [5, 7] and max(r) == 2 and ci(ys.objective).mean == 1.5", ""),
        ("ci(a - c).mean > 0", "would pair"),
        ("ci(x1 - y).mean > 0", "would pair"),
        ("ci(xs.objective - ys.objective).mean > 0", "would pair"),
        ("ci(r).low > 1", "7 of its values are from repeated draws"),
        ("welch(y, 2 * rs.objective).low < 9", "7 of its values are from repeated draws"),
    ];
    let project = Project::empty();
    let gates = judged(&project, &manifest.concat(), &cases.map(|(check, _)| check));
    assert_eq!(gates[0]["verdict"], "pass", "{}", gates[0]);
    for (gate, (_, why)) in gates.iter().zip(cases).skip(1) {
        assert!(gate["verdict"] == "error" && text(&gate["error"]).contains(why), "{gate}");
    }
    project.pipe("verify").ok().says("trials of the search `r`: 9, of which 2 distinct");
}

#[test]
fn what_only_a_precondition_reads_is_not_new() {
    let project = Project::new(
        r#"[stage.old]
        run = '''echo '{"v": 0.9, "noise": 1}' > m'''
        outputs.m = "m"
        [stage.new]
        run = "echo true > m"
        outputs.m = "m"
        [stage.decision]
        uses = "seal"
        inputs = { old = "old.m" }
        gates.good = { check = "old.v > 0.8" }"#,
    );
    project.ran("decision");
    project.edit("p.toml", "{ old", "{ new = 'new.m', old").edit(
        "p.toml",
        "{ check",
        "{ when = 'new', check",
    );
    project.pipe("freeze p.toml").ok();
    assert_eq!(project.seal("")["registration"], "post_hoc");
    // The report has new bytes, and `when` reads the part that is new.
    project.edit("p.toml", ": 1}", ": 2}").edit("p.toml", "when = 'new'", "when = 'old.noise > 0'");
    project.pipe("freeze p.toml").ok();
    assert_eq!(project.seal("")["registration"], "post_hoc");
    project.pipe("verify").ok();
}

#[test]
fn a_gate_whose_precondition_is_false_is_inconclusive_and_never_a_pass() {
    let project = Project::new(PAIRED);
    project.pipe("freeze p.toml").ok();
    assert_eq!(project.seal("")["registration"], "preregistered");
    let seal = project.pipe("run p.toml --json --set least=5").exits(3).json()["seals"][0].take();
    assert_eq!((text(&seal["verdict"]), text(&seal["gates"][0]["verdict"])), ("fail", "inconclusive"));
    assert_eq!(seal["registration"], "none", "the claim covers what `when` reads");
    project.pipe("verify").ok();
    project.edit("p.toml", "len(a) >=", "len(b) >=");
    assert_eq!(project.ran(""), ["decision"]);
    assert_eq!(project.seal("")["registration"], "none");

    project.write(
        "p.toml",
        &format!("{PAIRED}gates.extra = {{ check = 'a.no', when = 'false', required = false }}"),
    );
    assert_eq!(project.seal("")["gates"][1]["verdict"], "inconclusive");
    project.edit("p.toml", "'false'", "'len(a)'").pipe("run p.toml").exits(3).says("in `when`");
    project.edit("p.toml", "'len(a)'", "'len(z) > 0'").pipe("run p.toml").exits(2).says("unknown name `z`");
}

#[test]
fn an_axis_of_tables_is_named_by_index_and_keyed_by_value() {
    let project = Project::new(
        r#"
        [stage.listed]
        matrix.cfg = [{ lr = 0.1 }, { lr = 0.3 }]
        run = "echo '[{\"size\": {{ matrix.cfg.lr }}}]' > out"
        outputs = { out = "out" }

        [stage.read]
        matrix.cfg = { from = "listed[cfg=1].out" }
        run = "echo {{ matrix.cfg.size }} > out"
        outputs = { out = "out" }
        "#,
    );
    assert_eq!(project.ran("listed read"), ["listed[cfg=0]", "listed[cfg=1]", "read[cfg=0]"]);
    assert_eq!(project.read("outputs/p/read[cfg=0]/out"), "0.3\n");
    project.edit("p.toml", "[{ lr = 0.1 }, { lr = 0.3 }]", "[{ lr = 0.3 }, { lr = 0.1 }]");
    assert_eq!(project.ran("listed read"), ["read[cfg=0]"]);
    for (axis, why) in [
        ("[{ a = 1, b = 2 }, { b = 2, a = 1 }]", "twice"),
        ("[{ a = 1 }, 0]", "only tables"),
        ("[0, { a = 1 }]", "only tables"),
        ("[{ a = nan }]", "finite"),
    ] {
        project.write("p.toml", &format!("stage.s = {{ run = 'true', matrix.cfg = {axis} }}"));
        project.pipe("run p.toml").exits(2).says(why);
    }
}

#[test]
#[ignore = "needs Python with SciPy"]
fn intervals_and_quantiles_agree_with_scipy() {
    let project = Project::empty();
    let cases =
        project.sh(&format!("'{}' '{}/tests/scipy_cases.py'", python(), repository().display())).ok().json();
    let manifest = "source.r.path = 'r.json'\n[stage.decision]\nuses = 'seal'\ninputs.r = 'r'\n";
    for case in cases.as_array().unwrap() {
        project.write("r.json", &case.to_string());
        let expected = case["expected"].as_object().unwrap().iter();
        let checks: Vec<String> = expected
            .map(|(ours, theirs)| format!("abs({ours} - {theirs}) <= 1e-9 * abs({theirs})"))
            .collect();
        for gate in judged(&project, manifest, &checks) {
            assert_eq!(gate["verdict"], "pass", "{} {}", gate["check"], gate["error"]);
        }
    }
}
