//! Finds the machine's Postgres programs, which most packages keep off the PATH.

use std::{
    cmp::Reverse,
    fs, iter,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Result, anyhow};

/// Where packages install Postgres, as a parent folder and the prefix of each version's subfolder. The entries are for
/// Debian, Red Hat, Alpine, Homebrew (three) and Postgres.app.
const PLACES: [(&str, &str); 7] = [
    ("/usr/lib/postgresql", ""),
    ("/usr", "pgsql-"),
    ("/usr/libexec", "postgresql"),
    ("/opt/homebrew/opt", "postgresql"),
    ("/usr/local/opt", "postgresql"),
    ("/home/linuxbrew/.linuxbrew/opt", "postgresql"),
    ("/Applications/Postgres.app/Contents/Versions", ""),
];

pub struct Programs {
    pub folder: PathBuf,
    pub major: String,
}

impl Programs {
    /// A cluster opens only with the major version that made it, so `major` must match if it is given.
    pub fn find(major: Option<&str>) -> Result<Self> {
        let on_path = which::which_all("initdb").into_iter().flatten();
        let on_path = on_path.filter_map(|initdb| Some(initdb.canonicalize().ok()?.parent()?.to_owned()));
        let configured = iter::once_with(|| first_line(Path::new("pg_config"), "--bindir").map(PathBuf::from));
        let folders = on_path.chain(configured.flatten()).chain(PLACES.into_iter().flat_map(installed));
        let found = folders.filter_map(Self::in_folder).find(|found| major.is_none_or(|major| found.major == major));
        found.ok_or_else(|| match major {
            Some(major) => anyhow!(
                "the data folder was made by Postgres {major}, which is not installed; install it \
                 (`apt install postgresql-{major}`, `brew install postgresql@{major}`), or give another --data"
            ),
            None => anyhow!(
                "Postgres is not installed; install it (`apt install postgresql`, `dnf install postgresql-server`, \
                 `brew install postgresql@17`), or give --database-url"
            ),
        })
    }

    fn in_folder(folder: PathBuf) -> Option<Self> {
        let version = first_line(&folder.join("postgres"), "--version").filter(|_| folder.join("initdb").is_file())?;
        Some(Self { major: first_number(&version)?.to_string(), folder })
    }
}

/// Lists the candidate folders in one of `PLACES`, newest version first.
fn installed((parent, prefix): (&str, &str)) -> Vec<PathBuf> {
    let entries = fs::read_dir(parent).into_iter().flatten().flatten();
    let mut names: Vec<String> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.retain(|name| name.starts_with(prefix));
    names.sort_by_key(|name| Reverse(first_number(name)));
    names.iter().map(|name| Path::new(parent).join(name)).flat_map(|root| [root.join("bin"), root]).collect()
}

fn first_line(program: &Path, flag: &str) -> Option<String> {
    let output = Command::new(program).arg(flag).output().ok().filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).lines().next()?.to_owned())
}

fn first_number(text: &str) -> Option<u32> {
    text.split(|c: char| !c.is_ascii_digit()).find(|digits| !digits.is_empty())?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_major_version_is_read_from_output_and_folder_names() {
        assert_eq!(first_number("postgres (PostgreSQL) 15.18 (Debian 15.18-0+deb12u1)"), Some(15));
        assert_eq!(first_number("postgres (PostgreSQL) 18beta1"), Some(18));
        assert_eq!(first_number("postgresql@17"), Some(17));
    }
}
