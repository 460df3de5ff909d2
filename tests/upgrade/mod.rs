//! What a release stored opens whole, and its tasks can be finished. `record` made the samples: never edit one.

use drover::v1::{ListTasksRequest, TaskState};

use crate::harness::*;

/// Unpacks a sample's database and folders, and starts a server on them. The folders' old paths become the test's.
async fn open(sample: &str) -> World {
    let (scratch, database) = (Scratch::new(), Database::new().await);
    let unpack = r#"
        zcat "$1/database.sql.gz" | sed "s|/srv/drover-sample|$PWD|g" | psql --quiet -v ON_ERROR_STOP=1 "$2"
        tar -xzf "$1/folders.tar.gz" --no-same-owner && cp "$1/../agent.sh" . && mv worker first
        grep -rlI /srv/drover-sample first | xargs sed -i "s|/srv/drover-sample/worker|$PWD/first|g"
        git config --global "url.$PWD/origin.insteadOf" https://git.example/shop.git"#;
    let mut shell = scratch.command("sh");
    Output::of(&scratch, shell.args(["-ec", unpack, "unpack"]).arg(source(sample)).arg(database.url())).await.ok();
    let server = Server::start(&scratch, "server", &database.url(), "60s").await;
    let (api, cli) = (server.api(&server.token("admin")).await, server.cli());
    let (agent, origin) = (Agent::new(&scratch, "agent"), Repo::at(&scratch, &scratch.path("origin")));
    World { workers: Vec::new(), server, api, cli, agent, origin, database, scratch }
}

#[tokio::test]
async fn what_version_1_stored_opens_and_every_task_is_finished() {
    use TaskState::*;
    let mut world = open("tests/upgrade/v1").await;
    let task = |id: u8| world.task(&id.to_string());
    let [complete, approval, question, failing, protected, cancelled, dependent, paused, running, queued] =
        [1, 2, 3, 4, 5, 6, 7, 8, 9, 10].map(task);

    let listed = world.api.tasks().list_tasks(ListTasksRequest::default()).await.unwrap().into_inner().tasks;
    let states: Vec<_> = listed.iter().rev().map(|task| task.state()).filter(|state| *state != Running).collect();
    assert_eq!(states[..8], [Complete, Waiting, Blocked, Blocked, Blocked, Cancelled, Waiting, Paused]);
    assert_eq!(listed.len(), 10);
    assert_eq!(complete.route().await, "refine plan implement verify review deliver");
    assert_has(&complete.log().await, &["[check] passed"]);
    assert_has(&complete.drover("diff", &[]).await.ok(), &["+task 1"]);
    assert_has(&failing.drover("show", &[]).await.ok(), &["failed: test -e build/setup"]);

    let model = Model::start(&world.scratch, "model", &[says("Done.")]).await;
    world.add_worker("first", &[("DROVER_SANDBOX", "require"), ("ANTHROPIC_BASE_URL", &model.url)]).await;
    approval.direct("approve", &[]).await;
    question.direct("reply", &["Go on"]).await;
    failing.direct("reply", &["Go on"]).await;
    protected.direct("approve", &[]).await;
    paused.direct("resume", &[]).await;
    cancelled.direct("restart", &[]).await;
    cancelled.awaits_approval().await;
    cancelled.direct("approve", &[]).await;

    for (task, work) in [
        (complete, "task 1"),
        (approval, "task 2"),
        (question, "rest"),
        (failing, "half\nrest"),
        (protected, "whole"),
        (cancelled, "task 6"),
        (dependent, "task 7"),
        (paused, "half"),
        (running, "half\nrest"),
        (queued, "task 10"),
    ] {
        assert_eq!(task.delivers("work.txt").await, work, "task {}", task.id);
    }
    let request = model.request(1).await;
    assert_has(&request, &["The password of the day is marmalade.", "\"tool_result\""]);
}
