//! Writes artefacts to a task's folder and collects them from it. They are regular files of limited size, and are never
//! read through a link.

use std::{
    fs::{self, File},
    io::{self, Read},
    os::unix::fs::MetadataExt,
    path::Path,
};

use drover::{artefact, limits, mask::Masker, v1::Artefact};
use rustix::{
    fs::{Mode, OFlags},
    io::Errno,
};

use crate::worker::{
    data,
    failure::{Failure, FailureKind},
};

/// Makes the artefact folders hold `inputs` and nothing else.
pub fn replace(task: &Path, inputs: &[Artefact]) -> io::Result<()> {
    for folder in artefact::FOLDERS.map(|folder| task.join(folder)) {
        data::remove(&folder)?;
        fs::create_dir_all(&folder)?;
    }
    inputs.iter().try_for_each(|input| write(task, input))
}

/// Replaces whatever has the artefact's name.
pub fn write(task: &Path, artefact: &Artefact) -> io::Result<()> {
    let (folder, _) = split(&artefact.name)?;
    let (folder, path) = (task.join(folder), task.join(&artefact.name));
    if !folder.symlink_metadata().is_ok_and(|found| found.is_dir()) {
        data::remove(&folder)?;
        fs::create_dir_all(&folder)?;
    }
    data::remove(&path)?;
    fs::write(path, &artefact.content)
}

/// Reads the artefacts in `names` that exist, with secrets masked.
pub fn collect(task: &Path, names: &[String], masker: &Masker) -> Result<Vec<Artefact>, Failure> {
    let mut artefacts = Vec::new();
    for name in names {
        match read(task, name) {
            Ok(content) => artefacts.push(Artefact { name: name.clone(), content: masker.bytes(&content) }),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => {
                let limit = limits::display(limits::ARTEFACT);
                let message = format!("cannot take {name}: {error}; write it as a regular file of at most {limit}");
                return Err(FailureKind::Failed.because(message));
            }
        }
    }
    Ok(artefacts)
}

fn split(name: &str) -> io::Result<(&str, &str)> {
    let parts = name.split_once('/').filter(|_| artefact::is_in_folder(name));
    parts.ok_or_else(|| io::Error::other(format!("'{name}' is no name for an artefact")))
}

fn read(task: &Path, name: &str) -> io::Result<Vec<u8>> {
    let (folder, file) = split(name)?;
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let opened = rustix::fs::open(task.join(folder), flags | OFlags::DIRECTORY, Mode::empty())
        .and_then(|folder| rustix::fs::openat(folder, file, flags, Mode::empty()));
    let file = File::from(opened.map_err(|error| match error {
        Errno::LOOP | Errno::MLINK => io::Error::other("it is a symbolic link"),
        Errno::NOTDIR => io::Error::other("its folder is a link or a file"),
        other => other.into(),
    })?);
    let found = file.metadata()?;
    if !found.is_file() {
        return Err(io::Error::other("it is a FIFO, a device or a folder"));
    }
    if found.nlink() > 1 {
        return Err(io::Error::other("it is a hard link"));
    }
    if found.len() > limits::ARTEFACT as u64 {
        return Err(io::Error::other(format!("it is too large, at {} bytes", found.len())));
    }
    let mut content = Vec::new();
    file.take(limits::ARTEFACT as u64).read_to_end(&mut content)?;
    Ok(content)
}

#[cfg(test)]
mod tests {
    use std::{os::unix::fs::symlink, process::Command};

    use super::*;

    #[test]
    fn only_regular_files_within_the_limit_are_taken() {
        let folder = tempfile::tempdir().unwrap();
        let task = folder.path();
        replace(task, &[Artefact { name: "plan/good".into(), content: b"a-secret-value".into() }]).unwrap();
        fs::write(task.join("token"), "outside").unwrap();
        symlink("../token", task.join("plan/soft")).unwrap();
        fs::hard_link(task.join("token"), task.join("plan/hard")).unwrap();
        assert!(Command::new("mkfifo").arg(task.join("plan/fifo")).status().unwrap().success());
        File::create(task.join("plan/huge")).unwrap().set_len(2 << 30).unwrap();
        fs::remove_dir(task.join("review")).unwrap();
        symlink(".", task.join("review")).unwrap();

        let take = |name: &str| collect(task, &[name.to_owned()], &Masker::new(["a-secret-value"]));
        assert_eq!(take("plan/good").unwrap()[0].content, b"[masked]");
        assert_eq!(take("plan/absent").unwrap(), []);
        for (name, reason) in [
            ("plan/soft", "symbolic link"),
            ("plan/hard", "hard link"),
            ("plan/fifo", "FIFO"),
            ("plan/huge", "too large"),
            ("review/token", "link"),
            ("plan/../token", "no name"),
        ] {
            let message = take(name).unwrap_err().message;
            assert!(message.contains(reason), "{message}");
        }

        replace(task, &[]).unwrap();
        assert_eq!(fs::read_dir(task.join("plan")).unwrap().count(), 0);
        assert!(task.join("token").exists());
    }
}
