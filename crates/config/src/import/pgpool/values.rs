//! The kinds of value that settings take.

use crate::suggest;

/// The largest that pgpool-II takes for most settings.
pub(super) const LARGEST: u32 = i32::MAX as u32;

const TIMES: [(&str, f64); 6] =
    [("us", 1e-3), ("ms", 1.), ("s", 1e3), ("min", 6e4), ("h", 3.6e6), ("d", 8.64e7)];
const SIZES: [(&str, f64); 5] = [
    ("B", 1.),
    ("kB", 1024.),
    ("MB", 1_048_576.),
    ("GB", 1_073_741_824.),
    ("TB", 1_099_511_627_776.),
];

#[derive(Clone, Copy)]
pub(super) enum Form {
    Text,
    Flag,
    /// As pgpool-II reads every flag: whatever is not off is on.
    LooseFlag,
    /// From the first to the second.
    Count(u32, u32),
    /// A time, whose unit is this unless it says another.
    Seconds,
    Milliseconds,
    Bytes,
    Fraction,
    Choice(&'static [&'static str]),
}

#[derive(Clone, PartialEq)]
pub(super) enum Parsed {
    /// A choice is in lower case.
    Text(String),
    Flag(bool),
    /// Finite and not negative. A time is in milliseconds.
    Number(f64),
}

impl Form {
    /// The error continues a sentence that begins with the setting's name.
    pub(super) fn parse(self, text: &str) -> Result<Parsed, String> {
        let word = text.trim();
        let time = |unit| {
            let time = with_unit(word, &TIMES, unit).map(|time| (time / unit).round_ties_even());
            let fault = "must be a number, perhaps followed by `ms`, `s`, `min`, `h` or `d`";
            time.map(|time| Parsed::Number(time * unit)).ok_or(fault.to_owned())
        };
        match self {
            Self::Text => Ok(Parsed::Text(text.to_owned())),
            Self::Flag => flag(word).map(Parsed::Flag).ok_or("must be `on` or `off`".into()),
            Self::LooseFlag => Ok(Parsed::Flag(!is_off(word))),
            Self::Count(least, most) => (with_unit(word, &[], 1.).map(f64::round_ties_even))
                .filter(|number| (f64::from(least)..=f64::from(most)).contains(number))
                .map(Parsed::Number)
                .ok_or(format!("must be a whole number from {least} to {most}")),
            Self::Seconds => time(1e3),
            Self::Milliseconds => time(1.),
            Self::Bytes => (with_unit(word, &SIZES, 1.).map(Parsed::Number))
                .ok_or("must be a number, perhaps followed by `kB`, `MB`, `GB` or `TB`".into()),
            Self::Fraction => fraction(word)
                .map(Parsed::Number)
                .ok_or("must be a number, and not negative".into()),
            Self::Choice(choices) => (choices.iter().find(|it| it.eq_ignore_ascii_case(word)))
                .map(|choice| Parsed::Text((*choice).to_owned()))
                .ok_or_else(|| format!("must be {}", suggest::either(choices))),
        }
    }
}

/// Whether a value leaves a feature unused.
pub(super) fn is_off(text: &str) -> bool {
    text.trim().is_empty() || flag(text.trim()) == Some(false)
}

pub(super) fn fraction(text: &str) -> Option<f64> {
    text.parse().ok().filter(|number: &f64| (0.0..=1e15).contains(number))
}

/// A word may be cut short, as long as it is the start of only one.
fn flag(word: &str) -> Option<bool> {
    let word = word.to_ascii_lowercase();
    let begins = |words: [&str; 4]| words.iter().any(|it| it.starts_with(&word));
    let is_on = begins(["on", "true", "yes", "1"]);
    (is_on != begins(["off", "false", "no", "0"])).then_some(is_on)
}

/// As in C, a whole number is hexadecimal after `0x`, and else octal after `0`.
fn with_unit(text: &str, units: &[(&str, f64)], usual: f64) -> Option<f64> {
    let text = text.strip_prefix('+').unwrap_or(text);
    let (text, radix) = match text.strip_prefix("0x").or(text.strip_prefix("0X")) {
        Some(digits) => (digits, 16),
        None => (text, if text.starts_with('0') { 8 } else { 10 }),
    };
    let is_part = |it: char| it.is_digit(radix.max(10)) || radix != 16 && ".eE+-".contains(it);
    let (number, unit) = text.split_at(text.find(|it| !is_part(it)).unwrap_or(text.len()));
    let number = match number.contains(['.', 'e', 'E']) && radix != 16 {
        true => fraction(number)?,
        false => u64::from_str_radix(number, radix).ok()? as f64,
    };
    let size = match unit.trim_start() {
        "" => usual,
        unit => units.iter().find(|(name, _)| *name == unit)?.1,
    };
    Some(number * size)
}
