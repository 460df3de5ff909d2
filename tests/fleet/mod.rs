//! Several servers and workers: replicas, placement, TLS and what an operator does.

mod certificates;
mod database;
mod disks;
mod draining;
mod hosts;
mod outages;
mod placement;
mod refusals;
mod replicas;
mod retention;
mod tls;

use crate::harness::*;

async fn holds(world: &World, condition: &str) -> bool {
    world.database.sql(&format!("SELECT {condition}")).await == ["t"]
}
