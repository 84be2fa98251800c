//! The commands of the README and the tutorial, read from the pages themselves, and the manual's links.

use crate::devices::Machine;
use crate::project::*;
use std::fs;
use std::path::Path;

/// A page of Markdown, split at its code fences.
struct Page {
    blocks: Vec<Block>,
    prose: String,
}

struct Block {
    language: String,
    text: String,
}

impl Page {
    fn read(path: impl AsRef<Path>) -> Self {
        let mut page = Self { blocks: Vec::new(), prose: String::new() };
        let mut open: Option<Block> = None;
        for line in fs::read_to_string(repository().join(path)).unwrap().lines() {
            match (line.trim_start().strip_prefix("```"), &mut open) {
                (Some(language), None) => {
                    open = Some(Block { language: language.to_owned(), text: String::new() })
                }
                (Some(_), Some(_)) => page.blocks.extend(open.take()),
                (None, Some(block)) => block.text += &format!("{line}\n"),
                (None, None) => page.prose += &format!("{line}\n"),
            }
        }
        page
    }

    fn blocks(&self, language: &str) -> Vec<&str> {
        self.blocks.iter().filter(|block| block.language == language).map(|block| &*block.text).collect()
    }

    /// Keeps a command from escaping the tests in a block of another kind.
    fn assert_languages(&self, known: &[&str]) {
        for Block { language, text } in &self.blocks {
            assert!(known.contains(&language.as_str()), "no test reads this ```{language} block:\n{text}");
        }
    }

    /// The commands in the prose, except those that only name a command which a block gives in full.
    fn inline_commands(&self) -> Vec<String> {
        let starts = ["pipe ", "cargo ", "git ", "pip ", "uv ", "scripts/", ".ci/"];
        let script = self.blocks("sh").concat();
        let is_in_block =
            |span: &str| script.lines().any(|line| format!("{line} ").starts_with(&format!("{span} ")));
        let spans = self.prose.split('`').skip(1).step_by(2).map(|span| span.replace('\n', " "));
        spans
            .filter(|span| starts.iter().any(|start| span.starts_with(start)) && !is_in_block(span))
            .collect()
    }

    /// The targets of its links and images.
    fn links(&self) -> Vec<String> {
        let outside_code: String = self.prose.split('`').step_by(2).collect();
        let targets = outside_code.split("](").skip(1).filter_map(|rest| rest.split_once(')'));
        targets.map(|(target, _)| target.to_owned()).collect()
    }

    /// The anchors that GitHub gives its headings.
    fn anchors(&self) -> Vec<String> {
        let headings = self.prose.lines().filter_map(|line| {
            line.strip_prefix('#').and_then(|rest| rest.trim_start_matches('#').strip_prefix(' '))
        });
        let anchor = |heading: &str| {
            let kept = heading.replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "");
            kept.to_lowercase().replace(' ', "-")
        };
        headings.map(anchor).collect()
    }
}

fn without_comment(line: &str) -> &str {
    line.split_once(" # ").map_or(line, |(command, _)| command).trim_end()
}

/// Phase 0 takes minutes at its default size, at which scripts/check-install runs it.
fn at_test_size(command: &str) -> String {
    command.replace(" phase0.toml", " phase0.toml --profile smoke")
}

/// Runs a command of a page's prose. Most are run in `project`, after the page's blocks.
fn run_inline(project: &Project, command: &str) {
    println!("running `{command}`");
    let words: Vec<&str> = command.split(' ').collect();
    match words[..] {
        [".ci/run"] => assert!(repository().join(command).is_file(), "CI runs these tests through it"),
        ["pipe", "init", "--from", file] => {
            let dvc = "stages:\n  greet:\n    cmd: echo hello > greeting.txt\n    outs: [greeting.txt]\n";
            Project::empty().write(file, dvc).sh(&format!("{command}; pipe run pipeline.toml")).ok();
        }
        ["pipe", "init", ..] => {
            Project::empty().sh(command).ok();
        }
        // Not with this machine's PATH, on which it would find and ask a real Slurm or Docker.
        ["pipe", "doctor", ..] => {
            Machine::new("").pipe("VK_ICD_FILENAMES=/nonexistent", &words[1..].join(" ")).ok();
        }
        ["pipe", "ui", ..] => {
            project.write("../outside/address", "");
            let _server = project.start_sh(&format!("exec {command} > $OUTSIDE/address"));
            eventually(|| project.read("../outside/address").starts_with("http://127.0.0.1:"));
        }
        ["pipe", ..] => {
            project.sh(&at_test_size(command)).ok();
        }
        _ => panic!("no test runs `{command}`"),
    }
}

/// A test cannot build the program again, so the other `cargo` commands are run by scripts.
fn assert_a_script_runs(command: &str) {
    let script = |path: &str| fs::read_to_string(repository().join(path)).unwrap();
    let is_run = if command.starts_with("cargo install ") {
        script("scripts/check-install").contains("grep '^cargo install ' README.md")
    } else {
        script(".ci/run").lines().any(|line| line.strip_suffix(" --locked").unwrap_or(line) == command)
    };
    assert!(is_run, "nothing runs the README's `{command}`");
}

#[test]
#[cfg_attr(not(feature = "scene"), ignore = "Phase 0 needs the scene stages")]
fn the_readmes_commands_work() {
    let page = Page::read("README.md");
    page.assert_languages(&["sh", "toml"]);
    let clone = Project::empty();
    clone.sh(&format!("git init -q; cp -r '{}'/{{manifests,pipelines}} .", repository().display())).ok();
    for block in page.blocks("sh") {
        let mut script = String::new();
        for line in block.lines().map(without_comment) {
            match line.strip_prefix("cargo run --release -- ") {
                Some(arguments) => script += &at_test_size(&format!("pipe {arguments}\n")),
                None if line.contains("cargo ") => assert_a_script_runs(line),
                None => script += &format!("{line}\n"),
            }
        }
        let empty = Project::empty();
        let project = if block.contains("cargo ") { &clone } else { &empty };
        project.sh(&script).ok();
    }
    assert!(clone.has("outputs/phase0/decision"), "one command must run Phase 0 in a fresh clone");
    let inline = page.inline_commands();
    assert!(inline.len() > 4, "{inline:?}");
    inline.iter().for_each(|command| run_inline(&clone, command));
}

#[test]
#[ignore = "needs uv"]
fn the_readmes_manifest_seals_and_replays() {
    let page = Page::read("README.md");
    let manifests = page.blocks("toml");
    assert!(!manifests.is_empty());
    for manifest in manifests {
        let project = Project::new(manifest);
        project
            .write("pyproject.toml", "[project]\nname = 'readme'\nversion = '1'\nrequires-python = '>=3.9'\n")
            .write("data/raw.csv", "x,y\n1,2\n")
            .write(
                "train.py",
                "import sys\nopen(sys.argv[1])\nprint('{\"accuracy\": 0.9%s}' % sys.argv[3])\n",
            );
        project.sh("uv lock --offline; pipe run p.toml; pipe verify").ok().says("reproduces: 4 identical");
    }
}

#[test]
fn the_tutorials_commands_work_and_print_what_it_shows() {
    let page = Page::read("docs/tutorial.md");
    page.assert_languages(&["sh", "text", "toml"]);
    let project = Project::empty();
    // Each block of commands prints to a file of its own, so that output is compared with the block before it.
    let (mut script, mut shown, mut file) = (String::new(), Vec::new(), String::new());
    for (index, Block { language, text }) in page.blocks.iter().enumerate() {
        if language == "sh" {
            file = format!("printed-{index}");
            let commands = text.replace("  # exits ", " && exit 9 || test $? = ");
            script += &format!("{{\n{commands}}} > $OUTSIDE/{file}\n");
        } else if language == "text" {
            shown.extend(text.lines().map(|line| (file.clone(), line)));
        }
    }
    project.sh(&script).ok();
    assert!(shown.len() > 4);
    for (file, line) in shown {
        let printed = project.read(&format!("../outside/{file}"));
        assert!(printed.contains(line), "no {line:?} in\n{printed}");
    }
    for excerpt in page.blocks("toml") {
        assert!(project.read("pipeline.toml").contains(excerpt), "the starter does not have\n{excerpt}");
    }
    page.inline_commands().iter().for_each(|command| run_inline(&project, command));
}

#[test]
fn every_relative_link_and_anchor_resolves() {
    let mut paths = files_under(&repository().join("docs"));
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "md"));
    paths.push(repository().join("README.md"));
    let (mut broken, mut count) = (Vec::new(), 0);
    for path in &paths {
        for link in Page::read(path).links().iter().filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has_anchor = || Page::read(&target).anchors().iter().any(|found| found == anchor);
            if !(target.exists() && (anchor.is_empty() || has_anchor())) {
                broken.push(format!("{}: {link}", path.display()));
            }
            count += 1;
        }
    }
    assert!(count > 100, "only {count} links were found");
    assert!(broken.is_empty(), "these links are broken:\n{}", broken.join("\n"));
}
