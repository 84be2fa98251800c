//! `pipe serve`: scoring by a seal's constants, for as long as that seal passes.

use crate::commands::failed_seal;
use crate::output::{Answer, Exit, tell_line};
use clap::Args;
use pipe_engine::{Cause, Project, Result, SealedFile, Trust};
use serde_json::json;
use std::path::PathBuf;
use std::time::Duration;

/// How often the ledger is read again for a retraction.
const LOOK_EVERY: Duration = Duration::from_secs(1);

#[derive(Args)]
pub struct Serving {
    /// A seal's id, a unique prefix of it, or a bundle
    seal: String,
    /// The output that holds the constants, written as in `inputs`
    #[arg(value_name = "REF")]
    reference: String,
    /// The port [default: a free one]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// The address to listen on, 127.0.0.1 by default; anyone who can reach it can send requests
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1", hide_default_value = true)]
    host: String,
    /// Require a signature by a key in this allowed_signers file
    #[arg(long, value_name = "FILE")]
    signers: Option<PathBuf>,
    /// Allow a seal that depends on results from `pipe accept` or `--resume-from`
    #[arg(long)]
    allow_accepted: bool,
}

impl Serving {
    pub fn answer(self, project: &Project, as_json: bool) -> Result<Answer> {
        let trust = Trust { blindly: false, signers: self.signers };
        let constants = project.sealed_file(&self.seal, &self.reference, &trust)?;
        let refusal = |exit, message: &str| Ok(Answer::status(0).ending(exit, message));
        if let Some(message) = failed_seal(std::slice::from_ref(&constants.seal)) {
            return refusal(Exit::SEAL_FAILS, &format!("{message}, so nothing is served from it"));
        }
        if let Some(first) = constants.seal.disclosures.shortcuts.first().filter(|_| !self.allow_accepted) {
            let message =
                format!("{first}. Retract that result and run the task again, or add --allow-accepted");
            return refusal(Exit::INCOMPLETE, &message);
        }

        let server = pipe_serve::Server::bind(&constants, &self.host, self.port.unwrap_or(0))?;
        let (url, mut health) = (format!("http://{}", server.address()), server.health().clone());
        for name in health["negated"].as_array().into_iter().flatten() {
            tell_line(&format!("{name} was negated for the fit, so negate its scores before you send them"));
        }
        health["url"] = json!(url);
        Answer::new(format!("{url}\n"), health).give(as_json);
        tell_line("serving POST /score and GET /health at this address; Ctrl-C stops it");
        // Stdout has had its one document, so the end is told on stderr alone.
        let why = server.run_until(|| wait_for_retraction(project, &constants));
        let (exit, why) = match why {
            Ok(why) => (Exit::SEAL_FAILS, why),
            Err(error) => (Exit::of(error.cause()), error.full()),
        };
        tell_line(&format!("stopped serving: {why}"));
        Ok(Answer::status(exit.0))
    }
}

fn wait_for_retraction(project: &Project, constants: &SealedFile) -> Result<String> {
    let mut was_readable = true;
    loop {
        std::thread::sleep(LOOK_EVERY);
        match project.retraction_of(constants) {
            Ok(Some(why)) => return Ok(why),
            Ok(None) => was_readable = true,
            Err(error) if error.cause() == Cause::Damage => return Err(error),
            // A disk that is away for a moment is no reason to stop.
            Err(error) => {
                if std::mem::take(&mut was_readable) {
                    tracing::warn!("cannot look for a retraction of the seal: {}", error.full());
                }
            }
        }
    }
}
