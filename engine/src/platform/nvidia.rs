//! Asking NVIDIA's driver and compiler what they are. Either may hang or crash, so only a child does this.

use libloading::Library;
use serde::{Deserialize, Serialize};
use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// Where WSL2 shows the Windows driver's libraries and programs.
pub(crate) const WSL: &str = "/usr/lib/wsl/lib";

/// A release of CUDA, or a card's compute capability.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Version(pub i32, pub i32);

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Card {
    pub name: String,
    pub capability: Version,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Driver {
    pub library: PathBuf,
    /// The newest CUDA that it can run.
    pub cuda: Version,
    /// In the order of `CUDA_VISIBLE_DEVICES`.
    pub cards: Vec<Card>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum DriverFault {
    /// With the loader's reason.
    Missing(String),
    /// A call failed with this `CUresult`, and its name.
    Status(i32, String),
    Broken(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Nvrtc {
    pub version: Version,
    /// The compute capabilities that it compiles for.
    pub targets: Vec<Version>,
}

fn describe(error: libloading::Error) -> String {
    std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string)
}

fn load(path: &Path) -> Result<Library, String> {
    // SAFETY: the initialisers are NVIDIA's, and this process exists only to meet them.
    unsafe { Library::new(path.as_os_str()) }.map_err(describe)
}

/// Calls a function of `$library`, and gives its status. The argument types must be those of NVIDIA's header.
macro_rules! call {
    ($library:expr, $name:literal, $($argument:expr => $kind:ty),*) => {
        $library
            .get::<unsafe extern "C" fn($($kind),*) -> c_int>($name)
            .map(|function| function($($argument),*))
            .map_err(describe)
    };
}

/// The file that the loader took `library` from.
fn file_of(library: &Library) -> Option<PathBuf> {
    // SAFETY: zeroes are a valid `Dl_info`, and its name lives as long as the library.
    unsafe {
        let address = *library.get::<*const c_void>("cuInit").ok()?;
        let mut info: libc::Dl_info = std::mem::zeroed();
        let name = (libc::dladdr(address, &raw mut info) != 0).then(|| CStr::from_ptr(info.dli_fname))?;
        Path::new(OsStr::from_bytes(name.to_bytes())).canonicalize().ok()
    }
}

pub(crate) fn driver() -> Result<Driver, DriverFault> {
    // A toolkit's `libcuda.so` may be a stub to link against. The driver's own has the number.
    const NAME: &str = "libcuda.so.1";
    let in_wsl = |why| {
        // The driver opens this by its bare name, which the loader then knows.
        std::mem::forget(load(&Path::new(WSL).join("libdxcore.so")));
        load(&Path::new(WSL).join(NAME)).map_err(|_| DriverFault::Missing(why))
    };
    let library = load(Path::new(NAME)).or_else(in_wsl)?;
    // The driver starts threads, so it must stay loaded.
    let library: &Library = Box::leak(Box::new(library));
    let check = |status: Result<c_int, String>| match status.map_err(DriverFault::Broken)? {
        0 => Ok(()),
        code => {
            let mut name: *const c_char = std::ptr::null();
            // SAFETY: the driver leaves `name` null, or points it at a static string.
            let name = unsafe {
                let _ = call!(library, "cuGetErrorName", code => c_int, &raw mut name => *mut *const c_char);
                (!name.is_null()).then(|| CStr::from_ptr(name).to_string_lossy().into_owned())
            };
            Err(DriverFault::Status(code, name.unwrap_or_else(|| format!("error {code}"))))
        }
    };
    let (mut version, mut count, mut cards) = (0, 0, Vec::new());
    // SAFETY: each pointer is to a live value of the type that cuda.h gives, and `name` keeps its last zero.
    unsafe {
        check(call!(library, "cuInit", 0 => u32))?;
        check(call!(library, "cuDriverGetVersion", &raw mut version => *mut c_int))?;
        check(call!(library, "cuDeviceGetCount", &raw mut count => *mut c_int))?;
        for ordinal in 0..count {
            const CAPABILITY: [c_int; 2] = [75, 76];
            let (mut card, mut name, mut capability) = (0, [0; 256], [0; 2]);
            check(call!(library, "cuDeviceGet", &raw mut card => *mut c_int, ordinal => c_int))?;
            let text = name.as_mut_ptr();
            check(call!(library, "cuDeviceGetName", text => *mut c_char, 255 => c_int, card => c_int))?;
            for (value, which) in capability.iter_mut().zip(CAPABILITY) {
                check(
                    call!(library, "cuDeviceGetAttribute", value => *mut c_int, which => c_int, card => c_int),
                )?;
            }
            let name = CStr::from_ptr(text).to_string_lossy().into_owned();
            cards.push(Card { name, capability: Version(capability[0], capability[1]) });
        }
    }
    let library = file_of(library).ok_or_else(|| DriverFault::Broken("its file cannot be found".into()))?;
    Ok(Driver { library, cuda: Version(version / 1000, version % 1000 / 10), cards })
}

pub(crate) fn nvrtc(path: &Path) -> Result<Nvrtc, String> {
    let library = load(path)?;
    let check = |status: Result<c_int, String>| match status? {
        0 => Ok(()),
        code => Err(format!("it answers with error {code}")),
    };
    let (mut major, mut minor, mut count) = (0, 0, 0);
    // SAFETY: each pointer is to a live integer, and `targets` has the length that NVRTC asked for.
    let targets = unsafe {
        check(call!(library, "nvrtcVersion", &raw mut major => *mut c_int, &raw mut minor => *mut c_int))?;
        check(call!(library, "nvrtcGetNumSupportedArchs", &raw mut count => *mut c_int))?;
        let mut targets = vec![0; usize::try_from(count).unwrap_or_default()];
        check(call!(library, "nvrtcGetSupportedArchs", targets.as_mut_ptr() => *mut c_int))?;
        targets
    };
    let targets = targets.into_iter().map(|target| Version(target / 10, target % 10)).collect();
    Ok(Nvrtc { version: Version(major, minor), targets })
}
