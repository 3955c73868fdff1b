//! HAProxy's listeners, servers and checks. Each scenario runs on the original and on Stillwell.

mod checks;
mod sockets;
mod tls;
mod traffic;

use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, Mutex};
use std::thread;

use crate::support::wire::Wire;
use crate::support::{Peer, Proxy, free_port};

const TIMEOUTS: &str = "defaults\n timeout connect 20s\n timeout client 20s\n timeout server 20s\n";

/// Runs `scenario` twice. It is given a function that starts a file, in which `ADDRESS` stands for
/// what that function returns.
fn on_both(scenario: impl Fn(&mut dyn FnMut(&str) -> SocketAddr)) {
    let (mut peers, mut proxies) = (Vec::new(), Vec::new());
    eprintln!("on HAProxy:");
    scenario(&mut |text| {
        peers.push(Peer::haproxy(&format!("global\n nbthread 1\n{TIMEOUTS}{text}")));
        peers.last().unwrap().address
    });
    drop(peers);
    eprintln!("on Stillwell:");
    scenario(&mut |text| {
        let address = SocketAddr::from(([127, 0, 0, 1], free_port()));
        let text = format!("{TIMEOUTS}{}", text.replace("ADDRESS", &address.to_string()));
        proxies.push(Proxy::builder("workers = 1").foreign("haproxy.cfg", text).start());
        address
    });
}

/// An HTTP server that answers with its name and the number of the connection.
#[derive(Clone)]
struct Site {
    address: SocketAddr,
    /// The status to answer with, and the heads that have come.
    state: Arc<Mutex<(u16, Vec<String>)>>,
}

impl Site {
    fn new(name: char) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let state = Arc::new(Mutex::new((200, Vec::new())));
        let site = Self { address: listener.local_addr().unwrap(), state };
        let own = site.clone();
        thread::spawn(move || {
            for (wire, number) in listener.incoming().map_while(Result::ok).map(Wire::new).zip(1..)
            {
                let own = own.clone();
                thread::spawn(move || own.serve(wire, &format!("{name}{number}")));
            }
        });
        site
    }

    fn serve(&self, mut wire: Wire, body: &str) {
        while let Some((head, _)) = wire.message() {
            let mut state = self.state.lock().unwrap();
            state.1.push(head.to_lowercase());
            let _ = wire.try_send(&format!(
                "HTTP/1.1 {} X|Content-Length: {}||{body}",
                state.0,
                body.len()
            ));
        }
    }

    fn answer(&self, status: u16) {
        self.state.lock().unwrap().0 = status;
    }

    /// In lower case.
    fn heads(&self) -> Vec<String> {
        self.state.lock().unwrap().1.clone()
    }
}

/// The status and the body, or `None` if the connection ends first.
fn ask(wire: &mut Wire, target: &str) -> Option<(u16, String)> {
    wire.try_send(&format!("GET {target} HTTP/1.1|Host: a||")).ok()?;
    let (head, body) = wire.message()?;
    // HAProxy writes names in lower case, so such a body is still to be read.
    let length = head.split('|').find_map(|line| line.strip_prefix("content-length: "));
    let mut rest = vec![0; length.map_or(0, |it| it.parse().unwrap())];
    std::io::Read::read_exact(&mut wire.0, &mut rest).ok()?;
    Some((head[9..12].parse().unwrap(), body + &String::from_utf8(rest).unwrap()))
}

/// The name of the site that answers a new client.
fn who(address: SocketAddr, target: &str) -> Option<char> {
    let (_, body) =
        ask(&mut Wire::connect(address), target).filter(|(status, _)| *status == 200)?;
    body.chars().next()
}
