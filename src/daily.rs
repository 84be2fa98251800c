//! The commands of a day's work that seal nothing: `logs`, `accept`, `du`, `gc` and `fsck`, and runs as text.

use crate::output::Answer;
use crate::text::{contents, for_people, lines, word};
use bytesize::ByteSize;
use pipe_chart::counted;
use pipe_engine::{
    Accepted, Attempt, Collected, Error, Inspection, KeptRun, Project, Result, Share, Shown, Usage,
};
use serde_json::json;

pub fn logs(project: &Project, name: &str, follow: bool) -> Result<Answer> {
    let (about, log) = match project.show_without_log(Some(name))? {
        Shown::Task { receipt, .. } => {
            let status = if receipt.failed.is_some() { "failed" } else { "done" };
            (json!({ "task": receipt.task, "key": receipt.key, "status": status }), project.log(&receipt)?)
        }
        Shown::Attempt(attempt) => {
            if attempt.log_file.is_none() && !follow {
                tracing::info!("{} is {}, and has no log here", attempt.task, word(attempt.status));
            }
            let log = if follow { project.follow(&attempt)? } else { attempt.log() };
            (json!({ "task": attempt.task, "key": attempt.key, "status": attempt.status }), log)
        }
        _ => {
            return Err(Error::usage(format!("`{name}` is not a task or a key"))
                .hint("`pipe status` lists the tasks"));
        }
    };
    Ok(Answer::new(String::new(), about).with_log(Some(log)))
}

pub fn commit(commit: Option<&str>, dirty: Option<bool>) -> Option<String> {
    let changes = if dirty == Some(true) { ", with uncommitted changes" } else { "" };
    commit.map(|commit| format!("commit {commit}{changes}"))
}

/// All but its log.
pub fn attempt(attempt: &Attempt) -> String {
    let mut all = vec![format!("task {}", attempt.task)];
    all.extend(attempt.key.map(|key| format!("key {key}")));
    all.push(format!("status {}", word(attempt.status)));
    all.extend(attempt.reason.clone());
    let host = attempt.host.as_deref().unwrap_or_default();
    all.extend(attempt.started.as_ref().map(|started| match attempt.seconds {
        Some(seconds) => format!("ran {started} for {seconds} s, from {host}"),
        None => format!("its run started {started:.19}Z on {host}"),
    }));
    all.extend(commit(attempt.commit.as_deref(), attempt.dirty));
    all.extend(attempt.work_folder.as_ref().map(|folder| format!("work folder {}", folder.display())));
    all.extend(attempt.resume_folder.as_ref().map(|folder| format!("resume folder {}", folder.display())));
    lines(all, |line| line)
}

pub fn run(run: &KeptRun) -> String {
    let counts: Vec<String> =
        run.counts.iter().map(|(status, count)| format!("{count} {}", for_people(status))).collect();
    let mut fields = vec![run.pipeline.clone(), run.status.to_owned(), counts.join(", "), run.user.clone()];
    fields.extend(run.commit.as_ref().map(|commit| {
        let branch = run.branch.as_ref().map(|branch| format!("{branch}@")).unwrap_or_default();
        format!("{branch}{commit:.8}{}", if run.dirty == Some(true) { " (dirty)" } else { "" })
    }));
    let quoted =
        |word: &String| if word.contains(char::is_whitespace) { format!("{word:?}") } else { word.clone() };
    fields.push(run.arguments.iter().map(quoted).collect::<Vec<_>>().join(" "));
    fields.retain(|field| !field.is_empty());
    format!("{:.19}Z  run {}  {}", run.started, run.id.short(), fields.join("  "))
}

pub fn accepted(tasks: Vec<Accepted>) -> Answer {
    let mut text = lines(&tasks, |Accepted { task, key, from, changes }| {
        format!("accepted {task} as {}, from {}: {}", key.short(), from.short(), changes.join("; "))
    });
    if tasks.is_empty() {
        text += "nothing to accept: every result exists\n";
    }
    Answer::new(text, json!({ "accepted": tasks }))
}

fn shares(shares: &[Share]) -> String {
    lines(shares, |Share { kind, name, key, tally }| {
        let key = key.map(|key| format!("{} ", key.short())).unwrap_or_default();
        let size = if *kind == "pipeline" { "deleted".to_owned() } else { ByteSize(tally.bytes).to_string() };
        format!("{size:>10}  {kind:12}  {key}{name}").trim_end().to_owned()
    })
}

pub fn usage(usage: Usage) -> Answer {
    let total = format!("{:>10}  total\n", ByteSize(usage.total.bytes).to_string());
    let pins = lines(&usage.pins, |key| format!("pinned {}", key.short()));
    Answer::new(shares(&usage.shares) + &total + &pins, usage)
}

pub fn collected(collected: Collected, dry_run: bool) -> Answer {
    // Results can be made again, and there may be thousands, so only a dry run names them.
    let mut named = collected.dropped.clone();
    named.retain(|share| dry_run || matches!(share.kind, "resume" | "pipeline"));
    let verb = if dry_run { "would delete" } else { "deleted" };
    let files = counted(collected.total.files as usize, "file");
    let total = format!("{verb} {files}, {}\n", ByteSize(collected.total.bytes));
    Answer::new(shares(&named) + &total, collected)
}

pub fn inspected(found: Inspection) -> Answer {
    let error = (!found.damage.is_empty()).then(|| {
        Error::damage(found.damage.join("\n")).hint(
            "run the pipeline again to recreate lost results. Ledger entries, seals, and sealed outputs that \
             differ at each run cannot be recreated: restore those from a backup or a remote",
        )
    });
    let hashed = format!("hashed {}\n", contents(found.objects, found.receipts, found.seals));
    error.iter().fold(Answer::new(hashed, found), Answer::failing)
}
