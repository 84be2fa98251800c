//! conda's `@EXPLICIT` list: the address of each package.

use super::Files;
use crate::environment::Machine;
use crate::environment::archives::{Place, local_path};
use crate::environment::contents::{Contents, Format, Package};
use crate::{Error, Result};

const EXPORT: &str = "conda list --explicit --md5";

#[derive(Debug)]
pub(in crate::environment) struct List {
    addresses: Vec<String>,
}

/// What a package's address says of it.
pub(super) struct Archive<'a> {
    address: &'a str,
    pub platform: &'a str,
    pub name: &'a str,
    pub version: &'a str,
    pub build: &'a str,
    hash: &'a str,
}

impl<'a> Archive<'a> {
    pub fn parse(address: &'a str) -> Option<Self> {
        let (address, hash) = address.split_once('#').unwrap_or((address, ""));
        let mut steps = address.rsplit('/');
        let file = steps.next()?;
        let mut pieces = file.strip_suffix(".conda").or(file.strip_suffix(".tar.bz2"))?.rsplitn(3, '-');
        let (build, version, name) = (pieces.next()?, pieces.next()?, pieces.next()?);
        let hash = hash.trim_start_matches("sha256:");
        Some(Self { address, platform: steps.next()?, name, version, build, hash })
    }

    pub fn package(&self) -> Package {
        let version = self.version.replace("%21", "!").replace("%2B", "+");
        let identity = vec![self.build.to_owned(), self.hash.to_owned()];
        let places = local_path(self.address).map(Place::File).into_iter().collect();
        Package { places, ..Package::new(Format::Conda, self.name, &version, identity) }
    }
}

fn unusable(why: String) -> Error {
    Error::usage(why).hint(format!("`{EXPORT}` or `micromamba env export --explicit` prints the list"))
}

impl List {
    pub fn read(files: &mut Files, file: &str) -> Result<Self> {
        let text = files.required(file, &format!("{EXPORT} > {file}"))?;
        let lines = text.lines().map(str::trim).enumerate();
        let mut lines = lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
        if lines.next().is_none_or(|(_, line)| line != "@EXPLICIT") {
            return Err(unusable(format!("{file} does not start with @EXPLICIT")));
        }
        let mut addresses = Vec::new();
        for (index, line) in lines {
            if Archive::parse(line).is_none() {
                return Err(unusable(format!("{file}, line {}: this is not a package URL", index + 1)));
            }
            addresses.push(line.to_owned());
        }
        if addresses.is_empty() {
            return Err(unusable(format!("{file} names no package")));
        }
        Ok(Self { addresses })
    }

    /// The list to install from. A local file gets its hash, or the tool would reuse the one that it has cached.
    pub fn text(&self, machine: &Machine) -> String {
        let mut text = "@EXPLICIT\n".to_owned();
        for address in &self.addresses {
            let unhashed = Archive::parse(address).filter(|archive| archive.hash.is_empty());
            text += &match unhashed.and_then(|archive| machine.archives.get(archive.name)?.first()) {
                Some(hash) => format!("{address}#{hash}\n"),
                None => format!("{address}\n"),
            };
        }
        text
    }

    pub fn everywhere(&self) -> Contents {
        let archives = self.addresses.iter().filter_map(|address| Archive::parse(address));
        Contents { packages: archives.map(|archive| archive.package()).collect(), ..Contents::default() }
    }

    pub fn select(&self, machine: &Machine) -> Result<Contents> {
        let platform = machine.conda_platform();
        let mut contents = Contents::default();
        for archive in self.addresses.iter().filter_map(|address| Archive::parse(address)) {
            if archive.platform != "noarch" && archive.platform != platform {
                let Archive { name, platform: other, .. } = archive;
                return Err(unusable(format!(
                    "the list has {name} for {other}, and this machine is {platform}"
                )));
            }
            contents.packages.push(archive.package());
        }
        Ok(contents)
    }
}
