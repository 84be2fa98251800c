//! What is printed: users' text stays text, numbers are whole, and logs are streamed.

use crate::project::*;

/// As TOML and JSON write it, and as it must be shown.
const CONTROLS: &str = r"x\u001b[2K\r\u009b\u202e\nforged";

fn with_controls() -> Project {
    Project::new(&format!(
        r#"[stage.s]
        matrix.m = ["{CONTROLS}"]
        run = "printf '%s\\n' {{{{ matrix.m }}}} | head -1; echo 1 > o; test -z \"${{FAIL:-}}\""
        pass_env = ["FAIL"]
        outputs.o = "o"
        [stage.d]
        uses = "seal"
        inputs.r = "s.o"
        notes = ["{CONTROLS}"]
        gates."{CONTROLS}" = "r == [1]""#
    ))
}

#[track_caller]
fn assert_harmless(text: &str) {
    assert!(!text.contains(['\u{1b}', '\r', '\u{9b}', '\u{202e}']), "{text:?}");
    assert!(!text.contains("\nforged"), "{text}");
}

#[test]
fn control_characters_in_names_notes_and_logs_are_escaped() {
    let project = with_controls();
    let failed = project.sh("FAIL=1 pipe run p.toml").exits(1).says(r"x\u001b[2K\r\u009b");
    assert_harmless(&(failed.out + &failed.err));
    let task = r"$'s[m=x\e[2K\r\xc2\x9b\xe2\x80\xae\nforged]'";
    let show_task = format!("show {task}");
    for command in ["status p.toml", "run p.toml -v", "check p.toml", "show", &show_task, "verify"] {
        let done = project.pipe(command).ok().says(CONTROLS);
        assert_harmless(&(done.out + &done.err));
    }
    let json = project.pipe("show --json").ok();
    assert_harmless(&json.out);
    assert_eq!(json.json()["notes"][0], "x\u{1b}[2K\r\u{9b}\u{202e}\nforged");

    project.pipe(&format!("retract {} --reason {task}", text(&json.json()["id"]))).ok();
    for command in ["log", "check p.toml"] {
        let done = project.pipe(command).says(CONTROLS);
        assert_harmless(&(done.out + &done.err));
    }
    assert!(!project.pipe(task).exits(2).err.contains(['\u{1b}', '\r', '\u{9b}']));
}

#[test]
#[ignore = "needs script, from util-linux"]
fn a_terminal_gets_our_colours_and_none_of_a_tasks() {
    let on_terminal = |log: &str| {
        let project = Project::new(&format!("stage.s.run = '''printf '{log}'; false'''"));
        project.sh("unset NO_COLOR; TERM=xterm script -qec 'pipe run p.toml' /dev/null").exits(1)
    };
    on_terminal("plain").says("\u{1b}[31m");
    assert!(!on_terminal(r"\033[8m").says(r"\u001b[8m").out.contains("\u{1b}[8m"));
}

#[test]
fn markdowns_markup_is_escaped() {
    let project = Project::new(
        r##"[stage.d]
        uses = "seal"
        gates.__a_b__ = "true"
        notes = ["# *x* [y](z) <b>", "- a\n\n## pass", "1. see https://a.test or www.a.test", "    0.5 a_b"]"##,
    );
    project.sh("pipe run p.toml; pipe check p.toml --markdown m.md").ok();
    let markdown = project.read("m.md");
    for line in [
        "| &#95;&#95;a_b&#95;&#95; | pass |",
        "> &#35; &#42;x&#42; &#91;y&#93;(z) &#60;b&#62;\n",
        "> &#45; a&#92;n&#92;n&#35;&#35; pass\n",
        "> 1&#46; see https&#58;//a.test or www&#46;a.test\n",
        "> &#32;   0.5 a_b\n",
    ] {
        assert!(markdown.contains(line), "no {line} in {markdown}");
    }
}

#[test]
fn a_gates_value_is_never_rounded() {
    let project = Project::new(
        "source.r.path = 'r.json'\n[stage.d]\nuses = 'seal'\ninputs.r = 'r'\n\
         gates.g = 'r.x >= 0.9'\ngates.long = 'max(r.list) < 1'",
    );
    let list = ["1.2345678901234566e-7"; 9].join(", ");
    project.write("r.json", &format!(r#"{{"x": 0.89999999, "list": [{list}]}}"#));
    project.pipe("run p.toml").exits(3).says("r.x = 0.89999999\n").says(", 1.2345678901234566e-7…");
    project.pipe("check p.toml --markdown m.md --junit j.xml").exits(3);
    project.pipe("report -o r.html").ok();
    for file in ["m.md", "j.xml", "r.html"] {
        assert!(project.read(file).contains("0.89999999"), "{file}");
    }
}

#[test]
fn show_gives_a_log_whole_across_its_pieces() {
    // Seven bytes a line, so that pieces end inside the character and inside the CRLF.
    let project = Project::new(r#"stage.s.run = '''printf '€"x\r\n%.0s' {1..70000}; printf '\xe2' '''"#);
    project.ran("");
    let log = "€\"x\r\n".repeat(70_000) + "\u{fffd}";
    assert!(project.pipe("show s").ok().out.ends_with(&format!("\nlog\n{log}")));
    let shown = project.pipe("show s --json").ok().json();
    assert!(shown["log"] == log && shown["retracted"].is_null() && shown["receipt"]["task"] == "s");

    let stored = files_under(&project.root.join(".pipe/objects"));
    corrupt(stored.iter().max_by_key(|path| path.metadata().unwrap().len()).unwrap());
    assert_eq!(project.pipe("show s").exits(5).out, "");
}

#[test]
fn show_holds_little_of_a_log_in_memory() {
    let project = Project::new("stage.s.run = 'yes 0123456789abcdef | head -c 60000000 || true'");
    project.ran("");
    for flag in ["", "--json"] {
        // It waits to write the rest, while its peak so far is read.
        let script = format!(
            "exec 3< <(exec pipe show s {flag}); pid=$!; head -c 1000000 <&3 > /dev/null; \
             sed -n 's/^VmHWM:\\s*\\([0-9]*\\) kB/\\1/p' /proc/$pid/status"
        );
        let peak_kib: u64 = project.sh(&script).ok().out.trim().parse().unwrap();
        assert!(peak_kib < 55_000, "{peak_kib} KiB");
    }
}
