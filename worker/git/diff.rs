//! Says what differs between two commits.

use drover::{
    limits,
    v1::{ChangedFile, Committed, FileAction},
};
use git2::{Delta, Diff, DiffDelta, DiffOptions, Oid, Patch, Repository};

use super::{BareClone, Result, changes};

/// A larger file is shown as binary, which bounds the memory of a diff.
const LARGEST_TEXT: i64 = 16 * 1024 * 1024;

impl BareClone {
    pub async fn describe(&self, base: Oid, commit: Oid) -> Result<Committed> {
        self.with(move |repo| {
            let diff = between(repo, base, commit)?;
            let (mut files, mut text) = (Vec::new(), Vec::new());
            for (number, delta) in diff.deltas().enumerate().take(limits::CHANGED_FILES) {
                let mut patch = Patch::from_diff(&diff, number)?;
                let (_, insertions, deletions) = patch.as_ref().map_or(Ok((0, 0, 0)), Patch::line_stats)?;
                list(&mut files, &delta, insertions, deletions);
                if let Some(patch) = patch.as_mut().filter(|_| text.len() <= limits::DIFF) {
                    text.extend_from_slice(&patch.to_buf()?);
                }
            }
            if text.len() > limits::DIFF || diff.deltas().len() > limits::CHANGED_FILES {
                cut(&mut text);
            }
            Ok(Committed { base_commit: base.to_string(), commit: commit.to_string(), files, diff: text })
        })
        .await
    }
}

pub(super) fn between(repo: &Repository, from: Oid, to: Oid) -> Result<Diff<'_>> {
    let mut options = DiffOptions::new();
    // Left to itself, git2 walks all of both trees.
    for change in changes::between(repo, Some(from), to)? {
        options.pathspec(change.path).disable_pathspec_match(true);
    }
    let (from, to) = (repo.find_commit(from)?.tree()?, repo.find_commit(to)?.tree()?);
    options.max_size(LARGEST_TEXT).old_prefix("a/").new_prefix("b/");
    Ok(repo.diff_tree_to_tree(Some(&from), Some(&to), Some(&mut options))?)
}

pub(super) fn path_of(delta: &DiffDelta) -> String {
    String::from_utf8_lossy(delta.new_file().path_bytes().unwrap_or_default()).into_owned()
}

fn list(files: &mut Vec<ChangedFile>, delta: &DiffDelta, insertions: usize, deletions: usize) {
    let count = |lines: usize| i32::try_from(lines).unwrap_or(i32::MAX);
    let action = match delta.status() {
        Delta::Added => FileAction::Added,
        Delta::Deleted => FileAction::Removed,
        _ => FileAction::Modified,
    };
    let (path, insertions, deletions) = (path_of(delta), count(insertions), count(deletions));
    let new = delta.new_file();
    let object = if new.exists() { format!("{} {:o}", new.id(), u32::from(new.mode())) } else { String::new() };
    match files.last_mut() {
        // A file that became a link, or the reverse, comes as a removal and an addition.
        Some(last) if last.path == path => {
            last.set_action(FileAction::Modified);
            (last.insertions, last.object) = (insertions, object);
        }
        _ => files.push(ChangedFile { path, action: action.into(), insertions, deletions, object }),
    }
}

fn cut(text: &mut Vec<u8>) {
    let mark = drover::artefact::DIFF_CUT_MARK;
    text.truncate(limits::DIFF - mark.len());
    text.truncate(memchr::memrchr(b'\n', text).map_or(0, |newline| newline + 1));
    text.extend_from_slice(mark.as_bytes());
}
