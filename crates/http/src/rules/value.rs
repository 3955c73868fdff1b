//! One value of a placeholder.

use std::fmt::{self, Write};
use std::ops::Deref;

use smallvec::SmallVec;

/// One that is as short as a number or an address takes no allocation.
pub(super) enum Value<'v> {
    Borrowed(&'v [u8]),
    Made(Short),
}

type Short = SmallVec<[u8; 48]>;

pub(super) type Values<'v> = SmallVec<[Value<'v>; 2]>;

impl Value<'_> {
    pub(super) const EMPTY: Self = Self::Borrowed(b"");

    pub(super) fn shown(what: impl fmt::Display) -> Self {
        struct Writer(Short);

        impl Write for Writer {
            fn write_str(&mut self, text: &str) -> fmt::Result {
                self.0.extend_from_slice(text.as_bytes());
                Ok(())
            }
        }

        let mut writer = Writer(Short::new());
        // It takes any text.
        let _ = write!(writer, "{what}");
        Self::Made(writer.0)
    }
}

impl Deref for Value<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Borrowed(bytes) => bytes,
            Self::Made(bytes) => bytes,
        }
    }
}

impl<'v> From<&'v [u8]> for Value<'v> {
    fn from(bytes: &'v [u8]) -> Self {
        Self::Borrowed(bytes)
    }
}

impl From<Vec<u8>> for Value<'_> {
    fn from(bytes: Vec<u8>) -> Self {
        Self::Made(bytes.into())
    }
}

impl FromIterator<u8> for Value<'_> {
    fn from_iter<I: IntoIterator<Item = u8>>(bytes: I) -> Self {
        Self::Made(bytes.into_iter().collect())
    }
}
