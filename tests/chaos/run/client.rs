//! Calls the API through links that break, and repeats each call until it has an answer.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use drover::{
    client::Bearer,
    v1::{task_service_client::TaskServiceClient, *},
};
use tokio::{
    sync::Mutex,
    time::{sleep, timeout},
};
use tonic::{
    Code, Response, Status,
    service::interceptor::InterceptedService,
    transport::{Channel, Endpoint},
};

use super::plan::SERVERS;
use crate::harness::{Link, LinkState, Replicas};

const FIRST_TIMEOUT: Duration = Duration::from_millis(500);
const LONGEST_OUTAGE: Duration = Duration::from_secs(90);

type Connection = InterceptedService<Channel, Bearer>;

/// Only a server gives a reason. The run repairs each task that it has made unreadable.
fn passes(status: &Status) -> bool {
    status.code() == Code::Unavailable || matches!(drover::client::reason(status).as_str(), "" | "TASK_UNREADABLE")
}

pub struct Client {
    links: Vec<Mutex<Link>>,
    connections: Vec<Connection>,
    turn: Cell<usize>,
    /// Calls that got no answer.
    pub unanswered: Cell<usize>,
}

impl Client {
    pub async fn new(replicas: &Replicas, token: &str) -> Self {
        let (mut links, mut connections) = (Vec::new(), Vec::new());
        for index in 0..SERVERS {
            let link = Link::to(replicas.clone(), index).await;
            let channel = Endpoint::from_shared(link.url.clone()).unwrap().connect_lazy();
            connections.push(InterceptedService::new(channel, Bearer::new(token).unwrap()));
            links.push(Mutex::new(link));
        }
        Self { links, connections, turn: Cell::new(0), unanswered: Cell::new(0) }
    }

    pub async fn lose_replies(&self, target: usize, lasts: Duration) {
        self.links[target % SERVERS].lock().await.set_for(LinkState::LosingReplies, lasts).await;
    }

    pub fn connection(&self) -> Connection {
        self.connections[self.turn.replace(self.turn.get() + 1) % SERVERS].clone()
    }

    pub async fn call<T>(
        &self,
        mut call: impl AsyncFnMut(TaskServiceClient<Connection>) -> Result<Response<T>, Status>,
    ) -> Result<T, Status> {
        let start = Instant::now();
        loop {
            let answer = timeout(FIRST_TIMEOUT + start.elapsed() / 2, call(TaskServiceClient::new(self.connection())));
            match answer.await.unwrap_or_else(|_| Err(Status::unavailable("no answer in time"))) {
                Err(status) if passes(&status) => {
                    assert!(start.elapsed() < LONGEST_OUTAGE, "no server answers: {status}");
                    self.unanswered.update(|count| count + 1);
                    sleep(Duration::from_millis(50)).await;
                }
                answer => return answer.map(Response::into_inner),
            }
        }
    }

    /// The tasks in these states, or all.
    pub async fn tasks(&self, states: &[TaskState]) -> Vec<Task> {
        let filter = TaskFilter { states: states.iter().map(|&state| state.into()).collect(), ..Default::default() };
        let mut request = ListTasksRequest { filter: Some(filter), ..Default::default() };
        let mut tasks = Vec::new();
        loop {
            let page = self.call(async |mut api| api.list_tasks(request.clone()).await).await.unwrap();
            tasks.extend(page.tasks);
            request.page_token = page.next_page_token;
            if request.page_token.is_empty() {
                return tasks;
            }
        }
    }

    pub async fn task(&self, id: &str) -> Task {
        self.call(async |mut api| api.get_task(GetTaskRequest { id: id.into() }).await).await.unwrap()
    }

    pub async fn events(&self, id: &str) -> Vec<Event> {
        let request = ListEventsRequest { task_id: id.into(), page_size: 1000, ..Default::default() };
        self.call(async |mut api| api.list_events(request.clone()).await).await.unwrap().events
    }

    pub async fn jobs(&self, id: &str) -> Vec<Job> {
        let request = ListJobsRequest { task_id: id.into(), page_size: 1000, ..Default::default() };
        self.call(async |mut api| api.list_jobs(request.clone()).await).await.unwrap().jobs
    }

    /// Reads a log, and resumes wherever the stream breaks. With `follow`, until the task settles or `given_up`.
    pub async fn log(&self, id: &str, follow: bool, given_up: &Cell<bool>) -> Vec<LogChunk> {
        let mut chunks: Vec<LogChunk> = Vec::new();
        loop {
            let start = chunks.last().and_then(|chunk| chunk.next);
            let request = StreamLogRequest { task_id: id.into(), follow, start, tail_bytes: 0 };
            let mut stream = self.call(async |mut api| api.stream_log(request.clone()).await).await.unwrap();
            while let Ok(Ok(chunk)) = timeout(10 * FIRST_TIMEOUT, stream.message()).await {
                let Some(chunk) = chunk else { return chunks };
                chunks.push(chunk);
            }
            if follow && given_up.get() {
                return chunks;
            }
            sleep(Duration::from_millis(50)).await;
        }
    }
}
