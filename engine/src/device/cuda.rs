//! Choosing a toolkit that suits the driver and the card, or saying why there is none.
//!
//! Kernels reach the driver as PTX, which it takes only from an NVRTC no newer than itself. CUDA's
//! compatibility between minor versions does not cover PTX.

use super::child::{self, Question};
use super::toolkit::{self, Toolkit, named};
use super::{Setup, Unusable, blame};
use crate::platform::machine;
use crate::platform::nvidia::{Card, Driver, DriverFault, Nvrtc, Version};
use crate::{Cause, Error};
use pipe_builtin::{Backend, Device};
use std::path::Path;

const OLDEST: Version = Version(12, 0);
const OLDEST_CARD: Version = Version(5, 0);
/// CUDA 13 dropped the cards below this.
const OLDEST_CARD_OF_13: Version = Version(7, 5);
const NEWER_DRIVER: &str = "install a newer NVIDIA driver";

/// The first card, with the first toolkit that suits it.
pub(super) fn set_up(project: &Path) -> Result<Setup, Unusable> {
    let driver = child::ask::<Result<Driver, DriverFault>>(&Question::Driver, None)
        .map_err(|error| blame(error, "the NVIDIA driver does not work", "check `nvidia-smi`"))?
        .map_err(explain)?;
    let Some(card) = driver.cards.first() else { return Err(no_card()) };
    if driver.cuda < OLDEST {
        let why = format!("the NVIDIA driver runs CUDA {}, and pipe needs {OLDEST} or later", driver.cuda);
        return Err(Error::failure(why).hint(NEWER_DRIVER).into());
    }
    if card.capability < OLDEST_CARD {
        let why = format!(
            "{} has compute capability {}, and CUDA {OLDEST} needs {OLDEST_CARD}",
            card.name, card.capability
        );
        return Err(Error::failure(why).hint("use a newer card, or `--device cpu`").into());
    }
    let mut faults = Vec::new();
    let mut newest_that_lacks_card = None;
    for toolkit in toolkit::find(project) {
        let place = toolkit.home.display();
        let nvrtc = match child::ask::<Result<Nvrtc, String>>(&Question::Nvrtc(toolkit.nvrtc.clone()), None) {
            Ok(Ok(nvrtc)) => nvrtc,
            Ok(Err(why)) => {
                faults.push(format!("NVRTC in {place} does not load: {why}"));
                continue;
            }
            Err(error) if error.cause() == Cause::Failure => {
                faults.push(format!("NVRTC in {place} does not work: {error}"));
                continue;
            }
            Err(error) => return Err(error.into()),
        };
        if nvrtc.targets.iter().all(|target| *target < card.capability) {
            newest_that_lacks_card = newest_that_lacks_card.max(Some(nvrtc.version));
        }
        match fault(&driver, card, &toolkit, &nvrtc) {
            Some(fault) => faults.push(format!("NVRTC {} in {place} {fault}", nvrtc.version)),
            None => return Ok(setup(&driver, card, &toolkit, &nvrtc)),
        }
    }
    let mut why = match faults.is_empty() {
        true => "no CUDA toolkit was found to compile its kernels".to_owned(),
        false => format!("no CUDA toolkit is compatible with it: {}", faults.join("; ")),
    };
    if let Some(path) = std::env::var_os("CUDA_PATH").filter(|path| !Path::new(path).is_dir()) {
        why += &format!("; CUDA_PATH is `{}`, which is not a folder", path.display());
    }
    let is_driver_too_old = newest_that_lacks_card.is_some_and(|version| version >= driver.cuda);
    let fix = if is_driver_too_old { NEWER_DRIVER.to_owned() } else { installing(driver.cuda, card) };
    Err(Error::failure(format!("{} answers, but {why}", card.name)).hint(fix).into())
}

fn no_card() -> Unusable {
    Unusable::Absent(
        Error::failure("no CUDA card responds").hint("check `nvidia-smi` and CUDA_VISIBLE_DEVICES"),
    )
}

fn explain(fault: DriverFault) -> Unusable {
    let (why, fix) = match fault {
        DriverFault::Missing(why) => {
            let fix = match Path::new("/dev/dxg").exists() {
                true => "under WSL2, install it in Windows and not in Linux",
                false => "if this machine has a card, install one; give a container `--gpus all`",
            };
            return Unusable::Absent(Error::failure(format!("there is no NVIDIA driver ({why})")).hint(fix));
        }
        DriverFault::Status(100, _) => return no_card(),
        DriverFault::Status(34, name) => (name, "take the toolkit's `stubs` folder off LD_LIBRARY_PATH"),
        DriverFault::Status(802, name) => (name, "start nvidia-fabricmanager"),
        DriverFault::Status(803, name) => {
            (name, "its library and its kernel module differ, as after an upgrade: restart the machine")
        }
        DriverFault::Status(804, name) => (name, "take CUDA's `compat` folder off the library path"),
        DriverFault::Status(_, why) | DriverFault::Broken(why) => (why, "check `nvidia-smi`"),
    };
    Error::failure(format!("the NVIDIA driver does not work: {why}")).hint(fix).into()
}

fn fault(driver: &Driver, card: &Card, toolkit: &Toolkit, nvrtc: &Nvrtc) -> Option<String> {
    if nvrtc.version < OLDEST {
        Some(format!("is older than {OLDEST}"))
    } else if nvrtc.version > driver.cuda {
        Some(format!("is newer than the driver, which runs CUDA {}", driver.cuda))
    } else if !nvrtc.targets.contains(&card.capability) {
        Some(format!("does not compile for compute capability {}", card.capability))
    } else {
        toolkit.missing_header().map(|header| format!("lacks the header {header}"))
    }
}

/// How to install the newest toolkit that both can use.
fn installing(driver: Version, card: &Card) -> String {
    let last_major = if card.capability < OLDEST_CARD_OF_13 { 12 } else { 13 };
    let (major, below) = match driver {
        Version(major, minor) if major <= last_major => (major, format!("{major}.{}", minor + 1)),
        _ => (last_major, (last_major + 1).to_string()),
    };
    let wheels = if major == 12 { "{nvrtc,runtime,cccl,nvcc}-cu12" } else { "{nvrtc,runtime,cccl,crt}" };
    format!(
        "in an active Python environment, run `pip install nvidia-cuda-{wheels}'<{below}'`, \
         or set CUDA_PATH to a toolkit below {below}"
    )
}

/// A library's name may lack its patch level, as in a wheel.
fn stamp(library: &Path) -> String {
    let size = library.metadata().map(|metadata| metadata.len()).unwrap_or_default();
    format!("{} {size}", library.file_name().unwrap_or_default().display())
}

fn setup(driver: &Driver, card: &Card, toolkit: &Toolkit, nvrtc: &Nvrtc) -> Setup {
    let mut links = toolkit.links();
    links.push(("lib/libcuda.so".into(), driver.library.clone()));
    let of_wsl = named(&driver.library.with_file_name(""), "libdxcore.so").into_iter().take(1);
    links.extend(of_wsl.map(|file| ("lib/libdxcore.so".into(), file)));

    let names = machine::listed_gpus().unwrap_or_else(|| machine::numbered(driver.cards.len()));
    let alike = names.into_iter().zip(&driver.cards).filter(|(_, other)| *other == card);
    let versions = format!(
        "compute capability {}, driver for CUDA {}, NVRTC {}",
        card.capability, driver.cuda, nvrtc.version
    );
    let unused = match driver.cards.iter().filter(|other| *other != card).count() {
        0 => String::new(),
        count => format!(", with {count} of {} cards left out as another model", driver.cards.len()),
    };
    Setup {
        device: Device { backend: Backend::Cuda, name: card.name.clone() },
        about: format!("{versions} in {}{unused}", toolkit.home.display()),
        identity: [versions, stamp(&driver.library), stamp(&toolkit.nvrtc), toolkit.header_stamp()]
            .join("\n"),
        cards: alike.map(|(name, _)| name).collect(),
        folders: toolkit.folders(),
        links,
    }
}
