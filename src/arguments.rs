//! The command line. `docs/commands.md` is written from it.

use clap::{ArgAction, Args, Parser, Subcommand, ValueEnum};
use pipe_builtin::Backend;
use pipe_engine::{Overrides, Project, Request, Trust};
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

/// Run machine-learning pipelines, reuse their results, and seal conclusions that others can verify
#[derive(Parser)]
#[command(name = "pipe", version = env!("PIPE_BUILD"), max_term_width = 100)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    /// The folder that stores results [default: .pipe in the project folder]
    #[arg(
        long,
        global = true,
        env = "PIPE_STORE",
        hide_env_values = true,
        value_name = "DIR",
        help_heading = "Global options"
    )]
    pub store: Option<PathBuf>,
    /// Print the output as one JSON document, even on failure
    #[arg(long, global = true, help_heading = "Global options")]
    pub json: bool,
    /// Log more detail; -vv logs the most
    #[arg(short, long, global = true, action = ArgAction::Count, help_heading = "Global options")]
    pub verbose: u8,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run the tasks that have no result yet, reuse the others, and seal the decisions
    #[command(after_help = "Example: pipe run train.toml --set lr=0.01 -j 4")]
    Run {
        #[command(flatten)]
        pipeline: Targeted,
        #[command(flatten)]
        machine: Machine,
        /// After a failure, still run every task that does not depend on it
        #[arg(short, long)]
        keep_going: bool,
        /// Rerun the tasks whose failures `may_fail` recorded as results, and retract those failures
        #[arg(long)]
        retry_failed: bool,
        /// Fail instead of reusing a result of the named stages, or of any stage if none is named
        #[arg(long)]
        fresh: bool,
        /// Let a frozen pipeline read its held-out data, which counts as one use of each holdout
        #[arg(long)]
        open_holdout: bool,
        /// Try the pipeline on other data in place of a holdout, as in raw.holdout=raw/val; nothing is sealed
        #[arg(long, value_name = "NAME.holdout=REF", value_parser = pair::<String>, conflicts_with_all = ["open_holdout", "outputs"])]
        rehearse: Vec<(String, String)>,
        /// Start the named task from the checkpoints of another key, or of its last attempt with `last`; seals
        /// disclose this
        #[arg(long, value_name = "KEY")]
        resume_from: Option<String>,
        /// Print the tasks' logs on stderr as they are written
        #[arg(long)]
        stream: bool,
        /// Where to put this run's outputs [default: outputs in the project folder]
        #[arg(long, value_name = "DIR")]
        outputs: Option<PathBuf>,
        /// Where tasks run
        #[arg(long, default_value = "local")]
        executor: Executor,
        /// Pass an option to sbatch, as in --slurm-arg=--partition=gpu
        #[arg(long, value_name = "ARG", allow_hyphen_values = true)]
        slurm_arg: Vec<String>,
        /// Keep at most this many jobs in Slurm's queue, waiting or running [default: 5000]
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
        slurm_max_jobs: Option<u32>,
        /// How often to poll squeue [default: 30s]
        #[arg(long, value_name = "TIME", value_parser = poll_interval)]
        slurm_poll: Option<Duration>,
        /// Do not check that probes print the same on each node as on this machine
        #[arg(long)]
        slurm_skip_probes: bool,
        #[command(flatten)]
        remote: Shared,
    },
    /// Show which tasks would run, and why
    ///
    /// It runs no task, but it does run the manifest's `probes`, which are commands, without isolation.
    #[command(after_help = "Example: pipe status train.toml --set lr=0.01")]
    Status {
        #[command(flatten)]
        pipeline: Targeted,
        #[command(flatten)]
        remote: Shared,
    },
    /// Check that every task has a result and every seal passes, as in CI
    ///
    /// It exits 0 only if both are true. It runs no task, but it does run the manifest's `probes`, which are
    /// commands, without isolation. With --seal it runs nothing, and takes the probes' output from the bundle,
    /// so use --seal on a pull request that you do not trust.
    #[command(after_help = "Example: pipe check train.toml --seal decision.tar --junit gates.xml")]
    Check {
        #[command(flatten)]
        pipeline: Targeted,
        /// Check against this bundle instead of the store; repeat it for each seal
        #[arg(long, value_name = "BUNDLE")]
        seal: Vec<PathBuf>,
        /// Allow results that came from `pipe accept` or `--resume-from`
        #[arg(long)]
        allow_accepted: bool,
        /// Also require that every seal is preregistered
        #[arg(long)]
        preregistered: bool,
        /// Require a signature by a key in this allowed_signers file
        #[arg(long, value_name = "FILE")]
        signers: Option<PathBuf>,
        /// Write the gates as JUnit XML
        #[arg(long, value_name = "FILE")]
        junit: Option<PathBuf>,
        /// Append the gates to this file as Markdown
        #[arg(long, value_name = "FILE")]
        markdown: Option<PathBuf>,
        #[command(flatten)]
        remote: Shared,
    },
    /// Check a seal's hashes, run its tasks again, and compare their outputs with the sealed ones
    #[command(after_help = "Example: pipe verify claim.tar --signers allowed_signers")]
    Verify {
        /// A seal's id, a unique prefix of it, or a bundle [default: the latest run's seal]
        seal: Option<String>,
        /// Verify every seal in the store
        #[arg(long, conflicts_with = "seal")]
        all: bool,
        /// Run no task: only check the hashes, recompute the keys and evaluate the gates
        #[arg(long, conflicts_with = "end_to_end")]
        no_replay: bool,
        /// Replay only this stage
        #[arg(long, value_name = "NAME")]
        stage: Option<String>,
        /// Give each task the replayed outputs of earlier tasks, instead of the sealed ones
        #[arg(long)]
        end_to_end: bool,
        /// The current path of a source that has `snapshot = false`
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
    /// Plot the curves of several results together, or one point for each result
    #[command(after_help = "Example: pipe plot train --y curve.loss --over seed -o loss.svg")]
    Plot(crate::plot::Plotting),
    /// Print the curves in a result's output as CSV
    #[command(after_help = "Example: pipe curve 3fa9c1 events > curves.csv")]
    Curve(crate::results::OneOutput),
    /// Print a read-only path to a result's output, which is valid until the next gc
    #[command(after_help = "Example: pipe path 3fa9c1 model")]
    Path(crate::results::OneOutput),
    /// List past runs, seals, freezes, holdout openings and retractions
    #[command(after_help = "Example: pipe log --json")]
    Log,
    /// Show a seal, a frozen definition, or a task's result or last attempt with its log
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
        /// Keep printing new lines until the task ends
        #[arg(short, long)]
        follow: bool,
    },
    /// Show the differences between two seals, or two results
    #[command(after_help = "Example: pipe diff 3fa9c1 8be207")]
    Diff {
        /// A seal or a bundle, or else a result's key or a task's name
        from: String,
        /// The seal or result to compare it with
        to: String,
    },
    /// Make a writable copy of a seal's or a result's output
    #[command(after_help = "Example: pipe get 3fa9c1 'train[seed=2].model' model.pkl")]
    Get {
        /// A seal or a bundle, or else a result's key or a task's name
        seal: String,
        /// For a seal, an output or a source, written as in `inputs`; for a result, the name of an output
        reference: String,
        /// The path of the copy; it must not exist
        destination: PathBuf,
    },
    /// Restore a seal's manifests, code, lock files and sources as a project folder
    #[command(after_help = "Example: pipe checkout decision.tar rerun")]
    Checkout {
        /// A seal's id, a unique prefix of it, or a bundle
        seal: String,
        /// The folder to write; it must be absent or empty
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
    /// Write a seal's report, as one HTML page that works offline
    #[command(after_help = "Example: pipe report -o report.html")]
    Report {
        /// A seal's id, a unique prefix of it, or a bundle [default: the latest run's seal]
        seal: Option<String>,
        /// The file to write; it must not exist
        #[arg(short, long, value_name = "FILE")]
        output: PathBuf,
    },
    /// Serve a local web page of this project's runs, results and seals
    #[command(after_help = "Example: pipe ui --port 8080")]
    Ui {
        /// The port on 127.0.0.1 [default: a free one]
        #[arg(long, value_name = "N")]
        port: Option<u16>,
    },
    /// Serve fused scores over HTTP, using the fusion constants in a seal that passes
    #[command(after_help = "Example: pipe serve 3fa9c1 sweep.constants --port 8080")]
    Serve(crate::serve::Serving),
    /// Print the graph of the stages and their dependencies
    #[command(after_help = "Example: pipe graph train.toml --format dot | dot -Tsvg > graph.svg")]
    Graph {
        #[command(flatten)]
        pipeline: Targeted,
        /// The format of the graph
        #[arg(long, default_value = "mermaid")]
        format: Notation,
    },
    /// Open a shell with a task's files, inputs and environment, for debugging; nothing is recorded
    #[command(after_help = "Example: pipe shell train.toml prepare -- ls -R")]
    Shell {
        #[command(flatten)]
        pipeline: Pipeline,
        /// A stage, or one task of it, as in train[seed=2]
        task: Option<String>,
        /// Run the task's own command on the terminal, with a copy of its resume folder
        #[arg(long, conflicts_with = "command")]
        run: bool,
        /// A command to run instead of bash
        #[arg(last = true)]
        command: Vec<OsString>,
    },
    /// Keep tasks' last results after an edit to their `files`, without a rerun; seals disclose this
    #[command(after_help = "Example: pipe accept train.toml train --reason 'only a comment changed'")]
    Accept {
        #[command(flatten)]
        pipeline: Pipeline,
        /// The stages or tasks whose results to keep
        tasks: Vec<String>,
        /// Why the results are still valid; the reason is recorded
        #[arg(long, value_name = "TEXT")]
        reason: String,
    },
    /// Preregister a pipeline: record its definition before its results are known
    #[command(after_help = "Example: pipe freeze train.toml")]
    Freeze {
        #[command(flatten)]
        pipeline: Pipeline,
    },
    /// Withdraw a result, a seal or a frozen definition
    #[command(after_help = "Example: pipe retract 3fa9c1 --reason 'the labels were shifted'")]
    Retract {
        /// A result's key, the id of a seal or a definition, or a unique prefix of one
        id: String,
        /// Why it is withdrawn; the reason is recorded
        #[arg(long, value_name = "TEXT")]
        reason: String,
    },
    /// Write a bundle: one tar file with a seal and everything needed to verify it
    #[command(after_help = "Example: pipe export --thin -o decision.tar")]
    Export {
        /// A seal's id, a unique prefix of it, or a bundle [default: the latest run's seal]
        seal: Option<String>,
        /// The file to write; it must not exist
        #[arg(short, long, value_name = "FILE")]
        output: PathBuf,
        /// Include only the records and the gates' inputs, so that the bundle is small enough to commit
        #[arg(long)]
        thin: bool,
        /// Also include the tasks' logs
        #[arg(long)]
        logs: bool,
        /// Also include held-out data
        #[arg(long)]
        with_holdout: bool,
    },
    /// Add a bundle's seal and results to the store, so that runs can reuse them
    #[command(after_help = "Example: pipe import claim.tar --signers allowed_signers")]
    Import {
        /// The bundle to import
        file: PathBuf,
        #[command(flatten)]
        trust: Grounds,
    },
    /// Sign a seal with an SSH key
    #[command(after_help = "Example: pipe sign --key ~/.ssh/id_ed25519")]
    Sign {
        /// A seal's id, a unique prefix of it, or a bundle [default: the latest run's seal]
        seal: Option<String>,
        /// The SSH private key to sign with
        #[arg(long, value_name = "FILE", required_unless_present = "signature")]
        key: Option<PathBuf>,
        /// Attach a signature of the seal's file that you made with `ssh-keygen -Y sign -n pipe-seal`
        #[arg(long, value_name = "FILE", conflicts_with = "key")]
        signature: Option<PathBuf>,
    },
    /// Upload results, seals and the ledger to a remote
    #[command(after_help = "Example: pipe push --remote s3://lab/pipe")]
    Push {
        #[command(flatten)]
        remote: Shared,
        /// Also upload the tasks' logs
        #[arg(long)]
        logs: bool,
        /// Also upload held-out data
        #[arg(long)]
        with_holdout: bool,
    },
    /// Download a remote's results, seals and ledgers
    #[command(after_help = "Example: pipe pull --remote s3://lab/pipe")]
    Pull {
        #[command(flatten)]
        remote: Shared,
        /// Also download held-out data, if the remote has it
        #[arg(long)]
        with_holdout: bool,
    },
    /// Show the store's disk usage, by source and stage
    #[command(after_help = "Example: pipe du")]
    Du,
    /// Protect a result or a resume folder from gc
    #[command(after_help = "Example: pipe pin 3fa9c1")]
    Pin {
        /// A key, or a task's name
        key: String,
    },
    /// Remove a pin, so that gc can delete the result or resume folder
    #[command(after_help = "Example: pipe unpin 3fa9c1")]
    Unpin {
        /// A key, or a task's name
        key: String,
    },
    /// Free disk space in the store
    ///
    /// With no option, it keeps every result that could be reused, however old, and every resume folder. It
    /// deletes only temporary files, the work folders of failed and killed tasks, the outputs of retracted
    /// results, the built environments that no pipeline's latest run uses, and stored sources and code that
    /// nothing refers to. Add --unused or --older-than to delete old results too.
    ///
    /// It never deletes receipts, seal records, the ledger, anything pinned, or what queued Slurm jobs need. It
    /// keeps a seal's data until you name that seal in --forget. It keeps the results of each pipeline's latest
    /// run, unless they were retracted or the manifest was deleted.
    #[command(after_help = "Example: pipe gc --older-than 14d --dry-run")]
    Gc {
        /// Also delete the outputs that no seal, pin or latest run needs, and superseded resume folders; a
        /// pipeline whose manifest was deleted no longer counts
        #[arg(long)]
        unused: bool,
        /// Like --unused, but delete only what no run has used for this long, including any resume folder that old
        #[arg(long, value_name = "AGE", value_parser = humantime::parse_duration)]
        older_than: Option<Duration>,
        /// Delete this seal's data (its tasks' input and output files) unless something else needs it; its records
        /// and its gates' inputs are kept
        #[arg(long, value_name = "SEAL")]
        forget: Vec<String>,
        /// List what would be deleted, and delete nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Check every file in the store against its hash, and move damaged files aside
    #[command(after_help = "Example: pipe fsck")]
    Fsck {
        /// Report damaged files, but do not move them
        #[arg(long)]
        dry_run: bool,
    },
    /// Check what works on this machine, and show how to fix what does not
    #[command(after_help = "Example: pipe doctor --device cuda")]
    Doctor {
        /// Check only this device, and fail unless it works
        #[arg(long, env = "PIPE_DEVICE", hide_env_values = true, default_value = "auto")]
        device: Device,
    },
    /// Write a starter project or the example pipelines, or convert a DVC project
    #[command(after_help = "Example: pipe init --from dvc.yaml")]
    Init {
        /// Where to write [default: the current folder]
        #[arg(conflicts_with = "from")]
        folder: Option<PathBuf>,
        /// Write the pipelines that ship with pipe, such as Phase 0, which trains and audits a view-synthesis model
        #[arg(long, conflicts_with = "from")]
        pipelines: bool,
        /// Convert this dvc.yaml or folder, with the DVC pipelines below it, to one pipeline.toml
        #[arg(long, value_name = "FILE")]
        from: Option<PathBuf>,
    },
    /// Print the JSON Schema of a manifest, for editors
    #[command(after_help = "Example: pipe schema > pipe.schema.json")]
    Schema,
    /// List the built-in stages, or describe one
    #[command(after_help = "Example: pipe stages scene.train")]
    Stages {
        /// The built-in to describe
        name: Option<String>,
    },
    /// Print a tab-completion script for a shell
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
    /// Override a parameter; repeat it for several
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair::<String>)]
    set: Vec<(String, String)>,
    /// Read a source from this path instead, relative to the current folder
    #[arg(long, value_name = "NAME=PATH", value_parser = pair::<PathBuf>)]
    source: Vec<(String, PathBuf)>,
}

#[derive(Args)]
pub struct Targeted {
    #[command(flatten)]
    pipeline: Pipeline,
    /// Stages or tasks, with all that they depend on [default: the seals, and the stages that nothing refers to]
    targets: Vec<String>,
}

#[derive(Args)]
pub struct Machine {
    /// How many CPUs the tasks may use in total [default: all]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub jobs: Option<u32>,
    /// The device for the built-ins that compute with tensors
    #[arg(long, env = "PIPE_DEVICE", hide_env_values = true, default_value = "auto")]
    device: Device,
}

#[derive(Args)]
pub struct Shared {
    /// A folder or s3://BUCKET/PREFIX that holds shared results; pipe trusts the results that it finds there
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
    /// Trust the bundle without a signature; verifying it then runs its commands as you
    #[arg(long)]
    trust: bool,
    /// Require a signature by a key in this allowed_signers file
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
