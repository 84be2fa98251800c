//! Scripts are run by bash itself.

use crate::language::{ExprError, Scope, Template, Value};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

fn script(template: &str, x: Value) -> Result<String, ExprError> {
    Template::parse(template).unwrap().script(&Scope::new(vec![("x", x)]))
}

fn text(value: &str) -> Value {
    Value::Text(value.to_owned())
}

/// What it prints. It must succeed in silence, and make no file but `o`.
fn run(script: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let mut bash = std::process::Command::new("bash");
    bash.args(["-euc", &format!("a=A a1=WRONG ab=WRONG; {script}")]).current_dir(&folder);
    let output = bash.output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && errors.is_empty(), "{script}\n{errors}");
    assert!(folder.path().read_dir().unwrap().all(|entry| entry.unwrap().file_name() == "o"), "{script}");
    String::from_utf8(output.stdout).unwrap()
}

/// Each must take any value, and print it in the place of `V`.
const ALWAYS: &[(&str, &str)] = &[
    ("printf '<%s>' {{ x }}", "<V>"),
    ("printf '<%s>' '{{ x }}' \"{{ x }}\" \\${{ x }} '${{ x }}'", "<V><V><$V><$V>"),
    ("printf '<%s>' {{ x }}>o; cat o", "<V>"),
    ("printf '<%s>' {{ x }}{{ x }}</dev/null 2{{ x }}</dev/null", "<VV><2V>"),
    ("printf '<%s>' {{{ x }}}</dev/null", "<{V}>"),
    ("printf '<%s>' $a{{ x }}b \"$a{{ x }}b\"", "<AVb><AVb>"),
    ("printf '<%s>' {b,c{{ x }}}", "<b><cV>"),
    ("v={{ x }} w=({{ x }}); printf '<%s>' \"$v\" \"${w[@]}\"", "<V><V>"),
    ("v={{ x }}; [[ {{ x }} == \"$v\" && $v == {{ x }} && b{{ x }} ]] && printf same", "same"),
    ("v={{ x }}; [[ b$v =~ ^b{{ x }}$ && ! b${v//./c}c =~ ^b{{ x }}$ ]] && printf same", "same"),
    ("v={{ x }}; case $v in {{ x }}) printf '<%s>' {{ x }};; esac", "<V>"),
    ("command_not_found_handle() { printf '<%s>' \"$1\"; }; PATH=/none; b{{ x }}", "<bV>"),
    (": # it's {{ x }}\nprintf '<%s>' {{ x }}", "<V>"),
];

/// Each may refuse a value instead.
const OR_REFUSED: &[(&str, &str)] = &[
    ("cat <<END\n{{ x }}\n$a{{ x }}\nEND\n", "V\nAV\n"),
    ("cat <<-'END'\n\t$a{{ x }}\n\tEND\n", "$aV\n"),
    ("printf %s \"`printf '<%s>' {{ x }}</dev/null`\"", "<V>"),
    ("printf '<%s>' \"${u:-{{ x }}}\" \"${u:-$a{{ x }}}\"", "<V><AV>"),
    ("printf '<%s>' \"${{ x }}\"", "<$V>"),
    ("printf '<%s>' $'\\x4{{ x }}'", "<\u{4}V>"),
    ("v=b{{ x }}; printf '<%s>' \"${v%{{ x }}}\" \"${v/b{{ x }}/c}\"", "<b><c>"),
    ("printf '<%s>' $(( {{ x }} )) $[{{ x }}]", "<V><V>"),
    ("let 'v = {{ x }}' 1; printf '<%s>' $v", "<V>"),
    ("[[ {{ x }} -eq \"{{ x }}\" ]] && printf '<%s>' $(({{ x }}))", "<V>"),
    ("v=(b c); v[{{ x }}]=d; printf '<%s>' \"${v[{{ x }}]}\"", "<d>"),
    ("declare -A m=([{{ x }}]=b [z]=c); printf '<%s>' \"${m[{{ x }}]}\"", "<b>"),
];

/// Code to put a script in, at `S`, which changes nothing that it prints.
const AROUND: &[&str] = &[
    "S",
    "( S\n)",
    "{ S\n} | cat",
    "f() { S\n}; f",
    "if true; then S\nfi",
    "for i in 1; do S\ndone",
    "out=$( S\nprintf .); printf %s \"${out%.}\"",
    "out=\"$(case b in (c) ;; b) :;; esac\nS\nprintf .)\"; printf %s \"${out%.}\"",
    ": <<'E' \"it's\" $((1 + (2))) ${a:-'}'} $'\\'' # \"\nit's\nE\nS",
];

const PIECES: &[&str] = &[
    "1",
    "2",
    "0",
    "-",
    "a",
    "b",
    "=",
    ",",
    "..",
    ".",
    "+",
    "%",
    "@",
    "-f",
    "-eq",
    "END",
    "if",
    "esac",
    "é",
    " ",
    "'",
    "\"",
    "\\",
    "\n",
    "*",
    "#",
    "}",
    "]",
    "$a",
    "$(: >ran)",
    "`: >ran`",
    "a[$(: >ran)]",
    "{{ x }}",
];

proptest! {
    #![proptest_config(ProptestConfig {
        cases: std::env::var("PIPE_FUZZ").map_or(1500, |rounds| rounds.parse().unwrap()),
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_global_rejects: u32::MAX,
        ..Default::default()
    })]

    #[test]
    fn a_value_reaches_bash_exactly_or_is_refused(
        (inner, printed) in select([ALWAYS, OR_REFUSED].concat()),
        around in prop::collection::vec(select(AROUND), 0..3),
        pieces in prop::collection::vec(select(PIECES), 0..4),
    ) {
        let value = pieces.concat();
        // Bash reports these itself.
        let is_float = value.parse::<i64>().is_err() && value.parse::<f64>().is_ok();
        let is_before_start = value.parse().is_ok_and(|index: i64| index < -2) || value == "-0";
        let template = around.iter().fold(inner.to_owned(), |inside, code| code.replace('S', &inside));
        // Inside `$(…)`, bash 5.2 drops a `;` that comes after a here-document.
        let trips_bash = template.split_once("out=").is_some_and(|(_, inside)| inside.contains("<<"));
        prop_assume!(!is_float && !is_before_start && !trips_bash);
        match script(&template, text(&value)) {
            Ok(script) => prop_assert_eq!(run(&script), printed.replace('V', &value), "{}", script),
            Err(error) => prop_assert!(OR_REFUSED.contains(&(inner, printed)) && !error.help.is_empty(), "{error:?}"),
        }
    }
}

#[test]
fn a_plain_value_that_is_no_syntax_is_written_as_it_is() {
    for (template, value) in [
        ("echo {{ x }} >o 2>&1; echo a{{ x }}>o \"{{ x }}\">o ${a}{{ x }} $1{{ x }} $${{ x }}", "1"),
        (
            "echo $(( {{ x }} + 1 )) ${a[{{ x }}]} ${a:{{ x }}:2} {1..{{ x }}}; ((i < {{ x }})); a[{{ x }}]=1",
            "3",
        ),
        ("[[ {{ x }} -gt 0 ]]; echo $((1-{{ x }})) ${a: {{ x }}}", "-2"),
        ("echo $((10#{{ x }}))", "007"),
        ("echo $((0x{{ x }} + 16#{{ x }}))", "ff"),
        ("awk '{print ${{ x }}}'; echo \\${{ x }}; cat <<'E'\n$a{{ x }} $(({{ x }}))\nE", "b"),
        ("cmd {{ x }} opt[{{ x }}]=1 {{ x }}=1; v={{ x }}; export v={{ x }}; env {{ x }} cmd", "lr=0.1"),
        ("{{ x }} a >&{{ x }}; echo $a{{ x }} $(($(wc -l <{{ x }}) + 1)); ((cat {{ x }}); :)", "./in/a,b"),
        ("[[ $a == {{ x }} || -n {{ x }} ]]; [ {{ x }} -eq 1 ]", "-f"),
        (
            "declare -A m; m[{{ x }}]=1; echo ${m[{{ x }}]} ${a:-{{ x }}} ${a%{{ x }}}; case a in {{ x }}) ;; esac",
            "done",
        ),
    ] {
        assert_eq!(script(template, text(value)), Ok(template.replace("{{ x }}", value)));
    }
}

#[test]
fn where_quotes_cannot_help_a_value_is_refused() {
    for (template, value) in [
        ("echo >&{{ x }}", "2"),
        ("echo ${a{{ x }}}", "1"),
        ("a{{ x }}=1", "1"),
        ("export {{ x }}=1", "a"),
        ("for {{ x }} in 1; do :; done", "a"),
        ("[[ -v {{ x }} ]]", "a"),
        ("unset \"a[{{ x }}]\"", "i"),
        ("a=([{{ x }}]=1)", "i"),
        ("echo $((a{{ x }}))", "1"),
        ("echo $(({{ x }}))", "010"),
        ("echo $(({{ x }}))", "9223372036854775808"),
        ("echo ${a:{{ x }}}", "-1"),
        ("cat <<E\n$(({{ x }}))\nE", "a"),
        ("cat <<{{ x }}\nE", "E"),
        (&format!("{}{{{{ x }}}}", "$(".repeat(10_000)), "a"),
    ] {
        assert!(script(template, text(value)).is_err(), "{value} in {template:.80}");
    }
}

#[test]
fn an_array_in_a_substitution_takes_an_apostrophe() {
    let template = r#"echo $(w=({{ x }} '{{ x }}' "{{ x }}"); printf '<%s>' "${w[@]}")"#;
    assert_eq!(run(&script(template, text("it's")).unwrap()), "<it's><it's><it's>\n");
}

#[test]
fn a_first_word_is_a_command_and_a_list_is_words() {
    let list = |items: &[&str]| Value::list(items.iter().map(|item| text(item)).collect());
    assert_eq!(script("v=1 {{ x }} b", text("a=1")).unwrap(), "v=1 'a=1' b");
    assert_eq!(script("{{ [] }} {{ x }} b", text("time")).unwrap(), " 'time' b");
    assert_eq!(run(&script("echo {{ x }}>o; cat o", list(&["a", "1"])).unwrap()), "a 1\n");
    assert_eq!(run(&script("echo $a{{ x }}b {{ x }}#", list(&[])).unwrap()), "Ab #\n");
    assert_eq!(script("v=\"{{ x }}\" w=({{ x }})", list(&["a", "b"])).unwrap(), "v=\"a b\" w=(a b)");
    assert!(script("v={{ x }}", list(&["a", "b"])).is_err());
}
