//! One changed byte of any record is found, and never reaches a task.

use crate::project::*;

/// Writes a private key as `key`, and allows it in `signers`.
pub fn write_key(project: &Project) {
    let key = ssh_key::PrivateKey::from(ssh_key::private::Ed25519Keypair::from_seed(&[7; 32]));
    project.write("key", &key.to_openssh(Default::default()).unwrap());
    project.write("signers", &format!("tester {}\n", key.public_key().to_openssh().unwrap()));
}

/// A frozen, sealed and signed project whose source is a folder.
pub fn signed() -> Project {
    let project = Project::sealed();
    write_key(&project);
    project.sh("mkdir data; mv data.txt data").ok();
    project.edit("p.toml", "path = \"data.txt\"", "path = \"data\"").edit(
        "p.toml",
        "data = \"data\"",
        "data = \"data/data.txt\"",
    );
    project.sh("pipe freeze p.toml; pipe run p.toml; pipe sign --key key").ok();
    project
}

#[test]
fn in_a_store() {
    let project = signed();
    let kinds = ["objects", "receipts", "seals", "ledger", "signatures"];
    let files: Vec<_> =
        kinds.iter().flat_map(|kind| files_under(&project.root.join(".pipe").join(kind))).collect();
    assert!(files.len() > 13);
    for path in files {
        corrupt(&path);
        let name = path.file_name().unwrap().to_str().unwrap();
        project.pipe("verify --no-replay").exits(5).says(name);
        project.pipe("fsck --dry-run").exits(5).says(name);
        corrupt(&path);
    }
    project.pipe("verify").ok();
    project.sh("rm -r .pipe/ledger .pipe/ledger-copy").ok();
    for command in ["verify --no-replay", "check p.toml", "run p.toml"] {
        project.pipe(command).exits(5);
    }
}

#[test]
fn a_retraction_outlasts_the_loss_of_its_ledger_file() {
    for lost in ["ledger/00000002", "ledger/00000001", "ledger", "ledger-copy"] {
        let project = signed();
        let seal = project.seal("")["id"].take();
        project.sh(&format!("pipe retract {seal} --reason leaked; rm -r .pipe/{lost}; pipe fsck")).ok();
        project.pipe("check p.toml").exits(3).says("leaked");
        project.sh("pipe freeze p.toml --set least=0; pipe fsck").ok();
        project.pipe("run p.toml").exits(3).says("leaked");
    }
}

#[test]
fn a_freeze_outlasts_the_loss_of_its_ledger_file() {
    let project = Project::sealed();
    project.sh("pipe freeze p.toml; rm -r .pipe/ledger").ok();
    assert_eq!(project.seal("")["registration"], "preregistered");
}

#[test]
fn a_run_restores_either_copy_of_an_entry_that_is_its_own_or_pulled() {
    let project = signed();
    let seal = project.seal("")["id"].take();
    project.sh(&format!("pipe retract {seal} --reason leaked; pipe push --remote $OUTSIDE/remote")).ok();
    project.pipe("pull --store $OUTSIDE/other --remote $OUTSIDE/remote").ok();
    for (store, folder) in [(".pipe", "ledger"), ("$OUTSIDE/other", "ledgers")] {
        for harm in [
            "rm -r $F",
            "for f in $F-copy/*; do echo junk > $f; done",
            "rm -r $F",
            "rm -r $F-copy",
            "rm -r $F",
        ] {
            let script = format!("F={store}/{folder}; {harm}; pipe run p.toml --store {store}");
            project.sh(&script).exits(3).says("leaked");
        }
    }
}

#[test]
fn pull_repairs_a_damaged_seal_and_signature() {
    let project = signed();
    project.pipe("push --remote $OUTSIDE/remote").ok();
    for folder in ["seals", "signatures"] {
        corrupt(&files_under(&project.root.join(".pipe").join(folder))[0]);
        project.pipe("fsck").exits(5);
        project.sh("pipe pull --remote $OUTSIDE/remote; pipe fsck").ok();
    }
}

#[test]
fn a_lost_ledger_entry_is_restored_as_the_message_says() {
    let project = signed();
    project.edit("p.toml", "'echo", "': changed; echo");
    project.sh("pipe freeze p.toml; pipe run p.toml; pipe push --remote $OUTSIDE/remote").ok();

    project.sh("rm .pipe/ledger*/00000002; pipe fsck").exits(5).says("restore those");
    project.sh("pipe pull --remote $OUTSIDE/remote; pipe fsck").ok().says("2 seals");

    project.sh("pipe freeze p.toml --set least=0; rm .pipe/ledger*/00000001").ok();
    project.pipe("run p.toml").exits(5).says("into a new store");
    project.sh("export PIPE_STORE=$OUTSIDE/new; pipe pull --remote $OUTSIDE/remote; pipe check p.toml").ok();
}

#[test]
fn in_a_bundle() {
    let project = signed();
    project.pipe("export --logs -o good.tar").ok();
    let bytes = std::fs::read(project.root.join("good.tar")).unwrap();
    for member in tar::Archive::new(&bytes[..]).entries().unwrap().map(Result::unwrap) {
        let mut altered = bytes.clone();
        altered[(member.raw_file_position() + member.size() / 3) as usize] ^= 1;
        std::fs::write(project.root.join("bad.tar"), altered).unwrap();
        project.pipe("verify bad.tar --trust").exits(5);
    }
    project.sh("cp good.tar bad.tar; tar --delete --wildcards -f bad.tar 'ledger/*'; pipe verify bad.tar --no-replay").exits(5);
}

#[test]
fn a_damaged_output_is_set_aside_and_made_again() {
    let project = Project::sealed();
    project.ran("");
    corrupt(&project.object("3\n"));
    project.edit("p.toml", "'echo", "': changed; echo").pipe("run p.toml").exits(5).says("damaged");
    assert_eq!(project.pipe("status p.toml --json").ok().tasks("pending"), ["count"]);
    project.pipe("run p.toml").ok().says("the same bytes as before");
    assert_eq!(project.json("outputs/p/measure/report.json")["lines"], 3);
}

#[test]
fn only_a_recorded_receipt_is_a_result() {
    let flip = |project: &Project| corrupt(&files_under(&project.root.join(".pipe/results"))[0]);
    let lose_its_name = |project: &Project| drop(project.sh("rm .pipe/receipts/*/*").ok());
    for harm in [flip, lose_its_name] {
        let project = Project::new("stage.s = { run = 'echo 1 > o', outputs.o = 'o' }");
        project.ran("");
        harm(&project);
        project.pipe("run p.toml").exits(5).says("not a receipt that was recorded");
        assert_eq!(project.ran(""), ["s"]);
        project.sh("touch .pipe/results/*/*").ok();
        assert!(project.ran("").is_empty());
    }
}

#[test]
fn the_view_is_put_back_and_never_replaces_a_file_of_the_users() {
    let project = Project::new(
        "stage.s = { run = 'echo small > s; head -c 20M /dev/zero > big', outputs = { s = 's', big = 'big' } }",
    );
    project.write("outputs/p/s/s", "mine").pipe("run p.toml").ok().says("not put there by pipe");
    assert_eq!(project.read("outputs/p/s/s"), "mine");
    project.sh("rm outputs/p/s/s; pipe run p.toml; echo edited >> outputs/p/s/s; pipe run p.toml").ok();
    assert_eq!(project.read("outputs/p/s/s"), "small\n");
    // A large file is a link into the store, so root can write through it.
    project.sh("chmod u+w outputs/p/s/big; echo edited >> outputs/p/s/big; pipe run p.toml").exits(5);
    assert_eq!(project.ran(""), ["s"]);
    project.sh("head -c 20M /dev/zero | cmp - outputs/p/s/big").ok();
}

#[test]
fn a_newer_store_is_refused() {
    Project::sealed()
        .write(".pipe/format", "pipe store 2\n")
        .pipe("run p.toml")
        .exits(2)
        .says("upgrade pipe");
}
