//! A world whose project is on a forge. `origin` is the maintainer's checkout.

use std::{
    fs,
    ops::{Deref, DerefMut},
    path::Path,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use drover::v1::{CreateProjectRequest, Task};
use hmac::{Hmac, KeyInit, Mac};
use toml::Table;

use super::{Comment, Forge, Person, Proxy, Pull, http_client, proxy};
use crate::harness::{
    Agent, Database, Repo, Scratch, Server, TaskHandle, World, assert_lacks, eventually, found, read, wait::poll,
};

pub const WEBHOOK_SECRET: &str = "the-secret-of-the-webhook";
/// The defaults for `[forge]`, which a test may override: quick polls, refreshes and writes, and no wait for CI.
const USUAL_KEYS: &str = "poll = '400ms'\nlook_spacing = '600ms'\nwrite_spacing = '0s'\nci_wait = '1ms'
    webhook_secret_env = 'WEBHOOK_SECRET'";
/// Long enough that no lease expires on a busy machine.
const LONG_LEASE: &str = "60s";
/// The lease for tests that wait for a lease to expire.
const SHORT_LEASE: &str = "5s";

pub struct Site<F> {
    pub world: World,
    pub forge: F,
}

impl<F> Deref for Site<F> {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl<F> DerefMut for Site<F> {
    fn deref_mut(&mut self) -> &mut World {
        &mut self.world
    }
}

impl<F: Forge> Site<F> {
    /// Starts a site with one worker. `forge_keys` are lines of `[forge]`, and `settings` the rest of `drover.toml`.
    pub async fn start(forge_keys: &str, settings: &str) -> Self {
        let scratch = Scratch::new();
        let forge = F::start(&scratch).await;
        Self::on(scratch, forge, forge_keys, settings, &[]).await
    }

    /// Starts a site on a forge that the test has prepared. `env` holds more variables for the server.
    pub async fn on(scratch: Scratch, forge: F, forge_keys: &str, settings: &str, env: &[(&str, &str)]) -> Self {
        Self::build(scratch, forge, forge_keys, settings, env, LONG_LEASE, str::to_owned).await
    }

    pub async fn with_short_lease(forge_keys: &str, settings: &str) -> Self {
        let scratch = Scratch::new();
        let forge = F::start(&scratch).await;
        Self::build(scratch, forge, forge_keys, settings, &[], SHORT_LEASE, str::to_owned).await
    }

    pub async fn behind_proxy(settings: &str, held: proxy::Request) -> (Self, Proxy) {
        let scratch = Scratch::new();
        let forge = F::start(&scratch).await;
        let address = forge.git_url().split('/').nth(2).unwrap().to_owned();
        let proxy = Proxy::before(&address, held);
        (
            Self::build(scratch, forge, "", settings, &[], SHORT_LEASE, |text| text.replace(&address, &proxy.address))
                .await,
            proxy,
        )
    }

    async fn build(
        scratch: Scratch,
        forge: F,
        forge_keys: &str,
        settings: &str,
        env: &[(&str, &str)],
        lease: &str,
        route: impl Fn(&str) -> String,
    ) -> Self {
        let (agent, origin) = (Agent::new(&scratch, "agent"), Repo::new(&scratch, "origin"));
        origin.git(&["remote", "add", "forge", &forge.maintainer_remote()]);
        origin.git(&["push", "forge", "main"]);

        let (database, (variable, token)) = (Database::new().await, forge.token());
        let usual = [(variable, token.as_str()), ("WEBHOOK_SECRET", WEBHOOK_SECRET)];
        let env = usual.iter().chain(env).map(|(name, value)| (name.to_string(), value.to_string())).collect();
        let server = Server::start_with(&scratch, "server", &database.url(), lease, env).await;
        let (api, cli) = (server.api(&server.token("admin")).await, server.cli());

        let layers = [USUAL_KEYS, &route(&forge.settings()), forge_keys].map(|keys| keys.parse::<Table>().unwrap());
        let keys: Table = layers.into_iter().flatten().collect();
        let settings = agent.settings(&format!("{settings}\n[forge]\n{keys}"));
        let project = CreateProjectRequest { name: "demo".into(), repo: route(&forge.git_url()), settings };
        api.projects().create_project(project).await.unwrap();
        let mut world = World { workers: Vec::new(), server, api, cli, agent, origin, database, scratch };
        world.add_worker("first", &[]).await;
        Self { world, forge }
    }

    /// Restarts the server as if a lease had passed, so that the outbox calls that it held can run again at once.
    pub async fn restart_later(&mut self) {
        self.server.process.kill();
        self.database.sql("UPDATE outbox SET held_until = '-infinity'").await;
        self.server.restart().await;
    }

    /// Awaits the first poll. If `poll` is long, later changes can then reach drover only by webhook.
    pub async fn has_polled(&self) {
        eventually("the first poll ends", async || !self.database.sql("SELECT 1 FROM forge_cursors").await.is_empty())
            .await;
    }

    pub fn webhook_url(&self) -> String {
        format!("{}/webhooks/demo", self.server.url)
    }

    /// Delivers a webhook by hand, and gives the reply's status and text.
    pub async fn deliver(&self, event: &str, delivery: &str, secret: &str, payload: &str) -> (u16, String) {
        let signature = Hmac::<sha2::Sha256>::new_from_slice(secret.as_bytes()).unwrap().chain_update(payload);
        let mut request = http_client().post(self.webhook_url()).header("Content-Type", "application/json");
        for (name, value) in F::webhook_headers(event, delivery, &hex::encode(signature.finalize().into_bytes())) {
            request = request.header(name, value);
        }
        let reply = request.body(payload.to_owned()).send().await.unwrap();
        (reply.status().as_u16(), reply.text().await.unwrap())
    }

    pub async fn task_count(&self) -> usize {
        self.database.sql("SELECT id FROM tasks").await.len()
    }

    /// Awaits the nth task, counting from 1.
    pub async fn nth_task(&self, nth: usize) -> TaskHandle {
        let ids = async || self.database.sql("SELECT id FROM tasks ORDER BY id").await;
        self.task(&found(&format!("there are {nth} tasks"), async || ids().await.into_iter().nth(nth - 1)).await)
    }

    /// Opens and labels an issue as the maintainer. Returns the issue's number and its task.
    pub async fn hand_over(&self) -> (i32, TaskHandle) {
        let before = self.task_count().await;
        let issue = self.forge.open_issue(Person::Maintainer, "Do the work", "Write work.txt.").await;
        self.forge.label(issue).await;
        (issue, self.nth_task(before + 1).await)
    }

    /// Waits until the task has delivered at least `nth` times and awaits its merge. Returns the pull request.
    pub async fn published(&self, task: &TaskHandle, nth: usize) -> Pull {
        let what = format!("task {} delivers {nth} times", task.id);
        let delivery = poll(&what, async || {
            let delivery = task.events_of("delivered").await.into_iter().skip(nth - 1).next_back();
            delivery.ok_or(format!("{:?}", task.get().await))
        });
        let details = delivery.await.details;
        task.until("awaits its merge", |task: &Task| task.reason_code() == "AWAITING_MERGE").await;
        let is_it = |pull: &Pull| pull.branch == details["branch"] && pull.head_commit == details["commit"];
        self.pull_that("shows the delivered commit", is_it).await
    }

    pub async fn pull_that(&self, what: &str, holds: impl Fn(&Pull) -> bool) -> Pull {
        poll(&format!("a pull request {what}"), async || {
            let pulls = self.forge.pulls().await;
            pulls.iter().find(|pull| holds(pull)).cloned().ok_or_else(|| format!("{pulls:#?}"))
        })
        .await
    }

    pub async fn pull(&self, number: i32) -> Pull {
        self.forge.pulls().await.into_iter().find(|pull| pull.number == number).unwrap()
    }

    pub async fn is_made_ready(&self, pull: &Pull) {
        self.pull_that("is no draft", |it| it.number == pull.number && !it.is_draft).await;
    }

    /// Returns drover's comments in a thread that contain `part`.
    pub async fn said(&self, thread: i32, part: &str) -> Vec<Comment> {
        let mut comments = self.forge.comments(thread).await;
        comments.retain(|it| it.author == Person::Bot.login() && it.body.starts_with("<!--") && it.body.contains(part));
        comments
    }

    /// Awaits a comment of drover's that holds `part`.
    pub async fn says(&self, thread: i32, part: &str) -> Comment {
        poll(&format!("drover says {part:?} in #{thread}"), async || match self.said(thread, part).await.pop() {
            Some(comment) => Ok(comment),
            None => Err(format!("{:#?}", self.forge.comments(thread).await)),
        })
        .await
    }

    /// Comments, and awaits drover's answer.
    pub async fn tell(&self, by: Person, thread: i32, body: &str) -> String {
        let id = self.forge.comment(by, thread, body).await;
        self.says(thread, &format!("ack comment={id} ")).await.body
    }

    /// Awaits proof that drover has acted on all that has happened in a thread: the first answer comes from a refresh
    /// that began later, and the second shows that this refresh has ended.
    pub async fn catches_up(&self, thread: i32) {
        for _ in 0..2 {
            self.tell(Person::Maintainer, thread, "/drover ping").await;
        }
    }

    /// The maintainer commits on a branch as the forge has it, and pushes. Gives the commit.
    pub fn push(&self, branch: &str, files: &[(&str, &str)]) -> String {
        self.origin.git(&["checkout", "--detach", &self.fetch(branch)]);
        let commit = self.origin.commit(files);
        self.origin.git(&["push", "forge", &format!("HEAD:refs/heads/{branch}")]);
        commit
    }

    /// Brings a branch into the maintainer's checkout, and gives its commit.
    pub fn fetch(&self, branch: &str) -> String {
        self.origin.git(&["fetch", "forge", branch]);
        self.origin.tip("FETCH_HEAD")
    }

    /// Asserts that `secret` is in no row, comment or pull request, and in no file or output of drover's programs or
    /// the agent's, whether plain, in hex or in base64.
    pub async fn assert_never_shown(&self, secret: &str, threads: &[i32]) {
        let mut all = format!("{:?}", self.forge.pulls().await);
        for thread in threads {
            all += &format!("{:?}", self.forge.comments(*thread).await);
        }
        for table in self.database.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'").await {
            all += &self.database.sql(&format!("SELECT t::text FROM {table} t")).await.join("\n");
        }
        for id in self.database.sql("SELECT id FROM tasks").await {
            all += &self.task(&id).log().await;
        }
        for folder in ["first", "server", "agent", "output", "home", "tmp"] {
            read_all(&self.scratch.path(folder), &mut all);
        }
        let in_base64 = ["", "-", "--"].map(|shift| BASE64_STANDARD.encode(format!("{shift}{secret}")));
        let in_base64 = in_base64.iter().map(|text| &text[4..text.len() - 4]);
        for form in in_base64.chain([secret, &hex::encode(secret)]) {
            assert_lacks(&all, form);
        }
    }
}

fn read_all(folder: &Path, all: &mut String) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        match entry.file_type() {
            Ok(kind) if kind.is_dir() => read_all(&entry.path(), all),
            Ok(kind) if kind.is_file() => *all += &read(entry.path()),
            _ => {}
        }
    }
}
