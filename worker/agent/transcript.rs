//! Copies an agent's transcript of a conversation so that it can be restored elsewhere. A copy has its secrets masked,
//! and holds only whole lines.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, Read, Write},
    path::PathBuf,
};

use drover::{limits, mask::Masker, transcript};
use uuid::Uuid;

/// Where and how an agent keeps its transcripts, each a file of JSON lines.
pub trait Transcripts: Send + Sync {
    /// Returns the transcript of a session that the agent has begun.
    fn find(&self, session: Uuid) -> Option<PathBuf>;

    /// Returns the path at which the agent would find `session` when asked to resume it.
    fn place(&self, session: Uuid) -> PathBuf;

    /// Whether a line is part of the copy. Running totals are not, since each job reports only what it spent itself.
    fn is_copied(&self, line: &[u8]) -> bool;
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
    transcript::write_header(session, &mut copy)?;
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
pub fn restore(transcripts: &dyn Transcripts, copy: &File) -> io::Result<Uuid> {
    transcript::restore(copy, |session| transcripts.place(session))
}

#[cfg(test)]
mod tests {
    use std::fs;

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
