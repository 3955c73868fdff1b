//! Who may see what, and who may change anything.

use std::net::IpAddr;

use axum::Extension;
use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use stillwell_config::Secret;
use subtle::ConstantTimeEq;
use tokio::sync::watch;

use crate::api::error;

/// The kind of socket that a caller came by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Way {
    /// A Unix socket, whose permissions have let it in.
    Socket,
    /// Open to every user and every browser on this machine.
    Loopback,
    Network,
}

#[derive(Clone, Debug)]
pub(crate) struct Caller {
    pub(crate) way: Way,
    /// What its commands are logged with.
    pub(crate) name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Denial {
    OtherOrigin,
    OtherHost,
    TokenNeeded,
    WrongToken,
    NoTokenIsSet,
}

pub(crate) async fn guard(
    State(token): State<watch::Receiver<Option<Secret>>>,
    Extension(caller): Extension<Caller>,
    request: Request,
    next: Next,
) -> Response {
    let verdict = judge(&request, caller.way, token.borrow().as_ref());
    let mut response = match verdict {
        Ok(()) => next.run(request).await,
        Err(denial) => denial.response(),
    };
    for (name, value) in [
        ("cache-control", "no-store"),
        ("cross-origin-resource-policy", "same-origin"),
        ("x-content-type-options", "nosniff"),
        ("x-frame-options", "DENY"),
    ] {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

pub(crate) fn judge(request: &Request, way: Way, token: Option<&Secret>) -> Result<(), Denial> {
    let (headers, path) = (request.headers(), request.uri().path());
    let is_read = matches!(*request.method(), Method::GET | Method::HEAD);
    if is_read && matches!(path, "/healthz" | "/readyz") {
        return Ok(());
    }
    // Another site may link to the dashboard, whose files hold no data.
    let is_page = is_read && !path.starts_with("/api/") && path != "/metrics";
    if !is_page && is_from_another_origin(headers) {
        return Err(Denial::OtherOrigin);
    }
    match (way, token, headers.get(header::AUTHORIZATION)) {
        (Way::Socket, ..) => Ok(()),
        (_, Some(token), Some(given)) => {
            let is_right = |given: Vec<u8>| given.ct_eq(token.expose().as_bytes()).into();
            if credential(given).is_some_and(is_right) { Ok(()) } else { Err(Denial::WrongToken) }
        }
        // A scraper may know this machine by any name, and metrics say nothing of any client.
        (Way::Loopback, ..) if is_read && (path == "/metrics" || has_fixed_host(headers)) => Ok(()),
        (_, Some(_), None) => Err(Denial::TokenNeeded),
        (Way::Loopback, None, _) if is_read => Err(Denial::OtherHost),
        (_, None, _) => Err(Denial::NoTokenIsSet),
    }
}

/// Browsers send `Sec-Fetch-Site` only to loopback and over TLS, and otherwise `Origin` tells.
pub(crate) fn is_from_another_origin(headers: &HeaderMap) -> bool {
    if let Some(site) = headers.get("sec-fetch-site") {
        return site != "same-origin" && site != "none";
    }
    headers.get(header::ORIGIN).is_some_and(|origin| {
        let host = origin.to_str().ok().and_then(|origin| origin.split_once("://"));
        host.zip(headers.get(header::HOST)).is_none_or(|((_, host), own)| own != host)
    })
}

/// A page's author can point any other name at loopback, and is then of the same origin.
fn has_fixed_host(headers: &HeaderMap) -> bool {
    headers.get(header::HOST).is_none_or(|host| {
        Authority::try_from(host.as_bytes()).is_ok_and(|authority| {
            let host = authority.host().trim_matches(['[', ']']);
            host.eq_ignore_ascii_case("localhost") || host.parse::<IpAddr>().is_ok()
        })
    })
}

/// A bearer token, or the password of any user.
fn credential(authorization: &HeaderValue) -> Option<Vec<u8>> {
    let (scheme, value) = authorization.to_str().ok()?.split_once(' ')?;
    match scheme.to_ascii_lowercase().as_str() {
        "bearer" => Some(value.trim().into()),
        "basic" => {
            let mut pair = STANDARD.decode(value.trim()).ok()?;
            let colon = pair.iter().position(|&byte| byte == b':')?;
            Some(pair.split_off(colon + 1))
        }
        _ => None,
    }
}

impl Denial {
    fn response(self) -> Response {
        let message = match self {
            Self::OtherOrigin => "a page of another origin may not use the admin listener",
            Self::OtherHost => "without a token, the Host must be localhost or an IP address",
            Self::TokenNeeded => "this needs the admin token",
            Self::WrongToken => "the admin token is wrong",
            Self::NoTokenIsSet => {
                "this needs a Unix socket or a token: in [admin], add a socket's path to \
                 `address`, or set `token_file`"
            }
        };
        if !matches!(self, Self::TokenNeeded | Self::WrongToken) {
            return error(StatusCode::FORBIDDEN, message);
        }
        let mut response = error(StatusCode::UNAUTHORIZED, message);
        let challenge = HeaderValue::from_static("Basic realm=\"Stillwell\"");
        response.headers_mut().insert(header::WWW_AUTHENTICATE, challenge);
        response
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_connection_from_the_network_that_outlives_the_token_gets_only_the_probes() {
        let get = |path| Request::builder().uri(path).body(Default::default()).unwrap();
        assert_eq!(judge(&get("/metrics"), Way::Network, None), Err(Denial::NoTokenIsSet));
        assert_eq!(judge(&get("/healthz"), Way::Network, None), Ok(()));
    }
}
