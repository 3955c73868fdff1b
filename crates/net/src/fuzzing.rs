//! What the fuzz targets call. Each takes any bytes, and panics if a property does not hold.

use std::net::SocketAddr;

use stillwell_config::transport::ProxyVersion;

use crate::Buffer;
use crate::proxy::{self, Ends};
pub use crate::tls::fuzzing::client_hello;

/// Where the input is cut never changes the result, and either version passes on what was read.
pub fn proxy_header(input: &[u8]) {
    let whole = proxy::parse(input);
    for end in 0..input.len().min(256) {
        let part = proxy::parse(&input[..end]);
        let is_short = !matches!(whole, Ok(Some((_, length))) if length <= end);
        assert!(part == whole || is_short && part == Ok(None));
    }
    let Ok(Some((ends, length))) = whole else { return };
    assert_eq!(proxy::parse(&input[..length]), whole);
    for version in [ProxyVersion::V1, ProxyVersion::V2] {
        let mut header = Buffer::new();
        proxy::write(version, ends, &mut header);
        let again = proxy::parse(&header).ok().flatten().expect("our own header is whole");
        assert_eq!((again.0.map(unmapped), again.1), (ends.map(unmapped), header.len()));
    }
}

fn unmapped(ends: Ends) -> [SocketAddr; 2] {
    [ends.source, ends.destination].map(|end| (end.ip().to_canonical(), end.port()).into())
}
