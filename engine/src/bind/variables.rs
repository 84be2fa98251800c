//! The environment variables that tasks and probes alike start from.

use crate::environment::Variables;
use crate::paths::Globs;
use crate::plan::Task;
use std::sync::LazyLock;

/// Shorter values of `pass_env` are settings such as `1`, not secrets, and masking them would garble a log.
pub(crate) const SHORTEST_SECRET: usize = 4;

/// What says where programs, drivers, proxies and certificates are. Proxies count in either case.
pub(crate) const INHERITED: &[&str] = &[
    "PATH",
    "HOME",
    "USER",
    "LD_LIBRARY_PATH",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "CUDA_PATH",
    "VK_ICD_FILENAMES",
    "VK_DRIVER_FILES",
    "VK_ADD_DRIVER_FILES",
    "VK_LOADER_DRIVERS_SELECT",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "all_proxy",
    "no_proxy",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "PIP_CERT",
    "GIT_SSL_CAINFO",
];

pub(crate) fn base() -> Variables {
    static BASE: LazyLock<Variables> = LazyLock::new(|| {
        let fixed = [
            ("PATH", "/usr/local/bin:/usr/bin:/bin"),
            ("LANG", "C.UTF-8"),
            ("TZ", "UTC"),
            ("PYTHONHASHSEED", "0"),
        ];
        let inherited = INHERITED.iter().filter_map(|name| Some((name.into(), std::env::var_os(name)?)));
        fixed.into_iter().map(|(name, value)| (name.into(), value.into())).chain(inherited).collect()
    });
    BASE.clone()
}

/// As [`base`], less what names a place on this machine.
pub(crate) fn base_in_image() -> Variables {
    let mut variables = base();
    variables.retain(|name, _| {
        let name = name.to_string_lossy().to_uppercase();
        name.ends_with("_PROXY") || ["LANG", "TZ", "PYTHONHASHSEED"].contains(&&*name)
    });
    variables
}

/// The stage's `env`.
pub(crate) fn declared(task: &Task) -> Variables {
    task.env.iter().map(|(name, value)| (name.into(), value.into())).collect()
}

/// The variables that `pass_env` hands through.
pub(crate) fn passed(task: &Task) -> Variables {
    if task.pass_env.is_empty() {
        return Variables::new();
    }
    let globs = Globs::new(&task.pass_env).unwrap_or_default();
    std::env::vars_os().filter(|(name, _)| globs.matches(&name.to_string_lossy())).collect()
}
