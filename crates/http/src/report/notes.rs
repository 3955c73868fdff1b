//! What is noted of the messages and the client's connection while they are at hand.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use stillwell_config::log::{Capture, Field, Severity, Side};
use stillwell_runtime::net::Buffer;

use super::Log;
use crate::rules::Passage;
use crate::wire::Text;

/// The most that is kept of a header that a layout names.
const LONGEST_VALUE: usize = 2048;

#[derive(Default)]
pub(crate) struct Notes {
    /// What came before the trail started.
    pub(crate) handshake: Duration,
    pub(crate) idle: Duration,
    pub(crate) head_read: Option<Instant>,
    /// Only for a log. `None` too if the head could not be read: it may be anything.
    pub(crate) asked: Option<Asked>,
    pub(crate) request_id: Option<Vec<u8>>,
    pub(crate) status: Option<u16>,
    /// What a rule has given the line.
    pub(crate) severity: Option<Severity>,
    pub(crate) service: Option<Service>,
    /// Of the connection to the server.
    pub(crate) own_address: Option<SocketAddr>,
    /// What came of a sticky cookie, as two letters.
    pub(crate) stickiness: Option<[u8; 2]>,
    request: Excerpts,
    response: Excerpts,
}

/// As the client sent it, before any rule.
#[derive(Default)]
pub(crate) struct Asked {
    pub(crate) method: Vec<u8>,
    pub(crate) target: Vec<u8>,
    pub(crate) host: Vec<u8>,
    pub(crate) version: &'static str,
}

/// What has answered in a server's place.
#[derive(Clone, Copy)]
pub(crate) enum Service {
    Stats,
    Metrics,
}

#[derive(Default)]
pub(super) struct Excerpts {
    /// One for each of the log's captures.
    pub(super) captured: Vec<Option<Vec<u8>>>,
    /// Those that the layout names, by their places among its fields.
    pub(super) named: Vec<(usize, Vec<u8>)>,
    pub(super) cookie: Option<Vec<u8>>,
}

impl Asked {
    /// Fills the room that it has.
    pub(crate) fn refilled(mut self, head: &Text, version: &'static str) -> Self {
        let Self { method, target, host, .. } = &mut self;
        head.method().clone_into(method);
        head.target().clone_into(target);
        head.value("host").unwrap_or_default().clone_into(host);
        Self { version, ..self }
    }

    pub(crate) fn is_worth_keeping(&self) -> bool {
        self.method.capacity() + self.target.capacity() + self.host.capacity() <= LONGEST_VALUE
    }

    pub(crate) fn path(&self) -> &[u8] {
        self.target.split(|&byte| byte == b'?').next().unwrap_or_default()
    }
}

impl Notes {
    pub(super) fn excerpts(&self, side: Side) -> &Excerpts {
        if side == Side::Request { &self.request } else { &self.response }
    }

    pub(crate) fn note_request(&mut self, log: &Log, head: &Text) {
        let cookies = head.values("cookie").flat_map(|line| line.split(|&byte| byte == b';'));
        self.request = Excerpts::of(log, Side::Request, head, cookies);
    }

    pub(crate) fn note_variables(&mut self, log: &Log, passage: &Passage<'_>) {
        let slots = log.config.request_headers.iter().zip(&mut self.request.captured);
        for (capture, slot) in slots.filter(|(capture, _)| capture.is_variable) {
            *slot = passage.variable(&capture.name).map(|it| cut(it, capture.length as usize));
        }
        for (place, field) in log.layout.fields().enumerate() {
            if let Field::Stored(name) = field {
                self.request
                    .named
                    .extend(passage.variable(name).map(|it| (place, cut(it, LONGEST_VALUE))));
            }
        }
    }

    /// `input` is what the server has sent so far, and may begin with interim responses.
    pub(crate) fn note_response(&mut self, log: &Log, mut input: &[u8]) {
        let is_named = |it: &Field| matches!(it, Field::Header { side: Side::Response, .. });
        let is_wanted = !log.config.response_headers.is_empty()
            || log.config.cookie.is_some()
            || log.layout.fields().any(is_named);
        while is_wanted && let Some(end) = input.windows(4).position(|it| it == b"\r\n\r\n") {
            let head = Text(Buffer::from(&input[..end + 4]));
            let cookies =
                head.values("set-cookie").filter_map(|it| it.split(|&byte| byte == b';').next());
            self.response = Excerpts::of(log, Side::Response, &head, cookies);
            if !matches!(head.status(), 100 | 102..200) {
                return;
            }
            input = &input[end + 4..];
        }
    }
}

impl Excerpts {
    fn of<'a>(log: &Log, side: Side, head: &Text, cookies: impl Iterator<Item = &'a [u8]>) -> Self {
        let capture = |Capture { name, length, is_variable }: &Capture| {
            head.values(name)
                .last()
                .filter(|_| !is_variable)
                .map(|value| cut(value, *length as usize))
        };
        let named = log.layout.fields().enumerate().filter_map(|(place, field)| {
            let Field::Header { side: own, name, is_whole } = field else { return None };
            let value =
                if *is_whole { head.values(name).last() } else { head.elements(name).last() };
            value.filter(|_| *own == side).map(|value| (place, cut(value, LONGEST_VALUE)))
        });
        let cookie = log.config.cookie.as_ref().and_then(|Capture { name, length, .. }| {
            let found = cookies.map(<[u8]>::trim_ascii).find(|it| it.starts_with(name.as_bytes()));
            found.map(|pair| cut(pair, *length as usize))
        });
        Self {
            captured: log.captures(side).iter().map(capture).collect(),
            named: named.collect(),
            cookie,
        }
    }
}

fn cut(value: &[u8], most: usize) -> Vec<u8> {
    value[..value.len().min(most)].to_vec()
}

impl Log {
    pub(super) fn captures(&self, side: Side) -> &[Capture] {
        match side {
            Side::Request => &self.config.request_headers,
            Side::Response => &self.config.response_headers,
        }
    }
}
