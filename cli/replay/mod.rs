//! Replays a repository's past commits as tasks, to score settings on work whose right result is known.

mod answers;
mod attempt;
mod checker;
mod config;
mod guard;
mod issues;
mod records;
pub mod report;
mod statistics;
mod tasks;

use anyhow::{Result, bail, ensure};
use attempt::Attempt;
use checker::Checker;
use config::Config;
pub use config::Configs;
use drover::sandbox::Mode;
use issues::Issues;
use records::Records;
use report::Report;
use tasks::PastTask;

use crate::{
    api::Api,
    local::{
        DataFolder, Interrupts,
        shared::{Need, SystemHandle},
    },
    output::{self, format, prompt},
    repo::{Repo, history::History},
};

const INTERRUPTED: &str = "interrupted";

pub struct Options {
    pub limit: usize,
    pub sandbox: Mode,
    /// Whether a person must agree to the spend.
    pub asks: bool,
}

struct Replay<'a> {
    data: &'a DataFolder,
    history: &'a History,
    configs: &'a [Config],
    sandbox: Mode,
    checker: Checker<'a>,
    records: Records,
    interrupts: Interrupts,
}

/// Runs a replay in its own data folder, and continues any earlier one there.
pub async fn run(data: &DataFolder, repo: &Repo, configs: &Configs, options: Options) -> Result<Report> {
    let (tip, sandbox) = (repo.tip(configs.base.as_deref())?, options.sandbox);
    let records = Records::open(data)?;
    let history = &History::open(&data.join("history.git"), repo, &tip.commit)?;
    if let Some(file) = history.file_in_lfs() {
        bail!("a replay cannot copy files from Git LFS, such as {file}; set `base` to a branch that has none");
    }
    let (checker, interrupts) =
        (Checker::new(data, history, &configs.all[0].settings, sandbox)?, Interrupts::listen()?);
    let mut replay = Replay { data, history, configs: &configs.all, sandbox, checker, records, interrupts };

    output::note(&format!("Looking for tasks before {tip}. The checks' log is {}", data.log("checks").display()));
    let (tasks, left_out) = replay.find_tasks(options.limit, Issues::new(repo, configs)).await?;
    match sandbox {
        Mode::Off => output::warning("with --sandbox off, an agent can read the answers, so a score proves little"),
        _ => replay.require_hidden_answers(repo, &tasks).await?,
    }
    let due = replay.due(&tasks)?;
    if !due.is_empty() {
        replay.agree_to_spend(&due, options.asks).await?;
        let system = SystemHandle::join(data, None, Need::Worker(sandbox)).await?;
        let done = replay.attempt_all(&system, &due).await;
        let left = system.leave().await;
        if let Err(error) = done.and(left) {
            bail!("{error:#}\nWhat is done is kept. Run the same command again to go on.");
        }
    }
    let mut rows = Vec::new();
    for task in &tasks {
        let attempts = configs.all.iter().filter_map(|config| replay.recorded(task, config).transpose());
        rows.push(report::Row::new(task, attempts.collect::<Result<_>>()?));
    }
    Report::new(&configs.all, rows, left_out, sandbox != Mode::Off)
}

impl<'a> Replay<'a> {
    fn recorded(&self, task: &PastTask, config: &Config) -> Result<Option<Attempt>> {
        self.records.get(&self.attempt_key(task, config))
    }

    /// Lists the attempts that have no score yet.
    fn due<'t>(&self, tasks: &'t [PastTask]) -> Result<Vec<(&'t PastTask, &'a Config)>> {
        let mut due = Vec::new();
        for task in tasks {
            for config in self.configs {
                if self.recorded(task, config)?.is_none() {
                    due.push((task, config));
                }
            }
        }
        Ok(due)
    }

    async fn stop_if_interrupted(&mut self) -> Result<()> {
        ensure!(!self.interrupts.arrived().await, INTERRUPTED);
        Ok(())
    }

    async fn agree_to_spend(&mut self, due: &[(&PastTask, &Config)], asks: bool) -> Result<()> {
        let most: f64 = due.iter().map(|(_, config)| config.settings.limits.task_usd).sum();
        output::note(&format!(
            "{} to run, which may spend ${most:.2} by `limits.task_usd`. An agent that is not behind drover's gateway \
             can exceed that with its last job, and one that reports no cost is held only by `limits.task_tokens`.",
            format::count(due.len(), "attempt")
        ));
        if asks {
            let agrees = tokio::select! {
                agrees = prompt::confirm("Start?") => agrees,
                () = self.interrupts.next() => false,
            };
            ensure!(agrees, "no agent has run; lower --limit or `limits.task_usd` to spend less");
        }
        Ok(())
    }

    async fn attempt_all(&mut self, system: &SystemHandle, due: &[(&PastTask, &Config)]) -> Result<()> {
        let api = Api::connect(system.url(), &self.data.admin_token()?, &Default::default()).await?;
        // A replay that was killed could not pause its task.
        self.pause_last_started(&api).await?;
        for (nth, (task, config)) in due.iter().enumerate() {
            self.stop_if_interrupted().await?;
            let commit = format::short_commit(&task.commit.id);
            output::raw_note(&format!(
                "[{}/{}] {commit} with {}: ",
                nth + 1,
                due.len(),
                format::one_line(&config.name)
            ));
            match self.attempt(&api, system, task, config).await {
                Ok(Attempt { score, task_id, seconds, cost_usd, .. }) => {
                    let (time, cost) = (report::time(seconds), format::cost(cost_usd, 0));
                    output::note(&format!("{score} (task {task_id}, {time}, cost {cost})"));
                }
                Err(error) => {
                    output::note("stopped");
                    // The first error is the one to report, and the next replay pauses the task if this fails.
                    let _ = self.pause_last_started(&api).await;
                    return Err(error);
                }
            }
        }
        Ok(())
    }
}
