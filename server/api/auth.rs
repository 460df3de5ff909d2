//! The tower layer that lets a call through only with a token whose role allows it.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    task::{Context, Poll},
    time::{Duration, Instant},
};

use drover::{convert, v1::Role};
use futures_util::future::BoxFuture;
use tonic::{
    Status,
    body::Body,
    transport::server::{TcpConnectInfo, TlsConnectInfo},
};
use tower::{Layer, Service};

use super::ApiError;
use crate::store::{Caller, Store};

/// How long another replica may go on accepting a revoked token.
const REMEMBER_FOR: Duration = Duration::from_secs(2);

/// The least role that may call `path`, or nothing if it needs no token. A method not named here is for admins.
fn required_role(path: &str) -> Option<Role> {
    let (service, method) = path.trim_start_matches('/').split_once('/').unwrap_or_default();
    let reads = ["Get", "List", "Stream", "Wait"].iter().any(|verb| method.starts_with(verb));
    Some(match (service, method) {
        // A webhook is checked by its signature.
        ("grpc.health.v1.Health" | "webhooks", _) => return None,
        ("grpc.reflection.v1.ServerReflection" | "grpc.reflection.v1alpha.ServerReflection", _) => return None,
        ("drover.v1.LeaseService", _) => Role::Worker,
        ("drover.v1.TaskService" | "drover.v1.ProjectService" | "drover.v1.WorkerService", _) if reads => Role::Viewer,
        ("drover.v1.TaskService", _) => Role::Operator,
        ("drover.v1.ProjectService", "CheckProject" | "PauseProject" | "ResumeProject") => Role::Operator,
        ("drover.v1.WorkerService", "DrainWorker") => Role::Operator,
        _ => Role::Admin,
    })
}

fn satisfies(has: Role, needs: Role) -> bool {
    has == needs
        || matches!((has, needs), (Role::Admin, Role::Operator | Role::Viewer) | (Role::Operator, Role::Viewer))
}

/// Looks tokens up, and remembers the valid ones briefly so that most calls cost no query.
#[derive(Clone)]
pub struct Callers {
    store: Store,
    needs_certificate: bool,
    known: Arc<Mutex<HashMap<String, (Caller, Instant)>>>,
}

impl Callers {
    pub fn new(store: Store, needs_certificate: bool) -> Self {
        Self { store, needs_certificate, known: Arc::default() }
    }

    pub fn forget(&self) {
        self.known.lock().expect("no holder panics").clear();
    }

    async fn identify(&self, secret: &str) -> Result<Caller, ApiError> {
        let known = self.known.lock().expect("no holder panics").get(secret).cloned();
        if let Some((caller, _)) = known.filter(|(_, since)| since.elapsed() < REMEMBER_FOR) {
            return Ok(caller);
        }
        let asked = Instant::now();
        let caller =
            self.store.caller(secret).await?.filter(|caller| !caller.is_revoked).ok_or(ApiError::TokenInvalid)?;
        self.known.lock().expect("no holder panics").insert(secret.into(), (caller.clone(), asked));
        Ok(caller)
    }

    async fn authorize(&self, request: &http::request::Parts, needs: Role) -> Result<Caller, ApiError> {
        let certificates =
            request.extensions.get::<TlsConnectInfo<TcpConnectInfo>>().and_then(TlsConnectInfo::peer_certs);
        if self.needs_certificate && certificates.is_none() {
            return Err(ApiError::CertificateMissing);
        }
        let header = request.headers.get(http::header::AUTHORIZATION).and_then(|value| value.to_str().ok());
        let bearer = header
            .and_then(|header| header.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let caller = self.identify(bearer.ok_or(ApiError::TokenMissing)?.1.trim()).await?;
        if satisfies(caller.role, needs) {
            return Ok(caller);
        }
        let word = |role: Role| convert::word(role.as_str_name());
        Err(ApiError::RoleForbids { name: caller.name, has: word(caller.role), needs: word(needs) })
    }
}

/// The name of the token that `request` came with.
pub fn author<T>(request: &tonic::Request<T>) -> String {
    request.extensions().get::<Caller>().map(|caller| caller.name.clone()).unwrap_or_default()
}

#[derive(Clone)]
pub struct AuthLayer(pub Callers);

#[derive(Clone)]
pub struct Authenticated<S> {
    callers: Callers,
    inner: S,
}

impl<S> Layer<S> for AuthLayer {
    type Service = Authenticated<S>;

    fn layer(&self, inner: S) -> Authenticated<S> {
        Authenticated { callers: self.0.clone(), inner }
    }
}

impl<S> Service<http::Request<Body>> for Authenticated<S>
where
    S: Service<http::Request<Body>, Response = http::Response<Body>, Future: Send> + Clone + Send + 'static,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<S::Response, S::Error>>;

    fn poll_ready(&mut self, context: &mut Context) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: http::Request<Body>) -> Self::Future {
        // The instance that was polled is the one that is ready.
        let spare = self.inner.clone();
        let mut inner = std::mem::replace(&mut self.inner, spare);
        let callers = self.callers.clone();
        Box::pin(async move {
            let (mut request, body) = request.into_parts();
            if let Some(needs) = required_role(request.uri.path()) {
                match callers.authorize(&request, needs).await {
                    Ok(caller) => drop(request.extensions.insert(caller)),
                    Err(error) => return Ok(Status::from(error).into_http()),
                }
            }
            inner.call(http::Request::from_parts(request, body)).await
        })
    }
}
