//! Text files as editors save them. Every format is read through here.

use std::borrow::Cow;
use std::io;
use std::path::Path;

pub(crate) const MAX_SIZE: u64 = 64 << 20;

/// A file's text, without a byte order mark and with `\n` for every kind of line ending.
#[derive(Clone)]
pub(crate) struct Text {
    pub(crate) content: String,
    /// Bytes that were not UTF-8 became U+FFFD. That is harmless in a comment only.
    was_repaired: bool,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum TextError {
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("it is larger than {} MiB", MAX_SIZE >> 20)]
    TooLarge,
    #[error("{0}")]
    Included(#[from] crate::includes::Excess),
    #[error("it is saved as UTF-16; save it as UTF-8")]
    Utf16,
    #[error("it holds zero bytes, so it is not a text file")]
    Binary,
}

impl Text {
    pub(crate) fn read(path: &Path) -> Result<Self, TextError> {
        let bytes = crate::files::read(path, MAX_SIZE + 1)?;
        if bytes.len() as u64 > MAX_SIZE {
            return Err(TextError::TooLarge);
        }
        Self::decode(&bytes)
    }

    pub(crate) fn decode(bytes: &[u8]) -> Result<Self, TextError> {
        match bytes {
            [0xFF, 0xFE, ..]
            | [0xFE, 0xFF, ..]
            | [1..=0x7F, 0, 1..=0x7F, 0, ..]
            | [0, 1..=0x7F, 0, 1..=0x7F, ..] => {
                return Err(TextError::Utf16);
            }
            _ if bytes.contains(&0) => return Err(TextError::Binary),
            _ => {}
        }
        let text = String::from_utf8_lossy(bytes);
        Ok(Self {
            content: text.trim_start_matches('\u{FEFF}').replace("\r\n", "\n").replace('\r', "\n"),
            was_repaired: matches!(text, Cow::Owned(_)),
        })
    }

    /// Text that was made from other text, which `was_repaired` or not.
    pub(crate) fn derived(content: String, was_repaired: bool) -> Self {
        Self { content, was_repaired }
    }

    pub(crate) fn was_repaired(&self) -> bool {
        self.was_repaired
    }

    /// Whether `part` of this text may differ from what its author wrote.
    pub(crate) fn is_garbled(&self, part: &str) -> bool {
        self.was_repaired && part.contains(char::REPLACEMENT_CHARACTER)
    }
}
