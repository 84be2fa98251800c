//! Outputs and logs, as their tasks wrote them.

use crate::fields::Fields;
use crate::reply::{HTML, Reply, TEXT};
use pipe_engine::{Error, Project, Result};
use serde_json::json;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

const MOST_LOG_BYTES: u64 = 4 << 20;

/// No name gives the type of a script or a style sheet, so the page could not load one even by mistake.
fn kind_of(name: &str) -> &'static str {
    match name.rsplit_once('.').map(|(_, ending)| ending.to_lowercase()).unwrap_or_default().as_str() {
        "png" => "image/png",
        "jpg" | "jpeg" => "image/jpeg",
        "gif" => "image/gif",
        "webp" => "image/webp",
        "svg" => "image/svg+xml",
        "html" | "htm" => HTML,
        "txt" | "log" | "md" | "json" | "jsonl" | "csv" | "tsv" | "toml" | "yaml" | "yml" => TEXT,
        _ => "application/octet-stream",
    }
}

pub fn is_image(name: &str) -> bool {
    kind_of(name).starts_with("image/")
}

pub fn output(project: &Project, fields: &Fields) -> Result<Reply> {
    let reference = fields.required("reference")?;
    let name = fields.get("name").unwrap_or(reference).rsplit('/').next().unwrap_or_default();
    Ok(Reply::file(kind_of(name), project.open_output(fields.key()?, reference)?).named(name))
}

pub fn whole_log(project: &Project, fields: &Fields) -> Result<Reply> {
    Ok(project.open_log(fields.key()?)?.map_or_else(|| Reply::new(TEXT, ""), |file| Reply::file(TEXT, file)))
}

pub fn log_end(project: &Project, fields: &Fields) -> Result<Reply> {
    let most = fields.parsed("bytes")?.unwrap_or(MOST_LOG_BYTES).min(MOST_LOG_BYTES);
    let end = project.open_log(fields.key()?)?.map(|file| last_lines(file, most)).transpose();
    let (from, bytes) =
        end.map_err(|error| Error::failure(format!("cannot read the log: {error}")))?.unwrap_or_default();
    Reply::json(
        &json!({ "from": from, "size": from + bytes.len() as u64, "text": String::from_utf8_lossy(&bytes) }),
    )
}

/// At most `most` bytes, after the place where they start. That is a line's start, unless the line is longer.
fn last_lines(mut file: File, most: u64) -> io::Result<(u64, Vec<u8>)> {
    let (from, mut bytes) = (file.metadata()?.len().saturating_sub(most), Vec::new());
    file.seek(SeekFrom::Start(from))?;
    file.take(most).read_to_end(&mut bytes)?;
    let first_end = bytes.trim_ascii_end().iter().position(|byte| matches!(byte, b'\n' | b'\r'));
    let cut = first_end.filter(|_| from > 0).map_or(0, |end| end + 1);
    Ok((from + cut as u64, bytes.split_off(cut)))
}
