//! The kinds of file that scenes and captures hold.

use anyhow::{Context, Result, anyhow, bail, ensure};
use image::{DynamicImage, ImageReader};
use npyz::{NpyFile, Order, WriterBuilder};
use serde::de::DeserializeOwned;
use std::fs;
use std::path::{Component, Path, PathBuf};

/// The last part of a path, for a message or an id.
pub fn name(path: &Path) -> String {
    path.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into_owned()
}

/// Keeps the letters and digits of `text`, so that it can be part of a file's name.
pub fn plain(text: &str) -> String {
    text.chars().map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' }).collect()
}

/// Joins a path that a file gave to the folder in which it must stay.
pub fn inside(folder: &Path, relative: &str) -> Result<PathBuf> {
    let path = PathBuf::from(relative.replace('\\', "/"));
    let stays = path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
    ensure!(stays, "the path `{relative}` leaves its folder; move the file inside");
    Ok(folder.join(path))
}

pub fn bytes(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).map_err(|error| match error.kind() {
        std::io::ErrorKind::NotFound => anyhow!("{} is missing", name(path)),
        _ => anyhow!("cannot read {}: {error}", name(path)),
    })
}

pub fn text(path: &Path) -> Result<String> {
    Ok(encoding_rs::UTF_8.decode(&bytes(path)?).0.into_owned())
}

/// An error gives the place in the document, such as `frames[3].c2w[0][1]`.
pub fn json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    // Python writes these for numbers that are not finite. JSON has only null.
    let finite = regex_lite::Regex::new(r#"("(?:[^"\\]|\\.)*")|-?Infinity|NaN"#)?;
    let text = text(path)?;
    let text = match text.contains("NaN") || text.contains("Infinity") {
        true => finite.replace_all(&text, |found: &regex_lite::Captures| {
            found.get(1).map_or("null", |s| s.as_str()).to_owned()
        }),
        false => text.as_str().into(),
    };
    let parsed = serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(&text));
    parsed.with_context(|| format!("cannot read {}", name(path)))
}

pub fn image(path: &Path) -> Result<DynamicImage> {
    let reader = ImageReader::new(std::io::Cursor::new(bytes(path)?)).with_guessed_format()?;
    reader.decode().with_context(|| format!("{} is not a whole PNG or JPEG image", name(path)))
}

/// An npy file of any usual type of number, as its shape and its values row by row.
pub fn array(path: &Path) -> Result<(Vec<usize>, Vec<f32>)> {
    fn numbers<T: npyz::Deserialize>(file: NpyFile<&[u8]>, to: fn(T) -> f32) -> Result<Vec<f32>> {
        Ok(file.data::<T>()?.map(|value| value.map(to)).collect::<std::io::Result<_>>()?)
    }
    let (bytes, broken) = (bytes(path)?, || format!("{} is not a whole npy array", name(path)));
    let file = NpyFile::new(&bytes[..]).with_context(broken)?;
    let shape: Vec<usize> = file.shape().iter().map(|&size| size as usize).collect();
    ensure!(file.len() <= bytes.len() as u64, broken());
    let (kind, order) = (file.dtype().descr(), file.order());
    let values = match kind.trim_matches(['\'', '<', '>', '|']) {
        "f4" => numbers(file, |x: f32| x),
        "f8" => numbers(file, |x: f64| x as f32),
        "f2" => numbers(file, half::f16::to_f32),
        "b1" => numbers(file, |x: bool| f32::from(x)),
        "u1" => numbers(file, |x: u8| f32::from(x)),
        "u2" => numbers(file, |x: u16| f32::from(x)),
        "i4" => numbers(file, |x: i32| x as f32),
        "i8" => numbers(file, |x: i64| x as f32),
        _ => bail!("{} holds {kind}; save it as float32", name(path)),
    };
    let values = values.with_context(broken)?;
    if order == Order::C {
        return Ok((shape, values));
    }
    let transposed = |index: usize| {
        shape.iter().rev().fold((index, 0), |(rest, at), size| (rest / size, at * size + rest % size)).1
    };
    let values = (0..values.len()).map(|index| values[transposed(index)]).collect();
    Ok((shape, values))
}

pub fn write_array<T: npyz::AutoSerialize>(
    path: &Path,
    shape: &[usize],
    values: impl IntoIterator<Item = T>,
) -> Result<()> {
    let (mut bytes, shape) = (Vec::new(), shape.iter().map(|&size| size as u64).collect::<Vec<_>>());
    let mut writer = npyz::WriteOptions::new().default_dtype().shape(&shape).writer(&mut bytes).begin_nd()?;
    writer.extend(values)?;
    writer.finish()?;
    write(path, bytes)
}

pub fn write_png(path: &Path, [height, width]: [usize; 2], pixels: &[[u8; 3]]) -> Result<()> {
    image::save_buffer(path, pixels.as_flattened(), width as u32, height as u32, image::ColorType::Rgb8)
        .with_context(|| format!("cannot write {}", path.display()))
}

pub fn write_json(path: &Path, value: &impl serde::Serialize) -> Result<()> {
    write(path, serde_json::to_string_pretty(value)? + "\n")
}

pub fn write(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    fs::write(path, bytes).with_context(|| format!("cannot write {}", path.display()))
}
