//! What a sample expression is in native terms: a placeholder and its filters.

use super::expression::{Call, Expression};
use super::logic::When;
use super::scope::Scope;
use super::{converters, fetches};
use crate::import::directive::{self, Directive, Kind};
use crate::import::report::Fault;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Sample {
    /// What stands between a placeholder's braces before any filter, or else the constant itself.
    pub(super) source: String,
    pub(super) is_constant: bool,
    pub(super) filters: Vec<String>,
    pub(super) kind: Type,
    /// If it may have several values: the position of the one that counts outside an ACL.
    pub(super) position: Option<i32>,
    /// It has no value otherwise.
    pub(super) only_if: When,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Type {
    Text,
    /// Its patterns are in hexadecimal.
    Bytes,
    Number,
    Address,
    /// `1` or `0`.
    Boolean,
}

impl Sample {
    /// At most one of them has a value. If there are none, the expression never has one.
    pub(super) fn all_of(
        expression: &Expression,
        scope: &mut Scope<'_>,
    ) -> Result<Vec<Self>, Fault> {
        let was_making_key = scope.is_making_key;
        scope.is_making_key |=
            expression.converters.first().is_some_and(|it| it.name.starts_with("table_"));
        let samples = fetches::fetch(&expression.fetch, scope);
        scope.is_making_key = was_making_key;
        let mut samples = samples?;
        for call in &expression.converters {
            let convert = handler(converters::CONVERTERS, "converter", call)?;
            for sample in &mut samples {
                if sample.is_constant {
                    return Err(Fault::unsupported(
                        "a converter of a constant",
                        "write its result",
                    ));
                }
                convert(sample, call, scope)?;
            }
        }
        Ok(samples)
    }

    /// With one value at most, as an action takes it.
    pub(super) fn one_of(
        expression: &Expression,
        scope: &mut Scope<'_>,
    ) -> Result<Option<Self>, Fault> {
        let Some(mut sample) = Self::all_of(expression, scope)?.into_iter().next() else {
            return Ok(None);
        };
        if sample.kind == Type::Address && sample.is_as_sent() {
            sample.add("address", Type::Address);
        }
        // A text gets the last anyway.
        if let Some(at) =
            sample.position.take().filter(|&at| at != -1 || !sample.filters.is_empty())
        {
            sample.filters.insert(0, format!("nth({at})"));
        }
        Ok(Some(sample))
    }

    pub(super) fn new(placeholder: impl Into<String>, kind: Type) -> Self {
        let (source, filters) = (placeholder.into(), Vec::new());
        Self { source, is_constant: false, filters, kind, position: None, only_if: When::Always }
    }

    pub(super) fn constant(text: &str, kind: Type) -> Self {
        Self { is_constant: true, ..Self::new(text, kind) }
    }

    pub(super) fn add(&mut self, filter: impl Into<String>, kind: Type) {
        self.filters.push(filter.into());
        self.kind = kind;
    }

    pub(super) fn with(mut self, filter: impl Into<String>, kind: Type) -> Self {
        self.add(filter, kind);
        self
    }

    /// Whether it is a header or the like, spelt as the client likes.
    pub(super) fn is_as_sent(&self) -> bool {
        !self.is_constant
            && self.source.contains(':')
            && self.filters.iter().all(|filter| filter.starts_with("nth("))
    }

    /// Its placeholder, if that is all that it has.
    pub(super) fn bare(&self) -> Option<&str> {
        (!self.is_constant && self.filters.is_empty()).then_some(&self.source)
    }

    pub(super) fn template(&self) -> String {
        if self.is_constant {
            return literal(&self.source);
        }
        let filters: String = self.filters.iter().map(|filter| format!("|{filter}")).collect();
        format!("{{{}{filters}}}", self.source)
    }
}

/// `text` as a part of a text with placeholders.
pub(super) fn literal(text: &str) -> String {
    let mut escaped = String::new();
    for (at, next) in text.char_indices() {
        escaped.push(next);
        if next == '{' && !text[at + 1..].starts_with(['"', ' ', '}']) {
            escaped.push('{');
        }
    }
    escaped
}

/// What honours `call`.
pub(super) fn handler<A: Copy>(
    table: &[Directive<A>],
    noun: &str,
    call: &Call,
) -> Result<A, Fault> {
    match find(table, noun, call)? {
        Directive { kind: Kind::Honoured(handler), .. } => Ok(*handler),
        other => Err(Fault::unsupported(format!("the {noun} `{}`", call.name), other.remark)),
    }
}

/// A name in `table` that ends in `*` stands for all that begin so and are not listed.
pub(super) fn find<'t, A>(
    table: &'t [Directive<A>],
    noun: &str,
    call: &Call,
) -> Result<&'t Directive<A>, Fault> {
    let covers = |known: &&str| known.strip_suffix('*').is_some_and(|it| call.name.starts_with(it));
    directive::find(table, &call.name)
        .or_else(|| table.iter().find(|directive| directive.names.iter().any(covers)))
        .ok_or_else(|| directive::unknown(noun, &call.name, directive::names(table)))
}
