//! A rule's `when`, as a tree of the tests that it really has.

use std::ops::RangeInclusive;

use ipnet::IpNet;
use stillwell_config::policy::{self, Fields, Matcher, Message, Pattern, Template, Texts};

use super::facts::{Facts, without_final_dots};
use super::path;
use super::render::{Captures, Scope, Spelling};
use crate::wire::Text;

/// Holds if all of its tests do.
pub(super) struct Condition(Vec<Test>);

static ALWAYS: Condition = Condition(Vec::new());

enum Test {
    Present(Subject),
    Literals {
        subject: Subject,
        literals: Vec<(Position, Vec<u8>)>,
        ignores_case: bool,
    },
    Regex(Subject, Vec<Pattern>),
    Source(Vec<IpNet>),
    Port(Vec<u32>),
    Tls(bool),
    Certificate(bool),
    Status(Vec<RangeInclusive<u16>>),
    /// Without a matcher, the value need only be known.
    Compare(Template, Option<Matcher>),
    Any(Vec<Condition>),
    All(Condition),
    Not(Condition),
}

#[derive(Clone)]
enum Subject {
    Method,
    Host,
    Path,
    Query,
    VerbatimPath,
    VerbatimQuery,
    Sni,
    ClientName,
    Header(String),
    ResponseHeader(String),
}

#[derive(Clone, Copy)]
enum Position {
    Whole,
    Start,
    End,
    Anywhere,
}

impl Condition {
    pub(super) fn of_http(config: &policy::Condition<Message>, is_verbatim: bool) -> Self {
        use Subject::{Path, Query, VerbatimPath, VerbatimQuery};
        match is_verbatim {
            true => Self::new(config, |it, message| {
                it.add_message(message, VerbatimPath, VerbatimQuery)
            }),
            false => Self::new(config, |it, message| it.add_message(message, Path, Query)),
        }
    }

    pub(super) fn of_tcp(config: &policy::Condition<()>) -> Self {
        Self::new(config, |_, ()| {})
    }

    pub(super) fn holds<'f>(&self, facts: &'f Facts<'f>) -> bool {
        self.0.iter().all(|test| test.holds(facts))
    }

    /// What the one regular expression with groups at the top level has matched.
    pub(super) fn captures(&self, facts: &Facts<'_>) -> Captures {
        let captures = self.0.iter().find_map(|test| match test {
            Test::Regex(subject, patterns) if patterns.iter().any(|it| it.groups() > 0) => subject
                .find(facts, |text| {
                    let found = patterns.iter().find_map(|pattern| pattern.captures(text))?;
                    Some(match subject {
                        Subject::Path => Captures::of_path(&found, facts.path()),
                        Subject::Query => Captures::new(&found, Spelling::Query),
                        _ => Captures::new(&found, Spelling::Plain),
                    })
                }),
            _ => None,
        });
        captures.unwrap_or_default()
    }

    fn new<M>(config: &policy::Condition<M>, add_message: fn(&mut Self, &M)) -> Self {
        let nested = |config: &policy::Condition<M>| Self::new(config, add_message);
        let mut condition = Self(Vec::new());
        condition.0.extend(config.tls.map(Test::Tls));
        condition.0.extend(config.client_certificate.map(Test::Certificate));
        condition.add_list(config.source.clone(), Test::Source);
        condition.add_list(config.destination_port.clone(), Test::Port);
        condition.add_texts(&Subject::Sni, &config.sni, true);
        condition.add_literals(&Subject::ClientName, Position::Whole, &config.client_name, false);
        add_message(&mut condition, &config.message);
        condition.0.extend(config.compare.as_ref().map(|it| match it.matcher().transpose() {
            Ok(matcher) => Test::Compare(it.value.clone(), matcher),
            // A loaded configuration has no such list.
            Err(_) => Test::Any(Vec::new()),
        }));
        condition.0.extend(config.all.iter().map(nested).map(Test::All));
        condition.add_list(config.any.iter().map(nested).collect(), Test::Any);
        condition.0.extend(config.not.as_deref().map(nested).map(Test::Not));
        condition
    }

    fn add_message(&mut self, message: &Message, path: Subject, query: Subject) {
        self.add_literals(&Subject::Method, Position::Whole, &message.method, false);
        self.add_texts(&Subject::Host, &message.host, true);
        self.add_texts(&path, &message.path, message.ignore_case);
        self.add_texts(&query, &message.query, message.ignore_case);
        self.add_fields(Subject::Header, &message.header, message.ignore_case);
        self.add_list(message.status.clone(), Test::Status);
        self.add_fields(Subject::ResponseHeader, &message.response_header, message.ignore_case);
    }

    fn add_texts(&mut self, subject: &Subject, texts: &Texts, ignores_case: bool) {
        self.add_literals(subject, Position::Whole, &texts.exact, ignores_case);
        self.add_literals(subject, Position::Start, &texts.prefix, ignores_case);
        self.add_literals(subject, Position::End, &texts.suffix, ignores_case);
        self.add_literals(subject, Position::Anywhere, &texts.contains, ignores_case);
        self.add_patterns(subject.clone(), &texts.regex, ignores_case);
    }

    fn add_fields(&mut self, subject: fn(String) -> Subject, fields: &Fields, ignores_case: bool) {
        let is_present = |name: &String| Self(vec![Test::Present(subject(name.clone()))]);
        self.add_list(fields.present.iter().map(is_present).collect(), Test::Any);
        for (position, headers) in [
            (Position::Whole, &fields.exact),
            (Position::Start, &fields.prefix),
            (Position::End, &fields.suffix),
            (Position::Anywhere, &fields.contains),
        ] {
            for (name, values) in headers {
                self.add_literals(&subject(name.clone()), position, values, ignores_case);
            }
        }
        for (name, patterns) in &fields.regex {
            self.add_patterns(subject(name.clone()), patterns, ignores_case);
        }
    }

    fn add_literals(
        &mut self,
        subject: &Subject,
        at: Position,
        texts: &[String],
        ignores_case: bool,
    ) {
        let literals = texts.iter().map(|text| subject.literal(at, text.as_bytes())).collect();
        let subject = subject.clone();
        self.add_list(literals, |literals| Test::Literals { subject, literals, ignores_case });
    }

    fn add_patterns(&mut self, subject: Subject, patterns: &[Pattern], ignores_case: bool) {
        let prepare = if ignores_case { Pattern::ignoring_case } else { Pattern::clone };
        self.add_list(patterns.iter().map(prepare).collect(), |list| Test::Regex(subject, list));
    }

    /// An empty list is a key that was left out.
    fn add_list<T>(&mut self, list: Vec<T>, test: impl FnOnce(Vec<T>) -> Test) {
        if !list.is_empty() {
            self.0.push(test(list));
        }
    }
}

impl Test {
    fn holds<'f>(&self, facts: &'f Facts<'f>) -> bool {
        let origin = &facts.visitor.origin;
        match self {
            Self::Present(subject) => subject.any(facts, |_| true),
            Self::Literals { subject, literals, ignores_case } => subject.any(facts, |text| {
                literals.iter().any(|(position, it)| position.has(text, it, *ignores_case))
            }),
            Self::Regex(subject, patterns) => {
                subject.any(facts, |text| patterns.iter().any(|pattern| pattern.is_match(text)))
            }
            Self::Source(networks) => (facts.visitor.source())
                .is_some_and(|source| networks.iter().any(|network| network.contains(&source))),
            Self::Port(ports) => {
                origin.destination.is_some_and(|it| ports.contains(&it.port().into()))
            }
            Self::Tls(wanted) => origin.is_tls == *wanted,
            Self::Certificate(wanted) => origin.subject.is_some() == *wanted,
            Self::Status(ranges) => (facts.response.map(Text::status))
                .is_some_and(|status| ranges.iter().any(|range| range.contains(&status))),
            Self::Compare(value, matcher) => {
                let is_like =
                    |value: &[u8]| matcher.as_ref().is_none_or(|it| it.find(value).is_some());
                Scope::new(facts, &ALWAYS).all(value).iter().any(|it| is_like(it))
            }
            Self::Any(conditions) => conditions.iter().any(|condition| condition.holds(facts)),
            Self::All(condition) => condition.holds(facts),
            Self::Not(condition) => !condition.holds(facts),
        }
    }
}

impl Subject {
    /// Spells a configured text as the texts are spelt that it will be compared with.
    fn literal(&self, position: Position, text: &[u8]) -> (Position, Vec<u8>) {
        match (self, position, text) {
            (Self::Host | Self::Sni, Position::Whole, [b'*', suffix @ ..]) => {
                (Position::End, without_final_dots(suffix).into())
            }
            (Self::Host | Self::Sni, Position::Whole | Position::End, _) => {
                (position, without_final_dots(text).into())
            }
            (Self::Path, ..) => (position, path::decoded(text).into()),
            (Self::Query, ..) => (position, path::respelt(text).into()),
            _ => (position, text.into()),
        }
    }

    fn any(&self, facts: &Facts<'_>, test: impl Fn(&[u8]) -> bool) -> bool {
        self.find(facts, |text| test(text).then_some(())).is_some()
    }

    /// Tries each text that goes by this name.
    fn find<T>(&self, facts: &Facts<'_>, test: impl Fn(&[u8]) -> Option<T>) -> Option<T> {
        let (head, name) = match self {
            Self::Method => return test(facts.method()),
            Self::Host => return test(facts.host()),
            Self::Path => return test(facts.decoded_path()),
            Self::Query => return test(&path::respelt(facts.query())),
            Self::VerbatimPath => return test(facts.path()),
            Self::VerbatimQuery => return test(facts.query()),
            Self::Sni => return test(facts.sni()?),
            Self::ClientName => return test(facts.client_name()?),
            Self::Header(name) => (facts.request?, name),
            Self::ResponseHeader(name) => (facts.response?, name),
        };
        // Two lines may be joined by a comma, and mean the same.
        head.values(name).find_map(|line| {
            let elements = line.split(|&byte| byte == b',').filter(|it| it.len() < line.len());
            test(line).or_else(|| elements.map(<[u8]>::trim_ascii).find_map(&test))
        })
    }
}

impl Position {
    fn has(self, text: &[u8], literal: &[u8], ignores_case: bool) -> bool {
        let Some(spare) = text.len().checked_sub(literal.len()) else { return false };
        let is_at = |start: usize| match &text[start..start + literal.len()] {
            part if ignores_case => part.eq_ignore_ascii_case(literal),
            part => part == literal,
        };
        match self {
            Self::Whole => spare == 0 && is_at(0),
            Self::Start => is_at(0),
            Self::End => is_at(spare),
            Self::Anywhere => (0..=spare).any(is_at),
        }
    }
}
