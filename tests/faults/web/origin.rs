//! HTTP servers that do as each request says, and count what they are given.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use h2::server::SendResponse;
use h2::{Reason, RecvStream};
use http::{Request, Response};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::time::sleep;
use tokio_rustls::TlsAcceptor;

use super::http1::{self, Head};
use super::http2;
use super::order::{Body, Conduct, ECHO, Framing, Order};
use crate::invariants::{Budget, nobody_gets_anothers};
use crate::line::{Control, Line, SENDING};
use crate::run::{Event, Run, TICK};
use crate::site::Site;
use crate::stage::config::{ORIGIN_CONNECTIONS, ORIGIN_REQUESTS};
use crate::tls::{self, Stream};

struct Origin {
    run: Arc<Run>,
    site: Arc<Site>,
    acceptor: Option<TlsAcceptor>,
    is_http2: bool,
    is_tcp: bool,
    /// The HTTP/2 requests in flight. In HTTP/1 there are no more than connections.
    streams: Mutex<BTreeMap<u64, Control>>,
    next_stream: AtomicU64,
}

/// Of the two origins with TLS, one chooses HTTP/2.
pub(crate) fn start_origin(run: &Arc<Run>, backend: &str, number: usize) -> Arc<Site> {
    let site = Site::new(run, format!("origin {number} of {backend}"));
    let is_http2 = backend == "http2" || (backend, number) == ("secure", 1);
    let protocol = if is_http2 { "h2" } else { "http/1.1" };
    let origin = Arc::new(Origin {
        run: Arc::clone(run),
        site: Arc::clone(&site),
        acceptor: (backend == "secure").then(|| tls::acceptor(protocol)),
        is_http2,
        is_tcp: backend == "tcp",
        streams: Mutex::default(),
        next_stream: 0.into(),
    });
    tokio::spawn(Arc::clone(&origin).keep_count());
    tokio::spawn(Arc::clone(&site).listen(move |line| Arc::clone(&origin).serve(line)));
    site
}

impl Origin {
    async fn keep_count(self: Arc<Self>) {
        let budget = |what, limit| Budget::new(format!("{what} of {}", self.site.name), limit);
        let mut connections = budget("connections", ORIGIN_CONNECTIONS);
        let mut requests = budget("requests", ORIGIN_REQUESTS);
        loop {
            sleep(TICK).await;
            let lines = self.site.lines();
            // A TCP client's last bytes are delivered however long it takes, and its close after them.
            let open = (lines.iter().map(Control::state))
                .filter(|line| line.is_open_at_both_ends() && !(self.is_tcp && line.is_impeded()));
            connections.is_not_exceeded(&self.run, open.map(|line| line.id));
            // An impeded line may have a stream's reset still unread.
            let streams = self.streams.lock().unwrap();
            let running = streams.iter().filter(|(_, line)| !line.state().is_impeded());
            requests.is_not_exceeded(&self.run, running.map(|(&id, _)| id));
        }
    }

    async fn serve(self: Arc<Self>, line: Line) -> Option<()> {
        let control = line.control.clone();
        let stream: Stream = match &self.acceptor {
            Some(acceptor) => Box::new(acceptor.accept(line).await.ok()?),
            None => Box::new(line),
        };
        if self.is_http2 {
            return self.serve_http2(stream, control).await;
        }
        let mut stream = BufReader::with_capacity(32 * 1024, stream);
        while self.answer_http1(&mut stream, &control).await? {}
        stream.shutdown().await.ok()
    }

    /// Tells whether the connection is to stay.
    async fn answer_http1(&self, stream: &mut BufReader<Stream>, line: &Control) -> Option<bool> {
        let head = Head::read(stream).await?;
        let order = self.order(&head.start[0], head.start.get(1).map_or("", String::as_str))?;
        let start = |status| format!("HTTP/1.1 {status}\r\n{ECHO}: {}", order.path());
        if order.conduct == Conduct::Decline {
            let answer = http1::write(&start("413 No"), Framing::Length, b"", 0);
            return stream.write_all(&answer).await.ok().map(|()| false);
        }
        self.apply(&order, &head.read_body(stream).await)?;
        let has_left = async {
            // Through the TCP listener, the rest of a pipeline may come instead.
            if order.conduct == Conduct::Mute {
                let _ = tokio::io::copy(stream, &mut tokio::io::sink()).await;
            } else if stream.fill_buf().await.is_ok_and(|next| !next.is_empty()) {
                std::future::pending().await
            }
        };
        self.take_time(&order, has_left).await?;
        let answer = http1::write(&start("200 OK"), order.framing, order.download, order.seed);
        if order.framing == Framing::Close && self.acceptor.is_none() {
            line.state().must_reset_before = usize::MAX;
        }
        if let Conduct::Cut(after) = order.conduct {
            line.state().fuses[SENDING] = Some(after);
        }
        stream.write_all(&answer).await.ok()?;
        stream.flush().await.ok()?;
        Some(order.framing != Framing::Close && order.conduct != Conduct::Leave)
    }

    async fn serve_http2(self: Arc<Self>, stream: Stream, line: Control) -> Option<()> {
        let mut connection = h2::server::handshake(stream).await.ok()?;
        loop {
            let (request, mut responder) = connection.accept().await?.ok()?;
            let order = self.order(request.method().as_str(), request.uri().path())?;
            let id = self.next_stream.fetch_add(1, Relaxed);
            if id % 50 == 49 {
                responder.send_reset(Reason::REFUSED_STREAM);
                continue;
            }
            match order.conduct {
                Conduct::Leave if id.is_multiple_of(3) => {
                    connection.abrupt_shutdown(Reason::INTERNAL_ERROR)
                }
                Conduct::Leave => connection.graceful_shutdown(),
                _ => {}
            }
            self.streams.lock().unwrap().insert(id, line.clone());
            let origin = Arc::clone(&self);
            tokio::spawn(async move {
                origin.answer_http2(order, request, responder).await;
                origin.streams.lock().unwrap().remove(&id);
            });
        }
    }

    async fn answer_http2(
        &self,
        order: Order,
        request: Request<RecvStream>,
        mut responder: SendResponse<Bytes>,
    ) -> Option<()> {
        let mut head = Response::builder().header(ECHO, order.path());
        if order.conduct == Conduct::Decline {
            return responder.send_response(head.status(413).body(()).ok()?, true).ok().map(drop);
        }
        self.apply(&order, &http2::receive(request.into_body()).await)?;
        self.take_time(&order, poll_fn(|context| responder.poll_reset(context))).await?;
        if order.framing == Framing::Length {
            head = head.header("content-length", order.download.len());
        }
        let reason = [Reason::NO_ERROR, Reason::CANCEL, Reason::INTERNAL_ERROR][order.id % 3];
        if order.conduct == Conduct::Cut(0) {
            responder.send_reset(reason);
            return None;
        }
        let mut stream = responder.send_response(head.body(()).ok()?, false).ok()?;
        if let Conduct::Cut(after) = order.conduct {
            http2::send(&mut stream, order.download.get(..after)?, order.seed)?;
            // A reset discards what has yet to leave.
            sleep(TICK / 5).await;
            stream.send_reset(reason);
            return None;
        }
        http2::send(&mut stream, order.download, order.seed)?;
        stream.send_data(Bytes::new(), true).ok()
    }

    fn order(&self, method: &str, path: &str) -> Option<Order> {
        let order = Order::parse(path);
        let meant = order.map_or("a request".into(), |it| format!("{} {path}", it.method));
        nobody_gets_anothers(&self.run, &self.site.name, &meant, &format!("{method} {path}"));
        order
    }

    fn apply(&self, order: &Order, body: &Body) -> Option<()> {
        body.check(&self.run, format_args!("at {}, {order}", self.site.name), order.upload);
        if body.looks_whole && order.is_post() {
            self.run.posts.apply(&self.run, order.id, 1);
        }
        body.looks_whole.then_some(())
    }

    /// `None` if the proxy has left before it is time to answer.
    async fn take_time(&self, order: &Order, has_left: impl Future) -> Option<()> {
        match order.conduct {
            Conduct::Late(time) => tokio::time::timeout(time, has_left).await.err().map(drop),
            Conduct::Mute => {
                self.run.count(Event::OriginMute);
                has_left.await;
                None
            }
            _ => Some(()),
        }
    }
}
