//! Recurring tasks.

use crate::harness::*;

const EVERY_SECOND: &str = "* * * * * *";

async fn add(world: &World, name: &str, cron: &str, more: &[&str]) -> Output {
    world.cli.run(&[&["schedule", "add", name, "Tidy up", "--project", "demo", "--cron", cron], more].concat()).await
}

async fn count(world: &World, schedule: &str) -> usize {
    world
        .database
        .sql(&format!("SELECT id FROM tasks WHERE request_id LIKE 'drover schedule {schedule} %'"))
        .await
        .len()
}

#[tokio::test]
async fn each_time_fires_once_on_two_replicas_and_waits_for_the_last_task_unless_told_otherwise() {
    let world = World::without_workers(QUICK).await;
    let _replica = world.replica("replica", "60s").await;
    add(&world, "patient", EVERY_SECOND, &[]).await.ok();
    eventually("it fires", async || count(&world, "patient").await == 1).await;
    add(&world, "eager", EVERY_SECOND, &["--concurrent"]).await.ok();
    eventually("three more seconds have fired", async || count(&world, "eager").await >= 3).await;
    assert_eq!(count(&world, "patient").await, 1, "its first task has not ended");
    let twice = "SELECT request_id FROM tasks GROUP BY request_id HAVING count(*) > 1";
    assert_eq!(world.database.sql(twice).await, [""; 0]);
    let early = "SELECT request_id FROM tasks WHERE split_part(request_id, ' ', 4)::timestamptz > now() OR request_id LIKE '%.%'";
    assert_eq!(world.database.sql(early).await, [""; 0], "every id names a whole second that has come");

    world.cli.run(&["schedule", "remove", "eager"]).await.ok();
    // The replica that loses the race to create a task uses up an id, so the first task need not be task 1.
    let first = world.task(&world.database.sql("SELECT min(id) FROM tasks").await[0]);
    assert_eq!(first.get().await.author, "schedule patient");
    first.direct("cancel", &[]).await;
    eventually("it fires again", async || count(&world, "patient").await == 2).await;
    let listed = world.cli.run(&["schedule", "list"]).await.ok();
    assert_has(&listed, &["patient", EVERY_SECOND, "Tidy up"]);
    assert_lacks(&listed, "eager");
}

#[tokio::test]
async fn missed_times_fire_as_one_and_a_bad_schedule_is_refused() {
    let world = World::without_workers(QUICK).await;
    for (cron, words) in
        [("every day", "is no cron line"), ("61 * * * *", "is no cron line"), ("0 0 30 2 *", "no time")]
    {
        add(&world, "yearly", cron, &[]).await.refused(&[cron, words]);
    }
    add(&world, "yearly", "@daily", &["--timezone", "Mars/Olympus"]).await.refused(&["unknown time zone"]);
    let elsewhere = ["schedule", "add", "yearly", "Tidy up", "--project", "nowhere", "--cron", "@daily"];
    world.cli.run(&elsewhere).await.refused(&["there is no project 'nowhere'"]);
    world.cli.run(&["schedule", "remove", "yearly"]).await.refused(&["there is no schedule 'yearly'"]);

    let flags = ["--timezone", "Asia/Tokyo", "--concurrent", "--json"];
    let added = add(&world, "yearly", "0 6 1 7 *", &flags).await.json();
    assert_has(added["nextTime"].as_str().unwrap(), &["-06-30T21:00:00Z"]);
    assert_eq!(add(&world, "yearly", "0 6 1 7 *", &flags).await.json(), added);
    add(&world, "yearly", "@daily", &[]).await.refused(&["there is another schedule 'yearly'"]);

    world.database.sql("UPDATE schedules SET next_time = next_time - interval '3 years'").await;
    let is_ahead = "SELECT last_task_id FROM schedules WHERE next_time > now()";
    eventually("it catches up", async || world.database.sql(is_ahead).await == ["1"]).await;
    assert_eq!(count(&world, "yearly").await, 1);
}

#[tokio::test]
async fn a_task_that_found_nothing_to_change_gives_way_to_the_next() {
    let world = World::start(QUICK).await;
    world.agent.on("implement", "[ $DROVER_TASK_ID = 1 ] || gate working");

    add(&world, "bumps", EVERY_SECOND, &[]).await.ok();

    world.agent.reaches("working").await;
    let cancels = world.task("1").events_of("task_cancelled").await;
    assert_has(&cancels[0].message, &["nothing to change", "schedule bumps"]);
}

#[tokio::test]
async fn revoking_a_token_pauses_its_schedules_until_someone_takes_them_over() {
    let world = World::without_workers(QUICK).await;
    let token = world.cli.run(&["token", "create", "ann", "--role", "operator"]).await.ok();
    let hers = ["schedule", "add", "hers", "Tidy up", "--project", "demo", "--cron", "@yearly"];
    world.cli.with("DROVER_TOKEN", token.trim()).run(&hers).await.ok();
    add(&world, "mine", "@yearly", &[]).await.ok();
    let pass_a_time = async || {
        world.database.sql("UPDATE schedules SET next_time = now()").await;
        let due = "SELECT name FROM schedules WHERE next_time <= now()";
        eventually("the time has passed", async || world.database.sql(due).await.is_empty()).await;
    };

    let revoked = world.cli.run(&["token", "revoke", "ann"]).await.exits(0).text();

    assert_has(&revoked, &["drover schedule resume hers"]);
    assert_lacks(&revoked, "mine");
    pass_a_time().await;
    assert_eq!((count(&world, "hers").await, count(&world, "mine").await), (0, 1));
    assert_has(&world.cli.run(&["schedule", "list"]).await.ok(), &["paused"]);

    assert_has(&world.cli.run(&["schedule", "resume", "hers"]).await.ok(), &["fires next at"]);
    pass_a_time().await;
    assert_eq!(count(&world, "hers").await, 1);
}
