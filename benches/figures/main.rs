//! Measures the figures of `docs/performance.md` on the real programs. Arguments pick benchmarks by name.
//! Each figure is one line of JSON.

mod chaos;
mod dashboard;
mod forge;
#[path = "../../tests/harness/mod.rs"]
#[allow(async_fn_in_trait)]
pub mod harness;
mod laptop;
mod recovery;
mod monorepo;
mod safety;
mod sizes;
mod metrics;
mod steering;

use std::time::Duration;

use harness::{Postgres, World};
use serde_json::json;

#[tokio::main]
async fn main() {
    let names: Vec<String> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    let wants = |name: &str| names.is_empty() || names.iter().any(|wanted| wanted == name);
    if wants("chaos") {
        chaos::measure().await;
    }
    if wants("dashboard") {
        dashboard::measure().await;
    }
    if wants("forge") {
        forge::measure().await;
    }
    if wants("laptop") {
        laptop::measure().await;
    }
    if wants("recovery") {
        recovery::measure().await;
    }
    if wants("monorepo") {
        monorepo::measure().await;
    }
    if wants("safety") {
        safety::measure().await;
    }
    if wants("sizes") {
        sizes::measure().await;
    }
    if wants("metrics") {
        metrics::measure().await;
    }
    if wants("steering") {
        steering::measure().await;
    }
}

/// A world without workers, whose database has Postgres' default durability.
async fn durable_world(lease: &str, settings: &str) -> (World, Postgres) {
    let postgres = Postgres::start_durable();
    (World::on(postgres.database().await, lease, settings).await, postgres)
}

fn report_times(figure: &str, mut samples: Vec<Duration>) {
    samples.sort();
    let ms = |quantile: f64| round(samples[(quantile * (samples.len() - 1) as f64) as usize].as_secs_f64() * 1e3);
    println!(
        "{}",
        json!({"figure": figure, "samples": samples.len(), "p50_ms": ms(0.5), "p99_ms": ms(0.99), "max_ms": ms(1.0)})
    );
}

fn median(samples: &[Duration]) -> Duration {
    let mut sorted = samples.to_vec();
    sorted.sort();
    sorted[(sorted.len() - 1) / 2]
}

fn report(figure: &str, value: f64) {
    println!("{}", json!({"figure": figure, "value": round(value)}));
}

fn round(value: f64) -> f64 {
    (value * 100.0).round() / 100.0
}
