//! Flags, counts, durations and sizes, each within bounds that the rest of the program may rely on.

use std::num::NonZeroUsize;
use std::ops::RangeInclusive;
use std::time::Duration;

use toml::de::DeValue;

use super::catalogue::schema::{self, Schema};
use super::forms::{Form, OrOff, quote};
use super::node::{Context, Failure, Node, Problem};
use crate::Config;

/// `true` or `false`, which may be in quotes so that it can come from the environment.
pub(super) struct Flag;

impl Form for Flag {
    type Value = bool;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<bool, Failure> {
        if let DeValue::Boolean(flag) = node.value {
            return Ok(*flag);
        }
        let text = node.string("`true` or `false`", context)?;
        Ok(text.trim().parse().map_err(|_| node.problem("must be `true` or `false`"))?)
    }

    fn write(&self, value: &bool) -> Option<String> {
        Some(value.to_string())
    }

    fn schema(&self) -> Schema {
        schema::flag()
    }
}

/// A whole number, which may be in quotes so that it can come from the environment.
pub(super) struct Count(pub(super) RangeInclusive<u32>);

impl Count {
    pub(super) const POSITIVE: Self = Self(1..=Config::MAX_COUNT);
    pub(super) const FROM_ZERO: Self = Self(0..=Config::MAX_COUNT);
}

impl Form for Count {
    type Value = u32;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<u32, Failure> {
        let number = match node.value {
            DeValue::Integer(number) => {
                i128::from_str_radix(number.as_str(), number.radix()).unwrap_or(i128::MAX)
            }
            DeValue::String(_) => node
                .string("", context)?
                .trim()
                .parse()
                .map_err(|_| node.problem("is not a whole number"))?,
            _ => return Err(node.wrong_type("a whole number").into()),
        };
        let bounds = i128::from(*self.0.start())..=i128::from(*self.0.end());
        Ok(within(node, number, &bounds, i128::to_string)? as u32)
    }

    fn write(&self, value: &u32) -> Option<String> {
        Some(value.to_string())
    }

    fn schema(&self) -> Schema {
        schema::count(*self.0.start(), *self.0.end())
    }
}

/// A whole number of hundredths, such as `"20%"`.
pub(super) struct Percent(pub(super) RangeInclusive<u32>);

impl Form for Percent {
    type Value = u32;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<u32, Failure> {
        let help = "write a whole percentage such as \"20%\"";
        let text = text_with_unit(node, context, "a percentage", help)?;
        let number = text.strip_suffix('%').and_then(|number| number.trim_end().parse().ok());
        let number = number.ok_or_else(|| node.problem("is not a percentage").help(help))?;
        Ok(within(node, number, &self.0, |number| format!("{number}%"))?)
    }

    fn write(&self, value: &u32) -> Option<String> {
        Some(quote(format!("{value}%")))
    }

    fn schema(&self) -> Schema {
        schema::matching("[0-9]+ *%")
    }
}

pub(super) struct Workers;

impl Form for Workers {
    type Value = NonZeroUsize;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<NonZeroUsize, Failure> {
        let count = Count(1..=Config::MAX_WORKERS).read(node, context)?;
        Ok(NonZeroUsize::new(count as usize).unwrap_or(NonZeroUsize::MIN))
    }

    fn write(&self, value: &NonZeroUsize) -> Option<String> {
        Some(value.to_string())
    }

    fn schema(&self) -> Schema {
        schema::count(1, Config::MAX_WORKERS)
    }
}

/// A duration with its unit. The upper bound keeps `Instant + Duration` from overflowing.
pub(super) struct Time(RangeInclusive<Duration>);

impl Time {
    const MAX: Duration = Duration::from_hours(365 * 24);
    pub(super) const POSITIVE: Self = Self(Duration::from_millis(1)..=Self::MAX);
    pub(super) const BRIEF: Self = Self(Duration::from_micros(100)..=Duration::from_millis(10));
    pub(super) const FROM_ZERO: Self = Self(Duration::ZERO..=Self::MAX);

    pub(super) fn seconds(least: u64, most: u64) -> Self {
        Self(Duration::from_secs(least)..=Duration::from_secs(most))
    }

    pub(super) fn show(duration: &Duration) -> String {
        const UNITS: [(&str, u128); 7] = [
            ("d", 86_400_000_000_000),
            ("h", 3_600_000_000_000),
            ("m", 60_000_000_000),
            ("s", 1_000_000_000),
            ("ms", 1_000_000),
            ("us", 1_000),
            ("ns", 1),
        ];
        if duration.is_zero() { "0s".into() } else { in_largest_unit(duration.as_nanos(), &UNITS) }
    }
}

impl Form for Time {
    type Value = Duration;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<Duration, Failure> {
        let help = "write a duration such as \"500ms\", \"30s\", \"5m\", \"1h\" or \"7d\"";
        let text = text_with_unit(node, context, "a duration", help)?;
        // To humantime, `M` is a month. Whoever writes "5M" here means minutes.
        let duration = parse_duration(&text).filter(|_| !text.contains('M'));
        let duration = duration.ok_or_else(|| node.problem("is not a duration").help(help))?;
        Ok(within(node, duration, &self.0, Self::show)?)
    }

    fn write(&self, value: &Duration) -> Option<String> {
        Some(quote(Self::show(value)))
    }

    fn schema(&self) -> Schema {
        const UNIT: &str = "[nuµm]s(ec)?|nanos|millis|s(ec(ond)?s?)?|m(in(ute)?s?)?|[hH]|h(ou)?rs?|\
                            d(ays?)?|w((ee)?ks?)?|months?|y((ea)?rs?)?";
        schema::matching(&format!("([0-9][0-9. ]*({UNIT}) *)+"))
    }
}

/// Such as `1h 30m`. humantime gets one term at a time, since its own sum panics on some overflows.
pub fn parse_duration(mut text: &str) -> Option<Duration> {
    let mut sum = Duration::ZERO;
    loop {
        let unit = text.find(char::is_alphabetic)?;
        let next = text[unit..].find(|it: char| it.is_ascii_digit());
        let term;
        (term, text) = text.split_at(next.map_or(text.len(), |next| unit + next));
        sum = sum.checked_add(humantime::parse_duration(term).ok()?)?;
        if text.is_empty() {
            return Some(sum);
        }
    }
}

/// A timeout that may be `"off"`, which is the longest that there is.
pub(super) struct Patience;

impl Form for Patience {
    type Value = Duration;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<Duration, Failure> {
        Ok(OrOff(Time::POSITIVE).read(node, context)?.unwrap_or(Time::MAX))
    }

    fn write(&self, value: &Duration) -> Option<String> {
        OrOff(Time::POSITIVE).write(&Some(*value).filter(|it| *it < Time::MAX))
    }

    fn schema(&self) -> Schema {
        OrOff(Time::POSITIVE).schema()
    }
}

/// A number of bytes with its unit.
pub(super) struct Size(pub(super) RangeInclusive<usize>);

impl Size {
    /// A budget of memory. The upper bound keeps sums from overflowing.
    pub(super) const MEMORY: Self = Self(1 << 10..=usize::MAX / 4 + 1);
    const UNITS: [(&str, u128); 4] =
        [("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10), ("B", 1)];

    fn parse(text: &str) -> Option<usize> {
        Self::UNITS.iter().find_map(|(unit, bytes)| {
            let number: u64 = text.strip_suffix(unit)?.trim_end().parse().ok()?;
            Some(usize::try_from(u128::from(number) * bytes).unwrap_or(usize::MAX))
        })
    }

    pub(super) fn show(size: &usize) -> String {
        if *size == 0 { "0B".into() } else { in_largest_unit(*size as u128, &Self::UNITS) }
    }
}

impl Form for Size {
    type Value = usize;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<usize, Failure> {
        let help = "write a size such as \"512B\", \"64KiB\" or \"1MiB\"";
        let text = text_with_unit(node, context, "a size", help)?;
        let size = Self::parse(&text).ok_or_else(|| node.problem("is not a size").help(help))?;
        Ok(within(node, size, &self.0, Self::show)?)
    }

    fn write(&self, value: &usize) -> Option<String> {
        Some(quote(Self::show(value)))
    }

    fn schema(&self) -> Schema {
        schema::matching("[0-9]+ *([KMG]i)?B")
    }
}

/// Refuses a bare number, quoted or not: other proxies disagree on what unit it would have.
fn text_with_unit(
    node: &Node<'_>,
    context: &Context<'_>,
    expected: &str,
    help: &str,
) -> Result<String, Problem> {
    let no_unit = || node.problem("needs a unit").help(help);
    if matches!(node.value, DeValue::Integer(_) | DeValue::Float(_)) {
        return Err(no_unit());
    }
    let text = node.string(expected, context)?.trim().to_owned();
    if text.parse::<f64>().is_ok_and(f64::is_finite) { Err(no_unit()) } else { Ok(text) }
}

fn within<T: PartialOrd>(
    node: &Node<'_>,
    value: T,
    bounds: &RangeInclusive<T>,
    show: fn(&T) -> String,
) -> Result<T, Problem> {
    if value < *bounds.start() {
        Err(node.problem(format!("must be at least {}", show(bounds.start()))))
    } else if value > *bounds.end() {
        Err(node.problem(format!("must be at most {}", show(bounds.end()))))
    } else {
        Ok(value)
    }
}

/// `units` go from the largest down to 1.
fn in_largest_unit(amount: u128, units: &[(&str, u128)]) -> String {
    let (unit, size) =
        units.iter().find(|(_, size)| amount.is_multiple_of(*size)).unwrap_or(&("", 1));
    format!("{}{unit}", amount / size)
}
