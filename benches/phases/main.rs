//! Measures the server under load, for `docs/performance.md`. Without an argument it runs chains of empty phases, as
//! `benches/peers` does on other queues. Arguments pick other benchmarks by name.

mod chains;
mod crowd;
mod fleet;
mod floods;
#[path = "../../tests/harness/mod.rs"]
#[allow(async_fn_in_trait)]
pub mod harness;
mod idle_worker;
mod isolation;
mod logs;
mod overlap;
#[path = "../support.rs"]
pub mod support;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let names: Vec<String> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    if names.is_empty() {
        chains::measure(false).await;
    }
    for name in names {
        match name.as_str() {
            "backlog" => chains::measure(true).await,
            "fleet" => fleet::measure().await,
            // `fleet` starts these processes.
            "crowd" => crowd::run().await,
            "chatter" => floods::small_batches().await,
            "flood" => floods::largest_batches().await,
            "isolation" => isolation::measure().await,
            "logs" => logs::measure().await,
            "overlap" => overlap::check().await,
            "collisions" => overlap::collisions().await,
            _ => panic!(
                "name one of backlog, fleet, chatter, flood, isolation, logs, overlap and collisions, or nothing"
            ),
        }
    }
}
