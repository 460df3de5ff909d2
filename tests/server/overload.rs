//! What the server does with more calls than it can take.

use futures_util::{StreamExt, stream::FuturesUnordered};
use tonic::Code;

use crate::harness::*;

#[tokio::test]
async fn logs_that_the_database_cannot_take_are_turned_away_while_leases_go_on() {
    let world = World::without_workers("").await;
    world.submit_many(2).await;
    let mut talker = FakeWorker::join(&world.server, "talker").await;
    let talking = talker.lease().await;
    let mut other = FakeWorker::join(&world.server, "other").await;
    let working = other.lease().await;

    let stall = world.database.stall("log_chunks").await;
    // The batch is too large to share a commit.
    let text = "a line\n".repeat(2400);
    let mut appends: FuturesUnordered<_> = (0..40).map(|_| talker.append_log(&talking, 0, &text)).collect();
    for _ in 32..40 {
        let answer = within_patience("one is turned away", appends.next()).await.unwrap();
        assert_has(&refusal(answer, Code::ResourceExhausted, "SERVER_BUSY"), &["call again"]);
    }
    // Every ordinary connection to the database now waits for the lock.
    other.report(success(&working, "A problem")).await;
    assert_eq!(other.lease().await.phase, "plan");

    drop(stall);
    assert_eq!(appends.map(Result::unwrap).collect::<Vec<_>>().await, [text.len() as i64; 32]);
    assert_eq!(world.database.sql("SELECT text FROM log_chunks").await, [text]);
}
