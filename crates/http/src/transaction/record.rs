//! A request's line in the access log.

use std::net::IpAddr;

use stillwell_runtime::Origin;
use stillwell_runtime::log::Line;

use super::Transaction;
use crate::access::Trail;
use crate::exchange::Traffic;
use crate::rules::Passage;
use crate::wire::{Request, Text, Version};

pub(super) struct Record {
    pub(super) trail: Trail,
    /// `None` if the head could not be read. Nothing of such a one is shown: it may be anything.
    asked: Option<Asked>,
    forwarded_for: Option<IpAddr>,
    request_id: Option<Vec<u8>>,
    /// Of the proxy's own answer.
    pub(super) status: Option<u16>,
    /// `None` while the request is under way.
    ending: Option<&'static str>,
}

/// As the client sent it, before any rule.
struct Asked {
    method: Vec<u8>,
    target: Vec<u8>,
    host: Vec<u8>,
    version: &'static str,
}

impl Record {
    #[inline(never)]
    pub(super) fn new() -> Box<Self> {
        Box::new(Self {
            trail: Trail::new(),
            asked: None,
            forwarded_for: None,
            request_id: None,
            status: None,
            ending: None,
        })
    }

    pub(super) fn note_head(&mut self, head: &Text, version: &'static str, with_query: bool) {
        self.asked = Some(Asked {
            method: head.method().to_vec(),
            target: if with_query { head.target() } else { head.path() }.to_vec(),
            host: head.value("host").unwrap_or_default().to_vec(),
            version,
        });
    }

    pub(super) fn note_passage(&mut self, passage: &Passage<'_>, caller: &Origin) {
        let behind = passage.origin().source.filter(|&source| Some(source) != caller.source);
        self.forwarded_for = behind.map(|source| source.ip());
        self.request_id = passage.request_id().map(<[u8]>::to_vec);
    }

    /// The first that is told counts.
    pub(super) fn end(&mut self, ending: &'static str) {
        self.ending.get_or_insert(ending);
    }

    fn write(&mut self, traffic: Traffic, line: &mut Line) {
        if let Some(address) = self.forwarded_for {
            line.display("forwarded_for", address);
        }
        if let Some(id) = &self.request_id {
            line.text("request_id", id);
        }
        if let Some(Asked { method, target, host, version }) = &self.asked {
            line.text("method", method).text("target", target);
            line.text("version", version).text("host", host);
        }
        if let Some(status) = self.status {
            line.number("status", status.into());
        }
        line.number("bytes_received", traffic.received).number("bytes_sent", traffic.sent);
        self.trail.write(line);
        if let Some(is_reused) = self.trail.is_reused() {
            line.flag("reused", is_reused);
        }
        line.text("ending", self.ending.unwrap_or_default());
    }
}

impl Transaction<'_> {
    /// Runs `note` only if there is an access log, and keeps it out of the way of those without.
    #[inline]
    pub(super) fn record(&mut self, note: impl FnOnce(&mut Record)) {
        #[cold]
        #[inline(never)]
        fn aside(record: &mut Record, note: impl FnOnce(&mut Record)) {
            note(record);
        }
        if let Some(record) = &mut self.record {
            aside(record, note);
        }
    }

    #[inline]
    pub(super) fn record_head(&mut self, request: &Request, head: &Text) {
        let (is_http2, config) = (self.caller.channel.is_http2(), &self.listener.config);
        self.record(|record| {
            let version = match request.version {
                _ if is_http2 => "HTTP/2",
                Version::Http11 => "HTTP/1.1",
                Version::Http10 => "HTTP/1.0",
            };
            record.note_head(head, version, config.log_query_strings);
        });
    }

    #[cold]
    fn log(&self, mut record: Box<Record>) {
        let (card, mut traffic) = (self.caller.badge.card, self.download.traffic);
        record.end(card.interruption());
        record.status = record.status.or(self.download.status());
        if record.asked.is_some() {
            // That is the beginning of the next request.
            traffic.received = traffic.received.saturating_sub(self.caller.input.len() as u64);
        }
        if let Some(log) = &self.listener.access_log {
            log.write(card, "request", |line| record.write(traffic, line));
        }
    }
}

/// So a request is logged even if its task is dropped.
impl Drop for Transaction<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(record) = self.record.take() {
            self.log(record);
        }
    }
}
