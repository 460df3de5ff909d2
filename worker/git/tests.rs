//! The git layer against real repositories.

use std::{
    fs,
    io::{self, Write},
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
    process::Command,
};

use drover::v1::{Credential, FileAction};
use tempfile::TempDir;

use super::*;
use crate::worker::data::TaskFolder;

const BRANCH: &str = "drover/1-test";

struct OwnAccess;

impl CredentialProvider for OwnAccess {
    async fn credential(&self) -> Result<Option<Credential>> {
        Ok(None)
    }
}

/// Runs a script as a person or an agent would, and returns its stdout.
fn sh(folder: &Path, script: &str) -> String {
    let identity = ["AUTHOR", "COMMITTER"]
        .into_iter()
        .flat_map(|role| [(format!("GIT_{role}_NAME"), "Test"), (format!("GIT_{role}_EMAIL"), "test@localhost")]);
    let mut command = Command::new("sh");
    command.args(["-ec", script]).current_dir(folder).envs(identity).env("GIT_CONFIG_GLOBAL", "/dev/null");
    let output = command.output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

/// A bare `origin.git` whose default branch is `develop`, and a `person`'s clone of it.
struct World(TempDir);

impl World {
    fn new() -> Self {
        let world = Self(tempfile::tempdir().unwrap());
        sh(world.0.path(), "git init -q --bare -b develop origin.git; git init -q -b develop person");
        world.person(
            "git remote add origin ../origin.git; echo one > a; echo two > b; echo build > .gitignore",
            "develop",
        );
        world
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Commits what `script` does, and pushes it.
    fn person(&self, script: &str, branch: &str) -> Oid {
        let push = format!("git add -A; git commit -qm change; git push -q origin HEAD:refs/heads/{branch}");
        oid(&sh(&self.path("person"), &format!("{script}; {push}; git rev-parse HEAD"))).unwrap()
    }

    fn clones(&self, worker: &str) -> Clones {
        Clones::new(self.path(worker).join("clones"))
    }

    fn task(&self, worker: &str, id: &str) -> TaskFolder {
        let data = self.path(worker);
        TaskFolder { id: id.into(), root: data.join("tasks").join(id), state: data.join("state").join(id) }
    }

    async fn worktree_in(&self, clones: &Clones, worker: &str, id: &str) -> (Worktree, TreePosition) {
        let task = self.task(worker, id);
        let clone = clones.get("demo", self.path("origin.git").to_str().unwrap(), "").await.unwrap();
        clone.fetch(&OwnAccess).await.unwrap();
        let tip = clone.base_tip("develop").await.unwrap();
        let (worktree, work) = (
            Worktree::new(clone, task.tree(), task.state, &format!("drover/{id}-test")),
            TreePosition::clean(tip, tip),
        );
        worktree.get_or_create().unwrap();
        worktree.reset(&OwnAccess, &work).await.unwrap();
        (worktree, work)
    }

    async fn worktree(&self, worker: &str) -> (Worktree, TreePosition) {
        self.worktree_in(&self.clones(worker), worker, "1").await
    }
}

impl Worktree {
    fn agent(&self, script: &str) -> String {
        sh(&self.tree, script)
    }

    async fn commit_files(&self, work: &TreePosition) -> Oid {
        let snapshot = self.snapshot(work).await.unwrap();
        self.clone.commit(snapshot.tree, &work.parents, "Change").await.unwrap()
    }

    fn files_in(&self, commit: Oid) -> String {
        sh(&self.clone.path, &format!("git --git-dir=. ls-tree -r --name-only {commit} | xargs"))
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn eight_tasks_share_one_clone_and_leave_nothing_behind() {
    let world = World::new();
    let clones = world.clones("w");
    let ids: Vec<String> = (1..=8).map(|id| id.to_string()).collect();
    let worktrees = futures_util::future::join_all(ids.iter().map(|id| world.worktree_in(&clones, "w", id))).await;
    assert_eq!(fs::read_dir(world.path("w/clones")).unwrap().count(), 1);
    let clone = worktrees[0].0.clone.clone();
    assert_eq!(clone.remote_head(&OwnAccess).await.unwrap().as_deref(), Some("develop"));
    for ((worktree, _), id) in worktrees.iter().zip(&ids) {
        assert_eq!(worktree.agent("git status --porcelain; git branch --show-current"), worktree.branch);
        Worktree::release(&world.task("w", id)).await.unwrap();
        assert!(!worktree.tree.exists());
    }
    assert_eq!(sh(&clone.path, "git --git-dir=. branch"), "");
}

#[tokio::test]
async fn the_commit_holds_the_files_whatever_the_agent_did_to_git() {
    for mischief in [
        "git add -A; git commit -qm mine; git commit -q --amend -m again",
        "git checkout -q -b other; git update-ref refs/remotes/origin/develop HEAD",
        "git checkout -q --detach; git update-index --assume-unchanged a; touch $(git rev-parse --git-path index.lock)",
        "git config filter.x.clean 'echo filtered'; d=$(git rev-parse --git-common-dir); mkdir -p $d/info
         echo '* filter=x' > $d/info/attributes; echo new > $d/info/exclude; echo '[broken' >> $d/config",
        "rm -r .git",
        "rm -r .git; git init -q",
    ] {
        let world = World::new();
        let (worktree, work) = world.worktree("w").await;
        worktree.agent(&format!("echo changed > a; echo new > new; rm b; {mischief}"));
        let commit = worktree.commit_files(&work).await;
        assert_eq!(worktree.files_in(commit), ".gitignore a new", "{mischief}");

        worktree.get_or_create().unwrap();
        worktree.reset(&OwnAccess, &TreePosition::clean(work.base, commit)).await.unwrap();
        let seen = worktree.agent("git branch --show-current; git rev-parse HEAD^; git show HEAD:a");
        assert_eq!(seen, format!("{BRANCH}\n{}\nchanged", work.base), "{mischief}");
    }
}

#[tokio::test]
async fn a_reset_undoes_changes_and_keeps_ignored_files() {
    let world = World::new();
    let (worktree, work) = world.worktree("w").await;
    worktree.agent("echo uno > a; rm b; echo x > build; git init -q nested; touch stray ../../../state/1/index.lock");
    worktree.reset(&OwnAccess, &work).await.unwrap();
    assert_eq!(worktree.agent("ls | xargs; cat a; git status --porcelain"), "a b build\none");
}

#[tokio::test]
async fn a_folder_that_is_no_worktree_is_moved_aside_and_a_deleted_one_comes_back() {
    let world = World::new();
    let (worktree, work) = world.worktree("w").await;
    assert_eq!(worktree.get_or_create().unwrap(), None);
    worktree.agent("rm -r .git; echo precious > mine");
    assert!(worktree.get_or_create().unwrap().unwrap().join("mine").exists());

    fs::remove_dir_all(&worktree.tree).unwrap();
    symlink(world.path("person"), &worktree.tree).unwrap();
    assert!(worktree.reset(&OwnAccess, &work).await.is_err());
    fs::remove_file(&worktree.tree).unwrap();
    assert_eq!(worktree.get_or_create().unwrap(), None);
    worktree.reset(&OwnAccess, &work).await.unwrap();
    assert_eq!(worktree.agent("cat a; git status --porcelain"), "one");
}

#[tokio::test]
async fn nested_repositories_are_named_and_left_out() {
    for nest in ["git init -q 'lib/*'", "git init -q 'lib/*'; git -C 'lib/*' commit -q --allow-empty -m x"] {
        let world = World::new();
        let (worktree, work) = world.worktree("w").await;
        worktree.agent(&format!("{nest}; touch lib/kept"));
        assert_eq!(worktree.snapshot(&work).await.unwrap().nested, ["lib/*"]);
        assert_eq!(worktree.files_in(worktree.commit_files(&work).await), ".gitignore a b lib/kept");
    }
}

#[tokio::test]
async fn a_file_that_is_ignored_after_a_snapshot_is_not_committed() {
    let world = World::new();
    world.person("echo tracked > build; git add -f build", "develop");
    let (worktree, work) = world.worktree("w").await;
    worktree.agent("touch junk");
    let resumed = worktree.clone.resume(work.base, worktree.commit_files(&work).await).await.unwrap();
    for start in [&work, &resumed] {
        worktree.reset(&OwnAccess, start).await.unwrap();
        worktree.agent("touch junk; echo junk >> .gitignore");
        assert_eq!(worktree.files_in(worktree.commit_files(start).await), ".gitignore a b build");
    }
}

#[tokio::test]
async fn a_checkpoint_moves_work_to_another_worker_only_when_whole() {
    let world = World::new();
    let ((first, work), (second, _)) = (world.worktree("w1").await, world.worktree("w2").await);
    first.agent("echo changed > a; ln -sf a b; echo x > run; chmod +x run");
    let middle = first.commit_files(&work).await;
    first.agent("touch last");
    let commit = first.commit_files(&TreePosition::clean(work.base, middle)).await;
    let transfer = async |from, claimed_base: Oid, extra: &[u8]| {
        let (mut checkpoint, mut file) = first.clone.pack("1", from, commit).await.unwrap();
        checkpoint.base_commit = claimed_base.to_string();
        let mut pack = second.clone.pack_file().unwrap();
        io::copy(&mut file, &mut pack).and_then(|_| pack.write_all(extra)).unwrap();
        second.clone.unpack("1", &checkpoint, pack).await
    };
    assert!(matches!(transfer(work.base, work.base, b"x").await, Err(GitError::BadCheckpoint(_))));
    assert!(matches!(transfer(middle, work.base, b"").await, Err(GitError::BadCheckpoint(_))));
    assert!(!second.clone.has_checkpoint("1", commit).await.unwrap());
    transfer(work.base, work.base, b"").await.unwrap();
    assert!(second.clone.has_checkpoint("1", commit).await.unwrap());

    second.reset(&OwnAccess, &second.clone.resume(work.base, commit).await.unwrap()).await.unwrap();
    assert_eq!(
        second.agent("test -x run; cat b; git rev-parse HEAD; git status -s"),
        format!("changed\n{middle}\nA  last")
    );
    let described = second.clone.describe(work.base, commit).await.unwrap();
    let files: Vec<_> =
        described.files.iter().map(|file| (file.path.as_str(), file.action(), file.insertions)).collect();
    let (added, modified) = (FileAction::Added, FileAction::Modified);
    assert_eq!(files, [("a", modified, 1), ("b", modified, 1), ("last", added, 0), ("run", added, 1)]);
    assert!(String::from_utf8_lossy(&described.diff).contains("+++ b/a\n@@ -1 +1 @@\n-one\n+changed\n"));
    assert!(first.clone.pack("1", work.base, work.base).await.unwrap().0.size_bytes > 0);
}

#[tokio::test]
async fn a_merge_leaves_conflicts_until_the_agent_resolves_them() {
    let world = World::new();
    let (worktree, start) = world.worktree("w").await;
    worktree.agent("echo ours > a");
    let mut work = TreePosition::clean(start.base, worktree.commit_files(&start).await);
    worktree.reset(&OwnAccess, &work).await.unwrap();
    let theirs = world.person("echo theirs > a; echo '>>>>>>> origin/example' > docs", "develop");
    worktree.clone.fetch(&OwnAccess).await.unwrap();

    assert_eq!(Vec::from_iter(worktree.merge(&OwnAccess, &mut work, "develop", theirs).await.unwrap()), ["a"]);
    assert!(worktree.agent("cat a").starts_with("<<<<<<< drover-task\nours\n"));
    assert_eq!(Vec::from_iter(worktree.clone.unresolved(worktree.commit_files(&work).await).await.unwrap()), ["a"]);
    worktree.agent("echo both > a");
    let merged = worktree.commit_files(&work).await;
    assert!(worktree.clone.unresolved(merged).await.unwrap().is_empty());
    assert!(worktree.clone.holds(merged, theirs).await.unwrap());
    assert_eq!(worktree.files_in(merged), ".gitignore a b docs");
}

#[tokio::test]
async fn trying_a_push_passes_and_changes_nothing_if_a_person_has_just_created_the_branch() {
    let world = World::new();
    let (worktree, work) = world.worktree("w").await;
    let theirs = world.person("touch theirs", BRANCH);

    worktree.clone.try_push(&OwnAccess, work.base, BRANCH).await.unwrap();

    assert_eq!(sh(&world.path("origin.git"), &format!("git --git-dir=. rev-parse {BRANCH}")), theirs.to_string());
}

#[tokio::test]
async fn a_push_is_safe_to_repeat_and_never_overwrites() {
    let world = World::new();
    let (worktree, work) = world.worktree("w").await;
    worktree.agent("echo first > a");
    let first = worktree.commit_files(&work).await;
    let hook = world.path("origin.git/hooks/pre-receive");
    fs::create_dir_all(hook.parent().unwrap()).unwrap();
    fs::write(&hook, "#!/bin/sh\necho 'no pushes on Fridays'; exit 1\n").unwrap();
    fs::set_permissions(&hook, fs::Permissions::from_mode(0o755)).unwrap();
    let rejected = worktree.clone.push(&OwnAccess, first, BRANCH).await;
    assert!(matches!(&rejected, Err(GitError::PushRejected(message)) if message.contains("Fridays")), "{rejected:?}");

    fs::remove_file(hook).unwrap();
    worktree.clone.push(&OwnAccess, first, BRANCH).await.unwrap();
    let theirs = world.person(&format!("git pull -q origin {BRANCH}; touch theirs"), BRANCH);
    worktree.clone.push(&OwnAccess, first, BRANCH).await.unwrap();

    worktree.agent("echo second > a");
    let second = worktree.commit_files(&TreePosition::clean(work.base, first)).await;
    assert!(matches!(worktree.clone.push(&OwnAccess, second, BRANCH).await, Err(GitError::BranchMoved(_))));
    assert_eq!(sh(&world.path("origin.git"), &format!("git --git-dir=. rev-parse {BRANCH}")), theirs.to_string());
}

#[tokio::test]
async fn a_missing_repository_an_empty_one_and_a_missing_base_are_told_apart() {
    let world = World::new();
    sh(world.0.path(), "git init -q --bare empty.git");
    let clones = world.clones("w");
    let tip = async |repo: &str| {
        let clone = clones.get("demo", world.path(repo).to_str().unwrap(), "").await?;
        clone.fetch(&OwnAccess).await?;
        clone.base_tip("release/2").await
    };
    assert!(matches!(tip("absent").await, Err(GitError::Unusable(_))));
    assert!(matches!(tip("empty.git").await, Err(GitError::Empty)));
    assert!(matches!(tip("origin.git").await, Err(GitError::NoBranch(_))));
}

#[tokio::test]
async fn tags_are_seen_in_the_worktree_for_as_long_as_origin_has_them() {
    let world = World::new();
    let (worktree, work) = world.worktree("w").await;
    for (change, described) in [("git tag -am one v1 develop", "v1"), ("git tag -d v1; git tag v1/b develop", "v1/b")] {
        sh(&world.path("origin.git"), change);
        worktree.clone.fetch(&OwnAccess).await.unwrap();
        worktree.read_refs(None).await.unwrap();
        worktree.reset(&OwnAccess, &work).await.unwrap();
        assert_eq!(worktree.agent("git describe --tags"), described);
    }
}

#[tokio::test]
async fn a_moved_base_merges_cleanly_and_a_deleted_branch_is_pushed_again() {
    let world = World::new();
    let (worktree, start) = world.worktree("w").await;
    worktree.agent("echo ours > a");
    let mut work = TreePosition::clean(start.base, worktree.commit_files(&start).await);
    worktree.reset(&OwnAccess, &work).await.unwrap();
    worktree.clone.push(&OwnAccess, work.files, BRANCH).await.unwrap();
    let theirs = world.person("echo theirs > b", "develop");
    worktree.clone.fetch(&OwnAccess).await.unwrap();

    assert!(worktree.merge(&OwnAccess, &mut work, "develop", theirs).await.unwrap().is_empty());
    let merged = worktree.commit_files(&work).await;
    sh(&world.path("origin.git"), &format!("git branch -D {BRANCH}"));
    worktree.clone.push(&OwnAccess, merged, BRANCH).await.unwrap();

    let pushed = format!("git show {BRANCH}:a {BRANCH}:b; git rev-parse {BRANCH}^2");
    assert_eq!(sh(&world.path("origin.git"), &pushed), format!("ours\ntheirs\n{theirs}"));
}
