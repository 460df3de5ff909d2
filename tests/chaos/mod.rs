//! The promises hold under faults, and the checker notices when they do not. `docs/reliability.md` describes the run.

mod run;

use std::time::Duration;

use run::{Chaos, checker::Rule, plan};

use crate::harness::Postgres;

const SHORT: Chaos =
    Chaos { seed: 1, tasks: 30, faults: plan::KINDS_OF_FAULT, time_limit: Duration::from_mins(5), is_fenced: true };

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn the_promises_hold_under_every_kind_of_fault() {
    let report = SHORT.run(Postgres::start()).await;
    println!("{}", report.summary);
    report.assert_clean();
    let count = |pointer: &str| report.summary.pointer(pointer).and_then(|count| count.as_u64()).unwrap_or_default();
    for happened in [
        "/tasks/complete",
        "/jobs/lost",
        "/directives/accepted",
        "/deliveries",
        "/pull_requests",
        "/races/delivered",
        "/log_lines",
        "/bytes_followed",
        "/waits/dependencies",
    ] {
        assert!(count(happened) > 0, "the run had no {happened}");
    }
}

#[cfg(dev_build)]
#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn without_fencing_the_checker_finds_a_violation() {
    let report = Chaos { tasks: 0, faults: 0, is_fenced: false, ..SHORT }.run(Postgres::start()).await;
    println!("{:#?}", report.violations);
    assert!(report.violations.iter().any(|violation| violation.rule == Rule::Fenced));
}

#[test]
fn a_seed_gives_one_plan() {
    assert_eq!(plan::steps(7, 100, 30), plan::steps(7, 100, 30));
    assert_ne!(plan::steps(7, 100, 30), plan::steps(8, 100, 30));
}
