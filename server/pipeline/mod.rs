//! The rules: what an input does to a task. They do no I/O and read no clock. Each input carries the facts that it
//! needs, and the result is a `Decision` for the engine to commit.

mod account;
mod attachment;
mod budget;
mod catch_up;
mod checkpoint;
mod ci;
mod dependency;
mod directive;
mod evidence;
mod flow;
mod forge_event;
mod fresh_try;
mod hand_back;
mod issue;
mod lease;
mod merge_queue;
mod notification;
mod overlap;
#[cfg(test)]
mod properties;
mod protection;
mod publish;
mod pull;
mod race;
mod request;
mod result;
mod revision;
mod submit;

use std::collections::BTreeMap;

use drover::{
    directive::Directive,
    limits,
    settings::{Occasion, Settings},
    text, v1,
};
pub use forge_event::{CiReport, ForgeEvent, HostQueueReport, NewReview, PullSnapshot};
pub use hand_back::HandBackOffer;
use jiff::Timestamp;
pub use lease::{Claim, ClaimFacts};
pub use submit::{Submission, submit};

use crate::server::model::{
    Artefacts, Attachment, Call, Checkpoint, Conversation, Decision, Dependency, DependencyStates, Effect, Event,
    ForgeCall, JobId, Places, Pull, Refusal, Status, Task, TaskId, Wait,
};

#[derive(Clone, Debug)]
pub enum Input {
    Directive {
        directive: Directive,
        author: String,
        /// Another task that has not ended works on this task's issue.
        issue_is_taken: bool,
    },
    /// A worker has room for the task's next job.
    Claim(Claim, ClaimFacts),
    Checkpoint {
        job: JobId,
        sequence: u64,
        checkpoint: Checkpoint,
    },
    /// The last work of a job that was revoked.
    RevokedCheckpoint {
        job: JobId,
        checkpoint: Checkpoint,
    },
    HandBack(Box<HandBackOffer>),
    /// Files that came with a comment.
    Attach(Vec<Attachment>),
    Conversation {
        job: JobId,
        sequence: u64,
        conversation: Conversation,
    },
    Result {
        job: JobId,
        result: Box<v1::JobResult>,
    },
    Lost {
        job: JobId,
        why: String,
    },
    Forge {
        places: Places,
        event: ForgeEvent,
    },
    /// The outbox has given up on a call to the forge.
    CallFailed {
        round: i32,
        call: ForgeCall,
        why: String,
    },
    /// The present states of the tasks that this one waits for.
    Dependencies(DependencyStates),
    /// One of the task's candidates has changed.
    RaceNews,
    /// The project is below its cap on open pull requests.
    PullCapacity,
    /// The project's running jobs have now reserved this much of its caps on spend.
    Allowance {
        reserved_usd: f64,
    },
    /// The schedule that submitted the task is due again.
    ScheduleDue {
        schedule: String,
    },
    /// The outbox has given up on a notification.
    NotificationFailed {
        occasion: Occasion,
        why: String,
    },
    /// Retention has ended for the checkpoint of a task that ended at this time.
    RetentionEnded {
        end_time: Timestamp,
    },
}

/// What the rules know for every input, besides the task's state.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub now: Timestamp,
    pub git_url: &'a str,
    pub settings: &'a Settings,
    /// The text of the settings, if the project follows the file on its base branch.
    pub followed_settings: Option<&'a str>,
    pub project_is_removed: bool,
    pub body: &'a str,
    pub artefacts: &'a Artefacts,
    pub spend: ProjectSpend,
    /// The candidates of all the task's races, each with its artefacts.
    pub candidates: &'a [(&'a Task, &'a Artefacts)],
}

/// What the project has spent, by the calendar in UTC. A period that has no cap is not counted.
#[derive(Clone, Copy, Debug, Default)]
pub struct ProjectSpend {
    pub day_usd: Option<f64>,
    pub month_usd: Option<f64>,
}

pub fn decide(task: &Task, input: &Input, context: Context) -> Result<Decision, Refusal> {
    let mut step = Transition::new(task.clone(), context);
    match input {
        Input::Directive { directive, author, issue_is_taken } => step.direct(directive, author, *issue_is_taken)?,
        Input::Claim(claim, facts) => step.claim(claim, facts)?,
        Input::Checkpoint { job, sequence, checkpoint } => step.keep_checkpoint(*job, *sequence, checkpoint)?,
        Input::RevokedCheckpoint { job, checkpoint } => step.keep_revoked_checkpoint(*job, checkpoint)?,
        Input::HandBack(offer) => step.hand_back(offer)?,
        Input::Attach(attachments) => step.attach(attachments),
        Input::Conversation { job, sequence, conversation } => step.keep_conversation(*job, *sequence, conversation)?,
        Input::Result { job, result } => step.take_result(*job, result)?,
        Input::Lost { job, why } => step.handle_lost_job(*job, why)?,
        Input::Forge { places, event } => step.take_forge_event(places, event)?,
        Input::CallFailed { round, call, why } => step.take_failed_call(*round, call, why)?,
        Input::Dependencies(states) => step.check_wait(states)?,
        Input::RaceNews => {}
        Input::PullCapacity => step.end_wait(Wait::PullCapacity)?,
        Input::Allowance { reserved_usd } if step.has_allowance(*reserved_usd) => step.end_wait(Wait::Allowance)?,
        Input::Allowance { .. } => return Err(Refusal::NothingNew),
        Input::ScheduleDue { schedule } => step.cancel_if_idle(schedule)?,
        Input::NotificationFailed { occasion, why } => step.note_failed_notification(*occasion, why),
        Input::RetentionEnded { end_time } => step.drop_expired_uploads(*end_time)?,
    }
    step.update_race();
    step.update_merge_queue(task);
    step.update_issue(Some(task));
    step.update_status_comment(Some(task));
    step.update_waits_and_held_files(task);
    step.notify(Some(task));
    Ok(step.finish())
}

/// A decision in the making. Each file of this folder adds the rules of one topic to it.
struct Transition<'a> {
    task: Task,
    context: Context<'a>,
    events: Vec<Event>,
    effects: Vec<Effect>,
    /// The decisions on the task's candidates, which are committed together with this one.
    candidates: Vec<Transition<'a>>,
}

impl<'a> Transition<'a> {
    fn new(task: Task, context: Context<'a>) -> Self {
        let candidates = (context.candidates.iter())
            .map(|&(task, artefacts)| Self::new(task.clone(), Context { artefacts, candidates: &[], ..context }));
        Self { task, context, events: Vec::new(), effects: Vec::new(), candidates: candidates.collect() }
    }

    fn finish(mut self) -> Decision {
        let is_unchanged = |task: &Task| self.context.candidates.iter().any(|(before, _)| *before == task);
        let candidates = self.candidates.into_iter().filter(|it| !is_unchanged(&it.task)).map(Self::finish).collect();
        self.task.update_time = self.context.now;
        Decision { task: self.task, events: self.events, effects: self.effects, candidates }
    }

    fn candidate_mut(&mut self, id: TaskId) -> Option<&mut Self> {
        self.candidates.iter_mut().find(|candidate| candidate.task.id == id)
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

    /// Queues the task, if it waits for `wait`.
    fn end_wait(&mut self, wait: Wait) -> Result<(), Refusal> {
        (self.task.status == Status::Waiting(wait)).then(|| self.enqueue()).ok_or(Refusal::NothingNew)
    }

    fn call_forge(&mut self, call: ForgeCall) {
        self.effects.push(Effect::Call { round: self.task.round, call: Call::Forge(call) });
    }

    /// Queues an edit of the status comment if what it shows has changed since `before`.
    fn update_status_comment(&mut self, before: Option<&Task>) {
        let headline = |task: &Task| {
            let code = task.reason().map(|reason| reason.code);
            (task.round, code, task.has_ended(), task.pull.as_ref().and_then(Pull::why_unmerged))
        };
        let progress = |task: &Task| {
            let pull = task.pull.as_ref().map(|pull| (pull.published.ci, pull.awaited_ci(), pull.queue.is_some()));
            (task.current, task.work.race.is_some(), pull, task.awaits(), task.missing_attachments.len())
        };
        let is_urgent = before.map(headline) != Some(headline(&self.task));
        let has_thread = self.task.status_thread().is_some() && self.context.settings.forge.is_some();
        if has_thread && (is_urgent || before.map(progress) != Some(progress(&self.task))) {
            self.call_forge(ForgeCall::Status { is_urgent });
        }
    }

    /// Stores what the task waits for and releases its files, if either has changed since `before`.
    fn update_waits_and_held_files(&mut self, before: &Task) {
        let awaits = self.task.awaits();
        if awaits != before.awaits() {
            // A poll finds only what changes, and an issue may have been closed while no round waited for it.
            let is_new = |dependency: &&Dependency| !before.work.awaited.contains(dependency);
            for issue in awaits.iter().filter(is_new).filter_map(|dependency| dependency.issue()) {
                self.call_forge(ForgeCall::Refresh { thread: issue.into() });
            }
            self.effects.push(Effect::Await(awaits));
        }
        if self.task.work.held_plan.is_empty() && !before.work.held_plan.is_empty() {
            self.effects.push(Effect::HoldFiles(Vec::new()));
        }
    }

    fn put_artefact(&mut self, name: &str, content: Vec<u8>) {
        self.task.artefacts.insert(name.to_owned());
        self.effects.push(Effect::PutArtefact { name: name.to_owned(), content });
    }

    fn remove_artefacts(&mut self, is_stale: impl Fn(&str) -> bool) {
        let stale = self.task.artefacts.extract_if(.., |name| is_stale(name));
        self.effects.extend(stale.map(Effect::RemoveArtefact));
    }
}

/// Shortens text from a worker or a forge and makes it printable, for use in an event or a reason.
fn clean_text(message: &str) -> String {
    text::printable(&text::cut(message.trim(), limits::MESSAGE)).into_owned()
}
