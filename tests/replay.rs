//! `pipe verify` and its rules.

use crate::project::*;

/// A task whose report differs under replay, with a gate that reads it.
fn drifting(rule: &str, check: &str) -> Project {
    let project = Project::new(&format!(
        r#"[stage.s]
        run = 'echo "{{\"x\": 1.00${{PIPE_REPLAY:-0}}, \"elapsed\": ${{PIPE_REPLAY:-0}}}}" > r.json'
        outputs.r = "r.json"
        replay.r = {rule}
        [stage.copy]
        run = "cp {{{{ inputs.r }}}} c"
        inputs.r = "s.r"
        outputs.c = "c"
        [stage.d]
        uses = "seal"
        inputs = {{ r = "s.r", c = "copy.c" }}
        gates.g = "{check}""#
    ));
    project.pipe("run p.toml").says("seal ");
    project
}

#[test]
fn each_rule_gives_its_grade() {
    for (rule, code, grade) in [
        ("'exact'", 5, "different"),
        ("'unchecked'", 0, "unchecked"),
        ("{ abs = 0.01 }", 5, "different"),
        ("{ abs = 1e-4, ignore = ['elapsed'] }", 5, "different"),
        ("{ abs = 0.01, ignore = ['elapsed'] }", 0, "within_tolerance"),
        ("{ rel = 0.01, ignore = ['elapsed'] }", 0, "within_tolerance"),
    ] {
        let verified = drifting(rule, "r.x > 0").pipe("verify --json").exits(code).json();
        assert_eq!(verified["seals"][0]["tasks"][0]["outputs"]["r"], grade, "{rule}");
    }
}

#[test]
fn a_named_stage_does_not_reproduce_on_trust_alone() {
    let project = drifting("'unchecked'", "r.x > 0");
    for flags in ["", "--end-to-end"] {
        let done = project.pipe(&format!("verify --stage s {flags}")).exits(1);
        assert!(!done.says("none of its outputs was compared").out.contains("reproduces"));
    }
    project.pipe("verify --stage copy").ok().says("reproduces");
}

#[test]
fn a_changed_verdict_is_a_mismatch_and_a_failed_decision_reproduces() {
    let loose = "{ abs = 1.0 }";
    drifting(loose, "r.x <= 1").pipe("verify").exits(5);
    drifting(loose, "r.x > 5").pipe("verify").ok();
    let project = drifting(loose, "r.x > 0");
    project.pipe("verify --end-to-end").exits(5).says("copy");
    drifting("'exact'", "r.x > 0").sh("pipe verify --stage copy; pipe verify --no-replay").ok();
}

#[test]
fn tables_and_json_lines_are_compared_number_by_number() {
    for (file, sealed, near, far) in [
        ("t.csv", "id,x\\na,1.0", "id,x\\na,1.001", "id,x\\nb,1.0"),
        ("t.tsv", "id\\tx\\na\\t1", "id\\tx\\na\\t1.001", "id\\tx\\na\\t1.1"),
        ("t.jsonl", "[1]\\n[2]", "[1]\\n[2.001]", "[1]\\n[2]\\n[3]"),
    ] {
        let project = Project::new(&format!(
            "stage.s = {{ run = 'cp $OUTSIDE/now {file}', outputs.t = '{file}', replay.t = {{ abs = 0.01 }} }}\n\
             stage.d = {{ uses = 'seal', inputs.t = 's.t', gates.g = 'true' }}"
        ));
        project.sh(&format!("printf '{sealed}' > $OUTSIDE/now; pipe run p.toml; printf '{near}' > $OUTSIDE/now; pipe verify")).ok().says("within_tolerance");
        project.sh(&format!("printf '{far}' > $OUTSIDE/now; pipe verify")).exits(5);
    }
}

#[test]
fn verify_needs_only_the_store_and_changes_nothing_in_it() {
    let project = Project::sealed();
    project.ran("");
    let listing = "find .pipe -type f -printf '%p %s %T@\\n' | sort";
    let before = project.sh(listing).ok().out;
    assert_eq!(
        project.sh("rm -r p.toml data.txt count.sh outputs; pipe verify --json").ok().grades(),
        ["identical"]
    );
    assert_eq!(project.sh(listing).ok().out, before);
}
