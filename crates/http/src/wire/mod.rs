//! HTTP/1 messages: bytes from one peer go in, and bytes for the other come out. No socket, no clock.
//!
//! Whatever says where a message ends (Content-Length, Transfer-Encoding, chunk sizes) is never
//! copied. It is read, checked and written anew, so the next hop can't read it differently.

mod answer;
mod body;
mod chunks;
mod fields;
mod head;
mod request;
mod response;
mod syntax;
mod target;
#[cfg(test)]
mod tests;
mod text;

pub(crate) use answer::Answer;
pub(crate) use body::Body;
pub(crate) use fields::{Framing, is_stream_type};
pub(crate) use head::HeadScan;
pub(crate) use request::{Request, skip_empty_lines};
pub(crate) use response::{Arrival, Final, Response};
pub(crate) use syntax::{write_field, write_number_line};
pub(crate) use text::{Field, Text};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Version {
    Http10,
    Http11,
}

impl Version {
    fn from_minor(minor: u8) -> Self {
        if minor == 0 { Self::Http10 } else { Self::Http11 }
    }
}
