//! People check a task's work out, take it over and hand it back.

use drover::v1::*;
use tonic::Code;

use crate::harness::{self, *};

const REVIEWED: &str = "phases = ['implement', 'verify', 'review', 'deliver']\nchecks = ['test ! -e broken']\n";
const ASKS: &str = "usual; artefact plan/question.md 'What now?'";

/// Runs `drover COMMAND ID FOLDER`, and returns that folder as a repository in which Ann works.
async fn get(world: &World, task: &TaskHandle, command: &str, folder: &str, more: &[&str]) -> Repo {
    task.drover(command, &[&[folder], more].concat()).await.ok();
    let clone = Repo::at(&world.scratch, &world.scratch.path(folder));
    clone.git(&["config", "user.name", "Ann"]);
    clone.git(&["config", "user.email", "ann@example.invalid"]);
    clone
}

async fn stuck(world: &World) -> (TaskHandle, Repo) {
    world.agent.on_try("implement", 1, ASKS);
    let task = world.submit().await;
    task.blocks("OPEN_QUESTIONS").await;
    let clone = get(world, &task, "takeover", "mine", &[]).await;
    (task, clone)
}

#[tokio::test]
async fn uncommitted_work_outlasts_a_replan_a_cancel_and_a_restart() {
    let world = World::start(QUICK).await;
    world.agent.on("implement", "echo round $TRY >draft.txt; rm README.md; gate working$TRY");
    let task = world.submit().await;
    world.agent.reaches("working1").await;
    let untouched = get(&world, &task, "checkout", "untouched", &[]).await;
    assert_eq!(
        (untouched.git(&["status", "--short"]), untouched.tip("HEAD")),
        (String::new(), world.origin.tip("main"))
    );

    task.direct("replan", &[]).await;
    world.agent.reaches("working2").await;
    task.direct("cancel", &[]).await;
    let cancelled = get(&world, &task, "checkout", "cancelled", &[]).await;
    assert_eq!(read(cancelled.path.join("draft.txt")), "round 2\n");
    assert_eq!(cancelled.git(&["status", "--short"]), "D  README.md\nA  draft.txt");
    assert_eq!(cancelled.tip("HEAD"), world.origin.tip("main"));

    task.direct("restart", &[]).await;
    world.agent.reaches("working3").await;
    for round in ["1", "2"] {
        let clone = get(&world, &task, "checkout", round, &["--round", round]).await;
        assert_eq!(read(clone.path.join("draft.txt")), format!("round {round}\n"));
    }
    task.drover("checkout", &["none", "--round", "9"]).await.refused(&["no round 9"]);
    task.drover("checkout", &["1"]).await.refused(&["not an empty folder"]);
    task.drover("checkout", &["none", "--repo", "/nowhere"]).await.refused(&["--repo"]);
    assert!(!world.scratch.path("none").exists());
    task.drover("handback", &["1"]).await.refused(&["round 3 has begun"]);
}

#[tokio::test]
async fn a_hand_back_keeps_its_commits_and_goes_through_verify_and_review() {
    let world = World::start(REVIEWED).await;
    world.agent.on_try("implement", 1, "usual; gate working");
    world.agent.on_try("implement", 2, "git rm -q broken");
    let task = world.submit().await;
    world.agent.reaches("working").await;

    let clone = get(&world, &task, "takeover", "mine", &[]).await;
    assert_eq!(task.get().await.state(), TaskState::Paused);
    let own = clone.commit(&[("own.txt", "Committed\n")]);
    write(clone.path.join("broken"), "");
    task.drover("handback", &["mine", "Finish by hand"]).await.ok();

    assert_eq!(task.delivers("work.txt").await, "try 1");
    assert_eq!(task.route().await, "implement verify verify implement verify review deliver");
    let branch = task.get().await.branch;
    assert_eq!(world.origin.tip(&format!("{branch}~2")), own);
    assert_eq!(world.origin.git(&["log", "--format=%an: %s", "-1", &format!("{branch}^")]), "Ann: Finish by hand");
    assert_has(&task.prompts("review")[0], &["took the task over", "Finish by hand"]);
}

#[tokio::test]
async fn a_bad_hand_back_is_refused_and_nothing_is_lost() {
    let mut world = World::without_workers(&format!("{REVIEWED}git.max_file_mib = 1\ncopy = ['.env']")).await;
    world.add_worker("first", &[("DEPLOY_TOKEN", "a-secret-of-the-worker-1")]).await;
    world.scratch.file("first/files/demo/.env", "Private");
    let (task, clone) = stuck(&world).await;
    let (other, agents) = (world.submit().await, task.get().await.change.unwrap().commit);

    task.drover("handback", &["origin"]).await.refused(&["holds no task's work", "drover takeover 1"]);
    task.drover("handback", &["home"]).await.refused(&["drover takeover 1"]);
    other.drover("handback", &["mine"]).await.refused(&["holds the work of task 1"]);
    let (markers, large) = ("<<<<<<< HEAD\na\n=======\nb\n>>>>>>> main\n", "x".repeat(2 << 20));
    for (content, why) in
        [(markers, "conflict markers"), ("a-secret-of-the-worker-1", "secrets"), (&large, "max_file_mib")]
    {
        write(clone.path.join("bad.txt"), content);
        task.drover("handback", &["mine"]).await.refused(&[why, "bad.txt", "keeps its earlier work"]);
        assert_eq!((read(clone.path.join("bad.txt")).as_str(), clone.tip("HEAD")), (content, agents.clone()));
        assert_eq!(task.get().await.change.unwrap().commit, agents);
    }
    assert_eq!(clone.git(&["status", "--short"]), "?? bad.txt");
    clone.commit(&[(".env", "Private"), ("bad.txt", "Fine")]);
    task.drover("handback", &["mine"]).await.refused(&["private files", ".env"]);
    clone.git(&["reset", "--hard", &agents]);
    clone.commit(&[("bad.txt", "a-secret-of-the-worker-1")]);
    clone.commit(&[("bad.txt", "Fine")]);
    task.drover("handback", &["mine"]).await.refused(&["secrets", "every commit"]);
    clone.git(&["reset", "--soft", &agents]);
    write(clone.path.join(".gitattributes"), "bad.txt filter=crypt");
    task.drover("handback", &["mine"]).await.refused(&["bad.txt", "`crypt`"]);
    std::fs::remove_file(clone.path.join(".gitattributes")).unwrap();

    task.drover("handback", &["mine"]).await.ok();
    assert_eq!((&*task.delivers("bad.txt").await, &*task.delivers("work.txt").await), ("Fine", "try 1"));
    task.drover("handback", &["mine"]).await.refused(&["it has ended"]);
}

#[tokio::test]
async fn a_hand_back_never_overwrites_work_that_has_moved() {
    let world = World::start(REVIEWED).await;
    let (task, clone) = stuck(&world).await;
    world.agent.on_try("implement", 2, ASKS);
    task.direct("reply", &["Go on."]).await;
    eventually("the agent has run again", async || task.outcomes("implement").await == [Outcome::Succeeded; 2]).await;
    write(clone.path.join("own.txt"), "Mine");
    world.origin.commit(&[("base.txt", "Newer")]);

    task.drover("handback", &["mine"]).await.refused(&["nothing was overwritten", "git merge drover-newer"]);
    clone.git(&["merge", "--no-edit", "drover-newer"]);
    clone.git(&["merge", "--no-edit", "origin/main"]);
    task.drover("handback", &["mine"]).await.ok();

    assert_eq!((&*task.delivers("own.txt").await, &*task.delivers("work.txt").await), ("Mine", "try 1\ntry 2"));
    assert_eq!(task.get().await.change.unwrap().files_changed, 2);
}

#[tokio::test]
async fn a_hand_back_cannot_hide_a_change_in_its_base_nor_be_made_by_a_viewer() {
    let world = World::start(REVIEWED).await;
    let (task, clone) = stuck(&world).await;
    let (old_base, newer) = (world.origin.tip("main"), world.origin.commit(&[("newer.txt", "To be undone")]));
    let (replaces, hidden) = (clone.tip("HEAD"), clone.commit(&[("hidden.txt", "Unseen")]));
    clone.commit(&[("shown.txt", "Seen")]);
    clone.git(&["fetch", "origin"]);
    clone.git(&["merge", "--no-edit", "--strategy=ours", &newer]);
    let commit = clone.tip("HEAD");
    let mut pack = world.scratch.command("sh");
    pack.args(["-c", "printf 'HEAD\\n^origin/main\\n' | git pack-objects --revs --stdout"]).current_dir(&clone.path);
    let data = pack.output().unwrap().stdout;
    let sha256 = hex::encode(<sha2::Sha256 as sha2::Digest>::digest(&data));
    let checkpoint = Some(Checkpoint { base_commit: hidden, commit, size_bytes: data.len() as i64, sha256 });
    let request =
        HandBackTaskRequest { id: task.id.clone(), round: 1, replaces, checkpoint, data, ..Default::default() };
    let send = async |api: &harness::Api, request| api.tasks().hand_back_task(tokio_stream::iter([request])).await;

    let token = world.cli.run(&["token", "create", "ann", "--role", "viewer"]).await.ok();
    let viewer = world.server.api(token.trim()).await;
    refusal(send(&viewer, request.clone()).await, Code::PermissionDenied, "ROLE_FORBIDS");
    let download = DownloadWorkRequest { task_id: task.id.clone(), ..Default::default() };
    refusal(viewer.tasks().download_work(download).await, Code::PermissionDenied, "ROLE_FORBIDS");
    let stale = send(&world.api, HandBackTaskRequest { replaces: String::new(), ..request.clone() }).await;
    assert_has(stale.unwrap_err().message(), &["changed meanwhile"]);

    send(&world.api, request.clone()).await.unwrap();
    assert_has(&task.blocks("HAND_BACK_REFUSED").await, &["is not on the branch 'main'"]);
    let checkpoint = request.checkpoint.clone().map(|it| Checkpoint { base_commit: old_base, ..it });
    send(&world.api, HandBackTaskRequest { checkpoint, ..request }).await.unwrap();
    assert_has(&task.blocks("HAND_BACK_REFUSED").await, &["holds commits of 'main' that its base"]);
}

#[tokio::test]
async fn files_in_lfs_go_out_and_come_back() {
    let world = World::start(QUICK).await;
    world.origin.git(&["lfs", "install"]);
    world.origin.commit(&[(".gitattributes", "*.txt filter=lfs diff=lfs merge=lfs -text\n")]);
    let (task, clone) = stuck(&world).await;
    assert_eq!(read(clone.path.join("work.txt")), "try 1\n");
    world.origin.commit(&[("base.md", "Newer")]);
    clone.git(&["pull", "--no-rebase", "--no-commit", "origin", "main"]);
    write(clone.path.join("own.txt"), "Mine");

    task.drover("handback", &["mine"]).await.ok();

    world.origin.git(&["checkout", &task.completes().await.branch]);
    assert_eq!(read(world.origin.path.join("own.txt")), "Mine");
    assert_has(&world.origin.show("HEAD", "own.txt"), &["oid sha256:"]);
}

#[tokio::test]
async fn a_hand_back_swallows_no_reply_and_drops_no_pushed_commit() {
    let world = World::start(QUICK).await;
    world.agent.on_try("implement", 1, "usual; gate working");
    for (flags, work) in [(&[][..], "try 1\ntry 2"), (&["--settles-replies"], "try 1")] {
        let task = world.submit().await;
        let has_written = async || world.workers[0].path(&task, "tree/work.txt").exists();
        eventually("the agent writes", has_written).await;
        let clone = get(&world, &task, "takeover", &task.id, &[]).await;
        task.direct("reply", &["Keep the column."]).await;
        world.origin.git(&["switch", "--create", &task.get().await.branch]);
        world.origin.commit(&[("theirs.txt", "Pushed")]);
        world.origin.git(&["switch", "main"]);
        let mut arguments = [&[task.id.as_str()], flags].concat();
        clone.commit(&[("own.txt", "Mine")]);
        if !flags.is_empty() {
            task.drover("handback", &arguments).await.refused(&["never overwritten", "git pull --no-rebase"]);
        }
        clone.git(&["pull", "--no-rebase", "--no-edit", "origin", &task.get().await.branch]);
        arguments.push("Done by hand");

        task.drover("handback", &arguments).await.ok();

        assert_eq!((&*task.delivers("work.txt").await, &*task.delivers("theirs.txt").await), (work, "Pushed"));
    }
}
