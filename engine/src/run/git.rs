//! Where git stands, for the record of a run. None of it enters a key or a seal.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

#[derive(Default)]
pub(super) struct Head {
    pub commit: Option<String>,
    pub branch: Option<String>,
}

fn first_line(path: &Path) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.lines().next()?.to_owned())
}

fn git_folder(project: &Path) -> Option<PathBuf> {
    let top = project.ancestors().find(|folder| folder.join(".git").exists())?;
    let dot_git = top.join(".git");
    // In a worktree or a submodule it is a file.
    let elsewhere = first_line(&dot_git).and_then(|line| Some(top.join(line.strip_prefix("gitdir: ")?)));
    Some(elsewhere.unwrap_or(dot_git))
}

/// Read from git's files, since starting git takes as long as a whole run that has nothing to do.
pub(super) fn head(project: &Path) -> Head {
    let Some(folder) = git_folder(project) else { return Head::default() };
    let Some(line) = first_line(&folder.join("HEAD")) else { return Head::default() };
    let Some(reference) = line.strip_prefix("ref: ") else {
        return Head { commit: Some(line), branch: None };
    };
    let common = folder.join(first_line(&folder.join("commondir")).unwrap_or_default());
    if common.join("reftable").exists() {
        return Head {
            commit: ask(project, &["rev-parse", "--verify", "HEAD"]),
            branch: ask(project, &["symbolic-ref", "--short", "HEAD"]),
        };
    }
    let packed = || {
        let all = fs::read_to_string(common.join("packed-refs")).ok()?;
        let (commit, _) =
            all.lines().filter_map(|line| line.split_once(' ')).find(|(_, name)| *name == reference)?;
        Some(commit.to_owned())
    };
    Head {
        commit: first_line(&common.join(reference)).or_else(packed),
        branch: Some(reference.strip_prefix("refs/heads/").unwrap_or(reference).to_owned()),
    }
}

/// `None` where git cannot say.
pub(super) fn is_dirty(project: &Path) -> Option<bool> {
    let changes =
        ask(project, &["--no-optional-locks", "-c", "core.fsmonitor=false", "status", "--porcelain"])?;
    Some(!changes.is_empty())
}

fn ask(project: &Path, arguments: &[&str]) -> Option<String> {
    let answer =
        Command::new("git").args(arguments).current_dir(project).stdin(Stdio::null()).output().ok()?;
    answer.status.success().then(|| String::from_utf8_lossy(&answer.stdout).trim().to_owned())
}
