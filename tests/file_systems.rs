//! File systems that lack something, and scratch space that is purged by age.

use crate::project::*;

const COUNTED: &str = "stage.s = { run = 'echo ran >> $OUTSIDE/log; echo model > o', outputs.o = 'o' }";

/// A real exFAT volume at `../stick`, for as long as this lives.
struct Stick<'a>(&'a Project);

impl<'a> Stick<'a> {
    fn mount(project: &'a Project) -> Self {
        let script = "cd ..; truncate -s 16M image; mkfs.exfat image; mkdir stick
                      losetup -f --show image > device; mount.exfat-fuse $(cat device) stick";
        let stick = Self(project);
        project.sh(script).ok();
        stick
    }
}

impl Drop for Stick<'_> {
    fn drop(&mut self) {
        self.0.sh("umount ../stick || true; losetup -d $(cat ../device)");
    }
}

#[test]
#[ignore = "needs root, exfatprogs and exfat-fuse"]
fn what_is_written_for_the_user_goes_on_exfat_and_overwrites_nothing() {
    let project = Project::sealed();
    let _stick = Stick::mount(&project);
    project.ran("--outputs ../stick/outputs");
    for command in ["export -o ../stick/b.tar", "report -o ../stick/r.html"] {
        project.pipe(command).ok();
        project.pipe(command).exits(4).says("does not overwrite");
    }
    assert_eq!(project.pipe("verify ../stick/b.tar --trust --json").ok().grades(), ["identical"]);
    assert!(project.read("../stick/r.html").contains("enough"));
    project.sh("pipe checkout $(ls .pipe/seals) ../stick/project; pipe push --remote ../stick/remote").ok();
    assert_eq!(project.sh("ls -A ../stick").out, "b.tar\noutputs\nproject\nr.html\nremote\n");
}

#[test]
#[ignore = "needs root, exfatprogs and exfat-fuse"]
fn a_store_on_exfat_is_refused_before_any_task_and_a_copy_there_can_be_read() {
    let project = Project::new(COUNTED);
    let _stick = Stick::mount(&project);
    for _ in 0..2 {
        project.pipe("run p.toml --store ../stick/store").exits(2).says("hard links").says("--store");
    }
    assert!(!project.has("../outside/log"));
    project.sh("pipe run p.toml; cp -r .pipe ../stick/copy; pipe check p.toml --store ../stick/copy").ok();
    project.edit("p.toml", "model", "other").pipe("run p.toml --store ../stick/copy").exits(2);
    assert_eq!(project.read("../outside/log"), "ran\n");
}

#[test]
#[ignore = "needs root, exfatprogs and exfat-fuse"]
fn a_source_on_exfat_is_read_again_though_its_size_and_times_are_the_same() {
    let project = Project::new(
        "source.d.path = '../stick/d'\nstage.s = { run = 'cat {{ inputs.d }} > o', inputs.d = 'd', outputs.o = 'o' }",
    );
    let _stick = Stick::mount(&project);
    for text in ["AAAA", "BBBB"] {
        project.sh(&format!("printf {text} > ../stick/d; touch -d 2020-01-01 ../stick/d")).ok();
        assert_eq!(project.ran(""), ["s"]);
        assert_eq!(project.read("outputs/p/s/o"), text);
    }
    assert!(project.ran("").is_empty());
}

#[test]
#[ignore = "needs strace"]
fn a_store_without_locks_links_or_permissions_is_refused_before_any_task() {
    for (fault, lacks) in [
        ("fcntl:error=ENOLCK", "file locks"),
        ("fcntl:error=ENOSYS", "file locks"),
        ("/^link:error=EOPNOTSUPP", "hard links"),
        ("fchmod:error=EPERM", "file permissions"),
        ("utimensat:error=EPERM", "modification times"),
    ] {
        let project = Project::new(COUNTED);
        let under_fault =
            |command: &str| project.sh(&format!("strace -f -o ../trace -e inject={fault} pipe {command}"));
        project.ran("");
        under_fault("check p.toml").ok();
        project.edit("p.toml", "model", "other");
        under_fault("run p.toml").exits(2).says(lacks).says("PIPE_STORE");
        assert_eq!(project.read("../outside/log"), "ran\n", "{fault}");
    }
}

/// What a purge of files that were last modified over a day ago would take.
fn purgeable(project: &Project) -> String {
    project.sh("find .pipe outputs -mtime +0 -o -newermt '+1 minute'").ok().out
}

/// `s` reads a small and a large output, and then runs `more`.
fn reader(more: &str) -> Project {
    Project::new(&format!(
        "params.n = 0\n[stage.make]\nrun = 'mkdir d; echo small > d/small; head -c 17000000 /dev/zero > d/large'\noutputs.d = 'd'\n\
         [stage.s]\ninputs.d = 'make.d'\noutputs.o = 'o'\n\
         run = ': {{{{ params.n }}}}; {more}; stat -c %Y {{{{ inputs.d }}}}/* | uniq > o'"
    ))
}

const WAIT: &str =
    "touch $OUTSIDE/started; until [ {{ params.n }} != 0 -o -e $OUTSIDE/go ]; do sleep 0.02; done";

#[test]
fn nothing_in_a_store_looks_old_or_lies_in_the_future() {
    let sealed = Project::sealed();
    sealed.sh("pipe freeze p.toml; pipe run p.toml; pipe verify").ok();
    assert_eq!(purgeable(&sealed), "");
    let project = reader("true");
    project.sh("pipe run p.toml; pipe path make d").ok();
    assert_eq!(project.read("outputs/p/s/o"), "1000000000\n");
    assert_eq!(purgeable(&project), "");
}

#[test]
fn an_input_keeps_its_time_until_its_last_reader_ends() {
    let project = reader(WAIT);
    let slow = project.start("run p.toml");
    eventually(|| project.has("../outside/started"));
    assert_eq!(project.ran("--set n=1 --outputs ../other"), ["s"]);
    project.write("../outside/go", "");
    slow.wait().ok();
    assert_eq!(project.read("outputs/p/s/o"), "1000000000\n");
    assert_eq!(purgeable(&project), "");
}

#[test]
fn the_next_run_dates_what_a_killed_one_had_lent() {
    let project = reader(WAIT);
    let killed = project.start("run p.toml");
    eventually(|| project.has("../outside/started"));
    killed.kill();
    // The task's keeper holds the run's locks for a moment more.
    eventually(|| project.sh("pipe run p.toml make >&2; find .pipe/objects -mtime +0").ok().out.is_empty());
}

#[test]
fn with_copied_inputs_no_object_ever_looks_old() {
    let project = reader(WAIT).with("PIPE_COPY_INPUTS", 1);
    let run = project.start("run p.toml");
    eventually(|| project.has("../outside/started"));
    assert_eq!(project.sh("find .pipe/objects -mtime +0").ok().out, "");
    project.write("../outside/go", "");
    run.wait().ok();
    assert_eq!(project.read("outputs/p/s/o"), "1000000000\n");
}

#[test]
fn the_dates_of_an_earlier_release_are_accepted_and_gc_corrects_them() {
    let project = Project::sealed();
    project.ran("");
    let script = "find .pipe/objects -type f | xargs touch -d @1000000000
                  for receipt in .pipe/receipts/*/*; do
                      id=${receipt##*.}; word=0x${id:6:2}${id:4:2}${id:2:2}${id:0:2}
                      touch -d @$((1000000000 + 2 * (word >> 4))) $receipt
                  done";
    project.sh(script).ok();
    assert!(project.ran("").is_empty());
    assert!(purgeable(&project).contains("receipts"));
    project.pipe("gc").ok();
    assert_eq!(purgeable(&project), "");
    assert!(project.ran("").is_empty());
}

#[test]
#[ignore = "needs root, exfatprogs and exfat-fuse"]
fn outputs_that_exfat_cannot_hold_are_named_and_the_rest_are_written() {
    let project = Project::new(
        "stage.a = { run = 'mkdir d; echo 1 > d/B; echo 2 > d/b; ln -s b d/last', outputs.d = 'd' }
         stage.z = { run = 'echo z > o', outputs.o = 'o' }",
    );
    let _stick = Stick::mount(&project);
    let run = project.pipe("run p.toml --outputs ../stick/o").ok();
    run.says("d/b is not the task's output").says("letter case").says("no symbolic links");
    assert_eq!(project.read("../stick/o/p/a/d/B") + &project.read("../stick/o/p/z/o"), "1\nz\n");
}

#[test]
fn a_store_whose_marker_was_purged_says_how_to_restore_it() {
    let project = Project::new(COUNTED);
    project.sh("pipe run p.toml; rm .pipe/format; pipe run p.toml").exits(2).says("write `pipe store 1`");
    assert!(project.write(".pipe/format", "pipe store 1\n").ran("").is_empty());
}
