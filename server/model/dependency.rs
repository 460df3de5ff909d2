//! What a task waits for: the tasks and issues that it comes after, and tasks that plan to change the same files.

use std::collections::BTreeMap;

use drover::v1::TaskState;
use serde::{Deserialize, Serialize};

use super::{Code, CommitId, IssueKey, Task, TaskId};

#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum Dependency {
    #[strum(to_string = "task {0}")]
    Task(TaskId),
    /// An open issue of the same project, which is awaited until it has a task or is closed.
    #[strum(to_string = "#{0}")]
    Issue(IssueKey),
}

impl Dependency {
    pub fn task(self) -> Option<TaskId> {
        if let Self::Task(task) = self { Some(task) } else { None }
    }

    pub fn issue(self) -> Option<IssueKey> {
        if let Self::Issue(key) = self { Some(key) } else { None }
    }
}

/// Another task's delivered work, on which this round builds.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Delivery {
    pub task: TaskId,
    /// `None` if a forge has merged the work into the base.
    pub commit: Option<CommitId>,
    pub base: String,
}

/// The state of a task that another task depends on or overlaps with.
#[derive(Clone, Debug)]
pub struct TaskSummary {
    pub id: TaskId,
    pub project: String,
    pub state: TaskState,
    pub base: String,
    pub delivered_commit: Option<CommitId>,
    pub holds_files: bool,
}

/// One task's wait for another.
#[derive(Clone, Copy, Debug)]
pub struct Edge {
    pub task: TaskId,
    pub issue: Option<IssueKey>,
    pub on: Dependency,
}

/// What is known of the tasks that a task waits for.
#[derive(Clone, Debug, Default)]
pub struct DependencyStates {
    pub found: BTreeMap<Dependency, TaskSummary>,
    /// The waits that could lead back to the task. Only a task with an issue has any: task ids alone form no cycle.
    pub edges: Vec<Edge>,
}

impl Task {
    /// Returns the tasks and issues that this task now waits for.
    pub fn awaits(&self) -> Vec<Dependency> {
        self.with_conflicts(&self.work.awaited)
    }

    /// Like `awaits`, but includes the dependencies that were complete, since they may have been restarted.
    pub fn depends_on(&self) -> Vec<Dependency> {
        self.with_conflicts(&self.after)
    }

    fn with_conflicts(&self, dependencies: &[Dependency]) -> Vec<Dependency> {
        let conflicts = self.work.conflicts.iter().map(|conflict| Dependency::Task(conflict.task));
        dependencies.iter().copied().chain(conflicts).collect()
    }
}

/// Another task that holds a file which this task plans to change.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub struct FileConflict {
    pub task: TaskId,
    /// One of the files or folders that both tasks change. `.` is the whole tree.
    pub path: String,
}

/// Whether a task in this state keeps others from changing the files that it holds. A stopped task does not.
pub fn blocks_overlap(state: TaskState) -> bool {
    !matches!(state, TaskState::Blocked | TaskState::Paused)
}

/// Whether a task that waits for the reason `code` stops waiting for another task, which is in `state`.
pub fn ends_wait(code: Code, state: TaskState, holds_files: bool) -> bool {
    let has_ended = state.has_ended();
    match code {
        Code::AwaitingDependency => has_ended,
        Code::AwaitingOverlap => has_ended || !holds_files || !blocks_overlap(state),
        _ => false,
    }
}
