//! A requirements file in which every package is pinned.

use super::{Files, Lookup};
use crate::environment::Machine;
use crate::environment::archives::{Place, local_path, name_and_version};
use crate::environment::contents::{Contents, Format, Package};
use crate::environment::python::{Local, Markers, Requirement};
use crate::paths::{file_name, join, normalise};
use crate::{Error, Result};
use std::path::Path;

pub(in crate::environment) const COMPILE: &str =
    "`uv pip compile requirements.in --generate-hashes -o requirements.txt` pins every package";
const MOST_FILES: usize = 64;

#[derive(Debug, Default)]
pub(in crate::environment) struct List {
    /// What the installer gets, with includes followed and the project's own packages left out.
    pub lines: Vec<String>,
    /// The places to look for wheels. A path starts from the lock's folder.
    pub links: Vec<String>,
    /// The packages that it names by a path, which stay out of `lines`.
    pub archives: Vec<Archive>,
    pinned: Vec<Pinned>,
    locals: Vec<Local>,
    settings: Vec<String>,
    files: usize,
}

#[derive(Debug)]
pub(in crate::environment) struct Archive {
    pub name: String,
    /// Absolute, or from the lock's folder.
    pub path: String,
    /// What follows the path: a marker and hashes.
    pub rest: String,
}

#[derive(Debug)]
struct Pinned {
    package: Package,
    marker: String,
}

impl List {
    pub fn read(files: &mut Files, file: &str) -> Result<Self> {
        let mut list = Self::default();
        list.include(files, file)?;
        if list.pinned.is_empty() && list.locals.is_empty() {
            return Err(Error::usage(format!("{file} names no package")).hint(
                "list them there; for Python alone, declare the uv.lock of a project with no dependencies",
            ));
        }
        let folders = list.links.iter().filter_map(|link| local_path(link)).map(Place::Folder);
        let folders: Vec<Place> = folders.collect();
        for Pinned { package, .. } in &mut list.pinned {
            if package.places.is_empty() && package.version != Package::ANY_VERSION {
                package.places.clone_from(&folders);
            }
        }
        Ok(list)
    }

    fn include(&mut self, files: &mut Files, path: &str) -> Result<()> {
        self.files += 1;
        if self.files > MOST_FILES {
            return Err(Error::usage("the requirements files include each other in a cycle"));
        }
        let text = files.required(path, &format!("uv pip compile requirements.in -o {path}"))?;
        let folder = &path[..path.rfind('/').unwrap_or(0)];
        let mut whole = String::new();
        for (index, line) in text.lines().chain([""]).enumerate() {
            let is_comment = |at: &usize| line[..*at].chars().next_back().is_none_or(char::is_whitespace);
            let end = line.match_indices('#').map(|(at, _)| at).find(is_comment).unwrap_or(line.len());
            let line = line[..end].trim_end();
            whole += line.trim_end_matches('\\');
            if !line.ends_with('\\') {
                let added = self.add(files, folder, std::mem::take(&mut whole).trim());
                added.map_err(|error| error.about(format!("{}, line {}", file_name(path), index + 1)))?;
            }
        }
        Ok(())
    }

    fn add(&mut self, files: &mut Files, folder: &str, line: &str) -> Result<()> {
        let (option, value) = match line {
            "" => return Ok(()),
            _ if line.starts_with("--") => line.split_once(['=', ' ', '\t']).unwrap_or((line, "")),
            _ if line.starts_with('-') => line.split_at_checked(2).unwrap_or((line, "")),
            _ if line.starts_with('.') && !is_archive(line) => ("-e", line),
            _ => return self.pin(line),
        };
        let value = value.trim_start_matches('=').trim();
        let place = |path: &str| if path.starts_with('/') { path.to_owned() } else { join(folder, path) };
        match option {
            "-r" | "--requirement" => self.include(files, &place(value))?,
            // With every package pinned, a constraint has nothing to decide.
            "-c" | "--constraint" => {}
            "-e" | "--editable" if !value.contains("://") => {
                let path = value.trim_start_matches("file:").split(['[', ';']).next().unwrap_or_default();
                let path = normalise(Path::new(&place(path.trim()))).to_string_lossy().into_owned();
                let project = files.project(&path)?;
                let name = project.as_ref().and_then(|project| project.text_at("project.name"));
                let unnamed = format!("local-{}", self.locals.len());
                self.locals.push(Local::new(name.unwrap_or(&unnamed), &path, project.as_ref())?);
            }
            "-e" | "--editable" => return Err(unpinned(value)),
            "-f" | "--find-links" if value.contains("://") => self.links.push(value.to_owned()),
            "-f" | "--find-links" => self.links.push(place(value)),
            "--no-binary" | "--only-binary" => {
                self.settings.push(format!("{option} {value}"));
                self.lines.push(line.to_owned());
            }
            "-i" | "--index-url" | "--extra-index-url" | "--no-index" | "--trusted-host" | "--pre"
            | "--prefer-binary" | "--require-hashes" => self.lines.push(line.to_owned()),
            _ => return Err(Error::usage(format!("unknown option `{option}`")).hint("remove it")),
        }
        Ok(())
    }

    fn pin(&mut self, line: &str) -> Result<()> {
        let mut pieces = line.split("--hash");
        let written = pieces.next().unwrap_or_default().trim();
        let mut identity: Vec<String> =
            pieces.map(|hash| hash.trim_matches(['=', ' ', '\t']).to_owned()).collect();
        let (target, marker) = written.split_once(';').unwrap_or((written, ""));
        let named = match name_and_version(target.split('[').next().unwrap_or_default().trim()) {
            Some((name, _)) if !target.contains('@') => {
                format!("{name} @ {}; {marker}", target.split('[').next().unwrap_or_default().trim())
            }
            _ => written.to_owned(),
        };
        let requirement = Requirement::parse(&named).map_err(|error| error.hint(COMPILE))?;
        if let Some(path) = requirement.url.as_deref().and_then(local_path) {
            return self.pin_file(requirement, path, identity);
        }
        let version = match &requirement.url {
            None => requirement.pin().ok_or_else(|| unpinned(written))?,
            Some(url) => {
                let (address, fragment) = url.split_once('#').unwrap_or((url, ""));
                let revision = address.rsplit('@').next().unwrap_or_default();
                let is_commit = revision.len() == 40 && revision.bytes().all(|byte| byte.is_ascii_hexdigit());
                identity.extend(is_commit.then(|| revision.to_owned()));
                if identity.is_empty() && !fragment.contains("sha256=") {
                    return Err(unpinned(written));
                }
                identity.push(fragment.to_owned());
                Package::ANY_VERSION.to_owned()
            }
        };
        let package = Package::new(Format::Python, &requirement.name, &version, identity);
        self.pinned.push(Pinned { package, marker: requirement.marker });
        self.lines.push(line.to_owned());
        Ok(())
    }

    fn pin_file(&mut self, requirement: Requirement, path: String, hashes: Vec<String>) -> Result<()> {
        let Requirement { name, marker, url, .. } = requirement;
        let path = path.split('#').next().unwrap_or_default().to_owned();
        if !is_archive(&path) {
            return Err(Error::usage(format!("{path} is neither a wheel nor a source archive"))
                .hint("name a package's folder by a relative path, as in `-e ./lib`"));
        }
        let fragment =
            url.as_ref().and_then(|url| url.split_once("#sha256=")).map(|(_, hash)| format!("sha256:{hash}"));
        let mut identity: Vec<String> = hashes.into_iter().chain(fragment).collect();
        let mut rest = if marker.is_empty() { String::new() } else { format!(" ; {marker}") };
        rest.extend(identity.iter().map(|hash| format!(" --hash={hash}")));
        identity.push(file_name(&path).to_owned());
        let version = name_and_version(&path).map_or(Package::ANY_VERSION, |(_, version)| version);
        let package = Package::new(Format::Python, &name, version, identity);
        let package = Package { places: vec![Place::File(path.clone())], ..package };
        self.pinned.push(Pinned { package, marker });
        self.archives.push(Archive { name, path, rest });
        Ok(())
    }

    /// What it could install on any machine, with the markers that decide.
    pub fn everywhere(&self) -> Contents {
        let marked = |Pinned { package, marker }: &Pinned| {
            let mut package = package.clone();
            package.identity.push(marker.clone());
            package
        };
        let packages = self.pinned.iter().map(marked).collect();
        Contents {
            packages,
            locals: self.locals.clone(),
            settings: self.settings.clone(),
            turns_on_patch: false,
        }
    }

    pub fn select(&self, machine: &Machine) -> Result<Contents> {
        let markers = Markers::new(machine);
        let mut packages = Vec::new();
        for Pinned { package, marker } in &self.pinned {
            if markers.hold(marker)? {
                packages.push(package.clone());
            }
        }
        Ok(Contents { packages, turns_on_patch: markers.turns_on_patch(), ..self.everywhere() })
    }
}

fn is_archive(line: &str) -> bool {
    [".whl", ".tar.gz", ".zip"].iter().any(|ending| line.contains(ending))
}

fn unpinned(requirement: &str) -> Error {
    Error::usage(format!("`{requirement}` is not pinned to one version, hash or commit")).hint(COMPILE)
}
