//! The form of a traffic log's lines, in the language of HAProxy's `log-format`.

use std::fmt;
use std::str::FromStr;

use super::Variable;
use crate::policy::is_token;

const HTTP: &str = "%ci:%cp [%tr] %ft %b/%s %TR/%Tw/%Tc/%Tr/%Ta %ST %B %CC %CS %tsc \
    %ac/%fc/%bc/%sc/%rc %sq/%bq %hr %hs %{+Q}r";
const TLS: &str = "%[fc_err]/%[ssl_fc_err,hex]/%[ssl_c_err]/%[ssl_c_ca_err]/%[ssl_fc_is_resumed] \
    %[ssl_fc_sni]/%sslv/%sslc";
const TCP: &str = "%ci:%cp [%t] %ft %b/%s %Tw/%Tc/%Tt %B %ts %ac/%fc/%bc/%sc/%rc %sq/%bq";
const CLF: &str = "%{+Q}o %{-Q}ci - - [%trg] %r %ST %B \"\" \"\" %cp %ms %ft %b %s %TR %Tw %Tc %Tr \
    %Ta %tsc %ac %fc %bc %sc %rc %sq %bq %CC %CS %hrl %hsl";
const CONNECT: &str = "connect";

#[derive(Clone, Debug, PartialEq)]
pub struct Layout {
    /// As it was written, which may be the name of a usual one.
    text: String,
    pub parts: Vec<Part>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Part {
    Text(String),
    /// Several in a row give one.
    Space,
    Field(Field, Manner),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Field {
    Variable(Variable),
    /// The last one of that name. Unless `is_whole`, the last element of its list.
    Header {
        side: Side,
        name: String,
        is_whole: bool,
    },
    Captured(Side, usize),
    /// A variable that a rule has set.
    Stored(String),
    Constant(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Request,
    Response,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Manner {
    pub is_quoted: bool,
    pub is_hexadecimal: bool,
    /// `"`, `\` and `]` get a backslash.
    pub is_escaped: bool,
    /// It stood in brackets, so even a number is text.
    pub is_fetch: bool,
    pub converters: Vec<Converter>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Converter {
    Lower,
    Upper,
    Hex,
    Json,
}

impl Layout {
    pub fn of_protocol(is_http: bool) -> Self {
        let name = if is_http { "http" } else { "tcp" };
        name.parse().expect("the usual layouts are valid")
    }

    /// What the name of a usual one stands for. Any other text stands for itself.
    pub(crate) fn spelt_out(text: &str) -> String {
        match text {
            "http" => HTTP.to_owned(),
            "https" => format!("{HTTP} {TLS}"),
            "tcp" => TCP.to_owned(),
            "clf" => CLF.to_owned(),
            _ => text.to_owned(),
        }
    }

    /// It has one line for each connection, when that begins, and no parts.
    pub fn is_connect(&self) -> bool {
        self.text == CONNECT
    }

    pub fn fields(&self) -> impl Iterator<Item = &Field> {
        self.parts.iter().filter_map(|part| match part {
            Part::Field(field, _) => Some(field),
            _ => None,
        })
    }

    pub fn shows(&self, variable: Variable) -> bool {
        self.fields().any(|field| *field == Field::Variable(variable))
    }
}

impl FromStr for Layout {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts = if text == CONNECT { Ok(Vec::new()) } else { parts(&Self::spelt_out(text)) };
        Ok(Self { text: text.to_owned(), parts: parts? })
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

fn parts(mut rest: &str) -> Result<Vec<Part>, String> {
    let (mut parts, mut usual) = (Vec::new(), Manner::default());
    while let Some(next) = rest.chars().next() {
        rest = &rest[next.len_utf8()..];
        let literal = match next {
            ' ' => {
                parts.push(Part::Space);
                continue;
            }
            '%' if rest.starts_with('%') => {
                rest = &rest[1..];
                '%'
            }
            '%' => {
                match field(&mut rest, &usual)? {
                    (Field::Variable(Variable::Nothing), manner) => usual = manner,
                    (field, manner) => parts.push(Part::Field(field, manner)),
                }
                continue;
            }
            // It would begin another line, or another datagram.
            '\n' | '\r' => ' ',
            other => other,
        };
        match parts.last_mut() {
            Some(Part::Text(text)) => text.push(literal),
            _ => parts.push(Part::Text(literal.into())),
        }
    }
    Ok(parts)
}

/// `rest` begins after the `%`.
fn field(rest: &mut &str, usual: &Manner) -> Result<(Field, Manner), String> {
    let mut manner = usual.clone();
    // A name is only for encodings such as JSON, which have their flags.
    if let Some(inside) = rest.strip_prefix('(') {
        *rest = inside.split_once(')').ok_or("a `%(` has no `)`")?.1;
    }
    if let Some(inside) = rest.strip_prefix('{') {
        let flags;
        (flags, *rest) = inside.split_once('}').ok_or("a `%{` has no `}`")?;
        flags.split([',', ' ']).try_for_each(|flag| set_flag(flag, &mut manner))?;
    }
    if let Some(inside) = rest.strip_prefix('[') {
        let expression;
        (expression, *rest) = inside.split_once(']').ok_or("a `%[` has no `]`")?;
        let end = expression.find([',', '(']).filter(|&at| expression[at..].starts_with(','));
        let end = end.or_else(|| Some(expression.find(')')? + 1)).unwrap_or(expression.len());
        let converters = expression[end..].split(',').filter(|it| !it.is_empty()).map(converter);
        (manner.is_fetch, manner.converters) = (true, converters.collect::<Result<_, _>>()?);
        return Ok((fetch(&expression[..end])?, manner));
    }
    let name;
    (name, *rest) =
        rest.split_at(rest.find(|it: char| !it.is_ascii_alphanumeric()).unwrap_or(rest.len()));
    match name.parse() {
        Ok(variable) => Ok((Field::Variable(variable), manner)),
        Err(_) if name.is_empty() => {
            Err("a `%` names nothing; for the sign itself, write `%%`".into())
        }
        Err(_) => Err(format!("there is no variable `%{name}`")),
    }
}

fn set_flag(flag: &str, manner: &mut Manner) -> Result<(), String> {
    let is_on = flag.starts_with('+');
    match flag.strip_prefix(['+', '-']) {
        Some("Q") => manner.is_quoted = is_on,
        Some("X") => manner.is_hexadecimal = is_on,
        Some("E") => manner.is_escaped = is_on,
        // What is absent is always shown.
        Some("M") => {}
        None if flag.is_empty() => {}
        _ => return Err(format!("the flag `{flag}` is none of `+Q`, `+X` and `+E`")),
    }
    Ok(())
}

fn fetch(text: &str) -> Result<Field, String> {
    if let Ok(variable) = format!("[{}]", text.trim_end_matches("()")).parse() {
        return Ok(Field::Variable(variable));
    }
    let (name, argument) = text.split_once('(').unwrap_or((text, ""));
    let argument = argument.strip_suffix(')').unwrap_or(argument);
    let header = |side, is_whole| {
        let name = argument.strip_suffix(",-1").unwrap_or(argument);
        is_token(name).then(|| Field::Header { side, name: name.to_owned(), is_whole })
    };
    let captured = |side| argument.parse().ok().map(|index| Field::Captured(side, index));
    let field = match name {
        "hdr" | "req.hdr" => header(Side::Request, false),
        "req.fhdr" => header(Side::Request, true),
        "shdr" | "res.hdr" => header(Side::Response, false),
        "res.fhdr" => header(Side::Response, true),
        "capture.req.hdr" => captured(Side::Request),
        "capture.res.hdr" => captured(Side::Response),
        "var" => is_token(argument).then(|| Field::Stored(argument.to_owned())),
        "str" | "int" => Some(Field::Constant(argument.to_owned())),
        _ => return Err(format!("a log cannot show the fetch `{name}`")),
    };
    field.ok_or_else(|| format!("a log cannot show `{name}` with that argument"))
}

fn converter(text: &str) -> Result<Converter, String> {
    match text.split('(').next().unwrap_or(text) {
        "lower" => Ok(Converter::Lower),
        "upper" => Ok(Converter::Upper),
        "hex" => Ok(Converter::Hex),
        "json" => Ok(Converter::Json),
        name => {
            Err(format!("the converter `{name}` is none of `lower`, `upper`, `hex` and `json`"))
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_usual_layouts_are_valid() {
        for name in ["http", "https", "tcp", "clf"] {
            assert!(name.parse::<Layout>().unwrap().shows(Variable::ClientAddress));
        }
    }

    proptest! {
        #[test]
        fn no_text_causes_a_panic(text in r"(%|\{|\}|\[|\]|\(|\)|,|\+Q|hdr|ci|json|é| ){0,16}") {
            let _ = text.parse::<Layout>();
        }
    }
}
