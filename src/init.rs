//! `pipe init`: which files to write, and what to say next.

use crate::output::Answer;
use pipe_engine::{Result, check_absent, convert_dvc_project, write_new};
use serde_json::json;
use std::path::{Path, PathBuf};

const MANIFEST: &str = "pipeline.toml";

// `STARTER` and `SHIPPED`: each file's path and bytes.
include!(concat!(env!("OUT_DIR"), "/shipped.rs"));

pub fn answer(folder: Option<&Path>, pipelines: bool, from: Option<&Path>) -> Result<Answer> {
    let (home, converted) = from.map(convert_dvc_project).transpose()?.unzip();
    let folder = folder.or(home.as_deref()).unwrap_or(Path::new(""));
    let (files, next) = match &converted {
        Some(converted) => (&[(MANIFEST, converted.manifest.as_bytes())][..], MANIFEST),
        None if pipelines => (SHIPPED, "phase0.toml"),
        None => (STARTER, MANIFEST),
    };
    let paths: Vec<PathBuf> = files.iter().map(|(path, _)| folder.join(path)).collect();
    paths.iter().try_for_each(|path| check_absent(path))?;
    paths.iter().zip(files).try_for_each(|(path, (_, bytes))| write_new(path, bytes))?;

    let (written, left) = (
        paths.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>(),
        converted.iter().flat_map(|c| &c.left),
    );
    let mut text: String = written.iter().map(|path| format!("wrote {path}\n")).collect();
    text.extend(left.clone().map(|what| format!("not carried over: {what}\n")));
    let there =
        if folder.as_os_str().is_empty() { String::new() } else { format!(", in {}", folder.display()) };
    Ok(Answer::new(
        format!("{text}next{there}: pipe run {next}\n"),
        json!({ "written": written, "left": left.collect::<Vec<_>>() }),
    ))
}
