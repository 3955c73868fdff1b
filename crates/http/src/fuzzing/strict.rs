//! A second reading of RFC 9112 that shares no code with ours, and allows nothing that it leaves open.

type Fields = Vec<(String, Vec<u8>)>;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Message {
    pub(crate) start: [Vec<u8>; 3],
    /// With names in lower case.
    pub(crate) fields: Fields,
    pub(crate) content: Vec<u8>,
    pub(crate) trailers: Fields,
    /// Only the end of the input has ended it.
    pub(crate) is_unframed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Flaw {
    Cut,
    Malformed,
}

/// Takes one from the start of `rest`.
pub(crate) fn request(rest: &mut &[u8]) -> Result<Message, Flaw> {
    let mut message = request_head(rest)?;
    message.take_body(rest)?;
    Ok(message)
}

pub(crate) fn request_head(rest: &mut &[u8]) -> Result<Message, Flaw> {
    let message = head(rest)?;
    let [method, target, version] = &message.start;
    require(is_token(method) && is_version(version))?;
    require(!target.is_empty() && !target.contains(&b'\t'))?;
    Ok(message)
}

/// Takes the interim responses too, and gives the last.
pub(crate) fn response(rest: &mut &[u8], is_to_head: bool) -> Result<Message, Flaw> {
    loop {
        let mut message = response_head(rest)?;
        match &message.start[1].clone()[..] {
            b"101" | b"204" | b"304" => {}
            [b'1', ..] => continue,
            _ if is_to_head => {}
            _ if message.take_body(rest)? => {}
            _ => (message.content, message.is_unframed) = (std::mem::take(rest).to_vec(), true),
        }
        return Ok(message);
    }
}

pub(crate) fn response_head(rest: &mut &[u8]) -> Result<Message, Flaw> {
    let message = head(rest)?;
    let [version, status, _] = &message.start;
    require(is_version(version) && status.len() == 3 && status.iter().all(u8::is_ascii_digit))?;
    Ok(message)
}

impl Message {
    pub(crate) fn values(&self, name: &str) -> Vec<&[u8]> {
        self.fields.iter().filter(|field| field.0 == name).map(|field| &field.1[..]).collect()
    }

    pub(crate) fn framing(&self) -> [Vec<&[u8]>; 2] {
        ["content-length", "transfer-encoding"].map(|name| self.values(name))
    }

    /// Tells whether its fields speak of one.
    fn take_body(&mut self, rest: &mut &[u8]) -> Result<bool, Flaw> {
        match self.framing().each_ref().map(Vec::as_slice) {
            [[], []] => return Ok(false),
            [[length], []] => self.content = take(rest, number(length, 10)?)?.to_vec(),
            [[], [b"chunked"]] if self.start.iter().any(|word| word == b"HTTP/1.1") => {
                (self.content, self.trailers) = (chunks(rest)?, fields(rest)?);
            }
            _ => return Err(Flaw::Malformed),
        }
        Ok(true)
    }
}

fn head(rest: &mut &[u8]) -> Result<Message, Flaw> {
    let words: Vec<_> = line(rest)?.splitn(3, |&byte| byte == b' ').map(<[u8]>::to_vec).collect();
    let start = words.try_into().map_err(|_| Flaw::Malformed)?;
    Ok(Message { start, fields: fields(rest)?, ..Message::default() })
}

fn fields(rest: &mut &[u8]) -> Result<Fields, Flaw> {
    let mut fields = Fields::new();
    while let line @ [_, ..] = line(rest)? {
        let colon = line.iter().position(|&byte| byte == b':').ok_or(Flaw::Malformed)?;
        require(is_token(&line[..colon]))?;
        let name = String::from_utf8_lossy(&line[..colon]).to_ascii_lowercase();
        fields.push((name, line[colon + 1..].trim_ascii().to_vec()));
    }
    Ok(fields)
}

fn chunks(rest: &mut &[u8]) -> Result<Vec<u8>, Flaw> {
    let mut content = Vec::new();
    loop {
        let digits = line(rest)?.split(|&byte| byte == b';').next().unwrap_or_default();
        match number(digits, 16)? {
            0 => return Ok(content),
            size => content.extend_from_slice(take(rest, size)?),
        }
        require(take(rest, 2)? == b"\r\n")?;
    }
}

fn line<'b>(rest: &mut &'b [u8]) -> Result<&'b [u8], Flaw> {
    let end = rest.iter().position(|&byte| byte.is_ascii_control() && byte != b'\t');
    let line = take(rest, end.ok_or(Flaw::Cut)?)?;
    require(take(rest, 1)? == b"\r" && take(rest, 1)? == b"\n")?;
    Ok(line)
}

fn take<'b>(rest: &mut &'b [u8], count: usize) -> Result<&'b [u8], Flaw> {
    rest.split_off(..count).ok_or(Flaw::Cut)
}

fn number(digits: &[u8], radix: u32) -> Result<usize, Flaw> {
    require(digits.iter().all(u8::is_ascii_hexdigit))?;
    usize::from_str_radix(&String::from_utf8_lossy(digits), radix).map_err(|_| Flaw::Malformed)
}

fn is_token(word: &[u8]) -> bool {
    let is_part = |byte: &u8| byte.is_ascii_graphic() && !br#""(),/:;<=>?@[\]{}"#.contains(byte);
    !word.is_empty() && word.iter().all(is_part)
}

fn is_version(word: &[u8]) -> bool {
    word == b"HTTP/1.1" || word == b"HTTP/1.0"
}

fn require(holds: bool) -> Result<(), Flaw> {
    if holds { Ok(()) } else { Err(Flaw::Malformed) }
}
