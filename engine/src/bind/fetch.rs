//! `url` and `git` sources, each fetched once.

use crate::plan::Location;
use crate::{Error, Result};
use pipe_store::{Access, AtPath, Guide, Node, StatCache, Store, remove};
use sha2::{Digest, Sha256};
use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

/// `None` where it has not been fetched, and this store may not be written.
pub(super) fn fetch(store: &Store, place: &Location, project: &Path) -> Result<Option<Node>> {
    let what = match place {
        Location::Url { sha256, .. } => format!("sha256 {sha256}"),
        Location::Git { rev, .. } => format!("git {rev}"),
        _ => return Ok(None),
    };
    let known = store.fetched(&what)?;
    if store.access() != Access::Write || known.map_or(Ok(false), |node| store.has_whole(&node))? {
        return Ok(known);
    }
    let scratch = store.temporary()?;
    fs::create_dir(&scratch).at("create", &scratch)?;
    let path = scratch.join("fetched");
    match place {
        Location::Url { url, sha256 } => download(url, sha256, &path)?,
        Location::Git { url, rev } => check_out(url, rev, project, &scratch.join("git"), &path)?,
        _ => {}
    }
    let scanned = store.scan(&path, &Closed, &StatCache::default())?;
    store.move_in(&scanned)?;
    store.put_fetched(&what, &scanned.node)?;
    remove(&scratch)?;
    Ok(Some(scanned.node))
}

/// What comes from elsewhere must not draw this machine's files in.
struct Closed;

impl Guide for Closed {
    fn follow(&self, _: &Path, inside: bool) -> Result<Option<PathBuf>, String> {
        if inside { Ok(None) } else { Err("this link leads out of the repository".to_owned()) }
    }
}

fn download(url: &str, expected: &str, path: &Path) -> Result<()> {
    let failed = |error: &dyn std::error::Error| {
        let causes: Vec<String> =
            std::iter::successors(Some(error), |error| error.source()).map(|e| e.to_string()).collect();
        Error::failure(format!("cannot fetch {url}: {}", causes.join(": ")))
    };
    let mut body: Box<dyn Read> = match url.split_once("://") {
        Some(("file", local)) => {
            Box::new(File::open(local).map_err(|error| Error::usage(failed(&error).to_string()))?)
        }
        Some(("http" | "https", _)) => {
            tracing::info!("fetching {url}");
            // It fails only if a provider is there already.
            #[allow(deprecated, reason = "the other provider needs CMake and a long build")]
            let _ = rustls::crypto::ring::default_provider().install_default();
            let client = reqwest::blocking::Client::builder().connect_timeout(Duration::from_secs(10));
            let response =
                client.timeout(Duration::from_secs(60)).build().and_then(|client| client.get(url).send());
            Box::new(
                response
                    .and_then(|response| response.error_for_status())
                    .map_err(|error| failed(&error.without_url()))?,
            )
        }
        _ => return Err(Error::usage(format!("`{url}` is not an http, https or file URL"))),
    };
    let (mut file, mut hasher, mut buffer) =
        (File::create_new(path).at("write", path)?, Sha256::new(), vec![0; 1 << 16]);
    while let count @ 1.. = body.read(&mut buffer).map_err(|error| failed(&error))? {
        hasher.update(&buffer[..count]);
        file.write_all(&buffer[..count]).at("write", path)?;
    }
    match hex::encode(hasher.finalize()) {
        found if found == expected => Ok(()),
        found => Err(Error::usage(format!("{url} has the sha256 {found}, not {expected}"))
            .hint("if this is the file that you mean, put its hash in the manifest")),
    }
}

fn check_out(url: &str, rev: &str, project: &Path, repository: &Path, tree: &Path) -> Result<()> {
    let git = |arguments: &[&str]| {
        let mut command = Command::new("git");
        command
            .current_dir(project)
            .env("GIT_TERMINAL_PROMPT", "0")
            .env("GIT_INDEX_FILE", repository.join("index"));
        command
            .env("GIT_DIR", repository)
            .env("GIT_WORK_TREE", tree)
            .args(["-c", "core.symlinks=true"])
            .args(arguments);
        let output = command
            .output()
            .map_err(|error| Error::failure(format!("cannot run git: {error}")).hint("install git"))?;
        let said = String::from_utf8_lossy(&output.stderr);
        if output.status.success() {
            Ok(())
        } else {
            Err(Error::failure(format!("cannot fetch {url}: {}", said.trim())))
        }
    };
    tracing::info!("fetching {url}");
    let (info, url) = (repository.join("info"), if url.is_empty() { "." } else { url });
    fs::create_dir_all(&info).and_then(|()| fs::create_dir(tree)).at("create", tree)?;
    // The bytes of the commit, whatever this machine's settings would make of them.
    fs::write(info.join("attributes"), "* -text -eol -filter -ident -working-tree-encoding\n")
        .at("write in", &info)?;
    git(&[
        "init",
        "--quiet",
        "--template=",
        if rev.len() == 64 { "--object-format=sha256" } else { "--quiet" },
    ])?;
    // Not every server gives a commit by its id.
    git(&["fetch", "--quiet", "--depth=1", "--", url, rev])
        .or_else(|_| git(&["fetch", "--quiet", "--", url, "+refs/*:refs/fetched/*"]))?;
    git(&["read-tree", rev]).map_err(|_| Error::usage(format!("{url} has no commit {rev}")))?;
    git(&["checkout-index", "--all", &format!("--prefix={}/", tree.display())])
}
