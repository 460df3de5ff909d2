//! Runs one lease to its result. However the job ends, its log is closed and stored before the result is returned.

mod account;
mod agent;
mod artefacts;
mod attachments;
mod base_checks;
mod cancellation;
mod catch_up;
mod check_workspace;
mod checkpoint;
mod checks;
mod clock;
mod commit;
mod conversation;
mod copy;
mod deliveries;
mod evidence;
mod followed_settings;
mod hand_back;
mod hooks;
mod merge;
mod network;
mod preflight;
mod prepared_base;
mod programs;
mod push;
mod repair;
mod rivals;
mod secrets;
mod setup;
mod shell;
mod slot;
mod source;
mod spend;
mod stash;
mod task_workspace;
mod try_base;
mod unsaved;

use std::{
    fs,
    sync::{Arc, Mutex, atomic::AtomicBool},
    time::Duration,
};

pub use cancellation::Cancellation;
use clock::Clock;
use drover::{
    convert, limits, text,
    v1::{Artefact, Committed, JobRef, JobResult, Lease, Outcome, Source, lease::Action},
};
use slot::Slot;
pub use slot::Slots;
use tokio::sync::OnceCell;

use crate::worker::{
    data::{self, DataFolder, TaskFolder},
    failure::{Failure, FailureKind},
    git::{Checkout, Clones, Worktree},
    log::{JobLog, Secrets},
    process,
    sandbox::{Sandbox, gateway::Headroom, network::HostRecord},
    uplink::{Uplink, UplinkError},
    workspace::Bases,
};

/// What all of a worker's jobs share.
pub struct Worker {
    pub data: DataFolder,
    pub clones: Clones,
    pub bases: Bases,
    /// `None` when a command of the CLI runs one job with no server.
    pub uplink: Option<Uplink>,
    pub slots: Slots,
    pub sandbox: Sandbox,
    pub headroom: Headroom,
    pub token: String,
    pub checkpoint_every: Duration,
    /// With fewer free bytes on its disk, the worker takes no job.
    pub min_free_disk: u64,
}

/// A job's result, and the failure behind it, which may start an agent's cooldown.
pub struct Finished {
    pub result: JobResult,
    pub failure: Option<FailureKind>,
}

struct Job<'a> {
    worker: &'a Worker,
    lease: &'a Lease,
    id: JobRef,
    source: Source,
    task: TaskFolder,
    cancellation: Cancellation,
    clock: Clock,
    secrets: Secrets,
    log: Arc<JobLog>,
    hosts: Arc<HostRecord>,
    /// Whether the job has already run setup and checks on the base to learn which hosts the base uses.
    has_probed_base_hosts: AtomicBool,
    /// `None` if the job was cancelled while it waited for a slot.
    slot: Option<Slot<'a>>,
    /// The repository, if it is a person's checkout on this machine.
    checkout: OnceCell<Option<Checkout>>,
    last_base: prepared_base::LastBase,
    /// Whether what commands print stays out of the log.
    hides_output: AtomicBool,
    services: Mutex<hooks::Services>,
}

/// What a job has found out so far. It is reported however the job ends.
#[derive(Default)]
struct Findings {
    result: JobResult,
    /// The log's last line, unless an error follows it.
    footer: Option<String>,
    /// Whether the footer already reports the job's failure.
    footer_reports_failure: bool,
}

impl Worker {
    /// Runs the job. The caller must hold the task's lock in `TaskLocks`.
    pub async fn run(&self, lease: &Lease, cancellation: Cancellation) -> Finished {
        let id = lease.job.clone().unwrap_or_default();
        let source = lease.source.clone().unwrap_or_default();
        let is_sound = text::is_branch(&source.branch) && (source.base.is_empty() || text::is_branch(&source.base));
        let Some(task) = self.data.task(&id.task_id).filter(|_| is_sound) else {
            return Finished::failed(id, "the lease names a task, branch or base that git does not allow");
        };
        let slot = tokio::select! {
            slot = self.slots.take() => match slot {
                Ok(slot) => Some(slot),
                Err(cause) => return Finished::failed(id, &cause.to_string()),
            },
            _ = cancellation.requested() => None,
        };
        let meets_agents_files = matches!(lease.action, Some(Action::RunAgent(_) | Action::TakeHandBack(_)));
        let secrets = self.secrets(
            &source,
            if meets_agents_files { crate::worker::agent::secret_files(&task, &self.sandbox) } else { Vec::new() },
        );
        let log = Arc::new(JobLog::open(&task.meta(text::RUNNER_LOG), &lease.phase, &lease.timezone, secrets.clone()));
        let hosts = Arc::new(HostRecord::new(self.bases.hosts_file(&source.project), log.clone()));
        let (clock, (checkout, last_base, hides_output, services, has_probed_base_hosts)) =
            (Clock::start(limit(lease.timeout)), Default::default());
        let job = Job {
            worker: self,
            lease,
            id,
            source,
            task,
            cancellation,
            clock,
            secrets,
            log,
            hosts,
            has_probed_base_hosts,
            slot,
            checkout,
            last_base,
            hides_output,
            services,
        };
        tokio::join!(job.run(), job.ship_log()).0
    }
}

impl Finished {
    pub fn failed(job: JobRef, message: &str) -> Self {
        let outcome = Outcome::Failed.into();
        let result = JobResult { job: Some(job), outcome, message: message.to_owned(), ..JobResult::default() };
        Self { result, failure: Some(FailureKind::Failed) }
    }
}

/// Builds the runtime for jobs. Their futures nest deeply, and an unoptimised build needs more than tokio's 2 MiB of
/// stack.
pub fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_multi_thread().enable_all().thread_stack_size(16 << 20).build()
}

/// Removes an ended task's worktree. The caller must hold the task's lock in `TaskLocks`.
pub async fn release(task: &TaskFolder) {
    if task.state.exists() {
        let _ = process::wait_until_dead(&task.process_lock()).await;
    }
    if let Err(cause) = Worktree::release(task).await {
        tracing::warn!(task = task.id, %cause, "cannot remove the task's worktree");
    }
}

/// Empties a replanned task's artefact folders. The caller must hold the task's lock in `TaskLocks`.
pub fn clear_artefacts(task: &TaskFolder) {
    if task.root.exists()
        && let Err(cause) = artefacts::replace(&task.root, &[])
    {
        tracing::warn!(task = task.id, %cause, "cannot clear the task's artefacts");
    }
}

/// An absent or zero duration is no limit.
fn limit(duration: Option<prost_types::Duration>) -> Option<Duration> {
    duration.map(convert::from_duration).filter(|duration| !duration.is_zero())
}

impl Job<'_> {
    async fn run(&self) -> Finished {
        self.log.write(&self.header());
        let mut findings = Findings::default();
        findings.result.base.clone_from(&self.source.base);
        let failure = self.act_and_repair(&mut findings).await.err();
        spend::note_unstarted_agent(self.lease, &mut findings.result);
        self.run_after().await;
        Worktree::note_idle(&self.task);
        self.conclude(findings, failure)
    }

    fn header(&self) -> String {
        match &self.lease.action {
            Some(Action::RunAgent(run)) => {
                format!("Starting {} invocation", run.agent.clone().unwrap_or_default().title())
            }
            Some(Action::RunChecks(_)) => "Starting checks".to_owned(),
            Some(Action::TestRivals(_)) => "Running the candidates against each other's new tests".to_owned(),
            Some(Action::Push(_)) => format!("Starting push to {}", self.source.branch),
            Some(Action::TryBase(_)) => "Trying the settings on the base".to_owned(),
            Some(Action::TakeHandBack(_)) => "Examining the work that was handed back".to_owned(),
            Some(Action::MergeBase(_)) => format!("Starting a merge of origin/{}, with no agent", self.source.base),
            Some(Action::Reuse(line)) => line.clone(),
            None => "Starting".to_owned(),
        }
    }

    async fn act(&self, findings: &mut Findings) -> Result<(), Failure> {
        if !self.worker.sandbox.method.is_on() && self.lease.sandbox.as_ref().is_some_and(|sandbox| sandbox.require) {
            return Err(FailureKind::Transient.because("the project requires a sandbox, and this worker has none"));
        }
        fs::create_dir_all(&self.task.state)?;
        // A job that restarts after a repair must stop its own services first, or it would wait for them below.
        self.run_after().await;
        self.unless_interrupted(process::wait_until_dead(&self.task.process_lock())).await?;
        data::remove(&self.task.agent_folder())?;
        artefacts::replace(&self.task.root, &self.lease.inputs)?;
        self.warn_of_withheld("env.setup", &self.lease.setup_env);
        self.warn_of_withheld("env.checks", &self.lease.checks_env);
        match &self.lease.action {
            Some(Action::RunAgent(run)) => self.run_agent(run, findings).await,
            Some(Action::RunChecks(run)) => self.run_checks(run, findings).await,
            Some(Action::TestRivals(request)) => self.test_rivals(request, findings).await,
            Some(Action::Push(_)) => self.push(findings).await,
            Some(Action::TryBase(_)) => self.try_base(findings).await,
            Some(Action::TakeHandBack(request)) => self.take_hand_back(request, findings).await,
            Some(Action::MergeBase(request)) => self.catch_up(request, findings).await,
            Some(Action::Reuse(_)) => {
                findings.result.commit.clone_from(&self.source.commit);
                findings.footer = Some("Completed without an agent".to_owned());
                self.collect_artefacts(findings)
            }
            None => Err(FailureKind::WorkerUnfit.because("this worker does not know the lease's action; upgrade it")),
        }
    }

    /// Writes `report` as the lease's only output artefact, and adds it to the result.
    fn report(&self, report: &impl serde::Serialize, findings: &mut Findings) -> Result<(), Failure> {
        if let Some(name) = self.lease.outputs.first() {
            let json = serde_json::to_string_pretty(report).map_err(std::io::Error::other)? + "\n";
            let artefact = Artefact { name: name.clone(), content: self.secrets.masker().bytes(json.as_bytes()) };
            artefacts::write(&self.task.root, &artefact)?;
            findings.result.artefacts.push(artefact);
        }
        Ok(())
    }

    /// Makes `committed` the job's commit.
    fn report_commit(&self, mut committed: Committed, findings: &mut Findings) {
        committed.diff = self.secrets.masker().bytes(&committed.diff);
        committed.revision_diff = self.secrets.masker().bytes(&committed.revision_diff);
        findings.result.commit.clone_from(&committed.commit);
        findings.result.committed = Some(committed);
    }

    fn collect_artefacts(&self, findings: &mut Findings) -> Result<(), Failure> {
        findings.result.artefacts = artefacts::collect(&self.task.root, &self.lease.outputs, &self.secrets.masker())?;
        Ok(())
    }

    fn conclude(&self, findings: Findings, failure: Option<Failure>) -> Finished {
        let Findings { mut result, footer, footer_reports_failure } = findings;
        result.job = Some(self.id.clone());
        result.last_words = self.sanitise_message(&result.last_words);
        // A program can put a secret into the name that it looks up.
        result.refused_hosts =
            self.hosts.refused().iter().map(|host| self.sanitise_message(&host.to_string())).collect();
        result.learned_hosts = self.hosts.learned().iter().map(ToString::to_string).collect();
        result.set_outcome(failure.as_ref().map_or(Outcome::Succeeded, |failure| failure.kind.outcome()));
        let mut last_lines = Vec::from_iter(footer);
        if let Some(failure) = &failure {
            result.message = self.sanitise_message(&failure.message);
            result.commit.clear();
            if let FailureKind::Refused(refusal) = failure.kind {
                result.set_refusal(refusal);
            }
            if !footer_reports_failure {
                // One line, so that the log's last line is always a footer or an error.
                last_lines.push(format!("Error: {}", result.message.replace('\n', " | ")));
            }
        }
        self.log.end(&last_lines.join("\n"));
        Finished { result, failure: failure.map(|failure| failure.kind) }
    }

    fn sanitise_message(&self, words: &str) -> String {
        // The marker that replaces the cut text must fit within the limit too.
        text::cut(&self.secrets.masker().text(&text::printable(words.trim())), limits::MESSAGE - 64).into_owned()
    }

    fn uplink(&self) -> Result<&Uplink, UplinkError> {
        self.worker.uplink.as_ref().ok_or_else(|| UplinkError::Refused("this job has no server".to_owned()))
    }

    async fn ship_log(&self) {
        let Ok(uplink) = self.uplink() else { return self.log.print().await };
        let shipped = tokio::select! {
            shipped = self.log.ship(uplink, &self.id) => shipped,
            () = self.cancellation.revoked() => return,
        };
        match shipped {
            Ok(()) => {}
            Err(UplinkError::Superseded) => self.cancellation.revoke(),
            Err(cause) => tracing::warn!(%cause, "the server lacks the end of this job's log"),
        }
    }

    /// Resolves when the job is cancelled or out of time.
    async fn interrupted(&self) -> Failure {
        tokio::select! {
            biased;
            failure = self.cancellation.requested() => failure,
            failure = self.clock.timeout() => failure,
        }
    }

    /// Runs `work` until the job is cancelled or out of time. `work` must be safe to drop unfinished.
    async fn unless_interrupted<T, E: Into<Failure>>(
        &self,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<T, Failure> {
        tokio::select! {
            biased;
            failure = self.interrupted() => Err(failure),
            done = work => done.map_err(Into::into),
        }
    }

    /// Fails if the job is already cancelled or out of time, so that no program is started only to be killed.
    async fn ensure_not_interrupted(&self) -> Result<(), Failure> {
        self.unless_interrupted(std::future::ready(Ok::<(), Failure>(()))).await
    }
}

/// The first few of `paths`, for a message.
fn short_list(paths: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    const SHOWN: usize = 50;
    let mut paths = paths.into_iter();
    let shown = paths.by_ref().take(SHOWN).map(|path| path.as_ref().to_owned()).collect::<Vec<_>>().join(", ");
    match paths.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
