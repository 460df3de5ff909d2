//! One task among simulated workers and people. `World` records what was really checked, and compares the task with
//! that record.

use std::collections::{BTreeMap, BTreeSet};

use drover::{
    artefact::{self, SubmittedPlan},
    directive::{Directive, Verb},
    settings::{PhaseKind, Settings},
    v1::{self, Outcome, TaskState, lease::Action},
};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::{
    forge::{Forge, ForgeAct, places},
    neighbours::{EARLIER_ISSUE, Neighbours, OWN_ISSUE},
    race::decides_race,
};
use crate::server::{model::*, pipeline::*};

pub const JOB_CAP: i32 = 25;

#[derive(Clone, Copy, Debug)]
pub enum Act {
    Claim,
    Succeed(Work),
    End(Outcome, v1::Refusal),
    Checkpoint,
    Expire,
    /// A job that has ended sends a checkpoint and a good result, and expires again.
    EndedJobReports(usize),
    Direct(Verb, bool),
    /// A person hands back work that is based on the newest checkpoint, or else on an older one.
    HandBack(bool),
    /// The directive that the task's reason suggests.
    Unstick,
    Forge(ForgeAct),
    /// Another task comes to this state.
    Neighbour(TaskId, TaskState),
    CheckDependencies,
    Cycle(bool),
    CloseEarlierIssue,
    /// The project's other tasks come to have this many pull requests.
    OpenPulls(u32),
    /// One of the newest candidates does one of `race::CANDIDATE_ACTS`.
    Candidate(usize, usize),
    RaceNews,
}

/// What lies behind a reported success.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Work {
    Good,
    /// Open questions, a failed check or an unmet criterion.
    RaisesObjection,
    Nothing,
    WrongCommit,
    /// Good work that changes a protected file.
    Protected,
}

pub struct World {
    pub task: Task,
    pub settings: Settings,
    pub artefacts: Artefacts,
    pub now: Timestamp,
    leases: Vec<v1::Lease>,
    ended: BTreeSet<i32>,
    /// The phases that found each commit good, by round.
    pub vouched: BTreeMap<(i32, String), BTreeSet<String>>,
    /// Replies that no successful job has had in its prompt.
    pub unhandled_replies: Vec<String>,
    /// Commits with a protected change that no person has approved.
    pub unapproved: BTreeSet<String>,
    pub serial: i64,
    pub forge: Forge,
    /// The commit of the base that each of the task's commits holds.
    pub base_of: BTreeMap<CommitId, CommitId>,
    neighbours: Neighbours,
    pub candidates: Vec<World>,
}

impl World {
    pub fn new(pipeline: &str, with_plan: bool, after: Option<Dependency>) -> Self {
        let limits = format!(
            "limits = {{ tries = 2, revisions = 2, task_jobs = {JOB_CAP}, task_usd = 6, progress_timeout = '30h' }}"
        );
        let settings = Settings::parse(&format!("checks = ['check']\n{limits}\n{pipeline}")).unwrap();
        let mut world = Self::empty(settings);
        world.neighbours.is_dependant = after.is_some();
        let plan = with_plan.then(|| (SubmittedPlan::Markdown, "Do it".into()));
        let issue = after.and_then(Dependency::issue).map(|_| Issue {
            repository: places("o/r").issues,
            key: OWN_ISSUE,
            url: String::new(),
            tracker_id: None,
        });
        let after = Vec::from_iter(after);
        let submission = Submission { title: "Task".into(), plan, after, issue, ..Submission::default() };
        world.commit(submit(TaskId(1), &submission, &world.neighbours.others, world.context()).unwrap());
        world
    }

    pub fn empty(settings: Settings) -> Self {
        Self {
            task: Task::default(),
            settings,
            artefacts: Artefacts::new(),
            now: Timestamp::UNIX_EPOCH,
            leases: Vec::new(),
            ended: BTreeSet::new(),
            vouched: BTreeMap::new(),
            unhandled_replies: Vec::new(),
            unapproved: BTreeSet::new(),
            serial: 0,
            forge: Forge::default(),
            base_of: BTreeMap::new(),
            neighbours: Neighbours::default(),
            candidates: Vec::new(),
        }
    }

    pub fn lift_budget(&mut self) {
        self.settings.limits.task_usd = f64::INFINITY;
    }

    fn context(&self) -> Context<'_> {
        let (settings, artefacts) = (&self.settings, &self.artefacts);
        let git_url = "https://github.com/o/r.git";
        Context {
            now: self.now,
            git_url,
            settings,
            followed_settings: None,
            project_is_removed: false,
            body: "",
            artefacts,
            spend: ProjectSpend::default(),
            candidates: &[],
        }
    }

    fn live(&self) -> Option<v1::Lease> {
        self.leases.last().filter(|lease| !self.ended.contains(&id(lease).number)).cloned()
    }

    pub fn act(&mut self, act: Act) {
        self.now += SignedDuration::from_mins(20);
        self.serial += 1;
        self.base_of.insert(CommitId::new(&self.new_commit()).unwrap(), self.forge.tip());
        match (act, self.live()) {
            (Act::Claim, _) => {
                let phase = self.task.queue_name();
                let (key, uses_fallback) = (self.serial, self.serial % 3 == 0);
                self.apply(Input::Claim(
                    Claim { worker: "w".into(), tasks_dir: "/t".into(), phase, key, uses_fallback },
                    ClaimFacts { candidate_ids: self.new_candidate_ids(), ..self.neighbours.claim_facts() },
                ));
                let lease = self.live().filter(|lease| id(lease).key == key);
                if let Some(v1::lease::Action::RunAgent(run)) = lease.and_then(|lease| lease.action) {
                    let is_fallback = run.agent.unwrap().kind() == v1::AgentKind::Codex;
                    assert_eq!(is_fallback, uses_fallback && self.settings.agent.fallback.is_some());
                }
            }
            (Act::Succeed(work), Some(lease)) => self.succeed(&lease, work),
            (Act::End(outcome, refusal), Some(lease)) => {
                let (phase, tries) = (self.task.current, self.task.counts.tries);
                let result =
                    v1::JobResult { outcome: outcome.into(), refusal: refusal.into(), ..v1::JobResult::default() };
                self.apply(Input::Result { job: id(&lease), result: Box::new(result) });
                let is_hand_back = matches!(lease.action, Some(Action::TakeHandBack(_)));
                assert!(
                    self.task.current <= phase || is_hand_back || decides_race(&lease),
                    "{outcome:?} advanced the task"
                );
                assert!(outcome == Outcome::Failed || self.task.counts.tries <= tries, "{outcome:?} spent a try");
            }
            (Act::Checkpoint, Some(lease)) => self.checkpoint(&lease),
            (Act::Expire, Some(lease)) => drop(self.apply(Input::Lost { job: id(&lease), why: "silent".into() })),
            (Act::EndedJobReports(pick), _) if !self.ended.is_empty() => {
                self.replay_ended_job(&self.leases[pick % self.ended.len()].clone())
            }
            (Act::Direct(verb, now), _) => self.direct(verb, now),
            (Act::HandBack(is_current), _) => self.hand_back(is_current),
            (Act::Forge(act), _) => self.act_on_forge(act),
            (Act::Neighbour(id, state), _) => self.neighbours.set(id, state),
            (Act::CheckDependencies, _) => drop(self.apply(Input::Dependencies(self.neighbours.others.clone()))),
            (Act::Cycle(is_closed), _) => self.neighbours.set_cycle(is_closed),
            (Act::CloseEarlierIssue, _) => {
                self.neighbours.was_overridden |= self.report(ForgeEvent::DependencyClosed(EARLIER_ISSUE));
            }
            (Act::OpenPulls(count), _) => {
                self.neighbours.open_pulls = count;
                self.apply(Input::PullCapacity);
            }
            (Act::Candidate(which, act), _) => self.act_on_candidate(which, act),
            (Act::RaceNews, _) => drop(self.apply(Input::RaceNews)),
            (Act::Unstick, _) => {
                let suggested =
                    [Verb::Resume, Verb::Approve, Verb::Retry].into_iter().find(|verb| self.task.allows(*verb));
                let restart = (self.task.state() == TaskState::Cancelled).then_some(Verb::Restart);
                suggested.or(restart).into_iter().for_each(|verb| self.direct(verb, false));
            }
            _ => {}
        }
    }

    fn direct(&mut self, verb: Verb, now: bool) {
        if verb == Verb::Pick {
            return self.pick();
        }
        let text = if verb == Verb::Reply { format!("<reply {}>", self.serial) } else { String::new() };
        let is_allowed = self.task.allowed_directives().contains(&verb.to_string());
        let directive = Directive { text: text.clone(), now, ..Directive::new(verb) };
        assert_eq!(self.apply(Input::Directive { directive, author: "ann".into(), issue_is_taken: false }), is_allowed);
        self.neighbours.was_overridden |= is_allowed && verb == Verb::Proceed;
        if is_allowed && verb == Verb::Reply {
            self.candidates.iter_mut().for_each(|candidate| candidate.unhandled_replies.push(text.clone()));
            self.unhandled_replies.push(text);
        }
        if is_allowed && verb == Verb::Approve {
            self.unapproved.remove(&CommitId::or_empty(self.task.commit()));
        }
        if is_allowed && verb == Verb::Replan {
            let fresh = RoundState { awaited: self.task.after.clone(), ..Default::default() };
            assert!(self.artefacts.is_empty() && self.task.work == fresh && self.task.current == 0);
        }
    }

    fn hand_back(&mut self, is_current: bool) {
        let of_race = self.task.undecided_race().and_then(|race| race.furthest()?.checkpoint.as_ref());
        let newest = CommitId::or_empty(self.task.newest_checkpoint().or(of_race).map(|it| &it.commit));
        let is_taken = self.apply(Input::HandBack(Box::new(HandBackOffer {
            author: "ann".into(),
            text: String::new(),
            round: self.task.round,
            replaces: if is_current { newest } else { "older".into() },
            settles_replies: false,
            checkpoint: self.new_checkpoint(),
        })));
        assert!(is_current || !is_taken, "a hand-back overwrote newer work");
        if is_taken {
            self.unhandled_replies.clear();
        }
    }

    fn new_checkpoint(&self) -> Checkpoint {
        let (base_commit, commit) = (self.forge.tip(), CommitId::new(&self.new_commit()).unwrap());
        Checkpoint { pack: Upload { id: self.serial, ..Upload::default() }, base_commit, commit }
    }

    fn replay_ended_job(&mut self, lease: &v1::Lease) {
        self.apply(Input::RaceNews);
        let before = self.task.clone();
        let artefacts = self.artefacts.clone();
        self.checkpoint(lease);
        self.apply(Input::Result { job: id(lease), result: Box::new(self.result(lease, Work::Good)) });
        self.apply(Input::Lost { job: id(lease), why: "again".into() });
        let Task { spend, update_time, last_event, revoked_job, .. } = before.clone();
        assert_eq!(
            Task { spend, update_time, last_event, revoked_job, ..self.task.clone() },
            before,
            "a superseded job changed the task"
        );
        assert_eq!(artefacts, self.artefacts);
    }

    fn new_commit(&self) -> String {
        format!("commit-{}", self.serial)
    }

    fn checkpoint(&mut self, lease: &v1::Lease) {
        let checkpoint = self.new_checkpoint();
        self.apply(Input::Checkpoint { job: id(lease), sequence: 0, checkpoint });
        let (agent, recap) = (String::new(), format!("{} {}", lease.round, lease.phase));
        self.apply(Input::Conversation {
            job: id(lease),
            sequence: 0,
            conversation: Conversation {
                transcript: Upload { size_bytes: 1, ..Upload::default() },
                agent,
                recap,
                is_of_implement: false,
            },
        });
    }

    fn succeed(&mut self, lease: &v1::Lease, work: Work) {
        if matches!(lease.action, Some(Action::TakeHandBack(_))) {
            return self.examine_hand_back(lease, work);
        }
        let kind = self.settings.phase_kind(&lease.phase);
        if kind.commits() && work != Work::WrongCommit {
            self.checkpoint(lease);
        }
        if work == Work::Protected && kind.commits() {
            self.unapproved.insert(self.new_commit());
        }
        if matches!(work, Work::Good | Work::Protected) {
            let commit = lease.source.clone().unwrap().commit;
            self.vouched.entry((lease.round, commit)).or_default().insert(lease.phase.clone());
        }
        if matches!(lease.action, Some(Action::MergeBase(_))) {
            // A merge of the base keeps the reviews of the commit that it starts from, but none of its checks.
            let mut kept = self.vouched.entry((lease.round, lease.source.clone().unwrap().commit)).or_default().clone();
            kept.retain(|phase| self.settings.phase_kind(phase) == PhaseKind::Review);
            self.vouched.insert((lease.round, self.new_commit()), kept);
        }
        if let Some(Action::RunAgent(run)) = &lease.action
            && matches!(kind, PhaseKind::Refine | PhaseKind::Plan | PhaseKind::Implement)
        {
            self.unhandled_replies.retain(|reply| !run.prompt.contains(reply));
        }
        let phase = self.task.current;
        self.apply(Input::Result { job: id(lease), result: Box::new(self.result(lease, work)) });
        if work == Work::Nothing && !matches!(lease.action, Some(Action::Reuse(_))) && !decides_race(lease) {
            assert!(self.task.current <= phase && !self.task.has_ended(), "{} advanced without evidence", lease.phase);
        }
    }

    /// The job vouches for nothing, although it runs under the name of a phase that would.
    fn examine_hand_back(&mut self, lease: &v1::Lease, work: Work) {
        let (commit, mut result) = (lease.source.clone().unwrap().commit, self.result(lease, work));
        if let Some(committed) = result.committed.as_mut().filter(|_| work != Work::WrongCommit) {
            committed.commit.clone_from(&commit);
        }
        self.unapproved.extend((work == Work::Protected).then_some(commit));
        result.artefacts.clear();
        self.apply(Input::Result { job: id(lease), result: Box::new(result) });
    }

    fn result(&self, lease: &v1::Lease, work: Work) -> v1::JobResult {
        let is_good = work != Work::RaisesObjection;
        let commit = if work == Work::WrongCommit { "other".into() } else { lease.source.clone().unwrap().commit };
        let path = if work == Work::Protected { "drover.toml" } else { "work" };
        let questions = if is_good { json!([]) } else { json!(["Which?"]) };
        let content = |name: &str| match self.settings.phase_kind(&lease.phase) {
            _ if name == artefact::PRD => json!({"problem": "p", "acceptance": ["a"], "open_questions": questions}),
            PhaseKind::Checks => {
                let status = if is_good { "passed" } else { "failed" };
                let checks = json!([{"command": "c", "status": status, "seconds": 0, "output": ""}]);
                json!({"commit": commit, "checks": checks, "evidence": {}})
            }
            PhaseKind::RaceTests => json!({"runs": [{"candidate": 1, "tests_of": 2, "passed": is_good}], "notes": []}),
            PhaseKind::RaceJudge => json!({"winner": if is_good { 1 + self.serial % 2 } else { 9 }, "reason": "r"}),
            PhaseKind::Review => {
                json!({"verdict": "approve", "criteria": [{"criterion": "a", "met": is_good, "evidence": "e"}]})
            }
            _ => {
                json!({"files": [{"path": "work"}], "steps": [{"id": "S", "acceptance": ["a"]}], "open_questions": questions})
            }
        };
        let artefact = |name: &String| v1::Artefact { name: name.clone(), content: content(name).to_string().into() };
        let mut result = v1::JobResult {
            outcome: Outcome::Succeeded.into(),
            usage: Some(v1::Usage { cost_usd: Some(0.25), ..v1::Usage::default() }),
            ..v1::JobResult::default()
        };
        if work != Work::Nothing {
            let is_written = |name: &&String| *name != artefact::QUESTION || work == Work::RaisesObjection;
            result.artefacts = lease.outputs.iter().filter(is_written).map(artefact).collect();
            result.committed = Some(v1::Committed {
                base_commit: self.forge.tip().to_string(),
                commit: self.new_commit(),
                files: if is_good {
                    vec![v1::ChangedFile { path: path.into(), object: self.new_commit(), ..Default::default() }]
                } else {
                    Vec::new()
                },
                ..Default::default()
            });
            result.commit = commit;
        }
        result
    }

    pub fn apply(&mut self, input: Input) -> bool {
        let candidates = &Vec::from_iter(self.candidates.iter().map(|it| (&it.task, &it.artefacts)));
        let decided = decide(&self.task, &input, Context { candidates, ..self.context() });
        decided.map(|decision| self.commit(decision)).is_ok()
    }

    pub fn commit(&mut self, Decision { task, events, effects, candidates }: Decision) {
        let sequences: Vec<i32> = events.iter().map(|event| event.sequence).collect();
        assert_eq!(sequences, (self.task.last_event + 1..=task.last_event).collect::<Vec<_>>());
        assert!(task.spend.cost_usd >= self.task.spend.cost_usd, "spend went down");
        // The task goes through JSON, as it does in the store.
        let stored = stored::decode(&serde_json::to_vec(&task).unwrap(), Default::default()).unwrap();
        let before = std::mem::replace(&mut self.task, Task { id: task.id, ..stored });
        assert_eq!(self.task, task);

        self.commit_race(candidates, &before);
        for effect in effects {
            match effect {
                Effect::StartJob(start) => self.start(*start.lease, &before),
                Effect::EndJob(end) => assert!(self.ended.insert(end.number), "job {} ended twice", end.number),
                Effect::PutArtefact { name, content } if artefact::is_text(&name) => {
                    drop(self.artefacts.insert(name, String::from_utf8(content).unwrap()))
                }
                Effect::Call { round, call: Call::Forge(call) } => self.forge.queue(round, call),
                Effect::Await(awaits) => self.neighbours.awaits = awaits,
                Effect::HoldFiles(paths) => self.neighbours.hold(&paths, &before, &task),
                Effect::RemoveArtefact(name) => drop(self.artefacts.remove(&name)),
                _ => {}
            }
        }
        if task.candidacy.is_none() {
            self.neighbours.check(&task);
        }
        if before.work.branch.is_empty() && !task.work.branch.is_empty() {
            let cap = self.settings.forge.as_ref().and_then(|forge| forge.max_open_pulls);
            assert!(cap.is_none_or(|cap| self.neighbours.open_pulls < cap), "a round began beyond the cap");
        }
        assert_eq!(self.live().map(|lease| id(&lease)), task.live_job().map(|job| job.id));
        if matches!(task.state(), TaskState::Blocked | TaskState::Paused | TaskState::Waiting) {
            assert!(task.reason().unwrap().message.contains("drover "), "a stop that does not say what to do");
        }
        if task.status == Status::Complete && before.status != Status::Complete {
            assert_eq!(self.unhandled_replies, [""; 0], "complete, though no agent had these replies");
        }
    }

    fn start(&mut self, lease: v1::Lease, before: &Task) {
        assert!(self.live().is_none(), "two live jobs");
        assert!(!before.paused && matches!(before.status, Status::Queued { .. }));
        let has_plan = self.artefacts.contains_key(artefact::CONTEXT);
        if before.candidacy.is_none() {
            self.neighbours.check_start(lease.source.as_ref().unwrap(), has_plan && before.phase().kind.commits());
        }
        match &lease.action {
            Some(Action::RunAgent(run)) => {
                assert!(before.spend.cost_usd < Some(self.settings.limits.task_usd));
                // A pick brings its candidate's conversation into a later round.
                let holder = before.conversation_to_resume().and_then(|it| it.transcript.holder);
                let holder = self.candidates.iter().find(|candidate| Some(candidate.task.id) == holder);
                let own = format!("{} {}", holder.map_or(lease.round, |holder| holder.task.round), lease.phase);
                assert!(run.conversation.as_ref().is_none_or(|it| it.recap == own), "another phase's conversation");
            }
            Some(Action::MergeBase(_)) => {
                assert_eq!(before.commit(), before.work.delivered_commit.as_ref(), "merging into unreviewed work");
            }
            Some(Action::Push(_)) => {
                assert!(
                    !self.unapproved.contains(&**self.task.commit().unwrap()),
                    "pushing an unapproved protected change"
                );
                let gates =
                    self.task.phases.iter().filter(|it| matches!(it.kind, PhaseKind::Checks | PhaseKind::Review));
                let vouched = self.vouched.entry((lease.round, lease.source.clone().unwrap().commit)).or_default();
                assert!(gates.into_iter().all(|gate| vouched.contains(&gate.name)), "pushing an unchecked commit");
                assert_eq!(self.unhandled_replies, [""; 0], "pushing, though no agent had these replies");
            }
            _ => {}
        }
        self.leases.push(lease);
    }
}

fn id(lease: &v1::Lease) -> JobId {
    let job = lease.job.as_ref().unwrap();
    JobId { number: job.number, key: job.key.cast_signed() }
}
