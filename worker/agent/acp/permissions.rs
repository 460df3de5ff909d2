//! Decides an agent's permission requests. Outside a sandbox, the agent may use its task's folders and run the
//! project's checks.

use std::path::{Component, Path, PathBuf};

use agent_client_protocol::v1::schema::{
    PermissionOption, PermissionOptionKind, RequestPermissionOutcome, RequestPermissionResponse,
    SelectedPermissionOutcome, ToolKind,
};

use super::calls::Call;
use crate::worker::agent::{
    Brief,
    brief::{DENIED_GIT_OPTIONS, READING_GIT},
};

/// The characters allowed in a command's extra arguments, besides letters and digits. A shell acts on none of them.
const PLAIN: &str = " -_./:=,+@^~%";

pub fn allows(brief: &Brief, call: &Call) -> bool {
    let tree = brief.task.tree();
    let stays_in = |folders: Vec<PathBuf>| {
        let is_inside = |path: PathBuf| folders.iter().any(|folder| path.starts_with(folder));
        !call.paths.is_empty() && call.paths.iter().all(|path| resolve(&tree.join(path)).is_some_and(is_inside))
    };
    match call.kind {
        _ if brief.sandboxed => true,
        ToolKind::Think => true,
        ToolKind::Execute => may_run(brief, call.command().trim()),
        ToolKind::Read | ToolKind::Search => stays_in([brief.task.artefact_folders(), vec![tree.clone()]].concat()),
        ToolKind::Edit | ToolKind::Delete | ToolKind::Move | ToolKind::Other => stays_in(brief.writable_folders()),
        _ => false,
    }
}

fn may_run(brief: &Brief, command: &str) -> bool {
    let extends = |allowed: &str| {
        let rest = command.strip_prefix(allowed).filter(|rest| rest.is_empty() || rest.starts_with(' '));
        rest.is_some_and(|rest| rest.chars().all(|c| c.is_alphanumeric() || PLAIN.contains(c)))
    };
    let reads_history = READING_GIT.iter().any(|verb| extends(&format!("git {verb}")))
        && !DENIED_GIT_OPTIONS.iter().any(|option| command.contains(option))
        && !command.split([' ', '=']).any(leaves_worktree);
    reads_history || brief.allowed_commands().filter(|allowed| !allowed.is_empty()).any(extends)
}

/// Whether `argument` names a path outside the worktree. Given one, `git diff` reads any file, as with `--no-index`.
fn leaves_worktree(argument: &str) -> bool {
    let is_short_option_with_path = argument.starts_with('-') && !argument.starts_with("--") && argument.contains('/');
    is_short_option_with_path || argument.starts_with(['/', '~']) || argument.split('/').any(|part| part == "..")
}

/// Resolves the symlinks in `path`, whose last components need not exist yet.
fn resolve(path: &Path) -> Option<PathBuf> {
    let existing = path.ancestors().find(|part| part.symlink_metadata().is_ok())?;
    let rest =
        path.strip_prefix(existing).ok().filter(|rest| !rest.components().any(|it| it == Component::ParentDir))?;
    Some(existing.canonicalize().ok()?.join(rest))
}

/// Never picks an "always" option, with which the agent would stop asking, or save a rule for other tasks.
pub fn answer(options: &[PermissionOption], is_allowed: bool) -> RequestPermissionResponse {
    let wanted = if is_allowed { PermissionOptionKind::AllowOnce } else { PermissionOptionKind::RejectOnce };
    RequestPermissionResponse::new(match options.iter().find(|option| option.kind == wanted) {
        Some(option) => RequestPermissionOutcome::Selected(SelectedPermissionOutcome::new(option.option_id.clone())),
        None => RequestPermissionOutcome::Cancelled,
    })
}

#[cfg(test)]
mod tests {
    use std::{fs, os::unix::fs::symlink};

    use drover::v1::RunAgent;

    use super::*;

    #[test]
    fn only_checks_and_reading_git_may_run() {
        let run = RunAgent { allowed_commands: vec!["make lint && make test".into()], ..Default::default() };
        let brief = Brief::example("/t".as_ref(), &run);
        for command in ["make lint && make test", "make test", "make test ONLY=a", "git diff HEAD~1 -- src"] {
            assert!(may_run(&brief, command), "{command}");
        }
        for command in ["", "make tests", "make test ; ls", "make test $(ls)", "git push", "git log --output=a"] {
            assert!(!may_run(&brief, command), "{command}");
        }
        for command in [
            "git diff /dev/null /etc/passwd",
            "git diff a ../meta/log",
            "git blame --contents=~/key a",
            "git blame -S/key a",
        ] {
            assert!(!may_run(&brief, command), "{command}");
        }
    }

    #[test]
    fn edits_stay_in_the_folders_of_the_phase_wherever_links_lead() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        fs::create_dir(root.join("tree")).unwrap();
        symlink("..", root.join("tree/up")).unwrap();
        symlink("../absent", root.join("tree/dangling")).unwrap();
        let may = |may_edit, path: &str| {
            let (mut brief, mut call) = (Brief::example(&root, &RunAgent::default()), Call::default());
            (brief.may_edit, call.kind, call.paths) = (may_edit, ToolKind::Edit, vec![path.into()]);
            allows(&brief, &call)
        };
        assert!(may(true, "new/file") && may(false, "../plan/plan.md"));
        assert!(!may(false, "new/file"));
        for path in ["up/meta/log", "dangling", "new/../../meta/log", "/elsewhere"] {
            assert!(!may(true, path), "{path}");
        }
    }
}
