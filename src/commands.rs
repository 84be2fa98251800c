//! From each command's arguments to the engine, and from its report to an answer.

use crate::arguments::{Arguments, Command, Executor};
use crate::output::{Answer, Exit};
use crate::progress::{self, Watcher};
use crate::{catalogue, ci, daily, devices, doctor, init, text};
use clap::CommandFactory;
use pipe_engine::{
    Builtins, Cause, Check, Collect, Error, Export, Project, Registration, Result, RunOptions, RunReport,
};
use pipe_engine::{Rehearsal, Replayed, SealReport, Shown, Trust, Verdict, Verified, VerifyOptions};
use serde_json::json;

pub fn carry_out(arguments: Arguments, builtins: Builtins) -> Result<Answer> {
    let project = Project::find(arguments.store.as_deref(), builtins.clone())?
        .with_remote(arguments.command.remote())
        .with_device_tests(devices::gpus())
        .with_copy_meter(progress::copy_meter());
    let watcher = Watcher::default();
    let observe: pipe_engine::Observer = &|event| watcher.see(event);
    Ok(match arguments.command {
        Command::Run {
            pipeline,
            machine,
            keep_going,
            retry_failed,
            fresh,
            open_holdout,
            rehearse,
            resume_from,
            stream,
            outputs,
            executor,
            slurm_arg,
            slurm_max_jobs,
            slurm_poll,
            slurm_skip_probes,
            ..
        } => {
            let for_slurm = [
                ("--slurm-arg", !slurm_arg.is_empty()),
                ("--slurm-max-jobs", slurm_max_jobs.is_some()),
                ("--slurm-poll", slurm_poll.is_some()),
                ("--slurm-skip-probes", slurm_skip_probes),
            ];
            if executor != Executor::Slurm
                && let Some((flag, _)) = for_slurm.iter().find(|(_, is_given)| *is_given)
            {
                return Err(Error::usage(format!("{flag} is for Slurm")).hint("add `--executor slurm`"));
            }
            let options = RunOptions {
                jobs: machine.jobs,
                keep_going,
                fresh,
                open_holdout,
                device: machine.device(),
                outputs,
                slurm: (executor == Executor::Slurm).then_some(slurm_arg),
                slurm_max_jobs,
                slurm_poll,
                slurm_skip_probes,
                arguments: command_line(),
                resume_from,
                echo: progress::echo(stream),
                paths: arguments.json,
            };
            let request = pipeline.request(&project)?;
            if retry_failed {
                project.retract_failures(&request)?;
            }
            if rehearse.is_empty() {
                ran(project.run(&request, &options, observe)?)
            } else {
                rehearsed(project.rehearse(&request, &options, &rehearse, observe)?)
            }
        }
        Command::Status { pipeline, .. } => {
            let tasks = project.status(&pipeline.request(&project)?, observe)?;
            Answer::new(text::statuses(&tasks), json!({ "tasks": tasks }))
        }
        Command::Check {
            pipeline, seal, allow_accepted, preregistered, signers, junit, markdown, ..
        } => {
            let trust = Trust { blindly: false, signers };
            let check = pipeline.request(&project).and_then(|request| match seal.is_empty() {
                true => project.check(&request, &trust, observe),
                false => project.check_bundles(&request, &seal, &trust, observe),
            });
            let problem = check.as_ref().map_or_else(
                |error| Some((Exit::USAGE, error.full())),
                |check| problem(check, preregistered, allow_accepted),
            );
            let (empty, message) = (Check::default(), problem.as_ref().map(|(_, message)| message.as_str()));
            ci::write(check.as_ref().unwrap_or(&empty), message, junit.as_deref(), markdown.as_deref())?;
            let answer = check.map(|check| Answer::new(text::check(&check), check))?;
            problem.into_iter().fold(answer, |answer, (exit, message)| answer.ending(exit, &message))
        }
        Command::Verify { seal, all, no_replay, stage, end_to_end, source, trust, machine, .. } => {
            let (trust, jobs, device) = (trust.into(), machine.jobs, machine.device());
            verified(project.verify(
                &VerifyOptions {
                    seal,
                    all,
                    no_replay,
                    stage,
                    end_to_end,
                    sources: source,
                    trust,
                    jobs,
                    device,
                },
                observe,
            )?)
        }
        Command::Results(listing) => listing.answer(&project, arguments.json)?,
        Command::Plot(plotting) => plotting.answer(&project)?,
        Command::Curve(output) => output.curves(&project, arguments.json)?,
        Command::Path(output) => output.path(&project)?,
        Command::Log => project.history().map(|history| Answer::new(text::history(&history), history))?,
        Command::Show { id } => show(&project, id.as_deref())?,
        Command::Logs { task, follow } => daily::logs(&project, &task, follow)?,
        Command::Diff { from, to } => {
            project.diff(&from, &to).map(|found| Answer::new(text::comparison(&found), found))?
        }
        Command::Get { seal, reference, destination } => {
            project.get(&seal, &reference, &destination)?;
            Answer::new(String::new(), json!({ "path": destination.to_string_lossy() }))
        }
        Command::Checkout { seal, folder } => {
            let checkout = project.checkout(&seal, &folder)?;
            let notes: String = checkout.notes.iter().map(|note| format!("note: {note}\n")).collect();
            let (id, folder, command) = (checkout.seal.short(), folder.display(), &checkout.command);
            Answer::new(
                format!("wrote the seal {id} to {folder}\n{notes}in that folder, run: {command}\n"),
                checkout,
            )
        }
        Command::Graph { pipeline, format } => project
            .graph(&pipeline.request(&project)?)
            .map(|drawing| Answer::new(text::drawing(&drawing, format), drawing))?,
        Command::Shell { pipeline, task, run, command } => {
            let request = pipeline.request(&project, task.into_iter().collect())?;
            let status = match run {
                true => project.run_on_terminal(&request, observe)?,
                false => project.shell(&request, &command, observe)?,
            };
            Answer::status(status as u8)
        }
        Command::Accept { pipeline, tasks, reason } => daily::accepted(project.accept(
            &pipeline.request(&project, tasks)?,
            &reason,
            &command_line(),
            observe,
        )?),
        Command::Freeze { pipeline } => {
            let request = pipeline.request(&project, Vec::new())?;
            if let Some(word) = request.targets.first() {
                return Err(Error::usage(format!("there is no manifest {word}"))
                    .hint("a freeze covers a whole pipeline"));
            }
            let definition = project.freeze(&request, observe)?;
            Answer::new(format!("froze {definition}\n"), json!({ "definition": definition }))
        }
        Command::Retract { id, reason } => {
            let (kind, id) = project.retract(&id, &reason)?;
            Answer::new(format!("retracted the {kind} {id}\n"), json!({ "retracted": id, "kind": kind }))
        }
        Command::Export { seal, output, thin, logs, with_holdout } => {
            let seal = project.export(seal.as_deref(), &output, &Export { thin, logs, with_holdout })?;
            Answer::new(
                format!("wrote the seal {} to {}\n", seal.id.short(), output.display()),
                json!({ "seals": [seal] }),
            )
        }
        Command::Import { file, trust } => {
            let seal = project.import(&file, &trust.into())?;
            Answer::new(text::seal(&seal), json!({ "seals": [seal] }))
        }
        Command::Sign { seal, key, signature } => {
            let (signed, signature) = project.sign(seal.as_deref(), key.as_deref(), signature.as_deref())?;
            let (signed, signature) = (signed.to_string_lossy(), signature.to_string_lossy());
            Answer::new(
                format!("signed {signed}\nsignature {signature}\n"),
                json!({ "seal": signed, "signature": signature }),
            )
        }
        Command::Push { logs, with_holdout, .. } => project
            .push(logs, with_holdout, observe)
            .map(|moved| Answer::new(text::moved("pushed", &moved), moved))?,
        Command::Pull { with_holdout, .. } => project
            .pull(with_holdout, observe)
            .map(|moved| Answer::new(text::moved("pulled", &moved), moved))?,
        Command::Du => daily::usage(project.usage()?),
        Command::Pin { key } => {
            let key = project.pin(&key)?;
            Answer::new(format!("pinned {}\n", key.short()), json!({ "pinned": key }))
        }
        Command::Unpin { key } => {
            let key = project.unpin(&key)?;
            Answer::new(format!("unpinned {}\n", key.short()), json!({ "unpinned": key }))
        }
        Command::Gc { unused, older_than, forget, dry_run } => daily::collected(
            project.collect_and_list(&Collect { unused, older_than, forget, dry_run })?,
            dry_run,
        ),
        Command::Fsck { dry_run } => daily::inspected(project.inspect(dry_run)?),
        Command::Report { seal, output } => {
            let seal = project.report(seal.as_deref(), &output)?;
            Answer::new(
                format!("wrote the report of the seal {} to {}\n", seal.id.short(), output.display()),
                json!({ "seals": [seal] }),
            )
        }
        Command::Ui { port } => crate::ui::serve(project, port, arguments.json)?,
        Command::Serve(serving) => serving.answer(&project, arguments.json)?,
        Command::Init { folder, pipelines, from } => {
            init::answer(folder.as_deref(), pipelines, from.as_deref())?
        }
        Command::Doctor { device } => doctor::answer(project.doctor(device.backend())?),
        Command::Schema => Answer::new(format!("{:#}\n", builtins.schema()), builtins.schema()),
        Command::Stages { name } => catalogue::answer(&builtins.entries, name.as_deref())?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "pipe", &mut script);
            let script = String::from_utf8_lossy(&script).into_owned();
            Answer::new(script.clone(), json!({ "script": script }))
        }
    })
}

fn command_line() -> Vec<String> {
    std::env::args_os().skip(1).map(|word| word.to_string_lossy().into()).collect()
}

fn show(project: &Project, name: Option<&str>) -> Result<Answer> {
    let shown = project.show_without_log(name)?;
    let log = match &shown {
        Shown::Task { receipt, .. } => Some(project.log(receipt)?),
        Shown::Attempt(attempt) => Some(attempt.log()),
        _ => None,
    };
    Ok(Answer::new(text::shown(&shown), shown).with_log(log))
}

pub fn failed_seal(seals: &[SealReport]) -> Option<String> {
    let seal = seals.iter().find(|seal| !seal.passes())?;
    Some(format!(
        "the seal `{}` does not pass{}",
        seal.stage,
        seal.retracted.as_ref().map(|why| format!(": {why}")).unwrap_or_default()
    ))
}

fn ran(report: RunReport) -> Answer {
    let (error, failed) = (report.error.clone(), failed_seal(&report.seals));
    run_ending(Answer::new(text::run(&report), report), error, failed)
}

fn rehearsed(rehearsal: Rehearsal) -> Answer {
    let failed = rehearsal.rehearsed.iter().find(|seal| seal.verdict != Verdict::Pass);
    let failed = failed.map(|seal| format!("the gates of `{}` do not pass in this rehearsal", seal.stage));
    let error = rehearsal.run.error.clone();
    run_ending(Answer::new(text::rehearsal(&rehearsal), rehearsal), error, failed)
}

/// `failed` says which gates do not pass.
fn run_ending(answer: Answer, error: Option<Error>, failed: Option<String>) -> Answer {
    match (error, failed) {
        (Some(error), _) if error.cause() != Cause::Interrupted => answer.having_failed(&error),
        (Some(error), _) => answer.failing(&error),
        (None, Some(message)) => answer.ending(Exit::SEAL_FAILS, &message),
        (None, None) => answer,
    }
}

/// Why a check does not pass.
fn problem(check: &Check, preregistered: bool, allow_accepted: bool) -> Option<(Exit, String)> {
    let incomplete = (!check.is_complete())
        .then(|| (Exit::INCOMPLETE, "the pipeline is not complete for its current inputs".to_owned()));
    let shortcut = check.shortcuts.first().filter(|_| !allow_accepted).map(|first| {
        (
            Exit::INCOMPLETE,
            format!("{first}. Retract that result and run the task again, or add --allow-accepted"),
        )
    });
    let late =
        check.seals.iter().find(|seal| preregistered && seal.registration != Registration::Preregistered);
    let late = late.map(|seal| {
        format!("the seal `{}` is not preregistered: its registration is {}", seal.stage, seal.registration)
    });
    let unsealed = (preregistered && check.seals.is_empty())
        .then(|| (Exit::SEAL_FAILS, "--preregistered: this pipeline has no seal".to_owned()));
    failed_seal(&check.seals)
        .or(late)
        .map(|message| (Exit::SEAL_FAILS, message))
        .or(incomplete)
        .or(unsealed)
        .or(shortcut)
}

fn verified(seals: Vec<Verified>) -> Answer {
    let (mut damage, mut unstarted) = (Vec::new(), Vec::new());
    for seal in &seals {
        let names = |is: fn(&Replayed) -> bool| {
            seal.tasks
                .iter()
                .filter(|task| is(task))
                .map(|task| task.name.as_str())
                .take(10)
                .collect::<Vec<_>>()
                .join(", ")
        };
        let (differing, not_replayed) =
            (names(|task| !task.differences.is_empty()), names(|task| task.not_replayed.is_some()));
        damage.extend(seal.damage.clone());
        if !differing.is_empty() {
            damage.push(format!("the seal {} does not reproduce: {differing}", seal.id.short()));
        } else if !not_replayed.is_empty() {
            unstarted.push(format!(
                "tasks of the seal {} could not be replayed here: {not_replayed}",
                seal.id.short()
            ));
        }
    }
    let answer = Answer::new(seals.iter().map(text::verified).collect(), json!({ "seals": seals }));
    if !damage.is_empty() {
        answer.failing(&Error::damage(damage.join("\n")))
    } else if !unstarted.is_empty() {
        answer
            .failing(&Error::failure(unstarted.join("\n")).hint("provide what is missing, and verify again"))
    } else {
        answer
    }
}
