//! Commits one batch, and then tells its callers, the workers and the followers.

use std::time::Duration;

use super::{Command, EngineError, EngineResult, Order, batch::Batch};
use crate::server::{
    changes::Changes,
    fleet::{Claimed, Claims, Fleet},
    pipeline::Input,
    projects::Projects,
    store::{Store, StoreError},
};

const BATCH_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub(super) struct Committer {
    pub store: Store,
    pub projects: Projects,
    pub changes: Changes,
    pub fleet: Fleet,
}

impl Committer {
    pub async fn run(&self, batch: Vec<Order>) {
        let (commands, answers): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
        let mut claims = Claims::new(&self.fleet, &self.projects);
        let mut outcomes = match self.commit(&commands, Some(&mut claims)).await {
            Ok(outcomes) => outcomes,
            // One bad command or claim must not fail the others.
            Err(StoreError::Refused(_)) => {
                let mut outcomes = Vec::new();
                for alone in commands.chunks(1).chain(commands_of(&claims).chunks(1)) {
                    outcomes.extend(self.commit(alone, None).await.unwrap_or_else(|error| vec![Err(error.into())]));
                }
                outcomes
            }
            Err(error) => (0..commands.len() + claims.offers().count()).map(|_| Err(error.clone().into())).collect(),
        };
        outcomes.iter().flatten().for_each(|applied| self.changes.announce(applied.task.id));
        let claimed = outcomes.split_off(commands.len());
        claims.settle(outcomes.iter().flatten().map(|applied| &*applied.task), claimed.into_iter().map(claimed_by));
        for (answer, outcome) in answers.into_iter().zip(outcomes) {
            let _ = answer.send(outcome);
        }
    }

    /// Gives the outcomes of the commands, and then those of the claims.
    async fn commit(
        &self,
        commands: &[Command],
        claims: Option<&mut Claims<'_>>,
    ) -> Result<Vec<EngineResult>, StoreError> {
        let committing = async {
            let mut batch = Batch::begin(&self.store, &self.projects, commands).await?;
            let mut outcomes = batch.run(commands).await?;
            if let Some(claims) = claims {
                batch.find_claims(claims).await?;
                outcomes.extend(batch.run(&commands_of(claims)).await?);
            }
            batch.commit().await.map(|()| outcomes)
        };
        let silent = |_| Err(StoreError::Unavailable("it does not answer".into()));
        tokio::time::timeout(BATCH_TIMEOUT, committing).await.unwrap_or_else(silent)
    }
}

fn commands_of(claims: &Claims) -> Vec<Command> {
    let command = |(task, claim)| Command::Apply { task, input: Input::Claim(claim), request_id: String::new() };
    claims.offers().map(command).collect()
}

fn claimed_by(outcome: EngineResult) -> Claimed {
    match outcome {
        Ok(applied) => applied.lease.map_or(Claimed::Diverted, Claimed::Leased),
        Err(EngineError::Refused(_)) => Claimed::Refused,
        Err(EngineError::Contended) => Claimed::Contended,
        Err(error) => Claimed::Failed(error.to_string()),
    }
}
