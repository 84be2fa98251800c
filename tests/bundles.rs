//! Bundles, signatures, and gating CI on them.

use crate::project::*;
use crate::{damage::signed, damage::write_key, freezing::held};
use sha2::{Digest, Sha256};
use ssh_key::{
    Algorithm, HashAlg, PublicKey, Signature, SigningKey, SshSig, private::Ed25519Keypair, public::SkEd25519,
};

#[test]
fn a_bundle_runs_only_when_trusted_and_imports_as_results() {
    let (ours, theirs) = (Project::sealed(), Project::sealed());
    ours.sh(&format!("pipe run p.toml; pipe export -o {}/b.tar", theirs.root.display())).ok();
    write_key(&theirs);
    theirs.pipe("verify b.tar").exits(4);
    theirs.pipe("import b.tar").exits(4);
    assert!([4, 5].contains(&theirs.pipe("verify b.tar --signers signers").code));
    assert_eq!(theirs.pipe("verify b.tar --trust --json").ok().grades(), ["identical"]);
    assert!(!theirs.has(".pipe"));
    theirs.pipe("import b.tar --trust").ok();
    assert!(theirs.ran("").is_empty());
    theirs.pipe("export -o b.tar").exits(4);
}

#[test]
fn a_signature_stands_in_for_trust() {
    let project = signed();
    project
        .sh("pipe export -o b.tar; pipe verify b.tar --signers signers; pipe check p.toml --signers signers")
        .ok();
    project.edit("signers", "tester ", "tester namespaces=\"git\" ");
    assert!([4, 5].contains(&project.pipe("verify b.tar --signers signers").code));
}

#[test]
#[ignore = "needs ssh-keygen"]
fn openssh_and_pipe_accept_each_others_signatures() {
    for kind in ["ed25519", "rsa", "rsa -b 1024 -m PEM", "ecdsa -b 256", "ecdsa -b 384", "ecdsa -b 521"] {
        let project = Project::sealed();
        let script = format!(
            "pipe run p.toml; for k in ours theirs; do ssh-keygen -q -t {kind} -N '' -f $k; echo \"me $(cat $k.pub)\" > $k.allowed; done
             pipe sign --key ours; cp .pipe/seals/* seal
             ssh-keygen -Y verify -f ours.allowed -I me -n pipe-seal -s .pipe/signatures/* < seal
             if pipe verify --signers theirs.allowed; then exit 9; fi
             ssh-keygen -Y sign -f theirs -n pipe-seal seal; pipe sign --signature seal.sig; pipe verify --signers theirs.allowed"
        );
        project.sh(&script).ok();
    }
}

#[test]
#[ignore = "needs ssh-keygen"]
fn a_kind_of_key_that_is_not_supported_is_not_called_bad() {
    let project = Project::sealed();
    let keys = "pipe run p.toml; new() { ssh-keygen -q -N '' \"$@\"; }
                new -t dsa -f dsa; new -t ed25519 -f user; new -t ed25519 -f authority
                ssh-keygen -q -s authority -I me -n me user.pub";
    project.sh(keys).ok();
    for (key, kind) in [("dsa", "a DSA key"), ("user-cert.pub", "a certificate")] {
        project.pipe(&format!("sign --key {key}")).exits(2).says(kind).says("not support");
    }
    assert!(!project.has(".pipe/signatures"));

    // As a later release might have left it.
    let made = project.sh("cat .pipe/seals/* | ssh-keygen -q -Y sign -n pipe-seal -f dsa").ok().out;
    let seal = project.sh("ls .pipe/seals").out;
    project.write(&format!(".pipe/signatures/{}.{}", seal.trim(), blake3::hash(made.as_bytes())), &made);
    project.pipe("verify --no-replay").ok().says("not support");
    project
        .sh("echo me $(cat dsa.pub) > allowed; pipe verify --signers allowed")
        .exits(4)
        .says("not support");
}

/// What a security key would make of `message`, by OpenSSH's PROTOCOL.u2f.
fn sign_as_a_token(secret: &impl SigningKey, message: &[u8]) -> SshSig {
    const TOUCHED_AND_COUNTER: [u8; 5] = [1, 0, 0, 0, 7];
    let asked = SshSig::signed_data("pipe-seal", HashAlg::Sha512, message).unwrap();
    let signed = [&Sha256::digest("ssh:")[..], &TOUCHED_AND_COUNTER, &Sha256::digest(asked)].concat();
    let made = [secret.try_sign(&signed).unwrap().as_bytes(), &TOUCHED_AND_COUNTER].concat();
    let key = SkEd25519::new(*secret.public_key().ed25519().unwrap(), "ssh:");
    SshSig::new(key.into(), "pipe-seal", HashAlg::Sha512, Signature::new(Algorithm::SkEd25519, made).unwrap())
        .unwrap()
}

#[test]
#[ignore = "needs ssh-keygen"]
fn a_security_keys_signature_is_accepted_as_openssh_accepts_it() {
    let project = Project::sealed();
    let seal = project.sh("pipe run p.toml >&2; cat .pipe/seals/*").ok().out;
    let made =
        sign_as_a_token(&ssh_key::PrivateKey::from(Ed25519Keypair::from_seed(&[7; 32])), seal.as_bytes());
    project.write("made", &made.to_pem(Default::default()).unwrap());
    project.write(
        "allowed",
        &format!("me {}\n", PublicKey::from(made.public_key().clone()).to_openssh().unwrap()),
    );
    project.sh("ssh-keygen -Y verify -f allowed -I me -n pipe-seal -s made < .pipe/seals/*").ok();
    project.sh("pipe sign --signature made; pipe verify --signers allowed").ok();
}

#[test]
fn a_hostile_or_broken_bundle_is_refused_and_writes_nothing() {
    let project = Project::sealed();
    project.sh("pipe run p.toml; pipe export -o good.tar").ok();
    let good = std::fs::read(project.root.join("good.tar")).unwrap();
    let with_member = |name: &str, kind: tar::EntryType, size: u64| {
        let mut header = tar::Header::new_old();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_entry_type(kind);
        header.set_size(size);
        header.set_link_name(&project.outside).unwrap();
        header.set_cksum();
        [&good[..1024], header.as_bytes(), &good[1024..]].concat()
    };
    let (file, escape) = (tar::EntryType::Regular, project.outside.join("escaped"));
    for bytes in [
        with_member("../../../escaped", file, 0),
        with_member(escape.to_str().unwrap(), file, 0),
        with_member("objects/../../escaped", file, 0),
        with_member("objects", tar::EntryType::Symlink, 0),
        with_member("objects", tar::EntryType::Link, 0),
        with_member(&format!("objects/{}", "0".repeat(64)), file, 1 << 32),
        good[..good.len() / 2].to_vec(),
        good[..good.len() - 2048].to_vec(),
        Vec::new(),
    ] {
        std::fs::write(project.root.join("bad.tar"), bytes).unwrap();
        project.sh("TMPDIR=$OUTSIDE pipe verify bad.tar --trust").exits(5);
        project.sh("TMPDIR=$OUTSIDE pipe import bad.tar --trust --store fresh").exits(5);
        assert!(std::fs::read_dir(&project.outside).unwrap().next().is_none() && !project.has("fresh"));
    }
}

#[test]
fn logs_and_held_out_bytes_travel_only_on_request() {
    let project = held();
    project.edit("p.toml", "echo counting", "printf 'in the %s' log");
    project.sh("pipe freeze p.toml; pipe run p.toml --open-holdout; pipe export -o plain.tar; pipe export --logs --with-holdout -o all.tar").ok();
    project.sh("grep -a -e secret -e 'in the log' plain.tar").exits(1);
    project.sh("grep -aq secret all.tar; grep -aq 'in the log' all.tar").ok();
    assert_eq!(project.pipe("verify plain.tar --trust --json").ok().grades(), ["identical", "unchecked"]);
    assert_eq!(project.pipe("verify all.tar --trust --json").ok().grades(), ["identical"]);
}

#[test]
fn a_thin_bundle_gates_a_clone_that_has_no_data() {
    let project = Project::sealed();
    project.sh("pipe run p.toml; pipe export --thin -o thin.tar; pipe run p.toml --set least=9 || pipe export --thin -o failed.tar").ok();
    project.write("data.txt", "other").pipe("check p.toml --seal thin.tar").exits(6);
    project
        .sh("rm -r .pipe outputs data.txt; pipe check p.toml --seal thin.tar --junit j.xml --markdown m.md")
        .ok()
        .says("taken from the seal");
    assert!(
        project.read("j.xml").contains("enough")
            && project.read("m.md").contains("enough")
            && !project.has(".pipe")
    );
    project.pipe("check p.toml --seal thin.tar --set least=1").exits(6);
    project.pipe("check p.toml --seal thin.tar --preregistered").exits(3);
    project.pipe("check p.toml --seal failed.tar --set least=9 --junit j.xml").exits(3);
    assert!(project.read("j.xml").contains("<failure"));
    project.write("count.sh", "echo 3").pipe("check p.toml --seal thin.tar").exits(6).says("count.sh");
}

#[test]
fn a_bundle_from_before_the_freeze_falls_with_its_definition() {
    let project = Project::sealed();
    project.sh("pipe run p.toml; pipe export --thin -o early.tar").ok();
    let retract = |more: &str| {
        let frozen = project.pipe(&format!("freeze p.toml --json {more}")).ok().json();
        project.pipe(&format!("retract {} --reason 'bad labels'", text(&frozen["definition"]))).ok();
    };
    retract("--set least=1");
    project.pipe("check p.toml --seal early.tar").ok();
    retract("");
    project.pipe("check p.toml --seal early.tar").exits(3).says("bad labels");
    project.sh("rm data.txt; pipe check p.toml --seal early.tar").exits(3).says("bad labels");
}

#[test]
fn a_whole_bundle_brings_back_the_data_that_a_thin_one_or_gc_left_out() {
    let project = Project::sealed();
    let id = text(&project.seal("")["id"]).to_owned();
    project.sh("pipe export -o ../whole.tar; pipe export --thin -o ../thin.tar").ok();
    for without_data in ["pipe import ../thin.tar --trust", "pipe gc --unused --forget $ID"] {
        let script = format!("export ID={id} PIPE_STORE=../second; {without_data}; pipe verify $ID");
        project.sh(&script).exits(2).says("only this seal's records");
        let script = format!(
            "export PIPE_STORE=../second; pipe import ../whole.tar --trust; pipe gc --unused; pipe verify {id}"
        );
        project.sh(&script).ok();
    }
}
