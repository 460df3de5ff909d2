//! Streams to callers. Each stream reads the store at its caller's pace, so a slow caller costs no memory and delays
//! nobody else.

use drover::{limits, v1};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;

use super::{ApiError, Caller};
use crate::server::{
    engine::EngineError,
    model::TaskId,
    render::view,
    services::Services,
    store::{JobLog, Store},
};

pub type Stream<T> = ReceiverStream<Result<T, Status>>;

pub struct Out<T>(mpsc::Sender<Result<T, Status>>);

impl<T> Out<T> {
    pub async fn send(&self, item: T) {
        // If the caller has gone, `produce` drops the producer.
        let _ = self.0.send(Ok(item)).await;
    }
}

/// Runs `producer` until it ends, the caller hangs up or loses its token, or the server stops.
pub fn produce<T, F>(
    services: &Services,
    caller: &Caller,
    producer: impl FnOnce(Out<T>) -> F,
) -> Result<Stream<T>, ApiError>
where
    T: Send + 'static,
    F: Future<Output = Result<(), ApiError>> + Send + 'static,
{
    let (permit, token_ended) = (caller.open_stream()?, caller.ended.clone());
    let (sender, receiver) = mpsc::channel(1);
    let (producing, stopping) = (producer(Out(sender.clone())), services.runtime.stopping.clone());
    tokio::spawn(async move {
        let _permit = permit;
        let ended = tokio::select! {
            () = token_ended.cancelled() => Err(ApiError::TokenInvalid),
            ended = producing => ended,
            () = sender.closed() => Ok(()),
            () = stopping.cancelled() => Err(ApiError::Stopping),
        };
        // A stream that was cut short must not look complete.
        if let Err(error) = ended {
            let _ = sender.send(Err(error.into())).await;
        }
    });
    Ok(ReceiverStream::new(receiver))
}

pub fn events(
    services: &Services,
    caller: &Caller,
    task: TaskId,
    mut after: i32,
) -> Result<Stream<v1::Event>, ApiError> {
    let (store, mut follower) = (services.store.clone(), services.runtime.wakeups.follow(Some(task)));
    produce(services, caller, move |out| async move {
        loop {
            let events = store.events(task, after, limits::PAGE_ROWS as i64).await?;
            let is_last_page = events.len() < limits::PAGE_ROWS;
            for event in events {
                after = event.sequence;
                out.send(event).await;
            }
            if is_last_page {
                follower.next().await;
            }
        }
    })
}

pub fn log(
    services: &Services,
    caller: &Caller,
    task: TaskId,
    start: v1::LogPosition,
    follow: bool,
) -> Result<Stream<v1::LogChunk>, ApiError> {
    let mut follower = services.runtime.wakeups.follow(Some(task));
    let store = services.store.clone();
    produce(services, caller, move |out| async move {
        let mut reader = LogReader { store, task, position: start, out };
        loop {
            // The state is read before the log, so that a settled task's whole log is sent before the stream ends.
            let state = reader.store.stored_task(task).await?.ok_or(EngineError::NoTask(task))?;
            reader.catch_up().await?;
            if !follow || state.ok().is_none_or(|task| task.live_job().is_none() && view::task(&task).is_settled()) {
                return Ok(());
            }
            follower.next().await;
        }
    })
}

struct LogReader {
    store: Store,
    task: TaskId,
    position: v1::LogPosition,
    out: Out<v1::LogChunk>,
}

impl LogReader {
    async fn catch_up(&mut self) -> Result<(), ApiError> {
        while let Some(job) = self.store.job_log(self.task, self.position.job).await? {
            if job.number != self.position.job {
                self.position = v1::LogPosition { job: job.number, offset: 0 };
            }
            self.send_stored(&job).await?;
            if !job.has_ended {
                break;
            }
            self.position = v1::LogPosition { job: job.number + 1, offset: 0 };
            if !job.footer.is_empty() {
                self.out.send(v1::LogChunk { text: job.footer, next: Some(self.position) }).await;
            }
        }
        Ok(())
    }

    async fn send_stored(&mut self, job: &JobLog) -> Result<(), ApiError> {
        while self.position.offset < job.bytes {
            // No chunk is larger than a batch, so this range holds the end of at least one.
            let until = job.bytes.min(self.position.offset + limits::LOG_BATCH as i64);
            let chunks = self.store.log_chunks(self.task, job.number, self.position.offset, until).await?;
            let Some(&(end, _)) = chunks.last() else { break };
            let mut text: String = chunks.into_iter().map(|(_, text)| text).collect();
            let already_sent = text.len().saturating_sub((end - self.position.offset) as usize);
            // A tail may begin within a line, and then leaves that line out.
            let line_start = already_sent.checked_sub(1).map_or(0, |last| {
                memchr::memchr(b'\n', &text.as_bytes()[last..]).map_or(text.len(), |newline| last + newline + 1)
            });
            text.drain(..line_start);
            self.position.offset = end;
            self.out.send(v1::LogChunk { text, next: Some(self.position) }).await;
        }
        Ok(())
    }
}
