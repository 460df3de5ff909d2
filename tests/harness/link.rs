//! A network link that a test can break: a TCP proxy on loopback, in front of Postgres, a forge, or whichever
//! replica is up.

use std::{
    future::pending,
    io,
    net::SocketAddr,
    path::PathBuf,
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, copy, sink, split},
    net::{TcpListener, TcpStream, UnixStream},
    sync::watch,
    task::JoinSet,
    time::sleep,
};
use tokio_util::task::AbortOnDropHandle;

/// Each replica's address, while it runs.
pub type Replicas = Arc<Mutex<Vec<Option<SocketAddr>>>>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LinkState {
    Healthy,
    /// Every reply is held up for this long.
    Slow(Duration),
    /// Connections are closed at once.
    Cut,
    /// Nothing passes, and neither end is told. Such a connection stays silent when the link is healthy again.
    HalfOpen,
    /// Requests arrive but replies are dropped. The connection is closed when this state ends.
    LosingReplies,
}

pub struct Link {
    pub url: String,
    pub address: SocketAddr,
    state: watch::Sender<LinkState>,
    _accepting: AbortOnDropHandle<()>,
}

enum FarEnd {
    Tcp(SocketAddr),
    Unix(PathBuf),
}

impl Link {
    /// Each connection goes to the next replica in turn, beginning with `first`.
    pub async fn to(replicas: Replicas, first: usize) -> Self {
        Self::open(move |turn| {
            let up: Vec<_> = replicas.lock().unwrap().iter().flatten().copied().collect();
            Some(FarEnd::Tcp(up[(first + turn).checked_rem(up.len())?]))
        })
        .await
    }

    pub async fn to_address(address: SocketAddr) -> Self {
        Self::open(move |_| Some(FarEnd::Tcp(address))).await
    }

    pub async fn to_socket(path: PathBuf) -> Self {
        Self::open(move |_| Some(FarEnd::Unix(path.clone()))).await
    }

    async fn open(far_end: impl Fn(usize) -> Option<FarEnd> + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let (state, watched) = watch::channel(LinkState::Healthy);
        let accepting = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            for turn in 0.. {
                let Ok((near, _)) = listener.accept().await else { continue };
                while connections.try_join_next().is_some() {}
                if let Some(far) = far_end(turn) {
                    connections.spawn(connect(near, far, watched.clone()));
                }
            }
        });
        Self { url: format!("http://{address}"), address, state, _accepting: AbortOnDropHandle::new(accepting) }
    }

    pub fn set(&self, state: LinkState) {
        self.state.send_replace(state);
    }

    /// Breaks the link for a time.
    pub async fn set_for(&self, state: LinkState, time: Duration) {
        self.set(state);
        sleep(time).await;
        self.set(LinkState::Healthy);
    }

    /// Silences the open connections for good, like a proxy that has lost its connection table. New connections work.
    pub async fn forget_connections(&self) {
        self.set(LinkState::HalfOpen);
        // A test's runtime has one thread, so every connection sees the state before this goes on.
        tokio::task::yield_now().await;
        self.set(LinkState::Healthy);
    }
}

async fn connect(near: TcpStream, far: FarEnd, state: watch::Receiver<LinkState>) -> io::Result<()> {
    near.set_nodelay(true)?;
    match far {
        FarEnd::Unix(path) => carry(near, UnixStream::connect(path).await?, state).await,
        FarEnd::Tcp(address) => {
            let far = TcpStream::connect(address).await?;
            far.set_nodelay(true)?;
            carry(near, far, state).await
        }
    }
}

async fn carry(
    mut near: TcpStream,
    far: impl AsyncRead + AsyncWrite,
    mut state: watch::Receiver<LinkState>,
) -> io::Result<()> {
    let ((mut requests, mut to_near), (mut replies, mut to_far)) = (near.split(), split(far));
    let current = state.clone();
    let delay = || if let LinkState::Slow(delay) = *current.borrow() { Some(delay) } else { None };
    let both_ways =
        async { tokio::try_join!(pass(&mut requests, &mut to_far, || None), pass(&mut replies, &mut to_near, delay)) };
    let fault = tokio::select! {
        biased;
        fault = reaches(&mut state, |state| !matches!(state, LinkState::Healthy | LinkState::Slow(_))) => fault,
        passed = both_ways => return passed.map(drop),
    };
    match fault {
        LinkState::Healthy | LinkState::Slow(_) | LinkState::Cut => {}
        LinkState::HalfOpen => _ = reaches(&mut state, |state| state == LinkState::Cut).await,
        LinkState::LosingReplies => {
            let mut lost = sink();
            tokio::select! {
                _ = copy(&mut requests, &mut to_far) => {}
                _ = copy(&mut replies, &mut lost) => {}
                _ = reaches(&mut state, |state| state != LinkState::LosingReplies) => {}
            }
        }
    }
    Ok(())
}

async fn pass(
    from: &mut (impl AsyncRead + Unpin),
    to: &mut (impl AsyncWrite + Unpin),
    delay: impl Fn() -> Option<Duration>,
) -> io::Result<()> {
    let mut buffer = vec![0; 64 * 1024];
    while let count @ 1.. = from.read(&mut buffer).await? {
        if let Some(delay) = delay() {
            sleep(delay).await;
        }
        to.write_all(&buffer[..count]).await?;
    }
    to.shutdown().await
}

async fn reaches(state: &mut watch::Receiver<LinkState>, wanted: impl Fn(LinkState) -> bool) -> LinkState {
    let reached = state.wait_for(|state| wanted(*state)).await.map(|state| *state);
    match reached {
        Ok(state) => state,
        Err(_) => pending().await,
    }
}
