//! The kinds of value that only rules take.

use std::marker::PhantomData;
use std::ops::RangeInclusive;

use toml::de::DeValue;

use super::file_forms;
use crate::native::catalogue::schema::{self, Schema};
use crate::native::forms::{Form, HeaderName, Words, quote};
use crate::native::keys::Table;
use crate::native::node::{Context, Failure, Node};
use crate::native::units::{Count, Flag};
use crate::native::{reader, writer};
use crate::policy::{Filter, Piece, Template};

/// A table as a value, where no fixed key leads to it.
pub(super) struct Inline<T>(PhantomData<T>);

impl<T> Inline<T> {
    pub(super) fn new() -> Self {
        Self(PhantomData)
    }
}

impl<T: Table + Clone> Form for Inline<T> {
    type Value = T;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<T, Failure> {
        reader::read_whole(node, context)
    }

    fn write(&self, value: &T) -> Option<String> {
        Some(writer::inline(&mut value.clone()))
    }

    fn schema(&self) -> Schema {
        schema::table::<T>("Table")
    }
}

/// Text with placeholders. The files that their filters name are read at once.
pub(super) struct Placeholders(Words);

impl Placeholders {
    pub(super) const LINE: Self = Self(Words::LINE);
    pub(super) const ANY: Self = Self(Words::ANY);
}

impl Form for Placeholders {
    type Value = Template;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<Template, Failure> {
        let template = self.0.read(node, context)?.parse::<Template>();
        let mut template =
            template.map_err(|help| node.problem("has an unknown placeholder").help(help))?;
        for piece in &mut template.0 {
            let Piece::Filtered(_, filters) = piece else { continue };
            for filter in filters {
                if let Filter::Map(map) = filter {
                    file_forms::read_map(map, node, context)?;
                }
            }
        }
        Ok(template)
    }

    fn write(&self, value: &Template) -> Option<String> {
        Some(quote(value))
    }

    fn schema(&self) -> Schema {
        schema::text()
    }
}

/// A status code, with a test and the words for what passes it.
pub(super) struct Status(fn(u16) -> bool, &'static str);

impl Status {
    pub(super) const FINAL: Self = Self(|status| status >= 200, "from 200 to 599");
    pub(super) const WITH_BODY: Self = Self(
        |it| !matches!(it, ..200 | 204 | 205 | 304),
        "from 200 to 599, but not 204, 205 or 304",
    );
    pub(super) const ERROR: Self = Self(|status| status >= 400, "from 400 to 599");
    pub(super) const REDIRECT: Self =
        Self(|status| matches!(status, 301..=303 | 307 | 308), "301, 302, 303, 307 or 308");
}

impl Form for Status {
    type Value = u16;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<u16, Failure> {
        let status = Count(100..=599).read(node, context).ok().map(|status| status as u16);
        let fault = || node.problem(format!("must be a status: {}", self.1)).into();
        status.filter(|&status| self.0(status)).ok_or_else(fault)
    }

    fn write(&self, value: &u16) -> Option<String> {
        Some(value.to_string())
    }

    fn schema(&self) -> Schema {
        let statuses = || (100..600).filter(|&status| self.0(status)).map(u32::from);
        schema::count(statuses().min().unwrap_or(100), statuses().max().unwrap_or(599))
    }
}

/// `404`, `"5xx"` or `"500-504"`.
pub(super) struct Statuses;

impl Form for Statuses {
    type Value = RangeInclusive<u16>;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<Self::Value, Failure> {
        let text = match node.value {
            DeValue::Integer(_) => Count(100..=599).read(node, context)?.to_string(),
            _ => node.string("a status", context)?,
        };
        let (low, high) = text.split_once('-').unwrap_or((&text, &text));
        match (low.replace("xx", "00").parse(), high.replace("xx", "99").parse()) {
            (Ok(low @ 100..), Ok(high @ ..600)) if low <= high => Ok(low..=high),
            _ => {
                let help = "write one such as 404, \"5xx\" or \"500-504\"";
                Err(node.problem("is not a status or a range of them").help(help).into())
            }
        }
    }

    fn write(&self, value: &Self::Value) -> Option<String> {
        let (low, high) = (value.start(), value.end());
        Some(if low == high { low.to_string() } else { quote(format!("{low}-{high}")) })
    }

    fn schema(&self) -> Schema {
        schema::either([schema::count(100, 599), schema::matching("[0-9x]{3}(-[0-9x]{3})?")])
    }
}

/// A flag, or the status to deny with.
pub(super) struct Denial;

impl Form for Denial {
    type Value = Option<u16>;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<Option<u16>, Failure> {
        match Flag.read(node, context) {
            Ok(denies) => Ok(denies.then_some(403)),
            Err(_) => match Status::ERROR.read(node, context) {
                Ok(status) => Ok(Some(status)),
                Err(_) => Err(node.problem("must be `true`, or a status from 400 to 599").into()),
            },
        }
    }

    fn write(&self, value: &Option<u16>) -> Option<String> {
        Some(value.map_or("false".into(), |status| status.to_string()))
    }

    fn schema(&self) -> Schema {
        schema::either([Flag.schema(), Status::ERROR.schema()])
    }
}

/// A flag, or the name of the header to use.
pub(super) struct RequestId;

impl Form for RequestId {
    type Value = Option<String>;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<Self::Value, Failure> {
        match Flag.read(node, context) {
            Ok(is_on) => Ok(is_on.then(|| "X-Request-Id".into())),
            Err(_) => Ok(Some(HeaderName.read(node, context)?).filter(|name| name != "off")),
        }
    }

    fn write(&self, value: &Self::Value) -> Option<String> {
        Some(value.as_ref().map_or("false".into(), quote))
    }

    fn schema(&self) -> Schema {
        schema::either([Flag.schema(), HeaderName.schema()])
    }
}
