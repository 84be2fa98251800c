//! The command line. `docs/commands.md` is written from it.

use clap::{ArgAction, Args, Parser, Subcommand, ValueEnum};
use pipe_builtin::Backend;
use pipe_engine::{Overrides, Project, Request, Trust};
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

/// A declarative pipeline engine whose results prove themselves
#[derive(Parser)]
#[command(name = "pipe", version = env!("PIPE_BUILD"), max_term_width = 100)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    /// The store [default: .pipe in the project folder]
    #[arg(
        long,
        global = true,
        env = "PIPE_STORE",
        hide_env_values = true,
        value_name = "DIR",
        help_heading = "Global options"
    )]
    pub store: Option<PathBuf>,
    /// Print one JSON document, also on failure
    #[arg(long, global = true, help_heading = "Global options")]
    pub json: bool,
    /// Log more
    #[arg(short, long, global = true, action = ArgAction::Count, help_heading = "Global options")]
    pub verbose: u8,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run the tasks that have no result yet, and seal the decisions
    #[command(after_help = "Example: pipe run train.toml --set lr=0.01 -j 4")]
    Run {
        #[command(flatten)]
        pipeline: Targeted,
        #[command(flatten)]
        machine: Machine,
        /// After a failure, still run every task that does not depend on it
        #[arg(short, long)]
        keep_going: bool,
        /// Retract the failures that `may_fail` made results of, and run those tasks again
        #[arg(long)]
        retry_failed: bool,
        /// Fail if a named stage's task (any task, where none is named) has a result already
        #[arg(long)]
        fresh: bool,
        /// Let a frozen definition read its holdouts, which spends them
        #[arg(long)]
        open_holdout: bool,
        /// Try the pipeline with REF in a holdout's place, as in raw.holdout=raw/val, and seal nothing
        #[arg(long, value_name = "NAME.holdout=REF", value_parser = pair::<String>, conflicts_with_all = ["open_holdout", "outputs"])]
        rehearse: Vec<(String, String)>,
        /// Start the named task from the resume folder of another key, or of its last attempt; seals disclose it
        #[arg(long, value_name = "KEY")]
        resume_from: Option<String>,
        /// Print the tasks' logs on stderr as they are written
        #[arg(long)]
        stream: bool,
        /// Where to show the outputs [default: outputs in the project folder]
        #[arg(long, value_name = "DIR")]
        outputs: Option<PathBuf>,
        /// Where tasks run
        #[arg(long, default_value = "local")]
        executor: Executor,
        /// Pass this to sbatch, as in --slurm-arg=--partition=gpu
        #[arg(long, value_name = "ARG", allow_hyphen_values = true)]
        slurm_arg: Vec<String>,
        /// Keep at most this many jobs in Slurm's queue, waiting or running [default: 5000]
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
        slurm_max_jobs: Option<u32>,
        /// The time between routine calls of squeue [default: 30s]
        #[arg(long, value_name = "TIME", value_parser = poll_interval)]
        slurm_poll: Option<Duration>,
        /// Do not check that a node's probes print what they print here
        #[arg(long)]
        slurm_skip_probes: bool,
        #[command(flatten)]
        remote: Shared,
    },
    /// Say which tasks would run, and why
    #[command(after_help = "Example: pipe status train.toml --set lr=0.01")]
    Status {
        #[command(flatten)]
        pipeline: Targeted,
        #[command(flatten)]
        remote: Shared,
    },
    /// Exit 0 only if every task has a result and every seal passes
    #[command(after_help = "Example: pipe check train.toml --seal decision.tar --junit gates.xml")]
    Check {
        #[command(flatten)]
        pipeline: Targeted,
        /// Check against this bundle instead of a store; once for each seal
        #[arg(long, value_name = "BUNDLE")]
        seal: Vec<PathBuf>,
        /// Let results pass that `accept` or `--resume-from` gave
        #[arg(long)]
        allow_accepted: bool,
        /// Also demand that every seal is preregistered
        #[arg(long)]
        preregistered: bool,
        /// Demand a signature by a key in this allowed_signers file
        #[arg(long, value_name = "FILE")]
        signers: Option<PathBuf>,
        /// Write the gates as JUnit XML
        #[arg(long, value_name = "FILE")]
        junit: Option<PathBuf>,
        /// Add the gates, as Markdown, to the end of this file
        #[arg(long, value_name = "FILE")]
        markdown: Option<PathBuf>,
        #[command(flatten)]
        remote: Shared,
    },
    /// Hash a seal's contents again, replay its tasks, and compare
    #[command(after_help = "Example: pipe verify claim.tar --signers allowed_signers")]
    Verify {
        /// An id, a unique prefix or a bundle [default: the latest run's]
        seal: Option<String>,
        /// Every seal in the store
        #[arg(long, conflicts_with = "seal")]
        all: bool,
        /// Only hash, derive what the seal states and judge the gates
        #[arg(long, conflicts_with = "end_to_end")]
        no_replay: bool,
        /// Replay only this stage
        #[arg(long, value_name = "NAME")]
        stage: Option<String>,
        /// Feed each replay the replayed outputs, not the sealed ones
        #[arg(long)]
        end_to_end: bool,
        /// Where a source with `snapshot = false` is now
        #[arg(long, value_name = "NAME=PATH", value_parser = pair::<PathBuf>)]
        source: Vec<(String, PathBuf)>,
        #[command(flatten)]
        trust: Grounds,
        #[command(flatten)]
        machine: Machine,
        #[command(flatten)]
        remote: Shared,
    },
    /// List every result of this project, with its parameters and values
    #[command(after_help = "Example: pipe results train --sort metrics.val_acc --descending --limit 10")]
    Results(crate::results::Listing),
    /// Draw results' curves overlaid, or one point a result
    #[command(after_help = "Example: pipe plot train --y curve.loss --over seed -o loss.svg")]
    Plot(crate::plot::Plotting),
    /// Print the curves in a result's output as CSV
    #[command(after_help = "Example: pipe curve 3fa9c1 events > curves.csv")]
    Curve(crate::results::OneOutput),
    /// Print a read-only path of a result's output, which is good until the next gc
    #[command(after_help = "Example: pipe path 3fa9c1 model")]
    Path(crate::results::OneOutput),
    /// List the runs, the seals and the ledger
    #[command(after_help = "Example: pipe log --json")]
    Log,
    /// Show a seal, a definition, or a task's result or last attempt, with its log
    #[command(after_help = "Example: pipe show 'train[seed=2]'")]
    Show {
        /// A seal, bundle, key, definition or task name [default: the latest run's seal]
        id: Option<String>,
    },
    /// Print a task's log, whether it is done, failed or running
    #[command(after_help = "Example: pipe logs 'train[seed=2]' -f")]
    Logs {
        /// A task's name, or a key
        task: String,
        /// Go on printing until the task has ended
        #[arg(short, long)]
        follow: bool,
    },
    /// Say what differs between two seals, or two results
    #[command(after_help = "Example: pipe diff 3fa9c1 8be207")]
    Diff {
        /// A seal or bundle; or a key or task
        from: String,
        /// Another
        to: String,
    },
    /// Make a writable copy of a seal's or a result's output
    #[command(after_help = "Example: pipe get 3fa9c1 'train[seed=2].model' model.pkl")]
    Get {
        /// A seal or bundle; or a key or task
        seal: String,
        /// Of a seal, an output or source, as in `inputs`; of a result, an output's name
        reference: String,
        /// Where to put it; nothing may be there
        destination: PathBuf,
    },
    /// Write a seal's manifests, files, locks and sources as a project
    #[command(after_help = "Example: pipe checkout decision.tar rerun")]
    Checkout {
        /// An id, a unique prefix or a bundle
        seal: String,
        /// The folder to write; it must be absent or empty
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
    /// Write a seal as one HTML page that needs no network
    #[command(after_help = "Example: pipe report -o report.html")]
    Report {
        /// An id, a unique prefix or a bundle [default: the latest run's]
        seal: Option<String>,
        /// The file to write; it must not exist
        #[arg(short, long, value_name = "FILE")]
        output: PathBuf,
    },
    /// Serve a page of this project's runs, results and seals, on this machine only
    #[command(after_help = "Example: pipe ui --port 8080")]
    Ui {
        /// The port on 127.0.0.1 [default: a free one]
        #[arg(long, value_name = "N")]
        port: Option<u16>,
    },
    /// Score requests over HTTP, by the fusion constants of a seal that passes
    #[command(after_help = "Example: pipe serve 3fa9c1 sweep.constants --port 8080")]
    Serve(crate::serve::Serving),
    /// Draw the stages and what they need
    #[command(after_help = "Example: pipe graph train.toml --format dot | dot -Tsvg > graph.svg")]
    Graph {
        #[command(flatten)]
        pipeline: Targeted,
        /// The language to draw in
        #[arg(long, default_value = "mermaid")]
        format: Notation,
    },
    /// Open a shell in a task's world, and record nothing
    #[command(after_help = "Example: pipe shell train.toml prepare -- ls -R")]
    Shell {
        #[command(flatten)]
        pipeline: Pipeline,
        /// A stage, or one cell of it
        task: Option<String>,
        /// Run the task's own command on the terminal, with a copy of its resume folder
        #[arg(long, conflicts_with = "command")]
        run: bool,
        /// What to run instead of bash
        #[arg(last = true)]
        command: Vec<OsString>,
    },
    /// Take tasks' last results for their present keys, where only `files` differ; seals disclose it
    #[command(after_help = "Example: pipe accept train.toml train --reason 'only a comment changed'")]
    Accept {
        #[command(flatten)]
        pipeline: Pipeline,
        /// Stages or tasks
        tasks: Vec<String>,
        /// Why the results still hold; it stays on record
        #[arg(long, value_name = "TEXT")]
        reason: String,
    },
    /// Put a pipeline's definition on record, before its results are known
    #[command(after_help = "Example: pipe freeze train.toml")]
    Freeze {
        #[command(flatten)]
        pipeline: Pipeline,
    },
    /// Withdraw a result, a seal or a definition
    #[command(after_help = "Example: pipe retract 3fa9c1 --reason 'the labels were shifted'")]
    Retract {
        /// A key, seal or definition, or a unique prefix
        id: String,
        /// Why; it stays on record
        #[arg(long, value_name = "TEXT")]
        reason: String,
    },
    /// Write a seal and all that a replay needs as one tar
    #[command(after_help = "Example: pipe export --thin -o decision.tar")]
    Export {
        /// An id, a unique prefix or a bundle [default: the latest run's]
        seal: Option<String>,
        /// The file to write; it must not exist
        #[arg(short, long, value_name = "FILE")]
        output: PathBuf,
        /// Only the records and gate inputs, small enough to commit
        #[arg(long)]
        thin: bool,
        /// Take the tasks' logs too
        #[arg(long)]
        logs: bool,
        /// Take held-out bytes too
        #[arg(long)]
        with_holdout: bool,
    },
    /// Take a bundle's seal into the store, and its receipts as results
    #[command(after_help = "Example: pipe import claim.tar --signers allowed_signers")]
    Import {
        /// The bundle
        file: PathBuf,
        #[command(flatten)]
        trust: Grounds,
    },
    /// Sign a seal with an SSH key
    #[command(after_help = "Example: pipe sign --key ~/.ssh/id_ed25519")]
    Sign {
        /// An id, a unique prefix or a bundle [default: the latest run's]
        seal: Option<String>,
        /// A private key
        #[arg(long, value_name = "FILE", required_unless_present = "signature")]
        key: Option<PathBuf>,
        /// Add what `ssh-keygen -Y sign -n pipe-seal` made of the seal's file
        #[arg(long, value_name = "FILE", conflicts_with = "key")]
        signature: Option<PathBuf>,
    },
    /// Send results, seals and the ledger to a remote
    #[command(after_help = "Example: pipe push --remote s3://lab/pipe")]
    Push {
        #[command(flatten)]
        remote: Shared,
        /// Send the tasks' logs too
        #[arg(long)]
        logs: bool,
        /// Send held-out bytes too
        #[arg(long)]
        with_holdout: bool,
    },
    /// Take in a remote's results, seals and ledgers
    #[command(after_help = "Example: pipe pull --remote s3://lab/pipe")]
    Pull {
        #[command(flatten)]
        remote: Shared,
        /// Take held-out bytes too, where the remote has them
        #[arg(long)]
        with_holdout: bool,
    },
    /// Say what takes the store's space, by source and stage
    #[command(after_help = "Example: pipe du")]
    Du,
    /// Keep a result or a resume folder through every gc
    #[command(after_help = "Example: pipe pin 3fa9c1")]
    Pin {
        /// A key, or a task's name
        key: String,
    },
    /// Take a pin away
    #[command(after_help = "Example: pipe unpin 3fa9c1")]
    Unpin {
        /// A key, or a task's name
        key: String,
    },
    /// Drop what no result, seal or resume folder names
    #[command(after_help = "Example: pipe gc --older-than 14d --dry-run")]
    Gc {
        /// Also drop outputs that no seal, pin or latest run needs, superseded resume folders and deleted pipelines
        #[arg(long)]
        unused: bool,
        /// As --unused, of only what no run has used for this long; any resume folder that old goes too
        #[arg(long, value_name = "AGE", value_parser = humantime::parse_duration)]
        older_than: Option<Duration>,
        /// Free this seal's bulk, and keep its record and gate inputs
        #[arg(long, value_name = "SEAL")]
        forget: Vec<String>,
        /// Only name what would go
        #[arg(long)]
        dry_run: bool,
    },
    /// Hash the whole store, and set damaged files aside
    #[command(after_help = "Example: pipe fsck")]
    Fsck {
        /// Set nothing aside
        #[arg(long)]
        dry_run: bool,
    },
    /// Say what works on this machine, and how to fix what does not
    #[command(after_help = "Example: pipe doctor --device cuda")]
    Doctor {
        /// Examine no other device, and fail unless this one works
        #[arg(long, env = "PIPE_DEVICE", hide_env_values = true, default_value = "auto")]
        device: Device,
    },
    /// Write a starter project, the shipped pipelines, or a DVC project's manifest
    #[command(after_help = "Example: pipe init --from dvc.yaml")]
    Init {
        /// Where to write [default: the current folder]
        #[arg(conflicts_with = "from")]
        folder: Option<PathBuf>,
        /// Write Phase 0 and the other shipped pipelines
        #[arg(long, conflicts_with = "from")]
        pipelines: bool,
        /// Convert this dvc.yaml, or folder, and the pipelines below it to one pipeline.toml
        #[arg(long, value_name = "FILE")]
        from: Option<PathBuf>,
    },
    /// Print the JSON Schema of a manifest, for editors
    #[command(after_help = "Example: pipe schema > pipe.schema.json")]
    Schema,
    /// List the built-ins, or describe one
    #[command(after_help = "Example: pipe stages scene.train")]
    Stages {
        /// A built-in
        name: Option<String>,
    },
    /// Print the script that completes pipe's commands in a shell
    #[command(after_help = "Example: source <(pipe completions bash)")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

#[derive(Args)]
pub struct Pipeline {
    /// A manifest, in the current folder or in the project's pipelines/ [default: pipeline.toml, or the only one]
    file: Option<PathBuf>,
    /// Apply the parameters of [profile.NAME]
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
    /// Change one parameter
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair::<String>)]
    set: Vec<(String, String)>,
    /// Bind a source to a path from the current folder
    #[arg(long, value_name = "NAME=PATH", value_parser = pair::<PathBuf>)]
    source: Vec<(String, PathBuf)>,
}

#[derive(Args)]
pub struct Targeted {
    #[command(flatten)]
    pipeline: Pipeline,
    /// Stages or tasks [default: the seals, and the stages that nothing refers to]
    targets: Vec<String>,
}

#[derive(Args)]
pub struct Machine {
    /// How many CPUs to share out [default: all]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub jobs: Option<u32>,
    /// Where tensor built-ins compute
    #[arg(long, env = "PIPE_DEVICE", hide_env_values = true, default_value = "auto")]
    device: Device,
}

#[derive(Args)]
pub struct Shared {
    /// A folder or s3://BUCKET/PREFIX that holds shared results; naming it is trusting it
    #[arg(long, env = "PIPE_REMOTE", hide_env_values = true, value_name = "URL")]
    pub remote: Option<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Executor {
    Local,
    Slurm,
}

#[derive(Args)]
pub struct Grounds {
    /// Believe a bundle, and let it run its commands
    #[arg(long)]
    trust: bool,
    /// Demand a signature by a key in this allowed_signers file
    #[arg(long, value_name = "FILE")]
    signers: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Device {
    Auto,
    Cpu,
    Cuda,
    Wgpu,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Notation {
    Mermaid,
    Dot,
}

fn poll_interval(text: &str) -> Result<Duration, String> {
    let interval = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    if interval < Duration::from_secs(1) {
        return Err("it must be at least 1s".to_owned());
    }
    Ok(interval)
}

fn pair<T: From<String>>(text: &str) -> Result<(String, T), &'static str> {
    let (name, value) = text.split_once('=').ok_or("expected a name, `=` and a value")?;
    Ok((name.to_owned(), value.to_owned().into()))
}

impl Command {
    pub fn remote(&self) -> Option<String> {
        use Command::{Check, Pull, Push, Run, Status, Verify};
        match self {
            // Bundles stand in for the store, and so for its remote.
            Check { seal, .. } if !seal.is_empty() => None,
            Run { remote, .. }
            | Status { remote, .. }
            | Check { remote, .. }
            | Verify { remote, .. }
            | Push { remote, .. }
            | Pull { remote, .. } => remote.remote.clone(),
            _ => None,
        }
    }
}

impl Pipeline {
    pub fn request(self, project: &Project, targets: Vec<String>) -> pipe_engine::Result<Request> {
        project.with_default_manifest(Request {
            file: self.file.unwrap_or_default(),
            overrides: Overrides { profile: self.profile, set: self.set, sources: self.source },
            targets,
        })
    }
}

impl Targeted {
    pub fn request(self, project: &Project) -> pipe_engine::Result<Request> {
        self.pipeline.request(project, self.targets)
    }

    /// For a run whose record names the manifest.
    pub fn without_file(self) -> Request {
        let Pipeline { profile, set, source, .. } = self.pipeline;
        let overrides = Overrides { profile, set, sources: source };
        Request { file: PathBuf::new(), overrides, targets: self.targets }
    }
}

impl Machine {
    pub fn device(&self) -> Option<Backend> {
        self.device.backend()
    }
}

impl Device {
    pub fn backend(self) -> Option<Backend> {
        [None, Some(Backend::Cpu), Some(Backend::Cuda), Some(Backend::Wgpu)][self as usize]
    }
}

impl From<Grounds> for Trust {
    fn from(grounds: Grounds) -> Self {
        Self { blindly: grounds.trust, signers: grounds.signers }
    }
}
