//! The HTTP proxy of one program. It passes on `CONNECT` and plain requests to the hosts that the rules allow.

use std::{
    collections::BTreeSet,
    io,
    net::SocketAddr,
    sync::{Arc, Mutex},
    time::Duration,
};

use drover::{
    hosts::{self, Host},
    limits, lock,
};
use http::{Method, Request, Response, StatusCode, Uri, header};
use hyper::body::Incoming;
use hyper_util::{client::proxy::matcher::Intercept, rt::TokioIo};
use reqwest::Body;
use tokio::{io::copy_bidirectional_with_sizes, time::timeout};

use super::{
    Registries, Rules,
    addresses::Zone,
    dial::{self, Stream},
};
use crate::worker::sandbox::http::{Connection, Server, end_to_end};

/// Where a program finds its proxy. The port is above those that Linux hands out by itself.
pub const PORT_INSIDE: u16 = 61080;
/// This header marks a connection that the program itself would have made with no proxy.
pub const WITHOUT_UPSTREAM: &str = "drover-direct";

const MOST_CONNECTIONS: usize = 512;
const DIAL_LIMIT: Duration = Duration::from_secs(30);
const BUFFER: usize = 64 * 1024;

/// Dropping a proxy closes its port and its connections.
pub struct Proxy {
    pub server: Server,
    state: Arc<State>,
}

struct State {
    rules: Rules,
    registries: Arc<Registries>,
    refused: Mutex<BTreeSet<Host>>,
}

enum NextHop {
    Direct(Vec<SocketAddr>),
    Through(Intercept),
}

type Refusal = (StatusCode, String);

impl Proxy {
    pub fn open(rules: Rules, registries: Arc<Registries>) -> io::Result<Self> {
        let state = Arc::new(State { rules, registries, refused: Mutex::default() });
        let served = state.clone();
        let server = Server::start(MOST_CONNECTIONS, move |request, connection| {
            let state = served.clone();
            async move {
                state.answer(request, connection).await.unwrap_or_else(|(status, why)| {
                    let mut response = Response::new(Body::from(why + "\n"));
                    *response.status_mut() = status;
                    response
                })
            }
        })?;
        Ok(Self { server, state })
    }

    /// The hosts that this program was refused.
    pub fn refused(&self) -> Vec<Host> {
        lock(&self.state.refused).iter().cloned().collect()
    }
}

impl State {
    /// A `CONNECT` to port 0 only asks whether the name is allowed and exists.
    async fn answer(&self, request: Request<Incoming>, connection: Connection) -> Result<Response<Body>, Refusal> {
        let (uri, is_tunnel) = (request.uri(), request.method() == Method::CONNECT);
        let port = Some(uri.port_u16().unwrap_or(80)).filter(|port| *port > 0);
        let host = uri.host().filter(|_| is_tunnel || uri.scheme_str() == Some("http"));
        let host = host.and_then(|name| Host::new(name, port)).ok_or_else(|| {
            (StatusCode::BAD_REQUEST, "drover's proxy takes CONNECT, and requests for an http:// URL".to_owned())
        })?;
        let scheme =
            (!request.headers().contains_key(WITHOUT_UPSTREAM)).then_some(if is_tunnel { "https" } else { "http" });
        let hop = self.next_hop(&host, scheme, connection.server).await?;
        if port.is_none() {
            return Ok(Response::default());
        }
        let (stream, proxy) = timeout(DIAL_LIMIT, open(hop, &host, is_tunnel))
            .await
            .unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()))
            .map_err(|cause| unreachable(&host, cause))?;
        if !is_tunnel {
            return forward(request, stream, proxy, &connection).await.map_err(|cause| unreachable(&host, cause));
        }
        connection.spawn(async move {
            let (mut inside, mut outside) = (TokioIo::new(hyper::upgrade::on(request).await.ok()?), stream);
            copy_bidirectional_with_sizes(&mut inside, &mut outside, BUFFER, BUFFER).await.ok()
        });
        Ok(Response::default())
    }

    /// Checks the rules, and decides how to reach `host`. Without a `scheme`, no upstream proxy is used.
    async fn next_hop(&self, host: &Host, scheme: Option<&str>, this: SocketAddr) -> Result<NextHop, Refusal> {
        // A program whose own settings name the worker's upstream proxy gets this proxy instead.
        let is_it =
            |proxy: &Host| proxy.covers(host) || (proxy.is_loopback() && host.is_loopback() && proxy.port == host.port);
        if self.registries.proxies().iter().any(is_it) {
            return Ok(NextHop::Direct(vec![this]));
        }
        let reach = match self.rules.reach(host) {
            Some(reach) => reach,
            None if self.rules.is_sealed => return Err(self.refuse(host.as_entry())),
            None if self.registries.reported().await.iter().any(|registry| registry.covers(host)) => Zone::ThisMachine,
            None => return Err(self.refuse(host.as_entry())),
        };
        let proxy = scheme.and_then(|scheme| self.registries.proxy_for(scheme, host));
        let mut addresses = Vec::new();
        // Behind a proxy, this machine may be unable to resolve outside names.
        if proxy.is_none() || host.address().is_some() {
            addresses = dial::resolve(host, reach).await.map_err(|cause| unreachable(host, cause))?;
            // A lookup without a port is not refused here, since the refusal could not name the entry that would allow
            // it.
            if addresses.is_empty() && host.port.is_some() {
                return Err(self.refuse(host.clone()));
            }
        }
        if self.rules.learns && reach == Zone::Outside && host.port.is_some() {
            self.rules.record.learn(host);
        }
        Ok(proxy.map_or(NextHop::Direct(addresses), NextHop::Through))
    }

    fn refuse(&self, entry: Host) -> Refusal {
        let why = hosts::refusal(&[&entry]);
        if self.rules.unneeded.contains(&entry.name.as_str()) {
            return (StatusCode::FORBIDDEN, why);
        }
        self.rules.record.refuse(&entry);
        let mut refused = lock(&self.refused);
        if refused.len() < limits::REFUSED_HOSTS {
            refused.insert(entry);
        }
        (StatusCode::FORBIDDEN, why)
    }
}

fn unreachable(host: &Host, cause: impl std::fmt::Display) -> Refusal {
    (StatusCode::BAD_GATEWAY, format!("drover's proxy cannot reach {host}: {cause}"))
}

/// Returns the stream, and the upstream proxy if the stream ends at that proxy rather than at `host`.
async fn open(hop: NextHop, host: &Host, is_tunnel: bool) -> io::Result<(Box<dyn Stream>, Option<Intercept>)> {
    Ok(match hop {
        NextHop::Direct(addresses) => (dial::directly(addresses).await?, None),
        // Many proxies give tunnels only to port 443.
        NextHop::Through(proxy) if !is_tunnel && dial::speaks_http(&proxy) => {
            (dial::to_proxy(&proxy).await?, Some(proxy))
        }
        NextHop::Through(proxy) => (dial::through(&proxy, host).await?, None),
    })
}

async fn forward(
    request: Request<Incoming>,
    stream: Box<dyn Stream>,
    proxy: Option<Intercept>,
    connection: &Connection,
) -> hyper::Result<Response<Body>> {
    let (mut head, body) = request.into_parts();
    head.headers = end_to_end(head.headers);
    let authority = head.uri.authority().and_then(|authority| authority.as_str().rsplit('@').next()?.parse().ok());
    head.headers.extend(authority.map(|authority| (header::HOST, authority)));
    match proxy {
        Some(proxy) => {
            head.headers.extend(proxy.basic_auth().map(|login| (header::PROXY_AUTHORIZATION, login.clone())))
        }
        None => head.uri = head.uri.path_and_query().cloned().map(Uri::from).unwrap_or_default(),
    }
    let (mut sender, outside) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    connection.spawn(outside);
    let (mut head, body) = sender.send_request(Request::from_parts(head, body)).await?.into_parts();
    (head.headers, head.version) = (end_to_end(head.headers), http::Version::HTTP_11);
    Ok(Response::from_parts(head, Body::wrap(body)))
}
