//! The kinds of value that a key can take, apart from numbers.

mod matching;

use std::fmt::Display;
use std::marker::PhantomData;
use std::path::PathBuf;
use std::str::FromStr;

use strum::VariantNames;
use toml::de::DeValue;
use toml_writer::ToTomlValue;

pub(super) use self::matching::{Expression, HeaderName, Headers, Network, OneOrMore, Words};
use super::catalogue::schema::{self, Schema, json};
use super::expand;
use super::node::{Context, Failure, Node, Problem};
use crate::{Address, files, suggest};

/// How one kind of value is read and written. Reading what was written gives the same value.
pub(super) trait Form {
    type Value;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<Self::Value, Failure>;

    /// TOML text, or `None` for a value that is given by leaving the key out.
    fn write(&self, value: &Self::Value) -> Option<String>;

    /// Passes all that can be read, and as little else as is easy to say.
    fn schema(&self) -> Schema {
        json!({})
    }
}

pub(super) fn quote(value: impl Display) -> String {
    expand::escape(&value.to_string()).to_toml_value()
}

/// `None` when the key is left out.
pub(super) struct OrUnset<F>(pub(super) F);

impl<F: Form> Form for OrUnset<F> {
    type Value = Option<F::Value>;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<Self::Value, Failure> {
        self.0.read(node, context).map(Some)
    }

    fn write(&self, value: &Self::Value) -> Option<String> {
        self.0.write(value.as_ref()?)
    }

    fn schema(&self) -> Schema {
        self.0.schema()
    }
}

/// `None` for `"off"`.
pub(super) struct OrOff<F>(pub(super) F);

impl<F: Form> Form for OrOff<F> {
    type Value = Option<F::Value>;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<Self::Value, Failure> {
        if node.string("", context).is_ok_and(|text| text == "off") {
            return Ok(None);
        }
        self.0.read(node, context).map(Some).map_err(|failure| match failure {
            Failure::Problem(problem) => {
                let off = "to turn it off, write \"off\"";
                let help =
                    problem.help.as_ref().map_or(off.into(), |help| format!("{help}; {off}"));
                problem.help(help).into()
            }
            reported => reported,
        })
    }

    fn write(&self, value: &Self::Value) -> Option<String> {
        value.as_ref().map_or(Some(quote("off")), |value| self.0.write(value))
    }

    fn schema(&self) -> Schema {
        schema::either([self.0.schema(), json!({ "const": "off" })])
    }
}

/// One of an enum's variants, by name.
pub(super) struct Choice<T>(PhantomData<T>);

impl<T> Choice<T> {
    pub(super) fn new() -> Self {
        Self(PhantomData)
    }
}

impl<T: VariantNames + FromStr + Display> Form for Choice<T> {
    type Value = T;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<T, Failure> {
        let choices = suggest::either(T::VARIANTS);
        let text = node.string(&format!("{choices} in quotes"), context)?;
        text.parse().map_err(|_| {
            let mut problem = node.problem(format!("must be {choices}"));
            problem.help =
                suggest::nearest(&text, T::VARIANTS).map(|name| format!("did you mean `{name}`?"));
            problem.into()
        })
    }

    fn write(&self, value: &T) -> Option<String> {
        Some(quote(value))
    }

    fn schema(&self) -> Schema {
        schema::choice(T::VARIANTS)
    }
}

/// The name of another table.
pub(super) struct Name;

impl Name {
    /// Names appear in logs and as the values of metrics' labels.
    pub(super) const RULE: &str = "a name is made of letters, digits, `-`, `_`, `.` and `:`";

    pub(super) fn is_valid(name: &str) -> bool {
        !name.is_empty() && name.chars().all(|next| next.is_alphanumeric() || "-_.:".contains(next))
    }
}

impl Form for Name {
    type Value = String;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<String, Failure> {
        read_name(node, context, Self::is_valid, Self::RULE)
    }

    fn write(&self, value: &String) -> Option<String> {
        Some(quote(value))
    }

    fn schema(&self) -> Schema {
        schema::filled_text()
    }
}

fn read_name(
    node: &Node<'_>,
    context: &mut Context<'_>,
    is_valid: fn(&str) -> bool,
    rule: &'static str,
) -> Result<String, Failure> {
    let name = node.string("a name in quotes", context)?;
    if is_valid(&name) {
        Ok(name)
    } else {
        Err(node.problem("is not a valid name").help(rule).into())
    }
}

/// The name of a PostgreSQL database or user.
pub(super) struct Identifier;

impl Identifier {
    /// A server cuts a longer one short, so no client could ever match it.
    pub(super) const RULE: &str = "PostgreSQL's names have 1 to 63 bytes, and no zero byte";

    pub(super) fn is_valid(name: &str) -> bool {
        (1..=63).contains(&name.len()) && !name.contains('\0')
    }
}

impl Form for Identifier {
    type Value = String;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<String, Failure> {
        read_name(node, context, Self::is_valid, Self::RULE)
    }

    fn write(&self, value: &String) -> Option<String> {
        Some(quote(value))
    }

    fn schema(&self) -> Schema {
        schema::filled_text()
    }
}

/// The path of a file that is read later, or only if it is needed.
pub(super) struct LaterFile;

impl Form for LaterFile {
    type Value = PathBuf;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<PathBuf, Failure> {
        Ok(node.path(context)?)
    }

    fn write(&self, value: &PathBuf) -> Option<String> {
        Some(quote(value.display()))
    }

    fn schema(&self) -> Schema {
        schema::filled_text()
    }
}

/// One address.
pub(super) struct Socket;

impl Form for Socket {
    type Value = Address;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<Address, Failure> {
        let invalid = |error| Problem::new(node.span.clone(), format!("invalid address: {error}"));
        let text = node.string("\"host:port\" or a socket's path", context)?;
        let path = match text.parse::<Address>().map_err(invalid)? {
            address if address.abstract_name().is_some() => return Ok(address),
            Address::Unix(path) => context.resolve(&path),
            address => return Ok(address),
        };
        if files::is_directory(&path) {
            let help = "name the socket itself; PostgreSQL's is `DIRECTORY/.s.PGSQL.PORT`";
            return Err(node
                .problem("names a directory, not a socket")
                .help(help)
                .circumstantial()
                .into());
        }
        Ok(Address::unix(path).map_err(invalid)?)
    }

    fn write(&self, value: &Address) -> Option<String> {
        Some(quote(value))
    }

    fn schema(&self) -> Schema {
        schema::matching("(/|unix:|@).+|[^/@]*:[0-9]+|_[^/@:]+")
    }
}

/// An address or a list of them.
pub(super) struct Addresses;

impl Form for Addresses {
    type Value = Vec<Address>;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<Self::Value, Failure> {
        one_or_list(node, context, |node, context| Socket.read(node, context))
    }

    fn write(&self, value: &Self::Value) -> Option<String> {
        Some(match &value[..] {
            [one] => quote(one),
            several => list(several),
        })
    }

    fn schema(&self) -> Schema {
        schema::one_or_list(Socket.schema(), 0)
    }
}

/// Reads every element, so that all of their problems are reported.
pub(super) fn one_or_list<T>(
    node: &Node<'_>,
    context: &mut Context<'_>,
    read: impl Fn(&Node<'_>, &mut Context<'_>) -> Result<T, Failure>,
) -> Result<Vec<T>, Failure> {
    if !matches!(node.value, DeValue::Array(_)) {
        return Ok(vec![read(node, context)?]);
    }
    let (elements, mut values) = (node.elements(context), Vec::new());
    for element in &elements {
        match read(element, context) {
            Ok(value) => values.push(value),
            Err(failure) => context.fail(node.path.clone(), failure),
        }
    }
    if values.len() == elements.len() { Ok(values) } else { Err(Failure::Reported) }
}

pub(super) fn list(values: impl IntoIterator<Item: Display>) -> String {
    format!("[{}]", values.into_iter().map(quote).collect::<Vec<_>>().join(", "))
}
