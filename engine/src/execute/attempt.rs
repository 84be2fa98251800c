//! One attempt at a task, from an empty work folder to its hashed outputs.

use super::environment::{self, Variables};
use super::isolation::Isolation;
use super::mask::Mask;
use super::world::World;
use super::{Host, Job, Lease, activation, builtin, harvest, hint, lost, tensor};
use crate::bind::parts;
use crate::environment::container::Remover;
use crate::plan::{Action, Command, PRIVATE};
use crate::platform::{Drain, Ending, Launch, Relay, interrupt, machine};
use crate::{Cause, Error, Result};
use indexmap::IndexMap;
use pipe_store::{AtPath, Everything, Kind, Receipt, Scanned, StatCache, Store, remove};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

/// Linux starts no program with an argument of this many bytes.
const LONGEST_ARGUMENT: usize = 128 << 10;

/// A task that has a result. Its outputs and log still lie in its work folder.
pub(super) struct Finished {
    receipt: Receipt,
    scans: Vec<Scanned>,
}

impl Finished {
    /// Takes the outputs and the log into the store. The receipt is not yet recorded.
    pub fn take_in(self, store: &Store) -> Result<Receipt> {
        self.scans.iter().try_for_each(|scanned| store.link_in(scanned))?;
        Ok(self.receipt)
    }
}

struct Products {
    outputs: IndexMap<String, Scanned>,
    /// `None` where it is empty.
    log: Option<Scanned>,
    failed: Option<i32>,
}

/// With `may_fail`, the command's own failure is a result.
pub(super) fn attempt(host: &Host, job: &Job, lease: &Lease, may_fail: bool) -> Result<Finished> {
    let task = &job.task;
    let ledger = host.store.ledger_head(&host.ledger)?;
    // First, since it may write to the store, and a failure there must not cost a finished task.
    let packages = activation::packages(host, job)?;
    let shortcuts = host.store.resume_shortcuts(job.key)?;
    let started = SystemTime::now();
    let clock = Instant::now();
    let (products, isolation) = if task.is_seal() {
        (decide(host, job)?, "none needed")
    } else if task.is_summary() {
        (summarise(host, job)?, "none needed")
    } else {
        let isolation = host.isolation(job)?;
        // A system that can isolate a task has no bash so old, and is spared the question.
        if isolation == Isolation::None && matches!(task.action, Action::Run(Command::Script(_))) {
            host.bash.get_or_init(super::bash::check).clone()?;
        }
        (work(host, job, lease, isolation, may_fail)?, isolation.name())
    };
    let receipt = Receipt {
        key: job.key,
        shortcuts,
        outputs: products.outputs.iter().map(|(name, scanned)| (name.clone(), scanned.node)).collect(),
        failed: products.failed,
        task: task.name.clone(),
        parts: parts(task, &job.bound),
        params: task.params.iter().cloned().collect(),
        log: products.log.as_ref().map(|scanned| scanned.node),
        host: machine::host(),
        device: host.device(task)?.to_string(),
        build: host.builtins.build.to_owned(),
        isolation: isolation.to_owned(),
        started: humantime::format_rfc3339_millis(started).to_string(),
        seconds: (clock.elapsed().as_secs_f64() * 1e3).round() / 1e3,
        ledger,
        packages,
        unkeyed: task.unkeyed.clone(),
    };
    Ok(Finished { receipt, scans: products.outputs.into_values().chain(products.log).collect() })
}

fn decide(host: &Host, job: &Job) -> Result<Products> {
    let decision = crate::judge::judge(&host.store, job)?.bytes();
    let stored = Scanned { node: host.store.put(Kind::File, &decision)?, files: Vec::new() };
    Ok(Products { outputs: [("decision".to_owned(), stored)].into(), log: None, failed: None })
}

fn summarise(host: &Host, job: &Job) -> Result<Products> {
    if let Action::Search { best: None, objective, .. } = &job.task.action {
        let error =
            Error::failure(format!("no trial has a value: each failed, or its `{objective}` is not finite"));
        return Err(error.hint(format!("see `pipe results {}`, and `pipe logs` of a trial", job.task.stage)));
    }
    let mut outputs = IndexMap::new();
    for (name, text) in job.task.summarised() {
        let node = host.store.put(Kind::File, text.as_bytes())?;
        outputs.insert(name.clone(), Scanned { node, files: Vec::new() });
    }
    Ok(Products { outputs, log: None, failed: None })
}

fn work(host: &Host, job: &Job, lease: &Lease, isolation: Isolation, may_fail: bool) -> Result<Products> {
    let store = &host.store;
    let root = store.work_folder(job.key);
    let log = root.with_extension("log");
    let world = World::build(host, job, isolation, root, store.resume_folder(job.key));
    let world = world.inspect_err(|_| store.discard_work(job.key))?;
    let finish = || {
        let ending = start(host, &world, lease, isolation, &log)?;
        if job.task.is_tensor() {
            tensor::drop_empty_resume_folders(&world);
        }
        world.check_inputs(store)?;
        let (failed, mut outputs) = (own_failure(&ending).filter(|_| may_fail), IndexMap::new());
        match failed {
            Some(status) if !host.replay => {
                let (name, end) = (&job.task.name, last_lines(&log));
                tracing::warn!("{name} exited with status {status}, which `may_fail` allows{end}");
            }
            Some(_) => {}
            None => {
                judge(ending, job)?;
                outputs = harvest::scan_outputs(store, &world)?;
                lost::name_lost_paths(host, &world);
                if matches!(job.task.action, Action::Builtin { .. }) && !host.replay {
                    builtin::repeat_warnings(&job.task.name, &log);
                }
                if let Some(gpu) = host.tested_gpu(&job.task)? {
                    gpu.keep_kernels(&device_folder(&world));
                }
            }
        }
        let log = store.scan(&log, &Everything, &StatCache::default())?;
        Ok(Products { outputs, log: Some(log).filter(|log| log.node.size > 0), failed })
    };
    let result = finish().map_err(|error| explain_failure(host, &world, &log, error));
    // It goes only if it is empty.
    let _ = fs::remove_dir(&world.resume);
    result
}

fn device_folder(world: &World) -> PathBuf {
    world.root.join(PRIVATE).join("device")
}

/// Completes `launch`. What it gives must live until the task has ended.
fn prepare<'a>(
    host: &'a Host,
    world: &World,
    lease: &'a Lease,
    isolation: Isolation,
    launch: &mut Launch<'a>,
    passed: Variables,
) -> Result<Option<Remover>> {
    launch.locks = lease.claims.iter().map(AsFd::as_fd).chain(host.store.lock_descriptor()).collect();
    if let Some(image) = activation::image(world) {
        return image.enter(activation::inside(host, world, lease, passed), launch);
    }
    let mut variables = environment::defaults();
    let (task, gpu) = (&world.job.task, host.tested_gpu(&world.job.task)?);
    variables.extend(if gpu.is_some() { tensor::variables_on_gpu(task, passed) } else { passed });
    variables.extend(environment::base());
    variables.extend(environment::of_job(world.job, lease, host.replay));
    isolation.confine(host, world, launch, &mut variables)?;
    if let Some(gpu) = gpu {
        gpu.furnish(&device_folder(world), &world.folder, &mut variables)?;
    } else {
        activation::activate(host, world, &mut variables)?;
        if let Some(built) = &world.built {
            built.wrap(&task.env, &mut launch.arguments);
        }
    }
    launch.environment = variables.into_iter().collect();
    Ok(None)
}

fn arguments(host: &Host, world: &World) -> Result<Vec<OsString>> {
    let words = |command: &Command| command.arguments().into_iter().map(OsString::from).collect();
    match &world.job.task.action {
        Action::Builtin { name, version, with, .. } => builtin::command(host, world, name, *version, with),
        Action::Run(Command::Script(script)) if script.len() >= LONGEST_ARGUMENT => {
            let path = world.root.join(PRIVATE).join("script");
            fs::write(&path, script).at("write", &path)?;
            let from_start = crate::paths::relative(&path, &world.folder);
            Ok(words(&Command::Script(format!("source ./{from_start}"))))
        }
        Action::Run(command) => Ok(words(command)),
        Action::Seal { .. } | Action::Search { .. } => Ok(Vec::new()),
    }
}

fn start(host: &Host, world: &World, lease: &Lease, isolation: Isolation, log: &Path) -> Result<Ending> {
    let task = &world.job.task;
    let passed = environment::passed(task);
    remove(log)?;
    let file = File::options().append(true).create_new(true).open(log).at("write", log)?;
    let mask = Mask::new(&file, passed.values().map(|value| value.as_encoded_bytes()));
    // Through a pipe, `> /dev/stderr` adds to the log; with the file itself it would start the log anew.
    let (reader, writer) = std::io::pipe().at("write", log)?;
    let folder = world.seen(&world.folder);
    let outputs = task.outputs.iter().map(|output| folder.join(&output.path)).collect();
    let mut launch = Launch {
        arguments: arguments(host, world)?,
        timeout: task.timeout.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()),
        output: Some(writer.as_fd()),
        drain: Some(Drain { task: task.name.clone(), folder, outputs }),
        ..Launch::default()
    };
    let _remover = prepare(host, world, lease, isolation, &mut launch, passed)?;
    let ending = match mask {
        Some(mut mask) => {
            let ending = launch.run(Some(Relay { from: &reader, to: &mut mask }));
            mask.finish().and(ending)
        }
        None => launch.run(Some(Relay { from: &reader, to: &mut &file })),
    };
    Ok(ending.at("run the task, or write its log, in", &world.root)?)
}

/// The status with which a command failed of itself. Those above 125 are the shell's, for a program that it could
/// not start or that was killed, and a command that is asked to stop may exit with any.
fn own_failure(ending: &Ending) -> Option<i32> {
    let Ending::Exited(status) = ending else { return None };
    status.code().filter(|code| (1..=125).contains(code) && !interrupt::is_raised())
}

fn judge(ending: Ending, job: &Job) -> Result<()> {
    // The shell's statuses for a program that is not found, or cannot be executed.
    let unstarted = match &ending {
        Ending::Exited(status) => matches!(status.code(), Some(126 | 127)),
        other => matches!(other, Ending::Unstarted(_)),
    };
    let why = match ending {
        Ending::Exited(status) if status.success() => return Ok(()),
        Ending::Interrupted => return Err(Error::new(Cause::Interrupted, "it was interrupted")),
        Ending::Exited(status) => match (status.code(), status.signal()) {
            (Some(code), _) => format!("it exited with status {code}"),
            (_, Some(libc::SIGKILL)) => "it was killed by signal 9, perhaps for lack of memory".to_owned(),
            _ => format!("it was killed by {status}"),
        },
        Ending::Outlived(limit) => {
            let why = format!(
                "it left a process that was still running {} later, so an output may be incomplete",
                humantime::format_duration(limit)
            );
            let fix = "have the command `wait` for what it starts in the background, or `kill` it if it is a server";
            return Err(Error::failure(why).hint(fix));
        }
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
    Err(if unstarted { Error::unstarted(why) } else { Error::failure(why) })
}

/// Keeps the work folder and log, and adds to the error the log's end, their place, and a hint.
fn explain_failure(host: &Host, world: &World, log: &Path, error: Error) -> Error {
    let key = world.job.key;
    if error.cause() == Cause::Interrupted {
        host.store.discard_work(key);
        return error;
    }
    let mut error = error.followed_by(&last_lines(log));
    let hint = hint::guess(host, world, &error.to_string());
    if host.replay {
        host.store.discard_work(key);
    } else {
        let kept = host.store.keep_work(key);
        let log = kept.with_extension("log");
        let folder = kept.join(world.folder.strip_prefix(&world.root).unwrap_or(Path::new("")));
        error = error.followed_by(&format!("\nlog: {}\nwork folder: {}", log.display(), folder.display()));
        if host.store.can_resume(key).unwrap_or(false) {
            let advice =
                "a retry continues from that folder; if you change the code first, add `--resume-from last`";
            error = error.followed_by(&format!("\nresume folder: {}\n{advice}", world.resume.display()));
        }
    }
    match hint {
        Some(hint) => error.hint(hint),
        None => error,
    }
}

/// Each is indented, on a line of its own. Of a progress bar, only its last state is left.
fn last_lines(log: &Path) -> String {
    let mut end = Vec::new();
    if let Ok(mut file) = File::open(log) {
        // The seek fails in a shorter log, which is then read whole.
        let _ = file.seek(SeekFrom::End(-4000));
        let _ = file.read_to_end(&mut end);
    }
    let end = String::from_utf8_lossy(&end);
    let lines: Vec<&str> = end.lines().map(|line| line.rsplit('\r').next().unwrap_or(line)).collect();
    lines[lines.len().saturating_sub(20)..].iter().map(|line| format!("\n  {line}")).collect()
}

/// What to run on the terminal, in a job's world.
#[derive(Clone, Copy)]
pub(crate) enum Session<'a> {
    Bash,
    Command(&'a [OsString]),
    /// The task's own command, with a copy of its resume folder.
    Task,
}

/// Gives the session's exit status. Nothing that it writes is kept.
pub(crate) fn shell(host: &Host, job: &Job, lease: &Lease, session: Session) -> Result<i32> {
    let (store, isolation) = (&host.store, host.isolation(job)?);
    let resume = match session {
        Session::Task => store.copy_of_resume_folder(job.key)?,
        _ => store.temporary()?,
    };
    let world = World::build(host, job, isolation, store.temporary()?, resume)?;
    let mut passed = environment::passed(&job.task);
    if !matches!(session, Session::Command(_)) {
        passed.extend(std::env::var_os("TERM").map(|term| ("TERM".into(), term)));
    }
    let arguments = match session {
        Session::Bash => {
            passed.insert("PS1".into(), format!("({}) $ ", crate::paths::escape(&job.task.name)).into());
            vec!["bash".into(), "--norc".into()]
        }
        Session::Command(command) => command.to_vec(),
        Session::Task => arguments(host, &world)?,
    };
    interrupt::ignore_ctrl_c();
    let program = arguments[0].clone();
    let mut launch = Launch { arguments, ..Launch::default() };
    let _remover = prepare(host, &world, lease, isolation, &mut launch, passed)?;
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
