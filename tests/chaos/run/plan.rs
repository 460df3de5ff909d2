//! What a seed stands for: the tasks, directives and faults of a run, in order.

use std::time::Duration;

use rand::{
    Rng, SeedableRng,
    rngs::StdRng,
    seq::{IndexedRandom, SliceRandom},
};
use strum::VariantArray;

pub const SERVERS: usize = 2;
pub const WORKERS: usize = 4;
pub const LEASE: Duration = Duration::from_secs(2);
pub const KINDS_OF_FAULT: usize = Fault::VARIANTS.len();

/// A pull request costs Gitea more than ten tasks cost drover.
const TASKS_PER_PULL: usize = 50;
const TASKS_PER_RACE: usize = 8;

const MANNERS: [&str; 10] =
    ["plain", "plain", "plain", "slow", "slow", "slow", "loud", "failing", "careless", "forking"];

#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Fault {
    KillServer,
    StopServer,
    FreezeServer,
    CrashPostgres,
    CutDatabaseLink,
    SilenceDatabaseLink,
    SlowDatabaseLink,
    ReadOnlyDatabase,
    LockTask,
    UnreadableTask,
    ForgeAway,
    ChangeSettings,
    KillWorker,
    /// The worker dies with its disk, and a new one takes its place.
    LoseHost,
    DrainWorker,
    FreezeWorker,
    FillDisk,
    CutLink,
    HalfOpenLink,
    LoseWorkersReplies,
    LoseClientsReplies,
    PersonPushes,
}

#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Verb {
    Approve,
    Reply,
    #[strum(serialize = "reply")]
    ReplyNow,
    Retry,
    Refine,
    Replan,
    Restart,
    Pause,
    Resume,
    Cancel,
    Proceed,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Submit {
        manner: &'static str,
        quick: bool,
        is_followed: bool,
        /// Of the task before it.
        is_dependant: bool,
        /// How many candidates implement it.
        race: u32,
    },
    /// Submits a task that ends in a merged pull request.
    SubmitToForge,
    /// To the task that was submitted `back` tasks ago.
    Direct { verb: Verb, back: usize, after: Duration },
    /// `target` picks the server, worker or task, modulo their number.
    Inject { fault: Fault, target: usize, lasts: Duration },
}

/// Faults are spread evenly among the tasks, so that each meets work however fast the machine is. Every kind comes
/// once before any comes again.
pub fn steps(seed: u64, tasks: usize, faults: usize) -> Vec<Step> {
    let mut rng = StdRng::seed_from_u64(seed);
    let (mut steps, mut deck, mut injected) = (Vec::new(), Vec::new(), 0);
    for task in 1..=tasks {
        let manner = MANNERS.choose(&mut rng).unwrap();
        let (quick, is_followed, is_dependant) = (rng.random_bool(0.7), rng.random_bool(0.1), rng.random_bool(0.15));
        let race = if task % TASKS_PER_RACE == 3 { 2 + (task / TASKS_PER_RACE % 2) as u32 } else { 1 };
        steps.push(Step::Submit { manner, quick, is_followed, is_dependant, race });
        if task % TASKS_PER_PULL == 1 {
            steps.push(Step::SubmitToForge);
        }
        while rng.random_bool(0.35) {
            let (verb, back) = (*Verb::VARIANTS.choose(&mut rng).unwrap(), rng.random_range(0..task.min(12)));
            steps.push(Step::Direct { verb, back, after: Duration::from_millis(rng.random_range(0..1000)) });
        }
        while injected < task * faults / tasks {
            if deck.is_empty() {
                deck = Fault::VARIANTS.to_vec();
                deck.shuffle(&mut rng);
            }
            // One in three outlasts a lease.
            let leases = if rng.random_ratio(1, 3) { rng.random_range(1.2..2.0) } else { rng.random_range(0.05..0.4) };
            let (fault, target) = (deck.pop().unwrap(), rng.random_range(0..1000));
            steps.push(Step::Inject { fault, target, lasts: LEASE.mul_f64(leases) });
            injected += 1;
        }
    }
    steps
}
