//! The syntax of ACLs, and of the conditions that are made of them.

use std::collections::BTreeMap;
use std::slice;

use super::expression::Expression;
use super::fetches;
use super::logic::When;
use super::scope::Scope;
use super::{matching, patterns};
use crate::import::draft::Place;
use crate::import::report::Fault;

const PREDEFINED: [(&str, &str); 23] = [
    ("TRUE", "always_true"),
    ("FALSE", "always_false"),
    ("LOCALHOST", "src 127.0.0.1/8 ::1"),
    ("HTTP", "req.proto_http"),
    ("HTTP_1.0", "req.ver 1.0"),
    ("HTTP_1.1", "req.ver 1.1"),
    ("HTTP_2.0", "req.ver 2.0"),
    ("HTTP_3.0", "always_false"),
    ("HTTP_CONTENT", "req.hdr_val(content-length) gt 0"),
    ("HTTP_URL_ABS", "url_reg ^[^/:]*://"),
    ("HTTP_URL_SLASH", "url_beg /"),
    ("HTTP_URL_STAR", "url *"),
    ("METH_CONNECT", "method CONNECT"),
    ("METH_DELETE", "method DELETE"),
    ("METH_GET", "method GET HEAD"),
    ("METH_HEAD", "method HEAD"),
    ("METH_OPTIONS", "method OPTIONS"),
    ("METH_POST", "method POST"),
    ("METH_PUT", "method PUT"),
    ("METH_TRACE", "method TRACE"),
    ("RDP_COOKIE", "req.rdp_cookie_cnt gt 0"),
    ("REQ_CONTENT", "req.len gt 0"),
    ("WAIT_END", "wait_end"),
];
/// The endings by which a fetch's name gives a way to match.
const SUFFIXES: [&str; 7] = ["beg", "dir", "dom", "end", "len", "reg", "sub"];

/// One line of an ACL.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Test {
    pub(super) expression: Expression,
    /// As after `-m`. Otherwise it follows from the sample's type.
    pub(super) method: Option<String>,
    pub(super) ignores_case: bool,
    pub(super) patterns: Vec<String>,
    /// Each with whether `-i` stands before it.
    pub(super) files: Vec<(String, bool)>,
    pub(super) place: Place,
}

/// A proxy's ACLs, each with a test for every line that could be read.
#[derive(Clone, Default)]
pub(super) struct Acls(BTreeMap<String, Vec<Test>>);

/// What follows a rule's `if` or `unless`.
#[derive(Clone)]
pub(super) struct Guard {
    is_unless: bool,
    /// All terms of one group must hold. Each says whether it is negated.
    groups: Vec<Vec<(bool, Term)>>,
}

#[derive(Clone)]
enum Term {
    /// Lines of that name below the rule count too, so it is looked up late.
    Named(String),
    Tests(Vec<Test>),
}

impl Acls {
    pub(super) fn declare(
        &mut self,
        name: &str,
        words: &[String],
        place: &Place,
    ) -> Result<(), Fault> {
        let test = Test::parse(words, place);
        self.0.entry(name.to_owned()).or_default().extend(test.clone());
        test.map(drop)
    }

    /// Lines that differ only in their texts are joined.
    fn tests(&self, name: &str) -> Vec<Test> {
        let (mut tests, mut previous) = (Vec::<Test>::new(), None::<&Test>);
        for test in self.0.get(name).into_iter().flatten() {
            let is_alike = previous.replace(test).is_some_and(|it| it.can_take(test));
            match tests.last_mut().filter(|_| is_alike) {
                Some(last) => last.patterns.extend_from_slice(&test.patterns),
                None => tests.push(test.clone()),
            }
        }
        tests
    }
}

impl Test {
    fn parse(words: &[String], place: &Place) -> Result<Self, Fault> {
        let (first, mut words) = words.split_first().ok_or(Fault::new("an ACL needs a fetch"))?;
        let (mut expression, mut method) = (Expression::parse(first)?, None);
        if let Some((stem, suffix)) = expression.fetch.name.rsplit_once('_')
            && SUFFIXES.contains(&suffix)
            && !fetches::is_known(&expression.fetch.name)
            && fetches::is_known(stem)
        {
            (method, expression.fetch.name) = (Some(suffix.to_owned()), stem.to_owned());
        }
        // Only outside an ACL can it mean a header of the response.
        if expression.fetch.name == "hdr" {
            expression.fetch.name.insert_str(0, "req.");
        }
        fetches::check(&expression)?;
        let (mut ignores_case, mut files) = (false, Vec::new());
        loop {
            words = match (words.first().map(String::as_str), words) {
                (Some("-i"), [_, rest @ ..]) => {
                    ignores_case = true;
                    rest
                }
                (Some("-f"), [_, file, rest @ ..]) => {
                    files.push((file.clone(), ignores_case));
                    rest
                }
                (Some("-m"), [_, name, rest @ ..]) => {
                    method = Some(name.clone());
                    rest
                }
                (Some("-n"), [_, rest @ ..]) | (Some("-u"), [_, _, rest @ ..]) => rest,
                (Some("-M"), _) => {
                    return Err(Fault::unsupported("`-M`", "use the converter `map`"));
                }
                (Some("--"), [_, rest @ ..]) => {
                    words = rest;
                    break;
                }
                (Some(flag), _) if flag.starts_with('-') => {
                    let help = "the flags are `-i`, `-f FILE`, `-m METHOD`, `-n` and `-u ID`; \
                                write `--` before a pattern that begins with `-`";
                    return Err(Fault::new("this ACL has an unknown or incomplete flag").help(help));
                }
                _ => break,
            };
        }
        // An empty word ends HAProxy's reading of a line.
        let patterns = words.iter().take_while(|word| !word.is_empty()).cloned().collect();
        Ok(Self { expression, method, ignores_case, patterns, files, place: place.clone() })
    }

    fn can_take(&self, other: &Self) -> bool {
        let is_plain = |it: &Self| {
            it.files.is_empty() && !it.patterns.iter().any(|it| patterns::operator(it).is_some())
        };
        (&self.expression, &self.method, self.ignores_case)
            == (&other.expression, &other.method, other.ignores_case)
            && is_plain(self)
            && is_plain(other)
    }
}

impl Guard {
    /// Parts a line's `words` into those before its condition, and that.
    pub(super) fn split<'w>(
        words: &'w [String],
        acls: &Acls,
        place: &Place,
    ) -> Result<(&'w [String], Option<Self>), Fault> {
        let Some(start) = words.iter().position(|word| word == "if" || word == "unless") else {
            return Ok((words, None));
        };
        let (mut groups, mut is_negated) = (vec![Vec::new()], false);
        let mut rest = words[start + 1..].iter();
        while let Some(word) = rest.next() {
            let name = word.trim_start_matches('!');
            is_negated ^= (word.len() - name.len()) % 2 == 1;
            if name.eq_ignore_ascii_case("or") || name == "||" {
                groups.push(Vec::new());
                is_negated = false;
            } else if !name.is_empty() {
                let term = Term::parse(name, &mut rest, acls, place)?;
                let is_negated = std::mem::take(&mut is_negated);
                groups.last_mut().into_iter().for_each(|it| it.push((is_negated, term.clone())));
            }
        }
        groups.retain(|group| !group.is_empty());
        Ok((&words[..start], Some(Self { is_unless: words[start] == "unless", groups })))
    }

    /// From here on it needs no `acls`.
    pub(super) fn settle(&mut self, acls: &Acls) {
        for (_, term) in self.groups.iter_mut().flatten() {
            *term = Term::Tests(term.tests(acls));
        }
    }

    /// What is wrong with an ACL is reported at its own line.
    pub(super) fn when(&self, scope: &mut Scope<'_>) -> When {
        let mut term = |(is_negated, term): &(bool, Term)| {
            let tests = term.tests(&scope.proxy.rules.acls).into_iter().map(|test| {
                let when = matching::when(&test, scope);
                scope.report.check(&test.place, when).unwrap_or(When::Never)
            });
            let when = When::any(tests.collect::<Vec<_>>());
            if *is_negated { !when } else { when }
        };
        let groups =
            self.groups.iter().map(|it| When::all(it.iter().map(&mut term).collect::<Vec<_>>()));
        let when = When::any(groups.collect::<Vec<_>>());
        if self.is_unless { !when } else { when }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.groups.is_empty()
    }
}

impl Term {
    fn parse(
        name: &str,
        rest: &mut slice::Iter<'_, String>,
        acls: &Acls,
        place: &Place,
    ) -> Result<Self, Fault> {
        let words: Vec<_> = if name == "{" {
            if !rest.as_slice().iter().any(|word| word == "}") {
                return Err(Fault::new("a `{` is not closed").help("put a blank before the `}`"));
            }
            rest.take_while(|word| *word != "}").cloned().collect()
        } else if acls.0.contains_key(name) {
            return Ok(Self::Named(name.to_owned()));
        } else if let Some((_, line)) = PREDEFINED.iter().find(|(known, _)| *known == name) {
            line.split(' ').map(str::to_owned).collect()
        } else {
            let known = acls.0.keys().map(String::as_str).chain(PREDEFINED.map(|it| it.0));
            return Err(crate::import::directive::unknown("ACL", name, known));
        };
        Ok(Self::Tests(vec![Test::parse(&words, place)?]))
    }

    fn tests(&self, acls: &Acls) -> Vec<Test> {
        match self {
            Self::Named(name) => acls.tests(name),
            Self::Tests(tests) => tests.clone(),
        }
    }
}
