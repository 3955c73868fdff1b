//! The responses that the proxy makes itself.

use std::borrow::Cow;
use std::fmt::Write;
use std::time::SystemTime;

use http::StatusCode;
use httpdate::HttpDate;
use stillwell_config::policy::{Content, WholeResponse};
use stillwell_runtime::net::Buffer;

use super::syntax::write_field;
use super::{Framing, Text, Version};
use crate::failure::Failure;

const PLAIN: &str = "text/plain";

#[derive(Debug)]
pub(crate) struct Answer<'a> {
    pub(crate) status: u16,
    phrase: &'static str,
    content_type: Option<&'a str>,
    /// It is about this one request, so no cache may give it to another.
    is_private: bool,
    /// The one that its status calls for, such as Location.
    field: Option<(&'static str, Vec<u8>)>,
    body: Cow<'a, [u8]>,
    /// Has the status line and the headers, in place of those above.
    whole: Option<&'a WholeResponse>,
}

impl<'a> Answer<'a> {
    pub(crate) fn empty(status: u16) -> Self {
        let phrase = StatusCode::from_u16(status).ok().and_then(|code| code.canonical_reason());
        let (phrase, body) = (phrase.unwrap_or_default(), Cow::default());
        Self {
            status,
            phrase,
            content_type: None,
            is_private: false,
            field: None,
            body,
            whole: None,
        }
    }

    /// `None` if the client can't be told.
    pub(crate) fn to_failure(failure: Failure) -> Option<Self> {
        let (status, phrase) = failure.status()?;
        let answer =
            Self { phrase, ..Self::plain(status, format!("{status} {phrase}\n{failure}\n")) };
        Some(if status == 503 { answer.with("Retry-After", b"1".into()) } else { answer })
    }

    /// It has no Allow header, since only the servers know which methods they take.
    pub(crate) fn to_options() -> Self {
        Self::plain(200, String::new())
    }

    /// Says no more than its status does.
    pub(crate) fn refusal(status: u16) -> Self {
        Self::plain(status, format!("{status} {}\n", Self::empty(status).phrase))
    }

    fn plain(status: u16, body: String) -> Self {
        let body = body.into_bytes().into();
        Self { content_type: Some(PLAIN), is_private: true, body, ..Self::empty(status) }
    }

    pub(crate) fn with(self, name: &'static str, value: Vec<u8>) -> Self {
        Self { field: Some((name, value)), ..self }
    }

    pub(crate) fn showing(self, content: &'a Content) -> Self {
        if let Some(whole) = content.whole() {
            // Without its challenge, nobody could log in.
            let field = self.field.filter(|_| self.status == 401);
            let body = whole.body().into();
            return Self { field, body, whole: Some(whole), ..Self::empty(whole.status) };
        }
        let has_type = !content.bytes().is_empty()
            || content.template.is_some()
            || content.content_type.is_some();
        let content_type = has_type.then(|| content.media_type());
        Self { content_type, body: content.bytes().into(), ..self }
    }

    pub(crate) fn with_body(self, body: Vec<u8>) -> Self {
        Self { body: body.into(), ..self }
    }

    /// Whether the connection is to be closed instead.
    pub(crate) fn is_silent(&self) -> bool {
        self.whole.is_some_and(|whole| whole.text.is_empty())
    }

    /// Ends the connection. The answer to a HEAD request must be written without its body.
    pub(crate) fn write(&self, with_body: bool, now: SystemTime, output: &mut Buffer) {
        self.write_after(self.head(now, None), with_body, output);
    }

    /// `head` is this answer's, perhaps with changes.
    pub(crate) fn write_after(&self, mut head: Text, with_body: bool, output: &mut Buffer) {
        output.append(&mut head.0);
        if with_body {
            output.extend_from_slice(&self.body);
        }
    }

    /// `kept` is the client's version, if its connection stays open.
    pub(crate) fn head(&self, now: SystemTime, kept: Option<Version>) -> Text {
        let Self { status, phrase, .. } = self;
        // HttpDate panics on a time before the epoch.
        let date = HttpDate::from(now.max(SystemTime::UNIX_EPOCH));
        let mut head = Buffer::new();
        match self.whole {
            Some(whole) => head.extend_from_slice(&whole.head),
            // A buffer takes any text.
            None => _ = write!(head, "HTTP/1.1 {status} {phrase}\r\nDate: {date}\r\n"),
        }
        if let Some(content_type) = self.content_type {
            write_field("Content-Type", content_type.trim().as_bytes(), &mut head);
        }
        if self.is_private {
            write_field("Cache-Control", b"no-store", &mut head);
        }
        if let Some((name, value)) = &self.field {
            write_field(name, value, &mut head);
        }
        if !matches!(status, 204 | 304) {
            Framing::Length(self.body.len() as u64).write(&mut head);
        }
        head.extend_from_slice(match kept {
            Some(Version::Http11) => b"\r\n",
            Some(Version::Http10) => b"Connection: keep-alive\r\n\r\n",
            None => b"Connection: close\r\n\r\n",
        });
        Text(head)
    }
}
