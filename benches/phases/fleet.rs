//! A large fleet that holds its jobs, on several replicas.

use std::{
    env,
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use tokio::time::sleep;

use crate::{
    crowd,
    harness::{IMPLEMENT_ONLY, World, is_alive, read},
    support::{durable_world, report, report_leases},
};

const LEASE: &str = "30s";
const WORKERS_PER_REPLICA: usize = 5000;
const SUBMITTERS: usize = 100;

/// `DROVER_BENCH_WORKERS` workers hold ten jobs each for `DROVER_BENCH_FOR`, and each sends a batch of log every
/// `DROVER_BENCH_LOG_EVERY`.
pub async fn measure() {
    let time = |name, usual| env::var(name).map_or(usual, |text| humantime::parse_duration(&text).unwrap());
    let span = time("DROVER_BENCH_FOR", Duration::from_mins(10));
    let pause = time("DROVER_BENCH_LOG_EVERY", Duration::from_secs(5));
    let workers: usize = env::var("DROVER_BENCH_WORKERS").map_or(10_000, |text| text.parse().unwrap());

    let (world, _postgres) = durable_world(LEASE, IMPLEMENT_ONLY).await;
    let mut others = Vec::new();
    for nth in 1..workers.div_ceil(WORKERS_PER_REPLICA) {
        others.push(world.replica(&format!("replica-{nth}"), LEASE).await);
    }
    let servers = Vec::from_iter(others.iter().chain([&world.server]));
    let jobs = workers * crowd::SLOTS;
    join_all((0..SUBMITTERS).map(|nth| world.submit_many(share(jobs, SUBMITTERS, nth)))).await;

    let joining = Instant::now();
    let crowds = Vec::from_iter(servers.iter().enumerate().map(|(nth, server)| {
        crowd::start(&world, &format!("worker-{nth}"), &server.url, share(workers, servers.len(), nth), pause)
    }));
    let check_crowds = || crowds.iter().for_each(|crowd| assert!(is_alive(crowd.id()), "{}", crowd.stderr()));
    while !world.database.sql("SELECT 1 FROM tasks WHERE state = 'queued' LIMIT 1").await.is_empty() {
        check_crowds();
        sleep(Duration::from_secs(1)).await;
    }
    report("seconds until every job was leased", joining.elapsed().as_secs_f64());

    let postmaster = number(&world, r"split_part(pg_read_file('postmaster.pid'), E'\n', 1)").await as i32;
    let processes = [
        ("the servers'", Vec::from_iter(servers.iter().map(|server| server.process.id()))),
        ("Postgres'", vec![postmaster]),
        ("the workers'", Vec::from_iter(crowds.iter().map(|crowd| crowd.id()))),
    ];
    let cpu = || processes.each_ref().map(|(_, ids)| ids.iter().copied().map(cpu_seconds).sum::<f64>());
    let batches = async || number(&world, "count(*) FROM log_chunks").await;
    let (batches_before, cpu_before, began) = (batches().await, cpu(), Instant::now());
    let mut oldest_renewal = 0f64;
    while began.elapsed() < span {
        sleep(Duration::from_secs(10)).await;
        check_crowds();
        let age = number(&world, "date_part('epoch', now() - min(renew_time)) FROM leases").await;
        oldest_renewal = oldest_renewal.max(age);
    }
    let (seconds, cpu_after) = (began.elapsed().as_secs_f64(), cpu());

    report("minutes", seconds / 60.0);
    report("workers connected at the end", number(&world, "count(session) FROM workers").await);
    report("batches of log stored a second", (batches().await - batches_before) / seconds);
    report("batches of log refused", crowds.iter().map(|crowd| crowd.stdout().lines().count() as f64).sum());
    report("the oldest renewal seen, seconds", oldest_renewal);
    for (nth, (whose, _)) in processes.iter().enumerate() {
        report(&format!("{whose} share of a core"), (cpu_after[nth] - cpu_before[nth]) / seconds);
    }
    report_leases(&world, &servers).await;
}

/// The size of part `nth`, when `total` is split into `parts` that are as equal as can be.
fn share(total: usize, parts: usize, nth: usize) -> usize {
    (total + nth) / parts
}

async fn number(world: &World, query: &str) -> f64 {
    world.database.sql(&format!("SELECT {query}")).await[0].parse().unwrap()
}

/// With its children, live or ended.
fn cpu_seconds(pid: i32) -> f64 {
    let stat = read(format!("/proc/{pid}/stat"));
    let ticks = stat.rsplit_once(") ").into_iter().flat_map(|(_, rest)| rest.split(' ').skip(11).take(4));
    let children = read(format!("/proc/{pid}/task/{pid}/children"));
    ticks.map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / 100.0
        + children.split_whitespace().map(|child| cpu_seconds(child.parse().unwrap())).sum::<f64>()
}
