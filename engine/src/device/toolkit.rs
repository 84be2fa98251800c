//! Finding CUDA toolkits: NVIDIA's own, a distribution's, and those from PyPI and conda.

use itertools::Itertools;
use std::path::{Path, PathBuf};

/// NVRTC, and the headers that came with it.
#[derive(Clone, Debug)]
pub(super) struct Toolkit {
    /// Where a user would say that it is.
    pub home: PathBuf,
    /// A real path, as are the folders of headers.
    pub nvrtc: PathBuf,
    pub headers: Vec<PathBuf>,
}

/// What lies in `folder` under a name that starts with `prefix`, sorted.
pub(super) fn named(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let chosen = entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()));
    chosen.map(|entry| entry.path()).sorted().collect()
}

/// Every toolkit that can be found, with those that the user has named or activated first.
pub(super) fn find(project: &Path) -> Vec<Toolkit> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
    let parents = |name| {
        let list = variable(name).unwrap_or_default();
        std::env::split_paths(&list).filter_map(|folder| Some(folder.parent()?.to_owned())).collect_vec()
    };
    let mut prefixes: Vec<PathBuf> = ["CUDA_PATH", "CUDA_HOME", "VIRTUAL_ENV", "CONDA_PREFIX"]
        .into_iter()
        .filter_map(|name| variable(name).map(PathBuf::from))
        .collect();
    prefixes.extend([".venv", ".pixi/envs/default"].map(|folder| project.join(folder)));
    prefixes.extend(["LD_LIBRARY_PATH", "PATH"].into_iter().flat_map(parents));
    prefixes.extend(std::env::home_dir().map(|home| home.join(".local")));
    prefixes.extend(named(Path::new("/usr/local"), "cuda"));
    prefixes.extend(["/opt/cuda", "/usr/local", "/usr"].map(PathBuf::from));
    let prefixes = prefixes.into_iter().filter_map(|prefix| prefix.canonicalize().ok()).unique();
    // A library folder's parent shows NVRTC without its headers, so the same one may be met again with them.
    let all = prefixes.flat_map(|prefix| under(&prefix)).collect_vec();
    let is_bettered = |toolkit: &Toolkit| {
        let is_better = |other: &Toolkit| other.nvrtc == toolkit.nvrtc && other.missing_header().is_none();
        toolkit.missing_header().is_some() && all.iter().any(is_better)
    };
    all.iter().filter(|toolkit| !is_bettered(toolkit)).unique_by(|toolkit| &toolkit.nvrtc).cloned().collect()
}

fn under(prefix: &Path) -> Vec<Toolkit> {
    let pythons = named(&prefix.join("lib"), "python3");
    let sites = pythons.iter().cartesian_product(["site-packages/nvidia", "dist-packages/nvidia"]);
    let mut found = in_one_tree(prefix);
    // `prefix` may itself be the `nvidia` folder of some wheels, or one of its packages.
    let near = prefix.ancestors().take(2).filter(|folder| folder.ends_with("nvidia")).map(Path::to_owned);
    for nvidia in sites.map(|(python, site)| python.join(site)).chain(near) {
        found.extend(in_one_tree(&nvidia.join("cu13")));
        // Up to CUDA 12, each wheel has a folder to itself.
        let headers =
            ["cuda_runtime", "cuda_nvcc", "cuda_cccl"].map(|wheel| nvidia.join(wheel).join("include"));
        found.extend(toolkits(&nvidia, &[nvidia.join("cuda_nvrtc/lib")], &headers));
    }
    found
}

fn in_one_tree(home: &Path) -> Vec<Toolkit> {
    let trees = named(&home.join("targets"), "").into_iter().chain([home.to_owned()]).collect_vec();
    let multiarch = format!("lib/{}-linux-gnu", std::env::consts::ARCH);
    let libraries =
        trees.iter().cartesian_product(["lib64", "lib", &multiarch]).map(|(tree, lib)| tree.join(lib));
    let headers =
        trees.iter().map(|tree| tree.join("include")).find(|folder| folder.join("cuda_runtime.h").is_file());
    toolkits(home, &libraries.collect_vec(), headers.as_slice())
}

fn toolkits(home: &Path, libraries: &[PathBuf], headers: &[PathBuf]) -> Vec<Toolkit> {
    let headers = headers.iter().filter_map(|folder| folder.canonicalize().ok()).collect_vec();
    let files = libraries.iter().flat_map(|folder| named(folder, "libnvrtc.so").into_iter().rev());
    let files = files.filter_map(|file| file.canonicalize().ok()).unique();
    files.map(|nvrtc| Toolkit { home: home.to_owned(), nvrtc, headers: headers.clone() }).collect()
}

impl Toolkit {
    fn header(&self, name: &str) -> Option<PathBuf> {
        let places =
            self.headers.iter().flat_map(|folder| [folder.join(name), folder.join("cccl").join(name)]);
        places.into_iter().find(|path| path.is_file())
    }

    /// One that the kernels include. Each comes in a package of its own.
    pub fn missing_header(&self) -> Option<&'static str> {
        let bf16 = self.header("cuda_bf16.h").and_then(|path| std::fs::read(path).ok()).unwrap_or_default();
        let cccl = memchr::memmem::find(&bf16, b"<nv/target>").map(|_| "nv/target");
        ["cuda_runtime.h", "crt/mma.h"].into_iter().chain(cccl).find(|name| self.header(name).is_none())
    }

    /// What tells these headers from another release's.
    pub fn header_stamp(&self) -> String {
        let read = |name| self.header(name).and_then(|path| std::fs::read(path).ok()).unwrap_or_default();
        let headers = ["cuda_runtime_api.h", "cuda_bf16.hpp", "crt/mma.hpp"].map(read);
        blake3::hash(&headers.concat()).to_string()
    }

    /// The folders that it lies in.
    pub fn folders(&self) -> Vec<PathBuf> {
        self.nvrtc.parent().map(Path::to_owned).into_iter().chain(self.headers.iter().cloned()).collect()
    }

    /// The links, each a name and its target, that give any toolkit the one layout that CubeCL knows.
    pub fn links(&self) -> Vec<(PathBuf, PathBuf)> {
        let inside =
            |folder: &str, target: PathBuf| Some((Path::new(folder).join(target.file_name()?), target));
        let mut links = vec![("lib/libnvrtc.so".into(), self.nvrtc.clone())];
        // NVRTC opens these by their bare names.
        let builtins = named(&self.nvrtc.with_file_name(""), "libnvrtc-builtins.so");
        links.extend(builtins.into_iter().filter_map(|file| inside("lib", file)));
        match self.headers.as_slice() {
            [folder] => links.push(("include".into(), folder.clone())),
            folders => {
                let entries = folders.iter().flat_map(|folder| named(folder, ""));
                links.extend(entries.filter_map(|entry| inside("include", entry)));
            }
        }
        links.into_iter().unique_by(|(name, _)| name.clone()).collect()
    }
}
