//! A race, as its task and its candidates each store it. A candidate is a task of its own, with one live job at most.

use drover::{artefact::Evidence, settings::AgentChoice};
use serde::{Deserialize, Serialize};

use super::{Checkpoint, CommitId, Phase, Task, TaskId, Verification, is_default};

const FRESH_TRY_QUEUE: &str = "fresh";

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Race {
    pub candidates: Vec<RaceCandidate>,
    /// The phase that is deciding between the finished candidates. It runs in place of the task's current phase.
    #[serde(skip_serializing_if = "is_default")]
    pub deciding_phase: Option<Phase>,
    /// A sentence for each comparison that could not be made.
    #[serde(skip_serializing_if = "is_default")]
    pub notes: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub outcome: Option<RaceOutcome>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub struct RaceOutcome {
    /// `None` if a person's own work took the candidates' place.
    pub winner: Option<u32>,
    pub reasons: Vec<String>,
    pub is_by_person: bool,
}

/// What a race's task knows of one candidate.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct RaceCandidate {
    pub number: u32,
    pub task: TaskId,
    pub agent: String,
    pub state: CandidateState,
    pub phase: String,
    #[serde(skip_serializing_if = "is_default")]
    pub failure: String,
    pub cost_usd: Option<f64>,
    pub checkpoint: Option<Checkpoint>,
    pub change: Option<ChangeSize>,
    pub verification: Verification,
    pub evidence: Option<Evidence>,
    pub check_seconds: f64,
    #[serde(skip_serializing_if = "is_default")]
    pub passes_tests_of: Vec<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub fails_tests_of: Vec<u32>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CandidateState {
    #[default]
    Queued,
    Running,
    Finished,
    Failed,
    Stopped,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub struct ChangeSize {
    pub base_commit: CommitId,
    pub commit: CommitId,
    pub files_changed: i32,
    pub insertions: i32,
    pub deletions: i32,
}

/// What makes a task a candidate.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Candidacy {
    /// The task whose race this is.
    pub parent: TaskId,
    pub number: u32,
    /// The name of the parent's issue, for a commit's message.
    pub issue: String,
    /// Whether the parent's round ends with a push.
    pub will_push: bool,
    /// What the candidate may spend in all. `None` if the task has no cap in dollars.
    pub share_usd: Option<f64>,
    pub share_tokens: i64,
    /// The part of the candidate's spend that the parent has added to its own.
    pub charged: Charge,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Charge {
    pub cost_usd: Option<f64>,
    pub jobs_without_cost: i32,
    pub tokens_without_cost: i64,
}

impl Race {
    pub fn candidate(&self, number: u32) -> Option<&RaceCandidate> {
        self.candidates.iter().find(|candidate| candidate.number == number)
    }

    pub fn has_one(&self, state: CandidateState) -> bool {
        self.candidates.iter().any(|candidate| candidate.state == state)
    }
}

impl Task {
    /// The round's race, unless the task has gone on from it.
    pub fn undecided_race(&self) -> Option<&Race> {
        self.work.race.as_ref().filter(|race| race.outcome.is_none())
    }

    /// The race, if its candidates may still work.
    pub fn open_race(&self) -> Option<&Race> {
        self.undecided_race().filter(|race| race.deciding_phase.is_none() && !self.has_ended())
    }

    pub fn has_running_candidate(&self) -> bool {
        self.open_race().is_some_and(|race| race.has_one(CandidateState::Running))
    }

    /// The task that people submitted: a candidate's parent, or else this task.
    pub fn submitted_id(&self) -> TaskId {
        self.candidacy.as_ref().map_or(self.id, |candidacy| candidacy.parent)
    }

    /// The task that stores the artefact. A candidate's attachments stay with its parent.
    pub fn holder_of(&self, artefact: &str) -> TaskId {
        if artefact.starts_with(drover::artefact::ATTACHMENTS) { self.submitted_id() } else { self.id }
    }

    /// The override that applies to the current phase's agent.
    pub fn agent_choice(&self) -> Option<AgentChoice> {
        self.work.agent_choice.filter(|_| self.phase().kind == drover::settings::PhaseKind::Implement)
    }

    /// Names the queue for the task's next job. All jobs of a queue need the same agent, so each override has its own.
    pub fn queue_name(&self) -> String {
        let phase = &self.phase().name;
        match self.agent_choice() {
            None => phase.clone(),
            Some(AgentChoice::Candidate(number)) => format!("{phase}/{number}"),
            Some(AgentChoice::FreshTry) => format!("{phase}/{FRESH_TRY_QUEUE}"),
        }
    }
}

/// Returns the phase and the override that `Task::queue_name` was made from.
pub fn split_queue_name(name: &str) -> (&str, Option<AgentChoice>) {
    match name.split_once('/') {
        None => (name, None),
        Some((phase, FRESH_TRY_QUEUE)) => (phase, Some(AgentChoice::FreshTry)),
        Some((phase, number)) => (phase, number.parse().ok().map(AgentChoice::Candidate)),
    }
}
