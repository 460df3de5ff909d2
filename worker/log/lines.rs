//! Splits unbounded output into lines, in bounded memory.

use drover::limits;

/// How many bytes of a line are shown. This leaves room for a prefix and the "cut" mark, so that the log need not cut
/// the line again.
const SHOWN: usize = limits::LOG_LINE - 128;

#[derive(Debug, Default, PartialEq)]
pub struct Line {
    /// The line's start, without the newline.
    pub kept: Vec<u8>,
    /// How many bytes followed `kept`.
    pub dropped: usize,
}

impl Line {
    /// The line as the log shows it.
    pub fn text(&self) -> String {
        let shown = &self.kept[..self.kept.len().min(SHOWN)];
        let text = String::from_utf8_lossy(shown);
        match self.kept.len() - shown.len() + self.dropped {
            0 => text.into_owned(),
            more => format!("{text} [cut: {more} more bytes]"),
        }
    }
}

pub struct Lines {
    limit: usize,
    unfinished: Line,
}

impl Lines {
    /// Keeps at most `limit` bytes of each line.
    pub fn new(limit: usize) -> Self {
        Self { limit, unfinished: Line::default() }
    }

    /// The lines that `bytes` completes.
    pub fn push(&mut self, mut bytes: &[u8]) -> Vec<Line> {
        let mut lines = Vec::new();
        while let Some(end) = memchr::memchr(b'\n', bytes) {
            self.keep(&bytes[..end]);
            lines.push(std::mem::take(&mut self.unfinished));
            bytes = &bytes[end + 1..];
        }
        self.keep(bytes);
        lines
    }

    /// Like `push`, for the stream's last bytes, which need not end in a newline.
    pub fn finish(&mut self, bytes: &[u8]) -> Vec<Line> {
        let mut lines = self.push(bytes);
        lines.extend(Some(std::mem::take(&mut self.unfinished)).filter(|line| !line.kept.is_empty()));
        lines
    }

    fn keep(&mut self, bytes: &[u8]) {
        let room = bytes.len().min(self.limit - self.unfinished.kept.len());
        self.unfinished.kept.extend_from_slice(&bytes[..room]);
        self.unfinished.dropped += bytes.len() - room;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_the_same_wherever_reads_end() {
        let input = b"\xc3\xa5\n\n0123456789\n\xffend";
        for size in 1..=input.len() {
            let mut splitter = Lines::new(4);
            let mut lines: Vec<Line> = input.chunks(size).flat_map(|chunk| splitter.push(chunk)).collect();
            lines.extend(splitter.finish(b""));
            let texts: Vec<String> = lines.iter().map(Line::text).collect();
            assert_eq!(texts, ["å", "", "0123 [cut: 6 more bytes]", "\u{fffd}end"]);
        }
    }
}
