//! Choosing and testing a GPU, on machines that have a mock driver and no card.

mod choosing;
#[cfg(feature = "cuda")]
mod on_a_mock_card;
#[cfg(feature = "wgpu")]
mod on_vulkan;

use crate::project::*;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Trains the tiny model for a step.
#[cfg(any(feature = "cuda", feature = "wgpu"))]
const TRAIN: &str = r#"
params.seed = 1
stage.generate = { uses = "scene.generate", with = { splits = { train = 1 }, frames = 6, size = [24, 32] } }
stage.windows = { uses = "scene.windows", inputs.scenes = "generate.scenes" }

[stage.train]
uses = "scene.train"
inputs = { scenes = "generate.scenes", windows = "windows.windows" }
with = { model = "tiny", steps = 1, rays = 64, seed = "{{ params.seed }}" }
"#;

/// No real toolkit compiles for it, so one that this machine has is never chosen.
const CARD: &str = r#"{"Mock A", 8, 1}"#;

/// A project on a machine that has only what a test gives it.
pub struct Machine {
    pub project: Project,
}

impl Machine {
    pub fn new(manifest: &str) -> Self {
        let project = Project::new(manifest);
        // With a driver that cannot load, which hides a real one.
        let script = r#"cd "$OUTSIDE"; mkdir bin driver home log; touch driver/libcuda.so.1
                        ln -s "$(command -v bash)" "$(command -v git)" bin"#;
        project.sh(script).ok();
        Self { project }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.project.outside.join(name)
    }

    fn compile(&self, source: &str, library: &Path, definitions: &[String]) {
        fs::create_dir_all(library.parent().unwrap()).unwrap();
        let mut cc = Command::new("cc");
        cc.args(["-shared", "-fPIC", "-o"]).arg(library).arg(repository().join("tests/devices").join(source));
        cc.arg(format!("-DLOG={:?}", self.path("log")));
        assert!(cc.args(definitions.iter().map(|text| format!("-D{text}"))).status().unwrap().success());
    }

    /// `version` is as the driver gives it, and `init` is the body of `cuInit`.
    fn driver(&self, version: u32, cards: &str, init: &str) -> &Self {
        let definitions = [format!("VERSION={version}"), format!("CARDS={cards}"), format!("INIT={init}")];
        self.compile("driver.c", &self.path("driver/libcuda.so.1"), &definitions);
        self
    }

    fn nvrtc(&self, folder: &Path, [major, minor]: [u32; 2], targets: &str) {
        let definitions = [format!("MAJOR={major}"), format!("MINOR={minor}"), format!("TARGETS={targets}")];
        self.compile("nvrtc.c", &folder.join(format!("libnvrtc.so.{major}")), &definitions);
    }

    /// Laid out as NVIDIA's installer does.
    fn toolkit(&self, home: &Path, version: [u32; 2], targets: &str) -> &Self {
        self.nvrtc(&home.join("lib64"), version, targets);
        touch(&home.join("include"), &["cuda_runtime.h", "crt/mma.h"]);
        self
    }

    /// Puts a shell script on `PATH`.
    pub fn program(&self, name: &str, script: &str) -> &Self {
        // By a child: a file that a thread of this process has open for writing cannot be run.
        // The name may be a link to a real program, which must not be written through.
        let write = format!(
            "cd \"$OUTSIDE/bin\"; rm -f {name}; cat > {name} <<'END'\n#!/bin/sh\n{script}\nEND\nchmod +x {name}"
        );
        self.project.sh(&write).ok();
        self
    }

    /// `variables` are assignments for the shell.
    pub fn pipe(&self, variables: &str, arguments: &str) -> Done {
        let ours =
            "PATH=$OUTSIDE/bin HOME=$OUTSIDE/home LD_LIBRARY_PATH=$OUTSIDE/driver CUDA_PATH=$OUTSIDE/cuda";
        self.project.sh(&format!("exec env -i {ours} {variables} '{PIPE}' {arguments}"))
    }
}

fn touch(folder: &Path, names: &[&str]) {
    for path in names.iter().map(|name| folder.join(name)) {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, "").unwrap();
    }
}
