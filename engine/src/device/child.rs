//! Questions about a device, each put to this same program in a child. A driver that hangs or crashes then
//! costs only the answer.

use super::Setup;
use crate::bind::variables;
use crate::platform::{self, machine, nvidia};
use crate::{Error, Result};
use pipe_builtin::{Backend, Device};
use pipe_store::AtPath;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// The first argument with which the engine starts this program to ask about a device. The second is for
/// [`answer_about_device`].
pub const DEVICE_COMMAND: &str = "__device";

/// What the tensor built-ins can say of a back end. An error gives the cause.
pub struct DeviceTests {
    /// Opens it, and gives its driver's name and version too.
    pub identify: fn(Backend) -> Result<(Device, String), String>,
    /// Runs each kind of kernel against the CPU, and says how well they agree.
    pub test: fn(Backend) -> Result<String, String>,
    /// The seconds that a training step takes.
    pub time: fn(Backend) -> Result<f64, String>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Question {
    Driver,
    Nvrtc(PathBuf),
    Identify(Backend),
    Test(Backend),
    Time(Backend),
}

impl Question {
    fn limit(&self) -> Result<Duration> {
        if let Ok(text) = std::env::var("PIPE_DEVICE_TIMEOUT") {
            let wrong =
                |_| Error::usage(format!("PIPE_DEVICE_TIMEOUT is `{text}`, and not a time such as 90s"));
            return humantime::parse_duration(&text).map_err(wrong);
        }
        let compiles = matches!(self, Self::Test(_) | Self::Time(_));
        Ok(Duration::from_secs(if compiles { 600 } else { 60 }))
    }
}

/// With a `setup`, the child gets the libraries and variables that a task would, and no compiled kernel.
pub(super) fn ask<T: DeserializeOwned>(question: &Question, setup: Option<&Setup>) -> Result<T> {
    let parent = std::env::temp_dir();
    let folder = pipe_store::temporary_folder(&parent, "pipe-device").at("write in", &parent);
    let folder =
        folder.map_err(|error| Error::from(error).hint("set TMPDIR to a folder that you can write in"))?;
    let (folder, mut variables) = (folder.path(), variables::base());
    for name in ["CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"] {
        variables.extend(std::env::var_os(name).map(|value| (name.into(), value)));
    }
    let mut _claim = None;
    if let Some(setup) = setup {
        setup.furnish(&folder.join("device"), folder, &mut variables)?;
        // A card that a task holds may have no memory left.
        let free = setup.cards.iter().find_map(|card| Some((card, machine::claim_gpu(card)?)));
        let card = free.as_ref().map(|(card, _)| *card).or(setup.cards.first());
        variables.extend(card.map(|card| ("CUDA_VISIBLE_DEVICES".into(), card.into())));
        _claim = free;
    }
    let file = folder.join("question.json");
    let written =
        serde_json::to_vec(question).map_err(Into::into).and_then(|text| std::fs::write(&file, text));
    written.at("write", &file)?;
    let arguments = vec![platform::own_program().into(), DEVICE_COMMAND.into(), "question.json".into()];
    platform::ask(arguments, variables, folder, question.limit()?)?;
    read(&file.with_extension("answer"))
}

fn read<T: DeserializeOwned>(file: &Path) -> Result<T> {
    Ok(std::fs::read(file).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?)).at("read", file)?)
}

/// Answers the question in `file`. A program with no tensor built-ins has no `tests`.
pub fn answer_about_device(tests: Option<DeviceTests>, file: &Path) -> Result<()> {
    let tests = tests.ok_or_else(|| Error::usage("this pipe has no tensor built-ins"));
    let answer = match read(file)? {
        Question::Driver => json!(nvidia::driver()),
        Question::Nvrtc(library) => json!(nvidia::nvrtc(&library)),
        Question::Identify(backend) => json!((tests?.identify)(backend)),
        Question::Test(backend) => json!((tests?.test)(backend)),
        Question::Time(backend) => json!((tests?.time)(backend)),
    };
    let file = file.with_extension("answer");
    Ok(std::fs::write(&file, answer.to_string()).at("write", &file)?)
}
