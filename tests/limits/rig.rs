//! One proxy with a listener of each kind, so that each test can see the others still served.

use std::io::{self, BufRead, Read};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::LazyLock;
use std::thread;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::impostor;
use crate::support::wire::{GET, OK, Wire};
use crate::support::{Postgres, Proxy, postgres_wire};

/// In MiB.
pub(crate) const MEMORY_CAP: u32 = 256;

pub(crate) static SERVER: LazyLock<Postgres> = LazyLock::new(Postgres::start);
/// Reads each request, and answers [`OK`].
pub(crate) static WEB_SERVER: LazyLock<SocketAddr> = LazyLock::new(|| serve(answer_requests));
static IMPOSTOR: LazyLock<SocketAddr> = LazyLock::new(|| serve(impostor::play));

/// Has the listeners `web`, `main` in front of [`SERVER`], and `odd` in front of an [`impostor`].
pub(crate) struct Rig {
    pub(crate) proxy: Proxy,
}

impl Rig {
    /// `more` goes on in the table of the impostor's backend.
    pub(crate) fn new(more: &str) -> Self {
        Self::with_cap(more, MEMORY_CAP)
    }

    pub(crate) fn with_cap(more: &str, cap: u32) -> Self {
        let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
        setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
        Self { proxy: Proxy::builder(&Self::config(more)).memory_limit(cap).start() }
    }

    pub(crate) fn config(more: &str) -> String {
        format!(
            "[http.listener.web]\naddress = '127.0.0.1:0'\nbackend = 'app'\n\
             [http.backend.app]\nservers = '{}'\n\
             [postgres.listener.main]\naddress = '127.0.0.1:0'\nbackend = 'db'\nauth = 'trust'\n\
             [postgres.backend.db]\nservers = '{}'\n\
             [postgres.listener.odd]\naddress = '127.0.0.1:0'\nbackend = 'odd'\nauth = 'trust'\n\
             [postgres.backend.odd]\nservers = '{}'\n{more}\n",
            *WEB_SERVER,
            SERVER.address(),
            *IMPOSTOR
        )
    }

    /// Adds the listener `puppet`, with `keys`, in front of a server that the test plays.
    pub(crate) fn with_puppet(keys: &str, cap: u32) -> (Self, TcpListener) {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let more = format!(
            "[http.backend.puppet]\nservers = '{}'\nmax_requests_per_connection = 1\n\
             [http.listener.puppet]\naddress = '127.0.0.1:0'\nbackend = 'puppet'\n{keys}",
            server.local_addr().unwrap()
        );
        (Self::with_cap(&more, cap), server)
    }

    pub(crate) fn web(&self) -> Wire {
        Wire::connect(self.proxy.address("web"))
    }

    /// Has sent its startup packet, and read nothing.
    pub(crate) fn knock(&self, listener: &str, user: &str) -> postgres_wire::Wire {
        let parameters = [("user", user), ("database", "postgres")];
        postgres_wire::Wire::start(self.proxy.address(listener), &parameters)
    }

    #[track_caller]
    pub(crate) fn session(&self, listener: &str) -> postgres_wire::Wire {
        let mut client = self.knock(listener, "postgres");
        assert_eq!(client.ready(), "R0 ZI", "{:?}", client.error);
        client
    }

    #[track_caller]
    pub(crate) fn expect_service(&self) {
        assert_eq!(self.web().ask(GET), "ok");
        assert_eq!(self.session("main").value("select 1"), "1");
    }
}

/// Gives each connection a thread, which ends with the connection.
fn serve(play: fn(TcpStream) -> io::Result<()>) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for socket in listener.incoming().map_while(Result::ok) {
            thread::spawn(move || socket.set_nodelay(true).and_then(|()| play(socket)));
        }
    });
    address
}

/// A chunked body is taken to end at the next empty line.
fn answer_requests(socket: TcpStream) -> io::Result<()> {
    let mut wire = Wire(io::BufReader::new(socket));
    loop {
        let (mut length, mut empty_lines_left) = (0, 1);
        while empty_lines_left > 0 {
            let line = (&mut wire.0).lines().next().ok_or(io::ErrorKind::UnexpectedEof)??;
            match line.split_once(": ") {
                Some(("Content-Length", value)) => length = value.parse().unwrap(),
                Some(("Transfer-Encoding", _)) => empty_lines_left += 1,
                _ => empty_lines_left -= usize::from(line.is_empty()),
            }
        }
        io::copy(&mut (&mut wire.0).take(length), &mut io::sink())?;
        wire.try_send(OK)?;
    }
}

/// What `piece` makes of each number below `count`, joined.
pub(crate) fn numbered(count: usize, piece: impl Fn(usize) -> String) -> String {
    (0..count).map(piece).collect()
}
