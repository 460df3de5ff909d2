//! `list`, `show` and `wait`: report the state of tasks.

use std::time::Duration;

use anyhow::{Result, bail};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use drover::{
    convert, limits,
    v1::{ListTasksRequest, Task, TaskFilter, TaskState, WaitTaskRequest},
};
use tokio::time::timeout;
use tonic::Code;

use super::{Globals, watch};
use crate::{
    api::{Api, call},
    exit::Exit,
    output,
    seen::{self, Subject},
};

const TABLE_ROWS: usize = 100;
const STATES: [&str; 7] = ["queued", "running", "waiting", "blocked", "paused", "complete", "cancelled"];

#[derive(clap::Args, Default, PartialEq)]
pub struct Filter {
    /// Only this project's tasks
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    project: Option<String>,
    /// Only this campaign's tasks
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    campaign: Option<String>,
    /// Only tasks in one of these states
    #[arg(long, value_delimiter = ',', ignore_case = true, value_parser = PossibleValuesParser::new(STATES).map(state_named))]
    state: Vec<TaskState>,
    /// Only tasks that are blocked or waiting for this reason, such as TRIES_SPENT
    #[arg(long, value_name = "CODE", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    reason: Option<String>,
    /// Only tasks that are blocked or paused, or await approval or their merge
    #[arg(long)]
    needs_person: bool,
    /// Only tasks that have each of these words in their title, project, campaign or author
    #[arg(long, value_name = "WORDS", value_parser = words)]
    search: Option<String>,
}

/// A blank search would pick every task for a bulk directive.
fn words(given: &str) -> Result<String, &'static str> {
    Some(given.trim().to_owned()).filter(|words| !words.is_empty()).ok_or("give a word to search for")
}

fn state_named(word: String) -> TaskState {
    drover::convert::task_state(&word)
}

impl From<Filter> for TaskFilter {
    fn from(filter: Filter) -> Self {
        Self {
            project: filter.project.unwrap_or_default(),
            campaign: filter.campaign.unwrap_or_default(),
            states: filter.state.into_iter().map(Into::into).collect(),
            reason: filter.reason.unwrap_or_default().to_uppercase().replace('-', "_"),
            needs_person: filter.needs_person,
            text: filter.search.unwrap_or_default(),
            ..Self::default()
        }
    }
}

#[derive(clap::Args)]
pub struct List {
    #[command(flatten)]
    filter: Filter,
    /// At most this many [default: 100, or all with --json]
    #[arg(long, value_name = "N")]
    limit: Option<std::num::NonZeroUsize>,
    /// Keep the list up to date until Ctrl-C. In a pipe, print a line for each change
    #[arg(long, short, conflicts_with = "search")]
    watch: bool,
}

impl List {
    pub async fn run(self, globals: &Globals) -> Result<()> {
        let api = globals.target.connect().await?;
        let when_empty = match self.filter == Filter::default() {
            true => "No tasks. Submit one with `drover submit --project NAME TITLE`.",
            false => "No task matches.",
        };
        if self.watch {
            let rows = self.limit.map_or(TABLE_ROWS, Into::into).min(limits::PAGE_ROWS);
            return watch::run(&api, self.filter.into(), rows, when_empty, globals).await;
        }
        let mut wanted = self.limit.map_or(if globals.json { usize::MAX } else { TABLE_ROWS }, Into::into);
        let mut request = ListTasksRequest { filter: Some(self.filter.into()), ..Default::default() };
        let mut tasks = Vec::new();
        let has_more = loop {
            request.page_size = wanted.min(limits::PAGE_ROWS) as i32;
            let page = call!(api.tasks.list_tasks(request.clone())).await?;
            wanted = wanted.saturating_sub(page.tasks.len());
            if globals.json {
                output::json_each(&page.tasks)?
            } else {
                tasks.extend(page.tasks)
            }
            request.page_token = page.next_page_token;
            if wanted == 0 || request.page_token.is_empty() {
                break !request.page_token.is_empty();
            }
        };
        if !globals.json {
            output::task::table(&tasks).print_or(when_empty)?;
        }
        if has_more && self.limit.is_none() {
            output::note("There are older tasks. Raise --limit to see them.");
        }
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct Show {
    id: String,
}

impl Show {
    pub async fn run(self, globals: &Globals) -> Result<()> {
        let api = globals.target.connect().await?;
        let task = api.task(&self.id).await?;
        seen::note(&task, Subject::Status);
        if globals.json {
            return output::json(&task);
        }
        output::raw(output::task::details(&task, api.checks(&task).await?.as_ref()))
    }
}

#[derive(clap::Args)]
#[command(after_help = "Exit codes: 0 delivered, 3 needs a person or was cancelled, 4 timed out.")]
pub struct Wait {
    id: String,
    /// How long to wait, such as 60s or 2h [default: no limit]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    timeout: Option<Duration>,
}

impl Wait {
    pub async fn run(self, globals: &Globals) -> Result<Exit> {
        let api = globals.target.connect().await?;
        let mut task = api.task(&self.id).await?;
        if let Some(remedy) = globals.target.missing_worker_advice(&task).await? {
            bail!("{remedy}");
        }
        if !task.is_settled() {
            task = match timeout(self.timeout.unwrap_or(Duration::MAX), settled(&api.with_long_retries(), &self.id))
                .await
            {
                Ok(settled) => settled?,
                // If the server is unavailable, the last known state of the task is used.
                Err(_) => {
                    timeout(Duration::from_secs(1), api.task(&self.id)).await.ok().and_then(Result::ok).unwrap_or(task)
                }
            };
        }
        seen::note(&task, Subject::Status);
        let exit = if task.is_settled() { Exit::of(&task) } else { Exit::TimedOut };
        let mut text = output::task::status(&task);
        if exit == Exit::TimedOut {
            text = format!("Timed out. {text}");
        } else if !task.delivered_commit.is_empty() {
            text += &format!("\n{}", output::task::delivery(&task));
        }
        exit.after(globals.print(&task, text.trim_end()))
    }
}

async fn settled(api: &Api, id: &str) -> Result<Task> {
    // Short calls stay within proxies' idle limits, and give each outage the full retry window.
    let request = WaitTaskRequest { id: id.into(), timeout: Some(convert::duration(Duration::from_secs(30))) };
    loop {
        match call!(api.tasks.wait_task(request.clone())).await {
            Err(error) if error.code == Code::DeadlineExceeded => {}
            result => return Ok(result?),
        }
    }
}
