//! A column of text in one allocation.

use super::finder::{ABREAST, Finder};
use rayon::prelude::*;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Texts {
    joined: String,
    ends: Vec<usize>,
}

impl Texts {
    #[inline]
    pub fn push(&mut self, text: &str) {
        self.joined.push_str(text);
        self.ends.push(self.joined.len());
    }

    pub(crate) fn append(&mut self, other: &Self) {
        let start = self.joined.len();
        self.joined.push_str(&other.joined);
        self.ends.extend(other.ends.iter().map(|end| start + end));
    }

    pub(super) fn reserve_times(&mut self, times: usize) {
        self.joined.reserve(self.joined.len() * times);
        self.ends.reserve(self.ends.len() * times);
    }

    pub(crate) fn len(&self) -> usize {
        self.ends.len()
    }

    #[inline]
    pub(crate) fn get(&self, row: usize) -> &str {
        &self.joined[row.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[row]]
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &str> {
        (0..self.len()).map(|row| self.get(row))
    }

    pub(crate) fn par_iter(&self) -> impl IndexedParallelIterator<Item = &str> {
        (0..self.len()).into_par_iter().map(|row| self.get(row))
    }

    /// The first row whose text stands in an earlier one, after that earlier row.
    pub(crate) fn repeated(&self) -> Option<(usize, usize)> {
        // Most files number their rows, and then one pass is enough.
        if self.iter().is_sorted_by(|a, b| (a.len(), a) < (b.len(), b)) {
            return None;
        }
        Finder::of(self).err()
    }

    /// For each of these texts, its row in `other`, whose texts must be distinct.
    pub(crate) fn rows_in(&self, other: &Self) -> Vec<Option<u32>> {
        if self == other {
            return (0..self.len() as u32).map(Some).collect();
        }
        let finder = Finder::of(other).expect("a table's ids are checked as it is read");
        let mut rows = vec![None; self.len()];
        let pieces = rows.par_chunks_mut(ABREAST).with_min_len(256).enumerate();
        pieces.for_each(|(piece, rows)| finder.find(self, piece * ABREAST, rows));
        rows
    }
}

impl<'a> FromIterator<&'a str> for Texts {
    fn from_iter<T: IntoIterator<Item = &'a str>>(items: T) -> Self {
        let mut texts = Self::default();
        items.into_iter().for_each(|text| texts.push(text));
        texts
    }
}
