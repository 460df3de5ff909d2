//! An outage of the server or its database that outlasts a lease costs no job and no log line.

use std::time::{Duration, Instant};

use drover::v1::Outcome;

use crate::harness::*;

const LEASE: Duration = Duration::from_secs(4);
/// Several batches of them.
const LINES: usize = 60_000;

/// The first agent prints through the server's outage, and the second finishes in the database's. One follower
/// reads throughout, and one reads nothing until the end.
#[tokio::test]
async fn agents_finish_while_the_server_or_the_database_is_away_and_count_once() {
    let postgres = Postgres::start_durable();
    let lease = humantime::format_duration(LEASE).to_string();
    let mut world = World::on(postgres.database().await, &lease, "phases = ['refine', 'implement']").await;
    world.add_worker("first", &[("DROVER_CHECKPOINT_EVERY", "200ms")]).await;
    let script = format!(
        r#"echo "line 0"; gate "$DROVER_PHASE"; seq -f 'line %.0f' {LINES}; usual; echo "$DROVER_PHASE is over""#
    );
    world.agent.on("any", &script);
    let task = world.submit().await;
    let [mut reading, mut frozen] = [(); 2].map(|()| world.cli.start(&["logs", &task.id, "--follow"]));
    reading.prints("line 0").await;
    frozen.prints("line 0").await;
    frozen.signal(Signal::STOP);
    let (agent, spool) = (world.agent.clone(), world.workers[0].path(&task, "meta/agent-runner.log"));
    let finishes_alone = async |phase: &str| {
        let began = Instant::now();
        agent.open(phase);
        eventually("a lease has passed", async || began.elapsed() > LEASE).await;
        eventually("the agent finishes", async || read(&spool).contains(&format!("{phase} is over"))).await;
    };

    world.server.process.kill();
    finishes_alone("refine").await;
    world.server.restart().await;

    world.agent.reaches("implement").await;
    postgres.crash();
    finishes_alone("implement").await;
    postgres.recover();

    task.completes().await;
    for phase in ["refine", "implement"] {
        assert_eq!((task.outcomes(phase).await, task.prompts(phase).len()), (vec![Outcome::Succeeded], 1));
    }
    let log = task.log().await;
    let numbers = log.lines().filter_map(|line| line.split_once(" - line ")?.1.parse::<usize>().ok());
    assert!(numbers.eq((0..=LINES).chain(0..=LINES)), "the log has a gap or a repeat");
    frozen.signal(Signal::CONT);
    for (copy, whose) in
        [(read(&spool), "worker"), (reading.ends().await.ok(), "reader"), (frozen.ends().await.ok(), "late")]
    {
        assert!(copy == log, "the {whose} copy has {} bytes, and the server's {}", copy.len(), log.len());
    }
}

#[tokio::test]
async fn a_worker_that_is_cut_off_for_longer_than_its_grace_stops_the_agent_and_keeps_its_work() {
    let mut world = World::without_workers(&format!("{QUICK}limits.tries = 1")).await;
    world.add_worker("first", &[("DROVER_GRACE", "100ms")]).await;
    world.agent.on_try("implement", 1, "usual; gate working");
    let task = world.submit().await;
    let agent = world.agent.reaches("working").await;

    world.server.process.kill();

    eventually("the agent is stopped", async || !is_alive(agent)).await;
    world.server.restart().await;
    assert_eq!(task.delivers("work.txt").await, "try 1\ntry 2");
    assert_eq!(task.outcomes("implement").await, [Outcome::Stopped, Outcome::Succeeded]);
}
