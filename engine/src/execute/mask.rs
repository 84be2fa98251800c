//! Keeping the values of `pass_env` out of logs.

use crate::bind::variables::SHORTEST_SECRET;
use std::io::{self, Write};

/// Writes `***` for each secret, wherever the writes cut it.
pub(super) struct Mask<W: Write> {
    inner: W,
    /// Longest first.
    secrets: Vec<Vec<u8>>,
    /// What may be the start of a secret.
    held: Vec<u8>,
}

impl<W: Write> Mask<W> {
    /// `None` where there is nothing to mask.
    pub fn new<'a>(inner: W, values: impl Iterator<Item = &'a [u8]>) -> Option<Self> {
        let mut secrets: Vec<Vec<u8>> =
            values.filter(|value| value.len() >= SHORTEST_SECRET).map(<[u8]>::to_vec).collect();
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        (!secrets.is_empty()).then_some(Self { inner, secrets, held: Vec::new() })
    }

    fn pass(&mut self, more_may_come: bool) -> io::Result<()> {
        let (mut rest, mut clear) = (&self.held[..], Vec::with_capacity(self.held.len()));
        while let Some((&byte, after)) = rest.split_first() {
            if more_may_come
                && self.secrets.iter().any(|secret| secret.len() > rest.len() && secret.starts_with(rest))
            {
                break;
            }
            let secret = self.secrets.iter().find(|secret| secret[0] == byte && rest.starts_with(secret));
            clear.extend_from_slice(if secret.is_some() { b"***" } else { &rest[..1] });
            rest = secret.map_or(after, |secret| &rest[secret.len()..]);
        }
        self.held = rest.to_vec();
        self.inner.write_all(&clear)
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.pass(false)
    }
}

impl<W: Write> Write for Mask<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.held.extend(bytes);
        self.pass(true).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_masked_wherever_it_is_cut() {
        for size in 1..30 {
            let mut log = Vec::new();
            let mut mask = Mask::new(&mut log, [&b"s3cr"[..], b"s3cr3t", b"1"].into_iter()).unwrap();
            b"1 ss3cr3t s3cr3 s3c".chunks(size).for_each(|piece| mask.write_all(piece).unwrap());
            mask.finish().unwrap();
            assert_eq!(log, b"1 s*** ***3 s3c");
        }
    }
}
