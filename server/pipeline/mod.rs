//! The rules: what an input does to a task. No I/O, no clock and no database: all of that arrives as `Facts`.

mod budget;
mod call;
mod checkpoint;
mod dependency;
mod directive;
mod effect;
mod evidence;
mod flow;
mod lease;
mod naming;
pub mod news;
mod notification;
mod overlap;
mod prompt;
#[cfg(test)]
mod properties;
mod protection;
mod publish;
mod reason;
mod result;
#[cfg(test)]
mod stored;
mod submit;
mod task;
mod templates;
mod watch;
pub mod writeup;

use std::collections::BTreeMap;

pub use call::{Call, ForgeCall};
pub use checkpoint::{Checkpoint, Conversation, Upload};
pub use dependency::{Delivery, Dependency, Edge, Other, Others};
pub use drover::directive::{Directive, Verb};
use drover::{
    limits,
    settings::{Occasion, Settings},
    text, v1,
};
pub use effect::{Effect, Event, JobEnd, JobStart};
use jiff::Timestamp;
pub use lease::Claim;
pub use notification::Notification;
pub use overlap::Rival;
pub use reason::Code;
pub use submit::{Submission, submit};
pub use task::{JobId, Pull, Status, Task, TaskId, Verification, Wait};
pub use templates::check_templates;

/// A task's artefacts by name, less its diff.
pub type Artefacts = BTreeMap<String, String>;

#[derive(Clone, Debug)]
pub enum Input {
    Directive {
        directive: Directive,
        author: String,
    },
    /// A worker has room for the task's next job.
    Claim(Claim),
    Checkpoint {
        job: JobId,
        checkpoint: Checkpoint,
    },
    Result {
        job: JobId,
        result: Box<v1::JobResult>,
    },
    Lost {
        job: JobId,
        why: String,
    },
    Forge(news::News),
    Conversation {
        job: JobId,
        conversation: Conversation,
    },
    /// Something may have happened to a task that this one waits for.
    Others,
    /// The project is below its cap on open pull requests, or may have an allowance to give.
    Room,
    /// The schedule that submitted the task is due again.
    Due {
        schedule: String,
    },
    /// The outbox has given up on a notification.
    NotificationFailed {
        occasion: Occasion,
        why: String,
    },
    /// Retention has ended for the checkpoint of a task that ended at this time.
    Retire {
        end_time: Timestamp,
    },
}

/// All that the rules may know beyond the task itself.
#[derive(Clone, Copy)]
pub struct Facts<'a> {
    pub now: Timestamp,
    pub repo: &'a str,
    pub settings: &'a Settings,
    pub body: &'a str,
    pub artefacts: &'a Artefacts,
    pub project: ProjectFacts,
    /// Another live task has this task's issue. Only filled in for a task that has ended.
    pub issue_is_taken: bool,
    /// Only filled in for a new task, for `Input::Others`, and with `rivals`.
    pub others: &'a Others,
    /// The tasks that hold any of `Task::files_to_hold`. Only filled in for a claim.
    pub rivals: &'a [Rival],
}

#[derive(Clone, Copy, Debug, Default)]
pub struct ProjectFacts {
    pub paused: bool,
    /// Since midnight UTC. Only filled in when the project has a cap.
    pub day_usd: f64,
    pub month_usd: f64,
    /// The allowances of its live jobs. Only filled in for a claim and for `Input::Room`.
    pub reserved_usd: f64,
    /// Tasks that have an open pull request, or are on their way to one. Only filled in when there is a cap.
    pub open_pulls: u32,
    /// Only filled in when there is a cap.
    pub running_jobs: u32,
    /// Those of them on the worker that claims.
    pub jobs_on_worker: u32,
}

/// What to commit, in one transaction.
#[derive(Debug)]
pub struct Decision {
    pub task: Task,
    pub events: Vec<Event>,
    pub effects: Vec<Effect>,
}

/// Why an input changed nothing.
#[derive(Clone, Debug, PartialEq, serde::Deserialize, serde::Serialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Refusal {
    #[error("{0}")]
    NotAllowed(String),
    #[error("what was read is not what awaits approval now; see `drover show`, read it again, then approve")]
    ApprovalStale,
    #[error("the task holds too many replies that no agent has had yet; wait for its next job")]
    TooManyReplies,
    #[error("the dependencies form a cycle: {0}; take one of them out")]
    Cycle(String),
    #[error("the job is no longer live")]
    Superseded,
    #[error("the task awaits no such job")]
    NotClaimable,
    #[error("the task knew that already")]
    NothingNew,
}

pub fn decide(task: &Task, input: &Input, facts: Facts) -> Result<Decision, Refusal> {
    let mut step = Step::new(task.clone(), facts);
    match input {
        Input::Directive { directive, author } => step.direct(directive, author)?,
        Input::Claim(claim) => step.claim(claim)?,
        Input::Checkpoint { job, checkpoint } => step.keep_checkpoint(*job, checkpoint)?,
        Input::Result { job, result } => step.take_result(*job, result)?,
        Input::Lost { job, why } => step.lose(*job, why)?,
        Input::Conversation { job, conversation } => step.keep_conversation(*job, conversation)?,
        Input::Retire { end_time } => step.retire(*end_time)?,
        Input::Forge(news) => step.hear(news)?,
        Input::Others => step.look_at_others()?,
        Input::Room if task.status == Status::Waiting(Wait::Room) => step.enqueue(),
        Input::Room if task.status == Status::Waiting(Wait::Allowance) && step.has_allowance() => step.enqueue(),
        Input::Room => return Err(Refusal::NothingNew),
        Input::Due { schedule } => step.give_way(schedule)?,
        Input::NotificationFailed { occasion, why } => step.note_failed_notification(*occasion, why),
    }
    step.update_status_comment(Some(task));
    step.update_ties(task);
    step.notify(Some(task));
    Ok(step.finish())
}

/// A decision in the making. Each file of this folder adds the rules of one topic to it.
struct Step<'a> {
    task: Task,
    facts: Facts<'a>,
    events: Vec<Event>,
    effects: Vec<Effect>,
}

impl<'a> Step<'a> {
    fn new(task: Task, facts: Facts<'a>) -> Self {
        Self { task, facts, events: Vec::new(), effects: Vec::new() }
    }

    fn finish(mut self) -> Decision {
        self.task.update_time = self.facts.now;
        Decision { task: self.task, events: self.events, effects: self.effects }
    }

    fn record(&mut self, kind: &'static str, message: impl Into<String>) -> &mut Event {
        self.task.last_event += 1;
        self.events.push_mut(Event {
            sequence: self.task.last_event,
            kind,
            message: message.into(),
            author: String::new(),
            round: self.task.round,
            phase: self.task.phase().name.clone(),
            job: 0,
            details: BTreeMap::new(),
        })
    }

    fn call_forge(&mut self, call: ForgeCall) {
        self.effects.push(Effect::Call { round: self.task.round, call: Call::Forge(call) });
    }

    /// Asks for an edit if what the comment shows has changed since `before`.
    fn update_status_comment(&mut self, before: Option<&Task>) {
        let news = |task: &Task| {
            let code = task.reason().map(|reason| reason.code);
            (task.round, code, task.has_ended(), task.work.watch.why_unmerged())
        };
        let progress = |task: &Task| (task.current, task.work.watch.ci, task.awaits());
        let is_urgent = before.map(news) != Some(news(&self.task));
        let has_thread = self.task.status_thread().is_some() && self.facts.settings.forge.is_some();
        if has_thread && (is_urgent || before.map(progress) != Some(progress(&self.task))) {
            self.call_forge(ForgeCall::Status { is_urgent });
        }
    }

    /// Tells the store what other tasks need to know of this one, if that has changed since `before`.
    fn update_ties(&mut self, before: &Task) {
        let awaits = self.task.awaits();
        if awaits != before.awaits() {
            // A poll finds only what changes, and an issue may have been closed while no round waited for it.
            let is_new = |dependency: &&Dependency| !before.work.awaited.contains(dependency);
            for thread in awaits.iter().filter(is_new).filter_map(|dependency| dependency.issue()) {
                self.call_forge(ForgeCall::Look { thread });
            }
            self.effects.push(Effect::Await(awaits));
        }
        if self.task.work.held_plan.is_empty() && !before.work.held_plan.is_empty() {
            self.effects.push(Effect::HoldFiles(Vec::new()));
        }
    }

    fn put_artefact(&mut self, name: &str, content: String) {
        self.task.artefacts.insert(name.to_owned());
        self.effects.push(Effect::PutArtefact { name: name.to_owned(), content });
    }

    fn remove_artefacts(&mut self, is_stale: impl Fn(&str) -> bool) {
        let stale = self.task.artefacts.extract_if(.., |name| is_stale(name));
        self.effects.extend(stale.map(Effect::RemoveArtefact));
    }
}

/// Words from a worker or a forge, fit for an event or a reason.
fn tidy(message: &str) -> String {
    text::printable(&text::cut(message.trim(), limits::MESSAGE)).into_owned()
}
