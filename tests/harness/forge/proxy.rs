//! Stands before a forge, and loses the reply to the first request that creates a pull request.

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    thread,
};

use crate::harness::eventually;

pub struct Proxy {
    pub address: String,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    has_struck: AtomicBool,
    is_holding: AtomicBool,
    release: OnceLock<()>,
}

impl Proxy {
    /// `forge` is HOST:PORT.
    pub fn before(forge: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { address: listener.local_addr().unwrap().to_string(), state: Arc::default() };
        let (forge, state) = (forge.to_owned(), proxy.state.clone());
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (forge, state) = (TcpStream::connect(&forge).unwrap(), state.clone());
                thread::spawn(move || relay(&client, &forge, &state));
            }
        });
        proxy
    }

    /// Awaits the moment when the forge has created the pull request, and its caller does not know.
    pub async fn holds_the_reply(&self) {
        eventually("the forge creates a pull request", async || self.state.is_holding.load(SeqCst)).await;
    }

    pub fn hang_up(&self) {
        self.state.release.set(()).unwrap();
    }
}

fn relay(client: &TcpStream, forge: &TcpStream, state: &State) {
    let is_struck = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            copy(client, forge, |bytes| {
                let creates = bytes.starts_with(b"POST ") && memchr::memmem::find(bytes, b"/pulls HTTP/").is_some();
                is_struck.fetch_or(creates && !state.has_struck.swap(true, SeqCst), SeqCst);
                true
            })
        });
        copy(forge, client, |_| {
            if is_struck.load(SeqCst) {
                state.is_holding.store(true, SeqCst);
                state.release.wait();
            }
            !is_struck.load(SeqCst)
        });
    });
}

fn copy(mut from: &TcpStream, mut to: &TcpStream, passes: impl Fn(&[u8]) -> bool) {
    let mut buffer = [0; 16 * 1024];
    while let Ok(count @ 1..) = from.read(&mut buffer) {
        if !passes(&buffer[..count]) || to.write_all(&buffer[..count]).is_err() {
            break;
        }
    }
    _ = to.shutdown(Shutdown::Both);
}
