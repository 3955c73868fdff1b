//! What the fuzz targets call. Each takes any bytes, and panics if a property does not hold.
//!
//! An input's first byte chooses the circumstances, its second where the reads end, and the rest is
//! what the peer sends. The checks that need a module's private parts are in its own `fuzzing`.

mod requests;
mod responses;
pub(crate) mod strict;

use std::env::VarError;
use std::path::Path;
use std::sync::LazyLock;

use stillwell_config::{Config, Surroundings};
use stillwell_runtime::net::Buffer;

pub use self::requests::http_request;
pub use self::responses::http_response;

/// Of a head. It is small, so that inputs reach it.
pub(crate) const LIMIT: usize = 2048;

/// Has rules, checks and cookies that between them read all that can be read of a message.
pub(crate) static CONFIG: LazyLock<Config> = LazyLock::new(|| {
    let surroundings =
        Surroundings { file: Path::new("site.toml"), variable: &|_| Err(VarError::NotPresent) };
    let config = Config::parse(include_bytes!("site.toml"), surroundings);
    config.unwrap_or_else(|problems| panic!("{problems}"))
});

/// Hands out bytes in pieces, as a socket would.
pub(crate) struct Feed<'b> {
    bytes: &'b [u8],
    given: usize,
    /// `None` gives all at once.
    state: Option<u8>,
}

impl<'b> Feed<'b> {
    pub(crate) fn whole(bytes: &'b [u8]) -> Self {
        Self { bytes, given: 0, state: None }
    }

    /// A `pattern` of 0 gives single bytes.
    fn split(bytes: &'b [u8], pattern: u8) -> Self {
        Self { bytes, given: 0, state: Some(pattern) }
    }

    /// `None` at the end.
    pub(crate) fn read(&mut self, input: &mut Buffer) -> Option<()> {
        self.state = self.state.map(|state| state.wrapping_mul(37));
        let most = self.state.map_or(usize::MAX, |state| usize::from(state % 23) + 1);
        let piece = self.bytes[self.given..].chunks(most).next()?;
        self.given += piece.len();
        input.extend_from_slice(piece);
        Some(())
    }

    /// How much of all the bytes has been taken, if `input` has what is left of those given.
    fn position(&self, input: &Buffer) -> usize {
        self.given - input.len()
    }
}
