//! Turns a forge's refusal into an error that names its remedy.

use http::{HeaderMap, StatusCode};
use serde_json::Value;

use crate::server::integrations::forge::ForgeError;

/// Extracts the forge's error message. A body that is not JSON, such as a proxy's error page, gives "".
pub fn error_message(body: &[u8]) -> String {
    let reply: Value = serde_json::from_slice(body).unwrap_or_default();
    let details = reply["errors"].as_array().into_iter().flatten().map(|error| {
        let words = error.as_str().or(error["message"].as_str());
        words.map_or_else(|| error.to_string(), str::to_owned)
    });
    reply["message"].as_str().map(str::to_owned).into_iter().chain(details).collect::<Vec<_>>().join(": ")
}

/// `holder` names the credential, as in "the token in GITHUB_TOKEN".
pub fn explain(status: StatusCode, headers: &HeaderMap, complaint: &str, path: &str, holder: &str) -> ForgeError {
    let said = if complaint.is_empty() { status.to_string() } else { complaint.to_owned() };
    match status.as_u16() {
        401 => ForgeError::Denied(format!(
            "the forge does not accept {holder} ({said}); give the server a valid one and restart it"
        )),
        403 => ForgeError::Denied(match missing_permission(headers, complaint) {
            Some(permission) => format!("{holder} lacks {permission}, which {path} needs; grant it ({said})"),
            None => format!("{holder} may not use {path} ({said}); give it write access to the repository"),
        }),
        404 | 410 => ForgeError::NotFound(path.into()),
        408 | 500.. => ForgeError::Unavailable(format!("{path} answered {} {complaint}", status.as_u16())),
        300..=399 => ForgeError::Rejected(format!("{path} has moved; correct forge.url or forge.repo")),
        _ => ForgeError::Rejected(said),
    }
}

fn missing_permission(headers: &HeaderMap, complaint: &str) -> Option<String> {
    let header = |name| headers.get(name)?.to_str().ok().filter(|value| !value.is_empty());
    // GitHub sends this header with any refusal, even for a locked thread, so the message is checked too.
    if let Some(accepted) = header("x-accepted-github-permissions").filter(|_| complaint.contains("not accessible")) {
        return Some(format!("the permission {}", accepted.replace("; ", " or ")));
    }
    let (_, scopes) = complaint.split_once("required scope")?.1.split_once('[')?;
    Some(format!("the scope {}", scopes.split_once(']')?.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_names_the_permission_and_the_variable() {
        let explain = |headers: &HeaderMap, complaint| {
            explain(StatusCode::FORBIDDEN, headers, complaint, "/pulls", "the token in T").to_string()
        };
        let gitea = "token does not have at least one of required scope(s), required=[write:issue], token scope=x";
        assert!(explain(&HeaderMap::new(), gitea).starts_with("the token in T lacks the scope write:issue,"));
        let mut headers = HeaderMap::new();
        headers.insert("x-accepted-github-permissions", "issues=write; pull_requests=write".parse().unwrap());
        let github = explain(&headers, "Resource not accessible by integration");
        assert!(github.starts_with("the token in T lacks the permission issues=write or pull_requests=write,"));
    }
}
