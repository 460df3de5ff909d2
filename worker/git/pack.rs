//! Stores checkpoints as packs of the objects that a commit has and its base lacks. A checkpoint is used only once it
//! is known to be complete.

use std::{
    fs::File,
    io::{self, BufReader, BufWriter, Seek, Write},
};

use drover::{limits, v1::Checkpoint};
use git2::{Oid, Repository};
use sha2::{Digest, Sha256};

use super::{BareClone, GitError, Result, lfs, oid};

/// A pack in an unnamed temporary file, whose size and digest are computed as it is written.
pub struct PackFile {
    file: BufWriter<File>,
    size: usize,
    digest: Sha256,
}

impl PackFile {
    /// Creates the file on the clone's disk, since the system's temporary folder may be in memory.
    pub fn new(clone: &BareClone) -> io::Result<Self> {
        Ok(Self { file: BufWriter::new(tempfile::tempfile_in(&clone.path)?), size: 0, digest: Sha256::new() })
    }

    fn finish(self, base: Oid, commit: Oid) -> io::Result<(Checkpoint, File)> {
        let mut file = self.file.into_inner()?;
        file.rewind()?;
        let checkpoint = Checkpoint {
            base_commit: base.to_string(),
            commit: commit.to_string(),
            size_bytes: self.size as i64,
            sha256: hex::encode(self.digest.finalize()),
        };
        Ok((checkpoint, file))
    }
}

impl Write for PackFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.size + bytes.len() > limits::CHECKPOINT {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.file.write_all(bytes)?;
        self.size += bytes.len();
        self.digest.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

/// The ref that marks the task's newest checkpoint as complete, and protects it from git's garbage collection.
pub(super) fn checkpoint_ref(task: &str) -> String {
    format!("refs/drover/{task}")
}

fn keep(repo: &Repository, name: &str, commit: Oid) -> Result<()> {
    repo.reference(name, commit, true, "checkpoint")?;
    Ok(())
}

impl BareClone {
    pub async fn has_checkpoint(&self, task: &str, commit: Oid) -> Result<bool> {
        let name = checkpoint_ref(task);
        self.with(move |repo| Ok(repo.refname_to_id(&name) == Ok(commit) && repo.find_commit(commit).is_ok())).await
    }

    pub async fn pack(&self, task: &str, base: Oid, commit: Oid) -> Result<(Checkpoint, File)> {
        let (name, mut pack) = (checkpoint_ref(task), PackFile::new(self)?);
        self.with(move |repo| {
            let mut commits = repo.revwalk()?;
            commits.push(commit)?;
            commits.hide(base)?;
            let mut builder = repo.packbuilder()?;
            builder.insert_walk(&mut commits)?;
            let mut written = lfs::pack(repo, base, commit, &mut pack)?;
            let built = builder.foreach(|bytes| {
                if written.is_ok() {
                    written = pack.write_all(bytes);
                }
                written.is_ok()
            });
            written.map_err(|error| match error.kind() {
                io::ErrorKind::FileTooLarge => GitError::TooLarge(limits::display(limits::CHECKPOINT)),
                _ => error.into(),
            })?;
            built?;
            keep(repo, &name, commit)?;
            Ok(pack.finish(base, commit)?)
        })
        .await
    }

    /// Adds a downloaded pack to the clone, which must have its base.
    pub async fn unpack(&self, task: &str, expected: &Checkpoint, pack: PackFile) -> Result<()> {
        let (base, commit) = (oid(&expected.base_commit)?, oid(&expected.commit)?);
        let (found, file) = pack.finish(base, commit)?;
        if found != *expected {
            return Err(GitError::BadCheckpoint("its size or SHA-256 is not what the lease says".to_owned()));
        }
        self.with(move |repo| {
            let mut file = BufReader::new(file);
            lfs::unpack(repo.path(), &mut file)?;
            let objects = repo.odb()?;
            let mut writer = objects.packwriter()?;
            // git2 says only "Write error", which would hide a full disk.
            let with_cause = |error| io::Error::other(format!("{error}: {}", git2::Error::last_error(-1).message()));
            io::copy(&mut file, &mut writer).map_err(with_cause)?;
            writer.commit().map_err(|error| GitError::BadCheckpoint(error.message().to_owned()))?;
            Ok(())
        })
        .await?;

        // git2 accepts a pack that lacks objects.
        let walk = ["rev-list", "--objects", "--quiet", &expected.commit, "--not", &expected.base_commit];
        let walked = self.git().args(walk).output().await?;
        if !walked.succeeded() {
            return Err(GitError::BadCheckpoint(walked.message()));
        }
        let name = checkpoint_ref(task);
        self.with(move |repo| keep(repo, &name, commit)).await
    }
}
