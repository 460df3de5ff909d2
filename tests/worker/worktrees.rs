//! Worktrees last across phases and fix themselves, and the worker's commit holds the agent's files.

use std::fs;

use drover::v1::Outcome;

use crate::harness::*;

/// A task that waits between plan and implement, with ignored build output in its worktree.
async fn task_between_phases(world: &World) -> (TaskHandle, Repo) {
    world.configure("approve_plan = true\nlimits.tries = 1").await;
    world.agent.on("plan", "usual; mkdir -p build; echo cached >build/cache");
    world.agent.on("implement", "cat build/cache >work.txt || echo fresh >work.txt");
    let task = world.submit().await;
    task.awaits_approval().await;
    let tree = Repo::at(&world.scratch, &world.workers[0].path(&task, "tree"));
    (task, tree)
}

#[tokio::test]
async fn with_neither_branch_nor_worktree_both_are_made_from_the_base() {
    let world = World::start("").await;

    let (task, tree) = task_between_phases(&world).await;

    assert_eq!(tree.git(&["branch", "--show-current"]), task.get().await.branch);
    assert_eq!(tree.tip("HEAD"), world.origin.tip("main"));
    assert!(tree.path.join(".git").is_dir(), "it has a git folder of its own");
}

#[tokio::test]
async fn a_valid_worktree_is_reused_and_origin_is_fetched() {
    let world = World::start("").await;
    let (task, _) = task_between_phases(&world).await;
    let newest = world.origin.commit(&[("news.txt", "news")]);
    world.agent.on("implement", "cp build/cache work.txt; note fetched $(git rev-parse origin/main)");

    task.direct("approve", &[]).await;

    assert_eq!(task.delivers("work.txt").await, "cached");
    assert_eq!(world.agent.note("fetched").await, newest);
}

#[tokio::test]
async fn a_failed_fetch_for_a_valid_worktree_is_only_a_warning() {
    let world = World::start("").await;
    let (task, _) = task_between_phases(&world).await;
    world.agent.on("review", "gate reviewing; usual");
    let away = world.scratch.path("away");
    fs::rename(&world.origin.path, &away).unwrap();

    task.direct("approve", &[]).await;
    world.agent.reaches("reviewing").await;
    fs::rename(&away, &world.origin.path).unwrap();
    world.agent.open("reviewing");

    assert_eq!(task.delivers("work.txt").await, "cached");
    assert_eq!(task.route().await, "refine plan implement verify review deliver");
    assert_has(&task.log().await, &["fetch"]);
}

#[tokio::test]
async fn a_branch_whose_worktree_was_deleted_gets_a_new_one() {
    let world = World::start("").await;
    let (task, tree) = task_between_phases(&world).await;
    fs::remove_dir_all(&tree.path).unwrap();

    task.direct("approve", &[]).await;

    assert_eq!(task.delivers("work.txt").await, "fresh");
}

#[tokio::test]
async fn a_folder_that_is_no_worktree_is_moved_aside() {
    let world = World::start("").await;
    let (task, tree) = task_between_phases(&world).await;
    world.agent.on("review", "gate reviewing; usual");
    fs::remove_dir_all(tree.git(&["rev-parse", "--absolute-git-dir"])).unwrap();
    write(tree.path.join("precious.txt"), "Do not delete");

    task.direct("approve", &[]).await;
    world.agent.reaches("reviewing").await;

    let mut find = world.scratch.command("find");
    let kept = Output::of(&world.scratch, find.arg(&world.workers[0].data).args(["-name", "precious.txt"])).await.ok();
    assert_eq!(read(kept.trim()), "Do not delete");
    world.agent.open("reviewing");
    assert_eq!(world.origin.files(&task.completes().await.branch), [".gitignore", "README.md", "work.txt"]);
}

#[tokio::test]
async fn locks_that_a_killed_git_left_stop_nothing() {
    let world = World::start("").await;
    let (task, tree) = task_between_phases(&world).await;
    for lock in ["index.lock", "HEAD.lock", &format!("refs/heads/{}.lock", task.get().await.branch)] {
        write(tree.path.join(tree.git(&["rev-parse", "--git-path", lock])), "");
    }

    task.direct("approve", &[]).await;

    assert_eq!(task.delivers("work.txt").await, "cached");
}

#[tokio::test]
async fn setup_runs_once_per_worktree_and_its_output_lasts() {
    let settings = "setup = ['mkdir -p build', 'echo ran >>build/setup']\nchecks = ['test $(wc -l <build/setup) = 1']";
    let world = World::start(settings).await;
    world.agent.on("implement", "cp build/setup work.txt");

    assert_eq!(world.submit().await.delivers("work.txt").await, "ran");
}

#[tokio::test]
async fn the_worktree_is_released_when_the_task_ends_and_the_log_stays() {
    let world = World::start(QUICK).await;
    let task = world.submit().await;

    task.completes().await;

    eventually("the worktree is gone", async || !world.workers[0].path(&task, "tree").exists()).await;
    assert!(world.workers[0].path(&task, "meta/agent-runner.log").exists());
}

#[tokio::test]
async fn a_release_that_the_worker_missed_comes_when_it_reconnects() {
    let mut world = World::start("").await;
    let (task, tree) = task_between_phases(&world).await;
    world.workers[0].process.kill();
    task.direct("cancel", &[]).await;
    assert!(tree.path.exists());

    world.workers[0].restart().await;

    eventually("the worktree is gone", async || !tree.path.exists()).await;
}

#[tokio::test]
async fn a_failed_clean_up_fails_nothing() {
    let world = World::start("").await;
    let (task, _) = task_between_phases(&world).await;
    // Not even root can follow a link that points at itself.
    let folder = world.workers[0].data.join("tasks").join(&task.id);
    fs::rename(&folder, world.scratch.path("moved")).unwrap();
    std::os::unix::fs::symlink(&folder, &folder).unwrap();

    task.direct("cancel", &[]).await;

    eventually("the worker warns", async || {
        world.workers[0].process.stderr().lines().any(|line| line.contains("WARN") && line.contains("worktree"))
    })
    .await;
    world.submit_with(&["--quick"]).await.completes().await;
    assert_eq!(task.get().await.reason_code(), "CANCELLED");
}

#[tokio::test]
async fn eight_tasks_start_at_once_on_a_new_project_with_one_clone() {
    let mut world = World::without_workers(&format!("{QUICK}limits.tries = 1")).await;
    world.agent.on("implement", r#"gate "task-$DROVER_TASK_ID"; usual"#);
    let tasks = world.submit_many(8).await;

    world.add_worker("first", &[("DROVER_SLOTS", "8")]).await;

    let mut clones = Vec::new();
    for task in &tasks {
        world.agent.reaches(&format!("task-{}", task.id)).await;
        let tree = Repo::at(&world.scratch, &world.workers[0].path(task, "tree"));
        clones.push(read(tree.path.join(".git/objects/info/alternates")).trim().to_owned());
    }
    clones.dedup();
    assert_eq!(clones.len(), 1);
    let mut find = world.scratch.command("find");
    assert_eq!(
        Output::of(&world.scratch, find.arg(format!("{}/..", clones[0])).args(["-name", "*.lock"])).await.ok(),
        ""
    );
    for task in &tasks {
        world.agent.open(&format!("task-{}", task.id));
    }
    for task in &tasks {
        task.completes().await;
        assert_eq!(task.route().await, "implement verify deliver");
    }
    assert_eq!(world.origin.task_branches().len(), 8);
}

#[tokio::test]
async fn the_base_is_the_tasks_else_the_projects_else_the_remotes_default() {
    let world = World::start(QUICK).await;
    for branch in ["release/2", "stable", "develop"] {
        world.origin.git(&["checkout", "-b", branch, "main"]);
        world.origin.commit(&[("base.txt", branch)]);
    }

    let task = world.submit().await;
    assert_eq!(task.delivers("base.txt").await, "develop");
    assert_eq!(task.get().await.base, "develop");
    world.configure(&format!("{QUICK}base = 'stable'")).await;
    assert_eq!(world.submit().await.delivers("base.txt").await, "stable");
    assert_eq!(world.submit_with(&["--base", "release/2"]).await.delivers("base.txt").await, "release/2");

    // A folder of refs takes the place of a ref that the worker still knows.
    world.origin.git(&["branch", "--move", "stable", "stable/2"]);
    assert_eq!(world.submit_with(&["--base", "stable/2"]).await.delivers("base.txt").await, "stable");
}

#[tokio::test]
async fn the_branch_of_a_fork_goes_to_the_fork() {
    let world = World::start(QUICK).await;
    world.origin.git(&["clone", "--bare", ".", &world.scratch.arg("fork.git")]);
    let fork = Repo::at(&world.scratch, &world.scratch.path("fork.git"));
    world.cli.run(&["project", "update", "demo", "--repo", fork.url()]).await.ok();

    let done = world.submit().await.completes().await;

    assert_eq!(fork.task_branches(), [done.branch]);
    assert!(world.origin.task_branches().is_empty());
}

#[tokio::test]
async fn whatever_the_agent_does_to_git_the_commit_holds_its_files_on_the_right_parent() {
    let world = World::start(&format!("{QUICK}checks = ['test -s work.txt']\nlimits.tries = 1")).await;
    let git = "git -c user.name=Agent -c user.email=agent@example.invalid";
    for deed in [
        format!("git add -A && {git} commit -m mine"),
        format!("git add -A && {git} commit --amend -m mine"),
        "git checkout -b elsewhere".into(),
        "git checkout --detach".into(),
        "git update-index --assume-unchanged README.md".into(),
        "rm -rf .git".into(),
    ] {
        world.agent.on("implement", &format!("usual; {deed} && echo edited >README.md"));

        let branch = world.submit().await.completes().await.branch;

        assert_eq!(world.origin.tip(&format!("{branch}^")), world.origin.tip("main"), "{deed}");
        assert_eq!(world.origin.git(&["diff", "--name-only", "main", &branch]), "README.md\nwork.txt", "{deed}");
    }
}

#[tokio::test]
async fn the_worker_runs_no_hook_or_filter_that_the_agent_wrote() {
    let world = World::start(QUICK).await;
    let ran = world.scratch.path("ran");
    let program = world.scratch.file("program", format!("#!/bin/sh\ntouch {}\ncat\n", ran.display()));
    let script = format!(
        r#"usual; hooks=$(git rev-parse --git-common-dir)/hooks; mkdir -p "$hooks"
        for hook in pre-commit pre-push post-checkout reference-transaction; do cp {program} "$hooks/$hook"; done
        echo '* filter=mine' >.gitattributes
        git config filter.mine.clean {program} && git config core.fsmonitor {program}"#
    );
    world.agent.on("implement", &script);

    assert_eq!(world.submit().await.delivers("work.txt").await, "try 1");
    assert!(!ran.exists());
}

#[tokio::test]
async fn a_nested_repository_fails_the_job_and_the_agent_is_told() {
    let world = World::start(QUICK).await;
    world.agent.on_try("implement", 1, &format!("git clone -q {} vendor/library", world.origin.url()));
    world.agent.on_try("implement", 2, "rm -rf vendor/library/.git; usual");

    let task = world.submit().await;
    let branch = task.completes().await.branch;

    assert_eq!(task.outcomes("implement").await, [Outcome::Failed, Outcome::Succeeded]);
    assert_has(&task.prompts("implement")[1], &["vendor/library"]);
    assert_lacks(&world.origin.git(&["ls-tree", "-r", &branch]), "160000");
}

#[tokio::test]
async fn a_commit_that_a_person_pushes_during_review_stays_and_is_checked() {
    let world = World::start("").await;
    let checked = world.scratch.arg("checked");
    world.configure(&format!("checks = ['ls >{checked}']")).await;
    world.agent.on_try("review", 1, "gate reviewing; usual");
    let task = world.submit().await;
    world.agent.reaches("reviewing").await;

    world.origin.git(&["checkout", "-b", &task.get().await.branch]);
    let theirs = world.origin.commit(&[("theirs.txt", "By hand")]);
    world.origin.git(&["checkout", "main"]);
    world.agent.open("reviewing");

    let done = task.completes().await;
    world.origin.git(&["merge-base", "--is-ancestor", &theirs, &done.branch]);
    assert_eq!(world.origin.tip(&done.branch), done.delivered_commit);
    assert_has(&read(checked), &["theirs.txt", "work.txt"]);
    assert!(task.route().await.ends_with("implement verify review deliver"));
}
