//! One attempt at a task, from an empty work folder to a receipt.

use super::environment::{self, Variables};
use super::isolation::Isolation;
use super::mask::Mask;
use super::world::World;
use super::{Host, Job, Lease, builtin, harvest::harvest, hint};
use crate::bind::parts;
use crate::linux::{Ending, Launch, interrupt, machine};
use crate::plan::Action;
use crate::{Cause, Error, Result};
use indexmap::IndexMap;
use pipe_store::{AtPath, Everything, Kind, Node, Receipt, StatCache, remove};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

/// Runs a job, and takes its outputs and log into the store. The receipt is not yet recorded.
pub(super) fn attempt(host: &Host, job: &Job, lease: &Lease) -> Result<Receipt> {
    let (task, ledger) = (&job.task, host.store.ledger_head(&host.ledger)?);
    let (started, clock) = (SystemTime::now(), Instant::now());
    let (outputs, log, isolation) = if task.is_seal() {
        let decision = crate::seal::judge(&host.store, job)?;
        ([("decision".to_owned(), host.store.put(Kind::File, &decision)?)].into(), None, "none needed")
    } else {
        let isolation = host.isolation(task)?;
        let (outputs, log) = work(host, job, lease, isolation)?;
        (outputs, log, isolation.name())
    };
    Ok(Receipt {
        key: job.key,
        outputs,
        task: task.name.clone(),
        parts: parts(task, &job.bound),
        params: task.params.iter().cloned().collect(),
        log,
        host: machine::host(),
        device: host.device(task)?.to_string(),
        build: host.builtins.build.to_owned(),
        isolation: isolation.to_owned(),
        started: humantime::format_rfc3339_millis(started).to_string(),
        seconds: (clock.elapsed().as_secs_f64() * 1e3).round() / 1e3,
        ledger,
    })
}

fn work(
    host: &Host,
    job: &Job,
    lease: &Lease,
    isolation: Isolation,
) -> Result<(IndexMap<String, Node>, Option<Node>)> {
    let (store, root) = (&host.store, host.store.work_folder(job.key));
    let log = root.with_extension("log");
    let world = World::build(host, job, isolation, root.clone(), store.resume_folder(job.key));
    let world = world.inspect_err(|_| drop(remove(&root)))?;
    let finish = || {
        let ending = start(host, &world, lease, isolation, &log)?;
        world.check_inputs(store)?;
        judge(ending, job)?;
        let outputs = harvest(store, &world)?;
        if fs::metadata(&log).at("read", &log)?.len() == 0 {
            return Ok((outputs, None));
        }
        let scanned = store.scan(&log, &Everything, &StatCache::default())?;
        store.move_in(&scanned)?;
        Ok((outputs, Some(scanned.node)))
    };
    let result = finish().map_err(|error| keep_failure(host, &world, &log, error));
    // What cannot be removed now is `gc`'s to drop, and no reason to lose a result.
    let _ = (remove(&root), remove(&log), fs::remove_dir(&world.resume));
    result
}

fn launch<'a>(
    host: &'a Host,
    world: &World,
    lease: &'a Lease,
    isolation: Isolation,
    mut launch: Launch<'a>,
    passed: Variables,
) -> Result<Launch<'a>> {
    let mut variables = passed;
    variables.extend(environment::base());
    variables.extend(environment::of_lease(lease, host.replay));
    isolation.confine(host, world, &mut launch, &mut variables)?;
    variables.extend(world.job.task.env.iter().map(|(name, value)| (name.into(), value.into())));
    launch.environment = variables.into_iter().collect();
    launch.locks = lease.claims.iter().map(AsFd::as_fd).chain(host.store.lock_descriptor()).collect();
    Ok(launch)
}

fn start(host: &Host, world: &World, lease: &Lease, isolation: Isolation, log: &Path) -> Result<Ending> {
    let task = &world.job.task;
    let arguments = match &task.action {
        Action::Builtin { name, version, with, .. } => builtin::command(host, world, name, *version, with)?,
        Action::Run(command) => command.arguments().into_iter().map(OsString::from).collect(),
        Action::Seal { .. } => Vec::new(),
    };
    remove(log)?;
    let (file, passed) = (
        File::options().append(true).create_new(true).open(log).at("write", log)?,
        environment::passed(task),
    );
    let mask = Mask::new(&file, passed.values().map(|value| value.as_encoded_bytes()));
    // Through a pipe, `> /dev/stderr` adds to the log; with the file itself it would start the log anew.
    let (reader, writer) = std::io::pipe().at("write", log)?;
    let timeout = task.timeout.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let launch = launch(
        host,
        world,
        lease,
        isolation,
        Launch { arguments, timeout, output: Some(writer.as_fd()), ..Launch::default() },
        passed,
    )?;
    let ending = match mask {
        Some(mut mask) => {
            launch.run(Some((&reader, &mut mask))).and_then(|ending| mask.finish().map(|()| ending))
        }
        None => launch.run(Some((&reader, &mut &file))),
    };
    Ok(ending.at("run the task, or write its log, in", &world.root)?)
}

fn judge(ending: Ending, job: &Job) -> Result<()> {
    let why = match ending {
        Ending::Exited(status) if status.success() => return Ok(()),
        Ending::Interrupted => return Err(Error::new(Cause::Interrupted, "it was interrupted")),
        Ending::Exited(status) => match (status.code(), status.signal()) {
            (Some(code), _) => format!("it exited with status {code}"),
            (_, Some(libc::SIGKILL)) => "it was killed by signal 9, perhaps for lack of memory".to_owned(),
            _ => format!("it was killed by {status}"),
        },
        Ending::TimedOut => {
            let limit = Duration::try_from_secs_f64(job.task.timeout.unwrap_or_default()).unwrap_or_default();
            format!("it timed out: its `timeout` is {}", humantime::format_duration(limit))
        }
        Ending::Unstarted(error) => match &job.task.action {
            Action::Run(command) => {
                format!("cannot start `{}`: {error}", command.arguments().first().unwrap_or(&""))
            }
            _ => format!("cannot start: {error}"),
        },
    };
    Err(Error::failure(why))
}

/// Moves the work folder and log to `failed/`, and adds the log's end and their place to the error.
fn keep_failure(host: &Host, world: &World, log: &Path, error: Error) -> Error {
    if error.cause() == Cause::Interrupted {
        return error;
    }
    let mut end = Vec::new();
    if let Ok(mut file) = File::open(log) {
        let _ = (file.seek(SeekFrom::End(-4000)), file.read_to_end(&mut end));
    }
    let end = String::from_utf8_lossy(&end);
    let lines: Vec<&str> = end.lines().map(|line| line.rsplit('\r').next().unwrap_or(line)).collect();
    let mut told =
        lines[lines.len().saturating_sub(20)..].iter().map(|line| format!("\n  {line}")).collect::<String>();
    let hint = hint::undeclared(host, world, &format!("{error}{told}"));
    let kept = host.store.failed_folder(world.job.key);
    let keep = || {
        remove(&kept).ok()?;
        fs::create_dir_all(kept.parent()?).and_then(|()| fs::rename(&world.root, &kept)).ok()?;
        fs::rename(log, kept.with_extension("log")).ok()
    };
    if !host.replay && keep().is_some() {
        let folder = kept.join(world.folder.strip_prefix(&world.root).unwrap_or(Path::new("")));
        told +=
            &format!("\nlog: {}\nwork folder: {}", kept.with_extension("log").display(), folder.display());
    }
    let error = error.followed_by(&told);
    hint.into_iter().fold(error, Error::hint)
}

/// Runs `command`, or a shell, in a job's world. Gives its exit status.
pub(crate) fn shell(host: &Host, job: &Job, lease: &Lease, command: &[OsString]) -> Result<i32> {
    let (isolation, store) = (host.isolation(&job.task)?, &host.store);
    let world = World::build(host, job, isolation, store.temporary()?, store.temporary()?)?;
    let (mut arguments, mut passed) = (command.to_vec(), environment::passed(&job.task));
    if arguments.is_empty() {
        arguments = vec!["bash".into(), "--norc".into()];
        passed.extend(std::env::var_os("TERM").map(|term| ("TERM".into(), term)));
        passed.insert("PS1".into(), format!("({}) $ ", crate::paths::escape(&job.task.name)).into());
    }
    interrupt::catch();
    let program = arguments[0].clone();
    let launch = launch(host, &world, lease, isolation, Launch { arguments, ..Launch::default() }, passed)?;
    match launch.run(None).at("open a shell in", &world.root)? {
        Ending::Exited(status) => {
            Ok(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1))
        }
        Ending::Unstarted(error) => {
            Err(Error::failure(format!("cannot start `{}`: {error}", program.display())))
        }
        _ => Ok(1),
    }
}
