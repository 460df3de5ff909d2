//! Two simulated tasks beside the one under test: one that it comes after, and one that plans the same file.

use drover::v1::{self, TaskState};

use crate::server::{model::*, pipeline::ClaimFacts};

pub const EARLIER: TaskId = TaskId(2);
pub const OVERLAPPING: TaskId = TaskId(3);
/// The issues of the task under test and of `EARLIER`.
pub const OWN_ISSUE: IssueKey = IssueKey(11);
pub const EARLIER_ISSUE: IssueKey = IssueKey(12);

#[derive(Default)]
pub struct Neighbours {
    pub others: DependencyStates,
    pub conflicts: Vec<FileConflict>,
    pub is_dependant: bool,
    pub was_overridden: bool,
    pub open_pulls: u32,
    /// The waits and file holds that the task's effects have written to the store.
    pub awaits: Vec<Dependency>,
    pub holds_files: bool,
}

impl Neighbours {
    /// Sets a neighbour's state. A complete task stays complete.
    pub fn set(&mut self, id: TaskId, state: TaskState) {
        if self.state_of(id) == Some(TaskState::Complete) {
            return;
        }
        let holds_files = !state.has_ended();
        let other = TaskSummary {
            id,
            project: String::new(),
            base: "main".into(),
            state,
            delivered_commit: CommitId::new(&format!("work-{id}")),
            holds_files,
        };
        if id == EARLIER {
            self.others.found.insert(Dependency::Issue(EARLIER_ISSUE), other.clone());
        }
        self.others.found.insert(Dependency::Task(id), other);
        if id == OVERLAPPING {
            let is_found = matches!(state, TaskState::Running | TaskState::Complete);
            self.conflicts = Vec::from_iter(is_found.then(|| FileConflict { task: id, path: "work".into() }));
        }
    }

    /// Sets whether `EARLIER` in turn waits for the task under test.
    pub fn set_cycle(&mut self, is_closed: bool) {
        let edge = Edge { task: EARLIER, issue: Some(EARLIER_ISSUE), on: Dependency::Issue(OWN_ISSUE) };
        self.others.edges = Vec::from_iter(is_closed.then_some(edge));
    }

    pub fn claim_facts(&self) -> ClaimFacts {
        let with_state = |it: &FileConflict| (it.clone(), self.others.found[&Dependency::Task(it.task)].clone());
        let conflicts = self.conflicts.iter().map(with_state).collect();
        ClaimFacts { open_pulls: Some(self.open_pulls), conflicts, ..ClaimFacts::default() }
    }

    fn state_of(&self, id: TaskId) -> Option<TaskState> {
        self.others.found.get(&Dependency::Task(id)).map(|other| other.state)
    }

    pub fn hold(&mut self, paths: &[String], before: &Task, after: &Task) {
        self.holds_files = !paths.is_empty();
        let has_its_work = after.work.builds_on.iter().any(|delivery| delivery.task == OVERLAPPING);
        let may = self.conflicts.is_empty() || has_its_work || self.was_overridden || before.work.checkpoint.is_some();
        assert!(may || !self.holds_files, "implementing without the work of a task that changes the same file");
    }

    pub fn check_start(&self, source: &v1::Source, must_hold_files: bool) {
        assert!(self.holds_files || !must_hold_files, "implementing a plan without holding its files");
        if self.is_dependant && !self.was_overridden {
            assert_eq!(self.state_of(EARLIER), Some(TaskState::Complete), "a job before its dependency is complete");
            assert!(source.builds_on.iter().any(|it| it.task_id == EARLIER.to_string()), "a base without its work");
        }
    }

    pub fn check(&self, task: &Task) {
        assert_eq!(self.awaits, task.awaits(), "a wait that the store does not know would never end");
        let has_unmerged_work =
            task.status == Status::Complete && task.pull.is_none() && task.work.delivered_commit.is_some();
        let is_idle = (task.has_ended() && !has_unmerged_work) || task.status == Status::Waiting(Wait::Overlap);
        assert!(!(is_idle && self.holds_files), "it holds others up, though it has ended or waits itself");
    }
}
