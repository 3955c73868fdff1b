//! HAProxy's rules: one file on both programs, which must send and answer the same.

mod answers;
mod compression;
mod conditions;
mod counting;
mod edits;
mod persistence;
mod tcp;

use std::fs;
use std::io::Read;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::thread;

use rustix::net::{self, AddressFamily, SocketType};

use crate::support::wire::Wire;
use crate::support::{Directory, Peer, Proxy, free_port};

const DEFAULTS: &str = "global\n nbthread 1\n maxconn 200\ndefaults\n mode http\n \
                        timeout connect 20s\n timeout client 60s\n timeout server 60s\n";
const BACKENDS: &str = "\nbackend a\n server a SERVER_A\nbackend b\n server b SERVER_B\n";
/// Each program has its own way with these.
const UNCOMPARED: [&str; 4] = ["connection", "content-length", "date", "transfer-encoding"];

struct Twins {
    original: Peer,
    proxy: Proxy,
    address: SocketAddr,
    _files: Directory,
}

/// The lines of a head are in order of their names, which are in lower case.
#[derive(Debug, PartialEq)]
struct Reply {
    /// 0 if the connection was closed instead.
    status: u16,
    lines: Vec<String>,
    body: String,
}

impl Twins {
    /// `rules` continue a frontend whose default is the backend `a`. There is also `b`.
    #[track_caller]
    fn with_rules(rules: &str) -> Self {
        Self::with_files(rules, &[])
    }

    #[track_caller]
    fn with_files(rules: &str, files: &[(&str, &str)]) -> Self {
        Self::of(
            &format!("frontend web\n bind ADDRESS\n default_backend a\n{rules}{BACKENDS}"),
            files,
        )
    }

    /// `SERVER_A` and `SERVER_B` are mirrors, and `DIR` has `files`.
    #[track_caller]
    fn of(sections: &str, files: &[(&str, &str)]) -> Self {
        let directory = Directory::new().unwrap();
        files.iter().for_each(|(name, text)| fs::write(directory.path().join(name), text).unwrap());
        let config = format!("{DEFAULTS}{sections}\n")
            .replace("SERVER_A", &mirror("a").to_string())
            .replace("SERVER_B", &mirror("b").to_string())
            .replace("DIR", directory.path().to_str().unwrap());
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, free_port()));
        let ours = config.replace("ADDRESS", &address.to_string());
        let proxy = Proxy::builder("").foreign("haproxy.cfg", ours).start();
        Self { original: Peer::haproxy(&config), proxy, address, _files: directory }
    }

    fn addresses(&self) -> [SocketAddr; 2] {
        [self.original.address, self.address]
    }

    /// Each of `headers` ends with `|`.
    #[track_caller]
    fn get(&self, target: &str, headers: &str) -> Reply {
        self.ask("127.0.0.1", &format!("GET {target}"), headers)
    }

    /// Of the programs' own errors, only the status must agree.
    #[track_caller]
    fn ask(&self, source: &str, start: &str, headers: &str) -> Reply {
        let [original, ours] = self.both(source, start, headers);
        if original.status >= 400 && original.header("server").is_empty() {
            assert_eq!(original.status, ours.status, "{start} {headers}\n{}", self.proxy.log());
        } else {
            assert_eq!(original, ours, "{start} {headers}\n{}", self.proxy.log());
        }
        ours
    }

    fn both(&self, source: &str, start: &str, headers: &str) -> [Reply; 2] {
        let host = if headers.starts_with("Host:") { "" } else { "Host: site.example|" };
        let request = format!("{start} HTTP/1.1|{host}{headers}|");
        self.addresses().map(|address| Reply::to(&request, &mut connect_from(source, address)))
    }

    /// Each case is a target, headers, and the server or else the status that answers.
    #[track_caller]
    fn expect_fates(&self, cases: &[(&str, &str, &str)]) {
        for &(target, headers, fate) in cases {
            assert_eq!(self.get(target, headers).fate(), fate, "{target} {headers}");
        }
    }
}

impl Reply {
    fn to(request: &str, client: &mut Wire) -> Self {
        let mut first = [0];
        if client.try_send(request).is_err() || !matches!(client.socket().peek(&mut first), Ok(1)) {
            return Self { status: 0, lines: Vec::new(), body: String::new() };
        }
        let (head, mut body) = client.message().unwrap();
        // HAProxy writes names in lower case.
        if let Some(length) =
            values(head.split('|'), "content-length").pop().filter(|_| body.is_empty())
        {
            (&mut client.0).take(length.parse().unwrap()).read_to_string(&mut body).unwrap();
        }
        Self { status: head[9..12].parse().unwrap(), lines: lines(&head), body }
    }

    fn header(&self, name: &str) -> Vec<&str> {
        values(self.lines.iter().map(String::as_str), name)
    }

    fn fate(&self) -> String {
        self.header("server").first().map_or(self.status.to_string(), |name| name.to_string())
    }

    /// What the server was sent.
    fn sent(&self, name: &str) -> Vec<&str> {
        values(self.body.lines(), name)
    }

    fn sent_target(&self) -> &str {
        self.body.split(' ').nth(1).unwrap()
    }
}

fn lines(head: &str) -> Vec<String> {
    let fields = head.split('|').skip(1).filter_map(|line| line.split_once(':'));
    let mut fields: Vec<_> = fields.map(|it| (it.0.to_lowercase(), it.1.trim())).collect();
    fields.retain(|(name, _)| !UNCOMPARED.contains(&name.as_str()));
    fields.sort_by(|one, other| one.0.cmp(&other.0));
    fields.iter().map(|(name, value)| format!("{name}: {value}")).collect()
}

fn values<'a>(lines: impl Iterator<Item = &'a str>, name: &str) -> Vec<&'a str> {
    lines.filter_map(|line| line.strip_prefix(name)?.strip_prefix(": ")).collect()
}

/// `source` is a loopback address.
fn connect_from(source: &str, address: SocketAddr) -> Wire {
    let socket = net::socket(AddressFamily::INET, SocketType::STREAM, None).unwrap();
    net::bind(&socket, &SocketAddr::new(source.parse::<IpAddr>().unwrap(), 0)).unwrap();
    // A reset may overtake the end of the call.
    assert!(matches!(net::connect(&socket, &address), Ok(()) | Err(rustix::io::Errno::CONNRESET)));
    Wire::new(TcpStream::from(socket))
}

/// Answers with the request's head as the body. `Reply-Status` and `Reply-Header` shape the answer.
fn mirror(name: &'static str) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let serve = move |mut wire: Wire| {
        while wire.socket().peek(&mut [0]).is_ok_and(|count| count > 0)
            && let Some((head, _)) = wire.message()
        {
            let lines = lines(&head);
            let wishes = |name| values(lines.iter().map(String::as_str), name);
            let status = wishes("reply-status").pop().unwrap_or("200");
            let more: String =
                wishes("reply-header").iter().map(|line| format!("{line}|")).collect();
            let body = format!("{}\n{}", head.split('|').next().unwrap(), lines.join("\n"));
            let head =
                format!("HTTP/1.1 {status} OK|Server: {name}|{more}Content-Length: {}", body.len());
            if wire.try_send(&format!("{head}||{body}")).is_err() {
                break;
            }
        }
    };
    thread::spawn(move || {
        for socket in listener.incoming().map_while(Result::ok) {
            thread::spawn(move || serve(Wire::new(socket)));
        }
    });
    address
}
