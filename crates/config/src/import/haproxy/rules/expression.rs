//! The syntax of a sample expression: a fetch, and the converters that follow it.

use crate::import::report::Fault;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Expression {
    pub(super) fetch: Call,
    pub(super) converters: Vec<Call>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Call {
    pub(super) name: String,
    pub(super) arguments: Vec<String>,
}

impl Expression {
    pub(super) fn parse(mut text: &str) -> Result<Self, Fault> {
        let expression = Self::take(&mut text)?;
        if !text.is_empty() {
            return Err(Fault::new("a `,` or the end must follow a fetch or a converter"));
        }
        Ok(expression)
    }

    /// From the start of `rest`.
    pub(super) fn take(rest: &mut &str) -> Result<Self, Fault> {
        let (fetch, mut converters) = (Call::take(rest)?, Vec::new());
        while let Some(after) = rest.strip_prefix(',') {
            *rest = after;
            if !rest.is_empty() {
                converters.push(Call::take(rest)?);
            }
        }
        Ok(Self { fetch, converters })
    }
}

impl Call {
    pub(super) fn take(rest: &mut &str) -> Result<Self, Fault> {
        let end = rest.find(|it: char| !it.is_ascii_alphanumeric() && !"._-+:".contains(it));
        let name;
        (name, *rest) = rest.split_at(end.unwrap_or(rest.len()));
        if name.is_empty() {
            return Err(Fault::new("the name of a fetch or a converter is missing"));
        }
        let arguments = if rest.starts_with('(') { take_arguments(rest) } else { Some(Vec::new()) };
        let unclosed = || Fault::new(format!("the `(` after `{name}` is not closed"));
        Ok(Self { name: name.to_owned(), arguments: arguments.ok_or_else(unclosed)? })
    }

    /// `None` if it is left out or empty.
    pub(super) fn argument(&self, index: usize) -> Option<&str> {
        self.arguments.get(index).map(String::as_str).filter(|it| !it.is_empty())
    }

    pub(super) fn required(&self, index: usize, what: &str) -> Result<&str, Fault> {
        self.argument(index).ok_or_else(|| self.expects(what))
    }

    pub(super) fn number(&self, index: usize) -> Result<Option<i32>, Fault> {
        self.argument(index).map(|it| it.parse().map_err(|_| self.expects("a number"))).transpose()
    }

    pub(super) fn expects(&self, what: &str) -> Fault {
        Fault::new(format!("`{}` takes {what} here", self.name))
    }
}

/// Quotes and escapes are read a second time between the parentheses.
fn take_arguments(rest: &mut &str) -> Option<Vec<String>> {
    let (mut arguments, mut argument, mut quote) = (Vec::new(), String::new(), None);
    let mut characters = rest[1..].chars();
    loop {
        match (characters.next()?, quote) {
            (')', None) => break,
            (',', None) => arguments.push(std::mem::take(&mut argument)),
            (mark @ ('"' | '\''), None) => quote = Some(mark),
            (mark, _) if quote == Some(mark) => quote = None,
            ('\\', None | Some('"')) if characters.as_str().starts_with(['\\', ' ', '\'', '"']) => {
                argument.extend(characters.next());
            }
            (other, _) => argument.push(other),
        }
    }
    *rest = characters.as_str();
    arguments.push(argument);
    Some(arguments)
}
