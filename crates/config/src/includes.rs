//! The bounds on what one file may bring in from others, in any format.
//!
//! Depth alone is no bound: ten small files that each name the next ten times are billions of lines.

use std::path::Path;

use crate::text::{MAX_SIZE, Text, TextError};

/// As PostgreSQL, PgBouncer and pgpool-II limit it.
const MAX_DEPTH: usize = 10;
const MAX_COUNT: usize = 10_000;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Excess {
    #[error("includes are nested more than {MAX_DEPTH} deep; does a file include itself?")]
    Depth,
    #[error("there are more than {MAX_COUNT} includes")]
    Count,
    #[error("the included files have more than {} MiB together", MAX_SIZE >> 20)]
    Size,
}

/// What has been included so far. A file counts each time that it is named.
#[derive(Default)]
pub(crate) struct Includes {
    count: usize,
    size: u64,
}

impl Includes {
    /// `depth` is that of the file which names `path`, and 0 for the outermost.
    pub(crate) fn read(&mut self, path: &Path, depth: usize) -> Result<Text, TextError> {
        if depth >= MAX_DEPTH {
            return Err(Excess::Depth.into());
        }
        self.count += 1;
        self.check()?;
        let text = Text::read(path);
        self.size += match &text {
            Ok(text) => text.content.len() as u64,
            Err(TextError::TooLarge) => MAX_SIZE + 1,
            Err(_) => 0,
        };
        let text = text?;
        Ok(self.check().map(|()| text)?)
    }

    fn check(&self) -> Result<(), Excess> {
        if self.count > MAX_COUNT {
            Err(Excess::Count)
        } else if self.size > MAX_SIZE {
            Err(Excess::Size)
        } else {
            Ok(())
        }
    }
}
