//! The stored copy of an agent's transcript, which a worker or the CLI gives back to the agent's program.
//!
//! A copy is one line of JSON that names the session, then the transcript's lines. It is restored as a new session, so
//! that it cannot be confused with a longer transcript of the old session, or with one that an agent still writes.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, BufRead, BufReader, BufWriter, Seek, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

const FORMAT: u32 = 1;

#[derive(Deserialize, Serialize)]
struct Header {
    format: u32,
    session: String,
}

pub fn write_header(session: Uuid, copy: &mut impl Write) -> io::Result<()> {
    writeln!(copy, "{}", serde_json::to_string(&Header { format: FORMAT, session: session.to_string() })?)
}

/// Where Codex looks for a session that begins now. `sessions` is that folder of Codex's home.
pub fn codex_path(sessions: &Path, session: Uuid) -> PathBuf {
    let time = jiff::ZonedDateTime::now();
    sessions.join(format!("{}-{session}.jsonl", time.strftime("%Y/%m/%d/rollout-%Y-%m-%dT%H-%M-%S")))
}

/// Writes a copy to the path that `path_of` gives for a new session, and returns that session.
pub fn restore(mut copy: &File, path_of: impl FnOnce(Uuid) -> PathBuf) -> io::Result<Uuid> {
    copy.rewind()?;
    let mut lines = BufReader::new(copy).split(b'\n');
    let header = serde_json::from_slice::<Header>(&lines.next().transpose()?.unwrap_or_default()).ok();
    let old = header.filter(|header| header.format == FORMAT).and_then(|header| Uuid::parse_str(&header.session).ok());
    let old = old.ok_or_else(|| io::Error::other("this release does not know its format"))?.to_string();

    let session = Uuid::new_v4();
    let (path, new) = (path_of(session), session.to_string());
    if let Some(folder) = path.parent() {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    }
    let mut file = BufWriter::new(File::options().write(true).create_new(true).mode(0o600).open(&path)?);
    let written = lines.try_for_each(|line| writeln!(file, "{}", String::from_utf8_lossy(&line?).replace(&old, &new)));
    written.and_then(|()| file.flush()).inspect_err(|_| drop(fs::remove_file(&path)))?;
    Ok(session)
}
