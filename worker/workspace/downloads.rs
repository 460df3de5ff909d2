//! Lists the folders of a home that are safe to reuse for any commit: downloads, and caches keyed by their inputs'
//! content. Anything else in a home could be an installed package that a manifest has since dropped, or a result built
//! from other source.

use std::{fs, io, io::Write, path::Path, time::SystemTime};

use walkdir::WalkDir;

use crate::worker::data;

/// The reusable folders. Each path begins with the name of the environment variable whose folder it is in.
const FOLDERS: &str = "
    HOME/.npm HOME/.yarn HOME/.bun/install/cache HOME/.local/share/pnpm HOME/.local/share/uv/python HOME/.bundle/cache
    HOME/.m2/repository HOME/.m2/wrapper HOME/.nuget/packages GOCACHE GOMODCACHE UV_CACHE_DIR SCCACHE_DIR COREPACK_HOME";

/// Caches that a variable can relocate. Each entry has the variable, its default folder, and the reusable subfolders.
const MOVABLE: [(&str, &str, &str); 4] = [
    ("CARGO_HOME", "HOME/.cargo", "registry git"),
    ("GOPATH", "HOME/go", "pkg"),
    ("GRADLE_USER_HOME", "HOME/.gradle", "wrapper jdks caches/modules-2"),
    (
        "XDG_CACHE_HOME",
        "HOME/.cache",
        "pip uv pypoetry/cache pypoetry/artifacts yarn pnpm node node-gyp deno composer go-build ccache sccache
         ms-playwright Cypress puppeteer huggingface pre-commit",
    ),
];

/// Whether `path` is within a reusable folder, or is an ancestor of one.
pub fn is_reusable(path: &Path) -> bool {
    let meets = |path: &Path, folders: &str| {
        folders.split_whitespace().any(|folder| path.starts_with(folder) || Path::new(folder).starts_with(path))
    };
    let is_movable = |(variable, usual, folders): &(&str, &str, &str)| {
        path.strip_prefix(variable).or(path.strip_prefix(usual)).is_ok_and(|inside| meets(inside, folders))
    };
    meets(path, FOLDERS) || MOVABLE.iter().any(is_movable)
}

/// Removes everything but the reusable folders from `home`, in which checks have run.
pub fn keep_only(home: &Path) -> io::Result<()> {
    fs::create_dir_all(home)?;
    // No listed folder lies deeper.
    let mut entries = WalkDir::new(home).min_depth(1).max_depth(5).sort_by_file_name().into_iter();
    while let Some(entry) = entries.next().transpose()? {
        let (path, is_folder) =
            (entry.path().strip_prefix(home).map_err(io::Error::other)?, entry.file_type().is_dir());
        if !is_reusable(path) {
            if is_folder {
                entries.skip_current_dir();
            }
            data::remove(entry.path())?;
        } else if is_folder && (path == "GOCACHE" || path.ends_with("go-build")) {
            entries.skip_current_dir();
            expire_go_tests(entry.path())?;
        }
    }
    Ok(())
}

/// Does what `go clean -testcache` does. Cached test results could be stale, because Go does not see the files that a
/// test's child processes read.
fn expire_go_tests(cache: &Path) -> io::Result<()> {
    let (path, now) = (cache.join("testexpire.txt"), SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default());
    data::remove(&path)?;
    writeln!(fs::File::create_new(path)?, "{}", now.as_nanos())
}
