//! What a scrape of `/metrics` costs with a long history and a long queue.

use std::time::Instant;

use crate::{
    durable_world,
    harness::{IMPLEMENT_ONLY, assert_has, eventually, forge::http_client},
    report_times,
};

const ENDED_TASKS: i64 = 100_000;
const JOBS_EACH: i64 = 10;
const QUEUED_TASKS: i64 = 10_000;

/// The history is copied from one real task. Each job gets its row of totals, which the server then folds. The
/// vacuum stands for Postgres' own, which keeps up with jobs that end over months.
pub async fn measure() {
    let (mut world, _postgres) = durable_world("60s", IMPLEMENT_ONLY).await;
    world.submit().await.direct("cancel", &[]).await;
    world.submit().await;
    let copies = |of: i64, first: i64, count: i64| {
        format!(
            "INSERT INTO tasks SELECT copy.* FROM tasks, generate_series({first}, {first} + {count} - 1) nth,
                 json_populate_record(tasks, json_build_object('id', nth, 'request_id', NULL)) copy WHERE tasks.id = {of};"
        )
    };
    world.database.sql(&(copies(1, 10, ENDED_TASKS) + &copies(2, 10 + ENDED_TASKS, QUEUED_TASKS - 1))).await;
    let jobs = format!(
        "INSERT INTO jobs (task_id, number, key, project, round, phase, worker, start_time, end_time, outcome)
         SELECT task, number, 0, 'demo', 1, 'implement', 'first', now() - task % 4000 * interval '1s', now(), 'succeeded'
         FROM generate_series(10, 9 + {ENDED_TASKS}) task, generate_series(1, {JOBS_EACH}) number;
         INSERT INTO job_totals SELECT project, phase, outcome, task_id % 13, 1, 1, 0.5, 0, 0 FROM jobs"
    );
    world.database.sql(&jobs).await;
    world.server.restart().await;
    let is_folded = "SELECT 1 FROM job_totals HAVING count(*) < 100";
    eventually("the totals are folded", async || !world.database.sql(is_folded).await.is_empty()).await;
    world.database.sql("VACUUM ANALYZE tasks, job_totals").await;

    let (client, url, mut samples) = (http_client(), format!("{}/metrics", world.server.url), Vec::new());
    for _ in 0..50 {
        let start = Instant::now();
        let page =
            client.get(&url).bearer_auth(world.server.token("admin")).send().await.unwrap().text().await.unwrap();
        samples.push(start.elapsed());
        let (jobs, queued) = (ENDED_TASKS * JOBS_EACH, QUEUED_TASKS);
        assert_has(&page, &[&format!("\"succeeded\"}} {jobs}"), &format!("queued_tasks{{project=\"demo\"}} {queued}")]);
    }
    report_times("a scrape with 1,000,000 jobs stored and 10,000 tasks queued", samples);
}
