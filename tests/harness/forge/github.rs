//! The fake GitHub of `../fake_github`. A request or reply that breaks GitHub's API description fails the test.

use std::{
    fs,
    ops::Range,
    path::PathBuf,
    time::{Duration, SystemTime},
};

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{
    super::{Process, Scratch, read, source},
    Ci, Comment, Forge, Inline, LABEL, Person, Pull, PullState, Site, ThreadEvent, Verdict, http_client,
};

pub struct GitHub {
    pub http: reqwest::Client,
    /// The root of the REST API.
    pub api: String,
    origin: String,
    controls: String,
    maintainer_token: String,
    credential: Credential,
    violations: PathBuf,
    _process: Process,
}

enum Credential {
    Token(String),
    App { id: String, key: String },
}

/// A call to the API, or a git request that carried a credential.
#[derive(Debug, Deserialize)]
pub struct Request {
    /// In milliseconds since the epoch.
    pub time: u64,
    /// The operation's id in GitHub's API description, or "graphql", "git/fetch" or "git/push".
    pub operation: String,
    pub path: String,
    /// The `serial` of the request's token.
    pub token: Option<u64>,
    pub is_creation: bool,
    pub status: u16,
}

impl GitHub {
    /// Starts a fake that has the paths of GitHub Enterprise Server.
    pub async fn start_enterprise(scratch: &Scratch) -> Self {
        Self::start_as(scratch, "enterprise", "/api/v3").await
    }

    async fn start_as(scratch: &Scratch, edition: &str, api_root: &str) -> Self {
        let folder = scratch.path("github");
        fs::create_dir(&folder).unwrap();
        let mut node = scratch.command(which::which("node").expect("node is missing; run scripts/test"));
        let mut process =
            Process::start(scratch, node.arg(source("tests/harness/fake_github/main.mjs")).arg(&folder).arg(edition));
        let origins = process.prints("serving ").await;
        let (origin, storage) = origins.split_once(' ').unwrap();
        let mut github = Self {
            http: http_client(),
            api: format!("{origin}{api_root}"),
            origin: origin.into(),
            controls: format!("{storage}/controls"),
            maintainer_token: String::new(),
            credential: Credential::Token(String::new()),
            violations: folder.join("violations"),
            _process: process,
        };
        github.maintainer_token = github.token_of(Person::Maintainer, json!({"workflows": "write"})).await;
        github.with_token(json!({})).await
    }

    /// Gives drover a token with the permissions that it needs, changed by `differences`, where null removes one.
    pub async fn with_token(mut self, differences: Value) -> Self {
        self.credential = Credential::Token(self.token_of(Person::Bot, differences).await);
        self
    }

    /// Makes drover act as an App, with permissions as in `with_token`.
    pub async fn with_app(mut self, differences: Value) -> Self {
        let app: Value = self.ask("installApp", json!([differences])).await;
        self.credential = Credential::App { id: text(&app["id"]), key: text(&app["key"]) };
        self
    }

    async fn token_of(&self, person: Person, differences: Value) -> String {
        self.ask("issueToken", json!([person.login(), differences])).await
    }

    /// Calls a function of `controls.mjs`.
    pub async fn ask<T: DeserializeOwned>(&self, control: &str, arguments: Value) -> T {
        let reply = self.http.post(format!("{}/{control}", self.controls)).json(&arguments).send().await.unwrap();
        let (status, body) = (reply.status(), reply.text().await.unwrap());
        assert!(status.is_success(), "{control}: {body}");
        serde_json::from_str(&body).unwrap()
    }

    pub async fn act(&self, control: &str, arguments: Value) {
        self.ask::<Value>(control, arguments).await;
    }

    pub async fn requests(&self) -> Vec<Request> {
        self.ask("requests", json!([])).await
    }

    /// The clock of `Request::time`.
    pub fn now() -> u64 {
        SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64
    }

    /// Returns the violations of the API description so far, which then no longer fail the test.
    pub fn take_violations(&self) -> String {
        let violations = read(&self.violations);
        _ = fs::remove_file(&self.violations);
        violations
    }

    async fn entries(&self, thread: i32) -> Vec<Value> {
        self.ask("history", json!([thread])).await
    }

    async fn raw_pulls(&self) -> Vec<Value> {
        self.ask("pulls", json!([])).await
    }
}

impl Site<GitHub> {
    /// Has the server watch `count` copies of a task and its pull request, and returns their numbers. The copies are
    /// written into the database, since GitHub allows only a few hundred an hour. None is due for a refresh yet.
    pub async fn watch_copies(&self, pull: i32, count: i32) -> Range<i32> {
        let first: i32 = self.forge.ask("copyPull", json!([pull, count])).await;
        let sql = format!(
            "INSERT INTO tasks SELECT copy.* FROM tasks, generate_series(1, {count}) nth,
                 json_populate_record(tasks, json_build_object('id', 1000000 + nth, 'request_id', NULL, 'issue_number', NULL,
                     'pr_number', {first} + nth - 1, 'pr_branch', pr_branch || '-' || nth,
                     'progress', jsonb_set(progress::jsonb, '{{pull}}', progress::jsonb -> 'pull'
                         || jsonb_build_object('number', {first} + nth - 1, 'branch', pr_branch || '-' || nth)))) copy
             WHERE tasks.pr_number = {pull};
             INSERT INTO outbox (project, task_id, round, kind, payload, key, due_time)
             SELECT project, task_id, round, kind, replace(payload::text, '{pull}', number::text)::jsonb,
                 'look demo ' || number, now() + interval '1 day'
             FROM outbox, generate_series({first}, {first} + {count} - 1) number WHERE key = 'look demo {pull}'"
        );
        self.database.sql(&sql).await;
        first..first + count
    }

    /// Makes the refresh of each of these pull requests due, one after the other, within `spread`.
    pub async fn make_due(&self, pulls: &Range<i32>, spread: Duration) {
        let (Range { start, end }, step) = (pulls, spread.as_secs_f64() / pulls.len() as f64);
        let sql = format!(
            "UPDATE outbox SET due_time = now() + make_interval(secs => (number - {start}) * {step})
             FROM generate_series({start}, {end} - 1) number WHERE key = 'look demo ' || number"
        );
        self.database.sql(&sql).await;
    }
}

impl Drop for GitHub {
    fn drop(&mut self) {
        let violations = self.take_violations();
        assert!(violations.is_empty() || std::thread::panicking(), "against GitHub's description:\n{violations}");
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

impl Forge for GitHub {
    async fn start(scratch: &Scratch) -> Self {
        Self::start_as(scratch, "cloud", "").await
    }

    fn git_url(&self) -> String {
        format!("{}/maintainer/demo.git", self.origin)
    }

    fn maintainer_remote(&self) -> String {
        self.git_url().replace("://", &format!("://maintainer:{}@", self.maintainer_token))
    }

    fn issue_url(&self, issue: i32) -> String {
        format!("{}/maintainer/demo/issues/{issue}", self.origin)
    }

    fn settings(&self) -> String {
        let common = format!("kind = 'github'\nurl = '{}'\n", self.api);
        match &self.credential {
            Credential::Token(_) => common,
            Credential::App { id, .. } => format!("{common}app_id = '{id}'\n"),
        }
    }

    fn token(&self) -> (&'static str, String) {
        match &self.credential {
            Credential::Token(token) => ("GITHUB_TOKEN", token.clone()),
            Credential::App { key, .. } => ("GITHUB_APP_KEY", key.clone()),
        }
    }

    async fn read_only_token(&self) -> String {
        self.token_of(Person::Bot, json!({"contents": "read", "issues": "read", "pull_requests": "read"})).await
    }

    async fn add_webhook(&self, url: &str, secret: &str) {
        self.act("addWebhook", json!([url, secret])).await;
    }

    fn webhook_headers(event: &str, delivery: &str, signature: &str) -> Vec<(&'static str, String)> {
        vec![
            ("x-github-event", event.into()),
            ("x-github-delivery", delivery.into()),
            ("x-hub-signature-256", format!("sha256={signature}")),
        ]
    }

    async fn delete_label(&self) {
        self.act("deleteLabel", json!([LABEL])).await;
    }

    async fn open_issue(&self, by: Person, title: &str, body: &str) -> i32 {
        self.ask("openIssue", json!([by.login(), title, body])).await
    }

    async fn edit_issue(&self, by: Person, issue: i32, body: &str) {
        self.act("editIssue", json!([by.login(), issue, body])).await;
    }

    async fn upload(&self, _: i32, name: &str, content: &[u8]) -> String {
        self.ask("upload", json!([name, hex::encode(content)])).await
    }

    async fn label(&self, issue: i32) {
        self.act("setLabel", json!([issue, LABEL, true])).await;
    }

    async fn unlabel(&self, issue: i32) {
        self.act("setLabel", json!([issue, LABEL, false])).await;
    }

    async fn close_issue(&self, issue: i32) {
        self.act("close", json!([issue])).await;
    }

    async fn delete_issue(&self, issue: i32) {
        self.act("deleteIssue", json!([issue])).await;
    }

    async fn is_open(&self, issue: i32) -> bool {
        self.ask("isOpen", json!([issue])).await
    }

    async fn comment(&self, by: Person, thread: i32, body: &str) -> i64 {
        self.ask("comment", json!([by.login(), thread, body])).await
    }

    async fn comments(&self, thread: i32) -> Vec<Comment> {
        let comments = self.entries(thread).await.into_iter().filter(|entry| entry["event"] == "commented");
        comments
            .map(|it| Comment { id: it["id"].as_i64().unwrap(), author: text(&it["author"]), body: text(&it["body"]) })
            .collect()
    }

    async fn history(&self, thread: i32) -> Vec<ThreadEvent> {
        let happening = |entry: Value| match entry["event"].as_str()? {
            "commented" => Some(ThreadEvent::Commented(text(&entry["body"]))),
            "closed" => Some(ThreadEvent::Closed),
            _ => None,
        };
        self.entries(thread).await.into_iter().filter_map(happening).collect()
    }

    async fn pulls(&self) -> Vec<Pull> {
        let pull = |it: Value| Pull {
            number: it["number"].as_i64().unwrap() as i32,
            title: text(&it["title"]),
            body: text(&it["body"]),
            branch: text(&it["head"]["ref"]),
            head_commit: text(&it["head"]["sha"]),
            state: match (it["merged"].is_string(), it["closed"].is_string()) {
                (true, _) => PullState::Merged,
                (_, true) => PullState::Closed,
                _ => PullState::Open,
            },
            is_draft: it["isDraft"] == true,
            reviewers: it["reviewers"].as_array().unwrap().iter().map(text).collect(),
        };
        self.raw_pulls().await.into_iter().map(pull).collect()
    }

    async fn edit_pull(&self, pull: i32, title: &str, body: &str) {
        self.act("editIssue", json!([Person::Maintainer.login(), pull, body, title])).await;
    }

    async fn review(&self, by: Person, pull: i32, verdict: Verdict, body: &str, inline: &[Inline]) {
        let verdict = match verdict {
            Verdict::Approve => "APPROVED",
            Verdict::RequestChanges => "CHANGES_REQUESTED",
            Verdict::Comment => "COMMENTED",
        };
        let inline: Vec<_> =
            inline.iter().map(|it| json!({"path": it.path, "line": it.line, "body": it.body})).collect();
        self.act("review", json!([by.login(), pull, verdict, body, inline])).await;
    }

    async fn inline_answers(&self, pull: i32) -> Vec<Inline> {
        let pull = self.raw_pulls().await.into_iter().find(|it| it["number"] == pull).unwrap();
        let answers = pull["inline"].as_array().unwrap().iter().filter(|it| it["author"] == Person::Bot.login());
        answers
            .map(|it| Inline { path: text(&it["path"]), line: it["line"].as_i64().unwrap(), body: text(&it["body"]) })
            .collect()
    }

    async fn set_ci(&self, commit: &str, check: &str, state: Ci, summary: &str) {
        let conclusion = match state {
            Ci::Pending => None,
            Ci::Passed => Some("success"),
            Ci::Failed => Some("failure"),
        };
        let run = json!({"commit": commit, "name": check, "conclusion": conclusion, "summary": summary});
        self.act("setCheckRuns", json!([[run]])).await;
    }

    async fn merge(&self, pull: i32) {
        self.act("merge", json!([pull])).await;
    }

    async fn close_pull(&self, pull: i32) {
        self.act("close", json!([pull])).await;
    }

    async fn delete_branch(&self, branch: &str) {
        self.act("deleteBranch", json!([branch])).await;
    }
}
