//! What `sbatch` is asked for a task: its `resources`, and the user's own options, which win where the two overlap.

use crate::RunOptions;
use crate::plan::Task;
use pipe_builtin::Backend;

/// For a task that asks for every CPU, and is not to have a whole node.
const SOME_CPUS: u32 = 4;
/// Each asks for GPUs, and has a variable that does too.
const GPU_OPTIONS: [(&str, &str); 4] = [
    ("gpus", "SBATCH_GPUS"),
    ("gpus-per-node", "SBATCH_GPUS_PER_NODE"),
    ("gpus-per-task", "SBATCH_GPUS_PER_TASK"),
    ("gpus-per-socket", "SBATCH_GPUS_PER_SOCKET"),
];
const SHORT_NAMES: [(&str, &str); 6] = [
    ("-A", "account"),
    ("-c", "cpus-per-task"),
    ("-G", "gpus"),
    ("-M", "clusters"),
    ("-p", "partition"),
    ("-q", "qos"),
];

/// Tasks with equal requests go in one array.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Request {
    pub arguments: Vec<String>,
    pub destination: Destination,
}

/// What a site's limits on submitted jobs attach to. Each part is `None` where it is the default.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Destination {
    pub clusters: Option<String>,
    partition: Option<String>,
    qos: Option<String>,
    account: Option<String>,
}

/// The user's options: a stage's `slurm`, and then each `--slurm-arg`.
struct Given(Vec<String>);

impl Given {
    fn of(task: &Task, options: &RunOptions) -> Self {
        let declared = task.resources.slurm.iter().filter_map(|(name, value)| {
            let name = name.replace('_', "-");
            match value.as_str() {
                "true" => Some(format!("--{name}")),
                "false" => None,
                _ => Some(format!("--{name}={value}")),
            }
        });
        Self(declared.chain(options.slurm.iter().flatten().cloned()).collect())
    }

    /// The last value of an option, however it is spelled. That of a switch means nothing.
    fn get(&self, wanted: &str) -> Option<&str> {
        self.0.iter().enumerate().rev().find_map(|(place, word)| {
            let (name, value) = match word.strip_prefix("--") {
                Some(long) => long.split_once('=').map_or((long, None), |(name, value)| (name, Some(value))),
                None => {
                    let (short, name) = SHORT_NAMES.iter().find(|(short, _)| word.starts_with(short))?;
                    (*name, word.strip_prefix(short).filter(|value| !value.is_empty()))
                }
            };
            let name = if name == "cluster" { "clusters" } else { name };
            let next = || self.0.get(place + 1).map_or("", String::as_str);
            (name == wanted).then(|| value.unwrap_or_else(next))
        })
    }

    fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    fn asks_for_gpus(&self) -> bool {
        let is_gpu = |item: &str| {
            let item = item.trim_start_matches("gres").trim_start_matches([':', '/']);
            item.split([':', '=']).next() == Some("gpu")
        };
        let lists_one = |name| self.get(name).is_some_and(|list| list.split(',').any(is_gpu));
        GPU_OPTIONS.iter().any(|(name, _)| self.has(name)) || lists_one("gres") || lists_one("tres-per-task")
    }
}

impl Request {
    /// `variable` reads the environment that `sbatch` will have.
    pub fn new(task: &Task, options: &RunOptions, variable: impl Fn(&str) -> Option<String>) -> Self {
        let asked = &task.resources;
        let given = Given::of(task, options);
        let on_cuda = task.is_tensor() && options.device == Some(Backend::Cuda);
        let gpus = asked.gpus.max(on_cuda.into());
        let is_typed = |name: &str| variable(name).is_some_and(|value| value.contains(':'));
        // Slurm refuses a request for GPUs of any type beside one that names a type.
        let gpus_are_given = given.asks_for_gpus() || GPU_OPTIONS.iter().any(|(_, name)| is_typed(name));

        let mut arguments = Vec::new();
        arguments.extend(cpus(task, options, &given, gpus > 0 || gpus_are_given));
        if asked.memory > 0 && !given.has("mem-per-cpu") && !given.has("mem-per-gpu") {
            arguments.push(format!("--mem={}M", asked.memory.div_ceil(1 << 20)));
        }
        arguments.extend(task.timeout.map(|seconds| format!("--time={}", (seconds / 60.0).ceil().max(1.0))));
        arguments.extend(given.0.iter().cloned());
        if gpus > 0 && !gpus_are_given {
            // Only the last `--gres` counts.
            let others = given.get("gres").filter(|list| !list.eq_ignore_ascii_case("none"));
            arguments.push(format!(
                "--gres={}gpu:{gpus}",
                others.map_or(String::new(), |list| format!("{list},"))
            ));
        }

        let value = |name| given.get(name).map(str::to_owned);
        let destination = Destination {
            clusters: value("clusters")
                .or_else(|| variable("SLURM_CLUSTERS"))
                .or_else(|| variable("SBATCH_CLUSTERS"))
                .filter(|names| !names.is_empty()),
            partition: value("partition"),
            qos: value("qos"),
            account: value("account"),
        };
        Self { arguments, destination }
    }
}

fn cpus(task: &Task, options: &RunOptions, given: &Given, has_gpu: bool) -> Option<String> {
    if given.has("cpus-per-task") || given.has("cpus-per-gpu") {
        return None;
    }
    let declines_node =
        task.resources.slurm.iter().any(|(name, value)| name == "exclusive" && value == "false");
    let count = match task.resources.cpus.or(options.jobs) {
        Some(count) => count,
        None if given.has("exclusive") => return None,
        // A whole node comes with all of its GPUs, of which a built-in uses one.
        None if task.is_tensor() && has_gpu || declines_node => SOME_CPUS,
        None => return Some("--exclusive".to_owned()),
    };
    Some(format!("--cpus-per-task={count}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::{Action, Resources};

    fn request(task: &Task, arguments: &str) -> Request {
        let slurm = Some(arguments.split_whitespace().map(str::to_owned).collect());
        Request::new(task, &RunOptions { slurm, ..RunOptions::default() }, |_| None)
    }

    fn asked(task: &Task, arguments: &str) -> String {
        request(task, arguments).arguments.join(" ")
    }

    #[test]
    fn a_tensor_built_in_takes_a_whole_node_only_without_a_gpu() {
        let action = Action::Builtin { name: "fit".into(), version: 1, with: ().into(), tensor: true };
        let mut task = Task { action, ..Task::default() };
        assert_eq!(asked(&task, ""), "--exclusive");
        assert_eq!(asked(&task, "-c 2"), "-c 2");
        assert_eq!(asked(&task, "-G a100:1"), "--cpus-per-task=4 -G a100:1");
        let on_cuda = RunOptions { device: Some(Backend::Cuda), ..RunOptions::default() };
        assert_eq!(Request::new(&task, &on_cuda, |_| None).arguments, ["--cpus-per-task=4", "--gres=gpu:1"]);
        task.resources.gpus = 1;
        assert_eq!(asked(&task, ""), "--cpus-per-task=4 --gres=gpu:1");
        assert_eq!(asked(&task, "--exclusive"), "--exclusive --gres=gpu:1");
    }

    #[test]
    fn nothing_is_asked_that_sbatch_refuses_beside_the_users_options() {
        let resources = Resources { cpus: Some(2), gpus: 2, memory: 1 << 30, slurm: Vec::new() };
        let task = Task { resources, ..Task::default() };
        for typed in ["--gpus=a100:2", "-Ga100:2", "--gres gpu:a100:2", "--tres-per-task=gres/gpu:a100=2"] {
            assert_eq!(asked(&task, typed), format!("--cpus-per-task=2 --mem=1024M {typed}"));
        }
        let per_gpu = "--cpus-per-gpu=3 --mem-per-gpu=1G";
        assert_eq!(asked(&task, per_gpu), format!("{per_gpu} --gres=gpu:2"));
        assert!(asked(&task, "--gres=gpumem:10g").ends_with(" --gres=gpumem:10g,gpu:2"));
        let typed = |name: &str| (name == "SBATCH_GPUS").then(|| "a100:2".to_owned());
        assert_eq!(Request::new(&task, &RunOptions::default(), typed).arguments.len(), 2);
    }

    #[test]
    fn the_cluster_is_found_in_every_spelling() {
        for spelling in ["-M b", "-Mb", "--clusters=b", "--clusters b", "--cluster=b", "-Ma -Mb"] {
            assert_eq!(request(&Task::default(), spelling).destination.clusters.as_deref(), Some("b"));
        }
        assert_eq!(request(&Task::default(), "--cluster-constraint=b").destination.clusters, None);
    }
}
