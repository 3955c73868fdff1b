//! A DNS server on loopback, with names that a test can change.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::net::{IpAddr, SocketAddr, TcpListener, UdpSocket};
use std::sync::{Arc, Mutex};
use std::thread;

use crate::support::{free_port, wait_until};

const HEADER: usize = 12;
const A: u8 = 1;
const NS: u8 = 2;
const CNAME: u8 = 5;
const AAAA: u8 = 28;
const SRV: u8 = 33;

#[derive(Clone)]
pub(crate) enum Reply {
    /// With their TTL.
    Addresses(Vec<IpAddr>, u32),
    /// A CNAME record, without the addresses that it leads to.
    Alias(&'static str),
    /// SRV records, each with a host and a port.
    Services(Vec<(&'static str, u16)>),
    /// No answer, and an NS record, as from a name server that does not recurse.
    Referral,
    Failure,
    NoSuchName,
    Silence,
}

#[derive(Clone)]
pub(crate) struct NameServer {
    pub(crate) address: SocketAddr,
    /// With how often each has been asked for its IPv4 addresses.
    names: Arc<Mutex<HashMap<String, (Reply, usize)>>>,
}

impl NameServer {
    pub(crate) fn start() -> Self {
        let bind = |_| {
            let address = SocketAddr::from(([127, 0, 0, 1], free_port()));
            Some((address, UdpSocket::bind(address).ok()?, TcpListener::bind(address).ok()?))
        };
        let (address, udp, tcp) = (0..10).find_map(bind).unwrap();
        let server = Self { address, names: Arc::default() };
        let (over_udp, over_tcp) = (server.clone(), server.clone());
        thread::spawn(move || {
            let mut query = [0; 1500];
            while let Ok((length, peer)) = udp.recv_from(&mut query) {
                let answer = over_udp.answer(&query[..length], 512);
                answer.into_iter().for_each(|answer| drop(udp.send_to(&answer, peer)));
            }
        });
        thread::spawn(move || {
            for mut stream in tcp.incoming().map_while(Result::ok) {
                let (server, mut length) = (over_tcp.clone(), [0; 2]);
                thread::spawn(move || {
                    while stream.read_exact(&mut length).is_ok() {
                        let mut query = vec![0; u16::from_be_bytes(length).into()];
                        stream.read_exact(&mut query).unwrap();
                        let answer = server.answer(&query, 65535).unwrap_or_default();
                        let length = (answer.len() as u16).to_be_bytes();
                        let _ = stream.write_all(&[&length, &answer[..]].concat());
                    }
                });
            }
        });
        server
    }

    /// A `[dns]` table that asks nobody else, and asks often.
    pub(crate) fn table(&self, keys: &str) -> String {
        let search = if keys.contains("search") { "" } else { "search = []" };
        format!("[dns]\nnameservers = '{}'\nmin_ttl = '30ms'\n{search}\n{keys}\n", self.address)
    }

    /// Gives `name` these addresses, with a TTL of 0.
    pub(crate) fn set(&self, name: &str, addresses: &[SocketAddr]) {
        self.reply(name, Reply::Addresses(addresses.iter().map(SocketAddr::ip).collect(), 0));
    }

    pub(crate) fn reply(&self, name: &str, reply: Reply) {
        self.names.lock().unwrap().entry(name.to_owned()).or_insert((Reply::Silence, 0)).0 = reply;
    }

    pub(crate) fn questions(&self, name: &str) -> usize {
        self.names.lock().unwrap().get(name).map_or(0, |(_, questions)| *questions)
    }

    #[track_caller]
    pub(crate) fn wait_for_questions(&self, name: &str, more: usize) {
        let before = self.questions(name);
        wait_until("more lookups", || self.questions(name) >= before + more);
    }

    fn answer(&self, query: &[u8], limit: usize) -> Option<Vec<u8>> {
        let (mut end, mut labels) = (HEADER, Vec::new());
        while let length @ 1.. = usize::from(query[end]) {
            labels.push(String::from_utf8_lossy(&query[end + 1..][..length]).to_lowercase());
            end += 1 + length;
        }
        let (kind, mut names) = (query[end + 2], self.names.lock().unwrap());
        let (reply, questions) = names.entry(labels.join(".")).or_insert((Reply::NoSuchName, 0));
        *questions += usize::from(kind == A);
        let (code, mut records) = match reply {
            Reply::Addresses(addresses, ttl) => {
                let record = |address: &IpAddr| match (address, kind) {
                    (IpAddr::V4(address), A) => Some(record(A, *ttl, &address.octets())),
                    (IpAddr::V6(address), AAAA) => Some(record(AAAA, *ttl, &address.octets())),
                    _ => None,
                };
                (0, addresses.iter().filter_map(record).collect())
            }
            Reply::Alias(name) => (0, vec![record(CNAME, 0, &encoded(name))]),
            Reply::Services(hosts) => {
                let data = |(host, port): &(&str, u16)| {
                    [&[0; 4], &port.to_be_bytes()[..], &encoded(host)].concat()
                };
                (0, hosts.iter().map(|host| record(SRV, 0, &data(host))).collect())
            }
            Reply::Referral => (0, vec![record(NS, 0, &encoded("elsewhere.example"))]),
            Reply::Failure => (2, Vec::new()),
            Reply::NoSuchName => (3, Vec::new()),
            Reply::Silence => return None,
        };
        let is_truncated = end + 5 + records.concat().len() > limit;
        records.retain(|_| !is_truncated);
        let [high, low] = (records.len() as u16).to_be_bytes();
        let header = match reply {
            Reply::Referral => [0x81, 0, 0, 1, 0, 0, high, low, 0, 0],
            _ => [0x85 | u8::from(is_truncated) << 1, 0x80 | code, 0, 1, high, low, 0, 0, 0, 0],
        };
        Some([&query[..2], &header, &query[HEADER..end + 5], &records.concat()].concat())
    }
}

fn encoded(name: &str) -> Vec<u8> {
    let label = |label: &str| [&[label.len() as u8], label.as_bytes()].concat();
    name.split('.').chain([""]).flat_map(label).collect()
}

/// For the name in the question.
fn record(kind: u8, ttl: u32, data: &[u8]) -> Vec<u8> {
    [&[0xC0, HEADER as u8, 0, kind, 0, 1][..], &ttl.to_be_bytes(), &[0, data.len() as u8], data]
        .concat()
}
