//! One chaos run: plays a seed's plan against a real fleet, lets it settle, and hands the evidence to the checker.
//!
//! All of it runs in the caller's task, since a started program dies with the thread that started it.

pub mod checker;
mod client;
mod disk;
mod fleet;
mod forge;
mod people;
pub mod plan;

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    fs,
    time::{Duration, Instant},
};

use checker::{Checker, Rule, Story, Violation};
use client::Client;
use drover::v1::{Outcome, Task};
use fleet::Fleet;
use forge::RemoteForge;
use futures_util::{StreamExt, future::join_all, stream};
use people::People;
use plan::{Fault, Step};
use serde_json::{Value, json};
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::sleep,
};

use crate::harness::{LinkState, Postgres, Repo, Scratch, Signal, eventually, forge::Service, found, read, variables};

const FAULTS_AT_ONCE: usize = 3;
/// More than the fleet's slots, so that no worker is idle when a fault comes.
const TASKS_AT_ONCE: usize = 32;
const LOOK_EVERY: Duration = Duration::from_millis(200);
/// With no event for this long, the unfinished tasks are stuck.
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Chaos {
    pub seed: u64,
    pub tasks: usize,
    pub faults: usize,
    /// Tasks that are unfinished by then are stuck.
    pub time_limit: Duration,
    /// Only a debug build of the server can do without.
    pub is_fenced: bool,
}

pub struct Report {
    pub summary: Value,
    pub violations: Vec<Violation>,
    /// Shows what the programs printed, if it is dropped in a panic.
    _scratch: Scratch,
}

impl Report {
    #[track_caller]
    pub fn assert_clean(&self) {
        let lines: Vec<_> = self.violations.iter().take(50).map(|it| format!("{}: {}", it.rule, it.what)).collect();
        assert!(lines.is_empty(), "{} violations:\n{}", self.violations.len(), lines.join("\n"));
    }
}

struct Run {
    people: People,
    fleet: Fleet,
    forge: RemoteForge,
    seed: Repo,
    scratch: Scratch,
    fault_turns: Semaphore,
    injected: RefCell<BTreeMap<String, usize>>,
    unfinished: Cell<usize>,
    is_played: Cell<bool>,
    given_up: Cell<bool>,
}

/// A step whose time has come, with the task that it concerns or the turn that it holds.
type Admitted<'a> = (Step, String, Option<SemaphorePermit<'a>>);

impl Chaos {
    pub async fn run(&self, postgres: Postgres) -> Report {
        let (start, scratch) = (Instant::now(), Scratch::new());
        for folder in ["records/prompts", "records/once"] {
            fs::create_dir_all(scratch.path(folder)).unwrap();
        }
        let seed = Repo::new(&scratch, "seed");
        seed.commit(&[("check.sh", people::CHECK)]);
        let forge = RemoteForge::start(&scratch, &seed).await;
        let (variable, token) = forge.gitea.token();
        let mut server_env = variables(&[(variable, &token)]);
        server_env.extend((!self.is_fenced).then(|| ("DROVER_TEST_UNFENCED".into(), "1".into())));
        let fleet = Fleet::start(&scratch, postgres, server_env).await;
        let client = Client::new(&fleet.replicas, &fleet.admin_token).await;
        let run = Run {
            people: People::new(&scratch, client, self.tasks, &seed, &forge).await,
            fleet,
            forge,
            seed,
            scratch: scratch.clone(),
            fault_turns: Semaphore::new(FAULTS_AT_ONCE),
            injected: RefCell::default(),
            unfinished: Cell::new(0),
            is_played: Cell::new(false),
            given_up: Cell::new(false),
        };
        run.outlive_a_lease().await;
        tokio::join!(run.play(plan::steps(self.seed, self.tasks, self.faults)), run.attend(start + self.time_limit));
        let checker = run.check().await;

        let mut summary = json!({
            "figure": "chaos",
            "seed": self.seed,
            "seconds": start.elapsed().as_secs(),
            "violations": checker.violations.len(),
            "faults": run.injected.borrow().values().sum::<usize>(),
            "faults_by_kind": *run.injected.borrow(),
            "full_disk_by": if run.fleet.can_fill_disks().await { "tmpfs" } else { "file size limit" },
            "unanswered_calls": run.people.client.unanswered.get(),
        });
        for (path, count) in checker.counts {
            *path.split('/').fold(&mut summary, |value, key| &mut value[key]) = count.into();
        }
        Report { summary, violations: checker.violations, _scratch: scratch }
    }
}

impl Run {
    /// The one staged fault, which chance alone brings too seldom for a short run: a frozen worker comes back and
    /// reports on its job while another runs that job's successor.
    async fn outlive_a_lease(&self) {
        let (id, held) = (self.people.submit("held", true, false, 1).await, self.scratch.path("records/held"));
        let live_job_at_gate = async || {
            let job = self.people.client.jobs(&id).await.pop()?;
            let is_there = read(&held).contains(&format!("/{}/", job.worker));
            (job.outcome() == Outcome::Unspecified && is_there).then_some(job.worker)
        };
        let first = found("the agent runs", live_job_at_gate).await;
        let mut hosts = join_all(self.fleet.hosts.iter().map(|host| host.lock())).await;
        let host = hosts.iter_mut().find(|host| host.name == first).unwrap();
        host.process.signal(Signal::STOP);
        eventually("the job runs elsewhere", async || live_job_at_gate().await.is_some_and(|next| next != first)).await;
        host.process.signal(Signal::CONT);
        // A draining worker exits once its results are acknowledged.
        self.fleet.end(&mut host.process, Signal::TERM).await;
        self.fleet.start_worker(host);
        self.scratch.file("records/released", "");
    }

    async fn play(&self, steps: Vec<Step>) {
        let admitted = stream::iter(steps).filter_map(|step| self.admit(step));
        admitted.for_each_concurrent(None, |admitted| self.take(admitted)).await;
        self.is_played.set(true);
    }

    /// Steps pass through here one at a time, so they begin in the plan's order.
    async fn admit(&self, step: Step) -> Option<Admitted<'_>> {
        while self.unfinished.get() >= TASKS_AT_ONCE && !self.given_up.get() {
            sleep(LOOK_EVERY / 4).await;
        }
        match step {
            _ if self.given_up.get() => None,
            Step::Submit { manner, quick, is_dependant, race, .. } => {
                let id = self.people.submit(manner, quick, is_dependant, race).await;
                self.unfinished.update(|count| count + 1);
                Some((step, id, None))
            }
            Step::SubmitToForge => {
                self.people.submit_to_forge().await;
                None
            }
            Step::Direct { back, .. } => {
                Some((step, self.people.ledger.borrow().tasks.iter().nth_back(back)?.0.clone(), None))
            }
            Step::Inject { .. } => Some((step, String::new(), self.fault_turns.acquire().await.ok())),
        }
    }

    async fn take(&self, (step, task, _turn): Admitted<'_>) {
        match step {
            Step::Submit { is_followed: false, .. } | Step::SubmitToForge => {}
            Step::Submit { .. } => {
                let chunks = self.people.client.log(&task, true, &self.given_up).await;
                let text = chunks.into_iter().map(|chunk| chunk.text).collect();
                self.people.ledger.borrow_mut().followed.insert(task, text);
            }
            Step::Direct { verb, after, .. } => {
                sleep(after).await;
                self.people.direct(&task, verb, true).await;
            }
            Step::Inject { fault, target, lasts } => {
                self.inject(fault, target, lasts).await;
                *self.injected.borrow_mut().entry(fault.to_string()).or_default() += 1;
            }
        }
    }

    async fn inject(&self, fault: Fault, target: usize, lasts: Duration) {
        let fleet = &self.fleet;
        match fault {
            Fault::KillServer => fleet.end_server(target, Signal::KILL, lasts).await,
            Fault::StopServer => fleet.end_server(target, Signal::TERM, lasts).await,
            Fault::FreezeServer => fleet.freeze_server(target, lasts).await,
            Fault::CrashPostgres => fleet.crash_postgres(lasts).await,
            Fault::CutDatabaseLink => fleet.break_database_link(target, LinkState::Cut, lasts).await,
            Fault::SilenceDatabaseLink => fleet.break_database_link(target, LinkState::HalfOpen, lasts).await,
            Fault::SlowDatabaseLink => fleet.break_database_link(target, LinkState::Slow(lasts / 4), lasts).await,
            Fault::ReadOnlyDatabase => fleet.make_database_read_only(lasts).await,
            Fault::LockTask => fleet.lock_task(&self.people.pick_task(target).await, lasts).await,
            Fault::UnreadableTask => fleet.make_task_unreadable(&self.people.pick_task(target).await, lasts).await,
            Fault::ForgeAway => self.forge.go_away(target, lasts).await,
            Fault::ChangeSettings => self.people.change_settings(target).await,
            Fault::KillWorker => fleet.end_worker(target, Signal::KILL, lasts).await,
            Fault::LoseHost => fleet.lose_host(target).await,
            Fault::DrainWorker => fleet.end_worker(target, Signal::TERM, Duration::ZERO).await,
            Fault::FreezeWorker => fleet.freeze_worker(target, lasts).await,
            Fault::FillDisk => fleet.fill_disk(target, lasts).await,
            Fault::CutLink => fleet.break_link(target, LinkState::Cut, lasts).await,
            Fault::HalfOpenLink => fleet.break_link(target, LinkState::HalfOpen, lasts).await,
            Fault::LoseWorkersReplies => fleet.break_link(target, LinkState::LosingReplies, lasts).await,
            Fault::LoseClientsReplies => self.people.client.lose_replies(target, lasts).await,
            Fault::PersonPushes => self.people.push(target).await,
        }
    }

    /// Attends to the tasks until the plan is played and every task has ended, or nothing moves.
    async fn attend(&self, deadline: Instant) {
        let (mut last_seen, mut moved) = (Vec::new(), Instant::now());
        while moved.elapsed() < PATIENCE && Instant::now() < deadline {
            let was_played = self.is_played.get();
            let tasks = self.people.unfinished().await;
            if was_played && tasks.is_empty() {
                return;
            }
            self.unfinished.set(tasks.len());
            join_all(tasks.iter().map(|task| self.people.attend(task))).await;
            let seen: Vec<_> = tasks.into_iter().map(|task| (task.id, task.last_event)).collect();
            if seen != last_seen {
                (last_seen, moved) = (seen, Instant::now());
            }
            sleep(LOOK_EVERY).await;
        }
        self.given_up.set(true);
    }

    async fn check(&self) -> Checker {
        let client = &self.people.client;
        let read_story = async |task: Task| {
            let id = &task.id;
            let (events, jobs, log) =
                tokio::join!(client.events(id), client.jobs(id), client.log(id, false, &self.given_up));
            Story { task, events, jobs, log }
        };
        let mut stories: Vec<Story> = stream::iter(client.tasks(&[]).await).map(read_story).buffered(8).collect().await;
        let candidates = stream::iter(stories.iter().flat_map(Story::candidates)).then(|id| client.task(id));
        stories.extend(candidates.map(read_story).buffered(8).collect::<Vec<_>>().await);
        let mut checker = Checker::default();
        let (ledger, full_disks) = (self.people.ledger.take(), self.fleet.full_disks.take());
        let (records, forge) = (self.scratch.path("records"), self.forge.state(&self.seed).await);
        checker.check(&stories, &ledger, &full_disks, &records, &self.people.remotes, &forge);

        // While the workers still run, since their own end would take their jobs' processes with it.
        let mut left = self.outlasting(|line| !line.contains("--listen") && !line.contains("--token-file")).await;
        self.fleet.stop().await;
        left.extend(self.outlasting(|_| true).await);
        for what in left.into_iter().map(|line| format!("still runs: {line}")).chain(self.fleet.crashes.take()) {
            checker.violate(Rule::Processes, what);
        }
        checker
    }

    /// The run's processes of this sort that do not end by themselves.
    async fn outlasting(&self, is_of_sort: impl Fn(&String) -> bool) -> Vec<String> {
        let start = Instant::now();
        loop {
            let left: Vec<_> = self.scratch.processes().into_iter().filter(&is_of_sort).collect();
            if left.is_empty() || start.elapsed() > PATIENCE / 2 {
                return left;
            }
            sleep(LOOK_EVERY).await;
        }
    }
}
