//! The settings that decide where a token ends.

use super::lexer::Lexer;
use super::token::{Escapes, Kind, Token};
use crate::settings::Reports;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Dialect {
    /// `standard_conforming_strings` is off.
    pub(super) backslash_escapes: bool,
    pub(super) encoding: Encoding,
    /// The server may have changed those two, and not yet have said so.
    pub(super) is_stale: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) enum Encoding {
    /// On both sides, so names have the same bytes here as in the catalog.
    #[default]
    Utf8,
    /// Any other in which a byte that looks like ASCII is ASCII.
    Transparent,
    /// A byte beyond ASCII takes the next one with it, which may look like a backslash.
    Paired,
    /// The same, but for the katakana that have one byte.
    ShiftJis,
    /// And this one has two pairs that the server turns into `\` and `~`.
    ShiftJis2004,
}

impl Dialect {
    pub(crate) fn of(reports: &Reports) -> Self {
        let encoding = match reports.get(b"client_encoding").unwrap_or_default() {
            b"UTF8" | b"UNICODE" if reports.get(b"server_encoding") == Some(b"UTF8") => {
                Encoding::Utf8
            }
            b"SJIS" => Encoding::ShiftJis,
            b"SHIFT_JIS_2004" => Encoding::ShiftJis2004,
            b"BIG5" | b"GBK" | b"GB18030" | b"UHC" | b"JOHAB" => Encoding::Paired,
            _ => Encoding::Transparent,
        };
        let backslash_escapes = reports.get(b"standard_conforming_strings") == Some(b"off");
        Self { backslash_escapes, encoding, is_stale: false }
    }

    /// Of a function's source, which is in the server's encoding.
    pub(super) fn of_source(backslash_escapes: bool) -> Self {
        Self { backslash_escapes, encoding: Encoding::Transparent, is_stale: false }
    }

    #[inline]
    pub(crate) fn stale_if(self, is_stale: bool) -> Self {
        Self { is_stale, ..self }
    }

    /// How many bytes to pass at `byte`, so as not to land on the second half of a pair.
    #[inline]
    pub(super) fn stride(self, byte: u8) -> usize {
        match (self.encoding, byte) {
            (Encoding::ShiftJis | Encoding::ShiftJis2004, 0xa1..=0xdf) => 1,
            (_, 0x80..) if self.has_pairs() => 2,
            _ => 1,
        }
    }

    pub(super) fn has_pairs(self) -> bool {
        matches!(self.encoding, Encoding::Paired | Encoding::ShiftJis | Encoding::ShiftJis2004)
    }

    fn has_character(self, mut text: &[u8], character: &[u8]) -> bool {
        while let Some(&first) = text.first()
            && !text.starts_with(character)
        {
            text = text.get(self.stride(first)..).unwrap_or_default();
        }
        !text.is_empty()
    }
}

impl Lexer<'_> {
    /// Whether the server may end the last `token` elsewhere, and so find statements that we don't.
    #[inline]
    pub(super) fn may_misread(&self, token: Token<'_>) -> bool {
        let dialect = self.dialect();
        if dialect.encoding == Encoding::Utf8 && !dialect.is_stale {
            return false;
        }
        let (before, text) = self.split_at(token);
        let has = |character: &[u8]| {
            dialect.encoding == Encoding::ShiftJis2004 && dialect.has_character(text, character)
        };
        match token.kind {
            Kind::String(_) | Kind::Quoted(Escapes::Unicode(_)) => {
                dialect.is_stale && text.contains(&b'\\') || has(b"\x81\x5f")
            }
            Kind::WideWord => has(b"\x81\xb0"),
            // A character may have two codes, and tags are compared after their conversion.
            Kind::Dollar => {
                before.rsplit(|&byte| byte == b'$').nth(1).is_some_and(|tag| !tag.is_ascii())
            }
            _ => false,
        }
    }
}
