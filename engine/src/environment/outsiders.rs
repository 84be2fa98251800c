//! Keeping the user's other Python and conda environments out of a declared one. No key covers their programs.

use super::undeclared::is_environment;
use super::{Variables, tool};
use crate::Result;
use crate::paths::real;
use pipe_store::AtPath;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// The variables of the user's that reach a task, and list folders of programs or libraries.
const SEARCHED: [&str; 3] = ["PATH", "LD_LIBRARY_PATH", "CUDA_PATH"];
/// Some images install conda in one of these, and no task could do without them.
const SYSTEM: [&str; 3] = ["/", "/usr", "/usr/local"];
/// The folder, in a build's, of scripts that start [`TOOLS`].
const LAUNCHERS: &str = "tools";
/// Tasks may call these, which are often installed in such an environment. Each variable gives one's path.
const TOOLS: [(&str, &str); 2] = [("uv", "PIPE_UV"), ("pixi", "PIPE_PIXI")];

pub(super) fn write_launchers(build: &Path) -> Result<()> {
    let folder = build.join(LAUNCHERS);
    fs::create_dir_all(&folder).at("create", &folder)?;
    for (tool, variable) in TOOLS {
        let script = format!(
            "#!/bin/sh\n[ -n \"${variable}\" ] || {{ echo '{tool}: command not found' >&2; exit 127; }}\n\
             exec \"${variable}\" \"$@\"\n"
        );
        let file = folder.join(tool);
        let made = fs::write(&file, script);
        made.and_then(|()| fs::set_permissions(&file, fs::Permissions::from_mode(0o755)))
            .at("write", &file)?;
    }
    Ok(())
}

/// `env` is the stage's, which is in the key and stays as written.
pub(super) fn remove(build: &Path, env: &[(String, String)], variables: &mut Variables) {
    static OUTSIDERS: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
        let lists: Vec<_> = SEARCHED.into_iter().filter_map(std::env::var_os).collect();
        lists.iter().flat_map(std::env::split_paths).filter(|folder| lies_in_environment(folder)).collect()
    });
    static FOUND: LazyLock<Variables> = LazyLock::new(|| {
        TOOLS.iter().filter_map(|(tool, name)| Some((name.into(), tool::on_path(&[tool])?.into()))).collect()
    });
    variables.retain(|name, _| name != "VIRTUAL_ENV" && name != "CONDA_PREFIX");
    for name in SEARCHED.into_iter().filter(|name| !env.iter().any(|(declared, _)| declared == name)) {
        let Some(list) = variables.remove(std::ffi::OsStr::new(name)) else { continue };
        let mut kept: Vec<PathBuf> =
            std::env::split_paths(&list).filter(|folder| !OUTSIDERS.contains(folder)).collect();
        if name == "PATH" && !OUTSIDERS.is_empty() && !FOUND.is_empty() {
            kept.push(build.join(LAUNCHERS));
            variables.extend(FOUND.clone());
        }
        let kept = std::env::join_paths(kept).ok().filter(|kept| !kept.is_empty());
        variables.extend(kept.map(|kept| (name.into(), kept)));
    }
}

fn lies_in_environment(folder: &Path) -> bool {
    let is_system = |above: &Path| SYSTEM.iter().any(|system| above == Path::new(system));
    real(folder).ancestors().any(|above| !is_system(above) && is_environment(above))
}
