//! conda's `@EXPLICIT` list: the address of each package.

use super::Files;
use crate::environment::Machine;
use crate::environment::contents::{Contents, Format, Package};
use crate::{Error, Result};

const EXPORT: &str = "conda list --explicit --md5";

#[derive(Debug)]
pub(in crate::environment) struct List {
    pub addresses: Vec<String>,
}

/// What a package's address says of it.
pub(super) struct Archive<'a> {
    platform: &'a str,
    pub name: &'a str,
    pub version: &'a str,
    build: &'a str,
    hash: &'a str,
}

impl<'a> Archive<'a> {
    pub fn parse(address: &'a str) -> Option<Self> {
        let (address, hash) = address.split_once('#').unwrap_or((address, ""));
        let mut steps = address.rsplit('/');
        let file = steps.next()?;
        let mut pieces = file.strip_suffix(".conda").or(file.strip_suffix(".tar.bz2"))?.rsplitn(3, '-');
        let (build, version, name) = (pieces.next()?, pieces.next()?, pieces.next()?);
        Some(Self { platform: steps.next()?, name, version, build, hash: hash.trim_start_matches("sha256:") })
    }

    pub fn package(&self) -> Package {
        let version = self.version.replace("%21", "!").replace("%2B", "+");
        Package::new(Format::Conda, self.name, &version, vec![self.build.to_owned(), self.hash.to_owned()])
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
                return Err(unusable(format!("{file}, line {}: this is no package's address", index + 1)));
            }
            addresses.push(line.to_owned());
        }
        Ok(Self { addresses })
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
