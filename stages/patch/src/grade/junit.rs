//! Reads JUnit XML. The format has no standard, so this follows what the runners write.

use super::run::{Run, Status, TestId};
use anyhow::{Context, Result, bail, ensure};
use encoding_rs::{Encoding, UTF_8};
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

/// Whether a file was a report. A folder of reports often holds other XML too.
#[derive(PartialEq)]
pub enum Kind {
    Report,
    Other,
}

/// Adds a report's tests to `run`. An error says why the report cannot be trusted to be whole.
pub fn read(bytes: &[u8], run: &mut Run) -> Result<Kind> {
    ensure!(!bytes.trim_ascii().is_empty(), "it is empty");
    let (text, ..) = declared_encoding(bytes).unwrap_or(UTF_8).decode(bytes);
    let mut reader = Reader::from_str(&text);
    reader.config_mut().expand_empty_elements = true;
    let mut report = Report { run, open: Vec::new(), failures: 0 };
    let mut has_root = false;
    loop {
        match reader.read_event().context("it is not well-formed XML, and may have been cut short")? {
            Event::Start(element) => {
                let is_suite = matches!(element.local_name().as_ref(), b"testsuites" | b"testsuite");
                if !has_root && !is_suite {
                    return Ok(Kind::Other);
                }
                has_root = true;
                report.enter(&element)?;
            }
            Event::End(_) => report.leave()?,
            Event::Eof => break,
            _ => {}
        }
    }
    ensure!(has_root, "it is not XML");
    ensure!(report.open.is_empty(), "it is cut short");
    Ok(Kind::Report)
}

/// A byte order mark outranks this when the text is decoded.
fn declared_encoding(bytes: &[u8]) -> Option<&'static Encoding> {
    let Ok(Event::Decl(declaration)) = Reader::from_reader(bytes).read_event() else { return None };
    // A declaration that could be read as ASCII is not in UTF-16, whatever it says.
    Encoding::for_label(&declaration.encoding()?.ok()?).map(Encoding::output_encoding)
}

struct Report<'a> {
    run: &'a mut Run,
    /// The elements around the place that is being read.
    open: Vec<Element>,
    /// How many tests have failed so far.
    failures: usize,
}

enum Element {
    Suite(Suite),
    Case(Case),
    Other,
}

struct Suite {
    name: String,
    counts_failures: bool,
    earlier_failures: usize,
}

struct Case {
    class: String,
    name: String,
    status: Status,
    /// Whether it stands for a module that pytest could not, or did not, collect.
    is_module: bool,
}

/// Empty where there is none.
fn attribute(element: &BytesStart, name: &str) -> Result<String> {
    let Some(attribute) = element.try_get_attribute(name)? else { return Ok(String::new()) };
    Ok(attribute.normalized_value(XmlVersion::Implicit1_0)?.into_owned())
}

/// GoogleTest, CTest and others state a verdict in an attribute.
fn stated_status(case: &BytesStart) -> Result<Status> {
    let mut status = Status::Passed;
    for name in ["status", "result"] {
        let word = attribute(case, name)?.to_ascii_lowercase();
        status = status.max(match word.as_str() {
            "" | "run" | "completed" | "pass" | "passed" | "ok" | "success" | "successful" => Status::Passed,
            "fail" | "failed" | "failure" => Status::Failed,
            "error" | "errored" | "timeout" | "timedout" => Status::Error,
            // Such as `notrun`, `disabled` and `pending`. A word that is not known is no pass.
            _ => Status::Skipped,
        });
    }
    Ok(status)
}

impl Report<'_> {
    fn enter(&mut self, element: &BytesStart) -> Result<()> {
        let tag = element.local_name();
        let entered = match (tag.as_ref(), self.open.last_mut()) {
            (b"testsuites" | b"testsuite", _) => {
                let counts = [attribute(element, "failures")?, attribute(element, "errors")?];
                Element::Suite(Suite {
                    name: if tag.as_ref() == b"testsuite" {
                        attribute(element, "name")?
                    } else {
                        String::new()
                    },
                    counts_failures: counts
                        .iter()
                        .any(|count| count.parse().is_ok_and(|count: u64| count > 0)),
                    earlier_failures: self.failures,
                })
            }
            (b"testcase", _) => Element::Case(Case {
                class: attribute(element, "classname")?,
                name: attribute(element, "name")?,
                status: stated_status(element)?,
                is_module: false,
            }),
            (tag, Some(Element::Case(case))) => {
                let status = match tag {
                    b"failure" | b"rerunFailure" => Status::Failed,
                    b"error" | b"rerunError" => Status::Error,
                    b"skipped" => Status::Skipped,
                    // Surefire and nextest: it passed only when it was tried again.
                    b"flakyFailure" | b"flakyError" => Status::Flaky,
                    _ => Status::Passed,
                };
                case.status = case.status.max(status);
                let message = element.try_get_attribute("message").ok().flatten();
                case.is_module |= message
                    .is_some_and(|it| matches!(&*it.value, b"collection failure" | b"collection skipped"));
                Element::Other
            }
            (b"error" | b"failure", Some(Element::Suite(suite))) => {
                bail!("the suite `{}` failed outside its tests", suite.name)
            }
            _ => Element::Other,
        };
        self.open.push(entered);
        Ok(())
    }

    fn leave(&mut self) -> Result<()> {
        match self.open.pop() {
            Some(Element::Suite(suite)) => ensure!(
                !suite.counts_failures || self.failures > suite.earlier_failures,
                "a suite counts failures, but lists no test that failed"
            ),
            Some(Element::Case(case)) => self.add(case)?,
            Some(Element::Other) | None => {}
        }
        Ok(())
    }

    fn add(&mut self, Case { class, name, status, is_module }: Case) -> Result<()> {
        // pytest writes such a case for the test during which it was stopped.
        ensure!(!name.is_empty(), "a test has no name, as when the run was interrupted");
        ensure!(
            (class.as_str(), name.as_str(), status) != ("pytest", "internal", Status::Error),
            "pytest stopped on an internal error"
        );
        self.failures += usize::from(matches!(status, Status::Failed | Status::Error | Status::Flaky));
        if is_module {
            self.run.add_module(if class.is_empty() { name } else { format!("{class}.{name}") }, status);
            return Ok(());
        }
        // Node gives every test the class `test`, and tells them apart by their suites.
        let class =
            if matches!(class.as_str(), "" | "test") { self.suites().unwrap_or(class) } else { class };
        self.run.add(TestId { class, name }, status);
        Ok(())
    }

    /// The names of the suites around this place, unless there is none or it is pytest's only one.
    fn suites(&self) -> Option<String> {
        let names = self.open.iter().filter_map(|element| match element {
            Element::Suite(suite) if !suite.name.is_empty() => Some(suite.name.as_str()),
            _ => None,
        });
        Some(names.collect::<Vec<_>>().join(".")).filter(|path| !matches!(path.as_str(), "" | "pytest"))
    }
}
