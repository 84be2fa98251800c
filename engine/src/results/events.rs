//! The scalars in TensorBoard's event files.
//!
//! A file is records: a length, its checksum, an `Event` in Protocol Buffers, and its checksum. The scalars of
//! one step make one row. Those of a file in a subfolder are named `FOLDER/TAG`.

use super::curves::{Cell, Visit};
use crate::Result;
use crate::paths::{file_name, join};
use itertools::Itertools;
use pipe_store::AtPath;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::PathBuf;

const CHECKSUM: crc::Crc<u32, crc::Table<16>> = crc::Crc::<u32, crc::Table<16>>::new(&crc::CRC_32_ISCSI);

pub(crate) fn is_event_file(path: &str) -> bool {
    file_name(path).contains("tfevents")
}

/// A field of a message.
enum Field<'a> {
    Integer(u64),
    /// Of a fixed length or a stated one. So a lone float reads the same whether or not it is packed.
    Bytes(&'a [u8]),
}

fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let length = bytes.iter().take(10).position(|byte| *byte < 0x80)? + 1;
    Some(bytes.split_off(..length)?.iter().rev().fold(0, |number, byte| number << 7 | u64::from(byte & 0x7f)))
}

/// Each field after its number, as far as they can be read.
fn fields(mut message: &[u8]) -> impl Iterator<Item = (u64, Field<'_>)> {
    std::iter::from_fn(move || {
        let tag = varint(&mut message)?;
        let length = match tag & 7 {
            0 => return Some((tag >> 3, Field::Integer(varint(&mut message)?))),
            1 => 8,
            2 => usize::try_from(varint(&mut message)?).ok()?,
            5 => 4,
            _ => return None,
        };
        Some((tag >> 3, Field::Bytes(message.split_off(..length)?)))
    })
}

fn all_bytes(message: &[u8], number: u64) -> impl Iterator<Item = &[u8]> {
    fields(message).filter_map(move |field| match field {
        (found, Field::Bytes(bytes)) if found == number => Some(bytes),
        _ => None,
    })
}

fn integer(message: &[u8], number: u64) -> Option<u64> {
    fields(message).find_map(|field| match field {
        (found, Field::Integer(value)) if found == number => Some(value),
        _ => None,
    })
}

// The numbers in TensorFlow's event.proto, summary.proto, tensor.proto and types.proto.
const EVENT_WALL_TIME: u64 = 1;
const EVENT_STEP: u64 = 2;
const EVENT_SUMMARY: u64 = 5;
const SUMMARY_VALUE: u64 = 1;
const VALUE_TAG: u64 = 1;
const VALUE_SIMPLE: u64 = 2;
const VALUE_TENSOR: u64 = 8;
const TENSOR_TYPE: u64 = 1;
const TENSOR_CONTENT: u64 = 4;
const TENSOR_FLOATS: u64 = 5;
const TENSOR_DOUBLES: u64 = 6;
const TYPE_FLOAT: u64 = 1;
const TYPE_DOUBLE: u64 = 2;

/// The number that was logged: 0.1, not 0.10000000149.
fn float(bytes: &[u8]) -> Option<f64> {
    f32::from_le_bytes(bytes.try_into().ok()?).to_string().parse().ok()
}

fn double(bytes: &[u8]) -> Option<f64> {
    Some(f64::from_le_bytes(bytes.try_into().ok()?))
}

fn scalar(value: &[u8]) -> Option<f64> {
    let Some(tensor) = all_bytes(value, VALUE_TENSOR).next() else {
        return float(all_bytes(value, VALUE_SIMPLE).next()?);
    };
    let content =
        |listed| all_bytes(tensor, listed).chain(all_bytes(tensor, TENSOR_CONTENT)).exactly_one().ok();
    match integer(tensor, TENSOR_TYPE)? {
        TYPE_FLOAT => float(content(TENSOR_FLOATS)?),
        TYPE_DOUBLE => double(content(TENSOR_DOUBLES)?),
        _ => None,
    }
}

fn is_sound(bytes: &[u8], stated: &[u8]) -> bool {
    CHECKSUM.checksum(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes() == stated
}

enum Next<'a> {
    Event(&'a [u8]),
    Damaged,
    /// Nothing after it can be found.
    Broken,
    End,
}

fn next<'a>(file: &mut impl Read, bytes: &'a mut Vec<u8>) -> io::Result<Next<'a>> {
    bytes.clear();
    file.by_ref().take(12).read_to_end(bytes)?;
    let length = match bytes.split_first_chunk::<8>() {
        Some((length, checksum)) if is_sound(length, checksum) => u64::from_le_bytes(*length),
        _ => return Ok(if bytes.is_empty() { Next::End } else { Next::Broken }),
    };
    bytes.clear();
    file.by_ref().take(length.saturating_add(4)).read_to_end(bytes)?;
    Ok(match bytes.split_last_chunk::<4>() {
        Some((data, checksum)) if is_sound(data, checksum) => Next::Event(data),
        _ => Next::Damaged,
    })
}

pub(super) fn scan(files: &[(String, PathBuf)], visit: Visit) -> Result<usize> {
    let (mut rows, mut skipped, mut bytes) = (0, 0, Vec::new());
    for (inside, path) in files {
        let folder = inside.rsplit_once('/').map_or("", |(folder, _)| folder);
        let mut file = BufReader::new(File::open(path).at("read", path)?);
        let (mut last_step, mut names) = (None, foldhash::HashSet::default());
        loop {
            let event = match next(&mut file, &mut bytes).at("read", path)? {
                Next::Event(event) => event,
                Next::End => break,
                Next::Damaged => {
                    skipped += 1;
                    continue;
                }
                Next::Broken => {
                    skipped += 1;
                    break;
                }
            };
            let step = integer(event, EVENT_STEP).unwrap_or_default() as i64;
            let wall_time = all_bytes(event, EVENT_WALL_TIME).find_map(double).unwrap_or_default();
            for value in all_bytes(event, EVENT_SUMMARY).flat_map(|summary| all_bytes(summary, SUMMARY_VALUE))
            {
                let Some((tag, x)) = all_bytes(value, VALUE_TAG).next().zip(scalar(value)) else { continue };
                let mut name = join(folder, &String::from_utf8_lossy(tag));
                if name == "step" || name == "wall_time" {
                    name += " (tag)";
                }
                if last_step != Some(step) || names.contains(&name) {
                    last_step = Some(step);
                    names.clear();
                    visit(rows, "step", Cell::Number(step as f64));
                    visit(rows, "wall_time", Cell::Number(wall_time));
                    rows += 1;
                }
                visit(rows - 1, &name, Cell::Number(x));
                names.insert(name);
            }
        }
    }
    Ok(skipped)
}
