//! Judges a run from outside: what the API shows, against what people were told, what agents and checks wrote down
//! themselves, and the git remotes. Of drover's code it uses only the API's generated types.

mod commits;
mod history;
mod logs;
mod pulls;
mod races;
mod records;
mod waits;

use std::{
    collections::{BTreeMap, HashMap},
    path::{Path, PathBuf},
    time::SystemTime,
};

use drover::v1::{Event, Job, LogChunk, Outcome, Task, TaskState};
pub use pulls::ForgeState;
use records::Records;

#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
pub enum Rule {
    NothingLost,
    NothingStuck,
    PhaseEndsOnce,
    /// Nothing of a superseded job counts.
    Fenced,
    /// A fault spends none of a phase's tries.
    TriesKept,
    LogsWhole,
    OnlyCheckedCommits,
    NothingOverwritten,
    OnePullRequest,
    TurnsKept,
    Processes,
}

#[derive(Debug)]
pub struct Violation {
    pub rule: Rule,
    pub what: String,
}

/// What people did, and what the server acknowledged.
#[derive(Default)]
pub struct Ledger {
    /// Each task's id, and the id of the request that made it.
    pub tasks: Vec<(String, String)>,
    /// The same for the project on the forge. These tasks get no random directives.
    pub forge_tasks: Vec<(String, String)>,
    /// The task that a task was submitted to come after.
    pub after: HashMap<String, String>,
    pub directives: Vec<Directive>,
    pub pushes: Vec<Push>,
    /// What followers read of tasks' logs as they grew.
    pub followed: HashMap<String, String>,
}

pub struct Directive {
    pub task: String,
    pub verb: String,
    pub text: String,
    /// The answer to each time that it was sent: the task, or the reason for refusing.
    pub answers: Vec<Result<Task, String>>,
}

pub struct Push {
    pub project: String,
    pub branch: String,
    pub commit: String,
}

pub struct FullDisk {
    pub worker: String,
    pub from: SystemTime,
    pub until: SystemTime,
}

/// All that the API shows of a task.
pub struct Story {
    pub task: Task,
    pub events: Vec<Event>,
    pub jobs: Vec<Job>,
    pub log: Vec<LogChunk>,
}

/// The agent's run that each job's log shows, by the job's number.
type Runs = HashMap<i32, String>;

fn time(time: Option<prost_types::Timestamp>) -> SystemTime {
    SystemTime::try_from(time.unwrap_or_default()).unwrap()
}

#[derive(Default)]
pub struct Checker {
    pub violations: Vec<Violation>,
    /// How much was looked at, by paths such as "jobs/lost".
    pub counts: BTreeMap<String, usize>,
}

impl Checker {
    pub fn check(
        &mut self,
        stories: &[Story],
        ledger: &Ledger,
        full_disks: &[FullDisk],
        records: &Path,
        remotes: &HashMap<String, PathBuf>,
        forge: &ForgeState,
    ) {
        let mut records = Records::read(records);
        for story in stories {
            // What a winner's checks passed on counts for its parent.
            let winners = story.winners();
            let of_winners = records.checked.iter().filter(|(task, _)| winners.values().any(|winner| winner == task));
            let checked: Vec<_> = of_winners.map(|(_, commit)| (story.task.id.clone(), commit.clone())).collect();
            records.checked.extend(checked);
        }
        let remotes: HashMap<_, _> =
            remotes.iter().map(|(name, path)| (name, git2::Repository::open_bare(path).unwrap())).collect();
        self.submissions(stories, ledger);
        let mut all_runs = HashMap::new();
        for story in stories {
            self.history(story);
            self.tries(story, full_disks);
            all_runs.insert(story.task.id.as_str(), self.logs(story, &records, ledger.followed.get(&story.task.id)));
        }
        for story in stories.iter().filter(|story| story.task.race_task_id.is_empty()) {
            let runs = &all_runs[story.task.id.as_str()];
            let Some(remote) = remotes.get(&story.task.project) else {
                self.pull_request(story, runs, &records, forge);
                continue;
            };
            self.deliveries(story, runs, &records, remote);
            self.races(story, stories, &all_runs, remote);
            self.overlaps(story, stories, remote);
            if let Some(earlier) = ledger.after.get(&story.task.id) {
                self.dependency(story, stories.iter().find(|other| other.task.id == *earlier).unwrap(), remote);
            }
            for directive in ledger.directives.iter().filter(|directive| directive.task == story.task.id) {
                self.directive(story, directive, stories, &all_runs, &records);
            }
        }
        for (project, remote) in &remotes {
            let pushes: Vec<_> = ledger.pushes.iter().filter(|push| push.project == **project).collect();
            self.branches(remote, &pushes, &records);
        }
    }

    pub fn violate(&mut self, rule: Rule, what: String) {
        self.violations.push(Violation { rule, what });
    }

    fn require(&mut self, holds: bool, rule: Rule, story: &Story, otherwise: impl FnOnce() -> String) {
        if !holds {
            self.violate(rule, format!("task {}: {}", story.task.id, otherwise()));
        }
    }

    fn count(&mut self, path: &str, more: usize) {
        *self.counts.entry(path.to_lowercase()).or_default() += more;
    }

    fn submissions(&mut self, stories: &[Story], ledger: &Ledger) {
        for (id, key) in ledger.tasks.iter().chain(&ledger.forge_tasks) {
            let made =
                Vec::from_iter(stories.iter().filter(|story| story.task.request_id == *key).map(|it| &it.task.id));
            if made != [id] {
                self.violate(Rule::NothingLost, format!("{key} was answered with task {id}, but made {made:?}"));
            }
        }
        for story @ Story { task, jobs, .. } in stories {
            self.count(&format!("tasks/{:?}", task.state()), task.race_task_id.is_empty().into());
            let has_ended = matches!(task.state(), TaskState::Complete | TaskState::Cancelled);
            self.require(has_ended, Rule::NothingStuck, story, || {
                format!("it stays {:?}: {:?}; its last job: {:?}", task.state(), task.reason, jobs.last())
            });
        }
    }

    fn directive(
        &mut self,
        story: &Story,
        directive: &Directive,
        stories: &[Story],
        runs: &HashMap<&str, Runs>,
        records: &Records,
    ) {
        let Directive { verb, text, answers, .. } = directive;
        let is_accepted = answers[0].is_ok();
        self.count(if is_accepted { "directives/accepted" } else { "directives/refused" }, 1);
        let is_sound = answers[0].as_ref().err().is_none_or(|reason| reason == "DIRECTIVE_NOT_ALLOWED");
        self.require(is_sound && answers.iter().all(|answer| *answer == answers[0]), Rule::NothingLost, story, || {
            format!("{verb} {text} was answered with {answers:?}")
        });
        let message = format!("{verb}: {text}");
        let recorded =
            story.events.iter().filter(|event| event.kind == "directive" && event.message == message).count();
        self.require(recorded == usize::from(is_accepted), Rule::NothingLost, story, || {
            format!("{message} is recorded {recorded} times (accepted: {is_accepted})")
        });
        if is_accepted && !["pause", "cancel"].contains(&verb.as_str()) && story.task.state() == TaskState::Complete {
            let winners = story.winners();
            let counts = |it: &&Story| it.task.id == story.task.id || winners.values().any(|id| *id == it.task.id);
            let is_heard = stories.iter().filter(counts).any(|Story { task, jobs, .. }| {
                let acts = |job: &&Job| !["review", "race-judge"].contains(&job.phase.as_str());
                let acted = jobs.iter().filter(|job| job.outcome() == Outcome::Succeeded).filter(acts);
                let mut runs = acted.filter_map(|job| runs[task.id.as_str()].get(&job.number));
                runs.any(|run| records.prompt(run).contains(text))
            });
            self.require(is_heard, Rule::NothingLost, story, || format!("no agent acted on {message}"));
        }
    }

    /// Only its agent may fail a job: with exit code 3 by choice, or with any on a full disk.
    fn tries(&mut self, story: &Story, full_disks: &[FullDisk]) {
        for job in &story.jobs {
            self.count(&format!("jobs/{:?}", job.outcome()), 1);
            let met = |disk: &FullDisk| {
                disk.worker == job.worker && time(job.start_time) <= disk.until && disk.from <= time(job.end_time)
            };
            let code = job.message.strip_prefix("the agent exited with code ");
            let has_cause = code.is_some_and(|code| code.starts_with('3') || full_disks.iter().any(met));
            self.require(job.outcome() != Outcome::Failed || has_cause, Rule::TriesKept, story, || {
                format!("job {} ({}) failed on {}: {}", job.number, job.phase, job.worker, job.message)
            });
        }
    }
}
