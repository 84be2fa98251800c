use super::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn scope(x: Value) -> Scope<'static> {
    let json = br#"{"acc": 0.9, "n": 3, "text": "0.12", "nan": NaN, "none": null, "word": "a \" NaN",
        "runs": [{"a": 1, "b": NaN}, {"a": 2, "b": 1}, {"a": 6, "b": 1}], "empty": [], "flag": true}"#;
    Scope::new(vec![("r", Value::parse_json(json).unwrap()), ("x", x)])
}

fn eval(text: &str) -> Result<Value, ExprError> {
    Expr::parse(text)?.eval(text, &scope(Value::Null))
}

#[test]
fn true_expressions() {
    let checks = [
        "1 + 2 * 3 == 7 and 7 / 2 == 3.5 and 2 - 1 - 1 == 0 and 1 == 1.0",
        "0 < r.acc <= 0.9 and not 1 < 0 < r.absent",
        "r.runs.a == [1, 2, 6] and r.runs[-1]['a'] == 6",
        "mean(r.runs.a) == 3 and median(r.runs.a) == 2 and std(r.runs.a) == sqrt(7) and sum(r.runs.a) == 9",
        "min(r.runs.a) == 1 and max(1, 2.5) == 2.5 and abs(-2) == 2 and len(r.runs) == 3",
        "mean([0.9, 0.9, 0.9]) == 0.9 and std([0.1, 0.1, 0.1]) == 0",
        "not finite(r.runs) and finite(r.runs.a) and not finite(r.none) and not finite(r.absent) and not finite([])",
        "defined(r.nan) and not defined(r.none) and not defined(r.absent.deeper)",
        "2 in r.runs.a and 3 not in r.runs.a and 'acc' in r and 'NaN' in r.word",
        "disjoint(['a'], ['b', 'c']) and not disjoint([1, 2], [2.0])",
        "(1 if r.flag else r.absent) == 1 and (true or r.absent)",
    ];
    for check in checks {
        assert_eq!(eval(check), Ok(Value::Bool(true)), "{check}");
    }
}

#[test]
fn what_is_missing_or_mistyped_is_an_error() {
    let checks = "r.text >= 0.9; [0.1] >= 0.9; r.nan >= 0.9; r.nan != 1; r.none == 1; r.absent; len(r.runs.b); \
        r.flag + 1; r.flag == 1; 1 / 0; mean(r.empty); sum([]); std([1]); 1 and true; not 0; 1 if 1 else 2; \
        'a' in [1]; sqrt(-1); finite(r.text); r.runs[3]; disjoint([1], ['1']); 9223372036854775807 + 1; \
        1e308 * 10; r.runs[0] == r.runs[0]; defined(nobody); len(); 1 = 1; max(r.flag, r.flag)";
    for check in checks.split("; ") {
        assert!(eval(check).is_err(), "{check}");
    }
}

#[test]
fn depth_is_limited_and_length_is_not() {
    let nest = |open: &str, close: &str, depth| format!("{}1{}", open.repeat(depth), close.repeat(depth));
    assert_eq!(eval(&nest("(", ")", 64)), Ok(Value::Int(1)));
    for (open, close) in
        [("(", ")"), ("[", "]"), ("-", ""), ("not ", ""), ("abs(", ")"), ("1 if true else ", "")]
    {
        assert!(eval(&nest(open, close, 10_000)).unwrap_err().message.contains("64 deep"), "{open}");
    }
    assert_eq!(eval(&nest("1+", "", 10_000)), Ok(Value::Int(10_001)));
}

#[test]
fn numbers_print_as_python_prints_them() {
    let printed =
        [0.1, 1.0, -0.0, 1e-4, 1e-5, 2.5e-7, 1e15, 1e16, 0.1 + 0.2].map(|x| Value::Float(x).to_string());
    let expected = "0.1 1.0 -0.0 0.0001 1e-05 2.5e-07 1000000000000000.0 1e+16 0.30000000000000004";
    assert_eq!(printed.join(" "), expected);
}

#[test]
fn templates_keep_types_and_substitute_once() {
    let scope = scope(Value::Text("{{ r.n }}".to_owned()));
    let value = |text| Template::parse(text).unwrap().value(&scope).unwrap().to_string();
    assert_eq!(value("{{ r.runs.a }}"), "[1, 2, 6]");
    assert_eq!(value("${#a[@]} {{x}} {{{ r.n }}} {{ '}}' }}"), r#""${#a[@]} {{ r.n }} {3} }}""#);
}

#[test]
fn a_value_reaches_bash_exactly_or_is_refused() {
    let always = [
        "printf %s {{ x }}",
        "printf %s '{{ x }}'",
        "printf %s \"{{ x }}\"",
        "# it's {{ x }}\nv=$(printf %s. \"{{ x }}\"); printf %s \"${v%.}\"",
        ": <<'END'\nit's\nEND\n: $((1 + (2))) \"${HOME:-a}\"; printf %s {{ x }}",
    ];
    let only_plain = [
        "head -c -1 <<END\n{{ x }}\nEND",
        "printf %s \"`printf %s {{ x }}`\"",
        "printf %s \"${u:-{{ x }}}\"",
    ];
    for value in
        ["a-1.5/b", "it's", "a b", "$(exit 1)", "`x`", "\"", "\\", "{{ x }}", "a\nEND\nb", "", "*", "é!"]
    {
        for script in always.iter().chain(&only_plain) {
            let Ok(code) = Template::parse(script).unwrap().script(&scope(Value::Text(value.to_owned())))
            else {
                assert!(only_plain.contains(script) && value != "a-1.5/b", "{value:?} in {script}");
                continue;
            };
            let output = std::process::Command::new("bash").args(["-euc", &code]).output().unwrap();
            assert_eq!(String::from_utf8_lossy(&output.stdout), value, "{code}");
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_matrix_value_can_be_named(value in "[a ,=\"\\]\\[./é\\\\]{0,6}") {
        let text = format!("s[a={},b=2].o/p//q", quote_cell_value(value.clone()));
        let cell = vec![("a".to_owned(), value), ("b".to_owned(), "2".to_owned())];
        let expected = Reference { name: "s".into(), cell, output: Some("o".into()), path: "p/q".into() };
        prop_assert_eq!(Reference::parse(&text), Ok(expected));
    }
}
