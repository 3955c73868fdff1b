//! The placeholders that take no name.

use std::net::{IpAddr, SocketAddr};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::SystemTime;

use stillwell_config::policy::{Place, Placeholder};
use stillwell_runtime::log::HOST_NAME;

use super::facts::{Facts, random_uuid};
use super::render::Spelling;
use super::value::Value;

pub(super) fn value<'f>(
    placeholder: Placeholder,
    place: Place,
    facts: &'f Facts<'_>,
) -> (Value<'f>, Spelling) {
    let visitor = facts.visitor;
    let shown = |value: Option<Value<'f>>| (value.unwrap_or(Value::EMPTY), Spelling::Plain);
    let ip = |it: Option<SocketAddr>| {
        shown(it.map(|it| match it.ip().to_canonical() {
            IpAddr::V6(ip) if place == Place::Site => Value::shown(format_args!("[{ip}]")),
            ip => Value::shown(ip),
        }))
    };
    let port = |it: Option<SocketAddr>| {
        shown(it.map(|it| it.port()).filter(|&port| port != 0).map(Value::shown))
    };
    // `OPTIONS *` has no path, and a `*` must not end up in a host's name.
    let reference =
        |text| (Value::Borrowed(if text == b"*" { &b"/"[..] } else { text }), Spelling::Reference);
    let plain = match placeholder {
        Placeholder::Source => return ip(visitor.origin.source),
        Placeholder::SourcePort => return port(visitor.origin.source),
        Placeholder::Destination => return ip(visitor.origin.destination),
        Placeholder::DestinationPort => return port(visitor.origin.destination),
        Placeholder::Path => return reference(facts.path()),
        Placeholder::Target => return reference(facts.request.map_or(b"", |it| it.target())),
        Placeholder::Query => return (facts.query().into(), Spelling::Query),
        Placeholder::Scheme => visitor.scheme(),
        Placeholder::Method => facts.method(),
        Placeholder::Host => facts.host(),
        Placeholder::Authority => facts.authority(),
        Placeholder::RequestId => visitor.id(),
        Placeholder::Sni => facts.sni().unwrap_or_default(),
        Placeholder::ClientName => facts.client_name().unwrap_or_default(),
        Placeholder::ClientSubject => {
            visitor.origin.subject.as_ref().map_or("", |it| &it.distinguished_name).as_bytes()
        }
        Placeholder::User => visitor.user.as_bytes(),
        Placeholder::Tls => {
            if visitor.origin.is_tls {
                b"1"
            } else {
                b"0"
            }
        }
        Placeholder::TlsVersion => visitor.origin.tls.map_or("", |it| it.version()).as_bytes(),
        Placeholder::TlsCipher => visitor.origin.tls.map_or("", |it| it.cipher()).as_bytes(),
        Placeholder::Payload => visitor.payload,
        Placeholder::HostName => HOST_NAME.as_bytes(),
        Placeholder::Version => visitor.version.as_bytes(),
        Placeholder::Status => return shown(facts.response.map(|it| Value::shown(it.status()))),
        Placeholder::Listener => visitor.venue.listener.as_bytes(),
        Placeholder::Backend => visitor.backend.as_bytes(),
        Placeholder::Server => {
            return shown(facts.server.map(|it| Value::shown(it.server().label())));
        }
        Placeholder::Time
        | Placeholder::TimeMs
        | Placeholder::Serial
        | Placeholder::ProcessId
        | Placeholder::Random
        | Placeholder::Uuid => return (of_process(placeholder), Spelling::Plain),
    };
    (plain.into(), Spelling::Plain)
}

fn of_process(placeholder: Placeholder) -> Value<'static> {
    static SERIAL: AtomicU32 = AtomicU32::new(0);
    match placeholder {
        Placeholder::Time => {
            Value::shown(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs())
        }
        Placeholder::TimeMs => {
            Value::shown(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis())
        }
        Placeholder::Serial => Value::shown(SERIAL.fetch_add(1, Ordering::Relaxed)),
        Placeholder::ProcessId => Value::shown(std::process::id()),
        Placeholder::Random => Value::shown(rand::random::<u32>()),
        _ => random_uuid().into(),
    }
}
