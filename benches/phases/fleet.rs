//! Many workers that hold their jobs: at rest, and sending more log than the database can take.

use std::time::{Duration, Instant};

use drover::{
    client, limits,
    v1::{AppendLogRequest, JobRef},
};
use futures_util::future::join_all;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{sync::mpsc, time::sleep};

use crate::{
    harness::{Api, IMPLEMENT_ONLY, World, read, source},
    idle_worker,
    support::{durable_world, report},
};

const WORKERS: usize = 1000;

/// Gives each worker's second connection, with the first of its jobs.
async fn fill_fleet(world: &World, slots: usize) -> Vec<(Api, JobRef)> {
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).unwrap();
    join_all((0..10).map(|_| world.submit_many(WORKERS * slots / 10))).await;
    let mut uplinks = Vec::new();
    for nth in 0..WORKERS {
        let (leased, mut jobs) = mpsc::unbounded_channel();
        idle_worker::join(&world.server, &format!("worker-{nth}"), slots as i32, move |lease| {
            leased.send(lease.job).ok().and(None)
        })
        .await;
        uplinks.push((world.server.api(&world.server.token("worker")).await, jobs.recv().await.flatten().unwrap()));
    }
    uplinks
}

async fn report_leases(world: &World) {
    let counts = world.database.sql("SELECT count(*) - count(end_time), count(end_time) FROM jobs").await;
    let (held, lost) = counts[0].split_once('|').unwrap();
    assert_eq!(lost, "0", "leases were lost");
    report("jobs held at the end, with no lease lost", held.parse().unwrap());
    report("the server's peak memory, MB", world.server.process.peak_memory() as f64 / 1e6);
}

/// With its children, live or ended.
fn cpu_seconds(pid: &str) -> f64 {
    let stat = read(format!("/proc/{pid}/stat"));
    let ticks = stat.rsplit_once(") ").into_iter().flat_map(|(_, rest)| rest.split(' ').skip(11).take(4));
    let children = read(format!("/proc/{pid}/task/{pid}/children"));
    ticks.map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / 100.0
        + children.split_whitespace().map(cpu_seconds).sum::<f64>()
}

/// Each worker holds ten jobs, and sends a line of log every five seconds.
pub async fn thousand() {
    let span = std::env::var("DROVER_BENCH_FOR")
        .map_or(Duration::from_mins(10), |text| humantime::parse_duration(&text).unwrap());
    let (world, _postgres) = durable_world("30s", IMPLEMENT_ONLY).await;
    let uplinks = fill_fleet(&world, 10).await;
    let postmaster = &world.database.sql(r"SELECT split_part(pg_read_file('postmaster.pid'), E'\n', 1)").await[0];
    let cpu = || [cpu_seconds(&world.server.process.id().to_string()), cpu_seconds(postmaster)];
    let (began, before) = (Instant::now(), cpu());
    let talk = async |(nth, (api, job)): (usize, &(Api, JobRef))| {
        sleep(Duration::from_millis(5 * nth as u64)).await;
        let mut offset = 0;
        while began.elapsed() < span {
            let request = AppendLogRequest { job: Some(job.clone()), offset, text: "Still at it.\n".into() };
            match api.leases().append_log(request).await {
                Ok(answer) => offset = answer.into_inner().stored_bytes,
                Err(status) => assert_eq!(client::reason(&status), "SERVER_BUSY"),
            }
            sleep(Duration::from_secs(5)).await;
        }
    };
    join_all(uplinks.iter().enumerate().map(talk)).await;
    let (seconds, after) = (began.elapsed().as_secs_f64(), cpu());
    report("minutes with 1,000 workers", seconds / 60.0);
    report("the server's share of a core", (after[0] - before[0]) / seconds);
    report("Postgres' share of a core", (after[1] - before[1]) / seconds);
    report_leases(&world).await;
}

/// Each worker sends the largest batches without pause, for three leases.
pub async fn flood() {
    let (world, _postgres) = durable_world("10s", IMPLEMENT_ONLY).await;
    let uplinks = fill_fleet(&world, 1).await;
    // Real text, since Postgres would compress a run of one letter to nothing.
    let lines = read(source("Cargo.lock")) + &read(source("docs/fleet.md"));
    let text = lines.repeat(limits::LOG_BATCH / lines.len());
    let began = Instant::now();
    let shout = async |(nth, (api, job)): (usize, &(Api, JobRef))| {
        sleep(Duration::from_millis(2 * nth as u64)).await;
        let (mut offset, mut refusals) = (0, 0);
        while began.elapsed() < Duration::from_secs(30) {
            match api.leases().append_log(AppendLogRequest { job: Some(job.clone()), offset, text: text.clone() }).await
            {
                Ok(answer) => offset = answer.into_inner().stored_bytes,
                Err(status) if client::reason(&status) == "SERVER_BUSY" => refusals += 1,
                Err(status) => panic!("{status}"),
            }
        }
        (offset, refusals)
    };
    let (accepted, refusals): (Vec<i64>, Vec<i32>) =
        join_all(uplinks.iter().enumerate().map(shout)).await.into_iter().unzip();
    let stored: i64 = world.database.sql("SELECT sum(octet_length(text)) FROM log_chunks").await[0].parse().unwrap();
    assert_eq!(stored, accepted.iter().sum::<i64>(), "what was accepted is stored, and nothing else");
    report("log accepted in the flood, MB a second", stored as f64 / 1e6 / began.elapsed().as_secs_f64());
    report("calls turned away as busy", refusals.iter().sum::<i32>().into());
    report_leases(&world).await;
}
