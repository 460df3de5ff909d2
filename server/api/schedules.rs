//! `ScheduleService`.

use drover::{
    convert, limits,
    v1::{self, schedule_service_server::ScheduleService},
};
use jiff::Timestamp;
use tonic::{Request, Response};

use super::{Api, ApiError, Caller, RpcResult, auth, input, paging::Page};
use crate::server::{cron, runtime::Topic};

impl Api {
    async fn schedule(&self, caller: &Caller, name: &str) -> Result<v1::Schedule, ApiError> {
        let schedule = self.services.store.schedule(input::name("schedule", name)?).await?;
        let schedule =
            schedule.filter(|schedule| schedule.task.as_ref().is_some_and(|task| caller.sees(&task.project)));
        schedule
            .map(shown)
            .ok_or_else(|| ApiError::NotFound(format!("there is no schedule '{name}'; see `drover schedule list`")))
    }
}

/// Hides a paused schedule's next time, because that run will be skipped.
fn shown(schedule: v1::Schedule) -> v1::Schedule {
    v1::Schedule { next_time: schedule.next_time.filter(|_| !schedule.paused), ..schedule }
}

/// The fields that decide whether two schedules are the same.
fn essence(schedule: &v1::Schedule) -> impl PartialEq {
    (&schedule.cron, &schedule.timezone, &schedule.task, schedule.concurrent)
}

#[tonic::async_trait]
impl ScheduleService for Api {
    async fn create_schedule(&self, request: Request<v1::CreateScheduleRequest>) -> RpcResult<v1::Schedule> {
        let (caller, set_subject) = auth::audited(&request)?;
        let v1::CreateScheduleRequest { name, cron, timezone, task, concurrent } = request.into_inner();
        set_subject(&format!("schedule {name}"));
        let (task, now) = (input::task(task.unwrap_or_default())?, Timestamp::now());
        if !(task.request_id.is_empty()
            && task.issue_url.is_empty()
            && task.after.is_empty()
            && task.attachments.is_empty())
        {
            return Err(ApiError::invalid(
                "leave request_id, issue_url, after and attachments out of a schedule's task",
            )
            .into());
        }
        let project = self.submission(&caller, task.clone()).await?.project;
        caller.require(&project)?;
        self.project(&project).await?;
        let asked = v1::Schedule {
            name: input::name("schedule", &name)?.into(),
            cron: input::line("the cron line", &cron, limits::TITLE)?,
            timezone: input::line("the time zone", if timezone.is_empty() { "UTC" } else { &timezone }, limits::NAME)?,
            task: Some(task),
            concurrent,
            author: caller.token.name.clone(),
            create_time: Some(convert::timestamp(now)),
            ..v1::Schedule::default()
        };
        let first_time = cron::next_time(&asked, now).map_err(ApiError::Invalid)?;
        self.services.store.add_schedule(&project, &asked, first_time).await?;
        self.services.runtime.wakeups.announce(Topic::Schedules);
        let stored = self.services.store.schedule(&name).await?.filter(|stored| essence(stored) == essence(&asked));
        let taken = || format!("there is another schedule '{name}', perhaps in another project; choose another name");
        Ok(Response::new(stored.map(shown).ok_or_else(|| ApiError::AlreadyExists(taken()))?))
    }

    async fn get_schedule(&self, request: Request<v1::GetScheduleRequest>) -> RpcResult<v1::Schedule> {
        Ok(Response::new(self.schedule(&*Caller::of(&request)?, &request.get_ref().name).await?))
    }

    async fn list_schedules(&self, request: Request<v1::ListSchedulesRequest>) -> RpcResult<v1::ListSchedulesResponse> {
        let caller = Caller::of(&request)?;
        let page = Page::<String>::new(request.get_ref().page_size, &request.get_ref().page_token)?;
        let after = page.after.as_deref().unwrap_or_default();
        let mut schedules = self.services.store.schedules(&caller.token.projects, after, page.limit()).await?;
        for task in schedules.iter_mut().filter_map(|schedule| schedule.task.as_mut()) {
            (task.body, task.plan) = Default::default();
        }
        let next_page_token = page.finish(&mut schedules, |schedule| schedule.name.clone());
        Ok(Response::new(v1::ListSchedulesResponse {
            schedules: schedules.into_iter().map(shown).collect(),
            next_page_token,
        }))
    }

    async fn resume_schedule(&self, request: Request<v1::ResumeScheduleRequest>) -> RpcResult<v1::Schedule> {
        let (caller, set_subject) = auth::audited(&request)?;
        let name = request.into_inner().name;
        set_subject(&format!("schedule {name}"));
        let schedule = self.schedule(&caller, &name).await?;
        if schedule.paused {
            self.services.store.set_schedule_author(schedule, &caller.token.name).await?;
        }
        Ok(Response::new(self.schedule(&caller, &name).await?))
    }

    async fn delete_schedule(&self, request: Request<v1::DeleteScheduleRequest>) -> RpcResult<v1::Schedule> {
        let (caller, set_subject) = auth::audited(&request)?;
        let name = request.into_inner().name;
        set_subject(&format!("schedule {name}"));
        let schedule = self.schedule(&caller, &name).await?;
        self.services.store.delete_schedule(&name).await?;
        Ok(Response::new(schedule))
    }
}
