//! Plain HTTP, on the same port as gRPC.

mod webhooks;

use axum::{Router, routing::post};

use crate::Services;

pub fn routes(services: Services) -> Router {
    Router::new().route("/webhooks/{project}", post(webhooks::receive)).with_state(services)
}
