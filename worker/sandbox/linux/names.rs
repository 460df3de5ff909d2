//! A closed network's name server, for programs that use no proxy, such as Java's and databases' clients.
//!
//! Each allowed name gets a loopback address of its own. A connection to that address becomes a tunnel to the name.

use std::{
    io::{self, Read, Write},
    net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, TcpStream, UdpSocket},
    sync::{Mutex, MutexGuard},
    thread,
};

use drover::{hosts::Host, lock};
use simple_dns::{CLASS, Packet, PacketFlag, QTYPE, RCODE, ResourceRecord, TYPE, rdata::RData};

use super::tunnel;

pub const DNS_PORT: u16 = 53;
const FIRST_ADDRESS: u32 = Ipv4Addr::new(127, 128, 0, 1).to_bits();
const MOST_NAMES: usize = 10_000;
const LONGEST_QUERY: usize = 1500;
const SECONDS_TO_KEEP: u32 = 600;

pub struct Names {
    pub proxy: SocketAddr,
    /// The names that have an address, in the order of their addresses.
    known: Mutex<Vec<String>>,
}

impl Names {
    pub fn new(proxy: SocketAddr) -> Self {
        Self { proxy, known: Mutex::default() }
    }

    fn known(&self) -> MutexGuard<'_, Vec<String>> {
        lock(&self.known)
    }

    /// Gives `name` an address, unless it has one.
    pub fn address_of(&self, name: &str) -> Option<Ipv4Addr> {
        let mut known = self.known();
        let place = known.iter().position(|other| other == name).unwrap_or(known.len());
        if place == known.len() && place < MOST_NAMES {
            known.push(name.to_owned());
        }
        (place < MOST_NAMES).then(|| Ipv4Addr::from(FIRST_ADDRESS + place as u32))
    }

    fn name_at(&self, address: IpAddr) -> Option<String> {
        let IpAddr::V4(address) = address.to_canonical() else { return None };
        self.known().get(address.to_bits().checked_sub(FIRST_ADDRESS)? as usize).cloned()
    }

    pub fn stands_for_a_name(&self, address: IpAddr) -> bool {
        self.name_at(address).is_some()
    }

    /// The host and port that a program means by `address`.
    pub fn host_at(&self, address: SocketAddr) -> String {
        let plain = || SocketAddr::new(address.ip(), address.port()).to_string();
        self.name_at(address.ip()).map_or_else(plain, |name| format!("{name}:{}", address.port()))
    }

    pub fn serve_udp(&self, socket: &UdpSocket) {
        let mut query = [0; LONGEST_QUERY];
        thread::scope(|threads| {
            while let Ok((length, client)) = socket.recv_from(&mut query) {
                threads.spawn(move || socket.send_to(&self.answer(&query[..length])?, client).ok());
            }
        });
    }

    pub fn serve_tcp(&self, listener: &TcpListener) {
        let serve = |mut client: TcpStream| -> io::Result<()> {
            client.set_nodelay(true)?;
            loop {
                let mut length = [0; 2];
                client.read_exact(&mut length)?;
                let mut query = vec![0; u16::from_be_bytes(length).into()];
                client.read_exact(&mut query)?;
                let answer = self.answer(&query).ok_or(io::ErrorKind::InvalidData)?;
                client.write_all(&[&(answer.len() as u16).to_be_bytes()[..], &answer].concat())?;
            }
        };
        thread::scope(|threads| {
            listener.incoming().flatten().for_each(|client| drop(threads.spawn(move || serve(client))))
        });
    }

    fn answer(&self, query: &[u8]) -> Option<Vec<u8>> {
        let query = Packet::parse(query).ok()?;
        let (question, mut reply) = (query.questions.first()?, Packet::new_reply(query.id()));
        reply.set_flags(PacketFlag::RECURSION_DESIRED | PacketFlag::RECURSION_AVAILABLE);
        reply.questions.push(question.clone());
        match self.look_up(&question.qname.to_string()) {
            Some(address) if question.qtype == QTYPE::TYPE(TYPE::A) => {
                let data = RData::A(address.into());
                reply.answers.push(ResourceRecord::new(question.qname.clone(), CLASS::IN, SECONDS_TO_KEEP, data));
            }
            Some(_) => {}
            None => *reply.rcode_mut() = RCODE::NameError,
        }
        reply.build_bytes_vec().ok()
    }

    fn look_up(&self, name: &str) -> Option<Ipv4Addr> {
        // Tests look up `.invalid` and `.arpa` names in order to fail, so these are not reported as refused hosts.
        let host =
            Host::new(name, None).filter(|host| !host.name.ends_with(".invalid") && !host.name.ends_with(".arpa"))?;
        if host.is_loopback() || rustix::system::uname().nodename().to_bytes().eq_ignore_ascii_case(name.as_bytes()) {
            return Some(Ipv4Addr::LOCALHOST);
        }
        if !self.known().contains(&host.name) {
            tunnel::request(TcpStream::connect(self.proxy).ok()?, &format!("{host}:0")).ok()?;
        }
        self.address_of(&host.name)
    }
}
