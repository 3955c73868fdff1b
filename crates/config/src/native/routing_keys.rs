//! The keys that send reads to standbys.

use super::catalogue::schema::{self, Schema};
use super::forms::{Choice, Form, OneOrMore, OrUnset, Words, one_or_list, quote};
use super::keys::{Table, Visitor};
use super::node::{Context, Failure, Node};
use super::units::{Flag, Percent, Time};
use crate::routing::{ReadRule, Routing, Whole};

pub(super) fn routing(routing: &mut Routing, keys: &mut impl Visitor) {
    keys.key("route_reads", &mut routing.route_reads, Flag);
    keys.key("read_your_writes", &mut routing.read_your_writes, Choice::new());
    keys.key("max_replay_wait", &mut routing.max_replay_wait, Time::FROM_ZERO);
    keys.key("read_from_primary", &mut routing.read_from_primary, Flag);
    keys.key("spread_reads", &mut routing.spread_reads, Choice::new());
    keys.key("stay_after_write", &mut routing.stay_after_write, Flag);
    keys.key("write_functions", &mut routing.write_functions, Functions);
    keys.key("read_functions", &mut routing.read_functions, Functions);
    keys.key("other_functions", &mut routing.other_functions, Choice::new());
    keys.list("read_rule", &mut routing.rules);
}

impl Table for ReadRule {
    fn blank() -> Self {
        Self::default()
    }

    fn visit(&mut self, keys: &mut impl Visitor) {
        keys.key("user", &mut self.user, OneOrMore(Anchored));
        keys.key("database", &mut self.database, OneOrMore(Anchored));
        keys.key("application_name", &mut self.application_name, OneOrMore(Anchored));
        keys.key("query", &mut self.query, OneOrMore(Anchored));
        keys.required("to", &mut self.to, Choice::new());
        keys.key("server", &mut self.server, OrUnset(Words::LINE));
        keys.key("share", &mut self.share, OrUnset(Percent(0..=100)));
    }
}

struct Anchored;

impl Form for Anchored {
    type Value = Whole;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<Whole, Failure> {
        let text = node.string("a regular expression in quotes", context)?;
        Whole::new(&text).map_err(|fault| {
            node.problem(format!("is not a valid regular expression: {fault}")).into()
        })
    }

    fn write(&self, value: &Whole) -> Option<String> {
        Some(quote(value.as_str()))
    }

    fn schema(&self) -> Schema {
        schema::text()
    }
}

/// Unlike a rule's condition, it means just one thing when it is empty.
struct Functions;

impl Form for Functions {
    type Value = Vec<Whole>;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<Self::Value, Failure> {
        one_or_list(node, context, |node, context| Anchored.read(node, context))
    }

    fn write(&self, values: &Self::Value) -> Option<String> {
        OneOrMore(Anchored).write(values)
    }

    fn schema(&self) -> Schema {
        schema::one_or_list(Anchored.schema(), 0)
    }
}

#[cfg(test)]
mod tests {
    use std::env::VarError;
    use std::path::Path;

    use crate::{Config, Surroundings};

    const SERVERS: &str = "servers = ['127.0.0.1:1', '127.0.0.1:2']";
    const ROUTING: &str = "route_reads = true\nmonitor = { user = 'monitor' }";
    const RULE: &str = "[[postgres.backend.db.read_rule]]";

    fn parse(text: &str) -> Result<Config, String> {
        let variable = &|_: &str| Err(VarError::NotPresent);
        let surroundings = Surroundings { file: Path::new("stillwell.toml"), variable };
        Config::parse(text.as_bytes(), surroundings).map_err(|problems| problems.to_string())
    }

    fn backend(lines: &[&str]) -> Result<Config, String> {
        let listener = "[postgres.listener.main]\naddress = '127.0.0.1:6432'\nbackend = 'db'";
        parse(&format!("{listener}\n[postgres.backend.db]\n{}", lines.join("\n")))
    }

    #[test]
    fn overrides_are_printed_as_they_were_read() {
        let functions = "write_functions = ['a|b', 's\\.c']\nread_functions = []";
        let rule = "user = ['a', 'b']\ndatabase = 'c'\napplication_name = ''\nquery = 'd$'";
        let lines =
            [SERVERS, ROUTING, functions, RULE, rule, "to = 'standby'", RULE, "to = 'primary'"];
        let config = backend(&lines).unwrap();
        assert_eq!(parse(&config.to_toml()).unwrap(), config);
        let pattern = &config.postgres.backend["db"].routing.write_functions[0];
        assert!(pattern.matches(b"B") && !pattern.matches(b"ab"));
    }

    #[test]
    fn what_cannot_work_is_refused_with_its_cause() {
        let to = "to = 'primary'";
        for (lines, cause) in [
            (&["servers = '127.0.0.1:1'", ROUTING][..], "needs several `servers`"),
            (&[SERVERS, "route_reads = true"], "needs a `monitor`"),
            (&[SERVERS, ROUTING, "target = 'standby'"], "needs `target = \"primary\"`"),
            (&[SERVERS, ROUTING, "pool_mode = 'session'"], "no effect in session mode"),
            (
                &[SERVERS, "prepare_repeated = true", "pool_mode = 'session'"],
                "no effect in session",
            ),
            (&[SERVERS, "repeated_lifetime = '1m'"], "no effect without `prepare_repeated"),
            (&[SERVERS, "read_your_writes = 'pool'"], "`read_your_writes` has no effect"),
            (&[SERVERS, "max_replay_wait = '1s'"], "`max_replay_wait` has no effect"),
            (&[SERVERS, "read_functions = 'f'"], "`read_functions` has no effect"),
            (&[SERVERS, RULE, to], "`read_rule` has no effect"),
            (&[SERVERS, ROUTING, "write_functions = 'a)(b'"], "not a valid regular expression"),
            (&[SERVERS, ROUTING, RULE, "user = 'a'"], "has no `to`"),
            (&[SERVERS, ROUTING, RULE, to, RULE, to], "never reached"),
            (&[SERVERS, ROUTING, RULE, "to = 'server'"], "needs a `server`"),
            (&[SERVERS, ROUTING, RULE, "to = 'server'\nserver = 'a'"], "the name of none"),
            (&[SERVERS, ROUTING, RULE, to, "query = 'a'\nshare = '5%'"], "can have no"),
        ] {
            let problems = backend(lines).unwrap_err();
            assert!(problems.contains(cause), "{cause} is not in\n{problems}");
        }
        let user = "[postgres.user.app]\npool_mode = 'transaction'";
        backend(&[SERVERS, ROUTING, "pool_mode = 'session'", user]).unwrap();
    }
}
