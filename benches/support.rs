//! What the benchmarks share. Each figure is one line of JSON.

use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::json;

use crate::harness::{Postgres, Server, World};

/// A world without workers, whose database has Postgres' default durability.
pub async fn durable_world(lease: &str, settings: &str) -> (World, Postgres) {
    let postgres = Postgres::start_durable();
    (World::on(postgres.database().await, lease, settings).await, postgres)
}

pub fn raise_file_limit() {
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).unwrap();
}

/// For a benchmark whose workers hold their jobs for good. Fails if a job has ended.
pub async fn report_leases(world: &World, servers: &[&Server]) {
    let memory: u64 = servers.iter().map(|server| server.process.peak_memory()).sum();
    report("the servers' peak memory together, MB", memory as f64 / 1e6);
    let counts = world.database.sql("SELECT count(*) - count(end_time), count(end_time) FROM jobs").await;
    let (held, lost) = counts[0].split_once('|').unwrap();
    assert_eq!(lost, "0", "leases were lost");
    report("jobs held at the end, with no lease lost", held.parse().unwrap());
}

pub fn report_times(figure: &str, mut samples: Vec<Duration>) {
    samples.sort();
    let ms = |quantile: f64| round(samples[(quantile * (samples.len() - 1) as f64) as usize].as_secs_f64() * 1e3);
    println!(
        "{}",
        json!({"figure": figure, "samples": samples.len(), "p50_ms": ms(0.5), "p99_ms": ms(0.99), "max_ms": ms(1.0)})
    );
}

pub fn median(samples: &[Duration]) -> Duration {
    let mut sorted = samples.to_vec();
    sorted.sort();
    sorted[(sorted.len() - 1) / 2]
}

pub fn report(figure: &str, value: f64) {
    println!("{}", json!({"figure": figure, "value": round(value)}));
}

pub fn round(value: f64) -> f64 {
    (value * 100.0).round() / 100.0
}
