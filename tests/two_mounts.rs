//! Two machines that share a project over NFS. `tests/services/nfs` runs these, with one export mounted twice.

use crate::project::*;

/// A project on the export, and the two mounts, which have separate caches.
struct Site {
    project: Project,
    mounts: [String; 2],
    name: String,
}

impl Site {
    fn new(manifest: &str) -> Self {
        let mounts = std::env::var("PIPE_TEST_MOUNTS").expect("PIPE_TEST_MOUNTS");
        let (first, second) = mounts.split_once(':').unwrap();
        let project = Project::new(manifest);
        let name = project.root.parent().unwrap().file_name().unwrap().to_string_lossy().into_owned();
        project.sh(&format!("cp -r . {first}/{name}")).ok();
        Self { project, mounts: [first.to_owned(), second.to_owned()], name }
    }

    /// As on a cluster, each machine has the export at the same path.
    fn start(&self, machine: usize, script: &str) -> Running {
        let (mount, name) = (&self.mounts[machine], &self.name);
        self.project.start_sh(&format!(
            "exec unshare -m bash -euo pipefail <<'END'\nmount --bind {mount} $PWD; cd $PWD/{name}\n{script}\nEND"
        ))
    }

    fn on(&self, machine: usize, script: &str) -> Done {
        self.start(machine, script).wait()
    }

    /// Starts `script` on each machine, the second once the first's task has started. That task goes on once the
    /// second waits for it.
    fn race(&self, script: &str) -> [Done; 2] {
        let first = self.start(0, script);
        eventually(|| self.project.has("../outside/log"));
        let second = self.start(1, &format!("{script} -vv 2> $OUTSIDE/second"));
        eventually(|| self.project.sh("grep -q 'waits for another run' $OUTSIDE/second").code == 0);
        self.project.write("../outside/go", "");
        [first.wait(), second.wait()]
    }
}

const WAIT: &str = "echo ran >> $OUTSIDE/log; until [ -e $OUTSIDE/go ]; do sleep 0.2; done";

#[test]
#[ignore = "needs tests/services/nfs"]
fn two_runs_execute_a_task_once() {
    let site = Site::new(&format!(
        "stage.s = {{ run = '{WAIT}; date +%N > o', outputs.o = 'o' }}\n\
         stage.next = {{ run = 'echo next >> $OUTSIDE/log; cat {{{{ inputs.o }}}}', inputs.o = 's.o' }}"
    ));
    site.race("pipe run p.toml").into_iter().for_each(|run| drop(run.ok()));
    assert_eq!(site.project.read("../outside/log"), "ran\nnext\n");
    site.on(1, "pipe fsck; pipe gc").ok();
}

#[test]
#[ignore = "needs tests/services/nfs"]
fn a_run_that_waited_goes_on_from_the_checkpoint_of_one_that_failed() {
    let site = Site::new(&format!(
        "stage.s = {{ run = 'cp $PIPE_RESUME/step o || {{ {WAIT}; echo saved > $PIPE_RESUME/step; exit 1; }}', outputs.o = 'o' }}"
    ));
    assert_eq!(site.race("pipe run p.toml").map(|run| run.code), [1, 0]);
    assert_eq!(site.on(1, "cat outputs/p/s/o").ok().out, "saved\n");
}

const READER: &str = "source.d.path = 'data'\n\
    stage.s = { run = 'cat {{ inputs.d }}/* code > o', inputs.d = 'd', files = ['code'], outputs.o = 'o' }";

/// A site whose files are old enough for the stat cache, which the second machine has filled.
fn cached() -> Site {
    let site = Site::new(READER);
    site.on(0, "mkdir data; printf 1 > data/a; printf 1 > code; sleep 12").ok();
    site.on(1, "pipe run p.toml").ok();
    site
}

#[test]
#[ignore = "needs tests/services/nfs"]
fn each_kind_of_edit_on_another_machine_is_seen_at_once() {
    let site = cached();
    for (edit, output) in [
        ("printf 2 > data/a", "21"),
        ("mv code code~; printf 3 > code", "23"),
        ("printf 4 > data/b", "243"),
        ("mv data old; mkdir data; printf 5 > data/a", "53"),
        ("cp p.toml p.new; sed -i 's/ code >/ code code >/' p.new; mv p.toml p.old; mv p.new p.toml", "533"),
    ] {
        site.on(1, "stat p.toml code data data/*").ok();
        site.on(0, edit).ok();
        assert_eq!(site.on(1, "pipe run p.toml >&2; cat outputs/p/s/o").ok().out, output, "{edit}");
    }
}

#[test]
#[ignore = "needs tests/services/nfs"]
fn one_machine_uses_the_stat_cache_of_another() {
    let site = cached();
    let caches = "find .pipe/cache -maxdepth 1 -type f | sort | xargs cksum";
    let before = site.on(1, caches).ok().out;
    assert_eq!(before.lines().count(), 2);
    // A machine that had to hash a file would add it.
    assert_eq!(site.on(0, &format!("pipe run p.toml >&2; {caches}")).ok().out, before);
}
