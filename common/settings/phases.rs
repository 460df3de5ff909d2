//! The kinds of phase, and what a project may say about each.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{AgentSettings, Check, Settings, Span};

pub const BUILT_IN_PHASES: [&str; 6] = ["refine", "plan", "implement", "verify", "review", "deliver"];
pub const QUICK_PHASES: [&str; 3] = ["implement", "verify", "deliver"];
/// The phases in which a race is decided. They are in no pipeline's list, and run only when a race needs them.
pub const RACE_TESTS: &str = "race-tests";
pub const RACE_JUDGE: &str = "race-judge";

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields)]
pub struct PhaseSettings {
    pub agent: Option<AgentSettings>,
    pub model: Option<String>,
    pub prompt: Option<String>,
    pub prompt_only: bool,
    pub timeout: Option<Span>,
    pub running_jobs: Option<u32>,
    pub commands: Vec<Check>,
    pub edits: bool,
}

/// What a phase does. A project's own phases get their kind from their settings and their position in the list.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum PhaseKind {
    Refine,
    Plan,
    /// A project's own read-only agent before implement, which hands on Markdown.
    Notes,
    Implement,
    /// A project's own agent after implement, whose changes are committed.
    Edit,
    /// Verify, or a project's own commands.
    Checks,
    /// Review, or a project's own read-only agent after implement.
    Review,
    Deliver,
    /// Runs each candidate of a race against the others' new tests.
    RaceTests,
    /// The agent that chooses between the candidates that are level.
    RaceJudge,
}

impl PhaseKind {
    pub fn runs_agent(self) -> bool {
        !matches!(self, Self::Checks | Self::Deliver | Self::RaceTests)
    }

    pub fn commits(self) -> bool {
        matches!(self, Self::Implement | Self::Edit)
    }

    pub fn plans(self) -> bool {
        matches!(self, Self::Refine | Self::Plan | Self::Notes)
    }

    /// Stages never go down along a pipeline, so that nothing changes a commit after it was checked.
    pub(super) fn stage(self) -> u8 {
        match self {
            Self::Refine | Self::Plan | Self::Notes => 0,
            Self::Implement => 1,
            Self::Edit => 2,
            Self::Checks | Self::Review | Self::RaceTests | Self::RaceJudge => 3,
            Self::Deliver => 4,
        }
    }
}

impl Settings {
    pub fn phase_kind(&self, name: &str) -> PhaseKind {
        let own = self.phase.get(name);
        let place = |name: &str| self.phases.iter().position(|phase| phase == name).unwrap_or(usize::MAX);
        match name {
            "refine" => PhaseKind::Refine,
            "plan" => PhaseKind::Plan,
            "implement" => PhaseKind::Implement,
            "verify" => PhaseKind::Checks,
            "review" => PhaseKind::Review,
            "deliver" => PhaseKind::Deliver,
            RACE_TESTS if place(name) == usize::MAX => PhaseKind::RaceTests,
            RACE_JUDGE if place(name) == usize::MAX => PhaseKind::RaceJudge,
            _ if own.is_some_and(|own| !own.commands.is_empty()) => PhaseKind::Checks,
            _ if own.is_some_and(|own| own.edits) => PhaseKind::Edit,
            _ if place(name) < place("implement") => PhaseKind::Notes,
            _ => PhaseKind::Review,
        }
    }

    pub fn checks_for(&self, phase: &str) -> &[Check] {
        match phase {
            "verify" => &self.checks,
            _ => self.phase.get(phase).map_or(&[], |own| &own.commands),
        }
    }

    /// The commands of every check phase in the pipeline.
    pub fn checks_in_pipeline(&self) -> impl Iterator<Item = &Check> {
        self.phases.iter().flat_map(|phase| self.checks_for(phase))
    }

    /// Whether tasks change code that no check runs on.
    pub fn is_unchecked(&self) -> bool {
        self.phases.iter().any(|phase| self.phase_kind(phase).commits()) && self.checks_in_pipeline().next().is_none()
    }

    /// Whether the phase's agent gets the project's prompt and nothing else.
    pub fn is_prompt_only(&self, phase: &str) -> bool {
        self.phase.get(phase).is_some_and(|own| own.prompt_only)
    }

    pub fn timeout_for(&self, phase: &str) -> Duration {
        self.phase.get(phase).and_then(|own| own.timeout).unwrap_or(self.limits.phase_timeout).0
    }
}
