//! Messages that Stillwell writes as a client.

use stillwell_runtime::net::Buffer;

use super::tag::client;
use super::{
    CANCEL_REQUEST, CancelKey, PEER_CANCEL_REQUEST, SSL_REQUEST, Version, message, packet,
    put_text, put_u32,
};

pub(crate) const NO_TYPES: &[u8] = &[0, 0];
pub(crate) const TERMINATE: &[u8] = &[client::TERMINATE, 0, 0, 0, 4];

pub(crate) fn ssl_request(out: &mut Buffer) {
    packet(out, |out| put_u32(out, SSL_REQUEST));
}

pub(crate) fn startup<'a>(
    out: &mut Buffer,
    version: Version,
    parameters: impl Iterator<Item = (&'a [u8], &'a [u8])>,
) {
    packet(out, |out| {
        put_u32(out, version.0);
        parameters.flat_map(<[_; 2]>::from).for_each(|text| put_text(out, text));
        out.push(0);
    });
}

pub(crate) fn cancel_request(out: &mut Buffer, key: &CancelKey) {
    packet(out, |out| {
        put_u32(out, CANCEL_REQUEST);
        key.write(out);
    });
}

pub(crate) fn peer_cancel_request(out: &mut Buffer, key: &CancelKey) {
    packet(out, |out| {
        put_u32(out, PEER_CANCEL_REQUEST);
        key.write(out);
    });
}

pub(crate) fn password(out: &mut Buffer, password: &[u8]) {
    message(out, client::PASSWORD, |out| put_text(out, password));
}

pub(crate) fn sasl_initial_response(out: &mut Buffer, mechanism: &[u8], data: &[u8]) {
    message(out, client::PASSWORD, |out| {
        put_text(out, mechanism);
        put_value(out, data);
    });
}

pub(crate) fn sasl_response(out: &mut Buffer, data: &[u8]) {
    message(out, client::PASSWORD, |out| out.extend_from_slice(data));
}

pub(crate) fn query(out: &mut Buffer, sql: impl AsRef<[u8]>) {
    message(out, client::QUERY, |out| put_text(out, sql.as_ref()));
}

/// `types` is a count and that many type ids.
pub(crate) fn parse(out: &mut Buffer, name: &[u8], sql: &[u8], types: &[u8]) {
    message(out, client::PARSE, |out| {
        put_text(out, name);
        put_text(out, sql);
        out.extend_from_slice(if types.is_empty() { NO_TYPES } else { types });
    });
}

/// Binds a statement without parameters to a portal of the same name.
pub(crate) fn bind_for_binary_rows(out: &mut Buffer, name: &[u8]) {
    message(out, client::BIND, |out| {
        put_text(out, name);
        put_text(out, name);
        out.extend_from_slice([0u16, 0, 1, 1].map(u16::to_be_bytes).as_flattened());
    });
}

#[inline]
pub(crate) fn describe(out: &mut Buffer, object: u8, name: &[u8]) {
    message(out, client::DESCRIBE, |out| {
        out.push(object);
        put_text(out, name);
    });
}

pub(crate) fn execute(out: &mut Buffer, portal: &[u8]) {
    message(out, client::EXECUTE, |out| {
        put_text(out, portal);
        put_u32(out, 0);
    });
}

/// Parse, Bind and Execute of the unnamed statement, with `values` as its parameters in text.
pub(crate) fn run(out: &mut Buffer, sql: &str, values: &[&[u8]]) {
    const UNNAMED: &[u8] = b"";
    const NONE: &[u8] = &0u16.to_be_bytes();
    parse(out, UNNAMED, sql.as_bytes(), NO_TYPES);
    message(out, client::BIND, |out| {
        put_text(out, UNNAMED);
        put_text(out, UNNAMED);
        out.extend_from_slice(NONE);
        out.extend_from_slice(&(values.len() as u16).to_be_bytes());
        values.iter().for_each(|value| put_value(out, value));
        out.extend_from_slice(NONE);
    });
    execute(out, UNNAMED);
}

pub(crate) fn close(out: &mut Buffer, object: u8, name: &[u8]) {
    message(out, client::CLOSE, |out| {
        out.push(object);
        put_text(out, name);
    });
}

pub(crate) fn sync(out: &mut Buffer) {
    message(out, client::SYNC, |_| ());
}

pub(crate) fn flush(out: &mut Buffer) {
    message(out, client::FLUSH, |_| ());
}

pub(crate) fn copy_fail(out: &mut Buffer, cause: &str) {
    message(out, client::COPY_FAIL, |out| put_text(out, cause.as_bytes()));
}

fn put_value(out: &mut Buffer, value: &[u8]) {
    put_u32(out, value.len() as u32);
    out.extend_from_slice(value);
}
