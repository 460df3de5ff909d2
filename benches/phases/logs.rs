//! Log lines from an agent on a real worker, into Postgres and on to a follower.

use std::time::{Duration, SystemTime};

use drover::v1::StreamLogRequest;

use crate::{
    harness::{IMPLEMENT_ONLY, TaskHandle, World},
    support::{durable_world, report, report_times},
};

const LINES: usize = 2_000_000;
/// 20,000 lines a second for ten seconds, each with the time at which it was written.
const STEADY: &str = r#"usual; sleep 1; python3 -u -c '
import time
start = time.time()
for tick in range(10_000):
    time.sleep(max(0, start + tick / 1000 - time.time()))
    print(f"the compiler has this to say of one more line of code, at {time.time_ns()}\n" * 20, end="")'"#;

pub async fn measure() {
    let (mut world, _postgres) = durable_world("30s", IMPLEMENT_ONLY).await;
    world.add_worker("first", &[]).await;
    world
        .agent
        .on("implement", &format!("usual; seq -f 'the compiler has this to say of line %.0f of the code' {LINES}"));
    let task = world.submit().await;
    task.completes().await;
    let job = &task.jobs().await[0];
    let time = |time| SystemTime::try_from(Option::<prost_types::Timestamp>::unwrap(time)).unwrap();
    let seconds = time(job.end_time).duration_since(time(job.start_time)).unwrap().as_secs_f64();
    let mut lines = 0;
    follow(&world, &task, |line| lines += usize::from(line.ends_with("of the code"))).await;
    assert_eq!(lines, LINES);
    report("log lines a second, from lease to stored result", LINES as f64 / seconds);

    world.agent.on("implement", STEADY);
    let (task, mut delays) = (world.submit().await, Vec::new());
    let note_delay = |line: &str| {
        let written = line.rsplit_once(", at ").and_then(|(_, nanos)| nanos.parse().ok()).map(Duration::from_nanos);
        delays.extend(written.map(|written| SystemTime::UNIX_EPOCH.elapsed().unwrap() - written));
    };
    follow(&world, &task, note_delay).await;
    report_times("from an agent's line to a follower, at 20,000 lines a second", delays);
}

async fn follow(world: &World, task: &TaskHandle, mut each_line: impl FnMut(&str)) {
    let request = StreamLogRequest { task_id: task.id.clone(), follow: true, ..Default::default() };
    let mut chunks = world.api.tasks().stream_log(request).await.unwrap().into_inner();
    while let Some(chunk) = chunks.message().await.unwrap() {
        chunk.text.lines().for_each(&mut each_line);
    }
}
