//! The long chaos run. `CHAOS_SEED`, `CHAOS_TASKS` and `CHAOS_FAULTS` change it.

#[path = "../../tests/chaos/run/mod.rs"]
mod run;

use std::time::Duration;

use crate::harness::Postgres;

pub async fn measure() {
    let number = |name: &str, usual: usize| std::env::var(name).map_or(usual, |text| text.parse().expect(name));
    let chaos = run::Chaos {
        seed: number("CHAOS_SEED", 1) as u64,
        tasks: number("CHAOS_TASKS", 1000),
        faults: number("CHAOS_FAULTS", 14 * run::plan::KINDS_OF_FAULT),
        time_limit: Duration::from_mins(20),
        is_fenced: true,
    };
    let report = chaos.run(Postgres::start_durable()).await;
    println!("{}", report.summary);
    report.assert_clean();
}
