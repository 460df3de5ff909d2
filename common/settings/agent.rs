//! Which agent runs a phase.

use serde::{Deserialize, Serialize};

use super::Settings;
use crate::v1;

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields)]
pub struct AgentSettings {
    pub kind: Option<AgentKind>,
    pub command: Vec<String>,
    pub output: AgentOutput,
    pub model: Option<String>,
    pub env: Vec<String>,
    pub prices: Option<Prices>,
    pub gateway: Option<bool>,
    pub trust_repository: bool,
    pub hooks: Option<bool>,
    pub mcp: Vec<String>,
    /// The agent that takes over on a worker where this agent's quota is spent.
    pub fallback: Option<Box<AgentSettings>>,
}

/// Another agent or another model for implement. What it leaves out is the phase's.
#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields, expecting = "a table like { model = \"opus\" }")]
pub struct AgentOverride {
    pub agent: Option<AgentSettings>,
    pub model: Option<String>,
}

/// Names one of the settings' overrides.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum AgentChoice {
    /// The entry of `candidates` for the candidate with this number.
    Candidate(u32),
    FreshTry,
}

/// US dollars for a million tokens, for an agent that reports no cost.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(deny_unknown_fields)]
pub struct Prices {
    pub input: f64,
    pub cached_input: Option<f64>,
    pub output: f64,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum AgentKind {
    Claude,
    Codex,
    Acp,
    Command,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum AgentOutput {
    #[default]
    Text,
    Claude,
    Codex,
}

impl AgentSettings {
    /// With no `kind` set, the agent is the given command, or Claude if there is no command either.
    pub fn kind(&self) -> AgentKind {
        self.kind.unwrap_or(if self.command.is_empty() { AgentKind::Claude } else { AgentKind::Command })
    }

    pub fn to_proto(&self) -> v1::Agent {
        let (kind, output) = match (self.kind(), self.output) {
            (AgentKind::Claude, _) => (v1::AgentKind::Claude, v1::AgentOutput::Claude),
            (AgentKind::Codex, _) => (v1::AgentKind::Codex, v1::AgentOutput::Codex),
            (AgentKind::Acp, _) => (v1::AgentKind::Acp, v1::AgentOutput::Text),
            (AgentKind::Command, AgentOutput::Codex) => (v1::AgentKind::Command, v1::AgentOutput::Codex),
            (AgentKind::Command, AgentOutput::Text) => (v1::AgentKind::Command, v1::AgentOutput::Text),
            (AgentKind::Command, AgentOutput::Claude) => (v1::AgentKind::Command, v1::AgentOutput::Claude),
        };
        v1::Agent {
            kind: kind.into(),
            output: output.into(),
            command: self.command.clone(),
            model: self.model.clone().unwrap_or_default(),
            env: self.env.clone(),
            holds_key: self.gateway == Some(false),
            trusts_repository: self.trust_repository,
            skips_hooks: self.hooks == Some(false),
            mcp: self.mcp.clone(),
            prices: self.prices.map(|Prices { input, cached_input, output }| v1::Prices {
                input,
                cached_input: cached_input.unwrap_or(input),
                output,
            }),
        }
    }
}

impl Settings {
    /// The agent for `phase`: the phase's own or else the project's, with the phase's model.
    pub fn agent_for(&self, phase: &str) -> v1::Agent {
        let own = self.phase.get(phase);
        let mut agent = own.and_then(|own| own.agent.as_ref()).unwrap_or(&self.agent).to_proto();
        if let Some(model) = own.and_then(|own| own.model.clone()) {
            agent.model = model;
        }
        agent
    }

    /// Returns `agent` with the override that `choice` names, if the settings have one.
    pub fn overridden(&self, agent: v1::Agent, choice: Option<AgentChoice>) -> v1::Agent {
        let Some(chosen) = self.override_for(choice) else { return agent };
        let agent = chosen.agent.as_ref().map_or(agent, AgentSettings::to_proto);
        v1::Agent { model: chosen.model.clone().unwrap_or(agent.model), ..agent }
    }

    /// The fallback of the chosen agent, or else of the phase's own, or else of the project's.
    pub fn fallback_for(&self, phase: &str, choice: Option<AgentChoice>) -> Option<v1::Agent> {
        let chosen = self.override_for(choice).and_then(|chosen| chosen.agent.as_ref());
        let own = self.phase.get(phase).and_then(|own| own.agent.as_ref());
        let mut agents = [chosen, own, Some(&self.agent)].into_iter().flatten();
        agents.find_map(|agent| agent.fallback.as_deref()).map(AgentSettings::to_proto)
    }

    /// Every override that a task may come to use.
    pub fn overrides(&self) -> impl Iterator<Item = &AgentOverride> {
        self.candidates.iter().chain(&self.fresh_try)
    }

    /// A list that is shorter than the race is gone through again.
    fn override_for(&self, choice: Option<AgentChoice>) -> Option<&AgentOverride> {
        match choice? {
            AgentChoice::Candidate(number) => self.candidates.iter().cycle().nth(number.saturating_sub(1) as usize),
            AgentChoice::FreshTry => self.fresh_try.as_ref(),
        }
    }
}
