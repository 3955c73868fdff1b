//! One end of an HTTP or TCP connection, driven by a test. In its texts, `|` stands for CRLF.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::time::Duration;

use super::wait_for;

/// Only a failing test waits this long.
pub(crate) const PATIENCE: Duration = Duration::from_secs(20);

pub(crate) const GET: &str = "GET / HTTP/1.1|Host: a||";
pub(crate) const POST: &str = "POST / HTTP/1.1|Host: a|Content-Length: 2||hi";
pub(crate) const OK: &str = "HTTP/1.1 200 OK|Content-Length: 2||ok";

pub(crate) struct Wire(pub(crate) BufReader<TcpStream>);

impl Wire {
    pub(crate) fn connect(address: SocketAddr) -> Self {
        Self::new(TcpStream::connect(address).unwrap())
    }

    pub(crate) fn new(socket: TcpStream) -> Self {
        socket.set_nodelay(true).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.set_write_timeout(Some(PATIENCE)).unwrap();
        Self(BufReader::new(socket))
    }

    pub(crate) fn socket(&self) -> &TcpStream {
        self.0.get_ref()
    }

    pub(crate) fn try_send(&mut self, text: &str) -> io::Result<()> {
        self.socket().write_all(text.replace('|', "\r\n").as_bytes())
    }

    #[track_caller]
    pub(crate) fn send(&mut self, text: &str) -> &mut Self {
        self.try_send(text).unwrap();
        self
    }

    /// The next bytes must be exactly these.
    #[track_caller]
    pub(crate) fn expect(&mut self, text: &str) -> &mut Self {
        let mut seen = Vec::new();
        let read =
            (&mut self.0).take(text.replace('|', "\r\n").len() as u64).read_to_end(&mut seen);
        assert_eq!(readable(&seen), text, "the read ended with {read:?}");
        self
    }

    /// The next head and, by its Content-Length, its body. `None` if the connection ends first.
    pub(crate) fn message(&mut self) -> Option<(String, String)> {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            self.0.read_until(b'\n', &mut head).ok().filter(|&count| count > 0)?;
        }
        let head = readable(&head);
        let length = head.split('|').find_map(|line| line.strip_prefix("Content-Length: "));
        let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
        self.0.read_exact(&mut body).ok()?;
        Some((head, readable(&body)))
    }

    /// Sends a request, and returns the body of its 200 response.
    #[track_caller]
    pub(crate) fn ask(&mut self, request: &str) -> String {
        let (head, body) = self.send(request).message().unwrap();
        assert!(head.starts_with("HTTP/1.1 200 "), "{head}{body}");
        body
    }

    /// The proxy's own answer must come next, and then an orderly close. Returns its body.
    #[track_caller]
    pub(crate) fn expect_failure(&mut self, status: u16) -> String {
        let (head, body) = self.message().expect("the connection ended without an answer");
        assert!(
            head.starts_with(&format!("HTTP/1.1 {status} ")),
            "wanted {status}, got {head}{body}"
        );
        assert!(
            head.contains("|Content-Type: text/plain|") && head.contains("|Connection: close|"),
            "{head}"
        );
        assert!(head.contains("|Date: "), "{head}");
        assert_eq!(head.contains("|Retry-After: "), status == 503, "{head}");
        assert!(body.lines().count() == 2 && !body.contains("127.0.0.1"), "{body}");
        self.expect_close();
        body
    }

    #[track_caller]
    pub(crate) fn expect_close(&mut self) {
        assert_eq!(readable(self.0.fill_buf().unwrap()), "");
    }

    #[track_caller]
    pub(crate) fn expect_reset(&mut self) {
        let ending = io::copy(&mut self.0, &mut io::sink());
        assert_eq!(ending.map_err(|error| error.kind()), Err(ErrorKind::ConnectionReset));
    }

    pub(crate) fn half_close(&mut self) -> &mut Self {
        self.socket().shutdown(Shutdown::Write).unwrap();
        self
    }

    pub(crate) fn reset(self) {
        rustix::net::sockopt::set_socket_linger(self.socket(), Some(Duration::ZERO)).unwrap();
    }

    /// Sends until the peer has taken nothing for a while, and tells how many bytes it took.
    pub(crate) fn flood(&mut self, most: usize) -> usize {
        self.socket().set_write_timeout(Some(Duration::from_millis(300))).unwrap();
        let (block, mut sent) = (vec![b'x'; 1 << 16], 0);
        while sent < most
            && let Ok(count) = self.socket().write(&block[..block.len().min(most - sent)])
        {
            sent += count;
        }
        self.socket().set_write_timeout(Some(PATIENCE)).unwrap();
        sent
    }
}

/// A server whose part the test plays itself.
pub(crate) struct Puppet {
    listener: TcpListener,
    pub(crate) address: SocketAddr,
}

impl Puppet {
    pub(crate) fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        Self { address: listener.local_addr().unwrap(), listener }
    }

    #[track_caller]
    pub(crate) fn accept(&self) -> Wire {
        wait_for("a connection to a server", || self.try_accept())
    }

    pub(crate) fn try_accept(&self) -> Option<Wire> {
        match self.listener.accept() {
            Err(error) if error.kind() == ErrorKind::WouldBlock => None,
            accepted => Some(Wire::new(accepted.unwrap().0)),
        }
    }

    /// Answers the next connection's request, and gives its head.
    #[track_caller]
    pub(crate) fn answer(&self, status: u16) -> String {
        let mut wire = self.accept();
        let (head, _) = wire.message().unwrap();
        wire.send(&format!("HTTP/1.1 {status} X|Content-Length: 0||"));
        head
    }
}

fn readable(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).replace("\r\n", "|")
}
