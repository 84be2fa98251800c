//! The options of an allowed_signers file.

use crate::damage::signed;
use crate::project::*;

const ACCEPTED: i32 = 0;
const MALFORMED: i32 = 2;
const REFUSED: i32 = 4;

/// The tests run nine hours ahead of UTC. `$SOON` is the time in UTC four hours from now.
const OPTIONS: [(&str, i32); 22] = [
    (r#"valid-after="20200101",VALID-BEFORE="209901011200Z""#, ACCEPTED),
    (r#"valid-after="$SOON""#, ACCEPTED),
    (r#"valid-after="${SOON}Z""#, REFUSED),
    (r#"valid-before="$SOON""#, REFUSED),
    (r#"valid-before="${SOON}utc""#, ACCEPTED),
    (r#"namespaces="git,p?pe-*""#, ACCEPTED),
    (r#"namespaces="*,!pipe-**""#, REFUSED),
    (r#"namespaces="[p]ipe-seal""#, REFUSED),
    (r#"namespaces="pipe-seal/""#, REFUSED),
    ("cert-authority", REFUSED),
    (r#"valid-before="31.12.2020""#, MALFORMED),
    (r#"valid-before="expired""#, MALFORMED),
    (r#"valid-before="2099""#, MALFORMED),
    (r#"valid-before="20991301""#, MALFORMED),
    (r#"valid-before="209901012400""#, MALFORMED),
    (r#"valid-after="19600101""#, MALFORMED),
    (r#"valid-after="""#, MALFORMED),
    ("valid-after", MALFORMED),
    ("valid-before=20990101", MALFORMED),
    (r#"valid-before="20990101","#, MALFORMED),
    (r#"valid-before="20990101",valid-before="20990101""#, MALFORMED),
    (r#"valid-after="20990101",valid-before="20200101""#, MALFORMED),
];

fn with_options(project: &Project, options: &str, command: &str) -> Done {
    project.sh(&format!(
        "export TZ=JST-9; SOON=$(date -u -d '4 hours' +%Y%m%d%H%M%S)\n\
         cat > allowed <<END\ntester {options} $(cut -d' ' -f2,3 signers)\nEND\n{command}"
    ))
}

#[test]
fn times_are_local_and_a_malformed_line_is_an_error() {
    let project = signed();
    for (options, code) in OPTIONS {
        let done = with_options(&project, options, "pipe verify --no-replay --signers allowed");
        assert_eq!(done.code, code, "{options}: {}", done.err);
        assert_eq!(done.err.contains("allowed:1: "), code == MALFORMED, "{options}: {}", done.err);
    }
}

#[test]
#[ignore = "needs ssh-keygen"]
fn openssh_accepts_the_same_lines() {
    let project = signed();
    let verify =
        "ssh-keygen -Y verify -f allowed -I tester -n pipe-seal -s .pipe/signatures/* < .pipe/seals/*";
    for (options, code) in OPTIONS {
        let done = with_options(&project, options, verify);
        assert_eq!(done.code == 0, code == ACCEPTED, "{options}: {}", done.err);
        assert_eq!(done.err.contains("bad options"), code == MALFORMED, "{options}: {}", done.err);
    }
}
