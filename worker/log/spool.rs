//! One job's part of the log file, read back by offset. A temporary file is used if the log file cannot be written.

use std::{
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom, Write},
    os::unix::fs::FileExt,
    path::Path,
};

use drover::limits;

pub struct Spool {
    file: Option<File>,
    /// Where the job's lines begin in the file.
    start: u64,
    bytes: u64,
    is_stand_in: bool,
}

impl Spool {
    pub fn open(path: &Path) -> Self {
        let mut spool = Self { file: None, start: 0, bytes: 0, is_stand_in: false };
        match open_to_append(path).and_then(|file| Ok((end_last_line(&file)?, file))) {
            Ok((start, file)) => (spool.start, spool.file) = (start, Some(file)),
            Err(error) => spool.use_stand_in(&error),
        }
        spool
    }

    /// Appends all of `lines` or none, and returns the size of the job's log.
    pub fn append(&mut self, lines: &[u8]) -> u64 {
        let Some(mut file) = self.file.as_ref() else { return self.bytes };
        match file.write_all(lines) {
            Ok(()) => self.bytes += lines.len() as u64,
            Err(error) => {
                let end = self.start + self.bytes;
                let _ = file.set_len(end).and_then(|()| file.seek(SeekFrom::Start(end)));
                if !self.is_stand_in {
                    self.use_stand_in(&error);
                    return self.append(lines);
                }
            }
        }
        self.bytes
    }

    /// As many whole lines from `offset` as one batch holds.
    pub fn read(&self, offset: u64) -> io::Result<String> {
        let file = self.file.as_ref().ok_or(io::ErrorKind::NotFound)?;
        let mut batch = vec![0; self.bytes.saturating_sub(offset).min(limits::LOG_BATCH as u64) as usize];
        file.read_exact_at(&mut batch, self.start + offset)?;
        let end = memchr::memrchr(b'\n', &batch).ok_or(io::ErrorKind::InvalidData)?;
        batch.truncate(end + 1);
        String::from_utf8(batch).map_err(io::Error::other)
    }

    fn use_stand_in(&mut self, cause: &io::Error) {
        tracing::warn!(%cause, "cannot write agent-runner.log; the job's log goes only to the server");
        self.is_stand_in = true;
        let copy = || -> io::Result<File> {
            let mut stand_in = tempfile::tempfile()?;
            if let Some(mut file) = self.file.as_ref() {
                file.seek(SeekFrom::Start(self.start))?;
                io::copy(&mut file.take(self.bytes), &mut stand_in)?;
            }
            Ok(stand_in)
        };
        match copy() {
            Ok(stand_in) => (self.start, self.file) = (0, Some(stand_in)),
            Err(cause) => tracing::warn!(%cause, "cannot write a temporary file either; log lines will be lost"),
        }
    }
}

/// Opens a regular file, and neither follows a link nor waits on a FIFO that was left in its place.
pub fn open_to_append(path: &Path) -> io::Result<File> {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
    }
    let file = crate::worker::data::open_no_follow(File::options().read(true).append(true).create(true), path)?;
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("it is not a regular file")) }
}

/// Ends a line that a killed worker left unfinished, and returns the file's size.
fn end_last_line(mut file: &File) -> io::Result<u64> {
    let size = file.metadata()?.len();
    let mut last = *b"\n";
    if size > 0 {
        file.read_exact_at(&mut last, size - 1)?;
    }
    if last == *b"\n" { Ok(size) } else { file.write_all(b"\n").map(|()| size + 1) }
}
