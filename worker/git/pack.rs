//! Stores checkpoints as packs of the objects that a commit has and its base lacks. A checkpoint is used only once it
//! is known to be complete.

use std::{
    fs::File,
    io::{self, BufReader, Seek},
};

use drover::{checkpoint, limits, v1::Checkpoint};
use git2::{Oid, Repository};

use super::{BareClone, GitError, Result, lfs, oid};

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

    /// Creates an unnamed file on the clone's disk, since the system's temporary folder may be in memory.
    pub fn pack_file(&self) -> io::Result<File> {
        tempfile::tempfile_in(&self.path)
    }

    /// The git program writes the pack, since git2 would hold each file whole in the worker's memory.
    pub async fn pack(&self, task: &str, base: Oid, commit: Oid) -> Result<(Checkpoint, File)> {
        let (name, mut file) = (checkpoint_ref(task), self.pack_file()?);
        let with_lfs = self.with(move |repo| {
            for (sha256, path) in lfs::objects_since(repo, base, commit)? {
                checkpoint::write_lfs_object(&sha256, &path, &mut file)?;
            }
            Ok(file)
        });
        let mut file = with_lfs.await?;
        let git = self.git().streaming().args(checkpoint::PACK_COMMAND).stdout(file.try_clone()?);
        git.input(format!("{commit}\n^{base}\n").into()).run().await?;
        if file.metadata()?.len() > limits::CHECKPOINT as u64 {
            return Err(GitError::TooLarge(limits::display(limits::CHECKPOINT)));
        }
        self.with(move |repo| {
            let (size_bytes, sha256) = checkpoint::measure(&file)?;
            file.rewind()?;
            keep(repo, &name, commit)?;
            Ok((Checkpoint { base_commit: base.to_string(), commit: commit.to_string(), size_bytes, sha256 }, file))
        })
        .await
    }

    /// Adds a downloaded pack to the clone, which must have its base.
    pub async fn unpack(&self, task: &str, expected: &Checkpoint, mut file: File) -> Result<()> {
        let (_, commit) = (oid(&expected.base_commit)?, oid(&expected.commit)?);
        let size_and_digest = (expected.size_bytes, expected.sha256.clone());
        self.with(move |repo| {
            if checkpoint::measure(&file)? != size_and_digest {
                return Err(GitError::BadCheckpoint("its size or SHA-256 is not what the lease says".to_owned()));
            }
            file.rewind()?;
            let mut file = BufReader::new(file);
            checkpoint::read_lfs_objects(repo.path(), &mut file).map_err(|error| match error.kind() {
                io::ErrorKind::InvalidData => GitError::BadCheckpoint(error.to_string()),
                _ => error.into(),
            })?;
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
