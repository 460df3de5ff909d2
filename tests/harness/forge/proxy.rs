//! A proxy in front of a forge, which holds back the reply to the first request of one kind.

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

/// An HTTP method, and the end of a path.
pub type Request = (&'static str, &'static str);

#[derive(Default)]
struct State {
    request: Request,
    has_struck: AtomicBool,
    is_holding: AtomicBool,
    lets_pass: OnceLock<bool>,
}

impl Proxy {
    /// `forge` is HOST:PORT.
    pub fn before(forge: &str, request: Request) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let state = Arc::new(State { request, ..State::default() });
        let proxy = Self { address: listener.local_addr().unwrap().to_string(), state };
        let (forge, state) = (forge.to_owned(), proxy.state.clone());
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (forge, state) = (TcpStream::connect(&forge).unwrap(), state.clone());
                thread::spawn(move || relay(&client, &forge, &state));
            }
        });
        proxy
    }

    /// Waits until the forge has answered, while the proxy still holds the reply back from the caller.
    pub async fn holds_the_reply(&self) {
        eventually("the forge answers", async || self.state.is_holding.load(SeqCst)).await;
    }

    pub fn hang_up(&self) {
        self.state.lets_pass.set(false).unwrap();
    }

    pub fn pass_it_on(&self) {
        self.state.lets_pass.set(true).unwrap();
    }
}

fn relay(client: &TcpStream, forge: &TcpStream, state: &State) {
    let is_struck = AtomicBool::new(false);
    let (method, end) = (state.request.0.as_bytes(), format!("{} HTTP/", state.request.1));
    thread::scope(|scope| {
        scope.spawn(|| {
            copy(client, forge, |bytes| {
                let matches = bytes.starts_with(method) && memchr::memmem::find(bytes, end.as_bytes()).is_some();
                is_struck.fetch_or(matches && !state.has_struck.swap(true, SeqCst), SeqCst);
                true
            })
        });
        copy(forge, client, |_| {
            if !is_struck.load(SeqCst) {
                return true;
            }
            state.is_holding.store(true, SeqCst);
            *state.lets_pass.wait()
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
