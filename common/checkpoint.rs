//! The bytes of a checkpoint, which workers and the CLI both read and write: the work's new Git LFS objects, and then a
//! git pack. Each LFS object is a line `LFS SHA256 SIZE`, followed by its bytes.

use std::{
    fs::{self, File},
    io::{self, BufRead, Read, Seek, Write},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use sha2::{Digest, Sha256};

use crate::limits;

/// Makes git print the pack of the range on its stdin. The sparse algorithm would add files that a partial clone lacks.
pub const PACK_COMMAND: [&str; 5] = ["pack-objects", "--revs", "--stdout", "--quiet", "--no-sparse"];
const LFS_HEADER: &str = "LFS ";
const LONGEST_HEADER: u64 = 1024;

/// Where Git LFS keeps the object with this digest. Returns `None` if `sha256` is no digest.
pub fn lfs_object_path(git_dir: &Path, sha256: &str) -> Option<PathBuf> {
    let is_digest = sha256.len() == 64 && sha256.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_digest.then(|| git_dir.join("lfs/objects").join(&sha256[..2]).join(&sha256[2..4]).join(sha256))
}

pub fn write_lfs_object(sha256: &str, path: &Path, to: &mut impl Write) -> io::Result<()> {
    let mut object = File::open(path)?;
    writeln!(to, "{LFS_HEADER}{sha256} {}", object.metadata()?.len())?;
    io::copy(&mut object, to).map(drop)
}

/// Stores a checkpoint's LFS objects in `git_dir`, and leaves `from` at the start of the pack. A damaged checkpoint
/// gives an error of the kind `InvalidData`.
pub fn read_lfs_objects(git_dir: &Path, from: &mut impl BufRead) -> io::Result<()> {
    let damaged = |why: &str| io::Error::new(io::ErrorKind::InvalidData, why);
    // The first byte tells an LFS header from a pack, and the buffer may hold only one byte.
    while from.fill_buf()?.first() == LFS_HEADER.as_bytes().first() {
        let mut line = String::new();
        from.by_ref().take(LONGEST_HEADER).read_line(&mut line)?;
        let header = line.trim_end().strip_prefix(LFS_HEADER).and_then(|rest| rest.split_once(' '));
        let header = header.and_then(|(sha256, size)| lfs_object_path(git_dir, sha256).zip(size.parse().ok()));
        let (path, size) = header.ok_or_else(|| damaged("an LFS object has no header"))?;
        let mut draft = tempfile::NamedTempFile::new_in(git_dir)?;
        if io::copy(&mut from.by_ref().take(size), &mut draft)? != size {
            return Err(damaged("an LFS object is cut short"));
        }
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        draft.persist(path)?;
    }
    Ok(())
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

/// Reads a file as the parts of an upload. An empty file has one part. A failed read ends the parts early, and the
/// server then refuses the upload.
pub fn parts(file: Arc<File>, size: i64) -> impl Iterator<Item = Vec<u8>> {
    let size = usize::try_from(size).unwrap_or_default();
    (0..size.max(1)).step_by(limits::CHECKPOINT_PART).map_while(move |offset| {
        let mut data = vec![0; limits::CHECKPOINT_PART.min(size - offset)];
        file.read_exact_at(&mut data, offset as u64).ok().map(|()| data)
    })
}
