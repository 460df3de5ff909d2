//! The server's data types: a task's state, what it refers to, and what can be read from it. Nothing here changes a
//! task or does I/O.

pub mod artefacts;
mod attachment;
mod call;
mod dependency;
mod directives;
mod effect;
mod ids;
mod places;
mod pull;
mod race;
mod ranking;
mod reason;
mod round;
mod running_jobs;
pub mod stored;
mod task;

pub use artefacts::Artefacts;
pub use attachment::Attachment;
pub use call::{Call, ForgeCall, Notification};
pub use dependency::{
    Delivery, Dependency, DependencyStates, Edge, FileConflict, TaskSummary, blocks_overlap, ends_wait,
};
pub use effect::{Decision, Effect, Event, JobEnd, JobStart, Refusal};
pub use ids::{CommitId, IssueKey, JobId, JobRef, PullNumber, TaskId, Thread};
pub use places::{Places, Repository};
pub use pull::{Ci, Issue, IssueStage, MergeBlocker, OwedAnswer, PublishedCommit, Pull, QueueEntry, ReviewThread};
pub use race::{Candidacy, CandidateState, ChangeSize, Charge, Race, RaceCandidate, RaceOutcome, split_queue_name};
pub use ranking::name_candidates;
pub use reason::{Block, Code};
pub use round::{
    Cause, Change, Checkpoint, Conversation, EarlierRound, Feedback, HandBack, HandedBack, Protected, RevisionStart,
    RoundState, Upload, Verification,
};
pub use running_jobs::RunningJobs;
pub use stored::{StoredTask, UnreadableTask};
pub use task::{Counts, LiveJob, Options, Phase, Reply, RevokedJob, Status, Task, Wait};

/// Fields at their default are left out of the JSON, which keeps a row small enough to be stored uncompressed.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
