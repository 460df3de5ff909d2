//! Verifies a webhook's signature before reading it, and takes from it only a hint of what to refresh.

use drover::settings::ForgeKind;
use hmac::{Hmac, KeyInit, Mac};
use http::HeaderMap;
use serde_json::Value;
use sha2::Sha256;

use crate::server::{integrations::forge::Hint, model::ThreadNumber};

#[derive(Debug, thiserror::Error)]
pub enum WebhookError {
    #[error("the signature is missing or wrong; give the webhook the secret that the server has")]
    Signature,
    #[error("the payload cannot be read: {0}; set the webhook's content type to application/json")]
    Malformed(String),
}

/// Verifies a delivery, and says what it is about. An event that does not concern drover gives no hint.
pub fn read_webhook(
    kind: ForgeKind,
    secret: &str,
    headers: &HeaderMap,
    body: &[u8],
) -> Result<Vec<Hint>, WebhookError> {
    let header = |name: &str| headers.get(name)?.to_str().ok();
    let (signature, event) = match kind {
        ForgeKind::Github => {
            (header("x-hub-signature-256").and_then(|value| value.strip_prefix("sha256=")), header("x-github-event"))
        }
        ForgeKind::Gitea => (
            header("x-gitea-signature").or(header("x-forgejo-signature")),
            header("x-gitea-event").or(header("x-forgejo-event")),
        ),
    };
    let signature = signature.and_then(|value| hex::decode(value).ok()).ok_or(WebhookError::Signature)?;
    let mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).expect("HMAC takes a key of any length");
    mac.chain_update(body).verify_slice(&signature).map_err(|_| WebhookError::Signature)?;

    let payload = serde_json::from_slice(body).map_err(|error| WebhookError::Malformed(error.to_string()))?;
    Ok(hint(event.unwrap_or_default(), &payload).into_iter().collect())
}

fn hint(event: &str, payload: &Value) -> Option<Hint> {
    let thread = |of: &Value| {
        i32::try_from(of["number"].as_i64()?).ok().filter(|number| *number > 0).map(ThreadNumber).map(Hint::Thread)
    };
    let commit = |sha: &Value| {
        let is_commit = |sha: &&str| [40, 64].contains(&sha.len()) && sha.bytes().all(|byte| byte.is_ascii_hexdigit());
        sha.as_str().filter(is_commit).map(|sha| Hint::Commit(sha.into()))
    };
    match event {
        "issues" | "issue_comment" => thread(&payload["issue"]),
        _ if event.starts_with("pull_request") => thread(&payload["pull_request"]),
        // Each refresh costs requests, and a check that has only begun decides nothing.
        "status" if payload["state"] != "pending" => commit(&payload["sha"]),
        "check_run" | "check_suite" if payload["action"] == "completed" => commit(&payload[event]["head_sha"]),
        "push" => {
            let branch = payload["ref"].as_str()?.strip_prefix("refs/heads/")?;
            (!branch.contains(char::is_control)).then(|| Hint::Branch(branch.into()))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn signed(name: &'static str, prefix: &str, body: &[u8]) -> HeaderMap {
        let mac = Hmac::<Sha256>::new_from_slice(b"secret").unwrap().chain_update(body).finalize();
        let mut headers = HeaderMap::new();
        headers.insert(name, format!("{prefix}{}", hex::encode(mac.into_bytes())).parse().unwrap());
        headers.insert("x-github-event", "issues".parse().unwrap());
        headers.insert("x-forgejo-event", "issues".parse().unwrap());
        headers
    }

    #[test]
    fn only_the_signed_bytes_under_the_right_secret_are_read() {
        let body = br#"{"issue": {"number": 7}}"#;
        for (kind, headers) in [
            (ForgeKind::Github, signed("x-hub-signature-256", "sha256=", body)),
            (ForgeKind::Gitea, signed("x-gitea-signature", "", body)),
            (ForgeKind::Gitea, signed("x-forgejo-signature", "", body)),
        ] {
            assert_eq!(read_webhook(kind, "secret", &headers, body).unwrap(), [Hint::Thread(ThreadNumber(7))]);
            assert!(matches!(read_webhook(kind, "other", &headers, body), Err(WebhookError::Signature)));
            assert!(matches!(read_webhook(kind, "secret", &headers, b"{}"), Err(WebhookError::Signature)));
            assert!(matches!(read_webhook(kind, "secret", &HeaderMap::new(), body), Err(WebhookError::Signature)));
        }
    }

    #[test]
    fn each_event_names_what_to_look_at() {
        let sha = "a".repeat(40);
        let (finished, commit) = (json!({"action": "completed", "check_run": {"head_sha": sha}}), sha.clone());
        for (event, payload, expected) in [
            ("pull_request_rejected", json!({"pull_request": {"number": 3}}), Some(Hint::Thread(ThreadNumber(3)))),
            ("check_run", finished, Some(Hint::Commit(commit))),
            ("status", json!({"state": "pending", "sha": sha}), None),
            ("push", json!({"ref": "refs/heads/a/b"}), Some(Hint::Branch("a/b".into()))),
            ("push", json!({"ref": "refs/tags/v1"}), None),
            ("issues", json!({"issue": {"number": 1_i64 << 40}}), None),
            ("ping", json!([]), None),
        ] {
            assert_eq!(hint(event, &payload), expected, "{event}");
        }
    }
}
