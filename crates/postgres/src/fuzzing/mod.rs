//! What the fuzz targets call. Each takes any bytes, and panics if a property does not hold.
//!
//! The first byte chooses a part, and the rest is an [`Input`]. Each part is in a `fuzzing` module
//! beside the code that it drives.

mod audit;
mod input;
mod peer;

pub(crate) use self::audit::{Audit, audit, split};
pub(crate) use self::input::{Cuts, Input};
pub(crate) use self::peer::{Peer, at_once};
use crate::{catalog, cluster, console, listen, login, server, session};

/// All that a client sends.
pub fn postgres_client(input: &[u8]) {
    match Input::read(input) {
        Some((b's', input)) => login::fuzzing::startup(input),
        Some((b'p', input)) => login::fuzzing::passwords(input),
        Some((b'c', input)) => console::fuzzing::dialogue(input),
        Some((_, input)) => session::fuzzing::requests(input),
        None => {}
    }
}

/// All that a server sends.
pub fn postgres_server(input: &[u8]) {
    match Input::read(input) {
        Some((b'l', input)) => login::fuzzing::server_login(input),
        Some((b'u', input)) => login::fuzzing::user_lookup(input),
        Some((b'q', input)) => server::fuzzing::connect_query(input),
        Some((b'c', input)) => catalog::fuzzing::rows(input),
        Some((b'p', input)) => session::fuzzing::probe_rows(input),
        Some((b'm', input)) => cluster::fuzzing::surveys(input),
        Some((b'n', input)) => listen::fuzzing::notifications(input),
        Some((_, input)) => session::fuzzing::replies(input),
        None => {}
    }
}

/// Both ends of SCRAM, and stored secrets.
pub fn scram(input: &[u8]) {
    match Input::read(input) {
        Some((b'a', input)) => login::fuzzing::acceptor(input),
        Some((b'p', input)) => login::fuzzing::prover(input),
        Some((_, input)) => login::fuzzing::stored_secret(input),
        None => {}
    }
}

/// The lexer, and all that reads its tokens. The first byte chooses the encoding.
pub fn sql(input: &[u8]) {
    if let Some((encoding, input)) = Input::read(input) {
        crate::sql::fuzzing::text(encoding, input);
    }
}
