//! Fuzz targets for the parsers that are ours. Each mutates sound inputs, from a seed, and must never panic.
//! `PIPE_FUZZ=1000000` gives each that many rounds. An input that broke one joins its list.

use crate::judge::Decision;
use crate::language::{Expr, Reference, Scope, Template, Value};
use crate::manifest::Item;
use crate::seal::{Record, StoredPlan};
use pipe_store::{Entry, Kind, Line, Node, Receipt, Tree};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};

#[rustfmt::skip]
const WORDS: &[&str] = &[
    "{{", "}}", "(", ")", "[", "]", "{", "}", "'", "\"", "\\", "$(", "`", "<<E\n", "\n", "#", ",", ".", ":", "=", "/", "..", " ", "-", "*",
    "é", "\0", "0", "1e999", "9223372036854775807", "-9223372036854775808", "NaN", "null", " if ", " else ", " not ", " in ", "std(", "r.",
];

fn fuzz(sound: &[String], target: impl Fn(&[u8])) {
    let cases = std::env::var("PIPE_FUZZ").map_or(3000, |rounds| rounds.parse().unwrap());
    let edits = prop::collection::vec((any::<Index>(), 0..4usize, select(WORDS)), 0..5);
    let mut runner = TestRunner::new(Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    });
    let round = |(start, edits): (String, Vec<(Index, usize, &str)>)| {
        let mut bytes = start.into_bytes();
        for (at, cut, word) in edits {
            let at = at.index(bytes.len() + 1);
            bytes.splice(at..bytes.len().min(at + cut), word.bytes().filter(|_| cut < 3));
        }
        target(&bytes);
        Ok(())
    };
    runner.run(&(select(sound.to_vec()), edits), round).unwrap();
}

fn fuzz_text(sound: &[&str], target: impl Fn(&str, &Scope)) {
    let values = Value::parse_json(
        r#"{"a": [1, 2.5], "s": "it's é", "n": -9223372036854775808, "z": NaN, "t": [{"x": 0}]}"#.as_bytes(),
    )
    .unwrap();
    let sound: Vec<String> = sound.iter().map(|&text| text.to_owned()).collect();
    fuzz(&sound, |bytes| target(&String::from_utf8_lossy(bytes), &Scope::new(vec![("r", values.clone())])));
}

#[test]
fn expressions() {
    let sound = [
        "mean(r.a) >= -r.n / 2 and 'é' in r[\"s\"]",
        "abs(r.n) * r.a[-1] if defined(r.z) else min(r.t.x)",
        "not disjoint([1, 2], r.a)",
    ];
    fuzz_text(&sound, |text, scope| {
        if let Err(error) = Expr::parse(text).and_then(|expression| expression.eval(text, scope)) {
            assert!(
                text.get(error.at.start.min(text.len())..error.at.end.min(text.len())).is_some(),
                "{error:?}"
            );
        }
    });
}

#[test]
fn templates() {
    fuzz_text(
        &[
            "a {{ r.s }} '{{ r.a[0] }}' \"$(b {{ r.a }})\"",
            "cat <<'E'\n{{ '}}' }}\nE\n# {{ r.n }}\n${x:-{{ r.a[1] }}}",
        ],
        |text, scope| {
            if let Ok(template) = Template::parse(text) {
                drop((template.value(scope), template.words(scope), template.script(scope)));
            }
        },
    );
}

#[test]
fn references() {
    fuzz_text(&["raw/a b/c", "m:train[seed=2,name=\"a,b\"].model/x", "raw.holdout"], |text, _| {
        if let Ok(reference) = Reference::parse(text) {
            assert!(reference.path.split('/').all(|step| step != ".."), "{text}");
        }
    });
}

#[test]
fn stored_records() {
    let file =
        std::fs::File::open(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/fixtures/bundle.tar")).unwrap();
    let mut bundle = tar::Archive::new(file);
    let mut sound: Vec<String> = bundle
        .entries()
        .unwrap()
        .filter_map(|member| std::io::read_to_string(member.unwrap()).ok())
        .collect();
    let tree = Tree(
        [
            ("é a".to_owned(), Entry::Node(Node::of(Kind::File, b""))),
            ("l".to_owned(), Entry::Link("../x".into())),
        ]
        .into(),
    );
    sound.push(String::from_utf8(tree.encode()).unwrap());
    fuzz(&sound, |bytes| {
        // A record has one spelling, or one thing could have two names.
        Tree::decode(bytes).into_iter().for_each(|tree| assert_eq!(tree.encode(), bytes));
        Line::from_bytes(bytes, "fuzz".as_ref())
            .into_iter()
            .for_each(|line| assert_eq!(line.to_bytes(), bytes));
        drop((
            serde_json::from_slice::<Receipt>(bytes),
            serde_json::from_slice::<Record>(bytes),
            serde_json::from_slice::<StoredPlan>(bytes),
            Decision::parse(bytes),
            Value::parse_json(bytes),
        ));
    });
}

/// One crate writes TOML and another reads it, so they must agree.
#[test]
fn manifests() {
    let sound = [
        "a = 1\n[stage.b]\nrun = ['é', \"\\u00e9\\n\"]\nx.y = { z = -1.5e3 }\n",
        "[[s]]\nt = \"\"\"\na\\\n  b\"\"\"\n[[s]]\n'u.v' = '''c\n''' # é\nw = [true, 0x1f]",
    ];
    fuzz_text(&sound, |text, _| match (Item::parse(0, text), toml::from_str::<Value>(text)) {
        (Ok(ours), theirs) => assert_eq!(Ok(ours.literal()), theirs, "{text}"),
        (Err(error), theirs) => {
            let span = error.span().unwrap();
            assert!(
                theirs.as_ref().ok().is_none_or(|value| value.find_huge().is_some())
                    && text.get(span.start as usize..span.end as usize).is_some(),
                "{text}: {error:?}"
            );
        }
    });
}
