//! The directives, each for one task or for all that match a filter.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use drover::{
    directive::{Directive, Verb},
    limits, v1,
};

use super::{Globals, submit::read_text, tasks::Filter};
use crate::{
    api::{Api, call, new_request_id},
    exit::WrongUsage,
    output::{self, format},
    seen,
};

#[derive(clap::Subcommand)]
pub enum Steer {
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
    /// Go on with one candidate of a task's race
    Pick(Pick),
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
pub struct Pick {
    id: String,
    /// The candidate's number, as `drover show` lists it. After the race, the task begins a new round with its work
    candidate: u32,
    /// Makes the directive safe to repeat: the same key changes nothing more
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    key: Option<String>,
    /// The task's decisionDigest as you read it, so that the directive applies to nothing newer
    #[arg(long, value_name = "DIGEST")]
    decision_digest: Option<String>,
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
    /// Makes the directive safe to repeat: the same key changes nothing more
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    key: Option<String>,
    /// The task's decisionDigest as you read it, so that the directive applies to nothing newer [default for approve
    /// and reply: that of the plan, diff or questions that drover last showed you]
    #[arg(long, value_name = "DIGEST", conflicts_with = "all")]
    decision_digest: Option<String>,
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

impl TasksAndText {
    fn read(self, verb: Verb) -> Result<(Tasks, String)> {
        let Self { mut tasks, mut text, text_file } = self;
        // With --all, a single positional argument is the text, unless it is a number: the user then meant a task's id.
        if tasks.all && text.is_none() && text_file.is_none() {
            text = tasks.id.take_if(|word| word.parse::<u64>().is_err());
            let drops_work = matches!(verb, Verb::Cancel | Verb::Replan | Verb::Restart);
            ensure!(
                !(drops_work && text.is_some() && tasks.filter == Filter::default()),
                WrongUsage(format!(
                    "that would {verb} every task of every project, with your word as its text; pick tasks with \
                     --project, --campaign, --state or --reason, or give the text with --text-file"
                ))
            );
        }
        let from_file = text_file.map(|path| read_text(&path, limits::REPLY)).transpose()?;
        Ok((tasks, text.or(from_file).unwrap_or_default()))
    }
}

impl Steer {
    pub async fn run(self, globals: &Globals) -> Result<()> {
        let (directive, with) = match self {
            Self::Approve { with, digest } => {
                (Directive { approval_digest: digest.unwrap_or_default(), ..Directive::new(Verb::Approve) }, with)
            }
            Self::Reply { with, now } => (Directive { now, ..Directive::new(Verb::Reply) }, with),
            Self::Proceed(with) => (Directive::new(Verb::Proceed), with),
            Self::Pick(Pick { id, candidate, key, decision_digest }) => {
                let tasks = Tasks { id: Some(id), all: false, filter: Filter::default(), key, decision_digest };
                (Directive::new(Verb::Pick), TasksAndText { tasks, text: Some(candidate.to_string()), text_file: None })
            }
            Self::Refine(with) => (Directive::new(Verb::Refine), with),
            Self::Replan(with) => (Directive::new(Verb::Replan), with),
            Self::Retry(with) => (Directive::new(Verb::Retry), with),
            Self::Restart(with) => (Directive::new(Verb::Restart), with),
            Self::Pause(with) => (Directive::new(Verb::Pause), with),
            Self::Resume(with) => (Directive::new(Verb::Resume), with),
            Self::Cancel(with) => (Directive::new(Verb::Cancel), with),
        };
        let (verb, (tasks, text)) = (directive.verb, with.read(directive.verb)?);
        ensure!(
            verb != Verb::Reply || !text.trim().is_empty(),
            WrongUsage("a reply needs text, like `drover reply 12 \"Use UTC\"`".into())
        );
        let request_id = tasks.key.unwrap_or_else(new_request_id);
        match (tasks.id, tasks.all) {
            (Some(id), false) if tasks.filter == Filter::default() => {
                let decision_digest = tasks.decision_digest.unwrap_or_default();
                let directive = Directive { text, decision_digest, ..directive };
                let task = direct_one(&globals.target.connect().await?, &id, directive, request_id).await?;
                globals.warn_if_no_worker(&task).await?;
                globals.print(&task, &output::task::status(&task))
            }
            (None, true) => {
                let (filter, directive) = (Some(tasks.filter.into()), verb.to_string());
                direct_all(
                    v1::DirectTasksRequest { filter, directive, text, request_id, ..Default::default() },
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

async fn direct_one(api: &Api, id: &str, mut directive: Directive, request_id: String) -> Result<v1::Task> {
    let has_digest = !(directive.decision_digest.is_empty() && directive.approval_digest.is_empty());
    let rests_on_reading = matches!(directive.verb, Verb::Approve | Verb::Reply) && !has_digest;
    let recalled = if rests_on_reading { seen::recall(api, id).await? } else { None };
    if let Some((digest, _)) = &recalled {
        directive.decision_digest.clone_from(digest);
    }
    let uses_it_up = !matches!(directive.verb, Verb::Pause | Verb::Resume);
    match (api.direct(id, directive, request_id).await, recalled) {
        (Err(error), Some((_, command))) if error.reason == "DECISION_STALE" => bail!("{error} (`{command}`)"),
        (task, _) if uses_it_up => Ok(task.inspect(seen::forget)?),
        (task, _) => Ok(task?),
    }
}

async fn direct_all(mut request: v1::DirectTasksRequest, globals: &Globals) -> Result<()> {
    let api = globals.target.connect().await?;
    let (mut taken, mut printed) = (0, Ok(()));
    loop {
        let page = call!(api.tasks.direct_tasks(request.clone())).await?;
        taken += page.tasks.len();
        // A closed stdout, as with `| head`, must not keep the directive from the tasks on later pages.
        printed = printed
            .and_then(|()| page.tasks.iter().try_for_each(|task| globals.print(task, &output::task::status(task))));
        if page.next_page_token.is_empty() {
            output::note(&format!("Gave `{}` to {}.", request.directive, format::count(taken, "task")));
            if taken == 0 {
                output::note(
                    "Tasks whose state does not allow it are skipped, as are ended ones unless --state names them.",
                );
            }
            return printed;
        }
        request.page_token = page.next_page_token;
    }
}
