//! What the sandbox adds to a job, and how fast output is masked.

use std::{hint::black_box, time::Instant};

use drover::{convert::from_timestamp, mask::Masker};
use rand::{Rng, SeedableRng, distr::Alphanumeric, rngs::StdRng};

use crate::{
    durable_world,
    harness::{IMPLEMENT_ONLY, SANDBOX_MODES, source},
    median, report, report_times,
};

pub async fn measure() {
    masking();
    sandbox().await;
}

/// Source code with a secret in every read of 64 KiB, as a stream.
fn masking() {
    let mut random = StdRng::seed_from_u64(1).sample_iter(Alphanumeric).map(char::from);
    let secrets: Vec<String> = (0..100).map(|_| random.by_ref().take(40).collect()).collect();
    let start = Instant::now();
    let masker = Masker::new(&secrets);
    report("preparing a masker of 100 secrets, ms", start.elapsed().as_secs_f64() * 1e3);

    let text = ["Cargo.lock", "tests/pipeline/directives.rs", "docs/fleet.md"]
        .map(|name| std::fs::read_to_string(source(name)).unwrap())
        .concat();
    let reads = text.as_bytes().chunks(64 * 1024).cycle().zip(secrets.iter().cycle()).take(2000);
    let reads: Vec<Vec<u8>> = reads.map(|(read, secret)| [read, secret.as_bytes()].concat()).collect();
    let (mut stream, start) = (masker.stream(), Instant::now());
    reads.iter().for_each(|read| drop(black_box(stream.push(read))));
    let megabytes = reads.iter().map(Vec::len).sum::<usize>() as f64 / 1e6;
    report("masking 100 secrets, MB/s", megabytes / start.elapsed().as_secs_f64());
}

/// The workers take turns, so that all meet the same machine.
async fn sandbox() {
    let (mut world, _postgres) = durable_world("30s", "").await;
    let modes = SANDBOX_MODES;
    for mode in modes {
        world.add_worker(mode, &[("DROVER_SANDBOX", mode), ("DROVER_LABEL", &format!("sandbox={mode}"))]).await;
    }
    let mut times = modes.map(|_| Vec::new());
    for (turn, mode) in modes.into_iter().cycle().take(90).enumerate() {
        let agent = "agent.command = ['sh', '-c', 'echo done >work.txt']";
        world.configure(&format!("{IMPLEMENT_ONLY}{agent}\nworker_labels.sandbox = '{mode}'")).await;
        let task = world.submit_many(1).await.remove(0);
        assert_eq!(task.completes().await.worker, mode);
        let job = task.jobs().await.remove(0);
        let [start, end] = [job.start_time, job.end_time].map(|time| from_timestamp(time.unwrap()).unwrap());
        times[turn % modes.len()].push(end.duration_since(start).unsigned_abs());
    }
    let [bubblewrap, landlock, without] = times;
    for (mode, with) in [("bubblewrap", bubblewrap), ("landlock", landlock)] {
        let added = median(&with).as_secs_f64() - median(&without).as_secs_f64();
        report(&format!("what {mode} adds to a job, ms"), added * 1e3);
    }
    report_times("a job without a sandbox", without);
}
