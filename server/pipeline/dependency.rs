//! Tasks that come after others. One waits until those are complete, and then starts from their work.

use std::collections::{BTreeMap, VecDeque, btree_map::Entry};

use drover::v1::TaskState;
use serde::{Deserialize, Serialize};

use super::{Code, Refusal, Status, Step, Task, TaskId, Wait, reason::Block};

#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum Dependency {
    #[strum(to_string = "task {0}")]
    Task(TaskId),
    /// An open issue of the same project, until it has a task or is closed.
    #[strum(to_string = "#{0}")]
    Issue(i32),
}

impl Dependency {
    pub fn task(self) -> Option<TaskId> {
        if let Self::Task(task) = self { Some(task) } else { None }
    }

    pub fn issue(self) -> Option<i32> {
        if let Self::Issue(number) = self { Some(number) } else { None }
    }
}

/// The work of a task that this round starts from.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Delivery {
    pub task: TaskId,
    /// Empty if a forge has merged it into the base.
    pub commit: String,
    pub base: String,
}

/// How the task behind a dependency stands.
#[derive(Clone, Debug)]
pub struct Other {
    pub id: TaskId,
    pub project: String,
    pub state: TaskState,
    pub base: String,
    pub delivered_commit: String,
    pub holds_files: bool,
}

/// One task's wait for another.
#[derive(Clone, Copy, Debug)]
pub struct Edge {
    pub task: TaskId,
    pub issue: Option<i32>,
    pub on: Dependency,
}

/// What is known of the tasks that a task waits for.
#[derive(Clone, Debug, Default)]
pub struct Others {
    pub found: BTreeMap<Dependency, Other>,
    /// All the waits of the project. Only filled in for a task with an issue, since ids alone can form no cycle.
    pub edges: Vec<Edge>,
}

impl Task {
    /// All that it waits for.
    pub fn awaits(&self) -> Vec<Dependency> {
        self.with_rivals(&self.work.awaited)
    }

    /// Those, and the dependencies that were complete, since one may have been restarted.
    pub fn depends_on(&self) -> Vec<Dependency> {
        self.with_rivals(&self.after)
    }

    fn with_rivals(&self, dependencies: &[Dependency]) -> Vec<Dependency> {
        let rivals = self.work.rivals.iter().map(|rival| Dependency::Task(rival.task));
        dependencies.iter().copied().chain(rivals).collect()
    }
}

impl Step<'_> {
    /// Makes a task wait that would otherwise be queued. Returns whether it did.
    pub(super) fn wait_for_others(&mut self) -> bool {
        if !self.task.phase().kind.commits() {
            self.task.work.rivals.clear();
        }
        let wait = match &self.task.work {
            work if !work.awaited.is_empty() => Wait::Dependencies,
            work if !work.rivals.is_empty() => Wait::Overlap,
            _ => return false,
        };
        if std::mem::replace(&mut self.task.status, Status::Waiting(wait)) != Status::Waiting(wait) {
            let (code, what) = self.task.why_waiting(wait);
            self.record("task_waiting", what).with("code", code);
        }
        true
    }

    pub(super) fn look_at_others(&mut self) -> Result<(), Refusal> {
        let before = self.task.work.clone();
        match self.task.status {
            Status::Waiting(Wait::Dependencies) => self.look_at_dependencies(),
            Status::Waiting(Wait::Overlap) => self.look_at_rivals(),
            // Every task of a cycle is blocked, and one `proceed` frees them all.
            Status::Blocked(Block { code: Code::DependencyCycle, .. })
                if before.hindrance.and_then(|hindrance| self.cycle_through(hindrance)).is_none() =>
            {
                self.look_at_dependencies();
            }
            _ => {}
        }
        if self.task.work == before && self.events.is_empty() { Err(Refusal::NothingNew) } else { Ok(()) }
    }

    pub(super) fn look_at_dependencies(&mut self) {
        for dependency in self.task.after.clone() {
            let Some(other) = self.facts.others.found.get(&dependency) else { continue };
            if let Some(cycle) = self.cycle_through(dependency) {
                self.task.work.hindrance = Some(dependency);
                return self.block(Code::DependencyCycle, &format!("The dependencies form a cycle: {cycle}."));
            }
            let resolved = Dependency::Task(other.id);
            for list in [&mut self.task.after, &mut self.task.work.awaited] {
                list.iter_mut().filter(|entry| **entry == dependency).for_each(|entry| *entry = resolved);
            }
            let work = &mut self.task.work;
            match (other.state, work.awaited.contains(&resolved)) {
                (TaskState::Complete, true) => {
                    work.awaited.retain(|entry| *entry != resolved);
                    self.end_wait_for(other);
                }
                (TaskState::Complete, false) => _ = self.build_on(other),
                (_, false) => {
                    work.builds_on.retain(|delivery| delivery.task != other.id);
                    work.awaited.push(resolved);
                }
                (_, true) => {}
            }
            if other.state == TaskState::Cancelled {
                self.task.work.hindrance = Some(resolved);
                return self
                    .block(Code::DependencyCancelled, &format!("It comes after {resolved}, which was cancelled."));
            }
        }
        self.enqueue();
    }

    /// Returns whether that adds anything to what the round starts from.
    pub(super) fn build_on(&mut self, other: &Other) -> bool {
        let builds_on = &mut self.task.work.builds_on;
        let commit = if self.facts.settings.forge.is_some() { "" } else { &other.delivered_commit };
        let delivery = Delivery { task: other.id, commit: commit.into(), base: other.base.clone() };
        let is_usable = other.project == self.task.project && !other.delivered_commit.is_empty();
        let is_new = is_usable && !builds_on.contains(&delivery);
        if is_new {
            builds_on.retain(|delivery| delivery.task != other.id);
            builds_on.push(delivery);
        }
        is_new
    }

    pub(super) fn end_wait_for(&mut self, other: &Other) {
        self.build_on(other);
        let caveat = if other.delivered_commit.is_empty() { ", and delivered nothing to build on" } else { "" };
        self.record("wait_ended", format!("Task {} is complete{caveat}", other.id)).with("task", other.id);
    }

    /// An issue that the task depends on was closed without a task.
    pub(super) fn take_closed_dependency(&mut self, number: i32) {
        if self.task.work.awaited.contains(&Dependency::Issue(number)) {
            self.drop_dependency(Dependency::Issue(number));
            self.record("wait_ended", format!("#{number} is closed")).with("issue", number);
            if self.task.status == Status::Waiting(Wait::Dependencies) {
                self.enqueue();
            }
        }
    }

    fn drop_dependency(&mut self, dependency: Dependency) {
        self.task.after.retain(|entry| *entry != dependency);
        self.task.work.awaited.retain(|entry| *entry != dependency);
    }

    /// A person's word overrides whatever other task holds this one up.
    pub(super) fn proceed(&mut self) {
        match self.task.reason().map(|reason| reason.code) {
            Some(Code::AwaitingOverlap) => {
                self.task.work.rivals.clear();
                self.task.work.ignores_overlap = true;
            }
            Some(Code::AwaitingDependency) => {
                self.task.work.awaited.clone().into_iter().for_each(|dependency| self.drop_dependency(dependency));
            }
            Some(Code::DeliveryUnusable) => {
                self.task.work.builds_on.clear();
                // Or the same work would be found again by its files.
                self.task.work.ignores_overlap = true;
            }
            _ => self.task.work.hindrance.take().into_iter().for_each(|dependency| self.drop_dependency(dependency)),
        }
        self.enqueue();
    }

    /// The shortest way from `first` back to this task, by name.
    pub(super) fn cycle_through(&self, first: Dependency) -> Option<String> {
        let own_issue = Dependency::Issue(self.task.issue.as_ref()?.number);
        let edges = &self.facts.others.edges;
        let name_of = |edge: &Edge| edge.issue.map_or(Dependency::Task(edge.task), Dependency::Issue);
        let name = |dependency| match edges.iter().find(|edge| Dependency::Task(edge.task) == dependency) {
            _ if dependency == Dependency::Task(self.task.id) => own_issue,
            found => found.map_or(dependency, name_of),
        };
        let mut came_from = BTreeMap::from([(name(first), own_issue)]);
        let mut frontier = VecDeque::from([name(first)]);
        while let Some(at) = frontier.pop_front().filter(|_| !came_from.contains_key(&own_issue)) {
            for edge in edges.iter().filter(|edge| name_of(edge) == at) {
                if let Entry::Vacant(entry) = came_from.entry(name(edge.on)) {
                    frontier.push_back(*entry.key());
                    entry.insert(at);
                }
            }
        }
        let back = std::iter::successors(Some(*came_from.get(&own_issue)?), |at| came_from.get(at).copied());
        let mut way: Vec<String> = back.take_while(|at| *at != own_issue).map(|at| at.to_string()).collect();
        way.push(own_issue.to_string());
        way.reverse();
        Some(format!("{} → {own_issue}", way.join(" → ")))
    }
}
