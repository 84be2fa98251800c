//! `pipe ui`: starting the page's server.

use crate::arguments::{Arguments, Command};
use crate::output::{Answer, tell_line};
use clap::Parser;
use pipe_engine::{Project, Request, Result};
use serde_json::json;

pub fn serve(project: Project, port: Option<u16>, as_json: bool) -> Result<Answer> {
    let server = pipe_ui::Server::bind(project, port.unwrap_or(0), request_of)?;
    let address = server.address();
    Answer::new(format!("{address}\n"), json!({ "url": address })).give(as_json);
    tell_line("open this address in a browser; Ctrl-C stops the server");
    server.run().map(|()| Answer::status(0))
}

/// What a recorded command line asked for.
fn request_of(words: &[String]) -> Option<Request> {
    let words = ["pipe"].into_iter().chain(words.iter().map(String::as_str));
    match Arguments::try_parse_from(words).ok()?.command {
        Command::Run { pipeline, .. } => Some(pipeline.without_file()),
        _ => None,
    }
}
