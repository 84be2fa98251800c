//! Reading a log as it grows, though it moves when its task ends, and starts anew when that is retried.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

const PIECE_BYTES: u64 = 64 << 10;
/// How many of the bytes last read must still be in place for a file to count as the same log.
const REMEMBERED: usize = 256;

/// A place in a log. It holds no file open, since a cluster may run more tasks than a process may have files.
#[derive(Default)]
pub(crate) struct Tail {
    offset: u64,
    last: Vec<u8>,
}

impl Tail {
    /// The next bytes, or none at the end. Another log than before is read from its start.
    pub fn read(&mut self, file: &File) -> io::Result<Vec<u8>> {
        let size = file.metadata()?.len();
        if size < self.offset || !self.continues_in(file)? {
            *self = Self::default();
        }
        let mut piece = vec![0; (size - self.offset).min(PIECE_BYTES) as usize];
        file.read_exact_at(&mut piece, self.offset)?;
        self.offset += piece.len() as u64;
        self.last.extend(&piece[piece.len().saturating_sub(REMEMBERED)..]);
        self.last.drain(..self.last.len().saturating_sub(REMEMBERED));
        Ok(piece)
    }

    fn continues_in(&self, file: &File) -> io::Result<bool> {
        let mut before = vec![0; self.last.len()];
        file.read_exact_at(&mut before, self.offset - self.last.len() as u64)?;
        Ok(before == self.last)
    }
}

/// The last line that is not blank. Of a progress bar, that is its last state.
pub(crate) fn last_line(file: &File) -> io::Result<String> {
    let size = file.metadata()?.len();
    let mut end = vec![0; size.min(1024) as usize];
    let start = size - end.len() as u64;
    file.read_exact_at(&mut end, start)?;
    let end = String::from_utf8_lossy(&end);
    Ok(end.rsplit(['\n', '\r']).find(|line| !line.trim().is_empty()).unwrap_or_default().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Write;

    fn log(text: &str) -> File {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(text.as_bytes()).unwrap();
        file
    }

    #[test]
    fn a_log_that_moved_goes_on_and_another_starts_anew() {
        let mut tail = Tail::default();
        assert_eq!(tail.read(&log("one\n")).unwrap(), b"one\n");
        assert_eq!(tail.read(&log("one\ntwo\n")).unwrap(), b"two\n");
        assert_eq!(tail.read(&log("one\ntwo\n")).unwrap(), b"");
        assert_eq!(tail.read(&log("a longer retry\n")).unwrap(), b"a longer retry\n");
        assert_eq!(tail.read(&log("short\n")).unwrap(), b"short\n");
    }

    #[test]
    fn the_last_line_of_a_bar_is_its_last_state() {
        assert_eq!(last_line(&log("start\n 10%\r 20%\r\n\n")).unwrap(), " 20%");
        assert_eq!(last_line(&log("")).unwrap(), "");
    }
}
