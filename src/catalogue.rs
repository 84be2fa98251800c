//! `pipe stages`: the built-ins, described from their types. One's description is Markdown, and
//! `docs/builtins.md` is all of them.

use crate::output::Answer;
use pipe_builtin::{Entry, Rule};
use pipe_engine::{Error, Result};
use serde_json::{Value, json};

const SEAL: &str = "Evaluates `gates` on its inputs, and seals the decision";

pub fn answer(entries: &[Entry], name: Option<&str>) -> Result<Answer> {
    let chosen: Vec<&Entry> =
        entries.iter().filter(|entry| name.is_none_or(|name| name == entry.name)).collect();
    let line =
        |name: &str, version: u32, about: &str| format!("{:18} {about}\n", format!("{name}@{version}"));
    let text = match name {
        None => {
            chosen.iter().map(|entry| line(entry.name, entry.version, entry.about)).collect::<String>()
                + &line("seal", 1, SEAL)
        }
        Some("seal") => line("seal", 1, SEAL),
        Some(name) if chosen.is_empty() => {
            return Err(Error::usage(format!("unknown built-in `{name}`")).hint("`pipe stages` lists them"));
        }
        Some(_) => chosen.iter().map(|entry| describe(entry, entries)).collect(),
    };
    let data = chosen.iter().map(|entry| {
        let inputs: Vec<Value> = entry.inputs.iter().map(|i| json!({ "name": i.name, "about": i.about, "required": i.required })).collect();
        let outputs: Vec<Value> = entry.outputs.iter().map(|o| json!({ "name": o.name, "path": o.path, "about": o.about, "elsewhere": o.elsewhere })).collect();
        json!({ "name": entry.name, "version": entry.version, "about": entry.about, "inputs": inputs, "outputs": outputs, "with": entry.schema() })
    });
    let seal =
        matches!(name, None | Some("seal")).then(|| json!({ "name": "seal", "version": 1, "about": SEAL }));
    Ok(Answer::new(text, json!({ "stages": data.chain(seal).collect::<Vec<_>>() })))
}

/// The plain name is the heading of the newest version among `all`.
pub fn describe(entry: &Entry, all: &[Entry]) -> String {
    let is_old = all.iter().any(|other| other.name == entry.name && other.version > entry.version);
    let name = if is_old { format!("{}@{}", entry.name, entry.version) } else { entry.name.to_owned() };
    let mut text = format!("## {name}\n\n{}. Version {}.\n\n", entry.about, entry.version);
    for input in entry.inputs {
        text += &format!(
            "- Input `{}`{}: {}.\n",
            input.name,
            if input.required { "" } else { " (optional)" },
            input.about
        );
    }
    for output in &entry.outputs {
        let elsewhere = match &output.elsewhere {
            Rule::Exact => String::new(),
            Rule::Unchecked => " Replayed elsewhere: unchecked.".to_owned(),
            Rule::Within { abs, rel, ignore } if ignore.is_empty() => {
                format!(" Replayed elsewhere: abs {abs}, rel {rel}.")
            }
            Rule::Within { abs, rel, ignore } => {
                format!(" Replayed elsewhere: abs {abs}, rel {rel}, ignoring `{}`.", ignore.join("`, `"))
            }
        };
        text += &format!("- Output `{}` ({}): {}.{elsewhere}\n", output.name, output.path, output.about);
    }
    let schema = json!(entry.schema());
    let Some(properties) = schema["properties"].as_object().filter(|properties| !properties.is_empty())
    else {
        return text;
    };
    text += "\n| `with` | Default | Meaning |\n|---|---|---|\n";
    for (name, property) in properties {
        let required = schema["required"].as_array().is_some_and(|required| required.contains(&json!(name)));
        let default = match &property["default"] {
            Value::Null => if required { "required" } else { "" }.to_owned(),
            value => format!("`{value}`"),
        };
        text += &format!(
            "| `{name}` | {default} | {} |\n",
            property["description"].as_str().unwrap_or_default().replace('\n', " ")
        );
    }
    text
}
