//! Copies an agent's transcript of a conversation so that it can be restored elsewhere. A copy has its secrets masked,
//! and holds only whole lines.
//!
//! A copy is one line of JSON that names the session, then the transcript's lines. It is restored as a new session, so
//! that it cannot be confused with a longer transcript of the old session, or with one that an agent still writes.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::PathBuf,
};

use drover::{limits, mask::Masker};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use uuid::Uuid;

const FORMAT: u32 = 1;

/// Where and how an agent keeps its transcripts, each a file of JSON lines.
pub trait Transcripts: Send + Sync {
    /// Returns the transcript of a session that the agent has begun.
    fn find(&self, session: Uuid) -> Option<PathBuf>;

    /// Returns the path at which the agent would find `session` when asked to resume it.
    fn place(&self, session: Uuid) -> PathBuf;

    /// Whether a line is part of the copy. Running totals are not, since each job reports only what it spent itself.
    fn is_copied(&self, line: &[u8]) -> bool;
}

#[derive(Deserialize, Serialize)]
struct Header {
    format: u32,
    session: String,
}

/// Writes the copy of a session's transcript to `copy`. The agent may be running.
pub fn copy(transcripts: &dyn Transcripts, session: Uuid, masker: &Masker, copy: &File) -> io::Result<()> {
    let path = transcripts.find(session).ok_or(io::ErrorKind::NotFound)?;
    // The agent may have replaced the file with anything.
    let file = crate::worker::data::open_no_follow(File::options().read(true), &path)?;
    let found = file.metadata()?;
    if !found.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    if found.len() > limits::TRANSCRIPT as u64 {
        return Err(io::Error::other(format!("it is over the limit of {}", limits::display(limits::TRANSCRIPT))));
    }
    let mut copy = BufWriter::new(copy);
    serde_json::to_writer(&mut copy, &Header { format: FORMAT, session: session.to_string() })?;
    copy.write_all(b"\n")?;
    let (mut lines, mut line) = (BufReader::new(file.take(found.len())), Vec::new());
    while lines.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
        if transcripts.is_copied(&line) {
            copy.write_all(&masker.bytes(&line))?;
        }
        line.clear();
    }
    copy.flush()
}

/// Puts a copy where the agent finds it, and returns the session to resume.
pub fn restore(transcripts: &dyn Transcripts, mut copy: &File) -> io::Result<Uuid> {
    copy.rewind()?;
    let mut lines = BufReader::new(copy).split(b'\n');
    let header = serde_json::from_slice::<Header>(&lines.next().transpose()?.unwrap_or_default()).ok();
    let old = header.filter(|header| header.format == FORMAT).and_then(|header| Uuid::parse_str(&header.session).ok());
    let old = old.ok_or_else(|| io::Error::other("this worker does not know its format"))?.to_string();

    let session = Uuid::new_v4();
    let (path, new) = (transcripts.place(session), session.to_string());
    if let Some(folder) = path.parent() {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    }
    let mut file = BufWriter::new(File::options().write(true).create_new(true).mode(0o600).open(&path)?);
    let written = lines.try_for_each(|line| writeln!(file, "{}", String::from_utf8_lossy(&line?).replace(&old, &new)));
    written.and_then(|()| file.flush()).inspect_err(|_| drop(fs::remove_file(&path)))?;
    Ok(session)
}

/// Returns a file's size and SHA-256, in the form that the server expects.
pub fn measure(mut file: &File) -> io::Result<(i64, String)> {
    file.rewind()?;
    let (mut digest, mut size, mut buffer) = (Sha256::new(), 0, vec![0; 64 * 1024]);
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok((size, hex::encode(digest.finalize()))),
            read => {
                digest.update(&buffer[..read]);
                size += read as i64;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Folder(tempfile::TempDir);

    impl Transcripts for Folder {
        fn find(&self, session: Uuid) -> Option<PathBuf> {
            Some(self.place(session))
        }

        fn place(&self, session: Uuid) -> PathBuf {
            self.0.path().join(session.to_string())
        }

        fn is_copied(&self, line: &[u8]) -> bool {
            !line.starts_with(b"total")
        }
    }

    #[test]
    fn a_copy_is_masked_has_whole_lines_and_comes_back_as_a_new_session() {
        let (folder, old, file) = (Folder(tempfile::tempdir().unwrap()), Uuid::new_v4(), tempfile::tempfile().unwrap());
        fs::write(folder.place(old), format!("in {old}: a-secret-value\ntotal 5\nhalf a li")).unwrap();
        copy(&folder, old, &Masker::new(["a-secret-value"]), &file).unwrap();
        let new = restore(&folder, &file).unwrap();
        assert_ne!(new, old);
        assert_eq!(fs::read_to_string(folder.place(new)).unwrap(), format!("in {new}: [masked]\n"));
    }

    #[test]
    fn a_link_is_not_copied_and_an_unknown_format_not_restored() {
        let (folder, session) = (Folder(tempfile::tempdir().unwrap()), Uuid::new_v4());
        let mut file = tempfile::tempfile().unwrap();
        fs::write(folder.0.path().join("token"), "private\n").unwrap();
        std::os::unix::fs::symlink("token", folder.place(session)).unwrap();
        assert!(copy(&folder, session, &Masker::default(), &file).is_err());
        writeln!(file, r#"{{"format": 2, "session": "{session}"}}"#).unwrap();
        assert!(restore(&folder, &file).is_err());
    }
}
