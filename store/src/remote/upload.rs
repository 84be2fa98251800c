//! Pushing. Nothing damaged leaves the store, and a large object goes on from where it stopped.

use super::link::receipt_name;
use super::{Link, Meter, PART, Remote, as_listed, each, each_object, object_name};
use crate::{AtPath, Digest, Key, Node, ReceiptId, Result, SealId, Store, Tally};
use foldhash::HashSet;
use futures_util::{StreamExt, stream};
use object_store::ObjectStoreExt;
use object_store::multipart::{MultipartStore, PartId};
use std::cell::Cell;
use std::io::{Read, Write};
use std::os::unix::fs::FileExt;

/// S3 takes at most this many parts of one object.
const MAX_PARTS: u64 = 10_000;
/// Up to this many objects are asked after one by one. For more, the remote is listed.
const FEW: usize = 256;

/// What to push, beside the ledger. The objects must cover all that the receipts and seals name, less the withheld.
#[derive(Default)]
pub struct Shipment {
    pub objects: HashSet<Node>,
    pub withheld: HashSet<Node>,
    pub receipts: Vec<(Key, ReceiptId)>,
    pub seals: Vec<SealId>,
}

impl Store {
    /// Sends what the remote lacks, and leaves in `shipment` the receipts and seals that were sent.
    pub fn push(&self, remote: Remote, shipment: &mut Shipment, meter: Meter) -> Result<Tally> {
        let mut looker = Store::open(&self.root, crate::Access::Read)?;
        looker.attach(remote)?;
        let link = looker.link.as_ref().expect("it was just attached");
        shipment.receipts.retain(|pair| !link.receipts.contains(pair));
        shipment.seals.retain(|id| !link.lists("seals", &id.hex()));
        link.remote.runtime.block_on(self.send(link, shipment, meter))
    }

    async fn send(&self, link: &Link, shipment: &Shipment, meter: Meter<'_>) -> Result<Tally> {
        let (remote, ledger) = (&link.remote, self.ledger()?);
        let mut lines: Vec<_> = ledger.lines().filter(|(id, _)| !link.lists("ledgers", &id.hex())).collect();
        lines.sort_by_cached_key(|(id, _)| ledger.chain(Some(*id)).count());
        for (id, line) in lines {
            remote.put(&format!("ledgers/{}", id.hex()), line.to_bytes()).await?;
        }

        let wanted = remote.lacking(shipment.objects.iter().map(as_listed).collect()).await?;
        let (total, moved) = (wanted.iter().map(|node| node.size).sum(), Cell::new(0));
        let sent = |bytes| meter(moved.replace(moved.get() + bytes) + bytes, total);
        each_object(&wanted, |node| remote.upload(self, node, &sent)).await?;

        let withheld = shipment
            .withheld
            .iter()
            .map(|node| node.digest.hex().to_string())
            .filter(|name| !link.lists("withheld", name));
        each(withheld, 32, |name| async move { remote.put(&format!("withheld/{name}"), Vec::new()).await })
            .await?;
        let records = async |folder: &str, names: Vec<String>| {
            let new = names.iter().filter(|name| !link.lists(folder, name));
            each(new, 32, |name| async move {
                remote.put(&format!("{folder}/{name}"), self.record_bytes(folder, name)?).await
            })
            .await
        };
        records("holdouts", self.names(&["holdouts"])?).await?;
        each(&shipment.receipts, 32, |&(key, id)| async move {
            remote.put(&receipt_name(key, id), self.receipt_bytes(key, id)?).await
        })
        .await?;
        records("seals", shipment.seals.iter().map(|id| id.hex().to_string()).collect()).await?;
        records("signatures", self.names(&["signatures"])?).await?;
        self.send_history(remote).await?;
        Ok(Tally { files: wanted.len() as u64, bytes: total })
    }
}

impl Remote {
    /// Those that are absent, or of another size.
    async fn lacking(&self, mut nodes: HashSet<Node>) -> Result<Vec<Node>> {
        let ask = async |node: Node| {
            let found = self.present(self.files.head(&self.path(&object_name(&node))).await)?;
            Ok(found.map(|found| Node { size: found.size, ..node }))
        };
        let there = match nodes.len() {
            ..=FEW => each(nodes.iter().copied(), 32, &ask).await?.into_iter().flatten().collect(),
            _ => self.objects().await?,
        };
        for node in &there {
            nodes.remove(node);
        }
        Ok(nodes.into_iter().collect())
    }

    async fn upload(&self, store: &Store, node: Node, sent: &dyn Fn(u64)) -> Result<()> {
        let name = object_name(&node);
        if node.size <= PART {
            return self.put(&name, store.read(&node)?).await.map(|()| sent(node.size));
        }
        store.rehash(&node)?;
        let (file, path, step) =
            (store.open_object(&node)?, self.path(&name), PART.max(node.size.div_ceil(MAX_PARTS)));
        let part = |index: u64| {
            let mut bytes = vec![0; step.min(node.size - index * step) as usize];
            file.read_exact_at(&mut bytes, index * step).at("read", &store.object_path(&node)).map(|()| bytes)
        };
        let (count, failed) = (node.size.div_ceil(step), |error| self.failure(error));
        let Some(bucket) = &self.bucket else {
            self.make_room(&name)?;
            let mut upload = self.files.put_multipart(&path).await.map_err(failed)?;
            for index in 0..count {
                upload.put_part(part(index)?.into()).await.map_err(failed)?;
                sent(step.min(node.size - index * step));
            }
            return upload.complete().await.map(drop).map_err(failed);
        };

        // The journal holds the upload's id, then the id of each part that has arrived, one a line.
        let (journal, mut notes) =
            store.transfer_file(&Digest::of(self.place(&name).as_os_str().as_encoded_bytes()).hex())?;
        let mut text = String::new();
        let _ = notes.read_to_string(&mut text);
        let mut ids: Vec<String> =
            text.split_inclusive('\n').filter_map(|line| Some(line.strip_suffix('\n')?.to_owned())).collect();
        let resumed = !ids.is_empty();
        notes.set_len(ids.iter().map(|id| id.len() as u64 + 1).sum()).at("write", &journal)?;
        let finish = async {
            if ids.is_empty() {
                ids.push(bucket.create_multipart(&path).await?);
                let _ = writeln!(notes, "{}", ids[0]);
            }
            let (upload, done) = (ids[0].clone(), ids.len() as u64 - 1);
            sent(node.size.min(done * step));
            let put = async |index: u64| {
                let bytes = part(index)
                    .map_err(|error| object_store::Error::Generic { store: "local", source: error.into() })?;
                let size = bytes.len() as u64;
                bucket.put_part(&path, &upload, index as usize, bytes.into()).await.inspect(|_| sent(size))
            };
            let mut parts = stream::iter(done..count).map(&put).buffered(4);
            while let Some(id) = parts.next().await.transpose()? {
                let _ = notes.write_all(format!("{}\n", id.content_id).as_bytes());
                ids.push(id.content_id);
            }
            let parts = ids.drain(1..).map(|content_id| PartId { content_id }).collect();
            bucket.complete_multipart(&path, &upload, parts).await
        };
        match finish.await {
            Ok(_) => crate::remove(&journal),
            // The bucket has dropped the upload since.
            Err(error)
                if resumed
                    && ["NoSuchUpload", "InvalidPart", "not found"]
                        .iter()
                        .any(|sign| error.to_string().contains(sign)) =>
            {
                crate::remove(&journal)?;
                Box::pin(self.upload(store, node, &|_| {})).await
            }
            Err(error) => Err(failed(error)),
        }
    }
}
