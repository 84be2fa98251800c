//! A remote: a grow-only set of objects, receipts, seals and ledger entries, in a folder or a bucket.
//!
//! Every name holds the hash of its bytes, so two writers of one name write the same, and no conditional
//! write is needed. What is named goes before what names it, so a push that stops anywhere leaves it whole.

mod connect;
mod download;
mod history;
mod link;
mod settings;
mod transport;
mod upload;

pub(crate) use link::Link;
pub use link::Meter;
pub use upload::Shipment;

use crate::records::is_named_for;
use crate::{AtPath, Digest, Error, Kind, Node, Result, create_shared};
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use std::sync::Arc;

/// The size of a part. Anything up to it travels in one request.
const PART: u64 = 8 << 20;

const WRONG_REGION: &str =
    "the bucket is in another region; set AWS_REGION, and AWS_ENDPOINT_URL if you use it, to the bucket's";

pub struct Remote {
    url: String,
    files: Arc<dyn ObjectStore>,
    bucket: Option<Arc<object_store::aws::AmazonS3>>,
    /// The real path of a remote that is a folder.
    folder: Option<std::path::PathBuf>,
    prefix: Path,
    /// Taken out of every message.
    secrets: Vec<String>,
    runtime: tokio::runtime::Runtime,
}

fn fanned(folder: &str, name: &str) -> String {
    format!("{folder}/{}/{name}", &name[..2])
}

fn object_name(node: &Node) -> String {
    fanned(
        "objects",
        &format!("{}{}", node.digest.hex(), if node.kind == Kind::Executable { ".x" } else { "" }),
    )
}

/// A name does not say whether an object is a tree, so a tree is given as a file.
fn as_listed(node: &Node) -> Node {
    Node { kind: if node.is_tree() { Kind::File } else { node.kind }, ..*node }
}

/// Does `work` on each item, up to `width` at once.
async fn each<T, U, F: Future<Output = Result<U>>>(
    items: impl IntoIterator<Item = T>,
    width: usize,
    work: impl Fn(T) -> F,
) -> Result<Vec<U>> {
    stream::iter(items).map(work).buffer_unordered(width).try_collect().await
}

/// As [`each`], with fewer at once the larger they are, which bounds memory.
async fn each_object<F: Future<Output = Result<()>>>(nodes: &[Node], work: impl Fn(Node) -> F) -> Result<()> {
    for (sizes, width) in [(0..=PART / 16, 32), (PART / 16 + 1..=PART, 6), (PART + 1..=u64::MAX, 1)] {
        each(nodes.iter().copied().filter(|node| sizes.contains(&node.size)), width, &work).await?;
    }
    Ok(())
}

impl Remote {
    fn path(&self, name: &str) -> Path {
        self.prefix.parts().chain(name.split('/').map(Into::into)).collect()
    }

    /// Where a name lies, for a message.
    fn place(&self, name: &str) -> std::path::PathBuf {
        format!("{}/{name}", self.url.trim_end_matches('/')).into()
    }

    fn failure(&self, reason: impl ToString) -> Error {
        let reason = reason.to_string();
        if let Some((_, reason)) = reason.split_once(transport::LASTING) {
            return Error::Remote { url: self.url.clone(), reason: reason.to_owned() };
        }
        let known = [
            ("NoSuchBucket", "there is no such bucket; create it, or correct its name"),
            ("InvalidAccessKeyId", "it does not know the access key; check AWS_ACCESS_KEY_ID"),
            ("SignatureDoesNotMatch", "the secret key is wrong; check AWS_SECRET_ACCESS_KEY"),
            ("redirect without LOCATION", WRONG_REGION),
            ("AuthorizationHeaderMalformed", WRONG_REGION),
            ("ExpiredToken", "the keys have expired; get new ones"),
            (
                "AccessDenied",
                "access is denied; the keys need to list the bucket, to read, and for a push to write",
            ),
            ("error sending request", "it cannot be reached; check AWS_ENDPOINT_URL and the network"),
        ];
        let reason = match known.iter().find(|(code, _)| reason.contains(code)) {
            Some((_, meaning)) => (*meaning).to_owned(),
            None => self
                .secrets
                .iter()
                .filter(|secret| !secret.is_empty())
                .fold(reason, |reason, secret| reason.replace(secret, "***")),
        };
        Error::Remote { url: self.url.clone(), reason }
    }

    fn present<T>(&self, result: object_store::Result<T>) -> Result<Option<T>> {
        match result {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            other => other.map(Some).map_err(|error| self.failure(error)),
        }
    }

    async fn get(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let Some(found) = self.present(self.files.get(&self.path(name)).await)? else { return Ok(None) };
        if found.meta.size > 256 << 20 {
            return Err(Error::damaged(self.place(name), "it is larger than a record may be"));
        }
        Ok(Some(found.bytes().await.map_err(|error| self.failure(error))?.into()))
    }

    /// A record whose name ends in its hash.
    async fn record(&self, name: &str) -> Result<Vec<u8>> {
        match self.get(name).await? {
            Some(bytes) if is_named_for(name, &bytes) => Ok(bytes),
            Some(_) => Err(Error::damaged(self.place(name), "its contents do not match its hash")),
            None => Err(Error::damaged(self.place(name), "it is missing")),
        }
    }

    /// In a folder that a group shares, so that the next user can write beside `name`.
    fn make_room(&self, name: &str) -> Result<()> {
        let Some((root, (inside, _))) = self.folder.as_ref().zip(name.rsplit_once('/')) else {
            return Ok(());
        };
        let folder = root.join(inside);
        if folder.exists() {
            return Ok(());
        }
        create_shared(&folder).at("create", &folder)?;
        for above in folder.ancestors().skip(1).take_while(|above| above.starts_with(root)) {
            std::fs::File::open(above).and_then(|above| crate::sync_file(&above)).at("sync", above)?;
        }
        Ok(())
    }

    async fn put(&self, name: &str, bytes: Vec<u8>) -> Result<()> {
        self.make_room(name)?;
        self.files.put(&self.path(name), bytes.into()).await.map(drop).map_err(|error| self.failure(error))
    }

    /// The last step of each name under `folder`, with its size.
    async fn list(&self, folder: &str) -> Result<Vec<(String, u64)>> {
        let listed = self.files.list(Some(&self.path(folder)));
        let named =
            listed.map_ok(|file| (file.location.filename().unwrap_or_default().to_owned(), file.size));
        named.try_collect().await.map_err(|error| self.failure(error))
    }

    async fn objects(&self) -> Result<Vec<Node>> {
        let node = |(name, size): (String, u64)| {
            let (hex, kind) =
                name.strip_suffix(".x").map_or((&*name, Kind::File), |hex| (hex, Kind::Executable));
            Some(Node { kind, size, digest: Digest::from_hex(hex)? })
        };
        Ok(self.list("objects").await?.into_iter().filter_map(node).collect())
    }
}
