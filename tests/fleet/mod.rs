//! Several servers and workers: replicas, placement, TLS and what an operator does.

mod certificates;
mod conversations;
mod database;
mod disks;
mod hosts;
mod operations;
mod outages;
mod placement;
mod refusals;
mod replicas;
mod tls;

use drover::v1::Outcome;

use crate::harness::*;

/// Another server on the world's database. The world's tokens serve for it too.
async fn replica(world: &World, name: &str, lease: &str) -> Server {
    Server::start(&world.scratch, name, &world.database.url(), lease).await
}

fn variables(pairs: &[(&str, &str)]) -> Vec<(String, String)> {
    pairs.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect()
}

async fn holds(world: &World, condition: &str) -> bool {
    world.database.sql(&format!("SELECT {condition}")).await == ["t"]
}

/// Pauses a running task, and awaits the end of its job.
async fn pause(task: &TaskHandle) {
    task.direct("pause", &[]).await;
    eventually("its job stops", async || task.jobs().await.last().unwrap().outcome() == Outcome::Stopped).await;
}

/// The worker of each of a task's jobs so far.
async fn workers_of(task: &TaskHandle) -> Vec<String> {
    task.jobs().await.into_iter().map(|job| job.worker).collect()
}
