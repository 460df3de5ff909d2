//! Failover between server replicas. All of a program's connections go to one replica, and switch together to the next
//! when that one fails.
//!
//! This module never retries: a failed call returns its error, and the next call goes to the next replica.

use std::{
    sync::{Arc, Mutex},
    task::{Context, Poll},
    time::Duration,
};

use futures_util::future::BoxFuture;
use http::{HeaderMap, Request, Response};
use http_body_util::{BodyExt, Full};
use tokio::{sync::watch, time::timeout};
use tonic::{Code, Status, body::Body, service::interceptor::InterceptedService, transport::Channel};
use tower::{Service, ServiceExt};

use super::{Bearer, ClientError, Connection, TlsArgs, address::Address, reason, root_cause};

/// Identifies one period of using one replica. However many calls fail in that period, the program fails over only
/// once.
#[derive(Clone, Copy, PartialEq)]
pub struct ReplicaChoice(usize);

#[derive(Clone)]
pub struct Servers {
    addresses: Arc<[Address]>,
    stay: watch::Sender<ReplicaChoice>,
}

impl Servers {
    /// Takes comma-separated addresses. The first one to use is picked at random, which spreads a fleet over its
    /// replicas.
    pub fn new(list: &str, tls: &TlsArgs) -> Result<Self, ClientError> {
        let urls = list.split(',').map(str::trim).filter(|url| !url.is_empty());
        let addresses: Arc<[Address]> = urls.map(|url| Address::parse(url, tls)).collect::<Result<_, _>>()?;
        if addresses.is_empty() {
            return Err(ClientError::Address(list.to_owned()));
        }
        Ok(Self { stay: watch::Sender::new(ReplicaChoice(rand::random_range(0..addresses.len()))), addresses })
    }

    pub fn stay(&self) -> ReplicaChoice {
        *self.stay.borrow()
    }

    pub fn url(&self, stay: ReplicaChoice) -> &str {
        &self.address(stay).url
    }

    fn address(&self, stay: ReplicaChoice) -> &Address {
        &self.addresses[stay.0 % self.addresses.len()]
    }

    /// Fails over to the next replica, unless the program has already done so since `from`.
    pub fn fail_over(&self, from: ReplicaChoice) {
        self.stay.send_if_modified(|stay| {
            let is_current = *stay == from;
            stay.0 += usize::from(is_current);
            is_current
        });
    }

    /// Returns a separate connection, which is opened at its first call.
    pub fn connection(&self, bearer: Bearer, time_limit: Duration) -> Connection {
        InterceptedService::new(Route { servers: self.clone(), time_limit, open: Arc::default() }, bearer)
    }

    /// Opens a separate connection to the first replica that responds. Each replica is tried once, with `time_limit`.
    pub async fn connect(&self, bearer: Bearer, time_limit: Duration) -> Result<Connection, ClientError> {
        let (first, mut errors) = (self.stay(), Vec::new());
        for stay in (first.0..).take(self.addresses.len()).map(ReplicaChoice) {
            match reach(self.address(stay), time_limit).await {
                Ok(channel) => {
                    let open = Arc::new(Mutex::new(Some((stay, channel))));
                    return Ok(InterceptedService::new(Route { servers: self.clone(), time_limit, open }, bearer));
                }
                Err(error) => errors.push(error),
            }
            self.fail_over(stay);
        }
        Err(if errors.len() == 1 { errors.remove(0) } else { ClientError::Each(errors) })
    }

    /// `fields` are a reply's headers or trailers.
    fn move_on_if_unavailable(&self, stay: ReplicaChoice, fields: &HeaderMap) {
        // Failing over does not help if the forge is unavailable, since every replica uses the same forge.
        let is_its_own = |status: Status| status.code() == Code::Unavailable && reason(&status) != "FORGE_UNAVAILABLE";
        if Status::from_header_map(fields).is_some_and(is_its_own) {
            self.fail_over(stay);
        }
    }
}

/// Probes a server with a health check. The kernel accepts connections even for a frozen server, so only a reply shows
/// that it is alive.
async fn reach(address: &Address, time_limit: Duration) -> Result<Channel, ClientError> {
    let (channel, url) = (address.channel(time_limit), address.url.clone());
    let empty_message = Body::new(Full::<prost::bytes::Bytes>::from(&[0u8; 5][..]));
    let probe = Request::post("/grpc.health.v1.Health/Check").header("content-type", "application/grpc");
    let probe = probe.body(empty_message).expect("its parts are constant");
    let cause = match timeout(time_limit, channel.clone().oneshot(probe)).await {
        Ok(Ok(_)) => return Ok(channel),
        Ok(Err(error)) => match timeout(time_limit, address.diagnose_tls()).await {
            Ok(Some(cause)) => return Err(ClientError::Handshake { url, cause }),
            _ => root_cause(&error),
        },
        Err(_) => "it does not answer".to_owned(),
    };
    Err(ClientError::Unreachable { url, cause })
}

/// Sends each call to the current replica.
#[derive(Clone)]
pub struct Route {
    servers: Servers,
    time_limit: Duration,
    open: Arc<Mutex<Option<(ReplicaChoice, Channel)>>>,
}

impl Route {
    fn channel(&self) -> (ReplicaChoice, Channel) {
        let mut open = self.open.lock().expect("no holder panics");
        let stay = self.servers.stay();
        open.take_if(|(opened_in, _)| *opened_in != stay);
        open.get_or_insert_with(|| (stay, self.servers.address(stay).channel(self.time_limit))).clone()
    }
}

impl Service<Request<Body>> for Route {
    type Response = Response<Body>;
    type Error = Status;
    type Future = BoxFuture<'static, Result<Response<Body>, Status>>;

    fn poll_ready(&mut self, _: &mut Context) -> Poll<Result<(), Status>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let ((stay, channel), servers) = (self.channel(), self.servers.clone());
        let mut stays = servers.stay.subscribe();
        Box::pin(async move {
            let reply = tokio::select! {
                biased;
                reply = channel.oneshot(request) => {
                    reply.inspect_err(|_| servers.fail_over(stay)).map_err(|error| Status::from_error(error.into()))?
                }
                _ = stays.wait_for(|now| *now != stay) => return Err(Status::unavailable("another call to it has failed")),
            };
            servers.move_on_if_unavailable(stay, reply.headers());
            let on_break = servers.clone();
            Ok(reply.map(|body| {
                let body = body.map_frame(move |frame| {
                    frame.trailers_ref().inspect(|trailers| servers.move_on_if_unavailable(stay, trailers));
                    frame
                });
                Body::new(body.map_err(move |error| {
                    on_break.fail_over(stay);
                    error
                }))
            }))
        })
    }
}
