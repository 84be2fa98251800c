//! The generated pages of the manual. The test fails when one is out of date; `PIPE_WRITE_DOCS=1` rewrites them.

use crate::arguments::Arguments;
use clap::CommandFactory;
use serde_json::Value;

fn commands() -> String {
    let mut text = "This page lists every command, as `pipe COMMAND --help` does. The [glossary](glossary.md) explains the terms.\n\n\
                    Every command takes `--store DIR` (`PIPE_STORE`), `--json` and `-v`. Data goes to stdout, and progress to stderr.\n\
                    [JSON output and exit codes](running.md#json-and-exit-codes) work in the same way for all of them.\n"
        .to_owned();
    for command in Arguments::command().get_subcommands() {
        let (name, example) =
            (command.get_name(), command.get_after_help().expect("each command has an example").to_string());
        let example = example.trim_start_matches("Example: ");
        let about = command.get_about().unwrap().to_string();
        let long = command.get_long_about().map(ToString::to_string).unwrap_or_default();
        let details = long.strip_prefix(&about).unwrap_or_default();
        text += &format!("\n## {name}\n\n{about}.{details}\n\n```sh\n{example}\n```\n");
        for (index, argument) in command.get_arguments().enumerate() {
            let value = argument
                .get_value_names()
                .map_or(argument.get_id().as_str().to_uppercase(), |names| names[0].to_string());
            let choices: Vec<String> =
                argument.get_possible_values().iter().map(|value| value.get_name().to_owned()).collect();
            let value = if choices.is_empty() { value } else { choices.join("\\|") };
            let short = argument.get_short().map_or(String::new(), |short| format!("-{short}, "));
            let spelt = match (argument.get_long(), argument.get_action().takes_values()) {
                (Some(long), true) => format!("{short}--{long} {value}"),
                (Some(long), false) => format!("{short}--{long}"),
                (None, _) => value,
            };
            let variable =
                argument.get_env().map_or(String::new(), |name| format!(" (`{}`)", name.display()));
            text += if index == 0 { "\n| Argument | Meaning |\n|---|---|\n" } else { "" };
            text += &format!(
                "| `{spelt}` | {}{variable} |\n",
                argument.get_help().expect("each argument has help")
            );
        }
    }
    text
}

fn keys() -> String {
    let schema = crate::builtins().schema();
    let section = |title: &str, of: &Value| {
        let about = |of: &Value| of["description"].as_str().unwrap().replace('\n', " ").replace('|', "\\|");
        let rows = of["properties"]
            .as_object()
            .unwrap()
            .iter()
            .map(|(key, value)| format!("| `{key}` | {} |\n", about(value)));
        format!(
            "\n## {title}\n\n{}\n\n| Key | Meaning |\n|---|---|\n{}",
            about(of).replace("\\|", "|"),
            rows.collect::<String>()
        )
    };
    let parts = [
        ("Parameter file", "ParamsFrom"),
        ("Environment", "Environment"),
        ("Source", "Source"),
        ("Stage", "Stage"),
        ("Input", "Placed"),
        ("Search", "Search"),
        ("Halving", "Halving"),
        ("Resources", "Resources"),
        ("Tolerance", "Tolerance"),
        ("Gate", "Gate"),
        ("Defaults", "Defaults"),
        ("Module", "Module"),
    ];
    "This page lists every key that a manifest can have. [Manifests](manifest.md) explains how they work together, and\n\
     `pipe schema` prints them as a JSON Schema for your editor.\n"
        .to_owned()
        + &section("Top level", &schema)
        + &parts.map(|(title, name)| section(title, &schema["$defs"][name])).concat()
}

fn builtins() -> String {
    let entries = crate::builtins().entries;
    "A built-in is a stage whose code ships inside `pipe`. You name it in a stage's `uses`, and set its parameters in `with`.\n\
     This page lists each one's inputs, outputs and parameters, as `pipe stages NAME` does. [Scenes](scenes.md),\n\
     [scores](scores.md) and [patches](patches.md) show them in use.\n\n\
     With the same build of `pipe` and the same kind of processor, a built-in writes the same bytes at any thread count, and\n\
     `pipe verify` requires those bytes. \"Replayed elsewhere\" gives the absolute and relative tolerance that `pipe verify` allows\n\
     on another build, processor or device. An output with no such note must match exactly there too.\n"
        .to_owned()
        + &entries.iter().map(|entry| format!("\n{}", crate::catalogue::describe(entry, &entries))).collect::<String>()
}

#[test]
fn the_generated_pages_are_current() {
    let mut pages = vec![("commands", "Commands", commands()), ("keys", "Manifest keys", keys())];
    if cfg!(all(feature = "scene", not(feature = "bench"))) {
        pages.push(("builtins", "Built-ins", builtins()));
    }
    for (file, title, body) in pages {
        let page = format!(
            "<!-- Generated by `PIPE_WRITE_DOCS=1 cargo test --workspace generated_pages`. -->\n# {title}\n\n{body}"
        );
        let path = format!("{}/docs/{file}.md", env!("CARGO_MANIFEST_DIR"));
        if std::env::var_os("PIPE_WRITE_DOCS").is_some() {
            std::fs::write(&path, &page).unwrap();
        }
        assert!(
            std::fs::read_to_string(&path).unwrap() == page,
            "{path} is out of date; run this test with PIPE_WRITE_DOCS=1"
        );
    }
}
