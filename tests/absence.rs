//! What is missing never passes, and an older or other thing never stands in for it.

use crate::project::*;

/// A seal for each file in a folder.
fn seal_of_each() -> Project {
    let project = Project::new(
        "source.models.path = 'models'\n[stage.decision]\nuses = 'seal'\nmatrix.m.from = 'models'\n\
         inputs.r = 'models/{{ matrix.m }}'\ngates.g = 'r > 1'\n",
    );
    project.write("models/a", "2").write("models/b", "3");
    project
}

#[test]
fn a_seal_with_an_empty_axis_is_an_error_and_nothing_after_it_runs() {
    let project = Project::new(
        "[stage.list]\nrun = 'echo [] > l'\noutputs.l = 'l'\n\
         [stage.decision]\nuses = 'seal'\nmatrix.m.from = 'list.l'\ninputs.r = 'list.l'\ngates.g = 'matrix.m > 1'\n\
         [stage.ship]\nrun = 'touch $OUTSIDE/shipped'\nafter = 'decision'\n",
    );
    for command in ["run p.toml --keep-going", "check p.toml"] {
        project.pipe(command).exits(2).says("no values");
    }
    assert!(!project.has("../outside/shipped"));
}

#[test]
fn a_seal_with_an_empty_axis_is_an_error_before_its_inputs_are_made() {
    let project = Project::new(
        "[stage.list]\nrun = 'echo [] > l'\noutputs.l = 'l'\n\
         [stage.score]\nrun = 'echo 1 > r'\noutputs.r = 'r'\n\
         [stage.decision]\nuses = 'seal'\nmatrix.m.from = 'list.l'\ninputs.r = 'score.r'\ngates.g = 'r > matrix.m'\n",
    );
    project.pipe("run p.toml list").ok();
    project.pipe("check p.toml").exits(2).says("no values");
}

#[test]
fn every_cell_of_a_seal_needs_its_bundle() {
    let project = seal_of_each();
    let run = project.pipe("run p.toml --json").ok().json();
    for seal in run["seals"].as_array().unwrap() {
        let cell = usize::from(seal["stage"] == "decision[m=b]");
        project.pipe(&format!("export {} --thin -o {cell}.tar", text(&seal["id"]))).ok();
    }
    for setup in ["rm -r .pipe", "mv models away"] {
        project.sh(setup).ok();
        project.pipe("check p.toml --seal 0.tar").exits(6).says("no bundle holds the seal `decision[m=b]`");
        project.pipe("check p.toml 'decision[m=a]' --seal 0.tar").ok();
        project.pipe("check p.toml --seal 0.tar --seal 1.tar").ok();
    }
    project
        .pipe("check p.toml --seal 0.tar --seal 1.tar --source models=typo")
        .exits(2)
        .says("does not exist");
    project.write("away/c", "0").pipe("check p.toml --seal 0.tar --seal 1.tar --source models=away").exits(6);
}

#[test]
fn a_demand_for_a_signature_or_a_registration_fails_with_no_seal() {
    let project = Project::new("stage.s.run = 'true'");
    project
        .sh("ssh-keygen -q -t ed25519 -N '' -f k; echo \"me $(cat k.pub)\" > signers; pipe run p.toml")
        .ok();
    project.pipe("check p.toml --signers signers").exits(4).says("no seal");
    project.pipe("check p.toml --preregistered").exits(3).says("no seal");
}

#[test]
fn an_older_seal_does_not_stand_in_for_a_run_that_made_none() {
    let project = Project::sealed();
    let older = text(&project.seal("")["id"])[..12].to_owned();
    project.write("q.toml", "stage.s.run = 'false'").pipe("run q.toml").exits(1);
    project.pipe("show").ok().says(&older);
    project.write("count.sh", "false").pipe("run p.toml").exits(1);
    for command in ["show", "verify", "export -o b.tar", "report -o r.html"] {
        project.pipe(command).exits(2).says(&older);
    }
    project.pipe(&format!("verify {older}")).ok();
    project.write("count.sh", "wc -l < \"$1\"\n").sh("pipe run p.toml; pipe verify").ok();

    project.write("count.sh", "touch $OUTSIDE/begun; sleep 600");
    let running = project.start("run p.toml");
    eventually(|| project.has("../outside/begun"));
    running.kill();
    project.pipe("show").exits(2).says(&older);
}

#[test]
fn only_a_project_with_no_run_takes_the_seal_of_another() {
    let (first, second) = (Project::sealed(), Project::new("stage.s.run = 'true'"));
    first.ran("");
    let second = second.with("PIPE_STORE", first.root.join(".pipe").display());
    second.pipe("show").ok().says(first.root.to_str().unwrap());
    second.sh("pipe run p.toml; pipe show").exits(2).says("no run of this project");
}

#[test]
fn a_replay_says_what_it_showed() {
    let project = Project::sealed();
    project
        .write("../outside/counter", "#!/bin/sh\nwc -l < \"$1\"\n")
        .write("count.sh", "exec counter \"$1\"");
    project.sh("chmod +x $OUTSIDE/counter; PATH=$OUTSIDE:$PATH pipe run p.toml").ok();
    let verify = project.pipe("verify --json").exits(1);
    assert_eq!(verify.grades(), ["identical", "not_replayed"]);
    assert!(text(&verify.json()["seals"][0]["tasks"][0]["not_replayed"]).contains("127"));
    assert_eq!(verify.json()["seals"][0]["reproduced"], false);
    let part = project.pipe("verify --stage measure").ok().says("only the stage measure");
    assert!(!part.out.lines().any(|line| line.starts_with("seal ")));
}

#[test]
fn an_axis_from_a_source_is_read_before_any_run() {
    for (snapshot, from) in [(true, "d"), (false, "d"), (true, "d/a"), (false, "d/a")] {
        let project = Project::new(&format!(
            "source.d = {{ path = 'd', snapshot = {snapshot} }}\n[stage.first]\nrun = 'touch o'\noutputs.o = 'o'\n\
             [stage.s]\nmatrix.x.from = '{from}'\ninputs.o = 'first.o'\nrun = 'echo {{{{ matrix.x }}}}'\n"
        ));
        project.write("d/a", "[\"a\", \"b\"]").write("d/b", "");
        assert_eq!(project.pipe("status p.toml --json").ok().tasks("waiting"), ["s[x=a]", "s[x=b]"]);
        project.pipe("check p.toml").exits(6);
        project.sh("pipe run p.toml; pipe gc; pipe check p.toml").ok();
    }
}

#[test]
fn a_mistake_in_a_run_time_stage_is_found_before_any_work() {
    for mistake in [
        "run = 'echo {{ matrix.y }}'",
        "run = 'echo {{ matrix.x }} {{ params.matrix }}'",
        "run = 'true'\ninputs.i = 'matrix'",
    ] {
        let project = Project::new(&format!(
            "[stage.list]\nrun = 'touch $OUTSIDE/ran; echo [1] > l'\noutputs.l = 'l'\n[stage.s]\nmatrix.x.from = 'list.l'\n{mistake}"
        ));
        project.pipe("run p.toml").exits(2);
        assert!(!project.has("../outside/ran"), "{mistake}");
    }
}

#[test]
fn a_cycle_that_an_axis_closes_is_an_error() {
    let project = Project::new(
        "[stage.list]\nrun = '''echo '[\"b\"]' > l'''\noutputs.l = 'l'\n\
         [stage.a]\nmatrix.x.from = 'list.l'\nrun = 'true'\nafter = '{{ matrix.x }}'\n\
         [stage.b]\nrun = 'true'\nafter = 'a'\n",
    );
    for command in ["run p.toml", "check p.toml"] {
        project.pipe(command).exits(2).says("cycle");
    }
}

#[test]
fn two_manifests_with_one_name_keep_their_own_runs_and_outputs() {
    let project = Project::empty();
    for folder in ["vision", "speech"] {
        project.write(
            &format!("{folder}/p.toml"),
            &format!("[stage.s]\nrun = 'echo {folder} > m'\noutputs.m = 'm'"),
        );
        project.pipe(&format!("run {folder}/p.toml")).ok();
    }
    project.sh("pipe gc --unused; pipe check vision/p.toml; pipe check speech/p.toml").ok();
    assert_eq!(project.read("outputs/p/s/m") + &project.read("outputs/p@speech/s/m"), "vision\nspeech\n");
}

#[test]
fn gc_keeps_what_a_killed_run_finished() {
    let project = Project::new(
        "[stage.a]\nrun = 'echo days > o'\noutputs.o = 'o'\n\
         [stage.b]\nrun = 'touch $OUTSIDE/begun; [ -e $OUTSIDE/go ] || sleep 600'\ninputs.o = 'a.o'\n",
    );
    let running = project.start("run p.toml");
    eventually(|| project.has("../outside/begun"));
    running.kill();
    project.write("../outside/go", "").pipe("gc --unused").ok();
    assert_eq!(project.ran(""), ["b"]);
}

#[test]
fn a_fifo_in_place_of_a_manifest_is_refused() {
    let project = Project::new("include = 'fifo.toml'");
    project.sh("mkfifo fifo.toml").ok();
    for file in ["fifo.toml", "p.toml"] {
        project.pipe(&format!("status {file}")).exits(2).says("not a regular file");
    }
}

#[test]
fn a_seal_of_modules_links_and_a_profile_is_derived_again_elsewhere() {
    let project =
        Project::new("include = 'linked/gates.toml'\nmodule.m.manifest = '../outside/module.toml'\n");
    project
        .write("real/gates.toml", "[stage.decision]\nuses = 'seal'\ninputs.r = 'm:s.r'\ngates.g = 'r > 1'\n");
    project.write(
        "../outside/module.toml",
        "params.n = 1\nprofile.big.n = 5\n[stage.s]\nrun = 'echo {{ params.n }} > r'\noutputs.r = 'r'",
    );
    project.sh("ln -s real linked; ln -s p.toml other.toml; pipe run other.toml --profile big; pipe export -o b.tar").ok();
    let verify =
        Project::empty().pipe(&format!("verify {}/b.tar --trust --json", project.root.display())).ok();
    assert_eq!(
        (verify.grades(), &verify.json()["seals"][0]["notes"]),
        (vec!["identical".to_owned()], &serde_json::json!([]))
    );
}

#[test]
fn a_stage_with_no_cells_does_not_lead_round_a_seal_that_fails() {
    for (through, ship) in [
        ("after = ['decision']", "after = ['each']"),
        ("after = ['decision']", "inputs.all = 'each.o'"),
        ("inputs.p = 'pack.o'", "after = ['each']"),
    ] {
        let project = Project::sealed();
        let stages = format!(
            "[source.none]\npath = 'none.json'\n\
             [stage.pack]\nrun = 'touch o'\nafter = ['decision']\noutputs.o = 'o'\n\
             [stage.each]\nmatrix.x.from = 'none'\nrun = 'touch o'\noutputs.o = 'o'\n{through}\n\
             [stage.ship]\nrun = 'true'\n{ship}\n"
        );
        project.write("none.json", "[]").write("p.toml", &format!("{SEALED}{stages}"));
        let failed = project.pipe("run p.toml --set least=9 --json").exits(3);
        assert!(failed.tasks("skipped").contains(&"ship".to_owned()), "{}", failed.out);
        assert!(project.ran("").contains(&"ship".to_owned()));
        project.pipe("check p.toml").ok();
    }
}

#[test]
fn a_bundle_need_not_hold_what_only_a_stage_with_no_cells_would_read() {
    let project = Project::sealed();
    let stages = "after = ['each']\n[source.none]\npath = 'none.json'\n\
                  [stage.prepare]\nrun = 'touch o'\noutputs.o = 'o'\n\
                  [stage.each]\nmatrix.x.from = 'none'\nrun = 'true'\ninputs.p = 'prepare.o'\n";
    project.write("none.json", "[]").write("p.toml", &format!("{SEALED}{stages}"));
    project
        .sh("pipe run p.toml; pipe export --thin -o b.tar; rm -r .pipe; pipe check p.toml --seal b.tar")
        .ok();
}
