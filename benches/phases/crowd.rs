//! A process with many workers of the `fleet` benchmark. Each worker has two connections, and a process may open only
//! so many files.

use std::{env, time::Duration};

use drover::{
    client,
    v1::{AppendLogRequest, JobRef},
};
use tokio::time::{MissedTickBehavior, interval, sleep};

use crate::{
    harness::{Api, Process, World},
    idle_worker,
    support::raise_file_limit,
};

pub const SLOTS: usize = 10;
/// A batch of log renews its job's lease too, so the other jobs stay silent and depend on heartbeats.
const TALKING_JOBS: usize = SLOTS / 2;
const LINE: &str = "2026-04-14 14:00:05 - implement - [text] The parser drops the offset, so I add a test for it.\n";

/// Starts a process whose `workers` each send a batch of log every `pause`. It prints a line for each refused batch.
pub fn start(world: &World, name: &str, url: &str, workers: usize, pause: Duration) -> Process {
    let mut command = world.scratch.command(env::current_exe().unwrap());
    command.arg("crowd").env("NAME", name).env("URL", url).env("TOKEN", world.server.token("worker"));
    command.env("WORKERS", workers.to_string()).env("PAUSE_MS", pause.as_millis().to_string());
    Process::start(&world.scratch, &mut command)
}

pub async fn run() {
    raise_file_limit();
    let [name, url, token, workers, pause] =
        ["NAME", "URL", "TOKEN", "WORKERS", "PAUSE_MS"].map(|name| env::var(name).unwrap());
    let (mut fleet, pause) = (Vec::new(), Duration::from_millis(pause.parse().unwrap()));
    for nth in 0..workers.parse().unwrap() {
        fleet.push(idle_worker::hold(&url, &token, &format!("{name}-{nth}"), SLOTS).await);
    }
    let talkers = fleet.into_iter().map(|(uplink, jobs)| tokio::spawn(talk(uplink, jobs, pause)));
    futures_util::future::try_join_all(talkers).await.unwrap();
}

async fn talk(uplink: Api, jobs: Vec<JobRef>, pause: Duration) {
    sleep(pause.mul_f64(rand::random())).await;
    let (mut turns, mut offsets) = (interval(pause), [0; TALKING_JOBS]);
    turns.set_missed_tick_behavior(MissedTickBehavior::Skip);
    for nth in (0..TALKING_JOBS).cycle() {
        turns.tick().await;
        let request = AppendLogRequest { job: Some(jobs[nth].clone()), offset: offsets[nth], text: LINE.into() };
        match uplink.leases().append_log(request).await {
            Ok(answer) => offsets[nth] = answer.into_inner().stored_bytes,
            Err(status) if client::reason(&status) == "SERVER_BUSY" => println!("busy"),
            Err(status) => panic!("{status}"),
        }
    }
}
