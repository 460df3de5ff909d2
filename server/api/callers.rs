//! Caches the tokens and logins that are in use, and checks what each may access.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use async_trait::async_trait;
use drover::{
    convert, limits,
    v1::{self, Role},
};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;

use super::{ApiError, Grant, person_with};
use crate::server::{
    engine::EngineError,
    runtime::{Loop, Next, Topic, Wakeups},
    store::{Holder, LoginId, LoginKind, Store, StoreError},
};

/// The database's clock decides when a token expires. It may lag this server's, and the loop must not spin meanwhile.
const LEAST_PAUSE: Duration = Duration::from_millis(250);

pub struct Caller {
    pub token: v1::Token,
    /// Ends the caller's streams once its token is revoked or has expired, or its login has ended.
    pub ended: CancellationToken,
    streams: Arc<Semaphore>,
}

impl Caller {
    /// The caller that the auth layer found for `request`.
    pub fn of<T>(request: &tonic::Request<T>) -> Result<Arc<Self>, ApiError> {
        request.extensions().get::<Arc<Self>>().cloned().ok_or(ApiError::TokenMissing)
    }

    pub fn require_role(&self, needs: Role) -> Result<(), ApiError> {
        let (has, word) = (self.token.role(), |role: Role| convert::word(role.as_str_name()));
        let outranks =
            matches!((has, needs), (Role::Admin, Role::Operator | Role::Viewer) | (Role::Operator, Role::Viewer));
        match has == needs || outranks {
            true => Ok(()),
            false => Err(ApiError::RoleForbids { name: self.token.name.clone(), has: word(has), needs: word(needs) }),
        }
    }

    pub fn sees(&self, project: &str) -> bool {
        self.token.projects.is_empty() || self.token.projects.iter().any(|own| own == project)
    }

    /// Fails with "no such project" if the token may not see `project`, so as not to reveal that it exists.
    pub fn require(&self, project: &str) -> Result<(), ApiError> {
        if self.sees(project) { Ok(()) } else { Err(EngineError::NoProject(project.into()).into()) }
    }

    /// Returns the projects that a list covers; an empty result means all. `asked` is one project, or empty.
    pub fn scope(&self, asked: &str) -> Result<Vec<String>, ApiError> {
        if asked.is_empty() {
            Ok(self.token.projects.clone())
        } else {
            self.require(asked).map(|()| vec![asked.into()])
        }
    }

    /// The permit must be held for as long as the stream or the wait lasts.
    pub fn open_stream(&self) -> Result<OwnedSemaphorePermit, ApiError> {
        self.streams.clone().try_acquire_owned().map_err(|_| ApiError::TooManyStreams(stream_limit(&self.token)))
    }
}

/// A worker token has its own limit, because a whole fleet may share it.
fn stream_limit(token: &v1::Token) -> usize {
    if token.role() == v1::Role::Worker { limits::STREAMS_PER_WORKER_TOKEN } else { limits::STREAMS_PER_TOKEN }
}

/// Caches valid tokens, so that authentication costs no query and keeps working through a database outage.
#[derive(Clone)]
pub struct Callers {
    store: Store,
    wakeups: Wakeups,
    known: Arc<Mutex<Known>>,
}

#[derive(Default)]
struct Known {
    by_name: HashMap<String, Arc<Caller>>,
    by_secret: HashMap<String, Arc<Caller>>,
    /// These are kept only so that their streams can be ended. Each call reads its login from the database.
    by_login: HashMap<LoginId, Arc<Caller>>,
}

impl Callers {
    pub fn new(store: Store, wakeups: Wakeups) -> Self {
        Self { store, wakeups, known: Arc::default() }
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().expect("no holder panics")
    }

    fn admit(&self, token: Option<v1::Token>) -> Result<Arc<Caller>, ApiError> {
        let token = token.ok_or(ApiError::TokenInvalid)?;
        let (name, streams) = (token.name.clone(), Arc::new(Semaphore::new(stream_limit(&token))));
        let mut known = self.known();
        let caller = known.by_name.entry(name).or_insert_with(|| {
            // The token may have been revoked since it was read, and its expiry needs a timer.
            self.wakeups.wake(Topic::Tokens);
            Arc::new(Caller { token, ended: CancellationToken::new(), streams })
        });
        Ok(caller.clone())
    }

    pub async fn identify(&self, secret: &str) -> Result<Arc<Caller>, ApiError> {
        if let Some(known) = self.known().by_secret.get(secret).filter(|known| !known.ended.is_cancelled()) {
            return Ok(known.clone());
        }
        let caller = self.admit(self.store.valid_token(secret).await?)?;
        self.known().by_secret.insert(secret.into(), caller.clone());
        Ok(caller)
    }

    pub async fn of_login(&self, id: LoginId, grants: &[Grant]) -> Result<Arc<Caller>, ApiError> {
        let caller = match self.store.holder_of_login(&id, LoginKind::Cookie).await?.ok_or(ApiError::TokenInvalid)? {
            Holder::Token(token) => {
                let Caller { token, ended, streams } = &*self.admit(Some(token))?;
                Caller { token: token.clone(), ended: ended.child_token(), streams: streams.clone() }
            }
            Holder::Person { name, groups } => {
                let token = person_with(&name, &groups, grants).ok_or(ApiError::TokenInvalid)?;
                let streams = Arc::new(Semaphore::new(stream_limit(&token)));
                Caller { token, ended: CancellationToken::new(), streams }
            }
        };
        let mut known = self.known();
        let caller = known.by_login.entry(id).or_insert_with(|| {
            // The login may have ended since it was read.
            self.wakeups.wake(Topic::Tokens);
            Arc::new(caller)
        });
        Ok(caller.clone())
    }

    /// Ends the login and its streams, on every replica.
    pub async fn end_login(&self, id: &LoginId) -> Result<(), StoreError> {
        self.store.end_login(id).await?;
        self.known().by_login.remove(id).inspect(|caller| caller.ended.cancel());
        self.wakeups.announce(Topic::Tokens);
        Ok(())
    }

    pub async fn recheck(&self) -> Result<(), StoreError> {
        let names: Vec<String> = self.known().by_name.keys().cloned().collect();
        let ids: Vec<LoginId> = self.known().by_login.keys().cloned().collect();
        let (tokens, logins) = (self.store.ended_tokens(&names).await?, self.store.ended_logins(&ids).await?);
        let mut known = self.known();
        tokens.iter().filter_map(|name| known.by_name.remove(name)).for_each(|caller| caller.ended.cancel());
        logins.iter().filter_map(|id| known.by_login.remove(id)).for_each(|caller| caller.ended.cancel());
        known.by_secret.retain(|_, caller| !caller.ended.is_cancelled());
        Ok(())
    }
}

/// Ends the streams of tokens and logins that were ended on another replica, or have expired.
#[async_trait]
impl Loop for Callers {
    fn topic(&self) -> Topic {
        Topic::Tokens
    }

    async fn tick(&mut self) -> Result<Next, StoreError> {
        let is_idle = |known: &Known| known.by_name.is_empty() && known.by_login.is_empty();
        if is_idle(&self.known()) {
            return Ok(Next::WhenWoken);
        }
        self.recheck().await?;
        let known = self.known();
        let expiry = known.by_name.values().filter_map(|it| convert::from_timestamp(it.token.expire_time?)).min();
        Ok(expiry.map_or(Next::Poll, |time| Next::PollOr(convert::time_until(time).max(LEAST_PAUSE))))
    }
}
