//! What a converted `cmd` runs.

use super::*;

/// One stage, which writes each word of `arguments` in brackets.
fn printing(arguments: &str, params: &str, more: &[(&str, &str)]) -> (Project, Done) {
    let stages = format!("stages:\n  s:\n    cmd: |\n      printf '[%s]' {arguments} > o\n    outs: [o]");
    of_files(&[&[("dvc.yaml", &*stages), ("params.yaml", params)], more].concat())
}

#[test]
fn the_first_line_that_fails_ends_the_stage() {
    for cmd in [
        r#""false\necho > o""#,
        r#"["false", "echo > o"]"#,
        r#""false && true\necho > o""#,
        r#""! true\necho > o""#,
        r#""true; exit 3\necho > o""#,
        r#""echo > o\nfalse # why""#,
        r#""echo \"a\nb\" > o""#,
        r#""echo a \\\nno-such-program > o""#,
        r#""cat > o <<END\nno-such-program\nEND""#,
        r#""${two}""#,
    ] {
        let stages = format!("stages: {{s: {{cmd: {cmd}, outs: [o]}}}}");
        let (project, _) = of_files(&[("dvc.yaml", &stages), ("params.yaml", r#"two: "false\necho > o""#)]);
        project.pipe("run pipeline.toml").exits(1);
    }
}

#[test]
fn each_line_has_a_shell_of_its_own() {
    let cmd = "cd /\nexport A=1\nB=2\nexit 0\nfalse | true\nfalse; echo $A$B. > o";
    let (project, _) = of_files(&[("dvc.yaml", &format!("stages: {{s: {{cmd: {cmd:?}, outs: [o]}}}}"))]);
    assert_eq!(output(&project, "", "s/o"), ".\n");
}

#[test]
fn tables_and_text_follow_edits_and_set() {
    let params = "t: {rate: 0.1, name: a b}\nflags: -a 1\ntitle: x y\ndepth: null";
    let (project, _) = printing(r#"${t} ${flags} "${title}" ${depth}"#, params, &[]);
    assert_eq!(output(&project, "", "s/o"), "[--rate][0.1][--name][a b][-a][1][x y][None]");
    project.edit("params.yaml", "rate: 0.1", "rate: 0.7, new: [1, 2]").edit("params.yaml", "-a 1", "''");
    assert_eq!(
        output(&project, "--set 'title=$(touch hit)' --set depth=3", "s/o"),
        "[--rate][0.7][--new][1][2][--name][a b][$(touch hit)][3]"
    );
    project.pipe("run pipeline.toml --set 'flags=a; touch hit'").exits(2).says("shell syntax");
}

#[test]
fn a_value_that_is_shell_code_is_written_in_and_cannot_change() {
    let (project, said) = printing("${sum} $((${n} + 1))", "sum: $((1 + 2))\nn: 1", &[]);
    said.says("shell code: sum;");
    assert_eq!(output(&project, "--set n=4", "s/o"), "[3][5]");
    project.edit("params.yaml", "1 + 2", "2 + 2").pipe("run pipeline.toml").exits(2).says("params.sum");
}

#[test]
fn a_value_that_starts_a_line_with_an_assignment_keeps_its_meaning() {
    let stages = r#"stages: {s: {cmd: '${before} printenv "A" > o', outs: [o]}}"#;
    let (project, _) = of_files(&[("dvc.yaml", stages), ("params.yaml", "before: A=1")]);
    assert_eq!(output(&project, "", "s/o"), "1\n");
}

#[test]
fn the_parsing_settings_are_followed() {
    let params = "t: {fast: false, sizes: [1, 2]}";
    let config = (".dvc/config", "[core]\n    no_scm = True\n[parsing]\n    bool = boolean_optional\n");
    let local = (".dvc/config.local", "['remote \"a\"']\n    url = /a\n[parsing]\n    list = Append\n");
    assert_eq!(output(&printing("${t}", params, &[]).0, "", "s/o"), "[--sizes][1][2]");
    assert_eq!(
        output(&printing("${t}", params, &[config, local]).0, "", "s/o"),
        "[--no-fast][--sizes][1][--sizes][2]"
    );
}

#[test]
fn braces_stay_text() {
    let (project, _) = printing(r#"'{{ a }}' {{b}} "${t}" \${NONE:-{{c}}}"#, "t: '{{ d }}'", &[]);
    assert_eq!(output(&project, "", "s/o"), "[{{ a }}][{{b}}][{{ d }}][{{c}}]");
}

#[test]
fn a_stage_that_always_changes_always_runs() {
    let stages = "stages: {a: {cmd: echo > o, outs: [o], always_changed: true}, b: {cmd: echo}, \
                  c: {cmd: echo > p, outs: [p]}}";
    let (project, _) = of_files(&[("dvc.yaml", stages)]);
    project.pipe("run pipeline.toml").ok();
    assert_eq!(project.pipe("run pipeline.toml --json").ok().tasks("ran"), ["a", "b"]);
}
