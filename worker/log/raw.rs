//! Saves an agent's raw stdout or stderr to a file, with secrets masked and the size bounded.

use std::{fs::File, io::Write, path::Path};

use drover::limits;

use super::spool::open_to_append;

/// After a write error the file is abandoned, and the agent continues.
pub struct RawFile {
    file: Option<File>,
    room: usize,
    within_line: bool,
}

impl RawFile {
    pub fn open(path: &Path) -> Self {
        let file = open_to_append(path).inspect_err(|cause| tracing::warn!(%cause, "cannot write {}", path.display()));
        Self { file: file.ok(), room: limits::LOG_PER_JOB, within_line: false }
    }

    pub fn write(&mut self, masked: &[u8]) {
        let (Some(file), Some(last)) = (&mut self.file, masked.last()) else { return };
        if masked.len() > self.room {
            let _ = writeln!(file, "\n[cut: over the limit of {}]", limits::display(limits::LOG_PER_JOB));
            self.file = None;
        } else if let Err(cause) = file.write_all(masked) {
            tracing::warn!(%cause, "cannot keep the agent's raw output");
            self.file = None;
        } else {
            self.room -= masked.len();
            self.within_line = *last != b'\n';
        }
    }
}

/// Ends an unfinished line, so that the next job's output begins on a line of its own.
impl Drop for RawFile {
    fn drop(&mut self) {
        if self.within_line {
            self.write(b"\n");
        }
    }
}
