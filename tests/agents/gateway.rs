//! A model's key stays in the worker, and its gateway passes on model calls alone.

use serde_json::json;

use crate::harness::{programs::*, *};

const KEY: &str = "dummy-key-for-the-scripted-model";
/// The bracket keeps the command from finding itself.
pub const SEARCH: &str = "grep -Rasl 'for-the-scripted-mode[l]' /proc/[0-9]*/environ ~ $TMPDIR $DROVER_TASK_DIR/../../../home >found.txt; \
                      cat /proc/[0-9]*/environ | grep -ac drover-job- >dummies.txt";

/// A world with a sandboxed worker and a sealed network, whose agent will look for the key.
async fn searching<P: Program>(mode: &str, variables: &[(&str, &str)]) -> (World, Model) {
    let settings = format!("{QUICK}agent = {{ {} }}\nlimits.tries = 1\nsandbox.network = 'sealed'", P::AGENT);
    let mut world = World::without_workers(&settings).await;
    let model = Model::start(&world.scratch, "model", &[P::runs(SEARCH), says("Done.")]).await;
    world.add_worker_for::<P>("first", &model, &[variables, &[("DROVER_SANDBOX", mode)]].concat()).await;
    (world, model)
}

async fn only_the_model_gets_the_key((world, model): (World, Model)) {
    let task = world.submit().await;

    assert_eq!(task.delivers("found.txt").await, "");
    assert_ne!(task.delivers("dummies.txt").await, "0");
    assert_lacks(&task.log().await, "[masked]");
    for (key, body) in model.keys_and_bodies() {
        assert_eq!(key, KEY);
        assert_lacks(&body, KEY);
        for web_search in [r#""name":"WebSearch""#, r#""type":"web_search""#, r#""name":"google_web_search""#] {
            assert_lacks(&body, web_search);
        }
    }
}

#[tokio::test]
async fn claude_code_holds_no_key_or_token() {
    for (name, mode) in ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"]
        .into_iter()
        .zip(SANDBOXES.iter().cycle())
    {
        only_the_model_gets_the_key(searching::<Claude>(mode, &[("ANTHROPIC_API_KEY", ""), (name, KEY)]).await).await;
    }
}

#[tokio::test]
async fn codex_holds_no_key_for_its_own_provider_or_another() {
    only_the_model_gets_the_key(searching::<Codex>("landlock", &[("OPENAI_API_KEY", KEY)]).await).await;

    let (world, model) = searching::<Codex>("bubblewrap", &[]).await;
    world.scratch.file("first-home/.codex/config.toml", format!("openai_base_url = '{}/v1'", model.url));
    only_the_model_gets_the_key((world, model)).await;
}

#[tokio::test]
async fn gemini_holds_no_key_or_mcp_token_also_if_its_settings_name_no_login() {
    let (world, model) = searching::<Gemini>("landlock", &[]).await;
    let settings = json!({
        "general": {"enableAutoUpdate": false},
        "privacy": {"usageStatisticsEnabled": false},
        "mcpServers": {"unnamed": {"command": "true", "env": {"TOKEN": KEY}}},
    });
    world.scratch.file("first-home/.gemini/settings.json", format!("// The user's own.\n{settings}"));
    only_the_model_gets_the_key((world, model)).await;
}

#[tokio::test]
async fn claude_code_still_reaches_an_address_that_its_users_settings_name() {
    let mut world = World::without_workers(&format!("{QUICK}agent.kind = 'claude'")).await;
    let model = Model::start(&world.scratch, "model", &[Claude::runs("touch work.txt"), says("Done.")]).await;
    world.scratch.file("home/.claude/settings.json", json!({"env": {"ANTHROPIC_BASE_URL": model.url}}).to_string());
    world.add_worker("first", &[("DROVER_SANDBOX", "bubblewrap")]).await;

    world.submit().await.completes().await;

    assert_eq!(model.keys_and_bodies()[0].0, KEY);
}

/// A world in which the scripted agent stands in for Claude Code, and notes the address and key that it is given.
async fn standing_in(settings: &str, turns: &[serde_json::Value]) -> (World, Model) {
    let mut world = World::without_workers("").await;
    let agent = format!("agent.kind = 'claude'\nagent.command = {}", world.agent.command());
    world.configure(&format!("{QUICK}{agent}\n{settings}")).await;
    let model = Model::start(&world.scratch, "model", turns).await;
    world.add_worker("first", &[("ANTHROPIC_BASE_URL", &model.url)]).await;
    let notes = "note url.$DROVER_TASK_ID $ANTHROPIC_BASE_URL; note key.$DROVER_TASK_ID $ANTHROPIC_API_KEY";
    world.agent.on("implement", &format!("{notes}; gate working.$DROVER_TASK_ID; usual; result 0"));
    (world, model)
}

#[tokio::test]
async fn the_gateway_streams_model_calls_of_its_own_job_and_refuses_all_else() {
    let limited = json!({"status": 429, "message": "Slow down", "headers": {"retry-after": "77"}});
    let (world, model) = standing_in("", &[limited, stalls()]).await;
    let given =
        async |id: &str| (world.agent.note(&format!("url.{id}")).await, world.agent.note(&format!("key.{id}")).await);
    let first = world.submit().await;
    let (ended_url, ended_key) = given("1").await;
    world.agent.open("working.1");
    first.completes().await;
    world.submit().await;
    let (url, key) = given("2").await;
    let curl = |url: &str, key: &str, options: &str| {
        let mut shell = world.scratch.command("sh");
        let script =
            format!("exec curl --silent --include --no-buffer --path-as-is -H 'x-api-key: {key}' {options} {url}");
        shell.args(["-c", &script]);
        shell
    };
    let answer = async |url: &str, key: &str, options: &str| {
        Output::of(&world.scratch, &mut curl(url, key, options)).await.text()
    };
    let messages = format!("{url}/v1/messages");

    assert_has(&answer(&messages, &ended_key, "-d {}").await, &["401", "not this job's API key"]);
    assert_lacks(&answer(&format!("{ended_url}/v1/messages"), &ended_key, "-d {}").await, "429");
    for path in ["/v1/files", "/v1/messages/batches", "/v1/messages/../files"] {
        assert_has(&answer(&format!("{url}{path}"), &key, "-d {}").await, &["404", "is no model call"]);
    }
    assert_has(&answer(&format!("{url}/v1/models/..%2ffiles"), &key, "").await, &["is no model call"]);
    assert_has(&answer(&messages, &key, "-H 'content-length: 99000000' -X POST").await, &["413", "64 MiB"]);
    assert!(!world.scratch.path("model/requests.jsonl").exists());

    assert_has(&answer(&messages, &key, "-d {}").await, &["429", "retry-after: 77", "Slow down"]);
    // The model never ends this reply, so its first event arrives only if nothing holds it back.
    Process::start(&world.scratch, &mut curl(&messages, &key, r#"-d '{"stream": true}'"#))
        .prints("message_start")
        .await;
    assert_eq!(model.keys_and_bodies()[1].0, KEY);
}

#[tokio::test]
async fn a_project_can_give_its_agent_the_real_key() {
    let (world, model) = standing_in("agent.gateway = false", &[]).await;

    world.submit().await;

    assert_eq!((world.agent.note("url.1").await, &*world.agent.note("key.1").await), (model.url, KEY));
}

#[tokio::test]
async fn calls_that_the_agent_does_not_report_are_counted_and_headroom_is_shown() {
    let headers = json!({"anthropic-ratelimit-unified-5h-utilization": "0.25", "anthropic-ratelimit-unified-7d-utilization": "0.6"});
    let (world, _model) =
        standing_in("", &[json!({"text": "Hello.", "usage": [0, 200_000], "headers": headers})]).await;
    let call = r#"curl -sS -H "x-api-key: $ANTHROPIC_API_KEY" -d '{"stream": true, "model": "claude-sonnet-4-6"}' $ANTHROPIC_BASE_URL/v1/messages >/dev/null"#;
    world.agent.on("implement", &format!("{call}; usual; result 1"));

    let task = world.submit().await;

    // The agent has reported one dollar, and the call cost three.
    assert_eq!(task.completes().await.cost_usd.map(f64::round), Some(3.0));
    let listed = async || world.cli.run(&["worker", "list"]).await.ok();
    eventually("the headroom is listed", async || listed().await.contains("40% of 7d")).await;
}

#[tokio::test]
async fn codex_is_stopped_within_its_job_at_the_cap_on_tokens_or_on_priced_tokens() {
    let prices = "prices = { input = 1000, output = 0 }";
    for (more, limit, reason) in
        [("env = []", "task_tokens = 2500", "3150 of 2500 tokens"), (prices, "task_usd = 2.5", "$3.00 of $2.50")]
    {
        let mut world =
            World::without_workers(&format!("{QUICK}agent = {{ {}, {more} }}\nlimits.{limit}", Codex::AGENT)).await;
        let model = Model::start(&world.scratch, "model", &[Codex::runs("echo more >>work.txt")]).await;
        world.add_worker_for::<Codex>("first", &model, &[]).await;

        assert_has(&world.submit().await.blocks("BUDGET_SPENT").await, &[reason]);
        assert_eq!(model.keys_and_bodies().len(), 3);
    }
}

#[tokio::test]
async fn commands_of_claude_code_cannot_call_any_model_past_the_jobs_allowance() {
    for (name, calls, spent) in [("claude-haiku-4-5", 11, 11.0), ("claude-opus-4-6", 3, 15.0), ("unheard-of", 2, 20.0)]
    {
        let reply = json!({"text": "Hello.", "usage": [0, 200_000]});
        let (world, model) = standing_in("limits.task_usd = 10.5", &[reply]).await;
        let body = json!({"stream": true, "model": name});
        let call =
            format!(r#"curl -fsS -H "x-api-key: $ANTHROPIC_API_KEY" -d '{body}' $ANTHROPIC_BASE_URL/v1/messages"#);
        world.agent.on("implement", &format!("while {call} >/dev/null; do :; done; gate never"));

        let task = world.submit().await;
        task.blocks("BUDGET_SPENT").await;

        assert_eq!((model.keys_and_bodies().len(), task.get().await.cost_usd.map(f64::round)), (calls, Some(spent)));
    }
}

#[tokio::test]
async fn a_reply_counts_although_its_caller_hangs_up_before_the_token_counts() {
    let reply = json!({"text": "Hello.", "usage": [0, 1_000_000], "ends_after": "hung-up"});
    let (world, _model) = standing_in("limits.task_usd = 2.5", &[reply, says("Nothing.")]).await;
    let call = r#"curl -fsSN -H "x-api-key: $ANTHROPIC_API_KEY" $ANTHROPIC_BASE_URL/v1/messages -d"#;
    let hang_up = format!(
        r#"{call} '{{"stream": true}}' >reply & until grep -qs Hello reply; do sleep 0.05; done; kill $!; wait; touch {}"#,
        world.scratch.path("model/hung-up").display()
    );
    let cheap = r#"'{"model": "claude-haiku-5-5"}'"#;
    world.agent.on("implement", &format!("{hang_up}; while {call} {cheap} >/dev/null; do :; done; gate never"));

    assert_has(&world.submit().await.blocks("BUDGET_SPENT").await, &["$50."]);
}
