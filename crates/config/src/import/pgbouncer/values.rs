//! The kinds of value, and the native values that they become.

use std::time::Duration;

use super::syntax::{is_blank, trim};
use crate::import::draft::{Item, Place, Value};
use crate::import::report::Fault;
use crate::{Config, suggest};

/// The longest that a key takes, which stands in where PgBouncer's 0 means for ever.
const FOR_EVER: Duration = Duration::from_hours(365 * 24);

#[derive(Clone, Copy)]
pub(super) enum Form {
    Text,
    /// As C reads one: a leading 0 is octal, and 0x hexadecimal.
    Integer,
    /// In a connection string: decimal, and negative for one that is not set.
    Decimal,
    /// May be a fraction.
    Seconds,
    /// In any case.
    Choice(&'static [&'static str]),
}

/// A value that its form has passed.
#[derive(Clone)]
pub(super) struct Given {
    /// A number is in decimal, and a choice in lower case.
    pub(super) text: String,
    /// `None` for a default.
    pub(super) place: Option<Place>,
}

impl Form {
    /// Gives the text for a [`Given`].
    pub(super) fn read(self, name: &str, text: &str) -> Result<String, Fault> {
        let (read, expected) = match self {
            Self::Text => return Ok(text.to_owned()),
            Self::Integer => (integer(text).map(|it| it.to_string()), "a whole number".to_owned()),
            Self::Decimal => (decimal(text).map(|it| it.to_string()), "a whole number".to_owned()),
            Self::Seconds => {
                let seconds = text.parse().ok().filter(|it: &f64| it.is_finite() && *it >= 0.0);
                (
                    seconds.map(|it| it.abs().to_string()),
                    "a number of seconds, without a unit".to_owned(),
                )
            }
            Self::Choice(choices) => {
                let found = choices.iter().find(|it| it.eq_ignore_ascii_case(text));
                (found.map(|it| it.to_string()), suggest::either(choices))
            }
        };
        read.ok_or_else(|| {
            with_likely_cause(Fault::new(format!("`{name}` must be {expected}")), text)
        })
    }
}

pub(super) fn with_likely_cause(fault: Fault, text: &str) -> Fault {
    const SWITCHES: [&str; 6] = ["on", "off", "true", "false", "yes", "no"];
    match text {
        _ if text.contains([';', '#']) => fault.help("a comment needs a line of its own"),
        _ if text.starts_with(['"', '\'']) => fault.help("quotes would be a part of the value"),
        _ if text.contains('$') => fault.help("PgBouncer's format has no variables"),
        _ if SWITCHES.iter().any(|it| it.eq_ignore_ascii_case(text)) => {
            fault.help("a switch is 1 or 0")
        }
        _ => fault,
    }
}

/// Whether its author may have taken the end of `text` for a comment.
pub(super) fn seems_commented(text: &str) -> bool {
    text.split(is_blank).any(|word| word.starts_with([';', '#']))
}

fn integer(text: &str) -> Option<i64> {
    let digits = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (digits, radix) = match digits.strip_prefix("0x").or(digits.strip_prefix("0X")) {
        Some(digits) => (digits, 16),
        None => (digits, if digits.starts_with('0') { 8 } else { 10 }),
    };
    let size =
        i64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with(['-', '+']))?;
    Some(if text.starts_with('-') { -size } else { size })
}

/// Whatever follows the digits is dropped.
fn decimal(text: &str) -> Option<i64> {
    let mut rest = text.char_indices().skip(usize::from(text.starts_with(['-', '+'])));
    text[..rest.find(|(_, it)| !it.is_ascii_digit()).map_or(text.len(), |(at, _)| at)].parse().ok()
}

impl Given {
    pub(super) fn number(&self) -> i64 {
        self.text.parse().unwrap_or(0)
    }

    pub(super) fn is_on(&self) -> bool {
        self.number() != 0
    }

    pub(super) fn count(&self) -> u32 {
        self.number().clamp(0, Config::MAX_COUNT.into()) as u32
    }

    /// `None` for 0.
    pub(super) fn duration(&self) -> Option<Duration> {
        let seconds = self.text.parse().ok().filter(|seconds: &f64| *seconds > 0.0)?;
        Some(Duration::from_millis((seconds * 1000.0).round().max(1.0) as u64).min(FOR_EVER))
    }

    /// Of a list with commas.
    pub(super) fn members(&self) -> impl Iterator<Item = &str> {
        self.text.split(',').map(trim).filter(|member| !member.is_empty())
    }

    /// Of a list of names, which blanks separate as commas do.
    pub(super) fn words(&self) -> impl Iterator<Item = &str> {
        self.text.split(|it| it == ',' || is_blank(it)).filter(|word| !word.is_empty())
    }

    /// A native value whose problems are reported at this one's line.
    pub(super) fn item(&self, value: impl Into<Value>) -> Item {
        Item { value: value.into(), place: self.place.clone() }
    }
}

/// `None` leaves the key out.
pub(super) type Convert = fn(&Given) -> Option<Value>;

pub(super) const TEXT: Convert = |it| (!it.text.is_empty()).then(|| (&it.text).into());
pub(super) const FLAG: Convert = |it| Some(it.is_on().into());
pub(super) const COUNT: Convert = |it| (it.number() >= 0).then(|| it.count().into());
/// 0 is none.
pub(super) const LIMIT: Convert = |it| (it.number() > 0).then(|| it.count().into());
/// 0 is as many as are wanted.
pub(super) const POOL_SIZE: Convert = |it| match it.number() {
    0 => Some(Config::MAX_COUNT.into()),
    _ => LIMIT(it),
};
pub(super) const NAMES: Convert = |it| {
    let names: Vec<_> = it.words().collect();
    (!names.is_empty()).then(|| names.into())
};
pub(super) const TIME_OR_OFF: Convert = |it| Some(it.duration().into());
pub(super) const TIME_OR_FOR_EVER: Convert = |it| Some(it.duration().unwrap_or(FOR_EVER).into());
pub(super) const TIME_IF_ANY: Convert = |it| it.duration().map(Into::into);
/// With 0, a connection is used once.
pub(super) const LIFETIME: Convert =
    |it| Some(it.duration().unwrap_or(Duration::from_millis(1)).into());
