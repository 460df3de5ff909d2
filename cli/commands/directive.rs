//! The directives, each for one task or for all that match a filter.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use drover::{limits, v1};

use super::{Globals, submit::read_text, tasks::Filter};
use crate::{
    api::{Api, call, new_request_id},
    exit::WrongUsage,
    output::{self, format},
};

#[derive(clap::Subcommand)]
pub enum Directive {
    /// Let a task that waits for approval go on
    Approve {
        #[command(flatten)]
        with: TasksAndText,
        /// The digest of the plan or the protected files that you read, so that nothing newer is approved
        #[arg(long, conflicts_with = "all")]
        digest: Option<String>,
    },
    /// Let a task go on without the tasks that it waits for
    Proceed(TasksAndText),
    /// Give a task's agent an answer or a correction
    Reply {
        #[command(flatten)]
        with: TasksAndText,
        /// Stop a running agent, which goes on from its work with the text
        #[arg(long, conflicts_with = "all")]
        now: bool,
    },
    /// Run a blocked task's phase again, with fresh counts
    Retry(TasksAndText),
    /// Go back to the first phase, keeping branch, pull request and work
    Refine(TasksAndText),
    /// Begin a new round without the plan
    Replan(TasksAndText),
    /// Begin a new round with the same plan
    Restart(TasksAndText),
    /// Stop a task and keep its work
    Pause(TasksAndText),
    /// Let a paused task go on
    Resume(TasksAndText),
    /// End a task and close its pull request
    Cancel(TasksAndText),
}

#[derive(clap::Args)]
pub struct Tasks {
    /// The task, unless --all is given
    id: Option<String>,
    /// Every task that matches the filters and allows the directive
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    filter: Filter,
    /// Makes the directive safe to repeat: the same id changes nothing more
    #[arg(long, value_name = "KEY", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    request_id: Option<String>,
}

#[derive(clap::Args)]
pub struct TasksAndText {
    #[command(flatten)]
    tasks: Tasks,
    /// What the agent should know. For pause and cancel: why, for the task's history
    text: Option<String>,
    /// Read the text from a file; `-` reads stdin
    #[arg(long, value_name = "FILE", conflicts_with = "text")]
    text_file: Option<PathBuf>,
}

#[derive(strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Verb {
    Approve { digest: String },
    Proceed,
    Reply { now: bool },
    Retry,
    Refine,
    Replan,
    Restart,
    Pause,
    Resume,
    Cancel,
}

impl Verb {
    pub async fn give(
        self,
        api: &Api,
        id: &str,
        text: &str,
        request_id: String,
    ) -> Result<v1::Task, crate::api::ApiError> {
        let (id, text) = (id.to_owned(), text.to_owned());
        match self {
            Self::Approve { digest: approval_digest } => {
                call!(api.tasks.approve_task(v1::ApproveTaskRequest { id, request_id, text, approval_digest })).await
            }
            Self::Reply { now } => {
                call!(api.tasks.reply_task(v1::ReplyTaskRequest { id, request_id, text, now })).await
            }
            Self::Proceed => call!(api.tasks.proceed_task(v1::ProceedTaskRequest { id, request_id, text })).await,
            Self::Retry => call!(api.tasks.retry_task(v1::RetryTaskRequest { id, request_id, text })).await,
            Self::Refine => call!(api.tasks.refine_task(v1::RefineTaskRequest { id, request_id, text })).await,
            Self::Replan => call!(api.tasks.replan_task(v1::ReplanTaskRequest { id, request_id, text })).await,
            Self::Restart => call!(api.tasks.restart_task(v1::RestartTaskRequest { id, request_id, text })).await,
            Self::Pause => call!(api.tasks.pause_task(v1::PauseTaskRequest { id, request_id, text })).await,
            Self::Resume => call!(api.tasks.resume_task(v1::ResumeTaskRequest { id, request_id, text })).await,
            Self::Cancel => call!(api.tasks.cancel_task(v1::CancelTaskRequest { id, request_id, text })).await,
        }
    }
}

impl TasksAndText {
    fn read(self) -> Result<(Tasks, String)> {
        let Self { mut tasks, mut text, text_file } = self;
        // With --all the one word is the text. A number there is an id that was meant to narrow it.
        if tasks.all && text.is_none() && text_file.is_none() {
            text = tasks.id.take_if(|word| word.parse::<u64>().is_err());
        }
        let from_file = text_file.map(|path| read_text(&path, limits::REPLY)).transpose()?;
        Ok((tasks, text.or(from_file).unwrap_or_default()))
    }
}

impl Directive {
    pub async fn run(self, globals: &Globals) -> Result<()> {
        let (verb, (tasks, text)) = match self {
            Self::Approve { with, digest } => (Verb::Approve { digest: digest.unwrap_or_default() }, with.read()?),
            Self::Reply { with, now } => (Verb::Reply { now }, with.read()?),
            Self::Proceed(with) => (Verb::Proceed, with.read()?),
            Self::Refine(with) => (Verb::Refine, with.read()?),
            Self::Replan(with) => (Verb::Replan, with.read()?),
            Self::Retry(with) => (Verb::Retry, with.read()?),
            Self::Restart(with) => (Verb::Restart, with.read()?),
            Self::Pause(with) => (Verb::Pause, with.read()?),
            Self::Resume(with) => (Verb::Resume, with.read()?),
            Self::Cancel(with) => (Verb::Cancel, with.read()?),
        };
        ensure!(
            !matches!(verb, Verb::Reply { .. }) || !text.trim().is_empty(),
            WrongUsage("a reply needs text, like `drover reply 12 \"Use UTC\"`".into())
        );
        let request_id = tasks.request_id.unwrap_or_else(new_request_id);
        match (tasks.id, tasks.all) {
            (Some(id), false) if tasks.filter == Filter::default() => {
                let task = verb.give(&globals.target.connect().await?, &id, &text, request_id).await?;
                globals.warn_if_stranded(&task).await?;
                globals.print(&task, &output::task::status(&task))
            }
            (None, true) => {
                let (filter, directive) = (Some(tasks.filter.into()), verb.to_string());
                give_to_all(
                    v1::DirectTasksRequest { filter, directive, text, request_id, page_token: String::new() },
                    globals,
                )
                .await
            }
            _ => bail!(WrongUsage(format!(
                "name one task, like `drover {verb} 12`, or give --all with any of --project, --campaign, --state and --reason"
            ))),
        }
    }
}

async fn give_to_all(mut request: v1::DirectTasksRequest, globals: &Globals) -> Result<()> {
    let api = globals.target.connect().await?;
    let (mut taken, mut printed) = (0, Ok(()));
    loop {
        let page = call!(api.tasks.direct_tasks(request.clone())).await?;
        taken += page.tasks.len();
        // A reader that has seen enough must not leave the later pages undone.
        printed = printed
            .and_then(|()| page.tasks.iter().try_for_each(|task| globals.print(task, &output::task::status(task))));
        if page.next_page_token.is_empty() {
            output::note(&format!("Gave `{}` to {}.", request.directive, format::count(taken, "task")));
            return printed;
        }
        request.page_token = page.next_page_token;
    }
}
