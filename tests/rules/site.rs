//! A proxy with rules, in front of servers that tell what they were sent.

use std::net::{IpAddr, SocketAddr, TcpListener, TcpStream};
use std::thread;

use rustix::net::{self, AddressFamily, SocketType};

use crate::support::wire::Wire;
use crate::support::{Proxy, free_port};

pub(crate) struct Site {
    pub(crate) proxy: Proxy,
    pub(crate) address: SocketAddr,
}

impl Site {
    /// `keys` continue the listener `web`, whose own backend is `app`. There are also the backends
    /// `api`, and `down`, where nothing listens. `[[rule]]` is short for the listener's rules.
    #[track_caller]
    pub(crate) fn new(keys: &str) -> Self {
        Self::with_files(keys, &[])
    }

    #[track_caller]
    pub(crate) fn with_files(keys: &str, files: &[(&str, &str)]) -> Self {
        let config = format!(
            "[http.backend.app]\nservers = '{}'\n[http.backend.api]\nservers = '{}'\n\
             [http.backend.down]\nservers = '127.0.0.1:{}'\n\
             [http.listener.web]\naddress = '127.0.0.1:0'\nbackend = 'app'\n{}\n",
            mirror("app"),
            mirror("api"),
            free_port(),
            keys.replace("[[rule]]", "[[http.listener.web.rule]]"),
        );
        let builder = Proxy::builder(&config);
        Self::of(
            files.iter().fold(builder, |builder, (name, text)| builder.file(name, text)).start(),
        )
    }

    pub(crate) fn of(proxy: Proxy) -> Self {
        Self { address: proxy.address("web"), proxy }
    }

    pub(crate) fn client(&self) -> Wire {
        Wire::connect(self.address)
    }

    /// Each of `headers` ends with `|`.
    #[track_caller]
    pub(crate) fn get(&self, target: &str, headers: &str) -> Reply {
        self.get_from("127.0.0.1", target, headers)
    }

    /// `source` is a loopback address.
    #[track_caller]
    pub(crate) fn get_from(&self, source: &str, target: &str, headers: &str) -> Reply {
        let host = if headers.starts_with("Host:") { "" } else { "Host: site.example|" };
        let mut client = connect_from(source, self.address);
        Reply::on(client.send(&format!("GET {target} HTTP/1.1|{host}{headers}|")))
    }

    pub(crate) fn outcomes(&self, outcome: &str) -> u64 {
        let labels = [("listener", "web"), ("outcome", outcome)];
        self.proxy.metric("stillwell_http_rule_outcomes_total", &labels)
    }
}

pub(crate) fn connect_from(source: &str, address: SocketAddr) -> Wire {
    let socket = net::socket(AddressFamily::INET, SocketType::STREAM, None).unwrap();
    net::bind(&socket, &SocketAddr::new(source.parse::<IpAddr>().unwrap(), 0)).unwrap();
    net::connect(&socket, &address).unwrap();
    Wire::new(TcpStream::from(socket))
}

#[derive(Debug)]
pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) head: String,
    pub(crate) body: String,
}

impl Reply {
    #[track_caller]
    pub(crate) fn on(client: &mut Wire) -> Self {
        let (head, body) = client.message().expect("the connection ended without an answer");
        Self { status: head[9..12].parse().unwrap(), head, body }
    }

    pub(crate) fn header(&self, name: &str) -> Vec<&str> {
        values(&self.head, name)
    }

    /// The name of the backend that answered, or else the status.
    pub(crate) fn fate(&self) -> String {
        self.header("Server").first().map_or(self.status.to_string(), |name| name.to_string())
    }

    /// What the server was sent.
    #[track_caller]
    pub(crate) fn sent(&self, name: &str) -> Vec<&str> {
        assert_eq!(self.status, 200, "{self:?}");
        values(&self.body, name)
    }

    #[track_caller]
    pub(crate) fn sent_target(&self) -> &str {
        assert_eq!(self.status, 200, "{self:?}");
        self.body.split(' ').nth(1).unwrap()
    }
}

fn values<'a>(head: &'a str, name: &str) -> Vec<&'a str> {
    let fields = head.split('|').filter_map(|line| line.split_once(':'));
    fields.filter(|field| field.0.eq_ignore_ascii_case(name)).map(|field| field.1.trim()).collect()
}

/// Answers with the request's head as the body. `Reply-Status` and `Reply-Header` shape the answer.
pub(crate) fn mirror(name: &'static str) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let serve = move |mut wire: Wire| {
        while let Some((head, _)) = wire.message() {
            let status = values(&head, "Reply-Status").pop().unwrap_or("200");
            let more: String =
                values(&head, "Reply-Header").iter().map(|line| format!("{line}|")).collect();
            let length = head.replace('|', "\r\n").len();
            let reply = format!(
                "HTTP/1.1 {status} OK|Server: {name}|{more}Content-Length: {length}||{head}"
            );
            if wire.try_send(&reply).is_err() {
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
