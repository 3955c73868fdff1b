//! A server that does a few things at once, sleeps over each, and never notices a client's leaving.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;

pub(crate) const ANSWER: &[u8] = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";

#[derive(Clone)]
pub(crate) struct Server {
    slots: Arc<Semaphore>,
    service: Duration,
}

impl Server {
    /// It runs for as long as the runtime does. It answers `/health` at once.
    pub(crate) async fn start(slots: usize, service: Duration, is_http2: bool) -> SocketAddr {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let server = Self { slots: Arc::new(Semaphore::new(slots)), service };
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                socket.set_nodelay(true).unwrap();
                match is_http2 {
                    true => tokio::spawn(server.clone().serve_http2(socket)),
                    false => tokio::spawn(server.clone().serve_http1(socket)),
                };
            }
        });
        address
    }

    async fn serve_http1(self, socket: TcpStream) -> Option<()> {
        let mut socket = BufReader::new(socket);
        loop {
            let mut head = String::new();
            while !head.ends_with("\r\n\r\n") {
                socket.read_line(&mut head).await.ok().filter(|&count| count > 0)?;
            }
            self.work(head.split(' ').nth(1)?).await;
            socket.write_all(ANSWER).await.ok()?;
        }
    }

    async fn serve_http2(self, socket: TcpStream) -> Option<()> {
        let mut connection = h2::server::handshake(socket).await.ok()?;
        loop {
            let ((request, mut responder), server) =
                (connection.accept().await?.ok()?, self.clone());
            tokio::spawn(async move {
                server.work(request.uri().path()).await;
                let _ = responder.send_response(http::Response::new(()), true);
            });
        }
    }

    async fn work(&self, path: &str) {
        if path != "/health" {
            let _slot = self.slots.acquire().await;
            tokio::time::sleep(self.service).await;
        }
    }
}
