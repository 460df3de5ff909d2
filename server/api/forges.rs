//! The parts of the API that reach a forge.

use std::sync::Arc;

use drover::{settings::PhaseKind, v1};

use super::{ApiError, Caller, projects::load};
use crate::server::{
    forge::{Intake, IssueAddress, ProjectForge},
    model::Task,
    pipeline::Submission,
    projects::Project,
    services::Services,
};

pub async fn problems(services: &Services, project: Arc<Project>) -> Vec<String> {
    match ProjectForge::of(services, project) {
        Ok(forge) => forge.problems().await,
        Err(error) => vec![error.to_string()],
    }
}

/// Returns a git credential for `task`. The caller must have checked that the worker holds the task's live job.
pub async fn credential(services: &Services, task: &Task, for_push: bool) -> Result<v1::Credential, ApiError> {
    let project = load(services, &task.project).await?;
    if !project.settings.forge.as_ref().is_some_and(|forge| forge.provides_credential(&project.record.repo)) {
        return Err(ApiError::NotFound(format!("the server has no credential for project {}", task.project)));
    }
    let may_push = task.phase().kind == PhaseKind::Deliver || (for_push && task.position(PhaseKind::Deliver).is_some());
    let credential = ProjectForge::of(services, project)?.forge.git_credential(may_push).await?;
    Ok(v1::Credential { username: credential.username, password: credential.password })
}

pub async fn submit_issue(
    services: &Services,
    caller: &Caller,
    url: &str,
    submission: Submission,
) -> Result<Task, ApiError> {
    let address = IssueAddress::parse(url).ok_or_else(|| {
        ApiError::invalid("that is no issue's address; write it like https://github.com/owner/name/issues/12")
    })?;
    services.projects.refresh(&services.store).await?;
    let mut projects = services.projects.all();
    projects.retain(|project| {
        project.settings.forge.as_ref().is_some_and(|forge| address.is_in(forge, &project.record.repo))
            && !project.record.is_removed
            && caller.sees(&project.record.name)
            && (submission.project.is_empty() || submission.project == project.record.name)
    });
    let project = match &projects[..] {
        [project] => project.clone(),
        [] => {
            let which = if submission.project.is_empty() {
                "no project has".into()
            } else {
                format!("project {} does not have", submission.project)
            };
            return Err(ApiError::NotFound(format!(
                "{which} that issue's repository; give a project a [forge] for it"
            )));
        }
        _ => return Err(ApiError::invalid("several projects have that issue's repository; name one with --project")),
    };
    match ProjectForge::of(services, project)?.start_from_api(address.number, submission).await? {
        Intake::Started(task) => Ok(*task),
        Intake::Taken(task) => {
            Err(ApiError::AlreadyExists(format!("task {task} is at work on that issue; steer or cancel it")))
        }
        Intake::Refused(why) => Err(ApiError::invalid(why)),
    }
}
