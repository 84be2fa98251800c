use crate::testing::{Bench, shell};
use pipe_stats::Random;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

fn apply(bench: &Bench, on_conflict: &str) -> Result<Value, String> {
    bench.run("patch.apply@2", json!({ "on_conflict": on_conflict }), &["source", "patch"])
}

fn files(folder: &Path) -> BTreeMap<PathBuf, String> {
    let entries = walkdir::WalkDir::new(folder).into_iter().map(Result::unwrap);
    let paths = entries.filter(|entry| entry.file_type().is_file()).map(|entry| entry.into_path());
    paths
        .map(|path| (path.strip_prefix(folder).unwrap().into(), fs::read_to_string(&path).unwrap()))
        .collect()
}

/// Applies each text-only commit with both versions of `patch.apply` and with `git apply`, and gives how many there were.
fn compare_with_git(repository: &Path) -> usize {
    let (git, mut count) = (format!("git -c safe.directory='*' -C '{}'", repository.display()), 0);
    for commit in shell(repository, &format!("{git} rev-list --no-merges --min-parents=1 HEAD")).lines() {
        let changed = shell(repository, &format!("{git} diff --numstat {commit}^ {commit}"));
        if changed.is_empty() || changed.lines().any(|line| line.starts_with("-\t")) {
            continue;
        }
        let bench = Bench::new();
        bench.shell(&format!(
            "mkdir source; {git} archive {commit}^ | tar -x -C source; {git} format-patch -C --stdout -1 {commit} > patch"
        ));
        bench.run("patch.apply@1", json!({}), &["source", "patch"]).expect(commit);
        bench.shell("mv tree old");
        apply(&bench, "error").expect(commit);
        bench.shell("cd source; git apply --whitespace=nowarn ../patch");
        bench.shell("git diff --no-index --stat source tree >&2; git diff --no-index --stat source old >&2");
        count += 1;
    }
    count
}

#[test]
fn apply_agrees_with_git_on_awkward_commits() {
    let bench = Bench::new();
    let script = r#"git init -q; save() { git add -A; git -c user.name=t -c user.email=t@example.org commit -qm "$1"; }
        seq 40 > a; printf 'x\r\ny\r\n' > crlf; printf 'no end' > open; printf -- '-- one\n++ two\n' > sql; save first
        mkdir d; git mv a 'd/é b'; echo 41 >> 'd/é b'; chmod +x sql; : > empty; save rename
        printf 'x\r\nz\r\n' > crlf; printf 'no end\nyet' > open; printf '++ two\n' > sql; ln -s open link; save edits
        cp 'd/é b' 'tab	"q"'; sed -i 1d 'd/é b'; rm empty link; ln -s sql link; save copy
        rm -r d open; echo file > d; mkdir open; echo in > open/x; rm link; echo plain > link; save kinds"#;
    bench.shell(script);
    assert_eq!(compare_with_git(&bench.at("")), 4);
}

#[test]
#[ignore = "needs this repository's history"]
fn apply_agrees_with_git_on_our_own_history() {
    assert!(compare_with_git(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")) > 0);
}

/// Few distinct lines, so that a hunk often fits in several places.
fn random_line(random: &mut Random) -> &'static str {
    ["a\n", "a\n", "b\n", "c\r\n", "\n", "-- d\n", "++ e\n"][random.below(7)]
}

fn edited(lines: &[&'static str], edits: usize, random: &mut Random) -> Vec<&'static str> {
    let mut lines = lines.to_vec();
    for _ in 0..edits {
        let start = random.below(lines.len() + 1);
        let end = lines.len().min(start + random.below(3));
        lines.splice(start..end, (0..random.below(3)).map(|_| random_line(random)).collect::<Vec<_>>());
    }
    lines
}

/// Writes `a` and `b`, between which the patch is made, and `source`, which has sometimes drifted from `a`.
fn write_trees(bench: &Bench, random: &mut Random) {
    bench.shell("mkdir a b source");
    let drifts = random.below(2) == 0;
    for name in ["f", "d/é g"] {
        let old: Vec<&str> = (0..random.below(25)).map(|_| random_line(random)).collect();
        let new = edited(&old, 1 + random.below(4), random);
        let drifted = edited(&old, usize::from(drifts) * random.below(3), random);
        let [old_end, new_end] = [(); 2].map(|()| if random.below(5) == 0 { "end" } else { "" });
        // Now and then the second file is new, or deleted.
        let fate = if name == "f" { 2 } else { random.below(6) };
        if fate != 0 {
            bench.write(&format!("a/{name}"), old.concat() + old_end);
            bench.write(&format!("source/{name}"), drifted.concat() + old_end);
        }
        if fate != 1 {
            bench.write(&format!("b/{name}"), new.concat() + new_end);
        }
    }
}

#[test]
fn apply_agrees_with_git_on_random_patches_of_every_style() {
    let styles = [
        "git diff --no-index --no-prefix -U0 a b",
        "git diff --no-index --no-prefix -U1 a b",
        "diff -rN -U0 a b",
        "TZ=EST5 diff -ruN a b",
        "cp a/f f.orig; cp b/f f; diff -u f.orig f",
        "cp a/f f; cp b/f f.new; diff -U0 f f.new",
    ];
    let cases: u64 = std::env::var("PIPE_FUZZ").map_or(120, |count| count.parse().unwrap());
    let mut applied = 0;
    for seed in 0..cases {
        let (bench, style) = (Bench::new(), styles[seed as usize % styles.len()]);
        write_trees(&bench, &mut Random::new(seed, 0));
        let git = bench.shell(&format!(
            "{{ {style} || true; }} > patch; cp -r source theirs; cd theirs
            grep -qE '^( |diff -ruN)' ../patch || zero=--unidiff-zero
            git apply --whitespace=nowarn ${{zero-}} ../patch && echo applied || true"
        ));
        let result = apply(&bench, "report").unwrap();
        let patch = fs::read_to_string(bench.at("patch")).unwrap();
        if result["reason"].as_str().is_some_and(|reason| reason.contains("join two lines")) {
            // git does join them. Only the last line of these files has no line end.
            let is_joined =
                |text: &String| text.trim_end_matches("end").contains("end") || text.ends_with("endend");
            assert!(
                git.is_empty() || files(&bench.at("theirs")).values().any(is_joined),
                "seed {seed}:\n{patch}"
            );
            continue;
        }
        assert_eq!(result["applied"], !git.is_empty(), "seed {seed}: {result}\n{patch}");
        assert_eq!(files(&bench.at("tree")), files(&bench.at("theirs")), "seed {seed}:\n{patch}");
        applied += u64::from(!git.is_empty());
    }
    assert!(applied > cases / 2 && applied < cases * 19 / 20, "{applied} applied");
}

#[test]
fn patches_as_people_save_them_apply() {
    let plain = "--- old/a\t2020-01-01 00:00:00 +0000\n+++ new/a\t2020-01-01 00:00:00 +0000\n@@ -1,3 +1,3 @@\n 1\n \n-2\n+3\n";
    for patch in [
        format!("\u{feff}{}", plain.replace('\n', "\r\n")),
        plain.replace('\t', "    "),
        plain.replace("\n \n", "\n\n"),
        format!("Here is the fix:\n```diff\n{plain}```"),
    ] {
        let bench = Bench::new();
        bench.write("source/a", "1\n\n2\n");
        bench.write("patch", &patch);
        apply(&bench, "error").expect(&patch);
        assert_eq!(files(&bench.at("tree")), [("a".into(), "1\n\n3\n".into())].into(), "{patch}");
    }
}

#[test]
fn a_deletion_with_no_context_takes_the_line_that_it_names() {
    let after = |uses: &str| {
        let bench = Bench::new();
        bench.write("source/a", "0\nx\n1\nx\n2\n");
        bench.write("patch", "--- a/a\n+++ b/a\n@@ -4 +3,0 @@\n-x\n");
        bench.run(uses, json!({}), &["source", "patch"]).unwrap();
        fs::read_to_string(bench.at("tree/a")).unwrap()
    };
    assert_eq!(after("patch.apply@2"), "0\nx\n1\n2\n");
    assert_eq!(after("patch.apply@1"), "0\n1\nx\n2\n", "version 1 keeps its answer");
}

#[test]
fn a_patch_that_does_not_fit_is_an_error_or_on_request_a_result() {
    let new = |path: &str| format!("--- /dev/null\n+++ b/{path}\n@@ -0,0 +1 @@\n+x\n");
    let link = |target: &str| {
        let headers = "diff --git a/d/l b/d/l\nnew file mode 120000\n--- /dev/null\n+++ b/d/l\n";
        format!("{headers}@@ -0,0 +1 @@\n+{target}\n\\ No newline at end of file\n")
    };
    for (patch, message) in [
        ("--- a/b\n+++ b/b\n@@ -1 +1 @@\n-1\n+2\n".to_owned(), "not in the tree"),
        (new("fine") + "--- a/a\n+++ b/a\n@@ -1 +1,2 @@\n 1\n+2\n", "does not fit"),
        ("--- a/a\n+++ b/a\n@@ -1 +1 @@\n-1\r\n+2\r\n".to_owned(), "line ends"),
        (new("b").replace("--- ", "\x1b[1m--- ").replace("@@ -", "\x1b[36m@@ -"), "colour"),
        (new("a"), "already exists"),
        (new("d"), "is a folder"),
        (new("../out"), "plain path"),
        (new("link/x"), "under a file or a link"),
        (new(&"n".repeat(300)), "too long"),
        (link("../../out"), "out of the tree"),
        (link("../link/.."), "out of the tree"),
        (new("b") + "Binary files a/z and b/z differ\n", "(`Binary files a/z and b/z differ`)"),
        ("Symbolic links a/l and b/l differ\n".to_owned() + &new("b"), "does not hold"),
        (new("b") + "File a/d is a directory while file b/d is a regular file\n", "does not hold"),
        (String::new(), "empty"),
        ("I could not fix it.\n".to_owned(), "changes no file"),
        (new("b").replace("+1 @@", "+1,2 @@"), "ends before"),
        (new("b").trim_end().to_owned(), "no line end"),
        ("diff --git a/a b/a\nindex 1..2 100644\n".to_owned(), "cut short"),
        ("diff --git a/a b/a\nindex 1..2 100644\nBinary files a/a and b/a differ\n".to_owned(), "binary"),
    ] {
        let bench = Bench::new();
        bench.shell("mkdir -p source/d; seq 2 > source/a; touch source/d/e; ln -s . source/link");
        bench.write("patch", patch);
        let error = apply(&bench, "error").unwrap_err();
        assert!(error.contains(message), "{error}");
        let result = apply(&bench, "report").unwrap();
        assert_eq!((&result["applied"], &result["reason"]), (&json!(false), &json!(error)));
        assert_eq!(files(&bench.at("tree")), files(&bench.at("source")));
    }
}

/// What the file `f` becomes, or why the patch does not apply.
fn patched_file(source: &str, command: &str, hunk: &str) -> Result<String, String> {
    let bench = Bench::new();
    bench.write("source/f", source);
    bench.write("patch", format!("{command}\n--- a/f\n+++ b/f\n{hunk}"));
    apply(&bench, "error").map(|_| fs::read_to_string(bench.at("tree/f")).unwrap())
}

#[test]
fn two_lines_are_never_joined() {
    for (source, hunk) in [
        ("a\n-- x\n", "@@ -0,0 +1 @@\n+a\n\\ No newline at end of file\n"),
        ("c\na\nd\n", "@@ -1 +1 @@\n-a\n+c\n\\ No newline at end of file\n"),
        ("a", "@@ -1,0 +2 @@\n+b\n"),
        ("a\n", "@@ -1 +1,3 @@\n a\n+b\n\\ No newline at end of file\n+c\n"),
    ] {
        let error = patched_file(source, "", hunk).unwrap_err();
        assert!(error.contains("join two lines"), "{hunk}: {error}");
    }
}

#[test]
fn a_hunk_with_no_context_is_the_whole_file_if_its_command_asked_for_context() {
    let hunk = "@@ -1 +0,0 @@\n-x\n";
    for options in ["-ru", "-urN", "-rN -U1", "-r -U 10", "-r --unified", "-r '--unified=3'"] {
        let command = format!("diff {options} a/f b/f");
        assert!(patched_file("x\nx\n", &command, hunk).unwrap_err().contains("does not fit"), "{command}");
        assert_eq!(patched_file("x\n", &command, hunk).unwrap(), "", "{command}");
    }
    for options in ["-r -U0", "-rNU0", "-r -U 0", "-r '--unified=0'", "-r 1f2e"] {
        assert_eq!(
            patched_file("x\nx\n", &format!("diff {options} a/f b/f"), hunk).unwrap(),
            "x\n",
            "{options}"
        );
    }
}
