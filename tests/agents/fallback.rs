//! Codex takes over from Claude Code when its quota is spent. Both are the real programs.

use drover::v1::Outcome;
use serde_json::{Value, json};

use crate::harness::{programs::*, *};

const SETTINGS: &str = "agent = { kind = 'claude', fallback = { kind = 'codex' } }\nlimits.tries = 1\n";

fn logged_out() -> Vec<Value> {
    vec![json!({"status": 401, "type": "authentication_error", "message": "invalid x-api-key"})]
}

fn writes_then_runs_out(world: &World) -> Vec<Value> {
    let mut writes = Claude::writes(&world.scratch.path("first/tasks/1/tree/one.txt"), "Early words\n");
    writes["text"] = "The first half is done.".into();
    let limit = json!({"status": 429, "type": "rate_limit_error", "message": "No", "headers": {"retry-after": "3600"}});
    vec![writes, limit]
}

fn finishes(world: &World, worker: &str) -> Vec<Value> {
    vec![Codex::writes(&world.scratch.path(worker).join("tasks/1/tree/two.txt"), "Late\n"), says("Done.")]
}

/// Gives the models of Claude Code and of Codex.
async fn add_worker(world: &mut World, name: &str, claude: &[Value], codex: &[Value]) -> (Model, Model) {
    let claude = Model::start(&world.scratch, &format!("{name}-claude"), claude).await;
    let codex = Model::start(&world.scratch, &format!("{name}-codex"), codex).await;
    world.add_worker_for::<Codex>(name, &codex, &[("ANTHROPIC_BASE_URL", &claude.url)]).await;
    (claude, codex)
}

async fn holds_the_work_of_both(task: &TaskHandle, codex: &Model) {
    assert_eq!((&*task.delivers("one.txt").await, &*task.delivers("two.txt").await), ("Early words", "Late"));
    assert_has(&codex.request(1).await, &["Where the last agent had got to", "The first half is done.", "] one.txt"]);
    assert_has(&task.log().await, &["Starting Claude invocation", "Starting Codex invocation"]);
}

#[tokio::test]
async fn the_fallback_goes_on_from_the_same_work_and_is_told_what_was_done() {
    let mut world = World::without_workers(&format!("{QUICK}{SETTINGS}")).await;
    let (claude, codex) = (writes_then_runs_out(&world), finishes(&world, "first"));
    let (_claude, codex) = add_worker(&mut world, "first", &claude, &codex).await;

    let task = world.submit().await;

    holds_the_work_of_both(&task, &codex).await;
    assert_eq!(task.outcomes("implement").await, [Outcome::Limited, Outcome::Succeeded]);
}

#[tokio::test]
async fn a_worker_that_has_only_the_fallback_takes_over_from_one_that_lacks_it() {
    let mut world = World::without_workers(&format!("{QUICK}{SETTINGS}")).await;
    let (claude, codex) = (writes_then_runs_out(&world), finishes(&world, "second"));
    let _first = add_worker(&mut world, "first", &claude, &logged_out()).await;
    let task = world.submit().await;
    eventually("both agents are out on the first worker", async || {
        world.listed_worker("first").await.benches.len() == 2
    })
    .await;

    let (_claude, codex) = add_worker(&mut world, "second", &logged_out(), &codex).await;

    holds_the_work_of_both(&task, &codex).await;
    assert_eq!(task.get().await.worker, "second");
}
