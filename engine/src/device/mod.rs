//! Choosing where tensor built-ins compute. A GPU is used only after it has agreed with the CPU.

mod child;
mod cuda;
mod kernels;
mod toolkit;

pub use child::{DEVICE_COMMAND, DeviceTests, answer_about_device};

use crate::environment::Variables;
use crate::paths::{is_writable, real, relative};
use crate::platform::{machine, opening};
use crate::{Builtins, Cause, Error, Project, Result};
use child::Question;
use kernels::Kernels;
use pipe_builtin::{Backend, Device};
use pipe_store::AtPath;
use std::path::{Path, PathBuf};

/// Why a back end cannot be used.
pub(crate) enum Unusable {
    /// The machine or the build does not have it, which is no fault.
    Absent(Error),
    Failed(Error),
}

impl From<Error> for Unusable {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// Says whose fault a failure is, and the fix. An interrupt, a wrong setting or a known fix stays as it is.
fn blame(error: Error, subject: &str, fix: &str) -> Error {
    let is_explained = error.cause() != Cause::Failure || miette::Diagnostic::help(&error).is_some();
    if is_explained { error } else { error.about(subject).hint(fix) }
}

/// A device that answers, and what a process needs to use it.
#[derive(Clone)]
pub(crate) struct Setup {
    pub device: Device,
    /// Its driver and compiler, for people.
    pub about: String,
    /// All else, besides the build, that its test and its compiled kernels hold for.
    identity: String,
    /// The CUDA cards of this kind, as `CUDA_VISIBLE_DEVICES` names them.
    pub cards: Vec<String>,
    /// What a task must be able to read.
    pub folders: Vec<PathBuf>,
    /// Each a name and its target. Together they are a CUDA toolkit, with the driver among its libraries.
    links: Vec<(PathBuf, PathBuf)>,
}

/// In a furnished folder.
const CACHES: &str = "caches";

impl Setup {
    fn plain(device: Device, driver: String) -> Self {
        let cards = if device.backend == Backend::Cuda { machine::gpus() } else { Vec::new() };
        Self {
            device,
            about: driver.clone(),
            identity: driver,
            cards,
            folders: Vec::new(),
            links: Vec::new(),
        }
    }

    pub fn cpu() -> Self {
        Self::plain(cpu(), String::new())
    }

    /// Makes `folder`, and points at it the variables of a process that will start in `start`.
    fn furnish(&self, folder: &Path, start: &Path, variables: &mut Variables) -> Result<()> {
        for (name, target) in &self.links {
            let link = folder.join(name);
            let made = std::fs::create_dir_all(link.with_file_name(""));
            made.and_then(|()| std::os::unix::fs::symlink(target, &link)).at("create", &link)?;
        }
        // Relative, since a task may see its folder elsewhere, and a list of paths cannot hold a colon.
        let way = |inside: &str| std::ffi::OsString::from(relative(&folder.join(inside), start));
        if !self.links.is_empty() {
            let mut libraries = way("lib");
            if let Some(others) = variables.get("LD_LIBRARY_PATH".as_ref() as &std::ffi::OsStr) {
                libraries.extend([":".as_ref(), others.as_os_str()]);
            }
            variables.insert("LD_LIBRARY_PATH".into(), libraries);
            variables.insert("CUDA_PATH".into(), way("."));
        }
        // By default the drivers' caches lie in the home folder, where any task can write.
        for (name, cache) in [
            ("PIPE_KERNELS", "cubecl"),
            ("CUDA_CACHE_PATH", "cuda"),
            ("MESA_SHADER_CACHE_DIR", "mesa"),
            ("__GL_SHADER_DISK_CACHE_PATH", "nvidia"),
        ] {
            let cache = format!("{CACHES}/{cache}");
            std::fs::create_dir_all(folder.join(&cache)).at("write in", folder)?;
            variables.insert(name.into(), way(&cache));
        }
        Ok(())
    }

    /// The seconds that a training step takes.
    pub fn time(&self) -> Result<f64> {
        self.ask(Question::Time)
    }

    fn ask<T: serde::de::DeserializeOwned>(&self, question: fn(Backend) -> Question) -> Result<T> {
        let answer: Result<T, String> = child::ask(&question(self.device.backend), Some(self))?;
        answer.map_err(|why| Error::failure(opening(&why)))
    }
}

pub(crate) fn cpu() -> Device {
    Device { backend: Backend::Cpu, name: machine::processor().to_owned() }
}

/// The device that a command's tensor built-ins use.
pub(crate) struct Chosen {
    pub setup: Setup,
    /// `None` where no kernel is compiled.
    kernels: Option<Kernels>,
}

impl Chosen {
    pub fn is_tested(&self) -> bool {
        self.kernels.is_some()
    }

    /// As [`Setup::furnish`], with a copy of the kernels compiled so far.
    pub fn furnish(&self, folder: &Path, start: &Path, variables: &mut Variables) -> Result<()> {
        let Some(kernels) = &self.kernels else { return Ok(()) };
        // Whatever a task's `files` or `write` put there must not be taken for kernels.
        pipe_store::remove(folder)?;
        kernels.lend(&folder.join(CACHES)).at("write in", folder)?;
        self.setup.furnish(folder, start, variables)
    }

    /// Keeps the kernels in a furnished folder. Only this program's own code may have written there.
    pub fn keep_kernels(&self, folder: &Path) {
        if let Some(Err(error)) = self.kernels.as_ref().map(|kernels| kernels.keep(&folder.join(CACHES))) {
            tracing::warn!("cannot keep the compiled kernels, so they will be compiled again: {error}");
        }
    }
}

/// Finds and tests this machine's devices.
pub(crate) struct Devices {
    project: PathBuf,
    builtins: Builtins,
    tested: Vec<Backend>,
    /// Where results and kernels are kept, if anywhere.
    cache: Option<PathBuf>,
}

impl Devices {
    /// What is remembered lies in the project's store, which no task can reach; or else in the store `spare`.
    pub fn new(project: &Project, spare: Option<&Path>) -> Self {
        let own = (project.store.join("format").exists() && is_writable(&project.store))
            .then(|| real(&project.store));
        Self {
            project: project.root.clone(),
            builtins: project.builtins.clone(),
            tested: project.tested_backends.clone(),
            cache: own.as_deref().or(spare).map(|store| store.join("cache/devices")),
        }
    }

    pub fn tested(&self) -> &[Backend] {
        &self.tested
    }

    /// The back end that is `wanted`, or an error. With none, CUDA if it works and else the CPU.
    pub fn choose(&self, wanted: Option<Backend>) -> Result<Chosen> {
        let on_cpu = || Chosen { setup: Setup::cpu(), kernels: None };
        let backend = wanted.unwrap_or(Backend::Cuda);
        let chosen = match if backend == Backend::Cpu { Ok(on_cpu()) } else { self.open(backend) } {
            Ok(chosen) => chosen,
            Err(Unusable::Failed(error)) if error.cause() != Cause::Failure => return Err(error),
            Err(Unusable::Absent(error) | Unusable::Failed(error)) if wanted.is_some() => {
                return Err(error.about(format!("--device {backend}")).caused_by(Cause::Usage));
            }
            Err(Unusable::Absent(error)) => {
                match self.tested.contains(&backend) {
                    true => tracing::info!("CUDA is not used: {error}"),
                    false => tracing::debug!("CUDA is not used: {error}"),
                }
                on_cpu()
            }
            Err(Unusable::Failed(error)) => {
                tracing::warn!("CUDA is not used: {}", error.full());
                on_cpu()
            }
        };
        tracing::info!("tensor stages run on {}", chosen.setup.device);
        Ok(chosen)
    }

    fn open(&self, backend: Backend) -> Result<Chosen, Unusable> {
        if !self.tested.contains(&backend) {
            return Ok(Chosen { setup: Setup::plain(self.probe(backend)?, String::new()), kernels: None });
        }
        let setup = self.find(backend)?;
        let kernels = self.kernels(&setup);
        if !kernels.as_ref().is_some_and(Kernels::has_passed) {
            tracing::info!("testing {} against the CPU, since this is its first use", setup.device);
            self.test(&setup, false)?;
        }
        // The pass is of a model of card, so it must not stand for one of that model which has failed.
        for card in setup.cards.iter().filter(|card| kernels.as_ref().is_some_and(|it| it.has_failed(card))) {
            tracing::info!("testing card {card} against the CPU, since it failed its last test");
            self.test_card(&setup, card, false)?;
        }
        Ok(Chosen { setup, kernels })
    }

    /// Opens, in this process, a back end that the program has no test for.
    pub fn probe(&self, backend: Backend) -> Result<Device, Unusable> {
        (self.builtins.probe)(backend).map_err(|why| Unusable::Absent(Error::failure(why)))
    }

    /// Looks for a GPU, and runs no kernel.
    pub fn find(&self, backend: Backend) -> Result<Setup, Unusable> {
        if backend == Backend::Cuda {
            return cuda::set_up(&self.project);
        }
        let found: Result<(Device, String), String> = child::ask(&Question::Identify(backend), None)
            .map_err(|error| blame(error, "its driver does not work", "use another device"))?;
        let (device, driver) = found.map_err(|why| Unusable::Absent(Error::failure(why)))?;
        Ok(Setup::plain(device, driver))
    }

    fn kernels(&self, setup: &Setup) -> Option<Kernels> {
        let identity = [self.builtins.build, &setup.device.to_string(), &setup.identity];
        Some(Kernels::new(self.cache.as_ref()?, &identity))
    }

    /// As [`Self::test`], on each of the cards in turn.
    pub fn test_every_card(&self, setup: &Setup) -> Result<String> {
        let passed_before = self.kernels(setup).as_ref().is_some_and(Kernels::has_passed);
        match &setup.cards[..] {
            [] => self.test(setup, passed_before),
            [card] => self.test_card(setup, card, passed_before),
            cards => {
                let test = |card: &String| {
                    Ok(format!("card {card}: {}", self.test_card(setup, card, passed_before)?))
                };
                Ok(cards.iter().map(test).collect::<Result<Vec<_>>>()?.join("; "))
            }
        }
    }

    /// As [`Self::test`], on this card, whose own failure is remembered until it passes.
    fn test_card(&self, setup: &Setup, card: &str, passed_before: bool) -> Result<String> {
        let result = self.test(&Setup { cards: vec![card.to_owned()], ..setup.clone() }, passed_before);
        let has_answered = !result.as_ref().is_err_and(|error| error.cause() != Cause::Failure);
        if let Some(kernels) = self.kernels(setup).filter(|_| has_answered) {
            kernels.record_card(card, result.is_ok());
        }
        result.map_err(|error| error.about(format!("card {card}")))
    }

    /// Tests a GPU now, remembers a pass and forgets an earlier one on a failure. Gives how well it agrees.
    fn test(&self, setup: &Setup, passed_before: bool) -> Result<String> {
        let result: Result<String> = setup.ask(Question::Test);
        if result.as_ref().is_err_and(|error| error.cause() != Cause::Failure) {
            return result;
        }
        let fix = match passed_before {
            true => {
                "it passed before, so unless it is only short of memory, check what it computed with \
                 `pipe verify --device cpu`, and `pipe retract` what is wrong"
            }
            false => "use `--device cpu`, or free the card's memory if it is short of it",
        };
        if let Some(kernels) = self.kernels(setup) {
            kernels.record(&result);
        }
        result.map_err(|error| {
            blame(error, &format!("{} fails its test against the CPU", setup.device.name), fix)
        })
    }
}
