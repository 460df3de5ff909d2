//! `/metrics`, for a viewer's token.

use axum::{
    extract::State,
    http::{header, request::Parts},
    response::IntoResponse,
};
use drover::v1::Role;

use super::{Web, WebError};
use crate::server::metrics;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub async fn scrape(State(web): State<Web>, request: Parts) -> Result<impl IntoResponse, WebError> {
    let caller = web.auth.identify(&request).await?;
    caller.require_role(Role::Viewer)?;
    let page = metrics::scrape(&web.services, |project| caller.sees(project)).await?;
    Ok(([(header::CONTENT_TYPE, OPEN_METRICS)], page))
}
