//! Logs and progress, on stderr: bars on a terminal, lines anywhere else.

use crate::escape::one_line;
use crate::output::{tell, tell_error, tell_line};
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use pipe_builtin::Progress;
use pipe_engine::{Echo, Event, TaskStatus};
use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::io::{IsTerminal, Write};
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

static BARS: LazyLock<Option<MultiProgress>> =
    LazyLock::new(|| std::io::stderr().is_terminal().then(MultiProgress::new));
/// How often a task's progress is worth a line.
const EVERY: Duration = Duration::from_secs(15);

fn above_bars(write: impl FnOnce()) {
    match &*BARS {
        Some(bars) => bars.suspend(write),
        None => write(),
    }
}

fn say(line: &str) {
    above_bars(|| tell_line(line));
}

struct AboveBars;

impl Write for AboveBars {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        // Each write is one message. Its later lines are indented, so that none passes for another.
        let message = String::from_utf8_lossy(bytes).trim_end().replace('\n', "\n      ");
        above_bars(|| tell(&format!("{message}\n")));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

pub fn start_logging(verbose: u8) {
    let level = [Level::INFO, Level::DEBUG, Level::TRACE][usize::from(verbose.min(2))];
    let lines = tracing_subscriber::fmt::layer().with_writer(|| AboveBars).without_time().with_target(false);
    tracing_subscriber::registry().with(lines.with_filter(Targets::new().with_target("pipe", level))).init();
}

struct Running {
    since: Instant,
    /// When it first said how far it was, and how far that was: a resumed task starts part way.
    first: Option<(Instant, u64)>,
    said: Instant,
    bar: Option<ProgressBar>,
    last_line: Option<ProgressBar>,
}

#[derive(Default)]
pub struct Watcher {
    running: RefCell<HashMap<String, Running>>,
    total: RefCell<Option<ProgressBar>>,
    said: Cell<Option<Instant>>,
}

fn bar(template: &str) -> Option<ProgressBar> {
    let style = ProgressStyle::with_template(template).ok()?.progress_chars("=> ");
    Some(BARS.as_ref()?.add(ProgressBar::no_length().with_style(style)))
}

const BYTES: &str = "[{bar:30}] {bytes} of {total_bytes}  {bytes_per_sec}  {eta} left";

/// How much of tasks' logs a run is to show.
pub fn echo(stream: bool) -> Echo {
    match (stream, &*BARS) {
        (true, _) => Echo::EveryLine,
        (false, Some(_)) => Echo::LastLine,
        (false, None) => Echo::Nothing,
    }
}

/// Shows how far the copy of a source has come. Sources are copied one at a time.
pub fn copy_meter() -> impl Fn(&str, u64, u64) + Send + Sync {
    let shown = Mutex::new((None, Instant::now()));
    move |source, done, total| {
        let Ok(mut shown) = shown.lock() else { return };
        let (copying, said) = &mut *shown;
        if done == 0 {
            (*copying, *said) = (bar(&format!("{{prefix}} {BYTES}")), Instant::now());
        }
        if let Some(bar) = &*copying {
            bar.set_prefix(one_line(source).into_owned());
            bar.set_length(total);
            bar.set_position(done);
        } else if said.elapsed() > EVERY {
            *said = Instant::now();
            say(&format!("copied {} of {}", bytesize::ByteSize(done), bytesize::ByteSize(total)));
        }
        if done == total {
            *copying = None;
        }
    }
}

impl Watcher {
    pub fn see(&self, event: Event) {
        let mut running = self.running.borrow_mut();
        match event {
            Event::Warning(error) | Event::Failed(error) => above_bars(|| tell_error(error)),
            Event::Counted { ended, total } if ended < total => {
                let mut shown = self.total.borrow_mut();
                *shown = shown.take().or_else(|| bar("{pos} of {len} tasks  {elapsed}  {wide_msg}"));
                if let Some(bar) = &*shown {
                    bar.set_length(total as u64);
                    bar.set_position(ended as u64);
                    bar.set_message(
                        running.keys().take(8).map(|task| one_line(task)).collect::<Vec<_>>().join(", "),
                    );
                }
            }
            Event::Counted { .. } => {}
            Event::Moving { done, total } => {
                let mut shown = self.total.borrow_mut();
                *shown = shown.take().or_else(|| bar(BYTES));
                if let Some(bar) = &*shown {
                    bar.set_length(total);
                    bar.set_position(done);
                } else if self.said.get().is_none_or(|said| said.elapsed() > EVERY) {
                    self.said.set(Some(Instant::now()));
                    say(&format!("moved {} of {}", bytesize::ByteSize(done), bytesize::ByteSize(total)));
                }
            }
            Event::Started { task } => {
                tracing::debug!("starting {task}");
                running.insert(
                    task.to_owned(),
                    Running {
                        since: Instant::now(),
                        first: None,
                        said: Instant::now(),
                        bar: None,
                        last_line: None,
                    },
                );
            }
            Event::Lasting { task, log, folder } => {
                say(&format!("running {task}; log {}, work folder {}", log.display(), folder.display()))
            }
            Event::Advanced { task, progress } => {
                if let Some(running) = running.get_mut(task) {
                    running.advance(task, progress);
                }
            }
            Event::Printed { task, line } => say(&format!("{task} | {line}")),
            Event::LastLine { task, line } => {
                if let Some(running) = running.get_mut(task) {
                    running.last_line = running.last_line.take().or_else(|| bar("{wide_msg}"));
                    let line = one_line(&format!("{task} | {line}")).into_owned();
                    running.last_line.iter().for_each(|bar| bar.set_message(line.clone()));
                }
            }
            Event::Ended { task, status } => match (status, running.remove(task)) {
                (TaskStatus::Ran, Some(Running { since, .. })) => {
                    say(&format!("ran {task} in {:.1} s", since.elapsed().as_secs_f64()))
                }
                (TaskStatus::Skipped, _) => {
                    say(&format!("skipped {task}, since it comes after a seal that has not passed"))
                }
                (TaskStatus::Refused, _) => tracing::debug!("reused {task}: its result exists"),
                _ => {}
            },
        }
    }
}

impl Running {
    fn advance(&mut self, task: &str, Progress { done, total, loss }: Progress) {
        let (began, from) = *self.first.get_or_insert((Instant::now(), done));
        let left = (done > from).then(|| {
            began.elapsed().as_secs_f64() * total.saturating_sub(done) as f64 / (done - from) as f64
        });
        let left = left.map(|seconds| {
            format!("  {} left", humantime::format_duration(Duration::from_secs(seconds as u64)))
        });
        let detail =
            loss.map(|loss| format!("  loss {loss:.4}")).unwrap_or_default() + &left.unwrap_or_default();
        self.bar = self.bar.take().or_else(|| bar("{prefix} [{bar:30}] {pos}/{len}{wide_msg}"));
        if let Some(bar) = &self.bar {
            bar.set_prefix(one_line(task).into_owned());
            bar.set_length(total);
            bar.set_position(done);
            bar.set_message(detail);
        } else if self.said.elapsed() > EVERY {
            self.said = Instant::now();
            say(&format!("{task}: {done}/{total}{detail}"));
        }
    }
}
