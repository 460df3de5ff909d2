//! Passes one call to the model's provider, or refuses it. Both bodies stream, unless the call must be signed.

use std::{error::Error, io, sync::Arc};

use globset::{GlobBuilder, GlobSet};
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode, header, request::Parts};
use http_body_util::{BodyExt, LengthLimitError, Limited, StreamBody};
use hyper::body::{Body as _, Incoming};
use reqwest::Body;
use serde_json::json;
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio_stream::wrappers::ReceiverStream;

use super::{
    Counted, Meter, Provider, describe_error,
    keys::{Entry, Keyring},
    reply::Reply,
};
use crate::worker::{
    failure::{Failure, FailureKind},
    sandbox::http::{Connection, end_to_end},
};

/// Anthropic's API takes 32 MB, and OpenAI's 50 MB of images.
const LARGEST_REQUEST: u32 = 64 << 20;

/// The real key is put only into these headers, since a provider may echo others.
const KEY_HEADERS: [&str; 3] = ["authorization", "x-api-key", "x-goog-api-key"];

pub struct Relay {
    keyring: Keyring,
    provider: Provider,
    calls: GlobSet,
    meter: Arc<Meter>,
    /// One permit for each byte that calls may hold while they are signed and sent.
    memory: Semaphore,
}

type Refusal = (StatusCode, String);

impl Relay {
    pub fn new(keyring: Keyring, provider: Provider, calls: &[&str], meter: Arc<Meter>) -> io::Result<Self> {
        let calls = calls.iter().map(|call| GlobBuilder::new(call).literal_separator(true).build());
        let calls = calls.collect::<Result<Vec<_>, _>>().and_then(GlobSet::new).map_err(io::Error::other)?;
        Ok(Self { keyring, provider, calls, meter, memory: Semaphore::new(LARGEST_REQUEST as usize) })
    }

    /// Relays a call. The provider's errors and rate limits are returned unchanged, and the gateway's own refusals have
    /// the same shape.
    pub async fn answer(self: Arc<Self>, request: Request<Incoming>, connection: Connection) -> Response<Body> {
        let (respond, response) = oneshot::channel();
        let only_counts =
            ["count_tokens", "count-tokens", "countTokens"].iter().any(|it| request.uri().path().contains(it));
        // The reply is read to its end even if the caller hangs up, since its token counts come last.
        connection.spawn(async move {
            match self.pass_on(request).await {
                Ok(reply) if !only_counts => self.count(reply, respond).await,
                other => drop(respond.send(other.unwrap_or_else(refuse))),
            }
        });
        response.await.unwrap_or_else(|_| refuse((StatusCode::SERVICE_UNAVAILABLE, "the job has ended".into())))
    }

    /// Passes a reply to the caller frame by frame, and adds its tokens to the meter.
    async fn count(&self, response: Response<Body>, respond: oneshot::Sender<Response<Body>>) {
        let ((head, mut body), (frames, received)) = (response.into_parts(), mpsc::channel(1));
        let content_type = head.headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let (mut reply, mut counted) = (Reply::new(content_type.unwrap_or_default()), Counted::default());
        drop(respond.send(Response::from_parts(head, Body::wrap(StreamBody::new(ReceiverStream::new(received))))));
        while let Some(frame) = body.frame().await {
            let is_broken = frame.is_err();
            if let Some(chunk) = frame.as_ref().ok().and_then(|frame| frame.data_ref()) {
                reply.push(chunk);
                let now = self.meter.price(reply.model(), reply.tokens());
                self.meter.recount(std::mem::replace(&mut counted, now), now);
            }
            drop(frames.send(frame).await);
            if is_broken {
                break;
            }
        }
    }

    async fn pass_on(&self, request: Request<Incoming>) -> Result<Response<Body>, Refusal> {
        let (mut head, body) = request.into_parts();
        let (entry, token) = self.put_in_keys(&mut head.headers).await?;
        self.admit(&head, &body)?;
        let reply = self.send(head, body, entry).await?;
        if reply.status() == StatusCode::UNAUTHORIZED && self.keyring.has_newer(entry, &token).await {
            // The gateway cannot retry, since the request's body is consumed. Agents retry after this status.
            return Err((StatusCode::SERVICE_UNAVAILABLE, "the login has just been renewed; try again".into()));
        }
        let (mut head, body) = Response::from(reply).into_parts();
        (head.headers, head.version) = (end_to_end(head.headers), http::Version::HTTP_11);
        self.meter.note_headroom(&head.headers);
        Ok(Response::from_parts(head, body))
    }

    fn admit(&self, head: &Parts, body: &Incoming) -> Result<(), Refusal> {
        if head.headers.contains_key(header::UPGRADE) {
            // Codex then falls back from a WebSocket to plain calls.
            return Err((StatusCode::UPGRADE_REQUIRED, "WebSockets are not supported".into()));
        }
        let call = format!("{} {}", head.method, head.uri.path());
        // A provider could read a path with escapes or `..` as another path. Only Bedrock's model names need escapes.
        let plain = match self.provider {
            Provider::Bedrock { .. } => call.replace("%3A", "").replace("%2F", ""),
            _ => call.clone(),
        };
        if !self.calls.is_match(&call) || plain.contains(['%', '\\']) || plain.contains("..") {
            return Err((StatusCode::NOT_FOUND, format!("{call} is no model call, so it is not passed on")));
        }
        if body.size_hint().lower() > LARGEST_REQUEST.into() {
            return Err(too_large());
        }
        let spent = (StatusCode::PAYMENT_REQUIRED, "the job has spent what was left of the task's budget".into());
        self.meter.allows_a_call().then_some(()).ok_or(spent)
    }

    async fn send(&self, mut head: Parts, body: Incoming, entry: &Entry) -> Result<reqwest::Response, Refusal> {
        let path = head.uri.path_and_query().map_or("", |it| it.as_str());
        let url = format!("{}{path}", self.provider.address(head.uri.path()));
        head.headers = end_to_end(head.headers);
        // The reply must be uncompressed, since the meter reads it as it passes.
        head.headers.remove(header::ACCEPT_ENCODING);
        self.provider.add_headers(&mut head.headers);
        let size = body.size_hint().upper().map_or(LARGEST_REQUEST, |size| size as u32);
        let body = Limited::new(body, LARGEST_REQUEST as usize);
        let (body, _memory) = match &self.provider {
            Provider::Bedrock { region, .. } if entry.signs() => {
                let memory = self.memory.acquire_many(size).await.ok();
                let bytes = body.collect().await.map_err(|_| too_large())?.to_bytes();
                head.uri =
                    url.parse().map_err(|_| (StatusCode::BAD_GATEWAY, "Bedrock's address is not a URL".into()))?;
                self.keyring.clouds.sign_for_bedrock(&mut head, &bytes, region).await.map_err(without_login)?;
                (Body::from(bytes), memory)
            }
            _ => (Body::wrap(body), None),
        };
        self.keyring.client.request(head.method, url).headers(head.headers).body(body).send().await.map_err(|error| {
            let mut causes = std::iter::successors(Some(&error as &dyn Error), |it| (*it).source());
            match causes.any(|cause| cause.is::<LengthLimitError>()) {
                true => too_large(),
                false => (StatusCode::BAD_GATEWAY, format!("no connection to the model: {}", describe_error(error))),
            }
        })
    }

    /// Replaces the dummy keys in `headers` with real ones. Returns one of the keys that the call used, with its token.
    async fn put_in_keys(&self, headers: &mut HeaderMap) -> Result<(&Entry, String), Refusal> {
        let mut used = None;
        for name in KEY_HEADERS {
            let Some(sent) = headers.get(name).and_then(|value| value.to_str().ok()) else { continue };
            let (scheme, dummy) = sent.strip_prefix("Bearer ").map_or(("", sent), |dummy| ("Bearer ", dummy));
            let Some(entry) = self.keyring.behind(dummy) else { continue };
            let token = self.keyring.token(entry).await.map_err(without_login)?;
            let unfit =
                |_| (StatusCode::UNAUTHORIZED, "the worker's API key holds a character that no key has".to_owned());
            let mut value = HeaderValue::from_str(&format!("{scheme}{token}")).map_err(unfit)?;
            value.set_sensitive(true);
            drop(if entry.signs() { headers.remove(name) } else { headers.insert(name, value) });
            used = Some((entry, token));
        }
        let remedy = "if the agent's program has a login of its own, set agent.gateway = false";
        used.ok_or((StatusCode::UNAUTHORIZED, format!("that is not this job's API key; {remedy}")))
    }
}

fn refuse((status, why): Refusal) -> Response<Body> {
    let error = json!({"type": "api_error", "code": status.as_u16(), "message": format!("drover's gateway: {why}")});
    let mut response = Response::new(Body::from(json!({"type": "error", "error": error}).to_string()));
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

fn too_large() -> Refusal {
    (StatusCode::PAYLOAD_TOO_LARGE, format!("a request may have {} MiB", LARGEST_REQUEST >> 20))
}

fn without_login(failure: Failure) -> Refusal {
    let is_final = failure.kind == FailureKind::AgentUnfit;
    (if is_final { StatusCode::UNAUTHORIZED } else { StatusCode::BAD_GATEWAY }, failure.message)
}
