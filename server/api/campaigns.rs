//! `CampaignService`.

use std::collections::BTreeSet;

use drover::{
    limits,
    v1::{self, campaign_service_server::CampaignService},
};
use futures_util::future::try_join_all;
use jiff::Timestamp;
use tonic::{Request, Response};

use super::{Api, ApiError, Caller, RpcResult, auth, input, paging::Page};
use crate::server::{
    pipeline::Submission,
    store::{Order, StoreError, TaskFilter},
};

impl Api {
    pub(super) async fn campaign(&self, caller: &Caller, name: &str) -> Result<v1::Campaign, ApiError> {
        let from_there =
            self.services.store.campaigns(&caller.token.projects, "", input::name("campaign", name)?, 1).await?;
        let unknown = || ApiError::NotFound(format!("there is no campaign '{name}'; see `drover campaign list`"));
        from_there.into_iter().find(|campaign| campaign.name == name).ok_or_else(unknown)
    }

    /// Whether the campaign is new, or began with the same task. A plan is not compared, since a replan replaces it.
    async fn fits_campaign(&self, asked: &Submission) -> Result<bool, ApiError> {
        let filter = TaskFilter { campaign: asked.campaign.clone(), ..TaskFilter::default() };
        let Some(task) = self.services.store.tasks(&filter, Order::Newest(None), 1).await?.pop() else {
            return Ok(true);
        };
        let task = task.map_err(StoreError::from)?;
        let options = &task.options;
        Ok((&task.title, options.quick, &options.base, &options.model, options.race)
            == (&asked.title, asked.quick, &asked.base, &asked.model, asked.race)
            && self.services.store.body(task.id).await? == asked.body)
    }
}

#[tonic::async_trait]
impl CampaignService for Api {
    async fn create_campaign(&self, request: Request<v1::CreateCampaignRequest>) -> RpcResult<v1::Campaign> {
        let (caller, set_subject) = auth::audited(&request)?;
        let v1::CreateCampaignRequest { name, projects, task } = request.into_inner();
        set_subject(&format!("campaign {name}"));
        let (projects, task) = (BTreeSet::from_iter(projects), task.unwrap_or_default());
        let Some(first) = projects.first().filter(|_| projects.len() <= limits::CAMPAIGN_PROJECTS) else {
            return Err(ApiError::invalid(format!("name from 1 to {} projects", limits::CAMPAIGN_PROJECTS)).into());
        };
        if !(task.project.is_empty()
            && task.request_id.is_empty()
            && task.issue_url.is_empty()
            && task.attachments.is_empty())
        {
            return Err(ApiError::invalid(
                "leave project, request_id, issue_url and attachments out of a campaign's task",
            )
            .into());
        }
        let asked = self.submission(&caller, v1::CreateTaskRequest { project: first.clone(), ..task }).await?;
        for project in &projects {
            caller.require(input::name("project", project)?)?;
            self.project(project).await?;
        }
        let campaign = input::name("campaign", &name)?.into();
        let asked = Submission { request_id: format!("drover campaign {name}"), campaign, ..asked };
        if !self.fits_campaign(&asked).await? {
            let taken =
                format!("there is a campaign '{name}' with another title, body or options; choose another name");
            return Err(ApiError::AlreadyExists(taken).into());
        }
        let (began, mut new_task_count) = (Timestamp::now(), 0);
        // Tasks are submitted a few at a time, since each submission holds a copy of the body and the plan.
        for some in Vec::from_iter(projects).chunks(16) {
            let submit =
                |project: &String| self.services.submit_once(Submission { project: project.clone(), ..asked.clone() });
            let tasks = try_join_all(some.iter().map(submit)).await?;
            new_task_count += tasks.iter().filter(|task| task.create_time >= began).count() as i32;
        }
        Ok(Response::new(v1::Campaign { new_task_count, ..self.campaign(&caller, &name).await? }))
    }

    async fn get_campaign(&self, request: Request<v1::GetCampaignRequest>) -> RpcResult<v1::Campaign> {
        Ok(Response::new(self.campaign(&*Caller::of(&request)?, &request.get_ref().name).await?))
    }

    async fn list_campaigns(&self, request: Request<v1::ListCampaignsRequest>) -> RpcResult<v1::ListCampaignsResponse> {
        let caller = Caller::of(&request)?;
        let page = Page::<String>::new(request.get_ref().page_size, &request.get_ref().page_token)?;
        let (after, project) = (page.after.clone().unwrap_or_default(), &request.get_ref().project);
        if !project.is_empty() {
            self.require_project(&caller, project).await?;
        }
        let mut campaigns =
            self.services.store.campaigns(&caller.token.projects, project, &after, page.limit() + 1).await?;
        campaigns.retain(|campaign| campaign.name != after);
        let next_page_token = page.finish(&mut campaigns, |campaign| campaign.name.clone());
        Ok(Response::new(v1::ListCampaignsResponse { campaigns, next_page_token }))
    }
}
