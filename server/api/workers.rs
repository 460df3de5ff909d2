//! `WorkerService`.

use drover::v1::{self, worker_service_server::WorkerService};
use tonic::{Request, Response};

use super::{Api, ApiError, Caller, RpcResult, auth, input, paging::Page};
use crate::server::runtime::Topic;

#[tonic::async_trait]
impl WorkerService for Api {
    async fn list_workers(&self, request: Request<v1::ListWorkersRequest>) -> RpcResult<v1::ListWorkersResponse> {
        let page = Page::<String>::new(request.get_ref().page_size, &request.get_ref().page_token)?;
        let after = page.after.clone().unwrap_or_default();
        let mut workers = self.services.store.workers(&after, page.limit() + 1, self.services.lease).await?;
        workers.retain(|worker| worker.name != after);
        self.services.fleet.overlay_local_state(&mut workers);
        let next_page_token = page.finish(&mut workers, |worker| worker.name.clone());
        let caller = Caller::of(&request)?;
        workers.retain_mut(|worker| {
            let serves_all = worker.projects.is_empty();
            worker.projects.retain(|project| caller.sees(project));
            serves_all || !worker.projects.is_empty()
        });
        Ok(Response::new(v1::ListWorkersResponse { workers, next_page_token }))
    }

    async fn drain_worker(&self, request: Request<v1::DrainWorkerRequest>) -> RpcResult<v1::Worker> {
        let (services, name) = (&self.services, input::name("worker", &request.get_ref().name)?);
        auth::audited(&request)?.1(&format!("worker {name}"));
        let found = services.store.workers(name, 1, services.lease).await?.pop().filter(|worker| worker.name == name);
        let mut worker = found
            .ok_or_else(|| ApiError::NotFound(format!("there is no worker '{name}'; see `drover worker list`")))?;
        // A request left for an absent worker would stop it the next time it starts.
        if worker.state() != v1::WorkerState::Offline {
            let drain = v1::Drain { timeout: request.get_ref().timeout };
            services.store.request_drain(name, drain).await?;
            services.runtime.wakeups.announce(Topic::Drains);
            worker.set_state(v1::WorkerState::Draining);
        }
        Ok(Response::new(worker))
    }
}
