//! Telling a server who the client is, and believing only trusted proxies about that.

use std::net::{IpAddr, SocketAddr};

use smallvec::SmallVec;
use stillwell_config::transport::Peers;
use stillwell_runtime::net::Buffer;

use super::Rules;
use super::edits::{looks_like, remove};
use super::facts::Visitor;
use super::value::Value;
use crate::wire::Text;

const FOR: &str = "X-Forwarded-For";
const PROTO: &str = "X-Forwarded-Proto";
const FAMILY: &str = "X-Forwarded-";
const MAX_ID_LENGTH: usize = 200;

/// Headers by which servers learn about the client. Any other of the [`FAMILY`] counts as well.
pub(super) const HEADERS: [&str; 11] = [
    FOR,
    PROTO,
    "X-Forwarded-Host",
    "X-Forwarded-Port",
    "X-Forwarded-Prefix",
    "X-Forwarded-Scheme",
    "X-Forwarded-Ssl",
    "Forwarded",
    "True-Client-IP",
    "X-Client-IP",
    "X-Real-IP",
];

/// Runs before any rule, so that none sees what is not to be believed.
pub(super) fn introduce(rules: &Rules, visitor: &mut Visitor<'_>, head: &mut Text) {
    let is_trusted = rules.trusted.contains(visitor.source());
    if rules.forwarded_headers {
        // A proxy that vouches for `X-Real-IP` has not looked at `X_Real_IP`.
        head.retain(|field| !is_claim(field.name) || is_trusted && !field.name.contains(&b'_'));
        continue_chain(&rules.trusted, visitor, head);
    }
    if let Some(name) = &rules.request_id {
        let is_sound = |id: &&[u8]| {
            (1..=MAX_ID_LENGTH).contains(&id.len()) && id.iter().all(u8::is_ascii_graphic)
        };
        if is_trusted && let Some(id) = head.values(name).last().filter(is_sound) {
            visitor.id = id.to_vec().into();
        }
        remove(head, name);
        head.add(name, visitor.id());
    }
}

fn is_claim(name: &[u8]) -> bool {
    name.get(..FAMILY.len()).is_some_and(|start| looks_like(start, FAMILY))
        || HEADERS.iter().any(|known| looks_like(name, known))
}

/// Whatever `head` still claims has come from a trusted proxy.
fn continue_chain(trusted: &Peers, visitor: &mut Visitor<'_>, head: &mut Text) {
    let peer = visitor.source().map(Value::shown);
    let hops: SmallVec<[_; 8]> = head.elements(FOR).collect();
    if let Some(client) = client_in(&hops, trusted) {
        visitor.origin.to_mut().source = Some(client);
    }
    let mut chain = Buffer::new();
    for hop in hops.into_iter().chain(peer.as_deref()) {
        chain.extend_from_slice(if chain.is_empty() { b"" } else { b", " });
        chain.extend_from_slice(hop);
    }
    match head.elements(PROTO).last().map(<[u8]>::to_ascii_lowercase).as_deref() {
        Some(b"https" | b"wss") => visitor.origin.to_mut().is_tls = true,
        Some(b"http" | b"ws") => visitor.origin.to_mut().is_tls = false,
        _ => {}
    }
    if !chain.is_empty() {
        head.set(FOR, &chain);
    }
    head.set(PROTO, visitor.scheme());
}

/// Each hop has named the one before it. The search ends at the first whose word doesn't count.
fn client_in(chain: &[&[u8]], trusted: &Peers) -> Option<SocketAddr> {
    let mut client = None;
    for hop in chain.iter().rev().map_while(|hop| address(hop)) {
        client = Some(hop);
        if !trusted.contains(Some(hop.ip())) {
            break;
        }
    }
    client
}

/// The port is 0 unless the proxy has told it.
fn address(text: &[u8]) -> Option<SocketAddr> {
    let text = str::from_utf8(text).ok()?;
    let bare = text.strip_prefix('[').and_then(|text| text.strip_suffix(']')).unwrap_or(text);
    bare.parse::<IpAddr>().map(|ip| (ip, 0).into()).or_else(|_| text.parse()).ok()
}
