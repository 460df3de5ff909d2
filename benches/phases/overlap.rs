//! What scheduling by plan costs, and what it saves.

use std::time::{Duration, Instant};

use tokio::sync::mpsc;

use crate::{
    harness::{
        IMPLEMENT_ONLY, QUICK,
        forge::{Gitea, Site},
    },
    idle_worker,
    support::{durable_world, report, report_times},
};

const LIVE_PLANS: usize = 1000;
const TASKS: usize = 30;
const FILES: usize = 6;
/// Works for three seconds, keeps both sides of any conflict, and adds its line to the file that its plan names.
const AGENT: &str = r#"sleep 3
    file=$(grep -o 'file-[0-9]*' "$DROVER_TASK_DIR/plan/context.json")
    touch "$file"; sed -i '/^[<=>]\{7\}/d' "$file"
    grep -qx "task $DROVER_TASK_ID" "$file" || echo "task $DROVER_TASK_ID" >>"$file""#;

/// The check is part of a claim, so this times a whole submission with and without it.
pub async fn check() {
    for wait in [true, false] {
        let (world, _postgres) = durable_world("30s", &format!("{IMPLEMENT_ONLY}overlap.wait = {wait}")).await;
        // The worst start: Postgres makes its plans for an empty table, and keeps them as that grows.
        world.database.sql("ALTER TABLE held_files SET (autovacuum_enabled = false)").await;
        world.database.sql("ANALYZE held_files").await;
        let (leased, mut leases) = mpsc::unbounded_channel();
        for name in ["first", "second"] {
            let leased = leased.clone();
            let api = world.server.api(&world.server.token("worker")).await;
            idle_worker::join(api, name, 1000, move |_| leased.send(Instant::now()).ok().and(None)).await;
        }
        let mut samples = Vec::new();
        for nth in 0..LIVE_PLANS + 200 {
            let paths: Vec<String> =
                (0..50).map(|file| format!("services/area-{}/src/part-{nth}-{file}.rs", file % 7)).collect();
            let start = Instant::now();
            world.submit_planned(&paths).await;
            samples.extend(leases.recv().await.filter(|_| nth >= LIVE_PLANS).map(|leased| leased - start));
        }
        report_times(
            &format!("from submission to lease beside 1,000 live plans of 50 files, overlap.wait = {wait}"),
            samples,
        );
    }
}

/// Five tasks change each of six files, on ten slots, and real Gitea merges what is green.
pub async fn collisions() {
    for wait in [true, false] {
        let settings = format!("{QUICK}checks = ['true']\nlimits.revisions = {TASKS}\noverlap.wait = {wait}");
        let mut site = Site::<Gitea>::start("auto_merge = true", &settings).await;
        site.add_worker("second", &[("DROVER_SLOTS", "8")]).await;
        site.agent.on("implement", AGENT);
        let start = Instant::now();
        for nth in 0..TASKS {
            site.submit_planned(&[format!("file-{}", nth % FILES)]).await;
        }
        let count =
            async |rows: &str| site.database.sql(&format!("SELECT count(*) FROM {rows}")).await[0].parse().unwrap();
        while count("tasks WHERE state = 'complete'").await < TASKS as f64 {
            let blocked = site.database.sql("SELECT progress->'status' FROM tasks WHERE state = 'blocked'").await;
            assert!(blocked.is_empty() && start.elapsed() < Duration::from_mins(15), "{blocked:?}");
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
        report(&format!("seconds to merge 30 tasks, overlap.wait = {wait}"), start.elapsed().as_secs_f64());
        report("of which conflicts", count("events WHERE kind = 'revision' AND details->>'cause' = 'conflict'").await);
        report("and agent runs", count("jobs WHERE agent IS NOT NULL").await);
        let main = site.fetch("main");
        let lines = (0..FILES).map(|file| site.origin.show(&main, &format!("file-{file}")).lines().count());
        assert_eq!(lines.sum::<usize>(), TASKS, "each task's line is merged once");
    }
}
