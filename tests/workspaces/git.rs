//! Git in a job is that of an ordinary clone, and a commit holds what the agent changed and nothing else.

use drover::v1::{NewTests, Outcome};

use crate::harness::*;

/// Makes the remote reject a push that brings a file of over 1 MiB, as forges do with larger ones.
const SIZE_HOOK: &str = r#"#!/bin/sh
while read -r _ new _; do
  git rev-list --objects "$new" --not --all | cut -d' ' -f1 | git cat-file --batch-check='%(objectsize)' |
    awk '$1 > 1048576 { print "a file is too large"; exit 1 }' || exit 1
done"#;

#[tokio::test]
async fn programs_use_git_as_in_a_clone_and_reach_nothing_of_the_workers() {
    for mode in SANDBOX_MODES {
        let settings = "setup = ['git config core.hooksPath .hooks']\nchecks = ['git describe --tags && git status']";
        let world = World::with_sandbox(mode, &format!("{QUICK}{settings}\nlimits.tries = 1")).await;
        let ran = world.agent.folder.join("hook-ran");
        let hook = format!("#!/bin/sh\necho \"$DROVER_PHASE\" >>{}\n", ran.display());
        world.origin.commit(&[(".hooks/pre-commit", &hook), (".hooks/pre-push", &hook)]);
        world.origin.git(&["tag", "v1"]);
        let script = "set -e; echo edited >README.md; git stash; grep small README.md; git stash pop
            git switch -c mine; git commit -am Mine; git tag mine; git branch -D origin/main -r; git gc --prune=now";
        world.agent.on("implement", script);

        for _ in 0..2 {
            assert_eq!(world.submit().await.delivers("README.md").await, "edited");
        }

        assert_eq!(read(ran), "implement\nimplement\n");
        assert_eq!(world.origin.git(&["for-each-ref", "--format=%(refname)", "**/mine"]), "");
    }
}

#[tokio::test]
async fn work_that_an_agent_leaves_in_the_stash_is_brought_back() {
    let world = World::with_sandbox("bubblewrap", QUICK).await;
    world.agent.on_try("implement", 1, "usual; git stash --include-untracked");

    let task = world.submit().await;

    assert_eq!(task.delivers("work.txt").await, "try 1\ntry 2");
    assert_has(&task.prompts("implement")[1], &["git stash"]);
}

#[tokio::test]
async fn a_file_whose_filter_the_worker_lacks_is_refused_by_name() {
    let world = World::start(QUICK).await;
    world.origin.git(&["config", "filter.crypt.clean", "tr a-z n-za-m"]);
    world.origin.git(&["config", "filter.crypt.smudge", "tr a-z n-za-m"]);
    world.origin.commit(&[(".gitattributes", "vault/** filter=crypt\n* -diff\n"), ("vault/old", "hidden\n")]);
    world.agent.on_try("implement", 1, "usual; echo password >vault/new");
    world.agent.on_try("implement", 2, "rm vault/new");

    let task = world.submit().await;
    let branch = task.completes().await.branch;

    assert_has(&task.prompts("implement")[1], &["filter", "vault/new"]);
    assert_eq!(world.origin.git(&["log", "--format=", "--name-only", &format!("main..{branch}")]), "work.txt");
}

#[tokio::test]
async fn files_that_the_attributes_would_rewrite_stay_as_they_are() {
    let world = World::start(QUICK).await;
    world.origin.commit(&[("dos.txt", "one\r\ntwo\r\n"), ("id.txt", "$Id: old $\n"), ("run.bat", "one\n")]);
    world.origin.commit(&[(".gitattributes", "*.txt text\nid.txt ident\n*.bat text eol=crlf\n")]);
    world.agent.on("implement", r"touch dos.txt id.txt; printf 'two\r\n' >>run.bat");

    let branch = world.submit().await.completes().await.branch;

    assert_eq!(world.origin.git(&["diff", "--name-only", "main", &branch]), "run.bat");
    assert_eq!(world.origin.show(&branch, "run.bat"), "one\ntwo");
}

#[tokio::test]
async fn new_attributes_rewrite_a_file_only_if_the_agent_asks_for_that() {
    let world = World::start(QUICK).await;
    world.origin.commit(&[("dos.txt", "one\r\n"), ("run.bat", "one\n"), (".gitattributes", "*.bat text eol=crlf\n")]);
    for (script, changed) in [
        ("rm .gitattributes; touch run.bat", ".gitattributes"),
        ("echo '*.txt text' >>.gitattributes; touch dos.txt", ".gitattributes"),
        ("echo '*.txt text' >>.gitattributes; git add --renormalize .", ".gitattributes\ndos.txt"),
    ] {
        world.agent.on("implement", script);

        let branch = world.submit().await.completes().await.branch;

        assert_eq!(world.origin.git(&["diff", "--name-only", "main", &branch]), changed, "{script}");
    }
}

#[tokio::test]
async fn what_an_agent_says_through_the_index_reaches_the_commit() {
    let world = World::with_sandbox("bubblewrap", QUICK).await;
    world.origin.commit(&[("local.cfg", "mine\n"), ("run.sh", "true\n"), (".gitignore", "*.log\n")]);
    world.origin.git(&["update-index", "--chmod=-x", "run.sh"]);
    world.origin.git(&["commit", "--allow-empty", "--message", "Make it a plain file"]);
    let first = "touch fixture.log other.log; git add --force fixture.log; false";
    let second = "touch key; git add key; git rm --cached local.cfg; printf 'local.cfg\\nkey\\n' >>.gitignore
                  git update-index --chmod=+x run.sh";
    world.agent.on_try("implement", 1, first);
    world.agent.on_try("implement", 2, second);

    let branch = world.submit().await.completes().await.branch;

    let changes = world.origin.git(&["diff", "--name-status", "main", &branch]);
    assert_eq!(changes, "M\t.gitignore\nA\tfixture.log\nD\tlocal.cfg\nM\trun.sh");
    assert_has(&world.origin.git(&["ls-tree", &branch, "run.sh"]), &["100755"]);
}

#[tokio::test]
async fn a_stash_undoes_no_mode_and_force_adds_what_setup_made_but_no_copied_file() {
    let world =
        World::with_sandbox("bubblewrap", &format!("{QUICK}copy = ['.env']\nsetup = ['touch made.lock']")).await;
    world.origin.commit(&[("run.sh", "true\n"), (".gitignore", ".env\n")]);
    world.origin.git(&["update-index", "--chmod=-x", "run.sh"]);
    world.origin.git(&["commit", "--allow-empty", "--message", "Make it a plain file"]);
    write(world.origin.path.join(".env"), "private");
    world.agent.on_try("implement", 1, "chmod +x run.sh; false");
    world.agent.on_try("implement", 2, "git stash && git stash pop && git add --force .env made.lock");

    let branch = world.submit().await.completes().await.branch;

    assert_eq!(world.origin.git(&["diff", "--name-only", "main", &branch]), "made.lock\nrun.sh");
    assert_has(&world.origin.git(&["ls-tree", &branch, "run.sh"]), &["100755"]);
}

#[tokio::test]
async fn git_in_a_job_reads_line_endings_as_the_checkout_does() {
    let world = World::with_sandbox("bubblewrap", QUICK).await;
    world.origin.git(&["config", "core.autocrlf", "true"]);
    world.agent.on("implement", "touch README.md; changed=$(git diff --name-only); echo \"[$changed]\" >work.txt");

    assert_eq!(world.submit().await.delivers("work.txt").await, "[]");
}

#[tokio::test]
async fn a_push_that_a_server_refuses_in_its_own_words_is_found_before_any_agent_runs() {
    let mut world = World::without_workers(QUICK).await;
    let ssh = world.scratch.arg("ssh");
    let serve = "#!/bin/sh\ncase $2 in git-upload-pack*) exec sh -c \"$2\";; esac; echo 'It is archived.' >&2; exit 1";
    write(&ssh, serve);
    let [program, variant] = [("GIT_SSH", ssh.as_str()), ("GIT_SSH_VARIANT", "simple")];
    world.add_worker("first", &[program, variant]).await;
    let address = format!("git@forge.invalid:{}", world.origin.url());
    let cli = world.cli.clone().with(program.0, program.1).with(variant.0, variant.1);
    cli.run(&["project", "update", "demo", "--repo", &address]).await.ok();

    let task = world.submit().await;

    assert_has(&task.blocks("PUSH_REJECTED").await, &["It is archived."]);
    assert!(task.prompts("implement").is_empty());
}

#[tokio::test]
async fn what_a_checkout_says_about_its_commits_applies() {
    let world = World::start(QUICK).await;
    world.origin.git(&["config", "user.name", "At Work"]);
    world.origin.git(&["config", "user.email", "work@example.invalid"]);
    write(world.origin.path.join(".git/info/exclude"), "notes.private\n");
    world.agent.on("implement", "usual; echo mine >notes.private");

    let branch = world.submit().await.completes().await.branch;

    let commit = world.origin.git(&["log", "-1", "--format=%an <%ae>", "--name-only", &branch]);
    assert_eq!(commit, "At Work <work@example.invalid>\n\nwork.txt");
}

#[tokio::test]
async fn a_commit_that_is_purged_from_the_base_does_not_come_back() {
    for gate_in in ["implement", "review"] {
        let world = World::start("").await;
        let purged = world.origin.commit(&[("leaked.txt", "A password")]);
        world.agent.on_try(gate_in, 1, "usual; gate working");
        let task = world.submit().await;
        world.agent.reaches("working").await;

        world.origin.git(&["reset", "--hard", "HEAD^"]);
        world.origin.commit(&[("news.txt", "news")]);
        world.agent.open("working");

        let branch = task.completes().await.branch;
        assert_lacks(&world.origin.git(&["rev-list", &branch]), &purged);
        assert_eq!(world.origin.files(&branch), [".gitignore", "README.md", "news.txt", "work.txt"]);
    }
}

#[tokio::test]
async fn a_file_over_the_remotes_limit_is_caught_at_the_commit() {
    let world = World::start(&format!("{QUICK}git.max_file_mib = 1")).await;
    write(world.origin.path.join(".git/hooks/pre-receive"), SIZE_HOOK);
    world.agent.on_try("implement", 1, "usual; truncate -s 2M dump.bin");
    world.agent.on_try("implement", 2, "rm dump.bin");

    let task = world.submit().await;

    assert_eq!(task.delivers("work.txt").await, "try 1");
    assert_eq!(task.outcomes("implement").await, [Outcome::Failed, Outcome::Succeeded]);
    assert_has(&task.prompts("implement")[1], &["dump.bin", "git.max_file_mib"]);
}

#[tokio::test]
async fn unpushed_history_does_not_keep_a_task_from_its_delivery() {
    let world = World::start(QUICK).await;
    write(world.origin.path.join(".git/hooks/pre-receive"), SIZE_HOOK);
    world.agent.on_try("implement", 1, "usual; truncate -s 2M dump.bin");
    world.agent.on_try("implement", 2, "rm dump.bin");
    let task = world.submit().await;
    assert_has(&task.blocks("PUSH_REJECTED").await, &["a file is too large", "drover reply"]);

    task.direct("reply", &["Delete dump.bin"]).await;

    assert_eq!(task.delivers("work.txt").await, "try 1");
}

#[tokio::test]
async fn a_push_that_cannot_succeed_is_found_before_any_agent_runs() {
    let world = World::start("").await;
    world.origin.git(&["config", "commit.gpgSign", "true"]);
    world.origin.git(&["config", "gpg.format", "ssh"]);
    world.origin.git(&["config", "user.signingKey", "/no/such/key"]);
    let unsigned = world.submit().await;
    unsigned.until("blocks", |task| task.is_settled()).await;
    assert_has(&unsigned.get().await.reason.unwrap().message, &["sign"]);
    assert!(unsigned.prompts("refine").is_empty());

    world.origin.git(&["config", "commit.gpgSign", "false"]);
    // A branch of this name leaves no room for a folder of branches.
    world.origin.git(&["branch", "drover"]);
    let task = world.submit().await;
    assert_has(&task.blocks("PUSH_REJECTED").await, &["drover"]);
    assert!(task.prompts("refine").is_empty());
}

#[tokio::test]
async fn any_checkout_that_git_works_in_can_be_a_project() {
    let world = World::start(&format!("{QUICK}checks = ['git log && test -s news.txt']")).await;
    world.origin.commit(&[("news.txt", "news"), ("deep/file.txt", "deep")]);
    world.origin.git(&["config", "uploadpack.allowFilter", "true"]);
    let url = format!("file://{}", world.origin.url());
    let shapes: [(&str, &[&str]); 5] = [
        ("shallow", &["clone", "--depth=1", &url]),
        ("partial", &["clone", "--filter=blob:none", "--sparse", &url]),
        ("borrowing", &["clone", "--shared", "."]),
        ("apart", &["clone", "--separate-git-dir", &world.scratch.arg("apart.git"), "."]),
        ("linked", &["worktree", "add"]),
    ];
    for (name, make) in shapes {
        let checkout = Repo::at(&world.scratch, &world.scratch.path(name));
        world.origin.git(&[make, &[checkout.url()]].concat());
        world.cli.run(&["project", "update", "demo", "--repo", checkout.url()]).await.ok();

        let branch = world.submit().await.completes().await.branch;

        assert_eq!(checkout.git(&["diff", "--name-only", "HEAD", &branch]), "work.txt", "{name}");
    }
}

#[tokio::test]
async fn a_repository_in_sha256_works_also_on_a_second_worker() {
    let mut world = World::with_sandbox("bubblewrap", &format!("{QUICK}checks = ['git log && sh tests/a.sh']")).await;
    let repo = Repo::at(&world.scratch, &world.scratch.path("modern"));
    world.origin.git(&["init", "--object-format=sha256", "--initial-branch=main", repo.url()]);
    repo.commit(&[("tests/a.sh", "true\n")]);
    world.cli.run(&["project", "update", "demo", "--repo", repo.url()]).await.ok();
    world.agent.on_try("implement", 1, "usual; echo 'test -s work.txt' >>tests/a.sh; gate working");
    let task = world.submit().await;
    world.agent.reaches("working").await;
    task.pause().await;

    world.workers[0].process.signal(Signal::TERM);
    world.workers[0].process.ends().await;
    world.add_worker("second", &[]).await;
    task.direct("resume", &[]).await;

    let done = task.completes().await;
    assert_eq!(repo.show(&done.branch, "work.txt"), "try 1\ntry 2");
    assert_eq!(done.evidence.unwrap().new_tests(), NewTests::FailWithoutChange);
}

#[tokio::test]
async fn a_change_is_counted_as_git_counts_it() {
    let world = World::start(QUICK).await;
    let lines = |word: &str| (0..100).map(|number| format!("{word} {number}\n")).collect::<String>();
    world.origin.commit(&[("a.txt", &lines("a")), ("b.txt", &lines("b"))]);
    let size = async |script: &str| {
        world.agent.on("implement", script);
        let task = world.submit().await;
        let change = task.completes().await.change.unwrap();
        ((change.files_changed, change.insertions, change.deletions), task)
    };

    let (moved, task) = size("mkdir new; mv a.txt b.txt new; echo more >>new/b.txt").await;
    assert_eq!(moved, (2, 1, 0));
    assert_has(&task.drover("diff", &[]).await.ok(), &["rename from a.txt", "rename to new/b.txt"]);

    let (large, task) = size("seq 1000000 >large.txt; seq 3 >small.txt").await;
    assert_eq!(large, (2, 1_000_003, 0));
    assert_has(&task.drover("diff", &[]).await.ok(), &["b/large.txt", "1000000", "b/small.txt"]);
}
