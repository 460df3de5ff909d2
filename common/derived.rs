//! Values derived from the API's messages, which the server, the worker and the CLI must all compute in the same way.

use sha2::{Digest, Sha256};

use crate::{
    convert::word,
    v1::{Agent, AgentKind, AgentOutput, RunAgent, Task, TaskState, Usage},
};

/// The reasons for waiting that only a person can end.
pub const WAITS_FOR_PERSON: [&str; 2] = ["AWAITING_APPROVAL", "AWAITING_MERGE"];

/// The states that only a person can end.
pub const STOPS_FOR_PERSON: [TaskState; 2] = [TaskState::Blocked, TaskState::Paused];

/// The program that a kind of agent runs unless the project names another.
pub struct UsualProgram {
    pub name: &'static str,
    pub npm_package: &'static str,
}

impl Agent {
    /// Identifies this agent in a cooldown (the API's `Bench`): its kind, and its program if the project names one. A
    /// digest of the arguments tells apart the agents that one launcher, such as `npx`, starts.
    pub fn key(&self) -> String {
        let kind = word(self.kind().as_str_name());
        match &self.command[..] {
            [] => kind,
            [program] => format!("{kind}:{program}"),
            [program, arguments @ ..] => {
                format!("{kind}:{program}#{:.6}", hex::encode(Sha256::digest(arguments.join("\0"))))
            }
        }
    }

    /// What the log's header calls this agent.
    pub fn title(&self) -> &'static str {
        match self.kind() {
            AgentKind::Claude => "Claude",
            AgentKind::Codex => "Codex",
            AgentKind::Acp => "ACP",
            AgentKind::Command | AgentKind::Unspecified => "command",
        }
    }

    /// Whether this agent's jobs can count towards a cap in dollars.
    pub fn may_report_cost(&self) -> bool {
        self.prices.is_some() || self.kind() == AgentKind::Acp || self.output() == AgentOutput::Claude
    }

    /// The program that the project names, or else the kind's usual one.
    pub fn program(&self) -> &str {
        let usual = self.usual_program().map(|usual| usual.name);
        self.command.first().map(String::as_str).or(usual).unwrap_or_default()
    }

    /// Whether this is Gemini CLI, the one ACP program whose login and settings drover knows.
    pub fn is_gemini(&self) -> bool {
        self.kind() == AgentKind::Acp && self.program().rsplit('/').next() == Some("gemini")
    }

    pub fn usual_program(&self) -> Option<UsualProgram> {
        match self.kind() {
            AgentKind::Claude => Some(UsualProgram { name: "claude", npm_package: "@anthropic-ai/claude-code" }),
            AgentKind::Codex => Some(UsualProgram { name: "codex", npm_package: "@openai/codex" }),
            AgentKind::Acp | AgentKind::Command | AgentKind::Unspecified => None,
        }
    }
}

impl RunAgent {
    /// The amount that is reserved against the project's spending caps while the job runs.
    pub fn allowance_usd(&self) -> Option<f64> {
        self.max_cost_usd.filter(|_| self.agent.as_ref().is_some_and(Agent::may_report_cost))
    }
}

impl Usage {
    /// What a job reports if its agent never started, or failed before any model answered it.
    pub const NO_MODEL: Self = Self { cost_usd: Some(0.0), input_tokens: Some(0), output_tokens: Some(0) };
}

impl TaskState {
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Complete | Self::Cancelled)
    }
}

impl Task {
    pub fn reason_code(&self) -> &str {
        self.reason.as_ref().map_or("", |reason| &reason.code)
    }

    /// Whether the work is delivered: the task is complete, or only waits for the merge.
    pub fn is_delivered(&self) -> bool {
        self.state() == TaskState::Complete || self.reason_code() == "AWAITING_MERGE"
    }

    pub fn needs_person(&self) -> bool {
        STOPS_FOR_PERSON.contains(&self.state()) || WAITS_FOR_PERSON.contains(&self.reason_code())
    }

    /// Whether nothing more happens until a person acts. `WaitTask` and a followed log end here.
    pub fn is_settled(&self) -> bool {
        self.needs_person() || self.state().has_ended()
    }
}
