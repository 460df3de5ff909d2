//! Receives webhooks. A webhook only makes refreshes due now, and is answered once they are stored in the outbox.

use std::time::Duration;

use axum::{
    body::{Body, to_bytes},
    extract::{Path, State},
    http::{HeaderMap, StatusCode},
};
use drover::limits;
use rand::seq::IteratorRandom;
use tokio::{sync::Semaphore, time::timeout};

use crate::server::{
    forge,
    integrations::{Hint, WebhookError, read_webhook},
    model::{ForgeCall, ThreadNumber},
    runtime::Topic,
    services::Services,
    store::StoreError,
};

/// Bounds what one push to a base branch costs. The other pull requests wait for their next regular refresh.
const REFRESHES_PER_PUSH: usize = 10;
/// How long handling a webhook may take. Forges give up sooner.
const TIMEOUT: Duration = Duration::from_secs(30);
/// A body is read before its signature can be checked, so this bounds the memory that unauthenticated senders use.
static READING: Semaphore = Semaphore::const_new(8);

type Reply = (StatusCode, String);

pub async fn receive(
    State(services): State<Services>,
    Path(name): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> Reply {
    let accepted = timeout(TIMEOUT, accept(&services, &name, &headers, body));
    let too_slow = |_| (StatusCode::SERVICE_UNAVAILABLE, "it took too long; the next poll catches up".into());
    let (status, message) = accepted.await.map_err(too_slow).flatten().unwrap_or_else(|refusal| refusal);
    (status, message + "\n")
}

async fn accept(services: &Services, name: &str, headers: &HeaderMap, body: Body) -> Result<Reply, Reply> {
    let unavailable = |_: StoreError| {
        (StatusCode::SERVICE_UNAVAILABLE, "the database is unavailable; the next poll catches up".into())
    };
    let project = match services.projects.get(name) {
        None if drover::text::is_name(name) => {
            services.projects.load(&services.store, name).await.map_err(unavailable)?.and_then(Result::ok)
        }
        known => known,
    };
    let settings = project.as_ref().filter(|it| !it.record.is_removed).and_then(|it| it.settings.forge.as_ref());
    let (kind, secret) = settings.and_then(|forge| Some((forge.kind, forge::webhook_secret(forge)?))).ok_or((
        StatusCode::NOT_FOUND,
        "no project of this name takes webhooks; set forge.webhook_secret_env, and that variable on the server".into(),
    ))?;
    let permit = READING.acquire().await;
    let body = to_bytes(body, limits::WEBHOOK).await.map_err(|_| {
        (
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("the payload is over the limit of {}", limits::display(limits::WEBHOOK)),
        )
    })?;
    let hints = read_webhook(kind, &secret, headers, &body).map_err(|error| match error {
        WebhookError::Signature => (StatusCode::UNAUTHORIZED, error.to_string()),
        WebhookError::Malformed(_) => (StatusCode::BAD_REQUEST, error.to_string()),
    })?;
    drop((body, permit));

    let threads = threads(services, name, &hints).await.map_err(unavailable)?;
    for &thread in &threads {
        services.store.enqueue(name, ForgeCall::Refresh { thread }).await.map_err(unavailable)?;
    }
    services.runtime.wakeups.announce(Topic::Outbox);
    Ok((
        StatusCode::ACCEPTED,
        if threads.is_empty() { "ignored: nothing here concerns drover" } else { "accepted" }.into(),
    ))
}

async fn threads(services: &Services, project: &str, hints: &[Hint]) -> Result<Vec<ThreadNumber>, StoreError> {
    let needs_pulls = hints.iter().any(|hint| !matches!(hint, Hint::Thread(_)));
    let pulls = if needs_pulls { services.store.watched_pulls(project).await? } else { Vec::new() };
    let threads = hints.iter().flat_map(|hint| match hint {
        Hint::Thread(number) => vec![*number],
        Hint::Commit(commit) => {
            pulls.iter().filter(|(_, delivered, _)| delivered == commit).map(|pull| pull.0.into()).collect()
        }
        Hint::Branch(branch) => {
            let into_it = pulls.iter().filter(|(.., base)| base == branch).map(|pull| pull.0.into());
            into_it.choose_multiple(&mut rand::rng(), REFRESHES_PER_PUSH)
        }
    });
    Ok(threads.collect())
}
