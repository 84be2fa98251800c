//! Bundles: one tar with a seal and what it names.
//!
//! The members are `format`, then `objects/`, `receipts/`, `ledger/`, `seals/` and `signatures/`, each
//! named by its hash, then `end`, which holds the hash of all the names. No member's name is ever used
//! as a path: it is parsed to a digest, and the bytes are hashed as they arrive.

use super::{Archive, Checker, Depth, Seal};
use crate::ledger::LedgerIndex;
use crate::{Error, Project, Result, draft};
use foldhash::HashSet;
use itertools::Itertools;
use pipe_store::{Access, Act, AtPath, Digest, Key, Kind, Ledger, Line, Node, ReceiptId, SealId, Store};
use std::fs::File;
use std::io::{BufReader, BufWriter, Read};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

const FORMATS: [&str; 2] = ["pipe bundle 1 whole\n", "pipe bundle 1 thin\n"];
/// The largest member that is read into memory.
const RECORD: u64 = 256 << 20;

#[derive(Clone, Copy, Debug, Default)]
pub struct Export {
    /// Only the records and gate inputs.
    pub thin: bool,
    pub logs: bool,
    pub with_holdout: bool,
}

fn object_name(node: &Node) -> String {
    format!("objects/{}{}", node.digest.hex(), if node.kind == Kind::Executable { ".x" } else { "" })
}

/// Writes the bundle under another name first, so that `path` is whole or absent.
pub(super) fn pack(
    project: &Project,
    seal: &Seal,
    path: &Path,
    options: &Export,
    replace: bool,
) -> Result<()> {
    if seal.thin && !options.thin {
        return Err(Error::usage("only this seal's records are here").hint("export it with `--thin`"));
    }
    let depth = if options.thin { Depth::Records } else { Depth::Whole };
    let (withheld, contents) = (Checker::new(project).check(seal, depth)?.withheld, seal.contents()?);
    let optional = contents.logs.iter().filter(|_| options.logs).chain(&contents.package_lists);
    let optional = optional.filter(|node| seal.store.open_object(node).is_ok());
    let objects =
        contents.records.iter().chain(contents.bulk.iter().filter(|_| !options.thin)).chain(optional);
    let objects = objects
        .filter(|node| !withheld.contains(node) && (options.with_holdout || !contents.held.contains(node)));

    let file = draft::begin(path)?;
    let (mut tar, mut names) = (tar::Builder::new(BufWriter::new(file.as_file())), String::new());
    let mut add = |name: String, size: u64, bytes: &mut dyn Read| {
        let mut header = tar::Header::new_ustar();
        header.set_size(size);
        header.set_mode(if name.ends_with(".x") { 0o555 } else { 0o444 });
        header.set_mtime(0);
        names += &format!("{name}\n");
        tar.append_data(&mut header, &name, bytes).at("write", path)
    };
    let format = FORMATS[usize::from(options.thin)];
    add("format".to_owned(), format.len() as u64, &mut format.as_bytes())?;
    for (name, node) in objects.map(|node| (object_name(node), node)).sorted().dedup_by(|a, b| a.0 == b.0) {
        add(name, node.size, &mut seal.store.open_object(node)?)?;
    }
    let mut records = Vec::new();
    for (key, id) in seal.record.receipts.iter().unique() {
        records.push((format!("receipts/{key}/{id}"), seal.store.receipt_bytes(*key, *id)?));
    }
    // A retraction that came after the seal travels with it, and so does the freeze that it retracts.
    let (ledger, mut heads) = (&seal.index.ledger, seal.entries().collect_vec());
    heads
        .extend(ledger.lines().filter(|(_, line)| matches!(line.act, Act::Retract { .. })).map(|(id, _)| id));
    let retracted = seal.index.retracted_definitions().chain(seal.record.definition);
    heads.extend(
        retracted.filter_map(|definition| seal.index.whole().claims(definition)).map(|(entry, _)| entry),
    );
    // An entry that gives a definition of format 1 its claims is sound only beside that definition's freeze.
    for (_, line) in ledger.lines() {
        if let Act::Freeze { definition, claims: Some(_), stages: None } = line.act {
            heads.extend(seal.index.whole().freezes(definition));
        }
    }
    let mut entries = HashSet::default();
    for head in heads {
        ledger.chain(Some(head)).take_while(|entry| entries.insert(*entry)).for_each(drop);
    }
    let lines = ledger.lines().filter(|(id, _)| entries.contains(id));
    records.extend(lines.map(|(id, line)| (format!("ledger/{}", id.hex()), line.to_bytes())).sorted());
    records.push((format!("seals/{}", seal.id), seal.bytes.clone()));
    records.extend(
        seal.store
            .signatures(seal.id)?
            .into_iter()
            .map(|pem| (format!("signatures/{}", Digest::of(&pem).hex()), pem)),
    );
    records.into_iter().try_for_each(|(name, bytes)| add(name, bytes.len() as u64, &mut &bytes[..]))?;

    let (end, mut header) = (Digest::of(names.as_bytes()).to_string(), tar::Header::new_ustar());
    header.set_size(end.len() as u64);
    header.set_mode(0o444);
    header.set_mtime(0);
    let finished = tar.append_data(&mut header, "end", end.as_bytes()).and_then(|()| tar.into_inner());
    finished.and_then(|writer| writer.into_inner().map_err(|error| error.into_error())).at("write", path)?;
    draft::publish(file, path, replace)
}

/// Opens bundles in one scratch store, which goes when their seals do. They learn of the retractions in `local`.
pub(crate) fn unpack(paths: &[PathBuf], local: Option<&Ledger>) -> Result<Vec<Seal>> {
    let temporary = std::env::temp_dir();
    let scratch = pipe_store::temporary_folder(&temporary, "pipe-bundle").at("write in", &temporary)?;
    let store = Store::open(scratch.path(), Access::Write)?;
    let received: Vec<Received> = paths.iter().map(|path| receive(&store, path)).try_collect()?;
    let mut ledger = store.ledger()?;
    local.into_iter().for_each(|local| ledger.extend(local));
    let archive = Archive::with_index(Arc::new(store), Rc::new(LedgerIndex::new(ledger)), Some(scratch));
    let mut seals = Vec::new();
    for (path, Received { id, thin, receipts }) in paths.iter().zip(received) {
        let mut seal = archive.seal(id).map_err(|error| error.about(path.display()))?;
        if receipts != seal.record.receipts.iter().copied().collect() {
            let error = pipe_store::Error::damaged(path, "it holds other receipts than its seal names");
            return Err(Error::from(error).hint("get the bundle again"));
        }
        seal.thin = thin;
        seals.push(seal);
    }
    Ok(seals)
}

struct Received {
    id: SealId,
    thin: bool,
    receipts: HashSet<(Key, ReceiptId)>,
}

fn receive(store: &Store, path: &Path) -> Result<Received> {
    let file = File::open(path)
        .map_err(|error| Error::usage(format!("cannot read the bundle {}: {error}", path.display())))?;
    let mut receipts = HashSet::default();
    let damaged = |why: &dyn std::fmt::Display| {
        Error::from(pipe_store::Error::damaged(path, why)).hint("get the bundle again")
    };
    let length = file.metadata().at("read", path)?.len();
    let (mut tar, mut names, mut thin, mut ended) =
        (tar::Archive::new(BufReader::new(file)), String::new(), None, false);
    let (mut seals, mut lines, mut signatures) = (Vec::new(), Vec::new(), Vec::new());
    // Raw, so that no extension header can make a member longer than the file, or be read into memory.
    for member in tar.entries().map_err(|error| damaged(&error))?.raw(true) {
        let mut member = member.map_err(|_| damaged(&"it is cut short, or is not a tar"))?;
        let (name, size, kind) = (
            String::from_utf8_lossy(&member.path_bytes()).into_owned(),
            member.size(),
            member.header().entry_type(),
        );
        let steps: Vec<&str> = name.split('/').collect();
        let stray =
            || damaged(&format_args!("the member `{}` does not belong in a bundle", name.escape_debug()));
        if !kind.is_file() || ended || thin.is_none() != (name == "format") {
            return Err(stray());
        } else if member.raw_file_position().saturating_add(size) > length
            || size > RECORD && steps[0] != "objects"
        {
            return Err(damaged(&format_args!(
                "it is cut short, or `{}` is larger than it may be",
                name.escape_debug()
            )));
        }
        let mut bytes = Vec::new();
        if steps[0] != "objects" {
            member.read_to_end(&mut bytes).at("read", path)?;
        }
        let is_named = |hex: &str| *Digest::of(&bytes).hex() == *hex;
        match steps[..] {
            ["format"] => match FORMATS.iter().position(|format| format.as_bytes() == bytes) {
                Some(known) => thin = Some(known == 1),
                None if bytes
                    .strip_prefix(b"pipe bundle ")
                    .and_then(|rest| rest.first())
                    .is_some_and(|n| (b'2'..=b'9').contains(n)) =>
                {
                    return Err(Error::usage(format!("{} has a newer format than 1", path.display()))
                        .hint("upgrade pipe"));
                }
                None => return Err(stray()),
            },
            ["objects", object] => {
                let (hex, kind) =
                    object.strip_suffix(".x").map_or((object, Kind::File), |hex| (hex, Kind::Executable));
                store.receive(
                    &Node { kind, size, digest: Digest::from_hex(hex).ok_or_else(stray)? },
                    &mut member,
                    &path.join(&name),
                )?;
            }
            ["receipts", key, id] if ReceiptId::from_hex(id).is_some() && is_named(id) => {
                let key = Key::from_hex(key).ok_or_else(stray)?;
                receipts.insert((key, store.add_receipt(key, &bytes, false)?));
            }
            ["ledger", _] => lines.push(Line::from_bytes(&bytes, &path.join(&name))?),
            ["seals", id] if is_named(id) => seals.push(bytes),
            ["signatures", hash] if is_named(hash) => signatures.push(bytes),
            ["end"] if bytes == Digest::of(names.as_bytes()).to_string().as_bytes() => ended = true,
            ["end"] => return Err(damaged(&"members have been added, dropped or moved")),
            ["receipts" | "seals" | "signatures", ..] => {
                return Err(damaged(&format_args!("`{}` does not match its name", name.escape_debug())));
            }
            _ => return Err(stray()),
        }
        names += &format!("{name}\n");
    }
    let ([seal], Some(thin), true) = (&seals[..], thin, ended) else {
        return Err(damaged(&"it is cut short, or is not a bundle"));
    };
    store.adopt_lines(lines, path)?;
    let id = store.put_seal(seal)?;
    signatures.iter().try_for_each(|pem| store.put_signature(id, pem).map(drop))?;
    Ok(Received { id, thin, receipts })
}
