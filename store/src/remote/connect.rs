//! Opening a folder or a bucket.

use super::transport::{Connector, Heard};
use super::{Remote, settings};
use crate::{AtPath, Error, Result, create_shared};
use object_store::ObjectStore;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::local::LocalFileSystem;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

const FORMAT: &str = "pipe remote 1\n";
/// The longest wait for a remote's first answer.
const PATIENCE: Duration = Duration::from_secs(8);

impl Remote {
    /// `url` is a folder or `s3://BUCKET/PREFIX`. With `create`, one that is not yet a remote becomes one.
    pub fn connect(url: &str, create: bool) -> Result<Self> {
        match url.split_once("://") {
            Some(("s3", place)) => Self::open_bucket(url, place, create),
            None | Some(("file", _)) => Self::open_folder(url, create),
            Some((scheme, _)) => {
                Err(Error::unusable("--remote", format!("a remote is a folder or s3://, not {scheme}://")))
            }
        }
    }

    fn new(url: &str, files: Arc<dyn ObjectStore>, prefix: &str) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let prefix = object_store::path::Path::parse(prefix);
        Ok(Self {
            url: url.to_owned(),
            files,
            bucket: None,
            folder: None,
            prefix: prefix.map_err(|error| Error::unusable(url, error.to_string()))?,
            secrets: Vec::new(),
            runtime: runtime.at("connect to", Path::new(url))?,
        })
    }

    fn open_folder(url: &str, create: bool) -> Result<Self> {
        let folder = Path::new(url.strip_prefix("file://").unwrap_or(url));
        if create {
            create_shared(folder).at("create", folder)?;
        }
        let absent = |_| Error::Remote {
            url: url.to_owned(),
            reason: "there is no such folder; `pipe push` makes it".into(),
        };
        let files = LocalFileSystem::new_with_prefix(folder).map_err(absent)?.with_fsync(true);
        let folder = Some(folder.canonicalize().at("find", folder)?);
        let remote = Self { folder, ..Self::new(url, Arc::new(files), "")? };
        remote.await_greeting(create, &Heard::default()).map(|()| remote)
    }

    fn open_bucket(url: &str, place: &str, create: bool) -> Result<Self> {
        let (name, prefix) = place.split_once('/').unwrap_or((place, ""));
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c)) {
            let reason =
                "expected s3://BUCKET/PREFIX, with keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY";
            // What stands where the bucket should may be a key.
            return Err(Error::unusable("--remote", reason));
        }
        let settings = settings::read().map_err(|reason| Error::unusable(url, reason))?;
        let (secrets, heard) = (settings.secrets(), Arc::new(Heard::default()));
        let connector = Connector { authorities: settings.authorities, heard: heard.clone() };
        let builder = settings.builder.with_bucket_name(name).with_http_connector(connector);
        let open = |builder: AmazonS3Builder| {
            let bucket: Arc<AmazonS3> =
                Arc::new(builder.build().map_err(|error| Error::unusable(url, error.to_string()))?);
            let (files, secrets) = (bucket.clone(), secrets.clone());
            let remote = Self { bucket: Some(bucket), secrets, ..Self::new(url, files, prefix)? };
            remote.await_greeting(create, &heard).map(|()| remote)
        };
        // A server that is asked in the wrong region names the right one.
        open(builder.clone()).or_else(|error| match heard.region() {
            Some(region) => open(builder.with_region(region)),
            None => Err(error),
        })
    }

    fn await_greeting(&self, create: bool, heard: &Heard) -> Result<()> {
        self.runtime.block_on(async {
            let mut greeting = std::pin::pin!(self.greet(create));
            match tokio::time::timeout(PATIENCE, &mut greeting).await {
                Ok(greeted) => greeted,
                Err(_) if heard.has_throttled() => greeting.await,
                Err(_) => {
                    Err(self.failure("it does not respond; check AWS_ENDPOINT_URL, the keys and the network"))
                }
            }
        })
    }

    async fn greet(&self, create: bool) -> Result<()> {
        match self.get("format").await? {
            Some(found) if found == FORMAT.as_bytes() => Ok(()),
            Some(found) if found.starts_with(b"pipe remote ") => {
                Err(Error::unusable(&self.url, "this remote has a newer format than 1; upgrade pipe"))
            }
            Some(_) => Err(Error::unusable(
                &self.url,
                "it is a store or holds other files; choose an empty folder or prefix",
            )),
            None if create => self.put("format", FORMAT.into()).await,
            // A missing bucket and a missing file look alike until the bucket is listed.
            None => self.list("seals").await.map(drop),
        }
    }
}
