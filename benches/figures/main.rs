//! Measures the figures of `docs/performance.md` on the real programs. Arguments pick benchmarks by name.
//! Each figure is one line of JSON.

mod chaos;
mod dashboard;
mod forge;
#[path = "../../tests/harness/mod.rs"]
#[allow(async_fn_in_trait)]
pub mod harness;
mod laptop;
mod metrics;
mod monorepo;
mod recovery;
mod safety;
mod sizes;
mod steering;
#[path = "../support.rs"]
pub mod support;

use support::{durable_world, median, report, report_times, round};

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
