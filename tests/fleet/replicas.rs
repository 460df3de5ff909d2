//! Equal servers on one database, and programs that are given several addresses.

use drover::v1::*;

use super::holds;
use crate::harness::*;

const LEASE: &str = "8s";

#[tokio::test]
async fn a_follower_and_a_directive_on_one_replica_reach_a_worker_on_another() {
    let mut world = World::without_workers(QUICK).await;
    let other = world.replica("other", "60s").await;
    world.add_worker("first", &[("DROVER_SERVER", &other.url)]).await;
    world.agent.on_try("implement", 1, "usual; gate quiet; echo thinking; gate working");
    let task = world.submit().await;
    let mut follower = world.cli.start(&["logs", &task.id, "--follow"]);
    follower.prints("implement").await;

    world.agent.open("quiet");
    follower.prints("thinking").await;
    task.pause().await;
    task.direct("resume", &[]).await;

    assert_eq!(task.delivers("work.txt").await, "try 1\ntry 2");
}

#[tokio::test]
async fn a_command_and_a_worker_pass_over_addresses_that_are_dead_or_silent() {
    let mut world = World::without_workers(IMPLEMENT_ONLY).await;
    let frozen = world.replica("frozen", "60s").await;
    frozen.process.signal(Signal::STOP);
    let dead = format!("http://{}", world.scratch.dead_end());
    let list = format!("{}, {dead},{},", frozen.url, world.server.url);

    world.add_worker("first", &[("DROVER_SERVER", &list)]).await;
    world.cli.run(&["submit", "--server", &list, "--project", "demo", "Do the work"]).await.ok();

    world.task("1").completes().await;
    assert_has(&world.workers[0].process.stdout(), &[&format!("connected to {} as first", world.server.url)]);
    let second_dead = dead.replace("127.0.0.1", "localhost");
    world.cli.run(&["list", "--server", &format!("{dead},{second_dead}")]).await.refused(&[&dead, &second_dead]);
    world.cli.run(&["list", "--server", "ftp://host"]).await.refused(&["ftp://host", "is not a server's address"]);
}

enum Fault {
    Signal(Signal),
    LosesItsDatabase,
}

/// A worker and a follower are on one replica when it fails. The world's own server would expire a neglected lease.
async fn all_move_on_when_their_replica(fault: Fault) {
    let mut world = World::on(Database::new().await, LEASE, QUICK).await;
    let role = format!("replica_{}", uuid::Uuid::new_v4().simple());
    world.database.sql(&format!("CREATE ROLE {role} SUPERUSER LOGIN")).await;
    let database_url = world.database.url().replace("postgres@", &format!("{role}@"));
    let failing = Server::start(&world.scratch, "failing", &database_url, LEASE).await;
    let list = format!("{},{}", failing.url, world.server.url);
    world.agent.on("implement", "echo before; gate working; echo after; usual");
    let task = world.submit().await;
    world.server.process.kill();
    world.add_worker("first", &[("DROVER_SERVER", &list)]).await;
    let mut follower = world.cli.start(&["logs", &task.id, "--follow", "--server", &list]);
    follower.prints("before").await;
    world.server.restart().await;

    match fault {
        Fault::Signal(signal) => failing.process.signal(signal),
        Fault::LosesItsDatabase => {
            world.database.sql(&format!("ALTER ROLE {role} NOLOGIN")).await;
            let cut = format!("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '{role}'");
            world.database.sql(&cut).await;
        }
    }
    let lease_end = world.database.sql(&format!("SELECT now() + interval '{LEASE}'")).await.remove(0);
    let has_outlasted_it = format!("count(*) = 0 FROM leases WHERE number = 1 AND renew_time <= '{lease_end}'");
    eventually("a lease has passed", async || holds(&world, &has_outlasted_it).await).await;
    world.agent.open("working");

    assert_eq!(task.delivers("work.txt").await, "try 1");
    assert_eq!(task.outcomes("implement").await, [Outcome::Succeeded]);
    let followed = follower.ends().await.ok();
    assert_has(&followed, &["before", "after"]);
    assert_eq!(followed, task.log().await);
}

#[tokio::test]
async fn a_job_and_its_follower_outlive_a_killed_replica() {
    all_move_on_when_their_replica(Fault::Signal(Signal::KILL)).await;
}

#[tokio::test]
async fn a_job_and_its_follower_outlive_a_replica_that_stops() {
    all_move_on_when_their_replica(Fault::Signal(Signal::TERM)).await;
}

#[tokio::test]
async fn a_job_and_its_follower_outlive_a_frozen_replica() {
    all_move_on_when_their_replica(Fault::Signal(Signal::STOP)).await;
}

#[tokio::test]
async fn a_job_and_its_follower_outlive_a_replica_that_loses_its_database() {
    all_move_on_when_their_replica(Fault::LosesItsDatabase).await;
}
