//! The request of an HTTP or gRPC check, and the wait for its response.

use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::task::Poll;

use stillwell_config::Address;
use stillwell_config::health::{Check, Request};
use stillwell_runtime::health::{Finding, Progress};
use stillwell_runtime::net::{self, Buffer, Deadline, Stream};

use super::{PARTING, response};
use crate::channel::Channel;
use crate::http2::{self, Connected};

const GRPC_PATH: &str = "/grpc.health.v1.Health/Check";

pub(super) struct Question<'a> {
    pub(super) config: &'a Check,
    pub(super) is_grpc: bool,
    /// As it was configured, with the port of the check.
    pub(super) server: Address,
    pub(super) progress: &'a Progress,
}

impl Question<'_> {
    pub(super) async fn ask_in_http1(&self, stream: &mut Stream) -> io::Result<Finding> {
        self.ask(Channel::Socket(stream)).await
    }

    pub(super) async fn ask_in_http2(&self, stream: Stream) -> io::Result<Finding> {
        let Connected { handle, mut engine, .. } = http2::connect(stream, 1).await?;
        let mut has_ended = false;
        let finding = {
            let mut stream = handle.open();
            let mut asking = pin!(self.ask(Channel::Translated(&mut stream)));
            poll_fn(|context| {
                has_ended = has_ended || engine.poll_run(context).is_ready();
                match asking.as_mut().poll(context) {
                    Poll::Pending if has_ended => {
                        Poll::Ready(Err(io::ErrorKind::ConnectionAborted.into()))
                    }
                    polled => polled,
                }
            })
            .await
        };
        if !has_ended {
            drop(handle);
            net::spawn(async move {
                engine.close();
                let closing = poll_fn(|context| engine.poll_run(context));
                let _ = Deadline::after(PARTING).bound(closing).await;
            });
        }
        finding
    }

    async fn ask(&self, mut channel: Channel<'_>) -> io::Result<Finding> {
        let mut bytes = self.request(channel.is_http2());
        poll_fn(|context| channel.poll_drain(context, &mut bytes)).await?;
        loop {
            let has_ended = poll_fn(|context| channel.poll_read(context, &mut bytes)).await? == 0;
            if let Some(finding) = response::judge(self.config, self.is_grpc, &bytes, has_ended) {
                let digits = bytes.strip_prefix(b"HTTP/1.").and_then(|rest| rest.get(2..5));
                self.progress
                    .status
                    .set(digits.and_then(|it| str::from_utf8(it).ok()?.parse().ok()));
                return Ok(finding);
            }
        }
    }

    fn request(&self, is_http2: bool) -> Buffer {
        let Request { method, path, host, headers, body, is_http_1_0 } = &self.config.request;
        let (method, path, body) = if self.is_grpc {
            ("POST", GRPC_PATH, Some(grpc_request(self.config.service.as_deref().unwrap_or(""))))
        } else {
            let body = body.as_ref().map(|body| body.text.expose().as_bytes().to_vec());
            (method.as_deref().unwrap_or("GET"), path.as_deref().unwrap_or("/"), body)
        };
        let mut head = format!("{method} {path} HTTP/1.{}\r\n", u8::from(!is_http_1_0));
        let mut add = |name: &str, value: &str| head.extend([name, ": ", value, "\r\n"]);
        match (host, &self.server) {
            (Some(host), _) => add("Host", host),
            _ if *is_http_1_0 => {}
            (None, Address::Unix(_)) => add("Host", "localhost"),
            (None, address) => add("Host", &address.to_string()),
        }
        headers.iter().for_each(|(name, value)| add(name, value.text.expose()));
        let usual = [
            ("User-Agent", "stillwell-check", !is_http_1_0),
            ("Content-Type", "application/grpc", self.is_grpc),
            ("TE", "trailers", self.is_grpc),
            ("Connection", "close", !is_http2 && !is_http_1_0),
        ];
        for (name, value, applies) in usual {
            if applies && !headers.iter().any(|(given, _)| given.eq_ignore_ascii_case(name)) {
                add(name, value);
            }
        }
        if body.is_some() || matches!(method, "POST" | "PUT" | "PATCH") {
            add("Content-Length", &body.as_ref().map_or(0, Vec::len).to_string());
        }
        let mut request = Buffer::new();
        for part in [head.as_bytes(), b"\r\n", &body.unwrap_or_default()] {
            request.extend_from_slice(part);
        }
        request
    }
}

/// A framed `HealthCheckRequest`, whose one field is a name of less than 128 bytes.
fn grpc_request(service: &str) -> Vec<u8> {
    let length = service.len() as u8;
    [&[0, 0, 0, 0, length + 2, 0x0A, length], service.as_bytes()].concat()
}
