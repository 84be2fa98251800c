//! What the score built-ins tell the user through a run.

use crate::project::*;

fn using(stage: &str, table: &str) -> Project {
    let project = Project::new(&format!("source.t.path = 't.csv'\n[stage.s]\n{stage}"));
    project.write("t.csv", table);
    project
}

#[test]
fn a_run_says_that_a_fit_inverts_its_score() {
    for method in ["rank", "logistic"] {
        let stage = format!("uses = 'fuse.fit'\ninputs.table = 't'\nwith.method = '{method}'");
        let project = using(&stage, "id,label,a\nw,1,0\nx,1,2\ny,0,1\nz,0,3\n");
        project.pipe("run p.toml").ok().says("s: the fit inverts");
        project.write("t.csv", "id,label,a\nw,0,0\nx,0,2\ny,1,1\nz,1,3\n");
        assert!(!project.pipe("run p.toml").ok().err.contains("inverts"));
    }
}

#[test]
fn a_misread_table_is_not_reused_and_its_seal_still_replays() {
    let stage = "uses = 'score.table@1'\ninputs.a = 't'
        [stage.decision]\nuses = 'seal'\ninputs.r = 's.report'\ngates.g.check = 'r.rows == 2'";
    let project = using(stage, "id,label,a\nx,1,\"1,234\"\ny,0,987\n");
    let seal = project.seal("");
    project.edit("p.toml", "@1", "").pipe("run p.toml").exits(1).says("could be 1234 or 1.234");
    assert_eq!(project.pipe(&format!("verify {} --json", text(&seal["id"]))).ok().grades(), ["identical"]);
}

#[test]
fn a_table_made_by_hand_has_no_doubtful_comma_either() {
    let project = using("uses = 'score.metrics'\ninputs.table = 't'", "id,label,a\nx,1,\"1,234\"\ny,0,987\n");
    project.pipe("run p.toml").exits(1).says("could be 1234 or 1.234");
}

#[test]
fn the_figures_of_an_llr_made_by_hand_are_sealed_and_replay() {
    let stage = "uses = 'score.metrics'\ninputs.table = 't'
        [stage.decision]\nuses = 'seal'\ninputs.r = 's.report'\ngates.g.check = 'r.detectors.llr.min_cllr == 0'";
    let project = using(stage, "id,label,llr\nx,1,1\ny,0,-2\n");
    assert_eq!(project.sh("pipe run p.toml >&2; pipe verify --json").ok().grades(), ["identical"]);
}

/// The verdicts of fusion.toml's `gates`, once `filter` has changed the generated scores of each detector `$d`.
fn fusion_verdicts(filter: &str, options: &str, gates: &[&str]) -> Vec<String> {
    let project = Project::copied("pipelines");
    project.pipe("run fusion.toml generate --outputs made").ok();
    let each = format!("{filter} made/fusion/generate/scores/$d.csv > own/$d.csv");
    project.sh(&format!("mkdir own; for d in a b c; do {each}; done")).ok();
    let run = project.pipe(&format!("run fusion.toml --source scores=own {options} --json")).json();
    let judged = run["seals"][0]["gates"].as_array().unwrap();
    let gate = |name: &str| judged.iter().find(|gate| gate["name"] == name).unwrap();
    gates.iter().map(|name| text(&gate(name)["verdict"]).to_string()).collect()
}

#[test]
fn fusion_seals_on_scores_that_have_no_groups() {
    let gates = ["no_worse", "parity", "baseline_beats_chance", "surely_better", "unseen_groups"];
    assert_eq!(
        fusion_verdicts("cut -d, -f1,3,4", "", &gates),
        ["pass", "pass", "pass", "pass", "inconclusive"]
    );
}

#[test]
fn fusion_claims_no_win_over_a_baseline_that_points_the_wrong_way() {
    let invert_a = r#"awk -F, -v OFS=, -v d=$d 'NR > 1 && d == "a" { $4 = -$4 } 1'"#;
    let gates = ["baseline_beats_chance", "surely_better"];
    assert_eq!(fusion_verdicts(invert_a, "", &gates), ["fail", "inconclusive"]);
}

#[test]
fn fusion_does_not_hold_up_on_a_group_for_which_it_is_useless() {
    let two_groups = r#"NR > 1 { $2 = $3 ? "real" : NR % 3 ? "usual" : "other" }"#;
    let useless = r#"NR > 1 && NR < 40 && !$3 { $2 = "hard"; $4 = 9 }"#;
    let verdict = |program: &str| {
        fusion_verdicts(&format!("awk -F, -v OFS=, '{program} 1'"), "--set unseen_by=9.0", &["unseen_groups"])
    };
    assert_eq!(verdict(two_groups), ["pass"]);
    assert_eq!(verdict(&format!("{two_groups} {useless}")), ["fail"]);
}

/// An earlier release sealed it. Its table has the score `1,234`, and a column `llr` that was measured as any other.
#[test]
fn metrics_from_before_likelihood_ratios_replay_to_their_own_bytes() {
    let project = Project::copied("tests/seals");
    assert_eq!(project.pipe("verify metrics.tar --trust --json").ok().grades(), ["identical"]);
}

#[test]
#[ignore = "needs the ASVspoof scores under PIPE_TEST_DATA"]
fn fusion_finds_the_real_attack_that_logistic_fusion_must_have_seen() {
    let scores = std::env::var("PIPE_TEST_DATA").expect("PIPE_TEST_DATA") + "/data/scores";
    let project = Project::copied("pipelines");
    project.pipe(&format!("run fusion.toml --profile asvspoof --source scores='{scores}'")).ok();
    let worst = project.json("outputs/fusion/leave_out/report.json")["worst"].take();
    let [seen, left_out] = ["seen", "left_out"].map(|fit| worst[fit]["act_dcf"].as_f64().unwrap());
    assert_eq!(format!("{} {seen:.2} {left_out:.2}", text(&worst["group"])), "A17 0.08 0.40");
    assert!(project.json("outputs/fusion/interval/report.json")["high"].as_f64().unwrap() < 0.0);
}
