//! A peer's bytes in a traffic log, for a fuzz target.

use stillwell_config::log::{Converter, Manner};

use super::line::{write_fetched, write_value};
use super::values::Value;

/// However they are shown, the line stays printable.
pub(crate) fn value(bytes: &[u8]) {
    let converters = vec![Converter::Lower, Converter::Json];
    let fancy = Manner { is_quoted: true, is_escaped: true, converters, ..Manner::default() };
    let (values, mut line) = ([Some(bytes.to_vec())], Vec::new());
    let outcomes = [
        write_value(Value::Text(bytes.into()), &Manner::default(), &mut line),
        write_value(
            Value::Captures { values: &values, count: 1, is_list: true },
            &fancy,
            &mut line,
        ),
        write_fetched(Value::Text(bytes.into()), &fancy, &mut line),
    ];
    assert!(outcomes.iter().all(Result::is_ok));
    assert!(line.iter().all(|byte| matches!(byte, b' '..=b'~')));
}
