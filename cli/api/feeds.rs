//! Streams that resume where they were after a dropped connection, with no gap and no repeat.

use drover::v1::{Event, LogChunk, StreamEventsRequest, StreamLogRequest, StreamTasksRequest, Task, TaskChange};
use tonic::{Status, Streaming};

use super::{Api, ApiError, Outage, call};

pub struct EventFeed {
    api: Api,
    request: StreamEventsRequest,
    stream: Option<Streaming<Event>>,
}

impl EventFeed {
    pub fn new(api: &Api, task_id: &str, after_sequence: i32) -> Self {
        Self {
            api: api.with_long_retries(),
            request: StreamEventsRequest { task_id: task_id.into(), after_sequence },
            stream: None,
        }
    }

    /// The sequence number of the last event that `next` returned.
    pub fn seen(&self) -> i32 {
        self.request.after_sequence
    }

    /// Returns the next event. Dropping the future loses no event.
    pub async fn next(&mut self) -> Result<Event, ApiError> {
        let api = &self.api;
        let event = next_of(api, &mut self.stream, || call!(api.tasks.stream_events(self.request.clone()))).await?;
        self.request.after_sequence = event.sequence;
        Ok(event)
    }
}

pub struct LogFeed {
    api: Api,
    request: StreamLogRequest,
    stream: Option<Streaming<LogChunk>>,
}

impl LogFeed {
    pub fn new(api: &Api, task_id: &str, follow: bool) -> Self {
        let api = if follow { api.with_long_retries() } else { api.clone() };
        Self { api, request: StreamLogRequest { task_id: task_id.into(), follow, ..Default::default() }, stream: None }
    }

    pub async fn next(&mut self) -> Result<Option<LogChunk>, ApiError> {
        let (api, mut outage) = (&self.api, Outage::default());
        loop {
            let stream = match &mut self.stream {
                Some(stream) => stream,
                closed => closed.insert(call!(api.tasks.stream_log(self.request.clone())).await?),
            };
            let opened = tokio::time::Instant::now();
            match stream.message().await {
                Ok(chunk) => {
                    self.request.start = chunk.as_ref().and_then(|chunk| chunk.next).or(self.request.start);
                    return Ok(chunk);
                }
                Err(status) => {
                    self.stream = None;
                    outage.reset_if_healthy_since(opened);
                    outage.wait_to_retry(api, &status).await?;
                }
            }
        }
    }
}

/// A stream of tasks as they change. After a dropped connection, some changes may be repeated.
pub struct TaskFeed {
    api: Api,
    request: StreamTasksRequest,
    stream: Option<Streaming<TaskChange>>,
}

impl TaskFeed {
    /// Opens the feed. No change is missed once this returns. An empty `project` means all projects.
    pub async fn open(api: &Api, project: &str) -> Result<Self, ApiError> {
        let request = StreamTasksRequest { project: project.into(), resume_token: String::new() };
        let mut feed = Self { api: api.clone(), request, stream: None };
        // The first message only says where to resume.
        feed.next_change().await?;
        Ok(Self { api: api.with_long_retries(), ..feed })
    }

    pub async fn next(&mut self) -> Result<Task, ApiError> {
        loop {
            if let Some(task) = self.next_change().await? {
                return Ok(task);
            }
        }
    }

    async fn next_change(&mut self) -> Result<Option<Task>, ApiError> {
        let api = &self.api;
        let change = next_of(api, &mut self.stream, || call!(api.tasks.stream_tasks(self.request.clone()))).await?;
        self.request.resume_token = change.resume_token;
        Ok(change.task)
    }
}

/// Returns the next message of an endless stream, and reopens the stream whenever it breaks.
async fn next_of<T, F>(api: &Api, stream: &mut Option<Streaming<T>>, open: impl Fn() -> F) -> Result<T, ApiError>
where
    F: Future<Output = Result<Streaming<T>, ApiError>>,
{
    let mut outage = Outage::default();
    loop {
        let messages = match stream {
            Some(messages) => messages,
            None => stream.insert(open().await?),
        };
        let opened = tokio::time::Instant::now();
        let status = match messages.message().await {
            Ok(Some(message)) => return Ok(message),
            // The server is stopping.
            Ok(None) => Status::unavailable("the stream ended"),
            Err(status) => status,
        };
        *stream = None;
        outage.reset_if_healthy_since(opened);
        outage.wait_to_retry(api, &status).await?;
    }
}

impl Outage {
    /// A stream that stayed open for long was healthy, even if it sent no message.
    fn reset_if_healthy_since(&mut self, opened: tokio::time::Instant) {
        if opened.elapsed() > std::time::Duration::from_mins(1) {
            *self = Self::default();
        }
    }
}
