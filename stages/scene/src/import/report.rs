//! report.json: what was imported, what was left out, and what was assumed.

use super::warp::Warp;
use serde::Serialize;

/// A message names at most this many things.
const NAMED: usize = 8;

#[derive(Default, Serialize)]
pub struct Report {
    pub scenes: Vec<Imported>,
    dropped_scenes: Vec<DroppedScene>,
    pub dropped_frames: Vec<DroppedFrame>,
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct Imported {
    pub scene: String,
    pub sequence: String,
    pub split: String,
    /// Whether the capture named the split.
    pub own_split: bool,
    pub frames: usize,
    pub size: [usize; 2],
    pub warp: Warp,
}

#[derive(Serialize)]
struct DroppedScene {
    scene: String,
    reason: String,
}

#[derive(Serialize)]
pub struct DroppedFrame {
    pub scene: String,
    pub frame: u64,
    pub reason: String,
}

impl Report {
    pub fn warn(&mut self, id: &str, warning: impl std::fmt::Display) {
        self.warnings.push(format!("`{id}`: {warning}"));
    }

    pub fn drop_scene(&mut self, id: &str, reason: String) {
        self.dropped_scenes.push(DroppedScene { scene: id.to_owned(), reason });
    }

    /// Writes to the log what a reader of it must not miss.
    pub fn print(&self) {
        for DroppedScene { scene, reason } in &self.dropped_scenes {
            eprintln!("warning: dropped `{scene}`: {reason}");
        }
        for frames in self.dropped_frames.chunk_by(|a, b| a.scene == b.scene) {
            let DroppedFrame { scene, frame, reason } = &frames[0];
            if self.dropped_scenes.iter().all(|dropped| dropped.scene != *scene) {
                eprintln!(
                    "warning: dropped {} of the frames of `{scene}`, first frame {frame}: {reason}",
                    frames.len()
                );
            }
        }
        for warning in &self.warnings {
            eprintln!("warning: {warning}");
        }
    }
}

/// The first few of `names`, for a message.
pub fn some_of(names: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    let names: Vec<String> = names.into_iter().map(|name| format!("`{name}`")).collect();
    match names.len() {
        0..=NAMED => names.join(", "),
        count => format!("{} and {} more", names[..NAMED].join(", "), count - NAMED),
    }
}
