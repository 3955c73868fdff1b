//! Which of its lines a sink takes.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

/// `2-3,8:10` is the second, the third and the eighth of every ten.
#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    ranges: Vec<RangeInclusive<u64>>,
    size: u64,
}

impl Sample {
    /// Whether it takes the line that has `count` others before it.
    pub fn takes(&self, count: u64) -> bool {
        self.ranges.iter().any(|range| range.contains(&(count % self.size + 1)))
    }
}

impl FromStr for Sample {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, &'static str> {
        let read = || {
            let (ranges, size) = text.split_once(':')?;
            let size = size.parse().ok()?;
            let range = |text: &str| {
                let (first, last) = text.split_once('-').unwrap_or((text, text));
                let (first, last) = (first.parse().ok()?, last.parse().ok()?);
                [1, first, last, size].is_sorted().then_some(first..=last)
            };
            Some(Self { ranges: ranges.split(',').map(range).collect::<Option<_>>()?, size })
        };
        read().ok_or("write `1:10` for the first of every ten lines, or `2-3,8:10` for more")
    }
}

impl fmt::Display for Sample {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let each = self.ranges.iter().map(|range| match (range.start(), range.end()) {
            (first, last) if first == last => first.to_string(),
            (first, last) => format!("{first}-{last}"),
        });
        write!(formatter, "{}:{}", each.collect::<Vec<_>>().join(","), self.size)
    }
}
