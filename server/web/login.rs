//! The dashboard's login. The cookie stands for a token but does not contain it, because a browser sends a host's
//! cookies to every port of that host.

use std::{sync::Arc, time::Duration};

use axum::{
    body::Bytes,
    extract::State,
    http::{HeaderValue, header, request::Parts},
    response::Response,
};
use drover::convert;
use serde_json::json;

use super::{Web, WebError, json};
use crate::server::{
    api::{ApiError, Caller, Peer},
    store::{LoginKind, new_secret},
};

const LIFETIME: Duration = Duration::from_hours(7 * 24);
/// A page of another origin needs a CORS preflight to send this header, and the server approves no preflight.
const OWN_PAGE_HEADER: &str = "x-drover-dashboard";

/// The name includes the port, so that each server on a host has its own cookie.
fn cookie_name(request: &Parts) -> String {
    let host =
        request.headers.get(header::HOST).and_then(|host| host.to_str().ok()?.parse::<http::uri::Authority>().ok());
    format!("drover_{}", host.as_ref().or(request.uri.authority()).and_then(|host| host.port_u16()).unwrap_or_default())
}

fn cookie(request: &Parts) -> Option<&str> {
    let prefix = cookie_name(request) + "=";
    let headers = request.headers.get_all(header::COOKIE).into_iter().filter_map(|header| header.to_str().ok());
    headers.flat_map(|header| header.split(';')).find_map(|pair| pair.trim().strip_prefix(&prefix))
}

fn with_cookie(mut response: Response, request: &Parts, value: &str, lifetime: Duration) -> Response {
    let is_https = Peer::of(request).uses_tls
        || request.headers.get(header::ORIGIN).is_some_and(|it| it.as_bytes().starts_with(b"https:"));
    let (name, secure) = (cookie_name(request), if is_https { "; Secure" } else { "" });
    let cookie = format!("{name}={value}; Path=/; Max-Age={}; HttpOnly; SameSite=Strict{secure}", lifetime.as_secs());
    response.headers_mut().extend(HeaderValue::try_from(cookie).ok().map(|cookie| (header::SET_COOKIE, cookie)));
    response
}

fn require_own_page(web: &Web, request: &Parts) -> Result<(), ApiError> {
    web.auth.require_certificate(request)?;
    let is_foreign = request.headers.get("sec-fetch-site").is_some_and(|site| site != "same-origin");
    if is_foreign || !request.headers.contains_key(OWN_PAGE_HEADER) { Err(ApiError::CrossSite) } else { Ok(()) }
}

pub(super) async fn caller(web: &Web, request: &Parts) -> Result<Arc<Caller>, ApiError> {
    require_own_page(web, request)?;
    let secret = cookie(request).ok_or(ApiError::TokenMissing)?;
    web.auth.callers.of_login(secret, LoginKind::Cookie).await
}

fn describe(caller: &Caller) -> Response {
    let token = &caller.token;
    json(&json!({"name": token.name, "role": convert::word(token.role().as_str_name()), "projects": token.projects}))
}

pub async fn show(State(web): State<Web>, request: Parts) -> Result<Response, WebError> {
    Ok(describe(&*caller(&web, &request).await?))
}

/// Takes `{"token": …}`, or `{"code": …}` from `CreateLogin`.
pub async fn begin(State(web): State<Web>, request: Parts, body: Bytes) -> Result<Response, WebError> {
    require_own_page(&web, &request)?;
    let given: serde_json::Value = serde_json::from_slice(&body).unwrap_or_default();
    let caller = match (given["code"].as_str(), given["token"].as_str()) {
        (Some(code), _) => web.auth.callers.of_login(code, LoginKind::Code).await?,
        (_, token) => web.auth.callers.identify(token.ok_or(ApiError::TokenMissing)?.trim()).await?,
    };
    caller.require_role(drover::v1::Role::Viewer)?;
    let secret = new_secret();
    web.services.store.create_login(&secret, LoginKind::Cookie, &caller.token.name, LIFETIME).await?;
    Ok(with_cookie(describe(&caller), &request, &secret, LIFETIME))
}

pub async fn end(State(web): State<Web>, request: Parts) -> Result<Response, WebError> {
    require_own_page(&web, &request)?;
    web.services.store.end_login(cookie(&request).unwrap_or_default()).await?;
    Ok(with_cookie(json(&json!({})), &request, "", Duration::ZERO))
}
