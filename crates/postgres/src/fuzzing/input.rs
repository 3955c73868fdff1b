//! A form of input in which a small change seldom breaks the framing of all that follows.

use stillwell_runtime::net::Buffer;

use crate::wire::{framed, to_client};

/// Bytes that stand for many, and how many. One makes a message stream, and the other makes it too
/// long to hold. Each does so once in a line, and a few times in an input.
const FILLERS: [(u8, usize, usize); 2] = [(0xfd, 9000, 4), (0xfc, (1 << 20) + 1, 1)];

#[derive(Clone, Copy)]
pub(crate) struct Input<'a> {
    pub(crate) options: u8,
    pub(crate) cuts: Cuts,
    pub(crate) text: &'a [u8],
}

impl<'a> Input<'a> {
    /// Also gives the first byte. The second has the options, and the third decides the cuts.
    pub(super) fn read(bytes: &'a [u8]) -> Option<(u8, Self)> {
        let (&[first, options, seed], text) = bytes.split_first_chunk()?;
        Some((first, Self { options, cuts: Cuts::new(seed), text }))
    }

    pub(crate) fn has(self, bit: u8) -> bool {
        self.options >> bit & 1 == 1
    }

    /// Lines end at `|`.
    pub(crate) fn lines(self) -> impl Iterator<Item = &'a [u8]> {
        self.text.split(|&byte| byte == b'|')
    }

    /// One for each line, which is a tag and a body. After `!` come bytes that are sent as they
    /// are, and after `=` the columns of a row, with tabs between them and a lone NUL for NULL.
    pub(crate) fn messages(self) -> Vec<Vec<u8>> {
        let mut fillers = FILLERS;
        let message = |line: &[u8]| {
            let mut line = line.to_vec();
            for (marker, length, left) in fillers.iter_mut().filter(|(.., left)| *left > 0) {
                if let Some(at) = memchr::memchr(*marker, &line) {
                    line = [&line[..at], &vec![b'x'; *length], &line[at + 1..]].concat();
                    *left -= 1;
                }
            }
            match &line[..] {
                [] => Vec::new(),
                [b'!', bytes @ ..] => bytes.to_vec(),
                [b'=', columns @ ..] => row(columns),
                [tag, body @ ..] => framed(*tag, body),
            }
        };
        self.lines().map(message).collect()
    }
}

fn row(columns: &[u8]) -> Vec<u8> {
    let value = |column: &[u8]| (column != [0]).then(|| column.to_vec());
    let mut row = Buffer::new();
    to_client::data_row(&mut row, &Vec::from_iter(columns.split(|&byte| byte == b'\t').map(value)));
    row.to_vec()
}

/// Where bytes are cut, and the other choices that are a matter of timing.
#[derive(Clone, Copy)]
pub(crate) struct Cuts {
    state: u32,
    longest: usize,
}

impl Cuts {
    pub(crate) const NONE: Self = Self { state: 0, longest: usize::MAX };

    pub(crate) fn new(seed: u8) -> Self {
        let longest = if seed % 8 == 7 { usize::MAX } else { 2 << (seed % 8) };
        Self { state: seed.into(), longest }
    }

    pub(crate) fn below(&mut self, bound: usize) -> usize {
        self.state = self.state.wrapping_mul(0x9e37_79b5).wrapping_add(1);
        (self.state >> 16) as usize % bound
    }

    /// The length of the next piece, of `left` bytes. Far from the end, pieces are large.
    pub(crate) fn piece(&mut self, left: usize) -> usize {
        match self.longest {
            usize::MAX => left,
            longest => (1 + self.below(longest) + left.saturating_sub(1024) / 4).min(left),
        }
    }
}
