//! The first byte of each message. The two directions give the same letters different meanings.

use super::Malformed;

pub(crate) mod client {
    pub(crate) const BIND: u8 = b'B';
    pub(crate) const CLOSE: u8 = b'C';
    pub(crate) const COPY_DATA: u8 = b'd';
    pub(crate) const COPY_DONE: u8 = b'c';
    pub(crate) const COPY_FAIL: u8 = b'f';
    pub(crate) const DESCRIBE: u8 = b'D';
    pub(crate) const EXECUTE: u8 = b'E';
    pub(crate) const FLUSH: u8 = b'H';
    pub(crate) const FUNCTION_CALL: u8 = b'F';
    pub(crate) const PARSE: u8 = b'P';
    /// Also each SASL response.
    pub(crate) const PASSWORD: u8 = b'p';
    pub(crate) const QUERY: u8 = b'Q';
    pub(crate) const SYNC: u8 = b'S';
    pub(crate) const TERMINATE: u8 = b'X';
}

pub(crate) mod server {
    pub(crate) const AUTHENTICATION: u8 = b'R';
    pub(crate) const BACKEND_KEY_DATA: u8 = b'K';
    pub(crate) const BIND_COMPLETE: u8 = b'2';
    pub(crate) const CLOSE_COMPLETE: u8 = b'3';
    pub(crate) const COMMAND_COMPLETE: u8 = b'C';
    pub(crate) const COPY_DATA: u8 = b'd';
    pub(crate) const COPY_DONE: u8 = b'c';
    pub(crate) const COPY_IN: u8 = b'G';
    pub(crate) const COPY_OUT: u8 = b'H';
    pub(crate) const DATA_ROW: u8 = b'D';
    pub(crate) const EMPTY_QUERY: u8 = b'I';
    pub(crate) const ERROR: u8 = b'E';
    pub(crate) const FUNCTION_RESULT: u8 = b'V';
    pub(crate) const NEGOTIATE_VERSION: u8 = b'v';
    pub(crate) const NO_DATA: u8 = b'n';
    pub(crate) const NOTICE: u8 = b'N';
    pub(crate) const NOTIFICATION: u8 = b'A';
    pub(crate) const PARAMETER_DESCRIPTION: u8 = b't';
    pub(crate) const PARAMETER_STATUS: u8 = b'S';
    pub(crate) const PARSE_COMPLETE: u8 = b'1';
    pub(crate) const PORTAL_SUSPENDED: u8 = b's';
    pub(crate) const READY: u8 = b'Z';
    pub(crate) const ROW_DESCRIPTION: u8 = b'T';

    /// Whether it may come at any moment, and answers no request.
    #[inline]
    pub(crate) fn is_asynchronous(tag: u8) -> bool {
        matches!(tag, NOTICE | NOTIFICATION | PARAMETER_STATUS)
    }

    /// The longest body that it can have, or `None` if no server sends it after a login.
    #[inline]
    pub(crate) fn longest(tag: u8) -> Option<usize> {
        Some(match tag {
            // A server builds each in one allocation, and allows none to be larger.
            DATA_ROW | ROW_DESCRIPTION | COPY_DATA | FUNCTION_RESULT | ERROR | NOTICE => 1 << 30,
            PARAMETER_DESCRIPTION | PARAMETER_STATUS | NOTIFICATION | COPY_IN | COPY_OUT => 1 << 20,
            COMMAND_COMPLETE => 8 << 10,
            READY => 1,
            PARSE_COMPLETE | BIND_COMPLETE | CLOSE_COMPLETE | NO_DATA | PORTAL_SUSPENDED
            | EMPTY_QUERY | COPY_DONE => 0,
            _ => return None,
        })
    }
}

/// The number that opens an Authentication message.
pub(crate) mod authentication {
    pub(crate) const OK: u32 = 0;
    pub(crate) const CLEARTEXT: u32 = 3;
    pub(crate) const MD5: u32 = 5;
    pub(crate) const SASL: u32 = 10;
    pub(crate) const SASL_CONTINUE: u32 = 11;
    pub(crate) const SASL_FINAL: u32 = 12;
}

/// The first byte of a Close or a Describe.
pub(crate) mod object {
    pub(crate) const PORTAL: u8 = b'P';
    pub(crate) const STATEMENT: u8 = b'S';
}

/// The status in a ReadyForQuery outside any transaction.
pub(crate) const IDLE: u8 = b'I';
/// That in a transaction block.
pub(crate) const OPEN: u8 = b'T';
/// And that in one that has failed.
pub(crate) const FAILED: u8 = b'E';

/// From the body of a ReadyForQuery.
#[inline]
pub(crate) fn status(body: &[u8]) -> Result<u8, Malformed> {
    match *body {
        [status @ (IDLE | OPEN | FAILED)] => Ok(status),
        _ => Err(Malformed),
    }
}
