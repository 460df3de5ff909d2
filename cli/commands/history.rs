//! `logs`, `events`, `jobs`, `diff` and `prompt`: what a task has done.

use anyhow::Result;
use drover::{artefact, convert::word, text::printable, v1};

use super::Globals;
use crate::{
    api::{EventFeed, LogFeed, all_pages, call},
    output::{self, Table, format},
    seen::{self, Subject},
};

#[derive(clap::Args)]
pub struct Logs {
    id: String,
    /// Go on until the task has ended, is delivered or needs a person
    #[arg(long, short)]
    follow: bool,
}

impl Logs {
    pub async fn run(self, globals: &Globals) -> Result<()> {
        let api = globals.target.connect().await?;
        // This call comes before following, so that only a server that has responded once is waited for.
        let task = api.task(&self.id).await?;
        output::task::note_candidates(&task);
        let mut log = LogFeed::new(&api, &self.id, self.follow && !globals.warn_if_no_worker(&task).await?);
        while let Some(chunk) = log.next().await? {
            if globals.json { output::json(&chunk)? } else { output::raw(printable(&chunk.text).as_bytes())? }
        }
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct Events {
    id: String,
    /// Go on until the task has ended, is delivered or needs a person
    #[arg(long, short)]
    follow: bool,
}

impl Events {
    pub async fn run(self, globals: &Globals) -> Result<()> {
        let api = globals.target.connect().await?;
        let print = |event: &v1::Event| globals.print(event, &output::task::event(event));
        if !self.follow || globals.warn_if_no_worker(&api.task(&self.id).await?).await? {
            let request = v1::ListEventsRequest { task_id: self.id, ..Default::default() };
            return all_pages!(api.tasks.list_events(request).events).iter().try_for_each(print);
        }
        let (mut task, mut events) = (api.task(&self.id).await?, EventFeed::new(&api, &self.id, 0));
        while !task.is_settled() || events.seen() < task.last_event {
            print(&events.next().await?)?;
            if events.seen() > task.last_event {
                task = api.with_long_retries().task(&self.id).await?;
            }
        }
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct Jobs {
    id: String,
}

impl Jobs {
    pub async fn run(self, globals: &Globals) -> Result<()> {
        let api = globals.target.connect().await?;
        output::task::note_candidates(&api.task(&self.id).await?);
        let request = v1::ListJobsRequest { task_id: self.id, ..Default::default() };
        let jobs = all_pages!(api.tasks.list_jobs(request).jobs);
        if globals.json {
            return output::json_each(&jobs);
        }
        let rows = jobs.into_iter().map(|job| {
            let outcome = if job.outcome() == v1::Outcome::Unspecified {
                "running".into()
            } else {
                word(job.outcome().as_str_name())
            };
            let cost = if job.agent.is_empty() {
                String::new()
            } else {
                format::cost(job.usage.and_then(|usage| usage.cost_usd), 0)
            };
            let time = format::between(job.start_time, job.end_time);
            [job.number.to_string(), job.round.to_string(), job.phase, job.worker, outcome, time, cost, job.message]
        });
        Table::new(["JOB", "ROUND", "PHASE", "WORKER", "OUTCOME", "TIME", "COST", "MESSAGE"], rows)
            .print_or("No job has started yet.")
    }
}

#[derive(clap::Args)]
pub struct Diff {
    id: String,
}

impl Diff {
    pub async fn run(self, globals: &Globals) -> Result<()> {
        let api = globals.target.connect().await?;
        let task = api.task(&self.id).await?;
        let Some(content) = api.artefact(&task, artefact::DIFF).await? else {
            output::note(&format!("Task {} has committed no change in this round.", task.id));
            return Ok(());
        };
        seen::note(&task, Subject::Diff);
        if content.ends_with(artefact::DIFF_CUT_MARK.as_bytes()) {
            output::warning("the diff is cut, since it is too large; the task's commit is whole");
        }
        if globals.json {
            output::json(&v1::Artefact { name: artefact::DIFF.into(), content })
        } else {
            output::document(&content)
        }
    }
}

#[derive(clap::Args)]
pub struct Prompt {
    id: String,
    /// The phase, whose newest job is meant
    #[arg(required_unless_present = "job")]
    phase: Option<String>,
    /// A job's number, in place of the phase
    #[arg(long, conflicts_with = "phase", value_name = "N", value_parser = clap::value_parser!(i32).range(1..))]
    job: Option<i32>,
}

impl Prompt {
    pub async fn run(self, globals: &Globals) -> Result<()> {
        let api = globals.target.connect().await?;
        let (phase, job) = (self.phase.unwrap_or_default(), self.job.unwrap_or_default());
        let prompt = call!(api.tasks.get_prompt(v1::GetPromptRequest { task_id: self.id, phase, job })).await?;
        if globals.json { output::json(&prompt) } else { output::document(prompt.text.as_bytes()) }
    }
}
