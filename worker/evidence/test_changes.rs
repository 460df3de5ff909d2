//! Sorts a change's files by what they do to tests.

use std::path::PathBuf;

use drover::paths;

use crate::worker::git::{self, BareClone, FileChange, FileVersion, Oid};

/// The text that marks the start of the tests within a source file, by the file's extension.
const INLINE_TESTS: [(&str, &str); 3] = [("rs", "#[cfg(test)]"), ("rs", "#[test]"), ("zig", "\ntest ")];

#[derive(Default)]
pub struct TestChanges {
    /// The test files that the change adds or adds to.
    pub new_tests: Vec<FileVersion>,
    /// The paths of the `new_tests` that the base lacks.
    pub added: Vec<PathBuf>,
    /// The old paths of the `new_tests` that were renamed.
    pub renamed_from: Vec<PathBuf>,
    /// The base's version of each test file in which the change does more than append.
    pub old_tests: Vec<FileVersion>,
    /// The base's version of each test file that the change only appends to.
    pub before_appending: Vec<FileVersion>,
    /// Whether a line of one of `old_tests` was changed or removed. If not, lines were only inserted, which can still
    /// disable a test.
    pub rewrites_old_tests: bool,
    pub changes_code: bool,
    /// Whether tests that share a file with the code have gained lines (`adds_`) or lost lines (`rewrites_`). Such
    /// tests cannot be run apart from the code.
    pub adds_inline_tests: bool,
    pub rewrites_inline_tests: bool,
}

impl TestChanges {
    pub async fn between(clone: &BareClone, base: Oid, commit: Oid) -> git::Result<Self> {
        let mut sorted = Self::default();
        for change in clone.file_changes(base, commit).await? {
            if !sorted.take_test_file(&change) {
                sorted.changes_code = true;
                let (old, new) = (inline_tests(clone, &change.old).await?, inline_tests(clone, &change.new).await?);
                sorted.adds_inline_tests |= !has_lines_of(&old, &new);
                sorted.rewrites_inline_tests |= !has_lines_of(&new, &old);
            }
        }
        Ok(sorted)
    }

    /// Records the change if the file is a test before or after it, and returns whether it is.
    fn take_test_file(&mut self, change: &FileChange) -> bool {
        let [old, new] =
            [&change.old, &change.new].map(|version| version.as_ref().filter(|it| paths::is_test(&it.name())));
        let only_deletes = change.insertions == 0 && change.deletions > 0;
        if let Some(new) = new.filter(|new| !only_deletes && old.is_none_or(|old| old.blob != new.blob)) {
            self.new_tests.push(new.clone());
            self.added.extend(old.is_none().then(|| new.path.clone()));
            self.renamed_from.extend(old.map(|old| old.path.clone()).filter(|path| *path != new.path));
        }
        if let Some(old) = old.filter(|_| new.is_none() || !change.only_appends) {
            // Under both names, a renamed file would define its tests twice.
            self.old_tests.push(FileVersion { path: new.unwrap_or(old).path.clone(), ..old.clone() });
            self.rewrites_old_tests |= new.is_none() || !change.keeps_old_lines;
        } else if let Some((old, new)) = old.zip(new).filter(|(old, new)| old.blob != new.blob) {
            self.before_appending.push(FileVersion { path: new.path.clone(), ..old.clone() });
        }
        old.or(new).is_some()
    }
}

/// The part of a source file from its first test on.
async fn inline_tests(clone: &BareClone, file: &Option<FileVersion>) -> git::Result<String> {
    let Some(file) = file else { return Ok(String::new()) };
    let openers: Vec<_> =
        INLINE_TESTS.iter().filter(|(extension, _)| file.path.extension() == Some(extension.as_ref())).collect();
    let text = if openers.is_empty() { String::new() } else { clone.text_of(file.blob).await? };
    Ok(openers.iter().filter_map(|(_, opener)| text.find(opener)).min().map_or("", |start| &text[start..]).to_owned())
}

/// Whether `text` has every line of `part`, in order.
fn has_lines_of(text: &str, part: &str) -> bool {
    let mut lines = text.lines();
    part.lines().all(|wanted| lines.any(|line| line == wanted))
}
