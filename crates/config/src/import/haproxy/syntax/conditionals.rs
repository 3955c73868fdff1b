//! `.if` blocks, and the other lines that begin with a dot.

use super::{Line, Variables};
use crate::import::draft::Place;
use crate::import::haproxy::values;
use crate::import::report::{Fault, Report};

/// The HAProxy that `version_atleast` and `version_before` see.
const VERSION: [u32; 3] = [2, 6, 12];
/// What `feature` finds.
const FEATURES: [&str; 5] = ["OPENSSL", "THREAD", "EPOLL", "PROMEX", "SYSTEMD"];
const DEEPEST: usize = 100;

/// The blocks that are open, the innermost last.
#[derive(Default)]
pub(super) struct Blocks(Vec<Block>);

struct Block {
    start: Place,
    is_active: bool,
    /// No later branch can be taken.
    is_settled: bool,
    has_else: bool,
}

impl Blocks {
    /// Whether `line` is part of the configuration.
    pub(super) fn admit(
        &mut self,
        line: &Line,
        variables: &Variables<'_>,
        report: &mut Report,
    ) -> bool {
        let is_active = self.0.last().is_none_or(|block| block.is_active);
        let (keyword, rest, place) =
            (line.words[0].as_str(), line.words[1..].join(" "), &line.place);
        if !keyword.starts_with('.') {
            return is_active;
        }
        if keyword == ".if" {
            let start = place.clone();
            self.0.push(Block { start, is_active: false, is_settled: !is_active, has_else: false });
        }
        match (keyword, self.0.last_mut()) {
            (".if" | ".elif" | ".else", Some(block)) if !block.has_else => {
                block.has_else = keyword == ".else";
                let holds = match block.is_settled || block.has_else {
                    true => Some(!block.is_settled),
                    false => report.check(place, evaluate(&rest, variables)),
                };
                block.is_active = holds == Some(true);
                block.is_settled |= holds != Some(false);
            }
            (".endif", Some(_)) => drop(self.0.pop()),
            (".elif" | ".else" | ".endif", _) => {
                report.error(place, Fault::new(format!("`{keyword}` has no `.if` to belong to")));
            }
            _ if !is_active => {}
            (".diag", _) => {}
            (".notice" | ".warning", _) => report.notice(place, rest),
            (".alert", _) => report.error(place, Fault::new(rest)),
            _ => report.error(place, Fault::new(format!("unknown directive `{keyword}`"))),
        }
        false
    }

    pub(super) fn finish(self, report: &mut Report) {
        self.0
            .iter()
            .for_each(|it| report.error(&it.start, Fault::new("this `.if` has no `.endif`")));
    }
}

fn evaluate(text: &str, variables: &Variables<'_>) -> Result<bool, Fault> {
    let mut expression = Expression { rest: values::literal(text)?.trim(), variables };
    let holds = !expression.rest.is_empty() && expression.any(0)?;
    if expression.rest.is_empty() { Ok(holds) } else { Err(malformed()) }
}

struct Expression<'e, 'a> {
    rest: &'e str,
    variables: &'e Variables<'a>,
}

impl Expression<'_, '_> {
    fn any(&mut self, depth: usize) -> Result<bool, Fault> {
        let mut holds = self.all(depth)?;
        while self.take("||") {
            holds |= self.all(depth)?;
        }
        Ok(holds)
    }

    fn all(&mut self, depth: usize) -> Result<bool, Fault> {
        let mut holds = self.term(depth)?;
        while self.take("&&") {
            holds &= self.term(depth)?;
        }
        Ok(holds)
    }

    fn term(&mut self, depth: usize) -> Result<bool, Fault> {
        if depth > DEEPEST {
            return Err(Fault::new(format!("this condition is nested more than {DEEPEST} deep")));
        } else if self.take("!") {
            return self.term(depth + 1).map(|holds| !holds);
        } else if self.take("(") {
            let holds = self.any(depth + 1)?;
            return if self.take(")") { Ok(holds) } else { Err(malformed()) };
        }
        let length = self.rest.find(['(', ')', ' ', '&', '|']).unwrap_or(self.rest.len());
        let (name, after) = self.rest.split_at(length);
        let (arguments, after) = match after.strip_prefix('(') {
            Some(inside) => inside.split_once(')').ok_or_else(malformed)?,
            None => ("", after),
        };
        self.rest = after.trim_start();
        self.predicate(name, arguments)
    }

    fn predicate(&self, name: &str, argument: &str) -> Result<bool, Fault> {
        let pair = || argument.split_once(',').ok_or_else(malformed);
        let version = || argument.split(['.', '-']).map_while(|it| it.parse::<u32>().ok());
        Ok(match name {
            "defined" => self
                .variables
                .get(argument, None)
                .as_deref()
                .map(values::literal)
                .transpose()?
                .is_some(),
            "feature" => FEATURES.contains(&argument),
            "streq" => pair().map(|(left, right)| left == right)?,
            "strneq" => pair().map(|(left, right)| left != right)?,
            "strstr" => pair().map(|(whole, part)| whole.contains(part))?,
            "version_atleast" => VERSION.into_iter().ge(version()),
            "version_before" => VERSION.into_iter().lt(version()),
            "enabled"
            | "ssllib_name_startswith"
            | "openssl_version_atleast"
            | "openssl_version_before"
            | "awslc_api_atleast"
            | "awslc_api_before" => false,
            _ => name.parse::<i64>().map_err(|_| malformed())? != 0,
        })
    }

    fn take(&mut self, token: &str) -> bool {
        self.rest.strip_prefix(token).map(|rest| self.rest = rest.trim_start()).is_some()
    }
}

fn malformed() -> Fault {
    Fault::new("this condition cannot be read")
        .help("write a number or a predicate such as `defined(NAME)`, with `!`, `&&` and `||`")
}
