use super::*;

fn value(text: &str) -> String {
    read(text).unwrap().value().to_string()
}

#[test]
fn the_bytes_are_pinned_and_read_back() {
    let json = br#"{"a": {"lr": 1e-5, "on": "no", "b": [1, "2", {"c": null}]}, "d": "x"}"#;
    let (value, text) = (
        Value::parse_json(json).unwrap(),
        "a:\n  lr: 1.0e-05\n  \"on\": \"no\"\n  b: [1, \"2\", {c: null}]\nd: x\n",
    );
    assert_eq!(write(&Node::of(&value)), text);
    assert_eq!(read(text).unwrap().value(), value);
}

#[test]
fn numbers_are_read_as_dvc_reads_them() {
    assert_eq!(value("[07, 010, 08, -01, 1_0.5, 1__0, 0X1F]"), r#"[7, 10, 8, -1, 10.5, 10, "0X1F"]"#);
    assert_eq!(value("[.inf, -.Inf, .nan, 1e999]"), "[Infinity, -Infinity, NaN, Infinity]");
    assert_eq!(value("{null: 1, 7: 2.0}"), r#"{"null": 1, "7": 2.0}"#);
}

#[test]
fn all_else_is_read_as_it_always_was() {
    for text in [
        "",
        "# nothing",
        "[1_000, 0x1F, -0x1f, 0o17, 0b11, +5, 1., .5, .5e3, 1e3, 1E-3, _1, 01.5, -0, 0, 0.0, ., 1e, 1.2.3]",
        "[tRUE, True, nULL, ~, no, on, 1:30, 2022-03-04, =, inf, nan, Infinity, .iNf, '1', \"null\", 0x, é]",
        "[18446744073709551613, 18446744073709551617, -9223372036854775809]",
        "a: !foo 1\nb: !!str 1\nc: !!float 1\nd: !!python/tuple [1]\ne: !foo {a: 1}\nf: !foo '1'\ng: ! 1",
        "a: !!binary aGk=\nb: !!int '3'\nc: !!null ~\nd: !!bool true",
        "01: a\n1.0: b\ntrue: c\n0x1: z\nempty:\n",
        "---\na: |\n  x\n  y\nb: >-\n  x\n  y\nc: x\n  y # z\nd: [\n1,\n2\n]\n...\n",
        "a: |\n  no newline at the end",
    ] {
        assert_eq!(value(text), read_as_first_released(text).unwrap().to_string(), "{text}");
    }
}

#[test]
fn a_wrong_text_is_an_error_with_its_line() {
    let laughs: String =
        (0..12).map(|n| format!("a{}: &a{} [{}]\n", n + 1, n + 1, format!("*a{n},").repeat(9))).collect();
    for (text, message) in [
        ("a: 1\na: 2".to_owned(), "line 2: the key `a` is repeated"),
        ("a: 1\n---\nb: 2".to_owned(), "line 2: a second document"),
        ("a: &a [*a]".to_owned(), "its own anchor"),
        ("a: !!int x".to_owned(), "cannot be read as !!int"),
        ("a: {<<: 1}".to_owned(), "`<<` takes"),
        ("[a]: 1".to_owned(), "a key cannot"),
        ("a: 1\nb: [".to_owned(), "line 2"),
        ("[".repeat(200) + &"]".repeat(200), "128 deep"),
        (format!("a0: &a0 {}\n{laughs}", "x".repeat(100_000)), "aliases repeat"),
    ] {
        let error = read(&text).unwrap_err();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn spellings_are_kept_until_the_value_changes() {
    let text = "a: no\nb: \"no\"\n1: [010, 2022-03-04, 1:30, 1e-3]\nc: two words\nd:\n- a, b\n";
    let original = read(text).unwrap();
    let written = |changed: &str, keep| {
        let mut node = Node::of(&read(changed).unwrap().value());
        node.spell_as(&original, keep);
        write(&node)
    };
    assert_eq!(written(text, Keep::All), text.replace("\n- a, b", " [\"a, b\"]"));
    assert_eq!(
        written(text, Keep::Ambiguous),
        "a: no\nb: \"no\"\n1: [010, 2022-03-04, 1:30, 0.001]\nc: \"two words\"\nd: [\"a, b\"]\n"
    );
    assert_eq!(
        written("{a: 'false', b: 'yes', 1: [9, '2023-01-01', 'x: y'], c: 'on'}", Keep::All),
        "a: false\nb: \"yes\"\n1: [9, 2023-01-01, \"x: y\"]\nc: \"on\"\n"
    );
}

#[test]
fn merged_keys_come_in_the_order_that_pyyaml_and_ruamel_give() {
    let tables = "b: &b {x: 1, y: 2}\nc: &c {w: 0, x: 5}\n";
    assert_eq!(
        value(&format!("{tables}a: {{k: 0, <<: [*b, *c], y: 3}}\nd: {{<<: *b, '<<': 1}}")),
        value(&format!("{tables}a: {{w: 0, x: 1, y: 3, k: 0}}\nd: {{x: 1, y: 2, '<<': 1}}"))
    );
}
