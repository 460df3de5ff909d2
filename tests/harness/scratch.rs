//! A test's own folder and environment. Dropping it kills every process that was started in it, and a failed test shows
//! what those processes printed.

use std::{
    env,
    ffi::OsStr,
    fs::{self, Permissions},
    net::SocketAddr,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use tempfile::TempDir;
use tokio::net::TcpSocket;

use super::{Signal, postgres, process, source};

#[derive(Clone)]
pub struct Scratch(Arc<Folder>);

struct Folder {
    dir: TempDir,
    outputs: AtomicUsize,
    /// Bound but not listening, so that it refuses connections and nobody else can have its port.
    dead_end: TcpSocket,
}

impl Default for Scratch {
    fn default() -> Self {
        Self::new()
    }
}

impl Scratch {
    pub fn new() -> Self {
        let dir = tempfile::Builder::new().prefix("drover-test-").tempdir().unwrap();
        fs::set_permissions(&dir, Permissions::from_mode(0o755)).unwrap();
        for folder in ["home", "output", "tmp"] {
            fs::create_dir(dir.path().join(folder)).unwrap();
        }
        fs::set_permissions(dir.path().join("home"), Permissions::from_mode(0o700)).unwrap();
        fs::set_permissions(dir.path().join("tmp"), Permissions::from_mode(0o1777)).unwrap();
        let dead_end = TcpSocket::new_v4().unwrap();
        dead_end.bind(([127, 0, 0, 1], 0).into()).unwrap();
        Self(Arc::new(Folder { dir, outputs: AtomicUsize::new(0), dead_end }))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.dir.path().join(name)
    }

    /// A path as text, for arguments and settings.
    pub fn arg(&self, name: &str) -> String {
        self.path(name).display().to_string()
    }

    /// Writes a file, and gives its path as text.
    pub fn file(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        write(self.path(name), content);
        self.arg(name)
    }

    /// An address at which nothing answers.
    pub fn dead_end(&self) -> SocketAddr {
        self.0.dead_end.local_addr().unwrap()
    }

    /// A command that sees none of the developer's variables, settings or logins, and can reach no real model.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let system = ["/usr/local/bin", "/usr/bin", "/bin"].map(PathBuf::from);
        let path = [source(".tools/bin")].into_iter().chain(system).chain([postgres::programs().to_owned()]);
        let mut command = Command::new(program);
        command
            .env_clear()
            .env("PATH", env::join_paths(path).unwrap())
            .env("HOME", self.path("home"))
            .env("TMPDIR", self.path("tmp"))
            .env("LANG", "C.UTF-8")
            // Most tests' agents talk to the test through files outside their task.
            .env("DROVER_SANDBOX", "off")
            .env("ANTHROPIC_API_KEY", "dummy-key-for-the-scripted-model")
            .env("ANTHROPIC_BASE_URL", format!("http://{}", self.dead_end()))
            // Whatever else an agent would call goes nowhere.
            .env("HTTPS_PROXY", format!("http://{}", self.dead_end()))
            .env("NO_PROXY", "127.0.0.1,localhost")
            .current_dir(self.0.dir.path())
            .stdin(Stdio::null());
        command
    }

    /// The command lines of the live processes that work in this folder or name it.
    pub fn processes(&self) -> Vec<String> {
        self.0.processes().into_iter().map(|(_, line)| line).collect()
    }

    pub(super) fn new_output(&self, name: &str) -> PathBuf {
        self.path(&format!("output/{:03}-{name}", self.0.outputs.fetch_add(1, Ordering::Relaxed)))
    }
}

impl Folder {
    fn processes(&self) -> Vec<(i32, String)> {
        let folder = self.dir.path();
        let entries = fs::read_dir("/proc").unwrap().flatten();
        let ours = entries.filter_map(|entry| {
            let pid = entry.file_name().to_str()?.parse().ok()?;
            let line = read(entry.path().join("cmdline")).replace('\0', " ");
            let works_here = fs::read_link(entry.path().join("cwd")).is_ok_and(|cwd| cwd.starts_with(folder));
            (works_here || line.contains(folder.to_str()?)).then_some((pid, line))
        });
        ours.collect()
    }

    fn show_outputs(&self) {
        let mut files: Vec<_> = fs::read_dir(self.dir.path().join("output")).unwrap().flatten().collect();
        files.sort_by_key(fs::DirEntry::file_name);
        for file in files {
            let text = read(file.path());
            let lines: Vec<_> = text.lines().map(|line| drover::text::cut(line, 400)).collect();
            if !lines.is_empty() {
                eprintln!("--- {}\n{}", file.file_name().display(), lines[lines.len().saturating_sub(40)..].join("\n"));
            }
        }
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        for (pid, _) in self.processes() {
            process::signal(pid, Signal::KILL);
        }
        if std::thread::panicking() {
            self.show_outputs();
        }
    }
}

/// Returns a file's text, or "" if the file does not exist.
pub fn read(path: impl AsRef<Path>) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

/// Writes a file and the folders above it. A file that begins with `#!` is made executable.
pub fn write(path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
    let path = path.as_ref();
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, &content).unwrap();
    if content.as_ref().starts_with(b"#!") {
        fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap();
    }
}

/// Returns `text` as Windows programs save it: with CRLF and a byte order mark, in UTF-16 (LE and BE) and UTF-8.
pub fn as_people_save_it(text: &str) -> [Vec<u8>; 3] {
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16 = |bytes: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(bytes).collect();
    [utf16(u16::to_le_bytes), utf16(u16::to_be_bytes), windows.into_bytes()]
}
