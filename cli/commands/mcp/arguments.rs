//! The arguments of each MCP tool. Their doc comments become the descriptions that an assistant reads.

use drover::{directive::Verb, v1};
use schemars::JsonSchema;
use serde::Deserialize;

/// A task's id, like "12".
#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a task's id, like \"12\"")]
#[schemars(inline)]
pub enum Id {
    Text(String),
    Number(u64),
}

impl From<Id> for String {
    fn from(id: Id) -> Self {
        match id {
            Id::Text(text) => text,
            Id::Number(number) => number.to_string(),
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OneTask {
    pub id: Id,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Submit {
    /// A name from list_projects.
    pub project: String,
    /// One line that says what to do.
    pub title: String,
    /// The full description. The coding agent sees nothing of this conversation, so say all that it needs.
    pub body: String,
    /// The address or the key of an open issue, in place of title and body.
    pub issue_url: String,
    /// A plan in Markdown. The task then starts at implement.
    pub plan: String,
    /// Only implement, verify and deliver.
    pub quick: bool,
    /// How many candidates implement the plan, up to 8, at that many times the cost. 0 means as the project says.
    pub race: u32,
    /// The branch to start from, in place of the project's.
    pub base: String,
    /// From -100 to 100. Higher runs sooner.
    pub priority: i32,
    /// Tasks that must be complete before this one starts.
    pub after: Vec<Id>,
    /// Makes the call safe to repeat: the same key gets the first task.
    pub key: Option<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct List {
    /// Only this project's tasks.
    pub project: String,
    /// Only this campaign's tasks.
    pub campaign: String,
    /// Only tasks in one of these states.
    pub states: Vec<State>,
    /// Only tasks that are blocked or paused, or await approval or their merge.
    pub needs_person: bool,
    /// The nextPageToken of the previous response.
    pub page_token: String,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub enum State {
    Queued = v1::TaskState::Queued as isize,
    Running = v1::TaskState::Running as isize,
    Waiting = v1::TaskState::Waiting as isize,
    Blocked = v1::TaskState::Blocked as isize,
    Paused = v1::TaskState::Paused as isize,
    Complete = v1::TaskState::Complete as isize,
    Cancelled = v1::TaskState::Cancelled as isize,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Wait {
    pub id: Id,
    /// 30 by default, and 600 at most.
    pub seconds: Option<u32>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Campaigns {
    /// Only the campaigns that have a task in this project.
    pub project: String,
    /// The nextPageToken of the previous response.
    pub page_token: String,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Usage {
    /// Only this project's jobs.
    pub project: String,
    /// A date in UTC such as "2026-04-01", or a time back such as "7d". The start of this month by default.
    pub since: Option<String>,
    /// What each row stands for: "project" (the default), "day", "phase", "agent" or "task".
    pub by: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Prompt {
    pub id: Id,
    /// A phase that runs an agent, such as "implement".
    pub phase: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TaskPage {
    pub id: Id,
    /// The nextPageToken of the previous response.
    #[serde(default)]
    pub page_token: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Artefact {
    pub id: Id,
    /// One of the task's artefacts, such as "plan/plan.md", "review/checks.json" or "change.diff".
    pub name: String,
    /// The byte to begin at, for a long one.
    #[serde(default)]
    pub offset: usize,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Direct {
    pub id: Id,
    /// One of the task's allowedDirectives.
    pub directive: Verb,
    /// What the coding agent should know. Reply needs it. For pause and cancel: why, for the task's history. For pick:
    /// the number of the race's candidate.
    #[serde(default)]
    pub text: String,
    /// For reply: stop a running agent, which goes on from its work with the text.
    #[serde(default)]
    pub now: bool,
    /// For approve: the approvalDigest of the task as it was read, so that nothing newer is approved.
    #[serde(default)]
    pub approval_digest: String,
    /// The decisionDigest of the task as it was read, so that the directive applies to no newer plan or question.
    #[serde(default)]
    pub decision_digest: String,
}
