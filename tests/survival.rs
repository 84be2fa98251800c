//! Kills, interrupts, timeouts and retries.

use crate::project::*;
use rustix::process::Signal;

/// Counts to ten in its resume folder, and stops at five until told to go on. A grandchild holds a lock.
const COUNTING: &str = r#"
params.input = 1
stage.first = { run = "echo done > o", outputs.o = "o" }
[stage.count]
inputs.first = "first.o"
outputs.o = "o"
run = """
: {{ params.input }}
echo $TMPDIR > $OUTSIDE/tmpdir
(setsid flock $OUTSIDE/lock sleep 600 &)
start=$(cat $PIPE_RESUME/step || echo 0)
for step in $(seq $((start + 1)) 10); do
  echo $step > $PIPE_RESUME/step
  if [ $step = 5 ] && [ ! -e $OUTSIDE/go ]; then sleep 0.2; touch $OUTSIDE/half; sleep 600; fi
done
echo from $start > o"""
"#;

#[test]
fn a_killed_run_leaves_no_lock_or_orphan_and_resumes() {
    for (isolation, signal, code) in
        [("", Signal::KILL, -1), ("none", Signal::KILL, -1), ("", Signal::INT, 130)]
    {
        // The portable build cannot stop a process that has left the group, nor tell that one is a server.
        let in_group = COUNTING.replace("(setsid ", "[ -e $OUTSIDE/go ] || (");
        let project =
            Project::new(if IS_PORTABLE { &in_group } else { COUNTING }).with("PIPE_ISOLATION", isolation);
        let run = project.start("run p.toml");
        eventually(|| project.has("../outside/half"));
        assert_eq!(project.pipe("status p.toml --json").ok().tasks("running"), ["count"]);
        run.signal(signal);
        run.wait().exits(code);
        project.sh("flock -w 60 $OUTSIDE/lock touch $OUTSIDE/go; pipe gc").ok();
        assert!(!project.has(project.read("../outside/tmpdir").trim()));
        assert_eq!(
            (project.ran("--set input=2"), project.read("outputs/p/count/o")),
            (vec!["count".to_owned()], "from 0\n".to_owned())
        );
        assert_eq!(
            (project.ran(""), project.read("outputs/p/count/o")),
            (vec!["count".to_owned()], "from 5\n".to_owned())
        );
        assert!(files_under(&project.root.join(".pipe/resume")).is_empty());
    }
}

#[test]
fn a_timeout_ends_an_attempt_and_retries_give_more() {
    let project = Project::new(
        "[stage.s]\ntimeout = '2s'\nretries = 1\nrun = 'echo >> $OUTSIDE/tries; [ $(wc -l < $OUTSIDE/tries) = 4 ] || sleep 600'",
    );
    project.pipe("run p.toml").exits(1).says("timed out");
    assert_eq!(project.ran(""), ["s"]);
}

#[test]
fn gc_in_one_project_harms_no_other_that_shares_the_store() {
    let (ours, theirs) = (Project::sealed(), Project::sealed());
    let [ours, theirs] = [ours, theirs].map(|project| project.with("PIPE_STORE", "../outside/store"));
    let theirs = theirs.with("PIPE_STORE", ours.outside.join("store").display());
    theirs.write("data.txt", "1\n2\n3\n4\n").edit("p.toml", "echo counting", "touch $OUTSIDE/began; sleep 1");
    ours.ran("");
    let run = theirs.start("run p.toml");
    eventually(|| theirs.has("../outside/began"));
    ours.pipe("gc --unused").ok();
    run.wait().ok();
    assert!(theirs.ran("").is_empty());
    theirs.pipe("verify").ok();
}

#[test]
fn gc_drops_only_what_it_is_asked_to() {
    let project = Project::sealed();
    let old = project.seal("");
    project.write("data.txt", "1\n2\n3\n4\n").ran("count");
    project.write("data.txt", "1\n2\n3\n4\n5\n").ran("");
    let kept = || ["3\n", "4\n", "5\n"].map(|bytes| project.object(bytes).exists());
    project.sh("pipe gc; pipe gc --unused --dry-run").ok();
    assert_eq!(kept(), [true; 3]);
    project.sh("pipe gc --unused; pipe verify --all").ok();
    assert_eq!(kept(), [true, false, true]);
    project
        .sh(&format!(
            "pipe gc --unused --forget {0}; pipe verify {0} --no-replay; pipe fsck",
            text(&old["id"])
        ))
        .ok();
    assert_eq!(kept(), [false, false, true]);
}

#[test]
fn a_finished_task_keeps_its_outputs_if_they_cannot_be_recorded() {
    // A link that leads nowhere reads as an empty folder, and takes no write. Each stops another step.
    for blocked in ["tmp", "objects", "receipts", "results"] {
        let project = Project::new(
            "[stage.s]\nretries = 2\nrun = 'echo >> $OUTSIDE/runs; mkdir d; seq 3 > d/a; echo days > o'\noutputs = { d = 'd', o = 'o' }",
        );
        project
            .sh("mv p.toml kept; echo 'stage.other.run = \"true\"' > p.toml; pipe run p.toml; mv kept p.toml")
            .ok();
        project.sh(&format!("rm -rf .pipe/{blocked}; ln -s nowhere .pipe/{blocked}")).ok();
        let run = project.pipe("run p.toml").exits(1);
        let kept = project.root.join(".pipe/failed").read_dir().unwrap().flatten().map(|entry| entry.path());
        let kept = kept.filter(|path| path.is_dir()).map(|path| path.display().to_string()).next().unwrap();
        run.says(&kept);
        assert_eq!(
            project.read(&format!("{kept}/d/a")) + &project.read(&format!("{kept}/o")),
            "1\n2\n3\ndays\n"
        );
        assert_eq!(project.read("../outside/runs"), "\n", "{blocked}");
        project.sh(&format!("rm .pipe/{blocked}; pipe run p.toml")).ok();
        assert!(files_under(&project.root.join(".pipe/failed")).is_empty());
        assert!(files_under(&project.root.join(".pipe/work")).is_empty());
    }
}

#[test]
fn a_signalled_command_leaves_no_temporary_folder() {
    let project = Project::sealed();
    project.edit(
        "p.toml",
        "echo counting",
        "if [ ${PIPE_REPLAY-} ]; then touch $OUTSIDE/replaying; sleep 600; fi",
    );
    project.sh("mkdir ../tmp; pipe run p.toml; pipe export -o ../seal.tar; mkfifo ../slow.tar").ok();
    let tmp = project.root.join("../tmp").canonicalize().unwrap();
    let project = project.with("TMPDIR", tmp.display());
    let count = || tmp.read_dir().unwrap().count();
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        // A bundle whose bytes never come, so that the command is still unpacking it.
        let _writer = project.start_sh("exec sleep 600 > ../slow.tar");
        let command = project.start("check p.toml --seal ../slow.tar --json");
        eventually(|| !files_under(&tmp).is_empty());
        command.signal(signal);
        assert_eq!(command.wait().exits(130).json()["error"]["message"], "interrupted");
        assert_eq!(count(), 0);

        let command = project.start("verify ../seal.tar --trust");
        eventually(|| std::fs::remove_file(project.outside.join("replaying")).is_ok());
        assert_ne!(count(), 0);
        command.signal(signal);
        command.wait().exits(130);
        assert_eq!(count(), 0);
    }
}

#[test]
fn a_run_under_nohup_outlives_its_terminal() {
    let project =
        Project::new("stage.s.run = 'touch $OUTSIDE/up; until [ -e $OUTSIDE/go ]; do sleep 0.02; done'");
    let run = project.start_sh("exec nohup pipe run p.toml");
    eventually(|| project.has("../outside/up"));
    run.signal(Signal::HUP);
    project.write("../outside/go", "");
    run.wait().ok();
}
