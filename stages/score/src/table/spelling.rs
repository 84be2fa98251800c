//! How a file spells its labels, numbers and ids, where its cells alone cannot tell.

use super::{Texts, cell};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The default is that of a table: labels are 1 and 0, and a comma is a decimal one.
#[derive(Clone, Copy, Default)]
pub struct Spelling<'a> {
    pub positive: Option<&'a str>,
    /// Where there are any, no other label is negative.
    pub negative: &'a [String],
    /// As `score.table@1` has it, beside a `positive`.
    pub na_is_negative: bool,
    pub comma: Option<Comma>,
    pub id_as: Option<IdAs>,
}

/// What a comma in a score is.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub enum Comma {
    Decimal,
    Thousands,
}

/// The part of a path that is its id.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub enum IdAs {
    Basename,
    Stem,
}

impl Spelling<'_> {
    /// The label that `text` stands for, which may be missing. The outer `None` is for text that is no label.
    /// A text that counts as negative only because it is not `positive` is noted in `others`.
    pub fn label(&self, text: &str, others: &mut Vec<String>) -> Option<Option<bool>> {
        if text.is_empty() {
            return Some(None);
        }
        let is_missing = || cell::is_na(text) || text.eq_ignore_ascii_case("nan");
        let Some(positive) = self.positive else {
            return cell::flag(text).map(Some).or_else(|| is_missing().then_some(None));
        };
        if cell::same_label(text, positive) {
            Some(Some(true))
        } else if self.negative.iter().any(|negative| cell::same_label(text, negative)) {
            Some(Some(false))
        } else if is_missing() && !self.na_is_negative {
            Some(None)
        } else if self.negative.is_empty() {
            note(others, text);
            Some(Some(false))
        } else {
            None
        }
    }

    /// A score, or NaN where it is missing. `None` for text.
    pub fn score(&self, text: &str) -> Option<f64> {
        if cell::is_na(text) {
            Some(f64::NAN)
        } else if self.comma == Some(Comma::Thousands) && text.contains(',') {
            let whole = text.split_once('.').map_or(text, |(whole, _)| whole);
            let is_grouped = cell::has_thousands(whole) && !text[whole.len()..].contains(',');
            is_grouped.then(|| cell::score_without_comma(&text.replace(',', "")))?
        } else {
            cell::score(text)
        }
    }
}

/// Keeps the first few distinct labels.
pub fn note(labels: &mut Vec<String>, label: &str) {
    if labels.len() < 8 && !labels.iter().any(|seen| cell::alike(seen, label)) {
        labels.push(label.to_owned());
    }
}

/// Those of sound, pictures, video, arrays and text.
const USUAL_EXTENSIONS: &str = "aac aif aiff amr au caf flac m4a mp3 oga ogg opus pcm raw sph wav wma \
    avif bmp dcm exr gif heic jpeg jpg pgm png ppm tif tiff webp \
    avi flv m4v mkv mov mp4 mpeg mpg webm wmv \
    bin h5 hdf5 mat nii npy npz pkl pt \
    csv htm html json md pdf tsv txt xml";

impl IdAs {
    pub fn of(self, path: &str) -> &str {
        let name = path.rsplit(['/', '\\']).find(|name| !name.is_empty()).unwrap_or(path);
        // So that the names `take.2` and `spk1.utt1` meet the paths `x/take.2.wav` and `x/spk1.utt1.wav`.
        let is_extension = |end: &str| {
            if name == path {
                return USUAL_EXTENSIONS.split(' ').any(|usual| usual.eq_ignore_ascii_case(end));
            }
            end.bytes().all(|byte| byte.is_ascii_alphanumeric())
                && end.bytes().any(|byte| byte.is_ascii_alphabetic())
        };
        match (self, name.rsplit_once('.')) {
            (Self::Stem, Some((stem, end))) if !stem.is_empty() && is_extension(end) => stem,
            _ => name,
        }
    }

    pub fn of_each(self, paths: &Texts) -> Texts {
        paths.iter().map(|path| self.of(path)).collect()
    }
}
