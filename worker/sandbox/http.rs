//! What the proxy and the gateway share: a server on the loopback that lasts for one program, and outgoing TLS.

use std::{
    convert::Infallible,
    io,
    net::{Ipv4Addr, SocketAddr},
    os::fd::AsFd,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use drover::tls;
use http::{HeaderMap, Request, Response, StatusCode};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use reqwest::Body;
use rustls::{ClientConfig, RootCertStore};
use tokio::{
    io::{copy, sink},
    net::{TcpSocket, TcpStream},
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};
use tokio_util::sync::{CancellationToken, DropGuard};

const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);
const LINGER: Duration = Duration::from_secs(2);
const BACKLOG: u32 = 1024;
/// These headers describe one connection rather than the message, so they are not forwarded.
const HOP_HEADERS: [&str; 7] =
    ["host", "connection", "keep-alive", "proxy-authorization", "proxy-connection", "te", "transfer-encoding"];

/// Dropping a server closes its port and its connections.
pub struct Server {
    pub address: SocketAddr,
    _serving: DropGuard,
}

/// A client's connection. It counts against the server's limit until all that was spawned for it has ended.
#[derive(Clone)]
pub struct Connection {
    pub server: SocketAddr,
    closed: CancellationToken,
    permit: Arc<OwnedSemaphorePermit>,
}

impl Server {
    pub fn start<F: Future<Output = Response<Body>> + Send + 'static>(
        most_connections: usize,
        answer: impl Fn(Request<Incoming>, Connection) -> F + Clone + Send + 'static,
    ) -> io::Result<Self> {
        let socket = TcpSocket::new_v4()?;
        socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
        let (address, listener) = (socket.local_addr()?, socket.listen(BACKLOG)?);
        let (closed, permits) = (CancellationToken::new(), Arc::new(Semaphore::new(most_connections)));
        let serving = closed.clone().drop_guard();
        tokio::spawn(closed.clone().run_until_cancelled_owned(async move {
            while let Ok(permit) = permits.clone().acquire_owned().await {
                let Ok((socket, _)) = listener.accept().await else {
                    // The worker may be out of file descriptors for a while.
                    tokio::time::sleep(PAUSE_AFTER_ERROR).await;
                    continue;
                };
                // Otherwise Nagle's algorithm would delay a reply's small events.
                let _ = socket.set_nodelay(true);
                let connection = Connection { server: address, closed: closed.clone(), permit: Arc::new(permit) };
                connection.spawn(serve(socket, connection.clone(), answer.clone()));
            }
        }));
        Ok(Self { address, _serving: serving })
    }
}

async fn serve<F: Future<Output = Response<Body>>>(
    socket: TcpStream,
    connection: Connection,
    answer: impl Fn(Request<Incoming>, Connection) -> F,
) -> io::Result<()> {
    let (twin, was_too_large) = (socket.as_fd().try_clone_to_owned()?, &AtomicBool::new(false));
    let service = service_fn(move |request| {
        let response = answer(request, connection.clone());
        async move {
            let response = response.await;
            was_too_large.store(response.status() == StatusCode::PAYLOAD_TOO_LARGE, Ordering::Relaxed);
            Ok::<_, Infallible>(response)
        }
    });
    let _ = http1::Builder::new().serve_connection(TokioIo::new(socket), service).with_upgrades().await;
    // Closing with unread bytes resets the connection, and a client that is still sending would never see the refusal.
    if was_too_large.load(Ordering::Relaxed) {
        let _ = timeout(LINGER, copy(&mut TcpStream::from_std(twin.into())?, &mut sink())).await;
    }
    Ok(())
}

impl Connection {
    /// Runs `work` until it ends or the server is dropped.
    pub fn spawn(&self, work: impl Future + Send + 'static) {
        let (closed, permit) = (self.closed.clone(), self.permit.clone());
        tokio::spawn(async move {
            closed.run_until_cancelled(work).await;
            drop(permit);
        });
    }
}

pub fn end_to_end(mut headers: HeaderMap) -> HeaderMap {
    HOP_HEADERS.into_iter().for_each(|name| drop(headers.remove(name)));
    headers
}

/// Trusts the system's certificate authorities, and those in `ca_file`.
pub fn tls_settings(ca_file: Option<&str>) -> io::Result<ClientConfig> {
    static SYSTEM: LazyLock<RootCertStore> =
        LazyLock::new(|| tls::roots(None).unwrap_or_else(|_| RootCertStore::empty()));
    let mut roots = SYSTEM.clone();
    // An unreadable file is ignored, as it is by the agents' own programs.
    roots.add_parsable_certificates(ca_file.and_then(|file| tls::certificates(file.as_ref()).ok()).unwrap_or_default());
    let versions = ClientConfig::builder_with_provider(tls::provider()).with_safe_default_protocol_versions();
    Ok(versions.map_err(io::Error::other)?.with_root_certificates(roots).with_no_client_auth())
}
