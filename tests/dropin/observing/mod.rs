//! HAProxy's logs, stats page and stats socket, on the original and on Stillwell.

mod logs;
mod page;
mod socket;

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream, UdpSocket};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use crate::support::{Directory, Peer, Proxy, free_port, wait_for};

const PATIENCE: Duration = Duration::from_secs(30);

/// One file, running. In it, `ADDRESS` and `SECOND` are free addresses, and `CLOSED` one where
/// nothing listens. `SYSLOG` and `SOCKET` lead here.
struct Running {
    address: SocketAddr,
    second: SocketAddr,
    syslog: UdpSocket,
    /// `None` for the original.
    proxy: Option<Proxy>,
    _peer: Option<Peer>,
    directory: Directory,
}

impl Running {
    fn start(text: &str, is_original: bool) -> Self {
        let (syslog, directory) =
            (UdpSocket::bind("127.0.0.1:0").unwrap(), Directory::new().unwrap());
        syslog.set_read_timeout(Some(PATIENCE)).unwrap();
        let [mut address, second, closed] =
            [(); 3].map(|()| SocketAddr::from(([127, 0, 0, 1], free_port())));
        let text = format!(
            "global\n nbthread 1\n stats socket SOCKET level admin\n\
             defaults\n timeout connect 20s\n timeout client 20s\n timeout server 20s\n retries 0\n{text}"
        );
        let text = (text.replace("SYSLOG", &syslog.local_addr().unwrap().to_string()))
            .replace("SECOND", &second.to_string())
            .replace("CLOSED", &closed.to_string())
            .replace("SOCKET", directory.path().join("socket").to_str().unwrap());
        let peer = is_original.then(|| Peer::haproxy(&text));
        peer.iter().for_each(|peer| address = peer.address);
        let proxy = (!is_original).then(|| {
            let text = text.replace("ADDRESS", &address.to_string());
            Proxy::builder("workers = 1").foreign("haproxy.cfg", text).start()
        });
        Self { address, second, syslog, proxy, _peer: peer, directory }
    }

    fn line(&self) -> String {
        let mut datagram = [0; 4096];
        let length = self.syslog.recv(&mut datagram).unwrap();
        String::from_utf8(datagram[..length].to_vec()).unwrap()
    }

    fn command(&self, line: &str) -> String {
        self.command_at("socket", line)
    }

    fn command_at(&self, socket: &str, line: &str) -> String {
        let path = self.directory.path().join(socket);
        let mut stream = wait_for("the stats socket", || UnixStream::connect(&path).ok());
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.write_all(format!("{line}\n").as_bytes()).unwrap();
        std::io::read_to_string(stream).unwrap()
    }

    /// The `columns` of each row of `show stat`.
    fn stat(&self, columns: &str) -> Vec<String> {
        picked(&self.command("show stat"), columns)
    }
}

/// What `scenario` gives on Stillwell, which must be what it gives on the original.
#[track_caller]
fn alike(text: &str, scenario: impl Fn(&Running) -> Vec<String>) -> Vec<String> {
    let [original, own] =
        [true, false].map(|is_original| scenario(&Running::start(text, is_original)));
    assert!(original == own, "HAProxy: {original:#?}\nStillwell: {own:#?}");
    own
}

fn picked(csv: &str, columns: &str) -> Vec<String> {
    let mut lines = csv.strip_prefix("# ").unwrap().lines().filter(|line| !line.is_empty());
    let names: Vec<_> = lines.next().unwrap().split(',').collect();
    let pick = |line: &str| {
        assert_eq!(line.split(',').count(), names.len());
        let cells: BTreeMap<_, _> = names.iter().copied().zip(line.split(',')).collect();
        columns.split(' ').map(|name| cells[name]).collect::<Vec<_>>().join(",")
    };
    lines.map(pick).collect()
}

/// The whole response to an HTTP/1.0 request. `|` ends a line of `headers`.
fn fetch(address: SocketAddr, start: &str, headers: &str, body: &str) -> String {
    let mut stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    let length =
        if body.is_empty() { String::new() } else { format!("Content-Length: {}|", body.len()) };
    let head =
        format!("{start} HTTP/1.0|Host: example.test|{length}{headers}|").replace('|', "\r\n");
    stream.write_all((head + body).as_bytes()).unwrap();
    let mut response = Vec::new();
    let _ = stream.read_to_end(&mut response);
    String::from_utf8_lossy(&response).into_owned()
}

fn get(address: SocketAddr, target: &str) -> String {
    fetch(address, &format!("GET {target}"), "", "")
}

fn origin() -> Peer {
    Peer::nginx(
        "server { listen ADDRESS; add_header X-Kind a,b; return 200 hello; location /missing { } }",
    )
}
