//! A task's state. It is stored as JSON: read `stored` before changing a field.

use std::collections::{BTreeMap, BTreeSet};

use drover::{
    settings::PhaseKind,
    v1::{PhaseState, TaskState},
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Block, Candidacy, Cause, Checkpoint, CommitId, Conversation, Dependency, EarlierRound, ForgeCall, Issue,
    IssueStage, JobId, Places, Pull, QueueEntry, Repository, RoundState, TaskId, Thread, Verification, is_default,
    stored::Version,
};

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Task {
    pub version: Version,
    #[serde(skip)]
    pub id: TaskId,
    pub project: String,
    pub title: String,
    pub author: String,
    #[serde(skip_serializing_if = "is_default")]
    pub request_id: String,
    #[serde(skip_serializing_if = "is_default")]
    pub issue: Option<Issue>,
    #[serde(skip_serializing_if = "is_default")]
    pub campaign: String,
    #[serde(skip_serializing_if = "is_default")]
    pub after: Vec<Dependency>,
    #[serde(skip_serializing_if = "is_default")]
    pub priority: i32,
    #[serde(skip_serializing_if = "is_default")]
    pub options: Options,
    /// Present if the task is a candidate in another task's race.
    #[serde(skip_serializing_if = "is_default")]
    pub candidacy: Option<Candidacy>,
    /// Some round of the task has had a race, so its candidates are locked and decided on together with it.
    #[serde(skip_serializing_if = "is_default")]
    pub has_candidates: bool,
    pub create_time: Timestamp,
    pub update_time: Timestamp,
    #[serde(skip_serializing_if = "is_default")]
    pub end_time: Option<Timestamp>,

    pub round: i32,
    pub round_time: Timestamp,
    #[serde(skip_serializing_if = "is_default")]
    pub replan_attempt: i32,
    /// How many jobs there had been at the last replan. Workers whose last job is among them hold a stale plan.
    #[serde(skip_serializing_if = "is_default")]
    pub jobs_at_replan: i32,
    /// Never empty.
    pub phases: Vec<Phase>,
    pub current: usize,
    pub status: Status,
    /// A flag beside `status`, so that resuming restores whatever the task was doing.
    #[serde(skip_serializing_if = "is_default")]
    pub paused: bool,
    pub work: RoundState,
    #[serde(skip_serializing_if = "is_default")]
    pub earlier_rounds: Vec<EarlierRound>,
    #[serde(skip_serializing_if = "is_default")]
    pub revoked_job: Option<RevokedJob>,
    /// The pull request of the current round.
    #[serde(skip_serializing_if = "is_default")]
    pub pull: Option<Pull>,
    /// Calls that the outbox gave up on, and that are made again before the next pull request is opened.
    #[serde(skip_serializing_if = "is_default")]
    pub failed_calls: Vec<ForgeCall>,

    pub artefacts: BTreeSet<String>,
    /// The addresses of the attachments that were fetched.
    #[serde(skip_serializing_if = "is_default")]
    pub attachment_sources: BTreeSet<String>,
    /// The name of each attachment that could not be had and the cause, by its address.
    #[serde(skip_serializing_if = "is_default")]
    pub missing_attachments: BTreeMap<String, String>,
    /// The plan came with the task, and no agent has made another.
    #[serde(skip_serializing_if = "is_default")]
    pub plan_given: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub plan_digest: String,
    #[serde(skip_serializing_if = "is_default")]
    pub open_questions: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub replies: Vec<Reply>,
    /// The number of the newest reply that a job has acted on.
    #[serde(skip_serializing_if = "is_default")]
    pub replies_handled: u32,

    pub counts: Counts,
    #[serde(skip_serializing_if = "is_default")]
    pub spend: Spend,
    pub jobs: i32,
    pub worker: String,
    pub last_event: i32,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    pub quick: bool,
    pub base: String,
    pub model: String,
    /// How many candidates race, or 0 for as many as the settings say.
    #[serde(skip_serializing_if = "is_default")]
    pub race: u32,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Phase {
    pub name: String,
    pub kind: PhaseKind,
    /// The phase's artefacts were kept from an earlier round, so its job runs no agent.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reuse: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub skipped: bool,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Status {
    Queued {
        not_before: Timestamp,
    },
    Running(LiveJob),
    /// The task has no job of its own while its candidates work.
    Racing,
    /// The outbox is opening or updating the pull request.
    Opening,
    Waiting(Wait),
    Blocked(Block),
    Complete,
    #[default]
    Cancelled,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Wait {
    Approval,
    Merge,
    /// The task waits for the project to have fewer open pull requests.
    PullCapacity,
    /// The task waits for running jobs to release what they have reserved of the project's cap on spend.
    Allowance,
    Dependencies,
    /// The task waits for other tasks whose plans change the same files.
    Overlap,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub struct LiveJob {
    pub id: JobId,
    pub phase: String,
    pub runs_agent: bool,
    /// The number of the newest reply in the job's prompt.
    pub replies_given: u32,
    /// The job was asked to checkpoint and stop.
    pub stopping: bool,
    /// The task has returned to an earlier phase since the job began, so only the job's checkpoint and spend count.
    pub overtaken: bool,
    /// The highest sequence number among the uploads that were kept.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_upload: u64,
}

/// A job that was revoked while its agent wrote files. It may still upload them once, for people to check out.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub struct RevokedJob {
    pub id: JobId,
    pub round: i32,
    pub time: Timestamp,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Reply {
    pub number: u32,
    pub author: String,
    pub text: String,
    /// The open questions that the reply answers.
    pub questions: Vec<String>,
}

/// The counters that bound a task's tries, revisions and jobs, so that no loop runs for ever.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Counts {
    /// Failures of the current phase.
    #[serde(skip_serializing_if = "is_default")]
    pub tries: u32,
    /// Failures and transient faults of the current phase, which the backoff grows with.
    #[serde(skip_serializing_if = "is_default")]
    pub backoffs: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub revisions: BTreeMap<Cause, u32>,
    /// Jobs since a person's last directive.
    pub jobs: u32,
    /// When the first of an unbroken run of unsuccessful jobs ended.
    #[serde(skip_serializing_if = "is_default")]
    pub stuck_since: Option<Timestamp>,
    /// What the current phase's last failure said, for the next try's prompt.
    #[serde(skip_serializing_if = "is_default")]
    pub failure: String,
    /// The current phase's last job was cut short, and may have left work.
    #[serde(skip_serializing_if = "is_default")]
    pub interrupted: bool,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Spend {
    pub cost_usd: Option<f64>,
    pub jobs_without_cost: i32,
    /// The input and output tokens of the jobs that reported no cost.
    #[serde(skip_serializing_if = "is_default")]
    pub tokens_without_cost: i64,
    /// Agent jobs that ended without their worker, whose usage may yet arrive.
    #[serde(skip_serializing_if = "is_default")]
    pub unsettled: Vec<JobId>,
    /// The caps that a warning was given for.
    #[serde(skip_serializing_if = "is_default")]
    pub warned: BTreeSet<String>,
}

impl Task {
    pub fn phase(&self) -> &Phase {
        let deciding = self.work.race.as_ref().and_then(|race| race.deciding_phase.as_ref());
        deciding.unwrap_or(&self.phases[self.current])
    }

    pub fn position(&self, kind: PhaseKind) -> Option<usize> {
        self.phases.iter().position(|phase| phase.kind == kind)
    }

    pub fn state(&self) -> TaskState {
        match self.status {
            Status::Complete => TaskState::Complete,
            Status::Cancelled => TaskState::Cancelled,
            _ if self.paused => TaskState::Paused,
            Status::Queued { .. } => TaskState::Queued,
            Status::Running(_) | Status::Racing | Status::Opening => TaskState::Running,
            Status::Waiting(_) => TaskState::Waiting,
            Status::Blocked(_) => TaskState::Blocked,
        }
    }

    pub fn phase_state(&self, position: usize) -> PhaseState {
        let phase = &self.phases[position];
        match &self.status {
            Status::Running(job) if job.phase == phase.name => PhaseState::Running,
            _ if phase.skipped => PhaseState::Skipped,
            _ if position < self.current => PhaseState::Complete,
            _ if position > self.current => PhaseState::Pending,
            Status::Complete | Status::Waiting(Wait::Approval | Wait::Merge) => PhaseState::Complete,
            Status::Opening => PhaseState::Running,
            Status::Running(_) if self.undecided_race().is_some() => PhaseState::Running,
            Status::Racing if self.has_running_candidate() => PhaseState::Running,
            Status::Blocked(_) => PhaseState::Blocked,
            _ => PhaseState::Pending,
        }
    }

    pub fn verification(&self) -> Verification {
        self.position(PhaseKind::Checks).map_or(Verification::Unverified, |_| self.work.verification)
    }

    /// Where the status comment goes: on the issue, or failing that on the pull request.
    pub fn status_thread(&self) -> Option<Thread> {
        self.issue.as_ref().map(|issue| issue.key.into()).or(self.pull.as_ref().map(|pull| pull.number.into()))
    }

    /// The place of the task's pull request or issue, if that is not among `places`, and the place that replaced it.
    pub fn place_outside<'a>(&'a self, places: &'a Places) -> Option<(&'a Repository, &'a Repository)> {
        let pull = self.pull.as_ref().map(|pull| (&pull.repository, &places.pulls));
        let issue = self.issue.as_ref().map(|issue| (&issue.repository, &places.issues));
        pull.into_iter().chain(issue).find(|(own, now)| !own.matches(now))
    }

    pub fn belongs_in(&self, places: &Places) -> bool {
        self.place_outside(places).is_none()
    }

    /// The stage that the task's issue should show. A task that was cancelled leaves its issue as it is.
    pub fn issue_stage(&self) -> Option<IssueStage> {
        match self.status {
            Status::Cancelled => None,
            Status::Complete => self.pull.as_ref().map(|_| IssueStage::Done),
            _ if self.pull.as_ref().is_some_and(|pull| pull.ready_time.is_some()) => Some(IssueStage::InReview),
            _ => Some(IssueStage::Started),
        }
    }

    /// How people refer to a dependency of this task.
    pub fn name_of(&self, dependency: Dependency) -> String {
        let issues = self.issue.as_ref().zip(dependency.issue());
        issues.map_or_else(|| dependency.to_string(), |(own, other)| own.name_of(other))
    }

    /// Whether the round's commit holds `tip` of its base, so that its checks have seen what a merge would give.
    pub fn is_checked_with(&self, tip: &CommitId) -> bool {
        self.work.change.as_ref().is_some_and(|change| change.base_commit == *tip)
    }

    pub fn queue_entry(&self) -> Option<&QueueEntry> {
        self.pull.as_ref()?.queue.as_ref()
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.status, Status::Complete | Status::Cancelled)
    }

    pub fn live_job(&self) -> Option<&LiveJob> {
        match &self.status {
            Status::Running(job) => Some(job),
            _ => None,
        }
    }

    /// The round's newest accepted commit.
    pub fn commit(&self) -> Option<&CommitId> {
        self.work.change.as_ref().map(|change| &change.commit)
    }

    pub fn last_reply(&self) -> u32 {
        self.replies.last().map_or(self.replies_handled, |reply| reply.number)
    }

    pub fn pending_replies(&self) -> u32 {
        self.last_reply() - self.replies_handled
    }

    pub fn revisions(&self, cause: Cause) -> u32 {
        self.counts.revisions.get(&cause).copied().unwrap_or_default()
    }

    pub fn needs_agent(&self) -> bool {
        let work = &self.work;
        self.phase().kind.runs_agent() && !self.phase().reuse && work.hand_back.is_none() && !work.is_catching_up
    }

    /// Whether the job runs an agent whose files are committed.
    pub fn writes_files(&self, job: &LiveJob) -> bool {
        job.runs_agent && self.phases.iter().any(|phase| phase.name == job.phase && phase.kind.commits())
    }

    /// The work that the next job starts from.
    pub fn newest_checkpoint(&self) -> Option<&Checkpoint> {
        self.work.hand_back.as_ref().map(|hand_back| &hand_back.checkpoint).or(self.work.checkpoint.as_ref())
    }

    /// The commit that `newest_checkpoint` holds as finished work.
    pub fn newest_commit(&self) -> Option<&CommitId> {
        self.work.hand_back.as_ref().map(|hand_back| &hand_back.checkpoint.commit).or(self.commit())
    }

    /// The conversation that the current phase's agent goes on in.
    pub fn conversation_to_resume(&self) -> Option<&Conversation> {
        let is_revision = self.work.revises_in_conversation && self.phase().kind == PhaseKind::Implement;
        self.work.conversation.as_ref().or(self.work.last_conversation.as_ref().filter(|_| is_revision))
    }

    /// The conversation that a person who takes over most likely wants: the one in which the files were written.
    pub fn conversation_to_open(&self) -> Option<&Conversation> {
        let live = self.work.conversation.as_ref().filter(|live| live.transcript.size_bytes > 0);
        live.filter(|live| live.is_of_implement).or(self.work.last_conversation.as_ref()).or(live)
    }

    /// The names of the attachments or of the pictures, with their `prefix`.
    pub fn files<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = &'a String> {
        self.artefacts.iter().filter(move |name| name.starts_with(prefix))
    }

    /// Each attachment that could not be had, with the cause.
    pub fn describe_missing_attachments(&self) -> Vec<String> {
        self.missing_attachments.values().cloned().collect()
    }
}
