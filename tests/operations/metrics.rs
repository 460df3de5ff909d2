//! `/metrics`, as Prometheus reads it.

use std::collections::{BTreeMap, BTreeSet};

use crate::harness::{forge::http_client, *};

async fn get(server: &Server, token: &str) -> (u16, String) {
    let request = http_client().get(format!("{}/metrics", server.url));
    let reply = if token.is_empty() { request } else { request.bearer_auth(token.trim()) }.send().await.unwrap();
    (reply.status().as_u16(), reply.text().await.unwrap())
}

/// Each series' value, by its name less `drover_`, and its labels without quotes.
async fn scrape(server: &Server, token: &str) -> BTreeMap<String, f64> {
    let (status, page) = get(server, token).await;
    assert_eq!(status, 200, "{page}");
    let samples = page.lines().filter(|line| !line.starts_with('#')).map(|line| line.rsplit_once(' ').unwrap());
    samples
        .map(|(name, value)| (name.strip_prefix("drover_").unwrap().replace('"', ""), value.parse().unwrap()))
        .collect()
}

#[tokio::test]
async fn every_replica_tells_of_the_queue_leases_outcomes_and_spend() {
    let mut world = World::without_workers(&format!("{IMPLEMENT_ONLY}agent.output = 'claude'")).await;
    let token = async |args: &[&str]| world.cli.run(&[&["token", "create"], args].concat()).await.ok();
    let viewer = token(&["prometheus", "--role", "viewer"]).await;
    world.cli.run(&["project", "add", "other", "--repo", world.origin.url()]).await.ok();
    let outsider = token(&["outsider", "--role", "viewer", "--project", "other"]).await;
    for (token, status) in [("", 401), ("wrong", 401), (&world.server.token("worker"), 403)] {
        assert_eq!(get(&world.server, token).await.0, status);
    }

    let tasks = world.submit_many(3).await;
    let queued = scrape(&world.server, &viewer).await;
    assert_eq!(
        [queued["queued_tasks{project=demo}"], queued["queued_tasks{project=other}"], queued["slots"]],
        [3., 0., 0.]
    );
    assert!(queued["queue_age_seconds{project=demo}"] > 0.0);
    world.cli.run(&["project", "pause", "demo"]).await.ok();
    let paused = scrape(&world.server, &viewer).await;
    assert_eq!([paused["queued_tasks{project=demo}"], paused["tasks{project=demo,state=queued,reason=}"]], [0., 3.]);
    world.cli.run(&["project", "resume", "demo"]).await.ok();

    world.agent.on_try("implement", 1, r#"gate "working-$DROVER_TASK_ID"; result 0.25; exit 1"#);
    world.agent.on("implement", "usual; result 0.5");
    world.add_worker("first", &[]).await;
    world.agent.reaches("working-1").await;
    world.agent.reaches("working-2").await;
    let busy = scrape(&world.server, &viewer).await;
    let gauges = ["leases{project=demo}", "queued_tasks{project=demo}", "slots", "workers{state=online}"];
    assert_eq!(gauges.map(|name| busy[name]), [2., 1., 2., 1.]);

    tasks.iter().for_each(|task| world.agent.open(&format!("working-{}", task.id)));
    for task in &tasks {
        task.completes().await;
    }
    let done = scrape(&world.server, &viewer).await;
    let expected = [
        ("jobs_total{project=demo,phase=implement,outcome=failed}", 3.),
        ("jobs_total{project=demo,phase=implement,outcome=succeeded}", 3.),
        ("spend_usd_total{project=demo,phase=implement}", 2.25),
        ("agent_tokens_total{project=demo,direction=output}", 300.),
        ("phase_seconds_count{project=demo,phase=implement}", 3.),
        ("phase_seconds_bucket{le=64.0,project=demo,phase=implement}", 3.),
        ("leases{project=demo}", 0.),
    ];
    assert_eq!(
        expected.map(|(name, _)| (name, *done.get(name).unwrap_or_else(|| panic!("{name}: {done:#?}")))),
        expected
    );
    assert!(
        scrape(&world.server, &outsider).await.keys().all(|name| !name.contains("demo") && !name.contains("implement"))
    );

    // A replica that saw none of it says the same, and folding the totals, as it does at its start, changes none.
    let replica = world.replica("replica", "60s").await;
    let unfolded = "SELECT 1 FROM job_totals GROUP BY outcome, bucket HAVING count(*) > 1";
    eventually("the totals are folded", async || world.database.sql(unfolded).await.is_empty()).await;
    assert!(done["database_call_seconds_count{call=get_connection}"] > 0.0);
    let of_the_fleet = |mut series: BTreeMap<String, f64>| {
        series.retain(|name, _| !name.starts_with("database_call"));
        series
    };
    assert_eq!(of_the_fleet(scrape(&replica, &viewer).await), of_the_fleet(done));
    // Usage that arrives after its job's end adds to the spend, and is no second job.
    world.workers.clear();
    let mut late = FakeWorker::join(&world.server, "late").await;
    let task = world.submit().await;
    let lease = late.lease().await;
    task.direct("cancel", &[]).await;
    let usage = Some(drover::v1::Usage { cost_usd: Some(1.0), ..Default::default() });
    late.report(drover::v1::JobResult { job: lease.job, usage, ..Default::default() }).await;
    let settled = scrape(&replica, &viewer).await;
    assert_eq!(
        [settled["jobs_total{project=demo,phase=implement,outcome=revoked}"], settled[expected[2].0]],
        [1., 3.25]
    );

    let page = world.scratch.file("page", get(&replica, &viewer).await.1);
    let parse = "import sys; from prometheus_client.openmetrics.parser import text_string_to_metric_families as parse
print(*(family.name for family in parse(open(sys.argv[1]).read())))";
    let families = Output::of(&world.scratch, super::python(&world.scratch).args(["-c", parse, &page])).await.ok();
    let families: BTreeSet<_> = families.split_whitespace().map(str::to_owned).collect();
    assert_eq!(metrics_in("docs/operations.md"), families);
    assert!(metrics_in("deploy/prometheus/alerts.yml").is_subset(&families));
}

fn metrics_in(file: &str) -> BTreeSet<String> {
    let text = read(source(file));
    let names = text.split(|c: char| !c.is_ascii_lowercase() && c != '_').filter(|word| word.starts_with("drover_"));
    names.filter(|name| *name != "drover_server").map(|name| name.trim_end_matches("_total").into()).collect()
}
