//! Commits one batch, and then notifies its callers, the workers, the background loops and the other replicas.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures_util::FutureExt;

use super::{Applied, Command, EngineError, EngineResult, PendingCommand, Request, batch::Batch};
use crate::server::{
    fleet::{Claimed, Claims, Fleet},
    log_once,
    model::JobRef,
    projects::Projects,
    runtime::{Topic, Wakeups},
    store::{LockWait, Store, StoreError},
};

/// The pause before each check of whether a commit that returned an error has taken effect.
const COMMIT_CHECKS: [Duration; 3] = [Duration::ZERO, Duration::from_millis(250), Duration::from_secs(1)];

#[derive(Clone)]
pub(super) struct Committer {
    pub store: Store,
    pub projects: Projects,
    pub fleet: Fleet,
    pub wakeups: Wakeups,
}

impl Committer {
    /// Holds `turn` until the batch has ended.
    pub fn spawn(&self, batch: Vec<PendingCommand>, wait: LockWait, turn: impl Send + 'static) {
        let committer = self.clone();
        tokio::spawn(async move {
            committer.run(batch, wait).await;
            drop(turn);
        });
    }

    async fn run(&self, batch: Vec<PendingCommand>, wait: LockWait) {
        let (commands, callers): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
        let mut claims = Claims::new(&self.fleet, &self.projects);
        let mut outcomes = match self.commit(&commands, Some(&mut claims), wait).await {
            Ok(outcomes) => outcomes,
            Err(error) => self.isolate(error, &[commands.clone(), commands_of(&claims)].concat(), wait).await,
        };
        outcomes.iter().flatten().for_each(|applied| self.announce(applied));
        let claimed = outcomes.split_off(commands.len());
        let candidates = outcomes.iter().chain(&claimed).flatten().flat_map(|applied| &applied.candidates);
        let candidates: Vec<_> = candidates.map(|applied| applied.task.clone()).collect();
        let changed = outcomes.iter().flatten().map(|applied| &applied.task).chain(&candidates);
        claims.settle(changed.map(|task| &**task), claimed.into_iter().map(claimed_by));
        for (caller, outcome) in callers.into_iter().zip(outcomes) {
            let _ = caller.send(outcome);
        }
    }

    /// After a batch has failed, runs each command in a transaction of its own, so that only the bad one fails.
    async fn isolate(&self, error: StoreError, commands: &[Arc<Command>], wait: LockWait) -> Vec<EngineResult> {
        let is_outage = |error: &StoreError| matches!(error, StoreError::Unavailable(_));
        let (mut outage, mut outcomes) = (Some(error).filter(is_outage), Vec::new());
        for alone in commands.chunks(1) {
            let outcome = match &outage {
                Some(error) => Err(error.clone()),
                None => self.commit(alone, None, wait).await,
            };
            outage = outcome.as_ref().err().cloned().filter(is_outage);
            outcomes.extend(outcome.unwrap_or_else(|error| vec![Err(error.into())]));
        }
        outcomes
    }

    /// Returns the outcomes of the commands, and then those of the claims. A panic counts as a refusal.
    async fn commit(
        &self,
        commands: &[Arc<Command>],
        claims: Option<&mut Claims<'_>>,
        wait: LockWait,
    ) -> Result<Vec<EngineResult>, StoreError> {
        let committing = async {
            let mut batch = Batch::begin(&self.store, &self.projects, commands, wait).await?;
            let mut outcomes = batch.run(commands).await?;
            if let Some(claims) = claims {
                batch.find_claims(claims).await?;
                let commands = commands_of(claims);
                batch.lock(&commands).await?;
                outcomes.extend(batch.run(&commands).await?);
            }
            batch.flush().await?;
            match batch.transaction.commit().await {
                Err(error) if !self.has_leased(&outcomes).await => {
                    // The commit may have taken effect all the same.
                    outcomes.iter().flatten().for_each(|applied| self.announce(applied));
                    self.wakeups.sync_workers(outcomes.iter().flatten().map(|applied| applied.task.id));
                    self.wakeups.announce(Topic::Queues);
                    Err(error)
                }
                _ => Ok(outcomes),
            }
        };
        let panicked = |_| Err(StoreError::Refused("the server hit a bug; its log says more".into()));
        AssertUnwindSafe(committing).catch_unwind().await.unwrap_or_else(panicked)
    }

    /// Whether a job that the batch leased is in the store, which proves that the commit took effect. Without this
    /// check, the batch's leases would expire unsent.
    async fn has_leased(&self, outcomes: &[EngineResult]) -> bool {
        let job = outcomes.iter().flatten().find_map(|applied| JobRef::parse(applied.lease.as_ref()?.job.as_ref()?));
        let Some(job) = job else { return false };
        for pause in COMMIT_CHECKS {
            tokio::time::sleep(pause).await;
            if self.store.has_job(job).await.unwrap_or(false) {
                return true;
            }
        }
        false
    }

    fn announce(&self, applied: &Applied) {
        self.wakeups.announce_task(applied.task.id);
        applied.candidates.iter().for_each(|candidate| self.announce(candidate));
        if applied.has_calls {
            self.wakeups.announce(Topic::Outbox);
        }
        if applied.affects_waits {
            self.wakeups.wake(Topic::Waits);
        }
    }
}

fn commands_of(claims: &Claims) -> Vec<Arc<Command>> {
    claims.offers().map(|(task, claim)| Arc::new(Command::Apply(task, Request::Claim(claim)))).collect()
}

fn claimed_by(outcome: EngineResult) -> Claimed {
    match outcome {
        Ok(applied) => applied.lease.map_or(Claimed::WaitingOrBlocked, Claimed::Leased),
        Err(EngineError::Refused(_)) => Claimed::Refused,
        Err(EngineError::TaskLocked(_)) => Claimed::Locked,
        Err(EngineError::ProjectLocked | EngineError::Store(StoreError::Unavailable(_))) => Claimed::Postponed,
        Err(EngineError::Store(StoreError::Unreadable(_)) | EngineError::Settings(_)) => Claimed::Failed,
        Err(error) => {
            log_once::warn(format_args!("cannot lease a job: {error}"));
            Claimed::Failed
        }
    }
}
