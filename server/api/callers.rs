//! Who holds each token that is in use, and what they may reach.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use drover::{limits, v1};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;

use super::ApiError;
use crate::{
    engine::EngineError,
    store::{Store, StoreError},
};

/// How long a token may outlive its revocation on another replica, or its expiry.
const RECHECK_EVERY: Duration = Duration::from_secs(1);

pub struct Caller {
    pub token: v1::Token,
    /// Ends the token's streams once it is revoked or has expired.
    pub ended: CancellationToken,
    streams: Arc<Semaphore>,
}

impl Caller {
    /// The caller that the auth layer found for `request`.
    pub fn of<T>(request: &tonic::Request<T>) -> Result<Arc<Self>, ApiError> {
        request.extensions().get::<Arc<Self>>().cloned().ok_or(ApiError::TokenMissing)
    }

    pub fn sees(&self, project: &str) -> bool {
        self.token.projects.is_empty() || self.token.projects.iter().any(|own| own == project)
    }

    /// Another project is as unknown as one that does not exist.
    pub fn require(&self, project: &str) -> Result<(), ApiError> {
        if self.sees(project) { Ok(()) } else { Err(EngineError::NoProject(project.into()).into()) }
    }

    /// The projects that a list covers, where none means all. `asked` is one project, or empty.
    pub fn scope(&self, asked: &str) -> Result<Vec<String>, ApiError> {
        if asked.is_empty() {
            Ok(self.token.projects.clone())
        } else {
            self.require(asked).map(|()| vec![asked.into()])
        }
    }

    /// To be held for as long as a stream or a wait lasts.
    pub fn open_stream(&self) -> Result<OwnedSemaphorePermit, ApiError> {
        self.streams.clone().try_acquire_owned().map_err(|_| ApiError::TooManyStreams(stream_limit(&self.token)))
    }
}

/// A whole fleet may share one worker's token.
fn stream_limit(token: &v1::Token) -> usize {
    if token.role() == v1::Role::Worker { limits::STREAMS_PER_WORKER_TOKEN } else { limits::STREAMS_PER_TOKEN }
}

/// Remembers the valid tokens that it has seen, so that a call costs no query and goes on while the database is away.
#[derive(Clone)]
pub struct Callers {
    store: Store,
    by_secret: Arc<Mutex<HashMap<String, Arc<Caller>>>>,
}

impl Callers {
    pub fn new(store: Store) -> Self {
        Self { store, by_secret: Arc::default() }
    }

    pub async fn identify(&self, secret: &str) -> Result<Arc<Caller>, ApiError> {
        if let Some(known) = self.by_secret.lock().expect("no holder panics").get(secret) {
            return Ok(known.clone());
        }
        let token = self.store.valid_token(secret).await?.ok_or(ApiError::TokenInvalid)?;
        let streams = Arc::new(Semaphore::new(stream_limit(&token)));
        let caller = Arc::new(Caller { token, ended: CancellationToken::new(), streams });
        Ok(self.by_secret.lock().expect("no holder panics").entry(secret.into()).or_insert(caller).clone())
    }

    pub async fn recheck(&self) -> Result<(), StoreError> {
        let names: Vec<String> =
            self.by_secret.lock().expect("no holder panics").values().map(|it| it.token.name.clone()).collect();
        let ended = self.store.ended_tokens(&names).await?;
        let mut known = self.by_secret.lock().expect("no holder panics");
        known.extract_if(|_, caller| ended.contains(&caller.token.name)).for_each(|(_, caller)| caller.ended.cancel());
        Ok(())
    }

    pub async fn recheck_for_ever(self) {
        loop {
            tokio::time::sleep(RECHECK_EVERY).await;
            if let Err(error) = self.recheck().await {
                tracing::debug!("cannot check tokens: {error}");
            }
        }
    }
}
