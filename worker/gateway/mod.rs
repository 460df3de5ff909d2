//! Keeps a model's key in the worker. The agent gets a loopback address and a dummy key, which last for one run of its
//! program. The gateway passes its calls on with the real key.

mod relay;

use std::{
    convert::Infallible,
    io,
    net::Ipv4Addr,
    sync::{Arc, LazyLock},
    time::Duration,
};

use drover::tls;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use relay::{Key, Relay};
use rustls::{ClientConfig, RootCertStore};
use tokio::{net::TcpListener, task::JoinSet};
use tokio_util::task::AbortOnDropHandle;

use crate::process::environment::Environment;

const MOST_CONNECTIONS: usize = 64;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);

/// How an agent reaches its model.
pub struct Route {
    /// The address that it would call.
    pub provider: String,
    /// The variables that hold its keys for that address.
    pub keys: Vec<String>,
    /// Its model calls, each a method and a glob of the path below that address.
    pub calls: &'static [&'static str],
    /// The variable that names further authorities for it to trust.
    pub authorities: &'static str,
    pub pointer: Pointer,
}

/// How an agent is given another address.
pub enum Pointer {
    Variable(&'static str),
    /// `--config KEY="ADDRESS"`, at this place among the words of its command.
    Setting {
        key: String,
        at: usize,
    },
}

/// Dropping it closes its port and cuts its connections.
pub struct Gateway {
    _serving: AbortOnDropHandle<()>,
}

impl Gateway {
    /// Changes `command` and `environment` so that the agent calls the gateway, and holds none of the route's keys.
    pub async fn open(route: Route, command: &mut Vec<String>, environment: &mut Environment) -> io::Result<Self> {
        let mut keys = Vec::new();
        for name in &route.keys {
            let Some(real) = environment.get(name).map(|real| real.trim().to_owned()) else { continue };
            let dummy = format!("drover-job-{}", hex::encode(rand::random::<[u8; 24]>()));
            environment.set(name, &dummy);
            keys.push(Key { dummy, real });
        }
        let relay = Relay::new(client(environment.get(route.authorities))?, &route, keys)?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let address = format!("http://{}", listener.local_addr()?);
        match route.pointer {
            Pointer::Variable(name) => environment.set(name, address),
            Pointer::Setting { key, at } => {
                drop(command.splice(at..at, ["--config".into(), format!("{key}=\"{address}\"")]))
            }
        }
        // A proxy of the worker's could not reach this loopback.
        let direct = environment.get("no_proxy").or(environment.get("NO_PROXY"));
        let direct = direct
            .map_or("127.0.0.1".into(), |hosts| if hosts == "*" { hosts.into() } else { format!("{hosts},127.0.0.1") });
        ["no_proxy", "NO_PROXY"].into_iter().for_each(|name| environment.set(name, &direct));
        Ok(Self { _serving: AbortOnDropHandle::new(tokio::spawn(serve(listener, Arc::new(relay)))) })
    }
}

async fn serve(listener: TcpListener, relay: Arc<Relay>) {
    let mut connections = JoinSet::new();
    loop {
        while connections.try_join_next().is_some() {}
        if connections.len() >= MOST_CONNECTIONS {
            connections.join_next().await;
        }
        let Ok((socket, _)) = listener.accept().await else {
            // The worker may be out of file descriptors for a while.
            tokio::time::sleep(PAUSE_AFTER_ERROR).await;
            continue;
        };
        // Otherwise a reply's small events would wait for one another.
        let _ = socket.set_nodelay(true);
        let relay = relay.clone();
        let answer = service_fn(move |request| {
            let relay = relay.clone();
            async move { Ok::<_, Infallible>(relay.answer(request).await) }
        });
        connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), answer));
    }
}

/// It goes through the worker's proxy, and has no time limit, since the job has its own.
fn client(authorities: Option<&str>) -> io::Result<reqwest::Client> {
    static SYSTEM: LazyLock<RootCertStore> =
        LazyLock::new(|| tls::roots(None).unwrap_or_else(|_| RootCertStore::empty()));
    let mut roots = SYSTEM.clone();
    // The agents' programs also go on without a file that they cannot read.
    roots.add_parsable_certificates(
        authorities.and_then(|file| tls::certificates(file.as_ref()).ok()).unwrap_or_default(),
    );
    let versions = ClientConfig::builder_with_provider(tls::provider()).with_safe_default_protocol_versions();
    let settings = versions.map_err(io::Error::other)?.with_root_certificates(roots).with_no_client_auth();
    let client = reqwest::Client::builder().tls_backend_preconfigured(settings).connect_timeout(CONNECT_TIMEOUT);
    // A redirect would take the key to another host.
    client.redirect(reqwest::redirect::Policy::none()).build().map_err(io::Error::other)
}
