//! A store that the users of one group share.

use crate::project::*;

const ANN: u32 = 60001;
const BOB: u32 = 60002;

/// Two users of one group, each with a copy of a project, and a folder `lab` of the group's.
struct Lab(Project);

impl Lab {
    fn new(project: Project) -> Self {
        let script = format!(
            "chmod 755 ..; chmod 777 $OUTSIDE; cd ..; cp {PIPE} pipe; mkdir lab; chgrp 60000 lab; chmod 2775 lab
             for user in {ANN} {BOB}; do cp -r project $user; chown -R $user $user; done"
        );
        project.sh(&script).ok();
        Self(project)
    }

    fn start(&self, user: u32, arguments: &str) -> Running {
        self.0.start_sh(&format!(
            "cd ../{user}; umask ${{UMASK:-022}}; export HOME=/nonexistent PIPE_STORE=${{STORE:-../lab/store}}
             exec setpriv --reuid {user} --regid {user} --groups 60000 ../pipe {arguments}"
        ))
    }

    fn pipe(&self, user: u32, arguments: &str) -> Done {
        self.start(user, arguments).wait()
    }

    fn kill_when_started(&self, user: u32) {
        let run = self.start(user, "run p.toml");
        eventually(|| self.0.has("../outside/started"));
        run.kill();
        self.0.write("../outside/go", "");
    }
}

/// A task that runs `script`, and then waits to be killed unless it is told to go on.
fn interrupted(script: &str) -> Lab {
    Lab::new(Project::new(&format!(
        "[stage.s]\nrun = '{script}; [ -e $OUTSIDE/go ] || {{ touch $OUTSIDE/started; sleep 600; }}'\noutputs.o = 'o'"
    )))
}

#[test]
#[ignore = "needs root, to act as two users"]
fn under_umask_022_each_user_reuses_adds_and_drops_results() {
    let lab = Lab::new(Project::sealed());
    lab.pipe(ANN, "run p.toml").ok();
    assert!(lab.pipe(BOB, "run p.toml --json").ok().tasks("ran").is_empty());
    for (round, user) in [BOB, ANN, BOB].into_iter().enumerate() {
        lab.0.write(&format!("../{user}/data.txt"), &"line\n".repeat(5 + round));
        for command in ["freeze p.toml", "run p.toml", "results", "verify", "push --remote ../lab/remote"] {
            lab.pipe(user, command).ok();
        }
    }
    let closed = lab.0.sh("find ../lab -type d ! -perm -g+w").ok().out;
    assert_eq!(closed, "");
    lab.pipe(ANN, "gc --unused").ok();
    lab.pipe(BOB, "fsck").ok();
    assert_eq!(
        lab.0.sh(&format!("find ../{ANN}/outputs ../lab/store/objects -type f -perm -g+w")).ok().out,
        ""
    );
}

#[test]
#[ignore = "needs root, to act as two users"]
fn a_killed_task_blocks_no_other_user_who_goes_on_from_its_checkpoint() {
    let lab = interrupted(
        "touch $(mktemp -d)/x; mkdir -p $PIPE_RESUME/d; id -u >> $PIPE_RESUME/d/steps; cp $PIPE_RESUME/d/steps o",
    );
    lab.kill_when_started(ANN);
    lab.pipe(BOB, "run p.toml").ok();
    assert_eq!(lab.0.read(&format!("../{BOB}/outputs/p/s/o")), format!("{ANN}\n{BOB}\n"));
    lab.pipe(BOB, "gc").ok().says("another user's");
    lab.pipe(ANN, "gc").ok();
    assert_eq!(lab.0.sh("find ../lab -name '.leftover*'").ok().out, "");
}

#[test]
#[ignore = "needs root, to act as two users"]
fn checkpoints_that_cannot_be_read_are_kept_for_their_owner() {
    let lab = interrupted("id -u > $(mktemp -p $PIPE_RESUME); cat $PIPE_RESUME/* > o");
    lab.kill_when_started(ANN);
    lab.pipe(BOB, "run p.toml").ok().says("starts over");
    assert_eq!(lab.0.read(&format!("../{BOB}/outputs/p/s/o")), format!("{BOB}\n"));
    let kept = || lab.0.sh("cat ../lab/store/resume/.leftover*/* || true").out;
    lab.pipe(BOB, "gc").ok().says("another user's");
    assert_eq!(kept(), format!("{ANN}\n"));
    let key = text(&lab.pipe(ANN, "status p.toml --json").json()["tasks"][0]["key"]).to_owned();
    for (command, left) in [("pin", format!("{ANN}\n")), ("unpin", String::new())] {
        lab.pipe(ANN, &format!("{command} {key}")).ok();
        lab.pipe(ANN, "gc").ok();
        assert_eq!(kept(), left);
    }
}

#[test]
#[ignore = "needs root, to act as two users"]
fn checkpoint_folders_keep_their_times_for_the_next_user() {
    let lab = interrupted(
        "[ -e $OUTSIDE/go ] || for n in 1 2; do mkdir $PIPE_RESUME/$n; touch $PIPE_RESUME/$n/f; touch -d @$n $PIPE_RESUME/$n; done; \
         stat -c %Y $PIPE_RESUME/* > o",
    );
    lab.kill_when_started(ANN);
    lab.pipe(BOB, "run p.toml").ok();
    assert_eq!(lab.0.read(&format!("../{BOB}/outputs/p/s/o")), "1\n2\n");
}

#[test]
#[ignore = "needs root, to act as two users"]
fn a_umask_that_would_shut_the_group_out_stops_a_command_before_it_writes() {
    let mut lab = Lab::new(Project::sealed());
    lab.pipe(BOB, "run p.toml").ok();
    lab.0.env.push(("UMASK".into(), "077".into()));
    for command in ["freeze p.toml", "run p.toml --set least=1", "run p.toml"] {
        lab.pipe(ANN, command).exits(2).says("umask 027");
    }
    assert_eq!(lab.0.sh("find ../lab -type f ! -perm -g+r").ok().out, "");
    lab.pipe(ANN, "run p.toml --store .pipe").ok();
}

#[test]
#[ignore = "needs root, to act as two users"]
fn each_user_sees_their_own_failure() {
    let lab = Lab::new(Project::new("stage.s.run = 'touch $(mktemp -d)/x; echo I am $(id -u); exit 3'"));
    for user in [ANN, BOB, ANN] {
        lab.pipe(user, "run p.toml").exits(1).says("status 3").says("/failed/");
        lab.pipe(user, "logs s").says(&format!("I am {user}"));
    }
}

#[test]
#[ignore = "needs root, to act as two users"]
fn a_private_store_stays_private_and_the_error_says_how_to_share_it() {
    let lab = Lab::new(Project::sealed().with("STORE", format!("../{ANN}/.pipe")));
    lab.pipe(ANN, "run p.toml").ok();
    assert_eq!(lab.0.sh(&format!("find ../{ANN}/.pipe -perm /go+w")).ok().out, "");
    lab.pipe(BOB, "run p.toml").exits(1).says("share the store");
    // As docs/store.md says.
    let share = "chgrp -R 60000 .; find . -type d -exec chmod g+rwxs {} +; find . -type f -perm -u+w -exec chmod g+rw {} +";
    lab.0.sh(&format!("cd ../{ANN}/.pipe; {share}")).ok();
    lab.0.write(&format!("../{BOB}/data.txt"), "1\n2\n3\n4\n");
    assert_eq!(lab.pipe(BOB, "run p.toml --json").ok().tasks("ran").len(), 3);
}
