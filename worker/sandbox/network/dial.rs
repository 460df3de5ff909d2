//! Opens the proxy's connections: directly, or through the worker's own proxy.

use std::{io, net::SocketAddr, time::Duration};

use drover::hosts::Host;
use futures_util::future::select_ok;
use http::{Request, header};
use hyper_util::{
    client::{
        legacy::connect::{HttpConnector, proxy::SocksV5},
        proxy::matcher::Intercept,
    },
    rt::TokioIo,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpStream, lookup_host},
    time::sleep,
};
use tower::ServiceExt;

use super::addresses::{Zone, zone};
use crate::worker::sandbox::http::tls_settings;

/// How long to try one address before trying the next in parallel, as in RFC 8305.
const HEAD_START: Duration = Duration::from_millis(250);

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// Returns the addresses of `host` that lie within `reach`. The proxy dials exactly these, so a second DNS response
/// changes nothing.
pub async fn resolve(host: &Host, reach: Zone) -> io::Result<Vec<SocketAddr>> {
    let port = host.port.unwrap_or_default();
    if host.is_loopback() {
        // A sandbox forwards 127.0.0.1 alone, and the service may listen on either address.
        let usual = [[127, 0, 0, 1].into(), std::net::Ipv6Addr::LOCALHOST.into()];
        return Ok(host.address().into_iter().chain(usual).map(|address| SocketAddr::new(address, port)).collect());
    }
    let own: Vec<_> = if_addrs::get_if_addrs()?.iter().map(if_addrs::Interface::ip).collect();
    Ok(lookup_host((host.name.as_str(), port)).await?.filter(|found| zone(found.ip(), &own) <= reach).collect())
}

/// `addresses` must not be empty.
pub async fn directly(addresses: Vec<SocketAddr>) -> io::Result<Box<dyn Stream>> {
    let tries = addresses.into_iter().zip(0..).map(|(address, place)| {
        Box::pin(async move {
            if place > 0 {
                sleep(if address.ip().is_loopback() { Duration::ZERO } else { HEAD_START * place }).await;
            }
            TcpStream::connect(address).await
        })
    });
    let (stream, _) = select_ok(tries).await?;
    stream.set_nodelay(true)?;
    Ok(Box::new(stream))
}

pub fn speaks_http(proxy: &Intercept) -> bool {
    proxy.uri().scheme_str().is_some_and(|scheme| scheme.starts_with("http"))
}

/// Connects to an HTTP proxy itself.
pub async fn to_proxy(proxy: &Intercept) -> io::Result<Box<dyn Stream>> {
    let is_secure = proxy.uri().scheme_str() == Some("https");
    let name = proxy.uri().host().unwrap_or_default().trim_matches(['[', ']']).to_owned();
    let stream =
        TcpStream::connect((&*name, proxy.uri().port_u16().unwrap_or(if is_secure { 443 } else { 80 }))).await?;
    stream.set_nodelay(true)?;
    if !is_secure {
        return Ok(Box::new(stream));
    }
    let tls = tokio_rustls::TlsConnector::from(std::sync::Arc::new(tls_settings(None)?));
    Ok(Box::new(tls.connect(name.try_into().map_err(io::Error::other)?, stream).await?))
}

/// Asks `proxy` for a tunnel to `host`.
pub async fn through(proxy: &Intercept, host: &Host) -> io::Result<Box<dyn Stream>> {
    if !speaks_http(proxy) {
        let mut plain = HttpConnector::new();
        plain.enforce_http(false);
        let mut socks = SocksV5::new(proxy.uri().clone(), plain);
        if let Some((user, password)) = proxy.raw_auth() {
            socks = socks.with_auth(user.into(), password.into());
        }
        let target: http::Uri = format!("https://{host}").parse().map_err(io::Error::other)?;
        return Ok(Box::new(socks.oneshot(target).await.map_err(io::Error::other)?.into_inner()));
    }
    let handshake = hyper::client::conn::http1::handshake(TokioIo::new(to_proxy(proxy).await?));
    let (mut sender, connection) = handshake.await.map_err(io::Error::other)?;
    let mut request = Request::connect(host.to_string()).header(header::HOST, host.to_string());
    if let Some(login) = proxy.basic_auth() {
        request = request.header(header::PROXY_AUTHORIZATION, login);
    }
    let tunnel = async {
        let request = request.body(String::new()).map_err(io::Error::other)?;
        let response = sender.send_request(request).await.map_err(io::Error::other)?;
        if !response.status().is_success() {
            return Err(io::Error::other(format!("the worker's proxy answered {}", response.status())));
        }
        hyper::upgrade::on(response).await.map_err(io::Error::other)
    };
    let (tunnel, ()) = tokio::try_join!(tunnel, async { connection.with_upgrades().await.map_err(io::Error::other) })?;
    Ok(Box::new(TokioIo::new(tunnel)))
}
