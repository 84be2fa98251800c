//! A hash table over a column of millions of texts, which holds only their rows.

use super::Texts;
use foldhash::fast::RandomState;
use std::hash::BuildHasher;

/// How many searches wait for memory together.
pub const ABREAST: usize = 64;
const EMPTY: u64 = u64::MAX;

pub struct Finder<'a> {
    texts: &'a Texts,
    hasher: RandomState,
    /// A row in the upper half of each, and the lower half of its text's hash. A full slot sends a text to the next.
    slots: Vec<u64>,
}

impl<'a> Finder<'a> {
    /// The error is the first row whose text stands in an earlier one, after that earlier row.
    pub fn of(texts: &'a Texts) -> Result<Self, (usize, usize)> {
        let slots = vec![EMPTY; texts.len() * 7 / 4 + 1];
        let mut finder = Self { texts, hasher: RandomState::default(), slots };
        for first in (0..texts.len()).step_by(ABREAST) {
            for (row, hash) in (first..texts.len()).zip(finder.hashes(texts, first)) {
                match finder.search(hash, |other| texts.get(other) == texts.get(row)) {
                    Ok(earlier) => return Err((earlier, row)),
                    Err(free) => finder.slots[free] = (row as u64) << 32 | u64::from(hash as u32),
                }
            }
        }
        Ok(finder)
    }

    /// Fills `rows`, at most [`ABREAST`] of them, with the row of each of the texts of `wanted` from `first` on.
    pub fn find(&self, wanted: &Texts, first: usize, rows: &mut [Option<u32>]) {
        let hashes = self.hashes(wanted, first);
        let likely = hashes.map(|hash| self.search(hash, |_| true).ok());
        let likely = likely.map(|row| row.map(|row| (row, self.texts.get(row))));
        for (at, found) in rows.iter_mut().enumerate() {
            let text = wanted.get(first + at);
            let row = match likely[at] {
                Some((row, known)) if known == text => Some(row),
                Some(_) => self.search(hashes[at], |row| self.texts.get(row) == text).ok(),
                None => None,
            };
            *found = row.map(|row| row as u32);
        }
    }

    /// The hashes of the texts from `first` on. Their slots are brought into the cache.
    fn hashes(&self, texts: &Texts, first: usize) -> [u64; ABREAST] {
        let mut hashes = [0; ABREAST];
        for (hash, row) in hashes.iter_mut().zip(first..texts.len()) {
            *hash = self.hasher.hash_one(texts.get(row));
        }
        std::hint::black_box(hashes.iter().fold(0, |all, &hash| all ^ self.slots[self.home(hash)]));
        hashes
    }

    fn home(&self, hash: u64) -> usize {
        ((u128::from(hash) * self.slots.len() as u128) >> 64) as usize
    }

    /// The first row with this hash that `is_it` accepts, or else the free slot at which the search ended.
    fn search(&self, hash: u64, is_it: impl Fn(usize) -> bool) -> Result<usize, usize> {
        let mut at = self.home(hash);
        while self.slots[at] != EMPTY {
            let row = (self.slots[at] >> 32) as usize;
            if self.slots[at] as u32 == hash as u32 && is_it(row) {
                return Ok(row);
            }
            at = if at + 1 == self.slots.len() { 0 } else { at + 1 };
        }
        Err(at)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    #[test]
    fn texts_are_found_where_a_plain_search_finds_them() {
        let mut random = ChaCha8Rng::seed_from_u64(4);
        for size in (0..200).chain([1_000]) {
            let mut draw = || (0..size).map(|_| random.random_range(0..3 * size).to_string()).collect();
            let (some, others): (Vec<String>, Vec<String>) = (draw(), draw());
            let column = |texts: &[String]| texts.iter().map(String::as_str).collect::<Texts>();
            let place = |texts: &[String], text: &String| texts.iter().position(|known| known == text);
            let repeat = (0..size).find_map(|row| Some((place(&some[..row], &some[row])?, row)));
            assert_eq!(column(&some).repeated(), repeat);

            let firsts = (0..size).filter(|&row| place(&some, &some[row]) == Some(row));
            let distinct: Vec<String> = firsts.map(|row| some[row].clone()).collect();
            let rows: Vec<_> = others.iter().map(|text| Some(place(&distinct, text)? as u32)).collect();
            assert_eq!(column(&others).rows_in(&column(&distinct)), rows);
        }
    }

    #[test]
    fn equal_hashes_are_not_yet_equal_texts() {
        let (texts, wanted) = (Texts::from_iter(["a", "b"]), Texts::from_iter(["b"]));
        let mut finder = Finder::of(&texts).unwrap();
        let hash = finder.hasher.hash_one("b");
        let (home, count, mut rows) = (finder.home(hash), finder.slots.len(), [None]);
        finder.slots.fill(EMPTY);
        for (row, expected) in [(0, None), (1, Some(1))] {
            finder.slots[(home + row) % count] = (row as u64) << 32 | u64::from(hash as u32);
            finder.find(&wanted, 0, &mut rows);
            assert_eq!(rows, [expected]);
        }
    }
}
