//! Checks what callers send, before anything is stored.

use drover::{artefact, limits, text, v1};
use strum::VariantNames;

use super::{ApiError, Caller};
use crate::server::{
    model::{Code, TaskId},
    store::TaskFilter,
};

const PRIORITIES: std::ops::RangeInclusive<i32> = -100..=100;
/// A URL's user name of at least this length counts as a token. Some hosts need an ordinary, shorter name there.
const SHORTEST_TOKEN: usize = 26;

pub fn task_id(id: &str) -> Result<TaskId, ApiError> {
    let unknown = || {
        ApiError::NotFound(format!(
            "there is no task '{:.64}'; ids are numbers, see `drover list`",
            text::printable(id)
        ))
    };
    id.parse().map(TaskId).map_err(|_| unknown())
}

pub fn name<'a>(what: &str, name: &'a str) -> Result<&'a str, ApiError> {
    match text::is_name(name) {
        true => Ok(name),
        false => Err(ApiError::invalid(format!(
            "'{:.80}' is no name for a {what}: {}",
            text::printable(name),
            text::NAME_RULE
        ))),
    }
}

/// Checks and normalizes text of any number of lines.
pub fn document(what: &'static str, text: &str, limit: usize) -> Result<String, ApiError> {
    if text.len() > limit {
        return Err(ApiError::TooLarge { what, limit });
    }
    text::decode(text.as_bytes()).map_err(|_| ApiError::invalid(format!("{what} holds a NUL byte; send plain text")))
}

pub fn line(what: &'static str, text: &str, limit: usize) -> Result<String, ApiError> {
    let text = document(what, text.trim(), limit)?;
    match text.contains(|c: char| c.is_control() && c != '\t') {
        true => Err(ApiError::invalid(format!("{what} must be one line, without control characters"))),
        false => Ok(text),
    }
}

pub fn request_id(id: &str) -> Result<String, ApiError> {
    line("the request id", id, limits::REQUEST_ID)
}

/// Checks the request and normalizes its text. `Submission::from_request` checks the plan later.
pub fn task(request: v1::CreateTaskRequest) -> Result<v1::CreateTaskRequest, ApiError> {
    let title = line("the title", &request.title, limits::TITLE)?;
    let has_issue = !request.issue_url.is_empty();
    if has_issue && !(title.is_empty() && request.body.is_empty()) {
        return Err(ApiError::invalid("a task from an issue takes its title and body from there; leave them out"));
    }
    if title.is_empty() && !has_issue {
        return Err(ApiError::invalid("the title is empty; say in one line what to do"));
    }
    if !request.base.is_empty() && !text::is_branch(&request.base) {
        return Err(ApiError::invalid(format!("git allows no branch named '{:.200}'", text::printable(&request.base))));
    }
    if !PRIORITIES.contains(&request.priority) {
        return Err(ApiError::invalid(format!("give a priority from {} to {}", PRIORITIES.start(), PRIORITIES.end())));
    }
    if request.race > limits::CANDIDATES {
        return Err(ApiError::invalid(format!("a race has {} candidates at most", limits::CANDIDATES)));
    }
    if request.after.len() > limits::DEPENDENCIES {
        return Err(ApiError::invalid(format!("a task can come after {} others at most", limits::DEPENDENCIES)));
    }
    artefact::check_attachments(&request.attachments).map_err(ApiError::Invalid)?;
    let request_id = request_id(&request.request_id)?;
    if request_id.starts_with("drover ") {
        return Err(ApiError::invalid("a request id that begins with 'drover ' is drover's own; choose another"));
    }
    if !(has_issue && request.project.is_empty()) {
        name("project", &request.project)?;
    }
    Ok(v1::CreateTaskRequest {
        title,
        request_id,
        after: request.after.iter().map(|id| Ok(task_id(id.trim())?.to_string())).collect::<Result<_, ApiError>>()?,
        body: document("the body", &request.body, limits::BODY)?,
        plan: document("the plan", &request.plan, limits::ARTEFACT)?,
        base: line("the base", &request.base, limits::TITLE)?,
        model: line("the model", &request.model, limits::TITLE)?,
        ..request
    })
}

/// Converts all of the filter but `cannot_start`, which depends on the fleet.
pub fn filter(filter: v1::TaskFilter, caller: &Caller) -> Result<TaskFilter, ApiError> {
    if !filter.project.is_empty() {
        name("project", &filter.project)?;
    }
    if !filter.campaign.is_empty() {
        name("campaign", &filter.campaign)?;
    }
    let reason = filter.reason.to_uppercase().replace('-', "_");
    if !reason.is_empty() && !Code::VARIANTS.contains(&reason.as_str()) {
        return Err(ApiError::invalid(format!(
            "no task can be picked by that reason; use one of {}",
            Code::VARIANTS.join(", ")
        )));
    }
    let words = document("the text to search for", &filter.text, limits::TITLE)?;
    // An unknown state must match nothing, or a bulk directive would reach every task.
    let states = filter.states.iter().map(|state| v1::TaskState::try_from(*state).unwrap_or_default());
    Ok(TaskFilter {
        states: states.collect(),
        projects: caller.scope(&filter.project)?,
        reason,
        campaign: filter.campaign,
        needs_person: filter.needs_person,
        words: words.split_whitespace().map(String::from).collect(),
        request_id: request_id(&filter.request_id)?,
        queues: None,
    })
}

/// A git URL or an absolute path that is safe to store, show and pass to git.
pub fn repo(repo: &str) -> Result<String, ApiError> {
    let repo = line("the repository", repo, limits::TITLE)?;
    let url = url::Url::parse(&repo).ok().filter(|_| repo.contains("://"));
    let is_scp_like =
        url.is_none() && repo.split_once(':').is_some_and(|(host, path)| !host.contains('/') && !path.starts_with(':'));
    let has_known_scheme =
        url.as_ref().is_some_and(|url| ["https", "http", "ssh", "git", "file"].contains(&url.scheme()));
    if repo.starts_with('-') || !(repo.starts_with('/') || is_scp_like || has_known_scheme) {
        return Err(ApiError::invalid(
            "the repository must be an absolute path, or a git URL like https://host/owner/name.git",
        ));
    }
    let is_token = |url: &url::Url| url.scheme().starts_with("http") && url.username().len() >= SHORTEST_TOKEN;
    if url.is_some_and(|url| url.password().is_some() || is_token(&url)) {
        return Err(ApiError::invalid(
            "the repository's URL holds a password or a token, which agents could read; give the workers ssh or a credential helper",
        ));
    }
    Ok(repo)
}
