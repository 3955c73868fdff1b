//! One connection of the driver, which knows just enough to tell where an answer ends.

use std::io::{ErrorKind, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

pub(super) const PATIENCE: Duration = Duration::from_secs(60);
pub(super) const GET: &[u8] =
    b"GET / HTTP/1.1\r\nHost: localhost\r\nUser-Agent: bench\r\nAccept: */*\r\n\r\n";

/// 1 MiB of rows for a `COPY FROM STDIN`, in messages of 8 KiB.
static ROWS: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let rows = format!("{:x<127}\n", "").repeat(64);
    [message(b'd', rows.as_bytes()).repeat(128), message(b'c', b"")].concat()
});

pub(super) struct Client {
    pub(super) stream: TcpStream,
    is_http: bool,
    /// What has come of a response, or of a message.
    partial: Vec<u8>,
}

impl Client {
    /// Speaks PostgreSQL's protocol if there is a `user`, who must be trusted, and else HTTP.
    pub(super) fn connect(port: u16, user: Option<&str>, buffer: &mut [u8]) -> Result<Self> {
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        let mut client = Self { stream, is_http: user.is_none(), partial: Vec::new() };
        if let Some(user) = user {
            let startup = format!("\0\x03\0\0user\0{user}\0database\0bench\0\0");
            client.exchange(&message(0, startup.as_bytes())[1..], buffer)?;
        }
        Ok(client)
    }

    pub(super) fn exchange(&mut self, request: &[u8], buffer: &mut [u8]) -> Result<()> {
        self.stream.write_all(request)?;
        while !self.receive(buffer)? {}
        Ok(())
    }

    /// Reads once, and says whether the answer is now whole. One that is no success is an error.
    pub(super) fn receive(&mut self, buffer: &mut [u8]) -> Result<bool> {
        let size = match self.stream.read(buffer) {
            Err(error) if error.kind() == ErrorKind::Interrupted => return Ok(false),
            outcome => outcome.context("no answer came")?,
        };
        ensure!(size > 0, "the connection was closed");
        self.partial.extend_from_slice(&buffer[..size]);
        if self.is_http {
            return take_response(&mut self.partial);
        }
        let last = take_messages(&mut self.partial)?;
        if last == Some(b'G') {
            self.stream.write_all(&ROWS)?;
        }
        Ok(last == Some(b'Z'))
    }
}

pub(super) fn query(sql: &str) -> Vec<u8> {
    message(b'Q', format!("{sql}\0").as_bytes())
}

fn message(tag: u8, body: &[u8]) -> Vec<u8> {
    [&[tag][..], &(body.len() as u32 + 4).to_be_bytes(), body].concat()
}

fn take_response(bytes: &mut Vec<u8>) -> Result<bool> {
    let Some((head, body)) = str::from_utf8(bytes)?.split_once("\r\n\r\n") else {
        return Ok(false);
    };
    ensure!(head.starts_with("HTTP/1.1 200"), "the answer was {head}");
    let mut fields = head.lines().filter_map(|line| line.split_once(": "));
    let length = fields.find(|(name, _)| name.eq_ignore_ascii_case("content-length"));
    let is_whole = body.len() >= length.context("a response has no length")?.1.parse()?;
    if is_whole {
        bytes.clear();
    }
    Ok(is_whole)
}

/// Removes the messages that are whole, and gives the tag of the last.
fn take_messages(bytes: &mut Vec<u8>) -> Result<Option<u8>> {
    let (mut start, mut last) = (0, None);
    while let Some(&[tag, a, b, c, d]) = bytes[start..].first_chunk() {
        let end = start + 1 + u32::from_be_bytes([a, b, c, d]) as usize;
        let Some(body) = bytes.get(start + 5..end) else { break };
        if tag == b'E' {
            bail!("the answer was {}", String::from_utf8_lossy(body).replace('\0', " "));
        }
        (start, last) = (end, Some(tag));
    }
    bytes.drain(..start);
    Ok(last)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_is_whole_only_with_its_last_byte() {
        let response = b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nxx";
        let result = [message(b'D', b"Z\0\0\0\x05I"), message(b'Z', b"I")].concat();
        let mut partial = Vec::new();
        for (index, &byte) in response.iter().enumerate() {
            partial.push(byte);
            assert_eq!(take_response(&mut partial).unwrap(), index + 1 == response.len());
        }
        for (index, &byte) in result.iter().enumerate() {
            partial.push(byte);
            let is_whole = take_messages(&mut partial).unwrap() == Some(b'Z');
            assert_eq!(is_whole, index + 1 == result.len());
        }
        assert!(partial.is_empty());
    }

    #[test]
    fn a_refusal_is_an_error() {
        let mut response = b"HTTP/1.1 502 Bad Gateway\r\nContent-Length: 0\r\n\r\n".to_vec();
        assert!(take_response(&mut response).is_err());
        assert!(take_messages(&mut message(b'E', b"Mno\0\0")).is_err());
    }
}
