//! A check's outcome for CI systems: JUnit XML and Markdown.

use crate::escape::{markdown as plain, xml};
use crate::text::{reading, word};
use pipe_engine::{Check, Result, Standing, Verdict};
use pipe_store::AtPath;
use std::fs::{File, OpenOptions};
use std::io::Write;
use std::path::Path;

/// `problem` is why the check does not pass. The Markdown is added to its file, as a job summary expects.
pub fn write(
    check: &Check,
    problem: Option<&str>,
    junit: Option<&Path>,
    markdown: Option<&Path>,
) -> Result<()> {
    if let Some(path) = junit {
        write_file(path, &as_junit(check, problem), File::options().write(true).truncate(true))?;
    }
    if let Some(path) = markdown {
        write_file(path, &as_markdown(check, problem), File::options().append(true))?;
    }
    Ok(())
}

fn write_file(path: &Path, text: &str, options: &mut OpenOptions) -> Result<()> {
    if let Some(folder) = path.parent() {
        std::fs::create_dir_all(folder).at("create the folder of", path)?;
    }
    let mut file = options.create(true).open(path).at("write", path)?;
    Ok(file.write_all(text.as_bytes()).at("write", path)?)
}

/// The tasks and differences that keep the check from being complete.
fn unfinished(check: &Check) -> impl Iterator<Item = String> {
    let tasks = check.tasks.iter().filter(|task| task.status != Standing::Done).take(50);
    check.differences.iter().cloned().chain(
        tasks.map(|task| format!("{} is {}: {}", task.name, word(task.status), task.reasons.join("; "))),
    )
}

/// A JUnit test case: the whole check, or one gate.
struct Case<'a> {
    class: &'a str,
    name: &'a str,
    /// The element that says how it did not pass.
    element: Option<&'static str>,
    message: String,
}

fn as_junit(check: &Check, problem: Option<&str>) -> String {
    let reasons: Vec<String> = problem.map(str::to_owned).into_iter().chain(unfinished(check)).collect();
    let element = problem.map(|_| "failure");
    let mut cases = vec![Case { class: "pipe", name: "check", element, message: reasons.join(". ") }];
    for seal in &check.seals {
        for gate in &seal.gates {
            let element = match gate.verdict {
                Verdict::Pass => None,
                Verdict::Fail | Verdict::Inconclusive if gate.required => Some("failure"),
                Verdict::Fail | Verdict::Inconclusive => Some("skipped"),
                Verdict::Error => Some("error"),
            };
            let message = format!("{}: {}", gate.check, reading(gate));
            cases.push(Case { class: &seal.stage, name: &gate.name, element, message });
        }
    }
    let count = |element| cases.iter().filter(|case| case.element == Some(element)).count();
    let counts = format!(
        "tests=\"{}\" failures=\"{}\" errors=\"{}\" skipped=\"{}\"",
        cases.len(),
        count("failure"),
        count("error"),
        count("skipped")
    );
    let mut text = format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {counts}>\n<testsuite name=\"pipe check\" {counts}>\n"
    );
    for Case { class, name, element, message } in &cases {
        let inner = element.map(|element| format!("<{element} message=\"{}\"/>", xml(message)));
        text += &format!(
            "<testcase classname=\"{}\" name=\"{}\">{}</testcase>\n",
            xml(class),
            xml(name),
            inner.unwrap_or_default()
        );
    }
    text + "</testsuite>\n</testsuites>\n"
}

fn as_markdown(check: &Check, problem: Option<&str>) -> String {
    let mut text = format!("## pipe check: {}\n\n", problem.map_or("pass".to_owned(), plain));
    text.extend(
        unfinished(check).chain(check.notes.iter().cloned()).map(|line| format!("- {}\n", plain(&line))),
    );
    for seal in &check.seals {
        text += &format!(
            "\n### {}: {}\n\nSeal {}, registration {}.\n\n",
            plain(&seal.stage),
            seal.verdict,
            seal.id,
            seal.registration
        );
        text += "| Gate | Verdict | Required | Check | Values |\n|---|---|---|---|---|\n";
        for gate in &seal.gates {
            let required = if gate.required { "yes" } else { "no" };
            text += &format!(
                "| {} | {} | {required} | {} | {} |\n",
                plain(&gate.name),
                gate.verdict,
                plain(&gate.check),
                plain(&reading(gate))
            );
        }
        text.extend(
            seal.notes.iter().chain(&seal.disclosures.lines()).map(|note| format!("\n> {}\n", plain(note))),
        );
    }
    text
}
