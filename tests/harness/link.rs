//! A network link that a test can break: a TCP proxy on loopback, in front of whichever replica is up.

use std::{
    future::pending,
    io,
    net::SocketAddr,
    sync::{Arc, Mutex},
};

use tokio::{
    io::{copy, copy_bidirectional, sink},
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinSet,
};
use tokio_util::task::AbortOnDropHandle;

/// Each replica's address, while it runs.
pub type Replicas = Arc<Mutex<Vec<Option<SocketAddr>>>>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LinkState {
    Whole,
    /// Connections are closed at once.
    Cut,
    /// Nothing passes, and neither end is told. Such a connection stays silent when the link is whole again.
    HalfOpen,
    /// Requests arrive and replies do not, until the connection is closed as the state ends.
    LosingReplies,
}

pub struct Link {
    pub url: String,
    state: watch::Sender<LinkState>,
    _accepting: AbortOnDropHandle<()>,
}

impl Link {
    /// Each connection goes to the next replica in turn, beginning with `first`.
    pub async fn to(replicas: Replicas, first: usize) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (state, watched) = watch::channel(LinkState::Whole);
        let accepting = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            for turn in first.. {
                let Ok((near, _)) = listener.accept().await else { continue };
                while connections.try_join_next().is_some() {}
                let up: Vec<_> = replicas.lock().unwrap().iter().flatten().copied().collect();
                if !up.is_empty() {
                    connections.spawn(carry(near, up[turn % up.len()], watched.clone()));
                }
            }
        });
        Self { url, state, _accepting: AbortOnDropHandle::new(accepting) }
    }

    pub fn set(&self, state: LinkState) {
        self.state.send_replace(state);
    }
}

async fn carry(mut near: TcpStream, replica: SocketAddr, mut state: watch::Receiver<LinkState>) -> io::Result<()> {
    let mut far = TcpStream::connect(replica).await?;
    near.set_nodelay(true)?;
    far.set_nodelay(true)?;
    let fault = tokio::select! {
        biased;
        fault = reaches(&mut state, |state| state != LinkState::Whole) => fault,
        copied = copy_bidirectional(&mut near, &mut far) => return copied.map(drop),
    };
    match fault {
        LinkState::Whole | LinkState::Cut => {}
        LinkState::HalfOpen => _ = reaches(&mut state, |state| state == LinkState::Cut).await,
        LinkState::LosingReplies => {
            let ((mut replies, mut requests), mut lost) = (far.split(), sink());
            tokio::select! {
                _ = copy(&mut near, &mut requests) => {}
                _ = copy(&mut replies, &mut lost) => {}
                _ = reaches(&mut state, |state| state != LinkState::LosingReplies) => {}
            }
        }
    }
    Ok(())
}

async fn reaches(state: &mut watch::Receiver<LinkState>, wanted: impl Fn(LinkState) -> bool) -> LinkState {
    let reached = state.wait_for(|state| wanted(*state)).await.map(|state| *state);
    match reached {
        Ok(state) => state,
        Err(_) => pending().await,
    }
}
