//! A head that has passed the checks, for whoever looks into it or changes it on the way.

use std::fmt::Write;
use std::iter;
use std::ops::{Deref, Range};

use http::StatusCode;
use stillwell_runtime::net::Buffer;

use super::syntax::{elements, number, split_while, write_field};
use super::target::is_valid_host;

/// A start line, fields and the empty line, each with its CR LF.
///
/// Names are compared without regard to case. Whoever edits a head vouches for what goes in: a
/// name is a token, a value has no control character but tab, and a target has no space either.
#[derive(Debug)]
pub(crate) struct Text(pub(crate) Buffer);

#[derive(Clone, Copy)]
pub(crate) struct Field<'t> {
    pub(crate) name: &'t [u8],
    /// Without the blanks around it.
    pub(crate) value: &'t [u8],
}

impl<'t> Field<'t> {
    fn of(line: &'t [u8]) -> Self {
        let (name, rest) = split_while(line, |byte| byte != b':');
        Self { name, value: rest.get(1..).unwrap_or_default().trim_ascii() }
    }

    pub(crate) fn is(&self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name.as_bytes())
    }
}

impl Text {
    pub(crate) fn method(&self) -> &[u8] {
        split_while(self, |byte| byte != b' ').0
    }

    /// A path and perhaps a query, or `*`.
    pub(crate) fn target(&self) -> &[u8] {
        &self[self.second_word()]
    }

    pub(crate) fn path(&self) -> &[u8] {
        split_while(self.target(), |byte| byte != b'?').0
    }

    /// What follows the `?`.
    pub(crate) fn query(&self) -> Option<&[u8]> {
        split_while(self.target(), |byte| byte != b'?').1.get(1..)
    }

    /// 0 for a request.
    pub(crate) fn status(&self) -> u16 {
        number::<10>(&self[self.second_word()]).map_or(0, |status| status as u16)
    }

    pub(crate) fn fields(&self) -> impl Iterator<Item = Field<'_>> {
        let mut rest = &self[self.field_lines()];
        iter::from_fn(move || {
            let line = rest.split_off(..line_length(rest))?;
            (!line.is_empty()).then(|| Field::of(line))
        })
    }

    /// One for each line. A list is not split at its commas.
    pub(crate) fn values(&self, name: &str) -> impl Iterator<Item = &[u8]> {
        self.fields().filter(move |field| field.is(name)).map(|field| field.value)
    }

    /// Of all lines together, taken as one list.
    pub(crate) fn elements(&self, name: &str) -> impl Iterator<Item = &[u8]> {
        self.values(name).flat_map(elements)
    }

    /// The first of [`Self::values`].
    pub(crate) fn value(&self, name: &str) -> Option<&[u8]> {
        self.values(name).next()
    }

    /// The new field is the last.
    pub(crate) fn add(&mut self, name: &str, value: &[u8]) {
        debug_assert!(!value.iter().any(|byte| matches!(byte, b'\r' | b'\n' | 0)));
        self.0.truncate(self.len().saturating_sub(2));
        write_field(name, value, &mut self.0);
        self.0.extend_from_slice(b"\r\n");
    }

    pub(crate) fn set(&mut self, name: &str, value: &[u8]) {
        self.remove(name);
        self.add(name, value);
    }

    pub(crate) fn remove(&mut self, name: &str) {
        self.retain(|field| !field.is(name));
    }

    pub(crate) fn retain(&mut self, mut keep: impl FnMut(Field<'_>) -> bool) {
        let Range { start: mut read, end } = self.field_lines();
        let mut kept = read;
        while read < end {
            let line = read..read + line_length(&self[read..end]);
            read = line.end;
            if keep(Field::of(&self[line.clone()])) {
                self.0.copy_within(line.clone(), kept);
                kept += line.len();
            }
        }
        self.0.truncate(kept);
        self.0.extend_from_slice(b"\r\n");
    }

    pub(crate) fn set_target(&mut self, target: &[u8]) {
        let old = self.second_word();
        let mut text = Buffer::from(&self[..old.start]);
        text.extend_from_slice(target);
        text.extend_from_slice(&self[old.end..]);
        self.0 = text;
    }

    /// One that has no body by its status keeps that, since its framing rests on it.
    pub(crate) fn set_status(&mut self, status: u16) {
        if matches!(self.status(), ..200 | 204 | 304) {
            return;
        }
        let reason = StatusCode::from_u16(status).ok().and_then(|it| it.canonical_reason());
        let mut text = Buffer::from(&self[..self.second_word().start]);
        // A buffer takes any text.
        let _ = write!(text, "{status} {}\r\n", reason.unwrap_or_default());
        text.extend_from_slice(&self[line_length(self)..]);
        self.0 = text;
    }

    /// The query stays.
    pub(crate) fn set_path(&mut self, path: &[u8]) {
        if path != self.path() {
            self.set_target(&[path, &self.target()[self.path().len()..]].concat());
        }
    }

    pub(crate) fn has_valid_host(&self) -> bool {
        self.value("host").is_some_and(is_valid_host)
    }

    fn second_word(&self) -> Range<usize> {
        let start = (self.method().len() + 1).min(self.len());
        start..start + split_while(&self[start..], |byte| byte != b' ').0.len()
    }

    fn field_lines(&self) -> Range<usize> {
        let start = line_length(self);
        start..self.len().saturating_sub(2).max(start)
    }
}

/// With the line's ending.
fn line_length(text: &[u8]) -> usize {
    text.iter().position(|&byte| byte == b'\n').map_or(text.len(), |end| end + 1)
}

impl Clone for Text {
    fn clone(&self) -> Self {
        Self(Buffer::from(&**self))
    }
}

impl Deref for Text {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(head: &str) -> Text {
        Text(Buffer::from(head.as_bytes()))
    }

    #[test]
    fn a_head_is_read_by_its_parts() {
        let head = text("GET /a?b?c HTTP/1.1\r\nHost: x:1\r\nA:\r\na: \t1, 2 \r\n\r\n");
        assert_eq!((head.method(), head.path()), (&b"GET"[..], &b"/a"[..]));
        assert_eq!((head.query(), head.value("HOST")), (Some(&b"b?c"[..]), Some(&b"x:1"[..])));
        assert_eq!(head.values("a").collect::<Vec<_>>(), [&b""[..], b"1, 2"]);
        assert_eq!(text("HTTP/1.1 204 \r\n\r\n").status(), 204);
    }

    #[test]
    fn edits_leave_the_rest_as_it_was() {
        let mut head = text("GET / HTTP/1.1\r\nA: 1\r\nB:2\r\na: 3\r\nC: 4\r\n\r\n");
        head.set("A", b"5");
        head.remove("c");
        head.set_target(b"/x?y");
        assert_eq!(&*head, b"GET /x?y HTTP/1.1\r\nB:2\r\nA: 5\r\n\r\n");
    }
}
