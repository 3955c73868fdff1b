//! Messages that Stillwell writes as a server.

use stillwell_runtime::net::Buffer;

use super::tag::{IDLE, server};
use super::{CancelKey, Version, message, put_text, put_u32};

pub(crate) fn authentication(out: &mut Buffer, kind: u32, data: &[u8]) {
    message(out, server::AUTHENTICATION, |out| {
        put_u32(out, kind);
        out.extend_from_slice(data);
    });
}

/// Names the version that will be spoken, and lists the protocol options that are not understood.
pub(crate) fn negotiate_version(out: &mut Buffer, version: Version, options: &[Vec<u8>]) {
    message(out, server::NEGOTIATE_VERSION, |out| {
        put_u32(out, version.0);
        put_u32(out, options.len() as u32);
        options.iter().for_each(|option| put_text(out, option));
    });
}

pub(crate) fn parameter_status(out: &mut Buffer, name: &[u8], value: &[u8]) {
    message(out, server::PARAMETER_STATUS, |out| {
        put_text(out, name);
        put_text(out, value);
    });
}

pub(crate) fn backend_key_data(out: &mut Buffer, key: &CancelKey) {
    message(out, server::BACKEND_KEY_DATA, |out| key.write(out));
}

pub(crate) fn ready_and_idle(out: &mut Buffer) {
    ready(out, IDLE);
}

pub(crate) fn ready(out: &mut Buffer, status: u8) {
    message(out, server::READY, |out| out.push(status));
}

pub(crate) fn command_complete(out: &mut Buffer, tag: &str) {
    message(out, server::COMMAND_COMPLETE, |out| put_text(out, tag.as_bytes()));
}

/// A message that is only its tag.
pub(crate) fn bare(out: &mut Buffer, tag: u8) {
    message(out, tag, |_| ());
}

pub(crate) fn parameter_description(out: &mut Buffer, types: &[u8]) {
    message(out, server::PARAMETER_DESCRIPTION, |out| out.extend_from_slice(types));
}

/// Its body is the parts together.
pub(crate) fn notification(out: &mut Buffer, parts: &[&[u8]]) {
    message(out, server::NOTIFICATION, |out| {
        parts.iter().for_each(|part| out.extend_from_slice(part))
    });
}

pub(crate) fn error(out: &mut Buffer, fields: &[(u8, &str)]) {
    report(out, server::ERROR, fields);
}

pub(crate) fn notice(out: &mut Buffer, text: &str, detail: &str) {
    let fields =
        [(b'S', "NOTICE"), (b'V', "NOTICE"), (b'C', "00000"), (b'M', text), (b'D', detail)];
    report(out, server::NOTICE, &fields);
}

/// Fields with no text are left out.
fn report(out: &mut Buffer, tag: u8, fields: &[(u8, &str)]) {
    message(out, tag, |out| {
        for (kind, text) in fields.iter().filter(|(_, text)| !text.is_empty()) {
            out.push(*kind);
            put_text(out, text.as_bytes());
        }
        out.push(0);
    });
}

/// Its type is `bigint`, or else `text`.
pub(crate) struct Column<'a> {
    pub(crate) name: &'a str,
    pub(crate) is_integer: bool,
    pub(crate) is_binary: bool,
}

pub(crate) fn row_description(out: &mut Buffer, columns: &[Column<'_>]) {
    message(out, server::ROW_DESCRIPTION, |out| {
        out.extend_from_slice(&(columns.len() as u16).to_be_bytes());
        for column in columns {
            let (type_id, size): (u32, i16) = if column.is_integer { (20, 8) } else { (25, -1) };
            put_text(out, column.name.as_bytes());
            // It is no column of any table, and its type has no modifier.
            out.extend_from_slice(&[0; 6]);
            put_u32(out, type_id);
            out.extend_from_slice(&size.to_be_bytes());
            put_u32(out, u32::MAX);
            out.extend_from_slice(&u16::from(column.is_binary).to_be_bytes());
        }
    });
}

pub(crate) fn data_row(out: &mut Buffer, values: &[Option<Vec<u8>>]) {
    message(out, server::DATA_ROW, |out| {
        out.extend_from_slice(&(values.len() as u16).to_be_bytes());
        for value in values {
            put_u32(out, value.as_ref().map_or(u32::MAX, |bytes| bytes.len() as u32));
            out.extend_from_slice(value.as_deref().unwrap_or_default());
        }
    });
}
