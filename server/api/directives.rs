//! Passes people's directives to the engine, for one task or for many.

use drover::{
    convert,
    directive::{Directive, Verb},
    limits, v1,
};
use futures_util::future::join_all;
use strum::VariantArray;
use tonic::{Request, Response};

use super::{Api, ApiError, RpcResult, auth, input, paging::Page};
use crate::server::{
    engine::{self, EngineError},
    model::{Task, TaskId, stored::id_of},
    render::view,
    store::{Order, TaskFilter},
};

const TASKS_PER_CALL: i32 = 500;

/// The request of one directive's RPC.
pub trait DirectiveRequest {
    /// The task, the request id and the directive.
    fn into_parts(self) -> (String, String, Directive);
}

macro_rules! directive_requests {
    ($($request:ident => $verb:ident { $($field:ident),* }),* $(,)?) => {$(
        impl DirectiveRequest for v1::$request {
            fn into_parts(self) -> (String, String, Directive) {
                let seen = Directive { decision_digest: self.decision_digest, ..Directive::new(Verb::$verb) };
                (self.id, self.request_id, Directive { $($field: self.$field,)* ..seen })
            }
        }
    )*};
}

directive_requests! {
    ApproveTaskRequest => Approve { text, approval_digest },
    ProceedTaskRequest => Proceed { text },
    ReplyTaskRequest => Reply { text, now },
    RetryTaskRequest => Retry { text },
    RefineTaskRequest => Refine { text },
    ReplanTaskRequest => Replan { text },
    RestartTaskRequest => Restart { text },
    PauseTaskRequest => Pause { text },
    ResumeTaskRequest => Resume { text },
    CancelTaskRequest => Cancel { text },
}

impl DirectiveRequest for v1::PickTaskRequest {
    fn into_parts(self) -> (String, String, Directive) {
        let (text, decision_digest) = (self.candidate, self.decision_digest);
        (self.id, self.request_id, Directive { text, decision_digest, ..Directive::new(Verb::Pick) })
    }
}

fn checked(mut directive: Directive) -> Result<Directive, ApiError> {
    directive.text = input::document("the text", directive.text.trim(), limits::REPLY)?;
    match directive.verb == Verb::Reply && directive.text.is_empty() {
        true => Err(ApiError::invalid("a reply needs text; say what the agent should know")),
        false => Ok(directive),
    }
}

/// Whether a bulk directive applies to `task`. A filter can select a task that would otherwise be left out.
fn is_meant(task: &Task, verb: Verb, filter: &TaskFilter) -> bool {
    let is_selected = !filter.reason.is_empty() || (!filter.states.is_empty() && !task.needs_own_approval(verb));
    task.allows_in_bulk(verb) || (task.allows(verb) && is_selected)
}

fn describe(filter: &TaskFilter) -> String {
    let states: Vec<String> = filter.states.iter().map(|state| convert::word(state.as_str_name())).collect();
    let needs = if filter.needs_person { "a person" } else { "" };
    let (projects, states, words) = (filter.projects.join(" "), states.join(" "), filter.words.join(" "));
    let parts = [
        ("project", &*projects),
        ("campaign", &filter.campaign),
        ("state", &states),
        ("reason", &filter.reason),
        ("needing", needs),
        ("with the words", &words),
        ("request", &filter.request_id),
        ("that", if filter.queues.is_some() { "cannot start" } else { "" }),
    ];
    parts.iter().filter(|(_, value)| !value.is_empty()).map(|(name, value)| format!(", {name} {value}")).collect()
}

impl Api {
    pub(super) async fn direct(&self, request: Request<impl DirectiveRequest>) -> RpcResult<v1::Task> {
        let (caller, set_subject) = auth::audited(&request)?;
        let author = caller.token.name.clone();
        let (id, request_id, directive) = request.into_inner().into_parts();
        set_subject(&format!("task {id}"));
        if !caller.token.projects.is_empty() {
            self.task(&caller, &id).await?;
        }
        let (directive, request_id) = (checked(directive)?, input::request_id(&request_id)?);
        Ok(Response::new(
            self.apply(input::task_id(&id)?, engine::Request::Directive { directive, author, request_id }).await?,
        ))
    }

    pub(super) async fn direct_many(
        &self,
        request: Request<v1::DirectTasksRequest>,
    ) -> RpcResult<v1::DirectTasksResponse> {
        let (caller, set_subject) = auth::audited(&request)?;
        let author = caller.token.name.clone();
        let request = request.into_inner();
        let verb: Verb = request.directive.parse().map_err(|_| {
            let verbs: Vec<String> = Verb::VARIANTS.iter().map(Verb::to_string).collect();
            ApiError::invalid(format!("there is no such directive; use one of {}", verbs.join(", ")))
        })?;
        if verb == Verb::Pick {
            return Err(ApiError::invalid("each race has its own candidates; pick for one task at a time").into());
        }
        let directive = checked(Directive { text: request.text, ..Directive::new(verb) })?;
        let request_id = input::request_id(&request.request_id)?;
        // Without digests from the caller, an approval is at least for what the filter picked.
        let digests = request.decision_digests;
        let input = |task: &Task| {
            let seen = digests.get(&task.id.to_string()).cloned();
            let decision_digest = seen.or_else(|| (verb == Verb::Approve).then(|| task.decision_digest()));
            let directive = Directive { decision_digest: decision_digest.unwrap_or_default(), ..directive.clone() };
            engine::Request::Directive { directive, author: author.clone(), request_id: request_id.clone() }
        };
        let was_seen = |task: &Task| digests.is_empty() || digests.contains_key(&task.id.to_string());
        let every = || ApiError::invalid("give a filter; an empty one, {}, means every task of every project");
        let filter = self.filter(&caller, request.filter.ok_or_else(every)?).await?;
        set_subject(&format!("{verb} of all tasks{}", describe(&filter)));

        let page = Page::<i64>::new(TASKS_PER_CALL, &request.page_token)?;
        let mut matching = self.matching(&caller, &filter, Order::newest(page.after), page.limit()).await?;
        let next_page_token = page.finish(&mut matching, |task| id_of(task).to_string());
        let allowing = matching.iter().flatten().filter(|task| is_meant(task, verb, &filter) && was_seen(task));
        let mut tasks = Vec::new();
        for outcome in join_all(allowing.map(|task| self.apply(task.id, input(task)))).await {
            match outcome {
                Ok(task) => tasks.push(task),
                // The task has changed since it was listed.
                Err(EngineError::Refused(_)) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(Response::new(v1::DirectTasksResponse { tasks, next_page_token }))
    }

    async fn apply(&self, task: TaskId, request: engine::Request) -> Result<v1::Task, EngineError> {
        let applied = self.services.engine.apply(task, request).await?;
        Ok(applied.first_response.map_or_else(|| view::task(&applied.task), |first| *first))
    }
}
