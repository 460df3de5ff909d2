//! The calls that are the same on GitHub and Gitea.

use std::collections::BTreeSet;

use async_trait::async_trait;
use http::Method;
use jiff::Timestamp;
use serde_json::json;
use url::Url;

use super::{
    http::{HttpError, Request},
    repo::{Credential, Repo},
    wire,
};
use crate::server::integrations::forge::{
    CiCheck, Comment, CommonCalls, ForgeError, GitCredential, Pull, PullState, Result, Review, Thread,
};
use crate::server::model::{PullNumber, ThreadNumber};

#[async_trait]
impl<F: AsRef<Repo> + Send + Sync> CommonCalls for F {
    async fn login(&self) -> Result<String> {
        self.as_ref().login().await
    }

    async fn git_credential(&self, may_push: bool) -> Result<GitCredential> {
        let password = match &self.as_ref().credential {
            Credential::Token(token) => token.clone(),
            Credential::App(app) => app.git_token(&self.as_ref().http, may_push).await?,
        };
        // GitHub requires this username for an App. With a token, both forges ignore the username.
        Ok(GitCredential { username: "x-access-token".into(), password })
    }

    async fn changed_threads(&self, since: Option<Timestamp>) -> Result<Vec<Thread>> {
        let issues: Vec<wire::Issue> = match since {
            Some(since) => self.as_ref().list("issues", &[("state", "all"), ("since", &format!("{since:.0}"))]).await?,
            None => self.as_ref().list("issues", &[("state", "open")]).await?,
        };
        Ok(issues.into_iter().map(Thread::from).collect())
    }

    async fn threads_mentioning(&self, text: &str, since: Timestamp) -> Result<Vec<ThreadNumber>> {
        let comments: Vec<wire::Comment> =
            self.as_ref().list("issues/comments", &[("since", &format!("{since:.0}"))]).await?;
        let text = text.to_lowercase();
        let mentions = comments
            .iter()
            .filter(|it| it.created_at.as_second() >= since.as_second() && it.body.to_lowercase().contains(&text));
        Ok(mentions.filter_map(wire::Comment::thread).collect::<BTreeSet<_>>().into_iter().collect())
    }

    async fn thread(&self, number: ThreadNumber) -> Result<Thread> {
        let thread = Thread::from(self.as_ref().get::<wire::Issue>(&format!("issues/{number}"), &[]).await?);
        // An issue that was moved to another repository redirects there.
        if thread.number == number { Ok(thread) } else { Err(ForgeError::NotFound(format!("issue {number}"))) }
    }

    async fn comments(&self, thread: ThreadNumber) -> Result<Vec<Comment>> {
        let comments = self.as_ref().list::<wire::Comment>(&format!("issues/{thread}/comments"), &[]).await?;
        let mut comments: Vec<Comment> = comments.into_iter().map(Comment::from).collect();
        comments.sort_by_key(|comment| comment.id);
        Ok(comments)
    }

    async fn create_comment(&self, thread: ThreadNumber, body: &str) -> Result<()> {
        self.as_ref().write(Method::POST, &format!("issues/{thread}/comments"), json!({ "body": body })).await?;
        Ok(())
    }

    async fn edit_comment(&self, id: i64, body: &str) -> Result<()> {
        self.as_ref().write(Method::PATCH, &format!("issues/comments/{id}"), json!({ "body": body })).await?;
        Ok(())
    }

    async fn edit_pull(&self, number: PullNumber, title: Option<&str>, body: &str) -> Result<()> {
        let change = title.map_or(json!({ "body": body }), |title| json!({ "title": title, "body": body }));
        self.as_ref().edit_pull(number, change).await
    }

    async fn download(&self, address: &Url, limit: usize) -> Result<Vec<u8>> {
        let repo = self.as_ref();
        let token = match &repo.credential {
            _ if address.origin() != repo.web_root().origin() => None,
            Credential::Token(token) => Some(token.clone()),
            Credential::App(app) => Some(app.api_token(&repo.http, None).await?),
        };
        repo.http.download(address, token.as_deref(), limit).await
    }

    async fn request_reviews(&self, number: PullNumber, reviewers: &[String]) -> Result<()> {
        let ask = async |reviewers: &[String]| {
            let names = reviewers.iter().map(|name| name.trim_start_matches('@'));
            let people: Vec<&str> = names.clone().filter(|name| !name.contains('/')).collect();
            let teams: Vec<&str> = names.filter_map(|name| Some(name.split_once('/')?.1)).collect();
            let body = json!({ "reviewers": people, "team_reviewers": teams });
            match self.as_ref().write(Method::POST, &format!("pulls/{number}/requested_reviewers"), body).await {
                Ok(_) => Ok(()),
                Err(HttpError { error: ForgeError::NotFound(_), .. }) => Err(ForgeError::Rejected(format!(
                    "it cannot ask {} for a review; correct forge.reviewers",
                    reviewers.join(", ")
                ))),
                Err(failure) => Err(failure.error),
            }
        };
        if reviewers.is_empty() {
            return Ok(());
        }
        match ask(reviewers).await {
            // One wrong name fails the whole request, so each reviewer is then asked separately.
            Err(ForgeError::Rejected(_)) if reviewers.len() > 1 => {
                let mut outcome = Ok(());
                for reviewer in reviewers.chunks(1) {
                    match ask(reviewer).await {
                        refusal @ Err(ForgeError::Rejected(_)) => outcome = refusal,
                        other => other?,
                    }
                }
                outcome
            }
            asked => asked,
        }
    }

    async fn close_pull(&self, number: PullNumber) -> Result<()> {
        match self.as_ref().edit_pull(number, json!({ "state": "closed" })).await {
            // The pull request may have been merged a moment ago.
            Err(ForgeError::Rejected(_)) if Pull::from(self.as_ref().pull(number).await?).state != PullState::Open => {
                Ok(())
            }
            closed => closed,
        }
    }

    async fn reviews(&self, number: PullNumber) -> Result<Vec<Review>> {
        let reviews: Vec<wire::Review> = self.as_ref().list(&format!("pulls/{number}/reviews"), &[]).await?;
        Ok(reviews.into_iter().filter_map(wire::Review::submitted).collect())
    }

    async fn ci_log(&self, check: &CiCheck, limit: usize) -> Result<String> {
        let Some(job) = check.log_id else { return Ok(String::new()) };
        let request =
            Request { tail: Some(limit), ..Request::get(self.as_ref().url(&format!("actions/jobs/{job}/logs"), &[])) };
        match self.as_ref().send(&request).await.map_err(ForgeError::from) {
            // Dropping invalid UTF-8, such as half a character at the cut, keeps the text within the limit.
            Ok(reply) => Ok(reply.body.utf8_chunks().map(|chunk| chunk.valid()).collect()),
            Err(ForgeError::NotFound(_)) => Ok(String::new()),
            Err(error) => Err(error),
        }
    }
}
