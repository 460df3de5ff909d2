//! Reads GitHub's two systems of CI results: check runs and commit statuses.

use serde::Deserialize;

use crate::server::integrations::{
    forge::{CiCheck, CiState, Result},
    http::segment,
    repo::Repo,
    wire,
};

#[derive(Deserialize)]
struct CheckRun {
    id: i64,
    name: String,
    status: String,
    conclusion: Option<String>,
    html_url: Option<String>,
    #[serde(default)]
    output: Output,
    app: Option<Maker>,
    check_suite: Option<wire::Identified>,
}

#[derive(Default, Deserialize)]
struct Output {
    title: Option<String>,
    summary: Option<String>,
}

#[derive(Deserialize, PartialEq)]
struct Maker {
    slug: Option<String>,
}

impl CheckRun {
    /// Two workflows may have jobs of the same name, so a run in another suite replaces only a cancelled run.
    fn is_replaced_by(&self, other: &Self) -> bool {
        (other.id > self.id && other.name == self.name && other.app == self.app)
            && (other.check_suite == self.check_suite || self.conclusion.as_deref() == Some("cancelled"))
    }

    fn check(&self) -> CiCheck {
        let words = [&self.output.title, &self.output.summary].into_iter().flatten().map(String::as_str);
        let summary = words.collect::<Vec<_>>().join("\n");
        let is_action = self.app.as_ref().is_some_and(|app| app.slug.as_deref() == Some("github-actions"));
        CiCheck {
            name: self.name.clone(),
            state: match self.conclusion.as_deref().filter(|_| self.status == "completed") {
                Some("success" | "neutral") => CiState::Passed,
                Some("skipped") => CiState::Skipped,
                // A person has to act, and no change to the code would help.
                None | Some("action_required") => CiState::Pending,
                Some(_) => CiState::Failed,
            },
            summary: if summary.is_empty() { self.conclusion.clone().unwrap_or_default() } else { summary },
            url: self.html_url.clone().unwrap_or_default(),
            // A job of Actions shares its id with its check run.
            log_id: is_action.then_some(self.id),
        }
    }
}

pub async fn of(repo: &Repo, commit: &str) -> Result<Vec<CiCheck>> {
    let url = |what: &str| repo.url(&format!("commits/{}/{what}", segment(commit)), &[]);
    let runs: Vec<CheckRun> = repo.list_at(url("check-runs"), "/check_runs").await?;
    let statuses: Vec<wire::Status> = repo.list_at(url("status"), "/statuses").await?;
    let newest = runs.iter().filter(|run| !runs.iter().any(|other| run.is_replaced_by(other)));
    Ok(newest.map(CheckRun::check).chain(statuses.into_iter().map(CiCheck::from)).collect())
}
