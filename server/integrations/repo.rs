//! One repository's API: its credential, its paging, and the steps that both forges' calls are made of.

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use drover::settings::{ForgeKind, ForgeSettings};
use http::{Method, StatusCode};
use quick_cache::sync::Cache;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::OnceCell;
use url::Url;

use super::{
    github::App,
    http::rate_limit::RateLimit,
    http::{Http, HttpError, Reply, Request, segment, unreadable},
    wire,
};
use crate::server::integrations::forge::{ForgeError, Pull, Result};
use crate::server::model::PullNumber;

const USERS_CACHED: usize = 10_000;
const MOST_PAGES: usize = 400;
const GITHUB_PAGE: usize = 100;
/// The limit in characters. Both forges allow about 255, and Gitea's drafts need room for a prefix.
const LONGEST_TITLE: usize = 250;
/// How long a change of someone's access may go unnoticed.
const ACCESS_LIFE: Duration = Duration::from_secs(10);

pub enum Credential {
    Token(String),
    App(Box<App>),
}

pub struct Repo {
    pub http: Http,
    pub credential: Credential,
    pub owner: String,
    pub name: String,
    kind: ForgeKind,
    login: OnceCell<String>,
    writers: Cache<String, (Instant, bool)>,
}

impl Repo {
    pub fn new(settings: &ForgeSettings, repo: &str) -> Result<Self> {
        let (owner, name) = repo.split_once('/').unwrap_or(("", repo));
        let is_github = settings.kind == ForgeKind::Github;
        let (credential, holder, account) = match settings.app_id.as_deref().filter(|_| is_github) {
            Some(id) => {
                let variable = &settings.app_key_env;
                let app = App::new(id, variable, &secret(variable, "the App's private key")?, owner, name)?;
                (Credential::App(app.into()), format!("App {id} with the key in {variable}"), format!("{id} {owner}"))
            }
            None => {
                let variable = settings.token_env();
                let token = secret(variable, "a token for the forge")?;
                if !token.chars().all(|c| c.is_ascii_graphic()) {
                    let problem = format!("{variable} holds more than a token; correct it and restart the server");
                    return Err(ForgeError::Denied(problem));
                }
                (Credential::Token(token), format!("the token in {variable}"), variable.into())
            }
        };
        let url = settings.url();
        let root = if is_github { url.into() } else { format!("{}/api/v1", url.trim_end_matches("/api/v1")) };
        Ok(Self {
            http: Http::new(
                &root,
                holder,
                RateLimit::of(format!("{root} {account}"), is_github),
                settings.write_spacing(),
            )?,
            credential,
            owner: owner.into(),
            name: name.into(),
            kind: settings.kind,
            login: OnceCell::new(),
            writers: Cache::new(USERS_CACHED),
        })
    }

    /// `path` is below the repository.
    pub fn url(&self, path: &str, query: &[(&str, &str)]) -> Url {
        self.http.url(format!("repos/{}/{}/{path}", self.owner, self.name).trim_end_matches('/'), query)
    }

    /// The root of the forge's pages, ending in a slash.
    pub fn web_root(&self) -> Url {
        let mut url = self.http.url("", &[]);
        if let Some(host) = url.host_str().and_then(|host| host.strip_prefix("api.")).filter(|_| url.path() == "/") {
            let host = host.to_owned();
            let _ = url.set_host(Some(&host));
        }
        let path = url.path().replace("/api/v1/", "/").replace("/api/v3/", "/");
        url.set_path(&path);
        url
    }

    pub async fn send(&self, request: &Request) -> Result<Reply, HttpError> {
        match &self.credential {
            Credential::Token(token) => self.http.send(request, Some(token)).await,
            Credential::App(app) => {
                let token = app.api_token(&self.http, None).await?;
                match self.http.send(request, Some(&token)).await {
                    // The token has expired early, or been revoked.
                    Err(HttpError { status: Some(StatusCode::UNAUTHORIZED), .. }) => {
                        self.http.send(request, Some(&app.api_token(&self.http, Some(&token)).await?)).await
                    }
                    // A token keeps the permissions that it was made with, so a new grant needs a new token.
                    Err(refusal @ HttpError { status: Some(StatusCode::FORBIDDEN), .. }) => {
                        app.renew_soon().await;
                        Err(refusal)
                    }
                    reply => reply,
                }
            }
        }
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str, query: &[(&str, &str)]) -> Result<T> {
        self.send(&Request::get(self.url(path, query))).await?.json()
    }

    pub async fn write(&self, method: Method, path: &str, body: Value) -> Result<Reply, HttpError> {
        self.send(&Request::write(method, self.url(path, &[]), body)).await
    }

    pub async fn list<T: DeserializeOwned>(&self, path: &str, query: &[(&str, &str)]) -> Result<Vec<T>> {
        self.list_at(self.url(path, query), "").await
    }

    /// Reads every page of a list. `pointer` is the JSON pointer to the list within each page.
    pub async fn list_at<T: DeserializeOwned>(&self, first: Url, pointer: &str) -> Result<Vec<T>> {
        let with = |name: &str, value: usize, mut url: Url| {
            url.query_pairs_mut().append_pair(name, &value.to_string());
            url
        };
        let gitea_page = |page| with("page", page, with("limit", 50, first.clone()));
        let mut url = match self.kind {
            ForgeKind::Github => with("per_page", GITHUB_PAGE, first.clone()),
            ForgeKind::Gitea => gitea_page(1),
        };
        let (mut items, mut ids) = (Vec::new(), HashSet::new());
        for page in 1..=MOST_PAGES {
            let reply = self.send(&Request::get(url.clone())).await?;
            let misshapen = || unreadable(&format!("from {}", first.path()));
            let listed = reply.json::<Value>()?.pointer_mut(pointer).map(Value::take).ok_or_else(misshapen)?;
            let listed: Vec<Value> = wire::or_default(listed).map_err(|_| misshapen())?;
            let (is_full, known) = (listed.len() >= GITHUB_PAGE, items.len());
            // An item comes twice when the list shifts between pages.
            for item in listed.into_iter().filter(|item| item["id"].as_i64().is_none_or(|id| ids.insert(id))) {
                items.push(T::deserialize(item).map_err(|_| misshapen())?);
            }
            url = match (self.kind, reply.next) {
                // Gitea's links and totals are missing or wrong on several lists, and its page size is a setting.
                (ForgeKind::Gitea, _) if items.len() > known => gitea_page(page + 1),
                (ForgeKind::Github, Some(next)) => {
                    url.join(&next).ok().filter(|next| self.http.is_own(next)).ok_or_else(|| {
                        ForgeError::Unavailable("its next page is on another host; check forge.url".into())
                    })?
                }
                _ => {
                    // A full last page keeps its ETag when another page is added, so it must not be cached.
                    if is_full {
                        self.http.forget(&url);
                    }
                    return Ok(items);
                }
            };
        }
        Err(ForgeError::Rejected(format!("{} has more than {MOST_PAGES} pages", first.path())))
    }

    pub async fn login(&self) -> Result<String> {
        let ask = async || match &self.credential {
            Credential::App(app) => app.login(&self.http).await,
            Credential::Token(_) => {
                Ok(self.send(&Request::get(self.http.url("user", &[]))).await?.json::<wire::User>()?.login)
            }
        };
        self.login.get_or_try_init(ask).await.cloned()
    }

    /// Returns the cached answer for `login` if it is recent, and otherwise awaits `ask`.
    pub async fn can_write(&self, login: &str, ask: impl Future<Output = Result<bool>>) -> Result<bool> {
        if login.is_empty() {
            return Ok(false);
        }
        if let Some((_, can)) = self.writers.get(login).filter(|(time, _)| time.elapsed() < ACCESS_LIFE) {
            return Ok(can);
        }
        let can = ask.await?;
        self.writers.insert(login.into(), (Instant::now(), can));
        Ok(can)
    }

    pub async fn has_write_role(&self, login: &str) -> Result<bool> {
        match self.get::<Value>(&format!("collaborators/{}/permission", segment(login)), &[]).await {
            Ok(reply) => Ok(matches!(reply["permission"].as_str(), Some("write" | "admin" | "owner"))),
            // A token that cannot see the repository gets the same 404, which says nothing about the user.
            Err(ForgeError::NotFound(_)) => self.get::<wire::Repository>("", &[]).await.map(|_| false),
            Err(error) => Err(error),
        }
    }

    /// Returns the repository and its problems. The error is a problem that prevents any further check.
    pub async fn inspect(&self) -> Result<(wire::Repository, Vec<String>), String> {
        let (repo, holder) = (format!("{}/{}", self.owner, self.name), &self.http.holder);
        let found: wire::Repository = self.get("", &[]).await.map_err(|error| match error {
            ForgeError::NotFound(_) => {
                format!("{holder} sees no repository {repo}; give it access, or correct forge.repo and forge.url")
            }
            error => error.to_string(),
        })?;
        // An App's rights are not among these permissions.
        let is_reader =
            matches!(self.credential, Credential::Token(_)) && found.permissions.as_ref().is_some_and(|may| !may.push);
        let problems = [
            is_reader.then(|| format!("{holder} cannot push to {repo}; give its account write access")),
            found.archived.then(|| format!("{repo} is archived; unarchive it")),
            (found.has_issues == Some(false)).then(|| format!("{repo} has issues turned off; turn them on")),
            (found.has_pull_requests == Some(false))
                .then(|| format!("{repo} has pull requests turned off; turn them on")),
            self.login().await.err().map(|error| error.to_string()),
        ];
        Ok((found, problems.into_iter().flatten().collect()))
    }

    /// `inherited` are the labels that the repository has from its owner.
    pub async fn label_problem(&self, label: &str, inherited: Vec<wire::Label>) -> Option<String> {
        match self.list::<wire::Label>("labels", &[]).await {
            Ok(own) if own.iter().chain(&inherited).any(|it| it.name.to_lowercase() == label.to_lowercase()) => None,
            Ok(_) => {
                Some(format!("{}/{} has no label {label:?}; create it, or set forge.label", self.owner, self.name))
            }
            Err(error) => Some(error.to_string()),
        }
    }

    pub async fn open_pulls_of(&self, branch: &str, query: &[(&str, &str)]) -> Result<Vec<Pull>> {
        let pulls: Vec<wire::Pull> = self.list("pulls", &[&[("state", "open")], query].concat()).await?;
        Ok(pulls.into_iter().filter(|pull| pull.is_from(branch)).map(Pull::from).collect())
    }

    pub async fn pull(&self, number: PullNumber) -> Result<wire::Pull> {
        self.get(&format!("pulls/{number}"), &[]).await
    }

    pub async fn edit_pull(&self, number: PullNumber, change: Value) -> Result<()> {
        self.write(Method::PATCH, &format!("pulls/{number}"), change).await?;
        Ok(())
    }
}

pub fn fitted_title(title: &str) -> String {
    title.chars().take(LONGEST_TITLE).collect()
}

fn secret(variable: &str, what: &str) -> Result<String> {
    let value = std::env::var(variable).unwrap_or_default().trim().to_owned();
    if value.is_empty() {
        return Err(ForgeError::Denied(format!("the server has no variable {variable}; set it to {what} and restart")));
    }
    Ok(value)
}
