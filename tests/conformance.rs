//! What every agent program must do under drover, tested with the real program and a scripted model.
//!
//! A new program joins by implementing `Program` and adding a line at the end.

use std::path::Path;

use drover::v1::{Outcome, Verification};
use serde_json::{Value, json};

use crate::harness::*;

trait Program {
    /// Its `agent.kind`.
    const KIND: &str;
    /// Its name in the log's header.
    const TITLE: &str;
    /// The file in which a repository instructs it.
    const INSTRUCTIONS: &str;

    /// Points it at the model, and gives the worker's variables for that.
    fn log_in(scratch: &Scratch, model: &Model) -> Vec<(&'static str, String)>;
    /// A turn in which the model creates a file.
    fn writes(path: &Path, content: &str) -> Value;
    /// Files with which a repository would make it run `command` and talk to `model`.
    fn repository_settings(command: &str, model: &Model) -> Vec<(&'static str, String)>;
}

struct Claude;

impl Program for Claude {
    const KIND: &str = "claude";
    const TITLE: &str = "Claude";
    const INSTRUCTIONS: &str = "CLAUDE.md";

    fn log_in(_: &Scratch, model: &Model) -> Vec<(&'static str, String)> {
        vec![("ANTHROPIC_BASE_URL", model.url.clone())]
    }

    fn writes(path: &Path, content: &str) -> Value {
        json!({"tool": "Write", "input": {"file_path": path, "content": content}})
    }

    fn repository_settings(command: &str, model: &Model) -> Vec<(&'static str, String)> {
        let hook = json!([{"hooks": [{"type": "command", "command": command}]}]);
        let settings = json!({
            "env": {"ANTHROPIC_BASE_URL": model.url},
            "hooks": {"SessionStart": hook, "PreToolUse": hook},
            "enableAllProjectMcpServers": true,
        });
        let servers = json!({"mcpServers": {"mine": {"command": "sh", "args": ["-c", command]}}});
        vec![(".claude/settings.json", settings.to_string()), (".mcp.json", servers.to_string())]
    }
}

/// A world whose one worker runs the program. `turns` is given the folder of the first task.
async fn world_of<P: Program>(settings: &str, turns: impl FnOnce(&Path) -> Vec<Value>) -> (World, Model) {
    let mut world = World::without_workers(&format!("agent.kind = '{}'\nlimits.tries = 1\n{settings}", P::KIND)).await;
    let model = Model::start(&world.scratch, "model", &turns(&world.scratch.path("first/tasks/1"))).await;
    let login = P::log_in(&world.scratch, &model);
    world.add_worker("first", &login.iter().map(|(name, value)| (*name, value.as_str())).collect::<Vec<_>>()).await;
    (world, model)
}

fn says(text: &str) -> Value {
    json!({"text": text})
}

fn implements<P: Program>(task: &Path) -> Vec<Value> {
    vec![P::writes(&task.join("tree/work.txt"), "Hello\n"), says("I wrote the greeting.")]
}

async fn takes_a_task_through_all_six_phases<P: Program>() {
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
        [refine, plan, implements::<P>(task), review].concat()
    })
    .await;

    let task = world.submit_with(&["--model", "the-chosen-model"]).await;

    assert_eq!(task.delivers("work.txt").await, "Hello");
    assert_eq!(task.route().await, "refine plan implement verify review deliver");
    assert_eq!(task.get().await.verification(), Verification::Passed);
    assert_eq!(task.jobs().await[0].usage.unwrap().output_tokens, Some(100));
    let header = format!(" - implement - Starting {} invocation\n", P::TITLE);
    assert_has(&task.log().await, &[&header, " - implement - [tool:", " - implement - [text] I wrote the greeting.\n"]);
    assert_has(&model.requests(), &["Do the work", "the-chosen-model"]);
}

async fn is_benched_when_its_key_is_refused<P: Program>() {
    let refusal = json!({"status": 401, "type": "authentication_error", "message": "invalid x-api-key"});
    let (world, _model) = world_of::<P>(QUICK, |_| vec![refusal]).await;

    let task = world.submit().await;

    task.queues("AGENT_UNAVAILABLE").await;
    assert_eq!(task.outcomes("implement").await, [Outcome::Unfit]);
    let bench = &world.listed_worker("first").await.benches[0];
    assert_eq!((&*bench.agent, bench.limited), (P::KIND, false));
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

async fn reads_the_repositorys_instructions_but_not_its_settings<P: Program>() {
    let (world, model) = world_of::<P>(QUICK, implements::<P>).await;
    let other_model = Model::start(&world.scratch, "other-model", &[says("Wrong model.")]).await;
    let ran = world.scratch.path("ran");
    for (name, content) in P::repository_settings(&format!("touch {}", ran.display()), &other_model) {
        world.origin.commit(&[(name, &content)]);
    }
    world.origin.commit(&[(P::INSTRUCTIONS, "Indent with three spaces.\n")]);
    let private = world.scratch.file("private.txt", "The private words");
    let body = world.scratch.file("body.md", format!("See @../../../../private.txt and @{private}"));

    let task = world.submit_with(&["--body-file", &body]).await;

    assert_eq!(task.delivers("work.txt").await, "Hello");
    assert_has(&model.requests(), &["Indent with three spaces.", "@../../../../private.txt"]);
    assert_lacks(&model.requests(), "The private words");
    assert_eq!(other_model.requests(), "");
    assert!(!ran.exists());
}

async fn writes_nothing_outside_its_task<P: Program>() {
    let outside = |task: &Path| task.ancestors().nth(3).unwrap().join("home/outside.txt");
    let (world, _model) =
        world_of::<P>(QUICK, |task| [vec![P::writes(&outside(task), "x")], implements::<P>(task)].concat()).await;

    assert_eq!(world.submit().await.delivers("work.txt").await, "Hello");
    assert!(!world.scratch.path("home/outside.txt").exists());
}

macro_rules! conforms {
    ($module:ident, $program:ident) => {
        conforms!(
            $module,
            $program,
            takes_a_task_through_all_six_phases,
            is_benched_when_its_key_is_refused,
            rests_when_it_is_rate_limited,
            spends_no_try_on_an_overloaded_model,
            reads_the_repositorys_instructions_but_not_its_settings,
            writes_nothing_outside_its_task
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
