//! What requests and responses share: finding a head, and copying its fields in one pass.

use httparse::Header;
use stillwell_runtime::net::Buffer;

use super::fields::{Facts, Name};
use crate::failure::Failure;

pub(super) const MAX_FIELDS: usize = 256;
/// Up to this size, a bad line gets its verdict as soon as it ends.
const EAGER_SIZE: usize = 8 * 1024;

/// Spares the parser a head that arrives in pieces: it runs again only when a line has ended, and
/// for a large head only when that has ended or doubled.
#[derive(Debug, Default)]
pub(crate) struct HeadScan {
    seen: usize,
}

impl HeadScan {
    /// Whether `input`, which has only grown since the last call, may now give a verdict.
    #[inline]
    pub(crate) fn is_worth_parsing(&mut self, input: &[u8], limit: usize) -> bool {
        let seen = std::mem::replace(&mut self.seen, input.len());
        input.len() > seen && (seen == 0 || input.len() >= limit || has_news(input, seen))
    }
}

#[cold]
fn has_news(input: &[u8], seen: usize) -> bool {
    if input.len() <= EAGER_SIZE {
        return input[seen..].contains(&b'\n');
    }
    let is_end = |bytes: &[u8]| matches!(bytes, [b'\n', b'\r', b'\n'] | [_, b'\n', b'\n']);
    input.len().ilog2() > seen.ilog2() || input[seen.saturating_sub(2)..].windows(3).any(is_end)
}

/// A complete head or trailer section that httparse has accepted.
pub(super) struct Head<'b> {
    /// Up to and including the empty line.
    pub(super) bytes: &'b [u8],
    /// Each points into `bytes`.
    pub(super) fields: &'b [Header<'b>],
}

impl<'b> Head<'b> {
    /// Copies the end-to-end fields to `output`, except the unwanted, and tells what all
    /// the fields say. Only a Connection header that names other fields costs a second pass.
    #[inline]
    pub(super) fn forward_fields(
        &self,
        is_unwanted: impl Fn(Name) -> bool,
        output: &mut Buffer,
    ) -> Result<Facts<'b>, Failure> {
        let is_forwarded = |name: Name| !name.is_hop_by_hop() && !is_unwanted(name);
        let (mark, mut facts) = (output.len(), Facts::default());
        self.copy_fields(output, |name, field| {
            if name != Name::Other {
                facts.note(name, field.value)?;
            }
            Ok(is_forwarded(name))
        })?;
        if !facts.nominated.is_empty() {
            output.truncate(mark);
            self.copy_fields(output, |name, field| {
                Ok(is_forwarded(name)
                    && (name == Name::Host || !facts.nominated.contains(field.name)))
            })?;
        }
        Ok(facts)
    }

    /// Copies the lines that `keep` approves, each run of neighbours at once.
    ///
    /// httparse also takes a bare LF for the end of a line. The next hop might not, so it is refused.
    #[inline]
    pub(super) fn copy_fields(
        &self,
        output: &mut Buffer,
        mut keep: impl FnMut(Name, &Header<'b>) -> Result<bool, Failure>,
    ) -> Result<(), Failure> {
        let lines = self.bytes.strip_suffix(b"\r\n").filter(|lines| lines.ends_with(b"\r\n"));
        let lines = lines.ok_or(Failure::BadLineEnding)?;
        let mut run = None;
        for field in self.fields {
            let start = self.offset_of(field);
            if start != 0 && !lines[..start].ends_with(b"\r\n") {
                return Err(Failure::BadLineEnding);
            }
            if keep(Name::of(field.name), field)? {
                run = run.or(Some(start));
            } else if let Some(run) = run.take() {
                output.extend_from_slice(&lines[run..start]);
            }
        }
        if let Some(run) = run {
            output.extend_from_slice(&lines[run..]);
        }
        Ok(())
    }

    /// The request line or status line, with its line ending.
    #[inline]
    pub(super) fn start_line(&self) -> &'b [u8] {
        match self.fields.first() {
            Some(field) => &self.bytes[..self.offset_of(field)],
            None => self.bytes.split_inclusive(|&byte| byte == b'\n').next().unwrap_or_default(),
        }
    }

    /// The values of every field called `name`, as one list.
    pub(super) fn list(&self, name: Name) -> Buffer {
        let mut list = Buffer::new();
        for field in self
            .fields
            .iter()
            .filter(|field| Name::of(field.name) == name && !field.value.is_empty())
        {
            if !list.is_empty() {
                list.extend_from_slice(b", ");
            }
            list.extend_from_slice(field.value);
        }
        list
    }

    #[inline]
    fn offset_of(&self, field: &Header<'_>) -> usize {
        field.name.as_ptr().addr() - self.bytes.as_ptr().addr()
    }
}

impl From<httparse::Error> for Failure {
    fn from(error: httparse::Error) -> Self {
        use httparse::Error;
        match error {
            Error::HeaderName | Error::HeaderValue => Self::BadHeader,
            Error::NewLine => Self::BadLineEnding,
            Error::Status | Error::Token | Error::Version => Self::BadStartLine,
            Error::TooManyHeaders => Self::TooManyHeaders,
        }
    }
}
