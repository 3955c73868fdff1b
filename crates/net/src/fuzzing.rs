//! What the fuzz targets call. Each takes any bytes, and panics if a property does not hold.

use crate::proxy;

/// Where the input is cut never changes the result.
pub fn proxy_header(input: &[u8]) {
    let whole = proxy::parse(input);
    for end in 0..input.len().min(256) {
        let part = proxy::parse(&input[..end]);
        let is_short = !matches!(whole, Ok(Some((_, length))) if length <= end);
        assert!(part == whole || is_short && part == Ok(None));
    }
}
