//! Recognises a past commit's change in a copy of the project, which may be of any later release.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use drover::{paths, text};
use walkdir::WalkDir;

use crate::repo::history::{History, PastCommit};

const LARGEST_FILE: usize = 8 << 20;
const SHORTEST_LINE: usize = 8;
/// Two files with this many lines in common are related, however much one of them has grown.
const TELLING_LINES: usize = 5;
/// Unrelated files share licence comments and imports.
const USUAL_STARTS: [&str; 9] = ["# ", "//", "/*", "*", "import ", "from ", "use ", "package ", "#include"];

type Lines = BTreeSet<String>;

/// The source and test files that some commits changed, by the last part of their path.
#[derive(Default)]
pub struct Answers(BTreeMap<String, Vec<ChangedFile>>);

struct ChangedFile {
    after: Lines,
    added: Lines,
    removed: Lines,
}

impl Answers {
    pub fn of<'a>(history: &History, commits: impl IntoIterator<Item = &'a PastCommit>) -> Self {
        let mut answers = Self::default();
        for commit in commits {
            let files = commit.files.iter().filter(|path| paths::is_source(path) || paths::is_test(path));
            let versions =
                files.map(|path| (path, [&commit.parent, &commit.id].map(|id| lines(&history.text(id, path)))));
            let versions = Vec::from_iter(versions);
            // A line that only moved from one file to another is no part of the answer.
            let all_before: Lines = versions.iter().flat_map(|(_, [before, _])| before.clone()).collect();
            for (path, [before, after]) in versions {
                let file = ChangedFile { added: &after - &all_before, removed: &before - &after, after };
                answers.0.entry(path.rsplit('/').next().unwrap_or(path).into()).or_default().push(file);
            }
        }
        answers
    }

    pub fn file_names(&self) -> Vec<&str> {
        self.0.keys().map(String::as_str).collect()
    }

    /// Lists the files at or below `root` that hold an answer.
    pub fn copies_in(&self, root: &Path) -> impl Iterator<Item = PathBuf> {
        let files = WalkDir::new(root).into_iter().flatten().filter(|entry| entry.file_type().is_file());
        files.filter_map(|entry| {
            let changed = self.0.get(entry.file_name().to_str()?)?;
            let found = lines(&text::read_file(entry.path(), LARGEST_FILE).ok()?);
            changed.iter().any(|file| file.is_given_away_by(&found)).then(|| entry.into_path())
        })
    }
}

impl ChangedFile {
    fn is_given_away_by(&self, found: &Lines) -> bool {
        let shared = self.after.intersection(found).count();
        if shared == 0 || shared * 3 < self.after.len() || (shared < TELLING_LINES && shared * 2 < found.len()) {
            return false;
        }
        match self.added.is_empty() {
            true => !self.removed.is_empty() && self.removed.is_disjoint(found) && shared * 4 >= self.after.len() * 3,
            false => self.added.intersection(found).count() * 2 > self.added.len(),
        }
    }
}

/// Returns the lines that tell one file from another.
fn lines(text: &str) -> Lines {
    let is_telling =
        |line: &&str| line.len() >= SHORTEST_LINE && !USUAL_STARTS.iter().any(|start| line.starts_with(start));
    text.lines().map(str::trim).filter(is_telling).map(String::from).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_release_gives_a_change_away_and_an_earlier_or_unrelated_file_does_not() {
        let file = |numbers: &[u8]| lines(&numbers.iter().map(|n| format!("statement({n});\n")).collect::<String>());
        let change = |before, after| {
            let (before, after) = (file(before), file(after));
            ChangedFile { added: &after - &before, removed: &before - &after, after }
        };
        let (edit, removal) = (change(&[1, 2, 3, 4, 5, 6], &[1, 2, 3, 4, 5, 7]), change(&[1, 2, 3], &[1, 2]));

        assert!(edit.is_given_away_by(&file(&[2, 3, 4, 5, 7, 8, 9, 10, 11, 12, 13])));
        assert!(!edit.is_given_away_by(&file(&[1, 2, 3, 4, 5, 6])));
        assert!(!edit.is_given_away_by(&file(&[1, 7, 20, 21, 22, 23])));
        assert!(removal.is_given_away_by(&file(&[1, 2, 4])));
        assert!(!removal.is_given_away_by(&file(&[1, 2, 3])) && !removal.is_given_away_by(&file(&[8, 9])));
    }
}
