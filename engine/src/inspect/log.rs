//! Reading a task's log, which may be larger than memory.

use crate::{Error, Result};
use encoding_rs::{Decoder, UTF_8};
use pipe_store::{Node, Store};
use std::io::{self, Read};

const PIECE_BYTES: usize = 64 << 10;

/// A log's text, piece by piece. No piece is empty, and what is not UTF-8 is replaced.
pub struct Log {
    bytes: Box<dyn Read>,
    /// `None` once the end is reached.
    decoder: Option<Decoder>,
}

impl Log {
    pub(super) fn new(bytes: impl Read + 'static) -> Self {
        Self { bytes: Box::new(bytes), decoder: Some(UTF_8.new_decoder_without_bom_handling()) }
    }

    pub(super) fn empty() -> Self {
        Self::new(io::empty())
    }

    /// It is hashed first, so that no part of a damaged log is shown.
    pub(super) fn open(store: &Store, node: &Node) -> Result<Self> {
        match store.rehash(node).and_then(|()| store.open_object(node)) {
            Ok(file) => Ok(Self::new(file)),
            Err(pipe_store::Error::Absent(_)) => Ok(Self::new(&b"(the log is not in this store)\n"[..])),
            Err(error) => Err(error.into()),
        }
    }

    fn read_piece(&mut self) -> io::Result<Vec<u8>> {
        // One read, since a log that is followed gives what it has, and then waits.
        let mut piece = vec![0; PIECE_BYTES];
        let length = self.bytes.read(&mut piece)?;
        piece.truncate(length);
        if piece.ends_with(b"\r") {
            // A CRLF stays in one piece.
            self.bytes.by_ref().take(1).read_to_end(&mut piece)?;
        }
        Ok(piece)
    }
}

impl Iterator for Log {
    type Item = Result<String>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut text = String::new();
        while text.is_empty() {
            let mut decoder = self.decoder.take()?;
            let piece = match self.read_piece() {
                Ok(piece) => piece,
                Err(error) => return Some(Err(Error::failure(format!("cannot read the log: {error}")))),
            };
            let is_last = piece.is_empty();
            text.reserve(decoder.max_utf8_buffer_length(piece.len())?);
            // With that much room, all of the piece is taken.
            let _ = decoder.decode_to_string(&piece, &mut text, is_last);
            self.decoder = (!is_last).then_some(decoder);
        }
        Some(Ok(text))
    }
}
