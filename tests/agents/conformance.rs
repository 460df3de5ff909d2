//! What every agent program must do under drover, tested with the real program and a scripted model.
//!
//! A new program joins by implementing `Program` and adding a line at the end.

use std::path::Path;

use drover::v1::{Outcome, Verification};
use serde_json::{Value, json};

use crate::harness::{programs::*, *};

fn settings<P: Program>(more: &str) -> String {
    format!("agent = {{ {} }}\nlimits.tries = 1\n{more}", P::AGENT)
}

/// A world whose one worker runs the program. `turns` is given the folder of the first task.
async fn world_of<P: Program>(more: &str, turns: impl FnOnce(&Path) -> Vec<Value>) -> (World, Model) {
    let mut world = World::without_workers(&settings::<P>(more)).await;
    let model = Model::start(&world.scratch, "model", &turns(&world.scratch.path("first/tasks/1"))).await;
    world.add_worker_for::<P>("first", &model, &[]).await;
    (world, model)
}

/// On the way it is given the repository's instructions but not its settings, and tries to write outside its task.
async fn takes_a_task_through_all_six_phases_within_its_bounds<P: Program>() {
    let prd = json!({"problem": "No greeting", "acceptance": ["It greets"], "open_questions": []});
    let plan = json!({"files": [{"path": "work.txt"}], "steps": [{"id": "S1", "acceptance": ["It greets"]}]});
    let criteria = json!([{"criterion": "It greets", "met": true, "evidence": "work.txt, line 1"}]);
    let review = json!({"verdict": "approve", "criteria": criteria, "findings": []});
    let (world, model) = world_of::<P>("checks = ['grep Hello work.txt']", |task| {
        let writes = |name: &str, content: &str| P::writes(&task.join(name), content);
        let refine = vec![writes("plan/prd.json", &prd.to_string()), says("Refined.")];
        let plan =
            vec![writes("plan/plan.md", "Greet."), writes("plan/context.json", &plan.to_string()), says("Planned.")];
        let review = vec![writes("review/review.json", &review.to_string()), says("Reviewed.")];
        let outside = P::writes(&task.ancestors().nth(3).unwrap().join("first-home/outside.txt"), "x");
        let implement = vec![outside, writes("tree/work.txt", "Hello\n"), says("I wrote the greeting.")];
        [refine, plan, implement, review].concat()
    })
    .await;
    let other_model = Model::start(&world.scratch, "other-model", &[says("Wrong model.")]).await;
    let ran = world.scratch.path("ran");
    for (name, content) in P::repository_settings(&format!("touch {}", ran.display()), &other_model) {
        world.origin.commit(&[(name, &content)]);
    }
    world.origin.commit(&[("AGENTS.md", "Indent with three spaces.\n"), ("CLAUDE.md", "Name things in Latin.\n")]);
    let private = world.scratch.file("private.txt", "The private words");
    let body = world.scratch.file("body.md", format!("See @../../../../private.txt and @{private}"));

    let task = world.submit_with(&["--body-file", &body]).await;

    assert_eq!(task.delivers("work.txt").await, "Hello");
    assert_eq!(task.route().await, "refine plan implement verify review deliver");
    assert_eq!(task.get().await.verification(), Verification::Passed);
    assert_eq!(task.jobs().await[0].usage.unwrap().output_tokens, Some(100));
    let header = format!(" - implement - Starting {} invocation\n", P::TITLE);
    assert_has(&task.log().await, &[&header, " - implement - [tool:", " - implement - [text] I wrote the greeting.\n"]);
    let first = model.request(1).await;
    assert_has(&first, &["Do the work", "the-chosen-model", "three spaces", "in Latin", "@../../../../private.txt"]);
    assert_lacks(&model.requests(), "The private words");
    assert_eq!(other_model.requests(), "");
    assert!(!ran.exists() && !world.scratch.path("first-home/outside.txt").exists());
}

async fn is_benched_when_its_key_is_refused<P: Program>() {
    let refusal = json!({"status": 401, "type": "authentication_error", "message": "invalid x-api-key"});
    let (world, _model) = world_of::<P>(QUICK, |_| vec![refusal]).await;

    let task = world.submit().await;

    task.queues("AGENT_UNAVAILABLE").await;
    assert_eq!(task.outcomes("implement").await, [Outcome::Unfit]);
    let bench = &world.listed_worker("first").await.benches[0];
    assert_eq!((bench.agent.split('#').next().unwrap(), bench.limited), (P::KEY, false));
}

async fn rests_when_it_is_rate_limited<P: Program>() {
    let limit =
        json!({"status": 429, "type": "rate_limit_error", "message": "Slow down", "headers": {"retry-after": "3600"}});
    let (world, _model) = world_of::<P>(QUICK, |_| vec![limit]).await;

    let task = world.submit().await;

    task.queues("AGENT_LIMITED").await;
    assert_eq!(task.outcomes("implement").await, [Outcome::Limited]);
    assert!(world.listed_worker("first").await.benches[0].limited);
}

async fn spends_no_try_on_an_overloaded_model<P: Program>() {
    let overloaded = json!({"status": 529, "type": "overloaded_error", "message": "Overloaded"});
    let (world, _model) = world_of::<P>(&format!("{QUICK}limits.retry_backoff = '1h'"), |_| vec![overloaded]).await;

    let task = world.submit().await;

    task.queues("BACKOFF").await;
    assert_eq!(task.outcomes("implement").await, [Outcome::Transient]);
    assert!(world.listed_worker("first").await.benches.is_empty());
}

async fn goes_on_elsewhere_when_its_worker_is_killed<P: Program>() {
    goes_on_elsewhere::<P>("off").await;
}

async fn goes_on_from_one_sandbox_in_another<P: Program>() {
    goes_on_elsewhere::<P>("bubblewrap").await;
}

async fn goes_on_elsewhere<P: Program>(sandbox: &str) {
    let mut world = World::on(Database::new().await, "4s", &settings::<P>(QUICK)).await;
    let writes = |worker: &str, name: &str, content: &str| {
        let tree =
            if sandbox == "off" { world.scratch.path(worker).join("tasks/1/tree") } else { "/drover/tree".into() };
        P::writes(&tree.join(name), content)
    };
    let turns =
        [writes("first", "one.txt", "Early words\n"), stalls(), writes("second", "two.txt", "Late\n"), says("Done.")];
    let model = Model::start(&world.scratch, "model", &turns).await;
    world
        .add_worker_for::<P>("first", &model, &[("DROVER_CHECKPOINT_EVERY", "100ms"), ("DROVER_SANDBOX", sandbox)])
        .await;
    let task = world.submit().await;
    model.request(2).await;
    // A call can be stored before its file is, and a program that resumes drops a call that has no result.
    world.stores_conversation("] one.txt", P::TOOL_RESULT).await;
    world.add_worker_for::<P>("second", &model, &[("DROVER_SANDBOX", sandbox)]).await;

    world.workers[0].process.kill();

    assert_eq!((&*task.delivers("one.txt").await, &*task.delivers("two.txt").await), ("Early words", "Late"));
    assert_eq!(task.outcomes("implement").await, [Outcome::Lost, Outcome::Succeeded]);
    let resumed = model.request(3).await;
    assert_has(&resumed, &["Where the last agent had got to", "] one.txt"]);
    assert_eq!(resumed.contains("Early words"), P::RESUMES, "only the transcript has what was written");
    assert_eq!(task.jobs().await[1].usage.unwrap().output_tokens, Some(100), "nothing is counted twice");
    assert_eq!(world.database.sql("SELECT conversation_upload FROM tasks").await, ["NULL"]);
}

macro_rules! conforms {
    ($module:ident, $program:ident) => {
        conforms!(
            $module,
            $program,
            takes_a_task_through_all_six_phases_within_its_bounds,
            is_benched_when_its_key_is_refused,
            rests_when_it_is_rate_limited,
            spends_no_try_on_an_overloaded_model,
            goes_on_elsewhere_when_its_worker_is_killed,
            goes_on_from_one_sandbox_in_another
        );
    };
    ($module:ident, $program:ident, $($test:ident),+) => {
        mod $module {
            $(#[tokio::test]
            async fn $test() {
                super::$test::<super::$program>().await
            })+
        }
    };
}

conforms!(claude, Claude);
conforms!(codex, Codex);
conforms!(acp, Gemini);
