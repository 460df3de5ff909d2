//! The tower layer that lets a call through only with a token whose role allows it, and keeps the audit trail.

use std::{
    sync::{Arc, OnceLock},
    task::{Context, Poll},
};

use drover::{
    limits, text,
    v1::{self, Role},
};
use futures_util::future::BoxFuture;
use http::request::Parts;
use tokio::task::JoinError;
use tonic::{
    Code, Status,
    body::Body,
    transport::server::{TcpConnectInfo, TlsConnectInfo},
};
use tower::{Layer, Service};

use super::{
    ApiError,
    admission::CallLimits,
    audit::AuditQueue,
    callers::{Caller, Callers},
};

/// What a method asks of its caller.
struct Rule {
    role: Role,
    /// The method concerns the whole server, so a token that is limited to projects may not call it.
    is_global: bool,
    is_audited: bool,
}

/// Returns `None` for a path that needs no token. A method that is not named here is for admins.
fn rule(path: &str) -> Option<Rule> {
    let (service, method) = path.trim_start_matches('/').split_once('/').unwrap_or_default();
    let reads = ["Get", "List", "Stream", "Wait"].iter().any(|verb| method.starts_with(verb));
    let (role, is_global) = match (service, method) {
        // Health and reflection are open, and the plain HTTP routes do their own checks.
        _ if !service.starts_with("drover.") => return None,
        ("drover.v1.TokenService", "CreateLogin") => (Role::Viewer, false),
        ("drover.v1.LeaseService", _) => (Role::Worker, false),
        ("drover.v1.ProjectService" | "drover.v1.WorkerService", _) if reads => (Role::Viewer, false),
        ("drover.v1.TaskService" | "drover.v1.CampaignService" | "drover.v1.ScheduleService", _) => {
            (if reads { Role::Viewer } else { Role::Operator }, false)
        }
        ("drover.v1.ProjectService", "CheckProject" | "PauseProject" | "ResumeProject") => (Role::Operator, false),
        ("drover.v1.WorkerService", "DrainWorker") => (Role::Operator, true),
        // Settings name the server's variables and run commands on any worker, so they too are global.
        _ => (Role::Admin, true),
    };
    let changes_nothing = reads || method == "ValidateProjectSettings";
    Some(Rule { role, is_global, is_audited: !changes_nothing && (role != Role::Worker || method == "ReportSettings") })
}

fn authorize(caller: &Caller, rule: &Rule) -> Result<(), ApiError> {
    caller.require_role(rule.role)?;
    let token = &caller.token;
    if rule.is_global && !token.projects.is_empty() { Err(ApiError::ScopeForbids(token.name.clone())) } else { Ok(()) }
}

/// The other end of a request's connection.
#[derive(Clone)]
pub struct Peer {
    address: String,
    pub uses_tls: bool,
    has_certificate: bool,
}

impl Peer {
    /// A call that the dashboard's bridge forwards carries the browser's `Peer` as an extension.
    pub fn of(request: &Parts) -> Self {
        request.extensions.get::<Self>().cloned().unwrap_or_else(|| {
            let tls = request.extensions.get::<TlsConnectInfo<TcpConnectInfo>>();
            let tcp = request.extensions.get::<TcpConnectInfo>().or(tls.map(TlsConnectInfo::get_ref));
            Self {
                address: tcp
                    .and_then(TcpConnectInfo::remote_addr)
                    .map(|address| address.ip().to_string())
                    .unwrap_or_default(),
                uses_tls: tls.is_some(),
                has_certificate: tls.and_then(TlsConnectInfo::peer_certs).is_some(),
            }
        })
    }
}

/// What a call acted on, which only its handler knows.
#[derive(Clone, Default)]
struct Subject(Arc<OnceLock<String>>);

/// Returns the caller, and a way to name what the call acts on in the audit trail.
pub fn audited<T>(request: &tonic::Request<T>) -> Result<(Arc<Caller>, impl Fn(&str) + use<T>), ApiError> {
    let subject = request.extensions().get::<Subject>().cloned().unwrap_or_default();
    Ok((Caller::of(request)?, move |name: &str| {
        drop(subject.0.set(text::printable(&text::cut(name, limits::TITLE)).into()))
    }))
}

#[derive(Clone)]
pub struct AuthLayer {
    pub audit: AuditQueue,
    pub callers: Callers,
    pub call_limits: Arc<CallLimits>,
    pub needs_certificate: bool,
}

impl AuthLayer {
    pub fn require_certificate(&self, request: &Parts) -> Result<(), ApiError> {
        if self.needs_certificate && !Peer::of(request).has_certificate {
            Err(ApiError::CertificateMissing)
        } else {
            Ok(())
        }
    }

    pub async fn identify(&self, request: &Parts) -> Result<Arc<Caller>, ApiError> {
        self.require_certificate(request)?;
        // Only this server's own code can set an extension: the dashboard does, for a valid cookie.
        if let Some(caller) = request.extensions.get::<Arc<Caller>>() {
            return Ok(caller.clone());
        }
        let header = request.headers.get(http::header::AUTHORIZATION).and_then(|value| value.to_str().ok());
        let bearer = header
            .and_then(|header| header.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        self.callers.identify(bearer.ok_or(ApiError::TokenMissing)?.1.trim()).await
    }

    /// Calls without a valid token are not recorded, since anyone could fill the trail with them.
    async fn guard<S>(self, mut inner: S, rule: Rule, request: http::Request<Body>) -> Result<S::Response, S::Error>
    where
        S: Service<http::Request<Body>, Response = http::Response<Body>>,
    {
        let (mut request, body) = request.into_parts();
        let caller = match self.identify(&request).await {
            Ok(caller) => caller,
            Err(error) => return Ok(Status::from(error).into_http()),
        };
        let _permit = match self.call_limits.enter(&mut request).await {
            Ok(permit) => permit,
            Err(error) => return Ok(Status::from(error).into_http()),
        };
        let (subject, mut entry) = (Subject::default(), entry(&request, &caller));
        let response = match authorize(&caller, &rule) {
            Err(error) => Status::from(error).into_http(),
            Ok(()) => {
                request.extensions.insert(caller);
                request.extensions.insert(subject.clone());
                inner.call(http::Request::from_parts(request, body)).await?
            }
        };
        // A failed gRPC call has its status in the response's headers.
        let status = Status::from_header_map(response.headers()).filter(|status| status.code() != Code::Ok);
        if rule.is_audited || status.as_ref().is_some_and(|status| status.code() == Code::PermissionDenied) {
            entry.subject = subject.0.get().cloned().unwrap_or_default();
            entry.outcome = status.map_or("OK".into(), |status| drover::client::reason(&status));
            self.audit.record(entry).await;
        }
        Ok(response)
    }
}

fn entry(request: &Parts, caller: &Caller) -> v1::AuditEntry {
    v1::AuditEntry {
        token: caller.token.name.clone(),
        method: text::cut(request.uri.path().rsplit('/').next().unwrap_or_default(), limits::NAME).into(),
        address: Peer::of(request).address,
        ..v1::AuditEntry::default()
    }
}

#[derive(Clone)]
pub struct Authenticated<S> {
    layer: AuthLayer,
    inner: S,
}

impl<S> Layer<S> for AuthLayer {
    type Service = Authenticated<S>;

    fn layer(&self, inner: S) -> Authenticated<S> {
        Authenticated { layer: self.clone(), inner }
    }
}

impl<S> Service<http::Request<Body>> for Authenticated<S>
where
    S: Service<http::Request<Body>, Response = http::Response<Body>, Future: Send, Error: Send>
        + Clone
        + Send
        + 'static,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<S::Response, S::Error>>;

    fn poll_ready(&mut self, context: &mut Context) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: http::Request<Body>) -> Self::Future {
        let Some(rule) = rule(request.uri().path()) else { return Box::pin(self.inner.call(request)) };
        // Only the instance that was polled is ready, so this call takes it and leaves the clone.
        let spare = self.inner.clone();
        let (inner, is_audited) = (std::mem::replace(&mut self.inner, spare), rule.is_audited);
        let guarded = self.layer.clone().guard(inner, rule, request);
        if !is_audited {
            return Box::pin(guarded);
        }
        // An audited call runs in its own tokio task, so that a caller cannot avoid the audit by hanging up.
        let guarded = tokio::spawn(guarded);
        let broken = |error: JoinError| if error.is_panic() { ApiError::Panicked } else { ApiError::Stopping };
        Box::pin(async move { guarded.await.unwrap_or_else(|error| Ok(Status::from(broken(error)).into_http())) })
    }
}
