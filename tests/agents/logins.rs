//! Logins other than a key in a variable. The real programs call the providers' real names, which `providers.py`
//! answers as the worker's proxy.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde_json::{Value, json};

use super::gateway::SEARCH;
use crate::harness::{programs::*, *};

const ACCESS: &str = "dummy-access-for-the-scripted-model";
const REFRESH: &str = "dummy-refresh-for-the-scripted-model-1";
const FAR_AHEAD: u64 = 4_102_444_800_000;

struct Place {
    world: World,
    model: Model,
    /// For the worker, and for its user's own programs.
    variables: Vec<(&'static str, String)>,
}

impl Place {
    async fn new<P: Program>(settings: &str, turns: &[Value]) -> Self {
        let agent = P::AGENT
            .replace(", model = 'the-chosen-model'", if P::KEY == "claude" { "" } else { ", model = 'chosen'" });
        let world =
            World::without_workers(&format!("{QUICK}agent = {{ {agent} }}\nlimits.tries = 1\n{settings}")).await;
        let model = Model::as_providers(&world.scratch, turns).await;
        let authority = world.scratch.arg("providers/ca.pem");
        let mut variables = vec![("HTTPS_PROXY", model.url.clone()), ("GEMINI_CLI_NO_RELAUNCH", "1".into())];
        variables.extend(["NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE"].map(|name| (name, authority.clone())));
        variables.extend(["ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"].map(|name| (name, String::new())));
        Self { world, model, variables }
    }

    async fn searching<P: Program>() -> Self {
        Self::new::<P>("", &[P::runs(SEARCH), says("Done.")]).await
    }

    fn file(&self, name: &str, content: Value) -> &Self {
        self.world.scratch.file(&format!("home/{name}"), content.to_string());
        self
    }

    async fn start_worker(&mut self, name: &str, mode: &str) {
        let variables = self.variables.iter().map(|(name, value)| (*name, value.as_str()));
        let more = [("DROVER_SANDBOX", mode), ("DROVER_SLOTS", "4")];
        self.world.add_worker(name, &variables.chain(more).collect::<Vec<_>>()).await;
    }

    /// The agent finds no secret, and the model is called at `address` with a key that holds `key`.
    async fn keeps_its_login(mut self, mode: &str, address: &str, key: &str) -> Self {
        self.start_worker("first", mode).await;
        let task = self.world.submit().await;
        assert_eq!(task.delivers("found.txt").await, "");
        assert_ne!(task.delivers("dummies.txt").await, "0");
        assert_eq!(task.get().await.refused_hosts, [""; 0]);
        assert_has(&self.model.request(1).await, &[&format!("\"path\": \"{address}")]);
        assert_has(&self.model.keys_and_bodies()[0].0, &[key]);
        self
    }

    /// Runs a program as its user would, outside drover.
    async fn user_runs(&self, command: &[&str]) {
        let mut program = self.world.scratch.command(command[0]);
        program
            .args(&command[1..])
            .envs(self.variables.iter().cloned())
            .env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
        program.env_remove("ANTHROPIC_API_KEY").env_remove("ANTHROPIC_BASE_URL");
        assert_has(&Output::of(&self.world.scratch, &mut program).await.ok(), &["Done."]);
    }

    fn renewals(&self) -> String {
        read(self.world.scratch.path("providers/renewals"))
    }

    /// Eight jobs on two workers all find the token at its end.
    async fn run_eight_jobs(&mut self) {
        self.world.cli.run(&["project", "pause", "demo"]).await.ok();
        let tasks = self.world.submit_many(8).await;
        for mode in SANDBOXES {
            self.start_worker(mode, mode).await;
        }
        self.world.cli.run(&["project", "resume", "demo"]).await.ok();
        for task in tasks {
            task.completes().await;
        }
    }
}

fn claude_login(end: u64) -> Value {
    let login = json!({"accessToken": format!("{ACCESS}-1"), "refreshToken": REFRESH, "expiresAt": end, "scopes": ["user:inference"]});
    json!({"claudeAiOauth": login, "mcpOAuth": {"kept": "as it is"}})
}

fn chatgpt_login(end: u64) -> Value {
    let jwt = |claims: Value, signature: &str| {
        format!("e30.{}.{signature}", BASE64_URL_SAFE_NO_PAD.encode(claims.to_string()))
    };
    let account =
        json!({"https://api.openai.com/auth": {"chatgpt_plan_type": "plus", "chatgpt_account_id": "the-account"}});
    let tokens = json!({"id_token": jwt(account, "signature"), "access_token": jwt(json!({"exp": end / 1000}), &format!("{ACCESS}-1")),
        "refresh_token": REFRESH, "account_id": "the-account"});
    json!({"auth_mode": "chatgpt", "OPENAI_API_KEY": null, "tokens": tokens, "last_refresh": "2020-01-01T00:00:00Z"})
}

const CHANGES_A_FILE: &str = "fix = ['touch work.txt']";

#[tokio::test]
async fn a_claude_subscription_is_renewed_once_for_eight_jobs_and_its_user_stays_logged_in() {
    let mut place = Place::new::<Claude>(CHANGES_A_FILE, &[says("Done.")]).await;
    place.file(".claude/.credentials.json", claude_login(1000));

    place.run_eight_jobs().await;

    place.user_runs(&["claude", "-p", "Hello"]).await;
    assert_eq!(place.renewals(), "platform.claude.com 9d1c250a-e61b-44d9-88ed-5944d1962f5e renewed\n");
    assert_has(&read(place.world.scratch.path("home/.claude/.credentials.json")), &["as it is"]);
}

#[tokio::test]
async fn a_chatgpt_login_is_renewed_once_for_eight_jobs_and_its_user_stays_logged_in() {
    let mut place = Place::new::<Codex>(CHANGES_A_FILE, &[says("Done.")]).await;
    place.file(".codex/auth.json", chatgpt_login(1000));

    place.run_eight_jobs().await;

    let settings = ["features.apps=false", "features.plugins=false", "features.enable_request_compression=false"];
    let settings = settings.iter().flat_map(|setting| ["--config", setting]);
    place
        .user_runs(
            &["codex", "exec", "--skip-git-repo-check"]
                .into_iter()
                .chain(settings)
                .chain(["Hello"])
                .collect::<Vec<_>>(),
        )
        .await;
    assert_eq!(place.renewals(), "auth.openai.com app_EMoamEEZ73f0CkXaXp7hrann renewed\n");
}

#[tokio::test]
async fn a_job_goes_on_when_its_user_renews_the_login_and_stops_when_that_is_spent() {
    let mut place = Place::new::<Claude>("", &[]).await;
    let gate = place.world.scratch.arg("agent");
    place.world.configure(&format!("{QUICK}agent.kind = 'claude'\nlimits.tries = 1\nsandbox.write = ['{gate}']")).await;
    let waits = Claude::runs(&format!(
        "touch work.txt {gate}/notes/waits; until [ -e {gate}/notes/waits.open ]; do sleep 0.02; done"
    ));
    place.world.scratch.file("providers/turns.json", json!([waits, says("Done.")]).to_string());
    place.file(".claude/.credentials.json", claude_login(FAR_AHEAD));
    place.start_worker("first", "bubblewrap").await;
    let task = place.world.submit().await;
    place.world.agent.note("waits").await;

    place.file(".claude/.credentials.json", claude_login(1000)).user_runs(&["claude", "-p", "Hello"]).await;
    place.world.agent.open("waits");

    task.completes().await;
    assert_eq!((task.route().await.as_str(), place.renewals().lines().count()), ("implement verify deliver", 1));

    // The provider rejects this old token, which by its date is good.
    place.file(".claude/.credentials.json", claude_login(FAR_AHEAD));
    assert_has(&place.world.submit().await.queues("AGENT_UNAVAILABLE").await, &["not logged in", "run `claude` there"]);
}

#[tokio::test]
async fn claude_code_holds_no_subscription_stored_key_or_helpers_key() {
    let key = "dummy-key-for-the-scripted-model";
    for (mode, file, content, key) in [
        ("landlock", ".claude/.credentials.json", claude_login(FAR_AHEAD), ACCESS),
        ("bubblewrap", ".claude.json", json!({"primaryApiKey": key}), key),
        ("bubblewrap", ".claude/settings.json", json!({"apiKeyHelper": "sh ~/helper"}), key),
        ("landlock", ".claude/settings.json", json!({"env": {"ANTHROPIC_AUTH_TOKEN": key}}), key),
    ] {
        let place = Place::searching::<Claude>().await;
        place.file(file, content).world.scratch.file("home/helper", format!("echo {key}"));
        place.keeps_its_login(mode, "api.anthropic.com/v1/messages", key).await;
    }
}

#[tokio::test]
async fn claude_code_reaches_bedrock_and_vertex_that_its_settings_switch_on() {
    let place = Place::searching::<Claude>().await;
    let model = "arn:aws:bedrock:eu-west-1:1:application-inference-profile/ours";
    place.file(
        ".claude/settings.json",
        json!({"env": {"CLAUDE_CODE_USE_BEDROCK": 1, "AWS_PROFILE": "ours", "ANTHROPIC_MODEL": model}}),
    );
    let keys = "[ours]\naws_access_key_id = AKIDDUMMY\naws_secret_access_key = dummy-secret-for-the-scripted-model\n";
    place.world.scratch.file("home/.aws/credentials", keys);
    place.world.scratch.file("home/.aws/config", "[profile ours]\nregion = eu-west-1\n");
    place
        .keeps_its_login("bubblewrap", "bedrock-runtime.eu-west-1.amazonaws.com/model/arn", "Credential=AKIDDUMMY/")
        .await;

    let place = Place::searching::<Claude>().await;
    let variables = json!({"CLAUDE_CODE_USE_VERTEX": "1", "CLOUD_ML_REGION": "europe-west1", "ANTHROPIC_VERTEX_PROJECT_ID": "ours"});
    let login = json!({"type": "authorized_user", "client_id": "a", "client_secret": "b", "refresh_token": REFRESH});
    place
        .file(".claude/settings.json", json!({"env": variables}))
        .file(".config/gcloud/application_default_credentials.json", login);
    place
        .keeps_its_login("landlock", "europe-west1-aiplatform.googleapis.com/v1/projects/ours", "dummy-google-access")
        .await;
}

#[tokio::test]
async fn a_commands_call_to_bedrock_counts_towards_the_allowance() {
    let call = r#"curl -sS -H "authorization: Bearer $AWS_BEARER_TOKEN_BEDROCK" -d {} -o /dev/null \
                  $ANTHROPIC_BEDROCK_BASE_URL/model/any/invoke-with-response-stream"#;
    let turns = [Claude::runs(call), json!({"text": "Hello.", "usage": [1_000_000, 0]}), says("Done.")];
    let mut place = Place::new::<Claude>("limits.task_usd = 5", &turns).await;
    let key = "dummy-key-for-the-scripted-model";
    let variables = json!({"CLAUDE_CODE_USE_BEDROCK": 1, "AWS_REGION": "eu-west-1", "AWS_BEARER_TOKEN_BEDROCK": key,
                           "ANTHROPIC_MODEL": "eu.anthropic.claude-sonnet-4-6"});
    place.file(".claude/settings.json", json!({"env": variables}));
    place.start_worker("first", "bubblewrap").await;

    assert_has(&place.world.submit().await.blocks("BUDGET_SPENT").await, &["$10."]);
}

#[tokio::test]
async fn codex_holds_no_stored_key_and_no_chatgpt_login_and_keeps_to_its_accounts_region() {
    let (place, key) = (Place::searching::<Codex>().await, "dummy-key-for-the-scripted-model");
    place.file(".codex/auth.json", json!({"OPENAI_API_KEY": key}));
    place.keeps_its_login("bubblewrap", "api.openai.com/v1/responses", key).await;

    let place = Place::searching::<Codex>().await;
    place.file(".codex/auth.json", chatgpt_login(FAR_AHEAD));
    place.keeps_its_login("landlock", "eu.chatgpt.com/backend-api/codex/responses", ACCESS).await;
}

#[tokio::test]
async fn gemini_holds_no_google_login_and_has_it_renewed() {
    let place = Place::searching::<Gemini>().await;
    place.file(".gemini/settings.json", json!({"security": {"auth": {"selectedType": "oauth-personal"}}}));
    place.file(
        ".gemini/oauth_creds.json",
        json!({"access_token": "old", "refresh_token": REFRESH, "expiry_date": 1000}),
    );
    place.keeps_its_login("bubblewrap", "cloudcode-pa.googleapis.com/v1internal", "dummy-google-access").await;
}

#[tokio::test]
async fn without_the_gateway_an_agent_gets_the_short_lived_token_alone() {
    let search = "cat /proc/self/environ ~/.claude/.credentials.json | grep -ao 'dummy-[a-z]*' >found.txt; echo $CLAUDE_CODE_OAUTH_TOKEN";
    let mut place = Place::new::<Claude>("", &[Claude::runs(search), says("Done.")]).await;
    place.world.configure(&format!("{QUICK}agent = {{ kind = 'claude', gateway = false }}\nlimits.tries = 1")).await;
    place.file(".claude/.credentials.json", claude_login(1000)).world.scratch.file("home/.claude/CLAUDE.md", "");
    place.start_worker("first", "bubblewrap").await;

    let task = place.world.submit().await;

    assert_lacks(&task.delivers("found.txt").await, "refresh");
    assert_eq!(place.model.keys_and_bodies()[0].0, format!("{ACCESS}-2"));
}

#[tokio::test]
async fn a_hook_that_blocks_the_prompt_is_no_success() {
    let mut place = Place::new::<Claude>(CHANGES_A_FILE, &[says("Done.")]).await;
    let hook = json!([{"hooks": [{"type": "command", "command": "echo 'Not today' >&2; exit 2"}]}]);
    place
        .file(".claude/settings.json", json!({"hooks": {"UserPromptSubmit": hook}}))
        .file(".claude/.credentials.json", claude_login(FAR_AHEAD));
    place.start_worker("first", "bubblewrap").await;

    assert_has(&place.world.submit().await.blocks("TRIES_SPENT").await, &["no answer from the model"]);
}
