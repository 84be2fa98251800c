//! The shipped pipelines and the examples.

use crate::project::*;

#[test]
fn the_starter_seals_at_once_and_init_overwrites_nothing() {
    let project = Project::empty();
    project.write("fit.sh", "mine").pipe("init").exits(4);
    assert!(project.read("fit.sh") == "mine" && !project.has("pipeline.toml"));
    project.sh("pipe init new; cd new; pipe run pipeline.toml; pipe verify").ok();
}

#[test]
fn calibration_and_fusion_seal_and_replay() {
    let project = Project::empty();
    project.pipe("init --pipelines").ok();
    for pipeline in ["calibration", "fusion"] {
        assert_eq!(
            project.sh(&format!("pipe run {pipeline}.toml >&2; pipe verify --json")).ok().grades(),
            ["identical"]
        );
    }
    assert!(project.has("outputs/fusion/submission/submission.tsv"));
    assert_eq!(
        project.pipe("run fusion.toml --json --set perturb.by=1").exits(3).tasks("skipped"),
        ["submission"]
    );
    assert!(!project.has("outputs/fusion/submission"));
}

#[test]
#[ignore = "needs the ASVspoof scores under PIPE_TEST_DATA"]
fn fusion_seals_on_real_detectors() {
    let (project, scores) =
        (Project::empty(), std::env::var("PIPE_TEST_DATA").expect("PIPE_TEST_DATA") + "/data/scores");
    project
        .sh(&format!(
            "pipe init --pipelines; pipe run fusion.toml --profile asvspoof --source scores='{scores}'"
        ))
        .ok();
    assert_eq!(project.read("outputs/fusion/submission/submission.tsv").lines().count(), 71_238);
    assert_eq!(project.pipe("verify --json").ok().grades(), ["identical"]);
}

#[test]
fn constants_are_bound_to_the_scorers_model() {
    let project = Project::copied("examples/scorer");
    project.pipe("run pipeline.toml").ok();
    project
        .write("new.txt", "0.8 0.5\n")
        .pipe("run pipeline.toml --source deployed=new.txt")
        .exits(1)
        .says("the model of `linear`");
}

#[test]
fn the_cohorts_story_ends_in_a_claim_that_a_stranger_verifies() {
    let project = Project::copied("examples/cohort");
    crate::damage::write_key(&project);
    let story = project.sh("cut -d' ' -f2- signers > key.pub; bash story.sh key").ok();
    story
        .says("plan.status = [\"passed\"], behaviour.status = [\"failed\"]")
        .says("plan 0.2 passes a decoy")
        .says("reproduces: 9 identical");
}

#[test]
#[ignore = "needs Python's venv, and scikit-learn from a package index"]
fn a_package_installed_editable_imports_the_declared_copy() {
    let project = Project::copied("examples/sklearn");
    project.sh("python3 -m venv .venv; .venv/bin/pip install -q -e .").ok();
    let run = |isolation: &str| {
        project.sh(&format!(". .venv/bin/activate; PIPE_ISOLATION={isolation} pipe run pipeline.toml --json"))
    };
    assert_eq!(run("").ok().tasks("ran").len(), 8);
    project.sh(". .venv/bin/activate; pipe verify").ok();
    project.edit("src/wine/__init__.py", "=seed", "=seed + 9");
    assert!(run("none").ok().tasks("ran").contains(&"train[seed=1]".to_owned()));
    project.edit("pipeline.toml", ", \"src/wine\"", "");
    run("").exits(1).says("src/wine").says("`files`");
}

#[test]
#[ignore = "needs uv, PyPI and Hugging Face"]
fn a_uv_project_seals_and_a_stranger_replays_it() {
    let project = Project::copied("examples/tickets");
    project.sh("uv lock; pipe run pipeline.toml --rehearse tickets.holdout=tickets/val").ok();
    let run = project.sh("pipe freeze pipeline.toml >&2; pipe run pipeline.toml --open-holdout --json").ok();
    assert!(run.tasks("ran").iter().all(|task| !task.starts_with("tune")), "the rehearsal has searched");
    let seal = &run.json()["seals"][0];
    assert!(seal["registration"] == "preregistered" && seal["disclosures"]["searches"][0]["trials"] == 14);
    project.sh("head -c 4 outputs/pipeline/plot/recall.pdf").ok().says("%PDF");
    let stranger = "pipe export --with-holdout -o $OUTSIDE/seal.tar >&2; cd $OUTSIDE; pipe verify seal.tar --trust --json";
    assert_eq!(project.sh(stranger).ok().grades(), ["identical"]);
    project.edit("src/tickets/plot.py", "0.6", "0.5");
    assert_eq!(
        project.pipe("run pipeline.toml --open-holdout --json").ok().tasks("ran"),
        ["plot", "decision"]
    );
}

#[test]
#[ignore = "needs uv, and pytest from a package index"]
fn each_patch_of_a_cohort_gets_its_outcome_and_the_seal_replays() {
    let project = Project::copied("examples/bugs");
    project.sh("uv lock; pipe run pipeline.toml").ok();
    let cohort = project.json("outputs/pipeline/cohort/result.json");
    let members = cohort["members"].as_array().unwrap().iter();
    let outcomes: Vec<String> =
        members.map(|member| format!("{} {}", text(&member["name"]), text(&member["outcome"]))).collect();
    assert_eq!(
        outcomes,
        [
            "patch=chunks-breaks-another.patch regressed",
            "patch=chunks-fix.patch resolved",
            "patch=chunks-hangs.patch no_report",
            "patch=median-adds-a-conftest.patch unresolved",
            "patch=median-decoy.patch unresolved",
            "patch=median-edits-the-test.patch unresolved",
            "patch=median-fix.patch resolved",
            "patch=unique-fix.patch resolved",
            "patch=unique-flaky.patch flaky",
            "patch=unique-stale.patch not_applied",
        ]
    );
    assert!(cohort["false_accepts"]["count"] == 3 && cohort["false_rejects"]["count"] == 1);
    assert_eq!(project.pipe("verify --json").ok().grades(), ["identical"]);
    project.edit("pipeline.toml", "\"grade.result\"", "\"grade[patch=median-fix.patch].result\"");
    project.pipe("run pipeline.toml").exits(1).says("has no grade");
}

#[test]
#[ignore = "needs uv, and pytest from a package index"]
fn a_patch_may_add_a_module_but_no_test_or_setting() {
    let project = Project::copied("examples/bugs");
    project.write("new tree/helpers/middle.py", "from statistics import median\n");
    project.write("new tree/median.py", "from helpers.middle import median\n");
    for file in ["test_median.py", "test_more.py", "conftest.py", "plugin.py"] {
        project.write(&format!("new tree/{file}"), "raise RuntimeError\n");
    }
    project.write("new tree/pytest.ini", "[pytest]\naddopts = -k odd\n");
    project.write("new tree/p-1.dist-info/entry_points.txt", "[pytest11]\np = plugin\n");
    project.sh("uv run python run_tests.py median bugs/median 'new tree' report.xml").ok();
    let report = project.read("report.xml");
    assert!(report.contains(r#"errors="0" failures="0" skipped="0" tests="4""#), "{report}");
}

#[test]
fn a_version_that_has_been_corrected_is_named_wherever_its_seal_is_used() {
    let project = Project::empty();
    project.pipe("init --pipelines").ok();
    let doubt = "`patch.verify@1` can give wrong results, which version 2 corrects";
    let current = project.sh("pipe run calibration.toml; pipe verify --no-replay").ok();
    assert!(!format!("{}{}", current.out, current.err).contains("wrong results"));
    project.edit("pipelines/calibration.toml", "\"patch.verify\"", "\"patch.verify@1\"");
    for command in ["run calibration.toml", "check calibration.toml", "verify --no-replay"] {
        project.pipe(command).ok().says(doubt);
    }
}
