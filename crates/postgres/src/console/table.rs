//! The rows of a view, and their form on the wire.
//!
//! A view's columns are one text of names. Those of integers begin with `#`.

use std::time::{Duration, SystemTime};

use stillwell_runtime::net::Buffer;
use stillwell_runtime::operations::legible;

use crate::wire::to_client::{self, Column};

/// Columns beyond its end are NULL.
pub(super) type Row = Vec<Value>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Value {
    /// Stillwell has no such figure.
    Null,
    Integer(i64),
    Text(String),
}

macro_rules! row {
    ($($value:expr),* $(,)?) => { vec![$($crate::console::table::Value::from($value)),*] };
}
pub(super) use row;

/// Which columns a client wants in binary: none, all if there is one code, or else each by its own.
#[derive(Default)]
pub(super) struct Formats(pub(super) Vec<bool>);

impl Formats {
    fn is_binary(&self, column: usize) -> bool {
        self.0.get(if self.0.len() == 1 { 0 } else { column }) == Some(&true)
    }

    pub(super) fn describe(&self, columns: &str, out: &mut Buffer) {
        let columns: Vec<_> = (columns.split_whitespace().enumerate())
            .map(|(index, name)| {
                let (is_integer, is_binary) = (name.starts_with('#'), self.is_binary(index));
                Column { name: name.trim_start_matches('#'), is_integer, is_binary }
            })
            .collect();
        to_client::row_description(out, &columns);
    }

    pub(super) fn write(&self, columns: &str, row: Row, out: &mut Buffer) {
        debug_assert!(row.len() <= columns.split_whitespace().count());
        let mut values = row.into_iter();
        let cells = columns.split_whitespace().enumerate().map(|(index, name)| {
            Some(match values.next()? {
                Value::Null => return None,
                Value::Integer(number) if name.starts_with('#') && self.is_binary(index) => {
                    number.to_be_bytes().to_vec()
                }
                Value::Integer(number) => number.to_string().into_bytes(),
                Value::Text(text) => text.into_bytes(),
            })
        });
        to_client::data_row(out, &cells.collect::<Vec<_>>());
    }
}

/// `2031-01-31 23:59:59`, and then `zone`. It is in UTC.
pub(super) fn timestamp(time: SystemTime, zone: &str) -> Value {
    let time = jiff::Timestamp::try_from(time).ok();
    time.map(|time| format!("{}{zone}", time.strftime("%Y-%m-%d %H:%M:%S"))).into()
}

pub(super) fn time_ago(age: Duration, zone: &str) -> Value {
    SystemTime::now().checked_sub(age).map_or(Value::Null, |time| timestamp(time, zone))
}

/// The host and port of an address. A Unix socket has no port.
pub(super) fn host_and_port(address: &str) -> (&str, Option<u32>) {
    let parts = address.rsplit_once(':').filter(|_| !address.starts_with('/'));
    parts.map_or((address, None), |(host, port)| (host.trim_matches(['[', ']']), port.parse().ok()))
}

/// Clients choose some of the texts, and psql may print them to a terminal as they are.
impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(legible(text))
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl<T: Into<Self>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl From<$type> for Value {
            fn from(number: $type) -> Self {
                Self::Integer(number as i64)
            }
        }
    )*};
}
integers!(bool, i32, u32, u64, usize);
