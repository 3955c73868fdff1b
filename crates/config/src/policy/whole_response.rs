//! A response that is configured with its status line and headers.

use std::path::PathBuf;
use std::sync::Arc;

use super::is_token;

/// They frame the message or belong to one connection, so the proxy writes them.
const IGNORED: [&str; 4] = ["connection", "content-length", "keep-alive", "transfer-encoding"];

#[derive(Clone, Debug, PartialEq)]
pub struct WholeResponse {
    /// `None` if the configuration itself has the text.
    pub path: Option<PathBuf>,
    /// As it was given. If it is empty, the connection is closed without an answer.
    pub text: Arc<[u8]>,
    pub status: u16,
    /// The status line and the headers, each with CR LF, and no empty line.
    pub head: Arc<[u8]>,
    body_start: usize,
}

impl WholeResponse {
    /// The error continues a sentence about the text.
    pub(crate) fn parse(path: Option<PathBuf>, text: &[u8]) -> Result<Self, &'static str> {
        let (mut head, mut status, mut body_start) = (Vec::new(), 0, 0);
        for line in text.split_inclusive(|&byte| byte == b'\n') {
            body_start += line.len();
            let line = line.trim_ascii_end();
            if line.iter().any(|&byte| byte.is_ascii_control() && byte != b'\t') {
                return Err("has a control character in its head");
            } else if head.is_empty() {
                let reason;
                (status, reason) = status_line(line).ok_or("does not begin with a status line")?;
                head = [format!("HTTP/1.1 {status} ").as_bytes(), reason, b"\r\n"].concat();
            } else if line.is_empty() {
                break;
            } else {
                let name = field_name(line).ok_or("has a line in its head that is no header")?;
                if !IGNORED.iter().any(|it| it.eq_ignore_ascii_case(name)) {
                    head.extend([line, b"\r\n"].concat());
                }
            }
        }
        if matches!(status, 204 | 304) {
            body_start = text.len();
        }
        Ok(Self { path, text: text.into(), status, head: head.into(), body_start })
    }

    pub fn body(&self) -> &[u8] {
        &self.text[self.body_start..]
    }
}

fn status_line(line: &[u8]) -> Option<(u16, &[u8])> {
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    let rest = line.strip_prefix(b"HTTP/1.")?.get(1..)?.strip_prefix(b" ")?.trim_ascii_start();
    let (digits, reason) = rest.split_at_checked(3)?;
    let status = str::from_utf8(digits).ok()?.parse().ok().filter(|it| (200..600).contains(it))?;
    matches!(reason, [] | [b' ', ..]).then(|| (status, reason.trim_ascii_start()))
}

fn field_name(line: &[u8]) -> Option<&str> {
    let name = &line[..line.iter().position(|&byte| byte == b':')?];
    str::from_utf8(name).ok().filter(|name| is_token(name))
}
