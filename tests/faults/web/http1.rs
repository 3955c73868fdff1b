//! HTTP/1 messages, written whole and read strictly.

use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};

use super::order::{Body, Framing, pieces};

pub(super) struct Head {
    /// The words of the first line.
    pub(super) start: Vec<String>,
    fields: Vec<(String, String)>,
}

/// `head` lacks the framing and its empty line.
pub(super) fn write(head: &str, framing: Framing, body: &[u8], seed: u64) -> Vec<u8> {
    let field = match framing {
        Framing::Length => format!("content-length: {}", body.len()),
        Framing::Chunked => "transfer-encoding: chunked".to_owned(),
        Framing::Close => "connection: close".to_owned(),
    };
    let mut message = format!("{head}\r\n{field}\r\n\r\n").into_bytes();
    if framing != Framing::Chunked {
        message.extend_from_slice(body);
        return message;
    }
    for chunk in pieces(body, seed).chain([&[][..]]) {
        let size = format!("{:x}\r\n", chunk.len());
        [size.as_bytes(), chunk, b"\r\n"].iter().for_each(|part| message.extend_from_slice(part));
    }
    message
}

impl Head {
    /// `None` unless all of it comes.
    pub(super) async fn read(input: &mut (impl AsyncBufRead + Unpin)) -> Option<Self> {
        let start = line(input).await?.split(' ').map(str::to_owned).collect();
        let mut fields = Vec::new();
        while let Some((name, value)) = line(input).await?.split_once(':') {
            fields.push((name.to_lowercase(), value.trim().to_owned()));
        }
        Some(Self { start, fields })
    }

    pub(super) fn field(&self, name: &str) -> Option<&str> {
        self.fields.iter().find(|(found, _)| found == name).map(|(_, value)| value.as_str())
    }

    pub(super) fn ends_by_close(&self) -> bool {
        let framing = self.field("content-length").or(self.field("transfer-encoding"));
        framing.is_none() && self.start[0].starts_with("HTTP/")
    }

    pub(super) async fn read_body(&self, input: &mut (impl AsyncBufRead + Unpin)) -> Body {
        let mut bytes = Vec::new();
        let end = if self.ends_by_close() {
            input.read_to_end(&mut bytes).await.ok().map(drop)
        } else if self.field("transfer-encoding").is_some() {
            chunks(input, &mut bytes).await
        } else {
            let length = self.field("content-length").map_or(0, |it| it.parse().unwrap());
            exactly(input, length, &mut bytes).await
        };
        Body { bytes, looks_whole: end.is_some() }
    }
}

async fn chunks(input: &mut (impl AsyncBufRead + Unpin), bytes: &mut Vec<u8>) -> Option<()> {
    loop {
        let size = line(input).await?;
        // Whatever stands in the place of the framing is kept, to be found foreign.
        let Ok(length) = usize::from_str_radix(&size, 16) else {
            bytes.extend(size.bytes());
            return None;
        };
        exactly(input, length, bytes).await?;
        bytes.extend(line(input).await?.bytes());
        if length == 0 {
            return Some(());
        }
    }
}

async fn exactly(
    input: &mut (impl AsyncBufRead + Unpin),
    mut left: usize,
    bytes: &mut Vec<u8>,
) -> Option<()> {
    while left > 0 {
        let ready = input.fill_buf().await.ok().filter(|ready| !ready.is_empty())?;
        let count = ready.len().min(left);
        bytes.extend_from_slice(&ready[..count]);
        input.consume(count);
        left -= count;
    }
    Some(())
}

async fn line(input: &mut (impl AsyncBufRead + Unpin)) -> Option<String> {
    let mut line = Vec::new();
    input.read_until(b'\n', &mut line).await.ok()?;
    Some(String::from_utf8_lossy(line.strip_suffix(b"\r\n")?).into_owned())
}
