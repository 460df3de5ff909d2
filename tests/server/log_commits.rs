//! Batches of log share commits, and each still stands or falls alone.

use drover::v1::{Hello, Lease};
use futures_util::future::join_all;
use tonic::Code;

use crate::harness::*;

async fn with_jobs(count: usize) -> (World, FakeWorker, Vec<Lease>) {
    let world = World::without_workers(IMPLEMENT_ONLY).await;
    world.submit_many(count).await;
    let hello = Hello { slots: count as i32, ..FakeWorker::hello("fake") };
    let (mut worker, mut leases) = (FakeWorker::say_hello(&world.server, hello).await.unwrap(), Vec::new());
    for _ in 0..count {
        leases.push(worker.lease().await);
    }
    (world, worker, leases)
}

#[tokio::test]
async fn batches_share_commits_and_a_locked_job_holds_up_only_its_own() {
    let (world, worker, leases) = with_jobs(20).await;
    let lock = world.database.leave_open("SELECT FROM jobs WHERE task_id = 1 FOR UPDATE").await;

    let others = async {
        // Each batch is sent twice, as after a lost answer.
        let twice = leases[1..].iter().chain(&leases[1..]);
        let answers = join_all(twice.map(|lease| worker.append_log(lease, 0, "één\n"))).await;
        assert_eq!(Vec::from_iter(answers.into_iter().map(Result::unwrap)), [6; 38]);
        let stored = world.database.sql("SELECT count(*), count(DISTINCT xmin::text) < count(*) FROM log_chunks").await;
        assert_eq!(stored, ["19|t"]);
        drop(lock);
    };
    let (late, ()) = tokio::join!(worker.append_log(&leases[0], 0, "late\n"), others);

    assert_eq!(late.unwrap(), 5);
    assert_eq!(world.task("1").log().await, "late\n");
}

#[tokio::test]
async fn a_batch_that_the_database_refuses_fails_alone() {
    let (world, worker, leases) = with_jobs(20).await;
    world.database.sql("ALTER TABLE log_chunks ADD CHECK (task_id <> 10)").await;

    let mut answers = join_all(leases.iter().map(|lease| worker.append_log(lease, 0, "one\n"))).await;

    assert_eq!(answers.remove(9).unwrap_err().code(), Code::Internal);
    assert_eq!(Vec::from_iter(answers.into_iter().map(Result::unwrap)), [4; 19]);
    assert_eq!(world.database.sql("SELECT count(*) FROM log_chunks").await, ["19"]);
}
