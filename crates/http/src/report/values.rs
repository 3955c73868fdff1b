//! What each field of a layout stands for.

use std::borrow::Cow;
use std::net::{IpAddr, SocketAddr};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use jiff::Timestamp;
use stillwell_config::Address;
use stillwell_config::log::{Field, Side, Variable};
use stillwell_runtime::log::HOST_NAME;

use super::account::milliseconds;
use super::{Account, Asked, Log, Service};

pub(super) enum Value<'a> {
    Absent,
    Text(Cow<'a, [u8]>),
    /// Parts of the request line, to be written one after another.
    Target([&'a [u8]; 7]),
    /// With a `+` before it if the flag is set.
    Number(i64, bool),
    /// Has at least this many digits.
    Padded(u64, usize),
    Address(IpAddr),
    Date(Timestamp, Calendar),
    Letters([u8; 4], usize),
    Captures {
        values: &'a [Option<Vec<u8>>],
        count: usize,
        is_list: bool,
    },
}

#[derive(Clone, Copy)]
pub(super) enum Calendar {
    /// Local, with milliseconds and without the zone.
    Exact,
    Local,
    Utc,
}

pub(super) struct Values<'a> {
    pub(super) listener: &'a str,
    pub(super) log: &'a Log,
    pub(super) account: &'a Account<'a>,
    pub(super) is_early: bool,
}

impl<'a> Values<'a> {
    /// `place` is that of `field` among the layout's.
    pub(super) fn of(&self, field: &'a Field, place: usize) -> Value<'a> {
        let excerpts = |side: &Side| self.account.notes.excerpts(*side);
        let named =
            |side| text(excerpts(side).named.iter().find(|it| it.0 == place).map(|it| &it.1));
        match field {
            Field::Variable(variable) => (self.of_time(*variable))
                .or_else(|| self.of_way(*variable))
                .or_else(|| self.of_messages(*variable))
                .unwrap_or_else(|| self.of_client(*variable)),
            Field::Header { side, .. } => named(side),
            Field::Stored(_) => named(&Side::Request),
            Field::Captured(side, index) => {
                text(excerpts(side).captured.get(*index).and_then(Option::as_ref))
            }
            Field::Constant(constant) => text(Some(constant)),
        }
    }

    fn of_time(&self, variable: Variable) -> Option<Value<'a>> {
        let account @ Account { trail, notes, now, .. } = self.account;
        let date = |at: Instant| {
            let present = Timestamp::now();
            present.checked_sub(now.saturating_duration_since(at)).unwrap_or(present)
        };
        let time = |time: Option<u64>| Value::Number(time.map_or(-1, u64::cast_signed), false);
        let so_far = |time: u64| Value::Number(time.cast_signed(), self.is_early);
        let (handshake, idle) = (milliseconds(notes.handshake), milliseconds(notes.idle));
        Some(match variable {
            Variable::AcceptDate => Value::Date(date(account.accepted()), Calendar::Exact),
            Variable::AcceptDateUtc => Value::Date(date(account.accepted()), Calendar::Utc),
            Variable::AcceptDateLocal => Value::Date(date(account.accepted()), Calendar::Local),
            Variable::AcceptSeconds => Value::Number(date(account.accepted()).as_second(), false),
            Variable::AcceptMilliseconds => Value::Padded(
                date(account.accepted()).subsec_millisecond().unsigned_abs().into(),
                3,
            ),
            Variable::RequestDate => Value::Date(date(trail.started), Calendar::Exact),
            Variable::RequestDateUtc => Value::Date(date(trail.started), Calendar::Utc),
            Variable::RequestDateLocal => Value::Date(date(trail.started), Calendar::Local),
            Variable::HandshakeTime => number(handshake),
            Variable::IdleTime => number(idle),
            Variable::HeadTime => time(account.head_time()),
            Variable::RequestTime => time(account.head_time().map(|it| it + handshake + idle)),
            Variable::QueueTime => time(account.queue_time()),
            Variable::ConnectTime => time(account.connect_time()),
            Variable::ResponseTime => time(account.response_time()),
            Variable::DataTime => time(account.data_time()),
            Variable::ActiveTime => so_far(account.active_time()),
            Variable::UserTime => so_far(account.active_time() + handshake),
            Variable::TotalTime => so_far(account.active_time() + handshake + idle),
            _ => return None,
        })
    }

    fn of_way(&self, variable: Variable) -> Option<Value<'a>> {
        let Account { origin, trail, notes, traffic, termination, .. } = *self.account;
        let (backend, member) = (trail.backend.as_deref(), trail.member());
        let server = member.and_then(|member| match member.address() {
            Address::Ip(address) => Some(*address),
            _ => None,
        });
        let [third, fourth] = notes.stickiness.unwrap_or(*b"--");
        let letters = [termination.cause, termination.phase, third, fourth];
        Some(match variable {
            Variable::ListenerAndTransport if origin.tls.is_some() => {
                text(Some(&self.log.name_with_tls))
            }
            Variable::Listener | Variable::ListenerAndTransport => text(Some(self.listener)),
            Variable::Backend => text(Some(backend.map_or(self.listener, |it| it.name()))),
            Variable::Server => match (member, notes.service) {
                (Some(member), _) => text(Some(member.label())),
                (None, Some(Service::Stats)) => text(Some("<STATS>")),
                (None, Some(Service::Metrics)) => text(Some("<PROMEX>")),
                (None, None) => text(Some("<NOSRV>")),
            },
            Variable::OwnAddress => address(notes.own_address),
            Variable::OwnPort => port(notes.own_address),
            Variable::ServerAddress => address(server),
            Variable::ServerPort => port(server),
            Variable::BytesSent => Value::Number(traffic.sent.cast_signed(), self.is_early),
            Variable::BytesReceived => number(traffic.received),
            Variable::Termination => Value::Letters(letters, 2),
            Variable::TerminationAndCookie => Value::Letters(letters, 4),
            Variable::BackendLoad => number(backend.map_or(0, |it| it.load_of_all())),
            Variable::ServerLoad => {
                number(backend.zip(member).map_or(0, |(it, member)| it.load_of(member)).into())
            }
            Variable::Retries => Value::Number(trail.retries.into(), trail.is_redispatched),
            Variable::ServerQueue => number(0),
            // HAProxy counts one that gives up among those before it.
            Variable::BackendQueue => {
                number(trail.queue as u64 + u64::from(termination.phase == b'Q'))
            }
            _ => return None,
        })
    }

    fn of_messages(&self, variable: Variable) -> Option<Value<'a>> {
        let notes = self.account.notes;
        let captures = |side, is_list| Value::Captures {
            values: &notes.excerpts(side).captured,
            count: if notes.asked.is_some() { self.log.captures(side).len() } else { 0 },
            is_list,
        };
        let part = |pick: &dyn Fn(&'a Asked) -> Value<'a>| {
            notes.asked.as_ref().map_or_else(|| target(&[b"<BADREQ>"]), pick)
        };
        let query = |asked: &'a Asked| &asked.target[asked.path().len()..];
        Some(match variable {
            Variable::Status => Value::Number(notes.status.map_or(-1, i64::from), false),
            Variable::RequestLine => part(&|asked| {
                let [scheme, host, path] = self.url(asked, &asked.target);
                target(&[&asked.method, b" ", scheme, host, path, b" ", version(asked).as_bytes()])
            }),
            Variable::Method => part(&|asked| target(&[&asked.method])),
            Variable::Target => part(&|asked| target(&self.url(asked, &asked.target))),
            Variable::TargetWithoutQuery => part(&|asked| target(&self.url(asked, asked.path()))),
            Variable::Path => part(&|asked| target(&[asked.path()])),
            Variable::PathAndQuery => part(&|asked| target(&[&asked.target])),
            Variable::MarkedQuery => part(&|asked| target(&[query(asked)])),
            Variable::Query => text(notes.asked.as_ref().and_then(|asked| query(asked).get(1..))),
            Variable::Version => part(&|asked| target(&[version(asked).as_bytes()])),
            Variable::VersionNumber => text(notes.asked.as_ref().map(|it| &version(it)[5..])),
            Variable::RequestCookie => text(notes.excerpts(Side::Request).cookie.as_ref()),
            Variable::ResponseCookie => text(notes.excerpts(Side::Response).cookie.as_ref()),
            Variable::RequestHeaders => captures(Side::Request, false),
            Variable::RequestHeaderList => captures(Side::Request, true),
            Variable::ResponseHeaders => captures(Side::Response, false),
            Variable::ResponseHeaderList => captures(Side::Response, true),
            Variable::RequestId => text(notes.request_id.as_ref()),
            _ => return None,
        })
    }

    /// HTTP/2 names the site in the target.
    fn url(&self, asked: &'a Asked, target: &'a [u8]) -> [&'a [u8]; 3] {
        if asked.version != "HTTP/2" {
            return [b"", b"", target];
        }
        let scheme = if self.account.origin.is_tls { "https://" } else { "http://" };
        [scheme.as_bytes(), &asked.host, target]
    }

    fn of_client(&self, variable: Variable) -> Value<'a> {
        static REQUESTS: AtomicU64 = AtomicU64::new(0);
        let Account { card, origin, .. } = *self.account;
        let subject = origin.subject.as_ref();
        match variable {
            Variable::ClientAddress if origin.source.is_none() => text(Some("unix")),
            Variable::ClientPort if origin.source.is_none() => number(1),
            Variable::ClientAddress => address(origin.source),
            Variable::ClientPort => port(origin.source),
            Variable::ListenerAddress => address(origin.destination),
            Variable::ListenerPort => port(origin.destination),
            Variable::ProcessClients => number(card.clients_of_process()),
            Variable::ListenerClients => number(card.clients_of_listener()),
            Variable::RequestCounter => number(REQUESTS.fetch_add(1, Ordering::Relaxed)),
            Variable::LineCounter => number(self.log.lines.fetch_add(1, Ordering::Relaxed)),
            Variable::Host => text(Some(&*HOST_NAME)),
            Variable::Process => number(std::process::id().into()),
            Variable::IsTls => number(origin.tls.is_some().into()),
            Variable::IsResumed => number(origin.tls.is_some_and(|it| it.is_resumed).into()),
            Variable::TlsVersion => text(origin.tls.map(|it| it.version())),
            Variable::TlsCipher => text(origin.tls.map(|it| it.cipher())),
            Variable::ServerName => text(origin.server_name.as_ref()),
            Variable::HasCertificate => number(subject.is_some().into()),
            Variable::Subject => text(subject.map(|it| &it.distinguished_name)),
            Variable::CommonName => text(subject.and_then(|it| it.common_name.as_ref())),
            Variable::HandshakeError if origin.tls.is_some() => number(0),
            _ => Value::Absent,
        }
    }
}

fn version(asked: &Asked) -> &'static str {
    if asked.version == "HTTP/2" { "HTTP/2.0" } else { asked.version }
}

fn target<'a>(parts: &[&'a [u8]]) -> Value<'a> {
    Value::Target(std::array::from_fn(|index| parts.get(index).copied().unwrap_or_default()))
}

fn text<T: AsRef<[u8]> + ?Sized>(text: Option<&T>) -> Value<'_> {
    text.map_or(Value::Absent, |text| Value::Text(text.as_ref().into()))
}

fn number(number: u64) -> Value<'static> {
    Value::Number(number.cast_signed(), false)
}

fn address(address: Option<SocketAddr>) -> Value<'static> {
    address.map_or(Value::Absent, |it| Value::Address(it.ip().to_canonical()))
}

fn port(address: Option<SocketAddr>) -> Value<'static> {
    address.map_or(Value::Absent, |it| number(it.port().into()))
}
