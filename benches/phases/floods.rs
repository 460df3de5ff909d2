//! A thousand workers that send more log than the database can take.

use std::time::{Duration, Instant};

use drover::{
    client, limits,
    v1::{AppendLogRequest, JobRef},
};
use futures_util::future::join_all;
use tokio::time::sleep;

use crate::{
    harness::{Api, IMPLEMENT_ONLY, read, source},
    idle_worker,
    support::{durable_world, raise_file_limit, report, report_leases},
};

const WORKERS: usize = 1000;

pub async fn small_batches() {
    flood("Still at it.\n").await;
}

pub async fn largest_batches() {
    // Real text, since Postgres would compress a run of one letter to nothing.
    let lines = read(source("Cargo.lock")) + &read(source("docs/fleet.md"));
    flood(&lines.repeat(limits::LOG_BATCH / lines.len())).await;
}

/// Each worker sends `text` without pause, for three leases.
async fn flood(text: &str) {
    raise_file_limit();
    let (world, _postgres) = durable_world("10s", IMPLEMENT_ONLY).await;
    join_all((0..10).map(|_| world.submit_many(WORKERS / 10))).await;
    let (token, mut uplinks) = (world.server.token("worker"), Vec::new());
    for nth in 0..WORKERS {
        uplinks.push(idle_worker::hold(&world.server.url, &token, &format!("worker-{nth}"), 1).await);
    }
    let began = Instant::now();
    let shout = async |(nth, (api, jobs)): (usize, &(Api, Vec<JobRef>))| {
        sleep(Duration::from_millis(2 * nth as u64)).await;
        let (mut offset, mut refusals) = (0, 0);
        while began.elapsed() < Duration::from_secs(30) {
            let request = AppendLogRequest { job: jobs.first().cloned(), offset, text: text.into() };
            match api.leases().append_log(request).await {
                Ok(answer) => offset = answer.into_inner().stored_bytes,
                Err(status) if client::reason(&status) == "SERVER_BUSY" => refusals += 1,
                Err(status) => panic!("{status}"),
            }
        }
        (offset, refusals)
    };
    let (accepted, refusals): (Vec<i64>, Vec<i32>) =
        join_all(uplinks.iter().enumerate().map(shout)).await.into_iter().unzip();
    let seconds = began.elapsed().as_secs_f64();
    let totals = "SELECT sum(octet_length(text)), count(*), count(DISTINCT xmin::text) FROM log_chunks";
    let totals: Vec<i64> = world.database.sql(totals).await[0].split('|').map(|it| it.parse().unwrap()).collect();
    assert_eq!(totals[0], accepted.iter().sum::<i64>(), "what was accepted is stored, and nothing else");
    report("log accepted, MB a second", totals[0] as f64 / 1e6 / seconds);
    report("batches accepted a second", totals[1] as f64 / seconds);
    report("batches in a commit", totals[1] as f64 / totals[2] as f64);
    report("calls turned away as busy", refusals.iter().sum::<i32>().into());
    report_leases(&world, &[&world.server]).await;
}
