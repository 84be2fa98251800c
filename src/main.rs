//! The `pipe` command: arguments, printing and exit codes.

mod arguments;
mod catalogue;
mod ci;
mod commands;
mod daily;
mod devices;
mod doctor;
mod escape;
mod init;
#[cfg(test)]
mod manual;
mod output;
mod plot;
mod progress;
mod results;
mod serve;
mod table;
mod text;
mod ui;

use arguments::Arguments;
use clap::Parser;
use output::{Answer, Exit};
use pipe_engine::{BUILTIN_COMMAND, Builtins, Cause, DEVICE_COMMAND, Error, JOB_COMMAND};
use std::ffi::OsString;
use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The first argument with which a signal starts this program anew. The second says whether to answer in
/// JSON, and the rest are temporary files and folders.
const INTERRUPTED_COMMAND: &str = "__interrupted";

fn builtins() -> Builtins {
    #[cfg(feature = "scene")]
    let scene = pipe_scene::builtins();
    #[cfg(not(feature = "scene"))]
    let scene = Vec::new();
    Builtins {
        entries: [scene, pipe_score::builtins(), pipe_patch::builtins()].concat(),
        probe: devices::probe,
        build: env!("PIPE_BUILD"),
    }
}

fn main() -> ExitCode {
    let words: Vec<OsString> = std::env::args_os().collect();
    if let [_, command, call] = &words[..]
        && command == BUILTIN_COMMAND
    {
        let failed = pipe_engine::run_builtin(&builtins(), call.as_ref())
            .inspect_err(|error| eprintln!("{}", error.full()));
        return ExitCode::from(u8::from(failed.is_err()));
    }
    if let [_, command, question] = &words[..]
        && command == DEVICE_COMMAND
    {
        let failed = pipe_engine::answer_about_device(devices::tests(), question.as_ref())
            .inspect_err(|error| eprintln!("{}", error.full()));
        return ExitCode::from(u8::from(failed.is_err()));
    }
    if let [_, command, batch] = &words[..]
        && command == JOB_COMMAND
    {
        progress::start_logging(0);
        return pipe_engine::run_job(builtins(), batch.as_ref())
            .map_or_else(Answer::from, |()| Answer::status(0))
            .give(false);
    }
    if let [_, command, json, temporaries @ ..] = &words[..]
        && command == INTERRUPTED_COMMAND
    {
        for path in temporaries {
            let _ = pipe_store::remove(path.as_ref());
        }
        return Answer::from(Error::new(Cause::Interrupted, "interrupted")).give(json == "true");
    }
    let arguments = match Arguments::try_parse_from(&words) {
        Ok(arguments) => arguments,
        Err(error) if error.use_stderr() && words.iter().any(|word| word == "--json") => {
            return Answer::from(Error::usage(error.to_string().trim_start_matches("error: ").trim_end()))
                .give(true);
        }
        Err(error) => {
            // The message may quote an argument.
            if words.iter().any(|word| word.to_string_lossy().contains(char::is_control))
                && error.use_stderr()
            {
                output::tell(&error.to_string());
            } else {
                let _ = error.print();
            }
            return ExitCode::from(if error.use_stderr() { Exit::USAGE } else { Exit::DONE }.0);
        }
    };
    progress::start_logging(arguments.verbose);
    let json = arguments.json;
    pipe_engine::clean_up_on_signal(vec![INTERRUPTED_COMMAND.into(), json.to_string().into()]);
    let answer = pipe_engine::catch_panic(|| commands::carry_out(arguments, builtins()));
    answer.unwrap_or_else(Answer::from).give(json)
}
