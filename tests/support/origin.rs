//! The least HTTP that shows whether a client is served.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, RwLock};
use std::thread;
use std::time::Duration;

use super::{PATIENCE, Proxy};

/// A server that answers every request with the number of its connection.
pub(crate) struct Origin {
    pub(crate) address: SocketAddr,
    /// Answers wait while a test holds this for writing.
    pub(crate) gate: Arc<RwLock<()>>,
    open: Arc<AtomicUsize>,
}

impl Origin {
    pub(crate) fn start() -> Self {
        Self::delaying(Duration::ZERO)
    }

    /// It takes that long over each answer.
    pub(crate) fn delaying(delay: Duration) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let origin = Self {
            address: listener.local_addr().unwrap(),
            gate: Arc::default(),
            open: Arc::default(),
        };
        let (gate, open) = (Arc::clone(&origin.gate), Arc::clone(&origin.open));
        thread::spawn(move || {
            for (number, stream) in listener.incoming().flatten().enumerate() {
                let (gate, open) = (Arc::clone(&gate), Arc::clone(&open));
                open.fetch_add(1, Ordering::SeqCst);
                thread::spawn(move || {
                    answer_after(delay, stream, number, &gate);
                    open.fetch_sub(1, Ordering::SeqCst);
                });
            }
        });
        origin
    }

    pub(crate) fn open_connections(&self) -> usize {
        self.open.load(Ordering::SeqCst)
    }

    /// A listener `web` and a backend for this server, each with further keys.
    pub(crate) fn config(&self, listener: &str, backend: &str) -> String {
        let address = if listener.contains("address") { "" } else { "address = '127.0.0.1:0'" };
        format!(
            "[http.listener.web]\nbackend = 'app'\n{address}\n{listener}\n\
             [http.backend.app]\nservers = ['{}']\n{backend}\n",
            self.address
        )
    }
}

pub(crate) fn answer(stream: impl Read + Write, number: usize, gate: &RwLock<()>) {
    answer_after(Duration::ZERO, stream, number, gate);
}

fn answer_after(delay: Duration, stream: impl Read + Write, number: usize, gate: &RwLock<()>) {
    let mut stream = BufReader::new(stream);
    while !read_head(&mut stream).is_empty() {
        drop(gate.read());
        thread::sleep(delay);
        let response =
            format!("HTTP/1.1 200 OK\r\nConnection-Number: {number}\r\nContent-Length: 0\r\n\r\n");
        if stream.get_mut().write_all(response.as_bytes()).is_err() {
            return;
        }
    }
}

/// In lower case; empty if the connection has ended.
fn read_head(stream: &mut impl BufRead) -> String {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") && stream.read_line(&mut head).is_ok_and(|length| length > 0)
    {
    }
    head.to_lowercase()
}

pub(crate) struct Client<S = TcpStream>(pub(crate) BufReader<S>);

impl Client {
    pub(crate) fn of(proxy: &Proxy) -> Self {
        Self::to(proxy.address("web"))
    }

    pub(crate) fn to(address: SocketAddr) -> Self {
        let stream = TcpStream::connect(address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Self(BufReader::new(stream))
    }
}

impl<S: Read + Write> Client<S> {
    pub(crate) fn send(mut self) -> Self {
        self.0.get_mut().write_all(b"GET / HTTP/1.1\r\nHost: test\r\n\r\n").unwrap();
        self
    }

    pub(crate) fn head(&mut self) -> String {
        read_head(&mut self.0)
    }

    /// Reads a 200, and tells which server connection gave it.
    #[track_caller]
    pub(crate) fn served_by(&mut self) -> usize {
        let head = self.head();
        assert!(head.starts_with("http/1.1 200"), "{head:?}");
        head.lines()
            .find_map(|line| line.strip_prefix("connection-number: ")?.parse().ok())
            .unwrap()
    }

    /// Makes one successful request.
    #[track_caller]
    pub(crate) fn served(self) -> Self {
        let mut client = self.send();
        client.served_by();
        client
    }
}
