//! One developer, a small repository, and an agent that returns at once.

use std::time::{Duration, Instant};

use crate::{
    durable_world,
    harness::{Agent, Repo, Scratch, read},
    report, report_times,
};

const CHECKS: &str = "checks = ['true']\n";

pub async fn measure() {
    run_command();
    between_phases().await;
}

fn run_command() {
    let (mut first, mut later) = (Vec::new(), Vec::new());
    for _ in 0..5 {
        let scratch = Scratch::new();
        let repo = Repo::new(&scratch, "repo");
        let settings = scratch.file("drover.toml", Agent::new(&scratch, "agent").settings(CHECKS));
        for nth in 0..4 {
            let mut run = scratch.command(env!("CARGO_BIN_EXE_drover"));
            run.args(["run", "--repo", repo.url(), "--config", &settings, "Do the work"]);
            let start = Instant::now();
            let output = run.output().unwrap();
            if nth == 0 { &mut first } else { &mut later }.push(start.elapsed());
            assert!(output.status.success(), "{output:?}");
        }
    }
    report_times("drover run, the first time", first);
    report_times("drover run, after that", later);
}

async fn between_phases() {
    let (mut world, _postgres) = durable_world("30s", CHECKS).await;
    world.add_worker("first", &[]).await;
    let stamps = world.scratch.arg("stamps");
    world
        .agent
        .on("any", &format!("date +%s%N >>{stamps}.$DROVER_TASK_ID; usual; date +%s%N >>{stamps}.$DROVER_TASK_ID"));
    let mut agents_apart = Vec::new();
    for _ in 0..20 {
        let task = world.submit().await;
        task.completes().await;
        // Refine, plan and implement follow each other with no other phase between.
        let nanos: Vec<u64> = read(format!("{stamps}.{}", task.id)).lines().map(|line| line.parse().unwrap()).collect();
        agents_apart.extend([nanos[2] - nanos[1], nanos[4] - nanos[3]].map(Duration::from_nanos));
    }
    report_times("from one agent's exit to the next agent's start", agents_apart);
    report("the server's peak memory, MB", world.server.process.peak_memory() as f64 / 1e6);
    report("the worker's peak memory, MB", world.workers[0].process.peak_memory() as f64 / 1e6);
}
