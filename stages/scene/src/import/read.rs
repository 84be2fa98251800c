//! The kinds of file that several formats share.

use super::report::some_of;
use crate::collection::{SIDES, files};
use anyhow::{Context, Result, ensure};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// What a folder holds, in order.
pub fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> =
        std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// The file of this name, in any case.
pub fn named(folder: &Path, name: &str) -> Option<PathBuf> {
    let exact = Some(folder.join(name)).filter(|path| path.is_file());
    exact.or_else(|| entries(folder).into_iter().find(|path| files::name(path).eq_ignore_ascii_case(name)))
}

/// In lower case, and empty where there is none.
pub fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// A text file, with every line ended by `\n`.
pub fn text(path: &Path) -> Result<String> {
    Ok(files::text(path)?.replace("\r\n", "\n").replace('\r', "\n"))
}

/// The numbers of a line or a small file, between spaces, commas or semicolons. `#` begins a comment.
pub fn numbers(text: &str) -> Result<Vec<f64>> {
    let lines = text.lines().map(|line| line.split_once('#').map_or(line, |(before, _)| before));
    let words = lines.flat_map(|line| line.split(is_separator)).filter(|word| !word.is_empty());
    words.map(|word| word.parse().ok().with_context(|| format!("`{word}` is not a number"))).collect()
}

pub fn is_separator(c: char) -> bool {
    c.is_whitespace() || c == ',' || c == ';'
}

pub fn numbers_in(path: &Path) -> Result<Vec<f64>> {
    numbers(&text(path)?).with_context(|| format!("cannot read {}", files::name(path)))
}

/// An image's height and width, from its header alone.
pub fn image_size(path: &Path) -> Result<[usize; 2]> {
    let name = files::name(path);
    ensure!(path.is_file(), "{name} is missing");
    let reader = image::ImageReader::open(path).and_then(image::ImageReader::with_guessed_format);
    let (width, height) = reader
        .with_context(|| format!("cannot read {name}"))?
        .into_dimensions()
        .with_context(|| format!("{name} is not a whole PNG or JPEG image"))?;
    Ok([height as usize, width as usize])
}

/// The array `dataset` of an HDF5 file.
pub fn hdf5(path: &Path) -> Result<(Vec<usize>, Vec<f64>)> {
    let bytes = files::bytes(path)?;
    let read = || {
        let dataset = hdf5_pure::File::from_bytes(bytes)?.dataset("dataset")?;
        let shape: Vec<usize> = dataset.shape()?.iter().map(|&size| size as usize).collect();
        let count = shape.iter().map(|&size| size as f64).product::<f64>();
        ensure!(count <= (SIDES.end() * SIDES.end()) as f64, "its shape {shape:?} is too large");
        let values = match dataset.datatype()? {
            hdf5_pure::Datatype::FloatingPoint { size: 2, .. } => dataset
                .read_raw()?
                .as_chunks()
                .0
                .iter()
                .map(|&bytes| half::f16::from_le_bytes(bytes).to_f64())
                .collect(),
            _ => dataset.read_f64()?,
        };
        Ok((shape, values))
    };
    read().with_context(|| format!("{} is not HDF5 with an array `dataset`", files::name(path)))
}

/// A warning of the images that lie beside these, and are named like them but for their numbers.
pub fn unlisted(listed: &[PathBuf]) -> Option<String> {
    let pattern =
        |path: &PathBuf| path.with_file_name(files::name(path).replace(|c: char| c.is_ascii_digit(), ""));
    let (known, patterns): (BTreeSet<_>, BTreeSet<_>) =
        listed.iter().map(|path| (path, pattern(path))).unzip();
    let folders: BTreeSet<&Path> = listed.iter().filter_map(|path| path.parent()).collect();
    let is_unlisted = |path: &PathBuf| !known.contains(path) && patterns.contains(&pattern(path));
    let names: Vec<String> =
        folders.into_iter().flat_map(entries).filter(is_unlisted).map(|path| files::name(&path)).collect();
    (!names.is_empty()).then(|| format!("these images are in no list, and are not read: {}", some_of(names)))
}
