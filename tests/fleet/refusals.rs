//! What a fleet turns away, with nothing lost.

use drover::{limits, v1::*};
use sha2::{Digest, Sha256};
use tonic::Code;

use crate::harness::{Worker, *};

#[tokio::test]
async fn a_second_worker_with_the_same_name_or_folder_is_refused_and_the_first_works_on() {
    let world = World::start(IMPLEMENT_ONLY).await;
    let other = world.replica("other", "60s").await;
    world.agent.on("implement", "gate working; usual");
    let task = world.submit().await;
    world.agent.reaches("working").await;
    let twin = || Worker::command(&world.scratch, &world.server, "twin");

    for url in [&world.server.url, &other.url] {
        let named = Output::of(&world.scratch, twin().args(["--name", "first", "--server", url])).await;
        named.refused(&["another worker named 'first'", "--name"]);
    }
    let housed = Output::of(&world.scratch, twin().env("DROVER_DATA", &world.workers[0].data)).await;
    housed.refused(&["another worker uses the data folder", "--data"]);

    world.agent.open("working");
    task.completes().await;
    assert_eq!(task.outcomes("implement").await, [Outcome::Succeeded]);
}

#[tokio::test]
async fn a_worker_of_another_protocol_is_told_both_releases_and_is_not_listed() {
    let world = World::without_workers("").await;
    let hello = Hello { protocol: drover::PROTOCOL + 1, version: "99.0.0".into(), ..FakeWorker::hello("newer") };

    let answer = FakeWorker::say_hello(&world.server, hello).await.map(drop);

    let message = refusal(answer, Code::FailedPrecondition, "PROTOCOL_INCOMPATIBLE");
    assert_has(&message, &["99.0.0", drover::VERSION, "upgrade"]);
    assert!(world.database.sql("SELECT name FROM workers").await.is_empty());
}

#[tokio::test]
async fn a_server_refuses_a_database_that_a_newer_release_has_migrated() {
    let world = World::without_workers("").await;
    world.database.sql("INSERT INTO __diesel_schema_migrations (version) VALUES ('9999')").await;

    let mut older = Server::command(&world.scratch, "older", &world.database.url(), "127.0.0.1:0");

    Output::of(&world.scratch, &mut older).await.refused(&["a newer release", "upgrade drover-server"]);
}

#[tokio::test]
async fn a_result_for_an_unknown_job_is_acknowledged_and_changes_nothing() {
    let world = World::without_workers("phases = ['refine']").await;
    let mut worker = FakeWorker::join(&world.server, "fake").await;
    let task = world.submit().await;
    let lease = worker.lease().await;

    for (task_id, number) in [("999", 1), ("no number", 1), ("1", 7)] {
        let job = JobRef { task_id: task_id.into(), number, ..lease.job.clone().unwrap() };
        worker.report(JobResult { job: Some(job), ..success(&lease, "Unknown") }).await;
    }

    assert_eq!(task.outcomes("refine").await, [Outcome::Unspecified]);
    worker.report(success(&lease, "Known")).await;
    task.completes().await;
}

#[tokio::test]
async fn a_corrupt_or_oversized_checkpoint_is_refused_and_the_last_good_one_is_kept() {
    let world = World::without_workers(QUICK).await;
    let mut worker = FakeWorker::join(&world.server, "fake").await;
    world.submit().await;
    let job = worker.lease().await.job;
    let upload = async |data: &str, size: usize, digest_of: &str| {
        let (base_commit, commit, sha256) = ("1".repeat(40), "2".repeat(40), hex::encode(Sha256::digest(digest_of)));
        let checkpoint = Some(Checkpoint { base_commit, commit, size_bytes: size as i64, sha256 });
        let part = UploadCheckpointRequest { job: job.clone(), checkpoint, data: data.into(), ..Default::default() };
        worker.api.leases().upload_checkpoint(tokio_stream::iter([part])).await
    };
    upload("good", 4, "good").await.unwrap();

    for (data, size, why) in [
        ("nexx", 4, "digest"),
        ("ne", 4, "size"),
        ("next and more", 4, "larger than it says"),
        ("next", limits::CHECKPOINT + 1, "512 MiB"),
    ] {
        let message = refusal(upload(data, size, "next").await, Code::InvalidArgument, "CHECKPOINT_INVALID");
        assert_has(&message, &[why, "the last good one is kept"]);
    }

    let request = DownloadCheckpointRequest { job: job.clone(), conversation: false, rival: 0 };
    let mut parts = worker.api.leases().download_checkpoint(request).await.unwrap().into_inner();
    assert_eq!(parts.message().await.unwrap().unwrap().data, b"good");
    assert_eq!(parts.message().await.unwrap(), None);
}
