//! A worker's disk, which can be filled: a tmpfs, where the machine allows one to be mounted.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader},
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Child, Command, Stdio},
};

/// Only what is written takes memory.
const ROOMY: &str = "64g";
/// Owns the mount until its stdin closes, which happens however the test process ends.
const KEEPER: &str =
    r#"mount -t tmpfs -o "size=$SIZE" tmpfs "$DISK" || exit; echo ready; read -r _; umount -l "$DISK""#;

pub struct Disk {
    pub path: PathBuf,
    pub can_fill: bool,
    keeper: Child,
}

impl Disk {
    pub fn new(path: PathBuf) -> Self {
        fs::create_dir(&path).unwrap();
        let mut keeper = Command::new("sh");
        keeper.args(["-c", KEEPER]).env("DISK", &path).env("SIZE", ROOMY).current_dir("/").process_group(0);
        let mut keeper = keeper.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(keeper.stdout.take().unwrap()).read_line(&mut line).unwrap();
        Self { path, can_fill: line == "ready\n", keeper }
    }

    pub fn fill(&self) {
        let disk = rustix::fs::statvfs(&self.path).unwrap();
        let mut ballast = File::create(self.path.join("ballast")).unwrap();
        self.resize(&((disk.f_blocks - disk.f_bfree) * disk.f_frsize + (16 << 20)).to_string());
        let full = io::copy(&mut io::repeat(0), &mut ballast).unwrap_err();
        assert_eq!(full.kind(), io::ErrorKind::StorageFull);
    }

    pub fn free(&self) {
        fs::remove_file(self.path.join("ballast")).unwrap();
        self.resize(ROOMY);
    }

    fn resize(&self, size: &str) {
        let mut mount = Command::new("mount");
        assert!(mount.args(["-o", &format!("remount,size={size}")]).arg(&self.path).status().unwrap().success());
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        // Waiting closes the keeper's stdin first.
        self.keeper.wait().unwrap();
    }
}
