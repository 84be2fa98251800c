//! What a stage's code takes from the machine. DVC hands over all of it, and `pipe` only what is declared.

use super::code::Code;
use super::text::mentions;
use crate::bind::variables::INHERITED;
use indexmap::IndexSet;

const GPU_PACKAGES: [&str; 16] = [
    "accelerate",
    "cudf",
    "cuml",
    "cupy",
    "deepspeed",
    "diffusers",
    "fastai",
    "jax",
    "keras",
    "lightning",
    "pytorch_lightning",
    "sentence_transformers",
    "tensorflow",
    "transformers",
    "ultralytics",
    "vllm",
];
const GPU_WORDS: [&str; 8] =
    ["cuda", "gpu", "gpus", "GPU", "gpu_hist", "torchrun", "nvidia-smi", "CUDA_VISIBLE_DEVICES"];

/// The variables that a package reads, to find its service and log in.
const SERVICES: [(&[&str], &str); 10] = [
    (&["mlflow"], "MLFLOW_*"),
    (&["wandb"], "WANDB_*"),
    (&["comet_ml"], "COMET_*"),
    (&["neptune"], "NEPTUNE_*"),
    (&["clearml"], "CLEARML_*"),
    (&["dagshub"], "DAGSHUB_*"),
    (&["kaggle", "kagglehub"], "KAGGLE_*"),
    (&["openai"], "OPENAI_*"),
    (&["aws", "boto3", "s3fs", "mlflow"], "AWS_*"),
    (&["huggingface_hub", "transformers", "datasets"], "HF_TOKEN"),
];

/// What comes before a variable's name where a program reads it.
const READERS: [&str; 6] =
    ["environ[", "environ.get(", "environ.pop(", "environ.setdefault(", "getenv(", "ENV["];
/// The same in a shell.
const SHELL_READERS: [&str; 4] = ["$", "[ -v ", "! -v ", "printenv "];

/// What the shell or `pipe` sets.
const PROVIDED: [&str; 18] = [
    "CUDA_VISIBLE_DEVICES",
    "DVC_ROOT",
    "DVC_STAGE",
    "HOME",
    "IFS",
    "LD_LIBRARY_PATH",
    "LINENO",
    "NF",
    "OLDPWD",
    "OMP_NUM_THREADS",
    "OPTARG",
    "OPTIND",
    "PIPESTATUS",
    "PWD",
    "RANDOM",
    "SECONDS",
    "TMPDIR",
    "UID",
];

/// What `pipe` gives the same value in every task, whatever `pass_env` says.
pub const PINNED: [&str; 4] = ["LANG", "PYTHONHASHSEED", "SOURCE_DATE_EPOCH", "TZ"];

pub fn uses_gpu(code: &Code) -> bool {
    GPU_PACKAGES.iter().any(|package| code.packages.contains(*package))
        || GPU_WORDS.iter().any(|word| mentions(&code.text, word))
}

/// The variables that the code reads by name.
pub fn variables(code: &Code) -> IndexSet<String> {
    let name_at =
        |text: &str| text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next().map(str::to_owned);
    let mut names = IndexSet::new();
    for reader in READERS {
        let arguments = code.text.split(reader).skip(1);
        names.extend(arguments.filter_map(|after| name_at(after.trim_start().strip_prefix(['"', '\''])?)));
    }
    // As in `"DEBUG" in os.environ`.
    for (at, _) in code.text.match_indices(" in os.environ") {
        let before = code.text[..at].trim_end_matches(" not").strip_suffix(['"', '\'']);
        names.extend(before.and_then(|before| name_at(before.rsplit(['"', '\'']).next()?)));
    }
    names.extend(code.text.split("oc.env:").skip(1).filter_map(name_at));
    let after_readers = SHELL_READERS.iter().flat_map(|reader| code.shell_text.split(reader).skip(1));
    let sums = code.shell_text.split("((").skip(1).filter_map(|after| Some(after.split_once("))")?.0));
    let in_sums = sums.flat_map(|sum| sum.split(|c: char| c.is_ascii_punctuation() && c != '_' || c == ' '));
    let in_shell = after_readers.chain(in_sums).filter_map(|after| name_at(after.trim_start_matches('{')));
    // By custom, a script's own variables are in lower case.
    names.extend(in_shell.filter(|name| *name == name.to_uppercase()));
    names.retain(|name| {
        name.starts_with(|c: char| c.is_ascii_alphabetic())
            && !PROVIDED.contains(&name.as_str())
            && !name.starts_with("BASH")
            && !name.starts_with("PIPE_")
            && !INHERITED.contains(&name.as_str())
    });
    names
}

/// Whether a change to this variable should rerun the stage. Who logs in, and where, changes no result.
pub fn is_setting(name: &str) -> bool {
    const WORDS: [&str; 9] =
        ["KEY", "PWD", "AUTH", "AUTHORIZATION", "USER", "USERNAME", "HOSTNAME", "SLURM", "TRACKING"];
    // Also run together with another word, as in PGPASSWORD.
    const ENDINGS: [&str; 10] = [
        "TOKEN",
        "SECRET",
        "SECRETS",
        "APIKEY",
        "PASS",
        "PASSWORD",
        "PASSWD",
        "PASSPHRASE",
        "CREDENTIAL",
        "CREDENTIALS",
    ];
    let is_login = |word: &str| WORDS.contains(&word) || ENDINGS.iter().any(|ending| word.ends_with(ending));
    !name.to_uppercase().split(|c: char| !c.is_ascii_alphabetic()).any(is_login)
}

/// Whether the code reads variables whose names it does not spell out there.
pub fn reads_unnamed_variables(code: &Code) -> bool {
    let mut arguments = READERS.iter().flat_map(|reader| code.text.split(reader).skip(1));
    // Any other use of `environ`, such as a copy or an alias, could read any variable.
    let plain_uses =
        READERS.iter().chain(&[" in os.environ:", " in os.environ\n", " in os.environ ", "import environ\n"]);
    let rest = plain_uses.fold(code.text.clone(), |text, plain| text.replace(plain, " "));
    arguments.any(|after| !after.trim_start().starts_with(['"', '\'']))
        || ["environ", "getenv as", "expandvars"].iter().any(|word| mentions(&rest, word))
}

/// Names and globs of the variables that its packages read.
pub fn service_variables(code: &Code) -> impl Iterator<Item = String> {
    let is_used = |name: &&str| {
        code.packages.contains(*name) || code.shell_text.split_whitespace().any(|word| word == *name)
    };
    SERVICES
        .iter()
        .filter(move |(packages, _)| packages.iter().any(is_used))
        .map(|(_, glob)| (*glob).to_owned())
}
