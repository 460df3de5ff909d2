//! Streams that go on where they were after a dropped connection, with no gap and no repeat.

use drover::v1::{Event, LogChunk, StreamEventsRequest, StreamLogRequest};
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
            api: api.patient(),
            request: StreamEventsRequest { task_id: task_id.into(), after_sequence },
            stream: None,
        }
    }

    /// The sequence of the last event given out.
    pub fn seen(&self) -> i32 {
        self.request.after_sequence
    }

    /// Loses no event if it is cancelled.
    pub async fn next(&mut self) -> Result<Event, ApiError> {
        let (api, mut outage) = (&self.api, Outage::default());
        loop {
            let stream = match &mut self.stream {
                Some(stream) => stream,
                closed => closed.insert(call!(api.tasks.stream_events(self.request.clone())).await?),
            };
            let opened = tokio::time::Instant::now();
            let status = match stream.message().await {
                Ok(Some(event)) => {
                    self.request.after_sequence = event.sequence;
                    return Ok(event);
                }
                // The stream has no end of its own, so the server is stopping.
                Ok(None) => Status::unavailable("the stream ended"),
                Err(status) => status,
            };
            self.stream = None;
            outage.forget_if_well_since(opened);
            outage.endure(api, &status).await?;
        }
    }
}

pub struct LogFeed {
    api: Api,
    request: StreamLogRequest,
    stream: Option<Streaming<LogChunk>>,
}

impl LogFeed {
    pub fn new(api: &Api, task_id: &str, follow: bool) -> Self {
        let api = if follow { api.patient() } else { api.clone() };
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
                    outage.forget_if_well_since(opened);
                    outage.endure(api, &status).await?;
                }
            }
        }
    }
}

impl Outage {
    /// A stream that stayed open for long was healthy, even if it had nothing to say.
    fn forget_if_well_since(&mut self, opened: tokio::time::Instant) {
        if opened.elapsed() > std::time::Duration::from_mins(1) {
            *self = Self::default();
        }
    }
}
