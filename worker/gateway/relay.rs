//! Passes one call to the model's provider, or refuses it. Both bodies stream.

use std::{error::Error, io};

use globset::{GlobBuilder, GlobSet};
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode, header};
use http_body_util::{LengthLimitError, Limited};
use hyper::body::{Body as _, Incoming};
use reqwest::Body;
use serde_json::json;

use super::Route;

/// Anthropic's API takes 32 MB, and OpenAI's 50 MB of images.
const LARGEST_REQUEST: usize = 64 << 20;

/// A key is put into these alone, since a provider may echo other headers.
const KEY_HEADERS: [&str; 3] = ["authorization", "x-api-key", "x-goog-api-key"];
/// These describe one connection, and not the message.
const HOP_HEADERS: [&str; 7] =
    ["host", "connection", "keep-alive", "proxy-authorization", "proxy-connection", "te", "transfer-encoding"];

pub struct Key {
    pub dummy: String,
    pub real: String,
}

pub struct Relay {
    client: reqwest::Client,
    provider: String,
    calls: GlobSet,
    keys: Vec<Key>,
}

type Refusal = (StatusCode, String);

impl Relay {
    pub fn new(client: reqwest::Client, route: &Route, keys: Vec<Key>) -> io::Result<Self> {
        let calls = route.calls.iter().map(|call| GlobBuilder::new(call).literal_separator(true).build());
        let calls = calls.collect::<Result<Vec<_>, _>>().and_then(GlobSet::new).map_err(io::Error::other)?;
        Ok(Self { client, provider: route.provider.trim_end_matches('/').to_owned(), calls, keys })
    }

    /// The provider's errors and rate limits come back as they are. A refusal has the shape of such an error.
    pub async fn answer(&self, request: Request<Incoming>) -> Response<Body> {
        self.pass_on(request).await.unwrap_or_else(|(status, why)| {
            let error =
                json!({"type": "api_error", "code": status.as_u16(), "message": format!("drover's gateway: {why}")});
            let mut response = Response::new(Body::from(json!({"type": "error", "error": error}).to_string()));
            *response.status_mut() = status;
            response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
            response
        })
    }

    async fn pass_on(&self, request: Request<Incoming>) -> Result<Response<Body>, Refusal> {
        let (mut head, body) = request.into_parts();
        self.put_in_keys(&mut head.headers)?;
        if head.headers.contains_key(header::UPGRADE) {
            // Codex then falls back from a WebSocket to plain calls.
            return Err((StatusCode::UPGRADE_REQUIRED, "it passes on no WebSocket".into()));
        }
        let call = format!("{} {}", head.method, head.uri.path());
        // A provider could read an escaped or dotted path as another one.
        if !self.calls.is_match(&call) || call.contains(['%', '\\']) || call.contains("..") {
            return Err((StatusCode::NOT_FOUND, format!("{call} is no model call, so it is not passed on")));
        }
        let too_large = || (StatusCode::PAYLOAD_TOO_LARGE, format!("a request may have {} MiB", LARGEST_REQUEST >> 20));
        if body.size_hint().lower() > LARGEST_REQUEST as u64 {
            return Err(too_large());
        }
        let url = format!("{}{}", self.provider, head.uri.path_and_query().map_or("", |it| it.as_str()));
        let call = self.client.request(head.method, url).headers(end_to_end(head.headers));
        let reply = call.body(Body::wrap(Limited::new(body, LARGEST_REQUEST))).send().await.map_err(|error| {
            let error = error.without_url();
            let causes: Vec<_> = std::iter::successors(Some(&error as &dyn Error), |it| (*it).source()).collect();
            if causes.iter().any(|cause| cause.is::<LengthLimitError>()) {
                return too_large();
            }
            let words: Vec<String> = causes.iter().map(ToString::to_string).collect();
            (StatusCode::BAD_GATEWAY, format!("no connection to the model: {}", words.join(": ")))
        })?;
        let (mut head, body) = Response::from(reply).into_parts();
        (head.headers, head.version) = (end_to_end(head.headers), http::Version::HTTP_11);
        Ok(Response::from_parts(head, body))
    }

    fn put_in_keys(&self, headers: &mut HeaderMap) -> Result<(), Refusal> {
        let mut has_key = false;
        for name in KEY_HEADERS {
            let Some(sent) = headers.get(name).and_then(|value| value.to_str().ok()) else { continue };
            let (scheme, dummy) = sent.strip_prefix("Bearer ").map_or(("", sent), |dummy| ("Bearer ", dummy));
            let Some(key) = self.keys.iter().find(|key| key.dummy == dummy) else { continue };
            let unfit =
                |_| (StatusCode::UNAUTHORIZED, "the worker's API key holds a character that no key has".to_owned());
            let mut value = HeaderValue::from_str(&format!("{scheme}{}", key.real)).map_err(unfit)?;
            value.set_sensitive(true);
            headers.insert(name, value);
            has_key = true;
        }
        let remedy = "if the agent's program has a login of its own, set agent.gateway = false";
        has_key.then_some(()).ok_or((StatusCode::UNAUTHORIZED, format!("that is not this job's API key; {remedy}")))
    }
}

fn end_to_end(mut headers: HeaderMap) -> HeaderMap {
    HOP_HEADERS.into_iter().for_each(|name| drop(headers.remove(name)));
    headers
}
