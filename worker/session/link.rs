//! The stream to the server. Sending never waits: if the stream's queue is full, the worker drops it and reconnects.

use std::time::Duration;

use drover::{
    client::{self, Bearer, ClientError, ReplicaChoice, Servers},
    convert, limits,
    v1::{
        Hello, Welcome, WorkRequest, WorkResponse, lease_service_client::LeaseServiceClient,
        work_request::Message as Request, work_response::Message as Response,
    },
};
use futures_util::future::BoxFuture;
use tokio::{sync::mpsc, time::timeout};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Code, Status, Streaming};

/// Room for a result from every slot, and the heartbeats between them.
const QUEUE: usize = 1024;
/// However short the lease, a busy server gets this long to respond.
const MIN_TIME_LIMIT: Duration = Duration::from_millis(500);
const CLOSE_WAIT: Duration = Duration::from_millis(500);
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    #[error(transparent)]
    Client(#[from] ClientError),
    #[error("the server refused this worker: {0}")]
    Refused(String),
    #[error("no stream to the server: {0}")]
    Broken(String),
}

impl LinkError {
    /// Whether a person must change something before a connection can succeed.
    pub fn is_refusal(&self) -> bool {
        match self {
            Self::Client(error) => !error.is_transient(),
            Self::Refused(_) => true,
            Self::Broken(_) => false,
        }
    }
}

impl From<Status> for LinkError {
    fn from(status: Status) -> Self {
        let message = status.message().to_owned();
        match (client::reason(&status).as_str(), status.code()) {
            ("WORKER_NAME_TAKEN" | "PROTOCOL_INCOMPATIBLE" | "INVALID_ARGUMENT", _)
            | (_, Code::Unauthenticated | Code::PermissionDenied) => Self::Refused(message),
            (_, Code::Unimplemented) => Self::Refused("it is not a drover server; check --server".to_owned()),
            _ => Self::Broken(message),
        }
    }
}

#[derive(Clone)]
pub struct Connector {
    servers: Servers,
    bearer: Bearer,
    /// The server's lease duration, once known. Pings and reconnections are timed to fit well within it.
    lease: Duration,
}

struct Stream {
    stay: ReplicaChoice,
    requests: mpsc::Sender<WorkRequest>,
    responses: Streaming<WorkResponse>,
}

impl Connector {
    pub fn new(servers: Servers, bearer: Bearer) -> Self {
        Self { servers, bearer, lease: Duration::from_secs(15) }
    }

    /// Returns the delay before the next attempt to connect, which doubles with each failure. The jitter keeps a
    /// fleet's workers from reconnecting all at once.
    fn pause(&self, failures: u32) -> Duration {
        let Some(doublings) = failures.checked_sub(1) else { return Duration::ZERO };
        let pause = (SHORTEST_PAUSE * (1 << doublings.min(10))).min(LONGEST_PAUSE).min(self.lease / 12);
        pause.max(SHORTEST_PAUSE).mul_f64(rand::random_range(0.5..=1.0))
    }

    /// Opens a stream and waits for the server's welcome. A silent replica costs at most a quarter of a lease, and the
    /// pause between attempts a twelfth, so three attempts fit in one lease.
    async fn connect(self, hello: Hello) -> Result<(Stream, Welcome), LinkError> {
        let time_limit = (self.lease / 8).clamp(MIN_TIME_LIMIT, Duration::from_secs(10));
        let connection = self.servers.connect(self.bearer, time_limit).await?;
        let stay = self.servers.stay();
        let mut client = LeaseServiceClient::new(connection).max_decoding_message_size(limits::GRPC_MESSAGE);
        let (requests, queue) = mpsc::channel(QUEUE);
        let _ = requests.try_send(WorkRequest { message: Some(Request::Hello(hello)) });
        let greeting = timeout(2 * time_limit, async {
            let mut responses = client.work(ReceiverStream::new(queue)).await?.into_inner();
            match responses.message().await?.and_then(|response| response.message) {
                Some(Response::Welcome(welcome)) => Ok((Stream { stay, requests, responses }, welcome)),
                _ => Err(LinkError::Broken("it sent no welcome".to_owned())),
            }
        });
        let greeted = greeting.await.unwrap_or_else(|_| Err(LinkError::Broken("it does not answer".to_owned())));
        greeted.inspect_err(|_| self.servers.fail_over(stay))
    }
}

enum State {
    Down,
    Connecting(BoxFuture<'static, Result<(Stream, Welcome), LinkError>>),
    Up(Box<Stream>),
    QueueFull,
}

#[allow(clippy::large_enum_variant)]
pub enum LinkEvent {
    Message(Response),
    Down(LinkError),
}

pub struct Link {
    connector: Connector,
    state: State,
    /// The number of failures since the server's last welcome.
    failures: u32,
}

impl Link {
    pub fn new(connector: Connector) -> Self {
        Self { connector, state: State::Down, failures: 0 }
    }

    /// Returns the URL of the connected replica, or else of the next one to try.
    pub fn url(&self) -> &str {
        let servers = &self.connector.servers;
        servers.url(if let State::Up(stream) = &self.state { stream.stay } else { servers.stay() })
    }

    pub fn is_down(&self) -> bool {
        matches!(self.state, State::Down)
    }

    pub fn connect(&mut self, hello: Hello) {
        let (connector, pause) = (self.connector.clone(), self.connector.pause(self.failures));
        self.state = State::Connecting(Box::pin(async move {
            tokio::time::sleep(pause).await;
            connector.connect(hello).await
        }));
    }

    /// Drops the message if there is no stream. Everything that matters is sent again after the next welcome.
    pub fn send(&mut self, message: Request) {
        if let State::Up(stream) = &self.state
            && let Err(mpsc::error::TrySendError::Full(_)) =
                stream.requests.try_send(WorkRequest { message: Some(message) })
        {
            self.connector.servers.fail_over(stream.stay);
            self.state = State::QueueFull;
        }
    }

    /// Waits for the next message or disconnection. Safe to cancel.
    pub async fn next(&mut self) -> LinkEvent {
        let error = loop {
            match &mut self.state {
                State::Down => std::future::pending().await,
                State::QueueFull => break LinkError::Broken("it has stopped reading".to_owned()),
                State::Connecting(connecting) => match connecting.await {
                    Ok((stream, welcome)) => {
                        self.connector.lease =
                            welcome.lease_duration.map_or(self.connector.lease, convert::from_duration);
                        (self.state, self.failures) = (State::Up(Box::new(stream)), 0);
                        return LinkEvent::Message(Response::Welcome(welcome));
                    }
                    Err(error) => break error,
                },
                State::Up(stream) => match stream.responses.message().await {
                    Ok(Some(WorkResponse { message: Some(message) })) => return LinkEvent::Message(message),
                    Ok(Some(_)) => tracing::debug!("the server sent a message that this release does not know"),
                    Ok(None) => break LinkError::Broken("it closed the stream".to_owned()),
                    Err(status) => break status.into(),
                },
            }
        };
        if let State::Up(stream) = &self.state {
            self.connector.servers.fail_over(stream.stay);
        }
        (self.state, self.failures) = (State::Down, self.failures.saturating_add(1));
        LinkEvent::Down(error)
    }

    /// Gives the server a moment to read what was sent last.
    pub async fn close(self) {
        if let State::Up(stream) = self.state {
            let Stream { requests, mut responses, .. } = *stream;
            drop(requests);
            let _ = timeout(CLOSE_WAIT, async { while let Ok(Some(_)) = responses.message().await {} }).await;
        }
    }
}
