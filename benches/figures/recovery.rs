//! What recovery costs: a dead worker's job, a checkpoint in a large repository, and a spooled log.
//! `SPOOL_MB` changes the size of that log.

use std::{
    fs,
    time::{Duration, Instant},
};

use crate::{
    durable_world,
    harness::{IMPLEMENT_ONLY, Repo, found, write},
    median, report, report_times,
};

const LEASE: Duration = Duration::from_secs(3);

pub async fn measure() {
    takeover().await;
    checkpoint().await;
    spool().await;
}

async fn takeover() {
    let (mut world, _postgres) = durable_world(&humantime::format_duration(LEASE).to_string(), IMPLEMENT_ONLY).await;
    world.agent.on("implement", r#"usual; gate "try-$TRY""#);
    let flags = [("DROVER_CHECKPOINT_EVERY", "100ms")];
    world.add_worker("worker-0", &flags).await;
    world.submit().await;
    world.agent.reaches("try-1").await;
    let mut beyond_the_lease = Vec::new();
    for nth in 1..=4 {
        world.add_worker(&format!("worker-{nth}"), &flags).await;
        // The worst moment to die is just after a heartbeat.
        let renewal = async || world.database.sql("SELECT max(renew_time) FROM leases").await;
        let before = renewal().await;
        found("a heartbeat comes", async || (renewal().await != before).then_some(())).await;
        let killed = Instant::now();
        world.workers.remove(0);
        world.agent.reaches(&format!("try-{}", nth + 1)).await;
        beyond_the_lease.push(killed.elapsed().saturating_sub(LEASE));
    }
    report_times("from a worker's death to its job's agent elsewhere, less one lease", beyond_the_lease);
}

async fn checkpoint() {
    let (mut world, _postgres) = durable_world("30s", IMPLEMENT_ONLY).await;
    let name = |nth: usize| format!("src/{}/{}/{nth}.rs", nth / 500, nth / 25);
    (0..20_000).for_each(|nth| write(world.origin.path.join(name(nth)), format!("// File {nth}\n").repeat(40)));
    world.origin.git(&["add", "."]);
    world.origin.git(&["commit", "--quiet", "--message", "Add many files"]);
    let flags = [("DROVER_CHECKPOINT_EVERY", "400ms"), ("DROVER_LOG", "info,drover_worker::job::checkpoint=debug")];
    world.add_worker("first", &flags).await;
    world.agent.on("implement", "gate working");
    let task = world.submit().await;
    world.agent.reaches("working").await;
    let (worker, tree) = (&world.workers[0], world.workers[0].path(&task, "tree"));
    let stored = || -> Vec<Duration> {
        let log = worker.process.stderr();
        let times = log.lines().filter_map(|line| line.split_once("stored a checkpoint in ")?.1.split(' ').next());
        times.map(|micros| Duration::from_micros(micros.parse().unwrap())).collect()
    };

    let mut statuses = Vec::new();
    for round in 0..15 {
        let before = stored().len();
        (1..=5).for_each(|nth| write(tree.join(name(nth * 3000)), format!("// Round {round}\n")));
        found("a checkpoint is stored", async || (stored().len() > before).then_some(())).await;
        let start = Instant::now();
        Repo::at(&world.scratch, &tree).git(&["status", "--short"]);
        statuses.push(start.elapsed());
    }
    let checkpoints = stored();
    let ratio = median(&checkpoints).div_duration_f64(median(&statuses));
    report_times("git status with 5 of 20,000 files changed", statuses);
    report_times("a checkpoint of those 5 files, until it is stored", checkpoints);
    report("that checkpoint, in git statuses", ratio);
}

async fn spool() {
    let megabytes: u64 = std::env::var("SPOOL_MB").map_or(1000, |text| text.parse().expect("SPOOL_MB"));
    let (mut world, _postgres) = durable_world("30s", IMPLEMENT_ONLY).await;
    world.add_worker("first", &[]).await;
    let script = format!("gate ready; yes {} | head -c {megabytes}000000; usual; note over", "x".repeat(199));
    world.agent.on("implement", &script);
    let task = world.submit().await;
    world.agent.reaches("ready").await;

    world.server.process.kill();
    world.agent.open("ready");
    world.agent.note("over").await;
    let spooled = fs::metadata(world.workers[0].path(&task, "meta/agent-runner.log")).unwrap().len();
    world.server.restart().await;
    let start = Instant::now();
    task.drover("wait", &[]).await.ok();

    report("log spooled while the server is away, MB", spooled as f64 / 1e6);
    report("seconds until the server has it all", start.elapsed().as_secs_f64());
    report("the worker's peak memory meanwhile, MB", world.workers[0].process.peak_memory() as f64 / 1e6);
    report("the server's peak memory meanwhile, MB", world.server.process.peak_memory() as f64 / 1e6);
}
