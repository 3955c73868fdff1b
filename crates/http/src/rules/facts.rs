//! What conditions and placeholders can know.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::net::IpAddr;

use percent_encoding::percent_decode;
use stillwell_runtime::Origin;
use stillwell_runtime::balanced::Member;

use super::{Venue, path};
use crate::wire::Text;

/// Whoever a request or a connection comes from.
pub(super) struct Visitor<'v> {
    pub(super) origin: Cow<'v, Origin>,
    /// Made when it is first asked for, unless a trusted proxy has sent one.
    pub(super) id: OnceCell<Vec<u8>>,
    /// Empty until `basic_auth` has let somebody in.
    pub(super) user: &'v str,
    pub(super) venue: &'v Venue,
    /// Empty until one has been chosen.
    pub(super) backend: &'v str,
    /// Of HTTP, as the client speaks it. It is empty for a connection.
    pub(super) version: &'static str,
    /// What has been read from a TCP client.
    pub(super) payload: &'v [u8],
    variables: Vec<(&'v str, Vec<u8>)>,
}

impl<'v> Visitor<'v> {
    pub(super) fn new(origin: &'v Origin, venue: &'v Venue) -> Self {
        let (origin, id) = (Cow::Borrowed(origin), OnceCell::new());
        Self {
            origin,
            id,
            user: "",
            venue,
            backend: "",
            version: "",
            payload: b"",
            variables: Vec::new(),
        }
    }

    pub(super) fn variable(&self, name: &str) -> Option<&[u8]> {
        self.variables.iter().find(|(known, _)| *known == name).map(|(_, value)| &value[..])
    }

    pub(super) fn set_variable(&mut self, name: &'v str, value: Vec<u8>) {
        self.variables.retain(|(known, _)| *known != name);
        self.variables.push((name, value));
    }

    pub(super) fn source(&self) -> Option<IpAddr> {
        self.origin.source.map(|source| source.ip().to_canonical())
    }

    pub(super) fn scheme(&self) -> &'static [u8] {
        if self.origin.is_tls { b"https" } else { b"http" }
    }

    pub(super) fn id(&self) -> &[u8] {
        self.id.get_or_init(random_uuid)
    }
}

/// RFC 9562, version 4.
pub(super) fn random_uuid() -> Vec<u8> {
    let bits = rand::random::<u128>() & !(0xF << 76 | 0b11 << 62) | 4 << 76 | 0b10 << 62;
    let mut text = Vec::with_capacity(36);
    for digit in 0..32 {
        if matches!(digit, 8 | 12 | 16 | 20) {
            text.push(b'-');
        }
        text.push(b"0123456789abcdef"[(bits >> (124 - 4 * digit)) as usize & 0xF]);
    }
    text
}

/// The messages at one moment. What many rules ask for is worked out once.
pub(super) struct Facts<'f> {
    pub(super) visitor: &'f Visitor<'f>,
    pub(super) request: Option<&'f Text>,
    pub(super) response: Option<&'f Text>,
    /// The one that the response is from.
    pub(super) server: Option<&'f Member>,
    host: OnceCell<Cow<'f, [u8]>>,
    path: OnceCell<Cow<'f, [u8]>>,
}

impl<'f> Facts<'f> {
    pub(super) fn new(visitor: &'f Visitor<'f>, request: &'f Text) -> Self {
        Self::of(visitor, Some(request), None)
    }

    pub(super) fn of(
        visitor: &'f Visitor<'f>,
        request: Option<&'f Text>,
        response: Option<&'f Text>,
    ) -> Self {
        Self {
            visitor,
            request,
            response,
            server: None,
            host: OnceCell::new(),
            path: OnceCell::new(),
        }
    }

    pub(super) fn method(&self) -> &'f [u8] {
        self.request.map(Text::method).unwrap_or_default()
    }

    pub(super) fn authority(&self) -> &'f [u8] {
        self.request.and_then(|request| request.value("host")).unwrap_or_default()
    }

    /// In lower case, and without a port or a final dot.
    pub(super) fn host(&self) -> &[u8] {
        let host = self.host.get_or_init(|| {
            let authority = self.authority();
            let port = authority.iter().rposition(|&byte| byte == b':');
            let end = port.filter(|_| !authority.ends_with(b"]")).unwrap_or(authority.len());
            let host = Cow::from(percent_decode(&authority[..end]));
            if host.iter().any(u8::is_ascii_uppercase) {
                host.to_ascii_lowercase().into()
            } else {
                host
            }
        });
        without_final_dots(host)
    }

    pub(super) fn sni(&self) -> Option<&[u8]> {
        self.visitor.origin.server_name.as_ref().map(|name| without_final_dots(name.as_bytes()))
    }

    pub(super) fn client_name(&self) -> Option<&[u8]> {
        Some(self.visitor.origin.subject.as_ref()?.common_name.as_ref()?.as_bytes())
    }

    /// As the request spells it.
    pub(super) fn path(&self) -> &'f [u8] {
        self.request.map(Text::path).unwrap_or_default()
    }

    /// What conditions compare with.
    pub(super) fn decoded_path(&self) -> &[u8] {
        self.path.get_or_init(|| path::decoded(self.path()))
    }

    pub(super) fn query(&self) -> &'f [u8] {
        self.request.and_then(Text::query).unwrap_or_default()
    }
}

pub(super) fn without_final_dots(mut name: &[u8]) -> &[u8] {
    while let [rest @ .., b'.'] = name {
        name = rest;
    }
    name
}
