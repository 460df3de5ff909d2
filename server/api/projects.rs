//! `ProjectService`.

use std::sync::Arc;

use drover::{
    convert, limits,
    settings::Settings,
    v1::{self, project_service_server::ProjectService},
};
use tonic::{Request, Response};

use super::{Api, ApiError, Caller, RpcResult, auth, forges, input, paging::Page};
use crate::server::{
    engine::EngineError, model::Repository, notify, projects::Project, render::check_templates, runtime::Topic,
    services::Services, store::ProjectRecord,
};

const TASKS_NAMED: usize = 20;

fn view(record: ProjectRecord) -> v1::Project {
    v1::Project {
        name: record.name,
        repo: record.repo,
        settings: record.settings,
        paused: record.paused,
        learned_hosts: record.learned_hosts,
        create_time: Some(convert::timestamp(record.create_time)),
        update_time: Some(convert::timestamp(record.update_time)),
    }
}

pub(super) async fn load(services: &Services, name: &str) -> Result<Arc<Project>, ApiError> {
    let project = services.projects.load(&services.store, name).await?;
    Ok(project.ok_or_else(|| EngineError::NoProject(name.into()))?.map_err(EngineError::from)?)
}

fn valid_settings(source: &str) -> Result<String, ApiError> {
    let source = input::document("the settings file", source, limits::SETTINGS)?;
    check_templates(&Settings::parse(&source)?, &source)?;
    Ok(source)
}

/// Checks that the caller may reach project `name`, which is also the call's subject in the audit trail.
fn reach<'a, T>(request: &Request<T>, name: &'a str) -> Result<&'a str, ApiError> {
    let (caller, set_subject) = auth::audited(request)?;
    set_subject(&format!("project {name}"));
    caller.require(input::name("project", name)?).map(|()| name)
}

impl Api {
    async fn change_project(
        &self,
        name: &str,
        repo: Option<&str>,
        settings: Option<&str>,
        paused: Option<bool>,
    ) -> RpcResult<v1::Project> {
        let record = self.services.store.update_project(name, repo, settings, paused).await?;
        let record = record.ok_or_else(|| EngineError::NoProject(name.into()))?;
        Ok(self.announce_project(record))
    }

    fn announce_project(&self, record: ProjectRecord) -> Response<v1::Project> {
        // A project whose settings cannot be read can still be paused.
        let _ = self.services.projects.parse_and_cache(record.clone());
        self.services.runtime.wakeups.announce(Topic::Projects);
        Response::new(view(record))
    }

    /// Returns whether the project moves to another repository. Refuses the change while live tasks have issues or pull
    /// requests in the current one.
    async fn check_move(&self, name: &str, repo: Option<&str>, settings: Option<&str>) -> Result<bool, ApiError> {
        let store = &self.services.store;
        let record = store.project(name).await?.ok_or_else(|| EngineError::NoProject(name.into()))?;
        let repository = |settings, repo| Repository::of_project(&Settings::parse(settings).ok()?, repo);
        let old = repository(&record.settings, &record.repo);
        let new = repository(settings.unwrap_or(&record.settings), repo.unwrap_or(&record.repo));
        let Some(old) = old.filter(|old| new.as_ref().is_none_or(|new| !new.matches(old))) else { return Ok(false) };
        let tasks = store.tasks_on_forge(name).await?.into_iter().flatten().filter(|task| task.belongs_in(&old));
        let ids: Vec<String> = tasks.take(TASKS_NAMED).map(|task| task.id.to_string()).collect();
        if ids.is_empty() {
            return Ok(new.is_some());
        }
        Err(ApiError::RepositoryInUse(format!(
            "project {name} must keep its repository {old} and its [forge] while tasks have an issue or a pull request \
             there ({}); let them end, cancel them, or add the other repository as a new project",
            ids.join(", ")
        )))
    }
}

#[tonic::async_trait]
impl ProjectService for Api {
    async fn create_project(&self, request: Request<v1::CreateProjectRequest>) -> RpcResult<v1::Project> {
        let (name, request) = (reach(&request, &request.get_ref().name)?, request.get_ref());
        let (repo, settings) = (input::repo(&request.repo)?, valid_settings(&request.settings)?);
        let record = self.services.store.create_project(name, &repo, &settings).await?;
        if (&record.repo, &record.settings) != (&repo, &settings) {
            let message = format!("project '{name}' exists already; change it with `drover project update {name}`");
            return Err(ApiError::AlreadyExists(message).into());
        }
        Ok(self.announce_project(record))
    }

    async fn update_project(&self, request: Request<v1::UpdateProjectRequest>) -> RpcResult<v1::Project> {
        let (name, request) = (reach(&request, &request.get_ref().name)?, request.get_ref());
        let repo = request.repo.as_deref().map(input::repo).transpose()?;
        let settings = request.settings.as_deref().map(valid_settings).transpose()?;
        if self.check_move(name, repo.as_deref(), settings.as_deref()).await? {
            self.services.store.forget_threads(name).await?;
        }
        self.change_project(name, repo.as_deref(), settings.as_deref(), None).await
    }

    async fn get_project(&self, request: Request<v1::GetProjectRequest>) -> RpcResult<v1::Project> {
        let name = reach(&request, &request.get_ref().name)?;
        let record = self.services.store.project(name).await?;
        Ok(Response::new(view(record.ok_or_else(|| EngineError::NoProject(name.into()))?)))
    }

    async fn list_projects(&self, request: Request<v1::ListProjectsRequest>) -> RpcResult<v1::ListProjectsResponse> {
        let page = Page::<String>::new(request.get_ref().page_size, &request.get_ref().page_token)?;
        let own = Caller::of(&request)?.scope("")?;
        let mut records =
            self.services.store.projects(&own, page.after.as_deref().unwrap_or_default(), page.limit()).await?;
        let next_page_token = page.finish(&mut records, |record| record.name.clone());
        Ok(Response::new(v1::ListProjectsResponse {
            projects: records.into_iter().map(view).collect(),
            next_page_token,
        }))
    }

    async fn check_project(&self, request: Request<v1::CheckProjectRequest>) -> RpcResult<v1::CheckProjectResponse> {
        let project = load(&self.services, reach(&request, &request.get_ref().name)?).await?;
        let mut problems = Vec::from_iter(project.settings.notify.as_ref().and_then(notify::problem));
        if project.settings.forge.is_some() {
            problems.extend(forges::problems(&self.services, project).await);
        }
        Ok(Response::new(v1::CheckProjectResponse { problems }))
    }

    async fn pause_project(&self, request: Request<v1::PauseProjectRequest>) -> RpcResult<v1::Project> {
        self.change_project(reach(&request, &request.get_ref().name)?, None, None, Some(true)).await
    }

    async fn resume_project(&self, request: Request<v1::ResumeProjectRequest>) -> RpcResult<v1::Project> {
        self.change_project(reach(&request, &request.get_ref().name)?, None, None, Some(false)).await
    }
}
