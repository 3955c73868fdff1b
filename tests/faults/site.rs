//! The lines that fail together: those of one server, or those of all clients.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use fastrand::Rng;
use tokio::net::{TcpSocket, TcpStream};
use tokio::sync::watch;

use crate::line::{Control, Line, State, is_ahead};
use crate::run::{Event, Run, any_size};
use crate::support::free_port;

pub(crate) struct Site {
    pub(crate) name: String,
    pub(crate) address: SocketAddr,
    run: Arc<Run>,
    /// Keeps the port from other tests while nothing listens on it.
    _holder: TcpSocket,
    is_up: watch::Sender<bool>,
    inner: Mutex<Inner>,
}

/// All but the first two are passed on to new lines.
struct Inner {
    lines: Vec<Control>,
    chance: Rng,
    frozen_until: Option<Instant>,
    slow_until: Option<Instant>,
    is_troubled: bool,
}

impl Site {
    pub(crate) fn new(run: &Arc<Run>, name: impl Into<String>) -> Arc<Self> {
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, free_port()));
        let holder = bind(address);
        holder.set_reuseaddr(false).unwrap();
        let (lines, chance) = (Vec::new(), run.fork_chance());
        let inner =
            Inner { lines, chance, frozen_until: None, slow_until: None, is_troubled: false };
        Arc::new(Self {
            name: name.into(),
            address,
            run: Arc::clone(run),
            _holder: holder,
            is_up: watch::Sender::new(true),
            inner: inner.into(),
        })
    }

    /// Listens whenever it is up, and has `serve` make a task for each line.
    pub(crate) async fn listen<F>(self: Arc<Self>, serve: impl Fn(Line) -> F)
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let mut is_up = self.is_up.subscribe();
        loop {
            drop(is_up.wait_for(|&is_up| is_up).await);
            let listener = bind(self.address).listen(1024).unwrap();
            loop {
                let socket = tokio::select! {
                    biased;
                    _ = is_up.wait_for(|&is_up| !is_up) => break,
                    accepted = listener.accept() => accepted.unwrap().0,
                };
                let events = [Event::ServerCutReceiving, Event::ServerCutSending];
                tokio::spawn(serve(self.adopt(socket, events)));
            }
        }
    }

    pub(crate) async fn connect(&self, proxy: SocketAddr) -> Option<Line> {
        let socket = TcpStream::connect(proxy).await.ok()?;
        Some(self.adopt(socket, [Event::ClientCutReceiving, Event::ClientCutSending]))
    }

    fn adopt(&self, socket: TcpStream, cut_events: [Event; 2]) -> Line {
        let inner = &mut *self.inner.lock().unwrap();
        let line = Line::new(&self.run, socket, cut_events, inner.chance.fork());
        let mut state = line.control.state();
        (state.frozen_until, state.slow_until) = (inner.frozen_until, inner.slow_until);
        state.is_tainted = inner.is_troubled || is_ahead(inner.frozen_until.max(inner.slow_until));
        // Some cuts must fall within handshakes and logins.
        if !self.run.is_over() && inner.chance.u8(..25) == 0 {
            state.fuses[inner.chance.usize(..2)] = Some(any_size(&mut inner.chance, 11));
        }
        if !*self.is_up.borrow() {
            state.reset();
        }
        drop(state);
        inner.lines.retain(|line| !line.state().is_closed());
        inner.lines.push(line.control.clone());
        line
    }

    pub(crate) fn lines(&self) -> Vec<Control> {
        let lines = &self.inner.lock().unwrap().lines;
        lines.iter().filter(|line| !line.state().is_closed()).cloned().collect()
    }

    /// It resets its lines, and refuses new ones until it is revived.
    pub(crate) fn kill(&self) {
        self.is_up.send_replace(false);
        self.reset();
    }

    pub(crate) fn revive(&self) {
        self.is_up.send_replace(true);
    }

    pub(crate) fn reset(&self) {
        self.afflict(|_| {}, State::reset);
    }

    pub(crate) fn freeze(&self, time: Duration) {
        let until = Some(Instant::now() + time);
        self.afflict(|inner| inner.frozen_until = until, |line| line.frozen_until = until);
    }

    /// Its lines move a few bytes at a time.
    pub(crate) fn slow(&self, time: Duration) {
        let until = Some(Instant::now() + time);
        self.afflict(|inner| inner.slow_until = until, |line| line.slow_until = until);
    }

    /// Taints all lines that it has while `fault` runs, which is the server's behind it.
    pub(crate) fn trouble(&self, fault: impl FnOnce()) {
        self.afflict(|inner| inner.is_troubled = true, |_| {});
        fault();
        self.afflict(|inner| inner.is_troubled = false, |_| {});
    }

    /// Cuts the lines that would otherwise stay frozen.
    pub(crate) fn heal(&self) {
        let frozen = self.lines().into_iter().filter(|line| is_ahead(line.state().frozen_until));
        frozen.for_each(|line| line.state().cut());
    }

    fn afflict(&self, on_site: impl FnOnce(&mut Inner), on_line: impl Fn(&mut State)) {
        let inner = &mut *self.inner.lock().unwrap();
        on_site(inner);
        for line in &inner.lines {
            let line = &mut *line.state();
            line.is_tainted = true;
            on_line(line);
        }
    }
}

fn bind(address: SocketAddr) -> TcpSocket {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket.set_reuseport(true).unwrap();
    socket.bind(address).unwrap();
    socket
}
