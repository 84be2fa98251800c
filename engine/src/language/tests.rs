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
        'a' in [1]; sqrt(-1); finite(r.text); r.runs[3]; disjoint([1], ['1']); 18446744073709551616 + 1; 18446744073709551617 > 0; 18446744073709551616 * 18446744073709551616; \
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
fn integers_are_exact_to_the_limit_and_refused_beyond_it() {
    let json = br#"[18446744073709551615, 18446744073709551616, -9223372036854775809, 18446744073709551617]"#;
    let report = Value::parse_json(json).unwrap();
    assert_eq!(report.to_string().as_bytes(), json);
    let eval = |check: &str| Expr::parse(check)?.eval(check, &scope(report.clone()));
    for check in [
        "x[0] == 18446744073709551615 and x[0] != 18446744073709551614 and x[0] + 1 == x[1]",
        "x[0] < 1.8446744073709552e19 and x[1] == 1.8446744073709552e19 and x[1] < 1e300 and x[2] > -1e300",
        "9007199254740993 > 9007199254740992.0 and 9007199254740993 not in [9007199254740992.0]",
        "x[2] < -9223372036854775808 and abs(x[2]) == 9223372036854775809 and 2 < 2.5 < 3 and 0 == -0.0",
        "max(9007199254740992.0, 9007199254740993) == 9007199254740993 and disjoint([x[0]], [x[1]])",
        "finite(x) and defined(x[3]) and len(x) == 4",
    ] {
        assert_eq!(eval(check), Ok(Value::Bool(true)), "{check}");
    }
    for check in ["x[3] > 0", "x[3] == x[3]", "x[3] - 1", "mean(x)", "1 in x", "disjoint(x, x)"] {
        assert!(eval(check).unwrap_err().message.contains("beyond 2^64"), "{check}");
    }
}

#[test]
fn an_old_decision_held_floats_for_large_integers() {
    let rounded = with_rounded_integers(br#"{"v": [18446744073709551615, 9223372036854775807]}"#);
    let expected = "{\n  \"v\": [\n    1.8446744073709552e+19,\n    9223372036854775807\n  ]\n}\n";
    assert_eq!(String::from_utf8(rounded).unwrap(), expected);
}

#[test]
fn json_text_stays_text_and_a_key_is_not_repeated() {
    let json =
        r#"{"\u0000NaN": ["\u0000NaN", "\u000012", "1e5 \" 123456789012345678901", 0.12345678901234568]}"#;
    assert_eq!(Value::parse_json(json.as_bytes()).unwrap().to_string(), json);
    for wrong in [r#"[{"a": 1, "\u0061": 1}]"#, "{NaN: 1}", "{123456789012345678901: 1}", "1 2", "\"\\"] {
        assert!(Value::parse_json(wrong.as_bytes()).is_err(), "{wrong}");
    }
}

fn any_value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        12 => (0..3i128).prop_map(Value::Int),
        6 => prop::sample::select(vec![-0.0, 1.0, 1.5]).prop_map(Value::Float),
        1 => prop::sample::select(vec![
            Value::Null,
            Value::Float(f64::NAN),
            Value::Bool(true),
            Value::Text("1".into()),
            Value::from_digits(&"9".repeat(20)),
        ]),
    ];
    leaf.prop_recursive(2, 6, 2, |inner| {
        let fields = prop::collection::vec(("[ab]", inner.clone()), 0..3);
        prop_oneof![
            prop::collection::vec(inner, 0..3).prop_map(Value::list),
            fields.prop_map(|fields| Value::table(fields.into_iter().collect())),
        ]
    })
}

#[test]
fn templates_keep_types_and_substitute_once() {
    let scope = scope(Value::Text("{{ r.n }}".to_owned()));
    let value = |text| Template::parse(text).unwrap().value(&scope).unwrap().to_string();
    assert_eq!(value("{{ r.runs.a }}"), "[1, 2, 6]");
    assert_eq!(value("${#a[@]} {{x}} {{{ r.n }}} {{ '}}' }}"), r#""${#a[@]} {{ r.n }} {3} }}""#);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn disjoint_is_comparing_every_pair(
        left in prop::collection::vec(any_value(), 0..3),
        mut right in prop::collection::vec(any_value(), 0..3),
        shared: bool,
    ) {
        right.extend(left.last().filter(|_| shared).cloned());
        let pairs = left.iter().cartesian_product(&right);
        let equals: Result<Vec<bool>, String> = pairs.map(|(a, b)| functions::equal(a, b)).collect();
        prop_assert_eq!(membership::disjoint(&left, &right), equals.map(|equals| !equals.contains(&true)));
    }

    #[test]
    fn any_matrix_value_can_be_named(value in "[a ,=\"\\]\\[./é\\\\]{0,6}") {
        let text = format!("s[a={},b=2].o/p//q", quote_cell_value(value.clone()));
        let cell = vec![("a".to_owned(), value), ("b".to_owned(), "2".to_owned())];
        let expected = Reference { name: "s".into(), cell, output: Some("o".into()), path: "p/q".into() };
        prop_assert_eq!(Reference::parse(&text), Ok(expected));
    }
}
