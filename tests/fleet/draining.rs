//! Draining workers, and stopping servers.

use drover::v1::*;

use crate::harness::*;

#[tokio::test]
async fn a_drained_worker_finishes_its_job_takes_no_other_and_serves_again_when_restarted() {
    let mut world = World::without_workers(IMPLEMENT_ONLY).await;
    let other = world.replica("other", "60s").await;
    world.add_worker("first", &[("DROVER_SERVER", &other.url)]).await;
    world.agent.on("implement", "gate working; usual");
    let running = world.submit().await;
    world.agent.reaches("working").await;

    assert_has(&world.cli.run(&["worker", "drain", "first"]).await.ok(), &["draining"]);
    world.workers[0].process.prints("draining").await;
    let later = world.submit().await;
    later.queues("NO_WORKER").await;
    world.agent.open("working");

    world.workers[0].process.ends().await.ok();
    assert_eq!(running.outcomes("implement").await, [Outcome::Succeeded]);
    assert!(later.jobs().await.is_empty());
    world.workers[0].restart().await;
    later.completes().await;
    world.cli.run(&["worker", "drain", "nobody"]).await.refused(&["nobody"]);
}

#[tokio::test]
async fn a_drain_that_a_hung_worker_never_obeyed_does_not_stop_its_successor() {
    let mut world = World::start(IMPLEMENT_ONLY).await;
    world.workers[0].process.signal(Signal::STOP);
    world.cli.run(&["worker", "drain", "first"]).await.ok();

    world.workers[0].restart().await;

    world.submit().await.completes().await;
    assert_eq!(world.listed_worker("first").await.state(), WorkerState::Online);
}

async fn a_job_is_handed_on(env: &[(&str, &str)], drain: impl AsyncFnOnce(&World)) {
    let mut world = World::without_workers(&format!("{QUICK}limits.tries = 1")).await;
    world.add_worker("first", env).await;
    world.agent.on_try("implement", 1, "usual; gate working");
    let task = world.submit().await;
    world.agent.reaches("working").await;
    world.add_worker("second", &[]).await;

    drain(&world).await;

    world.workers[0].process.ends().await.ok();
    assert_eq!(task.delivers("work.txt").await, "try 1\ntry 2");
    assert_eq!(task.outcomes("implement").await, [Outcome::Stopped, Outcome::Succeeded]);
    assert_eq!(task.workers().await[..2], ["first", "second"]);
}

#[tokio::test]
async fn a_job_that_outlasts_a_drain_command_goes_on_elsewhere() {
    a_job_is_handed_on(&[], async |world| {
        world.cli.run(&["worker", "drain", "first", "--timeout", "200ms"]).await.ok();
    })
    .await;
}

#[tokio::test]
async fn a_job_that_outlasts_the_drain_on_sigterm_goes_on_elsewhere() {
    let terminate = async |world: &World| world.workers[0].process.signal(Signal::TERM);
    a_job_is_handed_on(&[("DROVER_DRAIN_TIMEOUT", "200ms")], terminate).await;
}

#[tokio::test]
async fn the_server_stops_although_the_other_ends_of_its_streams_are_frozen() {
    let mut world = World::start(IMPLEMENT_ONLY).await;
    world.agent.on("implement", "echo thinking; gate working; usual");
    let task = world.submit().await;
    let mut follower = world.cli.start(&["logs", &task.id, "--follow"]);
    follower.prints("thinking").await;
    let signal_both = |signal| [&follower, &world.workers[0].process].map(|process| process.signal(signal));
    signal_both(Signal::STOP);

    world.server.process.signal(Signal::TERM);

    world.server.process.ends().await.ok();
    signal_both(Signal::CONT);
    world.server.restart().await;
    world.agent.open("working");
    assert_has(&follower.ends().await.ok(), &["Completed"]);
    assert_eq!(task.outcomes("implement").await, [Outcome::Succeeded]);
}
